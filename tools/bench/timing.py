"""The benchmark's programs, and timing them bare."""

import os
import subprocess
from pathlib import Path

from harness import OUT, ROOT, compile_program, windows_path, wine

FOLDER = OUT / "bench"
WORKLOADS = FOLDER / "workloads.exe"

STOPWATCH = FOLDER / "stopwatch.exe"
CHURN = FOLDER / "churn.exe"
TEXT = FOLDER / "text.txt"


def build() -> None:
    for source in (ROOT / "tools/bench").glob("*.c"):
        compile_program(source, FOLDER / f"{source.stem}.exe", "-lws2_32")
    compile_program(ROOT / "tests/programs/churn.c", CHURN)
    sources = sorted((OUT / "programs/xz-utils/src").rglob("*.[ch]"))
    text = b"".join(path.read_bytes() for path in sources)
    TEXT.write_bytes((text * 16)[: 8 << 20])


def bare_seconds(command: list[object], halved: str = "") -> float:
    """One undisturbed run. A planted program finds the function to halve in its environment."""
    words = [windows_path(word) if isinstance(word, Path) else str(word) for word in command]
    result = wine(STOPWATCH, subprocess.list2cmdline(words), cwd=FOLDER,
                  env={**os.environ, "HALVE": halved})
    result.check_returncode()
    return float(result.stdout.split()[-1])  # after the command's own output


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_head(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))
