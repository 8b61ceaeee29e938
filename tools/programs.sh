#!/usr/bin/env bash
# Builds the real programs that the benchmark profiles into out/programs: from Debian's source
# packages, and gofmt from the Go that fetch.sh provides. All but Ninja, tcc and civetweb get removable extra work.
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

# planted PROGRAM PACKAGE: whether the program is still to be built. Its tree is then ready.
planted() {
    [ ! -f "$1_planted.exe" ] || return 1
    fetch "$2"
    python3 "$root/tools/plant.py" "$2"
}

if planted lua lua5.4; then
    mapfile -t sources < <(find lua5.4/src -name '*.c' ! -name luac.c)
    "${compile[@]}" "${link[@]}" -w "${sources[@]}" -o lua_planted.exe
fi

if planted xz xz-utils; then
    (cd xz-utils && ./configure -q --host=x86_64-w64-mingw32 --disable-shared --disable-nls \
        --disable-scripts --disable-doc --enable-threads=vista \
        CC="${compile[*]}" CFLAGS=-w LDFLAGS="${link[*]}")
    make -s -j2 LIBTOOLFLAGS=--silent -C xz-utils/src/liblzma
    make -s -j2 LIBTOOLFLAGS=--silent -C xz-utils/src/xz \
        LDFLAGS="-Wc,-fuse-ld=lld -L$libgcc -Wl,--pdb=$work/xz_planted.pdb"
    cp xz-utils/src/xz/xz.exe xz_planted.exe
fi

if planted zstd libzstd; then
    "${compile[@]}" "${link[@]}" -w -DZSTD_MULTITHREAD -DZSTD_DISABLE_ASM -DZSTD_LEGACY_SUPPORT=0 \
        -DZSTD_NODICT -DZSTD_NOTRACE libzstd/lib/{common,compress,decompress}/*.c \
        libzstd/programs/{zstdcli,util,timefn,fileio,fileio_asyncio,benchfn,benchzstd,datagen}.c -o zstd_planted.exe
fi

if planted cwebp libwebp; then
    "${compile[@]}" "${link[@]}" -w -DWEBP_USE_THREAD -Ilibwebp -Ilibwebp/src \
        libwebp/src/{dec,demux,dsp,enc,utils}/*.c libwebp/{imageio,sharpyuv}/*.c \
        libwebp/examples/{cwebp,example_util}.c -o cwebp_planted.exe
fi

if planted minigzip zlib; then
    "${compile[@]}" "${link[@]}" -w -Izlib zlib/*.c zlib/test/minigzip.c -o minigzip_planted.exe
fi

if planted x264 x264; then
    (cd x264 && CC="${compile[*]}" ./configure --host=x86_64-w64-mingw32 --disable-asm --disable-opencl \
        --cross-prefix=x86_64-w64-mingw32- --bit-depth=8 --disable-avs --extra-cflags=-w \
        --extra-ldflags="${link[*]}" >/dev/null && make -s -j2 x264.exe >/dev/null)
    cp x264/x264.pdb .
    cp x264/x264.exe x264_planted.exe
fi

if planted vpxenc libvpx; then
    (cd libvpx && CROSS=x86_64-w64-mingw32- CC=x86_64-w64-mingw32-gcc-posix CXX=x86_64-w64-mingw32-g++-posix \
        LD=x86_64-w64-mingw32-g++-posix LDFLAGS=-static ./configure --target=generic-gnu --disable-vp9 \
        --disable-unit-tests --disable-docs --disable-tools --disable-webm-io --disable-libyuv \
        --extra-cflags="-w -g" >/dev/null && make -s -j2 HAVE_GNU_STRIP=no >/dev/null)
    cp libvpx/vpxenc.exe vpxenc_planted.exe
fi

if planted opj_compress openjpeg2; then
    cmake -S openjpeg2 -B openjpeg2/build -DCMAKE_SYSTEM_NAME=Windows -DBUILD_SHARED_LIBS=OFF \
        -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc -DCMAKE_BUILD_TYPE=RelWithDebInfo \
        -DCMAKE_C_FLAGS=-w -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY -DCMAKE_FIND_ROOT_PATH=/usr/x86_64-w64-mingw32 \
        -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DPKG_CONFIG_EXECUTABLE=false >/dev/null 2>&1
    make -s -j2 -C openjpeg2/build opj_compress >/dev/null
    cp openjpeg2/build/bin/opj_compress.exe opj_compress_planted.exe
fi

if planted zpaq zpaq; then
    x86_64-w64-mingw32-g++-posix -O2 -g -w -static -DNOJIT zpaq/{zpaq,libzpaq}.cpp -o zpaq_planted.exe
fi

if planted bzip2 bzip2; then
    "${compile[@]}" "${link[@]}" -w bzip2/{blocksort,huffman,crctable,randtable,compress,decompress,bzlib,bzip2}.c \
        -o bzip2_planted.exe
fi

if planted brotli brotli; then
    "${compile[@]}" "${link[@]}" -w -Ibrotli/c/include brotli/c/{common,dec,enc,tools}/*.c -o brotli_planted.exe
fi

if [ ! -f ninja.exe ]; then
    fetch ninja-build
    mapfile -t sources < <(find ninja-build/src -name '*.cc' ! -name '*test.cc' ! -name '*bench.cc' \
        ! -name '*.in.cc' ! -name '*-posix.cc' ! -name browse.cc)
    x86_64-w64-mingw32-g++-posix -O2 -g -w -static -fpermissive "${sources[@]}" -o ninja.exe
fi

if [ ! -f tcc.exe ]; then
    fetch tcc
    echo "#define TCC_VERSION \"$(cat tcc/VERSION)\"" >tcc/config.h
    "${compile[@]}" "${link[@]}" -w -DTCC_TARGET_PE -DTCC_TARGET_X86_64 tcc/tcc.c -o tcc.exe
fi

# gofmt imports the toolchain's internal packages, so it is planted in their place, through an overlay.
go=$root/out/fetched/go-nocgo
[ -f gofmt.exe ] || GOOS=windows GOCACHE=$go/cache "$go/bin/go" build -o gofmt.exe cmd/gofmt
[ -d gofmt ] || cp -r "$go/go/src/cmd/gofmt" gofmt
if planted gofmt gofmt; then
    echo "{\"Replace\": {\"$go/go/src/cmd/gofmt/gofmt.go\": \"$work/gofmt/gofmt.go\"}}" >overlay.json
    GOOS=windows GOCACHE=$go/cache "$go/bin/go" build -overlay overlay.json -o gofmt_planted.exe cmd/gofmt
fi

if [ ! -f civetweb.exe ]; then
    fetch civetweb
    mkdir -p plain-zlib
    tar -xf zlib_*.orig.tar.* -C plain-zlib --strip-components 1
    "${compile[@]}" "${link[@]}" -w -DNO_SSL -DUSE_ZLIB -Icivetweb/include -Iplain-zlib plain-zlib/*.c \
        civetweb/src/civetweb.c "$root/tools/web/server.c" -lws2_32 -static -lwinpthread -o civetweb.exe
fi
