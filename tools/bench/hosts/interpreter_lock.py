"""Profiled under CPython: one thread is in a long sum while another waits for the interpreter's
lock, to go on compressing."""

import os
import threading
import zlib

DATA = bytes(i * i % 251 for i in range(1 << 12)) * 64


def compress() -> None:
    for _ in range(250):
        zlib.compress(DATA, 9)


thread = threading.Thread(target=compress)
thread.start()
sum(range(30_000_000 if os.environ.get("HALVE") else 60_000_000))
thread.join()
