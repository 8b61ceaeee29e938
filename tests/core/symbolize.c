// `symbolize MODULE COUNT` prints the frames that DWARF gives for about COUNT addresses, spread
// over the code that it covers. `symbolize - NAME...` prints linker names as paths.
#include "check.h"

static void put(Span text)
{
    fwrite(text.length ? text.bytes : (const u8 *)"", 1, (size_t)text.length, stdout);
}

int main(int count, char **arguments)
{
    check_start();
    CHECK(count >= 3);
    for (i32 i = 2; i < count && !strcmp(arguments[1], "-"); i++)
        put(TEXT_MAKE(&arena, "%r\n", mangle_undo(&arena, base_span(arguments[i]))));
    if (!strcmp(arguments[1], "-")) return 0;
    Image image = image_parse(check_read(arguments[1]));
    Namer namer = {.arena = &arena};
    CHECK(dwarf_open(&namer, &image));
    const Extents *ranges = &((Dwarf *)namer.state)->ranges;
    i64 size = 0;
    for (i32 i = 0; i < ranges->count; i++) size += ranges->items[i].end - ranges->items[i].start;
    i64 stride = BASE_MAX(size / strtol(arguments[2], 0, 10), 1), at = 0;
    for (i32 i = 0; i < ranges->count; i++) {
        for (at = BASE_MAX(at, ranges->items[i].start); at < ranges->items[i].end; at += stride) {
            Source sources[LIMIT_INLINE_DEPTH + 1];
            i32 depth = namer.name(&namer, &image, &(Address){.offset = at}, sources);
            if (depth) printf("0x%llx", image.base + (u64)at);
            for (i32 k = 0; k < depth; k++)
                put(TEXT_MAKE(&scratch, "\t%r|%r|%d%r", sources[k].function,
                              base_file_name(sources[k].file), sources[k].line,
                              k + 1 < depth ? "" : "\n"));
        }
    }
    CHECK(!namer.damaged);
    return 0;
}
