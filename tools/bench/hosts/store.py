"""For Windows' Python: one thread packs pages with zlib, and another indexes them with SQLite."""

import os
import queue
import sqlite3
import threading
import zlib

with open("text.txt", "rb") as file:
    TEXT = file.read(1 << 20)
PAGES = 10
INDEX = ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000) "
         "SELECT count(DISTINCT i * ? % 9973) FROM n")
packed: queue.Queue[bytes] = queue.Queue(2)


def copies(module: str) -> range:
    return range(1 if os.environ.get("HALVE") == module else 2)


def pack() -> None:
    for _ in range(PAGES):
        packed.put([zlib.compress(TEXT) for _ in copies("zlib.dll")][0])


threading.Thread(target=pack).start()
database = sqlite3.connect(":memory:")
for _ in range(PAGES):
    size = len(packed.get())
    print([database.execute(INDEX, [size]).fetchone() for _ in copies("sqlite3.dll")])
