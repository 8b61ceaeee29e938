"""Gains at the 99th percentile against really halving a function, and a real server's tail."""

import http.client
import os
import socket
import threading
import time

from bench import accuracy, truth
from bench.timing import FOLDER, TEXT, print_row
from harness import CAUSEXT, OUT, ROOT, compile_program, profile, start_detached, windows_path, wine

PROGRAM = FOLDER / "tails.exe"
SECONDS = 20
TRUTH_SECONDS = 1.5
REQUEST = ["--latency-of", "handle_request"]
# A name, what its units are, and its functions, of which the first is the tail's cause.
CASES = [("rare", REQUEST, "squeeze parse"), ("lock", REQUEST, "rebuild parse"),
         ("burst", ["--progress", "finished", "--latency-from", "queued"], "serve note"),
         ("job", ["--progress", "finished"], "autosave simulate")]


def bare_ms(name: str, halved: str) -> float:
    return float(wine(PROGRAM, name, env={**os.environ, "STOP": str(TRUTH_SECONDS),
                                          "HALVE": halved}).stdout)


def run_truth() -> None:
    for name, _, functions in CASES:
        truth.keep_pass(FOLDER / f"tail-{name}",
                        truth.compare(lambda change: bare_ms(name, change), functions.split()))


def run() -> None:
    accuracy.print_columns()
    outcomes, firsts = [], 0
    for name, units, functions in CASES:
        folder = FOLDER / f"tail-{name}"
        report = profile(folder / "traced", "--seed", 1, "--duration", SECONDS,
                         "--percentile", 99, *units, PROGRAM, name)
        outcomes += accuracy.judge(name, truth.read_truths(folder), report)
        firsts += report["functions"][0]["name"].endswith("!" + functions.split()[0])
    accuracy.summarise("99th percentile", outcomes)
    print_row(f"True cause first, of {len(CASES)}", firsts)


def fetch_pages(port: int, stop: threading.Event) -> None:
    """One page in fifty is large, and so is compressed."""
    server = http.client.HTTPConnection("127.0.0.1", port)
    for number in range(1 << 30):
        server.request("GET", "/small.txt" if number % 50 else "/large.txt",
                       headers={"Accept-Encoding": "gzip"})
        server.getresponse().read()
        if stop.wait(0.004):
            return


def run_web() -> None:
    folder = FOLDER / "web"
    starter = compile_program(ROOT / "tests/programs/starter.c", folder / "starter.exe")
    for name, size in (("small", 500), ("large", 1 << 19)):
        (folder / f"{name}.txt").write_bytes(TEXT.read_bytes()[:size])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    pid = start_detached(starter, f"{windows_path(OUT / 'programs/civetweb.exe')} {port} "
                         f"{SECONDS + 15}", folder / "log", cwd=folder)
    time.sleep(2)
    stop = threading.Event()
    client = threading.Thread(target=fetch_pages, args=(port, stop))
    client.start()
    try:
        result = wine(CAUSEXT, "--out", folder / "profile", "--pid", pid, "--latency-of",
                      "handle_request_stat_log", "--percentile", 99, "--duration", SECONDS)
        print(result.stdout, result.stderr)
        result.check_returncode()
    finally:
        stop.set()
        client.join()
