import os
import pathlib
import re

import numpy as np
import pytest

from jaxpack import Tiling, from_onednn
from tests.checks import assert_same_bits, digest, layout_changes
from tests.layouts import GENERAL_STRATEGIES, reference_rows
from tests.oracle import iota


@pytest.mark.parametrize("strategy", GENERAL_STRATEGIES)
def test_reproduces_onednn_in_both_spellings(strategy):
    for row in reference_rows("onednn"):
        x = iota(row["source_shape"], np.int32)
        logical = "abcdef"[: x.ndim]
        tiling = from_onednn(row["tag"], source=logical)
        assert tiling == from_onednn(row["canonical_tag"], source=logical)
        assert digest(tiling.pack(x, padding_value=0, strategy=strategy)) == row["sha256"], row


def test_source_gives_the_arrays_own_axis_order():
    oihw = iota((20, 9, 3, 2))
    expected = from_onednn("OIhw4i16o4i", source="oihw").pack(oihw, padding_value=0)
    for tag, source in (("OIhw4i16o4i", "hwio"), ("ABcd4b16a4b", "HWIO"), ("OIhw4i16o4i", "cdba")):
        pack = lambda x, tag=tag, source=source: from_onednn(tag, source=source).pack(
            x, padding_value=0
        )
        assert_same_bits(pack(oihw.transpose(2, 3, 1, 0)), expected)
        assert layout_changes(pack, oihw) == ["pack"]


@pytest.mark.parametrize(
    "tag",
    ["dnnl_nChw16c", "format_tag::nChw16c", "dnnl::memory::format_tag::aBcd16b", " 'nChw 16c'\n"],
)
def test_prefixes_spaces_and_quotes_change_nothing(tag):
    assert from_onednn(tag, source="nhwc") == Tiling(3, 16, (0, 3, 1, 2))


@pytest.mark.parametrize(
    ("tag", "source", "message"),
    [
        ("nchw16c", "nchw", "case matters: a tiled dimension is a capital, 'C', at column 2"),
        ("nChw16C", "nchw", "case matters: a tile's letter is lower case, 'c', at column 7"),
        ("NCHW", "nchw", "case matters: the capital 'N'"),
        ("nChw16", "nchw", "expected the letter of the tiled dimension"),
        ("nChw0c", "nchw", "must be at least 1"),
        ("nChw8x", "nchw", "'x' is not one of the tag's dimensions"),
        ("nchn", "nchw", "appears twice"),
        ("any", "nchw", "not a set of oneDNN dimensions"),
        ("", "nchw", "expected a letter"),
        ("nChw16c", "hwio", "source 'hwio' must name each of the tag's dimensions once"),
        ("nChw16c", "nchww", "must name each"),
    ],
)
def test_errors_say_what_and_where(tag, source, message):
    with pytest.raises(ValueError, match=f"^from_onednn: .*{message}"):
        from_onednn(tag, source=source)


@pytest.mark.skipif("ONEDNN_PREFIX" not in os.environ, reason="needs oneDNN at ONEDNN_PREFIX")
def test_every_format_tag_equals_the_real_onednn():
    from benchmarks.peers import onednn

    headers = pathlib.Path(os.environ["ONEDNN_PREFIX"], "include", "oneapi", "dnnl")
    c_enum = re.search(
        r"dnnl_format_tag_undef.*?dnnl_format_tag_t;", (headers / "dnnl_types.h").read_text(), re.S
    )
    cpp_enum = re.search(
        r"enum class format_tag \{.*?\};", (headers / "dnnl.hpp").read_text(), re.S
    )
    aliases = dict(
        re.findall(r"(?m)^\s*(?:dnnl_)?(\w+)\s*=\s*dnnl_(\w+),", cpp_enum[0] + c_enum[0])
    )
    names = (onednn.library().dnnl_fmt_tag2str(value) for value in range(4000))
    values = {name.decode(): value for value, name in enumerate(names) if name}
    tags = {tag for tag in (*values, *aliases) if not re.search("undef|any|last|unknown", tag)}
    assert len(tags) > 1500
    for tag in sorted(tags):
        name = tag
        while name not in values:
            name = aliases[name]
        letters = sorted(re.match("[A-Za-z]+", name)[0])
        logical = "".join(sorted(letter.lower() for letter in letters))
        shape = tuple(
            67
            if d.upper() in letters and sum(map(str.isupper, letters)) < 3
            else 2 + (d.upper() in letters)
            for d in logical
        )
        x = iota(shape, np.int32)
        reorder = onednn.Reorder(
            *(onednn.descriptor(shape, "s32", t) for t in (logical, values[name]))
        )
        tiling = from_onednn(tag, source=logical)
        y = np.zeros(tiling.packed_shape(shape), np.int32)
        y[tiling.packed_index(shape, tuple(np.indices(shape)))] = x
        assert y.tobytes() == reorder(x).tobytes(), tag
