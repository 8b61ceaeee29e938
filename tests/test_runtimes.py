"""What the runtimes of Go, .NET and Node cost, as rows and as offenders."""

import subprocess

import pytest

from conftest import PROGRAMS, build_dotnet, fetched, names, row_of, warnings_with
from harness import CAUSEXT, compile_go, profile, read_report, start, windows_path, wine

ONCE = ("--runs", 1, "--undisturbed", 0)
COLLECTOR = "[garbage collector]"


@pytest.fixture(scope="module")
def troubles(tmp_path_factory):
    return build_dotnet("Troubles.cs", tmp_path_factory.mktemp("dotnet"), "dotnet-10")


@pytest.fixture(autouse=True)
def single_mapping(monkeypatch):
    """Under Wine 8, .NET 10 crashes on freeing code that it maps twice, if any tool traces it."""
    monkeypatch.setenv("DOTNET_EnableWriteXorExecute", "0")


def test_go_has_one_row_for_its_collector(out):
    fetched("go-nocgo/bin/go")
    compile_go(PROGRAMS / "garbage.go", "app.exe")
    report = profile(out, *ONCE, "--allocations", "app.exe")
    assert "GOGC" in row_of(report, COLLECTOR)["evidence"]
    assert not [name for name in names(report) if "runtime.scanobject" in name]
    assert COLLECTOR + " > app.exe!runtime." in (out / "rank_blocks.txt").read_text()
    assert warnings_with(report, "Go keeps a heap of its own")
    assert all(site["gain_percent"] is None for site in report["allocations"]["sites"])


def test_node_has_one_row_for_its_collector(out):
    report = profile(out, *ONCE, fetched("nodejs/node.exe"), PROGRAMS / "garbage.js")
    assert "semi-space-size" in row_of(report, COLLECTOR)["evidence"]


def test_dotnet_tells_of_its_collections_and_only_on_request_of_its_objects(troubles, out):
    report = profile(out, *ONCE, *troubles, "objects")
    assert "It stopped the program" in row_of(report, COLLECTOR)["evidence"]
    assert report["collections"]["count"] >= 1
    assert "toll kind=objects" not in (out / "ledger_locations.txt").read_text()
    found = profile(out, *ONCE, "--allocations", *troubles, "objects")["allocations"]
    assert [found[key][0]["name"] for key in ("sites", "types", "areas")] == [
        "[generated]!Troubles.Grow", "Link", "Troubles"]
    assert found["sites"][0]["bytes"] == pytest.approx(6e6 * 24, rel=0.1)
    assert found["sites"][0]["count"] == pytest.approx(6e6, rel=0.1)
    assert found["bytes"] < 1.5 * 6e6 * 24  # the pages that hold them do not count again


def test_dotnet_attached_has_names_and_objects(troubles, out, tmp_path):
    with start(*troubles, "serve", stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            report = profile(out, "--pid", int(server.stdout.readline()), "--allocations",
                             "--duration", 2)
        finally:
            (tmp_path / "stop.txt").touch()
    assert server.returncode == 0 and row_of(report, COLLECTOR)
    assert [report["allocations"][key][0]["name"] for key in ("sites", "types")] == [
        "[generated]!Troubles.Grow", "Link"]


def test_against_keeps_dotnets_names(troubles, out):
    """Whether a move is beyond its error depends on the noise, so this reads the rows."""
    before = subprocess.list2cmdline([*map(windows_path, troubles), "exception"])
    wine(CAUSEXT, "--out", out, "--runs", 3, "--against", before, *troubles, "objects")
    found = names(read_report(out / "after"))
    assert COLLECTOR in found and [name for name in found if "Troubles.Grow" in name]


@pytest.mark.parametrize("mode, kind, method", [
    ("exception", "exception", "Refuse"), ("contention", "contention", "Queue"),
    ("starvation", "starvation", "Block"), ("awaiting", "starvation", "Await")])
def test_dotnet_offenders_have_their_method(mode, kind, method, troubles, out):
    offenders = profile(out, *ONCE, *troubles, mode)["offenders"]
    assert (kind, f"Troubles.{method}") in [(row["kind"], row["method"]) for row in offenders]
    assert f"`Troubles.{method}`" in (out / "report.md").read_text()


def test_dotnet_that_fails_with_its_events_on_can_do_without(troubles, out, monkeypatch):
    result = wine(CAUSEXT, "--out", out, *troubles, "shy")
    assert result.returncode == 1 and "DOTNET_EnableDiagnostics=0" in result.stderr
    monkeypatch.setenv("DOTNET_EnableDiagnostics", "0")
    assert profile(out, *ONCE, *troubles, "shy")["functions"]
