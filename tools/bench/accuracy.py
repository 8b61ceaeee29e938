"""Predicted gains against true ones, beside those of an earlier build."""

import itertools
import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wide
from bench.timing import FOLDER, print_head, print_row
from bench.truth import SETS, Workload
from harness import CAUSEXT, profile, read_report, wine

LARGE_GAIN = 10
TRUTH_ERROR = 2  # points, by which two passes of one truth usually agree
UNSEEN = {"gain_percent": 0, "gain_low_percent": 0, "gain_high_percent": 0,
          "running_share_percent": 0, "basis": "-", "verdict": "no row"}
Report = dict[str, Any]


@dataclass
class Outcome:
    truth: float
    row: dict[str, Any]

    @property
    def error(self) -> float:
        return abs(float(self.row["gain_percent"]) - self.truth)

    @property
    def share_error(self) -> float:
        return abs(float(self.row["running_share_percent"]) / 2 - self.truth)

    @property
    def miss(self) -> float:
        """How far the truth lies outside the interval."""
        return float(max(self.row["gain_low_percent"] - self.truth,
                         self.truth - self.row["gain_high_percent"], 0))

    @property
    def is_wrong(self) -> bool:
        return bool(self.row["verdict"] == ("matters" if self.truth < 1 else "no-effect")
                    and not 1 <= self.truth <= 3)


def find_row(report: Report, function: str) -> dict[str, Any]:
    """The function's most active row, which for a sleep is that of the call that it makes."""
    focuses = [row for row in report.get("experiments", []) if row["kind"] == "focus"]
    rows = [row for row in report["functions"] + focuses
            if row["name"] == function
            or row["name"].split(" > ")[0].endswith(tuple(mark + function for mark in "!.:"))]
    return dict(max(rows, key=lambda row: float(row.get("present_percent", row["samples"])),
                    default=UNSEEN))


def print_columns() -> None:
    print_head("Workload", "Function", "Truth", "causext", "95 % interval", "CPU share / 2",
               "Basis", "Verdict")


def judge(name: str, truths: dict[str, float], report: Report) -> list[Outcome]:
    outcomes = []
    for function, truth in truths.items():
        row = find_row(report, function)
        outcomes.append(Outcome(truth, row))
        print_row(name, function, f"{truth:.1f}", f"{row['gain_percent']:.1f}",
                  f"{row['gain_low_percent']:.1f} to {row['gain_high_percent']:.1f}",
                  f"{row['running_share_percent'] / 2:.1f}", row["basis"], row["verdict"])
    return outcomes


def summarise(title: str, outcomes: list[Outcome]) -> None:
    widths = [o.row["gain_high_percent"] - o.row["gain_low_percent"] for o in outcomes
              if o.truth > LARGE_GAIN]
    print()
    print_head(f"{title}: {len(outcomes)} functions", "Result")
    print_row("Mean error, points", f"{statistics.mean(o.error for o in outcomes):.2f}")
    print_row("The CPU share's mean error",
              f"{statistics.mean(o.share_error for o in outcomes):.2f}")
    print_row("Worst error", f"{max(o.error for o in outcomes):.1f}")
    print_row(f"Intervals that hold the truth; to within {TRUTH_ERROR} points",
              "; ".join(str(sum(o.miss <= most for o in outcomes)) for most in (0, TRUTH_ERROR)))
    print_row(f"Median interval width, for gains over {LARGE_GAIN}",
              f"{statistics.median(widths or [0]):.1f}")
    print_row("Wrong verdicts", sum(o.is_wrong for o in outcomes))
    large = [o.row["verdict"] for o in outcomes if o.truth > LARGE_GAIN]
    print_row(f"Gains over {LARGE_GAIN} that are unknown",
              f"{large.count('unknown')} of {len(large)}")


def measure(folder: Path, workload: Workload, options: list[str], causext: Path) -> float:
    """Profiles the workload, and returns how many bare runs that took as long as."""
    focus = ["--focus", *workload.functions] if workload.is_focused else []
    start = time.monotonic()
    report = profile(folder, "--seed", 1, *focus, *options, *workload.command, causext=causext,
                     cwd=FOLDER)
    return float(1e6 * (time.monotonic() - start) / report["quality"]["run_time_us"])


def summarise_runs(reports: list[Report], costs: list[float]) -> None:
    """A control that keeps to a clock is meant to miss its mark."""
    controls = [report["control"] for report in reports if report.get("control")]
    misses = [abs(control["excess_percent"]) for control in controls if not control["short"]]
    if misses:
        print_row("The control's miss, %: median; most; within 10; short",
                  f"{statistics.median(misses):.1f}; {max(misses):.1f}; "
                  f"{sum(miss <= 10 for miss in misses)} of {len(misses)}; "
                  f"{len(controls) - len(misses)}")
    if costs:
        serial = [cost for cost, report in zip(costs, reports) if report["serial_percent"] > 99
                  and len(report["threads"]) == 1]
        print_row("Whole profile / one bare run: median; most; most with one thread",
                  f"{statistics.median(costs):.1f}; {max(costs):.1f}; {max(serial, default=0):.1f}")


def run(options: list[str], sets: list[str], stored: bool = False) -> None:
    """With `stored`, the last run's ledgers are analysed again. The environment variable EARLIER
    may name another causext.exe, which then takes turns with this one on real work."""
    for title in sets:
        builds = {"untraced" if "--no-trace" in options else "traced": CAUSEXT}
        if "EARLIER" in os.environ and not (stored or options or SETS[title][0].cores):
            builds["earlier"] = Path(os.environ["EARLIER"]).resolve()
        costs: dict[str, list[float]] = {name: [] for name in builds}
        with wide.machine(SETS[title][0].cores):
            for workload, name in itertools.product(SETS[title], builds):
                if stored:
                    wine(CAUSEXT, "--report", workload.folder / name).check_returncode()
                else:
                    costs[name].append(
                        measure(workload.folder / name, workload, options, builds[name]))
        for name in builds:
            print_columns()
            reports = [read_report(workload.folder / name) for workload in SETS[title]]
            summarise(f"{title}, {name}",
                      [outcome for workload, report in zip(SETS[title], reports)
                       for outcome in judge(workload.name, workload.truths, report)])
            summarise_runs(reports, costs[name])
            print()
