"""The workloads, and their true gains, which are measured by really removing work."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.timing import FOLDER, TEXT, bare_seconds
from harness import OUT

ROUNDS = 10
SPINNERS = {"decoy", "spin_until", "meet"}  # they do no fixed work, so they are worth nothing
PLANTED = "planted_critical planted_slack"


@dataclass
class Workload:
    name: str
    command: list[object]
    functions: list[str]

    @property
    def folder(self) -> Path:
        return FOLDER / self.name

    @property
    def truths(self) -> dict[str, float]:
        stored: dict[str, float] = json.loads((self.folder / "truth.json").read_text())
        return stored


def of_program(program: str, functions: dict[str, str]) -> list[Workload]:
    return [Workload(name, [FOLDER / f"{program}.exe", name], names.split())
            for name, names in functions.items()]


SETS = {
    "Fine": [
        *of_program("fine", {
            "locks": "refresh_cache parse_request", "barrier": "heavy light meet",
            "timer-60hz": "frame_work", "capped": "load_level frame_work",
            "game": "render simulate present audio_mix", "jobs": "animate collide submit",
            "small-queue": "produce consume", "request": "prepare answer",
            "polling": "compute prepare report"}),
        *of_program("workloads", {"handoff": "ping pong", "fine-forkjoin": "long_leg short_leg"}),
        *of_program("kinds", {"readers": "think query commit", "stream": "fetch crunch store",
                              "batches": "dispatch handle"}),
        *of_program("apps", {
            "waves": "plan_wave big_task small_task", "double-buffer": "fill drain",
            "shards": "hash_key hot_shard cold_shard", "proxy": "compose route backend audit"}),
        Workload("xz", [OUT / "programs/xz_planted.exe", "-kf", "-T2", "-4", "--block-size=1MiB",
                        TEXT], PLANTED.split()),
        Workload("zstd", [OUT / "programs/zstd_planted.exe", "-qf", "-T2", "-B1M", "-15", TEXT],
                 PLANTED.split())],
    "Coarse": [
        *of_program("workloads", {
            "serial": "parse transform emit", "forkjoin": "setup long_leg short_leg",
            "balanced": "setup left_leg right_leg", "queue": "produce consume",
            "lock": "locked unlocked", "sleep": "poll_device respond decoy", "timer": "decoy",
            "crowd": "heavy light merge", "children": "long_leg short_leg merge",
            "many": "a0 a1 a10 b0 b3"}),
        *of_program("others", {
            "pipeline": "decode filter encode", "pool": "scan compile optimise assemble",
            "seesaw": "even_half odd_half reduce", "background": "serve flush",
            "pipe": "generate digest", "mixed": "lookup update prefetch",
            "spinning": "simulate draw present spin_until"}),
        *of_program("kinds", {"logger": "tick write_log", "mutex": "relax exchange",
                              "build": "lex link_up"}),
        *of_program("apps", {"ticks": "warm_up on_tick shut_down",
                             "halves": "split deep_leaf shallow_leaf combine"})],
    "Last": of_program("last", {
        "scene": "cull skin gather", "journal": "execute append", "ring": "decode show",
        "oracle": "ask solve", "physics": "collide integrate stream_in"}),
}


def compare(time: Callable[[str], float], changes: list[str]) -> dict[str, float]:
    """The points of time that each change saves, from interleaved runs. A machine's noise only adds
    time, so each counts with the mean of its faster half."""
    times: dict[str, list[float]] = {change: [] for change in ["", *changes]}
    for _ in range(ROUNDS):
        for change in times:
            times[change].append(time(change))
    best = {change: statistics.mean(sorted(values)[: ROUNDS // 2])
            for change, values in times.items()}
    # Less work cannot take longer: a negative gain is noise.
    return {change: max(0.0, 100 * (1 - best[change] / best[""])) for change in changes}


def measure_gains(command: list[object], changes: list[str]) -> dict[str, float]:
    return compare(lambda change: bare_seconds(command, change), changes)


def measure(workload: Workload) -> None:
    gains = measure_gains(workload.command, [f for f in workload.functions if f not in SPINNERS])
    workload.folder.mkdir(exist_ok=True)
    (workload.folder / "truth.json").write_text(
        json.dumps({function: gains.get(function, 0.0) for function in workload.functions}))


def run() -> None:
    for workloads in SETS.values():
        for workload in workloads:
            measure(workload)
