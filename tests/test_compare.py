"""--compare, on simulated ledgers. Its error rate is measured in tests/core/estimators.c."""

import pytest

from conftest import causext, unwrapped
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
