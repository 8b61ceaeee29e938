"""--against: false verdicts, and a real change."""

import subprocess
import threading

from bench.timing import FOLDER, print_head, print_row
from harness import CAUSEXT, ROOT, compile_program, windows_path, wine

COMPARISONS = 20
WORK_MS = 100
PROGRAM = FOLDER / "target.exe"


def compare(after_ms: int) -> str:
    result = wine(CAUSEXT, "--quiet", "--out", FOLDER / "against", "--against",
                  f"{windows_path(PROGRAM)} work {WORK_MS}", PROGRAM, "work", after_ms)
    return result.stdout.split(":")[0]


def run() -> None:
    compile_program(ROOT / "tests/programs/target.c", PROGRAM)
    print_head(f"Of {COMPARISONS} comparisons", "`faster`", "`slower`")
    for title, after_ms, has_load in (("The same command", WORK_MS, False),
                                      ("... with a load from midway", WORK_MS, True),
                                      ("7 % more work, for about 5 % more time", 107, False)):
        verdicts = []
        for _ in range(COMPARISONS):
            loads: list[subprocess.Popen[bytes]] = []
            timer = threading.Timer(1.2, lambda: loads.extend(
                subprocess.Popen(["yes"], stdout=subprocess.DEVNULL) for _ in range(2 * has_load)))
            timer.start()
            verdicts.append(compare(after_ms))
            timer.join()
            for load in loads:
                load.kill()
                load.wait()
        print_row(title, verdicts.count("faster"), verdicts.count("slower"))
