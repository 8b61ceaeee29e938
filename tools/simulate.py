"""Writes ledgers of imaginary programs, for tests and for timing the analysis."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(f"\\u{ord(c):04x}" if c < " " else c for c in escaped) + '"'


class Ledger:
    """A ledger with one module. Stack N is address N, called from `main` at address 0."""

    def __init__(self, method: str, functions: Sequence[str], addresses_each: int = 1,
                 command: str = "app.exe", machine: str = "bench", version: int = 1,
                 progress: str = "", latency_from: str = "", spins: str = "",
                 cores: int = 8, against: str = "", percentile: float = 0,
                 lesser_cores: int = 0, allocations: bool = False) -> None:
        self.runs = 0
        self.commands: list[str] = []
        self.version = version
        self.lines = [
            f'causext-ledger version={version} writer="simulated"',
            f'settings method={method} chosen_by="default" runs={40 if against else 0} '
            "samples=0 undisturbed=4 "
            "permutations=999 seed=1 speedup_percent=50 pause_min_us=0 pause_max_us=0 "
            'gap_min_us=0 gap_max_us=0 warmup_us=0 duration_us=0 prepare="" input="" '
            f"command={quote(command)}" + self.since_2(
                ' ignore_failure=0 trace=1 symbols="" dbghelp="" pid=0 '
                f"progress={quote(progress)} latency_from={quote(latency_from)}")
            + self.since_3(f" against={quote(against)} threshold_ppm=2000000 "
                           f"percentile_ppm={round(1e6 * percentile)} "
                           f"allocations={int(allocations)}") + self.since_4(
                " trials=- timeout_us=0") + self.since_5(' until=exit until_text=""'),
            f'machine name={quote(machine)} processor="x64" system="Windows" cores={cores}'
            + self.since_3(f" lesser_cores={lesser_cores}"),
            f'module id=0 name="app.exe" system=0 symbols=pdb{self.since_2(" maker=other")} '
            'pdb="app.pdb" path="app.exe"',
        ]
        self.stacks = 1 + len(functions) * addresses_each
        for i in range(self.stacks):
            index = (i - 1) // addresses_each
            start = 0x10000 * (index + 2)
            name = functions[index] if i else "main"
            spin = (self.since_2(f" spin={int(name == spins)}")
                    + self.since_3(" role=program fixed=0"))
            self.lines.append(
                f"address id={i} module=0 offset={start + 4 * ((i - 1) % addresses_each)} "
                f"start={start} end={start + 0x10000}{spin} "
                f'function={quote(name)} file="app.c" line={i + 1}' + self.since_3(" declared=0")
            )
        self.lines += [f"stack id={i} parent={0 if i else '-'} address={i}"
                       for i in range(self.stacks)]

    def since_2(self, fields: str) -> str:
        return fields if self.version >= 2 else ""

    def since_3(self, fields: str) -> str:
        return fields if self.version >= 3 else ""

    def since_4(self, fields: str) -> str:
        return fields if self.version >= 4 else ""

    def since_5(self, fields: str) -> str:
        return fields if self.version >= 5 else ""

    def add_system_call(self, function: str) -> int:
        """The one function of Windows, which `main` calls. Returns its stack."""
        self.lines += [
            'module id=1 name="kernelbase.dll" system=1 symbols=none maker=other pdb="" path=""',
            f"address id={self.stacks} module=1 offset=4 start=0 end=16 spin=0 role=program "
            f'fixed=0 function={quote(function)} file="" line=0 declared=0',
            f"stack id={self.stacks} parent=0 address={self.stacks}"]
        self.stacks += 1
        return self.stacks - 1

    def add_trial(self, name: str, *members: str) -> int:
        """A function, or a group of them, for trials to spare. Returns its experiment."""
        return self.add_experiment("trial", name if members else "app.exe!" + name, members)

    def add_slowed(self, wall_ms: float, experiment: int | str = "-", saved_ms: float = 0,
                   unslowed_ms: float = 0, overran: bool = False) -> None:
        """A control or a trial, in which slowed work takes twice as long."""
        self.add_run("control" if experiment == "-" else "trial", round(1000 * wall_ms),
                     experiment=experiment,
                     slowing=(round(1000 * saved_ms), round(1000 * unslowed_ms), int(overran)))

    def add_check(self, *members: str) -> int:
        """A group of functions for planted runs to pause. Returns its experiment."""
        return self.add_experiment("check", "check of " + members[0], members)

    def add_experiment(self, kind: str, name: str, members: Sequence[str]) -> int:
        number = sum(line.startswith("experiment ") for line in self.lines)
        self.lines.append(f"experiment id={number} kind={kind} name={quote(name)}")
        self.lines += [f"member name={quote('app.exe!' + name)}" for name in members]
        return number

    def add_run(self, kind: str, wall_us: int, looks: Sequence[Sequence[str]] = (),
                pauses: Sequence[tuple[int, int]] = (), events: Sequence[tuple[Any, ...]] = (),
                exit_code: int = 0, experiment: int | str = "-",
                counts: tuple[int, int] | None = None, pair: int | str = "-",
                records: Sequence[str] = (), slowing: tuple[int, int, int] = (0, 0, 0),
                open_us: int = 0, commands: Sequence[str] = (), look_us: int = 0) -> None:
        """Each look gives every thread's sample, such as `r5`. A pause is (stack, length). An event
        is (kind, at_ns), and as far as needed its length, thread, object, value, stack, result.
        `counts` are all the units that had begun and ended before a window. `records` are
        further lines. With `commands`, each thread is a process that has one of them."""
        begun, ended = counts or (0, 0)
        for line in commands:
            if line not in self.commands:
                self.lines.append(f"command id={len(self.commands)} text={quote(line)}")
                self.commands.append(line)
        self.lines.append(f"run id={self.runs} kind={kind} block={pair} experiment={experiment} "
                          "slice_us=5000 full_stacks=1" + self.since_3(
                              f" start_us={1000000 * self.runs} begun={begun} ended={ended} "
                              f"counts_all={int(bool(counts))}")
                          + self.since_4(" base_percent=100"))
        threads = len(looks[0]) if looks else max(
            (1 + (event[3] if len(event) > 3 else 0) for event in events), default=0)
        self.lines += [f'thread id={i} process="{line.split()[0]}.exe" name="" serial={i + 1} '
                       f"command={self.commands.index(line)}" for i, line in enumerate(commands)]
        self.lines += [f'thread id={i} process="app.exe" name=""'
                       + self.since_5(" serial=1 command=-") for i in range(len(commands), threads)]
        for i, look in enumerate(looks):
            span_us = wall_us // len(looks)
            self.lines.append(f"look at_us={(i + 1) * span_us} span_us={span_us} "
                              + " ".join(f"{t}:{sample}" for t, sample in enumerate(look)))
        self.lines += [f"pause thread=0 stack={stack} at_us=0 drawn_us={us} measured_us={us}"
                       for stack, us in pauses]
        self.lines += records
        last_ns = 0
        for event in sorted(events, key=lambda event: int(event[1])):
            fields: list[Any] = [*event, *[0, 0, "-", 0, "-", 0][len(event) - 2:]]
            kind, at_ns, length, thread, thing, value, stack, result = fields
            self.lines.append(f"event {kind} {thread} {at_ns - last_ns} {length} {result} "
                              f"{thing} {value} {stack}")
            last_ns = at_ns
        collections = sum(line.startswith("collection ") for line in records)
        self.lines.append(
            f"end wall_us={wall_us} bonus_us=0 earned_us=0 "
            "dose_us=0 bonus_slices=0 cut_slices=0 full_holds=0 "
            f"look_us={look_us} failed_samples=0 skipped_samples=0 stalls=0 "
            f"exit_code={exit_code} user_us=- "
            "kernel_us=- cycles=- page_faults=- peak_bytes=- read_bytes=- written_bytes=- "
            + self.since_4("saved_us={} unslowed_us={} overran={} ".format(*slowing)
                           + f"open_us={open_us} tolls=0 collections={collections} notes=0 ")
            + self.since_2(f"events={len(events)} ") + f"pauses={len(pauses)} looks={len(looks)}"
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


def recorded_ledger(events_in_all: int, runs: int = 4) -> Ledger:
    """Two threads that hand off by events every 100 us, through twenty functions."""
    draw = random.Random(1)
    ledger = Ledger("speedup", [f"stage_{i}" for i in range(24)], version=2)
    for _ in range(runs):
        events: list[tuple[Any, ...]] = []
        looks = []
        turns = events_in_all // runs // 2
        for turn in range(turns):
            thread, at_ns = turn % 2, 100000 * turn
            if turn % 41 == 0:
                stack = 1 + 10 * thread + draw.randrange(10)
                events.append(("sample", at_ns + 50000, 0, thread, "-", 0, stack))
                looks.append([f"r{stack}" if t == thread else f"b{23 + t}" for t in range(2)])
            events.append(("set", at_ns + 99000, 500, thread, 1 - thread, 0, 21 + thread))
            if turn < turns - 2:
                events.append(("wait", at_ns + 99500, 100500, thread, thread, 0, 23 + thread))
        events += [("wait", 0, 100000, 1, 1, 0, 24), ("quit", 100000 * turns, 0, 1 - turns % 2)]
        ledger.add_run("traced", 100 * turns, looks, events=events)
    return ledger


def wide_ledger(events_in_all: int, runs: int = 4, workers: int = 63) -> Ledger:
    """A port whose workers take tasks of 1 ms, in ten functions, as the first thread posts them."""
    draw = random.Random(1)
    ledger = Ledger("speedup", [f"task_{i}" for i in range(12)], version=3, cores=workers + 1)
    for _ in range(runs):
        events: list[tuple[Any, ...]] = []
        waves = events_in_all // runs // workers * 4 // 9
        for wave in range(waves):
            for worker in range(1, workers + 1):
                at_ns, packet = 1100000 * wave + 15000 * worker, wave * workers + worker
                since_ns = at_ns - 90000 if wave else 0
                events += [("post", at_ns, 1000, 0, packet, 1, 11),
                           ("take", since_ns, at_ns + 5000 - since_ns, worker, packet, 1, 12)]
                if wave % 4 == 0:
                    events += [("sample", at_ns + 5000 + 495000 * bool(thread), 0, thread, "-", 0,
                                draw.randrange(1, 11))
                               for thread in {worker, worker * (worker > 1)}]
        looks = [[f"r{draw.randrange(1, 11)}" for _ in range(workers + 1)]
                 for _ in range(waves // 4)]
        ledger.add_run("traced", 1100 * waves + 1000, looks,
                       events=events + [("quit", 1100000 * waves + 999000, 0, 0)])
    return ledger


def build_ledger() -> Ledger:
    """A parent that joins its children as they end, each of which has a temporary name."""
    ms, work, wait = 1000000, 1, 2
    steps = [("long", 0, 400), *(("short", at, 100) for at in (0, 100, 200, 300, 400, 400)),
             ("link", 500, 500)]
    ledger = Ledger("speedup", ["work", "wait"], version=5)
    for run in range(3):
        events: list[tuple[Any, ...]] = [("quit", 1000 * ms + 900, 0, 0)]
        last_ns = 0
        for child, (_, start, length) in enumerate(steps, 1):
            at_ns = start * ms + 500 + 10 * child
            events += [("create", at_ns, 0, 0, 100 + child, child),
                       ("spawn", at_ns + 1, 0, 0, child, child),
                       ("quit", (start + length) * ms + child, 0, child, "-", child),
                       *(("sample", at * ms + ms // 2, 0, child, "-", 0, work)
                         for at in range(start, start + length))]
        for end, child in sorted((start + length, child)
                                 for child, (_, start, length) in enumerate(steps, 1)):
            since_ns = last_ns + 1 if last_ns >= end * ms else last_ns // ms * ms + 700
            last_ns = end * ms + 100 + 10 * child
            events.append(("wait", since_ns, last_ns - since_ns, 0, child, 0, wait))
        ledger.add_run("traced", 1000001, [
            [f"b{wait}", *(f"r{work}" if 0 <= at - start < length else "x"
                           for _, start, length in steps)] for at in range(1000)],
            events=events, commands=["make", *(f"cc {step[0]} -o t{run}x{i}.o"
                                               for i, step in enumerate(steps))])
        ledger.add_run("undisturbed", 1000000 + 1000 * (run - 1))
    return ledger


def tail_ledger(percentile: float = 0, way: str = "call", slow_ms: int = 40,
                longest: tuple[int, int] = (-1, 0), padding: int = 0) -> Ledger:
    """Six windows in which a unit is 4 ms of `parse`, with a sleep of 1 ms after it. One in forty
    has `slow_ms` of `deflate` too, which under a `lock` another thread runs. `longest` is a window,
    and the milliseconds of its first slow unit. `padding` is idle events in each window."""
    ms, parse, deflate, rest, begin, end = 1000000, 1, 2, 3, 4, 5
    ledger = Ledger("speedup", ["parse", "deflate", "rest", "begin", "end"], version=3,
                    progress="done", latency_from="" if way == "frame" else "done",
                    percentile=percentile)
    for window in range(6):
        events: list[tuple[Any, ...]] = [("set", i, 0, 2, 7, 0, rest) for i in range(padding)]
        looks, now = [], 0
        for unit in range(160):
            slow = longest[1] if (window, unit) == (longest[0], 20) else slow_ms * (unit % 40 == 20)
            other = int(way == "lock")
            if way != "frame":
                events.append(("begin", now * ms + 10, 0, 0, 9, 0, begin))
            if other and slow:
                events += [("sleep", max(now - 199, 0) * ms, min(now, 199) * ms, 1, "-", 0, rest),
                           ("lock", now * ms + 20, 10, 1, 1, 0, begin),
                           ("lock", now * ms + 100, slow * ms - 50, 0, 1, 0, rest),
                           ("unlock", (now + slow) * ms, 0, 1, 1, 0, end),
                           ("unlock", (now + slow) * ms + 100, 0, 0, 1, 0, deflate)]
            for stack in [deflate] * slow + [parse] * 4:
                thread = other * (stack == deflate)
                events.append(("sample", now * ms + ms // 2, 0, thread, "-", 0, stack))
                looks.append([f"r{stack}" if t == thread else f"b{rest}" for t in range(3)])
                now += 1
            events += [("progress", now * ms + 10, 0, 0, "-" if way == "frame" else 9, 0, end),
                       ("sleep", now * ms + 20, ms - 20, 0, "-", ms, rest)]
            looks.append([f"s{rest}", f"b{rest}", f"b{rest}"])
            now += 1
        ledger.add_run("traced", 1000 * now, looks, events=events)
    return ledger


def heap_ledger(large_bytes: int = 900000) -> Ledger:
    """The first thread takes a second. It spends 0.2 s allocating for `parse`, and 0.1 s freeing. A
    second thread, for which nobody waits, spends 0.4 s allocating for `log`, and 0.2 s freeing."""
    ms, parse, log, heap, free = 1000000, 1, 2, 3, 4
    ledger = Ledger("speedup", ["app::parse", "log", "malloc", "free"], version=3, allocations=True)
    ledger.lines = [line.replace("program", "library") if '"malloc"' in line or '"free"' in line
                    else line for line in ledger.lines]
    ledger.lines += [f"stack id={5 + i} parent={parent} address={address}"
                     for i, (parent, address) in
                     enumerate([(parse, heap), (0, free), (log, heap), (0, free)])]
    doing = [[5] * 2 + [6] + [0] * 7, [7] * 4 + [8] * 2 + [0] * 4]
    for _ in range(3):
        events: list[tuple[Any, ...]] = [("create", 0, 0, 0, 1, 1), ("quit", 1000 * ms, 0, 0)]
        events += [("sample", i * ms + ms // 2, 0, thread, "-", 0, doing[thread][i % 10])
                   for thread in range(2) for i in range(1000)]
        ledger.add_run("traced", 1000000, [[f"r{own[i % 10]}" for own in doing]
                                           for i in range(1000)], events=events, records=[
            'toll kind=heap stack=5 type="" count=1000 amount=100000 error=3000',
            f'toll kind=heap stack=7 type="" count=2000 amount={large_bytes} error=3000',
            'toll kind=objects stack=- type="List<a>" count=1 amount=0 error=0',
            "collection at_us=10 length_us=500"])
    return ledger
