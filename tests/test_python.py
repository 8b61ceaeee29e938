"""Python's own names, and the GIL."""

import re
import subprocess

import pytest

from conftest import PROGRAMS, fetched, hottest, names, row_of, warnings_with
from harness import ROOT, compile_program, profile, start, wine

ONCE = ("--runs", 1, "--undisturbed", 0)
CHORES = PROGRAMS / "chores.py"
HOMES = {11: "python-3.11", 12: "python", 13: "python-3.13", 14: "python-3.14"}


def python(minor=12):
    return fetched(f"{HOMES[minor]}/python.exe")


@pytest.mark.parametrize("minor", HOMES)
def test_each_kind_of_frame_has_its_name(minor, out):
    report = profile(out, "--sampling", "--runs", 1, python(minor), "-S", CHORES, "frames")
    line = CHORES.read_text(encoding="utf-8").partition("hot line")[0].count("\n") + 1
    assert row_of(report, "chores.py!Grid.zähle")["lines"][0]["name"].endswith(f"chores.py:{line}")
    assert {"chores.py!rows", "chores.py!fetch"} <= set(names(report))
    stacks = (out / "profile.folded").read_text(encoding="utf-8")
    assert "chores.py!<module>;chores.py!frames;chores.py!rows " in stacks
    assert re.search(r"chores.py!frames;runners.py!run;.*;chores.py!fetch ", stacks)
    assert "_PyEval_EvalFrameDefault;chores.py" not in stacks
    assert not warnings_with(report, "has no")


@pytest.mark.parametrize("minor", [11, 14])
def test_the_gil_is_a_lock_and_more_cores_gain_nothing(minor, out):
    report = profile(out, *ONCE, "--focus", "count", "--focus", f"python3{minor}.dll",
                     python(minor), "-S", CHORES, "threads")
    function, interpreter = (row["samples"] for row in report["experiments"])
    assert interpreter > function > 0
    waits = [wait for wait in report["waits"] if wait["object"] == "GIL"]
    assert waits and {wait["kind"] for wait in waits} == {"lock"}
    assert {"chores.py!count", "chores.py!Grid.zähle"} <= {wait["ended_by"] for wait in waits}
    assert not warnings_with(report, "No thread was found")
    assert not [row for row in report["scaling"] if (row["gain_low_percent"] or 0) > 0]


def test_a_venv_and_its_workers(out, tmp_path):
    wine(python(), "-m", "venv", "--without-pip", tmp_path / "venv").check_returncode()
    report = profile(out, "--sampling", "--runs", 1, tmp_path / "venv/Scripts/python.exe", CHORES,
                     "processes")
    assert row_of(report, "chores.py!count")["running_share_percent"] > 0


def test_attached(out, tmp_path):
    with start(python(), "-S", CHORES, "serve", stdout=subprocess.PIPE,
               stderr=subprocess.STDOUT) as server:
        try:
            report = profile(out, "--pid", int(server.stdout.readline()), "--duration", 1)
        finally:
            (tmp_path / "stop.txt").touch()
    assert hottest(report)["name"] == "chores.py!count" and server.returncode == 0


def test_an_unknown_version_keeps_its_native_frames(out, tmp_path):
    (tmp_path / "future.c").write_text("""
        __declspec(dllexport) const unsigned long Py_Version = 0x036300f0;
        __declspec(dllexport) char _PyRuntime[4096];
        __declspec(dllexport) void _PyEval_EvalFrameDefault(void)
        { for (volatile int i = 0; i < 1000000000; i++) {} }""")
    (tmp_path / "main.c").write_text(
        "void _PyEval_EvalFrameDefault(void); int main(void) { _PyEval_EvalFrameDefault(); }")
    library = compile_program(tmp_path / "future.c", tmp_path / "python399.dll", "-shared")
    report = profile(out, "--sampling", "--runs", 1,
                     compile_program(tmp_path / "main.c", tmp_path / "app.exe", str(library)))
    assert hottest(report)["name"].endswith("python399.dll!_PyEval_EvalFrameDefault")
    assert len(warnings_with(report, "python399.dll")) == 1


FIELDS = {
    11: """_PyRuntimeState interpreters.head; PyInterpreterState next;
        PyInterpreterState threads.head;
        _PyRuntimeState ceval.gil; PyThreadState next; PyThreadState native_thread_id;
        PyThreadState cframe; _PyInterpreterFrame previous; _PyInterpreterFrame f_code;
        _PyInterpreterFrame prev_instr; _PyInterpreterFrame is_entry; PyCodeObject co_filename;
        PyCodeObject co_qualname; PyCodeObject co_linetable; PyCodeObject co_firstlineno;
        PyCodeObject co_code_adaptive; PyCompactUnicodeObject utf8_length""",
    13: """runtime_state.interpreters_head interpreter_state.next interpreter_state.threads_head
        interpreter_state.gil_runtime_state thread_state.next thread_state.native_thread_id
        thread_state.current_frame interpreter_frame.previous interpreter_frame.executable
        interpreter_frame.instr_ptr interpreter_frame.owner code_object.filename
        code_object.qualname code_object.linetable code_object.firstlineno
        code_object.co_code_adaptive unicode_object.asciiobject_size"""}
FIELDS[12] = (FIELDS[11].replace("_PyRuntimeState ceval.gil", "PyInterpreterState _gil")
              .replace("is_entry", "owner"))
FIELDS[13] = FIELDS[14] = ";".join(f"_Py_DebugOffsets {field}" for field in FIELDS[13].split())


@pytest.mark.parametrize("minor", HOMES)
def test_offsets_are_those_of_the_headers(minor, tmp_path):
    table = (ROOT / "causext.c").read_text().split("python_layouts[][PYTHON_FIELDS] = {")[1]
    known = [*zip(FIELDS[minor].split(";"),
                  re.findall(r"\d+", table.splitlines()[minor - 10]), strict=True),
             ("struct _gil_runtime_state locked", 16), ("PyASCIIObject length", 16),
             ("struct _gil_runtime_state mutex", 40 if minor < 13 else 32),
             ("PyASCIIObject state", 32), ("PyBytesObject ob_sval", 32)]
    (tmp_path / "offsets.c").write_text(
        "#include <Python.h>\n#include <pycore_runtime.h>\n#include <pycore_interp.h>\n"
        "#include <pycore_frame.h>\n" + "".join(
            '_Static_assert(offsetof({}, {}) == {}, "");\n'.format(*field.rsplit(None, 1), offset)
            for field, offset in known))
    headers = python(minor).parent / "include"
    subprocess.run(["clang", "--target=x86_64-w64-mingw32", "-fms-extensions", "-w",
                    "-fsyntax-only", "-DPy_BUILD_CORE", f"-I{headers}", f"-I{headers}/internal",
                    f"-I{headers}/internal/mimalloc", "offsets.c"], check=True)
