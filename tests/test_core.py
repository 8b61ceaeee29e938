"""The pure core, built natively under the address and undefined-behaviour sanitizers."""

import functools
import subprocess

import pytest

from conftest import FIXTURES, PROGRAMS
from harness import OUT, ROOT, compile_program


@functools.cache
def build(name):
    program = OUT / f"core_{name}"
    subprocess.run(["clang", "-std=c11", "-O1", "-g", "-Wall", "-Werror", "-Wno-unused-function",
                    "-Wno-unused-const-variable", "-fsanitize=address,undefined",
                    "-fno-sanitize-recover=all", ROOT / f"tests/core/{name}.c", "-o", program],
                   check=True)
    return program


def run(name, *arguments):
    result = subprocess.run([build(name), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", ["estimators", "slices", "unwinding"])
def test_core(name):
    run(name)


@pytest.mark.parametrize("method", ["speedup", "pause", "sampling"])
def test_ledger_properties(method):
    run("parsers", "ledger", FIXTURES / f"v1_{method}.txt", "300")


@pytest.mark.parametrize("parser", ["image", "unwind"])
def test_module_properties(parser, tmp_path):
    module = compile_program(PROGRAMS / "plugin.c", tmp_path / "plugin.dll", "-shared", "-DWORK=w")
    run("parsers", parser, module, "3000")


def test_command_line_properties(tmp_path):
    line = tmp_path / "line"
    line.write_text(r'"c x" --runs 12 --out="a b\\" --gap-min-us 5 --timeout 1.5 -- "p q" r\"s')
    run("parsers", "options", line, "50000")
