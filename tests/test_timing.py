"""The interleaved timing of the command and the benchmarks, on a clock that the test sets."""

from unittest import mock

import pytest

from jaxpack._cli import timing

TICK = 1e-6


@pytest.mark.parametrize("pause", [0, 200 * TICK])
def test_a_pause_comes_before_each_call_and_is_not_counted(pause):
    now, ends, gaps = 0.0, [], []

    def clock():
        nonlocal now
        now += TICK
        return now

    def call():
        nonlocal now
        gaps.extend(now - end for end in ends[-1:])
        now += 99 * TICK
        ends.append(now)

    with mock.patch.object(timing, "time", mock.Mock(perf_counter=clock)):
        seconds = timing.interleaved({"call": call}, 2, pause=pause)
    assert seconds == {"call": pytest.approx(100 * TICK)}
    assert pause <= min(gaps) <= max(gaps) < pause + 4 * TICK
