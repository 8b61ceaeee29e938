"""Profiled under CPython: threads under the GIL, an extension that releases it, and processes."""

import multiprocessing
import os
import sys
import threading
import zlib
from collections.abc import Callable

DATA = bytes(i * i % 251 for i in range(1 << 12)) * 256
LINE = "2031-05-17,north,widget,12,4.75"


def rounds(name: str, count: int) -> range:
    return range(count // 2 if os.environ.get("HALVE") == name else count)


def parse(count: int) -> float:
    total = 0.0
    for _ in rounds("parse", count):
        fields = LINE.split(",")
        total += int(fields[3]) * float(fields[4])
    return total


def tally(count: int) -> int:
    counts: dict[int, int] = {}
    for i in rounds("tally", count):
        counts[i % 97] = counts.get(i % 97, 0) + 1
    return len(counts)


def pack(count: int) -> int:
    """Halving the calls would halve the waits for the GIL too, which faster code does not."""
    data, size = DATA[:len(rounds("pack", len(DATA)))], 0
    for _ in range(count):
        size += len(zlib.compress(data, 9))
    return size


def beside(other: Callable[[int], object], other_count: int, parsed: int) -> None:
    thread = threading.Thread(target=other, args=(other_count,))
    thread.start()
    parse(parsed)
    thread.join()


if __name__ == "__main__":
    if sys.argv[1] == "threads":
        beside(tally, 4_000_000, 3_000_000)
    elif sys.argv[1] == "extension":
        beside(pack, 120, 1_500_000)
    else:
        with multiprocessing.Pool(2) as pool:
            pool.map(parse, [500_000] * 12, 1)
        tally(5_000_000)
