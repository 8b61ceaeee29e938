"""Real programs, and code that has no PDB: MinGW, Rust, Go, .NET and Node."""

import json
import os
import shutil
import subprocess

import pytest

from conftest import (FIXTURES, PROGRAMS, build_dotnet, causext, fetched, hottest, names,
                      row_of, run_core, warnings_with)
from harness import ROOT, compile_go, libgcc_folder, profile, read_report, wine

SAMPLING = ("--sampling", "--runs", 1)
ONCE = ("--runs", 1, "--undisturbed", 0)
RUSTC = ["/usr/bin/rustc", "--target", "x86_64-pc-windows-gnu", "-O"]
GCC = ["x86_64-w64-mingw32-g++", "-O2", "-static"]


def line_of(source):
    return (PROGRAMS / source).read_text().partition("hot line")[0].count("\n") + 1


def build(*command):
    subprocess.run([*command, "-o", "app.exe"], check=True)


def build_go(*flags):
    fetched("go-nocgo/bin/go")
    compile_go(PROGRAMS / "parse.go", "app.exe", *flags)


def assert_named(report, name, source):
    """Samples fall on the hot line, or on its loop's own lines beside it."""
    row = hottest(report)
    assert row["name"] == name and not warnings_with(report, "has no")
    loop = range(line_of(source) - 1, line_of(source) + 2)
    assert row["lines"][0]["name"] in [f"{name} {source}:{line}" for line in loop]


@pytest.mark.parametrize("version", [4, 5])
def test_gcc(version, out):
    build(*GCC, f"-gdwarf-{version}", PROGRAMS / "shapes.cpp")
    report = profile(out, *ONCE, "--focus", "search::Index::merge", "app.exe")
    assert_named(report, "app.exe!search::(anonymous namespace)::mix", "shapes.cpp")
    assert "app.exe!search::Index::merge;app.exe!search::" in (out / "profile.folded").read_text()


def test_overloads_have_a_row_each_and_a_lock_its_own_name(out):
    build(*GCC, "-g", PROGRAMS / "overloads.cpp")
    report = profile(out, *ONCE, "app.exe")
    assert {f"app.exe!load (at overloads.cpp:{line})" for line in (12, 17)} <= set(names(report))
    locks = {wait["object"] for wait in report["waits"] if wait["kind"] == "lock"}
    assert locks <= {"table_lock", ""}


def test_rust(out):
    build(*RUSTC, "-g", PROGRAMS / "rusty.rs")
    assert_named(profile(out, *SAMPLING, "app.exe"), "app.exe!rusty::foo", "rusty.rs")


@pytest.mark.parametrize("command, name, advice", [
    ([*GCC, PROGRAMS / "shapes.cpp"], "search::Index::merge", "with -g"),
    ([*RUSTC, "-Clink-arg=-Wl,--strip-debug", PROGRAMS / "rusty.rs"], "rusty::foo", "Cargo"),
    ([*RUSTC, "-Clink-arg=-Wl,--strip-debug", "-Csymbol-mangling-version=v0",
      PROGRAMS / "rusty.rs"], "rusty::foo", "Cargo")])
def test_a_bare_symbol_table_gives_paths_and_fitting_advice(command, name, advice, out):
    build(*command)
    report = profile(out, *SAMPLING, "app.exe")
    assert hottest(report)["name"] == "app.exe!" + name
    assert advice in warnings_with(report, "app.exe has no")[0]


def test_damaged_dwarf_costs_only_its_names(out, tmp_path):
    build(*GCC, "-g", PROGRAMS / "shapes.cpp")
    (tmp_path / "junk").write_bytes(bytes(range(7, 250)) * 4)
    subprocess.run(["x86_64-w64-mingw32-objcopy", "--update-section", ".debug_abbrev=junk",
                    "app.exe"], check=True)
    report = profile(out, "--sampling", "--runs", 2, "app.exe")
    assert hottest(report)["name"] == "app.exe!search::Index::merge"
    assert len(warnings_with(report, "app.exe")) == 1 and warnings_with(report, "is damaged")


@pytest.mark.parametrize("command", [
    ["x86_64-w64-mingw32-gcc", "-O2", "-gdwarf-4", "-w", ROOT / "tools/bench/fine.c", "-lws2_32"],
    [*GCC, "-gdwarf-5", PROGRAMS / "shapes.cpp"],
    ["clang", "--target=x86_64-w64-mingw32", "-O2", "-gdwarf-5", "-fuse-ld=lld",
     f"-L{libgcc_folder()}", ROOT / "tools/bench/fine.c", "-lws2_32"],
    [*RUSTC, "-g", PROGRAMS / "rusty.rs"]], ids=["gcc-4", "g++-5", "clang-5", "rustc"])
def test_dwarf_agrees_with_llvm_symbolizer(command):
    build(*command)
    ours = [line.split("\t") for line in run_core("symbolize", "app.exe", "3000").splitlines()]
    theirs = subprocess.run(
        ["llvm-symbolizer", "--obj=app.exe", "--output-style=JSON", "--functions=short"],
        input="\n".join(row[0] for row in ours), capture_output=True, text=True).stdout
    assert len(ours) > 2000
    for (address, *frames), line in zip(ours, theirs.splitlines(), strict=True):
        for frame, known in zip(reversed(frames), json.loads(line)["Symbol"], strict=True):
            function, file, number = frame.rsplit("|", 2)
            if known["FileName"]:  # LLVM 14 cannot read clang's version 5 file names in a PE file
                assert int(number) == known["Line"], address
                assert not known["Line"] or file == os.path.basename(known["FileName"]), address
            assert function.endswith(known["FunctionName"]) or frame is frames[0], address


