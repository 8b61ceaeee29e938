"""What profiling costs: the command's slowdown, the time between runs, and the analysis."""

import re
import statistics
import subprocess
import time
from pathlib import Path

from bench.timing import FOLDER, WORKLOADS, bare_seconds, print_head, print_row
from harness import CAUSEXT, ROOT, command_line, profile, wine
from simulate import large_ledger, recorded_ledger, wide_ledger

ROUNDS = 11
FINE = FOLDER / "fine.exe"


def gprof_ratios(workloads: list[str]) -> dict[str, float]:
    """Each gprof build against the same compiler's plain one."""
    programs = [FOLDER / "plain.exe", FOLDER / "gprof.exe"]
    for program, flag in zip(programs, ("-g0", "-pg")):
        subprocess.run(["x86_64-w64-mingw32-gcc", "-O2", flag,
                        str(ROOT / "tools/bench/workloads.c"), "-o", str(program), "-lws2_32"],
                       check=True)
    ratios = {}
    for name in workloads:
        pairs = [[bare_seconds([program, name]) for program in programs] for _ in range(3)]
        ratios[name] = statistics.median(profiled / plain for plain, profiled in pairs)
    return ratios


def sampling_cost(workload: str, *options: object) -> str:
    runs = profile(FOLDER / "cost", "--sampling", "--runs", ROUNDS, "--undisturbed", ROUNDS,
                   *options, WORKLOADS, workload)["runs"]
    sampled = [run for run in runs if run["kind"] == "sampled"]
    bare = statistics.median(run["wall_us"] for run in runs if run["kind"] == "undisturbed")
    ratio = statistics.median(run["wall_us"] for run in sampled) / bare
    rate = statistics.median(1e6 * run["looks"] / run["wall_us"] for run in sampled)
    return f"{ratio:.3f} at {rate:.0f} rounds a second"


def measure_sampling() -> None:
    threads = {"serial": "1", "balanced": "2", "four": "4", "parked": "1 and 500 parked"}
    gprof = gprof_ratios(list(threads))
    print_head("Threads", "`--sampling` / bare", "With gaps fixed at 10 ms", "gprof / bare")
    for name, count in threads.items():
        print_row(count, sampling_cost(name),
                  sampling_cost(name, "--gap-min-us", 5000, "--gap-max-us", 15000),
                  f"{gprof[name]:.3f}")


def measure_gap() -> None:
    """Two lengths of series, so that start-up, symbols and the reports cancel."""
    outside = []
    for runs in (3, 13):
        start = time.monotonic()
        report = profile(FOLDER / "cost", "--no-trace", "--runs", runs, "--undisturbed", 0,
                         WORKLOADS, "forkjoin")
        outside.append(time.monotonic() - start - sum(r["wall_us"] for r in report["runs"]) / 1e6)
    print(f"\nTime between runs: {100 * (outside[1] - outside[0]) / 10:.2f} % of a 1 s run.\n")


def analyse(folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes of --report, Wine's own start included."""
    result = subprocess.run(["/usr/bin/time", "-f", "%e %M",
                             *command_line(CAUSEXT, "--report", folder)],
                            capture_output=True, text=True, check=True)
    seconds, kilobytes = result.stderr.split()[-2:]
    return float(seconds), int(kilobytes) / 1024


def measure_analysis() -> None:
    """The two sizes take turns, five times, and each counts with its median."""
    print_head("Analysis of 60 runs of 1 s", "50,000 addresses", "500,000 addresses", "Ratio")
    for method in ("speedup", "pause"):
        folders = [large_ledger(method, functions, 10).save(FOLDER / f"analysis-{functions}")
                   for functions in (5000, 50000)]
        rounds = [[analyse(folder) for folder in folders] for _ in range(5)]
        small, large = (sorted(results)[2] for results in zip(*rounds))
        print_row(method, *(f"{seconds:.2f} s, {mb:.0f} MB" for seconds, mb in (small, large)),
                  f"{large[0] / small[0]:.1f} x, {large[1] / small[1]:.1f} x")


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


def run_long() -> None:
    start = time.monotonic()
    report = profile(FOLDER / "cost", CAUSEXT, "--burn", 30000)
    seconds = report["quality"]["run_time_us"] / 1e6
    print(f"A command of {seconds:.0f} s: {(time.monotonic() - start) / seconds:.1f} bare runs.")


def run() -> None:
    measure_sampling()
    measure_gap()
    measure_analysis()
