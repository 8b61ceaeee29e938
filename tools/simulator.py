"""Builds and runs tests/simulator."""

import functools
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import OUT, ROOT


@dataclass
class Row:
    """One function of one program. Gains are in points, and the cost is in bare runs."""
    shape: str
    truth: float
    gain: float
    low: float
    high: float
    verdict: str
    cost: float

    @property
    def error(self) -> float:
        return abs(self.gain - self.truth)

    @property
    def holds(self) -> bool:
        return self.low <= self.truth <= self.high

    @property
    def is_wrong(self) -> bool:
        return (self.verdict == "matters" and self.truth < 1
                or self.verdict == "no-effect" and self.truth > 3)


@functools.cache
def build() -> Path:
    program = OUT / "simulate"
    subprocess.run(["clang", "-O2", "-g", "-Wall", "-Werror", "-Wno-unused-function",
                    "-Wno-unused-const-variable", "-U_FORTIFY_SOURCE",
                    ROOT / "tests/simulator/simulate.c", "-o", program], check=True)
    return program


def judge(seeds: range, options: list[str], checks_laws: bool = False) -> list[Row]:
    def run(seed: int) -> str:
        return subprocess.check_output(
            [program, str(seed), "1", str(int(checks_laws)), *options], text=True)

    program = str(build())
    with ThreadPoolExecutor(2) as pool:
        lines = [line.split() for line in "".join(pool.map(run, seeds)).splitlines()]
    return [Row(words[1], float(words[5]), float(words[6]), float(words[7]), float(words[8]),
                words[10], float(words[12])) for words in lines]
