"""Runs the parts named on the command line, or all. Each prints Markdown tables."""

import sys
from collections.abc import Callable

from bench import (accuracy, against, allocations, burn, cost, curves, endless, runtimes, scaling,
                   stages, tails, truth)
from bench.timing import build, cores_awake

PARTS: dict[str, Callable[[], None]] = {
    "truth": lambda: truth.run(list(truth.SETS)),
    "accuracy": lambda: accuracy.run([], list(truth.SETS)),
    "untraced": lambda: accuracy.run(["--no-trace"], ["Fine"]),
    "scaling": scaling.run, "against": against.run,
    "steps": stages.run_build, "many-steps": stages.run_many_steps, "disk": stages.run_disk,
    "start": stages.run_start, "verdicts": runtimes.run_verdicts, "shop": runtimes.run_shop,
    "python-cost": runtimes.run_python_cost,
    "curves": curves.run, "endless-truth": endless.run_truth, "endless": endless.run,
    "kills": endless.run_kills, "tails-truth": tails.run_truth,
    "tails": tails.run, "web": tails.run_web, "calls": cost.run_calls,
    "allocations": allocations.run, "collector": allocations.run_collector,
    "recorder": cost.run_recorder, "events": cost.run_events,
    "burn": burn.run, "sampling": cost.run_sampling,
    "reanalyse": lambda: accuracy.run([], list(truth.SETS), stored=True)}


def main() -> None:
    chosen = sys.argv[1:] or [name for name in PARTS if name != "reanalyse"]
    unknown = [name for name in chosen if name not in PARTS]
    if unknown:
        sys.exit(f"unknown part {unknown[0]}; the parts are {', '.join(PARTS)}")
    build()
    with cores_awake():
        for name in chosen:
            print(f"\n## {name}\n", flush=True)
            PARTS[name]()


main()
