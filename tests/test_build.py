"""build.bat under Wine's cmd, with clang and lld standing in for MSVC, and the package."""

import os
import re
import shutil
import subprocess
import zipfile

import pytest

from conftest import PROGRAMS
from harness import OUT, ROOT, compile_program, windows_path, wine

SCRIPT = r"""#!/bin/bash
tool=$1; shift
set -- "${@//\\//}"
case $tool in
cl*) exec clang --driver-mode=cl -Wno-unused-command-line-argument "${@/\/O2//Od}" ;;
*) exec lld-link "${@/kernel32.lib/$(x86_64-w64-mingw32-gcc -print-file-name=libkernel32.a)}" ;;
esac
"""


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "a clone"
    folder.mkdir()
    for name in ("causext.c", "build.bat", "config.bat"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def studio(tmp_path):
    """The environment of a machine with stand-in tools, under a path with parentheses."""
    root = tmp_path / "Program Files (x86)"
    tools = root / "Studio/VC/Auxiliary/Build"
    stand_in = compile_program(PROGRAMS / "stand_in.c", tools / "cl.exe")
    shutil.copy(stand_in, tools / "link.exe")
    installer = root / "Microsoft Visual Studio/Installer"
    installer.mkdir(parents=True)
    shutil.copy(stand_in, installer / "vswhere.exe")
    (tools / "vcvars64.bat").write_bytes(b'@set "PATH=%~dp0;%PATH%"\r\n')
    script = tmp_path / "stand_in.sh"
    script.write_text(SCRIPT)
    script.chmod(0o755)
    return {"root": root, "vcvars": tools / "vcvars64.bat",
            "env": {**os.environ, "STAND_IN_SCRIPT": str(script),
                    "STAND_IN_STUDIO": windows_path(root / "Studio")}}


def build_bat(clone, arguments, settings=None, env=None):
    lines = [f'@set "{name}={windows_path(path)}"' for name, path in (settings or {}).items()]
    lines += [f"@build.bat {arguments}", ""]  # Wine's `call` turns every failure into 1
    (clone / "drive.bat").write_text("\r\n".join(lines))
    return wine("cmd", "/c", "drive.bat", cwd=clone, env=env)


def test_batch_files_have_crlf_endings():
    for name in ("build.bat", "config.bat"):
        text = (ROOT / name).read_bytes()
        assert text.count(b"\n") == text.count(b"\r\n") > 0


def test_run_finds_the_tools_builds_and_passes_the_self_test(clone, studio):
    result = build_bat(clone, "run", {"ProgramFiles(x86)": studio["root"]}, studio["env"])
    assert result.returncode == 0, result.stdout + result.stderr
    assert (clone / "out/causext.pdb").exists()
    assert "self-test passed" in (clone / "out/self_test.txt").read_text()


def test_a_failed_check_exits_with_its_line(clone, studio):
    source = (clone / "causext.c").read_text().replace("1414213.56", "1414214.56")
    (clone / "causext.c").write_text(source)
    line = source[:source.index("1414214.56")].count("\n") + 1
    result = build_bat(clone, "run", {"VCVARS64": studio["vcvars"]}, studio["env"])
    assert result.returncode == line % 256  # all that a Unix parent sees of it
    assert f"FAILED at causext.c:{line}" in (clone / "out/self_test.txt").read_text()


@pytest.mark.parametrize("override", [False, True])
def test_without_tools_it_says_what_to_install(clone, override):
    result = build_bat(clone, "", {"VCVARS64": clone / "none.bat"} if override else None)
    assert result.returncode == 1
    assert "Desktop development with C++" in result.stdout
    assert ("none.bat" in result.stdout) == override


def test_the_package_works_from_any_folder(tmp_path):
    subprocess.run([ROOT / "tools/wine.sh", "package"], check=True)
    with zipfile.ZipFile(OUT / "causext.zip") as archive:
        linked = re.findall(r"\]\((docs/[^)#]*)", (ROOT / "README.md").read_text())
        assert {"LICENSE", "README.md", "causext.pdb", *linked} <= set(archive.namelist())
        archive.extractall(tmp_path / "tool")
    exe = tmp_path / "tool/causext.exe"
    assert "burn_critical" in wine(exe, "--sampling", "--runs", 1, exe, "--burn", 300).stdout


def test_wines_server_has_the_priority_that_causext_has():
    if not os.environ.get("CAUSEXT_PRIORITY"):
        pytest.skip("real-time priorities are not allowed here")
    servers = subprocess.check_output(["pidof", "wineserver", "wineserver64"]).split()
    assert os.SCHED_FIFO in [os.sched_getscheduler(int(server)) for server in servers]
