// The pure core hosted on a C runtime, and one entry point for each parser of foreign bytes.
// The fuzzer and the seeded property tests share these.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CAUSEXT_CORE_ONLY
#include "../../causext.c" // NOLINT(bugprone-suspicious-include): the product is one file

static jmp_buf *host_out_of_memory;

static void host_fail(i32 line)
{
    fprintf(stderr, "assertion failed at causext.c:%d\n", line);
    abort();
}

static void host_exhausted(Arena *arena, i64 needed)
{
    if (host_out_of_memory) longjmp(*host_out_of_memory, 1);
    fprintf(stderr, "%lld bytes needed in an arena of %lld\n", needed, arena->capacity);
    abort();
}

static Arena host_arena(i64 capacity)
{
    base_on_failure = host_fail;
    return (Arena){.bytes = malloc((size_t)capacity), .capacity = capacity, .grow = host_exhausted};
}

// Every output of a profile, one after the other.
static void host_render(Writer *out, Profile *profile)
{
    CallTree tree = export_call_tree(profile->ranks.scratch, profile->ranks.ledger);
    for (i32 file = 0; file < FILE_COUNT; file++)
        if (file_is_made(profile, file)) file_render(out, profile, &tree, file);
    summary_write_terminal(out, profile, base_span("out"), 1);
    Comparison comparison = compare_analyse(profile, profile, -1);
    compare_write_terminal(out, &comparison);
    compare_write_markdown(out, &comparison);
    compare_write_json(out, &comparison);
}

static Span host_write_ledger(Arena *arena, Ledger *ledger)
{
    Writer out = {.arena = arena};
    Written written = {0};
    ledger_write_head(&out, ledger, "causext-ledger");
    ledger_write_definitions(&out, ledger, &written);
    for (i32 id = 0; id < ledger->runs.count; id++) ledger_write_run(&out, ledger, id);
    if (ledger->ending != ENDING_CUT_OFF) ledger_write_ending(&out, ledger);
    return text_written(&out);
}

// A ledger is refused with a line number, or it can be written, read back and reported.
static void target_ledger(Arena *arena, Arena *scratch, Span input)
{
    Ledger ledger = {.arena = arena}, again = {.arena = arena};
    Span error = ledger_parse(&ledger, input);
    BASE_ASSERT(!error.length || base_starts(error, "line "));
    if (error.length) return;
    Span text = host_write_ledger(arena, &ledger);
    BASE_ASSERT(!ledger_parse(&again, text).length &&
                base_equal(text, host_write_ledger(arena, &again)));
    ledger.settings.permutations = BASE_MIN(ledger.settings.permutations, 19);
    Profile *profile = finding_analyse(arena, scratch, &ledger);
    Writer out = {.arena = arena};
    if (!finding_lack(profile).length) host_render(&out, profile);
}

// A symbol that is found never starts after the function that it is said to name.
static void target_image(Arena *arena, Arena *scratch, Span input)
{
    Image image = image_parse(input);
    ImageSymbols symbols = image_list_symbols(scratch, &image);
    base_clone(arena, image_pdb_record(&image));
    base_clone(arena, image_pdb_guid(input));
    for (i64 address = 0x1000; address < 0x3000; address += 29) {
        const ImageSymbol *symbol = image_find_symbol(&image, &symbols, address);
        Writer moved = {.arena = scratch};
        const char *why = 0;
        code_is_spin(&image, address);
        BASE_ASSERT((code_move_start(&moved, 0, base_slice(image_at(&image, address), 0, 64), 0, 0,
                                     &why) >= CODE_JUMP_BYTES) == !why);
        BASE_ASSERT(!symbol || symbol->address <=
                                   BASE_MAX(address, image_find_function(&image, address).start));
    }
}

