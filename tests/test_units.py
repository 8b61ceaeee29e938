"""Rates and latencies from simulated windows, whose true values are exact."""

import pytest

from conftest import report_natively, row_of, warnings_with
from harness import read_report
from simulate import Ledger

MS = 1000000
WORK, REST = 1, 2


def report_on(folder, events, latency=True, counts=lambda window: None, looks=(["r1"],) * 100):
    ledger = Ledger("speedup", ["work", "rest"], version=3, progress="done",
                    latency_from="begin" if latency else "")
    for window in range(4):
        ledger.add_run("traced", 1000000, looks, events=events(window), counts=counts(window))
    report_natively(ledger.save(folder))
    return read_report(folder)


def backlog(window):
    """One thread ends a unit every 2.5 ms, and at once begins the one that is 20 further on."""
    return [(kind, i * 2500000 + delay) for i in range(400)
            for kind, delay in (("progress", 1000), ("begin", 2000))]


def test_units_in_flight_as_a_window_opens_count(out):
    report = report_on(out, backlog, counts=lambda window: (400 * window + 20, 400 * window))
    assert report["throughput"]["latency_mean_us"] == pytest.approx(50000, rel=0.001)


def test_a_sleep_counts_towards_a_unit_only_from_that_units_start(out):
    """Each unit waits 2 ms for a thread that has slept for 98, and then works for 2."""
    def events(window):
        return [event for at in range(0, 1000 * MS, 100 * MS) for event in (
            ("sleep", at, 98 * MS, 1, "-", 98 * MS, REST), ("begin", at + 96 * MS - 1),
            ("wait", at + 96 * MS, 2 * MS + 20, 0, 1, 0, 0), ("set", at + 98 * MS + 10, 0, 1, 1),
            ("sample", at + 99 * MS, 0, 0, "-", 0, WORK), ("progress", at + 100 * MS - 1),
            ("sleep", at + 100 * MS, 95 * MS, 0, "-", 95 * MS, 0))]
    report = report_on(out, events, looks=([["s0", "s2"]] * 24 + [["r1", "s2"]]) * 10)
    assert report["throughput"]["latency_mean_us"] == pytest.approx(4000, rel=0.01)
    module = row_of({"functions": report["groups"]}, "app.exe")
    assert module["critical_us"] == pytest.approx(4000, rel=0.01)


def test_a_long_unit_counts_where_other_threads_end_them(out):
    """In each second, 49 take 2 ms, and one ends that took 2,002."""
    ledger = Ledger("speedup", ["work", "rest"], version=4, progress="done", latency_from="begin")
    events = [event for at in range(0, 1000 * MS, 20 * MS)
              for event in (("begin", at + 10, 0, 0), ("progress", at + 2 * MS + 10, 0, 1))]
    for window in range(4):
        ledger.add_run("traced", 1000000, [["r1", "r2"]] * 100, events=events,
                       counts=(50 * window + 2, 50 * window))
    report_natively(ledger.save(out))
    assert read_report(out)["throughput"]["latency_mean_us"] == pytest.approx(42000, rel=0.001)


def test_a_window_without_calls_is_told(out):
    report = report_on(out, lambda window: [("sample" if window == 2 else "progress", i * MS)
                                            for i in range(1, 1000)], latency=False)
    assert warnings_with(report, "Left out: 1 period with too few calls of done")


def test_a_backlog_of_unknown_length_gives_no_latency(out):
    report = report_on(out, lambda _: [(kind, at, 0, int(kind == "begin"))
                                       for kind, at in backlog(0)],
                       looks=(["r1", "r2"],) * 100)
    assert report["throughput"]["latency_mean_us"] is None
    assert warnings_with(report, "requests were already under way")


def test_units_that_never_end_do_not_lengthen_the_others(out):
    report = report_on(out, lambda _: [
        (kind, i * 3 * MS + delay) for i in range(330)
        for kind, delay in (("begin", 0), ("progress", 2200000)) if kind == "begin" or i % 20])
    assert report["throughput"]["latency_mean_us"] == pytest.approx(2200, rel=0.001)


def test_calls_in_bursts_are_counted_from_burst_to_burst(out):
    report = report_on(out, lambda window: [
        ("progress", start * MS + i * 10000) for start in range(70 * window + 5, 990, 400)
        for i in range(100)], latency=False)
    assert report["throughput"]["calls_per_second"] == pytest.approx(250, rel=0.001)


