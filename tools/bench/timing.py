"""The benchmark's programs, and timing them bare."""

import os
import random
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import wide
from harness import (FETCHED, IS_NATIVE, OUT, ROOT, compile_dotnet, compile_program, windows_path,
                     wine)

FOLDER = OUT / "bench"
WORKLOADS = FOLDER / "workloads.exe"

STOPWATCH = FOLDER / "stopwatch.exe"
TEXT = FOLDER / "text.txt"
PICTURE = FOLDER / "picture.pam"
SCRIPT = FOLDER / "script.lua"
GREY = FOLDER / "picture.pgm"
FILM = FOLDER / "film.y4m"
PROGRAMS = OUT / "programs"
HOSTS = ROOT / "tools/bench/hosts"
JAVA = FETCHED / "openjdk/Library/lib/jvm/bin"


def build() -> None:
    for source in (ROOT / "tools/bench").glob("*.c"):
        compile_program(source, FOLDER / f"{source.stem}.exe", "-lws2_32")
    if IS_NATIVE:  # the rest needs Debian's sources, or Linux's own calls
        return
    sources = sorted((PROGRAMS / "xz-utils/src").rglob("*.[ch]"))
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
    GREY.write_bytes(b"P5\n1600 1200\n255\n" + PICTURE.read_bytes()[-1600 * 1200:])
    FILM.write_bytes(b"YUV4MPEG2 W352 H288 F25:1 Ip C420jpeg\n" + b"".join(
        b"FRAME\n" + b"".join(row[at + y % 32:][:352] for y in range(432))
        for at in range(0, 120, 3)))
    write_builds(text)
    wide.build()
    wine(JAVA / "javac.exe", "-d", FOLDER, HOSTS / "Packing.java").check_returncode()
    for name in ("Jobs", "Archive"):
        compile_dotnet(ROOT / f"tools/bench/dotnet/{name}.cs", FOLDER / f"{name.lower()}.dll",
                       "dotnet-10")
    os.environ["DOTNET_EnableWriteXorExecute"] = "0"  # see docs/windows.md


def write_builds(text: bytes) -> None:
    """For Ninja: a step in which xz packs a file twice, one in which it does so once, and three
    steps. A shorter file would be less than half the work."""
    xz = windows_path(FETCHED / "xz-tools/Library/bin/xz.exe") + " -kf -T1 -4 "
    for name, copies in (("whole", 4), ("half", 2)):
        (FOLDER / f"{name}.txt").write_bytes(
            b"".join(bytes(byte ^ copy for byte in text[:1 << 20]) for copy in range(copies)))
        (FOLDER / f"{name}.ninja").write_text(
            f"rule run\n command = {xz}{(windows_path(FOLDER / 'half.txt') + ' ') * (copies // 2)}"
            "\nbuild packed: run\n")
    (FOLDER / "steps.ninja").write_text(
        "rule run\n command = $line\n"
        f"build script: run\n line = {windows_path(PROGRAMS)}\\lua_planted.exe "
        f"{windows_path(SCRIPT)}\n"
        f"build beside: run\n line = {xz}-0 {windows_path(FOLDER)}\\whole.txt\n"
        f"build after: run script beside\n line = {xz}-0 {windows_path(FOLDER)}\\half.txt\n")


@contextmanager
def cores_awake() -> Iterator[None]:
    """A virtual machine's host takes an idle core away, and is slow to give it back. So each core
    gets a loop that yields to everything else."""
    loops = [] if IS_NATIVE else [
        subprocess.Popen(["taskset", "-c", str(core), "chrt", "-i", "0", "sh", "-c",
                          "while :; do :; done"]) for core in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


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
