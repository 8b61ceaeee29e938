"""--against beside hyperfine: false verdicts, and a real change."""

import json
import os
import subprocess
import threading

from bench.timing import FOLDER, print_head, print_row
from harness import CAUSEXT, ROOT, command_line, compile_program, windows_path, wine

TRIALS = int(os.environ.get("TRIALS", 100))
WORK_MS = 100
PROGRAM = FOLDER / "target.exe"


def by_causext(after_ms: int) -> str:
    result = wine(CAUSEXT, "--quiet", "--out", FOLDER / "against", "--against",
                  f"{windows_path(PROGRAM)} work {WORK_MS}", PROGRAM, "work", after_ms)
    return result.stdout.split(":")[0]


def by_hyperfine(after_ms: int) -> str:
    """It gives no verdict, so this is causext's rule on the means and their standard errors."""
    commands = [" ".join(command_line(PROGRAM, "work", ms)).replace("\\", "/")
                for ms in (WORK_MS, after_ms)]
    subprocess.run(["hyperfine", "-N", "--style=none", "--runs=10", "--export-json",
                    FOLDER / "hyperfine.json", *commands], check=True, capture_output=True)
    old, new = json.loads((FOLDER / "hyperfine.json").read_text())["results"]
    change = new["mean"] - old["mean"]
    margin = 2.1 * ((old["stddev"] ** 2 + new["stddev"] ** 2) / 10) ** 0.5
    if abs(change) < max(margin, 0.02 * old["mean"]):
        return "inconclusive"
    return "slower" if change > 0 else "faster"


def run() -> None:
    compile_program(ROOT / "tests/programs/target.c", PROGRAM)
    print_head(f"Of {TRIALS} comparisons", "causext: `faster`; `slower`", "hyperfine")
    for title, after_ms, has_load in (("The same command", WORK_MS, False),
                                      ("... with a load from midway", WORK_MS, True),
                                      ("7 % more work, for about 5 % more time", 107, False)):
        cells = []
        for tool in (by_causext, by_hyperfine):
            verdicts = []
            for _ in range(TRIALS):
                loads: list[subprocess.Popen[bytes]] = []
                timer = threading.Timer(1.2, lambda: loads.extend(
                    subprocess.Popen(["yes"], stdout=subprocess.DEVNULL)
                    for _ in range(2 * has_load)))
                timer.start()
                verdicts.append(tool(after_ms))
                timer.join()
                for load in loads:
                    load.kill()
                    load.wait()
            cells.append(f"{verdicts.count('faster')}; {verdicts.count('slower')}")
        print_row(title, *cells)
