"""Bounds, trials and the replay to one answer, on ledgers whose true gains are exact."""

import pytest

from conftest import report_natively, row_of, warnings_with
from harness import read_report
from simulate import Ledger

MS = 1000000
MAIN, SIDE, OTHER, THIRD, WAIT = range(1, 6)
NAMES = ["main_leg", "side_leg", "other_leg", "third_leg", "wait"]


def record(threads=(MAIN, SIDE), traced=True, noise_ms=5):
    """Each thread runs its function for a second, and none is seen to wait for another. So the
    replay has 50 points for the first, whose end is the run's, and nothing for the rest."""
    ledger = Ledger("speedup", NAMES, version=4)
    events = [("sample", i * MS + MS // 2 + thread, 0, thread, "-", 0, stack)
              for thread, stack in enumerate(threads) for i in range(1000)]
    events += [("create", 0, 0, 0, thread, thread) for thread in range(1, len(threads))]
    ledger.add_run("traced" if traced else "survey", 1000000,
                   [[f"r{stack}" for stack in threads]] * 1000,
                   events=events + [("quit", 1000 * MS, 0, 0)] if traced else ())
    for ms in (-noise_ms, 0, noise_ms):
        ledger.add_run("undisturbed", 1000 * (1000 + ms))
    return ledger


def try_out(ledger, name, *gains, control_ms=2000, saved_ms=1000):
    experiment = ledger.add_trial(name)
    for gain in gains:
        ledger.add_slowed(control_ms - 20 * gain, experiment, saved_ms)


def judge(ledger, folder):
    report_natively(ledger.save(folder))
    report = read_report(folder)
    return report, row_of(report, "app.exe!main_leg"), row_of(report, "app.exe!side_leg")


def span(row):
    return row["gain_low_percent"], row["gain_high_percent"]


def test_a_replay_alone_clears_no_code(out):
    report, main, side = judge(record(), out)
    assert (main["basis"], main["verdict"]) == ("replayed", "matters")
    assert (side["gain_percent"], side["verdict"], span(side)) == (0, "unknown", (0, 50))
    assert warnings_with(report, "Unchecked") and report["control"] is None


def test_a_replay_above_the_upper_bound_is_not_narrowed_by_it(out):
    """The recording has `main_leg` throughout, and the looks for only four fifths of the time."""
    ledger = Ledger("speedup", NAMES, version=4)
    for _ in range(3):
        ledger.add_run(
            "traced", 1000000, [[f"r{MAIN}", f"r{SIDE}"]] * 800 + [[f"r{OTHER}", f"r{SIDE}"]] * 200,
            events=[("create", 0, 0, 0, 1, 1), ("quit", 1000 * MS, 0, 0), *(
                ("sample", i * MS + MS // 2 + thread, 0, thread, "-", 0, stack)
                for thread, stack in enumerate((MAIN, SIDE)) for i in range(1000))])
        ledger.add_run("undisturbed", 1000000)
    main = judge(ledger, out)[1]
    assert main["gain_percent"] == main["gain_high_percent"] == pytest.approx(40, abs=1)
    assert main["gain_low_percent"] == pytest.approx(31, abs=1)


def test_code_that_only_frees_a_crowded_core_is_not_sure_to_gain(out):
    """On two cores, `side_leg` runs beside `main_leg` for 600 ms, and a third thread for 200."""
    ledger = Ledger("speedup", NAMES, version=4, cores=2)
    legs = ((MAIN, 0, 1000), (SIDE, 0, 600), (OTHER, 400, 600))
    for _ in range(3):
        ledger.add_run("traced", 1000000, [
            [f"r{stack}" if start <= at < end else "x" for stack, start, end in legs]
            for at in range(1000)], events=[
                ("create", 0, 0, 0, 1, 1), ("create", 400 * MS, 0, 0, 2, 2),
                ("exit", 600 * MS, 0, 1), ("exit", 600 * MS, 0, 2), ("quit", 1000 * MS, 0, 0),
                *(("sample", at * MS + MS // 2 + thread, 0, thread, "-", 0, stack)
                  for thread, (stack, start, end) in enumerate(legs) for at in range(start, end))])
        ledger.add_run("undisturbed", 1000000)
    _, main, side = judge(ledger, out)
    assert side["gain_percent"] == pytest.approx(100 / 15, abs=0.1)
    assert (side["gain_low_percent"], side["verdict"], main["verdict"]) == (0, "unknown", "matters")


def test_runs_that_differ_do_not_make_the_bounds_meet(out):
    ledger = Ledger("speedup", NAMES, version=4)
    for beside in (200, 400):
        ledger.add_run("survey", 1000000, [[f"r{MAIN}", f"r{SIDE}"]] * beside
                       + [[f"r{MAIN}", f"b{WAIT}"]] * (1000 - beside))
    assert judge(ledger, out)[2]["basis"] == "inferred"


def test_a_replay_that_trials_agree_with_stands(out):
    ledger = record()
    ledger.add_slowed(2000)
    try_out(ledger, "main_leg", 49)
    try_out(ledger, "side_leg", 0.5)
    report, main, side = judge(ledger, out)
    assert (main["basis"], main["verdict"]) == ("tested", "matters") and main["curve"]
    assert 49 < main["gain_percent"] < 50
    assert (side["basis"], side["verdict"], side["gain_percent"]) == ("tested", "no-effect", 0)
    assert not report["warnings"] and report["control"]["excess_percent"] == 0


def test_a_trial_too_noisy_to_show_half_the_bound_clears_nothing(out):
    ledger = record(noise_ms=60)
    ledger.add_slowed(2000)
    try_out(ledger, "side_leg", 0)
    side = judge(ledger, out)[2]
    assert (side["basis"], side["verdict"]) == ("replayed", "unknown")


@pytest.mark.parametrize("gains, verdict", [((20,), "unknown"), ((19.8, 20.2), "matters")])
def test_a_repeated_trial_overrules_the_replay_and_all_that_rests_on_it(gains, verdict, out):
    ledger = record()
    ledger.add_slowed(2000)
    try_out(ledger, "side_leg", *gains)
    report, main, side = judge(ledger, out)
    assert (side["basis"], side["verdict"], side["gain_percent"]) == ("measured", verdict, 20)
    assert (main["verdict"], span(main)) == ("unknown", (0, 50)) and "curve" not in main
    assert not (report["plan"] or report["scaling"])
    assert warnings_with(report, "`side_leg` a gain of 0 %, but the real program shows 20 %")
    assert side["lines"][0]["gain_percent"] == 20 and "contradicts" in report["scaling_basis"]


@pytest.mark.parametrize("is_controlled, has_timer, verdict", [
    (True, False, "matters"), (False, False, "unknown"), (True, True, "unknown")])
def test_a_lower_bound_overrules_the_replay_unless_a_clock_may_end_the_run(
        is_controlled, has_timer, verdict, out):
    """The first thread's wait has no cause in the second, which works all the while."""
    ledger = Ledger("speedup", NAMES, version=4)
    ledger.add_run("traced", 1000000, [[f"b{WAIT}", f"r{SIDE}"]] * 1000, events=[
        ("create", 0, 0, 0, 1, 1), ("wait", 10, 1000 * MS - 20, 0, 7, 0, WAIT),
        ("quit", 1000 * MS, 0, 0), *[("timer", 5, 0, 0, 7, 0, WAIT)] * has_timer,
        *(("sample", i * MS + MS // 2, 0, 1, "-", 0, SIDE) for i in range(1000))])
    if is_controlled:
        ledger.add_slowed(2000)
    report_natively(ledger.save(out))
    row = row_of(read_report(out), "app.exe!side_leg")
    assert (row["verdict"], row["gain_high_percent"]) == (verdict, 50)
    assert bool(warnings_with(read_report(out), "program shows 50 %")) == (verdict == "matters")


@pytest.mark.parametrize("traced", [True, False])
def test_a_short_control_shows_a_clock_and_makes_trials_caps(traced, out):
    ledger = record(traced=traced)
    ledger.add_slowed(1400)
    try_out(ledger, "main_leg", 20, 20, control_ms=1400)
    report, main, _ = judge(ledger, out)
    assert main["verdict"] == "unknown" and main["gain_low_percent"] == 0
    assert 20 <= main["gain_high_percent"] < 25 and warnings_with(report, "set the pace")


def test_time_with_nothing_to_slow_is_no_clock(out):
    ledger = record()
    ledger.add_slowed(1600, unslowed_ms=400)
    assert judge(ledger, out)[0]["control"]["excess_percent"] == 0


def test_a_long_control_widens_the_trials(out):
    ledger = record(traced=False)
    ledger.add_slowed(2400)
    try_out(ledger, "main_leg", 30, control_ms=2400)
    report, main, _ = judge(ledger, out)
    assert main["gain_percent"] == 25 and span(main) == pytest.approx((0.5, 49.5), abs=0.5)
    assert warnings_with(report, "20 % longer than it should")


@pytest.mark.parametrize("threads, advice", [(2, 0), (8, 1)])
def test_a_core_to_spare_is_advised_once_and_only_if_there_was_none(threads, advice, out):
    ledger = Ledger("speedup", NAMES, version=4)
    ledger.add_run("survey", 1000000, [[f"r{MAIN}"] + [f"r{SIDE}"] * (threads - 1)] * 1000)
    for _ in range(3):
        ledger.add_run("undisturbed", 800000)
    ledger.add_slowed(2400)
    report = judge(ledger, out)[0]
    assert warnings_with(report, "Sampling changed")
    assert warnings_with(report, "so no gain was measured")
    assert len(warnings_with(report, "one thread fewer")) == advice


def test_code_that_was_only_half_spared_may_gain_twice_as_much(out):
    ledger = record(traced=False)
    ledger.add_slowed(2000)
    try_out(ledger, "main_leg", 10, saved_ms=500)
    main = judge(ledger, out)[1]
    assert main["basis"] == "measured" and main["gain_high_percent"] > 20


@pytest.mark.parametrize("gain, verdict", [(0, "no-effect"), (20, "unknown")])
def test_a_group_clears_its_members_only_by_gaining_nothing(gain, verdict, out):
    ledger = record((MAIN, SIDE, OTHER, THIRD))
    ledger.add_slowed(2000)
    ledger.add_slowed(2000 - 20 * gain, ledger.add_trial("group", *NAMES[1:4]), 3000)
    report = judge(ledger, out)[0]
    for name in NAMES[1:4]:
        row = row_of(report, "app.exe!" + name)
        assert row["verdict"] == verdict and row["gain_high_percent"] < gain + 4


def test_a_run_that_overran_is_left_out_and_told(out):
    ledger = record()
    ledger.add_slowed(9000, overran=True)
    report = judge(ledger, out)[0]
    assert report["control"] is None and warnings_with(report, "Left out: 1 slowed run")


def test_an_old_check_without_pauses_is_no_check(out):
    ledger = record()
    ledger.add_run("planted", 1000000, [["r1", "r2"]], experiment=ledger.add_check("main_leg"))
    report, main, _ = judge(ledger, out)
    assert main["verdict"] == "matters" and warnings_with(report, "Unchecked")


def test_the_headline_the_first_row_the_plan_and_the_curve_have_one_gain(out):
    ledger = record()
    ledger.add_slowed(2000)
    try_out(ledger, "main_leg", 49)
    text = report_natively(ledger.save(out))
    report = read_report(out)
    main = row_of(report, "app.exe!main_leg")
    assert report["lead"] == main["name"] and 49 <= main["gain_percent"] < 50
    assert report["plan"][0] == {"joint_gain_percent": main["gain_percent"],
                                 "functions": [main["name"]]}
    assert dict(main["curve"])[50] == main["gain_percent"]
    assert text.split("function\n")[1].splitlines()[0].endswith("main_leg")
    assert text.index("  tested: ") < text.index("  replayed: ") and "  measured: " not in text


def test_a_tested_interval_reaches_past_the_trials_figure(out):
    ledger = record(noise_ms=20)
    ledger.add_slowed(2000)
    try_out(ledger, "main_leg", 46)
    report, main, _ = judge(ledger, out)
    (trial,) = report["experiments"]
    assert main["basis"] == "tested" and trial["measured_percent"] == pytest.approx(46)
    assert main["gain_low_percent"] == pytest.approx(
        46 - (46 - trial["measured_low_percent"]) / 1.96, abs=0.02)


def test_a_module_that_is_a_focus_has_one_gain(out):
    ledger = record((MAIN,))
    ledger.add_slowed(2000)
    ledger.add_slowed(1010, ledger.add_experiment("focus", "app.exe", ()), 1000)
    report_natively(ledger.save(out))
    report = read_report(out)
    (module,) = [row for row in report["groups"] if row["name"] == "app.exe"]
    (focus,) = report["experiments"]
    assert [span(module), module["basis"]] == [span(focus), "tested"]


@pytest.mark.parametrize("lock, has_company, is_late", [
    ("WaitOnAddress", True, True), ("go", True, True), ("WaitOnAddress", False, False),
    ("SleepConditionVariableSRW", True, False)])
def test_a_trial_cannot_lengthen_a_hold_that_ends_before_its_wake(lock, has_company, is_late, out):
    """Two threads hand a lock to each other, and do a little outside it, which gains nothing. Only
    a third could take the lock while a hold is being paid for."""
    ledger = Ledger("speedup", NAMES, version=4)
    wait = ledger.add_system_call(lock)
    events = [("create", 0, 0, 0, 1, 1), ("quit", 1000 * MS, 0, 0)]
    events += [("create", 0, 0, 0, 2, 2), ("post", 1, 0, 2, 9)] * has_company
    for turn in range(100):
        at_ns, thread = 10 * MS * turn, turn % 2
        events += [("sample", at_ns + ms * MS + 500, 0, thread, "-", 0, MAIN) for ms in range(10)]
        events += [("sample", at_ns + ms * MS + 900, 0, 1 - thread, "-", 0, SIDE)
                   for ms in range(5)]
        waits, wakes, thing = ("wait", "set", 5) if lock == "go" else ("alerted", "alert", "-")
        events += [(waits, at_ns + 5 * MS, 5 * MS, 1 - thread, thing, 0, wait),
                   (wakes, at_ns + 10 * MS - 1000, 0, thread, thing, 1 - thread, WAIT)]
    ledger.add_run("traced", 1000000, [[f"r{MAIN}", other, f"b{WAIT}"]
                                       for other in (f"r{SIDE}", f"b{wait}")] * 500, events=events)
    for ms in (995, 1000, 1005):
        ledger.add_run("undisturbed", 1000 * ms)
    ledger.add_slowed(2000)
    try_out(ledger, "side_leg", 12, 12, saved_ms=500)
    if lock == "go":
        ledger.lines[3] = ledger.lines[3].replace("maker=other", "maker=go")
    report, _, side = judge(ledger, out)
    assert (side["verdict"], round(side["gain_percent"] / 12)) == (
        ("unknown", 0) if is_late else ("matters", 1))
    assert bool(warnings_with(report, "before Windows hears of it")) == is_late


@pytest.mark.parametrize("name, gain", [("side_leg", 20), ("main_leg", 30)])
def test_a_function_with_its_calls_agrees_with_its_own_trials(name, gain, out):
    """The replay has less than the trials for the first, and more for the second."""
    ledger = record()
    ledger.add_slowed(2000)
    try_out(ledger, name, gain - 0.2, gain + 0.2)
    report = judge(ledger, out)[0]
    own = row_of(report, "app.exe!" + name)
    tree = row_of({"functions": report["with_callees"]}, own["name"])
    assert (tree["gain_percent"], span(tree)) == (gain, span(own))


def test_a_trial_counts_for_more_the_further_it_is_from_the_replay(out):
    weights = []
    for gain in (49, 48, 41):
        ledger = record(noise_ms=20)
        ledger.add_slowed(2000)
        try_out(ledger, "main_leg", gain)
        main = judge(ledger, out)[1]
        assert main["basis"] == "tested"
        weights.append((50 - main["gain_percent"]) / (50 - gain))
    assert weights[0] == pytest.approx(weights[1], abs=0.03) and weights[2] > 0.5 > weights[0]


@pytest.mark.parametrize("has_calls_between, blur", [(True, 0), (False, 6.25)])
def test_code_that_takes_turns_without_a_call_may_gain_more_than_its_trial_shows(
        has_calls_between, blur, out):
    """Each stretch of 20 ms may be billed for half of a gap of 5 ms too much."""
    ledger = Ledger("speedup", NAMES, version=4)
    events = [("sample", i * MS + MS // 2, 0, 0, "-", 0, (MAIN, SIDE)[i // 10 % 2])
              for i in range(1000)]
    events += [("set", i * MS, 0, 0, 1, 0, WAIT)
               for i in range(0, 1000, 10 if has_calls_between else 20)]
    ledger.add_run("traced", 1000000, [[f"r{MAIN}"], [f"r{SIDE}"]] * 500,
                   events=events + [("quit", 1000 * MS, 0, 0)])
    for _ in range(3):
        ledger.add_run("undisturbed", 1000000)
    ledger.add_slowed(2000)
    try_out(ledger, "main_leg", 25, saved_ms=500)
    (trial,) = judge(ledger, out)[0]["experiments"]
    assert [trial[f"measured_{end}_percent"] for end in ("low", "high")] == [25, 25 + blur]


def test_without_the_recorder_such_turns_are_counted_between_waits(out):
    """There are 50 stretches in a second, each of which may be billed 2.5 ms too much."""
    ledger = Ledger("speedup", NAMES, version=4)
    ledger.add_run("survey", 1000000,
                   ([[f"r{MAIN}"]] * 10 + [[f"r{SIDE}"]] * 9 + [[f"b{WAIT}"]]) * 50)
    for _ in range(3):
        ledger.add_run("undisturbed", 1000000)
    ledger.add_slowed(2000)
    try_out(ledger, "main_leg", 25, saved_ms=500)
    (trial,) = judge(ledger, out)[0]["experiments"]
    assert [trial[f"measured_{end}_percent"] for end in ("low", "high")] == [25, 31.25]


def test_a_focus_and_the_call_tree_that_it_names_have_one_gain(out):
    """The focus has no module in its name, and covers two functions."""
    ledger = record((MAIN, SIDE, OTHER))
    at = ledger.lines.index(f"stack id={OTHER} parent=0 address={OTHER}")
    ledger.lines[at] = f"stack id={OTHER} parent={SIDE} address={OTHER}"
    ledger.add_slowed(2000)
    focus = ledger.add_experiment("focus", "side_leg+", ())
    for wall_ms in (1598, 1602):
        ledger.add_slowed(wall_ms, focus, 2000)
    report_natively(ledger.save(out))
    report = read_report(out)
    own = row_of(report, "side_leg+")
    tree = row_of({"functions": report["with_callees"]}, "app.exe!side_leg")
    assert (tree["gain_percent"], span(tree)) == (own["gain_percent"], span(own))
    assert own["gain_percent"] == 20 and "and its calls" not in (out / "report.md").read_text()


def test_a_small_sure_gain_does_not_hide_a_large_likely_one(out):
    ledger = Ledger("speedup", NAMES, version=4)
    for _ in range(3):
        ledger.add_run("survey", 1000000, [[f"r{OTHER}", f"b{WAIT}"]] * 60
                       + [[f"r{MAIN}", f"r{SIDE}"]] * 940)
        ledger.add_run("undisturbed", 1000000)
    report = judge(ledger, out)[0]
    assert row_of(report, "app.exe!other_leg")["verdict"] == "matters" and not report["lead"]
    assert report["finding"].startswith("Unknown") and "is `main_leg` twice" in report["finding"]


@pytest.mark.parametrize("bare_ms, holds", [(1000, False), (1250, True)])
def test_a_sampled_run_that_is_unlike_the_rest_widens_a_serial_gain(bare_ms, holds, out):
    """Had all of the other runs' extra time been elsewhere, the gain would be 16."""
    ledger = Ledger("speedup", NAMES, version=4)
    ledger.add_run("survey", 1000000, [[f"r{MAIN}"]] * 4000 + [[f"r{SIDE}"]] * 6000)
    for _ in range(3):
        ledger.add_run("undisturbed", 1000 * bare_ms)
    main = judge(ledger, out)[1]
    assert main["gain_percent"] == 20 and (main["gain_low_percent"] <= 16) == holds


def test_bounds_that_meet_outweigh_a_replay_at_their_edge(out):
    """The looks find one function alone for 60 % of the run, and the recording has 54 % of it."""
    ledger = Ledger("speedup", NAMES, version=4)
    events = [("sample", i * MS + MS // 2, 0, 0, "-", 0, MAIN if i < 540 else SIDE)
              for i in range(1000)]
    ledger.add_run("traced", 1000000, [[f"r{MAIN}"]] * 120 + [[f"r{SIDE}"]] * 80,
                   events=events + [("quit", 1000 * MS, 0, 0)])
    for _ in range(3):
        ledger.add_run("undisturbed", 1000000)
    main = judge(ledger, out)[1]
    assert main["basis"] == "bounded" and 27 < main["gain_percent"] < 30 < main["gain_high_percent"]


def test_brief_holds_of_two_locks_at_one_site_are_told_apart(out):
    """Two threads take turns to hold a lock for 200 us. While it has to wait anyway, each holds a
    second one for 50 us in other code."""
    ledger = Ledger("speedup", NAMES, version=4)
    events = [("create", 0, 0, 0, 1, 1), ("quit", 1000 * MS, 0, 1)]
    for turn, at_ns in enumerate(range(200000, 1000 * MS - 300000, 200000)):
        thread = turn % 2
        for lock, stack, from_ns, waited_ns, to_ns in (
                (7, MAIN, at_ns, 149000, at_ns + 199900),
                (8, SIDE, at_ns + 200000, 0, at_ns + 250000)):
            events += [("lock", from_ns - waited_ns, waited_ns, thread, lock, 0, WAIT),
                       ("unlock", to_ns, 0, thread, lock, 0, WAIT)]
            if turn % (21 if stack == MAIN else 83) == 0:
                events += [("sample", (from_ns + to_ns) // 2, 0, thread, "-", 0, stack)]
    ledger.add_run("traced", 1000000, [[f"r{MAIN}", f"r{SIDE}"]] * 250, events=events)
    _, main, side = judge(ledger, out)
    assert (main["gain_percent"], side["gain_percent"]) == pytest.approx((50, 0), abs=2)
