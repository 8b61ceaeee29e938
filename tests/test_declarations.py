"""Every hand-written Win32 declaration against mingw-w64's headers, as compile-time assertions."""

import re
import subprocess

from harness import ROOT

PRELUDE = """
#define _WIN32_WINNT 0x0a00
#define NTDDI_VERSION 0x0a000006
#define PSAPI_VERSION 2
#include <windows.h>
#include <winternl.h>
#include <dbghelp.h>
#include <psapi.h>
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

# Not in mingw-w64 10's headers. Each has a test that depends on it, but for the first and the
# thread-state class, which Wine does not act on.
NOT_IN_HEADERS = {
    "CREATE_WAITABLE_TIMER_HIGH_RESOLUTION", "ThreadSystemThreadInformation",
    "PROC_THREAD_ATTRIBUTE_JOB_LIST", "SymTagFunction", "THREAD_BASIC_INFORMATION",
    "GetThreadDescription", "NtGetNextThread", "NtQueryInformationThread", "RtlGetVersion",
    "SymAddrIncludeInlineTrace", "SymQueryInlineTrace", "SymFromInlineContextW",
    "SymGetLineFromInlineContextW",
}


def win32_section():
    source = (ROOT / "causext.c").read_text()
    section = source[source.index("\n// >>win32"):source.index("\n// >>runtime")]
    return re.sub(r"//.*|_Static_assert.*?;|#define IMPORT.*", "", section, flags=re.M)


def test_declarations_match_the_sdk(tmp_path):
    section = win32_section()
    constants = re.findall(r"#define (\w+)", section)
    constants += re.findall(r"(\w+) = \d+", re.search(r"enum \{.*?\}", section, re.S)[0])
    structs = re.findall(r"typedef struct \{(.*?)\} (\w+);", section, re.S)
    imports = re.findall(r"IMPORT [^(]*?(\w+)\(", section)
    pointers = re.findall(r"typedef [^({]*?(\w+)Proc\(", section)
    assert len(constants) > 50 and len(structs) > 15 and len(imports) > 60 and len(pointers) > 10

    checks = [f"(u64)(ours_{name}) == (u64)({name}) || (u32)(ours_{name}) == (u32)({name})"
              for name in constants if name not in NOT_IN_HEADERS | {"INVALID_HANDLE_VALUE"}]
    for body, name in structs:
        if name in NOT_IN_HEADERS:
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
               for name in pointers if name not in NOT_IN_HEADERS]

    declared = "|".join(constants + imports + [name for _, name in structs])
    ours = re.sub(rf"\b({declared})\b", r"ours_\1", section)
    ours = ours.replace("IMPORT", "").replace("_Alignas", "alignas")
    source = tmp_path / "declarations.cpp"
    source.write_text(PRELUDE + ours + "".join(f'static_assert({c}, "{c}");\n' for c in checks))
    result = subprocess.run(["x86_64-w64-mingw32-g++", "-std=c++17", "-fsyntax-only", source],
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
