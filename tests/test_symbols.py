"""Names and lines, and what is said when there are none."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import PROGRAMS, causext, contents, hottest, names, needs_wine, row_of, warnings_with
from harness import compile_program, profile, read_rank, read_report, windows_path

SAMPLING = ("--sampling", "--runs", 1)


@pytest.fixture
def moved(tmp_path):
    """A program whose PDB is in a folder of its own, and no longer where it was linked."""
    program = compile_program(PROGRAMS / "target.c", tmp_path / "bin/app.exe")
    (tmp_path / "symbols").mkdir()
    shutil.move(tmp_path / "bin/app.pdb", tmp_path / "symbols")
    return program


def test_pdbs_are_found_on_either_symbol_path(moved, out, tmp_path):
    path = windows_path(tmp_path / "symbols")
    for report in (
        profile(out, *SAMPLING, "--symbols", f"nowhere;{path}", moved, "work", 300),
        profile(out, *SAMPLING, moved, "work", 300, env={**os.environ, "_NT_SYMBOL_PATH": path}),
    ):
        assert row_of(report, "app.exe!main_work")["lines"][0]["file"].endswith("target.c")
        assert not warnings_with(report, "symbols")


@needs_wine
def test_a_dll_marked_as_wines_own_is_not_the_programs(target, out, tmp_path):
    library = compile_program(PROGRAMS / "plugin.c", tmp_path / "first.dll", "-shared",
                              "-DWORK=first_work")
    image = bytearray(library.read_bytes())
    image[64:81] = b"Wine builtin DLL!"  # with a zero after it, Wine would look for its own copy
    library.write_bytes(image)
    assert " > first.dll!" in hottest(profile(out, *SAMPLING, target, "hidden"))["name"]


@needs_wine
def test_another_dbghelp(target, out):
    copy = Path(os.environ["WINEPREFIX"]) / "drive_c/windows/system32/dbghelp.dll"
    assert "target.exe!main_work" in names(
        profile(out, *SAMPLING, "--dbghelp", copy, target, "work", 200))


def test_a_crash_in_dbghelp_names_the_module_and_spares_a_file_that_is_no_pdb(moved, out, tmp_path):
    library = compile_program(PROGRAMS / "dbghelp.c", tmp_path / "other.dll", "-shared")
    words = (*SAMPLING, "--dbghelp", library, moved, "work", 200)
    (moved.parent / "app.pdb").write_bytes(b"BSJB" * 1000)
    assert warnings_with(profile(out, *words), "unreadable")
    earlier = contents(out)
    shutil.copy(tmp_path / "symbols/app.pdb", moved.parent)
    result = causext(*words)
    assert result.returncode == 1
    assert re.search(r"DbgHelp crashed on the symbols of .*app\.exe", result.stderr)
    assert contents(out) == earlier


@pytest.mark.parametrize("damage, cause", [
    ("missing", "app.pdb was not found"), ("stale", "stale"), ("garbage", "unreadable"),
    ("cut", "unreadable")])
def test_bad_symbols_give_one_warning_and_no_wrong_name(damage, cause, moved, out, tmp_path):
    if damage == "stale":
        compile_program(PROGRAMS / "churn.c", tmp_path / "other/app.exe")
        shutil.copy(tmp_path / "other/app.pdb", moved.parent)
    elif damage == "garbage":
        (moved.parent / "app.pdb").write_bytes(b"not a PDB" * 1000)
    elif damage == "cut":
        (moved.parent / "app.pdb").write_bytes((tmp_path / "symbols/app.pdb").read_bytes()[:9000])
    report = profile(out, *SAMPLING, moved, "work", 300)
    (warning,) = warnings_with(report, "app.exe")
    assert cause in warning
    assert hottest(report)["name"] in ("app.exe (unnamed)", "app.exe!main_work")


def test_inlined_functions_have_their_names_and_lines(method, out, tmp_path):
    source = PROGRAMS / "inlined.cpp"
    program = compile_program(source, tmp_path / "app.exe", "-fno-exceptions")
    line = source.read_text().partition("hot line")[0].count("\n") + 1
    assert hottest(profile(out, *method, program))["name"] == "app.exe!mix_bits"
    assert f"app.exe!mix_bits inlined.cpp:{line}" in [
        row["name"] for row in read_rank(out / "rank_blocks.txt")]
    assert "operator<<;app.exe!mix_bits " in (out / "profile.folded").read_text()


@pytest.mark.parametrize("stripped", [False, True])
def test_a_mingw_build_without_a_pdb(stripped, method, out):
    subprocess.run(["x86_64-w64-mingw32-gcc", "-O2", "-w", "-s" if stripped else "-g0",
                    PROGRAMS / "target.c", "-o", "app.exe"], check=True)
    report = profile(out, *method, "app.exe", "work", 400)
    assert len(warnings_with(report, "app.exe has no")) == 1
    assert "app.exe" in [module["name"] for module in report["modules"]]
    if stripped:
        assert hottest(report)["name"] == "app.exe (unnamed)"
        assert any(re.fullmatch(r"app\.exe\+0x\w+", row["name"])
                   for row in read_rank(out / "rank_functions.txt"))
    else:
        assert hottest(report)["name"].startswith("app.exe!main_work")


def test_dlls_that_come_go_and_move(method, target, out, tmp_path):
    for name in ("first", "second"):
        compile_program(PROGRAMS / "plugin.c", tmp_path / f"{name}.dll", "-shared",
                        f"-DWORK={name}_work", "-Wl,--image-base=0x180000000")
    report = profile(out, *method, target, "plugins")
    assert {name for name in names(report) if name.endswith("_work") and ".dll" in name} == {
        "first.dll!first_work", "second.dll!second_work"}


def test_code_counts_as_the_export_that_called_it_but_never_takes_its_name(target, out):
    subprocess.run(["x86_64-w64-mingw32-gcc", "-O2", "-s", "-shared", "-fno-toplevel-reorder",
                    "-DWORK=first_work", PROGRAMS / "plugin.c", "-o", "first.dll"], check=True)
    assert hottest(profile(out, *SAMPLING, target, "hidden"))["name"] == "first.dll!first_work"
    assert read_rank(out / "rank_functions.txt")[0]["name"].startswith("first.dll+0x")


def test_generated_code_is_ranked(method, target, out):
    report = profile(out, *method, target, "generated")
    assert hottest(report)["name"] == "[generated] (unnamed)"
    assert warnings_with(report, "compiled at run time")


def test_a_trial_spares_generated_code_wherever_it_lands(target, out):
    # Five runs leave room for a trial even if the control must be repeated.
    result = causext("--runs", 5, "--undisturbed", 0, "--focus", "[generated] (unnamed)", target,
                     "generated")
    assert "`code compiled at run time` twice as fast" in result.stdout
    saved = [run["saved_us"] for run in read_report(out)["runs"] if run["kind"] == "trial"]
    assert saved and min(saved) > 0
