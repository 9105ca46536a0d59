import doctest
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

import jaxpack
from tests.pages import PAGES, ROOT, run_python_blocks

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize("name", [name for name in jaxpack.__all__ if not name.endswith("_p")])
def test_docstring_examples(name):
    names = {"jax": jax, "jnp": jnp, "jaxpack": jaxpack}
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(getattr(jaxpack, name), module=False, globs=names):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text() and p.name != "recipes.md"], ids=str
)
def test_code_in_the_manual_runs(page):
    assert run_python_blocks(page.read_text(), {})["jaxpack"] is jaxpack


@every_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+|LICENSE)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_api_reference_names_all_that_is_public():
    text = (ROOT / "docs" / "api.md").read_text()
    methods = [name for name in vars(jaxpack.Tiling) if not name.startswith("_")]
    assert [
        name for name in (*jaxpack.__all__, *methods) if not re.search(rf"[`.]{name}\b", text)
    ] == []


def test_the_guides_picture_is_current():
    # The reason that "auto" gives depends on the machine, and a long one moves the cells.
    with jaxpack.default_strategy("portable"):
        picture = jaxpack.Tiling((0, 1), (2, 4)).explain((5, 7))._repr_svg_()
    cells = re.compile("<rect x.*")
    assert cells.findall((ROOT / "docs" / "tiles.svg").read_text()) == cells.findall(picture)


@pytest.mark.parametrize("example", ["swin", "mlp"])
def test_examples_lose_layout_changes(example):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples" / f"{example}.py"], text=True
    )
    before, after = map(
        int, re.match(r"layout changes: (\d+) before, (\d+) after", output).groups()
    )
    assert after < before
