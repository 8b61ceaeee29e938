"""What profiling costs: the command's slowdown, and the analysis."""

import re
import statistics
import subprocess
from pathlib import Path

from bench.timing import FOLDER, WORKLOADS, bare_seconds, print_head, print_row
from harness import CAUSEXT, command_line, profile, wine
from simulate import recorded_ledger, wide_ledger

ROUNDS = 7
FINE = FOLDER / "fine.exe"


def run_sampling() -> None:
    print_head("Threads", "`--sampling` / bare", "Rounds a second")
    for name, threads in (("serial", "1"), ("four", "4"), ("parked", "1 and 500 parked")):
        runs = profile(FOLDER / "cost", "--sampling", "--runs", ROUNDS, "--undisturbed", ROUNDS,
                       WORKLOADS, name)["runs"]
        sampled = [run for run in runs if run["kind"] == "sampled"]
        bare = statistics.median(run["wall_us"] for run in runs if run["kind"] == "undisturbed")
        ratio = statistics.median(run["wall_us"] for run in sampled) / bare
        rate = statistics.median(1e6 * run["looks"] / run["wall_us"] for run in sampled)
        print_row(threads, f"{ratio:.2f}", f"{rate:.0f}")


def analyse(folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes of --report, Wine's own start included."""
    result = subprocess.run(["/usr/bin/time", "-f", "%e %M",
                             *command_line(CAUSEXT, "--report", folder)],
                            capture_output=True, text=True, check=True)
    seconds, kilobytes = result.stderr.split()[-2:]
    return float(seconds), int(kilobytes) / 1024


def run_recorder() -> None:
    """Recorded runs against the bare ones around them."""
    print_head("Workload", "Events in an unsampled run", "That run / bare", "Sampled too / bare")
    for program, name in ((WORKLOADS, "forkjoin"), *((FINE, n) for n in ("locks", "game", "jobs"))):
        bare = [bare_seconds([program, name]) for _ in range(3)]
        runs = profile(FOLDER / "cost", "--runs", 3, "--undisturbed", 6, program, name)["runs"]
        bare += [bare_seconds([program, name]) for _ in range(3)]
        ratios = [statistics.median(run["wall_us"] for run in runs if run["kind"] == kind)
                  / 1e6 / statistics.median(bare) for kind in ("undisturbed", "traced")]
        ledger = (FOLDER / "cost/ledger_locations.txt").read_text().split(" kind=undisturbed ")
        events = ledger[-1].partition(" events=")[2].split()[0]
        print_row(name, events, *(f"{ratio:.3f}" for ratio in ratios))


def run_calls() -> None:
    """Each figure is the least of its runs. The last line is a run past the limit of events."""
    calls = FOLDER / "calls.exe"
    print_head("Nanoseconds for each", "Bare", "Recorded and sampled")
    for title, words in (("Wake, in 1 thread", (1, 100000)), ("Wake, in 64 threads", (64, 100000)),
                         ("Thread", (300,))):
        outputs = ("".join(wine(calls, *words).stdout for _ in range(4)),
                   wine(CAUSEXT, "--out", FOLDER / "cost", "--runs", 3, "--undisturbed", 0,
                        "--show-output", calls, *words).stdout)
        print_row(title, *(min(map(int, re.findall(r"^(\d+) ns", text, re.M))) for text in outputs))
    report = profile(FOLDER / "cost", "--runs", 1, "--undisturbed", 0, calls, 64, 5000000)
    print("\n5 million wakes in 64 threads:", report["finding"], *report["warnings"])


def run_events() -> None:
    print_head("A million events", "`--report`")
    for threads in (2, 64):
        ledger = recorded_ledger(10**6) if threads == 2 else wide_ledger(10**6)
        folder = ledger.save(FOLDER / f"events-{threads}")
        seconds, mb = sorted(analyse(folder) for _ in range(3))[1]
        print_row(f"{threads} threads", f"{seconds:.1f} s, {mb:.0f} MB")
