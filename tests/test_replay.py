"""Replays of simulated recordings, with more cores and threads than a test machine has."""

import pytest

from conftest import report_natively, row_of, warnings_with
from harness import read_report
from simulate import Ledger, recorded_ledger, wide_ledger

MS = 1000000
TIMEOUT, OPEN = 1, 2
SETUP, LONG, SHORT, SIGNAL, WAIT, SPIN = range(1, 7)


def new_ledger():
    return Ledger("speedup", ["setup", "long_leg", "short_leg", "signal", "wait", "spin"],
                  version=2, spins="spin")


def add_rounds(ledger, rounds, kind="traced", gap_ms=1):
    """Each round, the first thread sets up for 10 ms, wakes the workers, and waits for them all.
    A round lists each worker's stack and milliseconds."""
    events, looks, start, idle = [], [], 0, {}

    def work(thread, stack, start, length):
        events.extend(("sample", (start + i) * MS + MS // 2, 0, thread, "-", 0, stack)
                      for i in range(length if kind == "traced" else 0))

    for legs in rounds:
        period = 10 + max(length for _, length in legs)
        work(0, SETUP, start, 10)
        forked = at = (start + 10) * MS
        for worker, (stack, length) in reversed(list(enumerate(legs, 1))):
            since = idle.get(worker, 0) + 1000
            done = idle[worker] = forked + length * MS
            work(worker, stack, start + 10, length)
            events += [("set", forked - worker, 0, 0, worker, 0, SIGNAL),
                       ("wait", since, forked - since, worker, worker, 0, WAIT),
                       ("set", done - 100, 0, worker, 100 + worker, 0, SHORT - worker % 2),
                       ("wait", at, max(0, done - at), 0, 100 + worker, 0, WAIT)]
            at = max(at, done) + 1
        looks += [[f"r{SETUP}" if i < 10 else f"b{WAIT}",
                   *(f"r{stack}" if 10 <= i < 10 + ms else f"b{WAIT}" for stack, ms in legs)]
                  for i in range(period)]
        start += period
    ledger.add_run(kind, start * 1000, looks[::gap_ms] if kind == "traced" else [],
                   events=events + [("quit", start * MS + 100, 0, 0)])


def report_of(ledger, folder):
    report_natively(ledger.save(folder))
    return read_report(folder)


def fork_join(folder, long_ms, short_ms, long_workers):
    ledger = new_ledger()
    add_rounds(ledger, [[(LONG, long_ms)] * long_workers
                        + [(SHORT, short_ms)] * (7 - long_workers)] * 20)
    return report_of(ledger, folder)


@pytest.mark.parametrize("short_ms, long_workers, gain", [(10, 1, 40), (30, 1, 20), (30, 4, 20)])
def test_a_long_leg_gains_until_the_short_ones_set_the_pace(short_ms, long_workers, gain, out):
    report = fork_join(out, 40, short_ms, long_workers)
    for name, truth in (("setup", 10), ("long_leg", gain), ("short_leg", 0)):
        assert row_of(report, "app.exe!" + name)["gain_percent"] == pytest.approx(truth, abs=0.5)
    curve = dict(row_of(report, "app.exe!long_leg")["curve"])
    assert curve[25] == pytest.approx(20, abs=0.5)
    assert curve[75] == pytest.approx(2 * (40 - short_ms), abs=0.5)


def test_equal_legs_gain_only_together(out):
    report = fork_join(out, 40, 40, 3)
    assert row_of(report, "app.exe!long_leg")["gain_percent"] < 0.5
    assert report["pairs"][0]["joint_gain_percent"] == pytest.approx(40, abs=0.5)


def test_stretches_too_short_to_sample_share_their_sites_samples(out):
    report = report_of(recorded_ledger(40000), out)
    rows = [row for row in report["functions"] if row["running_share_percent"]]
    assert len(rows) == 20 and sum(row["gain_percent"] for row in rows) == pytest.approx(50, abs=2)


def test_gains_come_from_undisturbed_runs_where_sampling_changed_the_race(out):
    ledger = new_ledger()
    add_rounds(ledger, [[(LONG, 40), (SHORT, 50)]] * 20)
    add_rounds(ledger, [[(LONG, 40), (SHORT, 10)]] * 20, "undisturbed")
    report = report_of(ledger, out)
    assert row_of(report, "app.exe!long_leg")["gain_percent"] == pytest.approx(40, abs=0.5)
    assert row_of(report, "app.exe!short_leg")["gain_percent"] == 0


def test_unlike_tasks_at_one_site_keep_their_own_samples(out):
    ledger = new_ledger()
    rounds = [[(LONG, 60), (SETUP, 20)], [(SHORT, 15), (SETUP, 20)]] * 10
    add_rounds(ledger, rounds)
    add_rounds(ledger, rounds, "undisturbed")
    report = report_of(ledger, out)
    assert row_of(report, "app.exe!long_leg")["gain_percent"] == pytest.approx(30, abs=0.5)
    assert row_of(report, "app.exe!short_leg")["gain_percent"] == 0


def test_a_recording_that_sampling_stretched_widens_the_interval(out):
    ledger = new_ledger()
    add_rounds(ledger, [[(LONG, 40), (SHORT, 30)]] * 20)
    plain = row_of(report_of(ledger, out), "app.exe!long_leg")
    ledger.add_run("undisturbed", 600000)
    report = report_of(ledger, out)
    assert warnings_with(report, "Sampling changed the time by 67 %")
    assert row_of(report, "app.exe!long_leg")["gain_low_percent"] < plain["gain_low_percent"] - 4


@pytest.mark.parametrize("take, objects, gain", [
    ("take", [1] * 5, 25), ("wait", [1] * 5, 25), ("take", [1, 2, 2, 2, 2], 0)],
    ids=["port", "semaphore", "a-port-each"])
def test_tasks_go_to_whichever_worker_is_free(take, objects, gain, out):
    """One worker has a task of 400 ms while the other does four of 100."""
    tasks = [(1, LONG, 0, 400), *((2, SHORT, 100 * i, 100) for i in range(4))]
    events = [("quit", 400 * MS + 9000, 0, 0),
              *((take, 400 * MS + 500, 8500, i, objects[i - 1], 0, WAIT, OPEN) for i in (1, 2))]
    for i, ((worker, stack, start, ms), queue) in enumerate(zip(tasks, objects)):
        events += [("post", i, 0, 0, queue, 1, SIGNAL),
                   (take, start * MS + 100 + i, 10, worker, queue, 0, WAIT),
                   ("post", (start + ms) * MS - 10 + i, 0, worker, 9, 1, SIGNAL),
                   ("wait", *[(10, 100 * MS), (100 * MS + 20, 100 * MS), (200 * MS + 30, 100 * MS),
                              (300 * MS + 40, 100 * MS), (400 * MS + 50, 10)][i], 0, 9, 0, SETUP),
                   *(("sample", (start + k) * MS + MS // 2, 0, worker, "-", 0, stack)
                     for k in range(ms))]
    ledger = new_ledger()
    ledger.add_run("traced", 400009, [[f"b{WAIT}", f"r{LONG}", f"r{SHORT}"]] * 400, events=events)
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert row["basis"] == "replayed" and row["gain_percent"] == pytest.approx(gain, abs=0.5)


def add_threads(ledger, *threads, experiment="-"):
    """Each thread is a stack for each millisecond, negative for a pause. The first ends the run."""
    events = [("sample", (i + 1) * MS + thread, 0, thread, "-", 0, stack) if stack > 0
              else ("pause", i * MS + 10 + thread, MS - 20, thread, "-", 0, -stack)
              for thread, stacks in enumerate(threads) for i, stack in enumerate(stacks)]
    ledger.add_run("traced" if experiment == "-" else "planted", 1000 * len(threads[0]) + 1,
                   [[f"r{abs(stack)}" for stack in look] for look in zip(*threads)],
                   [(-stack, 1000) for stacks in threads for stack in stacks if stack < 0],
                   events + [("quit", len(threads[0]) * MS + 100, 0, 0)], experiment=experiment)


def check_one_thread(folder, *checks):
    """`setup` and `long_leg` take 400 ms each. A check is its members, and its runs' thread."""
    ledger = new_ledger()
    for _ in range(3):
        add_threads(ledger, [SETUP] * 400 + [LONG] * 400)
    for members, thread in checks:
        experiment = ledger.add_check(*members.split())
        for _ in range(3):
            add_threads(ledger, thread, experiment=experiment)
    report = report_of(ledger, folder)
    return report, [row_of(report, "app.exe!" + name) for name in ("setup", "long_leg")]


@pytest.mark.parametrize("work", [2, 3], ids=["their-length", "more"])
def test_old_pauses_that_cost_at_least_their_length_leave_the_bounds(work, out):
    report, rows = check_one_thread(
        out, ("long_leg", [SETUP] * 400 + ([LONG] * work + [-LONG]) * 200))
    assert [(row["verdict"], row["basis"]) for row in rows] == [("matters", "bounded")] * 2
    assert not warnings_with(report, "set the pace")


def test_nothing_matters_once_old_pauses_have_cost_nothing(out):
    report, rows = check_one_thread(out, ("long_leg", [SETUP] * 400 + [LONG, -LONG] * 200))
    assert warnings_with(report, "set the pace")
    assert [(row["verdict"], row["gain_low_percent"]) for row in rows] == [
        ("unknown", 0), ("no-effect", 0)]


def test_a_spin_for_a_paused_thread_lasts_as_long_as_the_pause(out):
    ledger = new_ledger()
    for _ in range(3):
        add_threads(ledger, ([SPIN] * 20 + [SETUP] * 5) * 20, ([LONG] * 20 + [SPIN] * 5) * 20)
    experiment = ledger.add_check("long_leg")
    for _ in range(3):
        add_threads(ledger, ([SPIN] * 26 + [SETUP] * 5) * 20,
                    ([LONG] * 20 + [-LONG] * 6 + [SPIN] * 5) * 20, experiment=experiment)
    report = report_of(ledger, out)
    row = row_of(report, "app.exe!long_leg")
    assert row["verdict"] == "matters" and not report["warnings"]
    assert row["gain_percent"] == pytest.approx(40, abs=1)


def test_a_brief_spin_is_not_taken_to_wait_for_a_ticking_thread(out):
    events = [("quit", 800 * MS + 100, 0, 0)]
    for i in range(200):
        events += [("sample", (4 * i + 2) * MS, 0, 0, "-", 0, LONG if i % 10 else SPIN),
                   ("set", (4 * i + 4) * MS, 0, 0, 1, 0, SIGNAL)]
    events += [("wait", 10 * i * MS + 1, 10 * MS - 1000, 1, 2, 10 * MS, WAIT, TIMEOUT)
               for i in range(80)]
    ledger = new_ledger()
    ledger.add_run("traced", 800000, [[f"r{LONG}", f"t{WAIT}"]] * 200, events=events)
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert row["gain_percent"] == pytest.approx(45, abs=0.5)


@pytest.mark.parametrize("every, gain", [(20, 47.5), (2, 0)])
def test_spins_are_for_a_ticking_thread_only_if_most_of_its_ticks_end_one(every, gain, out):
    events = [("quit", 1000 * MS + 100, 0, 0)]
    for i in range(1, 201):
        events += [("sample", (5 * i - 2) * MS, 0, 0, "-", 0, LONG if i % every else SPIN),
                   ("set", 5 * i * MS, 0, 0, 1, 0, SIGNAL if i % every else SHORT)]
    events += [("wait", 10 * i * MS - 900 * bool(i), 10 * MS - 100 - 900 * (not i), 1, 2, 10 * MS,
                WAIT, TIMEOUT) for i in range(100)]
    ledger = new_ledger()
    ledger.add_run("traced", 1000000, [[f"r{LONG}", f"t{WAIT}"]] * 200, events=events)
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert row["gain_percent"] == pytest.approx(gain, abs=1)


def test_a_watchdog_does_not_tie_the_run_to_its_sleeps(out):
    """Two threads work by turns for 20 ms. A third looks every millisecond, as Go's monitor does,
    and wakes one once the other has gone to sleep."""
    events = [("wait", 0, 20 * MS + 2000, 1, 2, 0, WAIT), ("quit", 400 * MS + 9000, 0, 0)]
    for at in range(0, 400 * MS, MS):
        worker = at // (20 * MS) % 2
        events += [("timer", at + 3000, 100, 2, 3, 0, SETUP),
                   ("wait", at + 3200, MS - 3200, 2, 3, 0, WAIT),
                   ("sample", at + MS // 2, 0, worker, "-", 0, LONG)]
        if (at + MS) % (20 * MS) == 0:
            events += [("set", at + MS + 1000, 100, 2, 2 - worker, 0, SIGNAL),
                       ("wait", at + MS - 9000, 20 * MS + 11000, worker, 1 + worker, 0, WAIT,
                        OPEN if at > 390 * MS else 0)]
    ledger = new_ledger()
    ledger.add_run("traced", 400010, [[f"r{LONG}", f"b{WAIT}", f"t{WAIT}"]] * 400, events=events)
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert row["gain_percent"] == pytest.approx(50, abs=1)
    assert 40 < row["gain_low_percent"] <= 50 == row["gain_high_percent"]


def record_waves(kind):
    """Of two workers, one has a task of 90 ms and then one of 13, while the other does seven of
    13. Whoever finishes last wakes the first thread. Only long tasks are sure of a sample."""
    events, period = [], 103 * MS + 1000
    for start in range(0, 10 * period, period):
        tasks = [(1, LONG, 0, 90), *((2, SHORT, 13 * i, 13) for i in range(7)), (1, SHORT, 90, 13)]
        events += [("post", start + 100, 0, 0, 1, 9, SETUP),
                   ("wait", start + 200, period - 200, 0, 2, 0, SETUP),
                   ("set", start + period - 500, 0, 1, 2, 0, SIGNAL)]
        for worker, stack, at, ms in tasks:
            since = start + (at * MS if at else -400 if worker == 1 else -12 * MS)
            events.append(("wait", max(since, 0), start + at * MS + 200 - max(since, 0), worker, 1,
                           0, WAIT))
            events += [("sample", start + i * MS + 500, 0, worker, "-", 0, stack)
                       for i in range(at, at + ms) if kind == "traced" and i % 20 == 10]
    end = 10 * period
    return events + [("wait", end - 400, 400, 1, 1, 0, WAIT, OPEN), ("quit", end + 10, 0, 0),
                     ("wait", end - 12 * MS, 12 * MS, 2, 1, 0, WAIT, OPEN)]


def test_the_last_workers_wake_waits_for_the_long_task_too(out):
    ledger = new_ledger()
    ledger.add_run("traced", 1030010, [[f"b{SETUP}", f"r{LONG}", f"r{SHORT}"]] * 500,
                   events=record_waves("traced"))
    ledger.add_run("undisturbed", 1030010, events=record_waves("undisturbed"))
    report = report_of(ledger, out)
    short, long = (row_of(report, f"app.exe!{name}_leg") for name in ("short", "long"))
    assert short["gain_percent"] == pytest.approx(100 * 13 / 103, abs=2)
    assert long["gain_percent"] == pytest.approx(100 * 25 / 103, abs=2)


def hand_over(folder, events):
    """`setup` for 400 ms on the first thread, and then `long_leg` for 400 on the second."""
    events += [("sample", i * MS + MS // 2, 0, i // 400, "-", 0, (SETUP, LONG)[i // 400])
               for i in range(800)]
    ledger = new_ledger()
    ledger.add_run("traced", 800010, [[f"r{SETUP}", f"b{WAIT}"]] * 400
                   + [[f"b{WAIT}", f"r{LONG}"]] * 400, events=events + [
                       ("wait", 400 * MS + 9000, 400 * MS - 8000, 0, 9, 0, SHORT),
                       ("set", 800 * MS, 0, 1, 9, 0, SIGNAL), ("quit", 800 * MS + 2000, 0, 0)])
    return row_of(report_of(ledger, folder), "app.exe!setup")["gain_percent"]


@pytest.mark.parametrize("events", [
    [("post", 400 * MS, 100, 0, 1, 0, SIGNAL), ("take", 400 * MS + 90000, 500, 1, 1, 0, WAIT)],
    [("lock", 1000, 400 * MS + 5000, 1, 1, 0, WAIT), ("alert", 400 * MS, 100, 0, "-", 1, SIGNAL)],
], ids=["a-pool-thread-that-the-kernel-makes", "an-unlock-that-ntdll-inlines"])
def test_work_before_a_hand_over_of_windows_own_kind_gains(events, out):
    assert hand_over(out, events) == pytest.approx(25, abs=0.5)


def test_a_sleep_that_ends_on_the_tick_takes_up_the_saving(out):
    """work(5 ms); Sleep(1) has a period of 15.6 ms however fast the work is."""
    tick = 15625000
    events = [event for start in range(0, 60 * tick, tick) for event in (
        ("sample", start + 2 * MS, 0, 0, "-", 0, LONG),
        ("sleep", start + 5 * MS, tick - 5 * MS, 0, "-", MS, WAIT))]
    ledger = new_ledger()
    ledger.add_run("traced", 60 * tick // 1000 + 1, [[f"r{LONG}"], [f"s{WAIT}"], [f"s{WAIT}"]] * 60,
                   events=events + [("quit", 60 * tick + 100, 0, 0)])
    assert row_of(report_of(ledger, out), "app.exe!long_leg")["gain_percent"] < 0.5


def test_a_pool_loses_with_each_core_that_is_taken_from_it(out):
    report = report_of(wide_ledger(20000, runs=1, workers=7), out)
    gains = {row["cores"]: row["gain_percent"] for row in report["scaling"]}
    assert list(gains) == [1, 2, 4, 8, 16, 32, 64] and gains[8] == 0
    assert gains[1] < gains[2] < gains[4] < -40


def report_on_moving_work(out, gap_ms=1):
    """A trial shows that work moves. In half of the rounds, one function always ends last."""
    ledger = Ledger("speedup", ["setup", "long_leg", "short_leg", "signal", "wait"], version=4)
    even = [[(LONG, 39 + turn)] * 4 + [(SHORT, 40 - turn)] * 4 for turn in (0, 1)]
    add_rounds(ledger, (even + [[(SIGNAL, 41), *legs[1:]] for legs in even]) * 5,
               gap_ms=gap_ms)
    for ms in (1005, 1010, 1015):
        ledger.add_run("undisturbed", 1000 * ms)
    ledger.add_slowed(2020)
    ledger.add_slowed(1818, ledger.add_trial("short_leg"), 1600)
    return report_of(ledger, out)


def test_more_cores_may_gain_a_gap_between_looks_less_in_each_round_of_unseen_tasks(out):
    """The 20 rounds have 1,010 looks, or 202."""
    fine, coarse = (report_on_moving_work(out, gap_ms)["scaling"][-1] for gap_ms in (1, 5))
    assert fine["gain_percent"] == coarse["gain_percent"]
    assert fine["gain_low_percent"] - coarse["gain_low_percent"] == pytest.approx(
        100 * (20 / 202 - 20 / 1010), abs=0.1)


def test_work_that_looks_like_one_long_task_may_still_be_shared_by_more_cores(out):
    report = report_on_moving_work(out)
    most = report["scaling"][-1]
    assert most["gain_percent"] < 40 and report["serial_percent"] == pytest.approx(21, abs=1)
    assert most["gain_high_percent"] == pytest.approx(79 * 7 / 8, abs=1)


@pytest.mark.parametrize("call, is_hidden", [("WaitOnAddress", True),
                                             ("SleepConditionVariableSRW", False)])
def test_more_cores_may_only_queue_for_a_lock_whose_holds_are_not_seen(call, is_hidden, out):
    """Eight workers take 800 tasks of 10 ms from a port. In each turn, three meet at one call."""
    ledger = Ledger("speedup", ["setup", "long_leg", "short_leg", "signal", "wait"], version=4)
    met = ledger.add_system_call(call)
    events = [("post", task, 0, 0, 1, 1, SIGNAL) for task in range(800)]
    for start in range(0, 1000 * MS, 10 * MS):
        for worker in range(1, 9):
            events += [("take", start + 1000 + worker, 10, worker, 1, 0, WAIT),
                       ("sample", start + 2 * MS, 0, worker, "-", 0, LONG)]
        for worker in (1, 2):
            at_ns = start + (4 + worker) * MS
            events += [("alerted", at_ns, 2000, worker + 1, "-", 0, met),
                       ("alert", at_ns + 1000, 0, worker, "-", worker + 1, SIGNAL)]
    for worker in range(1, 9):
        joined = (1000, 1000 * MS) if worker == 1 else (1000 * MS + 1000 * worker, 10)
        events += [("post", 1000 * MS + worker, 0, worker, 9, 1, SIGNAL),
                   ("take", 1000 * MS + 100, 8000, worker, 1, 0, WAIT, OPEN),
                   ("wait", *joined, 0, 9, 0, SETUP)]
    ledger.add_run("traced", 1000009, [[f"b{SETUP}", *[f"r{LONG}"] * 8]] * 100,
                   events=events + [("quit", 1000 * MS + 9000, 0, 0)])
    (row,) = [row for row in report_of(ledger, out)["scaling"] if row["cores"] == 16]
    assert row["gain_percent"] == pytest.approx(50, abs=2)
    assert (row["gain_low_percent"] <= 0) == is_hidden


@pytest.mark.parametrize("workers, gain", [(4, 0), (7, None), (8, None)])
def test_more_cores_are_unknown_if_fixed_work_has_about_a_thread_for_each(workers, gain, out):
    ledger = new_ledger()
    add_rounds(ledger, [[(LONG, 40)] * workers] * 20)
    report = report_of(ledger, out)
    gains = {row["cores"]: row["gain_percent"] for row in report["scaling"]}
    assert gains[2] < -40 and gains[16] == gains[64] == gain
    assert ("more cores is unknown" in report["scaling_basis"]) == (gain is None)


def test_an_event_that_is_set_between_two_tries_is_what_they_waited_for(out):
    events = [("wait", 10 * i * MS, 10 * MS - 9000, 0, 1, 10 * MS, WAIT, TIMEOUT)
              for i in range(40)]
    events += [("sample", i * MS + 500, 0, 1, "-", 0, LONG) for i in range(399)]
    events += [("set", 400 * MS - 5000, 100, 1, 1, 0, SIGNAL),
               ("wait", 400 * MS, 500, 0, 1, 10 * MS, WAIT), ("quit", 400 * MS + 900, 0, 0)]
    ledger = new_ledger()
    ledger.add_run("traced", 400001, [[f"t{WAIT}", f"r{LONG}"]] * 400, events=events)
    wait = report_of(ledger, out)["waits"][0]
    assert (wait["kind"], wait["ended_by"]) == ("event", "app.exe!long_leg")


def add_relay(ledger, work):
    """The first thread waits while the second does `work`, a stack for each millisecond. A third
    then passes the word on."""
    end = len(work) * MS
    events = [("sample", i * MS + MS // 2, 0, 1, "-", 0, stack) for i, stack in enumerate(work)]
    events += [("wait", 0, end + MS + 100, 0, 1, 0, WAIT), ("wait", 10, end + 100, 2, 2, 0, WAIT),
               ("set", end, 50, 1, 2, 0, SIGNAL), ("sample", end + MS // 2, 0, 2, "-", 0, SETUP),
               ("set", end + MS, 50, 2, 1, 0, SIGNAL), ("quit", end + MS + 200, 0, 0)]
    ledger.add_run("traced", end // 1000 + 1001,
                   [[f"b{WAIT}", f"r{stack}", f"b{WAIT}"] for stack in work], events=events)


@pytest.mark.parametrize("work, is_named", [
    ([LONG] * 40 + [SHORT] * 10, True), ([LONG] * 22 + [SETUP, SHORT] * 14, False)])
def test_a_wait_is_for_what_took_most_of_its_time_on_whichever_thread(work, is_named, out):
    ledger = new_ledger()
    add_relay(ledger, work)
    report = report_of(ledger, out)
    assert report["waits"][0]["ended_by"] == "app.exe!long_leg"
    summary = (out / "report.md").read_text()
    assert "Threads wait 99 %" in summary and (", until `long_leg` is done" in summary) == is_named


def test_a_last_sample_on_the_way_to_the_wake_is_not_what_was_awaited(out):
    events = [("sample", i * MS + 500, 0, 1, "-", 0, LONG if i < 399 else SHORT)
              for i in range(400)]
    events += [("wait", 0, 399 * MS + 9000, 0, 1, 0, WAIT),
               ("set", 399 * MS + 5000, 100, 1, 1, 0, SIGNAL), ("quit", 400 * MS, 0, 0)]
    ledger = new_ledger()
    ledger.add_run("traced", 400000, [[f"b{WAIT}", f"r{LONG}"]] * 400, events=events)
    assert report_of(ledger, out)["waits"][0]["ended_by"] == "app.exe!long_leg"


def test_a_timeout_is_cut_short_by_what_the_next_wait_for_its_object_gets(out):
    """As .NET's finalizer thread does, which the exit waits for."""
    events = [("sample", i * MS + 500, 0, 0, "-", 0, LONG) for i in range(400)]
    events += [("wait", 1000, 390 * MS, 1, 1, 390 * MS, WAIT, TIMEOUT),
               ("wait", 390 * MS + 2000, 10 * MS, 1, 1, 0, SHORT),
               ("set", 400 * MS, 100, 0, 1, 0, SIGNAL),
               ("wait", 400 * MS + 200, 9000, 0, 2, 0, SETUP),
               ("set", 400 * MS + 5000, 100, 1, 2, 0, SIGNAL), ("quit", 400 * MS + 10000, 0, 0)]
    ledger = new_ledger()
    ledger.add_run("traced", 400011, [[f"r{LONG}", f"t{WAIT}"]] * 400, events=events)
    assert row_of(report_of(ledger, out), "app.exe!long_leg")["gain_percent"] == pytest.approx(
        50, abs=1)


def test_a_timers_packet_is_not_tied_to_a_write_that_came_just_before(out):
    """The first thread takes a timer's packet every 10 ms, just after the other has written."""
    events = [("quit", 400 * MS + 900, 0, 0)]
    for at in range(0, 400 * MS, 10 * MS):
        events += [("timer", at + 100, 10, 0, 1, 0, SETUP),
                   ("take", at + 200, 10 * MS - 200, 0, 1, 3, WAIT),
                   ("sample", at + 5 * MS, 0, 1, "-", 0, LONG),
                   ("write", at + 10 * MS - 9000, 10, 1, 2, 1, SIGNAL)]
    ledger = new_ledger()
    ledger.add_run("traced", 400001, [[f"b{WAIT}", f"r{LONG}"]] * 400, events=events)
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert (row["gain_percent"], row["verdict"]) == (0, "unknown")


@pytest.mark.parametrize("wake", ["set", "post"])
def test_a_sockets_packet_is_not_tied_to_a_timers_thread_that_woke_just_before(wake, out):
    """The first thread takes a packet for each send of the second."""
    events = [("quit", 400 * MS + 900, 0, 0), ("sleep", 100, 399 * MS, 2, "-", 399 * MS, SETUP),
              (wake, 400 * MS - 2000, 10, 2, 5, 0, SIGNAL)]
    for at in range(0, 400 * MS, 10 * MS):
        events += [("take", at + 200, 10 * MS - 200, 0, 1, 3, WAIT),
                   ("sample", at + 5 * MS, 0, 1, "-", 0, LONG),
                   ("send", at + 10 * MS - 9000, 10, 1, 2, 1, SIGNAL)]
    ledger = new_ledger()
    ledger.add_run("traced", 400001, [[f"b{WAIT}", f"r{LONG}", f"b{WAIT}"]] * 400, events=events)
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert row["basis"] == "bounded" and row["gain_percent"] == pytest.approx(50, abs=1)
    assert row["verdict"] == "matters"


def test_a_recording_that_lacks_some_calls_caps_no_gain(out):
    ledger = Ledger("speedup", ["setup", "long_leg", "short_leg", "signal", "wait"], version=4)
    add_rounds(ledger, [[(LONG, 40), (SHORT, 30)]] * 20)
    whole = row_of(report_of(ledger, out), "app.exe!long_leg")
    ledger.lines[-1:] = ['note kind=thinned process="there were too many locks"',
                         ledger.lines[-1].replace("notes=0", "notes=1")]
    thinned = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert whole["gain_percent"] == thinned["gain_percent"] == pytest.approx(20, abs=1)
    assert whole["gain_high_percent"] < 25 and thinned["gain_high_percent"] >= 40


def test_a_recording_that_reached_its_limit_stands_for_the_rest_within_an_interval(out):
    ledger = new_ledger()
    looks = [[f"r{LONG}", f"r{SHORT}"], [f"r{SETUP}", f"r{SHORT}"]] * 400
    ledger.add_run("traced", 800000, looks, events=[
        ("sample", (i + 1) * MS, 0, 0, "-", 0, (LONG, SETUP)[i % 2]) for i in range(400)])
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert row["gain_percent"] == pytest.approx(25, abs=0.5)
    assert row["gain_low_percent"] < 12.5 and row["gain_high_percent"] > 25


def test_threads_on_lesser_cores_widen_the_interval(out):
    widths = []
    for lesser_cores in (0, 4):
        ledger = Ledger("speedup", ["setup", "long_leg", "short_leg", "signal", "wait"], version=3,
                        lesser_cores=lesser_cores)
        add_rounds(ledger, [[(LONG, 40)] * 3 + [(SHORT, 30)] * 4] * 20)
        row = row_of(report_of(ledger, out), "app.exe!long_leg")
        widths.append(row["gain_high_percent"] - row["gain_low_percent"])
    assert widths[1] > widths[0] + 0.5


def test_noise_beside_a_small_dose_does_not_pass_for_a_clock(out):
    ledger = new_ledger()
    for extra in (0, 150, 300):
        add_threads(ledger, [SETUP] * (790 + extra) + [LONG] * 10)
    add_threads(ledger, [SETUP] * 790 + [LONG, -LONG] * 10, experiment=ledger.add_check("long_leg"))
    assert row_of(report_of(ledger, out), "app.exe!setup")["verdict"] == "matters"


@pytest.mark.parametrize("bare_ms, is_clock", [(400, False), (800, True)])
def test_a_clock_shows_although_looks_are_as_long_as_the_pauses(bare_ms, is_clock, out):
    ledger = new_ledger()
    check = ledger.add_check("long_leg")
    for kind, hold, experiment in [("traced", "sample", "-"), ("planted", "pause", check)] * 2:
        events = [(hold, (2 * i + 1) * MS, MS, 0, "-", 0, LONG) for i in range(400)]
        ledger.add_run(kind, 800001, [[f"r{LONG}"]] * 400, [(LONG, 1000)] * 400 * (hold == "pause"),
                       events + [("quit", 800 * MS + 100, 0, 0)], experiment=experiment)
        ledger.add_run("undisturbed", 1000 * bare_ms)
    report = report_of(ledger, out)
    assert (row_of(report, "app.exe!long_leg")["verdict"] != "matters") == is_clock
    assert bool(warnings_with(report, "set the pace")) == is_clock


def test_a_member_that_wakes_its_own_team_does_not_wait_for_it(out):
    """Two workers take turns to finish last, and then each wakes the other for the next round."""
    events = [("quit", 800 * MS + 100, 0, 0)]
    for turn in range(20):
        start, last, other = 40 * turn * MS, turn % 2, 1 - turn % 2
        events += [("sample", start + i * MS + MS // 2, 0, thread, "-", 0, LONG)
                   for thread, length in ((last, 40), (other, 30)) for i in range(length)]
        events += [("set", start + 40 * MS, 0, last, 1 + other, 0, SIGNAL),
                   ("wait", start + 30 * MS, 10 * MS + 50, other, 1 + other, 0, WAIT)]
    ledger = new_ledger()
    looks = [[f"r{LONG}"] * 2] * 30 + [[f"r{LONG}", f"b{WAIT}"]] * 10
    ledger.add_run("traced", 800001, looks * 20, events=events)
    row = row_of(report_of(ledger, out), "app.exe!long_leg")
    assert row["curve"] and row["gain_percent"] == pytest.approx(50, abs=1)


@pytest.mark.parametrize("release, lock", [("unlock", 1), ("alert", "-")])
def test_a_lock_that_is_seldom_held_does_not_tie_a_thread_to_its_holders_sleeps(release, lock, out):
    """The holder finds the lock free each time, so only its release is recorded, or its wake."""
    events = [("quit", 1000 * MS + 100, 0, 0)]
    for start in range(0, 1000 * MS, 100 * MS):
        events += [("sample", start + i * MS + MS // 2, 0, i // 80, "-", 0,
                    SETUP if i < 80 else LONG) for i in range(100)]
        events += [("sleep", start + 50, 80 * MS - 100, 1, "-", 80 * MS, WAIT),
                   ("lock", start + 80 * MS, 20 * MS, 0, 1, 0, SPIN),
                   (release, start + 100 * MS - 10, 0, 1, lock, 0, SIGNAL),
                   ("unlock", start + 100 * MS + 10, 0, 0, 1, 0, SHORT)]
    ledger = new_ledger()
    looks = [[f"r{SETUP}", f"b{WAIT}"]] * 80 + [[f"b{WAIT}", f"r{LONG}"]] * 20
    ledger.add_run("traced", 1000001, looks * 10, events=events)
    report = report_of(ledger, out)
    assert [row_of(report, "app.exe!" + name)["gain_percent"]
            for name in ("setup", "long_leg")] == pytest.approx([40, 10], abs=1)


def test_a_shorter_hold_may_save_the_hand_overs_of_its_lock(out):
    """Two threads hold a lock for 8 ms by turns, and each takes 2 ms to wake."""
    events = [("quit", 1000 * MS + 100, 0, 0), ("lock", 100, 2 * MS, 0, 1, 0, WAIT),
              ("lock", 200, 12 * MS, 1, 1, 0, WAIT)]
    looks = []
    for turn in range(100):
        thread, start = turn % 2, 10 * turn * MS
        events += [("sample", start + i * MS + MS // 2, 0, thread, "-", 0, LONG)
                   for i in range(2, 10)]
        events.append(("unlock", start + 10 * MS, 0, thread, 1, 0, SIGNAL))
        if turn < 98:
            events += [("sample", start + 10 * MS + MS // 2, 0, thread, "-", 0, SHORT),
                       ("lock", start + 11 * MS, 11 * MS + 200, thread, 1, 0, WAIT)]
        pairs = [(f"b{WAIT}", f"r{SHORT}"), (f"b{WAIT}",) * 2] + [(f"r{LONG}", f"b{WAIT}")] * 8
        looks += [list(pair[::-1] if thread else pair) for pair in pairs]
    ledger = new_ledger()
    ledger.add_run("traced", 1000001, looks, events=events)
    report = report_of(ledger, out)
    held, outside = (row_of(report, "app.exe!" + name) for name in ("long_leg", "short_leg"))
    assert held["gain_percent"] == pytest.approx(40, abs=1)
    assert held["gain_high_percent"] == 50 and outside["gain_high_percent"] < 8


def test_samples_alone_leave_room_for_the_hand_overs_of_a_lock(out):
    ledger = Ledger("speedup", ["held", "outside"], version=4)
    queued = f"b{ledger.add_system_call('RtlEnterCriticalSection')}"
    ledger.add_run("survey", 1000000, ([["r1", queued]] * 7 + [["r2", queued]] * 3) * 100)
    report = report_of(ledger, out)
    held, outside = (row_of(report, "app.exe!" + name) for name in ("held", "outside"))
    assert held["gain_high_percent"] == 50 and outside["gain_high_percent"] < 18


def test_a_focus_with_callees_has_the_calls_in_which_no_sample_fell(out):
    """Half of the run is in brief wakes."""
    ledger = Ledger("speedup", ["setup"], version=4)
    site = ledger.add_system_call("NtSetEvent")
    ledger.add_experiment("focus", "main+", ())
    events = [("set", i * 4000, 2000, 0, 1, 0, site) for i in range(5000)]
    events += [("sample", i * 40000 + 3000, 0, 0, "-", 0, SETUP) for i in range(500)]
    ledger.add_run("traced", 20000, [[f"r{SETUP}"]] * 500, events=events + [("quit", 20 * MS)])
    assert report_of(ledger, out)["experiments"][0]["replayed_percent"] == pytest.approx(50, abs=1)


@pytest.mark.parametrize("wait", [MS, 8 * MS])
def test_work_before_a_wait_is_not_said_to_hold_the_lock(wait, out):
    events = [("quit", 1000 * MS + 100, 0, 0)]
    for end in range(10 * MS, 1001 * MS, 10 * MS):
        events += [("sample", end - 9 * MS, 0, 0, "-", 0, SETUP),
                   ("sample", end - 9 * MS + 1, 0, 1, "-", 0, LONG),
                   ("lock", end - wait, wait, 0, 1, 0, WAIT),
                   ("unlock", end - 10, 0, 1, 1, 0, SIGNAL),
                   ("unlock", end + 10, 0, 0, 1, 0, SHORT)]
    ledger = new_ledger()
    ledger.add_run("traced", 1000001, [[f"r{SETUP}", f"r{LONG}"]] * 100, events=events)
    wait = report_of(ledger, out)["waits"][0]
    assert wait["kind"] == "lock" and not wait["ended_by"]


def test_a_wake_that_lost_its_core_ends_with_the_work_of_the_thread_that_took_it(out):
    ledger, events, turns = new_ledger(), [("wait", 0, 10 * MS + 1000, 1, 1, 0, WAIT)], 100
    for turn in range(turns):
        thread, end = turn % 2, 10 * (turn + 1) * MS
        displaced = 10 * MS * (turn % 4 == 0)
        events += [("sample", end - i * MS - MS // 2, 0, thread, "-", 0, LONG + thread)
                   for i in range(10)]
        events.append(("set", end, displaced + 500, thread, 1 - thread, 0, SIGNAL))
        if turn < turns - 1:
            events.append(("wait", end + displaced + 600, 10 * MS - displaced + 400, thread, thread,
                           0, WAIT))
    ledger.add_run("traced", 10000 * turns + 2,
                   [[f"r{LONG}", f"b{WAIT}"]] * 10 * (turns // 2)
                   + [[f"b{WAIT}", f"r{SHORT}"]] * 10 * (turns // 2),
                   events=events + [("quit", 10 * turns * MS + 1500, 0, 0)])
    assert dict(row_of(report_of(ledger, out), "app.exe!short_leg")["curve"])[100] == pytest.approx(
        50, abs=0.5)


def test_a_mutex_whose_release_loses_its_core_stays_a_lock(out):
    ledger = new_ledger()
    events = [("wait", 100, 100, 0, 1, 0, WAIT), ("wait", MS, 9 * MS + 1000, 1, 1, 0, WAIT),
              ("release", 10 * MS, 10 * MS + 500, 0, 1, 0, SIGNAL),
              ("release", 20 * MS, 1000, 1, 1, 0, SIGNAL), ("quit", 21 * MS, 0, 1)]
    events += [("sample", i * MS + MS // 2, 0, i // 10, "-", 0, LONG) for i in range(20)]
    ledger.add_run("traced", 21000, [[f"r{LONG}", f"b{WAIT}"]] * 21, events=events)
    assert [wait["kind"] for wait in report_of(ledger, out)["waits"]] == ["lock"]
