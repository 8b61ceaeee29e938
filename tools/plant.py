"""Plants removable extra work in a real program's source tree, given as the only argument.

`planted_critical` runs in the threads that do the program's main work, and `planted_slack` in one
that mostly waits for them, if there is one. An environment variable HALVE that names one of the
two halves its work.
"""

import re
import sys
from pathlib import Path

FUNCTION = """
#include <stdlib.h>
#include <string.h>
static __attribute__((noinline)) void
%(name)s(long long steps)
{
    static int parts;
    unsigned long long value = 1;
    if (!parts)
        parts = getenv("HALVE") && !strcmp(getenv("HALVE"), "%(name)s") ? 2 : 1;
    for (steps /= parts; steps > 0; steps--)
        value = (value ^ value >> 29) * 0x2545f4914f6cdd1d + 1;
    __asm__ volatile("" : : "r"(value));
}
"""

GO_FUNCTION = """
//go:noinline
func %(name)s(steps int) (value uint64) {
    if os.Getenv("HALVE") == "%(name)s" {
        steps /= 2
    }
    for ; steps > 0; steps-- {
        value = (value^value>>29)*0x2545f4914f6cdd1d + 1
    }
    return value
}
"""

# By tree: a file, the function in it that gets the call, and the call.
PLACES = {
    "xz-utils": [
        ("src/liblzma/common/stream_encoder_mt.c", "worker_encode", "planted_critical(40000000);"),
        ("src/xz/file_io.c", "io_read",
         "static unsigned reads;\nif (++reads % 128 == 0) planted_slack(15000000);")],
    "libzstd": [
        ("lib/compress/zstdmt_compress.c", "ZSTDMT_compressionJob", "planted_critical(30000000);"),
        ("lib/compress/zstdmt_compress.c", "ZSTDMT_createCompressionJob",
         "if (!mtctx->jobReady) planted_slack(10000000);")],
    "libwebp": [("src/enc/quant_enc.c", "VP8Decimate", "planted_critical(15000);"),
                ("src/enc/alpha_enc.c", "CompressAlphaJob", "planted_slack(80000000);")],
    "lua5.4": [("src/lstrlib.c", "str_format", "planted_critical(3000);")],
    "zlib": [("deflate.c", "fill_window", "planted_critical(120000);")],
    "x264": [("encoder/analyse.c", "x264_macroblock_analyse", "planted_critical(30000);"),
             ("encoder/slicetype.c", "x264_slicetype_decide", "planted_slack(3000000);")],
    "libvpx": [
        ("vp8/encoder/encodeframe.c", "vp8cx_encode_inter_macroblock", "planted_critical(20000);"),
        ("vp8/encoder/bitstream.c", "vp8_pack_bitstream", "planted_slack(3000000);")],
    "openjpeg2": [
        ("src/lib/openjp2/t1.c", "opj_t1_cblk_encode_processor", "planted_critical(200000);"),
        ("src/lib/openjp2/dwt.c", "opj_dwt_encode", "planted_slack(30000000);")],
    "zpaq": [("libzpaq.cpp", "compressBlock", "planted_critical(60000000);"),
             ("zpaq.cpp", "CompressJob::write", "planted_slack(20000000);")],
    "bzip2": [("compress.c", "BZ2_compressBlock", "planted_critical(20000000);")],
    "brotli": [("c/enc/backward_references.c", "BrotliCreateBackwardReferences",
                "planted_critical(12000000);")],
    "gofmt": [("gofmt.go", "processFile", "planted_critical(1200000)"),
              ("gofmt.go", "fileWeight", "planted_slack(300000)")],
}


def plant(path: Path, host: str, call: str) -> None:
    """Puts `call` first in the function `host`, and defines what it calls above that."""
    source = path.read_text()
    name = re.findall(r"planted_\w+", call)[0]
    if name in source:
        return
    definition = re.search(rf"^(\w+ )*{host} ?\([^{{]*\)[^{{)]*?{{\n", source, re.M)
    assert definition, f"{host} is not in {path}"
    start, body = source.rindex("\n\n", 0, definition.start()), definition.end()
    function = (GO_FUNCTION if path.suffix == ".go" else FUNCTION) % {"name": name}
    path.write_text(source[:start] + function + source[start:body] + call + "\n" + source[body:])


def main() -> None:
    tree = Path(sys.argv[1])
    for file, host, call in PLACES[tree.name]:
        plant(tree / file, host, call)


if __name__ == "__main__":
    main()
