"""The rules of `race.h`, on given costs. Each call is "u" in the usual way or "R" by its rival."""

import os
import shlex
import subprocess

import pytest

pytestmark = pytest.mark.skipif("JAXPACK_DRIVER" not in os.environ, reason="run by .ci/kernels")


def leaders(usual, rival, *workers_and_bytes):
    costs = "".join(f"{a} {b}\n" for a, b in zip(usual, rival, strict=True))
    command = [*shlex.split(os.environ["JAXPACK_DRIVER"] + "_race"), *map(str, workers_and_bytes)]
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


SMALL = (1 << 20) - 1


@pytest.mark.parametrize("workers", [2, 8])
def test_one_thread_gets_two_calls_now_and_then_while_helpers_save_time(workers):
    found = leaders([10] * 266, [12] * 266, workers, SMALL)
    assert found == "uuuuRR" + ("u" * 128 + "RR") * 2


def test_one_thread_leads_for_longer_each_time_that_helpers_save_little():
    expected = "".join("uuuu" + "R" * lead for lead in (2, 6, 10, 18, 34, 66, 130, 130))
    assert leaders([10] * len(expected), [11] * len(expected), 2, SMALL) == expected


def test_one_thread_is_not_judged_by_the_call_in_which_a_helper_still_spins():
    found = leaders([10] * 16, [10] * 4 + [15] + [10] * 11, 2, SMALL)
    assert found == "uuuuRRuuuuRRRRRR"


def test_a_slow_heat_of_the_helpers_loses_them_only_two_calls_each_time():
    cold_then_warm = ([30] * 4 + [10] * 18) * 5
    found = leaders(cold_then_warm, [15] * 110, 2, SMALL)
    assert found == ("uuuuRR" + "u" * 16) * 5


def test_nothing_is_timed_for_one_worker_or_a_large_result():
    assert leaders([1] * 9, [9] * 9, 1, SMALL) == "R" * 9
    assert leaders([9] * 9, [1] * 9, 2, SMALL + 1) == "u" * 9
    assert leaders([9] * 9, [1] * 9, 2, SMALL) == "uuuuRRuuu"
