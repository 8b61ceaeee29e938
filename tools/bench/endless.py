"""Programs that never end: gains in time per unit or in latency, and attaching under kills."""

import os
import random
import statistics

from bench import accuracy, truth
from bench.timing import FOLDER, TEXT, print_head, print_row
from harness import OUT, profile, wine
from service import Service, build_service

SERVERS = FOLDER / "servers.exe"
SECONDS = 20
TRUTH_SECONDS = 1.5
KILLS = 100
GAME, SERVER = "render simulate present audio_mix", "look_up parse format"
# A name, its progress point, where its latency starts if that is what counts, and its functions.
CASES = [("uncapped", "end_frame", "", GAME), ("capped", "end_frame", "begin_frame", GAME),
         ("waiting", "reply_sent", "", SERVER), ("scheduled", "reply_sent", "request_read", SERVER)]


def bare(name: str, halved: str) -> tuple[float, float]:
    """Milliseconds per unit, and of latency, as the program itself counts them."""
    words = wine(SERVERS, name, env={**os.environ, "STOP": str(TRUTH_SECONDS),
                                     "HALVE": halved}).stdout.split()
    return float(words[0]), float(words[1])


def judge_zstd() -> list[accuracy.Outcome]:
    command: list[object] = [OUT / "programs/zstd_planted.exe", "-qf", "-T2", "-B512K", "-3"]
    truths = truth.measure_gains(command + [TEXT] * 3, truth.PLANTED.split())
    report = profile(FOLDER / "zstd-loop", "--seed", 1, "--duration", SECONDS, "--progress",
                     "planted_critical", *command, *[TEXT.name] * 200, cwd=FOLDER)
    return accuracy.judge("zstd, file after file", truths, report)


def judge(name: str, point: str, begin: str,
          functions: str) -> tuple[list[accuracy.Outcome], float]:
    """Also returns the unpaused rate over that of the bare runs just before and after."""
    truths = truth.compare(lambda change: bare(name, change)[bool(begin)], functions.split())
    bare_ms = [bare(name, "")[0] for _ in range(2)]
    report = profile(FOLDER / name, "--seed", 1, "--duration", SECONDS, "--progress", point,
                     *(["--latency-from", begin] if begin else []), SERVERS, name)
    bare_ms += [bare(name, "")[0] for _ in range(2)]
    return (accuracy.judge(name + (", latency" if begin else ""), truths, report),
            report["throughput"]["calls_per_second"] * statistics.median(bare_ms) / 1000)


def run() -> None:
    accuracy.print_columns()
    results = [judge(*case) for case in CASES]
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
