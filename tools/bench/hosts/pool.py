"""For Windows' Python: a pool of two threads, with one long task of xz and short ones of bzip2."""

import bz2
import lzma
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TEXT = Path("text.txt").read_bytes()[:1 << 19]


def copies(module: str) -> range:
    return range(1 if os.environ.get("HALVE") == module else 2)


with ThreadPoolExecutor(2) as pool:
    for _ in range(3):
        tasks = [pool.submit(lambda: [lzma.compress(TEXT) for _ in copies("liblzma.dll")])]
        tasks += [pool.submit(lambda: [bz2.compress(TEXT) for _ in copies("libbz2.dll")])
                  for _ in range(4)]
        print(sum(len(task.result()) for task in tasks))
