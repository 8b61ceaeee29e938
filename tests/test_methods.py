"""What each method records and writes. Accuracy is the benchmark's business, not a test's."""

import json
from collections import Counter

import pytest

from conftest import PROGRAMS, names, row_of
from harness import CAUSEXT, compile_program, profile, read_rank

CAUSAL_COLUMNS = ("rank samples share_percent impact_us slope slope_robust gain_percent gain_low "
                  "gain_high p stability verdict basis name").split()


def kinds(report):
    return Counter(run["kind"] for run in report["runs"])


def test_sampling_gives_waiters_and_runners_their_share(out):
    profile(out, "--sampling", "--runs", 2, "--samples", 20, "--gap-min-us", 200, "--gap-max-us",
            800, "--warmup-us", 700000, CAUSEXT, "--burn", 2000)
    rows = read_rank(out / "rank_functions.txt")
    assert list(rows[0]) == ["rank", "samples", "share_percent", "name"]
    samples = {row["name"]: int(row["samples"]) for row in rows}
    assert rows[0]["name"].startswith("ntdll.dll!NtWaitFor") and int(rows[0]["samples"]) > 80
    assert samples["causext.exe!burn_critical"] >= 20 and samples["causext.exe!burn_slack"] >= 20
    assert not (out / "profile.coz").exists()


def test_pauses_are_recorded_and_summed_at_every_level(target, out):
    report = profile(out, "--runs", 6, "--samples", 5, "--pause-min-us", 3000, "--pause-max-us",
                     6000, "--gap-max-us", 20000, target, "work", 400)
    assert kinds(report) == {"paused": 6} and {run["pauses"] for run in report["runs"]} == {5}
    totals = []
    for level in ("locations", "blocks", "functions"):
        assert list(read_rank(out / f"rank_{level}.txt")[0]) == CAUSAL_COLUMNS
        fields = [word.partition("=") for word in (out / f"ledger_{level}.txt").read_text().split()]
        totals.append([sum(int(value) for key, _, value in fields if key == wanted)
                       for wanted in ("drawn_us", "measured_us")])
    assert totals[0] == totals[1] == totals[2]
    assert 30 * 3000 <= totals[0][0] <= 30 * 6000 and totals[0][1] > 30 * 2000


def test_the_default_series_records_slows_and_times(target, out):
    report = profile(out, target, "sleep")
    assert kinds(report) >= Counter(undisturbed=3, traced=1, control=1)
    assert row_of(report, "target.exe!poll_device > ntdll.dll!NtDelayExecution")["curve"]
    trace = json.loads((out / "profile.trace.json").read_text())["traceEvents"]
    assert any("poll_device" in event["name"] and event["dur"] > 150000 for event in trace
               if event["ph"] == "X")


def test_untraced_a_single_threads_sleep_is_bounded(target, out):
    report = profile(out, "--no-trace", target, "sleep")
    assert kinds(report) >= Counter(undisturbed=3, survey=1, control=1)
    sleep = row_of(report, "target.exe!poll_device > ntdll.dll!NtDelayExecution")
    assert (sleep["basis"], sleep["verdict"]) == ("bounded", "matters")
    assert sleep["waiting_percent"] == sleep["present_percent"] > 0
    assert "`poll_device` sleeping 50 % less: the command takes" in report["finding"]
    assert "target.exe!main;target.exe!mode_sleep;target.exe!poll_device;" in (
        out / "profile.folded").read_text()


def test_untraced_parallel_legs_get_trials_each(target, out):
    report = profile(out, "--no-trace", "--runs", 8, target, "legs")
    assert report["quality"]["measured_runs"] == 8
    assert report["quality"]["disturbance_percent"] is not None
    for name in ("target.exe!main_work", "target.exe!side_work"):
        (number,) = [i for i, trial in enumerate(report["experiments"]) if trial["name"] == name]
        assert any(run["saved_us"] > 0 for run in report["runs"] if run["experiment"] == number)
    assert not any(run["events"] for run in report["runs"])
    assert "target.exe helper \u00e9" in [thread["name"] for thread in report["threads"]]
    assert read_rank(out / "rank_locations.txt")[0]["basis"] == "inferred"


@pytest.mark.parametrize("trials, slowed", [(0, set()), (1, {"control", "trial"})])
def test_trials_can_be_limited(trials, slowed, target, out):
    report = profile(out, "--trials", trials, "--runs", 6, "--undisturbed", 0, target, "legs")
    assert kinds(report).keys() & {"control", "trial"} == slowed
    assert kinds(report)["trial"] == trials


def test_too_few_runs_still_give_bounds(target, out):
    report = profile(out, "--no-trace", "--runs", 1, "--speedup", 20, target, "legs")
    row = row_of(report, "target.exe!side_work")
    assert (row["basis"], row["p"]) == ("inferred", None)
    assert 0 < row["gain_high_percent"] <= 20


def test_focus_takes_a_function_a_line_a_module_and_a_call_tree(target, out):
    line = (PROGRAMS / "target.c").read_text().splitlines().index("WORK(side_work)") + 1
    focuses = ["main_work", f"programs/target.c:{line}", "TARGET.EXE", "mode_legs+"]
    report = profile(out, "--runs", 5, "--undisturbed", 0,
                     *(f"--focus={name}" for name in focuses), target, "legs")
    assert [e["name"] for e in report["experiments"] if e["kind"] == "focus"] == focuses
    assert all(e["samples"] for e in report["experiments"]) and kinds(report)["trial"]
    assert {"target.exe!main_work", "target.exe!side_work", "TARGET.EXE", "mode_legs+"} <= set(
        names(report))


@pytest.mark.parametrize("extra", [["--focus", "churn.exe"], ["--samples", 20], ["--sampling"]])
def test_threads_and_processes_may_exit_at_any_time(extra, out, tmp_path):
    churn = compile_program(PROGRAMS / "churn.c", tmp_path / "churn.exe")
    report = profile(out, "--runs", 15, *extra, churn, 100, timeout=120)
    assert report["quality"]["measured_runs"] == 15
    assert "churn.exe!brief_work" in names(report)
