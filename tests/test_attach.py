"""Programs that never end: windows, progress points, and leaving a process as it was."""

import os
import random
import re
import subprocess

import pytest

from conftest import PROGRAMS, causext, names, needs_wine, unwrapped, warnings_with
from harness import compile_program, interrupt, profile, read_report
from service import Service, build_service, wait_for
from simulate import Ledger

POINTS = ("--progress", "reply_sent", "--latency-from", "request_read")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_service(tmp_path_factory.mktemp("service"))


@pytest.fixture
def service(program, tmp_path):
    running = Service(program, tmp_path)
    yield running
    running.stop()


def test_attach_measures_and_leaves_the_process_as_it_was(service, out):
    for _ in range(2):
        report = profile(out, "--pid", service.pid, *POINTS, "--duration", 2)
        measured = report["throughput"]
        assert measured["calls_per_second"] > 0
        assert 0 < measured["latency_median_us"] <= measured["latency_99_us"]
        assert "service.exe!inlined_step" in names(report)
        assert service.ask() == "alive unchanged"


def test_windows_of_every_kind_take_turns(service, out):
    """How many fit into a --duration depends on the machine, so this waits for them."""
    process = service.attach(*POINTS, "--trials", 9)
    partial = out / "ledger_locations.partial.txt"
    wait_for(lambda: partial.exists() and all(
        f"kind={kind}" in partial.read_text() for kind in ("traced", "control", "undisturbed")))
    interrupt(process)
    assert process.wait(60) == 0 and service.ask() == "alive unchanged"


def test_sampling_attaches_without_writing_and_keeps_a_second_causext_out(service, out):
    process = service.attach("--sampling")
    wait_for((out / "ledger_locations.partial.txt").exists)
    assert service.ask() == "alive unchanged"
    second = causext("--pid", service.pid, "--out", "other", "--duration", 1)
    assert second.returncode == 1 and "another causext is attached" in second.stderr
    interrupt(process)
    assert process.wait(60) == 0
    assert read_report(out)["quality"]["complete"]


def test_ctrl_c_ends_a_profile_and_takes_the_hooks_out(service, out):
    process = service.attach("--progress", "reply_sent")
    wait_for((out / "ledger_locations.partial.txt").exists)
    assert service.ask() == "alive patched"
    interrupt(process)
    assert process.wait(60) == 0 and service.ask() == "alive unchanged"
    assert read_report(out)["throughput"]["calls_per_second"] > 0


def test_kills_at_random_moments_do_no_harm(service):
    draw = random.Random(1)
    assert all(service.survives_a_kill(draw) for _ in range(6))


@needs_wine
def test_a_full_disk_does_no_harm(service, out):
    out.mkdir()
    os.symlink("/dev/full", out / "ledger_locations.partial.txt")
    result = causext("--pid", service.pid, *POINTS, "--duration", 5)
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert service.ask() == "alive unchanged"


def test_a_process_that_exits_gives_the_windows_that_finished(service, out):
    process = service.attach("--progress", "reply_sent", "--duration", 600)
    wait_for((out / "ledger_locations.partial.txt").exists)
    service.stop()
    assert process.wait(60) == 0 and read_report(out)["quality"]["measured_runs"] >= 1


def test_a_point_in_a_child_of_the_attached_process(program, out, tmp_path):
    shell = Service(program, tmp_path, "cmd /c ")
    try:
        assert profile(out, "--pid", shell.pid, *POINTS, "--duration", 1)["throughput"]
        assert shell.ask() == "alive unchanged"
    finally:
        shell.stop()


def test_an_export_of_a_dll_that_is_loaded_later(program, out, tmp_path):
    compile_program(PROGRAMS / "plugin.c", tmp_path / "first.dll", "-shared", "-DWORK=first_work")
    report = profile(out, "--progress", "first.dll!first_work", "--duration", 4, program,
                     "first.dll")
    assert report["throughput"]["calls_per_second"] > 0


@pytest.mark.parametrize("name, cause", [
    ("absent", "is in no module's symbols"), ("never_called", "was never called"),
    ("inlined_step", "is inlined everywhere"), ("too_short", "is too short to redirect"),
    ("tiny_step", "is called too often")])
def test_a_point_that_will_not_do_is_refused_by_cause(name, cause, program):
    result = causext("--progress", name, "--duration", 3, program)
    assert result.returncode == 1 and f"--progress '{name}' {cause}" in result.stderr
    assert name not in result.stderr.partition("would do")[2]
    if name in ("absent", "never_called"):
        assert "would do: handle_request" in result.stderr


def test_one_of_several_namesakes_can_be_chosen_and_an_export_needs_no_choice(out, tmp_path):
    program = tmp_path / "app.exe"
    subprocess.run(["x86_64-w64-mingw32-g++", "-O2", "-g", PROGRAMS / "namesakes.cpp",
                    "-o", program], check=True)
    refusal = causext("--progress", "serve", "--duration", 1, program).stderr
    choices = re.findall(r"'(app.exe!serve@0x\w+)' \((\d+) bytes", refusal)
    assert "is ambiguous" in refusal and len(choices) == 2
    for name in (max(choices, key=lambda choice: int(choice[1]))[0], "kernel32.dll!Sleep"):
        assert profile(out, "--progress", name, "--duration", 1, program)["throughput"]


def test_without_a_point_there_are_samples_waits_and_suggestions(program, out):
    result = causext("--duration", 3, program)
    report = read_report(out)
    assert "gain_percent" not in report["functions"][0]
    assert "sleep" in [wait["kind"] for wait in report["waits"]]
    assert warnings_with(report, "would do: handle_request")
    assert "Next:  causext --duration 20 --progress handle_request -- " in result.stdout


def test_a_wrong_id_is_refused():
    result = causext("--pid", 4000000000)
    assert result.returncode == 1 and "no running process has the id 4000000000" in result.stderr


def windows(folder, period_us, latency_us):
    ledger = Ledger("speedup", ["work"], version=2, progress="done", latency_from="begin")
    ledger.add_run("traced", 1000000, [["r1"]] * 100)
    for window in range(4):
        events = [(kind, 1000 * (at + delay)) for at in range(0, 995000, period_us)
                  for kind, delay in (("begin", 0), ("progress", latency_us + window))]
        ledger.add_run("undisturbed", 1000000, events=events)
    return ledger.save(folder)


def test_compare_goes_by_latency_and_shows_rates(tmp_path):
    result = causext("--compare", windows(tmp_path / "a", 10000, 4000),
                     windows(tmp_path / "b", 5000, 3000))
    text = unwrapped(result.stdout)
    assert text.startswith("faster: mean latency changed by -25.0 %")
    assert "before: 100.0 calls of `done` a second" in text and "after: 200.0 calls" in text
