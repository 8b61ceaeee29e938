"""--compare and --against. Their error rates are measured in tests/core/estimators.c."""

import json

import pytest

from conftest import causext, unwrapped
from harness import read_report, windows_path
from service import build_service
from simulate import Ledger


def series(folder, parse_ms, times_ms, method="speedup", **details):
    """A serial program: `parse`, then 400 ms of `emit`."""
    ledger = Ledger(method, ["parse", "emit"], **details)
    looks = [["r1"]] * (parse_ms // 2) + [["r2"]] * 200
    for _ in range(3):
        ledger.add_run("survey", (parse_ms + 400) * 1000, looks)
    for time_ms in times_ms:
        ledger.add_run("undisturbed", time_ms * 1000)
    return ledger.save(folder)


@pytest.fixture
def before(tmp_path):
    return series(tmp_path / "before", 600, [1000, 1004, 998, 998])


@pytest.mark.parametrize("times_ms, outcome, code", [
    ([700, 704, 698, 698], "faster", 0),
    ([1100, 1104, 1098, 1098], "slower", 3),
    ([1006, 1010, 1004, 1004], "unchanged", 0),
    ([900, 1400, 1000, 1200], "inconclusive", 0),
    ([2000, 2000], "inconclusive", 0),
])
def test_outcomes(times_ms, outcome, code, before, tmp_path):
    result = causext("--compare", before, series(tmp_path / "after", 600, times_ms))
    assert (result.stdout.split(":")[0], result.returncode) == (outcome, code)


def test_moved_functions_and_the_prediction(before, tmp_path):
    after = series(tmp_path / "after", 300, [700, 704, 698, 698], command="new.exe --fast")
    text = unwrapped(causext("--compare", before, after).stdout)
    assert "changed by -30.0 %" in text and "-300 parse" in text and "emit" not in text
    assert "predicted gain was 30.0 %" in text and "gain obtained is 30.0 %" in text


@pytest.mark.parametrize("details, cause", [
    ({"machine": "laptop"}, "different machines: bench (x64, 8 cores) and laptop"),
    ({"method": "sampling"}, "different methods, speedup and sampling"),
])
def test_unlike_series_are_refused(details, cause, before, tmp_path):
    result = causext("--compare", before, series(tmp_path / "after", 600, [1000] * 4, **details))
    assert result.returncode == 1 and cause in result.stderr


def test_time_that_moved_to_a_caller_is_no_gain(before, tmp_path):
    ledger = Ledger("speedup", ["parse", "emit"])
    for _ in range(3):
        ledger.add_run("survey", 1000000, [["r0"]] * 300 + [["r2"]] * 200)
    for time_ms in (1000, 1004, 998, 998):
        ledger.add_run("undisturbed", time_ms * 1000)
    text = unwrapped(causext("--compare", before, ledger.save(tmp_path / "after")).stdout)
    assert "moved to its caller `main`" in text and "lost" not in text


def read_comparison(folder):
    return json.loads((folder / "compare.json").read_text())


@pytest.mark.parametrize("module, service", [("coreclr.dll", "[garbage collector]"),
                                             ("clrjit.dll", "[compiler]")])
def test_a_service_keeps_its_name_though_its_code_has_none(module, service, out):
    for name, looks in (("old", 0), ("new", 200)):
        ledger = Ledger("speedup", ["parse"], version=5)
        ledger.lines += [
            f'module id=1 name="{module}" system=0 symbols=missing maker=dotnet pdb="" path=""',
            'address id=2 module=1 offset=4 start=0 end=16 spin=0 role=program fixed=0 function="" '
            'file="" line=0 declared=0', "stack id=2 parent=0 address=2"]
        for _ in range(3):
            ledger.add_run("survey", 2000 * (looks + 200), [["r2"]] * looks + [["r1"]] * 200,
                           records=[f"collection at_us=0 length_us={2000 * looks}"])
            ledger.add_run("undisturbed", 2000 * (looks + 200))
        ledger.save(out.parent / name)
    causext("--compare", "old", "new", "--out", out)
    assert read_comparison(out)["functions"] == [
        {"name": service, "before_us": 0, "after_us": 400000}]


def test_noisy_series_allow_for_drift_and_point_to_against(tmp_path):
    result = causext("--compare", series(tmp_path / "a", 600, [950, 1050, 970, 1030]),
                     series(tmp_path / "b", 600, [1050, 1160, 1070, 1140]))
    assert result.stdout.startswith("inconclusive") and "--against" in result.stdout


def test_the_threshold_sets_what_counts(before, out, tmp_path):
    after = series(tmp_path / "after", 600, [1100, 1104, 1098, 1098], command="a|b.exe <i>")
    assert causext("--compare", before, after, "--threshold", 12.5, "--out", out).returncode == 0
    found = read_comparison(out)
    assert (found["outcome"], found["change_percent"], found["pairs"]) == ("unchanged", 10, None)
    assert "<i>" not in (out / "compare.md").read_text().replace("\\<", "")


def test_pairs_see_through_a_drift(tmp_path):
    for name, other, ratio in (("old", "new", 1), ("new", "old", 1.05)):
        ledger = Ledger("speedup", ["parse"], version=3, command=name, against=other)
        for pair in range(10):
            ledger.add_run("undisturbed", int((1000000 + 90000 * pair) * ratio), pair=pair)
        ledger.save(tmp_path / name)
    result = causext("--compare", tmp_path / "old", tmp_path / "new")
    assert result.returncode == 3 and "changed by 5.0 %" in result.stdout


def compare_pairs(tmp_path, times_ms, exit_codes=(0,) * 14, records=(), **details):
    """Fourteen pairs, against a command that takes 200 ms."""
    for name, other in (("old", "new"), ("new", "old")):
        ledger = Ledger("speedup", ["parse"], version=3, command=name, against=other, **details)
        for pair, (ms, code) in enumerate(zip(times_ms, exit_codes)):
            if name == "old":
                ledger.add_run("undisturbed", 200000 + 100 * (pair % 3), pair=pair)
            else:
                ledger.add_run("undisturbed", 1000 * ms, pair=pair, exit_code=code, records=records)
        if details and name == "old":
            ledger.add_run("traced", 200000, [["r1"]], events=[("quit", 200000000)], records=[
                'toll kind=heap stack=1 type="" count=10 amount=5000 error=10'])
        ledger.save(tmp_path / name)
    result = causext("--compare", "old", "new", "--out", "out")
    found = read_comparison(tmp_path / "out")
    for warning in found["warnings"]:
        assert warning in unwrapped(result.stdout)
        assert warning in (tmp_path / "out/compare.md").read_text().replace("\\", "")
    return found


def test_a_command_that_stalls_now_and_then_is_not_unchanged(tmp_path):
    found = compare_pairs(tmp_path, ([200] * 6 + [1200]) * 2)
    assert found["outcome"] == "inconclusive" and "count in full" in found["finding"]
    assert found["change_percent"] == pytest.approx(
        100 * (found["after"]["mean_us"] / found["before"]["mean_us"] - 1), abs=0.01)


def test_commands_that_end_differently_get_no_verdict(tmp_path):
    found = compare_pairs(tmp_path, [20] * 14, [2] * 14)
    assert (found["outcome"], found["change_percent"]) == ("inconclusive", None)
    assert (found["before"]["exit_code"], found["after"]["exit_code"]) == (0, 2)


@pytest.mark.parametrize("details, warning", [
    ({"exit_codes": [0] * 13 + [1]}, "After: Left out: 1 run"),
    ({"records": ['note kind=outlived process="child.exe"']}, "After: child.exe was still")])
def test_a_comparison_tells_what_it_left_out(details, warning, tmp_path):
    found = compare_pairs(tmp_path, [20] * 14, **details)
    assert found["warnings"][0].startswith(warning) and "see the warnings" in found["finding"]


def test_bytes_without_a_recording_are_unknown(tmp_path):
    found = compare_pairs(tmp_path, [200] * 14, allocations=True)
    assert (found["before"]["bytes"], found["after"]["bytes"]) == (5000, None)
    assert found["bytes_change_percent"] is None


def test_against_names_what_moved_and_can_be_made_again(target, out, tmp_path):
    result = causext("--against", f"{windows_path(target)} work 20", "--runs", 16, "--prepare",
                     "echo x>> prepared.txt", target, "work", 400)
    found = read_comparison(out)
    assert result.returncode == 3 and result.stdout.startswith("slower: run time")
    assert found["functions"][0]["name"] == "main_work"
    runs = [read_report(out / side)["runs"] for side in ("before", "after")]
    assert len((tmp_path / "prepared.txt").read_text().split()) == len(runs[0]) + len(runs[1])
    assert causext("--compare", out / "before", out / "after", "--out", "again").returncode == 3
    for name in ("compare.json", "compare.md"):
        assert (tmp_path / "again" / name).read_bytes() == (out / name).read_bytes()


def test_an_unchanged_command_is_never_sampled(target, out):
    command = f"{windows_path(target)} work 50"
    result = causext("--against", command, "--threshold", 100, target, "work", 50)
    assert result.returncode == 0 and read_comparison(out)["outcome"] == "unchanged"
    assert "\nlook " not in (out / "after/ledger_locations.txt").read_text()


def test_against_says_which_command_failed(target):
    result = causext("--against", f"{windows_path(target)} none", target, "work", 50)
    assert result.returncode == 1 and "--against: the command failed" in result.stderr
    result = causext("--against", f"{windows_path(target)} work 50", "--runs", 1, target, "none")
    assert "the newer command: the command failed" in result.stderr and "3 pairs" in result.stderr
    assert result.stderr.rstrip().endswith("target.exe none")


def test_against_compares_commands_that_never_end(out, tmp_path):
    service = build_service(tmp_path)
    causext("--against", windows_path(service), "--progress", "reply_sent", "--latency-from",
            "request_read", "--duration", 0.8, "--runs", 3, service)
    found = read_comparison(out)
    assert (found["measure"], found["pairs"]) == ("mean latency", 3)


@pytest.mark.parametrize("words", [["--threshold", 3], ["--against", "a", "--pid", 8],
                                   ["--against", "a", "--sampling"], ["--against", " "],
                                   ["--against", "a", "--duration", 1],
                                   ["--against", "a", "--threshold", "x"]])
def test_options_that_do_not_fit_against(words):
    assert causext(*words, "b").returncode == 2
