"""Runs the parts named on the command line, or all. Each prints Markdown tables."""

import sys
from collections.abc import Callable

from bench import accuracy, cost, reliability, truth
from bench.timing import build

PARTS: dict[str, Callable[[], None]] = {
    "truth": truth.run,
    "accuracy": lambda: accuracy.run([], list(truth.SETS)),
    "untraced": lambda: accuracy.run(["--no-trace", "--runs", "20"], ["Fine"]),
    "burn": reliability.run_burn, "cost": cost.run, "churn": reliability.run_churn,
    "reanalyse": lambda: accuracy.run([], list(truth.SETS), stored=True)}


def main() -> None:
    names = sys.argv[1:] or [name for name in PARTS if name != "reanalyse"]
    unknown = [name for name in names if name not in PARTS]
    if unknown:
        sys.exit(f"unknown part {unknown[0]}; the parts are {', '.join(PARTS)}")
    build()
    for name in names:
        print(f"\n## {name}\n", flush=True)
        PARTS[name]()


main()
