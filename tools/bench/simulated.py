"""Made-up programs with exact truths: whether 95 % means 95 %."""

import statistics

from bench.timing import print_head, print_row
from simulator import Row, judge

PROGRAMS = range(10000, 10220)  # seeds under 1,000 are for tests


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
    summarise("`--trials 0`", judge(PROGRAMS, ["--trials", "0"]))
    summarise("`--no-trace`", judge(PROGRAMS, ["--no-trace"]))
