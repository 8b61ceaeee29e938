"""Replays of simulated recordings, with more cores and threads than a test machine has."""

import pytest

from conftest import causext, row_of
from harness import read_report
from simulate import Ledger, recorded_ledger

MS = 1000000
SETUP, LONG, SHORT, SIGNAL, WAIT = range(1, 6)


def fork_join(folder, long_ms, short_ms, long_workers, workers=7, rounds=20):
    """Each round, the first thread sets up for 10 ms, wakes the workers, and waits for them all."""
    ledger = Ledger("speedup", ["setup", "long_leg", "short_leg", "signal", "wait"], version=2)
    period = 10 + long_ms
    events, looks = [], []

    def work(thread, stack, start, length):
        events.extend(("sample", (start + i) * MS + MS // 2, 0, thread, "-", 0, stack)
                      for i in range(length))

    legs = [(LONG, long_ms) if i < long_workers else (SHORT, short_ms) for i in range(workers)]
    for start in range(0, rounds * period, period):
        work(0, SETUP, start, 10)
        forked = at = (start + 10) * MS
        for worker, (stack, length) in reversed(list(enumerate(legs, 1))):
            idle = max(0, forked - (period - length) * MS) + 1000
            done = forked + length * MS
            work(worker, stack, start + 10, length)
            events += [("set", forked - worker, 0, 0, worker, 0, SIGNAL),
                       ("wait", idle, forked - idle, worker, worker, 0, WAIT),
                       ("set", done - 100, 0, worker, 100 + worker, 0, SIGNAL),
                       ("wait", at, max(0, done - at), 0, 100 + worker, 0, WAIT)]
            at = max(at, done) + 1
        looks += [[f"r{SETUP}" if i < 10 else f"b{WAIT}",
                   *(f"r{stack}" if 10 <= i < 10 + ms else f"b{WAIT}" for stack, ms in legs)]
                  for i in range(period)]
    ledger.add_run("traced", rounds * period * 1000, looks,
                   events=events + [("quit", rounds * period * MS + 100, 0, 0)])
    causext("--report", ledger.save(folder)).check_returncode()
    return read_report(folder)


@pytest.mark.parametrize("short_ms, long_workers, gain", [(10, 1, 40), (30, 1, 20), (30, 4, 20)])
def test_a_long_leg_gains_until_the_short_ones_set_the_pace(short_ms, long_workers, gain, out):
    report = fork_join(out, 40, short_ms, long_workers)
    for name, truth in (("setup", 10), ("long_leg", gain), ("short_leg", 0)):
        row = row_of(report, "app.exe!" + name)
        assert row["basis"] == "replayed" and row["gain_percent"] == pytest.approx(truth, abs=0.5)
    assert row_of(report, "app.exe!short_leg")["verdict"] == "no-effect"
    curve = dict(row_of(report, "app.exe!long_leg")["curve"])
    assert curve[25] == pytest.approx(20, abs=0.5)
    assert curve[75] == pytest.approx(2 * (40 - short_ms), abs=0.5)


def test_equal_legs_gain_only_together(out):
    report = fork_join(out, 40, 40, 3)
    assert row_of(report, "app.exe!long_leg")["gain_percent"] < 0.5
    assert report["pairs"][0]["joint_gain_percent"] == pytest.approx(40, abs=0.5)


def test_stretches_too_short_to_sample_share_their_sites_samples(out):
    causext("--report", recorded_ledger(40000).save(out)).check_returncode()
    rows = [row for row in read_report(out)["functions"] if row["running_share_percent"]]
    assert len(rows) == 20 and sum(row["gain_percent"] for row in rows) == pytest.approx(50, abs=2)
