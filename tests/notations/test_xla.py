import numpy as np
import pytest

from jaxpack import Tiling, from_xla
from tests.checks import assert_same_bits, digest, layout_changes
from tests.layouts import GENERAL_STRATEGIES, reference_rows
from tests.oracle import Spec, iota


@pytest.mark.parametrize("strategy", GENERAL_STRATEGIES)
def test_reproduces_xla(strategy):
    for row in reference_rows("xla"):
        x = iota(row["source_shape"], np.int32)
        y = np.ravel(from_xla(row["text"]).pack(x, padding_value=0, strategy=strategy))
        offsets = np.argsort(y)[-x.size :].astype(np.int64)
        assert digest(offsets) == row["offsets_sha256"], row


def test_two_levels_are_one_pass():
    tiling = from_xla("{1,0:T(8,128)(2,1)}")
    assert layout_changes(lambda x: tiling.pack(x, padding_value=0), iota((9, 130))) == ["pack"]


def test_star_merges_dimensions():
    x = iota((2, 3, 2, 5, 2))
    y = from_xla("{4,3,2,1,0:T(*,*,5,*,3)}").pack(x, padding_value=0)
    assert_same_bits(y, Spec((12, 10), (0, 1), (5, 3)).pack(x.reshape(12, 10)))


@pytest.mark.parametrize(("text", "shape"), [("f32[5]{0:T(2,4)}", (5,)), ("s32[]{:T(2,4)}", ())])
def test_a_tile_may_be_longer_than_the_rank(text, shape):
    x = iota(shape)
    expected = Spec((1, x.size), (0, 1), (2, 4)).pack(x.reshape(1, -1))
    assert_same_bits(from_xla(text).pack(x, padding_value=0), expected)


@pytest.mark.parametrize(
    "text",
    ["{1,0:T(8,128)}", "s4[9,<=130]{1,0:T(8,128)E(4)S(1)}", "`f32[ 9, 9 ] {1, 0 :\n T (8, 128)}`"],
)
def test_shape_suffixes_and_spaces_change_nothing(text):
    assert from_xla(text) == Tiling((0, 1), (8, 128))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{1,0:t(8,128)}", "case matters: write 'T', at column 6"),
        ("F32[2]{0}", "case matters: write 'f32'"),
        ("{1,1}", "each of 2 dimensions once"),
        ("f32[2,3,4]{1,0}", "each of 3 dimensions once"),
        ("{1,0:T(8,128}", "expected ',' or '\\)', found '}', at column 13"),
        ("{1,0:T(8,*)}", "must end in a size"),
        ("{1,0:T(0,8)}", "at least 1"),
        ("{0:T(8)L(1024)}", "L\\(...\\) is not supported"),
        ("{0} x", "expected the end"),
        ("{0:T" + "(1)" * 70 + "}", "limit of 64 dimensions"),
        ("{0:T(" + "9" * 30 + ")}", "past the limit of 2\\*\\*48"),
    ],
)
def test_errors_say_what_and_where(text, message):
    with pytest.raises(ValueError, match=f"^from_xla: .*{message}"):
        from_xla(text)
