"""A build's steps, a database's files and two start-ups, against their own records."""

import itertools
import statistics
import subprocess
import time
from pathlib import Path

from bench.accuracy import Report, find_row
from bench.cost import analyse
from bench.timing import FOLDER, HOSTS, PROGRAMS, TEXT, bare_seconds, print_head, print_row
from bench.truth import compare, keep_pass, read_truths
from harness import FETCHED, ROOT, profile, windows_path, wine

ROUNDS = 12
MANY_STEPS = (300, 3000)
COMMITS = 300
FLUSHES = 3 * (COMMITS + 2)  # the table is dropped and made again
SQLITE = FETCHED / "sqlite/Library/bin/sqlite3.exe"
NINJA = PROGRAMS / "ninja.exe"
STARTS = [("server", "python.exe", ["--until-output", "Serving HTTP"]),
          ("window", "pythonw.exe", ["--until-idle"])]
MORE_WORK: list[list[str]] = [[], ["beside"]]
# The three longest steps: a command for an input, its megabytes, and what it waits for.
PACKERS = {
    "docs": (f"{windows_path(FETCHED / 'xz-tools/Library/bin/xz.exe')} -kf -T1 -4", 6, ""),
    "data": (f"{windows_path(FETCHED / 'zstd/Library/bin/zstd.exe')} -qf -T1 -17", 3, "lua.a"),
    "site": (f"{windows_path(FETCHED / 'xz-tools/Library/bin/xz.exe')} -kf -T1 -2", 8, "data")}


def print_gain(name: str, truth: float, row: Report, *more: object) -> None:
    print_row(name, f"{truth:.1f}", f"{row['gain_percent']:.1f}",
              f"{row['gain_low_percent']:.1f} to {row['gain_high_percent']:.1f}", row["basis"],
              *more)


def write_ninja(path: Path, steps: dict[str, tuple[str, str]]) -> list[object]:
    """No step writes the file that it is named after, so each runs every time."""
    path.write_text("rule run\n command = $line\n" + "".join(
        f"build {name}.step: run {' '.join(other + '.step' for other in after.split())}\n"
        f" line = {line}\n" for name, (line, after) in steps.items()))
    return [NINJA, "-j2", "-C", path.parent, "-f", path.name]


def write_build(folder: Path, halved: str) -> list[object]:
    """Lua's files, an archive of them, and three texts to compress."""
    tcc = PROGRAMS / "tcc"
    compiler = (f"{windows_path(tcc)}.exe -w -I{windows_path(tcc / 'include')} "
                f"-I{windows_path(tcc / 'win32/include')} "
                f"-I{windows_path(tcc / 'win32/include/winapi')}")
    sources = [path for path in sorted((PROGRAMS / "lua5.4/src").glob("l*.c"))
               if "planted" not in path.read_text()]
    steps = {path.stem: (f"{compiler} -c {windows_path(path)} -o {path.stem}.o", "")
             for path in sources}
    steps["lua.a"] = (f"{windows_path(tcc)}.exe -ar lua.a {'.o '.join(steps)}.o", " ".join(steps))
    for name, (line, megabytes, after) in PACKERS.items():
        file = folder / f"{name}{'-half' * (name == halved)}.txt"
        part = TEXT.read_bytes()[:1 << 19]
        file.write_bytes(b"".join(part.translate(bytes(byte ^ copy for byte in range(256)))
                                  for copy in range(megabytes * (1 if name == halved else 2))))
        steps[name] = (f"{line} {file.name}", after)
    return write_ninja(folder / f"{halved or 'whole'}.ninja", steps)


def read_log_ms(folder: Path) -> dict[str, float]:
    """Each step's median length in the runs that Ninja has logged."""
    lengths: dict[str, list[int]] = {}
    for line in (folder / ".ninja_log").read_text().splitlines()[1:]:
        start, end, _, name, _ = line.split("\t")
        lengths.setdefault(name.removesuffix(".step"), []).append(int(end) - int(start))
    return {name: statistics.median(values) for name, values in lengths.items()}


def run_build() -> None:
    folder = FOLDER / "steps"
    folder.mkdir(exist_ok=True)
    commands = {name: write_build(folder, name) for name in ["", *PACKERS]}
    truths = compare(lambda name: bare_seconds(commands[name]), list(PACKERS), ROUNDS)
    report = profile(folder / "profile", "--seed", 1, *commands[""])
    (folder / ".ninja_log").unlink()
    for _ in range(3):
        bare_seconds(commands[""])
    logged = read_log_ms(folder)
    rows = {name: next(row for row in report["processes"]
                       if row["name"].endswith((f" {name}.txt", f"-o {name}.o")))
            for name in logged if name != "lua.a"}
    print_head("Step", "Truth", "causext", "95 % interval", "Basis", "ms", "ms in .ninja_log")
    for name, truth in truths.items():
        print_gain(name, truth, rows[name], round(rows[name]["length_us"] / 1000), logged[name])
    ratios = [row["length_us"] / 1000 / logged[name] for name, row in rows.items()]
    print(f"\nLength / that in .ninja_log, of {len(ratios)} steps: median "
          f"{statistics.median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f}.")


