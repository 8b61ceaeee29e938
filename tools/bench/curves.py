"""Points of a curve, and joint gains, against really removing that much work."""

import statistics

from bench.accuracy import find_row
from bench.timing import FOLDER, print_head, print_row
from bench.truth import measure_gains
from harness import profile

CASES = [("workloads", "forkjoin", "long_leg"), ("workloads", "balanced", "left_leg"),
         ("fine", "game", "render")]


def run() -> None:
    print_head("Workload", "Change", "Truth", "causext")
    errors = []
    for program, name, function in CASES:
        command: list[object] = [FOLDER / f"{program}.exe", name]
        report = profile(FOLDER / "curves", "--seed", 1, *command)
        predicted = {f"{function}:{share}": gain
                     for share, gain in find_row(report, function).get("curve", [])
                     if share in (25, 75)}
        if not predicted:
            print_row(name, function, "", "no curve")
        step = report["plan"][:2][-1]
        both = [row.partition("!")[2] for part in report["plan"][:2] for row in part["functions"]]
        predicted[",".join(both)] = step["joint_gain_percent"]
        for change, truth in measure_gains(command, list(predicted)).items():
            errors.append(abs(predicted[change] - truth))
            print_row(name, change, f"{truth:.1f}", f"{predicted[change]:.1f}")
    print(f"\nMean error {statistics.mean(errors):.2f} points, worst {max(errors):.1f}.")
