import random

import pytest

import jaxpack

PARSERS = {
    "pattern": (lambda text: jaxpack.from_pattern(text, p=2), "... (h p) c 1 -> (... h) (p c)"),
    "onednn": (lambda text: jaxpack.from_onednn(text, source="abcd"), "dnnl_OIhw4i16o4i"),
    "xla": (jaxpack.from_xla, "bf16[512,256]{1,0:T(*,128)(2,1)S(1)}"),
    "mlir": (
        jaxpack.from_mlir,
        "linalg.pack %x outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [8] : tensor<4x8xf32> -> tensor<1x4x8xf32>",
    ),
}
CHARACTERS = "()[]{}<>,:.*-=%?'\"/ \n\t\0_019aAhTx\u00b2\u0663\u00e9\u2026\ud800"

every_parser = pytest.mark.parametrize(("parse", "sample"), PARSERS.values(), ids=PARSERS)


@every_parser
def test_mangled_text_gives_a_tiling_or_an_error_that_points(parse, sample):
    rng, parsed, refused = random.Random(0), 0, 0
    for _ in range(3000):
        text = sample
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            extra = rng.choice(
                [
                    "",
                    rng.choice(CHARACTERS),
                    text[rng.randrange(len(sample)) :][:5] * rng.choice([1, 40]),
                ]
            )
            text = text[:at] + extra + text[at + rng.randint(0, 2) :]
        try:
            tiling = parse(text)
        except ValueError as error:
            assert type(error) is ValueError
            assert str(error).endswith("^") or "source 'abcd' must name" in str(error), text
            refused += 1
        else:
            assert eval(repr(tiling), vars(jaxpack)) == tiling
            parsed += 1
    assert min(parsed, refused) > 100


@every_parser
def test_long_and_non_text_input_is_refused(parse, sample):
    with pytest.raises(ValueError, match="past the limit of 4096"):
        parse(sample + " " * 10**6)
    with pytest.raises(TypeError, match="must be a string, got None"):
        parse(None)
