"""The recorder in a live process: what it sees, what it must not change, and doing without it."""

import pytest

from conftest import PROGRAMS, causext, names, row_of, warnings_with
from harness import (compile_program, profile, read_rank, read_report, start_detached,
                     windows_path, wine)
from service import wait_for

ONCE = ("--runs", 1, "--undisturbed", 0)


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    return compile_program(PROGRAMS / "waits.c", tmp_path_factory.mktemp("bin") / "waits.exe",
                           "-fms-extensions", "-lws2_32", "-lsynchronization")


@pytest.mark.parametrize("mode, kind", [
    ("section", "lock"), ("slim", "lock"), ("mutex", "lock"), ("condition", "condition"),
    ("address", "condition"), ("event", "event"), ("duplicate", "event"), ("any", "event"),
    ("timed", "event"), ("semaphore", "semaphore"), ("port", "port"), ("pool", "condition"),
    ("join", "join"), ("pipe", "pipe"), ("socket", "socket"), ("poll", "sleep"), ("spin", "spin"),
    ("apc", "event"), ("hang-up", "pipe")])
def test_every_way_to_wait_leads_to_the_work_that_is_awaited(mode, kind, waits, out):
    report = profile(out, *ONCE, waits, mode)
    row = row_of(report, "waits.exe!awaited_work")
    assert row["verdict"] == "matters" and row["curve"]
    assert warnings_with(report, "Unchecked")
    assert (kind, "waits.exe!awaited_work") in [
        (wait["kind"], wait["ended_by"]) for wait in read_rank(out / "rank_waits.txt")]
    if mode in ("section", "slim"):
        assert report["waits"][0]["object"] == mode
    assert "causext" not in (out / "profile.folded").read_text()


@pytest.mark.parametrize("mode", ["apcs", "results", "fibers", "endings", "libraries", "throng"])
def test_the_target_does_what_it_does_bare(mode, waits, out):
    bare = wine(waits, mode)
    assert bare.returncode == 0 and bare.stdout
    result = causext("--runs", 2, "--undisturbed", 0, "--quiet", "--show-output", waits, mode)
    assert result.returncode == 0 and result.stdout.count(bare.stdout) == 3
    assert [run["kind"] for run in read_report(out)["runs"]] == ["cold", "traced", "control"]
    assert not warnings_with(read_report(out), "could not be recorded")


@pytest.mark.parametrize("mode, cause", [("scribbling", "overwrote its buffer"),
                                         ("unhooking", "had its hooks overwritten")])
def test_it_falls_back_with_one_line(mode, cause, waits, out):
    result = causext(*ONCE, "--quiet", "--show-output", waits, mode)
    assert result.returncode == 0 and wine(waits, mode).stdout in result.stdout
    assert result.stderr.startswith(
        f"causext: going on without recording waits, because waits.exe {cause}")
    assert result.stderr.count("\n") == 1
    report = read_report(out)
    row = row_of(report, "waits.exe!awaited_work")
    assert row["basis"] in ("bounded", "inferred") and row["gain_high_percent"] > 20
    assert len(warnings_with(report, cause)) == 1


def test_a_later_hook_of_another_product_costs_only_that_call(waits, out):
    report = profile(out, *ONCE, waits, "hooking")
    assert row_of(report, "waits.exe!awaited_work")["curve"]
    assert warnings_with(report, "NtWriteFile in waits.exe had another product's hook")


def test_an_earlier_hook_of_another_product_is_left_to_it(waits, out, tmp_path):
    starter = compile_program(PROGRAMS / "starter.c", tmp_path / "starter.exe")
    pid = start_detached(starter, windows_path(waits) + " staying-hooked", tmp_path / "log")
    wait_for((tmp_path / "hooked.txt").exists)
    report, again = (profile(out, "--pid", pid, "--duration", 1) for _ in range(2))
    (tmp_path / "stop.txt").touch()
    assert warnings_with(again, "NtWriteFile in waits.exe could not be hooked")
    assert warnings_with(report, "NtWriteFile in waits.exe had another product's hook")
    assert any(run["events"] for run in report["runs"])


@pytest.mark.parametrize("options, seen", [
    (ONCE, "hooked 0"), (("--runs", 2, "--undisturbed", 0, "--no-trace"), "untouched 0"),
    (("--sampling", "--runs", 1), "untouched 0"), (("--samples", 3, "--runs", 1), "untouched 0")])
def test_only_the_recorder_writes_and_no_page_is_writable_code(options, seen, waits):
    lines = causext(*options, "--show-output", waits, "looking").stdout.splitlines()
    assert {line for line in lines if line.startswith(("hooked", "untouched"))} == {seen}


def test_a_child_is_recorded_from_its_start(target, out):
    report = profile(out, *ONCE, "cmd", "/c", target, "child")
    assert row_of(report, "target.exe!main_work")["verdict"] == "matters"


def test_threads_parked_for_ever_are_never_advice(target, out):
    for options in (ONCE, ("--no-trace", "--runs", 3, "--undisturbed", 0)):
        report = profile(out, *options, target, "parked", 200)
        parked = [row for row in report["functions"] if "NtWaitFor" in row["name"]]
        assert parked and all(row["verdict"] != "matters" for row in parked)


def test_the_hottest_line_is_quoted_and_callers_are_told_apart(target, out):
    report = profile(out, *ONCE, target, "callers")
    helper = row_of(report, "target.exe!main_work")
    assert helper["lines"][0]["text"] == "WORK(main_work)"
    gains = {caller["name"]: caller["gain_percent"] for caller in helper["callers"]}
    assert gains["target.exe!critical_caller"] > gains["target.exe!slack_caller"]
    assert "target.exe!critical_caller" in names({"functions": report["with_callees"]})
    assert "target.exe slack_caller" in report["timeline"]["threads"]
