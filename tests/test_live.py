"""Attaching to a process that reloads, crashes, floods or is already attached to."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from conftest import PROGRAMS, causext, needs_wine, warnings_with
from harness import compile_program, interrupt, profile, read_report
from service import Service, build_service, wait_for

PARTIAL = "ledger_locations.partial.txt"


@pytest.fixture(scope="module")
def service_program(tmp_path_factory):
    return build_service(tmp_path_factory.mktemp("live"))


@pytest.fixture(scope="module")
def program(service_program):
    return compile_program(PROGRAMS / "live.c", service_program.with_name("live.exe"))


@pytest.fixture
def start(tmp_path):
    yield lambda program, **details: Service(program, tmp_path, **details)
    (tmp_path / "stop.txt").touch()


def windows_in(folder):
    return (folder / PARTIAL).read_text().count("\nend ") if (folder / PARTIAL).exists() else 0


def reload_game(folder, sink):
    """The builds differ only past the five bytes that a jump covers."""
    compile_program(PROGRAMS / "plugin.c", folder / "built/game.dll", "-shared", "-DWORK=update",
                    f"-DSINK={sink}")
    (folder / "built/game.dll").rename(folder / "new.dll")
    wait_for(lambda: not (folder / "new.dll").exists())


def test_a_rebuilt_dll_gets_a_hook_of_its_own(program, start, out, tmp_path):
    live = start(program)
    for sink in (50, 114):
        reload_game(tmp_path, sink)
        assert profile(out, "--pid", live.pid, "--progress", "game.dll!update", "--duration",
                       1)["throughput"]["calls_per_second"] > 0
        live.ask()


def test_a_reload_during_an_attach_is_told(program, start, out, tmp_path):
    live = start(program)
    reload_game(tmp_path, 50)
    process = live.attach("--progress", "game.dll!update")
    wait_for(lambda: windows_in(out))
    reload_game(tmp_path, 114)
    seen = windows_in(out)
    wait_for(lambda: windows_in(out) > seen + 2)
    interrupt(process)
    assert process.wait(60) == 0 and warnings_with(read_report(out), "unloaded or reloaded")
    live.ask()


def test_a_crash_is_told_and_costs_no_window(program, start, out, tmp_path):
    process = start(program).attach("--progress", "tick", "--duration", 600)
    wait_for(lambda: windows_in(out))
    (tmp_path / "crash.txt").touch()
    assert process.wait(60) == 0
    assert warnings_with(read_report(out), "crashed with code 0xc0000005")


def test_one_flood_of_calls_does_not_end_the_profile(program, start, out, tmp_path):
    process = start(program).attach("--progress", "tick")
    wait_for(lambda: windows_in(out) > 1)
    (tmp_path / "flood.txt").touch()
    seen = windows_in(out)
    wait_for(lambda: windows_in(out) > seen + 2)
    interrupt(process)
    assert process.wait(60) == 0 and not warnings_with(read_report(out), "ended early")


def test_a_point_that_is_also_inlined_gives_no_figure(program, out):
    report = profile(out, "--progress", "partly_inlined", "--duration", 3, program, "inlined")
    assert warnings_with(report, "'partly_inlined' is also inlined into 'main'")
    assert report["throughput"] is None and "gain_percent" not in report["functions"][0]


def test_too_many_threads_are_refused_before_the_attach(program, start):
    result = causext("--pid", start(program, suffix=" crowd").pid, "--progress", "tick")
    assert result.returncode == 1 and "limit of 4096 threads" in result.stderr
    assert "Attaching" not in result.stdout


def test_a_second_causext_is_kept_out_of_a_child_too(service_program, start, out):
    shell = start(service_program, prefix="cmd /c ")
    process = shell.attach("--progress", "reply_sent")
    child = int(Path("id.txt").read_text())
    for pid in (child, child + 1):
        second = causext("--pid", pid, "--out", "other", "--duration", 1)
        assert second.returncode == 1 and "another causext is attached" in second.stderr
    wait_for(lambda: windows_in(out))
    interrupt(process)
    assert process.wait(60) == 0 and shell.ask() == "alive unchanged"


def own_causexts():
    found = subprocess.run(["pgrep", "-x", "-r", "R,S,D", "causext.exe"], capture_output=True,
                           text=True).stdout
    prefix = f"WINEPREFIX={os.environ['WINEPREFIX']}\0".encode()
    return [int(pid) for pid in found.split()
            if prefix in Path(f"/proc/{pid}/environ").read_bytes()]


@needs_wine
def test_the_next_attach_repairs_what_two_kills_left(service_program, start, out):
    service = start(service_program)
    process = service.attach("--progress", "reply_sent")
    wait_for(lambda: windows_in(out))
    both = own_causexts()
    assert len(both) == 2
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in both:
            os.kill(pid, number)
    process.wait()
    result = causext("--pid", service.pid, "--out", "other", "--duration", 1)
    assert result.returncode == 0 and "killed with its guardian. Repaired" in result.stderr
    assert service.ask() == "alive unchanged"
