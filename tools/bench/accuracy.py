"""Predicted gains against true ones, which are measured by really halving each function's work."""

import json
import statistics
from dataclasses import dataclass
from typing import Any

from bench.timing import FOLDER, OTHERS, TEXT, WORKLOADS, bare_seconds, print_head, print_row
from harness import CAUSEXT, OUT, profile, read_report, wine

LEAST_PRESENT_PERCENT = 5
TRUTH_ROUNDS = 12

# The functions of each workload that can be halved. A spinner cannot be: it does no fixed work, so
# its true gain is 0 by construction.
COARSE = {
    "serial": ["parse", "transform", "emit"],
    "forkjoin": ["setup", "long_leg", "short_leg"],
    "balanced": ["setup", "left_leg", "right_leg"],
    "queue": ["produce", "consume"],
    "lock": ["locked", "unlocked"],
    "sleep": ["poll_device", "respond", "decoy"],
    "timer": ["decoy"],
    "crowd": ["heavy", "light", "merge"],
    "children": ["long_leg", "short_leg", "merge"],
    "many": [f"{thread}{i}" for thread in "ab" for i in range(11)],
    "xz": ["planted_critical", "planted_slack"],
}
SECOND = {
    "pipeline": ["decode", "filter", "encode"],
    "pool": ["scan", "compile", "optimise", "assemble"],
    "seesaw": ["even_half", "odd_half", "reduce"],
    "background": ["serve", "flush"],
    "pipe": ["generate", "digest"],
    "mixed": ["lookup", "update", "prefetch"],
    "spinning": ["simulate", "draw", "present", "spin_until"],
}
FINE = {"handoff": ["ping", "pong"], "fine-forkjoin": ["long_leg", "short_leg"]}
SPINNERS = {"decoy", "spin_until"}


@dataclass
class Outcome:
    truth: float
    share_guess: float
    row: dict[str, Any]

    @property
    def error(self) -> float:
        return abs(float(self.row["gain_percent"]) - self.truth)


def command_of(workload: str) -> list[object]:
    if workload == "xz":
        return [OUT / "programs/xz_planted.exe", "-kf", "-T2", "-4", "--block-size=1MiB", TEXT]
    return [OTHERS if workload in SECOND else WORKLOADS, workload]


def measure_truths(workload: str, functions: list[str]) -> dict[str, float]:
    """Interleaves the variants. A machine's noise only adds time, so each variant counts with the
    mean of its faster half."""
    variants = ["", *(name for name in functions if name not in SPINNERS)]
    times: dict[str, list[float]] = {name: [] for name in variants}
    for _ in range(TRUTH_ROUNDS):
        for name in variants + [""] * (len(variants) // 8):
            extra = [name] if name and workload != "xz" else []
            times[name].append(bare_seconds([*command_of(workload), *extra], name))
    best = {name: statistics.mean(sorted(values)[: (len(values) + 1) // 2])
            for name, values in times.items()}
    # Less work cannot take longer: a negative gain is noise.
    return {name: max(0.0, 100 * (1 - best.get(name, best[""]) / best[""])) for name in functions}


def find_row(report: dict[str, Any], function: str) -> dict[str, Any]:
    """The function's largest row, which for a sleep is that of the call that it makes."""
    rows = [row for row in report["functions"]
            if row["name"].split(" > ")[0].endswith("!" + function)]
    return dict(max(rows, key=lambda row: int(row["samples"])))


def judge(workload: str, truths: dict[str, float], report: dict[str, Any]) -> list[Outcome]:
    outcomes = []
    for function, truth in truths.items():
        row = find_row(report, function)
        if row["present_percent"] < LEAST_PRESENT_PERCENT:
            continue
        outcomes.append(Outcome(truth, row["running_share_percent"] / 2, row))
        print_row(workload, function, f"{truth:.1f}", f"{row['gain_percent']:.1f}",
                  f"{row['gain_low_percent']:.1f} to {row['gain_high_percent']:.1f}",
                  f"{outcomes[-1].share_guess:.1f}", row["basis"], row["verdict"])
    return outcomes


def summarise(outcomes: list[Outcome], disturbances: list[float]) -> None:
    held = [o.row["gain_low_percent"] <= o.truth <= o.row["gain_high_percent"] for o in outcomes]
    widths = [o.row["gain_high_percent"] - o.row["gain_low_percent"] for o in outcomes]
    worthless = [o.row["verdict"] == "matters" for o in outcomes if o.truth < 1]
    print()
    print_head(f"Over {len(outcomes)} functions", "Result")
    print_row("Mean error, points", f"{statistics.mean(o.error for o in outcomes):.2f}")
    print_row("The sample share's mean error",
              f"{statistics.mean(abs(o.share_guess - o.truth) for o in outcomes):.2f}")
    print_row("Worst error", f"{max(o.error for o in outcomes):.1f}")
    print_row("Intervals that hold the truth", f"{sum(held)} of {len(held)}")
    print_row("Median interval width", f"{statistics.median(widths):.1f}")
    print_row("Worth under 1 point but `matters`", f"{sum(worthless)} of {len(worthless)}")
    print_row("Baseline / bare time, median", f"{1 + statistics.median(disturbances) / 100:.3f}")
    print()


def measure(workload: str, functions: list[str]) -> None:
    profile(FOLDER / workload, "--runs", 40, "--seed", 1, *command_of(workload))
    truths = measure_truths(workload, functions)
    (FOLDER / workload / "truth.json").write_text(json.dumps(truths))


def run(stored: bool = False) -> None:
    """With `stored`, the last run's ledgers are analysed again, against its truths."""
    for workloads in (COARSE, SECOND, FINE):
        print_head("Workload", "Function", "Truth", "causext", "95 % interval", "Sample share",
                   "Basis", "Verdict")
        outcomes, disturbances = [], []
        for workload, functions in workloads.items():
            folder = FOLDER / workload
            if stored:
                wine(CAUSEXT, "--report", folder).check_returncode()
            else:
                measure(workload, functions)
            report = read_report(folder)
            outcomes += judge(workload, json.loads((folder / "truth.json").read_text()), report)
            disturbances.append(report["quality"]["disturbance_percent"])
        summarise(outcomes, disturbances)
