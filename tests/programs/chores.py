"""Profiled under CPython. Each kind of frame works for as long as a clock says, lest a fast machine
leave it without samples."""

import asyncio
import multiprocessing
import os
import sys
import threading
import time
import zlib

DATA = bytes(i * i % 251 for i in range(1 << 12)) * 64


def soon(seconds=0.2):
    return time.perf_counter() + seconds


class Grid:
    def zähle(self, end):
        while time.perf_counter() < end:
            sum(range(20000))  # hot line


def rows(end):
    while time.perf_counter() < end:
        yield sum(range(20000))


async def fetch(end):
    while time.perf_counter() < end:
        sum(range(200000))
        await asyncio.sleep(0)


def pack(end):
    while time.perf_counter() < end:
        zlib.compress(DATA, 9)


def count(seconds):
    end = soon(seconds)
    while time.perf_counter() < end:
        sum(range(20000))


def frames():
    Grid().zähle(soon())
    max(rows(soon()))
    asyncio.run(fetch(soon()))
    pack(soon())


def threads():
    others = [threading.Thread(target=count, args=(0.6,), name="counter")
              for _ in range(os.cpu_count() - 1)]
    for other in others:
        other.start()
    Grid().zähle(soon(0.6))
    for other in others:
        other.join()


def processes():
    with multiprocessing.Pool(1) as pool:
        pool.map(count, [0.3])


def serve():
    print(os.getpid(), flush=True)
    while not os.path.exists("stop.txt"):
        count(0.02)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
