"""--allocations against the programs' own counts and really allocating half; Go's collector."""

import os
import re
import statistics
import subprocess
from typing import Any

from bench import accuracy, truth
from bench.timing import FOLDER, bare_seconds, print_head, print_row
from harness import CAUSEXT, FETCHED, OUT, ROOT, compile_dotnet, profile, wine

SOURCES = ROOT / "tools/bench/heaps"
CPP, RUST = FOLDER / "heap_cpp.exe", FOLDER / "heap_rs.exe"
GOGC = "160"  # with which gofmt collects about half as often
ROUNDS = 20  # work that is bound by memory varies more than other work


def build() -> dict[str, tuple[list[object], list[str]]]:
    """Each program's command, and the sites that can be halved."""
    subprocess.run(["x86_64-w64-mingw32-g++", "-O2", "-g", "-static", SOURCES / "heap.cpp", "-o",
                    CPP], check=True)
    subprocess.run(["/usr/bin/rustc", "--target", "x86_64-pc-windows-gnu", "-O", "-g",
                    SOURCES / "heap.rs", "-o", RUST], check=True)
    return {"C++": ([CPP], ["nodes", "rows", "buffers"]), "Rust": ([RUST], ["labels", "tables"]),
            ".NET": (compile_dotnet(SOURCES / "Heap.cs", FOLDER / "heap.dll"),
                     ["Orders", "Buffers"])}


def sites_of(report: dict[str, Any], function: str) -> list[dict[str, Any]]:
    return [site for site in report["allocations"]["sites"]
            if re.search(rf"[!.:]{function}\b", site["name"])]


def measure_cost() -> None:
    """The program times its own loop, and each way counts with its fastest run."""
    options: list[list[str]] = [[], ["--allocations"]]
    outputs = ["".join(wine(CPP, "rate").stdout for _ in range(5)),
               *(wine(CAUSEXT, "--out", FOLDER / "cost", "--runs", 3, "--undisturbed", 0,
                      "--trials", 0, *option, "--show-output", CPP, "rate").stdout
                 for option in options)]
    bare, *rates = (max(map(int, re.findall(r"^rate (\d+)", text, re.M))) for text in outputs)
    print(f"\nAt {bare / 1e6:.1f} million allocations a second, a recorded run / bare is "
          f"{bare / rates[0]:.2f}, and with --allocations {bare / rates[1]:.2f}.")


def run() -> None:
    print_head("Program", "Site", "Its own count, MB", "causext", "Truth", "Gain", "95 % interval")
    byte_errors, outcomes = [], []
    for name, (command, halved) in build().items():
        counts = {site: int(count) for site, count in
                  map(str.split, wine(*command).stdout.splitlines())}
        truths = truth.measure_gains(command, halved, ROUNDS)
        report = profile(FOLDER / "allocations" / name, "--seed", 1, "--allocations", *command)
        for function, count in counts.items():
            sites = sites_of(report, function)
            estimate, row = sum(site["bytes"] for site in sites), sites[0]
            if 10 * count >= sum(counts.values()):
                byte_errors.append(abs(100 * estimate / count - 100))
            if function in truths:
                outcomes.append(accuracy.Outcome(truths[function], row))
            print_row(name, function, f"{count / 1e6:.1f}", f"{estimate / 1e6:.1f}",
                      f"{truths[function]:.1f}" if function in truths else "-", row["gain_percent"],
                      f"{row['gain_low_percent']} to {row['gain_high_percent']}")
    print(f"\nBytes at {len(byte_errors)} sites with a tenth of them: at most "
          f"{max(byte_errors):.1f} % off. Gains: mean error "
          f"{statistics.mean(outcome.error for outcome in outcomes):.2f}; "
          f"{sum(outcome.miss == 0 for outcome in outcomes)} of {len(outcomes)} intervals hold.")
    measure_cost()


def run_collector() -> None:
    """Go's own trace counts the collections, to show that the larger GOGC halves them."""
    command: list[object] = [OUT / "programs/gofmt.exe", "-l", FETCHED / "go-nocgo/go/src/net"]
    settings: dict[str, dict[str, str]] = {"": {}, "halved": {"GOGC": GOGC}}
    traces = [{**os.environ, **setting, "GODEBUG": "gctrace=1"} for setting in settings.values()]
    cycles = [statistics.median(wine(*command, env=env).stderr.count("gc ") for _ in range(5))
              for env in traces]
    gain = truth.compare(lambda change: bare_seconds(command, **settings[change]), ["halved"],
                         ROUNDS)
    report = profile(FOLDER / "collector", "--seed", 1, *command)
    row = next(row for row in report["functions"] if row["name"] == "[garbage collector]")
    print(f"GOGC={GOGC} makes {cycles[1]} collections of {cycles[0]}, and saves "
          f"{gain['halved']:.1f}. "
          f"causext says {row['gain_percent']:.1f} ({row['gain_low_percent']:.1f} to "
          f"{row['gain_high_percent']:.1f}), of {row['running_share_percent']:.0f} % of the CPU.")
