"""Shared fixtures. `tools/wine.sh test` builds causext, sets up Wine and runs the tests."""

import functools
import shutil
import subprocess

import pytest

from harness import CAUSEXT, FETCHED, IS_NATIVE, OUT, ROOT, compile_dotnet, compile_program, wine

PROGRAMS = ROOT / "tests/programs"
FIXTURES = ROOT / "tests/fixtures"

# The least that each method needs, for tests that are not about its estimates.
METHODS = {
    "speedup": ["--runs", "2", "--undisturbed", "0"],
    # With gaps from the pilot, a run that is much slower would use up its pauses before its work.
    "pause": ["--runs", "3", "--samples", "200", "--gap-min-us", "5000", "--gap-max-us", "15000"],
    "sampling": ["--sampling", "--runs", "2"],
}

needs_wine = pytest.mark.skipif(IS_NATIVE, reason="needs Linux's signals, devices or tools")
collect_ignore = [f"test_{name}.py" for name in (
    "browser", "build", "core", "dbghelp", "declarations", "faults", "names", "plan", "python",
    "runtimes", "simulator") if IS_NATIVE]


@pytest.fixture(scope="session")
def target(tmp_path_factory):
    return compile_program(PROGRAMS / "target.c", tmp_path_factory.mktemp("bin") / "target.exe")


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def causext(*words, **options):
    return wine(CAUSEXT, *words, **options)


def fetched(pattern):
    """A file that tools/fetch.sh provides. Without it the test is skipped."""
    found = list(FETCHED.glob(pattern))
    if not found:
        pytest.skip(f"needs out/fetched/{pattern}: install dotnet and micromamba")
    return found[0]


def build_dotnet(source, folder, package="dotnet-runtime"):
    fetched(f"{package}/dotnet/dotnet.exe")
    if not shutil.which("dotnet"):
        pytest.skip("needs dotnet, to compile C#")
    return compile_dotnet(PROGRAMS / source, folder / "app.dll", package)


@functools.cache
def build_core(name):
    """The properties take the analysis through both sanitizers. Reports are many, and skip one."""
    program = OUT / f"core_{name}"
    flags = (["-O0", "-fsanitize=undefined"] if name == "report"
             else ["-O1", "-fsanitize=address,undefined"])
    subprocess.run(["clang", "-std=c11", *flags, "-g", "-Wall", "-Werror", "-Wno-unused-function",
                    "-Wno-unused-const-variable", "-fno-sanitize-recover=all",
                    ROOT / f"tests/core/{name}.c", "-o", program], check=True)
    return program


def run_core(name, *arguments):
    result = subprocess.run([build_core(name), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def report_natively(folder):
    """What `--report` prints, from the core alone where there is no Windows."""
    if not IS_NATIVE:
        return run_core("report", folder)
    result = causext("--report", folder)
    result.check_returncode()
    return result.stdout


def hottest(report):
    return max(report["functions"], key=lambda row: row["running_share_percent"])


def names(report):
    return [row["name"] for row in report["functions"]]


def row_of(report, name):
    return report["functions"][names(report).index(name)]


def warnings_with(report, text):
    return [warning for warning in report["warnings"] if text in warning]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def unwrapped(text):
    return " ".join(text.split())
