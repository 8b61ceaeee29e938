"""Percentiles and the slowest units, from simulated windows whose true values are exact."""

import json

import pytest

from conftest import report_natively, row_of, unwrapped, warnings_with
from harness import read_report
from simulate import tail_ledger


def report_on(folder, **details):
    text = report_natively(tail_ledger(**details).save(folder))
    return read_report(folder), unwrapped(text)


@pytest.mark.parametrize("way", ["call", "frame"])
def test_a_percentile_ranks_the_rare_slow_function_first(way, out):
    report, text = report_on(out, percentile=99, way=way)
    whole_ms = 44 if way == "call" else 45  # a frame has its sleep too
    assert report["functions"][0]["name"] == "app.exe!deflate"
    for name, saved_ms in (("deflate", 20), ("parse", 2)):
        row = row_of(report, "app.exe!" + name)
        assert row["gain_percent"] == pytest.approx(100 * saved_ms / whole_ms, abs=0.5)
    assert f"take {whole_ms} ms against {whole_ms - 40}.0; 40 ms of that is `deflate`" in text
    assert "lower p99 " in report["finding"] and report["functions"][0]["verdict"] == "matters"


def test_the_mean_gets_one_sentence_when_the_tail_has_another_cause(out):
    report, text = report_on(out)
    assert report["functions"][0]["name"] == "app.exe!parse" and "mean latency" in report["finding"]
    assert text.count("The slowest 1 %") == 1 and "of that is `deflate`" in text
    assert "The slowest" not in report_on(out, slow_ms=0)[1]


def test_the_wait_for_a_lock_goes_to_what_its_holder_ran(out):
    report, _ = report_on(out, percentile=99, way="lock")
    assert report["slowest"][0]["spent"][0]["name"] == "app.exe!deflate"
    assert row_of(report, "app.exe!deflate")["gain_percent"] == pytest.approx(45.5, abs=1)
    assert {piece[0] for piece in report["slowest"][0]["timeline"]["path"]} == {0, 1}


def test_too_few_units_give_no_verdict_and_say_how_long_to_run(out):
    report, _ = report_on(out, percentile=99.9)
    assert "matters" not in [row["verdict"] for row in report["functions"]]
    assert warnings_with(report, "too few for the p99.9 latency: it needs 5000")
    assert "--duration 60 --latency-of done --percentile 99.9 --" in report["next_step"]


def test_the_slowest_units_come_from_every_window_and_are_in_every_report(out):
    report, _ = report_on(out, percentile=99, longest=(5, 70))
    first = report["slowest"][0]
    assert len(report["slowest"]) == 8 and first["latency_us"] == pytest.approx(74000, abs=10)
    assert first["began_us"] == pytest.approx(5e6 + 100000, abs=10)
    assert (first["spent"][0]["typical_us"], first["timeline"]["run"]) == (0, 5)
    markdown = (out / "report.md").read_text()
    assert "| 5.100 | 74 | app.exe!deflate | 69 | 0.00 | 0.00 |" in markdown
    trace = json.loads((out / "profile.trace.json").read_text())["traceEvents"]
    marks = [event for event in trace if event.get("cat") == "unit"]
    assert [e["ts"] for e in marks if e["name"] == "slow unit"][:2] == [100000, 174000]
    assert sum(e["ph"] == "b" for e in marks) == sum(e["ph"] == "e" for e in marks) > 100


def test_a_window_past_the_models_limit_still_explains_its_slow_unit(out):
    report, _ = report_on(out, percentile=99, longest=(5, 70), padding=50000)
    assert report["slowest"][0]["spent"][0]["time_us"] == pytest.approx(70000, abs=1000)
    assert row_of(report, "app.exe!deflate")["gain_percent"] == pytest.approx(45.5, abs=0.5)


def test_a_slow_units_parts_add_up_and_are_those_of_its_timeline(out):
    report, _ = report_on(out, percentile=99, way="lock", longest=(5, 70))
    for unit in report["slowest"]:
        parts = {part["name"]: part["time_us"] for part in unit["spent"]}
        assert sum(parts.values()) + unit["unsampled_us"] == pytest.approx(unit["latency_us"],
                                                                           rel=0.01)
        line = unit["timeline"]
        drawn = {name: sum(end - start for _, start, end, at in line["path"]
                           if line["names"][at] == name) for name in parts}
        assert drawn == pytest.approx(parts, abs=2 * line["grain_us"] + 10)
