"""The processes of a build, the files of a store, and the end of a start-up."""

import json
import os

import pytest

from conftest import PROGRAMS, causext, report_natively, row_of, unwrapped
from harness import compile_program, profile, read_rank, read_report
from simulate import Ledger, build_ledger

MS = 1000000
TWICE = ("--runs", 2, "--undisturbed", 0, "--trials", 0)
TRIED = ("--runs", 3, "--undisturbed", 0, "--focus")


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return compile_program(PROGRAMS / "stages.c", tmp_path_factory.mktemp("bin") / "stages.exe")


def by_name(rows):
    return {row["name"]: row for row in rows}


def judge(ledger, folder):
    text = report_natively(ledger.save(folder))
    return read_report(folder), unwrapped(text)


def test_a_step_that_frees_its_slot_sooner_lets_later_ones_start(out):
    """In two slots, `long` takes 400 ms beside four steps of 100; two more follow, and a link."""
    report, text = judge(build_ledger(), out)
    rows = by_name(report["processes"])
    link, long = rows["cc link -o *.o"], rows["cc long -o *.o"]
    assert (link["gain_percent"], link["verdict"]) == (pytest.approx(25, abs=0.3), "matters")
    assert (link["start_us"], link["length_us"], link["critical_us"]) == pytest.approx(
        (500000, 500000, 500000), rel=0.01)
    assert long["gain_percent"] == pytest.approx(10, abs=0.3) and long["gain_low_percent"] == 0
    assert rows["cc short -o *.o"]["count"] == 6 and "cc link -o *.o" in text
    assert by_name(report["groups"])["cc.exe"]["gain_percent"] == pytest.approx(50, abs=0.5)
    assert [row["name"] for row in read_rank(out / "rank_processes.txt")] == list(rows)
    assert [row["gain_percent"] for row in rows.values()] == sorted(
        (row["gain_percent"] for row in rows.values()), reverse=True)


def test_a_trial_of_a_step_chooses_between_the_ways(out):
    ledger = build_ledger()
    ledger.add_slowed(2000)
    ledger.add_slowed(2000, ledger.add_experiment("whole", "process:cc long -o *.o", ()), 400)
    row = by_name(judge(ledger, out)[0]["processes"])["cc long -o *.o"]
    assert (row["gain_percent"], row["basis"]) == (pytest.approx(0, abs=0.3), "tested")


def test_the_timeline_has_a_group_of_lanes_for_each_process(out):
    line = judge(build_ledger(), out)[0]["timeline"]
    assert [(one["first_thread"], one["name"]) for one in line["processes"][:2]] == [
        (0, "make"), (1, "cc long -o *.o")]
    events = json.loads((out / "profile.trace.json").read_text())["traceEvents"]
    titles = {event["pid"]: event["args"]["name"] for event in events
              if event["name"] == "process_name"}
    assert len(titles) == 10 and {event["pid"] for event in events} == set(titles)


def test_only_the_file_that_is_waited_for_gains(out):
    """For a second, the first thread flushes for 4 ms in 10. Another writes for as long."""
    ledger = Ledger("speedup", ["work", "flush", "write"], version=5)
    ledger.lines += ['path id=0 text="C:\\\\data"', 'path id=1 text="C:\\\\log"']
    events = [("create", 0, 0, 0, 1, 1), ("quit", 1000 * MS, 0, 0)]
    for at in range(0, 1000 * MS, 10 * MS):
        events += [("flush", at + 6 * MS, 4 * MS, 0, 0, 0, 2), ("store", at, 4 * MS, 1, 1, 50, 3),
                   *(("sample", at + (i + 4 * thread) * MS + 9, 0, thread, "-", 0, 1)
                     for thread in range(2) for i in range(6))]
    for _ in range(3):
        ledger.add_run("traced", 1000000, [["r1" if i < 6 else "s2", "s3" if i < 4 else "r1"]
                                           for i in range(10)] * 100, events=events)
    report, text = judge(ledger, out)
    data, log = report["files"]
    assert (data["name"], data["flushes"], data["time_us"]) == ("C:\\data", 100, 400000)
    assert (data["gain_percent"], data["verdict"]) == (pytest.approx(20, abs=0.1), "matters")
    assert (log["writes"], log["written_bytes"], log["gain_percent"]) == (100, 5000, 0)
    assert by_name(report["groups"])["[file I/O]"]["gain_percent"] == pytest.approx(20, abs=0.1)
    assert row_of(report, "app.exe!flush")["running_share_percent"] == 0
    assert "`C:\\data`, with 0 reads, 0 writes and 100 flushes, gains 20 %" in text


