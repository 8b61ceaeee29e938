"""Programs without a PDB: how long their names take, and gains in Go."""

import functools
import subprocess
import time
import timeit
from pathlib import Path

from bench import accuracy
from bench.timing import FOLDER, print_head, print_row
from bench.truth import measure_gains
from harness import ROOT, compile_go, profile

UNIT_FUNCTIONS = 2000
ADDRESSES = (10, 100, 1000, 10000, 100000)


def build_large(megabytes: int) -> Path:
    """The benchmark's workloads, linked with one unit of static functions over and over."""
    gcc, unit = "x86_64-w64-mingw32-gcc", FOLDER / "unit.o"
    source = "".join(f"__attribute__((used)) static int f{i}(int a) {{ return a * {i} + 1; }}\n"
                     for i in range(UNIT_FUNCTIONS))
    subprocess.run([gcc, "-g", "-c", "-xc", "-", "-o", unit], input=source, text=True, check=True)
    program = FOLDER / f"large-{megabytes}.exe"
    copies = [str(unit)] * int(1.5 * (megabytes << 20) / unit.stat().st_size)
    subprocess.run([gcc, "-O2", "-g", *copies, ROOT / "tools/bench/workloads.c", "-o", program,
                    "-lws2_32"], check=True)
    return program


def seconds_beside_the_run(program: Path) -> float:
    start = time.monotonic()
    report = profile(FOLDER / "names", "--sampling", "--runs", 1, program, "serial")
    accuracy.find_row(report, "parse")
    return float(time.monotonic() - start - report["runs"][0]["wall_us"] / 1e6)


def measure_addresses(program: Path) -> None:
    """Times the core's DWARF reader alone, on addresses spread over all of the program's units."""
    reader = FOLDER / "symbolize"
    source = ROOT / "tests/core/symbolize.c"
    subprocess.run(["clang", "-std=c11", "-O2", "-w", f"-DCHECK_ARENA_BYTES={4 << 30}", source,
                    "-o", reader], check=True)
    print_head("Addresses named in the larger", "Time", "Against the row above")
    before = 0.0
    for count in ADDRESSES:
        seconds = min(timeit.repeat(number=1, repeat=3, stmt=functools.partial(
            subprocess.run, [reader, program, str(count)], stdout=subprocess.DEVNULL, check=True)))
        print_row(f"{count:,}", f"{seconds:.2f} s", f"{seconds / before:.1f}" if before else "")
        before = seconds


def run() -> None:
    print_head("Exe with DWARF", "All of causext's time outside the run")
    programs = [build_large(megabytes) for megabytes in (10, 100)]
    for program in programs:
        seconds = min(seconds_beside_the_run(program) for _ in range(2))
        print_row(f"{program.stat().st_size >> 20} MB", f"{seconds:.2f} s")
    print()
    measure_addresses(programs[-1])
    program = compile_go(ROOT / "tests/programs/parse.go", FOLDER / "parse.exe")
    truths = measure_gains([program, 3], ["main.parse", "main.write"])
    print()
    accuracy.print_columns()
    accuracy.judge("Go", truths, profile(FOLDER / "go", "--seed", 1, program, 3))
