"""Programs and settings that invite a wrong answer or wrong advice."""

import re
import subprocess

import pytest

from conftest import PROGRAMS, causext, names, report_natively, row_of, unwrapped, warnings_with
from harness import profile, read_report
from simulate import Ledger

ONCE = ("--runs", 1, "--undisturbed", 0)


@pytest.mark.parametrize("options, mode", [(ONCE, "deep"), (("--no-trace", "--runs", 3), "deep"),
                                           (ONCE, "generated")])
def test_cut_stacks_are_marked_and_clear_no_caller(options, mode, target, out):
    report = profile(out, *options, "--focus", "main+", target, mode, 5000)
    row = row_of(report, "main+")
    assert row["verdict"] != "no-effect" and row["gain_high_percent"] > 25
    assert "[callers cut];" in (out / "profile.folded").read_text()
    assert warnings_with(report, "too deep")


def test_callers_are_found_beyond_assembly_that_has_no_unwind_table(target, out):
    report = profile(out, *ONCE, "--focus", "mode_assembly+", target, "assembly")
    assert row_of(report, "mode_assembly+")["running_share_percent"] > 50
    stacks = (out / "profile.folded").read_text()
    assert re.search(r"!main;target\.exe!mode_assembly;[^;\n]*\n", stacks)
    assert not re.search(r"!mode_assembly;.*;|callers cut", stacks)


def test_failed_runs_are_counted_apart(target, out):
    report = profile(out, "--sampling", "--runs", 4, "--ignore-failure", target, "count", 2)
    assert report["quality"]["measured_runs"] == 3 and warnings_with(report, "Left out: 1 run with")


def test_a_loop_that_watches_the_clock_does_not_matter(target, out):
    report = profile(out, "--runs", 6, target, "clocked")
    row = row_of(report, "target.exe!main_work")
    assert row["verdict"] != "matters" and row["gain_low_percent"] == 0
    assert warnings_with(report, "set the pace")


def test_work_that_nobody_awaits_does_not_matter_beside_a_timer(target, out):
    report = profile(out, "--runs", 4, "--undisturbed", 1, target, "alarm")
    row = row_of(report, "target.exe!side_work")
    assert row["verdict"] != "matters" and row["gain_low_percent"] == 0


def test_a_program_that_fails_when_slowed_is_profiled_without_trials(target, out):
    report = profile(out, "--runs", 4, "--undisturbed", 0, target, "count", 3)
    assert [run["kind"] for run in report["runs"] if run["overran"]] == ["control"]
    assert warnings_with(report, "Left out: 1 slowed run") and report["control"] is None


def test_without_undisturbed_runs_the_cost_of_looking_is_called_unknown(target, out):
    report = profile(out, "--no-trace", *ONCE, target, "legs")
    assert warnings_with(report, "Every run was sampled")


def test_the_hint_is_to_compare_in_another_folder(target):
    text = causext("--runs", 2, "--out", "a/after", target, "work", 100).stdout
    assert 'causext --out a/after-2 --against "OLD COMMAND" -- ' in text


def test_a_thread_that_is_named_late_is_one_thread(target, out):
    report = profile(out, "--sampling", "--runs", 2, target, "named-late")
    busy = [thread["name"] for thread in report["threads"] if thread["running_share_percent"] > 20]
    assert busy == ["target.exe helper \u00e9"]


def test_the_next_line_can_be_pasted(target, tmp_path):
    (tmp_path / "in &1.txt").touch()
    text = causext("--sampling", "--runs", 1, "--input", "in &1.txt", "--prepare", "cd .",
                   "--ignore-failure", "--timeout", 99.5, "--warmup-us", 7, target, "work",
                   100).stdout
    (line,) = [line for line in text.splitlines() if line.startswith("Next:")]
    for part in ('--input "in &1.txt"', '--prepare "cd ."', "--ignore-failure", "--timeout 99.5",
                 "--warmup-us 7"):
        assert part in line
    assert line.endswith("work 100")


def test_a_bare_operator_gets_a_hint(target):
    result = causext("--sampling", "--runs", 1, target, "work", 100, "<", "in.txt")
    assert "cmd /c" in unwrapped(result.stdout + result.stderr)


def test_a_line_in_a_module_without_lines_blames_the_module():
    subprocess.run(["x86_64-w64-mingw32-gcc", "-O2", "-w", PROGRAMS / "target.c", "-o", "app.exe"],
                   check=True)
    result = causext(*ONCE, "--focus", "target.c:21", "app.exe", "work", 200)
    assert result.returncode == 1 and "app.exe has no" in result.stderr


def test_a_hold_stops_a_thread(target, out):
    result = causext("--runs", 1, "--samples", 2, "--pause-min-us", 150000, "--pause-max-us",
                     150000, "--warmup-us", 200000, "--gap-max-us", 20000, "--show-output", target,
                     "gaps")
    assert read_report(out)["runs"][0]["pauses"] == 2
    assert int(result.stdout.split("gaps ")[1].split()[0]) >= 2


def test_a_healthy_command_passes_under_a_timeout(method, target, out):
    report = profile(out, *method, "--timeout", 600, "--warmup-us", 1000, target, "work", 200)
    assert "target.exe!main_work" in names(report) and report["quality"]["complete"]
    assert report["quality"]["measured_runs"] == int(method[method.index("--runs") + 1])


@pytest.mark.parametrize("maker, advice", [("other", "/Zi"), ("other", "-gcodeview"),
                                           ("gcc", "do not strip"), ("rust", "debug = true")])
def test_a_module_without_symbols_gets_its_compilers_flags(maker, advice, out):
    ledger = Ledger("sampling", ["work"], version=2)
    ledger.lines = [line.replace("symbols=pdb maker=other", f"symbols=none maker={maker}")
                    for line in ledger.lines]
    ledger.add_run("sampled", 1000000, [["r1"]] * 200)
    report_natively(ledger.save(out))
    assert warnings_with(read_report(out), advice)


def test_generated_code_as_a_whole_is_no_advice(out):
    ledger = Ledger("speedup", [f"method_{i}" for i in range(100)], version=2)
    ledger.lines.insert(4, 'module id=1 name="[generated]" system=0 symbols=jit maker=other '
                           'pdb="" path=""')
    for i in range(1, 41):
        ledger.lines[5 + i] = ledger.lines[5 + i].replace("module=0", "module=1")
    ledger.add_run("survey", 1000000, [[f"r{1 + i % 100}"] for i in range(1000)])
    ledger.add_run("undisturbed", 1000000)
    report_natively(ledger.save(out))
    assert read_report(out)["finding"].startswith("The module `app.exe`")


def test_pythons_frames_are_its_dlls_and_not_its_launchers(out):
    ledger = Ledger("speedup", ["parse"], version=5)
    ledger.lines[3] = ledger.lines[3].replace("symbols=pdb", "symbols=python")
    for i, name in enumerate(("python314.dll", "python.exe"), 1):
        ledger.lines.insert(3 + i, f'module id={i} name="{name}" system=0 symbols=none '
                                   'maker=python pdb="" path=""')
        ledger.add_experiment("focus", name, ())
    ledger.add_run("survey", 1000000, [["r1"]] * 200)
    report_natively(ledger.save(out))
    assert [row["samples"] for row in read_report(out)["experiments"]] == [200, 0]