def run_many_steps() -> None:
    folder = FOLDER / "many-steps"
    folder.mkdir(exist_ok=True)
    (folder / "one.c").write_text("int one(void) { return NUMBER; }\n")
    print_head("Steps", "Rows", "Bare s", "--runs 1: s", "Ledger MB", "--report: s", "MB")
    for count in MANY_STEPS:
        command = write_ninja(folder / "build.ninja", {
            str(i): (f"{windows_path(PROGRAMS)}\\tcc.exe -DNUMBER={i} -c one.c -o {i}.o", "")
            for i in range(count)})
        bare, start = bare_seconds(command), time.monotonic()
        report = profile(folder / "profile", "--runs", 1, "--undisturbed", 0, *command,
                         timeout=3600)
        seconds = time.monotonic() - start
        report_seconds, megabytes = analyse(folder / "profile")
        print_row(count, len(report["processes"]), f"{bare:.0f}", f"{seconds:.0f}",
                  f"{(folder / 'profile/ledger_locations.txt').stat().st_size / 1e6:.1f}",
                  f"{report_seconds:.1f}", f"{megabytes:.0f}")


def write_commits(folder: Path, halved: str) -> list[object]:
    """With `halved`, every other commit does without its flushes."""
    script = folder / f"commits{halved}.sql"
    script.write_text("DROP TABLE IF EXISTS t; CREATE TABLE t(a, b);\n" + "".join(
        f"PRAGMA synchronous={'OFF' if halved and i % 2 else 'FULL'};"
        f"INSERT INTO t VALUES({i}, randomblob(200));\n" for i in range(COMMITS)))
    return [SQLITE, folder / "test.db", f".read {script.as_posix()}"]


def run_disk() -> None:
    folder = FOLDER / "disk"
    folder.mkdir(exist_ok=True)
    whole, halved = (write_commits(folder, name) for name in ("", "commit"))
    subprocess.run(["clang", "-shared", "-fPIC", ROOT / "tools/bench/disk/skip.c", "-o",
                    folder / "skip.so"], check=True)
    preload = {"LD_PRELOAD": str(folder / "skip.so")}
    ways: dict[str, tuple[list[object], dict[str, str]]] = {
        "": (whole, {}), "every other flush": (whole, preload),
        "those of every other commit": (halved, {}),
        "the first half": (whole, {**preload, "SKIP_FIRST": str(FLUSHES // 2)})}
    truths = compare(lambda name: bare_seconds(ways[name][0], "", **ways[name][1]),
                     list(ways)[1:], ROUNDS)
    traced = wine(SQLITE, "-vfstrace", *whole[1:])
    calls = traced.stdout + traced.stderr
    report = profile(folder / "profile", "--seed", 1, *whole)
    print_head("File", "Writes", "By SQLite's own trace", "Flushes", "By that")
    for row in report["files"]:
        if row["writes"]:
            print_row(row["name"].split("\\")[-1], row["writes"],
                      calls.count(f"xWrite({row['name']},"), row["flushes"],
                      calls.count(f"xSync({row['name']},"))
    print()
    print_head("Flushes left out", "Truth", "causext", "95 % interval", "Basis")
    for name, truth in truths.items():
        print_gain(name, truth, max((row for row in report["functions"]
                                     if row["name"].endswith("NtFlushBuffersFile")),
                                    key=lambda row: int(row["samples"])))


def run_start() -> None:
    log = FOLDER / "start.log"
    print_head("Program", "Truth for deflate", "causext", "95 % interval", "Basis",
               "Time until ready / its own clock's: median", "Range")
    for (mode, program, option), more in itertools.product(STARTS, MORE_WORK):
        command = [FETCHED / "python" / program, "-S", HOSTS / "starting.py", mode, log, *more]

        def time_ms(halved: str) -> float:
            bare_seconds([*command, "leave"], halved)
            return float(log.read_text().split()[-1])

        name = "-".join([mode, *more])
        folder = FOLDER / f"start-{name}"
        keep_pass(folder, compare(time_ms, ["deflate"], 2 * ROUNDS))
        report = profile(folder / "traced", "--seed", 1, *option, *command, cwd=FOLDER)
        log.unlink()
        timed = profile(FOLDER / "start-timed", "--runs", 1, "--undisturbed", ROUNDS, *option,
                        *command, cwd=FOLDER)
        runs = timed["runs"][1:]  # the first may end early, at the desktop that Wine starts for it
        ratios = [run["wall_us"] / 1000 / float(own_ms)
                  for run, own_ms in zip(runs, log.read_text().split()[-len(runs):], strict=True)
                  if run["kind"] == "undisturbed"]
        print_gain(name, read_truths(folder)["deflate"],
                   find_row(report, "starting.py!<module> > zlib.dll!deflate"),
                   f"{statistics.median(ratios):.3f}", f"{min(ratios):.3f} to {max(ratios):.3f}")
