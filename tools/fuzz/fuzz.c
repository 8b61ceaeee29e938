// The libFuzzer entry point. FUZZ_TARGET chooses the parser; see `tools/wine.sh fuzz`.
#include "targets.h"

int LLVMFuzzerTestOneInput(const u8 *bytes, size_t size)
{
    target_run(target_named(getenv("FUZZ_TARGET")), (Span){bytes, (i64)size});
    return 0;
}