def test_where_no_function_gains_much_their_caller_leads(out):
    ledger = Ledger("speedup", ["parse", *(f"f{i}" for i in range(20))], version=5)
    ledger.lines += [f"stack id={22 + i} parent=1 address={2 + i}" for i in range(12)]
    stacks = [*range(22, 34), *range(14, 22)]
    for _ in range(3):
        ledger.add_run("survey", 1000000, [[f"r{stack}"] for stack in stacks] * 50)
        ledger.add_run("undisturbed", 1000000)
    report = judge(ledger, out)[0]
    assert report["finding"].startswith("`parse` with all that it calls twice as fast")
    assert [(row["name"], row["gain_percent"]) for row in report["with_callees"][:2]] == [
        ("app.exe!main", 50), ("app.exe!parse", 30)]


def test_steps_are_matched_although_their_order_and_temporary_names_change(stages, out):
    report = profile(out, *TRIED, "process:<big>.c", stages, "build")
    counts = {row["name"].removeprefix("stages.exe step "): row["count"]
              for row in report["processes"] if " step " in row["name"]}
    assert counts == {f"{step} -o C:\\temp\\*.o": 1 + (step == "20 twice.c")
                      for step in ("200 <big>.c", "20 small.c", "20 twice.c", "100 link")}
    assert by_name(report["groups"])["[starting processes]"]["count"] == 6
    assert report["experiments"][0]["dose_delivered_percent"] > 0
    assert "200 &lt;big&gt;.c" in (out / "report.md").read_text()


def test_each_call_counts_for_its_file(stages, out):
    report = profile(out, *TWICE, stages, "store")
    assert {row["name"].split("\\")[-1]: [row[key] for key in (
        "reads", "writes", "flushes", "read_bytes", "written_bytes")] for row in report["files"]
        } == {"daté base.db": [7, 120, 20, 700, 120000], "*.journal": [0, 40, 0, 0, 400]}
    assert len(read_rank(out / "rank_files.txt")) == 2
    assert not [row for row in report["functions"]
                if row["name"].endswith("NtFlushBuffersFile") and row["running_share_percent"]]


def test_a_trial_spares_a_file(stages, out):
    report = profile(out, *TRIED, "file:base.db", stages, "store")
    assert [run["saved_us"] > 0 for run in report["runs"][-2:]] == [False, True]


@pytest.mark.parametrize("until", ["output", "call", "call in a child's DLL", "idle"])
def test_a_run_ends_when_the_program_is_ready(until, stages, out, tmp_path):
    words = ["--until-output", "READY", stages, "start"]
    if until == "call":
        words[:2] = ["--until-call", "show_window"]
    elif until == "idle":
        words[:3] = ["--until-idle", compile_program(PROGRAMS / "stages.c", tmp_path / "gui.exe",
                                                     "-mwindows")]
    elif until != "output":
        compile_program(PROGRAMS / "plugin.c", tmp_path / "late.dll", "-shared",
                        "-DWORK=plugin_work")
        words = ["--until-call", "plugin_work", stages, "launch", "stages.exe start late.dll"]
    report = profile(out, "--runs", 1, "--undisturbed", 1, *words)
    assert "time until ready" in report["legend"] and report["timeline"]["path"]
    assert (out / "ledger_locations.txt").read_text().count("\nevent ready ") >= 1
    assert [row for row in report["functions"] if row["name"].endswith("!load_theme")]
    assert not [warning for warning in report["warnings"] if "still running" in warning]
    assert " --until-" in report["next_step"] or not report["next_step"]


@pytest.mark.parametrize("words, message", [
    (["--until-output", "READY", "STAGES", "wrong"],
     "exit code 7, and did not print 'READY'. Output that it does not flush is not seen. "
     "It last printed: no such mode"),
    (["--until-call", "compile", "STAGES", "wrong"], "did not call 'compile', or only where"),
    (["--until-call", "absent", "--timeout", 0.2, "STAGES", "start"], "within 0.2 s"),
    (["--until-idle", "--timeout", 0.2, "STAGES", "start"], "of a console program"),
    (["--progress", "show_window", "--duration", 3, "STAGES", "start"],
     "called only once. To time a start-up, use --until-call")])
def test_a_moment_that_never_comes_is_told(words, message, stages, out):
    result = causext("--out", out, *(stages if word == "STAGES" else word for word in words))
    assert result.returncode == 1 and message in result.stderr


def test_start_ups_are_compared(stages, out):
    os.link(stages, "old.exe")
    causext("--out", out, "--runs", 3, "--threshold", 100, "--until-output", "READY", "--against",
            "old.exe start", stages, "start")
    found = json.loads((out / "compare.json").read_text())
    assert (found["measure"], found["pairs"]) == ("time until ready", 3)
