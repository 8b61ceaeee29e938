"""What Python and .NET need beyond their sets of accuracy."""

import statistics

from bench.accuracy import find_row
from bench.timing import FOLDER, print_head, print_row
from bench.truth import SETS, measure_gains
from harness import ROOT, compile_dotnet, profile

PROFILES = 10
REQUESTS = 600


def run_verdicts() -> None:
    """Needs the truths of the set .NET."""
    print_head("Workload", "Function", "Truth", f"`matters`, of {PROFILES}", "Mean error",
               "Intervals that hold")
    for workload in SETS[".NET"]:
        reports = [profile(workload.folder / f"seed-{seed}", "--seed", seed, *workload.command)
                   for seed in range(PROFILES)]
        for function, truth in workload.truths.items():
            rows = [find_row(report, function) for report in reports]
            print_row(workload.name, function, f"{truth:.1f}",
                      sum(row["verdict"] == "matters" for row in rows),
                      f"{statistics.mean(abs(row['gain_percent'] - truth) for row in rows):.1f}",
                      sum(row["gain_low_percent"] <= truth <= row["gain_high_percent"]
                          for row in rows))


def run_shop() -> None:
    command = [*compile_dotnet(ROOT / "tools/bench/dotnet/Shop.cs", FOLDER / "shop.dll",
                               "dotnet-aspnetcore"), REQUESTS]
    truth = measure_gains(command, ["Render"], 12)["Render"]
    print_head("Seed", "First row", "Truth for Render", "With all that it calls", "95 % interval")
    for seed in range(3):
        report = profile(FOLDER / "shop", "--seed", seed, *command)
        row = find_row({"functions": report["with_callees"]}, "Render")
        print_row(seed, report["functions"][0]["name"], f"{truth:.1f}",
                  f"{row['gain_percent']:.1f}",
                  f"{row['gain_low_percent']:.1f} to {row['gain_high_percent']:.1f}")


def run_python_cost() -> None:
    print_head("Workload", "A run with --sampling / bare")
    for workload in SETS["Python"]:
        runs = profile(workload.folder / "sampled", "--sampling", "--runs", 6, "--undisturbed", 6,
                       *workload.command)["runs"]
        sampled, bare = (statistics.median(run["wall_us"] for run in runs if run["kind"] == kind)
                         for kind in ("sampled", "undisturbed"))
        print_row(workload.name, f"{sampled / bare:.2f}")
