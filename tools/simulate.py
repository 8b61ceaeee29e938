"""Writes ledgers of imaginary programs, for tests and for timing the analysis."""

import random
from collections.abc import Sequence
from pathlib import Path


def quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(f"\\u{ord(c):04x}" if c < " " else c for c in escaped) + '"'


class Ledger:
    """A ledger with one module. Stack N is address N, called from `main` at address 0."""

    def __init__(self, method: str, functions: Sequence[str], addresses_each: int = 1,
                 command: str = "app.exe", machine: str = "bench") -> None:
        self.runs = 0
        self.lines = [
            'causext-ledger version=1 writer="simulated"',
            f'settings method={method} chosen_by="default" runs=0 samples=0 undisturbed=4 '
            "permutations=999 seed=1 speedup_percent=50 pause_min_us=0 pause_max_us=0 "
            'gap_min_us=0 gap_max_us=0 warmup_us=0 duration_us=0 prepare="" input="" '
            f"command={quote(command)}",
            f'machine name={quote(machine)} processor="x64" system="Windows" cores=8',
            'module id=0 name="app.exe" system=0 symbols=pdb pdb="app.pdb" path="app.exe"',
        ]
        self.stacks = 1 + len(functions) * addresses_each
        for i in range(self.stacks):
            index = (i - 1) // addresses_each
            start = 0x10000 * (index + 2)
            self.lines.append(
                f"address id={i} module=0 offset={start + 4 * ((i - 1) % addresses_each)} "
                f"start={start} end={start + 0x10000} "
                f'function={quote(functions[index] if i else "main")} file="app.c" line={i + 1}'
            )
        self.lines += [f"stack id={i} parent={0 if i else '-'} address={i}"
                       for i in range(self.stacks)]

    def add_run(self, kind: str, wall_us: int, looks: Sequence[Sequence[str]] = (),
                pauses: Sequence[tuple[int, int]] = ()) -> None:
        """Each look gives every thread's sample, such as `r5`. A pause is (stack, length)."""
        self.lines.append(f"run id={self.runs} kind={kind} block=- experiment=- "
                          "slice_us=5000 full_stacks=1")
        threads = len(looks[0]) if looks else 0
        self.lines += [f'thread id={i} process="app.exe" name=""' for i in range(threads)]
        for i, look in enumerate(looks):
            span_us = wall_us // len(looks)
            self.lines.append(f"look at_us={(i + 1) * span_us} span_us={span_us} "
                              + " ".join(f"{t}:{sample}" for t, sample in enumerate(look)))
        self.lines += [f"pause thread=0 stack={stack} at_us=0 drawn_us={us} measured_us={us}"
                       for stack, us in pauses]
        self.lines.append(
            f"end wall_us={wall_us} bonus_us=0 earned_us=0 "
            "dose_us=0 bonus_slices=0 cut_slices=0 full_holds=0 "
            "look_us=0 failed_samples=0 skipped_samples=0 stalls=0 exit_code=0 user_us=- "
            "kernel_us=- cycles=- page_faults=- peak_bytes=- read_bytes=- written_bytes=- "
            f"pauses={len(pauses)} looks={len(looks)}"
        )
        self.runs += 1

    def save(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        lines = [*self.lines, f"done runs={self.runs} ending=complete", ""]
        (folder / "ledger_locations.txt").write_text("\n".join(lines), encoding="utf-8")
        return folder


def large_ledger(method: str, functions: int, addresses_each: int, runs: int = 60) -> Ledger:
    """Four threads that between them visit every address, in runs of a second."""
    draw = random.Random(1)
    names = [f"module_{i % 97}::Class_{i}::method" for i in range(functions)]
    ledger = Ledger(method, names, addresses_each)
    stacks = draw.sample(range(1, ledger.stacks), ledger.stacks - 1)
    per_run = -(-len(stacks) // (4 * runs))
    kind = {"speedup": "survey", "pause": "paused", "sampling": "sampled"}[method]
    for run in range(runs):
        looks = [[f"r{stacks[(4 * (run * per_run + i) + t) % len(stacks)]}" for t in range(4)]
                 for i in range(per_run)]
        pauses = [(draw.choice(stacks), draw.randrange(10000, 50000)) for _ in range(30)]
        ledger.add_run(kind, draw.randrange(980000, 1020000), looks,
                       pauses if method == "pause" else ())
    return ledger
