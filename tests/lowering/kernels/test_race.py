"""The rules of `race.h`, on given costs. Each call is "u" by the usual plan or "R" by its rival."""

import os
import shlex
import subprocess

import pytest

pytestmark = pytest.mark.skipif("JAXPACK_DRIVER" not in os.environ, reason="run by .ci/kernels")


def leaders(usual, rival):
    costs = "".join(f"{a} {b}\n" for a, b in zip(usual, rival, strict=True))
    command = shlex.split(os.environ["JAXPACK_DRIVER"] + "_race")
    return subprocess.run(command, input=costs, capture_output=True, text=True, check=True).stdout


def test_a_slower_rival_gets_one_call_now_and_then():
    assert leaders([1] * 263, [1.5] * 263) == "uuuuR" + ("u" * 128 + "R") * 2


def test_a_faster_rival_leads_but_for_one_heat_now_and_then():
    assert leaders([2] * 270, [1] * 270) == "uuuu" + ("R" * 129 + "uuuu") * 2


def test_the_usual_plan_is_not_judged_while_the_cache_fills():
    warming = [30, 2, 1.9, 1.9, 1.7, 1.5, 1.3, 1.2, 1.1, 1, 1, 1, 1, 1, 1]
    assert leaders(warming, [1.2] * 15) == "u" * 13 + "Ru"


def test_a_few_slow_calls_cost_no_lead():
    usual = [1] * 10 + [9, 9, 9] + [1] * 20
    assert leaders(usual, [1.5] * 33) == "uuuuR" + "u" * 28


def test_the_rival_takes_over_within_a_heat_once_the_cache_is_lost():
    assert leaders([1] * 13 + [2] * 27, [1.5] * 40) == "uuuuR" + "u" * 12 + "R" * 23


def test_the_usual_plan_comes_back_once_the_cache_is_free():
    found = leaders([2] * 20 + [1] * 200, [1.5] * 220)
    assert found == "uuuu" + "R" * 129 + "u" * 87
