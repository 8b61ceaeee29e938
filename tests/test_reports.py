"""Stored ledgers, and the text that is made from them."""

import json
import os
import re
import subprocess

import pytest

from conftest import FIXTURES, causext, contents, names, needs_wine, row_of, unwrapped
from harness import CAUSEXT, command_line, profile, read_rank, read_report
from simulate import Ledger

LEDGER = "ledger_locations.txt"
GOOD = (FIXTURES / "v1_speedup.txt").read_bytes()
AWKWARD = ['operator<<', '</script><b>x', 'a|b;c\t"d"', "`e` *f* [g](h) \\", "ends in 7"]


def report_on(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / LEDGER).write_bytes(text)
    return causext("--report", folder)


def test_report_makes_the_same_bytes_from_the_ledger_alone(method, target, out, tmp_path):
    profile(out, *method, target, "legs")
    assert report_on(tmp_path / "again", (out / LEDGER).read_bytes()).returncode == 0
    assert contents(tmp_path / "again") == contents(out)
    assert len(contents(out)) == (16 if "--undisturbed" in method else 15)


@pytest.mark.parametrize("name", ["speedup", "pause", "sampling"])
def test_version_1_ledgers_open_whole(name, out):
    text = (FIXTURES / f"v1_{name}.txt").read_bytes()
    assert report_on(out, text).returncode == 0
    report = read_report(out)
    assert report["quality"]["complete"] and len(report["runs"]) == text.count(b"\nend ")
    assert "`burn_critical`" in report["finding"] or name == "sampling"
    if name == "speedup":
        assert row_of(report, "causext.exe!burn_critical")["gain_percent"] > 35
        assert row_of(report, "causext.exe!burn_slack")["misleading"]


@pytest.mark.parametrize("name", [f"v{version}_{kind}" for version in (2, 3, 4, 5)
                                  for kind in ("speedup", "windows")])
def test_recorded_ledgers_open_whole(name, out):
    text = (FIXTURES / f"{name}.txt").read_bytes()
    assert report_on(out, text).returncode == 0
    report = read_report(out)
    assert report["quality"]["complete"] and len(report["runs"]) == text.count(b"\nend ")
    assert report["functions"][0]["gain_percent"] > 10 and report["timeline"]["path"]
    assert bool(report["control"]) == (name >= "v4")


def test_version_5_keeps_processes_and_files(out):
    assert report_on(out, (FIXTURES / "v5_build.txt").read_bytes()).returncode == 0
    assert "200 <big>.c" in read_report(out)["processes"][0]["name"]
    assert report_on(out, (FIXTURES / "v5_files.txt").read_bytes()).returncode == 0
    assert sorted(row["writes"] for row in read_report(out)["files"]) == [1] * 40 + [120]


def test_version_1_may_have_earned_less_than_nothing(out):
    assert report_on(out, re.sub(rb"earned_us=\d+", b"earned_us=-", GOOD, count=1)).returncode == 0
    assert len(read_report(out)["runs"]) == GOOD.count(b"\nend ")


def test_a_run_shorter_than_its_own_looks_gives_no_absurd_gain(out):
    result = report_on(out, re.sub(rb"wall_us=\d+", b"wall_us=1", GOOD))
    assert result.returncode == 1 and "not a valid value" in result.stderr


@pytest.mark.parametrize("change", [
    lambda text: text.replace(b"\n", b"\r\n"),
    lambda text: b"\xef\xbb\xbf" + text,
    lambda text: b"\n" + text.replace(b"\n", b" \n\n"),
    lambda text: text.rstrip(),
], ids=["crlf", "bom", "blank-lines", "no-last-newline"])
def test_a_resaved_ledger_reads_the_same(change, out, tmp_path):
    report_on(out, GOOD)
    assert report_on(tmp_path / "resaved", change(GOOD)).returncode == 0
    assert contents(tmp_path / "resaved") == {**contents(out), LEDGER: change(GOOD)}


@pytest.mark.parametrize("ending", [b"", b"\r\n"])
def test_a_ledger_cut_off_mid_run_gives_its_finished_runs(ending, out):
    result = report_on(out, GOOD[:GOOD.index(b"\nrun id=12 ") + 400] + ending)
    assert result.returncode == 0 and "cut off" in result.stdout
    assert len(read_report(out)["runs"]) == 12


@pytest.mark.parametrize("old, new, cause", [
    (b"version=1", b"version=6", "version 6 is newer"),
    (b"causext-ledger", b"something", "not a causext ledger"),
    (b"wall_us=", b"wall_us=x", "not a valid value for 'wall_us'"),
    (b"stack id=3 ", b"stack id=4 ", "id=4, but the lines above make it 3"),
    (b" 0:r", b" 99:r", "'99:r"),
    (b"look at_us", b"<<<<<<< at_us", "unexpected '<<<<<<<'"),
])
def test_a_damaged_ledger_gets_its_line_number(old, new, cause, out):
    result = report_on(out, GOOD.replace(old, new, 1))
    line = GOOD[:GOOD.index(old)].count(b"\n") + 1
    assert result.returncode == 1 and f"line {line}: " in result.stderr and cause in result.stderr
    assert list(contents(out)) == [LEDGER]


