"""The pure core, built natively under the address and undefined-behaviour sanitizers."""

import random
import struct
import subprocess

import pytest

from conftest import FIXTURES, PROGRAMS, run_core
from harness import ROOT, compile_program
from simulate import heap_ledger, tail_ledger


@pytest.mark.parametrize("name", ["estimators", "machine", "looks", "unwinding"])
def test_core(name):
    run_core(name)


def test_answers_that_only_windows_gives():
    subprocess.run(["clang", "-std=c11", "-fdeclspec", "-fno-builtin", "-w",
                    ROOT / "tests/core/windows.c", "-o", "windows"], check=True)
    assert subprocess.run(["./windows"]).returncode == 0


@pytest.mark.parametrize("ledger", [lambda: tail_ledger(percentile=99, way="lock"), heap_ledger],
                         ids=["tail", "heap"])
def test_made_up_ledger_properties(ledger, tmp_path):
    run_core("parsers", "ledger", ledger().save(tmp_path) / "ledger_locations.txt", "15")


@pytest.mark.parametrize("name", ["v1_speedup", "v1_pause", "v1_sampling", "v2_speedup",
                                  "v2_windows", "v3_speedup", "v3_windows", "v4_speedup",
                                  "v4_windows", "v5_build", "v5_files"])
def test_ledger_properties(name):
    run_core("parsers", "ledger", FIXTURES / f"{name}.txt", "200")


@pytest.mark.parametrize("parser, name", [("go", "go_table.bin"), ("dotnet", "methods.nettrace"),
                                          ("dotnet", "events.nettrace"), ("node", "code.log"),
                                          ("mangle", "mangled.tsv")])
def test_name_table_properties(parser, name):
    run_core("parsers", parser, FIXTURES / name, "1000")


def test_python_reader_properties(tmp_path):
    """Small words pass for lengths, flags, offsets and pointers, and make many cycles."""
    draw = random.Random(1)
    words = [draw.choice([0x64, 0x28, 0x30, 8 * draw.randrange(32), 8 * draw.randrange(2000)])
             for _ in range(2000)]
    (tmp_path / "memory").write_bytes(struct.pack("<8s2002Q", b"xdebugpy", 0x64, 0, *words))
    run_core("parsers", "python", tmp_path / "memory", "300")


@pytest.mark.parametrize("version", [4, 5])
def test_dwarf_properties(version):
    subprocess.run(["x86_64-w64-mingw32-g++", "-O2", f"-gdwarf-{version}", "-shared", "-nostdlib",
                    "-Wl,--entry=0", "-fno-exceptions",
                    "-Dmain=run", PROGRAMS / "shapes.cpp", "-o", "app.dll"], check=True)
    run_core("parsers", "dwarf", "app.dll", "2000")


@pytest.mark.parametrize("parser", ["image", "unwind"])
def test_module_properties(parser, tmp_path):
    module = compile_program(PROGRAMS / "plugin.c", tmp_path / "plugin.dll", "-shared", "-DWORK=w")
    run_core("parsers", parser, module, "3000")


def test_command_line_properties(tmp_path):
    line = tmp_path / "line"
    line.write_text(r'"c x" --runs 12 --out="a b\\" --gap-min-us 5 --timeout 1.5 -- "p q" r\"s')
    run_core("parsers", "options", line, "50000")
