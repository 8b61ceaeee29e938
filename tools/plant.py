"""Plants removable extra work in xz's or zstd's source tree, given as the only argument.

`planted_critical` runs in the compressing threads, which set the pace. `planted_slack` runs in the
reading thread, which mostly waits for them. An environment variable HALVE that names one of the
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
    const char *halved = getenv("HALVE");
    unsigned long long value = 1;
    if (halved && !strcmp(halved, "%(name)s"))
        steps /= 2;
    for (; steps > 0; steps--)
        value = (value ^ value >> 29) * 0x2545f4914f6cdd1d + 1;
    __asm__ volatile("" : : "r"(value));
}
"""


def plant(path: Path, host: str, name: str, call: str) -> None:
    """Defines `name` above the function `host`, and puts `call` first in that function."""
    source = path.read_text()
    if name in source:
        return
    definition = re.search(rf"^(static \w+ )?{host}\(", source, re.M)
    assert definition, f"{host} is not in {path}"
    head = definition.start()
    start = source.rindex("\n\n", 0, head)
    body = source.index("\n{\n", head) + 3
    path.write_text(
        source[:start] + FUNCTION % {"name": name} + source[start:body] + call + source[body:]
    )


def main() -> None:
    tree = Path(sys.argv[1])
    if tree.name == "xz-utils":
        plant(tree / "src/liblzma/common/stream_encoder_mt.c", "worker_encode", "planted_critical",
              "planted_critical(40000000);\n")
        plant(tree / "src/xz/file_io.c", "io_read", "planted_slack",
              "static unsigned reads;\nif (++reads % 128 == 0) planted_slack(15000000);\n")
    else:
        plant(tree / "lib/compress/zstdmt_compress.c", "ZSTDMT_compressionJob", "planted_critical",
              "planted_critical(30000000);\n")
        plant(tree / "lib/compress/zstdmt_compress.c", "ZSTDMT_createCompressionJob",
              "planted_slack", "if (!mtctx->jobReady) planted_slack(10000000);\n")


if __name__ == "__main__":
    main()
