"""Building Windows programs and running them, on Windows or under Wine."""

import functools
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "out"
CAUSEXT = OUT / "causext.exe"
FETCHED = OUT / "fetched"  # by tools/fetch.sh
IS_NATIVE = sys.platform == "win32"

Result = subprocess.CompletedProcess[str]


def windows_path(path: Path) -> str:
    return str(path) if IS_NATIVE else "Z:" + str(path).replace("/", "\\")


@functools.cache
def libgcc_folder() -> Path:
    command = ["x86_64-w64-mingw32-gcc", "-print-libgcc-file-name"]
    return Path(subprocess.check_output(command, text=True).strip()).parent


def compile_program(source: Path, target: Path, *flags: str) -> Path:
    """Builds an optimised x64 program with a PDB beside it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["clang", "--target=x86_64-w64-mingw32", "-O2", "-g", "-gcodeview", "-fuse-ld=lld",
         f"-L{libgcc_folder()}", "-Wl,--pdb=", str(source), "-o", str(target), *flags],
        check=True,
    )
    return target


def compile_go(source: Path, target: Path, *flags: str, cwd: Path | None = None) -> Path:
    """Builds a Go program, and gives Wine the DLL that it needs."""
    library = Path(os.environ["WINEPREFIX"]) / "drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        compile_program(ROOT / "tests/programs/prng.c", library, "-shared")
    go = FETCHED / "go-nocgo"
    subprocess.run([go / "bin/go", "build", "-o", target, *flags, source], check=True, cwd=cwd,
                   env={**os.environ, "GOOS": "windows", "GOCACHE": str(go / "cache")})
    return target


def compile_dotnet(source: Path, target: Path, package: str = "dotnet-runtime") -> list[object]:
    """Builds a C# program for a fetched runtime, with ASP.NET if that has it, and returns its
    command."""
    runtime = FETCHED / package / "dotnet/dotnet.exe"
    sdk = subprocess.check_output(["dotnet", "--list-sdks"], text=True).split()
    frameworks = sorted(runtime.parent.glob("shared/*/*"))
    subprocess.run(["dotnet", f"{sdk[1][1:-1]}/{sdk[0]}/Roslyn/bincore/csc.dll", "-nologo",
                    "-optimize", f"-out:{target}", source,
                    *(f"-r:{library}" for folder in frameworks
                      for library in folder.glob("[MS]*.dll")
                      if "Native" not in library.name)], check=True)
    target.with_suffix(".runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
        "framework": {"name": frameworks[0].parent.name, "version": frameworks[0].name},
        "configProperties": {"System.Globalization.Invariant": True}}}))
    return [runtime, target]


def command_line(*words: object) -> list[str]:
    """A command with paths as Windows spells them. Under Wine, causext gets a high priority."""
    is_causext = isinstance(words[0], Path) and words[0].name == CAUSEXT.name
    priority = os.environ.get("CAUSEXT_PRIORITY", "").split() if is_causext else []
    return [*([] if IS_NATIVE else [*priority, "wine"]),
            *(windows_path(w) if isinstance(w, Path) else str(w) for w in words)]


def wine(*words: object, timeout: float = 600, **options: Any) -> Result:
    """The end of the error stream is not awaited for long. All of Wine's processes inherit it, and
    one that is ended with its job while it is still starting never exits. It must be a pipe, since
    Python does not start under Wine with a file there."""
    reader, writer = os.pipe()
    errors: list[bytes] = []

    def listen() -> None:
        while data := os.read(reader, 1 << 16):
            errors.append(data)
        os.close(reader)

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        result = subprocess.run(command_line(*words), stdin=subprocess.DEVNULL, stderr=writer,
                                stdout=subprocess.PIPE, encoding="utf-8", errors="replace",
                                timeout=timeout, **options)
    finally:
        os.close(writer)
    listener.join(20)
    result.stderr = b"".join(errors).decode(errors="replace").replace("\r\n", "\n")
    return result


def profile(folder: Path, *words: object, causext: Path = CAUSEXT,
            **options: Any) -> dict[str, Any]:
    """Runs causext, which must succeed, and returns its report.json."""
    result = wine(causext, "--quiet", "--out", folder, *words, **options)
    if result.returncode:
        raise RuntimeError(f"causext exited with {result.returncode}: {result.stderr}")
    return read_report(folder)


def start(*words: object, **options: Any) -> "subprocess.Popen[str]":
    """Starts a program that `interrupt` can reach."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(command_line(*words), stdin=subprocess.DEVNULL, text=True, **options)


def interrupt(process: "subprocess.Popen[str]") -> None:
    if sys.platform == "win32":
        process.send_signal(signal.CTRL_BREAK_EVENT)
    else:
        process.send_signal(signal.SIGINT)


def start_detached(starter: Path, command: str, log: Path, **options: Any) -> int:
    """Starts a command that goes on running, by tests/programs/starter.c, and returns its id."""
    with log.open("wb") as output:
        subprocess.run(command_line(starter, command), stdin=subprocess.DEVNULL, stdout=output,
                       stderr=subprocess.DEVNULL, check=True, **options)
    return int(log.read_text().split("started ")[1].split()[0])


def read_report(folder: Path) -> dict[str, Any]:
    report: dict[str, Any] = json.loads((folder / "report.json").read_text(encoding="utf-8"))
    return report


def read_rank(path: Path) -> list[dict[str, str]]:
    """The rows of a rank file, by column name."""
    lines = [line for line in path.read_text(encoding="utf-8").splitlines() if line[0] != "#"]
    columns = lines[0].split()
    return [dict(zip(columns, line.split(None, len(columns) - 1))) for line in lines[1:]]