def test_ledgers_that_cannot_be_read_at_all(out):
    assert "not a folder with a ledger_locations.txt" in causext("--report", out).stderr
    assert "line 1: the ledger ends before" in report_on(out, b"").stderr
    assert "UTF-16" in report_on(out, GOOD.decode().encode("utf-16")).stderr
    os.truncate(out / LEDGER, (1 << 30) + 1)
    assert "exceeds the limit of 1024 MB" in causext("--report", out).stderr
    (out / LEDGER).unlink()


def test_the_summary_is_one_plain_screen(out):
    text = report_on(out, GOOD).stdout
    lines = [line for line in text.splitlines() if "causext --" not in line]  # commands stay whole
    assert max(map(len, lines)) < 80 and len(lines) <= 30
    assert re.search(r"`burn_critical` twice as fast: the command takes \d+ % less time \(\d+ to",
                     unwrapped(text))
    assert "Looks hot, but gains little or nothing: `burn_slack`" in text
    assert "\x1b" not in text and "Next:" in text


@needs_wine
@pytest.mark.parametrize("no_colour", ["", "1"])
def test_colour_only_on_a_console_that_wants_it(no_colour, out):
    report_on(out, GOOD)
    master, slave = os.openpty()
    process = subprocess.Popen(command_line(CAUSEXT, "--report", out), stdin=slave, stdout=slave,
                               stderr=slave, env={**os.environ, "NO_COLOR": no_colour},
                               start_new_session=True)
    os.close(slave)
    screen = b""
    while b"Next:" not in screen:
        screen += os.read(master, 4096)
    assert process.wait(60) == 0
    os.close(master)
    assert (b"1;32m" in screen) == (not no_colour)


def test_coz_gets_measured_points_with_a_baseline_each(out):
    report_on(out, GOOD)
    lines = [line.split("\t") for line in (out / "profile.coz").read_text().splitlines()]
    durations = {}
    for record, point in zip(lines[:-1:2], lines[1::2]):
        assert record[0] == "experiment"
        assert point == ["throughput-point", "name=end-to-end", "delta=5"]
        fields = dict(field.split("=", 1) for field in record[1:])
        durations.setdefault(fields["selected"], {})[fields["speedup"]] = int(fields["duration"])
    assert all(set(points) == {"0.00", "0.50"} for points in durations.values())
    critical = durations["causext.exe!burn_critical"]
    assert critical["0.50"] < 0.7 * critical["0.00"]


def test_awkward_names_stay_text_in_every_format(out):
    ledger = Ledger("speedup", AWKWARD, command='app.exe "</script>" a|b;\tc')
    ledger.add_run("survey", 1000000, [[f"r{1 + i % 5}"] for i in range(200)])
    assert causext("--report", ledger.save(out)).returncode == 0
    report = read_report(out)
    assert sorted(names(report)) == sorted(f"app.exe!{name}" for name in AWKWARD)
    assert report["settings"]["command"] == 'app.exe "</script>" a|b;\tc'
    assert report["runs"][0]["cycles"] is None and report["schema_version"] == 1
    assert {row["name"] for row in read_rank(out / "rank_functions.txt")} == {
        "app.exe!" + name.replace("\t", " ") for name in AWKWARD}
    for line in (out / "profile.folded").read_text().splitlines():
        assert re.fullmatch(r"app\.exe!main;[^;\t]+ 40", line) and not re.search(r" \d+ 40$", line)
    frames = json.loads((out / "profile.speedscope.json").read_text())["shared"]["frames"]
    assert {"name": "app.exe!</script><b>x"} in frames
    markdown = (out / "report.md").read_text()
    table = [line for line in markdown.splitlines() if line.startswith("|")]
    assert len(table) == 7 and {len(re.findall(r"(?<!\\)\|", line)) for line in table} == {7}
    assert "<" not in re.sub(r"(?<!\\)`[^`]*`", "", markdown) and "\\*f\\*" in markdown
    assert (out / "report.html").read_text().count("</script>") == 2


def test_a_run_of_ten_minutes(out):
    ledger = Ledger("speedup", ["parse", "emit"])
    ledger.add_run("survey", 600000000, [["r1" if i % 4 else "r2"] for i in range(60000)])
    assert causext("--report", ledger.save(out)).returncode == 0
    row = row_of(read_report(out), "app.exe!parse")
    assert (row["gain_percent"], row["impact_us"]) == (37.5, 225000000)
    assert (out / "report.html").stat().st_size < 200000