// The input is the module and the stack at once. A step that succeeds moves up the stack.
static void target_unwind(Arena *arena, Arena *scratch, Span input)
{
    (void)arena;
    Image image = image_parse(input);
    for (i64 address = 0x1000; address < 0x3000; address += 7) {
        Unwinder state = {.stack = input, .stack_start = 0x10000};
        for (i32 i = 0; i < 16; i++) state.registers[i] = 0x10000 + 64 * (u64)i;
        if (unwind_step(&state, &image, address, (b32)(address & 1)))
            BASE_ASSERT(state.registers[UNWIND_RSP] > 0x10100);
    }
    for (i64 at = 0; at < BASE_MIN(input.length, 4096); at += 61) {
        Unwinder state = {.stack = input, .stack_start = 0x10000, .registers[UNWIND_RSP] = 0x10100};
        if (unwind_by_rule(&state, unwind_find_rule(scratch, base_slice(input, 0, 4096), at)))
            BASE_ASSERT(state.registers[UNWIND_RSP] > 0x10100);
    }
    BASE_ASSERT(unwind_find_timeout(input, input.length) >= 0);
}

// What reaches the command is the very end of the line.
static void target_options(Arena *arena, Arena *scratch, Span input)
{
    (void)scratch;
    Options options = options_parse(arena, input, 1);
    if (options.error.length || options.action) return;
    Span command = options.settings.command;
    BASE_ASSERT(command.bytes + command.length == input.bytes + input.length);
    BASE_ASSERT(options.settings.gap_min_us <= options.settings.gap_max_us &&
                options.settings.runs <= LIMIT_RUNS);
}

static void host_ask(Namer *namer, const Image *image, i64 first, i64 last, i64 stride)
{
    Source sources[LIMIT_INLINE_DEPTH + 1];
    Namesakes found = {0};
    for (i64 at = first; at < last; at += stride) {
        Address address = {.offset = at};
        i32 count = namer->name(namer, image, &address, sources);
        BASE_ASSERT(count <= LIMIT_INLINE_DEPTH + 1);
        BASE_ASSERT(!count ||
                    (sources[0].function.length && address.start <= at && at < address.end));
    }
    if (namer->find) namer->find(namer, image, base_span("main"), &found);
}

// A name that is found is of a function around the address.
static void target_dwarf(Arena *arena, Arena *scratch, Span input)
{
    (void)scratch;
    Image image = image_parse(input);
    Namer namer = {.arena = arena};
    if (dwarf_open(&namer, &image)) host_ask(&namer, &image, 0x1000, 0x1400, 3);
}

// The input is the table alone, as a module's only data.
static void target_go(Arena *arena, Arena *scratch, Span input)
{
    Writer sections = {.arena = scratch};
    for (i32 i = 0; i < 2; i++) {
        text_write(&sections, (Span){(const u8 *)(i ? ".symtab\0" : ".rdata\0\0"), 8});
        for (i32 field = 0; field < 8; field++)
            code_put(&sections,
                     field == 0 || field == 2 ? (u64)input.length
                     : field == 1             ? 0x1000
                                              : 0,
                     4);
    }
    Image image = {.file = input, .sections = text_written(&sections)};
    Namer namer = {.arena = arena};
    if (!go_open(&namer, &image)) return;
    host_ask(&namer, &image, 0x1000, 0x1400, 3);
    Unwinder state = {.stack = input};
    go_step(&state, &image, namer.state, 0x1020, 1);
}

static void target_mangle(Arena *arena, Arena *scratch, Span input)
{
    (void)scratch;
    BASE_ASSERT(!input.length || mangle_undo(arena, input).length);
}

static void host_ask_jit(Namer *namer)
{
    const Extents *extents = &((Jit *)namer->state)->extents;
    for (i32 i = 0; i < BASE_MIN(extents->count, 50); i++)
        host_ask(namer, 0, extents->items[i].start, extents->items[i].start + 2, 1);
}

