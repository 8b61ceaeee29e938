"""The workloads, and their true gains, which are measured by really removing work."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import wide
from bench.timing import (FILM, FOLDER, GREY, HOSTS, JAVA, PICTURE, PROGRAMS, SCRIPT, TEXT,
                          bare_seconds)
from harness import FETCHED, IS_NATIVE

ROUNDS = 6
STEADY_ROUNDS = 4  # for work that only waits out a clock
SPINNERS = {"decoy", "spin_until", "meet"}  # they do no fixed work, so they are worth nothing
PLANTED = "planted_critical planted_slack"


@dataclass
class Workload:
    name: str
    command: list[object]
    functions: list[str]
    cores: int = 0  # that are pretended, for work that needs none
    is_focused: bool = False  # its one "function" is a --focus
    halved: list[object] | None = None  # the command with that halved, if it is another

    @property
    def folder(self) -> Path:
        return FOLDER / self.name

    @property
    def truths(self) -> dict[str, float]:
        return read_truths(self.folder)


def read_passes(folder: Path) -> list[dict[str, float]]:
    path = folder / "truth.json"
    return list(json.loads(path.read_text())) if path.exists() else []


def read_truths(folder: Path) -> dict[str, float]:
    """Of the functions that the last pass has."""
    passes = read_passes(folder)
    if not passes:
        raise SystemExit(f"{folder.name} has no truth yet: run the part that ends in `truth` first")
    return {function: statistics.median(gains[function] for gains in passes if function in gains)
            for function in passes[-1]}


def keep_pass(folder: Path, gains: dict[str, float]) -> None:
    """A truth does not depend on causext, so each pass is kept, and it is their median."""
    folder.mkdir(exist_ok=True)
    (folder / "truth.json").write_text(json.dumps([*read_passes(folder), gains]))


def of_program(program: str, functions: dict[str, str]) -> list[Workload]:
    return [Workload(name, [FOLDER / f"{program}.exe", name], names.split())
            for name, names in functions.items()]


def planted(name: str, *arguments: object, functions: str = PLANTED) -> Workload:
    return Workload(name, [PROGRAMS / f"{name}_planted.exe", *arguments], functions.split())


def focused(name: str, focus: str, *command: object) -> Workload:
    return Workload(name, list(command), [focus], is_focused=True)


# A program, a workload of it, its functions, and the work and the serial part of a round, in ms.
SCHEDULERS = [
    ("pools", "counted", "large small", 516, 5),
    ("pools", "one-long", "large small serial", 516, 16),
    ("pools", "frame", "large small serial", 144, 6), ("pools", "build", "large small", 1273, 36),
    ("pools", "reader", "small serial", 350, 30), ("pools", "lock", "small locked", 410, 30),
    ("libraries", "asio", "large small", 528, 8), ("libraries", "static", "large small", 256, 18),
    ("libraries", "dynamic", "large small", 332, 10), ("stealing", "rayon", "large small", 550, 10),
    ("goroutines", "tasks", "large small", 424, 10),
    ("goroutines", "mutex", "small locked", 384, 40),
    ("decisions", "flush", "compose flush", 0, 30), ("decisions", "race", "search derive", 0, 60),
    ("decisions", "graph", "chain side", 0, 30), ("decisions", "tail", "small finish", 0, 50),
    ("decisions", "futex", "small locked", 410, 30)]


def on_cores(cores: int, rows: list[tuple[str, str, str, int, int]]) -> list[Workload]:
    """Each gets as many rounds as make about a second."""
    return [Workload(f"{name}-{cores}", [wide.FOLDER / f"{program}.exe", name,
                                         round(900 / (work_ms / cores + serial_ms))],
                     functions.split(), cores)
            for program, name, functions, work_ms, serial_ms in rows]


PYTHON: list[object] = [FETCHED / "python-3.14/python.exe", "-I", "-S"]
NODE = FETCHED / "nodejs/node.exe"
DOTNET = FETCHED / "dotnet-10/dotnet/dotnet.exe"
NINJA: list[object] = [PROGRAMS / "ninja.exe", "-j2", "-C", FOLDER, "-f"]
THIRD_PARTY = [
    planted("xz", "-kf", "-T2", "-4", "--block-size=1MiB", TEXT),
    planted("zstd", "-qf", "-T2", "-B1M", "-15", TEXT),
    planted("cwebp", "-quiet", "-mt", "-alpha_method", 0, PICTURE, "-o", FOLDER / "picture.webp"),
    planted("gofmt", "-l", FETCHED / "go-nocgo/go/src/net/http"),
    planted("lua", SCRIPT, functions="planted_critical"),
    planted("minigzip", "-c", "-9", TEXT, functions="planted_critical"),
    planted("x264", "--quiet", "--threads", 2, "--preset", "fast", "-o", "NUL", FILM),
    planted("vpxenc", "-q", "--ivf", "--good", "--cpu-used=5", "-p", 1, "--threads=2",
            "-o", FOLDER / "film.ivf", FILM),
    planted("opj_compress", "-threads", 2, "-i", GREY, "-o", FOLDER / "picture.j2k"),
    planted("zpaq", "add", "", FOLDER / "whole.txt", "-method", 30, "-threads", 2),
    planted("bzip2", "-qkf", "-4", FOLDER / "whole.txt", functions="planted_critical"),
    planted("brotli", "-kf", "-q", 9, FOLDER / "whole.txt", functions="planted_critical"),
    Workload("ninja-xz", [*NINJA, "whole.ninja"], ["liblzma.dll"], is_focused=True,
             halved=[*NINJA, "half.ninja"]),
    Workload("ninja-steps", [*NINJA, "steps.ninja"], ["planted_critical"]),
    focused("python", "python314.dll", *PYTHON, HOSTS / "interpreter_lock.py"),
    focused("java-pool", "zip.dll", JAVA / "java.exe", "-cp", FOLDER, "Packing"),
    focused("node-pool", "PKCS5_PBKDF2_HMAC+", NODE, HOSTS / "keys.js"),
    focused("pool-long", "liblzma.dll", *PYTHON, HOSTS / "pool.py"),
    focused("pool-short", "libbz2.dll", *PYTHON, HOSTS / "pool.py")]

PYTHON_JOBS: list[object] = [*PYTHON, HOSTS / "python_jobs.py"]
DOTNET_JOBS: list[object] = [DOTNET, FOLDER / "jobs.dll"]

SETS = {
    "Python": [Workload(f"python-{name}", [*PYTHON_JOBS, name], functions.split())
               for name, functions in (("threads", "parse tally"), ("extension", "pack parse"),
                                       ("processes", "parse tally"))],
    ".NET": [Workload("parallel", [*DOTNET_JOBS, "parallel"], ["Shade", "Merge"]),
             Workload("channels", [*DOTNET_JOBS, "channels"], ["Produce", "Consume"])],
    "Fine": [
        *of_program("fine", {
            "locks": "refresh_cache parse_request", "barrier": "heavy light meet",
            "timer-60hz": "frame_work", "capped": "load_level frame_work",
            "game": "render simulate present audio_mix", "jobs": "animate collide submit",
            "small-queue": "produce consume", "request": "prepare answer",
            "polling": "compute prepare report"}),
        *of_program("workloads", {"handoff": "ping pong", "fine-forkjoin": "long_leg short_leg"})],
    "Coarse": [
        *of_program("workloads", {
            "serial": "parse transform emit", "forkjoin": "setup long_leg short_leg",
            "balanced": "setup left_leg right_leg", "queue": "produce consume",
            "lock": "locked unlocked", "sleep": "poll_device respond decoy", "timer": "decoy",
            "crowd": "heavy light merge", "children": "long_leg short_leg merge",
            "many": "a0 a1 a10 b0 b3"}),
        *of_program("kinds", {"piped": "pack", "helper": "solve"})],
    "Assorted": [
        *of_program("kinds", {"readers": "think query commit", "stream": "fetch crunch store",
                              "batches": "dispatch handle"}),
        *of_program("apps", {
            "waves": "plan_wave big_task small_task", "double-buffer": "fill drain",
            "shards": "hash_key hot_shard cold_shard", "proxy": "compose route backend audit"}),
        *of_program("others", {
            "pipeline": "decode filter encode", "pool": "scan compile optimise assemble",
            "seesaw": "even_half odd_half reduce", "background": "serve flush",
            "pipe": "generate digest", "mixed": "lookup update prefetch",
            "spinning": "simulate draw present spin_until"}),
        *of_program("kinds", {"logger": "tick write_log", "mutex": "relax exchange",
                              "build": "lex link_up"}),
        *of_program("apps", {"ticks": "warm_up on_tick shut_down",
                             "halves": "split deep_leaf shallow_leaf combine"})],
    "Scenes": of_program("scenes", {
        "scene": "cull skin gather", "journal": "execute append", "ring": "decode show",
        "oracle": "ask solve", "physics": "collide integrate stream_in"}),
    "Third-party": THIRD_PARTY,
    **{f"{cores} cores": on_cores(cores, SCHEDULERS) for cores in (4, 16)},
    "8 cores": [Workload(name, [wide.FOLDER / "media.exe", name, rounds], functions.split(), 8)
                for name, functions, rounds in (
                    ("tiles", "fetch shade merge", 14), ("tree", "fetch merge", 14),
                    ("video", "fetch encode mux", 14))],
    "Fresh": [
        focused("store-pack", "zlib.dll", *PYTHON, HOSTS / "store.py"),
        focused("store-index", "sqlite3.dll", *PYTHON, HOSTS / "store.py"),
        focused("pages", "deflate+", NODE, HOSTS / "pages.js"),
        focused("archive", "System.IO.Compression.Native.dll", DOTNET, FOLDER / "archive.dll")],
}
if IS_NATIVE:
    SETS = {title: SETS[title] for title in ("Fine", "Coarse", "Assorted", "Scenes")}


def compare(time: Callable[[str], float], changes: list[str],
            rounds: int = ROUNDS) -> dict[str, float]:
    """The points of time that each change saves, from interleaved runs. A machine's noise only adds
    time, so each counts with the mean of its faster half."""
    times: dict[str, list[float]] = {change: [] for change in ["", *changes]}
    for _ in range(rounds):
        for change in times:
            times[change].append(time(change))
    best = {change: statistics.mean(sorted(values)[: rounds // 2])
            for change, values in times.items()}
    # Less work cannot take longer: a negative gain is noise.
    return {change: max(0.0, 100 * (1 - best[change] / best[""])) for change in changes}


def measure_gains(command: list[object], changes: list[str],
                  rounds: int = ROUNDS) -> dict[str, float]:
    return compare(lambda change: bare_seconds(command, change), changes, rounds)


def measure(workload: Workload) -> None:
    gains = compare(lambda change: bare_seconds(change and workload.halved or workload.command,
                                                change),
                    [function for function in workload.functions if function not in SPINNERS],
                    STEADY_ROUNDS if workload.cores else ROUNDS)
    keep_pass(workload.folder,
              {function: gains.get(function, 0.0) for function in workload.functions})


def run(sets: list[str]) -> None:
    for title in sets:
        with wide.machine(SETS[title][0].cores):
            for workload in SETS[title]:
                measure(workload)
