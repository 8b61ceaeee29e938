"""Interrupts, kills, full disks and locks: nothing frozen, nothing lost."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from conftest import causext, contents, names, unwrapped, warnings_with
from harness import CAUSEXT, command_line, profile, read_report

SAMPLING = ("--sampling", "--runs", 1)
SERIES = {"speedup": ["--undisturbed", "0"], "sampling": ["--sampling", "--runs", "9"],
          "pause": ["--pause-min-us", "40000", "--gap-max-us", "20000", "--samples", "1000"]}


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(folder):
    """Whether any target.exe that was started in `folder` is alive."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_target = (process / "comm").read_text() == "target.exe\n"
            if is_target and (process / "cwd").samefile(folder):
                return True
        except OSError:
            continue
    return False


@pytest.fixture
def start(target, tmp_path):
    """Starts a series and returns once its third run, which never ends, is under way."""
    started = []

    def start_series(*options):
        started.append(subprocess.Popen(
            command_line(CAUSEXT, *options, target, "hang-at", 3), text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        wait_for((tmp_path / "hanging.txt").exists)
        assert is_running(tmp_path)
        return started[-1]

    yield start_series
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("series", SERIES)
def test_ctrl_c_ends_the_target_and_ranks_the_finished_runs(series, start, out, tmp_path):
    process = start(*SERIES[series])
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    wait_for(lambda: not is_running(tmp_path))
    report = read_report(out)
    assert len(report["runs"]) == 2 and warnings_with(report, "interrupted")


@pytest.mark.parametrize("series", SERIES)
def test_a_kill_leaves_no_process_and_a_readable_ledger(series, start, out, tmp_path):
    start(*SERIES[series]).kill()
    wait_for(lambda: not is_running(tmp_path))
    result = causext("--report", out)
    assert result.returncode == 0 and "ledger is cut off" in unwrapped(result.stdout)
    assert len(read_report(out)["runs"]) == 2


def test_a_second_causext_stays_out_of_a_folder_in_use(start, target):
    start(*SERIES["sampling"])
    for words in ((target, "work", 50), ("--report", "out")):
        result = causext(*words)
        assert result.returncode == 1 and "another causext is using" in result.stderr


def test_a_stall_is_flagged_and_not_caught_up(target, out, tmp_path):
    process = subprocess.Popen(command_line(CAUSEXT, "--sampling", "--duration", 4, target,
                                            "hang-at", 1), stdin=subprocess.DEVNULL)
    wait_for((tmp_path / "hanging.txt").exists)
    process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 0
    report = read_report(out)
    assert report["quality"]["stalled_runs"] == 1 and report["quality"]["skipped_samples"] >= 40
    assert warnings_with(report, "stalled")
    times = [int(line.split()[1][6:]) for line in (out / "ledger_locations.txt").open()
             if line.startswith("look ")]
    gaps = [later - earlier for earlier, later in zip(times, times[1:])]
    assert sum(gap < 1000 for gap in gaps) <= 2  # a burst would be dozens


@pytest.mark.parametrize("name", ["ledger_locations.partial.txt", "report.json.new"])
def test_a_full_disk_keeps_the_earlier_results(name, target, out):
    profile(out, *SAMPLING, target, "work", 100)
    earlier = contents(out)
    os.symlink("/dev/full", out / name)
    result = causext(*SAMPLING, target, "work", 100)
    assert result.returncode == 1 and f"cannot write out\\{name}" in result.stderr
    assert earlier.items() <= contents(out).items()


def test_a_locked_file_keeps_the_earlier_results_and_the_new_runs(target, out):
    profile(out, *SAMPLING, target, "work", 100)
    earlier = contents(out)
    with subprocess.Popen(command_line(target, "hold", out / "rank_blocks.txt"),
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline().strip() == b"held"
        result = causext(*SAMPLING, target, "work", 100)
    assert result.returncode == 1 and "cannot replace out\\rank_blocks.txt" in result.stderr
    now = contents(out)
    assert now.pop("ledger_locations.partial.txt").endswith(b"ending=complete\n")
    assert now == earlier


def test_a_thread_that_is_read_in_a_long_write_lives(target, out):
    report = profile(out, *SAMPLING, "--gap-max-us", 500, target, "long-writes")
    assert any("block_writer" in name for name in names(report))
