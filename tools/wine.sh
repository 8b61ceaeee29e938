#!/usr/bin/env bash
# Builds and runs causext on Debian, with clang, lld and Wine. Installs what it lacks.
set -euo pipefail
shopt -s extglob
caller=$PWD
cd "$(dirname "$0")/.."
root=$PWD

usage() {
    cat >&2 <<'END'
usage: tools/wine.sh COMMAND
  build            out/causext.exe and its PDB
  demo             profile the built-in workload
  run ARGS...      run out/causext.exe under Wine, from the current folder
  test [ARGS...]   linters and all tests; with ARGS, only pytest with those
  bench [PART...]  the benchmark, or parts of it (all: about two hours)
  fuzz [SECONDS]   each parser under libFuzzer (default: 600 seconds)
  package          out/causext.zip
END
    exit 2
}

# A randomly placed Unix heap now and then takes an address that Wine needs, and the process fails
# to start. So randomisation is turned off, where that is allowed.
if [ -z "${CAUSEXT_FIXED_LAYOUT:-}" ] && setarch -R true 2>/dev/null; then
    cd "$caller"
    CAUSEXT_FIXED_LAYOUT=1 exec setarch -R bash "$root/tools/wine.sh" "$@"
fi

# Wine ignores thread priorities, so on full cores causext would run only when a thread blocks, and
# its samples would be skewed. Where it is allowed, causext and Wine's server get the priority that
# Windows would give them. With -R, the command does not inherit it; the server forks as it starts,
# so it must go without.
priority=() server_priority=()
if chrt -f 10 true 2>/dev/null; then priority=(chrt -f -R 10) server_priority=(chrt -f 10); fi
export CAUSEXT_PRIORITY="${priority[*]}"

export WINEDEBUG=-all WINEPREFIX=$PWD/out/wine WINEDLLOVERRIDES='mshtml,winemenubuilder.exe='
export LC_ALL=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$PWD/tools
python=/usr/bin/python3 # Debian's own, which sees Debian's packages

