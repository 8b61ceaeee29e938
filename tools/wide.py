"""Many cores out of two: a Wine that counts any number, and programs whose work needs none."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import OUT, ROOT, compile_go, compile_program

SOURCES = ROOT / "tools/bench/wide"
FOLDER = OUT / "wide"


def build() -> None:
    for name in ("pools", "decisions", "media", "serving"):
        compile_program(SOURCES / f"{name}.c", FOLDER / f"{name}.exe", "-lws2_32",
                        "-lsynchronization")
    subprocess.run(["x86_64-w64-mingw32-g++-posix", "-O2", "-g", "-w", "-fopenmp", "-static",
                    "-D_WIN32_WINNT=0x0a00", "-idirafter", "/usr/include",
                    SOURCES / "libraries.cpp", "-o", FOLDER / "libraries.exe", "-lws2_32"],
                   check=True)
    compile_go(Path("."), FOLDER / "goroutines.exe", cwd=SOURCES / "go")
    crate = shutil.copytree(SOURCES / "rayon", FOLDER / "rayon", dirs_exist_ok=True)
    subprocess.run(["/usr/bin/cargo", "build", "--quiet", "--offline", "--release", "--target",
                    "x86_64-pc-windows-gnu", "--config", "source.crates-io.replace-with='debian'",
                    "--config", "source.debian.directory='/usr/share/cargo/registry'"],
                   cwd=crate, check=True,
                   env={**os.environ, "RUSTC": "/usr/bin/rustc", "CARGO_HOME": str(crate)})
    shutil.copy(crate / "target/x86_64-pc-windows-gnu/release/stealing.exe", FOLDER)


@contextlib.contextmanager
def machine(cores: int) -> Iterator[None]:
    """Until it ends, whatever runs under Wine has this many processors. 0 leaves them real."""
    if not cores:
        yield
        return
    earlier, library, prefix = dict(os.environ), FOLDER / "cores.so", FOLDER / "wine"
    FOLDER.mkdir(exist_ok=True)
    subprocess.run(["clang", "-shared", "-fPIC", SOURCES / "cores.c", "-o", library], check=True)
    if not prefix.exists():
        subprocess.run(["cp", "-a", os.environ["WINEPREFIX"], prefix], check=True)
    os.environ.update(WINEPREFIX=str(prefix), WIDE_CORES=str(cores),
                      LD_PRELOAD=f"{library} {earlier.get('LD_PRELOAD', '')}")
    priority = os.environ.get("CAUSEXT_PRIORITY", "").replace(" -R", "").split()
    try:
        for command in ([*priority, "wineserver", "-p"], ["wine", "cmd", "/c", "exit"]):
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                           stderr=subprocess.DEVNULL, check=True)
        yield
    finally:
        subprocess.run(["wineserver", "-k"])
        subprocess.run(["wineserver", "-w"])
        os.environ.clear()
        os.environ.update(earlier)
