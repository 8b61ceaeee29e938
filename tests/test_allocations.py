"""--allocations: who allocates, counted once, and what allocating less would gain."""

import json
import re

import pytest

from conftest import PROGRAMS, causext, contents, unwrapped, warnings_with
from harness import (compile_program, profile, read_rank, read_report, start_detached,
                     windows_path)
from service import wait_for
from simulate import heap_ledger

ONCE = ("--runs", 1, "--undisturbed", 0)
BYTES = {"crumbs": 40e6, "blocks": 40e6, "growing": 20e6, "pages": 20e6}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(PROGRAMS / "allocating.c", tmp_path_factory.mktemp("heap") / "app.exe")


def by_function(rows):
    return {name: sum(float(row["bytes"]) for row in rows if f"!{name} " in row["name"])
            for name in BYTES}


def test_each_way_to_allocate_is_counted_once_with_its_whole_stack(program, out):
    report = profile(out, "--runs", 3, "--undisturbed", 0, "--allocations", program)
    rows = read_rank(out / "rank_allocations.txt")
    # Counting twice, or not at all, is far outside this; the sampling error is far inside.
    assert by_function(rows) == pytest.approx(BYTES, rel=0.4)
    crumbs = next(row for row in rows if row["name"] == "app.exe!crumbs allocating.c:14")
    assert float(crumbs["count"]) == pytest.approx(float(crumbs["bytes"]) / 40, rel=0.01)
    assert {row["name"] for row in report["allocations"]["types"]} == {"[heap]", "[VirtualAlloc]"}
    exported = json.loads((out / "allocations.speedscope.json").read_text())
    (flame,), frames = exported["profiles"], exported["shared"]["frames"]
    assert flame["unit"] == "bytes"
    for caller in ("first", "second"):
        assert sum(weight for stack, weight in zip(flame["samples"], flame["weights"])
                   if {"name": f"app.exe!{caller}_caller"} in [frames[i] for i in stack]) > 0
    before = contents(out)
    assert causext("--report", out).returncode == 0 and contents(out) == before


def test_new_bytes_that_are_granted_go_to_whoever_asked(program, out):
    result = causext(*ONCE, "--allocations", "--show-output", program, "odd")
    assert "raised c0000017" in result.stdout  # through no frame of ours
    sites = {re.sub(r"app.exe!| allocating.c:\d+", "", row["name"]): row["bytes"]
             for row in read_report(out)["allocations"]["sites"] if row["bytes"] > 2.5e6}
    assert sites == pytest.approx({"left > checked": 3e6, "right > checked": 9e6,
                                   "lone > xmalloc": 5e6, "early": 7e6, "late": 7e6,
                                   "again": 1 << 24}, rel=0.05)


def test_without_the_option_the_heap_has_no_hook_and_the_files_go(program, out):
    assert "heap hooked" in causext(*ONCE, "--show-output", "--allocations", program).stdout
    plain = causext(*ONCE, "--show-output", program).stdout
    assert "heap plain" in plain and "heap hooked" not in plain
    assert not list(out.glob("*allocations*")) and read_report(out)["allocations"] is None


def test_an_attach_hooks_the_heap_only_when_asked_and_leaves_it_plain(program, out, tmp_path):
    starter = compile_program(PROGRAMS / "starter.c", tmp_path / "starter.exe")
    log = tmp_path / "log"
    pid = start_detached(starter, windows_path(program) + " forever", log)
    try:
        wait_for(lambda: "heap" in log.read_text())
        profile(out, "--pid", pid, "--duration", 1)
        assert "hooked" not in log.read_text()
        found = profile(out, "--pid", pid, "--duration", 2, "--allocations")["allocations"]
        assert found["per"] == "second" and all(by_function(found["sites"]).values())
        wait_for(lambda: log.read_text().split()[-1] == "plain")
    finally:
        (tmp_path / "stop.txt").touch()


def test_against_compares_bytes(program, out):
    result = causext("--allocations", "--runs", 3, "--against", windows_path(program), program,
                     "less")
    assert "`blocks` allocates" in unwrapped(result.stdout)
    assert "Allocated bytes" in (out / "compare.md").read_text()
    assert json.loads((out / "compare.json").read_text())["bytes_change_high_percent"] < 0


@pytest.mark.parametrize("option", ["--no-trace", "--sampling"])
def test_it_needs_the_recorder(option):
    result = causext(option, "--allocations", "app.exe")
    assert result.returncode == 2 and "--allocations" in result.stderr


def with_bare_runs(length_us):
    ledger = heap_ledger()
    for _ in range(3):
        ledger.add_run("undisturbed", length_us)
    return ledger


def test_a_site_gains_its_allocating_and_freeing_only_where_they_hold_the_program_up(out):
    result = causext("--report", with_bare_runs(1000000).save(out))
    log, parse = read_report(out)["allocations"]["sites"][:2]
    assert (log["bytes"], log["count"], log["share_percent"]) == (900000, 2000, 90)
    assert log["bytes_error"] == pytest.approx(1.96 * 3000 / 3 ** 0.5, abs=1)
    assert log["gain_percent"] < 0.5 and log["gain_low_percent"] == 0
    assert parse["gain_percent"] == pytest.approx(15, abs=0.5) and parse["verdict"] == "matters"
    assert "`app::parse app.c:2` has 33 % of the allocations" in unwrapped(result.stdout)
    assert [row["name"] for row in read_report(out)["allocations"]["areas"][:2]] == [
        "app.exe", "app"]
    assert "List&lt;a&gt;" in (out / "report.md").read_text()
    assert not warnings_with(read_report(out), "not seen")


@pytest.mark.parametrize("ledger", [with_bare_runs(800000), heap_ledger()], ids=["much", "unknown"])
def test_what_recording_added_to_a_run_may_be_no_gain(ledger, out):
    causext("--report", ledger.save(out))
    parse = read_report(out)["allocations"]["sites"][1]
    assert parse["gain_percent"] == pytest.approx(15, abs=0.5) and parse["gain_low_percent"] < 10


def test_bytes_that_differ_by_less_than_their_error_name_no_function(tmp_path):
    folders = [heap_ledger(size).save(tmp_path / str(size)) for size in (900000, 901000, 450000)]
    same, less = (unwrapped(causext("--compare", folders[0], other).stdout)
                  for other in folders[1:])
    assert "a change of 0.1 %" in same and "allocates" not in same
    assert "a change of -45.0 %" in less and "`log` allocates 450 KB less" in less
