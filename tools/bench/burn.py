"""Whether the documented --burn example holds from seed to seed."""

import statistics

from bench.timing import FOLDER, print_head, print_row
from harness import CAUSEXT, profile, read_rank

SEEDS = range(42, 45)
EXAMPLE = ("--runs 12 --samples 6 --pause-min-us 120000 --pause-max-us 400000 --gap-min-us 200 "
           "--gap-max-us 800 --warmup-us 2500000 --permutations 20").split()


def run() -> None:
    print_head("Seed", "First row", "Slopes", "burn_slack", "Parked slope", "Holds")
    holding = 0
    untouched: list[float] = []
    for seed in SEEDS:
        folder = FOLDER / f"burn-{seed}"
        report = profile(folder, *EXAMPLE, "--seed", seed, CAUSEXT, "--burn", 4500)
        rows = read_rank(folder / "rank_functions.txt")
        first = rows[0]
        slack = next(row for row in rows if row["name"].endswith("!burn_slack"))
        parked = max(rows, key=lambda row: int(row["samples"]))
        slopes = [first["slope"], first["slope_robust"]]
        holds = (first["name"] == "causext.exe!burn_critical" and first["stability"] == "stable"
                 and all(abs(float(slope) - 1) <= 0.25 for slope in slopes)
                 and slack["stability"] == "unstable"
                 and parked["slope"] != "-" and abs(float(parked["slope"])) <= 0.25)
        holding += holds
        print_row(seed, f"{first['name']}, {first['stability']}", ", ".join(slopes),
                  slack["stability"], parked["slope"], "yes" if holds else "no")
        critical = next(f for f in report["functions"] if f["name"].endswith("!burn_critical"))
        doses = zip(report["runs"], critical.get("doses_us", []))
        untouched += [run["wall_us"] / 1e6 for run, dose in doses if not dose]
    print(f"\nThe example holds for {holding} of {len(SEEDS)} seeds. The {len(untouched)} runs "
          f"that never paused burn_critical took {statistics.mean(untouched):.2f} s, with a "
          f"standard deviation of {statistics.stdev(untouched):.2f} s.")
