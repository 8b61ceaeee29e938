"""Options, messages and exit codes."""

import re
import shutil
import subprocess

import pytest

from conftest import causext, contents, needs_wine, warnings_with
from harness import CAUSEXT, ROOT, command_line, profile, windows_path, wine


@pytest.mark.parametrize("arguments, cause", [
    ("", "no command"),
    ("--frobnicate x", "unknown option '--frobnicate'"),
    ("--runs", "--runs needs a value"),
    ("--out --quiet x", "--out needs a value"),
    ("--runs 0 x", "from 1 to 2000, not '0'"),
    ("--runs 2001 x", "from 1 to 2000"),
    ("--runs 3 --runs 4 x", "given twice"),
    ("--seed 99999999999999999999 x", "--seed needs a whole number"),
    ("--timeout soon x", "--timeout needs seconds"),
    ("--method fast x", "not 'fast'"),
    ("--sampling --pause-max-us 5 x", "--pause-max-us belongs to the pause method"),
    ("--sampling --method pause x", "--sampling belongs to the sampling method"),
    ("--samples 5 --focus f x", "the method is pause (chosen by --samples)"),
    ("--samples 3 --duration 1 x", "--duration"),
    ("--pid 4 x", "--pid"),
    ("--latency-from f x", "--progress"),
    ("--latency-of f --progress g x", "--latency-of takes the place of"),
    ("--latency-of f --no-trace x", "--latency-of needs the recorder"),
    ("--progress f --latency-from f x", "use --latency-of"),
    ("--percentile 99 x", "--percentile needs requests or frames"),
    ("--progress f --percentile 100 x", "from 1 to 99.99, not '100'"),
    ("--gap-min-us 9 --gap-max-us 8 x", "--gap-min-us 9 is above --gap-max-us 8"),
    ("--sampling --duration 2 --timeout 1 x", "--timeout would end the run"),
    ("--report a --runs 3", "--runs cannot be combined with --report"),
    ("--compare a", "--compare BEFORE AFTER"),
    ("--quiet=1 x", "takes no value"),
])
def test_bad_usage_names_its_cause(arguments, cause, out):
    result = causext(*arguments.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert not out.exists()


def test_help_lists_every_documented_option_and_file():
    text = causext("--help").stdout
    options = set(re.findall(r"^  (--[a-z-]+)", text, re.M))
    assert options == set(re.findall(r"`(--[a-z][a-z-]*)", (ROOT / "docs/options.md").read_text()))
    assert all(name in text for name in ("rank_blocks.txt", "ledger_locations.txt", "report.html"))
    assert max(map(len, text.splitlines())) < 80
    assert re.fullmatch(r"causext \d+\.\d+\.\d+\n", causext("--version").stdout)


@pytest.mark.parametrize("arguments, first_line", [
    ("--runs 1 --undisturbed 0", "method speedup (the default)"),
    ("--runs 1 --pause-max-us 900", "method pause (chosen by --pause-max-us)"),
    ("--runs=1 --method=sampling", "method sampling (chosen by --method sampling)"),
])
def test_the_first_line_names_the_method(arguments, first_line, target):
    result = causext(*arguments.split(), "--seed", 5, target, "work", 100)
    assert result.stdout.splitlines()[0] == f"causext: {first_line}, seed 5"
    assert "run 1 of 1" in result.stderr


def test_progress_gives_the_time_left_unless_quiet(target):
    words = ("--sampling", "--runs", 2, target, "work", 100)
    assert re.search(r"run 2 of 2 .* \d+ s left", causext(*words).stderr)
    assert causext("--quiet", *words).stderr == ""


def test_arguments_arrive_exactly_as_typed(target, tmp_path):
    tail = f'"{windows_path(target)}"  line "a  b"c \\"d\\\\" e" "" --runs \'x\'\t--'
    (tmp_path / "go.bat").write_text(f'@"{windows_path(CAUSEXT)}" --sampling --runs 1 {tail}')
    assert wine("cmd", "/c", "go.bat").returncode == 0
    assert (tmp_path / "line.txt").read_text(encoding="utf-16-le") == tail


def test_input_is_reopened_and_output_is_shown_on_request(target, tmp_path):
    (tmp_path / "in.txt").write_text("from the file\n")
    words = ("--sampling", "--runs", 2, "--input", "in.txt", target, "echo")
    shown, hidden = causext("--show-output", *words), causext(*words)
    assert (shown.stdout.count("from the file"), shown.stderr.count("to stderr")) == (2, 2)
    assert "from the file" not in hidden.stdout and "to stderr" not in hidden.stderr


def test_prepare_precedes_every_run(target, out, tmp_path):
    report = profile(out, "--runs", 2, "--prepare", "echo x>> log.txt", target, "work", 60)
    assert len((tmp_path / "log.txt").read_text().split()) == len(report["runs"]) >= 6


def test_ignore_failure_keeps_the_run_and_warns(target, out):
    report = profile(out, "--sampling", "--runs", 3, "--ignore-failure", target, "count", 2)
    assert [run["exit_code"] for run in report["runs"]] == [0, 7, 0]
    assert warnings_with(report, "exit code other than 0")


@pytest.mark.parametrize("arguments, cause", [
    ("no-such-program", "'no-such-program' was not found"),
    ("TARGET count 1", "failed with exit code 7"),
    ("--sampling --runs 3 TARGET count 3", "ledger_locations.partial.txt"),
    ("TARGET crash", "crashed with code 0xc0000005"),
    ("--timeout 0.5 TARGET forever", "did not end within --timeout 0.5 s"),
    ("--input none.txt TARGET work", "cannot read --input none.txt"),
    ("--prepare no-such-tool --ignore-failure TARGET work", "the --prepare command failed"),
    ("--dbghelp none.dll TARGET work", "cannot load none.dll"),
    ("--runs 4 --focus absent TARGET work 60", "--focus 'absent': no thread was found"),
    ("--sampling --runs 1 --warmup-us 60000000 TARGET work", "Lower --warmup-us"),
    ("--samples 3 --runs 1 --warmup-us 60000000 TARGET work", "too little data"),
])
def test_a_failure_names_its_cause_and_keeps_earlier_results(arguments, cause, target, out):
    profile(out, "--sampling", "--runs", 1, target, "work", 100)
    earlier = contents(out)
    result = causext(*(target if word == "TARGET" else word for word in arguments.split()))
    assert result.returncode == 1 and cause in result.stderr
    assert earlier.items() <= contents(out).items()


@needs_wine
def test_the_output_folder_is_made_with_its_parents_or_refused(target, tmp_path):
    deep = tmp_path / ("a" * 100) / ("b" * 100) / ("c" * 100)
    assert profile(deep, "--sampling", "--runs", 1, target, "work", 100)["functions"]
    (tmp_path / "file").write_text("mine")
    assert "is a file, not a folder" in causext("--out", "file", target).stderr
    result = causext("--out", "file/below", target)
    assert result.returncode == 1 and "cannot create the folder file/below" in result.stderr


@needs_wine
def test_version_needs_little_address_space():
    result = subprocess.run(["prlimit", f"--as={8 << 30}", *command_line(CAUSEXT, "--version")],
                            capture_output=True, text=True)
    assert result.stdout.startswith("causext ")


@needs_wine
def test_wine_sh_runs_from_the_callers_folder(target, tmp_path):
    shutil.copy(target, "here.exe")
    subprocess.run([ROOT / "tools/wine.sh", "run", "--sampling", "--runs", "1", "--out", "mine",
                    "here.exe", "work", "100"], stdin=subprocess.DEVNULL, check=True)
    assert (tmp_path / "mine/report.json").exists()
