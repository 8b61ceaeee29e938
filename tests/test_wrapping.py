"""--latency-of in a live process: one unit for each outermost call, however it ends."""

import re
import subprocess

import pytest

from conftest import PROGRAMS, causext, warnings_with
from harness import interrupt, profile, read_report
from service import Service, build_service, wait_for


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = build_service(tmp_path_factory.mktemp("units")).with_name("units.exe")
    subprocess.run(["x86_64-w64-mingw32-g++", "-O2", "-g", "-static", PROGRAMS / "units.cpp", "-o",
                    path], check=True)
    return path


@pytest.fixture
def service(program, tmp_path):
    running = Service(program, tmp_path)
    yield running
    running.stop()


def test_recursion_exceptions_and_longjmp_each_give_one_unit(service, out):
    for _ in range(2):
        report = profile(out, "--pid", service.pid, "--latency-of", "serve", "--duration", 2)
        assert service.ask() == "right" and report["slowest"]
        for window in (out / "ledger_locations.txt").read_text().split("\nrun ")[1:]:
            ends = "".join(re.findall(r"\nevent (b|p)(?:egin|rogress) ", window))
            assert "bb" not in ends and "pp" not in ends
        assert report["throughput"]["latency_median_us"] >= 1000  # each sleeps
        stacks = [line for line in (out / "profile.folded").open() if "!serve" in line]
        assert stacks and all("!main;" in line and "[generated]" not in line for line in stacks)


def test_a_call_may_outlast_the_attach_and_then_throw(service, out, tmp_path):
    process = service.attach("--latency-of", "serve")
    wait_for((out / "ledger_locations.partial.txt").exists)
    (tmp_path / "hold.txt").touch()
    wait_for((tmp_path / "holding.txt").exists)
    interrupt(process)
    assert process.wait(60) == 0 and read_report(out)["slowest"]
    (tmp_path / "hold.txt").unlink()
    assert service.ask() == "right"


def test_a_unit_is_followed_from_window_to_window(service, out, tmp_path):
    partial = out / "ledger_locations.partial.txt"

    def await_windows(count):
        goal = partial.read_text().count("\nend ") + count
        wait_for(lambda: partial.read_text().count("\nend ") >= goal)

    process = service.attach("--latency-of", "serve")
    wait_for(partial.exists)
    (tmp_path / "hold.txt").touch()
    wait_for((tmp_path / "holding.txt").exists)
    await_windows(2)
    interrupt(process)
    assert process.wait(60) == 0 and warnings_with(read_report(out), "still open at the end")
    (tmp_path / "hold.txt").unlink()


@pytest.mark.parametrize("name, cause", [
    ("asks_who_called", "reads its own return address"), ("main", "never returned"),
    ("sum", "any number of them"), ("ntdll.dll!RtlAllocateHeap", "is in ntdll.dll")])
def test_what_cannot_be_wrapped_is_refused_by_name(name, cause, program):
    result = causext("--latency-of", name, "--duration", 1, program)
    assert result.returncode == 1 and f"--latency-of '{name}' " in result.stderr
    assert cause in result.stderr
