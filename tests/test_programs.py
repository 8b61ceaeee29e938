"""Programs as they come: launchers, odd lifetimes and odd behaviour."""

import os
import shutil
import subprocess
import time

import pytest

from conftest import causext, names, row_of, warnings_with
from harness import CAUSEXT, IS_NATIVE, command_line, profile, read_report, windows_path

WORK = "target.exe!main_work"


@pytest.mark.parametrize("command", [
    ["cmd", "/c", "sub dir \u00e9\u4e16\\target.exe", "work", "300"],
    ["sub dir \u00e9\u4e16/target", "work", "300"],
    ["--", "sub dir \u00e9\u4e16/go.bat", "two words", "300"],
    ["go", "two words", "300"],
    ["other", "two words", "300"],
    ["target", "child"],
    ["target", "child", "breaks-away"],
], ids=["cmd", "slashes", "bat", "bat-on-path", "cmd-on-path", "child", "break-away"])
def test_launchers(command, method, target, out, tmp_path):
    folder = tmp_path / "sub dir \u00e9\u4e16"
    shutil.copytree(target.parent, folder)
    for name in ("go.bat", "other.cmd"):
        (folder / name).write_bytes(b'@if "%~1"=="two words" "%~dp0target.exe" work %2\r\n')
    path = ({"PATH": f"{folder};{os.environ['PATH']}"} if IS_NATIVE
            else {"WINEPATH": windows_path(folder)})
    report = profile(out, *method, *command, env={**os.environ, **path})
    assert WORK in names(report)


def test_a_process_that_outlives_the_run_is_named_and_left_running(method, target, out, tmp_path):
    # No pipes: Wine hands its Unix stderr to every descendant, so one would stay open.
    subprocess.run(command_line(CAUSEXT, *method, target, "orphan"), stdin=subprocess.DEVNULL,
                   check=True)
    assert not (tmp_path / "survived.txt").exists()
    (warning,) = warnings_with(read_report(out), "target.exe was still running")
    assert "first process was timed" in warning
    (tmp_path / "stop.txt").touch()
    survived, deadline = tmp_path / "survived.txt", time.monotonic() + 30
    while not survived.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert survived.exists()


def test_a_32_bit_program_is_refused_by_name(method, target, tmp_path):
    image = bytearray(target.read_bytes())
    header = int.from_bytes(image[0x3c:0x40], "little")
    image[header + 4:header + 6] = b"\x4c\x01"
    (tmp_path / "old.exe").write_bytes(image)
    result = causext(*method, "old.exe")
    assert result.returncode == 1 and "old.exe is a 32-bit program" in result.stderr


def test_a_5_ms_command_is_ranked_or_refused_with_advice(method, target, out):
    result = causext(*method, target, "work", 5)
    if result.returncode:
        assert result.returncode == 1 and "more work" in result.stderr
    else:
        report = read_report(out)
        assert report["functions"]
        assert report["quality"]["samples"] >= 100 or warnings_with(report, "more work")


def test_100_mb_of_output(method, target, out):
    assert any("!mode_flood > " in name for name in names(profile(out, *method, target, "flood")))


def test_a_thread_blocked_on_a_pipe_is_charged_to_its_caller(method, target, out):
    report = profile(out, *method, target, "pipe")
    assert "target.exe!mode_pipe > ntdll.dll!NtReadFile" in names(report)
    if "--samples" not in method:  # the pause method takes no looks
        timeline = report["timeline"]
        assert any(state == "blocked" and "mode_pipe > " in timeline["names"][name]
                   for *_, state, name in timeline["stretches"])


def test_a_crash_can_be_profiled(method, target, out):
    report = profile(out, *method, "--ignore-failure", target, "crash")
    assert WORK in names(report) and report["runs"][-1]["exit_code"] == 0xC0000005


def test_a_command_that_never_exits_is_sampled_for_a_duration(target, out):
    report = profile(out, "--sampling", "--duration", 0.7, target, "forever")
    assert len(report["runs"]) == 1 and report["runs"][0]["wall_us"] > 600000
    assert WORK in names(report)


def test_sampling_does_not_lock_on_to_a_period(target, out):
    report = profile(out, "--sampling", "--runs", 1, target, "periodic")
    first, second = (row_of(report, f"target.exe!{half}_half")["samples"]
                     for half in ("first", "second"))
    assert min(first, second) > (first + second) / 5


def test_too_many_threads_are_refused(target):
    result = causext("--sampling", "--runs", 1, target, "throng", 4200)
    assert result.returncode == 1 and "limit of 4096 threads" in result.stderr


def test_hundreds_of_parked_threads_are_all_found(method, target, out):
    report = profile(out, *method, target, "parked", 100)
    assert report["timeline"]["thread_count"] >= 101 and WORK in names(report)