// A stream gives the same however it is cut into pieces.
static void target_dotnet(Arena *arena, Arena *scratch, Span input)
{
    Namer namer = {.arena = arena}, again = namer;
    DotnetStream stream = {.namer = &namer}, pieces = {.namer = &again};
    Jit *jit = jit_open(&namer), *other = jit_open(&again);
    dotnet_read(&stream, scratch, input);
    for (i64 end = 0, step = 1 + input.length / 17; end < input.length;)
        dotnet_read(&pieces, scratch, base_skip(base_slice(input, 0, end += step), pieces.read));
    BASE_ASSERT(pieces.events.count == stream.events.count &&
                other->methods.count == jit->methods.count);
    namer_sort(scratch, &jit->extents);
    host_ask_jit(&namer);
    for (const DotnetEvent *event = stream.events.items; event < BASE_END(stream.events); event++) {
        Address frame = {.offset =
                             event->frames < 0
                                 ? 0
                                 : (i64)base_read(stream.stacks.list.items[event->frames], 0, 6)};
        Source source = {0};
        BASE_ASSERT(event->toll.amount >= 0 && event->toll.count >= 0 && event->toll.error >= 0);
        BASE_ASSERT(!dotnet_name_frame(&namer, &frame, &source) || frame.start <= frame.offset);
    }
}

static b32 host_peek(void *context, u64 address, void *to, i64 size)
{
    const Span *memory = context;
    Span found = base_slice(*memory, (i64)(address % (u64)(memory->length + 1)), size);
    base_copy(to, found.bytes, found.length);
    return found.length == size;
}

// The input is a process's memory, over and over, so that most pointers lead somewhere.
static void target_python(Arena *arena, Arena *scratch, Span input)
{
    PythonStack *stack = BASE_NEW(arena, PythonStack, 1);
    for (u64 minor = PYTHON_OLDEST - 1; minor <= PYTHON_NEWEST + 1; minor++) {
        Python python = {.peek = host_peek, .context = &input};
        if (!python_open(&python, (u64)input.length + 1, 0x30000f0 | minor << 16)) continue;
        BASE_ASSERT(minor >= PYTHON_OLDEST && minor <= PYTHON_NEWEST);
        u64 state = python_find_thread(&python, (u32)base_read(input, 8, 4));
        python_walk(&python, state ? state : base_hash(input), stack);
        for (i32 i = 0; i < stack->count; i++) {
            i64 offset = 0, mark = scratch->used;
            Source source = python_describe(&python, scratch, stack->frames[i], &offset);
            python_identify(&python, stack->frames[i].code);
            BASE_ASSERT(offset >= 0 && source.line >= 0 && source.declared >= 0);
            BASE_ASSERT(image_string(source.function).length == source.function.length);
            scratch->used = mark;
        }
    }
    BASE_ASSERT(python_find_line(input, 1, input.length) >= 0);
}

static void target_node(Arena *arena, Arena *scratch, Span input)
{
    (void)scratch;
    Namer namer = {.arena = arena};
    node_open(&namer, input);
    host_ask_jit(&namer);
}

typedef void Target(Arena *arena, Arena *scratch, Span input);

static Target *target_named(const char *name)
{
    static const char *const names[] = {"ledger", "image",  "unwind", "options", "dwarf", "go",
                                        "mangle", "dotnet", "node",   "python",  0};
    static Target *const targets[] = {target_ledger, target_image, target_unwind, target_options,
                                      target_dwarf,  target_go,    target_mangle, target_dotnet,
                                      target_node,   target_python};
    i32 index = text_choice(base_span(name ? name : ""), names);
    if (index >= 0) return targets[index];
    fputs("no such target; tools/wine.sh lists them\n", stderr);
    exit(2);
}

static void target_run(Target *target, Span input)
{
    static Arena arena, scratch;
    if (!arena.bytes) {
        arena = host_arena(1 << 29);
        scratch = host_arena(1 << 29);
    }
    arena.used = scratch.used = 0;
    target(&arena, &scratch, input);
}
