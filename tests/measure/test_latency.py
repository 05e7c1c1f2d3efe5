"""Timing is tested on a clock that only the runners advance."""

from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.measure import latency


@pytest.fixture
def timed(monkeypatch):
    def timed(*milliseconds, jitter=0.0, drift=0.0, feeds=1):
        """A model's time is a number, or a list with one for each feed."""
        now, random = [0.0], np.random.default_rng(0)
        monkeypatch.setattr(latency, "time", SimpleNamespace(perf_counter=lambda: now[0]))

        def runner(times):
            def run(feed):
                ms = np.broadcast_to(times, feeds)[feed["index"]]
                now[0] += ms / 1000 * (1 + drift * now[0]) * random.lognormal(sigma=jitter)

            return run

        spread = [{"index": index} for index in range(feeds)]
        *_, final = latency.latency_stages(tuple(map(runner, milliseconds)), spread)
        return final

    return timed


def test_a_speedup_with_its_interval(timed):
    found = timed(8, 6, 4, jitter=0.1)
    times = found.float_ms, found.prepared_ms, found.quantized_ms
    assert times == pytest.approx((8, 6, 4), rel=0.1)
    assert 1.7 < found.interval[0] < 2 < found.interval[1] < 2.3
    assert "× faster" in str(found)
    assert found.speed == "faster"


def test_the_gain_of_preparing_is_told_apart():
    found = latency.Latency(8, 4, 4, (1.9, 2.1), (0.95, 1.05), rounds=20)
    assert (found.speedup, found.preparing_speedup, found.speed) == (2, 2, "same")
    assert "the prepared float model alone has 2.00×" in str(found)


def test_a_spread_of_feeds_is_timed_by_its_mean(timed):
    """The first feed leaves early, and gains nothing. One in four takes the long way."""
    floats, integers = [1, 1, 1, 9] * 8, [1, 1, 1, 3] * 8
    found = timed(floats, floats, integers, feeds=32)
    assert (found.float_ms, found.quantized_ms, found.feeds) == pytest.approx((3, 1.5, 32))
    assert 1 < found.interval[0] < 2 < found.interval[1]


@pytest.mark.parametrize(("name", "count"), [("early_exit", 64), ("resnet", 1)])
def test_only_a_model_whose_time_depends_on_the_feed_is_timed_on_many(name, count):
    assert len(wb.example(name).project.baseline.timed_feeds) == count


def test_a_difference_within_the_noise_is_called_none(timed):
    found = timed(5, 5, 5.1, jitter=0.3)
    assert "no measurable change" in str(found)
    assert not found.slower


def test_slower_than_float_is_said(timed):
    found = timed(4, 4, 8)
    assert found.slower
    assert "4 → 8 ms, 2.00× slower" in str(found)


def test_slower_than_only_the_prepared_model_is_said_too(timed):
    found = timed(8, 3, 4)
    assert found.slower
    assert "but slower than the prepared float model's 3 ms" in str(found)


def test_a_machine_that_slows_down_favours_no_model(timed):
    assert timed(2, 2, 2, drift=2).speedup == pytest.approx(1, abs=0.03)


def test_a_slow_model_still_gets_several_rounds(timed):
    assert timed(5000, 5000, 2000).rounds >= 5
