"""Names from PDBs, through Microsoft's DbgHelp as users have it, and through Wine's."""

import os
import shutil
import subprocess

import pytest

from conftest import PROGRAMS, fetched, hottest, names, warnings_with
from harness import compile_program, profile, windows_path

SAMPLING = ("--sampling", "--runs", 1)


def with_microsofts(out, *words):
    library = fetched("microsoft/*dbgeng/*/content/amd64/dbghelp.dll")
    overrides = os.environ["WINEDLLOVERRIDES"] + ";dbghelp,dbgcore=n"
    return profile(out, "--dbghelp", library, *words,
                   env={**os.environ, "WINEDLLOVERRIDES": overrides})


@pytest.fixture(params=[with_microsofts, profile], ids=["microsoft", "wine"])
def run(request):
    return request.param


def build_twins(pdb):
    subprocess.run(["clang", "--driver-mode=cl", "/O2", "/Gy", "/Z7", "/GS-", "/Zl", "/utf-8", "/c",
                    "/Fotwins.obj", "--", PROGRAMS / "twins.c"], check=True)
    kernel = subprocess.check_output(["x86_64-w64-mingw32-gcc", "-print-file-name=libkernel32.a"])
    subprocess.run(["lld-link", "/debug", "/opt:icf", "/nodefaultlib", "/entry:start",
                    "/subsystem:console", f"/pdb:{pdb}", "twins.obj", kernel.strip()], check=True)


def test_a_pdb_from_msvc(out, tmp_path):
    """Python keeps its native names while it parses, since it has no frame of its own yet."""
    (tmp_path / "long.py").write_text("if 0: a = b(c, d)\n" * 30000)
    report = with_microsofts(out, "--sampling", "--runs", 3, fetched("python/python.exe"),
                             tmp_path / "long.py")
    assert any(line["line"] and line["file"].endswith(("parser.c", "pegen.c"))
               for row in report["functions"] if row["name"].startswith("python312.dll!")
               for line in row["lines"])
    assert not warnings_with(report, "python312.dll")


def test_inlined_frames_and_lines(run, out, tmp_path):
    source = PROGRAMS / "inlined.cpp"
    program = compile_program(source, tmp_path / "app.exe", "-fno-exceptions")
    line = source.read_text().partition("hot line")[0].count("\n") + 1
    assert hottest(run(out, *SAMPLING, program))["lines"][0]["name"] == (
        f"app.exe!mix_bits inlined.cpp:{line}")
    assert "operator<<;app.exe!mix_bits " in (out / "profile.folded").read_text()


def test_names_that_are_not_ascii(out):
    build_twins("d\u00e9bug \u4e16.pdb")
    report = with_microsofts(out, *SAMPLING, "twins.exe")
    assert "twins.exe!gr\u00f6\u00dfe_\u4e16\u754c" in names(report)
    os.remove("d\u00e9bug \u4e16.pdb")
    assert warnings_with(with_microsofts(out, *SAMPLING, "twins.exe"), "d\u00e9bug \u4e16.pdb was")


@pytest.mark.parametrize("name", ["called", "uncalled"])
def test_folded_functions_show_both_names_and_take_either(name, run, out):
    build_twins("twins.pdb")
    report = run(out, "--runs", 1, "--undisturbed", 0, "--focus", name, "twins.exe")
    assert {"twins.exe!called = uncalled", "twins.exe!uncalled = called"} & set(names(report))


@pytest.mark.parametrize("beside, cause", [
    (None, "was not found"), ("churn.c", "from another build"), (b"junk" * 999, "unreadable")],
    ids=["missing", "mismatched", "unreadable"])
def test_a_bad_pdb_is_named_for_what_it_is_and_hides_no_good_one(beside, cause, run, out, tmp_path):
    program = compile_program(PROGRAMS / "target.c", tmp_path / "bin/app.exe")
    (tmp_path / "good").mkdir()
    shutil.move("bin/app.pdb", "good")
    if isinstance(beside, str):
        compile_program(PROGRAMS / beside, tmp_path / "other/app.exe")
        shutil.copy("other/app.pdb", "bin")
    elif beside:
        (tmp_path / "bin/app.pdb").write_bytes(beside)
    (warning,) = warnings_with(run(out, *SAMPLING, program, "work", 200), "app.exe")
    assert cause in warning
    report = run(out, *SAMPLING, "--symbols", windows_path(tmp_path / "good"), program, "work", 200)
    assert hottest(report)["name"] == "app.exe!main_work" and not warnings_with(report, "app.exe")


def test_prepare_can_replace_the_pdb(run, target, out):
    shutil.copytree(target.parent, "bin")
    report = run(out, "--sampling", "--runs", 3, "--prepare",
                 f'copy /y "{windows_path(target.with_suffix(".pdb"))}" bin', "bin\\target.exe",
                 "work", 100)
    assert hottest(report)["name"] == "target.exe!main_work"