def test_linker_names():
    pairs = [line.split("\t") for line in (FIXTURES / "mangled.tsv").read_text().splitlines()]
    assert run_core("symbolize", "-", *(a for a, _ in pairs)).splitlines() == [b for _, b in pairs]


@pytest.mark.parametrize("flags", [[], ["-ldflags=-s -w"]], ids=["whole", "stripped"])
def test_go(flags, out):
    build_go(*flags)
    assert_named(profile(out, *ONCE, "app.exe"), "app.exe!main.parse", "parse.go")
    assert "app.exe!main.worker;app.exe!main.parse " in (out / "profile.folded").read_text()
    # It may be sampled itself, but no call into Windows is named after it.
    assert "asmstdcall " not in (out / "rank_functions.txt").read_text()
    assert "app.exe goroutines" in [thread["name"] for thread in read_report(out)["threads"]]


def test_progress_takes_go_and_dwarf_names(out):
    build_go()
    assert profile(out, "--progress", "main.count", "--duration", 1, "app.exe", 1000)["throughput"]
    assert "is in a Go program" in causext("--latency-of", "main.count", "app.exe", 1000).stderr
    build(*GCC, "-g", PROGRAMS / "shapes.cpp")
    assert profile(out, "--progress", "search::Index::merge", "--duration", 1, "app.exe",
                   "forever")["throughput"]


def test_dotnet(out, tmp_path):
    command = build_dotnet("Orders.cs", tmp_path)
    report = profile(out, *SAMPLING, *command)
    assert row_of(report, "[generated]!Orders.Total")["running_share_percent"] > 0
    assert any("!Orders.Main > [generated]!System." in name for name in names(report))
    assert not [name for name in names(report) if name.startswith("[callers cut]")]
    assert "!Orders.Main;[generated]!Orders.Total " in (out / "profile.folded").read_text()
    assert not warnings_with(report, "has no")
    own = profile(out, *SAMPLING, *command, env={**os.environ, "DOTNET_EnableDiagnostics": "0"})
    assert warnings_with(own, "without DOTNET_EnableDiagnostics=0")


def test_node(out, tmp_path):
    node = fetched("nodejs/node.exe")
    (tmp_path / "isolate-1-2-v8.log").write_text("the user's own")
    report = profile(out, "--runs", 1, "--undisturbed", 1, "--focus", "countWords", node,
                     "--log-code", PROGRAMS / "words.js")
    assert row_of(report, "[generated]!countWords")["lines"][0]["name"].endswith(" words.js:2")
    assert any("!node::Start;" in line and "[generated]!countWords " in line
               for line in (out / "profile.folded").read_text().splitlines())
    assert [path.name for path in tmp_path.glob("*.log")] == ["isolate-1-2-v8.log"]
    assert warnings_with(profile(out, *SAMPLING, node, PROGRAMS / "words.js"), "--log-code")
    running = profile(out, "--duration", 1, node, "--log-code", PROGRAMS / "words.js", "forever")
    assert row_of(running, "[generated]!countWords")


THREADS = ("import threading as t; r=[]; w=[t.Thread(target=lambda: r.append(sum(range(10**6))))"
           " for _ in range(4)]; [x.start() for x in w]; [x.join() for x in w]; print(r)")
QUERY = "with n(i) as (select 1 union all select i+1 from n where i<3e5) select sum(i) from n"


@pytest.mark.parametrize("program", ["xz", "zstd", "sqlite", "python", "node", "dotnet", "go"])
def test_real_programs_give_the_same_output_under_the_recorder(program, out, tmp_path):
    shutil.copy(ROOT / "causext.c", "text")
    if program == "go":
        build_go()
    command = {
        "xz": lambda: [fetched("xz-tools/Library/bin/xz.exe"), "-kfT2", "--block-size=64K", "text"],
        "zstd": lambda: [fetched("zstd/Library/bin/zstd.exe"), "-qf19", "-T2", "-B64K", "text"],
        "sqlite": lambda: [fetched("sqlite/Library/bin/sqlite3.exe"), ":memory:", QUERY],
        "python": lambda: [fetched("python/python.exe"), "-c", THREADS],
        "node": lambda: [fetched("nodejs/node.exe"), PROGRAMS / "words.js"],
        "dotnet": lambda: build_dotnet("Orders.cs", tmp_path),
        "go": lambda: ["app.exe"]}[program]()
    bare = wine(*command)
    written = {path: path.read_bytes() for path in tmp_path.glob("text.*")}
    assert bare.returncode == 0 and (bare.stdout or written)
    result = causext("--runs", 2, "--undisturbed", 0, "--show-output", *command)
    report = read_report(out)
    assert result.returncode == 0 and not warnings_with(report, "could not be recorded")
    assert not bare.stdout or result.stdout.count(bare.stdout) == len(report["runs"])
    assert all(path.read_bytes() == content for path, content in written.items())
