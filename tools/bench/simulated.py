"""Made-up programs with exact truths: whether 95 % means 95 %, and what each guess earns."""

import statistics

from bench.timing import print_head, print_row
from simulator import Row, judge

PROGRAMS = range(10000, 11000)  # seeds under 1,000 were used for tuning
FEWER = PROGRAMS[:55]
GUESSES = {"timed": 1, "gate": 2, "partner": 8, "deadline": 16, "queued": 64, "cores": 128,
           "latch": 256, "moves": 512, "tails": 2048, "barging": 4096,
           "exclusive": 8192}


def summarise(title: str, rows: list[Row]) -> None:
    serial = [row for row in rows if row.shape == "serial"]
    print_row(title, len(rows), f"{statistics.mean(row.error for row in rows):.2f}",
              f"{statistics.mean(abs(row.share - row.truth) for row in rows):.2f}",
              f"{100 * statistics.mean(row.holds for row in rows):.1f} %",
              sum(row.is_wrong for row in rows),
              "; ".join(f"{statistics.median(r.high - r.low for r in part if r.truth > 10):.1f}"
                        for part in (rows, serial)),
              "; ".join(f"{max(row.cost for row in part):.1f}" for part in (rows, serial)))


def print_columns() -> None:
    print_head("", "Functions", "Mean error", "The CPU share's", "Intervals that hold",
               "Wrong verdicts", "Median width over 10 points; serial", "Most bare runs; serial")


def run() -> None:
    print_columns()
    summarise("Default", judge(PROGRAMS, []))
    summarise("`--no-trace`", judge(PROGRAMS[:300], ["--no-trace"]))


def run_guesses() -> None:
    print_columns()
    for name, bit in {"nothing": 0, **GUESSES}.items():
        summarise(f"Without {name}", judge(FEWER, [], bit))
