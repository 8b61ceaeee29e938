"""Programs that never end: gains in time per unit or in latency, and attaching under kills."""

import os
import random
import statistics

from bench import accuracy
from bench.timing import FOLDER, TEXT, bare_seconds, print_head, print_row
from harness import OUT, profile, wine
from service import Service, build_service

SERVERS = FOLDER / "servers.exe"
SECONDS = 20
TRUTH_SECONDS, TRUTH_ROUNDS = 2, 3
KILLS = 500
GAME, SERVER = "render simulate present audio_mix", "look_up parse format"
# A name, its progress point, where its latency starts if that is what counts, and its functions.
CASES = [("uncapped", "end_frame", "", GAME), ("capped", "end_frame", "begin_frame", GAME),
         ("waiting", "reply_sent", "", SERVER), ("scheduled", "reply_sent", "request_read", SERVER)]


def bare(name: str, halved: str) -> tuple[float, float]:
    """Milliseconds per unit, and of latency, as the program itself counts them."""
    words = wine(SERVERS, name, env={**os.environ, "STOP": str(TRUTH_SECONDS),
                                     "HALVE": halved}).stdout.split()
    return float(words[0]), float(words[1])


def gains(times: dict[str, float]) -> dict[str, float]:
    return {name: max(0.0, 100 * (1 - value / times[""])) for name, value in times.items() if name}


def judge_zstd() -> list[accuracy.Outcome]:
    command: list[object] = [OUT / "programs/zstd_planted.exe", "-qf", "-T2", "-B512K", "-3"]
    changes = ["", "planted_critical", "planted_slack"]
    rounds = [[bare_seconds(command + [TEXT] * 3, c) for c in changes] for _ in range(TRUTH_ROUNDS)]
    truths = gains(dict(zip(changes, map(statistics.median, zip(*rounds)))))
    report = profile(FOLDER / "zstd-loop", "--seed", 1, "--duration", SECONDS, "--progress",
                     "planted_critical", *command, *[TEXT.name] * 200, cwd=FOLDER)
    return accuracy.judge("zstd, file after file", truths, report)


def run() -> None:
    accuracy.print_columns()
    outcomes, rates = [], []
    for name, point, begin, functions in CASES:
        changes = ["", *functions.split()]
        rounds = [[bare(name, change) for change in changes] for _ in range(TRUTH_ROUNDS)]
        truths = gains({change: statistics.median(result[bool(begin)] for result in results)
                        for change, results in zip(changes, zip(*rounds))})
        report = profile(FOLDER / name, "--seed", 1, "--duration", SECONDS, "--progress", point,
                         *(["--latency-from", begin] if begin else []), SERVERS, name)
        outcomes += accuracy.judge(name + (", latency" if begin else ""), truths, report)
        bare_ms = statistics.median(results[0][0] for results in rounds)
        rates.append(f"{report['throughput']['calls_per_second'] * bare_ms / 1000:.3f}")
    accuracy.summarise("Endless", outcomes + judge_zstd())
    print_row("Unpaused rate / bare rate, in the table's order", ", ".join(rates))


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
