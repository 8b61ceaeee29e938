// What every native test of the core needs.
#include "../../tools/fuzz/targets.h"

#ifndef CHECK_ARENA_BYTES
#define CHECK_ARENA_BYTES (1 << 28)
#endif

static Arena arena, scratch;

#define CHECK(condition) \
    ((condition) \
         ? (void)0 \
         : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), exit(1)))

#define CHECK_NEAR(value, expected, tolerance) check_near(value, expected, tolerance, __LINE__)

static void check_near(f64 value, f64 expected, f64 tolerance, i32 line)
{
    if (base_abs(value - expected) <= tolerance) return;
    fprintf(stderr, "line %d: got %g, expected %g within %g\n", line, value, expected, tolerance);
    exit(1);
}

static void check_start(void)
{
    arena = host_arena(CHECK_ARENA_BYTES);
    scratch = host_arena(CHECK_ARENA_BYTES);
}

static Span check_read(const char *path)
{
    FILE *file = fopen(path, "rb");
    CHECK(file && !fseek(file, 0, SEEK_END));
    i64 size = ftell(file);
    static u8 *bytes;
    bytes = malloc((size_t)size + 1);
    rewind(file);
    CHECK(fread(bytes, 1, (size_t)size, file) == (size_t)size);
    fclose(file);
    return (Span){bytes, size};
}