need() {
    local missing=() as_root=()
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
            missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    echo "installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The flags are those of build.bat.
build() {
    need clang lld llvm gcc-mingw-w64-x86-64-win32
    [[ ! (out/causext.exe -nt causext.c && out/causext.exe -nt tools/wine.sh) ]] || return 0
    mkdir -p out
    clang --driver-mode=cl /nologo /std:c11 /utf-8 /O2 /Z7 /W4 /WX /GS- /Gs1048576 /Zl \
        /c causext.c /Foout/causext.obj
    lld-link /nologo /nodefaultlib /entry:main_start /subsystem:console /debug /opt:ref /opt:noicf \
        /stack:1048576,1048576 /pdbaltpath:causext.pdb /out:out/causext.exe out/causext.obj \
        "$(x86_64-w64-mingw32-gcc -print-file-name=libkernel32.a)"
}

# The server lingers for a quarter of an hour, lest it restart between runs, without its priority.
start_wine() {
    need wine wine64
    mkdir -p "$WINEPREFIX"
    [ out/whole_writes.so -nt tools/whole_writes.c ] ||
        clang -O2 -shared -fPIC tools/whole_writes.c -o out/whole_writes.so
    export LD_PRELOAD=$root/out/whole_writes.so
    "${server_priority[@]}" wineserver -p900 </dev/null >/dev/null 2>&1 || true # if one is running
    if [ ! -f "$WINEPREFIX/windows-10" ]; then
        echo "setting up Wine in out/wine" >&2
        WINEDLLOVERRIDES=mscoree,$WINEDLLOVERRIDES wine winecfg -v win10 </dev/null >/dev/null 2>&1
        touch "$WINEPREFIX/windows-10"
    fi
    wine cmd /c exit </dev/null >/dev/null 2>&1
}

# Even with --quiet, clang counts the warnings in system headers that it does not show.
tidy() {
    clang-tidy --quiet "$@" -fno-caret-diagnostics
}

lint() {
    local windows=(tests/programs/*.c tools/bench/*.c tools/bench/wide/!(cores).c tools/example/*.c)
    local native=(tests/core/!(windows).c tests/simulator/*.c tools/fuzz/*.c tools/bench/wide/cores.c
        tools/bench/disk/*.c tools/whole_writes.c)
    clang-format --dry-run --Werror causext.c "${windows[@]}" "${native[@]}" tests/programs/*.cpp \
        tests/core/windows.c tests/*/*.h tools/*/*.h tools/bench/wide/*.h tools/bench/*/*.cpp tools/web/*.c
    clang --target=x86_64-pc-windows-msvc -std=c11 -fsyntax-only -pedantic-errors -Werror -Wall \
        -Wextra -Wvla -Wshadow -Wconversion -Wmissing-prototypes -Wstrict-prototypes causext.c
    tidy causext.c -- --target=x86_64-pc-windows-msvc -std=c11 &
    local product=$!
    tidy "${windows[@]}" tests/programs/*.cpp -- --target=x86_64-w64-mingw32 -fms-extensions
    tidy "${native[@]}" -- -std=gnu11 -fdeclspec
    # The analyser cannot tell which function this test's GetProcAddress gives for a name.
    tidy --checks=-clang-analyzer-core.CallAndMessage tests/core/windows.c -- -std=c11 -fdeclspec \
        -fno-builtin -Wno-ignored-attributes
    wait "$product"
    "$python" tools/page.py out out/page.js
    clang-format --dry-run --Werror out/page.js
    npx --yes --cache out/npm eslint@8.57.1 --no-ignore --max-warnings 0 out/page.js
    shellcheck tools/*.sh .ci/run
    "$python" -m flake8 tests tools
    "$python" -m mypy --strict --cache-dir out/mypy tools
}

pytest() {
    local folder=$1
    shift
    "$python" -m pytest -q -rs -p no:cacheprovider --basetemp="out/$folder" "$@"
}

need_for_tests() {
    need g++-mingw-w64-x86-64-win32 python3-pytest python3-jsonschema python3-selenium chromium \
        chromium-driver libclang-rt-dev procps zip unzip rustc libstd-rust-dev-windows
    tools/fetch.sh
    start_wine
}

# The tests that need no Wine depend on no clock, so they run beside each other and the installs.
# The linters get only the time in which a core would be idle.
test_all() {
    local native=(tests/test_{declarations,formats,plan,replay,simulator,tail,trials,units}.py)
    command -v npm >/dev/null || need npm
    need clang lld llvm g++-mingw-w64-x86-64-win32 clang-format clang-tidy shellcheck flake8 mypy \
        python3-pytest libclang-rt-dev
    mkdir -p out
    (
        chrt --idle --pid 0 "$BASHPID" || true # where that is allowed
        lint
    ) >out/lint.log 2>&1 &
    local linters=$!
    (
        build
        pytest core-tests tests/test_core.py
    ) >out/core-tests.log 2>&1 &
    local core=$! code=0
    need_for_tests
    pytest native-tests "${native[@]}" || code=$?
    wait "$core" || code=$?
    cat out/core-tests.log
    pytest tests tests --ignore=tests/test_core.py "${native[@]/#/--ignore=}" || code=$?
    wait "$linters" || code=$?
    cat out/lint.log
    return "$code"
}

# Two targets at a time. Findings are saved in out/fuzz.
fuzz() {
    need clang libclang-rt-dev
    mkdir -p out/fuzz
    clang -std=c11 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
        tools/fuzz/fuzz.c -o out/fuzz/fuzz
    local targets=(ledger image unwind options dwarf go mangle dotnet node python)
    for target in "${targets[@]}"; do mkdir -p "out/fuzz/$target"; done
    cp tests/fixtures/*.txt out/fuzz/ledger
    cp tests/fixtures/go_table.bin out/fuzz/go
    cp tests/fixtures/*.nettrace out/fuzz/dotnet
    cp tests/fixtures/code.log out/fuzz/node
    split -l 1 tests/fixtures/mangled.tsv out/fuzz/mangle/
    for version in 4 5; do
        x86_64-w64-mingw32-g++ -O2 "-gdwarf-$version" -shared -nostdlib -Wl,--entry=0 -fno-exceptions \
            -Dmain=run tests/programs/shapes.cpp -o "out/fuzz/dwarf/$version.dll"
    done
    for target in image unwind; do
        llvm-strip out/causext.exe -o "out/fuzz/$target/causext"
        clang --target=x86_64-w64-mingw32 -O2 -gcodeview -fuse-ld=lld -shared -nostdlib \
            -Wl,--pdb=out/fuzz/seed.pdb -Wl,--entry=plugin_work -DWORK=plugin_work \
            tests/programs/plugin.c -o "out/fuzz/$target/plugin.dll"
    done
    printf '%s' 'x --runs 9 --out="a b" --timeout 1.5 --focus f+ -- "p q" r\"' >out/fuzz/options/seed
    # shellcheck disable=SC2016 # the inner shell expands these
    printf '%s\n' "${targets[@]}" | xargs -P "${FUZZ_JOBS:-2}" -I{} sh -c \
        'FUZZ_TARGET=$1 out/fuzz/fuzz -max_total_time=$2 -max_len=65536 -timeout=20 \
            -artifact_prefix=out/fuzz/$1- out/fuzz/$1 2>out/fuzz/$1.log; code=$?
        echo "$1: $(tail -n 1 "out/fuzz/$1.log")"; exit $code' _ {} "${1:-600}"
}

command=${1:-}
[ $# -eq 0 ] || shift
case $command in
build)
    build
    echo "built out/causext.exe"
    ;;
demo)
    build
    start_wine
    "${priority[@]}" wine out/causext.exe --out out/demo -- out/causext.exe --burn 1000
    ;;
run)
    build
    start_wine
    cd "$caller"
    "${priority[@]}" wine "$root/out/causext.exe" "$@"
    ;;
test)
    if [ $# -eq 0 ]; then
        test_all
    else
        build
        need_for_tests
        pytest tests "$@"
    fi
    ;;
bench)
    build
    need python3 dpkg-dev make cmake time g++-mingw-w64-x86-64-posix libasio-dev cargo rustc \
        libstd-rust-dev-windows librust-rayon-dev
    tools/fetch.sh bench
    tools/programs.sh
    start_wine
    "$python" -m bench "$@"
    ;;
fuzz)
    build
    fuzz "$@"
    ;;
package)
    build
    need zip
    rm -f out/causext.zip
    zip -qj out/causext.zip out/causext.exe out/causext.pdb README.md LICENSE
    zip -qr out/causext.zip docs
    echo "made out/causext.zip"
    ;;
*) usage ;;
esac