def loop(work_ms, rest_ms):
    return lambda _: [event for start in range(0, 1000, work_ms + rest_ms) for event in (
        *(("sample", (start + i) * MS + MS // 2, 0, 0, "-", 0, WORK) for i in range(work_ms)),
        ("progress", (start + work_ms) * MS - 100, 0, 0, "-", 0, WORK),
        *[("sleep", (start + work_ms) * MS, rest_ms * MS, 0, "-", rest_ms * MS, REST)][:rest_ms])]


def test_a_loop_that_mostly_waits_is_not_called_paced(out):
    report = report_on(out, loop(3, 17), False, looks=([["r1"]] * 3 + [["s2"]] * 17) * 50)
    row = row_of(report, "app.exe!work")
    assert row["gain_percent"] == pytest.approx(7.5, abs=0.2) and row["verdict"] == "matters"
    assert not report["throughput"]["paced"]


def test_the_only_function_has_no_knee(out):
    row = row_of(report_on(out, loop(2, 0), False), "app.exe!work")
    assert row["knee_percent"] is None and dict(row["curve"])[100] > 99


def report_on_long_units(folder, open_us=0):
    """In each second, 49 units take 2 ms, and one ends that took 2,002."""
    ledger = Ledger("speedup", ["work", "rest"], version=4, progress="done", latency_from="done")
    events = [("progress", 500 * MS, 0, 1, 2, 2002000)] + [
        event for at in range(0, 980 * MS, 20 * MS) for event in (
            ("begin", at + 10, 0, 0, 1), ("sample", at + MS, 0, 0, "-", 0, WORK),
            ("progress", at + 2 * MS + 10, 0, 0, 1))]
    for _ in range(4):
        ledger.add_run("traced", 1000000, [["r1", "s2"]] * 100, events=events, open_us=open_us)
    report_natively(ledger.save(folder))
    return read_report(folder)


def test_units_that_outlast_a_window_count(out):
    report = report_on_long_units(out)
    assert report["throughput"]["latency_mean_us"] == pytest.approx(42000, rel=0.001)
    assert report["throughput"]["latency_99_us"] == 2002000
    assert row_of(report, "app.exe!rest")["gain_high_percent"] > 45
    assert row_of(report, "app.exe!work")["gain_low_percent"] < 2.4
    assert not warnings_with(report, "still open")


def test_a_unit_that_outlasts_the_profile_is_told(out):
    assert warnings_with(report_on_long_units(out, 4000000), "open at the end, after 4000 ms")


def test_a_queue_gains_more_than_its_share_of_the_time(out):
    """Every 100 ms, ten requests come at once, and one thread works for 2 ms on each. So it works
    for a fifth of the time, and halving that halves every latency."""
    def events(window):
        return [event for at in range(MS, 1000 * MS, 100 * MS) for i in range(10) for event in (
            ("begin", at + 10 * i, 0, 1), ("post", at + 10 * i + 5, 0, 1, 1, 1),
            ("take", at + 2 * i * MS + 1000, 0, 0, 1, 1, REST) if i
            else ("take", max(at - 80 * MS + 1000, 0), min(80 * MS - 500, at + 500), 0, 1, 1, REST),
            ("sample", at + (2 * i + 1) * MS, 0, 0, "-", 0, WORK),
            ("progress", at + (2 * i + 2) * MS),
            *[("sleep", at + 200, 100 * MS - 300, 1, "-", 100 * MS, 0)][:i == 9])]
    report = report_on(out, events, counts=lambda window: (100 * window, 100 * window),
                       looks=([["r1", "s0"]] * 2 + [["b2", "s0"]] * 8) * 10)
    row = row_of(report, "app.exe!work")
    assert report["throughput"]["latency_mean_us"] == pytest.approx(11000, rel=0.01)
    assert row["gain_percent"] == pytest.approx(50, abs=0.5)
    assert row["gain_low_percent"] < 50 < row["gain_high_percent"]


def frames(ms):
    """A unit of that length begins every 10 ms."""
    return [event for at in range(0, 1000 * MS, 10 * MS)
            for event in (("begin", at + 10), ("progress", at + round(ms * MS) + 10))]


def test_hand_overs_of_a_lock_count_as_a_share_of_the_latency(out):
    """A request lasts 2 ms in every 10, and some thread queues for a lock throughout. `held` runs
    for 1.2 ms of that, which may gain 30 points, and the other 0.8 may be hand-overs. The sampled
    windows lack their events, so nothing is replayed."""
    ledger = Ledger("speedup", ["held", "rest"], version=4, progress="done", latency_from="begin")
    queued = f"b{ledger.add_system_call('RtlEnterCriticalSection')}"
    for _ in range(4):
        ledger.add_run("undisturbed", 1000000, events=frames(2))
        ledger.add_run("traced", 1000000,
                       ([["r1", queued]] * 3 + [["r2", queued]] * 2 + [["s2", "s2"]] * 20) * 100)
    report_natively(ledger.save(out))
    row = row_of(read_report(out), "app.exe!held")
    assert row["basis"] == "inferred" and row["gain_high_percent"] == pytest.approx(70, abs=2)


def test_a_trial_of_latency_is_not_cut_to_the_share_of_the_time(out):
    """A frame of 2 ms is all `work`, and the next comes 8 ms later."""
    ledger = Ledger("speedup", ["work", "rest"], version=4, progress="done", latency_from="begin")
    for kind, looks in (("traced", ([["r1"]] + [["s2"]] * 4) * 100), ("undisturbed", ())) * 2:
        ledger.add_run(kind, 1000000, looks, events=frames(2))
    ledger.add_run("control", 1000000, events=frames(4))
    ledger.add_run("trial", 1000000, events=frames(2), experiment=ledger.add_trial("work"),
                   slowing=(200000, 0, 0))
    report_natively(ledger.save(out))
    row = row_of(read_report(out), "app.exe!work")
    assert (row["gain_percent"], row["basis"]) == (50, "measured")
