import pytest

from jaxpack import Tiling, from_mlir

LAYOUT = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [32, 8]"


@pytest.mark.parametrize(
    "text",
    [
        f"%0 = linalg.pack %x padding_value(%c : f32) {LAYOUT} into %y : tensor<9x9xf32> -> tensor<1x2x32x8xf32>",
        f"%0 = tensor.unpack %inner_x {LAYOUT} into %y {{sizes = [4]}} : tensor<?x?x32x8xi8> -> tensor<?x?xi8>",
        f'"linalg.unpack %y {LAYOUT.replace(" ", "")}"'.replace("]", "] "),
        f"// linalg.pack inner_tiles = [2]\r\n%0 = tensor.pack %x\r\n  {LAYOUT}\r\n  into %y // done",
        '%0 = "linalg.pack"(%x, %y) <{inner_dims_pos = array<i64: 1, 0>, operandSegmentSizes = array<i32: 1, 1, 0, 0>,'
        " outer_dims_perm = array<i64: 1, 0>, static_inner_tiles = array<i64: 32, 8>}> : (tensor<8x32xf32>) -> tensor<1x1x32x8xf32>",
    ],
)
def test_reads_pasted_ops(text):
    assert from_mlir(text) == Tiling((1, 0), (32, 8), (1, 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("linalg.matmul", "expected a linalg.pack"),
        (f"Linalg.Pack %x {LAYOUT}", "case matters: write 'linalg.pack'"),
        (
            f"linalg.pack %x {LAYOUT.replace('outer', 'Outer')}",
            "case matters: write 'outer_dims_perm'",
        ),
        (
            f"linalg.pack %x {LAYOUT.replace('outer_dims_perm', 'outer_dim_perm')}",
            "found 'outer_dim_perm'",
        ),
        (f"linalg.pack %x {LAYOUT.replace('outer_dims_perm', 'perm')}", "found 'perm'"),
        ("linalg.pack %x inner_dims_pos = [0]", "has no inner_tiles"),
        (
            "linalg.pack %x\n inner_dims_pos = [0] inner_tiles = [%t]",
            "run-time value.*at line 2, column 38",
        ),
        ("linalg.pack %x inner_dims_pos = [0 1]", "expected ',' or ']'"),
        ("linalg.pack %x inner_dims_pos = [0, 0] inner_tiles = [2, 2]", "repeats axis 0"),
        (f"linalg.pack {LAYOUT} inner_tiles = [2]", "given twice"),
        (f"linalg.pack {LAYOUT} linalg.unpack", "a second op"),
    ],
)
def test_errors_say_what_and_where(text, message):
    with pytest.raises(ValueError, match=f"^from_mlir: .*{message}"):
        from_mlir(text)
