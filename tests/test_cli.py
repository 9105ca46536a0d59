import io
import json
import shlex
import subprocess
import sys

import jax
import pytest

import jaxpack
from jaxpack._cli import bench
from jaxpack._cli.main import main
from jaxpack.lowering import native

MLIR = "%0 = linalg.pack %x inner_dims_pos = [1, 0] inner_tiles = [32, 8] into %y : tensor<129x47xf32> -> tensor<17x2x32x8xf32>"
SMALL_BENCH = "bench 9x7 --pos 0,1 --tiles 4,2 --rounds 1"


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        with jax.enable_x64(False):
            assert main(shlex.split(command)) == status
        captured = capsys.readouterr()
        return captured.err if status == 2 else captured.out

    return run


@pytest.mark.parametrize(
    "flags",
    [
        "129x47 --pos 1,0 --tiles 32,8",
        "129,47 --pos -1,-2 --tiles 32x8",
        "--shape '(129, 47)' --inner-dims-pos 1 0 --inner-tiles '[32, 8]' --perm 0,1",
        "129 X 47 --pattern '(a p) (b q) -> a b q p' --sizes 'p = 8, q=32'",
        "129, 47 --onednn AB32b8a --source AB --dtype FP32",
        f"--mlir '{MLIR}'",
    ],
)
def test_explain_reads_every_notation_and_spelling(run, flags):
    assert "source        129x47 float32\npacked shape  17x2x32x8\n" in run(f"explain {flags}")


def test_pasted_text_gives_the_shape_and_dtype(run, monkeypatch):
    assert "130x13 bfloat16" in run("explain --xla 'bf16[130,13]{0,1:T(8,128)(2,1)}'")
    monkeypatch.setattr(sys, "stdin", io.StringIO(MLIR.replace("f32", "f8E4M3FN")))
    assert "129x47 float8_e4m3fn" in run("explain --mlir -")


def test_explain_writes_svg_and_stablehlo(run, tmp_path):
    assert "stablehlo.transpose" in run(
        f"explain 4x4 --pos 0 --tiles 2 --stablehlo --svg {tmp_path}/a.svg"
    )
    assert (tmp_path / "a.svg").read_text().startswith("<svg")
    (tmp_path / "model.py").write_text("keep")
    assert "overwrite" in run(f"explain 4 --pos 0 --tiles 2 --svg {tmp_path}/model.py", 2)
    assert (tmp_path / "model.py").read_text() == "keep"
    assert "No such file" in run(f"explain 4 --pos 0 --tiles 2 --svg {tmp_path}/no/a.svg", 2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("explain 4x4", "no layout is given"),
        ("explain --pos 0 --tiles 2", "no shape is given"),
        ("explain 4x4.5 --pos 0 --tiles 2", "has '4.5' where a whole number belongs"),
        ("explain 4,,4 --pos 0 --tiles 2", "has '' where"),
        ("explain 4 --pos 0", "--pos needs --tiles"),
        ("explain 4 --onednn a", "--onednn needs --source"),
        ("explain 4 --xla {0} --pattern 'a->a'", "different notations"),
        ("explain 4 --pattern '(a b)->a b' --sizes b", "Write it as p=16"),
        ("explain 4 --xla {0} --dtype real", "unknown dtype 'real'"),
        ("bench 100000x100000 --pos 0 --tiles 2", "limit of 1 GiB"),
        ("bench --rounds 0", "--rounds is 0"),
    ],
)
def test_bad_flags_are_named(run, command, message):
    assert message in run(command, 2)


@pytest.mark.parametrize("dtype", ["bf16", "bool", "int4", "c64"])
def test_bench_checks_and_times_each_strategy(run, dtype):
    report = json.loads(run(f"{SMALL_BENCH} --dtype {dtype} --json"))
    assert report["checks"] == {"round_trip": True, "gradient": True}
    assert "pad-like" in report["skipped"]["update_slice"]
    for seconds in report["seconds"].values():
        assert {"copy", "hand-written", "auto", "portable", "transpose"} <= set(seconds)
        assert min(seconds.values()) > 0


def test_bench_fails_on_a_wrong_result(run, monkeypatch):
    monkeypatch.setattr(
        bench, "_pack", lambda job, s, x: job.tiling.pack(x[::-1], padding_value=0, strategy=s)
    )
    assert "round trip FAILED, gradient FAILED" in run(SMALL_BENCH, 1)


def test_bench_says_when_the_kernel_is_missing(run, monkeypatch):
    monkeypatch.setattr(native, "_library", lambda: "no compiler")
    assert "native kernel not available: no compiler" in run(
        "bench 9x5 --pos 0 --tiles 4 --rounds 1"
    )


def test_module_runs_the_built_in_vit_batch():
    command = [sys.executable, "-m", "jaxpack", "bench", "--json", "--rounds", "1"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert report["packed_shape"] == [32, 14, 14, 1, 16, 16, 3]
    assert report["native_available"] == jaxpack.native_available()
