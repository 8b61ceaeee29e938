"""The pure core, built natively under the address and undefined-behaviour sanitizers."""

import pytest

from conftest import FIXTURES, PROGRAMS, run_core
from harness import compile_program


@pytest.mark.parametrize("name", ["estimators", "slices", "unwinding"])
def test_core(name):
    run_core(name)


@pytest.mark.parametrize("method", ["speedup", "pause", "sampling"])
def test_ledger_properties(method):
    run_core("parsers", "ledger", FIXTURES / f"v1_{method}.txt", "300")


@pytest.mark.parametrize("parser", ["image", "unwind"])
def test_module_properties(parser, tmp_path):
    module = compile_program(PROGRAMS / "plugin.c", tmp_path / "plugin.dll", "-shared", "-DWORK=w")
    run_core("parsers", parser, module, "3000")


def test_command_line_properties(tmp_path):
    line = tmp_path / "line"
    line.write_text(r'"c x" --runs 12 --out="a b\\" --gap-min-us 5 --timeout 1.5 -- "p q" r\"s')
    run_core("parsers", "options", line, "50000")
