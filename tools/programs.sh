#!/usr/bin/env bash
# Builds the real programs that the benchmark profiles, from Debian's source packages, into
# out/programs: lua.exe, xz.exe, and xz_planted.exe and zstd_planted.exe, with removable extra work.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/out/programs
mkdir -p "$work/apt/lists/partial"
cd "$work"

libgcc=$(dirname "$(x86_64-w64-mingw32-gcc -print-libgcc-file-name)")
compile=(clang --target=x86_64-w64-mingw32 -O2 -g -gcodeview)
link=(-fuse-ld=lld "-L$libgcc" "-Wl,--pdb=")

# Unpacks a source package into a folder of its name. A private source list, made from the
# system's binary one, leaves the system's apt settings alone.
fetch() {
    [ -d "$1" ] && return
    # shellcheck disable=SC2016 # apt expands these fields, not the shell
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' \
        'Identifier: Packages' 'Origin: Debian' | sort -u >apt/sources.list
    local options=(-qq -o "Dir::Etc::SourceList=$work/apt/sources.list"
        -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$work/apt/lists"
        -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
    apt-get "${options[@]}" update
    apt-get "${options[@]}" source "$1/bookworm"
    mv "$1"-*/ "$1"
}

if [ ! -f lua.exe ]; then
    fetch lua5.4
    mapfile -t sources < <(find lua5.4/src -name '*.c' ! -name luac.c)
    "${compile[@]}" "${link[@]}" -w "${sources[@]}" -o lua.exe
fi

# Links xz in its tree and copies it out. The PDB keeps the name that the exe records.
link_xz() {
    make -s -j2 LIBTOOLFLAGS=--silent -C xz-utils/src/liblzma
    rm -f xz-utils/src/xz/xz.exe
    make -s -j2 LIBTOOLFLAGS=--silent -C xz-utils/src/xz LDFLAGS="-Wc,-fuse-ld=lld -L$libgcc -Wl,--pdb=$work/$1.pdb"
    cp xz-utils/src/xz/xz.exe "$1.exe"
}

if [ ! -f xz.exe ]; then
    fetch xz-utils
    (cd xz-utils && ./configure -q --host=x86_64-w64-mingw32 --disable-shared --disable-nls \
        --disable-scripts --disable-doc --enable-threads=vista \
        CC="${compile[*]}" CFLAGS=-w LDFLAGS="${link[*]}")
    link_xz xz
fi

if [ ! -f xz_planted.exe ]; then
    python3 "$root/tools/plant.py" xz-utils
    link_xz xz_planted
fi

if [ ! -f zstd_planted.exe ]; then
    fetch libzstd
    python3 "$root/tools/plant.py" libzstd
    "${compile[@]}" "${link[@]}" -w -DZSTD_MULTITHREAD -DZSTD_DISABLE_ASM -DZSTD_LEGACY_SUPPORT=0 \
        -DZSTD_NODICT -DZSTD_NOTRACE libzstd/lib/{common,compress,decompress}/*.c \
        libzstd/programs/{zstdcli,util,timefn,fileio,fileio_asyncio,benchfn,benchzstd,datagen}.c -o zstd_planted.exe
fi
