"""Gains on more cores, predicted from a profile on four, against the same work on that many."""

import json
import statistics

import wide
from bench.timing import bare_seconds, print_head, print_row
from bench.truth import SETS
from harness import read_report

PROFILED = 4
CORES = (8, 16, 32)
ROUNDS = 3


def run() -> None:
    """Needs the profiles that the part `accuracy` leaves. Each time is the least of its rounds."""
    workloads = SETS[f"{PROFILED} cores"]
    path = wide.FOLDER / "scaling.json"
    times: dict[str, float] = json.loads(path.read_text()) if path.exists() else {}
    for cores in () if times else (PROFILED, *CORES):
        with wide.machine(cores):
            for workload in workloads:
                times[f"{workload.name} {cores}"] = min(
                    bare_seconds(workload.command) for _ in range(ROUNDS))
    path.write_text(json.dumps(times))
    errors, held = [], 0
    print_head("Workload", "Cores", "Truth", "causext", "95 % interval")
    for workload in workloads:
        for row in read_report(workload.folder / "traced")["scaling"]:
            if row["cores"] not in CORES or row["gain_percent"] is None:
                continue
            truth = 100 - 100 * (times[f"{workload.name} {row['cores']}"]
                                 / times[f"{workload.name} {PROFILED}"])
            errors.append(abs(row["gain_percent"] - truth))
            held += row["gain_low_percent"] <= truth <= row["gain_high_percent"]
            print_row(workload.name, row["cores"], f"{truth:.1f}", f"{row['gain_percent']:.1f}",
                      f"{row['gain_low_percent']:.1f} to {row['gain_high_percent']:.1f}")
    print(f"\nMean error {statistics.mean(errors):.1f}, median {statistics.median(errors):.1f}; "
          f"{held} of {len(errors)} intervals hold.")
