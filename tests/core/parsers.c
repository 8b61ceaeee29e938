// `parsers TARGET FILE ROUNDS` holds a parser's properties over seeded mutations of a good input.
#include "check.h"

// Inputs are exactly as long as their allocation, so that the sanitizer sees any overrun.
static void try_mutation(Target *target, Span good, Random *random)
{
    static const char spice[] = "0123456789-\"\\ \n=:x\xff";
    i64 length = base_uniform(random) < 0.2 ? base_between(random, 1, good.length) : good.length;
    u8 *bytes = malloc((size_t)length);
    base_copy(bytes, good.bytes, length);
    for (i64 edits = base_between(random, 0, 4); edits > 0; edits--) {
        i64 reach = base_uniform(random) < 0.3 ? BASE_MIN(length, 1024) : length;
        u8 *at = &bytes[base_between(random, 0, reach - 1)];
        b32 digit = *at >= '0' && *at <= '9';
        *at = digit || base_uniform(random) < 0.5
                  ? (u8)spice[base_between(random, 0, digit ? 9 : 18)]
                  : (u8)base_between(random, 0, 255);
    }
    target_run(target, (Span){bytes, length});
    free(bytes);
}

// However a ledger is cut, it gives exactly the runs whose last line is whole.
static void test_every_cut(Span good)
{
    i32 whole = 0;
    i64 line_start = 0, stride = good.length / 400 + 1;
    for (i64 length = 1; length < good.length; length++) {
        b32 in_end = base_starts(base_skip(good, line_start), "end ");
        whole += in_end && good.bytes[length] == '\n';
        b32 near_line_end =
            in_end && (good.bytes[length] == '\n' || base_read(good, length + 1, 1) == '\n');
        if (good.bytes[length - 1] == '\n') line_start = length;
        if (!whole || (length % stride && !near_line_end)) continue;
        Ledger ledger = {.arena = &arena};
        arena.used = 0;
        CHECK(!ledger_parse(&ledger, base_slice(good, 0, length)).length);
        CHECK(ledger.runs.count == whole &&
              (ledger.ending == ENDING_CUT_OFF || length == good.length - 1));
    }
}

// With too little memory the work stops at the allocation that fails, and never writes past it.
static void test_small_arenas(Span good)
{
    static i64 capacity = 64;
    static i32 failures;
    static Arena small;
    static jmp_buf jump;
    host_out_of_memory = &jump;
    if (setjmp(jump)) {
        free(small.bytes);
        capacity += capacity / 3;
        failures++;
    }
    small = host_arena(capacity);
    scratch.used = 0;
    target_ledger(&small, &scratch, good);
    host_out_of_memory = 0;
    CHECK(failures > 10);
}

int main(int count, char **arguments)
{
    check_start();
    CHECK(count == 4);
    Span good = check_read(arguments[2]);
    Target *target = target_named(arguments[1]);
    Random random = {1};
    for (long round = strtol(arguments[3], 0, 10); round > 0; round--)
        try_mutation(target, good, &random);
    if (target != target_ledger) return 0;
    Ledger ledger = {.arena = &arena};
    CHECK(!ledger_parse(&ledger, good).length && ledger.ending == ENDING_COMPLETE);
    test_every_cut(good);
    test_small_arenas(good);
    return 0;
}
