"""Every hand-written Win32 declaration against the SDK's headers and mingw-w64's,
as compile-time assertions."""

import json
import re
import subprocess

import pytest

from conftest import fetched
from harness import ROOT

PRELUDE = """
#define _WIN32_WINNT 0x0a00
#define NTDDI_VERSION 0x0a000006
#define PSAPI_VERSION 2
#include <windows.h>
#include <winternl.h>
#include <dbghelp.h>
#include <winioctl.h>
#include <psapi.h>
#include <tlhelp32.h>
#include <stddef.h>
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef int i32;
typedef unsigned long long u64; typedef long long i64; typedef int b32;
template <class T> constexpr unsigned long long width = sizeof(T);
template <> constexpr unsigned long long width<void> = 0;
template <class R, class... A> constexpr unsigned long long shape(R (*)(A...))
{
    unsigned long long code = width<R> + 1;
    ((code = code * 16 + width<A>), ...);
    return code;
}
"""

STRING_H = """extern "C" {
void *memset(void *, int, size_t), *memcpy(void *, const void *, size_t);
void *memmove(void *, const void *, size_t);
int memcmp(const void *, const void *, size_t), _wcsicmp(const wchar_t *, const wchar_t *);
}
"""

# In neither set of headers. Each has a test that depends on it, but for the thread-state classes
# and calls, which Wine does not act on.
UNDOCUMENTED = {
    "ThreadSystemThreadInformation", "THREAD_BASIC_INFORMATION", "NtGetNextThread", "RtlGetVersion",
    "NtDelayExecution", "NtMapViewOfSection", "NtCreateThreadStateChange", "NtChangeThreadState",
    "ThreadSuspendCount"}
NOT_IN_SDK = {"ThreadBasicInformation", "StateReady", "StateWait", "SYSTEM_THREADS",
              "NtQueryVolumeInformationFile"}
NOT_IN_MINGW = {
    "CREATE_WAITABLE_TIMER_HIGH_RESOLUTION", "PROC_THREAD_ATTRIBUTE_JOB_LIST", "SymTagFunction",
    "SymTagData", "SymTagPublicSymbol", "GetThreadDescription", "NtQueryInformationThread",
    "SymAddrIncludeInlineTrace", "SymQueryInlineTrace", "SymFromInlineContextW",
    "SymGetLineFromInlineContextW"}


def win32_section():
    source = (ROOT / "causext.c").read_text()
    section = source[source.index("\n// >>win32"):source.index("\n// >>runtime")]
    return re.sub(r"//.*|_Static_assert.*?;|#define IMPORT.*", "", section, flags=re.M)


def compiler_for_the_sdk(folder):
    """Microsoft's headers count on a file system that ignores case, and on two of MSVC's own."""
    include = fetched("microsoft/microsoft.windows.sdk.cpp/*/c/Include/*")
    entries = [{"name": path.name, "type": "file", "external-contents": str(path)}
               for part in ("um", "shared") for path in (include / part).glob("*.*")]
    (folder / "overlay.json").write_text(json.dumps({
        "version": 0, "case-sensitive": "false",
        "roots": [{"name": "/sdk", "type": "directory", "contents": entries}]}))
    for name, text in {"excpt.h": "enum EXCEPTION_DISPOSITION {};", "ctype.h": "",
                       "string.h": STRING_H, "stdlib.h": "", "wchar.h": ""}.items():
        (folder / name).write_text("#pragma once\n" + text)
    return ["clang++", "--target=x86_64-pc-windows-msvc", "-w", "-ivfsoverlay",
            folder / "overlay.json", "-I/sdk", f"-I{folder}", "-DWIN32_LEAN_AND_MEAN",
            "-D_NO_CVCONST_H"]


@pytest.mark.parametrize("headers", ["microsoft", "mingw"])
def test_declarations_match(headers, tmp_path):
    is_sdk = headers == "microsoft"
    compiler = compiler_for_the_sdk(tmp_path) if is_sdk else ["x86_64-w64-mingw32-g++"]
    absent = UNDOCUMENTED | (NOT_IN_SDK if is_sdk else NOT_IN_MINGW)
    section = win32_section()
    constants = re.findall(r"#define (\w+)", section)
    constants += re.findall(r"(\w+) = \d+", re.search(r"enum \{.*?\}", section, re.S)[0])
    structs = re.findall(r"typedef struct \{(.*?)\} (\w+);", section, re.S)
    imports = re.findall(r"IMPORT [^(]*?(\w+)\(", section)
    pointers = re.findall(r"typedef [^({]*?(\w+)Proc\(", section)
    assert len(constants) > 50 and len(structs) > 15 and len(imports) > 60 and len(pointers) > 10

    checks = [f"(u64)(ours_{name}) == (u64)({name}) || (u32)(ours_{name}) == (u32)({name})"
              for name in constants if name not in absent | {"INVALID_HANDLE_VALUE"}]
    for body, name in structs:
        if name in absent:
            continue
        checks.append(f"sizeof(ours_{name}) == sizeof({name})")
        checks.append(f"alignof(ours_{name}) == alignof({name})")
        # mingw-w64 has an older name for SYMBOL_INFOW's Index.
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body.replace("Index, Size", "Size")):
            checks.append(f"offsetof(ours_{name}, {field}) == offsetof({name}, {field})")
            checks.append(f"sizeof(ours_{name}::{field}) == sizeof({name}::{field})")
    checks += [f"shape((decltype(&ours_{name}))0) == shape((decltype(&{name}))0)"
               for name in imports]
    checks += [f"shape(({name}Proc *)0) == shape((decltype(&{name}))0)"
               for name in pointers if name not in absent]

    declared = "|".join(constants + imports + [name for _, name in structs])
    ours = re.sub(rf"\b({declared})\b", r"ours_\1", section)
    ours = ours.replace("IMPORT", "").replace("_Alignas", "alignas")
    source = tmp_path / "declarations.cpp"
    source.write_text(PRELUDE + ours + "".join(f'static_assert({c}, "{c}");\n' for c in checks))
    result = subprocess.run([*compiler, "-std=c++17", "-fsyntax-only", source],
                            capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_sections_follow_the_map_and_keep_their_prefix():
    source = (ROOT / "causext.c").read_text()
    assert not re.search(r"^\s*#\s*include", source, re.M)
    parts = re.split(r"^// >>(\w+)", source, flags=re.M)
    assert parts[1::2] == re.findall(r"^//     >>(\w+)", parts[0], re.M)
    for tag, body in zip(parts[1::2], parts[2::2]):
        for function in re.findall(r"^static [^=(\n]*?(\w+)\([^*]", body, re.M):
            assert function.startswith(tag + "_") or function == "BASE_LIST"
