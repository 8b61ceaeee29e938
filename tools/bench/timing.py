"""The benchmark's programs, and timing them bare."""

import os
import random
import subprocess
from pathlib import Path

import wide
from harness import IS_NATIVE, OUT, ROOT, compile_program, windows_path, wine

FOLDER = OUT / "bench"
WORKLOADS = FOLDER / "workloads.exe"

STOPWATCH = FOLDER / "stopwatch.exe"
CHURN = FOLDER / "churn.exe"
TEXT = FOLDER / "text.txt"
PICTURE = FOLDER / "picture.pam"
SCRIPT = FOLDER / "script.lua"


def build() -> None:
    for source in (ROOT / "tools/bench").glob("*.c"):
        compile_program(source, FOLDER / f"{source.stem}.exe", "-lws2_32")
    compile_program(ROOT / "tests/programs/churn.c", CHURN)
    if IS_NATIVE:  # the rest needs Debian's sources, or Linux's own calls
        return
    sources = sorted((OUT / "programs/xz-utils/src").rglob("*.[ch]"))
    text = b"".join(path.read_bytes() for path in sources)
    TEXT.write_bytes((text * 16)[: 8 << 20])
    draw = random.Random(1)
    row = bytes(x // 24 % 192 + draw.randrange(24) for x in range(1 << 14))
    PICTURE.write_bytes(
        b"P7\nWIDTH 1600\nHEIGHT 1200\nDEPTH 4\nMAXVAL 255\nTUPLTYPE RGB_ALPHA\nENDHDR\n"
        + b"".join(row[at:at + 6400] for at in (4 * draw.randrange(64) for _ in range(1200))))
    SCRIPT.write_text("local t = {}\n"
                      "for i = 1, 60000 do t[i] = string.format('%x', i * 7919 % 65521) end\n"
                      "for _ = 1, 4 do table.sort(t, function(a, b) return a > b end) end\n")
    wide.build()


def bare_seconds(command: list[object], halved: str = "", **variables: str) -> float:
    """One undisturbed run. A planted program finds the function to halve in its environment."""
    words = [windows_path(word) if isinstance(word, Path) else str(word) for word in command]
    result = wine(STOPWATCH, subprocess.list2cmdline(words), cwd=FOLDER,
                  env={**os.environ, "HALVE": halved, **variables})
    result.check_returncode()
    return float(result.stdout)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_head(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))
