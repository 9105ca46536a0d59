"""The command's entry point."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence

from jaxpack._cli import bench, explain, layout_flags


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="jaxpack", description="Tile JAX arrays into blocks.")
    commands = parser.add_subparsers(dest="command")
    for name, module in (("bench", bench), ("explain", explain)):
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        layout_flags.add_flags(command)
        module.add_flags(command)
        command.set_defaults(run=module.run)
    words = _with_negatives_attached(sys.argv[1:] if argv is None else argv)
    flags = parser.parse_args(words or ["bench"])
    try:
        return int(flags.run(flags))
    except (ValueError, TypeError, OSError) as error:
        print(f"jaxpack {flags.command}: error: {error}", file=sys.stderr)
        return 2


def _with_negatives_attached(words: Sequence[str]) -> list[str]:
    """argparse would take the `-2,-1` of `--pos -2,-1` for a flag."""
    joined: list[str] = []
    for word in words:
        if joined and re.match(r"-\d", word) and joined[-1].startswith("--"):
            joined[-1] += f" {word}" if "=" in joined[-1] else f"={word}"
        else:
            joined.append(word)
    return joined
