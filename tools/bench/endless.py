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
ZSTD: list[object] = [OUT / "programs/zstd_planted.exe", "-qf", "-T2", "-B512K", "-3"]
GAME, SERVER = "render simulate present audio_mix", "look_up parse format"
# A name, its progress point, where its latency starts if that is what counts, and its functions.
CASES = [("uncapped", "end_frame", "", GAME), ("capped", "end_frame", "begin_frame", GAME),
         ("waiting", "reply_sent", "", SERVER), ("scheduled", "reply_sent", "request_read", SERVER),
         ("queued", "reply_sent", "request_read", SERVER)]


def bare(name: str, halved: str) -> tuple[float, float]:
    """Milliseconds per unit, and of latency, as the program itself counts them."""
    words = wine(SERVERS, name, env={**os.environ, "STOP": str(TRUTH_SECONDS),
                                     "HALVE": halved}).stdout.split()
    return float(words[0]), float(words[1])


def run_truth() -> None:
    for name, _, begin, functions in CASES:
        truth.keep_pass(FOLDER / f"endless-{name}", truth.compare(
            lambda change: bare(name, change)[bool(begin)], functions.split()))
    truth.keep_pass(FOLDER / "endless-zstd",
                    truth.measure_gains(ZSTD + [TEXT] * 3, truth.PLANTED.split()))


def judge_zstd() -> list[accuracy.Outcome]:
    folder = FOLDER / "endless-zstd"
    report = profile(folder / "traced", "--seed", 1, "--duration", SECONDS, "--progress",
                     "planted_critical", *ZSTD, *[TEXT.name] * 200, cwd=FOLDER)
    return accuracy.judge("zstd, file after file", truth.read_truths(folder), report)


def judge(name: str, point: str, begin: str) -> tuple[list[accuracy.Outcome], float]:
    """Also returns the unpaused rate over that of the bare runs just before and after."""
    folder = FOLDER / f"endless-{name}"
    bare_ms = [bare(name, "")[0] for _ in range(2)]
    report = profile(folder / "traced", "--seed", 1, "--duration", SECONDS, "--progress", point,
                     *(["--latency-from", begin] if begin else []), SERVERS, name)
    bare_ms += [bare(name, "")[0] for _ in range(2)]
    title = name + (", latency" if begin else "")
    return (accuracy.judge(title, truth.read_truths(folder), report),
            report["throughput"]["calls_per_second"] * statistics.median(bare_ms) / 1000)


def run() -> None:
    accuracy.print_columns()
    results = [judge(*case[:3]) for case in CASES]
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
