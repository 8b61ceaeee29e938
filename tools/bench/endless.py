"""Programs that never end: gains in time per unit or in latency, and attaching under kills."""

import os
import random
import statistics
from dataclasses import dataclass
from pathlib import Path

import wide
from bench import accuracy, truth
from bench.timing import FOLDER, TEXT, print_head, print_row
from harness import OUT, profile, wine
from service import Service, build_service

SECONDS = 20
TRUTH_SECONDS = 1.5
KILLS = 100
ZSTD: list[object] = [OUT / "programs/zstd_planted.exe", "-qf", "-T2", "-B512K", "-3"]
GAME, SERVER = "render simulate present audio_mix", "look_up parse format"


@dataclass
class Case:
    name: str
    point: str
    begin: str  # where its latency starts, if that is what counts
    functions: str
    cores: int = 0  # that are pretended

    @property
    def folder(self) -> Path:
        return FOLDER / f"endless-{self.name}"

    @property
    def command(self) -> list[object]:
        return [wide.FOLDER / "serving.exe" if self.cores else FOLDER / "servers.exe", self.name]


CASES = [Case("uncapped", "end_frame", "", GAME), Case("capped", "end_frame", "begin_frame", GAME),
         Case("waiting", "reply_sent", "", SERVER),
         *(Case(name, "reply_sent", "request_read", SERVER) for name in ("scheduled", "queued")),
         *(Case(name, "reply_sent", "request_read", SERVER, 16) for name in ("light", "heavy"))]


def bare(case: Case, halved: str) -> tuple[float, float]:
    """Milliseconds per unit, and of latency, as the program itself counts them."""
    words = wine(*case.command, env={**os.environ, "STOP": str(TRUTH_SECONDS),
                                     "HALVE": halved}).stdout.split()
    return float(words[0]), float(words[1])


def measure_truth(case: Case) -> None:
    with wide.machine(case.cores):
        truth.keep_pass(case.folder, truth.compare(
            lambda change: bare(case, change)[bool(case.begin)], case.functions.split()))


def run_truth() -> None:
    for case in CASES:
        measure_truth(case)
    truth.keep_pass(FOLDER / "endless-zstd",
                    truth.measure_gains(ZSTD + [TEXT] * 3, truth.PLANTED.split()))


def judge_zstd() -> list[accuracy.Outcome]:
    folder = FOLDER / "endless-zstd"
    report = profile(folder / "traced", "--seed", 1, "--duration", SECONDS, "--progress",
                     "planted_critical", *ZSTD, *[TEXT.name] * 200, cwd=FOLDER)
    return accuracy.judge("zstd, file after file", truth.read_truths(folder), report)


def judge(case: Case) -> tuple[list[accuracy.Outcome], float]:
    """Also returns the unpaused rate over that of the bare runs just before and after."""
    truths = truth.read_truths(case.folder)
    with wide.machine(case.cores):
        bare_ms = [bare(case, "")[0] for _ in range(2)]
        report = profile(case.folder / "traced", "--seed", 1, "--duration", SECONDS, "--progress",
                         case.point, *(["--latency-from", case.begin] if case.begin else []),
                         *case.command)
        bare_ms += [bare(case, "")[0] for _ in range(2)]
    return (accuracy.judge(case.name + (", latency" if case.begin else ""), truths, report),
            report["throughput"]["calls_per_second"] * statistics.median(bare_ms) / 1000)


def run() -> None:
    accuracy.print_columns()
    results = [judge(case) for case in CASES]
    accuracy.summarise("Endless", [o for outcomes, _ in results for o in outcomes] + judge_zstd())
    print_row("Unpaused rate / bare rate, in the table's order",
              ", ".join(f"{rate:.3f}" for _, rate in results))


def run_kills() -> None:
    folder = FOLDER / "kills"
    service = Service(build_service(folder), folder)
    draw = random.Random(1)
    try:
        survived = sum(service.survives_a_kill(draw) for _ in range(KILLS))
    finally:
        service.stop()
    print_head("Kills of an attached causext", "Process alive, running and unpatched")
    print_row(KILLS, survived)
