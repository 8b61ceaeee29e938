"""Driving tests/programs/service.c, for the tests and the benchmark of attaching."""

import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from harness import CAUSEXT, ROOT, compile_program, start, start_detached, windows_path


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


def build_service(folder: Path) -> Path:
    compile_program(ROOT / "tests/programs/starter.c", folder / "starter.exe")
    return compile_program(ROOT / "tests/programs/service.c", folder / "service.exe")


class Service:
    def __init__(self, program: Path, folder: Path, prefix: str = "", suffix: str = "") -> None:
        self.folder = folder
        (folder / "stop.txt").unlink(missing_ok=True)
        self.pid = start_detached(program.with_name("starter.exe"),
                                  prefix + windows_path(program) + suffix, folder / "service.log",
                                  cwd=folder)
        self.ask()

    def ask(self) -> str:
        answer = self.folder / "answer.txt"
        answer.unlink(missing_ok=True)
        (self.folder / "ask.txt").touch()
        wait_for(answer.exists)
        return answer.read_text()

    def attach(self, *options: object) -> "subprocess.Popen[str]":
        """Returns once causext has announced the attach."""
        process = start(CAUSEXT, "--pid", self.pid, *options, cwd=self.folder,
                        stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        assert process.stdout and any(line.startswith("Attaching") for line in process.stdout)
        return process

    def survives_a_kill(self, draw: random.Random) -> bool:
        """Half of the kills fall early, while the process is being patched."""
        process = self.attach("--progress", "reply_sent", "--latency-from", "request_read",
                              "--duration", 1)
        time.sleep(draw.uniform(0, draw.choice([0.08, 1.1])))
        process.kill()
        process.wait()
        if process.stdout:
            process.stdout.close()
        return any(self.ask() == "alive unchanged" for _ in range(100))

    def stop(self) -> None:
        (self.folder / "stop.txt").touch()
