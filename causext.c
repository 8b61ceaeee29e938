// causext: a causal profiler for Windows. It runs an unmodified command, records who waits for
// whom, replays that with some code faster, and checks the replay by pausing threads on purpose.
//
//     causext [options] [--] command [args...]        (causext --help lists the options)
//
// Build with build.bat (MSVC x64) or tools/wine.sh build (clang). No headers, no C runtime.
// Data flows one way: options -> plan -> run -> ledger -> ranks and reports.
//
// Search for a tag to find a section. Each uses only the sections above it.
//
//     >>base     types, assertions, arenas, spans, lists, maps, sorting, random numbers
//     >>text     writers, formatting, escaping, wrapping
//     >>options  a command line in, checked settings out
//     >>stats    regression, block comparisons, permutation tests
//     >>ledger   the record of a series of runs, to and from text
//     >>unit     units of work: pairing their ends, and what gains are a share of
//     >>column   the names under which samples are summed
//     >>tally    who ran beside whom: the bounds on a gain
//     >>rank     a ledger to rows of samples; the pause method's slopes
//     >>verdict  a row's evidence to its interval and verdict
//     >>gain     bounds on gains, and what planted pauses cost
//     >>cause    what ended each recorded wait
//     >>graph    the facts of a recorded run: steps of work and waiting
//     >>model    what that work was
//     >>guess    what a recording does not say: spins, polls, deadlines
//     >>team     threads that share work, and their tasks
//     >>script   facts and some guesses, as orders for a replay
//     >>replay   a recorded run again, with some code faster
//     >>predict  gains from replays, and their checks
//     >>wait     what threads wait for, where, and for whom
//     >>explain  gains by caller, curves, and a plan
//     >>scale    gains on other numbers of cores
//     >>point    progress points: rates, latencies, suggestions
//     >>profile  the whole analysis, with its warnings and its finding
//     >>plan     the next run
//     >>look     whom to read within a run, and what state it is in
//     >>table    rank files and summed ledgers
//     >>words    sentences that every report shares
//     >>summary  the terminal summary and report.md
//     >>export   speedscope, folded stacks and Coz
//     >>json     report.json and profile.trace.json
//     >>page     report.html
//     >>compare  before against after
//     >>image    PE files: function ranges and symbol tables
//     >>code     x64 instructions: decoding, moving, spin loops
//     >>unwind   registers and stack bytes to callers
//     >>namer    what every table of names offers
//     >>mangle   C++ and Rust linker names to paths
//     >>dwarf    names and lines from DWARF
//     >>go       names, lines and callers from Go's function table
//     >>jit      what generated code stood where, and when
//     >>dotnet   .NET's method events
//     >>node     Node's code log
//     >>role     the program's code, and its language's library
//     ------------------------------ end of the pure core ------------------------------
//     >>win32    Win32, ntdll and DbgHelp declarations
//     >>runtime  what compilers expect of a C runtime
//     >>os       memory, clock, console, files, interrupts
//     >>target   process and thread control
//     >>symbol   modules, and addresses to functions and lines
//     >>log      the files in which runtimes list generated code
//     >>sample   a stopped thread to a stack and a state
//     >>recorder the code that runs inside the target
//     >>inject   putting the recorder into a process
//     >>guard    leaving an attached process as it was
//     >>trace    the recorder's buffers to a run's events
//     >>run      one run of the command
//     >>watch    windows of a process that goes on
//     >>folder   the output folder
//     >>series   all the runs of one profile
//     >>against  two commands in turn
//     >>burn     the built-in workload
//     >>check    the self-test
//     >>main     commands, exit codes, entry point
//
// SPDX-License-Identifier: 0BSD

#define CAUSEXT_VERSION "3.0.0"

// >>base Types, assertions, arenas, spans, lists, maps, sorting and random numbers.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef int b32;
typedef float f32;
typedef double f64;

#define BASE_COUNT(array) ((i32)(sizeof(array) / sizeof(*(array))))
#define BASE_MIN(a, b) ((a) < (b) ? (a) : (b))
#define BASE_MAX(a, b) ((a) > (b) ? (a) : (b))
#define BASE_ASSERT(condition) ((condition) ? (void)0 : base_fail(__LINE__))
#define BASE_UNKNOWN (-1e300) // a quantity that was not measured; never printed as a number
#define BASE_FOREVER (1LL << 60)

// Set by whoever hosts the core. It must not return.
static void (*base_on_failure)(i32 line);

static _Noreturn void base_fail(i32 line)
{
    for (;;) base_on_failure(line);
}

static b32 base_known(f64 value) { return value > -1e299; }

static f64 base_abs(f64 value) { return value < 0 ? -value : value; }

static f64 base_clamp(f64 value, f64 low, f64 high)
{
    return value < low ? low : value > high ? high : value;
}

static f64 base_ratio(f64 part, f64 whole) { return whole > 0 ? part / whole : 0; }

static f64 base_root(f64 value)
{
    if (!(value > 0)) return 0;
    union {
        f64 real;
        u64 bits;
    } root = {value};
    root.bits = (root.bits >> 1) + (1023ULL << 51); // half the exponent: within 7 %
    for (i32 i = 0; i < 5; i++) root.real = (root.real + value / root.real) / 2;
    return root.real;
}

// `grow` raises the capacity to at least `needed` or does not return, so no allocation fails.
// To free, set `used` back to an earlier value.
typedef struct Arena {
    u8 *bytes;
    i64 used, capacity;
    i64 reserved; // for `grow`'s own use
    void (*grow)(struct Arena *arena, i64 needed);
} Arena;

static void base_copy(void *to, const void *from, i64 size)
{
    for (i64 i = 0; i < size; i++) ((u8 *)to)[i] = ((const u8 *)from)[i];
}

// Returns `size` zeroed bytes, 16-aligned if the arena is.
static void *base_allocate(Arena *arena, i64 size)
{
    BASE_ASSERT(size >= 0);
    i64 start = (arena->used + 15) / 16 * 16, words = (size + 7) / 8;
    if (start + words * 8 >= arena->capacity) arena->grow(arena, start + words * 8 + 1);
    u64 *memory = (u64 *)(arena->bytes + start);
    for (i64 i = 0; i < words; i++) ((volatile u64 *)memory)[i] = 0; // volatile: not a memset call
    arena->used = start + words * 8;
    return memory;
}

#define BASE_NEW(arena, Type, count) ((Type *)base_allocate(arena, (i64)sizeof(Type) * (count)))

#define BASE_LIST(Type) \
    struct { \
        Type *items; \
        i32 count, capacity; \
    }

// Past the last item. An empty list may have a null pointer, to which C forbids adding even 0.
#define BASE_END(list) ((list).count ? (list).items + (list).count : (list).items)

// Appends an item and yields its address. Earlier items may move.
#define BASE_PUSH(arena, list) \
    ((list).items = base_reserve(arena, (list).items, (list).count, &(list).capacity, \
                                 (i64)sizeof(*(list).items)), \
     &(list).items[(list).count++])

static void *base_reserve(Arena *arena, void *items, i32 count, i32 *capacity, i64 item_bytes)
{
    if (count < *capacity) return items;
    BASE_ASSERT(count < 1 << 30);
    *capacity = BASE_MAX(2 * count, 16);
    if (count && count * item_bytes % 16 == 0 &&
        (u8 *)items + count * item_bytes == arena->bytes + arena->used) {
        *capacity = count + (count / 64 + 1) * 16; // last in its arena: grow in place
        base_allocate(arena, (*capacity - count) * item_bytes);
        return items;
    }
    void *larger = base_allocate(arena, *capacity * item_bytes);
    base_copy(larger, items, count * item_bytes);
    return larger;
}

typedef struct {
    const u8 *bytes;
    i64 length;
} Span;

static Span base_span(const char *text)
{
    i64 length = 0;
    while (text[length]) length++;
    return (Span){(const u8 *)text, length};
}

// The part of the requested range that lies inside `span`.
static Span base_slice(Span span, i64 start, i64 length)
{
    if (start < 0 || start >= span.length || length <= 0) return (Span){0};
    return (Span){span.bytes + start, BASE_MIN(length, span.length - start)};
}

static Span base_skip(Span span, i64 count) { return base_slice(span, count, span.length); }

// A little-endian number of foreign bytes; 0 unless all of it lies inside `span`.
static u64 base_read(Span span, i64 offset, i32 size)
{
    if (offset < 0 || offset > span.length - size) return 0;
    u64 value = 0;
    for (i32 i = size - 1; i >= 0; i--) value = value << 8 | span.bytes[offset + i];
    return value;
}

static Span base_clone(Arena *arena, Span span)
{
    u8 *bytes = BASE_NEW(arena, u8, span.length);
    base_copy(bytes, span.bytes, span.length);
    return (Span){bytes, span.length};
}

static b32 base_equal(Span a, Span b)
{
    if (a.length != b.length) return 0;
    for (i64 i = 0; i < a.length; i++)
        if (a.bytes[i] != b.bytes[i]) return 0;
    return 1;
}

static b32 base_is(Span span, const char *text) { return base_equal(span, base_span(text)); }

static b32 base_starts(Span span, const char *text)
{
    Span prefix = base_span(text);
    return base_equal(base_slice(span, 0, prefix.length), prefix);
}

// Removes and returns what precedes the first `separator`, or everything if there is none.
static Span base_cut(Span *span, u8 separator)
{
    i64 length = 0;
    while (length < span->length && span->bytes[length] != separator) length++;
    Span head = base_slice(*span, 0, length);
    *span = base_skip(*span, length + 1);
    return head;
}

static u8 base_fold(u8 c) { return c == '/' ? '\\' : c >= 'A' && c <= 'Z' ? (u8)(c + 32) : c; }

// Whether `part` stands at `offset` of `path`, as Windows compares: ASCII case and the direction
// of slashes do not count.
static b32 base_path_at(Span path, i64 offset, Span part)
{
    if (offset < 0 || part.length > path.length - offset) return 0;
    for (i64 i = 0; i < part.length; i++)
        if (base_fold(path.bytes[offset + i]) != base_fold(part.bytes[i])) return 0;
    return 1;
}

static b32 base_path_equal(Span a, Span b) { return a.length == b.length && base_path_at(a, 0, b); }

static b32 base_path_ends(Span path, const char *text)
{
    return base_path_at(path, path.length - base_span(text).length, base_span(text));
}

// Where `text` first stands in `path`, as Windows compares, or -1.
static i64 base_path_find(Span path, const char *text)
{
    Span part = base_span(text);
    for (i64 at = 0; at < path.length; at++)
        if (base_path_at(path, at, part)) return at;
    return -1;
}

static Span base_file_name(Span path)
{
    i64 start = path.length;
    while (start > 0 && base_fold(path.bytes[start - 1]) != '\\') start--;
    return base_skip(path, start);
}

// With its closing slash.
static Span base_folder(Span path)
{
    return base_slice(path, 0, path.length - base_file_name(path).length);
}

static u64 base_mix(u64 value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static u64 base_hash(Span span)
{
    u64 hash = 0xcbf29ce484222325;
    for (i64 i = 0; i < span.length; i++) hash = (hash ^ span.bytes[i]) * 0x100000001b3;
    return hash;
}

typedef struct {
    u64 state;
} Random;

// One seed gives each (purpose, index) a stream of its own, so no draw shifts another's.
static Random base_stream(i64 seed, u64 purpose, u64 index)
{
    return (Random){base_mix(base_mix(base_mix((u64)seed + 1) + purpose) + index)};
}

static f64 base_uniform(Random *random)
{
    random->state += 0x9e3779b97f4a7c15;
    return (f64)(i64)(base_mix(random->state) >> 11) / 9007199254740992.0;
}

static i64 base_between(Random *random, i64 low, i64 high)
{
    return low + (i64)(base_uniform(random) * (f64)(high - low + 1));
}

static f64 base_normal(Random *random)
{
    f64 sum = -6;
    for (i32 i = 0; i < 12; i++) sum += base_uniform(random);
    return sum;
}

// Fills `order` with 0 .. count - 1 in a random order.
static void base_shuffle(Random *random, i32 *order, i32 count)
{
    for (i32 i = 0; i < count; i++) {
        i64 other = base_between(random, 0, i);
        order[i] = order[other];
        order[other] = i;
    }
}

// The indices of `keys`, largest key first; equal keys keep their order.
static i32 *base_order(Arena *arena, const f64 *keys, i32 count)
{
    i32 *order = BASE_NEW(arena, i32, count), *merged = BASE_NEW(arena, i32, count);
    for (i32 i = 0; i < count; i++) order[i] = i;
    for (i32 width = 1; width < count; width *= 2) {
        for (i32 start = 0; start < count; start += 2 * width) {
            i32 middle = BASE_MIN(start + width, count), end = BASE_MIN(middle + width, count);
            for (i32 i = start, left = start, right = middle; i < end; i++) {
                b32 take_left =
                    right == end || (left < middle && keys[order[left]] >= keys[order[right]]);
                merged[i] = order[take_left ? left++ : right++];
            }
        }
        i32 *swap = order;
        order = merged;
        merged = swap;
    }
    return order;
}

typedef struct {
    u64 key;
    i32 value, used;
} MapSlot;

typedef struct {
    MapSlot *slots;
    i32 count, capacity;
} Map;

static MapSlot *base_probe(const Map *map, u64 key)
{
    u64 mask = (u64)map->capacity - 1, at = base_mix(key) & mask;
    while (map->slots[at].used && map->slots[at].key != key) at = (at + 1) & mask;
    return &map->slots[at];
}

// The value stored under `key`, which becomes `fresh` if there is none yet.
static i32 base_lookup(Arena *arena, Map *map, u64 key, i32 fresh)
{
    if (map->count >= map->capacity / 4 * 3) {
        Map larger = {0, map->count, BASE_MAX(2 * map->capacity, 16)};
        larger.slots = BASE_NEW(arena, MapSlot, larger.capacity);
        for (i32 i = 0; i < map->capacity; i++)
            if (map->slots[i].used) *base_probe(&larger, map->slots[i].key) = map->slots[i];
        *map = larger;
    }
    MapSlot *slot = base_probe(map, key);
    if (!slot->used) {
        *slot = (MapSlot){key, fresh, 1};
        map->count++;
    }
    return slot->value;
}

// The value stored under `key`, or -1.
static i32 base_find(const Map *map, u64 key)
{
    const MapSlot *slot = map->count ? base_probe(map, key) : 0;
    return slot && slot->used ? slot->value : -1;
}

// The place of the value stored under `key`, which starts as `fresh`. The next insertion moves it.
static i32 *base_slot(Arena *arena, Map *map, u64 key, i32 fresh)
{
    base_lookup(arena, map, key, fresh);
    return &base_probe(map, key)->value;
}

static u64 base_pair(i64 high, i64 low) { return (u64)high << 32 | (u32)low; }

// Distinct texts, numbered in order of arrival.
typedef struct {
    BASE_LIST(Span) list;
    Map map;
} Names;

static i32 base_intern(Arena *arena, Names *names, Span name)
{
    for (u64 key = base_hash(name);; key++) {
        i32 id = base_lookup(arena, &names->map, key, names->list.count);
        if (id == names->list.count) *BASE_PUSH(arena, names->list) = base_clone(arena, name);
        if (base_equal(names->list.items[id], name)) return id;
    }
}

// >>text Writers, formatting, escaping and wrapping.

typedef struct {
    Arena *arena;
    u8 *bytes;
    i64 length, capacity;
    b32 json; // an unknown number is `null`, not `-`
} Writer;

static Span text_written(const Writer *out) { return (Span){out->bytes, out->length}; }

static void text_byte(Writer *out, u8 byte)
{
    if (out->length == out->capacity) {
        Arena *arena = out->arena;
        if (out->bytes && out->bytes + out->capacity == arena->bytes + arena->used) {
            i64 more = BASE_MIN(out->capacity, 1 << 20); // last in its arena: grow in place
            base_allocate(arena, more);
            out->capacity += more;
        } else {
            out->capacity = BASE_MAX(2 * out->capacity, 128);
            u8 *larger = BASE_NEW(arena, u8, out->capacity);
            base_copy(larger, out->bytes, out->length);
            out->bytes = larger;
        }
    }
    out->bytes[out->length++] = byte;
}

static void text_write(Writer *out, Span text)
{
    for (i64 i = 0; i < text.length; i++) text_byte(out, text.bytes[i]);
}

static void text_put(Writer *out, const char *text) { text_write(out, base_span(text)); }

static void text_repeat(Writer *out, u8 byte, i64 count)
{
    for (i64 i = 0; i < count; i++) text_byte(out, byte);
}

static void text_digits(Writer *out, u64 value, u64 radix, i32 least)
{
    u8 digits[24];
    i32 count = 0;
    for (; value || count < least; value /= radix)
        digits[count++] = (u8) "0123456789abcdef"[value % radix];
    while (count) text_byte(out, digits[--count]);
}

static void text_real(Writer *out, f64 value, i32 decimals)
{
    u64 scale = 1;
    for (i32 i = 0; i < decimals; i++) scale *= 10;
    f64 scaled = base_abs(value) * (f64)(i64)scale + 0.5;
    if (!(scaled < 9e18)) {
        text_put(out, out->json ? "null" : "-");
        return;
    }
    u64 units = (u64)(i64)scaled;
    if (value < 0 && units) text_byte(out, '-');
    text_digits(out, units / scale, 10, 1);
    if (!decimals) return;
    text_byte(out, '.');
    text_digits(out, units % scale, 10, decimals);
}

// The length of the well-formed UTF-8 character that starts `text`, or 0.
static i32 text_character(Span text)
{
    u8 lead = text.bytes[0];
    if (lead < 0x80) return 1;
    i32 length = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
    for (i32 i = 1; i < length; i++)
        if ((base_read(text, i, 1) & 0xc0) != 0x80) return 0;
    u64 pair = (u64)lead << 8 | base_read(text, 1, 1);
    b32 overlong = (lead == 0xe0 && pair < 0xe0a0) || (lead == 0xf0 && pair < 0xf090);
    return overlong || (lead == 0xed && pair > 0xed9f) || pair > 0xf48f ? 0 : length;
}

// Writes users' text so that it stays text. Styles: `s` one line of plain text, `q` a quoted
// ledger string, `j` a JSON string that is also safe inside <script>, `h` HTML, `m` Markdown,
// `f` a frame of a folded stack. A byte that is not UTF-8 becomes `?`.
static void text_escape(Writer *out, Span text, char style)
{
    b32 quoted = style == 'q' || style == 'j';
    if (quoted) text_byte(out, '"');
    for (i64 i = 0; i < text.length;) {
        u8 c = text.bytes[i];
        i32 length = c < 0x80 ? 1 : text_character(base_skip(text, i));
        b32 control = c < 0x20 || c == 0x7f, markup = c == '<' || c == '>' || c == '&';
        b32 inline_markup = c == '\\' || c == '`' || c == '*' || c == '_' || c == '[' || c == ']' ||
                            c == '|' || c == '~' || c == '$' || c == '@' || c == '#';
        if (length > 1) {
            text_write(out, base_slice(text, i, length));
        } else if (!length) {
            text_byte(out, '?');
        } else if (quoted && (control || (style == 'j' && c == '<'))) {
            text_put(out, "\\u");
            text_digits(out, c, 16, 4);
        } else if ((style == 'h' || style == 'm') && markup) {
            text_put(out, c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;");
        } else {
            if (quoted ? c == '"' || c == '\\' : style == 'm' && inline_markup)
                text_byte(out, '\\');
            text_byte(out, control ? ' ' : style == 'f' && c == ';' ? ':' : c);
        }
        i += BASE_MAX(length, 1);
    }
    if (quoted) text_byte(out, '"');
}

// One argument of a format.
typedef struct {
    Span text;
    i64 whole;
    f64 real;
    b32 is_text;
} Value;

static Value text_from_span(Span text) { return (Value){text, 0, 0, 1}; }
static Value text_from_string(const char *text) { return text_from_span(base_span(text)); }
static Value text_from_whole(i64 whole) { return (Value){{0, 0}, whole, (f64)whole, 0}; }
static Value text_from_real(f64 real) { return (Value){{0, 0}, 0, real, 0}; }

// In a format, %d and %x take a whole number, %0 to %6 any number with that many decimals, %r
// text as it is, and %s %q %j %h %m %f text in that style of text_escape. %% is a percent sign,
// and %+ is a plural's s, unless the last number was 1.
static void text_format(Writer *out, const char *format, const Value *values, i32 count)
{
    i32 next = 0;
    b32 singular = 0;
    for (; *format; format++) {
        if (*format != '%' || *++format == '%') {
            text_byte(out, (u8)*format);
            continue;
        }
        if (*format == '+') {
            if (!singular) text_byte(out, 's');
            continue;
        }
        BASE_ASSERT(next < count);
        Value value = values[next++];
        if (!value.is_text) singular = value.real == 1;
        char code = *format;
        BASE_ASSERT(value.is_text == (code > '6' && code != 'd' && code != 'x'));
        if (code == 'r') {
            text_write(out, value.text);
        } else if (value.is_text) {
            text_escape(out, value.text, code);
        } else if (code <= '6') {
            text_real(out, value.real, code - '0');
        } else {
            if (value.whole < 0) text_byte(out, '-');
            u64 size = value.whole < 0 ? 0 - (u64)value.whole : (u64)value.whole;
            text_digits(out, size, code == 'x' ? 16 : 10, 1);
        }
    }
    BASE_ASSERT(next == count);
}

static Span text_make(Arena *arena, const char *format, const Value *values, i32 count)
{
    Writer out = {.arena = arena};
    text_format(&out, format, values, count);
    return text_written(&out);
}

// Variable arguments would need stdarg.h, so these macros pass an array of up to eight values.
// clang-format off
#define TEXT_1(a) _Generic((a), Span: text_from_span, f64: text_from_real, \
    char *: text_from_string, const char *: text_from_string, default: text_from_whole)(a)
// clang-format on
#define TEXT_2(a, ...) TEXT_1(a), TEXT_1(__VA_ARGS__)
#define TEXT_3(a, ...) TEXT_1(a), TEXT_2(__VA_ARGS__)
#define TEXT_4(a, ...) TEXT_1(a), TEXT_3(__VA_ARGS__)
#define TEXT_5(a, ...) TEXT_1(a), TEXT_4(__VA_ARGS__)
#define TEXT_6(a, ...) TEXT_1(a), TEXT_5(__VA_ARGS__)
#define TEXT_7(a, ...) TEXT_1(a), TEXT_6(__VA_ARGS__)
#define TEXT_8(a, ...) TEXT_1(a), TEXT_7(__VA_ARGS__)
#define TEXT_PICK(a, b, c, d, e, f, g, h, count, ...) count
#define TEXT_PASTE(count, ...) (Value[]){TEXT_##count(__VA_ARGS__)}, count
#define TEXT_EXPAND(count, ...) TEXT_PASTE(count, __VA_ARGS__)
#define TEXT_VALUES(...) TEXT_EXPAND(TEXT_PICK(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0), __VA_ARGS__)
#define TEXT_PUT(out, format, ...) text_format(out, format, TEXT_VALUES(__VA_ARGS__))
#define TEXT_MAKE(arena, format, ...) text_make(arena, format, TEXT_VALUES(__VA_ARGS__))

// Reads all of `text` as digits in `radix`, up to 2^63 - 1.
static b32 text_parse(Span text, i64 radix, i64 *value)
{
    *value = 0;
    i64 most = 0x7fffffffffffffff;
    for (i64 i = 0; i < text.length; i++) {
        u8 c = base_fold(text.bytes[i]);
        i64 digit = c >= '0' && c <= '9' ? c - '0' : c >= 'a' ? c - 'a' + 10 : radix;
        if (digit >= radix || (*value > most / 32 && *value > (most - digit) / radix)) return 0;
        *value = *value * radix + digit;
    }
    return text.length > 0;
}

// The position of `word` in a list that ends with a null, or -1.
static i32 text_choice(Span word, const char *const *choices)
{
    for (i32 i = 0; choices[i]; i++)
        if (base_is(word, choices[i])) return i;
    return -1;
}

static i64 text_width(Span text)
{
    i64 width = 0;
    for (i64 i = 0; i < text.length; i++) width += (text.bytes[i] & 0xc0) != 0x80;
    return width;
}

// The first `width` characters.
static Span text_head(Span text, i64 width)
{
    i64 length = 0;
    while (length < text.length && ((text.bytes[length] & 0xc0) == 0x80 || width-- > 0)) length++;
    return base_slice(text, 0, length);
}

static Span text_clip(Arena *arena, Span text, i64 width)
{
    if (text_width(text) <= width) return text;
    return TEXT_MAKE(arena, "%r...", text_head(text, width - 3));
}

// Pads what was written since `start` on its left, to `width` bytes.
static void text_align(Writer *out, i64 start, i64 width)
{
    i64 shift = width - (out->length - start);
    if (shift <= 0) return;
    text_repeat(out, ' ', shift);
    for (i64 i = out->length - 1; i >= start; i--)
        out->bytes[i] = i - shift >= start ? out->bytes[i - shift] : ' ';
}

static void text_cell(Writer *out, f64 value, i32 decimals, i64 width)
{
    i64 start = out->length;
    text_byte(out, ' ');
    text_real(out, value, decimals);
    text_align(out, start, width);
}

static void text_label(Writer *out, Span text, i64 width)
{
    TEXT_PUT(out, " %s", text);
    text_repeat(out, ' ', width - 1 - text_width(text));
}

#define TEXT_COLUMNS 79

// Writes a paragraph after `prefix`, with later lines indented under the first.
static void text_wrap(Writer *out, const char *prefix, Span text)
{
    i64 indent = base_span(prefix).length;
    text_put(out, prefix);
    for (;;) {
        Span line = text_head(text, TEXT_COLUMNS - indent);
        i64 end = line.length;
        while (end > 0 && end < text.length && text.bytes[end] != ' ') end--;
        TEXT_PUT(out, "%s\n", end ? base_slice(text, 0, end) : line);
        text = base_skip(text, end ? end + 1 : line.length);
        if (!text.length) return;
        text_repeat(out, ' ', indent);
    }
}

// >>options A command line in, checked settings out.

enum { METHOD_SPEEDUP, METHOD_PAUSE, METHOD_SAMPLING };
static const char *const options_methods[] = {"speedup", "pause", "sampling", 0};

#define LIMIT_RUNS 2000
#define LIMIT_FOCUS 16
#define LIMIT_TIME_US 1000000000000LL // about eleven days

enum {
    OPTION_RUNS,
    OPTION_OUT,
    OPTION_METHOD,
    OPTION_SAMPLING,
    OPTION_SPEEDUP,
    OPTION_FOCUS,
    OPTION_NO_TRACE,
    OPTION_PID,
    OPTION_PROGRESS,
    OPTION_LATENCY_FROM,
    OPTION_AGAINST,
    OPTION_THRESHOLD,
    OPTION_SAMPLES,
    OPTION_DURATION,
    OPTION_PAUSE_MIN,
    OPTION_PAUSE_MAX,
    OPTION_GAP_MIN,
    OPTION_GAP_MAX,
    OPTION_WARMUP,
    OPTION_UNDISTURBED,
    OPTION_PERMUTATIONS,
    OPTION_SEED,
    OPTION_PREPARE,
    OPTION_INPUT,
    OPTION_SHOW_OUTPUT,
    OPTION_IGNORE_FAILURE,
    OPTION_TIMEOUT,
    OPTION_SYMBOLS,
    OPTION_DBGHELP,
    OPTION_QUIET,
    // The rest are actions: each replaces profiling a command.
    OPTION_REPORT,
    OPTION_COMPARE,
    OPTION_BURN,
    OPTION_SELF_TEST,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
};

enum { FOR_SPEEDUP = 1, FOR_PAUSE = 2, FOR_SAMPLING = 4, FOR_ALL = 7 };

typedef struct {
    const char *name, *value; // `value` is empty for a switch
    i32 methods;
    i64 least, most; // `most` is 0 unless the value is a number; a decimal is held in millionths
    const char *help;
} OptionRule;

// clang-format off
static const OptionRule options_rules[OPTION_COUNT] = {
    {"--runs", "N", FOR_ALL, 1, LIMIT_RUNS, "measured runs (default: until the answer is settled), or the most pairs for --against (default: 40)"},
    {"--out", "DIR", FOR_ALL, 0, 0, "where the results go (default: out)"},
    {"--method", "NAME", FOR_ALL, 0, 0, "speedup (default), pause or sampling"},
    {"--sampling", "", FOR_SAMPLING, 0, 0, "the same as --method sampling"},
    {"--speedup", "PERCENT", FOR_SPEEDUP, 1, 95, "share of a function's time to remove (default: 50)"},
    {"--focus", "NAME", FOR_SPEEDUP, 0, 0,
     "test a function, a file:line, a module, or function+ with all it calls; repeatable"},
    {"--no-trace", "", FOR_ALL, 0, 0, "write nothing into the command: bounds, capped by pauses"},
    {"--pid", "N", FOR_SPEEDUP | FOR_SAMPLING, 1, 0xffffffff, "attach to this process and its children, in place of a command"},
    {"--progress", "NAME", FOR_SPEEDUP, 0, 0, "each call of this function or dll!export is one unit of work"},
    {"--latency-from", "NAME", FOR_SPEEDUP, 0, 0, "the unit began at this call, and gains are for its latency"},
    {"--against", "COMMAND", FOR_SPEEDUP, 0, 0, "run this older command and the main one in turn, and compare them"},
    {"--threshold", "PERCENT", FOR_SPEEDUP, 0, 100000000, "the smallest change that counts, in --against and --compare (default: 2)"},
    {"--samples", "N", FOR_PAUSE | FOR_SAMPLING, 1, 1000000,
     "pauses per run (default: 30), or sampling rounds (default: the whole run, about every 10 ms, "
     "or less often where looking is slow)"},
    {"--duration", "SECONDS", FOR_SPEEDUP | FOR_SAMPLING, 1000, LIMIT_TIME_US,
     "profile for this long; then end the command, or leave an attached process running"},
    {"--pause-min-us", "N", FOR_PAUSE, 1, LIMIT_TIME_US, "shortest pause (default: 1 % of a run)"},
    {"--pause-max-us", "N", FOR_PAUSE, 1, LIMIT_TIME_US, "longest pause (default: 5 % of a run)"},
    {"--gap-min-us", "N", FOR_PAUSE | FOR_SAMPLING, 0, LIMIT_TIME_US, "shortest gap before a pause or round"},
    {"--gap-max-us", "N", FOR_PAUSE | FOR_SAMPLING, 1, LIMIT_TIME_US, "longest gap (default: spread over the run)"},
    {"--warmup-us", "N", FOR_ALL, 0, LIMIT_TIME_US, "leave the start of each run alone"},
    {"--undisturbed", "N", FOR_ALL, 0, LIMIT_RUNS,
     "extra runs that are not sampled, which --compare uses (default: 4 with speedup, else 0)"},
    {"--permutations", "N", FOR_SPEEDUP | FOR_PAUSE, 19, 100000, "for the tests (default: 999)"},
    {"--seed", "N", FOR_ALL, 0, 0x7fffffffffffffff, "fixes every random draw; always recorded"},
    {"--prepare", "CMD", FOR_ALL, 0, 0, "run CMD with cmd.exe before each run, untimed"},
    {"--input", "FILE", FOR_ALL, 0, 0, "the command's standard input (default: empty)"},
    {"--show-output", "", FOR_ALL, 0, 0, "show the command's output (default: discarded)"},
    {"--ignore-failure", "", FOR_ALL, 0, 0, "accept exit codes other than 0"},
    {"--timeout", "SECONDS", FOR_ALL, 1000, LIMIT_TIME_US, "give up if a run takes longer"},
    {"--symbols", "PATH", FOR_ALL, 0, 0, "more folders with PDBs, separated by ;"},
    {"--dbghelp", "PATH", FOR_ALL, 0, 0, "use this dbghelp.dll"},
    {"--quiet", "", FOR_ALL, 0, 0, "no progress line"},
    {"--report", "DIR", 0, 0, 0, "make the ranks and reports again from DIR's ledger"},
    {"--compare", "BEFORE AFTER", 0, 0, 0, "compare the ledgers in two folders"},
    {"--burn", "MS", 0, 1, 3600000, "be the built-in workload for about MS milliseconds"},
    {"--self-test", "", 0, 0, 0, "check this build"},
    {"--help", "", 0, 0, 0, "this text"},
    {"--version", "", 0, 0, 0, "the version"},
};
// clang-format on

// What a ledger records of the options. A zero count, length or gap_max_us means "not given".
typedef struct {
    i64 method, runs, samples, undisturbed, permutations, seed, speedup_percent;
    i64 pause_min_us, pause_max_us, gap_min_us, gap_max_us, warmup_us, duration_us;
    i64 ignore_failure;
    i64 trace; // the recorder is to be used
    i64 pid;
    Span chosen_by, command, prepare, input, symbols, dbghelp;
    Span progress, latency_from;
    Span against;      // the other command, where runs were paired with its runs
    i64 threshold_ppm; // of a percent
} Settings;

// Whether windows of one long life take the place of runs.
static b32 options_has_windows(const Settings *settings)
{
    return settings->pid || settings->progress.length ||
           (settings->duration_us && settings->method == METHOD_SPEEDUP);
}

typedef struct {
    b32 given[OPTION_COUNT];
    i64 number[OPTION_COUNT];
    Span text[OPTION_COUNT];
    Span focus[LIMIT_FOCUS];
    i32 focus_count;
    i32 action;     // an OPTION_ action, or 0 to profile
    Span after;     // --compare's second folder
    Span program;   // the command's first word, unquoted
    Span arguments; // the rest of it, exactly as typed
    Settings settings;
    Span error;
} Options;

static b32 options_is_blank(u64 c) { return c == ' ' || c == '\t'; }

static Span options_skip_blanks(Span line)
{
    while (options_is_blank(base_read(line, 0, 1))) line = base_skip(line, 1);
    return line;
}

// Removes one word from `line` by the rules of Microsoft's C runtime, under which backslashes
// are never special in a program's name.
static Span options_take_word(Arena *arena, Span *line, b32 is_program)
{
    Writer word = {.arena = arena};
    Span text = options_skip_blanks(*line);
    i64 at = 0;
    for (b32 quoted = 0; at < text.length && (quoted || !options_is_blank(text.bytes[at]));) {
        i64 slashes = 0;
        while (!is_program && base_read(text, at + slashes, 1) == '\\') slashes++;
        at += slashes;
        if (base_read(text, at, 1) != '"') {
            text_repeat(&word, '\\', slashes);
            if (!slashes) text_byte(&word, text.bytes[at++]);
            continue;
        }
        text_repeat(&word, '\\', slashes / 2);
        b32 doubled =
            slashes % 2 == 0 && quoted && !is_program && base_read(text, at + 1, 1) == '"';
        if (slashes % 2 || doubled) text_byte(&word, '"');
        else quoted = !quoted;
        at += 1 + doubled;
    }
    *line = base_skip(text, at);
    return text_written(&word);
}

static b32 options_parse_decimal(Span text, i64 *time_us)
{
    i64 seconds = 0, fraction = 0;
    Span whole = base_cut(&text, '.');
    if (!whole.length && !text.length) return 0;
    if (whole.length && (!text_parse(whole, 10, &seconds) || seconds > LIMIT_TIME_US)) return 0;
    if (text.length && (text.length > 6 || !text_parse(text, 10, &fraction))) return 0;
    for (i64 i = text.length; i < 6; i++) fraction *= 10;
    *time_us = seconds * 1000000 + fraction;
    return 1;
}

static Span options_store(Arena *arena, Options *options, i32 id, Span value)
{
    const OptionRule *rule = &options_rules[id];
    if (id == OPTION_FOCUS) {
        if (options->focus_count == LIMIT_FOCUS)
            return TEXT_MAKE(arena, "--focus can be given at most %d times", LIMIT_FOCUS);
        options->focus[options->focus_count++] = value;
    } else if (id == OPTION_SYMBOLS && options->given[id]) {
        value = TEXT_MAKE(arena, "%r;%r", options->text[id], value);
    } else if (options->given[id] && !base_equal(options->text[id], value)) {
        return TEXT_MAKE(arena, "%s is given twice, as '%s' and as '%s'", rule->name,
                         options->text[id], value);
    }
    options->given[id] = 1;
    options->text[id] = value;
    if (!rule->most) return (Span){0};
    i64 *number = &options->number[id];
    b32 seconds = base_is(base_span(rule->value), "SECONDS");
    b32 parsed = seconds || id == OPTION_THRESHOLD ? options_parse_decimal(value, number)
                                                   : text_parse(value, 10, number);
    if (parsed && *number >= rule->least && *number <= rule->most) return (Span){0};
    if (id == OPTION_THRESHOLD)
        return TEXT_MAKE(arena, "--threshold needs a percentage from 0 to 100, not '%s'", value);
    if (seconds)
        return TEXT_MAKE(arena, "%s needs seconds from 0.001 to %d, not '%s'", rule->name,
                         rule->most / 1000000, value);
    return TEXT_MAKE(arena, "%s needs a whole number from %d to %d, not '%s'", rule->name,
                     rule->least, rule->most, value);
}

static i32 options_find(Span name)
{
    if (base_is(name, "-h") || base_is(name, "-?") || base_is(name, "/?")) return OPTION_HELP;
    for (i32 id = 0; id < OPTION_COUNT; id++)
        if (base_is(name, options_rules[id].name)) return id;
    return -1;
}

// Takes the option `word`, and its value from after its `=` or from `line`.
static Span options_take_option(Arena *arena, Options *options, Span word, Span *line)
{
    Span value = word, name = base_cut(&value, '=');
    i32 id = options_find(name);
    if (id < 0) return TEXT_MAKE(arena, "unknown option '%s'", name);
    const OptionRule *rule = &options_rules[id];
    b32 attached = name.length < word.length;
    if (!rule->value[0] && attached) return TEXT_MAKE(arena, "%s takes no value", name);
    if (rule->value[0] && !attached) value = options_take_word(arena, line, 0);
    if (id == OPTION_COMPARE) options->after = options_take_word(arena, line, 0);
    b32 missing = !value.length || base_is(value, "--") || options_find(value) >= 0;
    if (rule->value[0] && (missing || (id == OPTION_COMPARE && !options->after.length)))
        return TEXT_MAKE(arena, "%s needs a value: %s %s", name, name, rule->value);
    if (id >= OPTION_REPORT && options->action != OPTION_HELP) options->action = id;
    return options_store(arena, options, id, value);
}

// With one end of a range given, the other lies a factor of four away.
static Span options_settle_range(Arena *arena, const Options *options, i32 id, i64 *low, i64 *high)
{
    const i64 *number = options->number;
    *low = options->given[id] ? number[id] : (number[id + 1] + 3) / 4;
    *high = options->given[id + 1] ? number[id + 1] : BASE_MIN(4 * *low, LIMIT_TIME_US);
    if (options->given[id] && !*high) *high = 1000;
    if (*low <= *high) return (Span){0};
    return TEXT_MAKE(arena, "%s %d is above %s %d", options_rules[id].name, *low,
                     options_rules[id + 1].name, *high);
}

static Span options_settle_method(Arena *arena, Options *options)
{
    Settings *settings = &options->settings;
    settings->chosen_by = base_span("default");
    for (i32 id = OPTION_GAP_MAX; id >= OPTION_SAMPLES; id--) {
        if (!options->given[id] || id == OPTION_DURATION) continue;
        settings->method = METHOD_PAUSE;
        settings->chosen_by = base_span(options_rules[id].name);
    }
    if (options->given[OPTION_METHOD]) {
        Span name = options->text[OPTION_METHOD];
        settings->method = text_choice(name, options_methods);
        settings->chosen_by = TEXT_MAKE(arena, "--method %s", name);
        if (settings->method < 0)
            return TEXT_MAKE(arena, "--method needs speedup, pause or sampling, not '%s'", name);
    } else if (options->given[OPTION_SAMPLING]) {
        settings->method = METHOD_SAMPLING;
        settings->chosen_by = base_span("--sampling");
    }
    for (i32 id = 0; id < OPTION_REPORT; id++) {
        const OptionRule *rule = &options_rules[id];
        if (!options->given[id] || rule->methods & 1 << settings->method) continue;
        i32 owner = rule->methods & FOR_SPEEDUP ? 0 : rule->methods & FOR_PAUSE ? 1 : 2;
        return TEXT_MAKE(arena, "%s belongs to the %s method, but the method is %s (chosen by %s)",
                         rule->name, options_methods[owner], options_methods[settings->method],
                         settings->chosen_by);
    }
    return (Span){0};
}

static i64 options_number_or(const Options *options, i32 id, i64 fallback)
{
    return options->given[id] ? options->number[id] : fallback;
}

static Span options_settle_windows(Arena *arena, Options *options)
{
    static const i32 for_commands[] = {OPTION_PREPARE, OPTION_INPUT, OPTION_SHOW_OUTPUT,
                                       OPTION_IGNORE_FAILURE};
    static const i32 for_runs[] = {OPTION_RUNS, OPTION_UNDISTURBED, OPTION_TIMEOUT, OPTION_SAMPLES};
    Settings *s = &options->settings;
    s->pid = options->number[OPTION_PID];
    s->progress = options->text[OPTION_PROGRESS];
    s->latency_from = options->text[OPTION_LATENCY_FROM];
    if (s->latency_from.length && !s->progress.length)
        return base_span("--latency-from needs --progress, for the end of each unit");
    if (s->progress.length && base_equal(s->progress, s->latency_from))
        return base_span("--latency-from must name another function than --progress");
    if (s->progress.length && !s->trace)
        return base_span("--progress needs the recorder, which --no-trace forbids");
    if (s->pid && s->command.length)
        return TEXT_MAKE(arena, "--pid takes no command, but got '%s'", s->command);
    for (i32 i = 0; i < BASE_COUNT(for_commands) && s->pid; i++)
        if (options->given[for_commands[i]])
            return TEXT_MAKE(arena, "%s is for a command that causext starts, not for --pid",
                             options_rules[for_commands[i]].name);
    for (i32 i = 0; i < BASE_COUNT(for_runs) && options_has_windows(s); i++)
        if (options->given[for_runs[i]] && !(s->against.length && for_runs[i] == OPTION_RUNS))
            return TEXT_MAKE(arena,
                             "%s is for whole runs; with --pid, --progress or --duration, only "
                             "--duration sets the length",
                             options_rules[for_runs[i]].name);
    if (options_has_windows(s)) s->undisturbed = 0;
    return (Span){0};
}

static Span options_settle_against(Arena *arena, Options *options)
{
    static const i32 for_profiles[] = {OPTION_PID, OPTION_FOCUS, OPTION_SPEEDUP, OPTION_UNDISTURBED,
                                       OPTION_PERMUTATIONS};
    Settings *s = &options->settings;
    s->against = options_skip_blanks(options->text[OPTION_AGAINST]);
    s->threshold_ppm = options_number_or(options, OPTION_THRESHOLD, 2000000);
    if (!s->against.length)
        return base_span(options->given[OPTION_AGAINST] ? "--against needs a command"
                         : options->given[OPTION_THRESHOLD]
                             ? "--threshold belongs to --against or --compare"
                             : "");
    for (i32 i = 0; i < BASE_COUNT(for_profiles); i++)
        if (options->given[for_profiles[i]])
            return TEXT_MAKE(arena, "%s cannot be combined with --against",
                             options_rules[for_profiles[i]].name);
    if (s->duration_us && !options->given[OPTION_PROGRESS])
        return base_span("--against needs --progress to compare commands that never end");
    s->runs = options_number_or(options, OPTION_RUNS, 40);
    s->undisturbed = 0;
    s->trace &= options->given[OPTION_PROGRESS];
    if (options->given[OPTION_PROGRESS] && !s->duration_us) s->duration_us = s->warmup_us + 2000000;
    return (Span){0};
}

static Span options_settle(Arena *arena, Options *options, i64 fresh_seed)
{
    Settings *s = &options->settings;
    if (!options->program.length && !options->given[OPTION_PID])
        return base_span("no command to profile");
    Span error = options_settle_method(arena, options);
    if (error.length) return error;
    s->runs = options->number[OPTION_RUNS];
    s->samples = options_number_or(options, OPTION_SAMPLES, s->method == METHOD_PAUSE ? 30 : 0);
    s->undisturbed = options_number_or(options, OPTION_UNDISTURBED, s->method ? 0 : 4);
    s->permutations = options_number_or(options, OPTION_PERMUTATIONS, 999);
    s->seed = options_number_or(options, OPTION_SEED, fresh_seed);
    s->speedup_percent = options_number_or(options, OPTION_SPEEDUP, 50);
    s->warmup_us = options->number[OPTION_WARMUP];
    s->duration_us = options->number[OPTION_DURATION];
    s->prepare = options->text[OPTION_PREPARE];
    s->input = options->text[OPTION_INPUT];
    s->symbols = options->text[OPTION_SYMBOLS];
    s->dbghelp = options->text[OPTION_DBGHELP];
    s->ignore_failure = options->given[OPTION_IGNORE_FAILURE];
    s->trace = s->method == METHOD_SPEEDUP && !options->given[OPTION_NO_TRACE];
    if (!options->given[OPTION_OUT]) options->text[OPTION_OUT] = base_span("out");
    error = options_settle_against(arena, options);
    if (!error.length) error = options_settle_windows(arena, options);
    if (error.length) return error;
    if (s->duration_us && s->warmup_us >= s->duration_us)
        return base_span("--warmup-us leaves nothing of --duration to sample");
    if (s->duration_us && s->undisturbed)
        return base_span(
            "--undisturbed times a command that ends by itself; drop it or --duration");
    if (options_number_or(options, OPTION_TIMEOUT, BASE_FOREVER) <= s->duration_us)
        return base_span("--timeout would end the run before --duration does");
    error = options_settle_range(arena, options, OPTION_GAP_MIN, &s->gap_min_us, &s->gap_max_us);
    if (error.length) return error;
    return options_settle_range(arena, options, OPTION_PAUSE_MIN, &s->pause_min_us,
                                &s->pause_max_us);
}

static Span options_settle_action(Arena *arena, const Options *options)
{
    const char *action = options_rules[options->action].name;
    if (options->action == OPTION_HELP) return (Span){0};
    for (i32 id = 0; id < OPTION_COUNT; id++)
        if (options->given[id] && id != options->action && id != OPTION_QUIET &&
            !(options->action == OPTION_COMPARE && (id == OPTION_OUT || id == OPTION_THRESHOLD)))
            return TEXT_MAKE(arena, "%s cannot be combined with %s", options_rules[id].name,
                             action);
    if (!options->settings.command.length) return (Span){0};
    return TEXT_MAKE(arena, "%s takes no command, but got '%s'", action, options->settings.command);
}

// `line` is a whole Windows command line, causext's own name included.
static Options options_parse(Arena *arena, Span line, i64 fresh_seed)
{
    Options options = {0};
    options_take_word(arena, &line, 1);
    while (!options.error.length) {
        Span rest = line, word = options_take_word(arena, &rest, 0);
        if (!base_starts(word, "-") && !base_is(word, "/?")) break;
        line = rest;
        if (base_is(word, "--")) break;
        options.error = options_take_option(arena, &options, word, &line);
    }
    if (options.error.length) return options;
    options.settings.command = options_skip_blanks(line);
    options.program = options_take_word(arena, &line, 1);
    options.arguments = line;
    options.error = options.action ? options_settle_action(arena, &options)
                                   : options_settle(arena, &options, fresh_seed);
    return options;
}

static b32 options_is_operator(u8 c) { return c == '<' || c == '>' || c == '|' || c == '&'; }

static b32 options_runs_shell(Arena *scratch, Span command)
{
    Span program = base_file_name(options_take_word(scratch, &command, 1));
    return base_path_equal(program, base_span("cmd")) ||
           base_path_equal(program, base_span("cmd.exe"));
}

// A word such as `<` that was meant for a shell, but that the command will get as an argument.
static Span options_find_operator(Arena *arena, const Options *options)
{
    static const char *const operators[] = {"<", ">", ">>", "2>", "|", 0};
    if (options_runs_shell(arena, options->settings.command)) return (Span){0};
    for (Span rest = options->arguments; rest.length;) {
        Span word = options_take_word(arena, &rest, 0);
        if (text_choice(word, operators) >= 0) return word;
    }
    return (Span){0};
}

// The inverse of options_take_word, with quotes wherever a shell would act on the word.
static void options_write_word(Writer *out, Span word)
{
    b32 plain = word.length > 0;
    for (i64 i = 0; i < word.length; i++) {
        u8 c = base_fold(word.bytes[i]);
        plain &= c >= 0x80 || (c >= 'a' && c <= 'z') || (c >= '-' && c <= ':') || c == '_' ||
                 c == '\\' || c == '+' || c == '=';
    }
    text_put(out, plain ? " " : " \"");
    for (i64 i = 0, slashes = 0; i <= word.length; i++) {
        u8 c = i < word.length ? word.bytes[i] : 0;
        if (c == '"' || (i == word.length && !plain)) text_repeat(out, '\\', slashes + (c == '"'));
        slashes = c == '\\' ? slashes + 1 : 0;
        if (i < word.length) text_byte(out, c < ' ' ? ' ' : c);
    }
    if (!plain) text_byte(out, '"');
}

// The command as it was typed, but with its shell operators made safe to paste: those meant for
// `cmd /c` are escaped, and any other word that has one is quoted.
static void options_write_command(Writer *out, Arena *scratch, Span command)
{
    b32 for_shell = options_runs_shell(scratch, command);
    for (b32 first = 1; (command = options_skip_blanks(command)).length; first = 0) {
        Span typed = command, word = options_take_word(scratch, &command, first);
        Writer escaped = {.arena = scratch};
        typed.length -= command.length;
        for (i64 i = 0, quoted = 0; i < typed.length; i++) {
            quoted ^= typed.bytes[i] == '"';
            if (!quoted && options_is_operator(typed.bytes[i])) text_byte(&escaped, '^');
            text_byte(&escaped, typed.bytes[i]);
        }
        if (escaped.length > typed.length && !for_shell) options_write_word(out, word);
        else TEXT_PUT(out, " %s", text_written(&escaped));
    }
}

// A line that profiles the same command in the same way, with the options in `change`.
static Span options_repeat(Arena *arena, const Settings *settings, Span change)
{
    static const i32 ids[] = {OPTION_PREPARE, OPTION_INPUT,    OPTION_SYMBOLS,
                              OPTION_DBGHELP, OPTION_PROGRESS, OPTION_LATENCY_FROM};
    Span values[] = {settings->prepare, settings->input,    settings->symbols,
                     settings->dbghelp, settings->progress, settings->latency_from};
    Writer out = {.arena = arena};
    TEXT_PUT(&out, "causext%r%r", change, settings->ignore_failure ? " --ignore-failure" : "");
    if (settings->speedup_percent != 50) TEXT_PUT(&out, " --speedup %d", settings->speedup_percent);
    for (i32 i = 0; i < BASE_COUNT(ids); i++) {
        if (!values[i].length) continue;
        TEXT_PUT(&out, " %r", options_rules[ids[i]].name);
        options_write_word(&out, values[i]);
    }
    if (settings->pid) TEXT_PUT(&out, " --pid %d", settings->pid);
    else text_put(&out, " --");
    if (!settings->pid) options_write_command(&out, arena, settings->command);
    return text_written(&out);
}

static void options_write_help(Writer *out, Arena *scratch)
{
    text_put(out,
             "causext finds the code that, made faster, would make a command finish sooner.\n\n"
             "usage: causext [options] [--] command [args...]\n"
             "       causext [options] --pid N\n"
             "       causext [options] --against \"older command\" [--] command [args...]\n\n");
    for (i32 id = 0; id < OPTION_COUNT; id++) {
        const OptionRule *rule = &options_rules[id];
        Writer label = {.arena = scratch};
        TEXT_PUT(&label, "  %s %s", rule->name, rule->value);
        text_repeat(&label, ' ', 26 - label.length);
        text_byte(&label, 0);
        text_wrap(out, (const char *)label.bytes, base_span(rule->help));
    }
    text_put(out,
             "\nWithout --sampling, --samples, --pause-* and --gap-* choose the pause method.\n"
             "\nFiles, in --out:\n"
             "  report.html, report.md, report.json\n"
             "  rank_functions.txt, rank_blocks.txt (source lines), rank_locations.txt\n"
             "  rank_waits.txt\n"
             "  ledger_locations.txt (the record), ledger_blocks.txt, ledger_functions.txt\n"
             "  profile.speedscope.json, profile.folded, profile.trace.json\n"
             "  profile.coz (speedup only)\n"
             "  compare.json, compare.md (--against, or --compare with --out)\n\n"
             "Exit codes: 0 done, 1 could not profile, 2 bad usage, 3 --against or --compare\n"
             "found a slowdown, 130 interrupted.\n");
}

// >>stats Regression, block comparisons and permutation tests, on plain arrays.

#define STATS_ALPHA 0.05

static f64 stats_dot(const f64 *a, const f64 *b, i32 count)
{
    f64 sum = 0;
    for (i32 i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static f64 stats_mean(const f64 *values, i32 count)
{
    f64 sum = 0;
    for (i32 i = 0; i < count; i++) sum += values[i];
    return count ? sum / count : BASE_UNKNOWN;
}

static f64 stats_variance(const f64 *values, i32 count)
{
    f64 mean = stats_mean(values, count), sum = 0;
    for (i32 i = 0; i < count; i++) sum += (values[i] - mean) * (values[i] - mean);
    return base_ratio(sum, count - 1);
}

// The value with `share` of the weight below it. Null `weights` are all 1.
static f64 stats_quantile(Arena *scratch, const f64 *values, const f64 *weights, i32 count,
                          f64 share)
{
    if (!count) return BASE_UNKNOWN;
    i64 mark = scratch->used;
    i32 *order = base_order(scratch, values, count), at = 0;
    f64 left = (weights ? stats_mean(weights, count) : 1) * count * (1 - share);
    for (; at < count - 1; at++) {
        left -= weights ? weights[order[at]] : 1;
        if (left <= 0) break;
    }
    f64 quantile = (values[order[at]] + values[order[at + (left == 0 && at < count - 1)]]) / 2;
    scratch->used = mark;
    return quantile;
}

static f64 stats_median(Arena *scratch, const f64 *values, const f64 *weights, i32 count)
{
    return stats_quantile(scratch, values, weights, count, 0.5);
}

// A standard deviation that outliers do not move: the scaled median absolute deviation.
static f64 stats_spread(Arena *scratch, const f64 *values, i32 count)
{
    i64 mark = scratch->used;
    f64 median = stats_median(scratch, values, 0, count), *gaps = BASE_NEW(scratch, f64, count);
    for (i32 i = 0; i < count; i++) gaps[i] = base_abs(values[i] - median);
    f64 spread = 1.4826 * stats_median(scratch, gaps, 0, count);
    scratch->used = mark;
    return spread;
}

// The 97.5th percentile of Student's t, with the degrees of freedom rounded down.
static f64 stats_student(f64 freedom)
{
    static const f64 small[] = {12.706, 12.706, 4.303, 3.182, 2.776};
    if (freedom < 5) return small[freedom > 0 ? (i32)freedom : 0];
    f64 inverse = 1 / (f64)(i64)freedom;
    return 1.96 + inverse * (2.3723 + inverse * (2.8225 + inverse * 2.9));
}

// Solves `matrix` * x = row in place for each of `count` rows. The matrix must be symmetric and
// positive definite; it is replaced by its Cholesky factor.
static void stats_solve(f64 *matrix, i32 size, f64 *rows, i32 count)
{
    for (i64 i = 0; i < size; i++) {
        f64 *row = matrix + i * size, floor = row[i] * 1e-12 + 1e-100;
        for (i64 j = 0; j <= i; j++) {
            f64 rest = row[j] - stats_dot(row, matrix + j * size, (i32)j);
            row[j] = j < i ? rest / matrix[j * size + j] : base_root(BASE_MAX(rest, floor));
        }
    }
    for (f64 *x = rows; x < rows + (i64)count * size; x += size) {
        for (i64 i = 0; i < size; i++)
            x[i] = (x[i] - stats_dot(matrix + i * size, x, (i32)i)) / matrix[i * size + i];
        for (i64 i = size - 1; i >= 0; i--) {
            x[i] /= matrix[i * size + i];
            for (i64 j = 0; j < i; j++) x[j] -= matrix[i * size + j] * x[i];
        }
    }
}

static f64 *stats_transpose(Arena *arena, const f64 *matrix, i32 rows, i32 columns)
{
    f64 *turned = BASE_NEW(arena, f64, (i64)rows * columns);
    for (i64 i = 0; i < rows; i++)
        for (i64 j = 0; j < columns; j++) turned[j * rows + i] = matrix[i * columns + j];
    return turned;
}

// Run time against the dose at each column, with an intercept and a linear drift as nuisances.
typedef struct {
    i32 runs, columns;
    b32 drift;
    f64 *doses;   // [column][run], with the nuisances projected out
    f64 *weights; // [column][run]: a slope is the dot product of its row with the run times
    f64 freedom;  // left for the residuals
} Regression;

static void stats_remove_nuisances(const Regression *model, f64 *values)
{
    f64 mean = stats_mean(values, model->runs), middle = (model->runs - 1) / 2.0;
    f64 product = 0, square = 0;
    for (i32 i = 0; i < model->runs && model->drift; i++) {
        product += values[i] * (i - middle);
        square += (i - middle) * (i - middle);
    }
    f64 trend = base_ratio(product, square);
    for (i32 i = 0; i < model->runs; i++) values[i] -= mean + trend * (i - middle);
}

static Regression stats_model(Arena *arena, const f64 *doses, i32 runs, i32 columns)
{
    Regression model = {runs, columns, runs >= 8, BASE_NEW(arena, f64, (i64)runs * columns), 0, 0};
    base_copy(model.doses, doses, (i64)runs * columns * (i64)sizeof(f64));
    f64 *squares = BASE_NEW(arena, f64, columns);
    for (i64 j = 0; j < columns; j++) {
        stats_remove_nuisances(&model, model.doses + j * runs);
        squares[j] = stats_dot(model.doses + j * runs, model.doses + j * runs, runs);
    }
    // No ridge to speak of until the columns use three quarters of the runs.
    f64 usable = runs - 1 - model.drift;
    f64 crowding = base_clamp(4 * (columns / usable - 0.75), 0, 1);
    f64 ridge = stats_median(arena, squares, 0, columns) * 0.1 * crowding +
                stats_mean(squares, columns) * 1e-8 + 1e-6;

    b32 dual = columns > runs; // then the runs x runs system is the smaller one
    i32 size = dual ? runs : columns, length = dual ? columns : runs;
    f64 *by_run = stats_transpose(arena, model.doses, columns, runs);
    const f64 *vectors = dual ? by_run : model.doses;
    f64 *gram = BASE_NEW(arena, f64, (i64)size * size);
    for (i64 i = 0; i < size; i++)
        for (i64 j = 0; j <= i; j++)
            gram[i * size + j] =
                stats_dot(vectors + i * length, vectors + j * length, length) + (i == j) * ridge;
    f64 *solved = dual ? stats_transpose(arena, by_run, runs, columns) : by_run;
    stats_solve(gram, size, solved, length);
    model.weights = dual ? solved : stats_transpose(arena, solved, runs, columns);
    model.freedom = usable - stats_dot(model.weights, model.doses, runs * columns);
    return model;
}

// Fills `slopes` and `residuals`, and returns the residuals' standard deviation.
static f64 stats_fit(const Regression *model, const f64 *times, f64 *slopes, f64 *residuals)
{
    i32 runs = model->runs;
    for (i32 i = 0; i < runs; i++) residuals[i] = times[i];
    stats_remove_nuisances(model, residuals);
    for (i64 j = 0; j < model->columns; j++)
        slopes[j] = stats_dot(model->weights + j * runs, residuals, runs);
    for (i64 j = 0; j < model->columns; j++)
        for (i32 i = 0; i < runs; i++) residuals[i] -= slopes[j] * model->doses[j * runs + i];
    f64 variance = stats_dot(residuals, residuals, runs) / BASE_MAX(model->freedom, 0.5);
    return base_root(variance) + 1e-3; // a perfect fit must not divide by zero
}

typedef struct {
    f64 slope, robust, margin, p; // `margin` is half the width of the slope's 95 % interval
} Slope;

// Estimator 2: the median slope between pairs of runs, weighted by how far their doses differ, on
// partial residuals. The other columns' fit is first made blind to slow runs, by clipping.
static void stats_robust_slopes(Arena *scratch, const Regression *model, const f64 *times,
                                Slope *result)
{
    i32 runs = model->runs, lags = BASE_MIN(runs / 2, 32);
    f64 *slopes = BASE_NEW(scratch, f64, model->columns), *residuals = BASE_NEW(scratch, f64, runs);
    f64 *clipped = BASE_NEW(scratch, f64, runs);
    base_copy(clipped, times, runs * (i64)sizeof(f64));
    for (i32 round = 0; round < 60; round++) {
        stats_fit(model, clipped, slopes, residuals);
        for (i32 i = 0; i < runs; i++) residuals[i] += times[i] - clipped[i];
        f64 limit = 1.5 * stats_spread(scratch, residuals, runs);
        for (i32 i = 0; i < runs; i++)
            clipped[i] = times[i] - residuals[i] + base_clamp(residuals[i], -limit, limit);
    }
    f64 *pairs = BASE_NEW(scratch, f64, (i64)runs * lags);
    f64 *distances = BASE_NEW(scratch, f64, (i64)runs * lags);
    for (i64 j = 0; j < model->columns; j++) {
        const f64 *doses = model->doses + j * runs;
        i32 count = 0;
        for (i32 pair = 0; pair < runs * lags; pair++) {
            i32 a = pair % runs, b = (a + 1 + pair / runs) % runs;
            distances[count] = base_abs(doses[a] - doses[b]);
            if (distances[count] < 1) continue;
            pairs[count++] = slopes[j] + (residuals[a] - residuals[b]) / (doses[a] - doses[b]);
        }
        result[j].robust = stats_median(scratch, pairs, distances, count);
    }
}

// Both estimators and the Freedman-Lane test. Each column's |t| is held against the largest of
// every permutation, which keeps the error rate over all columns at once.
static Slope *stats_slopes(Arena *arena, const Regression *model, const f64 *times,
                           i64 permutations, Random random)
{
    i32 runs = model->runs, columns = model->columns, *order = BASE_NEW(arena, i32, runs);
    Slope *result = BASE_NEW(arena, Slope, columns);
    f64 *slopes = BASE_NEW(arena, f64, columns), *norms = BASE_NEW(arena, f64, columns);
    f64 *residuals = BASE_NEW(arena, f64, runs), *reduced = BASE_NEW(arena, f64, runs);
    f64 *shuffled = BASE_NEW(arena, f64, runs);
    f64 deviation = stats_fit(model, times, slopes, residuals);
    for (i64 j = 0; j < columns; j++) {
        const f64 *weights = model->weights + j * runs;
        norms[j] = base_root(stats_dot(weights, weights, runs)) + 1e-30;
        // What ridge or collinearity hides of a slope between 0 and 1 widens its interval.
        f64 hidden = base_root(1 - stats_dot(weights, model->doses + j * runs, runs));
        result[j].slope = slopes[j];
        result[j].margin = stats_student(model->freedom + 0.01) * deviation * norms[j] + hidden;
    }
    base_copy(reduced, times, runs * (i64)sizeof(f64));
    stats_remove_nuisances(model, reduced);
    for (i64 k = 0; k < permutations; k++) {
        base_shuffle(&random, order, runs);
        for (i32 i = 0; i < runs; i++) shuffled[i] = reduced[order[i]];
        f64 scale = stats_fit(model, shuffled, slopes, residuals), largest = 0;
        for (i32 j = 0; j < columns; j++)
            largest = BASE_MAX(largest, base_abs(slopes[j]) / norms[j] / scale);
        for (i32 j = 0; j < columns; j++)
            result[j].p += largest * (1 + 1e-9) >= base_abs(result[j].slope) / norms[j] / deviation;
    }
    for (i32 j = 0; j < columns; j++) result[j].p = (1 + result[j].p) / (f64)(1 + permutations);
    stats_robust_slopes(arena, model, times, result);
    return result;
}

// Counted times of one block: the dosed run, then its two baselines.
typedef struct {
    f64 time_us[3];
} Block;

// The block's gain if run `dosed` of its three were the dosed one.
static f64 stats_block_gain(const Block *block, i64 dosed)
{
    const f64 *time_us = block->time_us;
    return 1 - 2 * time_us[dosed] / (time_us[(dosed + 1) % 3] + time_us[(dosed + 2) % 3]);
}

// One-sided p of the mean gain, moving the label "dosed" within each block: all 3^blocks ways if
// those are no more than `permutations`, else that many at random.
static f64 stats_block_test(const Block *blocks, i32 count, i64 permutations, Random random)
{
    i64 ways = 1, hits = 0;
    f64 observed = -1e-12;
    for (i32 i = 0; i < count; i++) {
        observed += stats_block_gain(&blocks[i], 0);
        if (ways <= permutations) ways *= 3;
    }
    b32 exact = ways <= permutations;
    for (i64 k = 0; k < (exact ? ways : permutations); k++) {
        f64 sum = 0;
        for (i64 i = 0, digits = k; i < count; i++, digits /= 3)
            sum += stats_block_gain(&blocks[i], exact ? digits % 3 : base_between(&random, 0, 2));
        hits += sum >= observed;
    }
    return exact ? (f64)hits / (f64)ways : (f64)(1 + hits) / (f64)(1 + permutations);
}

// One-sided p that the first `marked` of `count` values are the larger ones, by their sum: over all
// the ways to mark as many if those are no more than `permutations`, else that many at random.
static f64 stats_split_test(Arena *scratch, const f64 *values, i32 marked, i32 count,
                            i64 permutations, Random random)
{
    i32 *order = BASE_NEW(scratch, i32, count);
    f64 observed = stats_mean(values, marked) * marked * (1 - 1e-12), ways = 1, hits = 0;
    for (i32 i = 0; i < marked; i++) ways = ways * (count - i) / (i + 1);
    for (i32 i = 0; i < marked; i++) order[i] = i;
    b32 exact = ways <= (f64)permutations;
    for (i64 k = 0; k < (exact ? (i64)(ways + 0.5) : permutations); k++) {
        f64 sum = 0;
        if (!exact) base_shuffle(&random, order, count);
        for (i32 i = 0; i < marked; i++) sum += values[order[i]];
        hits += sum >= observed;
        i32 last = marked - 1; // the next combination
        while (last > 0 && order[last] == count - marked + last) last--;
        for (i32 i = last, next = order[last] + 1; i < marked; i++) order[i] = next++;
    }
    return exact ? hits / ways : (1 + hits) / (f64)(1 + permutations);
}

typedef struct {
    f64 value, low, high;
} Interval;

// Welch's interval for the ratio of two series' means, less 1. A machine also drifts from one
// series to the next, which no number of runs averages out: by as much as one run differs from
// another.
static Interval stats_change(const f64 *before, i32 before_count, const f64 *after, i32 after_count)
{
    f64 old = stats_mean(before, before_count), now = stats_mean(after, after_count);
    f64 a = stats_variance(before, before_count) / (old * old) * (1 + 1.0 / before_count) + 1e-18;
    f64 b = stats_variance(after, after_count) / (now * now) * (1 + 1.0 / after_count) + 1e-18;
    f64 freedom = (a + b) * (a + b) / (a * a / (before_count - 1) + b * b / (after_count - 1));
    f64 factor = 1 + stats_student(freedom + 1e-6) * base_root(a + b);
    return (Interval){now / old - 1, now / old / factor - 1, now / old * factor - 1};
}

// The mean of all but the outer fifths, with Yuen's 95 % interval. It holds over all of `looks` at
// a growing sample, by a bound just above Bonferroni's, and Fisher's series from the normal to
// Student. Pocock's tighter bound leaves no room for Yuen's interval being too narrow on few
// values.
static Interval stats_trimmed_mean(Arena *scratch, const f64 *values, i32 count, i32 looks)
{
    const i32 *order = base_order(scratch, values, count);
    f64 *clipped = BASE_NEW(scratch, f64, count);
    i32 cut = count / 5, kept = count - 2 * cut;
    for (i32 i = 0; i < count; i++)
        clipped[i] = values[order[BASE_MIN(BASE_MAX(i, cut), count - 1 - cut)]];
    f64 z = 1.96 + 0.31 * base_root(looks - 1), s = z * z, v = kept - 1;
    f64 t = z * (1 + (s + 1) / (4 * v) + ((5 * s + 16) * s + 3) / (96 * v * v) +
                 (((3 * s + 19) * s + 17) * s - 15) / (384 * v * v * v));
    f64 mean = stats_mean(clipped + cut, kept),
        margin = t * base_root(stats_variance(clipped, count) * (count - 1) / (kept * v));
    return (Interval){mean, mean - margin, mean + margin};
}

// >>ledger The record of a series of runs, to and from text. docs/formats.md describes the lines.

#define LEDGER_VERSION 3
#define LEDGER_COMPARED_RUNS 3 // the fewest undisturbed runs that --compare can use
#define LIMIT_LEDGER_BYTES (1LL << 30)
#define LIMIT_LEDGER_RUNS (2 * LIMIT_RUNS + 3) // with the undisturbed, cold and pilot runs
#define LIMIT_ADDRESSES 2000000
#define LIMIT_STACKS 16000000
#define LIMIT_EXPERIMENTS 64
#define LIMIT_RUN_EVENTS 4000000
#define LIMIT_EVENTS 16000000 // in all of a series' runs, so that its ledger stays readable
#define LIMIT_LIVE_THREADS 4096
#define LIMIT_TEXTS 200
#define LIMIT_FRAMES 256
#define LIMIT_INLINE_DEPTH 32

// A stale PDB is from another build. In version 1 it may also be an unreadable one.
enum {
    SYMBOLS_NONE,
    SYMBOLS_PDB,
    SYMBOLS_COFF,
    SYMBOLS_MISSING,
    SYMBOLS_STALE,
    SYMBOLS_JIT,
    SYMBOLS_UNREADABLE,
    SYMBOLS_DWARF,
    SYMBOLS_GO
};
static const char *const ledger_symbol_kinds[] = {"none", "pdb",        "coff",  "missing", "stale",
                                                  "jit",  "unreadable", "dwarf", "go",      0};

// What made a module. For generated code, the runtime beside it.
enum { MAKER_OTHER, MAKER_GCC, MAKER_RUST, MAKER_GO, MAKER_DOTNET, MAKER_NODE };
static const char *const ledger_makers[] = {"other", "gcc", "rust", "go", "dotnet", "node", 0};

#define LEDGER_GENERATED "[generated]" // the module of all code that is in no file

// The module of the one frame that stands for the callers that a deep stack has lost.
#define LEDGER_CUT "[callers cut]"
#define LEDGER_ALIAS " = " // between the names of functions that the linker folded into one

typedef struct {
    Span name, path, pdb;
    i64 system, symbols, maker;
} Module;

typedef struct {
    Span function, file;
    i64 line;
    i64 declared; // the line at which the function starts, or 0
    b32 has_twin; // another function of its module has the same name; derived
} Source;

// One of the hottest source lines, as it stood in its file.
typedef struct {
    Span file, text;
    i64 line;
} SourceText;

// Whose code it is. The time of a language's own library goes to the program's function that called
// it, and plumbing, which only makes system calls for others, never has any of its own.
enum { ROLE_PROGRAM, ROLE_LIBRARY, ROLE_PLUMBING };
static const char *const ledger_roles[] = {"program", "library", "plumbing", 0};

// An instruction. In a caller's frame it is the last byte of the call.
typedef struct {
    i64 module, offset;
    i64 start, end; // of the function, or of the .pdata range where there is no symbol
    i64 spin;       // it is in a loop that does nothing but wait for another thread
    i32 first_source, source_count; // the function, then those inlined into it, outermost first
    i64 role;
    i64 fixed; // its function's first instructions cannot be redirected
} Address;

// A call stack is a node in a tree of addresses; parents come before their children.
typedef struct {
    i32 parent, address; // the root's parent is -1
    i32 owner; // the node that its time belongs to, which may be this one, or -1 for Windows
} Stack;

enum { EXPERIMENT_FUNCTION, EXPERIMENT_GROUP, EXPERIMENT_FOCUS, EXPERIMENT_CHECK };
static const char *const ledger_experiment_kinds[] = {"function", "group", "focus", "check", 0};

// What one series of runs speeds up or plants pauses in: routines by name, or what a --focus names.
// Only version 1 has groups.
typedef struct {
    i64 kind;
    Span name;
    BASE_LIST(Span) members;
} Experiment;

// A thread in STATE_TIMED is blocked, but with a timeout that could end the wait by itself.
enum { STATE_GONE, STATE_RUNNING, STATE_ASLEEP, STATE_BLOCKED, STATE_TIMED };
static const char ledger_state_letters[] = "xrsbt";

static b32 ledger_is_active(i32 state) { return state == STATE_RUNNING || state == STATE_ASLEEP; }

typedef struct {
    i32 thread, stack, state;
} Sample;

// One round of reading the threads. It lists only those whose sample differs from their last.
typedef struct {
    i64 at_us, span_us; // the sample stands for the `span_us` before `at_us`
    i32 first_change, change_count;
} Look;

typedef struct {
    i64 thread, stack, at_us, drawn_us, measured_us;
} Pause;

typedef struct {
    Span process, name;
} Thread;

enum {
    NOTE_OUTLIVED,
    NOTE_32_BIT,
    NOTE_DENIED,
    NOTE_UNTRACED,
    NOTE_DAMAGED,
    NOTE_LOST,
    NOTE_RELOADED,
    NOTE_INLINED,
    NOTE_SHARED,
    NOTE_THINNED
};
static const char *const ledger_note_kinds[] = {"outlived", "32-bit",  "denied",   "untraced",
                                                "damaged",  "lost",    "reloaded", "inlined",
                                                "shared",   "thinned", 0};

typedef struct {
    i64 kind;
    Span process; // or, as docs/formats.md says for each kind, a file, a function or a cause
} Note;

// What a thread did. docs/formats.md gives each kind's object and value.
enum {
    EVENT_SAMPLE,
    EVENT_PAUSE,
    EVENT_WAIT,
    EVENT_ALSO,
    EVENT_ALERTED,
    EVENT_TAKE,
    EVENT_SLEEP,
    EVENT_READ,
    EVENT_RECEIVE,
    EVENT_LOCK,
    EVENT_UNLOCK,
    EVENT_SET,
    EVENT_POST,
    EVENT_RELEASE,
    EVENT_ALERT,
    EVENT_WRITE,
    EVENT_SEND,
    EVENT_TIMER,
    EVENT_CREATE,
    EVENT_SPAWN,
    EVENT_RESUME,
    EVENT_EXIT,
    EVENT_QUIT,
    EVENT_BEGIN,
    EVENT_PROGRESS,
    EVENT_KINDS
};
static const char *const ledger_event_kinds[] = {
    "sample", "pause",  "wait",   "also", "alerted", "take",  "sleep",    "read", "receive",
    "lock",   "unlock", "set",    "post", "release", "alert", "write",    "send", "timer",
    "create", "spawn",  "resume", "exit", "quit",    "begin", "progress", 0};

static b32 ledger_is_hold(i32 kind) { return kind == EVENT_SAMPLE || kind == EVENT_PAUSE; }

static b32 ledger_is_wait(i32 kind) { return kind >= EVENT_WAIT && kind <= EVENT_LOCK; }

// Whether the event's value is a thread.
static b32 ledger_names_thread(i32 kind)
{
    return kind == EVENT_ALERT || kind == EVENT_CREATE || kind == EVENT_SPAWN || kind == EVENT_QUIT;
}

// A wait that is OPEN had not ended with the run; a thread whose creation is OPEN awaits a resume.
enum { RESULT_DONE, RESULT_TIMEOUT, RESULT_OPEN };

typedef struct {
    i64 at_ns, end_ns, value;
    i32 thread, object, stack; // the last two are optional
    u8 kind, result;
} Event;

// A lock that is a global variable.
typedef struct {
    i64 object, address;
} Global;

enum {
    RUN_COLD,
    RUN_PILOT,
    RUN_UNDISTURBED,
    RUN_SURVEY,
    RUN_BASELINE,
    RUN_DOSED,
    RUN_CHECK,
    RUN_PAUSED,
    RUN_SAMPLED,
    RUN_TRACED,
    RUN_PLANTED
};
static const char *const ledger_run_kinds[] = {"cold",     "pilot",  "undisturbed", "survey",
                                               "baseline", "dosed",  "check",       "paused",
                                               "sampled",  "traced", "planted",     0};

// In the fields marked optional, -1 is "none" or "not known".
typedef struct {
    i32 id;                      // its place in the series
    i64 kind, block, experiment; // the last two are optional
    i64 recorded;                // it is to have the recorder
    i64 slice_us, full_stacks;   // without full stacks, callers are read only inside Windows' DLLs
    i64 start_us;                // since the series began
    i64 begun, ended;            // calls of the two points before this window
    i64 counts_all;              // ... and that is all since the process started
    i64 blocked_ns;              // a call that does not block is over sooner; derived
    i64 in_flight;               // units under way as it opened; derived, or UNIT_BY_THREAD
    i64 wall_us, exit_code;
    i64 bonus_us;                 // taken off the clock
    i64 earned_us, dose_us;       // thread time that the experiment was due, and that it got
    i64 bonus_slices, cut_slices; // the second: those in which the dosed thread blocked
    i64 full_holds;               // times that a hold began with every core busy
    i64 look_us, failed_samples, skipped_samples, stalls;
    i64 user_us, kernel_us, cycles, page_faults, peak_bytes, read_bytes, written_bytes; // optional
    BASE_LIST(Thread) threads;
    BASE_LIST(Look) looks;
    BASE_LIST(Sample) changes;
    BASE_LIST(Pause) pauses;
    BASE_LIST(Note) notes;
    BASE_LIST(Event) events; // in order of their start
    BASE_LIST(Global) globals;
} Run;

typedef struct {
    Span name, processor, system;
    i64 cores;
} Machine;

enum { ENDING_COMPLETE, ENDING_INTERRUPTED, ENDING_CUT_OFF };
static const char *const ledger_endings[] = {"complete", "interrupted", 0};

typedef struct {
    Arena *arena;
    i64 version;
    Span writer;
    Settings settings;
    Machine machine;
    BASE_LIST(Module) modules;
    BASE_LIST(Address) addresses;
    BASE_LIST(Source) sources;
    BASE_LIST(Stack) stacks;
    BASE_LIST(Experiment) experiments;
    BASE_LIST(SourceText) texts;
    BASE_LIST(Run) runs;
    i64 ending;
    Span stopped;    // why the profile ended early, if it did
    Span no_latency; // why its units' ends cannot be paired; derived
} Ledger;

static f64 ledger_counted_us(const Run *run) { return (f64)(run->wall_us - run->bonus_us); }

// Whether the run's samples show the program as it is, with no part of it singled out.
static b32 ledger_is_plain(const Run *run)
{
    return run->kind != RUN_DOSED && run->kind != RUN_CHECK && run->kind != RUN_PLANTED;
}

// Whether the run counts towards --runs.
static b32 ledger_is_measured(const Run *run)
{
    return run->kind != RUN_COLD && run->kind != RUN_PILOT && run->kind != RUN_UNDISTURBED;
}

static i32 ledger_count_runs(const Ledger *ledger, i64 kind)
{
    i32 count = 0;
    for (i32 i = 0; i < ledger->runs.count; i++) count += ledger->runs.items[i].kind == kind;
    return count;
}

static i32 ledger_count_planted(const Ledger *ledger, i64 experiment)
{
    i32 count = 0;
    for (i32 i = 0; i < ledger->runs.count; i++)
        count += ledger->runs.items[i].experiment == experiment;
    return count;
}

static i32 ledger_measured_runs(const Ledger *ledger)
{
    i32 count = 0;
    for (i32 i = 0; i < ledger->runs.count; i++)
        count += ledger_is_measured(&ledger->runs.items[i]);
    return count;
}

static const Address *ledger_address(const Ledger *ledger, i32 stack)
{
    return &ledger->addresses.items[ledger->stacks.items[stack].address];
}

static const Module *ledger_module(const Ledger *ledger, i32 stack)
{
    return &ledger->modules.items[ledger_address(ledger, stack)->module];
}

static const Source *ledger_innermost(const Ledger *ledger, const Address *address)
{
    return &ledger->sources.items[address->first_source + address->source_count - 1];
}

// The frame that a stack's time belongs to.
static i32 ledger_owner(const Ledger *ledger, i32 stack)
{
    i32 owner = ledger->stacks.items[stack].owner;
    return owner < 0 ? stack : owner;
}

static const Source *ledger_source(const Ledger *ledger, i32 stack)
{
    return ledger_innermost(ledger, ledger_address(ledger, ledger_owner(ledger, stack)));
}

static const SourceText *ledger_find_text(const Ledger *ledger, const Source *source)
{
    for (const SourceText *text = ledger->texts.items; text < BASE_END(ledger->texts); text++)
        if (text->line == source->line && base_equal(text->file, source->file)) return text;
    return 0;
}

static b32 ledger_is_cut(const Ledger *ledger, i32 stack)
{
    while (ledger->stacks.items[stack].parent >= 0) stack = ledger->stacks.items[stack].parent;
    return base_is(ledger_module(ledger, stack)->name, LEDGER_CUT);
}

// The first note of its kind, or null.
static const Note *ledger_find_note(const Ledger *ledger, i64 kind)
{
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++)
        for (const Note *note = run->notes.items; note < BASE_END(run->notes); note++)
            if (note->kind == kind) return note;
    return 0;
}

// The innermost frame of the program's own or, where there is none, of its libraries.
static i32 ledger_find_owner(const Ledger *ledger, i32 stack)
{
    i32 parent = ledger->stacks.items[stack].parent;
    i32 above = parent < 0 ? -1 : ledger->stacks.items[parent].owner;
    i64 role =
        ledger_module(ledger, stack)->system ? ROLE_PLUMBING : ledger_address(ledger, stack)->role;
    if (role == ROLE_LIBRARY && above >= 0 && ledger_address(ledger, above)->role == ROLE_PROGRAM)
        return above;
    return role == ROLE_PLUMBING ? above : stack;
}

static void ledger_add_stack(Ledger *ledger, i32 parent, i32 address)
{
    i32 id = ledger->stacks.count;
    *BASE_PUSH(ledger->arena, ledger->stacks) = (Stack){parent, address, -1};
    ledger->stacks.items[id].owner = ledger_find_owner(ledger, id);
}

// One description of each record serves to write it, to read it and to give it as JSON.
typedef struct {
    Writer *out; // null when reading
    Arena *arena;
    Span line, error;
    i64 version; // of the ledger being read; the newest is always written
} Codec;

static b32 ledger_since(const Codec *codec, i64 version)
{
    return codec->out || codec->version >= version;
}

// Writes the key, or checks that it comes next. Returns whether there is a value to read.
static b32 ledger_key(Codec *codec, const char *key)
{
    Writer *out = codec->out;
    if (out) {
        if (out->json && out->bytes[out->length - 1] != '{') text_byte(out, ',');
        TEXT_PUT(out, out->json ? "\"%r\":" : " %r=", key);
    } else if (!codec->error.length) {
        codec->line = options_skip_blanks(codec->line);
        if (base_is(base_cut(&codec->line, '='), key)) return 1;
        codec->error = TEXT_MAKE(codec->arena, "expected the field '%s'", key);
    }
    return 0;
}

static void ledger_reject(Codec *codec, const char *key, Span value)
{
    codec->error = TEXT_MAKE(codec->arena, "'%s' is not a valid value for '%s'",
                             text_clip(codec->arena, value, 40), key);
}

// A `least` of -1 makes the field optional. The writer keeps a value within the reader's range.
static void ledger_number(Codec *codec, const char *key, i64 *value, i64 least, i64 most)
{
    if (ledger_key(codec, key)) {
        Span text = base_cut(&codec->line, ' ');
        // Version 1 wrote `-` for an amount that had come out below zero.
        if (base_is(text, "-")) *value = codec->version == 1 && !least ? 0 : -1;
        else if (!text_parse(text, 10, value)) *value = -2;
        if (*value < least || *value > most) ledger_reject(codec, key, text);
    } else if (codec->out) {
        i64 within = BASE_MAX(BASE_MIN(*value, most), least);
        if (within < 0) text_real(codec->out, BASE_UNKNOWN, 0);
        else TEXT_PUT(codec->out, "%d", within);
    }
}

static void ledger_amount(Codec *codec, const char *key, i64 *value)
{
    ledger_number(codec, key, value, 0, LIMIT_TIME_US * LIMIT_LIVE_THREADS / 8);
}

// A field whose value is already known, such as the next id. It catches lost lines.
static void ledger_expect(Codec *codec, const char *key, i64 expected)
{
    i64 value = expected;
    ledger_amount(codec, key, &value);
    if (value != expected && !codec->error.length)
        codec->error =
            TEXT_MAKE(codec->arena, "%s=%d, but the lines above make it %d", key, value, expected);
}

static void ledger_word(Codec *codec, const char *key, i64 *value, const char *const *words)
{
    if (ledger_key(codec, key)) {
        Span text = base_cut(&codec->line, ' ');
        *value = text_choice(text, words);
        if (*value < 0) ledger_reject(codec, key, text);
    } else if (codec->out) {
        TEXT_PUT(codec->out, codec->out->json ? "%j" : "%r", words[*value]);
    }
}

static void ledger_text(Codec *codec, const char *key, Span *value)
{
    if (!ledger_key(codec, key)) {
        if (codec->out) TEXT_PUT(codec->out, codec->out->json ? "%j" : "%q", *value);
        return;
    }
    Span line = codec->line;
    i64 end = 1, length = 0;
    while (end < line.length && line.bytes[end] != '"') end += 1 + (line.bytes[end] == '\\');
    b32 valid = end < line.length && line.bytes[0] == '"';
    u8 *bytes = BASE_NEW(codec->arena, u8, valid ? end - 1 : 0);
    for (i64 at = 1; valid && at < end; at++) {
        i64 c = line.bytes[at];
        if (c == '\\' && line.bytes[at + 1] == 'u') {
            valid = at + 5 < end && text_parse(base_slice(line, at + 2, 4), 16, &c) && c < 0x80;
            at += 5;
        } else if (c == '\\') {
            c = line.bytes[++at];
            valid = c == '\\' || c == '"';
        }
        bytes[length++] = (u8)c;
    }
    *value = (Span){bytes, length};
    codec->line = base_skip(line, end + 1);
    if (!valid) ledger_reject(codec, key, line);
}

static void ledger_code_settings(Codec *codec, Settings *settings)
{
    ledger_word(codec, "method", &settings->method, options_methods);
    ledger_text(codec, "chosen_by", &settings->chosen_by);
    ledger_number(codec, "runs", &settings->runs, 0, LIMIT_RUNS);
    ledger_amount(codec, "samples", &settings->samples);
    ledger_amount(codec, "undisturbed", &settings->undisturbed);
    ledger_number(codec, "permutations", &settings->permutations, 1, 100000);
    ledger_number(codec, "seed", &settings->seed, 0, 0x7fffffffffffffff);
    ledger_number(codec, "speedup_percent", &settings->speedup_percent, 1, 99);
    ledger_amount(codec, "pause_min_us", &settings->pause_min_us);
    ledger_amount(codec, "pause_max_us", &settings->pause_max_us);
    ledger_amount(codec, "gap_min_us", &settings->gap_min_us);
    ledger_amount(codec, "gap_max_us", &settings->gap_max_us);
    ledger_amount(codec, "warmup_us", &settings->warmup_us);
    ledger_amount(codec, "duration_us", &settings->duration_us);
    ledger_text(codec, "prepare", &settings->prepare);
    ledger_text(codec, "input", &settings->input);
    ledger_text(codec, "command", &settings->command);
    if (!ledger_since(codec, 2)) return;
    ledger_number(codec, "ignore_failure", &settings->ignore_failure, 0, 1);
    ledger_number(codec, "trace", &settings->trace, 0, 1);
    ledger_text(codec, "symbols", &settings->symbols);
    ledger_text(codec, "dbghelp", &settings->dbghelp);
    ledger_amount(codec, "pid", &settings->pid);
    ledger_text(codec, "progress", &settings->progress);
    ledger_text(codec, "latency_from", &settings->latency_from);
    if (!ledger_since(codec, 3)) return;
    ledger_text(codec, "against", &settings->against);
    ledger_number(codec, "threshold_ppm", &settings->threshold_ppm, 0, 100000000);
}

static void ledger_code_machine(Codec *codec, Machine *machine)
{
    ledger_text(codec, "name", &machine->name);
    ledger_text(codec, "processor", &machine->processor);
    ledger_text(codec, "system", &machine->system);
    ledger_number(codec, "cores", &machine->cores, 1, 1 << 16);
}

static void ledger_code_module(Codec *codec, i32 id, Module *module)
{
    ledger_expect(codec, "id", id);
    ledger_text(codec, "name", &module->name);
    ledger_number(codec, "system", &module->system, 0, 1);
    ledger_word(codec, "symbols", &module->symbols, ledger_symbol_kinds);
    if (ledger_since(codec, 2)) ledger_word(codec, "maker", &module->maker, ledger_makers);
    ledger_text(codec, "pdb", &module->pdb);
    ledger_text(codec, "path", &module->path);
    // Version 2 could give generated code the name of the cut callers.
    if (!codec->out && module->symbols == SYMBOLS_JIT) module->name = base_span(LEDGER_GENERATED);
}

static void ledger_code_address(Codec *codec, const Ledger *ledger, i32 id, Address *address)
{
    ledger_expect(codec, "id", id);
    ledger_number(codec, "module", &address->module, 0, ledger->modules.count - 1);
    ledger_amount(codec, "offset", &address->offset);
    ledger_amount(codec, "start", &address->start);
    ledger_amount(codec, "end", &address->end);
    if (ledger_since(codec, 2)) ledger_number(codec, "spin", &address->spin, 0, 1);
    if (!ledger_since(codec, 3)) return;
    ledger_word(codec, "role", &address->role, ledger_roles);
    ledger_number(codec, "fixed", &address->fixed, 0, 1);
}

static void ledger_code_source(Codec *codec, Source *source)
{
    ledger_text(codec, "function", &source->function);
    ledger_text(codec, "file", &source->file);
    ledger_amount(codec, "line", &source->line);
    if (ledger_since(codec, 3)) ledger_amount(codec, "declared", &source->declared);
}

static void ledger_code_text(Codec *codec, SourceText *text)
{
    ledger_text(codec, "file", &text->file);
    ledger_amount(codec, "line", &text->line);
    ledger_text(codec, "text", &text->text);
}

static void ledger_code_stack(Codec *codec, const Ledger *ledger, i32 id, Stack *stack)
{
    i64 parent = stack->parent, address = stack->address;
    ledger_expect(codec, "id", id);
    ledger_number(codec, "parent", &parent, -1, id - 1);
    ledger_number(codec, "address", &address, 0, ledger->addresses.count - 1);
    stack->parent = (i32)parent;
    stack->address = (i32)address;
}

static void ledger_code_experiment(Codec *codec, i32 id, Experiment *experiment)
{
    ledger_expect(codec, "id", id);
    ledger_word(codec, "kind", &experiment->kind, ledger_experiment_kinds);
    ledger_text(codec, "name", &experiment->name);
}

static void ledger_code_run(Codec *codec, const Ledger *ledger, i32 id, Run *run)
{
    ledger_expect(codec, "id", id);
    run->id = id;
    ledger_word(codec, "kind", &run->kind, ledger_run_kinds);
    b32 in_block = run->kind == RUN_BASELINE || run->kind == RUN_DOSED;
    ledger_number(codec, "block", &run->block, in_block - 1, LIMIT_RUNS - 1);
    ledger_number(codec, "experiment", &run->experiment, -ledger_is_plain(run),
                  ledger->experiments.count - 1);
    ledger_amount(codec, "slice_us", &run->slice_us);
    ledger_number(codec, "full_stacks", &run->full_stacks, 0, 1);
    if (!ledger_since(codec, 3)) return;
    ledger_amount(codec, "start_us", &run->start_us);
    ledger_amount(codec, "begun", &run->begun);
    ledger_amount(codec, "ended", &run->ended);
    ledger_number(codec, "counts_all", &run->counts_all, 0, 1);
}

static void ledger_code_result(Codec *codec, Run *run)
{
    ledger_number(codec, "wall_us", &run->wall_us, 1, LIMIT_TIME_US);
    ledger_number(codec, "bonus_us", &run->bonus_us, 0, run->wall_us - 1);
    ledger_amount(codec, "earned_us", &run->earned_us);
    ledger_amount(codec, "dose_us", &run->dose_us);
    ledger_amount(codec, "bonus_slices", &run->bonus_slices);
    ledger_amount(codec, "cut_slices", &run->cut_slices);
    ledger_amount(codec, "full_holds", &run->full_holds);
    ledger_amount(codec, "look_us", &run->look_us);
    ledger_amount(codec, "failed_samples", &run->failed_samples);
    ledger_amount(codec, "skipped_samples", &run->skipped_samples);
    ledger_amount(codec, "stalls", &run->stalls);
    ledger_amount(codec, "exit_code", &run->exit_code);
    ledger_number(codec, "user_us", &run->user_us, -1, BASE_FOREVER);
    ledger_number(codec, "kernel_us", &run->kernel_us, -1, BASE_FOREVER);
    ledger_number(codec, "cycles", &run->cycles, -1, BASE_FOREVER);
    ledger_number(codec, "page_faults", &run->page_faults, -1, BASE_FOREVER);
    ledger_number(codec, "peak_bytes", &run->peak_bytes, -1, BASE_FOREVER);
    ledger_number(codec, "read_bytes", &run->read_bytes, -1, BASE_FOREVER);
    ledger_number(codec, "written_bytes", &run->written_bytes, -1, BASE_FOREVER);
    // Last, so that a line cut short anywhere is not a valid one.
    if (ledger_since(codec, 2)) ledger_expect(codec, "events", run->events.count);
    ledger_expect(codec, "pauses", run->pauses.count);
    ledger_expect(codec, "looks", run->looks.count);
}

static void ledger_code_thread(Codec *codec, i32 id, Thread *thread)
{
    ledger_expect(codec, "id", id);
    ledger_text(codec, "process", &thread->process);
    ledger_text(codec, "name", &thread->name);
}

static void ledger_code_look(Codec *codec, Look *look)
{
    ledger_number(codec, "at_us", &look->at_us, 0, LIMIT_TIME_US);
    ledger_number(codec, "span_us", &look->span_us, 0, look->at_us);
}

static void ledger_code_pause(Codec *codec, const Ledger *ledger, const Run *run, Pause *pause)
{
    ledger_number(codec, "thread", &pause->thread, 0, run->threads.count - 1);
    ledger_number(codec, "stack", &pause->stack, 0, ledger->stacks.count - 1);
    ledger_amount(codec, "at_us", &pause->at_us);
    ledger_amount(codec, "drawn_us", &pause->drawn_us);
    ledger_amount(codec, "measured_us", &pause->measured_us);
}

static void ledger_code_note(Codec *codec, Note *note)
{
    ledger_word(codec, "kind", &note->kind, ledger_note_kinds);
    ledger_text(codec, "process", &note->process);
}

static void ledger_code_global(Codec *codec, const Ledger *ledger, Global *global)
{
    ledger_amount(codec, "object", &global->object);
    ledger_number(codec, "address", &global->address, 0, ledger->addresses.count - 1);
}

// There are millions of events, so their fields have no keys.
static void ledger_event_field(Codec *codec, const char *key, i64 *value, i64 least, i64 most)
{
    if (codec->out) {
        i64 within = BASE_MAX(BASE_MIN(*value, most), least);
        text_put(codec->out, within < 0 ? " -" : " ");
        if (within >= 0) text_digits(codec->out, (u64)within, 10, 1);
    } else if (!codec->error.length) {
        Span text = base_cut(&codec->line, ' ');
        if (!text_parse(text, 10, value)) *value = base_is(text, "-") ? -1 : -2;
        if (*value < least || *value > most) ledger_reject(codec, key, text);
    }
}

// The start is counted from that of the event before, at `last_ns`.
static Event ledger_code_event(Codec *codec, const Ledger *ledger, const Run *run, Event event,
                               i64 last_ns)
{
    i64 kind = event.kind, thread = event.thread, after_ns = event.at_ns - last_ns,
        length_ns = event.end_ns - event.at_ns;
    i64 result = event.result, object = event.object, stack = event.stack,
        most_ns = 1000 * LIMIT_TIME_US;
    if (codec->out) {
        TEXT_PUT(codec->out, " %r", ledger_event_kinds[kind]);
    } else {
        Span word = base_cut(&codec->line, ' ');
        kind = text_choice(word, ledger_event_kinds);
        if (kind < 0) ledger_reject(codec, "kind", word);
    }
    b32 to_thread = ledger_names_thread((i32)kind);
    ledger_event_field(codec, "thread", &thread, 0, run->threads.count - 1);
    ledger_event_field(codec, "after_ns", &after_ns, 0, most_ns - last_ns);
    ledger_event_field(codec, "length_ns", &length_ns, 0, most_ns);
    ledger_event_field(codec, "result", &result, 0, RESULT_OPEN);
    ledger_event_field(codec, "object", &object, -1, 1 << 30);
    ledger_event_field(codec, "value", &event.value, to_thread - 1,
                       to_thread ? run->threads.count - 1 : 100000000000);
    ledger_event_field(codec, "stack", &stack, -1, ledger->stacks.count - 1);
    if (codec->error.length) return (Event){0};
    return (Event){last_ns + after_ns, last_ns + after_ns + length_ns,
                   event.value,        (i32)thread,
                   (i32)object,        (i32)stack,
                   (u8)kind,           (u8)result};
}

// Ends the line before and starts a record.
static Codec *ledger_open(Codec *codec, const char *kind)
{
    Writer *out = codec->out;
    if (out->length && out->bytes[out->length - 1] != '\n') text_byte(out, '\n');
    text_put(out, kind);
    return codec;
}

static void ledger_write_head(Writer *out, Ledger *ledger, const char *kind)
{
    Codec codec = {.out = out};
    ledger_expect(ledger_open(&codec, kind), "version", LEDGER_VERSION);
    ledger_text(&codec, "writer", &ledger->writer);
    ledger_code_settings(ledger_open(&codec, "settings"), &ledger->settings);
    ledger_code_machine(ledger_open(&codec, "machine"), &ledger->machine);
    text_byte(out, '\n');
}

// How many of each definition have been written.
typedef struct {
    i32 modules, addresses, stacks, experiments;
} Written;

static void ledger_write_experiments(Writer *out, Ledger *ledger, i32 first)
{
    Codec codec = {.out = out};
    for (i32 id = first; id < ledger->experiments.count; id++) {
        Experiment *experiment = &ledger->experiments.items[id];
        ledger_code_experiment(ledger_open(&codec, "experiment"), id, experiment);
        for (i32 i = 0; i < experiment->members.count; i++)
            ledger_text(ledger_open(&codec, "member"), "name", &experiment->members.items[i]);
    }
}

static void ledger_write_definitions(Writer *out, Ledger *ledger, Written *written)
{
    Codec codec = {.out = out};
    for (i32 id = written->modules; id < ledger->modules.count; id++)
        ledger_code_module(ledger_open(&codec, "module"), id, &ledger->modules.items[id]);
    for (i32 id = written->addresses; id < ledger->addresses.count; id++) {
        Address *address = &ledger->addresses.items[id];
        ledger_code_address(ledger_open(&codec, "address"), ledger, id, address);
        for (i32 i = 0; i < address->source_count; i++)
            ledger_code_source(i ? ledger_open(&codec, "inline") : &codec,
                               &ledger->sources.items[address->first_source + i]);
    }
    for (i32 id = written->stacks; id < ledger->stacks.count; id++)
        ledger_code_stack(ledger_open(&codec, "stack"), ledger, id, &ledger->stacks.items[id]);
    ledger_write_experiments(out, ledger, written->experiments);
    *written = (Written){ledger->modules.count, ledger->addresses.count, ledger->stacks.count,
                         ledger->experiments.count};
}

static void ledger_write_run(Writer *out, Ledger *ledger, i32 id)
{
    Codec codec = {.out = out};
    Run *run = &ledger->runs.items[id];
    ledger_code_run(ledger_open(&codec, "run"), ledger, id, run);
    for (i32 i = 0; i < run->threads.count; i++)
        ledger_code_thread(ledger_open(&codec, "thread"), i, &run->threads.items[i]);
    for (i32 i = 0; i < run->looks.count; i++) {
        Look *look = &run->looks.items[i];
        ledger_code_look(ledger_open(&codec, "look"), look);
        for (i32 k = 0; k < look->change_count; k++) {
            Sample change = run->changes.items[look->first_change + k];
            TEXT_PUT(out, " %d:", change.thread);
            text_byte(out, (u8)ledger_state_letters[change.state]);
            if (change.state != STATE_GONE) TEXT_PUT(out, "%d", change.stack);
        }
    }
    for (i32 i = 0; i < run->pauses.count; i++)
        ledger_code_pause(ledger_open(&codec, "pause"), ledger, run, &run->pauses.items[i]);
    for (i32 i = 0; i < run->notes.count; i++)
        ledger_code_note(ledger_open(&codec, "note"), &run->notes.items[i]);
    for (i32 i = 0; i < run->globals.count; i++)
        ledger_code_global(ledger_open(&codec, "global"), ledger, &run->globals.items[i]);
    for (i64 i = 0, last_ns = 0; i < run->events.count; i++)
        last_ns = ledger_code_event(ledger_open(&codec, "event"), ledger, run, run->events.items[i],
                                    last_ns)
                      .at_ns;
    ledger_code_result(ledger_open(&codec, "end"), run);
    text_byte(out, '\n');
}

static void ledger_code_ending(Codec *codec, Ledger *ledger)
{
    ledger_expect(codec, "runs", ledger->runs.count);
    ledger_word(codec, "ending", &ledger->ending, ledger_endings);
}

static void ledger_write_ending(Writer *out, Ledger *ledger)
{
    Codec codec = {.out = out};
    for (i32 i = 0; i < ledger->texts.count; i++)
        ledger_code_text(ledger_open(&codec, "text"), &ledger->texts.items[i]);
    if (ledger->stopped.length)
        ledger_text(ledger_open(&codec, "stopped"), "because", &ledger->stopped);
    ledger_code_ending(ledger_open(&codec, "done"), ledger);
    text_byte(out, '\n');
}

typedef struct {
    Codec codec;
    Ledger *ledger;
    i64 records;
    Run run; // the one being read, while `in_run`
    b32 in_run, done;
} Reader;

static b32 ledger_has_room(Codec *codec, i64 count, i64 limit, const char *what)
{
    if (count >= limit && !codec->error.length)
        codec->error = TEXT_MAKE(codec->arena, "more than the limit of %d %s", limit, what);
    return !codec->error.length;
}

static void ledger_read_head(Reader *reader, Span kind)
{
    static const char *const kinds[] = {"causext-ledger", "settings", "machine"};
    Codec *codec = &reader->codec;
    if (!base_is(kind, kinds[reader->records])) {
        codec->error = reader->records
                           ? TEXT_MAKE(codec->arena, "expected '%s'", kinds[reader->records])
                           : base_span("not a causext ledger, which starts with 'causext-ledger'");
    } else if (reader->records == 0) {
        i64 version = 0;
        ledger_number(codec, "version", &version, 1, BASE_FOREVER);
        if (version > LEDGER_VERSION)
            codec->error = TEXT_MAKE(codec->arena,
                                     "format version %d is newer than this causext reads (%d); "
                                     "use a newer causext",
                                     version, LEDGER_VERSION);
        ledger_text(codec, "writer", &reader->ledger->writer);
        codec->version = reader->ledger->version = version;
    } else if (reader->records == 1) {
        ledger_code_settings(codec, &reader->ledger->settings);
    } else {
        ledger_code_machine(codec, &reader->ledger->machine);
    }
}

static void ledger_read_look(Reader *reader)
{
    Codec *codec = &reader->codec;
    Run *run = &reader->run;
    Look look = {.first_change = run->changes.count};
    ledger_code_look(codec, &look);
    while (!codec->error.length && codec->line.length) {
        Span word = base_cut(&codec->line, ' '), rest = word;
        i64 thread = 0, stack = 0;
        i32 state = STATE_TIMED;
        b32 valid = text_parse(base_cut(&rest, ':'), 10, &thread) && thread < run->threads.count;
        while (state > 0 && (u64)ledger_state_letters[state] != base_read(rest, 0, 1)) state--;
        if (state == STATE_GONE) valid &= base_is(rest, "x");
        else
            valid &=
                text_parse(base_skip(rest, 1), 10, &stack) && stack < reader->ledger->stacks.count;
        if (!valid) ledger_reject(codec, "thread:state and stack", word);
        *BASE_PUSH(codec->arena, run->changes) = (Sample){(i32)thread, (i32)stack, state};
        look.change_count++;
    }
    *BASE_PUSH(codec->arena, run->looks) = look;
}

static b32 ledger_read_within_run(Reader *reader, Span kind)
{
    Codec *codec = &reader->codec;
    Run *run = &reader->run;
    if (base_is(kind, "event") && ledger_since(codec, 2)) {
        i64 last_ns = run->events.count ? run->events.items[run->events.count - 1].at_ns : 0;
        Event event = ledger_code_event(codec, reader->ledger, run, (Event){0}, last_ns);
        *BASE_PUSH(codec->arena, run->events) = event;
    } else if (base_is(kind, "global") && ledger_since(codec, 2)) {
        ledger_code_global(codec, reader->ledger, BASE_PUSH(codec->arena, run->globals));
    } else if (base_is(kind, "look")) {
        ledger_read_look(reader);
    } else if (base_is(kind, "thread")) {
        i32 id = run->threads.count;
        ledger_code_thread(codec, id, BASE_PUSH(codec->arena, run->threads));
    } else if (base_is(kind, "pause")) {
        ledger_code_pause(codec, reader->ledger, run, BASE_PUSH(codec->arena, run->pauses));
    } else if (base_is(kind, "note")) {
        ledger_code_note(codec, BASE_PUSH(codec->arena, run->notes));
    } else if (base_is(kind, "end")) {
        ledger_code_result(codec, run);
        if (codec->version == 1 && run->exit_code) reader->ledger->settings.ignore_failure = 1;
        if (!codec->error.length) *BASE_PUSH(codec->arena, reader->ledger->runs) = *run;
        reader->in_run = 0;
    } else {
        return 0;
    }
    return 1;
}

// Reads a function into the newest address.
static void ledger_read_source(Codec *codec, Ledger *ledger)
{
    Address *address = &ledger->addresses.items[ledger->addresses.count - 1];
    ledger_code_source(codec, BASE_PUSH(codec->arena, ledger->sources));
    ledger_has_room(codec, address->source_count++, LIMIT_INLINE_DEPTH + 1, "inlined functions");
}

static b32 ledger_read_between_runs(Reader *reader, Span kind)
{
    Codec *codec = &reader->codec;
    Ledger *ledger = reader->ledger;
    if (base_is(kind, "stack")) {
        Stack stack = {0};
        ledger_code_stack(codec, ledger, ledger->stacks.count, &stack);
        if (ledger_has_room(codec, ledger->stacks.count, LIMIT_STACKS, "stacks"))
            ledger_add_stack(ledger, stack.parent, stack.address);
    } else if (base_is(kind, "address")) {
        Address address = {.first_source = ledger->sources.count};
        ledger_code_address(codec, ledger, ledger->addresses.count, &address);
        if (!ledger_has_room(codec, ledger->addresses.count, LIMIT_ADDRESSES, "addresses"))
            return 1;
        *BASE_PUSH(codec->arena, ledger->addresses) = address;
        ledger_read_source(codec, ledger);
    } else if (base_is(kind, "inline") && ledger->addresses.count) {
        ledger_read_source(codec, ledger);
    } else if (base_is(kind, "module")) {
        Module module = {0};
        ledger_code_module(codec, ledger->modules.count, &module);
        if (!codec->error.length) *BASE_PUSH(codec->arena, ledger->modules) = module;
    } else if (base_is(kind, "experiment")) {
        Experiment experiment = {0};
        ledger_code_experiment(codec, ledger->experiments.count, &experiment);
        if (ledger_has_room(codec, ledger->experiments.count, LIMIT_EXPERIMENTS, "experiments"))
            *BASE_PUSH(codec->arena, ledger->experiments) = experiment;
    } else if (base_is(kind, "member") && ledger->experiments.count) {
        Experiment *experiment = &ledger->experiments.items[ledger->experiments.count - 1];
        ledger_text(codec, "name", BASE_PUSH(codec->arena, experiment->members));
    } else if (base_is(kind, "text") && ledger_since(codec, 2)) {
        SourceText text = {0};
        ledger_code_text(codec, &text);
        if (ledger_has_room(codec, ledger->texts.count, LIMIT_TEXTS, "source lines"))
            *BASE_PUSH(codec->arena, ledger->texts) = text;
    } else if (base_is(kind, "stopped") && ledger_since(codec, 3)) {
        ledger_text(codec, "because", &ledger->stopped);
    } else if (base_is(kind, "run")) {
        reader->run = (Run){0};
        ledger_code_run(codec, ledger, ledger->runs.count, &reader->run);
        reader->in_run = ledger_has_room(codec, ledger->runs.count, LIMIT_LEDGER_RUNS, "runs");
    } else if (base_is(kind, "done")) {
        ledger_code_ending(codec, ledger);
        reader->done = !codec->error.length;
    } else {
        return 0;
    }
    return 1;
}

static Span ledger_trim(Span line)
{
    // A crash can leave zeros at the end of a file.
    while (line.length && (line.bytes[line.length - 1] <= ' ')) line.length--;
    return options_skip_blanks(line);
}

// Fills a zeroed `ledger` whose arena is set. Returns an error that starts with its line number,
// or nothing. A last line that is incomplete is no error, even with a line end after it: the
// ledger was cut off there.
static Span ledger_parse(Ledger *ledger, Span text)
{
    Reader reader = {.codec = {.arena = ledger->arena}, .ledger = ledger};
    Codec *codec = &reader.codec;
    if (base_read(text, 0, 2) == 0xfeff || base_read(text, 0, 2) == 0xfffe)
        return base_span("line 1: the file is UTF-16; save it as UTF-8");
    if (base_starts(text, "\xef\xbb\xbf")) text = base_skip(text, 3);

    i64 number = 0;
    while (text.length) {
        number++;
        codec->line = ledger_trim(base_cut(&text, '\n'));
        if (!codec->line.length || codec->line.bytes[0] == '#') continue;
        Span kind = base_cut(&codec->line, ' ');
        b32 understood = !reader.done;
        if (reader.records < 3) ledger_read_head(&reader, kind);
        else if (reader.in_run) understood = ledger_read_within_run(&reader, kind);
        else if (understood) understood = ledger_read_between_runs(&reader, kind);
        if (!codec->error.length && (!understood || codec->line.length))
            codec->error = TEXT_MAKE(codec->arena, "unexpected '%s'",
                                     text_clip(codec->arena, understood ? codec->line : kind, 40));
        if (codec->error.length && (ledger_trim(text).length || reader.done || reader.records < 3))
            return TEXT_MAKE(codec->arena, "line %d: %r", number, codec->error);
        reader.records++;
    }
    if (reader.records < 3)
        return TEXT_MAKE(codec->arena, "line %d: the ledger ends before its first run", number + 1);
    if (!reader.done) ledger->ending = ENDING_CUT_OFF;
    return (Span){0};
}

// Steps through a run's looks, keeping every live thread's current sample.
typedef struct {
    const Run *run;
    const Look *look;
    i32 next, count;
    Sample *live;
    i32 *slots; // by thread: 1 + its place in `live`, or 0
} Walk;

static Walk ledger_walk(Arena *scratch, const Run *run)
{
    return (Walk){.run = run,
                  .live = BASE_NEW(scratch, Sample, run->threads.count),
                  .slots = BASE_NEW(scratch, i32, run->threads.count)};
}

static b32 ledger_step(Walk *walk)
{
    if (walk->next == walk->run->looks.count) return 0;
    walk->look = &walk->run->looks.items[walk->next++];
    for (i32 i = 0; i < walk->look->change_count; i++) {
        Sample change = walk->run->changes.items[walk->look->first_change + i];
        i32 *slot = &walk->slots[change.thread];
        if (change.state != STATE_GONE) {
            if (!*slot) *slot = ++walk->count;
            walk->live[*slot - 1] = change;
        } else if (*slot) {
            Sample last = walk->live[--walk->count];
            walk->live[*slot - 1] = last;
            walk->slots[last.thread] = *slot;
            *slot = 0;
        }
    }
    return 1;
}

// >>unit Units of work: pairing their ends, and what gains are a share of.

enum { MEASURE_RUN, MEASURE_PER_CALL, MEASURE_LATENCY };

#define UNIT_BY_THREAD (-1) // in place of a number in flight: each unit stays on one thread

// What gains are a share of.
static i32 unit_measure(const Ledger *ledger)
{
    if (!ledger->settings.progress.length) return MEASURE_RUN;
    return ledger->settings.latency_from.length && !ledger->no_latency.length ? MEASURE_LATENCY
                                                                              : MEASURE_PER_CALL;
}

// Windows have nothing to gain on without a progress point that counts every unit.
static b32 unit_has_gains(const Ledger *ledger)
{
    return ledger->settings.method == METHOD_SPEEDUP && !ledger_find_note(ledger, NOTE_INLINED) &&
           (ledger->settings.progress.length || !options_has_windows(&ledger->settings));
}

// What one window shows of how begins and ends belong together. A level is begins less ends, since
// the window opened.
typedef struct {
    i64 begins, lowest, highest;
    b32 crosses; // some unit ended on another thread than it began on, or overlapped another there
    b32 repeats; // a thread began twice with no end between
    b32 drained; // at the lowest level, every thread that ends units was waiting for the next
    i32 enders;
} Flow;

static Flow unit_read_flow(Arena *scratch, const Run *run)
{
    enum { UNSEEN, BEGAN, ENDED, IDLE };
    const Event *events = run->events.items;
    i64 mark = scratch->used, level = 0, drained_at = BASE_FOREVER;
    u8 *states = BASE_NEW(scratch, u8, run->threads.count),
       *ends = BASE_NEW(scratch, u8, run->threads.count);
    i64 *idle_until_ns = BASE_NEW(scratch, i64, run->threads.count);
    i32 *enders = BASE_NEW(scratch, i32, run->threads.count);
    Flow flow = {0};
    for (i32 i = 0; i < run->events.count; i++)
        if (events[i].kind == EVENT_PROGRESS && !ends[events[i].thread]++)
            enders[flow.enders++] = events[i].thread;
        else if (events[i].kind == EVENT_PROGRESS) ends[events[i].thread] = 1;
    for (const Event *event = events; event < BASE_END(run->events); event++) {
        u8 *state = &states[event->thread];
        if (event->kind == EVENT_BEGIN) {
            i32 idle = 0;
            while (idle < flow.enders && idle_until_ns[enders[idle]] > event->at_ns) idle++;
            if (idle == flow.enders) drained_at = BASE_MIN(drained_at, level);
            flow.repeats |= *state == BEGAN;
            flow.begins++;
            level++;
            flow.highest = BASE_MAX(flow.highest, level);
            *state = BEGAN;
        } else if (event->kind == EVENT_PROGRESS) {
            flow.crosses |= *state >= ENDED;
            level--;
            flow.lowest = BASE_MIN(flow.lowest, level);
            *state = ENDED;
        } else if (*state == ENDED && ledger_is_wait(event->kind) && event->kind != EVENT_LOCK) {
            idle_until_ns[event->thread] = event->end_ns;
            *state = IDLE;
        }
    }
    flow.drained = flow.enders && drained_at == flow.lowest;
    scratch->used = mark;
    return flow;
}

// Settles how many units were in flight as each window opened, or why that cannot be known. Where
// threads begin and end by turns, each end belongs to its thread's last begin. Otherwise units are
// paired first in, first out, which needs a moment at which none was in flight, and that all end.
static void unit_pair(Arena *scratch, Ledger *ledger)
{
    Flow *flows = BASE_NEW(scratch, Flow, ledger->runs.count);
    i32 *windows = BASE_NEW(scratch, i32, ledger->runs.count), count = 0;
    b32 crosses = 0, repeats = 0, backlog = 0;
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        Flow flow = flows[r] = unit_read_flow(scratch, run);
        if (!flow.enders) continue;
        windows[count++] = r;
        crosses |= flow.crosses;
        repeats |= flow.repeats;
        backlog |= run->counts_all && run->begun - run->ended + flow.lowest > run->threads.count;
    }
    b32 by_thread = !crosses && (repeats || !backlog), drained = 1, counted = 1;
    i64 floors[2] = {BASE_FOREVER, BASE_FOREVER}, range = 0; // of the first third, and the last
    for (i32 i = 0; i < count; i++) {
        const Run *run = &ledger->runs.items[windows[i]];
        const Flow *flow = &flows[windows[i]];
        i64 floor = run->begun - run->ended + flow->lowest;
        if (3 * i < count) range = BASE_MAX(range, flow->highest - flow->lowest);
        if (3 * i < count) floors[0] = BASE_MIN(floors[0], floor);
        if (3 * (count - 1 - i) < count) floors[1] = BASE_MIN(floors[1], floor);
        drained &= flow->drained;
        counted &= run->counts_all || flow->drained;
    }
    for (i32 r = 0; r < ledger->runs.count; r++) {
        Run *run = &ledger->runs.items[r];
        run->in_flight = by_thread         ? UNIT_BY_THREAD
                         : run->counts_all ? BASE_MAX(run->begun - run->ended, -flows[r].lowest)
                                           : -flows[r].lowest;
    }
    b32 leaks = ledger->version >= 3 && floors[1] > floors[0] + (drained ? 0 : range);
    if (!by_thread && leaks)
        ledger->no_latency =
            base_span("ever more units have begun than ended, so some never end or the backlog "
                      "grows. Put the progress point on every way out");
    else if (!by_thread && !counted)
        ledger->no_latency =
            base_span("units were already in flight, nobody knows how many, and their queue was "
                      "never seen empty. Let causext start the command");
}

// A view of the ledger with only the runs that exit as most measured runs do. A run that exits
// otherwise did other work, and its time says nothing about theirs.
static Ledger *unit_usual_runs(Arena *arena, const Ledger *ledger)
{
    Map counts = {0};
    i64 usual = 0, most = 0;
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (!ledger_is_measured(run) && !ledger->settings.against.length) continue;
        i32 count = ++*base_slot(arena, &counts, (u64)run->exit_code, 0);
        if (count < most + (run->exit_code != 0)) continue;
        most = count;
        usual = run->exit_code;
    }
    Ledger *view = BASE_NEW(arena, Ledger, 1);
    *view = *ledger;
    view->runs.items = BASE_NEW(arena, Run, ledger->runs.count);
    view->runs.count = 0;
    for (i32 r = 0; r < ledger->runs.count; r++)
        if (ledger->runs.items[r].exit_code == usual)
            view->runs.items[view->runs.count++] = ledger->runs.items[r];
    for (Run *run = view->runs.items; run < BASE_END(view->runs);
         run++) // Wine's calls go to a server
        run->blocked_ns = base_path_find(ledger->machine.system, "Wine") < 0 ? 20000 : 200000;
    if (ledger->settings.latency_from.length) unit_pair(arena, view);
    return view;
}

// The units of work that a window's measure comes from, as events.
typedef struct {
    i32 *ends, *begins; // a begin is -1 where it is not known
    i32 count, timed;   // the second: those with a begin
    i32 unfinished;     // begins that their thread followed with another
    f64 calls, span_ns; // for a rate: so many calls in so much time
    b32 is_cyclic;      // that is from burst to burst, and `ends` has only the first call of each
} Units;

static void unit_find_begins(Arena *arena, const Run *run, Units *units)
{
    const Event *events = run->events.items;
    i32 *open = BASE_NEW(arena, i32, run->threads.count); // 1 + each thread's last begin
    BASE_LIST(i32) queue = {0};
    for (i32 i = 0, ended = 0; i < run->events.count; i++) {
        i32 *own = &open[events[i].thread];
        if (events[i].kind == EVENT_BEGIN) {
            units->unfinished += *own && run->in_flight == UNIT_BY_THREAD;
            *own = i + 1;
            *BASE_PUSH(arena, queue) = i;
        }
        if (events[i].kind != EVENT_PROGRESS) continue;
        i64 place = ended - run->in_flight;
        i32 begin = run->in_flight == UNIT_BY_THREAD    ? *own - 1
                    : place >= 0 && place < queue.count ? queue.items[place]
                                                        : -1;
        *own = 0;
        units->timed += begin >= 0;
        units->begins[ended++] = begin;
    }
}

// Where the longest gaps between calls fill most of a window, how many calls it catches is luck.
// Its rate then comes from whole cycles: from the call after one such gap to that after another.
static void unit_find_cycles(const Run *run, Units *units)
{
    const Event *events = run->events.items;
    i64 wall_ns = 1000 * run->wall_us, longest_ns = 0, long_ns = 0;
    i32 kept = 0, first = 0, last = 0;
    units->calls = units->count;
    units->span_ns = (f64)wall_ns;
    for (i32 pass = 0; pass < 3; pass++) {
        if (pass == 2 && 2 * long_ns <= wall_ns) return;
        for (i64 i = 0, before_ns = 0; i <= units->count; i++) {
            i64 at_ns = i < units->count ? events[units->ends[i]].at_ns : wall_ns;
            i64 gap_ns = at_ns - before_ns;
            before_ns = at_ns;
            longest_ns = BASE_MAX(longest_ns, gap_ns);
            if (2 * gap_ns < longest_ns) continue;
            if (pass == 1) long_ns += gap_ns;
            if (pass < 2 || i == units->count) continue;
            if (!kept) first = (i32)i;
            last = (i32)i;
            units->ends[kept++] = units->ends[i];
        }
    }
    units->is_cyclic = 1;
    units->count = kept;
    if (kept < 2) return;
    units->calls = last - first;
    units->span_ns = (f64)(events[units->ends[kept - 1]].at_ns - events[units->ends[0]].at_ns);
}

static Units unit_list(Arena *arena, const Run *run, i32 measure)
{
    Units units = {0};
    for (i32 i = 0; i < run->events.count; i++)
        units.count += run->events.items[i].kind == EVENT_PROGRESS;
    units.ends = BASE_NEW(arena, i32, units.count);
    units.begins = BASE_NEW(arena, i32, units.count);
    for (i32 i = 0, count = 0; i < run->events.count; i++)
        if (run->events.items[i].kind == EVENT_PROGRESS) units.ends[count++] = i;
    if (measure == MEASURE_LATENCY) unit_find_begins(arena, run, &units);
    else unit_find_cycles(run, &units);
    return units;
}

static f64 unit_latency_ns(const Run *run, const Units *units, i32 unit)
{
    return (f64)(run->events.items[units->ends[unit]].at_ns -
                 run->events.items[units->begins[unit]].at_ns);
}

// A long unit is less likely to lie wholly inside a window, so it stands for more like it: for ten
// at most, lest one unit be the whole answer.
static f64 unit_weight(const Run *run, const Units *units, i32 unit)
{
    if (units->begins[unit] < 0) return 0;
    return 1 / BASE_MAX(1 - unit_latency_ns(run, units, unit) / (1000 * (f64)run->wall_us), 0.1);
}

// 0 if the window had too few units to tell.
static f64 unit_measure_us(Arena *scratch, const Run *run, i32 measure)
{
    if (measure == MEASURE_RUN) return ledger_counted_us(run);
    i64 mark = scratch->used;
    Units units = unit_list(scratch, run, measure);
    f64 sum_ns = units.span_ns, count = units.count < 2 ? 0 : units.calls;
    for (i32 i = 0; i < units.count && measure == MEASURE_LATENCY; i++) {
        f64 weight = unit_weight(run, &units, i);
        if (weight > 0) sum_ns += weight * unit_latency_ns(run, &units, i);
        count += weight;
    }
    scratch->used = mark;
    return base_ratio(sum_ns / 1000, count);
}

typedef struct {
    f64 *us;
    i32 count;
} Times;

static Times unit_measures(Arena *arena, const Ledger *ledger, i64 kind, i32 measure)
{
    Times times = {BASE_NEW(arena, f64, ledger->runs.count), 0};
    for (i32 i = 0; i < ledger->runs.count; i++) {
        f64 time_us = ledger->runs.items[i].kind == kind
                          ? unit_measure_us(arena, &ledger->runs.items[i], measure)
                          : 0;
        if (time_us > 0) times.us[times.count++] = time_us;
    }
    return times;
}

static Times unit_times(Arena *arena, const Ledger *ledger, i64 kind)
{
    return unit_measures(arena, ledger, kind, unit_measure(ledger));
}

static f64 unit_median_us(Arena *scratch, const Ledger *ledger, i64 kind)
{
    Times times = unit_times(scratch, ledger, kind);
    return stats_median(scratch, times.us, 0, times.count);
}

// The best figure for how long the command takes when left alone.
static f64 unit_typical_us(Arena *scratch, const Ledger *ledger)
{
    static const i64 kinds[] = {RUN_UNDISTURBED, RUN_PILOT,   RUN_TRACED,
                                RUN_SURVEY,      RUN_SAMPLED, RUN_COLD};
    f64 time_us = BASE_UNKNOWN;
    for (i32 i = 0; i < BASE_COUNT(kinds) && !base_known(time_us); i++)
        time_us = unit_median_us(scratch, ledger, kinds[i]);
    return time_us;
}

// >>column The names under which samples are summed, and which of them an experiment covers.

// A routine is a function or, where there is no symbol, a whole .pdata range. Experiments and
// reports go by routine, so that stripped code does not dissolve into single instructions.
enum { LEVEL_LOCATION, LEVEL_BLOCK, LEVEL_FUNCTION, LEVEL_ROUTINE, LEVEL_MODULE, LEVEL_COUNT };

static void column_write_offset(Writer *out, i64 offset)
{
    TEXT_PUT(out, offset < 0 ? "-0x%x" : "+0x%x", offset < 0 ? -offset : offset);
}

#define COLUMN_TWIN " (at " // between the name of an overload and its place

// Marks the functions that share their name with another of their module.
static void column_find_twins(Arena *scratch, Ledger *ledger)
{
    i64 mark = scratch->used;
    Map firsts = {0};
    for (i32 marks = 0; marks < 2; marks++) {
        for (const Address *at = ledger->addresses.items; at < BASE_END(ledger->addresses); at++) {
            for (i32 i = 0; i < at->source_count; i++) {
                Source *source = &ledger->sources.items[at->first_source + i];
                if (!source->declared) continue;
                i32 line = (i32)BASE_MIN(source->declared, 1 << 30);
                i32 *first = base_slot(scratch, &firsts,
                                       base_hash(source->function) + (u64)at->module, line);
                if (*first != line) *first = -1;
                source->has_twin = *first < 0;
            }
        }
    }
    scratch->used = mark;
}

static void column_write_address(Writer *out, const Ledger *ledger, const Address *address,
                                 i32 level)
{
    const Source *outer = &ledger->sources.items[address->first_source];
    const Source *inner = ledger_innermost(ledger, address);
    i64 within = address->offset - address->start;
    text_write(out, ledger->modules.items[address->module].name);
    if (level == LEVEL_MODULE || base_is(ledger->modules.items[address->module].name, LEDGER_CUT))
        return;
    if (!outer->function.length && level == LEVEL_ROUTINE) {
        TEXT_PUT(out, "+0x%x..0x%x", address->start, address->end);
    } else if (!outer->function.length) {
        column_write_offset(out, address->offset);
    } else if (level >= LEVEL_FUNCTION) {
        TEXT_PUT(out, "!%r", inner->function);
        if (inner->has_twin)
            TEXT_PUT(out, COLUMN_TWIN "%r:%d)", base_file_name(inner->file), inner->declared);
    } else if (level == LEVEL_BLOCK && inner->line) {
        TEXT_PUT(out, "!%r %r:%d", inner->function, base_file_name(inner->file), inner->line);
    } else {
        TEXT_PUT(out, "!%r", outer->function);
        if (outer->has_twin)
            TEXT_PUT(out, COLUMN_TWIN "%r:%d)", base_file_name(outer->file), outer->declared);
        column_write_offset(out, level == LEVEL_BLOCK ? within / 16 * 16 : within);
        if (level == LEVEL_BLOCK && within >= 0) TEXT_PUT(out, "..0x%x", within / 16 * 16 + 15);
    }
}

// Time inside a Windows DLL or a library belongs to the program's function that called it. Of a
// library, the function that the program called says more than the one that the thread was in.
static Span column_name(Writer *out, const Ledger *ledger, i32 stack, i32 level)
{
    i32 owner = ledger_owner(ledger, stack);
    out->length = 0;
    column_write_address(out, ledger, ledger_address(ledger, owner), level);
    if (owner == stack || level == LEVEL_MODULE) return text_written(out);
    b32 to_entry = level != LEVEL_LOCATION && !ledger_module(ledger, stack)->system;
    while (to_entry && ledger->stacks.items[stack].parent != owner)
        stack = ledger->stacks.items[stack].parent;
    text_put(out, " > ");
    column_write_address(out, ledger, ledger_address(ledger, stack),
                         level == LEVEL_BLOCK ? LEVEL_FUNCTION : level);
    return text_written(out);
}

// Whether `function` is `name`, or has it among the names that were folded together.
static b32 column_function_is(Span function, Span name)
{
    for (i64 end;
         !base_equal(function, name) && (end = base_path_find(function, LEDGER_ALIAS)) >= 0;) {
        if (base_equal(base_slice(function, 0, end), name)) return 1;
        function = base_skip(function, end + base_span(LEDGER_ALIAS).length);
    }
    return base_equal(function, name);
}

// Whether a function at this frame, inlined or not, is `name` or `module!name`.
static b32 column_frame_is(const Ledger *ledger, i32 stack, Span name)
{
    const Address *address = ledger_address(ledger, stack);
    Span module = ledger_module(ledger, stack)->name;
    if (base_path_at(name, 0, module) && base_read(name, module.length, 1) == '!')
        name = base_skip(name, module.length + 1);
    for (i32 i = 0; i < address->source_count && name.length; i++)
        if (column_function_is(ledger->sources.items[address->first_source + i].function, name))
            return 1;
    return 0;
}

// The length of the file's part of `file:line`, or 0 if `text` is not of that form.
static i64 column_parse_line(Span text, i64 *line)
{
    i64 colon = text.length - 1;
    while (colon > 0 && text.bytes[colon] != ':') colon--;
    return colon > 0 && text_parse(base_skip(text, colon + 1), 10, line) ? colon : 0;
}

// Whether `text` is `file:line` for this frame, with any trailing part of the file's path.
static b32 column_frame_at_line(const Ledger *ledger, i32 stack, Span text)
{
    i64 line = 0, length = column_parse_line(text, &line);
    const Address *address = ledger_address(ledger, stack);
    for (i32 i = 0; i < address->source_count && length; i++) {
        const Source *source = &ledger->sources.items[address->first_source + i];
        i64 at = source->file.length - length;
        if (source->line == line && base_path_at(source->file, at, base_slice(text, 0, length)) &&
            (!at || base_fold(source->file.bytes[at - 1]) == '\\'))
            return 1;
    }
    return 0;
}

static b32 column_is_call_tree(Span focus) { return base_read(focus, focus.length - 1, 1) == '+'; }

static b32 column_in_focus(const Ledger *ledger, i32 stack, Span focus)
{
    i32 owner = ledger_owner(ledger, stack);
    if (column_frame_is(ledger, owner, focus) || column_frame_is(ledger, stack, focus) ||
        column_frame_at_line(ledger, owner, focus) ||
        base_path_equal(ledger_module(ledger, owner)->name, focus) ||
        base_path_equal(ledger_module(ledger, stack)->name, focus))
        return 1;
    for (i32 depth = 0; column_is_call_tree(focus) && stack >= 0 && depth < LIMIT_FRAMES; depth++) {
        if (column_frame_is(ledger, stack, base_slice(focus, 0, focus.length - 1))) return 1;
        stack = ledger->stacks.items[stack].parent;
    }
    return 0;
}

static b32 column_is_focus(const Ledger *ledger, Span name)
{
    for (i32 id = 0; id < ledger->experiments.count; id++)
        if (ledger->experiments.items[id].kind == EXPERIMENT_FOCUS &&
            base_equal(ledger->experiments.items[id].name, name))
            return 1;
    return 0;
}

// `routine` is the stack's name at LEVEL_ROUTINE.
static b32 column_in_experiment(const Ledger *ledger, const Experiment *experiment, i32 stack,
                                Span routine)
{
    for (i32 i = 0; i < experiment->members.count; i++)
        if (base_equal(experiment->members.items[i], routine) ||
            (experiment->kind == EXPERIMENT_CHECK &&
             column_is_focus(ledger, experiment->members.items[i]) &&
             column_in_focus(ledger, stack, experiment->members.items[i])))
            return 1;
    if (experiment->members.count) return 0;
    return base_equal(experiment->name, routine) ||
           (experiment->kind == EXPERIMENT_FOCUS &&
            column_in_focus(ledger, stack, experiment->name));
}

// A name without its leading module, for use in a sentence.
static Span column_short_name(Span name)
{
    Span rest = name, module = base_cut(&rest, '!');
    b32 is_module = base_path_ends(module, ".exe") || base_path_ends(module, ".dll") ||
                    base_is(module, LEDGER_GENERATED);
    for (i64 i = 0; i < module.length; i++) is_module &= module.bytes[i] != '>';
    return is_module && rest.length ? rest : name;
}

// A name in which a call into Windows that waits, wakes or transfers is given in plain words.
static Span column_plain_name(Arena *arena, Span name)
{
    static const char *const calls[][2] = {{"NtDelayExecution", "sleeping"},
                                           {"NtWaitFor", "waiting"},
                                           {"NtSignalAndWait", "waiting"},
                                           {"NtRemoveIoCompletion", "waiting"},
                                           {"RtlEnterCriticalSection", "taking a lock"},
                                           {"RtlAcquireSRWLock", "taking a lock"},
                                           {"NtAlert", "waking a thread"},
                                           {"NtSetEvent", "waking a thread"},
                                           {"NtRelease", "waking a thread"},
                                           {"NtSetIoCompletion", "waking a thread"},
                                           {"NtReadFile", "reading"},
                                           {"NtWriteFile", "writing"},
                                           {"NtDeviceIoControlFile", "socket or device"},
                                           {"NtYieldExecution", "yielding"}};
    i64 at = base_path_find(name, " > ntdll.dll!");
    if (at < 0 && !base_starts(name, "ntdll.dll!")) return name;
    Span call = base_skip(name, at < 0 ? 10 : at + 13);
    for (i32 i = 0; i < BASE_COUNT(calls); i++)
        if (base_starts(call, calls[i][0]))
            return TEXT_MAKE(arena, "%r (%r)",
                             at < 0 ? base_span("Windows") : base_slice(name, 0, at), calls[i][1]);
    return name;
}

// The outermost of the program's own functions on a stack that is no start-up code, or nothing. Go
// runs any goroutine on any thread.
static Span column_start_function(const Ledger *ledger, i32 stack)
{
    Span found = {0};
    for (i32 depth = 0; stack >= 0 && depth <= LIMIT_FRAMES;
         stack = ledger->stacks.items[stack].parent, depth++) {
        const Address *address = ledger_address(ledger, stack);
        const Module *module = ledger_module(ledger, stack);
        if (module->maker == MAKER_GO) return base_span("goroutines");
        if (base_is(module->name, LEDGER_CUT)) return (Span){0};
        for (i32 i = address->source_count - 1; i >= 0 && !module->system && !address->role; i--) {
            Span name = ledger->sources.items[address->first_source + i].function;
            if (name.length && name.bytes[0] != '_' && !base_starts(name, "std::") &&
                !base_starts(name, "core::") && !base_path_ends(name, "CRTStartup") &&
                !base_is(name, "invoke_main"))
                found = name;
        }
    }
    return found;
}

// `name` without its template or type arguments, and with its last `parts` qualifiers at most.
static Span column_trim_function(Arena *arena, Span name, i32 parts)
{
    Writer out = {.arena = arena};
    i64 starts[16] = {0}, count = 1, own = base_path_find(name, COLUMN_TWIN);
    if (own < 0) own = name.length;
    for (i64 i = 0, depth = 0; i < name.length; i++) {
        u8 c = name.bytes[i];
        if (!depth && base_starts(base_skip(name, i), "operator")) own = i;
        b32 opens = i < own && (c == '<' || c == '['),
            closes = i < own && depth && (c == '>' || c == ']');
        depth += opens;
        if (!depth) text_byte(&out, c);
        depth -= closes;
        b32 ends_part = c == '/' || (c == ':' && i && name.bytes[i - 1] == ':');
        // A closure has no name but that of the function that it is in.
        if (!depth && i < own && ends_part && base_read(name, i + 1, 1) != '{')
            starts[count++ % BASE_COUNT(starts)] = out.length;
    }
    if (!out.length) return name;
    if (count <= parts + 1) return text_written(&out);
    return TEXT_MAKE(
        arena, "...%r",
        base_skip(text_written(&out), starts[(count - 1 - parts) % BASE_COUNT(starts)]));
}

// A row's name in `width` characters if it can be. Modules, arguments and qualifiers go in turn,
// but never any of a function's own name.
static Span column_fit_name(Arena *arena, Span name, i64 width)
{
    Span fitted = name = column_short_name(column_plain_name(arena, name));
    i64 at = base_path_find(name, " > ");
    if (at >= 0 && column_short_name(base_skip(name, at + 3)).length == name.length - at - 3)
        at = -1;
    Span caller = at < 0 ? name : base_slice(name, 0, at);
    Span callee = at < 0 ? (Span){0} : column_short_name(base_skip(name, at + 3));
    for (i32 parts = 8; parts >= 0 && text_width(fitted) > width; parts--)
        fitted = TEXT_MAKE(arena, "%r%r%r", column_trim_function(arena, caller, parts),
                           at < 0 ? "" : " > ", column_trim_function(arena, callee, parts));
    return fitted;
}

// >>tally Who ran beside whom in the undosed runs, which bounds a gain.

#define TALLY_NORMAL 1.96 // the 97.5th percentile of the normal distribution

// Shares of run time, as means over the runs.
typedef struct {
    f64 present; // some thread was running or asleep in the column, or all were blocked, one in it
    f64 alone;   // every such thread was in it, but for those that spin
    f64 solo;    // ... and the program had no other thread, not even a blocked one
    f64 shared;  // its part, with each moment divided equally among such threads
    f64 crowded; // it was present while runnable threads outnumbered the cores
    f64 waiting; // it was present while no thread ran
    f64 busy;    // it was present, summed over threads
    f64 margin;  // half the width of the 95 % interval of `present`
    f64 square, in_run; // running sums for `margin`
    i32 last_run;
    i64 last_look;
} Tally;

// One look, reduced to the threads that could be holding the run up.
typedef struct {
    Sample *samples;
    i32 count, running;
    b32 blocked; // another of the program's threads was in a wait
    b32 timed;   // ... that had a timeout
    f64 share;   // of the run's time
} Moment;

// For each thread, the number of the last look at which it was found somewhere new.
static i32 *tally_last_moves(Arena *scratch, const Run *run)
{
    i32 *moves = BASE_NEW(scratch, i32, run->threads.count);
    for (i32 i = 0; i < run->looks.count; i++) {
        for (i32 k = 0; k < run->looks.items[i].change_count; k++) {
            Sample change = run->changes.items[run->looks.items[i].first_change + k];
            if (change.state != STATE_GONE) moves[change.thread] = i + 1;
        }
    }
    return moves;
}

// While nothing runs, a wait may be what holds the run up, but not one that never ends. The first
// thread's last wait counts, since the command may exit before it is read again.
static Moment tally_moment(const Ledger *ledger, const Walk *walk, const i32 *moves, Sample *room)
{
    Moment moment = {.samples = room};
    b32 idle = 1;
    for (i32 i = 0; i < walk->count; i++) idle &= !ledger_is_active(walk->live[i].state);
    for (i32 i = 0; i < walk->count; i++) {
        Sample sample = walk->live[i];
        b32 own = ledger->stacks.items[sample.stack].owner >= 0; // not a parked pool thread
        b32 ends = moves[sample.thread] > walk->next || !sample.thread;
        moment.running += sample.state == STATE_RUNNING;
        if (ledger_is_active(sample.state) || (idle && ((own && ends) || walk->count == 1))) {
            room[moment.count++] = sample;
        } else if (own) {
            moment.timed |= sample.state == STATE_TIMED;
            moment.blocked = 1;
        }
    }
    return moment;
}

typedef struct {
    const Ledger *ledger;
    const i32 *of_stack; // the column of each stack, or -1
    Tally *tallies;
    i32 runs;
    i64 looks;
} Tallying;

static b32 tally_spins(const Ledger *ledger, Sample sample)
{
    return ledger_address(ledger, sample.stack)->spin != 0;
}

static void tally_add(Tallying *work, const Moment *moment)
{
    const Sample *samples = moment->samples;
    b32 alone = !moment->timed, crowded = moment->running > work->ledger->machine.cores;
    i32 working = 0, column = -1;
    for (i32 i = 0; i < moment->count; i++) {
        if (tally_spins(work->ledger, samples[i])) continue;
        alone &= !working++ || work->of_stack[samples[i].stack] == column;
        column = work->of_stack[samples[i].stack];
    }
    work->looks++;
    for (i32 i = 0; i < moment->count; i++) {
        if (work->of_stack[samples[i].stack] < 0) continue;
        Tally *tally = &work->tallies[work->of_stack[samples[i].stack]];
        f64 share = moment->share;
        b32 works = !tally_spins(work->ledger, samples[i]);
        tally->busy += share;
        tally->shared += works ? share / working : 0;
        if (tally->last_look == work->looks) continue;
        tally->last_look = work->looks;
        if (tally->last_run != work->runs) {
            tally->square += tally->in_run * tally->in_run;
            tally->in_run = 0;
            tally->last_run = work->runs;
        }
        tally->in_run += share;
        tally->present += share;
        tally->alone += (alone && works) * share;
        tally->solo += (alone && works && working == moment->count && !moment->blocked) * share;
        tally->crowded += crowded * share;
        tally->waiting += !moment->running * share;
    }
}

// Half the width of Agresti and Coull's 95 % interval for a share of `count` samples.
static f64 tally_counting_margin(f64 share, f64 count)
{
    f64 smoothed = (base_clamp(share, 0, 1) * count + 2) / (count + 4);
    return TALLY_NORMAL * base_root(smoothed * (1 - smoothed) / (count + 4));
}

static void tally_finish(Tally *tally, f64 runs, f64 looks)
{
    f64 *shares[] = {&tally->present, &tally->alone,   &tally->solo, &tally->shared,
                     &tally->crowded, &tally->waiting, &tally->busy};
    for (i32 i = 0; i < BASE_COUNT(shares); i++) *shares[i] = base_ratio(*shares[i], runs);
    f64 mean = tally->present, square = tally->square + tally->in_run * tally->in_run;
    f64 between = base_ratio(square - runs * mean * mean, runs * (runs - 1));
    tally->margin =
        BASE_MAX(tally_counting_margin(mean, looks), stats_student(runs - 1) * base_root(between));
}

static Tally *tally_columns(Arena *arena, Arena *scratch, const Ledger *ledger, const i32 *of_stack,
                            i32 columns)
{
    Tallying work = {ledger, of_stack, BASE_NEW(arena, Tally, columns), 0, 0};
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (!ledger_is_measured(run) || !ledger_is_plain(run) || run->kind == RUN_PAUSED) continue;
        i64 mark = scratch->used;
        f64 spanned_us = 0;
        for (i32 i = 0; i < run->looks.count; i++) spanned_us += (f64)run->looks.items[i].span_us;
        f64 length_us = BASE_MAX(ledger_counted_us(run), spanned_us);
        i32 *moves = tally_last_moves(scratch, run);
        Sample *room = BASE_NEW(scratch, Sample, run->threads.count);
        work.runs++;
        for (Walk walk = ledger_walk(scratch, run); ledger_step(&walk);) {
            Moment moment = tally_moment(ledger, &walk, moves, room);
            moment.share = (f64)walk.look->span_us / length_us;
            tally_add(&work, &moment);
        }
        scratch->used = mark;
    }
    for (i32 i = 0; i < columns; i++) tally_finish(&work.tallies[i], work.runs, (f64)work.looks);
    return work.tallies;
}

// >>rank A ledger to rows of samples at each level, and the pause method's slopes.

enum { VERDICT_UNKNOWN, VERDICT_MATTERS, VERDICT_NO_EFFECT };
static const char *const rank_verdicts[] = {"unknown", "matters", "no-effect"};

enum { BASIS_NONE, BASIS_TESTED, BASIS_BOUNDED, BASIS_INFERRED, BASIS_REPLAYED };
static const char *const rank_bases[] = {"-", "tested", "bounded", "inferred", "replayed"};

typedef struct {
    f64 impact_us, slope, robust, slope_margin, p;
    Interval gain; // as shares of run time
    b32 stable;
    i32 verdict, basis;
    i32 experiment; // that tested or checked it, or -1
    i32 reason;     // what a gain rests on
} Effect;

static const Effect rank_unknown = {BASE_UNKNOWN,
                                    BASE_UNKNOWN,
                                    BASE_UNKNOWN,
                                    BASE_UNKNOWN,
                                    BASE_UNKNOWN,
                                    {BASE_UNKNOWN, BASE_UNKNOWN, BASE_UNKNOWN},
                                    0,
                                    VERDICT_UNKNOWN,
                                    BASIS_NONE,
                                    -1,
                                    0};

typedef struct {
    i64 samples, running, active; // threads found here: all; running; running or asleep
    f64 running_us;               // the time that the running ones stand for
} Count;

typedef struct {
    Span name;
    i32 stack; // one that belongs to it, or -1 for a --focus that spans several rows
    Count count;
    Effect effect;
} Row;

typedef struct {
    BASE_LIST(Row) rows;
    i32 *of_stack; // each stack's row, or -1 if no thread was found there
    i32 *order;    // the rows, best first
} Level;

typedef struct {
    Arena *arena, *scratch;
    Ledger *ledger;
    Count total, *by_stack; // over the runs with no virtual speed-up
    Level levels[LEVEL_COUNT];
    Tally *tallies; // by routine
    f64 cut;        // share of run time in which some active thread's callers were cut
    f64 typical_us;
} Ranks;

static void rank_add_sample(Count *count, const Walk *walk, i32 state)
{
    count->samples++;
    count->active += ledger_is_active(state);
    if (state != STATE_RUNNING) return;
    count->running++;
    count->running_us +=
        walk->run->kind == RUN_PAUSED ? 1 : (f64)walk->look->span_us + 1; // a pause's span is ours
}

static void rank_add_count(Count *sum, Count count)
{
    sum->samples += count.samples;
    sum->running += count.running;
    sum->active += count.active;
    sum->running_us += count.running_us;
}

#define RANK_LONG_CALL_US 4000

static void rank_count_run(Arena *scratch, const Run *run, Count *by_stack)
{
    i64 mark = scratch->used;
    for (Walk walk = ledger_walk(scratch, run); ledger_step(&walk);)
        for (i32 i = 0; i < walk.count; i++)
            rank_add_sample(&by_stack[walk.live[i].stack], &walk, walk.live[i].state);
    scratch->used = mark;
}

static void rank_name_level(Ranks *ranks, i32 id, const u8 *listed)
{
    const Ledger *ledger = ranks->ledger;
    Level *level = &ranks->levels[id];
    Arena *scratch = ranks->scratch;
    i64 mark = scratch->used;
    Writer name = {.arena = scratch};
    Names names = {0};
    level->of_stack = BASE_NEW(ranks->arena, i32, ledger->stacks.count);
    for (i32 stack = 0; stack < ledger->stacks.count; stack++)
        level->of_stack[stack] =
            ranks->by_stack[stack].samples || listed[stack]
                ? base_intern(scratch, &names, column_name(&name, ledger, stack, id))
                : -1;
    level->rows.capacity = names.list.count + ledger->experiments.count;
    level->rows.items = BASE_NEW(ranks->arena, Row, level->rows.capacity);
    for (i32 stack = 0; stack < ledger->stacks.count; stack++) {
        i32 row = level->of_stack[stack];
        if (row == level->rows.count)
            level->rows.items[level->rows.count++] =
                (Row){base_clone(ranks->arena, names.list.items[row]), stack, {0}, rank_unknown};
        if (row >= 0) rank_add_count(&level->rows.items[row].count, ranks->by_stack[stack]);
    }
    scratch->used = mark;
}

// The tally of the stacks that `covered` marks.
static Tally rank_tally(const Ranks *ranks, const u8 *covered)
{
    i64 mark = ranks->scratch->used;
    i32 *columns = BASE_NEW(ranks->scratch, i32, ranks->ledger->stacks.count);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++) columns[i] = covered[i] ? 0 : -1;
    Tally tally = *tally_columns(ranks->scratch, ranks->scratch, ranks->ledger, columns, 1);
    ranks->scratch->used = mark;
    return tally;
}

// Marks the stacks that an experiment covers.
static u8 *rank_cover(const Ranks *ranks, const Experiment *experiment)
{
    const Level *routines = &ranks->levels[LEVEL_ROUTINE];
    u8 *covered = BASE_NEW(ranks->scratch, u8, ranks->ledger->stacks.count);
    for (i32 stack = 0; stack < ranks->ledger->stacks.count; stack++) {
        i32 row = routines->of_stack[stack];
        covered[stack] = row >= 0 && column_in_experiment(ranks->ledger, experiment, stack,
                                                          routines->rows.items[row].name);
    }
    return covered;
}

// Marks the stacks of one routine.
static u8 *rank_cover_row(const Ranks *ranks, i32 row)
{
    u8 *covered = BASE_NEW(ranks->scratch, u8, ranks->ledger->stacks.count);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++)
        covered[i] = ranks->levels[LEVEL_ROUTINE].of_stack[i] == row;
    return covered;
}

static Count rank_count_covered(const Ranks *ranks, const u8 *covered)
{
    Count count = {0};
    for (i32 stack = 0; stack < ranks->ledger->stacks.count; stack++)
        if (covered[stack]) rank_add_count(&count, ranks->by_stack[stack]);
    return count;
}

static Ranks rank_count(Arena *arena, Arena *scratch, Ledger *ledger)
{
    Ranks ranks = {.arena = arena, .scratch = scratch, .ledger = ledger};
    column_find_twins(scratch, ledger);
    ranks.by_stack = BASE_NEW(arena, Count, ledger->stacks.count);
    ranks.typical_us = unit_typical_us(scratch, ledger);
    u8 *listed = BASE_NEW(arena, u8, ledger->stacks.count); // with a row, even if it has no sample
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (ledger_is_plain(run)) rank_count_run(scratch, run, ranks.by_stack);
        for (i32 i = 0; i < run->events.count && ledger_is_plain(run); i++)
            if (run->events.items[i].stack >= 0 &&
                run->events.items[i].end_ns - run->events.items[i].at_ns >
                    1000 * BASE_MAX(run->slice_us, RANK_LONG_CALL_US))
                listed[run->events.items[i].stack] = 1; // a call that outlasts a look has a row
        for (i32 i = 0; i < run->pauses.count; i++) listed[run->pauses.items[i].stack] = 1;
    }
    for (i32 i = 0; i < ledger->stacks.count; i++) rank_add_count(&ranks.total, ranks.by_stack[i]);
    for (i32 id = 0; id < LEVEL_COUNT; id++) rank_name_level(&ranks, id, listed);
    Level *routines = &ranks.levels[LEVEL_ROUTINE];
    ranks.tallies =
        tally_columns(arena, scratch, ledger, routines->of_stack, routines->rows.capacity);
    u8 *cut = BASE_NEW(arena, u8, ledger->stacks.count);
    for (i32 i = 0; i < ledger->stacks.count; i++) {
        i32 parent = ledger->stacks.items[i].parent;
        cut[i] = (u8)(parent < 0 ? ledger_is_cut(ledger, i) : cut[parent]);
    }
    // A call's time is no part of a tally, so the share of all samples counts too.
    ranks.cut = BASE_MAX(
        rank_tally(&ranks, cut).present,
        base_ratio((f64)rank_count_covered(&ranks, cut).samples, (f64)ranks.total.samples));
    return ranks;
}

static f64 rank_share_percent(const Ranks *ranks, Count count)
{
    return 100 * base_ratio((f64)count.samples, (f64)ranks->total.samples);
}

// What a CPU profiler would show.
static f64 rank_running_percent(const Ranks *ranks, Count count)
{
    return 100 * base_ratio(count.running_us, ranks->total.running_us);
}

static b32 rank_slopes_agree(const Effect *effect)
{
    f64 larger = BASE_MAX(base_abs(effect->slope), base_abs(effect->robust));
    return base_known(effect->robust) &&
           base_abs(effect->slope - effect->robust) <= 0.25 * BASE_MAX(1, larger);
}

// Largest impact first, then the rows with no known impact by samples.
static void rank_sort(Ranks *ranks, Level *level)
{
    f64 *keys = BASE_NEW(ranks->arena, f64, level->rows.count);
    for (i32 i = 0; i < level->rows.count; i++) {
        const Row *row = &level->rows.items[i];
        f64 impact_us = row->effect.impact_us, samples = (f64)row->count.samples;
        keys[i] = base_known(impact_us) ? impact_us + samples * 1e-9 : samples - 1e15;
    }
    level->order = base_order(ranks->arena, keys, level->rows.count);
}

#define RANK_LEAST_PAUSED_RUNS 5
#define RANK_MOST_ESTIMATED 400

// Gives each row that can be estimated a column of the regression, and the rest a shared last one.
// Returns how many have their own. Small rows are pooled too, up to a fifth of all the dose, while
// that keeps the columns under half the runs.
static i32 rank_choose_columns(Ranks *ranks, const Level *level, i32 runs, f64 *totals,
                               i32 *columns)
{
    const Ledger *ledger = ranks->ledger;
    i32 count = level->rows.count, chosen = 0;
    i32 *seen = BASE_NEW(ranks->scratch, i32, count), *last = BASE_NEW(ranks->scratch, i32, count);
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        for (i32 i = 0; i < run->pauses.count && run->kind == RUN_PAUSED; i++) {
            i32 row = level->of_stack[run->pauses.items[i].stack];
            totals[row] += (f64)run->pauses.items[i].measured_us;
            seen[row] += last[row] != r + 1;
            last[row] = r + 1;
        }
    }
    i32 *order = base_order(ranks->scratch, totals, count);
    f64 all_us = stats_mean(totals, count) * count, left_us = all_us;
    for (i32 i = 0; i < count; i++) {
        i32 row = order[i];
        b32 full =
            chosen >= RANK_MOST_ESTIMATED || (chosen + 1 >= runs / 2 && left_us < all_us / 5);
        columns[row] = seen[row] >= 3 && !full ? chosen++ : -1;
        left_us -= totals[row];
    }
    for (i32 row = 0; row < count; row++)
        if (columns[row] < 0) columns[row] = chosen;
    return chosen;
}

// A run that is slow by itself can collect more pauses, which would make every column look
// guilty. So doses are scaled to the mean number of pauses per run, and this moves each run's
// time to what it would have been with that number: an instrumental-variable fit, by iteration.
static void rank_level_times(Arena *scratch, const Regression *model, const f64 *doses,
                             const f64 *excess, f64 *times)
{
    i32 runs = model->runs;
    f64 *slopes = BASE_NEW(scratch, f64, model->columns), *residuals = BASE_NEW(scratch, f64, runs);
    f64 *measured = BASE_NEW(scratch, f64, runs);
    base_copy(measured, times, runs * (i64)sizeof(f64));
    for (i32 round = 0; round < 100; round++) {
        stats_fit(model, times, slopes, residuals);
        for (i32 i = 0; i < runs; i++) {
            f64 delay_us = 0;
            for (i64 j = 0; j < model->columns; j++)
                delay_us += base_clamp(slopes[j], 0, 1.25) * doses[j * runs + i];
            times[i] += 0.2 * (measured[i] - excess[i] * delay_us - times[i]);
        }
    }
}

// A pause can hardly cost more than its length, or save as much. Such a slope is noise, however
// well it tests: functions of one thread get their pauses together, which magnifies any error.
static b32 rank_slope_is_wild(const Effect *effect)
{
    return effect->slope > 2 || effect->slope < -1 || effect->slope - effect->slope_margin > 1.25;
}

static Effect rank_pause_effect(Slope slope, f64 dose_per_run_us)
{
    Effect effect = rank_unknown;
    if (!base_known(slope.robust)) return effect; // its dose never varied
    effect.basis = BASIS_TESTED;
    effect.impact_us = slope.slope * dose_per_run_us;
    effect.slope = slope.slope;
    effect.robust = slope.robust;
    effect.slope_margin = slope.margin;
    effect.p = slope.p;
    effect.stable = slope.p <= STATS_ALPHA && base_abs(slope.slope) > slope.margin &&
                    rank_slopes_agree(&effect) && !rank_slope_is_wild(&effect);
    if (slope.slope + slope.margin < 0.25 && slope.margin < 0.5) effect.verdict = VERDICT_NO_EFFECT;
    else if (effect.stable && slope.slope > 0) effect.verdict = VERDICT_MATTERS;
    return effect;
}

static void rank_fit_pauses(Ranks *ranks, Level *level)
{
    const Ledger *ledger = ranks->ledger;
    Arena *scratch = ranks->scratch;
    Times times = unit_times(scratch, ledger, RUN_PAUSED);
    i32 runs = times.count, *columns = BASE_NEW(scratch, i32, level->rows.count);
    f64 *totals = BASE_NEW(scratch, f64, level->rows.count), mean_count = 0;
    i32 chosen = rank_choose_columns(ranks, level, runs, totals, columns), width = chosen;
    if (runs < RANK_LEAST_PAUSED_RUNS || !chosen) return;
    for (i32 r = 0; r < ledger->runs.count; r++)
        if (ledger->runs.items[r].kind == RUN_PAUSED)
            mean_count += (f64)ledger->runs.items[r].pauses.count / runs;
    f64 *doses = BASE_NEW(scratch, f64, (i64)runs * (chosen + 1)),
        *excess = BASE_NEW(scratch, f64, runs);
    b32 uneven = 0;
    for (i32 r = 0, at = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (run->kind != RUN_PAUSED) continue;
        for (i32 i = 0; i < run->pauses.count; i++) {
            i32 column = columns[level->of_stack[run->pauses.items[i].stack]];
            doses[(i64)column * runs + at] +=
                (f64)run->pauses.items[i].measured_us * mean_count / run->pauses.count;
            width = BASE_MAX(width, column + 1);
        }
        excess[at] = run->pauses.count / mean_count - 1;
        uneven |= base_abs(excess[at++]) > 1e-9;
    }
    Regression model = stats_model(scratch, doses, runs, width);
    Random random = base_stream(ledger->settings.seed, 't', 0);
    Slope *slopes = stats_slopes(scratch, &model, times.us, ledger->settings.permutations, random);
    if (uneven) {
        // The test stays on the measured times: levelled ones depend on the slopes being tested.
        rank_level_times(scratch, &model, doses, excess, times.us);
        Slope *levelled = stats_slopes(scratch, &model, times.us, 0, random);
        for (i32 i = 0; i < width; i++) levelled[i].p = slopes[i].p;
        slopes = levelled;
    }
    for (i32 row = 0; row < level->rows.count; row++)
        if (columns[row] < chosen)
            level->rows.items[row].effect =
                rank_pause_effect(slopes[columns[row]], totals[row] / runs);
}

// >>verdict A row's evidence to its interval, verdict, basis and reason. Nothing else sets those
// for a gain.

#define VERDICT_POINT 0.01 // the least gain that is worth a verdict of `matters`

enum {
    REASON_BOUNDS,
    REASON_CAPPED,   // by what pauses in it cost
    REASON_VIRTUAL,  // a virtual speed-up, in a ledger of version 1 or 2
    REASON_REPLAY,   // with no check of its own
    REASON_WEAK,     // ... or one too weak for so narrow an interval
    REASON_TESTED,   // ... or one that bears it out
    REASON_DISPUTED, // by its own check or another's
    REASON_SHARE     // of its function's gain
};

// What is not known is BASE_UNKNOWN.
typedef struct {
    Interval bounds;   // from who ran beside whom, or for a line from its function
    Interval replayed; // over the runs and the guesses that no check has ruled out
    Interval sped_up;  // by a virtual speed-up
    f64 cap;           // from what pauses in it cost
    f64 power;         // the least error in the gain that its check would have shown
    f64 unseen;        // what it could gain besides, in time that no sample accounts for
    f64 most;          // that any code could gain
    f64 removed;       // the share of the run in which some thread would do less
    f64 robust, p, run_us;
    b32 bounds_meet, is_disputed, is_share;
    i32 experiment;
} Evidence;

static Effect verdict_decide(const Evidence *evidence)
{
    Effect effect = rank_unknown;
    Interval gain = evidence->bounds, sped_up = evidence->sped_up;
    effect.basis = evidence->bounds_meet ? BASIS_BOUNDED : BASIS_INFERRED;
    effect.reason = evidence->is_share ? REASON_SHARE : REASON_BOUNDS;
    if (base_known(sped_up.value)) { // an interval outside the bounds keeps its reach into them
        f64 value = base_clamp(sped_up.value, gain.low, BASE_MAX(evidence->removed, gain.low));
        gain = (Interval){value, BASE_MAX(value - (sped_up.value - sped_up.low), gain.low),
                          BASE_MIN(value + (sped_up.high - sped_up.value), gain.high)};
        effect.basis = BASIS_TESTED;
        effect.reason = REASON_VIRTUAL;
    } else if (base_known(evidence->replayed.value) && evidence->is_disputed) {
        gain = (Interval){evidence->replayed.value, BASE_MIN(gain.low, evidence->replayed.low),
                          BASE_MAX(gain.high, evidence->replayed.high)};
        effect.basis = BASIS_REPLAYED;
        effect.reason = REASON_DISPUTED;
    } else if (base_known(evidence->replayed.value)) {
        gain = evidence->replayed;
        effect.reason = !base_known(evidence->power)             ? REASON_REPLAY
                        : evidence->power > gain.high - gain.low ? REASON_WEAK
                                                                 : REASON_TESTED;
        effect.basis = effect.reason == REASON_TESTED ? BASIS_TESTED : BASIS_REPLAYED;
    }
    b32 is_replay = effect.reason >= REASON_REPLAY && effect.reason <= REASON_TESTED;
    if (!is_replay && base_known(evidence->cap) && evidence->cap < gain.high) {
        gain = (Interval){gain.value, gain.low > evidence->cap ? 0 : gain.low, evidence->cap};
        if (effect.reason == REASON_BOUNDS) effect.reason = REASON_CAPPED;
    }
    gain.low = base_clamp(gain.low, 0, evidence->most);
    gain.value = base_clamp(gain.value, gain.low, base_clamp(gain.high, gain.low, evidence->most));
    gain.high = base_clamp(gain.high + evidence->unseen, gain.value, evidence->most);
    effect.gain = gain;
    effect.impact_us = gain.value * evidence->run_us;
    if (evidence->removed > 0) {
        effect.slope = (effect.reason == REASON_VIRTUAL ? sped_up : gain).value / evidence->removed;
        effect.robust =
            base_known(evidence->robust) ? evidence->robust / evidence->removed : effect.slope;
    }
    effect.p = evidence->p;
    effect.experiment = evidence->experiment;
    effect.stable = gain.low >= VERDICT_POINT;
    effect.verdict = gain.high < VERDICT_POINT ? VERDICT_NO_EFFECT
                     : effect.stable           ? VERDICT_MATTERS
                                               : VERDICT_UNKNOWN;
    return effect;
}

// >>gain What can be said of gains without a replay: their bounds, and what planted pauses cost.

// Threads that hand work over leave moments in which none runs. Only more than this is a clock's.
#define GAIN_IDLE 0.05

// What the planted runs of one experiment showed. Amounts are shares of a run's length.
typedef struct {
    i32 runs;
    f64 dose;      // for which some thread was held
    f64 cost;      // by which they were longer than the runs without pauses
    f64 margin;    // half the 95 % interval of that
    f64 predicted; // the cost, by a replay; unknown without one
    f64 limit;     // of the difference, if the replay is right
    f64 p;
    b32 disputes;
} Check;

typedef struct {
    Tally tally;
    Count count;
    Check check;
    i32 blocks;       // of a virtual speed-up, in a ledger of version 1 or 2
    Interval sped_up; // the gain per block
    f64 median, p, delivered, cap;
    Effect effect;
} Trial;

typedef struct {
    Ranks *ranks;
    f64 fraction;    // of a function's time that is removed
    f64 most;        // the largest gain there can be: queues make latency fall by more than work
    f64 disturbance; // sampled run time / undisturbed run time - 1
    f64 doubt;       // the share of run time that looking may have added or misplaced
    f64 noise;       // standard deviation of a sampled run's time, as a share of it
    f64 run_margin;  // half the 95 % interval of one run's length, as a share of it
    f64 idle;        // the share of it in which every thread slept, spun or awaited an object
    b32 paced;       // pauses have shown a clock, so running alone proves nothing
    Trial *trials;
} Gains;

// The experiment's whole blocks. One that an interrupt left incomplete does not count.
static Block *gain_blocks(const Gains *gains, i32 experiment, i32 *count)
{
    const Ledger *ledger = gains->ranks->ledger;
    Block *blocks = BASE_NEW(gains->ranks->scratch, Block, LIMIT_RUNS);
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (run->kind == RUN_DOSED && run->experiment == experiment) {
            blocks[run->block].time_us[0] = ledger_counted_us(run);
        } else if (run->kind == RUN_BASELINE) {
            f64 *time_us = blocks[run->block].time_us;
            time_us[time_us[1] > 0 ? 2 : 1] = ledger_counted_us(run);
        }
    }
    *count = 0;
    for (i32 i = 0; i < LIMIT_RUNS; i++)
        if (blocks[i].time_us[0] > 0 && blocks[i].time_us[2] > 0) blocks[(*count)++] = blocks[i];
    return blocks;
}

// Reads the virtual speed-ups of an older causext. Looking cost a bonus slice nothing, so up to the
// whole disturbance may pass for a gain. A check run made the code twice as slow.
static void gain_read_blocks(const Gains *gains, i32 experiment, Trial *trial)
{
    const Ledger *ledger = gains->ranks->ledger;
    Arena *scratch = gains->ranks->scratch;
    Block *blocks = gain_blocks(gains, experiment, &trial->blocks);
    i32 count = trial->blocks;
    trial->sped_up = rank_unknown.gain;
    trial->cap = trial->p = trial->median = BASE_UNKNOWN;
    if (count < 2) return;
    f64 *values = BASE_NEW(scratch, f64, count), earned_us = 0, dose_us = 0, slices = 0,
        baseline_us = 0;
    for (i32 i = 0; i < count; i++) {
        values[i] = stats_block_gain(&blocks[i], 0);
        baseline_us += (blocks[i].time_us[1] + blocks[i].time_us[2]) / 2 / count;
    }
    f64 mean = stats_mean(values, count),
        spread = stats_student(count - 1) * base_root(stats_variance(values, count));
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++) {
        if (run->experiment != experiment) continue;
        if (run->kind == RUN_CHECK && run->dose_us) // a sleeper got less than it was due
            trial->cap = gains->fraction *
                         BASE_MAX((2 * trial->count.running < trial->count.active
                                       ? trial->tally.busy * baseline_us
                                       : (f64)run->earned_us) /
                                      (f64)run->dose_us,
                                  1) *
                         (BASE_MAX((f64)run->wall_us / baseline_us - 1, 0) + spread);
        if (run->kind != RUN_DOSED) continue;
        earned_us += (f64)run->earned_us;
        dose_us += (f64)run->dose_us;
        slices += (f64)run->bonus_slices - 2 * (f64)run->cut_slices;
    }
    f64 removed = gains->fraction * trial->tally.present,
        margin = spread / base_root(count) + gains->doubt * removed;
    trial->delivered = base_ratio(dose_us, earned_us);
    // Slices that mostly outlasted the code that they were for show nothing of the gain's top.
    trial->sped_up = (Interval){
        mean, mean - margin,
        slices < 0 ? 1 : mean + margin + removed * base_clamp(1 - trial->delivered, 0, 1)};
    trial->median = stats_median(scratch, values, 0, count);
    trial->p = stats_block_test(blocks, count, ledger->settings.permutations,
                                base_stream(ledger->settings.seed, 't', (u64)experiment));
}

// The measures of the runs that planted pauses in `experiment` or, with -1, that were only sampled.
// The recorder has a cost of its own, so runs with it and without are kept apart.
static Times gain_times(const Gains *gains, i64 experiment, b32 recorded)
{
    const Ledger *ledger = gains->ranks->ledger;
    Times times = {BASE_NEW(gains->ranks->scratch, f64, 2 * (i64)ledger->runs.count), 0};
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++) {
        b32 is_wanted = experiment < 0 ? run->kind == RUN_TRACED || run->kind == RUN_SURVEY
                                       : run->kind == RUN_PLANTED && run->experiment == experiment;
        if (!is_wanted || (run->events.count > 0) != recorded) continue;
        times.us[times.count] = unit_measure_us(gains->ranks->scratch, run, unit_measure(ledger));
        times.count += times.us[times.count] > 0;
    }
    return times;
}

// Half the 95 % interval of one run's length, as a share of it, pooled over each kind of run. With
// nothing to tell it by, it is a tenth.
static f64 gain_run_margin(const Gains *gains)
{
    const Ledger *ledger = gains->ranks->ledger;
    f64 square = 0, freedom = 0;
    for (i64 kind = -3; kind < 2 * ledger->experiments.count; kind++) {
        Times times = kind == -3 ? unit_times(gains->ranks->scratch, ledger, RUN_UNDISTURBED)
                                 : gain_times(gains, (kind + 2) / 2 - 1, (b32)(kind & 1));
        if (times.count < 2) continue;
        f64 mean = stats_mean(times.us, times.count);
        square += stats_variance(times.us, times.count) * (times.count - 1) / (mean * mean);
        freedom += times.count - 1;
    }
    return freedom > 0 ? stats_student(freedom) * base_root(square / freedom) : 0.1;
}

// The pauses of an experiment, for each unit of its runs' work: a whole run, or a call.
typedef struct {
    f64 count, thread_us, wall_us; // the last counts threads that were held together once
} Dose;

// Of the pauses in the covered stacks, or with null in any.
static Dose gain_dose(const Gains *gains, i32 experiment, const u8 *covered)
{
    const Ledger *ledger = gains->ranks->ledger;
    Dose dose = {0};
    f64 units = 0;
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++) {
        if (run->experiment != experiment || run->kind != RUN_PLANTED) continue;
        i64 calls = 0, until_us = 0;
        for (i32 i = 0; i < run->events.count; i++)
            calls += run->events.items[i].kind == EVENT_PROGRESS;
        if (unit_measure(ledger) && !calls) continue;
        units += (f64)BASE_MAX(calls, 1);
        for (const Pause *pause = run->pauses.items; pause < BASE_END(run->pauses); pause++) {
            if (covered && !covered[pause->stack]) continue;
            if (pause > run->pauses.items && pause[-1].thread == pause->thread) until_us = 0;
            dose.count++;
            dose.thread_us += (f64)pause->measured_us;
            dose.wall_us += (f64)BASE_MAX(
                pause->at_us + pause->measured_us - BASE_MAX(pause->at_us, until_us), 0);
            until_us = BASE_MAX(until_us, pause->at_us + pause->measured_us);
        }
    }
    return (Dose){base_ratio(dose.count, units), base_ratio(dose.thread_us, units),
                  base_ratio(dose.wall_us, units)};
}

// The time that a unit of work takes in the runs that were only sampled.
static f64 gain_unit_us(const Gains *gains)
{
    const Ledger *ledger = gains->ranks->ledger;
    Times times = unit_measures(gains->ranks->scratch, ledger, RUN_TRACED,
                                unit_measure(ledger) ? MEASURE_PER_CALL : MEASURE_RUN);
    if (!times.count) times = unit_times(gains->ranks->scratch, ledger, RUN_SURVEY);
    return stats_mean(times.us, times.count);
}

static Check gain_measure_check(const Gains *gains, i32 experiment)
{
    const Settings *settings = &gains->ranks->ledger->settings;
    Times planted = gain_times(gains, experiment, 1),
          plain = gain_times(gains, -1, planted.count > 0);
    if (!planted.count) planted = gain_times(gains, experiment, 0);
    if (!planted.count || !plain.count) return (Check){0};
    f64 plain_us = stats_mean(plain.us, plain.count);
    Check check = {.runs = planted.count,
                   .dose = gain_dose(gains, experiment, 0).wall_us / plain_us,
                   .cost = stats_mean(planted.us, planted.count) / plain_us - 1,
                   .predicted = BASE_UNKNOWN};
    check.margin =
        gains->run_margin *
        base_root((1 + check.cost) * (1 + check.cost) / planted.count + 1.0 / plain.count);
    base_copy(planted.us + planted.count, plain.us, plain.count * (i64)sizeof(f64));
    check.p = stats_split_test(gains->ranks->scratch, planted.us, planted.count,
                               planted.count + plain.count, settings->permutations,
                               base_stream(settings->seed, 't', (u64)experiment));
    return check;
}

// The last experiment that has run with `name` in it, and so the narrowest, or -1.
static i32 gain_find_trial(const Gains *gains, Span name)
{
    const Ledger *ledger = gains->ranks->ledger;
    for (i32 id = ledger->experiments.count - 1; id >= 0; id--) {
        const Experiment *experiment = &ledger->experiments.items[id];
        if (gains->trials[id].blocks >= 2 && base_equal(experiment->name, name)) return id;
        for (i32 i = 0; i < experiment->members.count && gains->trials[id].check.runs; i++)
            if (base_equal(experiment->members.items[i], name)) return id;
    }
    return -1;
}

// Removing a fraction x of some code's time gains at most x times the time that it is present, and
// at least x times that for which it is alone, unless a clock takes the saving up. Run time is
// convex in the code's length, so the gain is also at most x times what slowing it costs, slope for
// slope. `covered` is needed only for code that `experiment` has paused.
static Evidence gain_evidence(const Gains *gains, const Tally *tally, i32 experiment,
                              const u8 *covered)
{
    const Trial *trial = experiment < 0 ? 0 : &gains->trials[experiment];
    f64 x = gains->fraction;
    Evidence evidence = {.replayed = rank_unknown.gain,
                         .sped_up = trial ? trial->sped_up : rank_unknown.gain,
                         .cap = trial ? trial->cap : BASE_UNKNOWN,
                         .power = BASE_UNKNOWN,
                         .most = gains->most,
                         .removed = x * tally->present,
                         .robust = trial ? trial->median : BASE_UNKNOWN,
                         .p = trial ? trial->p : BASE_UNKNOWN,
                         .run_us = gains->ranks->typical_us,
                         .experiment = experiment};
    b32 is_free =
        gains->idle < GAIN_IDLE || 2 * tally->waiting > tally->present; // or is the wait itself
    f64 slowing = trial && trial->check.runs
                      ? base_ratio(gain_dose(gains, experiment, covered).thread_us,
                                   tally->busy * gain_unit_us(gains))
                      : 0;
    if (slowing > 0) {
        const Check *check = &trial->check;
        // A thread that is held on crowded cores only lends its own to another.
        evidence.cap = x * ((BASE_MAX(check->cost, 0) + check->margin) / slowing + tally->crowded);
        evidence.p = check->p;
        if (base_known(check->predicted)) evidence.power = x * check->limit / slowing;
        is_free |=
            check->cost - check->margin > check->dose - BASE_MIN(check->dose, gains->idle) / 2;
    }
    f64 alone = is_free && !gains->paced ? tally->alone : 0, gap = tally->present - alone;
    f64 misplaced = gains->doubt * (tally->present - tally->solo);
    evidence.bounds = (Interval){
        x * base_clamp(tally->shared, alone, tally->present),
        x * (alone - misplaced - tally->margin * base_root(base_ratio(alone, tally->present))),
        x * (tally->present + misplaced + tally->margin)};
    if (tally->present > 0 &&
        tally->shared == 0) // it only spins, which at most keeps a core from others
        evidence.bounds.high = x * tally->crowded;
    if (gains->most > x) // a latency is shorter than the time that it is a share of
        evidence.bounds.high *=
            BASE_MAX(1, base_ratio(gain_unit_us(gains), gains->ranks->typical_us));
    evidence.bounds_meet = x * gap <= VERDICT_POINT || gap <= tally->margin;
    return evidence;
}

// The active samples of each row that an experiment covers.
static i64 *gain_overlap(const Ranks *ranks, const Level *level, const Experiment *experiment)
{
    const u8 *covered = rank_cover(ranks, experiment);
    i64 *overlap = BASE_NEW(ranks->scratch, i64, level->rows.count);
    for (i32 stack = 0; stack < ranks->ledger->stacks.count; stack++)
        if (covered[stack]) overlap[level->of_stack[stack]] += ranks->by_stack[stack].active;
    return overlap;
}

// Lines and instructions share out their routine's gain, by the `weights` of their stacks.
static void gain_share_out(const Gains *gains, Level *level, const f64 *weights)
{
    const Ranks *ranks = gains->ranks;
    const Level *routines = &ranks->levels[LEVEL_ROUTINE];
    f64 *parts = BASE_NEW(ranks->scratch, f64, level->rows.count);
    f64 *wholes = BASE_NEW(ranks->scratch, f64, routines->rows.count);
    for (i32 stack = 0; stack < ranks->ledger->stacks.count; stack++) {
        if (level->of_stack[stack] < 0) continue;
        parts[level->of_stack[stack]] += weights[stack];
        wholes[routines->of_stack[stack]] += weights[stack];
    }
    for (i32 i = 0; i < level->rows.count; i++) {
        Row *row = &level->rows.items[i];
        i32 owner = routines->of_stack[row->stack];
        const Row *routine = &routines->rows.items[owner];
        row->effect = routine->effect;
        if (base_equal(row->name, routine->name)) continue;
        f64 share = wholes[owner] > 0
                        ? BASE_MIN(parts[i] / wholes[owner], 1)
                        : base_ratio((f64)row->count.samples, (f64)routine->count.samples);
        f64 margin = tally_counting_margin(share, (f64)routine->count.samples);
        Interval gain = routine->effect.gain;
        row->effect =
            verdict_decide(&(Evidence){{gain.value * share, gain.low * (share - margin),
                                        gain.high * BASE_MIN(share + margin, 1)},
                                       rank_unknown.gain,
                                       rank_unknown.gain,
                                       BASE_UNKNOWN,
                                       BASE_UNKNOWN,
                                       0,
                                       gains->most,
                                       gains->fraction * ranks->tallies[owner].present * share,
                                       BASE_UNKNOWN,
                                       BASE_UNKNOWN,
                                       ranks->typical_us,
                                       .is_share = 1,
                                       .experiment = routine->effect.experiment});
    }
}

// Gives an experiment's result to the row that it equals, but for a sample in fifty: a function's
// calls into Windows have rows of their own.
static b32 gain_assign(Level *level, const i64 *overlap, const Trial *trial)
{
    for (i32 i = 0; i < level->rows.count; i++) {
        Row *row = &level->rows.items[i];
        if (!overlap[i] || 50 * overlap[i] < 49 * BASE_MAX(row->count.active, trial->count.active))
            continue;
        row->effect = trial->effect;
        return 1;
    }
    return 0;
}

// Gives each --focus its row: the function that it equals, or else a new one under its own name.
static void gain_place_focuses(Gains *gains, i32 id)
{
    Ranks *ranks = gains->ranks;
    Level *level = &ranks->levels[id];
    for (i32 e = 0; e < ranks->ledger->experiments.count; e++) {
        const Experiment *experiment = &ranks->ledger->experiments.items[e];
        const Trial *trial = &gains->trials[e];
        if (experiment->kind != EXPERIMENT_FOCUS) continue;
        i64 mark = ranks->scratch->used;
        b32 placed = !column_is_call_tree(experiment->name) &&
                     gain_assign(level, gain_overlap(ranks, level, experiment), trial);
        ranks->scratch->used = mark;
        if (placed || id < LEVEL_FUNCTION) continue;
        if (id == LEVEL_ROUTINE) ranks->tallies[level->rows.count] = trial->tally;
        level->rows.items[level->rows.count++] =
            (Row){experiment->name, -1, trial->count, trial->effect};
    }
}

// Carries the routines' gains to the other levels. Null `weights` share them out by samples.
static void gain_spread(Gains *gains, const f64 *weights)
{
    Ranks *ranks = gains->ranks;
    f64 *active = BASE_NEW(ranks->scratch, f64, ranks->ledger->stacks.count);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++)
        active[i] = (f64)ranks->by_stack[i].active;
    gain_place_focuses(gains, LEVEL_ROUTINE);
    for (i32 id = LEVEL_LOCATION; id <= LEVEL_FUNCTION; id++) {
        gain_share_out(gains, &ranks->levels[id], weights ? weights : active);
        gain_place_focuses(gains, id);
    }
}

// With no undisturbed run to tell, looking may have cost all the time that it took.
static f64 gain_look_share(const Ledger *ledger)
{
    f64 look_us = 0, wall_us = 0;
    for (i32 r = 0; r < ledger->runs.count; r++) {
        if (!ledger->runs.items[r].looks.count) continue;
        look_us += (f64)ledger->runs.items[r].look_us;
        wall_us += (f64)ledger->runs.items[r].wall_us;
    }
    return base_ratio(look_us, wall_us);
}

// The share of the run in which the program's own code waited, and no thread worked, read or wrote.
static f64 gain_find_idle(const Ranks *ranks)
{
    const Ledger *ledger = ranks->ledger;
    u8 *works = BASE_NEW(ranks->scratch, u8, ledger->stacks.count);
    u8 *waits = BASE_NEW(ranks->scratch, u8, ledger->stacks.count);
    for (i32 i = 0; i < ledger->stacks.count; i++) {
        works[i] =
            (2 * ranks->by_stack[i].running > ranks->by_stack[i].samples &&
             !ledger_address(ledger, i)->spin) ||
            base_path_ends(ledger_innermost(ledger, ledger_address(ledger, i))->function, "File");
        waits[i] = works[i] || ledger->stacks.items[i].owner >= 0;
    }
    return rank_tally(ranks, waits).present - rank_tally(ranks, works).present;
}

static void gain_run_trials(Gains *gains)
{
    Ranks *ranks = gains->ranks;
    const Ledger *ledger = ranks->ledger;
    gains->run_margin = gain_run_margin(gains);
    gains->idle = gain_find_idle(ranks);
    gains->paced = unit_measure(ledger) != MEASURE_RUN; // nothing says that a window's rate is free
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        i64 mark = ranks->scratch->used;
        Trial *trial = &gains->trials[id];
        const u8 *covered = rank_cover(ranks, &ledger->experiments.items[id]);
        trial->count = rank_count_covered(ranks, covered);
        trial->tally = rank_tally(ranks, covered);
        trial->check = gain_measure_check(gains, id);
        gain_read_blocks(gains, id, trial);
        Evidence evidence = gain_evidence(gains, &trial->tally, id, covered);
        f64 top = base_known(evidence.cap) ? evidence.cap : 1;
        if (trial->blocks >= 2) top = BASE_MIN(top, trial->sped_up.high);
        gains->paced |= top < BASE_MAX(evidence.bounds.low, trial->sped_up.low) - VERDICT_POINT;
        ranks->scratch->used = mark;
    }
}

// Measures noise and disturbance for any method. For the speed-up method, it also reads the
// experiments.
static Gains gain_estimate(Ranks *ranks)
{
    static const i64 sampled_kinds[] = {RUN_BASELINE, RUN_TRACED, RUN_SURVEY, RUN_SAMPLED};
    const Ledger *ledger = ranks->ledger;
    Arena *scratch = ranks->scratch;
    Gains gains = {.ranks = ranks,
                   .fraction = (f64)ledger->settings.speedup_percent / 100,
                   .disturbance = BASE_UNKNOWN,
                   .noise = BASE_UNKNOWN,
                   .trials = BASE_NEW(ranks->arena, Trial, ledger->experiments.count)};
    gains.most = unit_measure(ledger) == MEASURE_LATENCY ? 1 : gains.fraction;
    Times times = {0};
    for (i32 i = 0; i < BASE_COUNT(sampled_kinds) && !times.count; i++)
        times = unit_times(scratch, ledger, sampled_kinds[i]);
    f64 sampled_us = stats_median(scratch, times.us, 0, times.count);
    f64 undisturbed_us = unit_median_us(scratch, ledger, RUN_UNDISTURBED);
    if (times.count && undisturbed_us > 0) gains.disturbance = sampled_us / undisturbed_us - 1;
    gains.doubt = BASE_MIN(
        base_known(gains.disturbance) ? base_abs(gains.disturbance) : gain_look_share(ledger), 1);
    if (times.count < 2) times = unit_times(scratch, ledger, RUN_UNDISTURBED);
    if (times.count >= 2)
        gains.noise =
            base_root(stats_variance(times.us, times.count)) / stats_mean(times.us, times.count);
    if (unit_has_gains(ledger)) gain_run_trials(&gains);
    return gains;
}

// >>cause What ended each wait of a recorded run.

#define CAUSE_QUANTUM_NS 20000000 // a thread that has been woken gets a core within this
#define CAUSE_MOST_LOOKED 64      // events searched for one that fits

// The signals on one object or, for a pipe or socket, its writes or its reads.
typedef struct {
    i32 first, count;      // in `signals`
    b32 awaited;           // some thread waits for it under the same handle
    i32 peer, lead, votes; // the channel that seems to feed it, by Boyer and Moore's majority vote
    i32 cursor;            // signals that have been used up
    i64 left;              // tokens or bytes that remain of those
    i64 initial;           // the tokens that it must have started with
} Channel;

typedef struct {
    const Run *run;
    const Event *events;
    i32 *channel_of; // by event, or -1
    BASE_LIST(Channel) channels;
    i32 *signals;
    i64 *tokens;  // for each of `signals`, all that its channel was given up to it
    i32 *orphans; // wakes for which nobody waits under the same handle
    i32 orphan_count;
    i32 *exits, *quits; // by thread: 1 + its exit, and that of the process that it began
    i32 *alerts;        // by thread: 1 + the channel of its alerts
    i32 *receivers;     // by thread: 1 + the site of its last receive
    i32 *causes;        // by event, or -1
    u8 *guessed;        // by event: its cause was found by its time alone
} Causes;

static b32 cause_is_read(i32 kind) { return kind == EVENT_READ || kind == EVENT_RECEIVE; }

static b32 cause_is_write(i32 kind) { return kind == EVENT_WRITE || kind == EVENT_SEND; }

static b32 cause_is_signal(i32 kind)
{
    return cause_is_read(kind) || (kind >= EVENT_UNLOCK && kind <= EVENT_SPAWN);
}

static i32 cause_channel(Arena *scratch, Causes *work, Map *known, const Event *event)
{
    b32 by_thread = event->kind == EVENT_ALERT || event->kind == EVENT_ALERTED;
    if (!by_thread && event->object < 0) return -1;
    i64 name = !by_thread                   ? event->object
               : event->kind == EVENT_ALERT ? event->value
                                            : event->thread;
    i32 side = by_thread ? 1 : cause_is_read(event->kind) ? 2 : cause_is_write(event->kind) ? 3 : 0;
    i32 id = base_lookup(scratch, known, base_pair(side, name), work->channels.count);
    if (id == work->channels.count) *BASE_PUSH(scratch, work->channels) = (Channel){.peer = -1};
    return id;
}

static void cause_index(Arena *scratch, Causes *work)
{
    Map known = {0};
    i32 count = work->run->events.count, total = 0;
    for (i32 i = 0; i < count; i++) {
        const Event *event = &work->events[i];
        i32 id = work->channel_of[i] = cause_channel(scratch, work, &known, event);
        if (event->kind == EVENT_ALERT) work->alerts[event->value] = id + 1;
        if (event->kind == EVENT_RECEIVE) work->receivers[event->thread] = event->stack + 1;
        if (event->kind == EVENT_EXIT) work->exits[event->thread] = i + 1;
        if (event->kind == EVENT_QUIT) work->quits[event->value] = i + 1;
        if (id < 0) continue;
        work->channels.items[id].count += cause_is_signal(event->kind);
        work->channels.items[id].awaited |= !cause_is_signal(event->kind);
    }
    for (i32 id = 0; id < work->channels.count; id++) {
        Channel *channel = &work->channels.items[id];
        channel->first = total;
        total += channel->count;
        channel->count = 0;
    }
    work->signals = BASE_NEW(scratch, i32, total);
    work->tokens = BASE_NEW(scratch, i64, total);
    for (i32 i = 0; i < count; i++) {
        i32 kind = work->events[i].kind;
        if (kind == EVENT_EXIT || kind == EVENT_QUIT) work->orphans[work->orphan_count++] = i;
        if (work->channel_of[i] < 0 || !cause_is_signal(kind)) continue;
        Channel *channel = &work->channels.items[work->channel_of[i]];
        i32 at = channel->first + channel->count++;
        work->signals[at] = i;
        work->tokens[at] = (at > channel->first ? work->tokens[at - 1] : 0) +
                           (kind == EVENT_POST ? BASE_MAX(work->events[i].value, 1) : 0);
        if (cause_is_read(kind) || cause_is_write(kind) ||
            (!channel->awaited &&
             (kind == EVENT_SET || kind == EVENT_POST || kind == EVENT_RELEASE)))
            work->orphans[work->orphan_count++] = i;
    }
}

// How many of the listed events have begun by `time_ns`.
static i32 cause_count_by(const Causes *work, const i32 *list, i32 count, i64 time_ns)
{
    i32 low = 0;
    while (low < count) {
        i32 middle = (low + count) / 2;
        if (work->events[list[middle]].at_ns <= time_ns) low = middle + 1;
        else count = middle;
    }
    return low;
}

static i32 cause_signals_by(const Causes *work, const Channel *channel, i64 time_ns)
{
    return cause_count_by(work, work->signals + channel->first, channel->count, time_ns);
}

// The channel's last signal by `time_ns`, or -1.
static i32 cause_last_by(const Causes *work, const Channel *channel, i64 time_ns)
{
    i32 count = cause_signals_by(work, channel, time_ns);
    return count ? work->signals[channel->first + count - 1] : -1;
}

// The first signal during the wait, or else the last before it, or -1.
static i32 cause_nearest(const Causes *work, const Channel *channel, const Event *wait)
{
    i32 before = cause_signals_by(work, channel, wait->at_ns);
    if (before < cause_signals_by(work, channel, wait->end_ns))
        return work->signals[channel->first + before];
    return before ? work->signals[channel->first + before - 1] : -1;
}

static b32 cause_blocked(const Run *run, const Event *event)
{
    return event->end_ns - event->at_ns > run->blocked_ns;
}

static b32 cause_can_end(i32 wait, i32 wake)
{
    if (cause_is_write(wait)) return wake == (wait == EVENT_WRITE ? EVENT_READ : EVENT_RECEIVE);
    if (cause_is_read(wait)) return cause_is_write(wake) || wake == EVENT_QUIT;
    return wait != EVENT_ALERTED && wait != EVENT_LOCK && !cause_is_read(wake);
}

// The last wake that nobody else claims, just before the wait returned, or -1. Threads that receive
// at one site serve clients, and not each other.
static i32 cause_guess(const Causes *work, const Event *wait)
{
    i32 at = cause_count_by(work, work->orphans, work->orphan_count, wait->end_ns);
    for (i32 looked = 0; at > 0 && looked < CAUSE_MOST_LOOKED; looked++) {
        const Event *wake = &work->events[work->orphans[--at]];
        if (wake->at_ns <= wait->at_ns || wait->end_ns - wake->at_ns > CAUSE_QUANTUM_NS) break;
        if (wake->thread != wait->thread && cause_can_end(wait->kind, wake->kind) &&
            (wait->kind != EVENT_RECEIVE || work->receivers[wake->thread] != wait->stack + 1))
            return work->orphans[at];
    }
    return -1;
}

static void cause_vote(Channel *channel, i32 peer)
{
    if (!channel->lead) channel->peer = peer;
    channel->lead += channel->peer == peer ? 1 : -1;
    channel->votes++;
}

// Learns which handles are two ends of one thing, and how many tokens each semaphore began with.
static void cause_survey(Causes *work, i32 id)
{
    const Event *wait = &work->events[id];
    Channel *channel = &work->channels.items[work->channel_of[id]];
    b32 is_stream = cause_is_read(wait->kind) || cause_is_write(wait->kind);
    i32 count = is_stream ? 0 : cause_signals_by(work, channel, wait->end_ns);
    if (!is_stream && channel->count &&
        work->events[work->signals[channel->first + BASE_MAX(count - 1, 0)]].kind == EVENT_POST) {
        i64 given = count ? work->tokens[channel->first + count - 1] : 0;
        channel->left++;
        channel->initial = BASE_MAX(channel->initial, channel->left - given);
    }
    i32 wake = count || (cause_is_write(wait->kind) && !cause_blocked(work->run, wait))
                   ? -1
                   : cause_guess(work, wait);
    if (wake < 0 || work->channel_of[wake] < 0) return;
    if (cause_is_write(wait->kind))
        cause_vote(&work->channels.items[work->channel_of[wake]], work->channel_of[id]);
    else cause_vote(channel, work->channel_of[wake]);
}

// The write that held the last byte of a read. One that blocked had found the stream empty.
static i32 cause_of_read(const Causes *work, Channel *reads, const Event *read)
{
    const Channel *writes = &work->channels.items[reads->peer];
    const i32 *signals = work->signals + writes->first;
    i32 before = cause_signals_by(work, writes, read->at_ns),
        by_end = cause_signals_by(work, writes, read->end_ns);
    if (before < by_end && reads->cursor <= before &&
        (cause_blocked(work->run, read) || read->value < 0)) {
        reads->cursor = before;
        reads->left = 0;
    }
    for (; reads->left < BASE_MAX(read->value, 1) && reads->cursor < by_end; reads->cursor++)
        reads->left += BASE_MAX(work->events[signals[reads->cursor]].value, 1);
    reads->left = read->value < 0 ? 0 : BASE_MAX(reads->left - read->value, 0);
    return reads->cursor && reads->cursor <= by_end ? signals[reads->cursor - 1] : -1;
}

// Tokens are taken in the order in which they were given, by whichever waiter. Failing that, a port
// wakes its latest waiter first, so one that has slept through several was woken by the last.
static i32 cause_of_take(const Causes *work, Channel *channel, const Event *wait)
{
    i64 token = ++channel->left - channel->initial;
    while (channel->cursor < channel->count - 1 &&
           work->tokens[channel->first + channel->cursor] < token)
        channel->cursor++;
    i32 post = token > 0 ? work->signals[channel->first + channel->cursor] : -1;
    b32 fits = post >= 0 && work->events[post].at_ns <= wait->end_ns;
    if (fits && (work->events[post].at_ns > wait->at_ns || !cause_blocked(work->run, wait)))
        return post;
    return post < 0 && !cause_blocked(work->run, wait) ? -1
                                                       : cause_last_by(work, channel, wait->end_ns);
}

static i32 cause_by_object(const Causes *work, Channel *channel, const Event *wait)
{
    if (cause_is_read(wait->kind))
        return channel->lead > 0 && wait->value ? cause_of_read(work, channel, wait) : -1;
    if (cause_is_write(wait->kind)) return -1;
    i32 last = cause_last_by(work, channel, wait->end_ns);
    if (wait->kind == EVENT_LOCK && work->alerts[wait->thread] &&
        (last < 0 || work->events[last].at_ns < wait->at_ns)) {
        // ntdll lets go of some locks without its own export, but still has to wake the waiter.
        i32 alert = cause_last_by(work, &work->channels.items[work->alerts[wait->thread] - 1],
                                  wait->end_ns);
        if (alert >= 0 && work->events[alert].at_ns > wait->at_ns) return alert;
    }
    i32 kind = last >= 0        ? work->events[last].kind
               : channel->count ? work->events[work->signals[channel->first]].kind
                                : -1;
    if (kind == EVENT_POST) return cause_of_take(work, channel, wait);
    if (last < 0) // a lead of half the votes is a majority of three in four
        return 2 * channel->lead > channel->votes && !cause_blocked(work->run, wait)
                   ? cause_nearest(work, &work->channels.items[channel->peer], wait)
                   : -1;
    if (kind == EVENT_CREATE) return work->exits[work->events[last].value] - 1;
    if (kind == EVENT_SPAWN) return work->quits[work->events[last].value] - 1;
    return kind == EVENT_SET || kind == EVENT_ALERT ? cause_nearest(work, channel, wait) : last;
}

static void cause_match(Causes *work, i32 id)
{
    const Event *wait = &work->events[id];
    i32 cause = cause_by_object(work, &work->channels.items[work->channel_of[id]], wait);
    const Event *wake = cause < 0 ? 0 : &work->events[cause];
    b32 stale = wake && wake->kind != EVENT_TIMER && wait->kind != EVENT_ALSO &&
                wake->at_ns <= wait->at_ns && wait->end_ns - wait->at_ns > CAUSE_QUANTUM_NS;
    if (wake && (wake->at_ns > wait->end_ns || stale)) cause = -1;
    if (cause < 0 && (!cause_is_write(wait->kind) || cause_blocked(work->run, wait))) {
        cause = cause_guess(work, wait);
        work->guessed[id] = cause >= 0;
    }
    work->causes[id] = cause;
}

// For how long before `time_ns` the wait could have had a cause like the one that it was given.
static i64 cause_lead_ns(const Causes *work, i32 id, i64 time_ns)
{
    Event wait = work->events[id];
    wait.at_ns = -1;
    wait.end_ns = time_ns;
    i32 cause = work->guessed[id]
                    ? cause_guess(work, &wait)
                    : cause_last_by(work, &work->channels.items[work->channel_of[work->causes[id]]],
                                    time_ns);
    return cause < 0 ? BASE_FOREVER / 4 : time_ns - work->events[cause].at_ns;
}

// A busy program always has some send just before a client's request arrives. So causes that rest
// on times alone stand only at a site whose waits mostly end sooner after one than chance would
// have it, which the middle of each wait shows.
static void cause_drop_coincidences(Arena *scratch, Causes *work, const i32 *waits, i32 count)
{
    Map votes = {0};
    for (i32 drops = 0; drops < 2; drops++) {
        for (const i32 *id = waits; id < waits + count; id++) {
            const Event *wait = &work->events[*id];
            i32 cause = work->causes[*id];
            if (cause >= 0 && !work->guessed[*id] && !cause_is_read(wait->kind)) continue;
            i32 *vote = base_slot(scratch, &votes, (u64)wait->stack, 0);
            if (drops && *vote < 0) work->causes[*id] = -1;
            if (drops) work->guessed[*id] = work->causes[*id] >= 0;
            if (drops || !cause_blocked(work->run, wait) ||
                (cause < 0 && cause_is_write(wait->kind)))
                continue;
            b32 is_prompt =
                cause >= 0 && cause_lead_ns(work, *id, wait->end_ns) <
                                  cause_lead_ns(work, *id, (wait->at_ns + wait->end_ns) / 2) / 2;
            *vote += is_prompt ? 1 : -1;
        }
    }
}

// A wait for a timer has the event that set the timer as its cause.
static Causes cause_find(Arena *scratch, const Run *run)
{
    i32 count = run->events.count;
    Causes work = {.run = run, .events = run->events.items};
    work.channel_of = BASE_NEW(scratch, i32, count);
    work.orphans = BASE_NEW(scratch, i32, count);
    work.causes = BASE_NEW(scratch, i32, count);
    work.guessed = BASE_NEW(scratch, u8, count);
    work.alerts = BASE_NEW(scratch, i32, run->threads.count);
    work.receivers = BASE_NEW(scratch, i32, run->threads.count);
    work.exits = BASE_NEW(scratch, i32, run->threads.count);
    work.quits = BASE_NEW(scratch, i32, run->threads.count);
    cause_index(scratch, &work);
    i32 *waits = BASE_NEW(scratch, i32, count), wait_count = 0;
    f64 *ends = BASE_NEW(scratch, f64, count);
    for (i32 i = 0; i < count; i++) {
        const Event *event = &work.events[i];
        work.causes[i] = -1;
        if (work.channel_of[i] < 0 || event->result ||
            !(ledger_is_wait(event->kind) || cause_is_write(event->kind)))
            continue;
        ends[wait_count] = -(f64)event->end_ns;
        waits[wait_count++] = i;
    }
    const i32 *order = base_order(scratch, ends, wait_count);
    for (i32 i = 0; i < wait_count; i++) cause_survey(&work, waits[order[i]]);
    for (i32 id = 0; id < work.channels.count; id++) work.channels.items[id].left = 0;
    for (i32 i = 0; i < wait_count; i++) cause_match(&work, waits[order[i]]);
    cause_drop_coincidences(scratch, &work, waits, wait_count);
    return work;
}

// >>graph The facts of a recorded run: the work before each event, and what the event then waited
// for. A graph is built once and never changed.

enum {
    STEP_NONE,  // a sample that fell inside a call; it is in no thread's list
    STEP_GO,    // goes straight on
    STEP_HELD,  // by causext
    STEP_WAIT,  // for `cause`
    STEP_DELAY, // for something outside, or for a timeout that `cause` would have cut short
    STEP_TIMER, // for the periodic or absolute timer that `timer` set
    STEP_LOCK,  // for any `cause`, and then for the lock
    STEP_UNLOCK,
    STEP_END // the thread's last wait, which never ended
};

// A thread works, arrives at the step, waits, leaves, and finishes the call. Steps are numbered
// like the run's events, and wait only for arrivals. Any index may be -1, for none.
typedef struct {
    i64 at_ns, leave_ns, end_ns;
    i32 previous, next, cause, lock, timer;
    i32 waker; // the cause, if the thread had to wait for it
    u8 action;
    u8 is_timed; // only its time says that this was the cause
} Step;

typedef struct {
    i32 first, last, starter; // steps, or -1
    i64 start_ns;
} Strand;

typedef struct {
    const Run *run;
    const Event *events;
    Step *steps;
    Strand *strands; // by thread
    i32 count, lock_count;
    f64 *handoffs_ns; // two a lock: from a release to the next hold while threads queue; by one of
                      // them
    i32 final;        // the step at which the run ends, or -1
    i32 measure;
    Units units;
    f64 measured_ns; // the run's length, its time per call or its latency, as recorded
} Graph;

static const Strand *graph_strands_end(const Graph *graph)
{
    return graph->strands + graph->run->threads.count;
}

static i64 graph_work_start_ns(const Graph *graph, i32 id)
{
    i32 previous = graph->steps[id].previous;
    return previous < 0 ? graph->strands[graph->events[id].thread].start_ns
                        : graph->steps[previous].end_ns;
}

// The stack at which the step found its thread, or -1 if it is no sample.
static i32 graph_sample(const Graph *graph, i32 id)
{
    return id >= 0 && ledger_is_hold(graph->events[id].kind) ? graph->events[id].stack : -1;
}

// Decides what the step does, and when it was free to leave.
static void graph_time_step(Graph *graph, const Causes *causes, i32 id)
{
    const Event *event = &graph->events[id];
    Step *step = &graph->steps[id];
    i32 cause = causes->causes[id];
    b32 timer = cause >= 0 && graph->events[cause].kind == EVENT_TIMER;
    b32 waits = ledger_is_wait(event->kind) && event->kind != EVENT_ALSO;
    step->action = ledger_is_hold(event->kind)             ? STEP_HELD
                   : cause >= 0 && !timer                  ? STEP_WAIT
                   : waits && event->result == RESULT_OPEN ? STEP_END
                   : timer && graph->events[cause].value   ? STEP_TIMER
                   : waits && (cause_blocked(graph->run, event) || event->kind == EVENT_SLEEP)
                       ? STEP_DELAY
                       : STEP_GO;
    step->leave_ns = step->action == STEP_GO ? step->at_ns : step->end_ns;
    if (step->action == STEP_TIMER) step->timer = cause;
    if (step->action == STEP_WAIT) {
        step->cause = cause;
        step->is_timed = causes->guessed[id];
        step->leave_ns = BASE_MIN(BASE_MAX(graph->events[cause].at_ns, step->at_ns), step->end_ns);
        if (step->leave_ns > step->at_ns) step->waker = cause;
    }
    if (event->kind == EVENT_ALSO) step->end_ns = step->leave_ns;
}

static void graph_link(Graph *graph, const Causes *causes, i32 id)
{
    const Event *event = &graph->events[id];
    Strand *strand = &graph->strands[event->thread];
    Step *step = &graph->steps[id], *last = strand->last < 0 ? 0 : &graph->steps[strand->last];
    *step = (Step){event->at_ns, event->at_ns, event->at_ns, strand->last, -1, -1,
                   -1,           -1,           -1,           STEP_NONE,    0};
    if (ledger_is_hold(event->kind)) {
        if (last && last->end_ns > event->at_ns && last->action != STEP_HELD) return;
        step->at_ns -= BASE_MIN(BASE_MAX(event->value, 0), event->at_ns);
    }
    if (last && last->action == STEP_HELD && last->end_ns > step->at_ns)
        last->leave_ns = last->end_ns = BASE_MAX(step->at_ns, last->at_ns);
    if (last) step->at_ns = BASE_MAX(step->at_ns, last->end_ns);
    step->end_ns = BASE_MAX(event->end_ns, step->at_ns);
    graph_time_step(graph, causes, id);
    if (last) last->next = id;
    else strand->first = id;
    strand->last = id;
}

static b32 graph_is_wake(i32 kind)
{
    return kind == EVENT_SET || kind == EVENT_POST || kind == EVENT_RELEASE ||
           kind == EVENT_ALERT || kind == EVENT_RESUME;
}

// A thread starts when it is created or, if it was created suspended, resumed.
static void graph_start_threads(Graph *graph, const Causes *causes)
{
    for (i32 id = 0; id < graph->count; id++) {
        const Event *event = &graph->events[id];
        i32 creation = event->kind == EVENT_CREATE ? id : -1;
        if (event->kind == EVENT_RESUME && causes->channel_of[id] >= 0)
            creation = cause_last_by(causes, &causes->channels.items[causes->channel_of[id]],
                                     event->at_ns);
        if (creation < 0 || graph->events[creation].kind != EVENT_CREATE) continue;
        Strand *strand = &graph->strands[graph->events[creation].value];
        if (strand->first > id &&
            (creation == id ||
             (graph->events[creation].result == RESULT_OPEN && strand->starter == creation)))
            strand->starter = id;
    }
    for (Strand *strand = graph->strands; strand < graph->strands + graph->run->threads.count;
         strand++) {
        if (strand->first < 0) continue;
        strand->start_ns = graph->steps[strand->first].at_ns;
        if (strand->starter >= 0)
            strand->start_ns = BASE_MIN(strand->start_ns, graph->steps[strand->starter].at_ns);
    }
}

// Some threads have no creation: the kernel makes a pool's, and a window finds others waiting. If
// such a thread first waits for another, it was there all along. Otherwise it starts with the last
// wake.
static void graph_start_strangers(Graph *graph, b32 is_window)
{
    for (Strand *strand = graph->strands + !is_window; strand < graph_strands_end(graph);
         strand++) {
        if (strand->first < 0 || strand->starter >= 0 ||
            (is_window && strand->start_ns < CAUSE_QUANTUM_NS))
            continue;
        const Step *first = &graph->steps[strand->first];
        if (first->action == STEP_WAIT && first->waker < 0) strand->starter = first->cause;
        for (i32 id = strand->first - 1; id >= 0 && strand->starter < 0; id--)
            if (graph->steps[id].action &&
                (graph_is_wake(graph->events[id].kind) ||
                 strand->start_ns - graph->steps[id].at_ns > CAUSE_QUANTUM_NS))
                strand->starter = id;
        if (strand->starter >= 0)
            strand->start_ns = BASE_MIN(graph->steps[strand->starter].at_ns, strand->start_ns);
    }
}

static b32 graph_is_release(i32 kind) { return kind == EVENT_UNLOCK || kind == EVENT_RELEASE; }

// Pairs each release with its thread's acquisition. A lock must not keep its recorded order, so a
// hold that is whole loses its cause, unless the hold before it was not whole or waited for
// another thread. Returns each release's acquisition, plus 1.
static i32 *graph_pair_holds(Arena *scratch, Graph *graph, const Causes *causes, Map *locks)
{
    Map open = {0};
    i32 *acquired = BASE_NEW(scratch, i32, graph->count),
        *blocked = BASE_NEW(scratch, i32, graph->run->threads.count);
    u8 *clean = BASE_NEW(scratch, u8, graph->count);
    for (i32 id = 0; id < graph->count; id++) {
        const Event *event = &graph->events[id];
        i32 channel = causes->channel_of[id];
        if (event->kind != EVENT_LOCK && graph->steps[id].waker >= 0) blocked[event->thread] = id;
        b32 acquires = (event->kind == EVENT_LOCK || event->kind == EVENT_WAIT) && !event->result;
        if (channel < 0 || !(acquires || graph_is_release(event->kind))) continue;
        i32 *slot = base_slot(scratch, &open, base_pair(event->thread, channel), -1), start = *slot;
        *slot = acquires ? id : -1;
        if (acquires || start < 0) continue;
        Step *step = &graph->steps[start];
        i32 before = cause_last_by(causes, &causes->channels.items[channel], event->at_ns - 1);
        b32 shared = graph->events[start].kind == EVENT_LOCK && graph->events[start].value;
        if (!shared && before >= 0 && graph->events[before].at_ns > step->end_ns) continue;
        acquired[id] = start + 1;
        clean[id] = blocked[event->thread] <= start;
        step->action = STEP_LOCK;
        graph->steps[id].action = STEP_UNLOCK;
        step->lock = graph->steps[id].lock =
            base_lookup(scratch, locks, (u64)channel, locks->count);
        if (step->waker < 0 || clean[step->waker]) step->cause = -1;
        if (step->waker >= 0 && step->cause < 0) step->leave_ns = step->end_ns;
    }
    return acquired;
}

static void graph_find_locks(Arena *arena, Arena *scratch, Graph *graph, const Causes *causes)
{
    Map locks = {0};
    const i32 *acquired = graph_pair_holds(scratch, graph, causes, &locks);
    graph->lock_count = locks.count;
    graph->handoffs_ns = BASE_NEW(arena, f64, 2 * (i64)locks.count);
    f64 *handoffs = BASE_NEW(scratch, f64, 2 * (i64)locks.count);
    i64 *queued_ns = BASE_NEW(scratch, i64, locks.count); // since when some later holder has waited
    for (i32 id = graph->count - 1; id >= 0; id--) {
        if (!acquired[id]) continue;
        const Step *step = &graph->steps[acquired[id] - 1];
        i32 before =
            cause_last_by(causes, &causes->channels.items[causes->channel_of[id]], step->end_ns);
        i64 *since_ns = &queued_ns[step->lock];
        *since_ns = *since_ns ? BASE_MIN(*since_ns, step->at_ns) : step->at_ns;
        if (before < 0 || graph->events[before].at_ns <= *since_ns) continue;
        for (i32 i = 2 * step->lock;
             i <= 2 * step->lock + (step->at_ns < graph->events[before].at_ns); i++) {
            graph->handoffs_ns[i] += (f64)(step->end_ns - graph->events[before].at_ns);
            handoffs[i]++;
        }
    }
    for (i32 i = 0; i < 2 * locks.count; i++)
        graph->handoffs_ns[i] = base_ratio(graph->handoffs_ns[i], handoffs[i]);
    for (i32 id = 0; id < graph->count; id++) // an acquisition that did not wait depends on nothing
        if (graph->events[id].kind == EVENT_LOCK && graph->steps[id].waker < 0)
            graph->steps[id].cause = -1;
}

// A wait that timed out and was tried again at the same site ends when its last try's cause comes.
static void graph_join_retries(Arena *scratch, Graph *graph)
{
    Map later = {0};
    for (i32 id = graph->count - 1; id >= 0; id--) {
        const Event *event = &graph->events[id];
        if (!ledger_is_wait(event->kind) || event->kind == EVENT_LOCK || event->stack < 0) continue;
        i32 *cause = base_slot(scratch, &later, base_pair(event->thread, event->stack), -1);
        if (event->result != RESULT_TIMEOUT) *cause = graph->steps[id].cause;
        else if (graph->steps[id].action == STEP_DELAY) graph->steps[id].cause = *cause;
    }
}

static void graph_verify(const Graph *graph)
{
    for (i32 id = 0; id < graph->count; id++) {
        const Step *step = &graph->steps[id];
        if (!step->action) continue;
        BASE_ASSERT(step->at_ns <= step->leave_ns && step->leave_ns <= step->end_ns);
        BASE_ASSERT(step->previous < 0 || (graph->steps[step->previous].next == id &&
                                           graph->steps[step->previous].end_ns <= step->at_ns));
        BASE_ASSERT(step->cause < 0 || graph->steps[step->cause].action);
        BASE_ASSERT(step->action != STEP_WAIT || step->cause >= 0 ||
                    graph->events[id].kind == EVENT_LOCK);
        BASE_ASSERT((step->lock >= 0) ==
                    (step->action == STEP_LOCK || step->action == STEP_UNLOCK));
    }
}

static Graph graph_build(Arena *arena, Arena *scratch, const Ledger *ledger, const Run *run)
{
    i64 mark = scratch->used;
    Graph graph = {
        .run = run, .events = run->events.items, .count = run->events.count, .final = -1};
    Causes causes = cause_find(scratch, run);
    b32 is_window = options_has_windows(&ledger->settings);
    graph.steps = BASE_NEW(arena, Step, graph.count);
    graph.strands = BASE_NEW(arena, Strand, run->threads.count);
    for (i32 i = 0; i < run->threads.count; i++) graph.strands[i] = (Strand){-1, -1, -1, 0};
    for (i32 id = 0; id < graph.count; id++) graph_link(&graph, &causes, id);
    graph_start_threads(&graph, &causes);
    graph_find_locks(arena, scratch, &graph, &causes);
    graph_join_retries(scratch, &graph);
    graph_start_strangers(&graph, is_window);
    for (i32 id = 0; id < graph.count; id++)
        if (graph.steps[id].action) graph.final = id; // if the command crashed, the last thing done
    if (!is_window) graph.strands[0].start_ns = 0;
    if (!is_window && causes.quits[0]) graph.final = causes.quits[0] - 1;
    graph.measure = unit_measure(ledger);
    graph.measured_ns = 1000 * unit_measure_us(scratch, run, graph.measure);
    if (graph.measure != MEASURE_RUN) graph.units = unit_list(arena, run, graph.measure);
    if (graph.measured_ns <= 0) graph.final = -1;
    graph_verify(&graph);
    scratch->used = mark;
    return graph;
}

// >>model What the work between events was, as far as the samples of all plain runs can tell.

// The samples that a stretch of work needs to speak for itself: one sample is then an eighth of it.
#define MODEL_ENOUGH_SAMPLES 8
// Events of one kind of run that are modelled, and so replayed for each question in some hundredths
// of a second. Further runs are left out, and past half as many, fewer questions are asked.
#define MODEL_MOST_EVENTS 200000

// Short stretches have few samples or none, so each leans on a chain of ever wider pools: the
// stretch that a sample is in, its thread's like it, all that are about as long between the same
// two call sites, and all between those sites. Parents come first.
enum { POOL_SITES, POOL_LENGTH, POOL_THREAD, POOL_STRETCH, POOL_SAMPLE };

typedef struct {
    i32 parent, level;
    f64 samples;
    f64 prior; // how many samples the parent is worth
} Pool;

typedef struct {
    i32 pool, stack;
} Hit;

// What a thread that is found at a stack is doing. It waits for another thread in the last two.
enum { DOING_WORK, DOING_TRANSFER, DOING_SPIN, DOING_UNSEEN_WAIT };

typedef struct {
    const Ranks *ranks;
    BASE_LIST(Graph) graphs;
    i32 **pools_of; // by graph and step; null for a planted run
    BASE_LIST(Pool) pools;
    BASE_LIST(Hit) hits; // thread by thread, in order
    i32 sample_count;    // later hits repeat some of these in other pools
    u8 *doing;           // by stack
    f64 variance;        // of a stretch's routines about its pool's, as far as its samples can tell
} Model;

static b32 model_waits_at(const Model *model, i32 stack)
{
    return stack >= 0 && model->doing[stack] >= DOING_SPIN;
}

// A thread that is found in a call which the recorder does not see, or which only tries, is not at
// work. `is_blocked` is what most of the samples there say.
static u8 model_classify(const Ledger *ledger, i32 stack, b32 is_blocked)
{
    static const char *const tries[] = {"NtYieldExecution", "NtDelayExecution", "NtWaitFor",
                                        "NtRemoveIoCompletion"};
    static const char *const waits[] = {"NtUserGetMessage", "NtUserMsgWait", "NtUserWaitMessage",
                                        "NtUserMessageCall", "NtAlpcSendWaitReceive"};
    const Address *address = ledger_address(ledger, stack);
    Span call = ledger_module(ledger, stack)->system ? ledger_innermost(ledger, address)->function
                                                     : (Span){0};
    for (i32 i = 0; i < BASE_COUNT(tries); i++)
        if (base_starts(call, tries[i])) return DOING_SPIN;
    for (i32 i = 0; i < BASE_COUNT(waits); i++)
        if (base_starts(call, waits[i])) return DOING_UNSEEN_WAIT;
    return address->spin ? DOING_SPIN : is_blocked ? DOING_TRANSFER : DOING_WORK;
}

static i32 model_pool(Model *model, Map *known, u64 key, i32 parent)
{
    i32 id = known ? base_lookup(model->ranks->scratch, known, key, model->pools.count)
                   : model->pools.count;
    if (id == model->pools.count)
        *BASE_PUSH(model->ranks->arena, model->pools) =
            (Pool){.parent = parent,
                   .level = parent < 0 ? POOL_SITES : model->pools.items[parent].level + 1,
                   .prior = parent < 0 ? 0 : MODEL_ENOUGH_SAMPLES};
    return id;
}

static void model_add_hit(Model *model, i32 pool, i32 stack)
{
    *BASE_PUSH(model->ranks->arena, model->hits) = (Hit){pool, stack};
    for (; pool >= 0; pool = model->pools.items[pool].parent) model->pools.items[pool].samples++;
}

static i32 model_octave(i64 length_ns)
{
    i32 octave = 0;
    while (length_ns >> octave > 1) octave++;
    return octave;
}

// The pool's ancestor at `level`, or the pool itself if that is no narrower.
static i32 model_widen(const Model *model, i32 pool, i32 level)
{
    while (model->pools.items[pool].level > level) pool = model->pools.items[pool].parent;
    return pool;
}

// How often the samples of like stretches are in one routine: any two of a stretch, and neighbours.
typedef struct {
    f64 samples, square;    // the second is the sum over routines of their samples squared
    f64 pairs[2], agree[2]; // those of a stretch count as one fewer than its samples, in all
} Likeness;

typedef struct {
    Map sites, lengths, threads, routines, in_stretch;
    BASE_LIST(Likeness) likenesses; // by pool
    f64 brief_ns;  // a sample makes a stretch longer, which blurs lengths under this
    f64 *holds_ns; // by lock of the graph at hand: the mean work before a release
} Pooling;

// Pools the stretch whose steps run from `first` to `last`, after an event at the stack `from`.
static void model_pool_stretch(Model *model, Pooling *pooling, i32 index, i32 from, i32 first,
                               i32 last)
{
    Arena *scratch = model->ranks->scratch;
    const Graph *graph = &model->graphs.items[index];
    const Event *end = &graph->events[last];
    i32 stop = graph->steps[last].next, count = 0, before = -2, stretch = model->hits.count;
    i64 length_ns = 0;
    for (i32 id = first; id != stop; id = graph->steps[id].next) {
        count += graph_sample(graph, id) >= 0;
        length_ns += graph->steps[id].at_ns - graph_work_start_ns(graph, id);
    }
    if ((f64)length_ns < pooling->brief_ns)
        length_ns = graph->steps[last].action == STEP_UNLOCK
                        ? (i64)pooling->holds_ns[graph->steps[last].lock] / 16
                        : 0;
    i32 sites = model_pool(model, &pooling->sites,
                           base_pair(from, ledger_is_hold(end->kind) ? -2 : end->stack), -1);
    i32 alike =
        model_pool(model, &pooling->lengths, base_pair(sites, model_octave(length_ns)), sites);
    i32 shared = model_pool(model, &pooling->threads, base_pair(alike, end->thread), alike);
    b32 is_long = count >= MODEL_ENOUGH_SAMPLES;
    if (count && !is_long) shared = model_pool(model, 0, 0, shared);
    while (count && pooling->likenesses.count <= alike) BASE_PUSH(scratch, pooling->likenesses);
    for (i32 id = first, pool = shared; id != stop; id = graph->steps[id].next) {
        i32 stack = graph_sample(graph, id);
        if (stack >= 0 && count > 1) pool = model_pool(model, 0, 0, shared);
        if (stack >= 0 && is_long) model->pools.items[pool].prior = 0;
        model->pools_of[index][id] = pool;
        if (stack < 0) continue;
        model_add_hit(model, pool, stack);
        Likeness *like = &pooling->likenesses.items[alike];
        i32 routine = model->ranks->levels[LEVEL_ROUTINE].of_stack[stack];
        like->samples++;
        like->square +=
            2 * (*base_slot(scratch, &pooling->routines, base_pair(alike, routine), 0))++ + 1;
        like->pairs[0] += (count - 1.0) / count;
        like->agree[0] +=
            2.0 / count *
            (*base_slot(scratch, &pooling->in_stretch, base_pair(stretch, routine), 0))++;
        like->pairs[1] += before != -2;
        like->agree[1] += before == routine;
        before = routine;
    }
}

// If two samples agree more often than any two of their pool, with a correlation r, the pool is
// worth (1 - r) / r samples, as for a Dirichlet prior.
static void model_weigh_pools(Model *model, const Pooling *pooling)
{
    Pool *pools = model->pools.items;
    f64 all_excess = 0;
    for (i32 id = 0; id < model->pools.count; id++) {
        i32 alike = model_widen(model, id, POOL_LENGTH), lag = pools[id].level == POOL_SAMPLE;
        if (alike >= pooling->likenesses.count) continue;
        const Likeness *like = &pooling->likenesses.items[alike];
        f64 chance = base_ratio(like->square, like->samples * like->samples);
        f64 excess = BASE_MAX(like->agree[lag] - chance * like->pairs[lag], 0);
        if (id == alike) all_excess += excess;
        if (pools[id].level >= POOL_STRETCH && pools[id].prior > 0)
            pools[id].prior =
                1 / base_clamp(base_ratio(excess, (1 - chance) * (like->pairs[lag] + 1)), 1e-6,
                               1 - 1e-6) -
                1;
    }
    model->variance = base_ratio(all_excess, model->hits.count);
    model->sample_count = model->hits.count;
}

// For each pool, the mean of `weights`, which are by stack, over its time.
static f64 *model_shares(const Model *model, Arena *arena, const f64 *weights)
{
    const Pool *pools = model->pools.items;
    f64 *shares = BASE_NEW(arena, f64, model->pools.count);
    for (const Hit *hit = model->hits.items; hit < BASE_END(model->hits); hit++)
        for (i32 id = hit->pool; id >= 0 && weights[hit->stack] > 0; id = pools[id].parent)
            shares[id] += weights[hit->stack];
    for (i32 id = 0; id < model->pools.count; id++)
        shares[id] = base_ratio(
            shares[id] + (pools[id].parent < 0 ? 0 : pools[id].prior * shares[pools[id].parent]),
            pools[id].samples + pools[id].prior);
    return shares;
}

// The reverse: shares out each pool's `amounts`, which it uses up, and adds them to `by_stack`.
static void model_share_out(const Model *model, f64 *amounts, f64 *by_stack)
{
    for (i32 id = model->pools.count - 1; id >= 0; id--) {
        const Pool *pool = &model->pools.items[id];
        amounts[id] = base_ratio(amounts[id], pool->samples + pool->prior);
        if (pool->parent >= 0) amounts[pool->parent] += pool->prior * amounts[id];
    }
    for (const Hit *hit = model->hits.items; hit < BASE_END(model->hits); hit++)
        for (i32 id = hit->pool; id >= 0; id = model->pools.items[id].parent)
            by_stack[hit->stack] += amounts[id];
}

// The standard error of the covered stacks' samples, as a share of their number. Looks come at
// intervals, so they miscount only where code comes and goes, and not at all in a pool of its own.
static f64 model_counting_error(const Model *model, const u8 *covered)
{
    i32 *counts = BASE_NEW(model->ranks->scratch, i32, model->pools.count);
    f64 count = 0, changes = 0, variance = 0;
    for (const Hit *hit = model->hits.items; hit < model->hits.items + model->sample_count; hit++) {
        count += covered[hit->stack];
        changes += hit > model->hits.items && covered[hit->stack] != covered[hit[-1].stack];
        counts[model_widen(model, hit->pool, POOL_LENGTH)] += covered[hit->stack];
    }
    for (i32 id = 0; id < model->pools.count; id++) {
        f64 samples = model->pools.items[id].samples;
        if (counts[id]) variance += counts[id] * (1 - counts[id] / (samples + 1));
    }
    return base_ratio(base_root(BASE_MIN(variance, changes / 2)), count);
}

// One site may take many locks, which differ in how long they are held.
static f64 *model_measure_holds(Arena *scratch, const Graph *graph)
{
    f64 *means_ns = BASE_NEW(scratch, f64, graph->lock_count),
        *counts = BASE_NEW(scratch, f64, graph->lock_count);
    for (i32 id = 0; id < graph->count; id++) {
        const Step *step = &graph->steps[id];
        if (step->action == STEP_UNLOCK && graph_sample(graph, step->previous) < 0)
            means_ns[step->lock] +=
                ((f64)(step->at_ns - graph_work_start_ns(graph, id)) - means_ns[step->lock]) /
                ++counts[step->lock];
    }
    return means_ns;
}

// What a sample adds to a stretch unseen is about as long as the hold that is seen. In a stretch of
// sixteen such, that is a tenth of an octave.
static f64 model_find_brief_ns(const Ledger *ledger)
{
    f64 mean_ns = 0, count = 0;
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++)
        for (const Event *event = run->events.items; event < BASE_END(run->events); event++)
            if (event->kind == EVENT_SAMPLE)
                mean_ns +=
                    ((f64)BASE_MIN(event->end_ns - event->at_ns, run->blocked_ns) - mean_ns) /
                    ++count;
    return 16 * mean_ns;
}

static Model model_build(const Ranks *ranks)
{
    const Ledger *ledger = ranks->ledger;
    Arena *arena = ranks->arena, *scratch = ranks->scratch;
    i64 mark = scratch->used;
    Model model = {.ranks = ranks,
                   .pools_of = BASE_NEW(arena, i32 *, ledger->runs.count),
                   .doing = BASE_NEW(arena, u8, ledger->stacks.count)};
    i64 events[RUN_PLANTED + 1] = {0};
    Pooling pooling = {.brief_ns = model_find_brief_ns(ledger)};
    i32 *blocked = BASE_NEW(scratch, i32, ledger->stacks.count);
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++) {
        b32 fits =
            run->events.count &&
            (!events[run->kind] || events[run->kind] + run->events.count <= MODEL_MOST_EVENTS);
        Graph graph = fits ? graph_build(arena, scratch, ledger, run) : (Graph){.final = -1};
        i32 index = model.graphs.count;
        if (graph.final < 0) continue;
        *BASE_PUSH(arena, model.graphs) = graph;
        events[run->kind] += graph.count;
        if (!ledger_is_plain(run)) continue;
        model.pools_of[index] = BASE_NEW(arena, i32, graph.count);
        pooling.holds_ns = model_measure_holds(scratch, &graph);
        for (const Strand *strand = graph.strands; strand < graph_strands_end(&graph); strand++) {
            i32 from = strand->starter < 0 ? -1 : graph.events[strand->starter].stack;
            for (i32 id = strand->first, first = id; id >= 0; id = graph.steps[id].next) {
                if (graph_sample(&graph, id) >= 0)
                    blocked[graph.events[id].stack] += graph.events[id].result ? 1 : -1;
                if (ledger_is_hold(graph.events[id].kind) && id != strand->last) continue;
                model_pool_stretch(&model, &pooling, index, from, first, id);
                from = graph.events[id].stack;
                first = graph.steps[id].next;
            }
        }
    }
    model_weigh_pools(&model, &pooling);
    for (i32 i = 0; i < ledger->stacks.count; i++)
        model.doing[i] = model_classify(ledger, i, blocked[i] > 0);
    scratch->used = mark;
    return model;
}

// >>guess What a recording does not say. Guesses lie beside the graph, and a replay can leave any
// kind out. The benchmark's part `guesses` measures what each earns.

enum {
    GUESS_TIMED = 1, // a wait was ended by the wake that came just before
    GUESS_GATE = 2,  // a waker would have waited for a busy sleeper that it has waited for before
    GUESS_ALL_GATES = 4,      // ... or for any
    GUESS_PARTNER = 8,        // a spin, a poll or an unseen wait was for the thread nearest in time
    GUESS_DEADLINE = 16,      // outside waits whose ends are regular shrink by whatever came before
    GUESS_ALL_DEADLINES = 32, // ... and so do all that could
    GUESS_QUEUED = 64,        // a slow wake was queued for a core behind other work
    GUESS_CORES = 128,        // runnable threads share the cores equally
    GUESS_LATCH = 256,        // the last busy member's wake means that all a team's tasks are done
    GUESS_MOVES = 512,        // a team's work goes to whichever member is free, if pauses say so
    GUESS_OTHERWISE = 1024,   // ... and where they leave it open, the less likely way holds
    GUESS_TAILS = 2048,       // what members do last is like what others do last
    GUESS_BARGING = 4096,     // a lock in user mode goes to whoever finds it free
    GUESS_EXCLUSIVE =
        8192, // code that many threads are mostly in, but never two at once, is a lock's
    GUESS_END = 16384
};
#define GUESS_DEFAULT (GUESS_END - 1 - GUESS_ALL_GATES - GUESS_ALL_DEADLINES - GUESS_OTHERWISE)

static u32 guess_withheld; // only the benchmark sets this, to see what a guess earns

#define GUESS_TICK_NS 15625000 // of Windows' clock, unless some program asks for less
// A polling loop works for less than this share of its sleeps, and a clock that paces a thread
// takes more than this share of its time.
#define GUESS_LITTLE 0.1

enum { PART_NONE, PART_SPIN_END, PART_BRIEF_SPIN, PART_POLL, PART_POLL_END };
enum { PACE_FIXED, PACE_OPEN, PACE_DEADLINE, PACE_TICK };

// By step. Any index may be -1, for none.
typedef struct {
    i32 gate;      // the sleeper that this wake went to
    i32 partner;   // whose arrival ended it, in the way that `part` says
    i32 displacer; // whose work had its core for `queued_ns`
    i32 beat;      // its thread's last outside wait at the same site
    f32 queued_ns;
    f32 spin_share;                // of the work before it
    f32 overrun_ns;                // for which its spin went on into the next step's work
    f32 work_ns, tail_ns, call_ns; // on a core: before it; after it; the call's own part of that
    u8 part, pace, is_mutual, is_away; // the last: its work needs no core
} Guess;

typedef struct {
    const Model *model;
    const Graph *graph;
    const i32 *pools;
    Guess *of;
    u8 *keeps_time; // by thread: it spends most of its life waiting for the clock
    u32 made;       // the kinds of guess that there are
    b32 has_choice; // of partners: more than two threads were found at work
    f64 waited_ns;  // in spins, polls and unseen waits
} Guesses;

// A wake that went to a sleeper in user mode would not have been made had the sleeper been busy:
// the waker might then have had to wait for it, unseen.
static void guess_gates(Arena *scratch, Guesses *guesses)
{
    const Graph *graph = guesses->graph;
    Map waits_for = {0};
    for (i32 pass = 0; pass < 2; pass++) {
        for (i32 id = 0; id < graph->count; id++) {
            i32 waker = graph->steps[id].waker, kind = graph->events[id].kind;
            if (waker < 0 || kind == EVENT_LOCK) continue;
            i32 sleeper = graph->events[id].thread, other = graph->events[waker].thread;
            if (!pass) base_lookup(scratch, &waits_for, base_pair(sleeper, other), 1);
            if (!pass || (kind != EVENT_ALERTED && !cause_is_write(kind))) continue;
            guesses->of[waker].gate = id;
            guesses->of[waker].is_mutual =
                cause_is_write(kind) || base_find(&waits_for, base_pair(other, sleeper)) > 0;
            guesses->made |= guesses->of[waker].is_mutual ? GUESS_GATE : GUESS_ALL_GATES;
        }
    }
}

// The step of another thread whose work overlaps most with the step `id`'s call, or -1.
static i32 guess_find_displacer(const Graph *graph, i32 id)
{
    const Step *call = &graph->steps[id];
    i64 most_ns = 0;
    i32 best = -1;
    for (i32 i = id + 1; i < BASE_MIN(id + CAUSE_MOST_LOOKED, graph->count); i++) {
        const Step *step = &graph->steps[i];
        if (!step->action || step->previous < 0 ||
            graph->events[i].thread == graph->events[id].thread)
            continue;
        i64 overlap_ns = BASE_MIN(step->at_ns, call->end_ns) -
                         BASE_MAX(graph->steps[step->previous].end_ns, call->at_ns);
        if (overlap_ns <= most_ns) continue;
        most_ns = overlap_ns;
        best = i;
    }
    return best;
}

// How long a call took once it was free to return, or -1 if that is not the same each time.
static i64 guess_latency_ns(const Graph *graph, i32 id)
{
    const Step *step = &graph->steps[id];
    if (step->action == STEP_WAIT && step->waker >= 0) return step->end_ns - step->leave_ns;
    return graph_is_wake(graph->events[id].kind)
               ? graph->events[id].end_ns - graph->events[id].at_ns
               : -1;
}

// By kind of event, twice the lower quartile of its latencies.
static f64 *guess_find_usual_latencies(Arena *scratch, const Graph *graph)
{
    enum { MOST = 256 };
    f64 *lengths = BASE_NEW(scratch, f64, EVENT_KINDS * MOST),
        *usual_ns = BASE_NEW(scratch, f64, EVENT_KINDS);
    i32 counts[EVENT_KINDS] = {0};
    for (i32 id = 0; id < graph->count; id++) {
        i32 kind = graph->events[id].kind;
        if (guess_latency_ns(graph, id) >= 0 && guess_latency_ns(graph, id) < CAUSE_QUANTUM_NS)
            lengths[kind * MOST + counts[kind]++ % MOST] = (f64)guess_latency_ns(graph, id);
    }
    for (i32 kind = 0; kind < EVENT_KINDS; kind++) {
        i32 count = BASE_MIN(counts[kind], MOST);
        const f64 *own = lengths + kind * MOST;
        usual_ns[kind] = count ? 2 * own[base_order(scratch, own, count)[count * 3 / 4]]
                               : (f64)graph->run->blocked_ns;
        if (graph_is_wake(kind))
            usual_ns[kind] =
                BASE_MIN(usual_ns[kind], (f64)graph->run->blocked_ns); // even if most queue
    }
    return usual_ns;
}

// The wait that the step's waker made next, if the step returned just after that, or -1.
static i32 guess_find_yielder(const Graph *graph, i32 id, f64 usual_ns)
{
    const Step *step = &graph->steps[id];
    i32 next = graph->steps[step->waker].next;
    while (next >= 0 && ledger_is_hold(graph->events[next].kind) &&
           graph->steps[next].at_ns < step->end_ns)
        next = graph->steps[next].next;
    f64 after_ns = next < 0 ? -1 : (f64)(step->end_ns - graph->steps[next].at_ns);
    return after_ns >= 0 && after_ns <= usual_ns && ledger_is_wait(graph->events[next].kind) ? next
                                                                                             : -1;
}

// A wake, and waking up, cost the same each time, so what they take beyond the usual was spent
// queueing for a core, for as long as the work that had it. After a lock's wake that is left out:
// the lock's order is not kept, and with it goes who displaced whom.
static void guess_queueing(Arena *scratch, Guesses *guesses)
{
    const Graph *graph = guesses->graph;
    const f64 *usual_ns = guess_find_usual_latencies(scratch, graph);
    i64 cores = guesses->model->ranks->ledger->machine.cores;
    u8 *is_cause = BASE_NEW(scratch, u8, graph->count);
    for (i32 id = 0; id < graph->count; id++)
        if (graph->steps[id].cause >= 0) is_cause[graph->steps[id].cause] = 1;
    for (i32 id = 0; id < graph->count; id++) {
        const Step *step = &graph->steps[id];
        Guess *guess = &guesses->of[id];
        i32 kind = graph->events[id].kind;
        f64 tail_ns = (f64)(step->end_ns - step->leave_ns), queued_ns = tail_ns - usual_ns[kind];
        if (!ledger_is_hold(kind) && !ledger_is_wait(kind))
            guess->call_ns =
                (f32)(graph_is_wake(kind) ? BASE_MIN(tail_ns, usual_ns[kind]) : tail_ns);
        if (guess_latency_ns(graph, id) < 0 || queued_ns <= 0) continue;
        b32 is_crowd = queued_ns > CAUSE_QUANTUM_NS &&
                       graph->run->threads.count > 4 * cores; // which a replay forms again
        if ((kind == EVENT_ALERT && !is_cause[id]) || is_crowd) guess->queued_ns = (f32)queued_ns;
        if (guess->queued_ns > 0) continue;
        i32 displacer = graph_is_wake(kind) ? guess_find_displacer(graph, id)
                                            : guess_find_yielder(graph, id, usual_ns[kind]);
        if (displacer >= 0 && !graph_is_wake(kind))
            queued_ns = BASE_MIN(
                tail_ns, (f64)(graph->steps[displacer].at_ns - graph->steps[step->waker].end_ns));
        if (displacer < 0 || queued_ns < (f64)graph->run->blocked_ns / 2.0) continue;
        guess->displacer = displacer;
        guess->queued_ns = (f32)queued_ns;
    }
}

static b32 guess_is_outside(const Step *step)
{
    return step->action == STEP_DELAY || step->action == STEP_TIMER;
}

static u8 *guess_find_timekeepers(Arena *arena, const Graph *graph)
{
    u8 *keeps_time = BASE_NEW(arena, u8, graph->run->threads.count);
    for (const Strand *strand = graph->strands; strand < graph_strands_end(graph); strand++) {
        i64 timed_ns = 0;
        for (i32 id = strand->first; id >= 0; id = graph->steps[id].next) {
            const Step *step = &graph->steps[id];
            if (guess_is_outside(step)) timed_ns += step->end_ns - step->at_ns;
            if (step->action != STEP_END)
                keeps_time[strand - graph->strands] =
                    2 * timed_ns > step->end_ns - strand->start_ns;
        }
    }
    return keeps_time;
}

// Whom the step `id` was waiting for at `time_ns`, with no call to say so: the step of another
// thread that is nearest in time, within `reach_ns`. One after which its thread did something else
// is preferred. A later step must have been under way already, so that no two wait for each other.
// One wrong choice of a thread that keeps time would pin the rest of the run to the clock, so that
// is the last resort, and only if the wait `is_certain`.
static i32 guess_find_partner(const Guesses *guesses, i32 id, i64 time_ns, i64 reach_ns,
                              b32 is_certain)
{
    const Graph *graph = guesses->graph;
    const i32 *routine_of = guesses->model->ranks->levels[LEVEL_ROUTINE].of_stack;
    i32 best = -1, middle = id;
    i64 least_ns = BASE_FOREVER;
    for (i32 high = graph->count; middle + 1 < high;) {
        i32 half = (middle + high) / 2;
        if (graph->events[half].at_ns <= time_ns) middle = half;
        else high = half;
    }
    for (i32 i = BASE_MAX(middle - CAUSE_MOST_LOOKED, 0);
         i < BASE_MIN(middle + CAUSE_MOST_LOOKED, graph->count); i++) {
        const Step *step = &graph->steps[i];
        i32 stack = graph_sample(graph, i), next = graph_sample(graph, step->next);
        if (!step->action || graph->events[i].thread == graph->events[id].thread ||
            model_waits_at(guesses->model, stack))
            continue;
        if (i > id && guesses->of[i].partner >= 0) continue;
        if (i > middle && (step->previous < 0 || step->previous > id ||
                           graph->steps[step->previous].end_ns > time_ns))
            continue;
        i64 gap_ns =
            BASE_MAX(step->at_ns - time_ns, time_ns - (stack >= 0 ? step->end_ns : step->at_ns));
        b32 keeps_time = guesses->keeps_time[graph->events[i].thread];
        if (gap_ns > reach_ns || (keeps_time && !is_certain)) continue;
        if (keeps_time) gap_ns += reach_ns;
        if (stack >= 0 && next >= 0 && routine_of[stack] == routine_of[next]) gap_ns += reach_ns;
        if (gap_ns >= least_ns) continue;
        least_ns = gap_ns;
        best = i;
    }
    return best;
}

// The longest gap between two looks.
static i64 guess_reach_ns(const Graph *graph)
{
    const Run *run = graph->run;
    return 1500 * BASE_MAX(run->slice_us, run->looks.count ? run->wall_us / run->looks.count : 0);
}

// Turns spinning into waiting wherever it can be told what for. Goes backwards, since a spin is for
// whatever ends it.
static void guess_spins(Guesses *guesses, const f64 *shares)
{
    const Graph *graph = guesses->graph;
    const Model *model = guesses->model;
    for (i32 id = graph->count - 1; id >= 0; id--) {
        const Step *step = &graph->steps[id];
        Guess *guess = &guesses->of[id];
        i32 pool = step->action ? model_widen(model, guesses->pools[id], POOL_STRETCH) : -1;
        if (pool < 0 || shares[pool] <= 0) continue;
        b32 held = step->action == STEP_HELD, exact = model->pools.items[pool].prior == 0;
        b32 goes_on =
            held && step->next >= 0 && guesses->of[step->next].spin_share > 0 &&
            (exact || model_widen(model, guesses->pools[step->next], POOL_STRETCH) == pool);
        if (!goes_on && step->waker < 0 && step->action != STEP_WAIT && step->action != STEP_END) {
            if (step->action == STEP_GO ? !exact && shares[pool] < GUESS_LITTLE : !(held && exact))
                continue;
            guess->partner = guess_find_partner(
                guesses, id, graph->events[id].at_ns,
                exact ? guess_reach_ns(graph) : step->at_ns - graph_work_start_ns(graph, id),
                exact || 2 * shares[pool] > 1);
            if (guess->partner < 0) continue;
            const Step *other = &graph->steps[guess->partner];
            i64 came_ns = other->action == STEP_HELD ? other->end_ns : other->at_ns;
            guess->part = PART_SPIN_END;
            if (held && step->next >= 0)
                guess->overrun_ns = (f32)BASE_MAX(
                    BASE_MIN(came_ns, graph->steps[step->next].at_ns) - step->end_ns, 0);
        }
        guess->spin_share = (f32)shares[guesses->pools[id]];
        if (step->action != STEP_END)
            guesses->waited_ns +=
                guess->spin_share * (f64)(step->at_ns - graph_work_start_ns(graph, id));
    }
}

// A spin can be too short to be sampled. Where one routine is known to lead to another by way of a
// spin, it does so every time. With null `guesses`, this only learns such pairs.
static void guess_brief_spins(const Model *model, const Graph *graph, Map *pairs, Guesses *guesses)
{
    const i32 *routine_of = model->ranks->levels[LEVEL_ROUTINE].of_stack;
    for (i32 id = 0; id < graph->count; id++) {
        i32 stack = graph_sample(graph, id), next = graph->steps[id].next;
        if (!graph->steps[id].action || stack < 0 || model_waits_at(model, stack)) continue;
        while (model_waits_at(model, graph_sample(graph, next))) next = graph->steps[next].next;
        i32 from = routine_of[stack],
            to = graph_sample(graph, next) < 0 ? -1 : routine_of[graph->events[next].stack];
        if (from == to || from < 0 || to < 0) continue;
        if (!guesses && next != graph->steps[id].next)
            base_lookup(model->ranks->scratch, pairs, base_pair(from, to), 1);
        if (!guesses || next != graph->steps[id].next || guesses->of[id].part ||
            base_find(pairs, base_pair(from, to)) < 0)
            continue;
        guesses->of[id].partner =
            guess_find_partner(guesses, id, graph->events[id].at_ns, guess_reach_ns(graph), 0);
        guesses->of[id].part = guesses->of[id].partner < 0 ? PART_NONE : PART_BRIEF_SPIN;
    }
}

// The sleep before `id` at its site, if there was next to no work between them, or -1.
static i32 guess_poll_before(const Graph *graph, i32 id)
{
    const Step *step = &graph->steps[id];
    i32 before = step->previous;
    if (graph->events[id].kind != EVENT_SLEEP || step->action != STEP_DELAY) return -1;
    while (before >= 0 && ledger_is_hold(graph->events[before].kind))
        before = graph->steps[before].previous;
    return before >= 0 && graph->events[before].kind == EVENT_SLEEP &&
                   graph->events[before].stack == graph->events[id].stack &&
                   (f64)(step->at_ns - graph->steps[before].end_ns) <
                       GUESS_LITTLE * (f64)(step->end_ns - step->at_ns)
               ? before
               : -1;
}

// Sleeps with next to nothing between them poll for something, and end when it comes.
static void guess_polls(Guesses *guesses)
{
    const Graph *graph = guesses->graph;
    for (i32 id = graph->count - 1; id >= 0; id--) {
        const Step *step = &graph->steps[id];
        if (guesses->of[id].part || guess_poll_before(graph, id) < 0) continue;
        i32 partner = guess_find_partner(guesses, id, step->end_ns,
                                         step->end_ns - step->at_ns + guess_reach_ns(graph), 1);
        for (i32 at = id; at >= 0; at = guess_poll_before(graph, at)) {
            guesses->of[at].partner = partner;
            guesses->of[at].part = at == id ? PART_POLL_END : PART_POLL;
            if (partner >= 0)
                guesses->waited_ns += (f64)(graph->steps[at].end_ns - graph->steps[at].at_ns);
        }
    }
}

// What the outside waits at one site look like, from one to the next.
typedef struct {
    i32 regular;            // those whose ends are more regular than their lengths, less the others
    i32 ticking;            // those that overran their timeout to end on a tick, less the others
    b32 varies;             // they do not all ask for the same time
    f64 waiting_ns, all_ns; // from one's end to the next's
} Pace;

// Learns the sites' paces or, given `guesses`, applies them. Planted pauses make them plain.
static void guess_paces(Arena *scratch, const Graph *graph, Pace *paces, Guesses *guesses)
{
    Map latest = {0};
    i32 *beats = BASE_NEW(scratch, i32, graph->count);
    for (i32 id = 0; id < graph->count; id++) {
        const Event *event = &graph->events[id];
        const Step *step = &graph->steps[id];
        if (!guess_is_outside(step) || event->stack < 0) continue;
        i32 *slot = base_slot(scratch, &latest, base_pair(event->thread, event->stack), -1),
            beat = beats[id] = *slot;
        Pace *pace = &paces[event->stack];
        b32 timed = event->kind == EVENT_SLEEP || event->result == RESULT_TIMEOUT;
        *slot = id;
        if (beat < 0) continue;
        if (guesses) {
            u8 kind = !pace->varies && pace->ticking > 1                         ? PACE_TICK
                      : pace->varies && (pace->regular > 0 || pace->ticking > 1) ? PACE_DEADLINE
                      : pace->varies && pace->waiting_ns > GUESS_LITTLE * pace->all_ns ? PACE_OPEN
                                                                                       : PACE_FIXED;
            guesses->of[id].beat = beat;
            guesses->of[id].pace = kind;
            if (kind && step->action == STEP_DELAY && !guesses->of[id].part)
                guesses->made |= kind == PACE_OPEN ? GUESS_ALL_DEADLINES : GUESS_DEADLINE;
            continue;
        }
        const Step *before = &graph->steps[beat];
        i64 length_ns = step->end_ns - step->at_ns, period_ns = step->end_ns - before->end_ns;
        i64 off_tick_ns = (period_ns + GUESS_TICK_NS / 2) % GUESS_TICK_NS - GUESS_TICK_NS / 2;
        pace->ticking += timed && event->value > 0 &&
                                 length_ns > event->value + GUESS_TICK_NS / 16 &&
                                 base_abs((f64)off_tick_ns) < GUESS_TICK_NS / 32.0 &&
                                 period_ns > GUESS_TICK_NS / 2
                             ? 1
                             : -1;
        pace->varies |= !timed || event->value != graph->events[beat].value;
        pace->waiting_ns += (f64)length_ns;
        pace->all_ns += (f64)period_ns;
        if (beats[beat] < 0) continue;
        f64 length_change = base_abs((f64)(length_ns - (before->end_ns - before->at_ns)));
        f64 period_change =
            base_abs((f64)(period_ns - (before->end_ns - graph->steps[beats[beat]].end_ns)));
        pace->regular += (2 * period_change < length_change) - (2 * length_change < period_change);
    }
}

// From this moment on, each runnable thread has `share` of a core, and has so far lost `lost_ns`.
typedef struct {
    f64 at_ns, lost_ns, share;
} Crowding;

typedef BASE_LIST(Crowding) Crowdings;

static Crowdings guess_find_crowding(Arena *scratch, const Guesses *guesses, i64 cores)
{
    const Graph *graph = guesses->graph;
    Crowdings list = {0};
    BASE_LIST(f64) times = {0}; // negated; even places start a thread running, and odd ones stop it
    for (const Strand *strand = graph->strands;
         strand < graph_strands_end(graph) && graph->run->threads.count > cores; strand++) {
        f64 since_ns = (f64)strand->start_ns;
        for (i32 id = strand->first; id >= 0; id = graph->steps[id].next) {
            const Step *step = &graph->steps[id];
            const Guess *guess = &guesses->of[id];
            if (step->next >= 0 && step->leave_ns == step->at_ns && guess->queued_ns == 0 &&
                !guess->is_away)
                continue;
            *BASE_PUSH(scratch, times) = -since_ns;
            *BASE_PUSH(scratch, times) =
                -(f64)(guess->is_away ? graph_work_start_ns(graph, id) : step->at_ns);
            since_ns = (f64)step->leave_ns + guess->queued_ns;
        }
    }
    const i32 *order = base_order(scratch, times.items, times.count);
    Crowding now = {0, 0, 1};
    *BASE_PUSH(scratch, list) = now;
    for (i64 i = 0, runnable = 0; i < times.count; i++) {
        runnable += order[i] % 2 ? -1 : 1;
        f64 at_ns = -times.items[order[i]],
            share = runnable > cores ? (f64)cores / (f64)runnable : 1;
        if (share == now.share) continue;
        now = (Crowding){at_ns, now.lost_ns + (at_ns - now.at_ns) * (1 - now.share), share};
        *BASE_PUSH(scratch, list) = now;
    }
    return list;
}

// The time on a core that a thread would have had by `time_ns`, had it always been runnable.
static f64 guess_core_ns(const Crowdings *list, i64 time_ns)
{
    i32 low = 0;
    for (i32 high = list->count; low + 1 < high;) {
        i32 middle = (low + high) / 2;
        if (list->items[middle].at_ns <= (f64)time_ns) low = middle;
        else high = middle;
    }
    const Crowding *last = &list->items[low];
    return (f64)time_ns - last->lost_ns - ((f64)time_ns - last->at_ns) * (1 - last->share);
}

// Queueing for a core is not work: runnable threads share the cores equally, here and in a replay.
static void guess_work(Arena *scratch, Guesses *guesses, i64 cores)
{
    const Graph *graph = guesses->graph;
    Crowdings crowding = guess_find_crowding(scratch, guesses, cores);
    f64 queued_ns = 0, handed_ns = 0, point_ns = VERDICT_POINT * 1000 * (f64)graph->run->wall_us;
    for (i32 id = 0; id < graph->count; id++) {
        const Step *step = &graph->steps[id];
        Guess *guess = &guesses->of[id];
        if (!step->action) continue;
        i64 start_ns = graph_work_start_ns(graph, id),
            free_ns = step->leave_ns + (i64)guess->queued_ns;
        f64 work_ns = guess->is_away ? (f64)(step->at_ns - start_ns)
                                     : guess_core_ns(&crowding, step->at_ns) -
                                           guess_core_ns(&crowding, start_ns);
        guess->work_ns = (f32)BASE_MAX(work_ns, 0);
        if (step->end_ns > free_ns)
            guess->tail_ns =
                (f32)(guess_core_ns(&crowding, step->end_ns) - guess_core_ns(&crowding, free_ns));
        guess->call_ns = BASE_MIN(guess->call_ns, guess->tail_ns);
        if (guess->displacer >= 0) queued_ns += guess->queued_ns;
        if (step->action == STEP_LOCK && step->waker >= 0)
            handed_ns += graph->handoffs_ns[2 * step->lock + 1];
    }
    if (queued_ns + crowding.items[crowding.count - 1].lost_ns > point_ns)
        guesses->made |= GUESS_CORES;
    if (handed_ns > point_ns) guesses->made |= GUESS_BARGING;
    if (guesses->waited_ns > point_ns) guesses->made |= GUESS_PARTNER;
}

// The guesses for each of the model's graphs; none for a planted run.
static Guesses *guess_all(const Model *model)
{
    const Ledger *ledger = model->ranks->ledger;
    Arena *arena = model->ranks->arena, *scratch = model->ranks->scratch;
    i64 start = scratch->used;
    Guesses *all = BASE_NEW(arena, Guesses, model->graphs.count);
    Pace *paces = BASE_NEW(scratch, Pace, ledger->stacks.count);
    f64 *waits = BASE_NEW(scratch, f64, ledger->stacks.count),
        *away = BASE_NEW(scratch, f64, ledger->stacks.count);
    for (i32 i = 0; i < ledger->stacks.count; i++) {
        waits[i] = model_waits_at(model, i);
        away[i] = model->doing[i] == DOING_TRANSFER || model->doing[i] == DOING_UNSEEN_WAIT;
    }
    const f64 *wait_shares = model_shares(model, scratch, waits),
              *away_shares = model_shares(model, scratch, away);
    Map pairs = {0};
    for (const Graph *graph = model->graphs.items; graph < BASE_END(model->graphs); graph++) {
        guess_brief_spins(model, graph, &pairs, 0);
        guess_paces(scratch, graph, paces, 0);
    }
    for (i64 i = 0, mark = scratch->used; i < model->graphs.count; i++, scratch->used = mark) {
        const Graph *graph = &model->graphs.items[i];
        if (!model->pools_of[i]) continue;
        all[i] = (Guesses){model,
                           graph,
                           model->pools_of[i],
                           BASE_NEW(arena, Guess, graph->count),
                           guess_find_timekeepers(arena, graph),
                           0,
                           0,
                           0};
        Map sampled = {0};
        for (i32 id = 0; id < graph->count; id++) {
            Guess *guess = &all[i].of[id];
            guess->gate = guess->partner = guess->displacer = guess->beat = -1;
            if (graph_sample(graph, id) >= 0 &&
                ledger->stacks.items[graph->events[id].stack].owner >= 0)
                base_lookup(scratch, &sampled, (u64)graph->events[id].thread, 0);
            all[i].has_choice = sampled.count > 2;
            guess->is_away = graph->steps[id].action && 2 * away_shares[all[i].pools[id]] > 1;
        }
        guess_gates(scratch, &all[i]);
        guess_queueing(scratch, &all[i]);
        guess_spins(&all[i], wait_shares);
        guess_brief_spins(model, graph, &pairs, &all[i]);
        guess_polls(&all[i]);
        guess_paces(scratch, graph, paces, &all[i]);
        guess_work(scratch, &all[i], ledger->machine.cores);
    }
    scratch->used = start;
    return all;
}

// >>team Threads that share work: when each was busy, whether its work could have gone to another,
// and where it may be cut into tasks.

// A member that is paused finishes late by all of the pause if its work stays, and by half or less
// if it has two tasks or more that could move. This is midway.
#define TEAM_STAYS_SLOPE 0.75
#define TEAM_HALVINGS 6 // of the time until the work ran out: the last tasks are a 64th of it

// A member's time from taking up work to running out of it, or to coming for its next task.
typedef struct {
    i32 thread, team;
    i32 opens;  // the step that it begins with, or -1 for its thread's start
    i32 closes; // the step that ends it, or -1 for its thread's end
    i32 others; // members that were busy as it began
    i32 rush;   // the last that it was part of, or -1
    i64 start_ns, end_ns;
} Stint;

// A time in which a whole team was busy, and so may have had tasks waiting.
typedef struct {
    i64 start_ns, end_ns;
    i32 opener; // the step that made the last member busy, or -1
    i32 ender;  // the stint that ran out of work first
    i32 busy;   // members, at the most
} Rush;

// At a cut a task begins. A latch's task waits for all before it, and a sure latch holds even if
// work stays. A tail is only what a member still does once another has run out of work.
enum { CUT_TASK, CUT_LATCH, CUT_SURE_LATCH, CUT_TAIL };

// A place in a step's work.
typedef struct {
    i64 at_ns;
    i32 step, stint, kind;
    i32 rush; // of a task; for a tail, its pool
    f32 part; // of the step's work that lies before it
} Cut;

typedef struct {
    i32 members; // alive at once
    i32 width;   // busy at once, and with a core each
    i32 sharers; // threads that share a queue
    i32 backlog; // takes that found a task waiting, less those that did not
    i32 threads, first_rush, rush_count;
    b32 moves, is_open; // what pauses say of its work; that they may be wrong
} Team;

typedef struct {
    const Graph *graph;
    i32 *of_thread; // a team is numbered like one of its threads
    u8 *shares;     // by thread: it takes from a port or semaphore that another takes from too
    Team *teams;
    BASE_LIST(Stint) stints; // thread by thread, in order
    BASE_LIST(Rush) rushes;  // team by team, in order
    BASE_LIST(Cut) cuts;     // stint by stint, in order
    u32 made;                // the kinds of guess that there are
    b32 has_moves;
} Teams;

// Whether the recorder saw each task being taken.
static b32 team_shows_tasks(const Team *team)
{
    return 2 * team->sharers > team->threads && team->backlog > 0;
}

static b32 team_is_take(const Graph *graph, i32 id)
{
    const Step *step = &graph->steps[id];
    return step->action == STEP_WAIT && graph->events[id].stack >= 0 &&
           (graph->events[id].kind == EVENT_TAKE ||
            (graph->events[id].kind == EVENT_WAIT &&
             graph->events[step->cause].kind == EVENT_POST));
}

static b32 team_is_idle(const Graph *graph, i32 id)
{
    const Step *step = &graph->steps[id];
    return graph->events[id].kind != EVENT_LOCK && graph->events[id].stack >= 0 &&
           ((step->action == STEP_WAIT && step->waker >= 0) || step->action == STEP_END);
}

static i32 team_find_root(i32 *parents, i32 id)
{
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
}

// Puts the thread in one team with all that have given the same `key`. Returns the first of them.
static i32 team_join(Arena *scratch, Teams *teams, Map *known, u64 key, i32 thread)
{
    i32 other = base_lookup(scratch, known, key, thread);
    teams->of_thread[team_find_root(teams->of_thread, thread)] =
        team_find_root(teams->of_thread, other);
    return other;
}

// A team's threads take from one queue, or go idle at one site, or mostly run one routine; or they
// never go idle, and one call creates them. A thread that keeps time is in none.
static void team_find_members(const Model *model, Teams *teams)
{
    const Ledger *ledger = model->ranks->ledger;
    Arena *scratch = model->ranks->scratch;
    const Graph *graph = teams->graph;
    const i32 *routine_of = model->ranks->levels[LEVEL_ROUTINE].of_stack;
    const u8 *keeps_time = guess_find_timekeepers(scratch, graph);
    i32 threads = graph->run->threads.count, *backlogs = BASE_NEW(scratch, i32, threads);
    Map known = {0}, counts = {0};
    for (i32 thread = 0; thread < threads; thread++) teams->of_thread[thread] = thread;
    for (i32 thread = 0; thread < threads; thread++) {
        const Strand *strand = &graph->strands[thread];
        i32 hottest = -1, most = 0, last_site = -1;
        for (i32 id = keeps_time[thread] ? -1 : strand->first; id >= 0;
             id = graph->steps[id].next) {
            const Event *event = &graph->events[id];
            i32 stack = graph_sample(graph, id);
            if (team_is_take(graph, id)) { // from version 3 on, a take's value is its port
                i64 queue = event->kind == EVENT_TAKE && ledger->version >= 3 ? -event->value
                                                                              : event->object;
                i32 first = team_join(scratch, teams, &known,
                                      base_pair(3 + (last_site = event->stack), queue), thread);
                if (first != thread) teams->shares[first] = teams->shares[thread] = 1;
                backlogs[thread] += graph->steps[id].waker < 0 ? 1 : -1;
            } else if (team_is_idle(graph, id) && event->stack != last_site) {
                team_join(scratch, teams, &known, base_pair(1, last_site = event->stack), thread);
            }
            if (stack < 0 || model_waits_at(model, stack) || ledger->stacks.items[stack].owner < 0)
                continue;
            i32 count = ++*base_slot(scratch, &counts, base_pair(thread, routine_of[stack]), 0);
            if (count > most) hottest = routine_of[stack];
            most = BASE_MAX(most, count);
        }
        if (most >= MODEL_ENOUGH_SAMPLES)
            team_join(scratch, teams, &known, base_pair(2, hottest), thread);
        if (last_site < 0 && !keeps_time[thread] && strand->starter >= 0 &&
            graph->events[strand->starter].kind >= EVENT_CREATE)
            team_join(scratch, teams, &known, base_pair(0, graph->events[strand->starter].stack),
                      thread);
    }
    for (i32 thread = 0; thread < threads; thread++) {
        Team *team =
            &teams->teams[teams->of_thread[thread] = team_find_root(teams->of_thread, thread)];
        team->threads++;
        team->sharers += teams->shares[thread];
        team->backlog += backlogs[thread];
    }
}

// A member is out of work from its first sample in a spin, or else from its wait.
static void team_find_stints(const Model *model, Teams *teams, i32 thread)
{
    const Graph *graph = teams->graph;
    const Strand *strand = &graph->strands[thread];
    b32 only_takes = team_shows_tasks(&teams->teams[teams->of_thread[thread]]);
    Stint stint = {thread, teams->of_thread[thread], -1, -1, 0, -1, strand->start_ns, -1};
    for (i32 id = strand->first; id >= 0; id = graph->steps[id].next) {
        const Step *step = &graph->steps[id];
        i32 next = graph_sample(graph, step->next);
        b32 spins = !only_takes && model_waits_at(model, graph_sample(graph, id));
        b32 closes = step->action == STEP_END || team_is_take(graph, id) ||
                     (!only_takes && team_is_idle(graph, id)) ||
                     (spins && next >= 0 && !model_waits_at(model, next));
        if (!spins && graph_sample(graph, id) >= 0) stint.end_ns = -1;
        if (stint.end_ns < 0 && (spins || closes || step->next < 0)) stint.end_ns = step->at_ns;
        if (!closes && step->next >= 0) continue;
        stint.closes = step->next < 0 ? -1 : id;
        *BASE_PUSH(model->ranks->arena, teams->stints) = stint;
        stint = (Stint){thread, stint.team, id, -1, 0, -1, step->leave_ns, -1};
    }
}

// Goes through the starts and ends of the stints in order of time. A first pass finds how wide each
// team is, and a second its rushes.
static void team_find_rushes(const Model *model, Teams *teams)
{
    Arena *scratch = model->ranks->scratch;
    const Graph *graph = teams->graph;
    i32 count = 2 * teams->stints.count, threads = graph->run->threads.count;
    f64 *keys = BASE_NEW(scratch, f64, count);
    for (i32 i = 0; i < count; i++)
        keys[i] =
            -(f64)(i % 2 ? teams->stints.items[i / 2].end_ns : teams->stints.items[i / 2].start_ns);
    const i32 *by_time = base_order(scratch, keys, count);
    for (i32 i = 0; i < count; i++) keys[i] = -teams->stints.items[by_time[i] >> 1].team;
    const i32 *order = base_order(scratch, keys, count);
    i32 *busy = BASE_NEW(scratch, i32, threads), *alive = BASE_NEW(scratch, i32, threads);
    for (i32 i = 0; i < 2 * count; i++) {
        i32 edge = by_time[order[i % count]], ends = edge % 2;
        Stint *stint = &teams->stints.items[edge / 2];
        Team *team = &teams->teams[stint->team];
        i32 before = busy[stint->team], now = busy[stint->team] += ends ? -1 : 1;
        if (i < count) {
            alive[stint->team] +=
                ends ? -(stint->closes < 0 &&
                         graph->steps[graph->strands[stint->thread].last].action != STEP_END)
                     : stint->opens < 0;
            team->members = BASE_MAX(team->members, alive[stint->team]);
            team->width =
                (i32)BASE_MIN(BASE_MAX(team->width, now), model->ranks->ledger->machine.cores);
            if (!ends) stint->others = before;
            continue;
        }
        if (team->width < 2 || team_shows_tasks(team)) continue;
        if (!ends && now == team->width) {
            i32 opener = stint->opens < 0 ? graph->strands[stint->thread].starter
                         : graph->steps[stint->opens].cause < 0 ? stint->opens
                                                                : graph->steps[stint->opens].cause;
            if (!team->rush_count++) team->first_rush = teams->rushes.count;
            *BASE_PUSH(model->ranks->arena, teams->rushes) =
                (Rush){stint->start_ns, BASE_FOREVER, opener, -1, now};
        }
        Rush *rush = team->rush_count ? &teams->rushes.items[teams->rushes.count - 1] : 0;
        if (!rush) continue;
        if (now >= team->width) rush->busy = BASE_MAX(rush->busy, now);
        if (ends && before == team->width)
            *rush = (Rush){rush->start_ns, stint->end_ns, rush->opener, edge / 2, rush->busy};
        if (ends && stint->start_ns < rush->end_ns) stint->rush = teams->rushes.count - 1;
    }
}

static i32 team_first_step(const Graph *graph, const Stint *stint)
{
    return stint->opens < 0 ? graph->strands[stint->thread].first : graph->steps[stint->opens].next;
}

// The step after `id` in the stint, whose closing step is its last, or -1.
static i32 team_next_step(const Graph *graph, const Stint *stint, i32 id)
{
    return id == stint->closes ? -1 : graph->steps[id].next;
}

// The same, but only up to the next call.
static i32 team_next_in_stretch(const Graph *graph, const Stint *stint, i32 id)
{
    return ledger_is_hold(graph->events[id].kind) ? team_next_step(graph, stint, id) : -1;
}

// The stack at which the step found its thread at work, or -1.
static i32 team_sample(const Model *model, const Graph *graph, i32 id)
{
    return model_waits_at(model, graph_sample(graph, id)) ? -1 : graph_sample(graph, id);
}

// Short tasks fill the gaps, so members run out of work in them. A function in which the first to
// do so is found under half as often as members are is one of long tasks, which must stay whole.
// Returns, by stack, 1 + the outermost such function, or 0.
static i32 *team_find_long_tasks(const Model *model, const Teams *all)
{
    const Ledger *ledger = model->ranks->ledger;
    Arena *scratch = model->ranks->scratch;
    f64 *samples = BASE_NEW(scratch, f64, ledger->stacks.count + 1),
        *lasts = BASE_NEW(scratch, f64, ledger->stacks.count + 1);
    for (const Teams *teams = all; teams < all + model->graphs.count; teams++) {
        for (const Stint *stint = teams->stints.items; stint < BASE_END(teams->stints); stint++) {
            i32 last = -1;
            for (i32 id = team_first_step(teams->graph, stint); id >= 0 && stint->rush >= 0;
                 id = team_next_step(teams->graph, stint, id))
                if (team_sample(model, teams->graph, id) >= 0)
                    samples[1 + (last = teams->graph->events[id].stack)]++;
            if (last >= 0 && teams->rushes.items[stint->rush].ender == stint - teams->stints.items)
                lasts[1 + last]++;
        }
    }
    Map functions = {0};
    i32 *of_source = BASE_NEW(scratch, i32, ledger->sources.count),
        *long_of = BASE_NEW(scratch, i32, ledger->stacks.count);
    f64 *by_function = BASE_NEW(scratch, f64, 2 * (i64)ledger->sources.count);
    for (i32 stack = ledger->stacks.count - 1; stack >= 0; stack--) {
        const Address *address = ledger_address(ledger, stack);
        samples[1 + ledger->stacks.items[stack].parent] += samples[1 + stack];
        lasts[1 + ledger->stacks.items[stack].parent] += lasts[1 + stack];
        for (i32 i = address->first_source;
             i < address->first_source + address->source_count && samples[1 + stack] > 0; i++) {
            Span name = ledger->sources.items[i].function;
            of_source[i] = base_lookup(
                scratch, &functions,
                name.length ? base_hash(name) : base_pair(address->module, address->start), i);
            by_function[2 * of_source[i]] += samples[1 + stack];
            by_function[2 * of_source[i] + 1] += lasts[1 + stack];
        }
    }
    for (i32 stack = 0; stack < ledger->stacks.count; stack++) {
        const Address *address = ledger_address(ledger, stack);
        if (ledger->stacks.items[stack].parent >= 0)
            long_of[stack] = long_of[ledger->stacks.items[stack].parent];
        for (i32 i = address->first_source;
             i < address->first_source + address->source_count && samples[1 + stack] > 0; i++)
            if (!long_of[stack] && 2 * by_function[2 * of_source[i] + 1] * samples[0] <
                                       by_function[2 * of_source[i]] * lasts[0])
                long_of[stack] = 1 + of_source[i];
    }
    return long_of;
}

// Sums for the slope of how late members finish on how much more they were paused than was their
// due.
typedef struct {
    f64 paused_squared, product, late_squared, freedom;
} Lateness;

static void team_add_lateness(Lateness *sum, Lateness part)
{
    *sum = (Lateness){sum->paused_squared + part.paused_squared, sum->product + part.product,
                      sum->late_squared + part.late_squared, sum->freedom + part.freedom};
}

// Which threads get a pause is drawn by lot, so each is an experiment that a run's noise does not
// touch. Adds one planted run's to the routine in which each stint was last paused or sampled.
static void team_measure_lateness(const Model *model, const Teams *teams, const i32 *long_of,
                                  Lateness *by_routine)
{
    Arena *scratch = model->ranks->scratch;
    const Graph *graph = teams->graph;
    const Level *routines = &model->ranks->levels[LEVEL_ROUTINE];
    f64 *holds = BASE_NEW(scratch, f64, 2 * (i64)routines->rows.count),
        *sums = BASE_NEW(scratch, f64, 3 * (i64)teams->rushes.count);
    f64 *paused_ns = BASE_NEW(scratch, f64, teams->stints.count);
    f64 *ends_ns =
        BASE_NEW(scratch, f64, teams->stints.count); // a queue for a lock would hide a pause
    i32 *lasts = BASE_NEW(scratch, i32, teams->stints.count);
    for (i32 pass = 0; pass < 3; pass++) {
        for (i32 i = 0; i < teams->stints.count; i++) {
            const Stint *stint = &teams->stints.items[i];
            if (stint->rush < 0) continue;
            f64 *sum = &sums[3 * stint->rush];
            if (!pass) ends_ns[i] = (f64)stint->end_ns;
            for (i32 id = team_first_step(graph, stint); id >= 0 && pass < 2;
                 id = team_next_step(graph, stint, id)) {
                const Step *step = &graph->steps[id];
                i32 stack = team_sample(model, graph, id),
                    routine = stack < 0 ? -1 : routines->of_stack[stack];
                if (pass && graph->events[id].kind == EVENT_LOCK)
                    ends_ns[i] -= (f64)(step->end_ns - step->at_ns);
                if (routine < 0 || long_of[stack] ||
                    step->at_ns > teams->rushes.items[stint->rush].end_ns)
                    continue;
                f64 *hold = &holds[2 * routine], held_ns = (f64)(step->end_ns - step->at_ns);
                if (pass) paused_ns[i] += held_ns - hold[1] / hold[0];
                if (!pass) hold[0]++;
                if (!pass) hold[1] += held_ns;
                lasts[i] = 1 + routine;
            }
            if (pass == 1 && lasts[i]) sum[0]++;
            if (pass == 1 && lasts[i]) sum[1] += paused_ns[i];
            if (pass == 1 && lasts[i]) sum[2] += ends_ns[i];
            if (pass < 2 || !lasts[i]) continue;
            f64 paused = paused_ns[i] - sum[1] / sum[0], late = ends_ns[i] - sum[2] / sum[0];
            team_add_lateness(&by_routine[lasts[i] - 1], (Lateness){paused * paused, paused * late,
                                                                    late * late, 1 - 1 / sum[0]});
        }
    }
}

// Decides each team's case by the pauses in the routines that it runs or, in a run without samples,
// by all.
static void team_decide(const Model *model, Teams *teams, const Lateness *by_routine)
{
    Arena *scratch = model->ranks->scratch;
    const Graph *graph = teams->graph;
    Lateness *sums = BASE_NEW(scratch, Lateness, graph->run->threads.count);
    const Level *routines = &model->ranks->levels[LEVEL_ROUTINE];
    Map counted = {0};
    for (i32 id = 0; id < graph->count && graph->run->looks.count; id++) {
        i32 stack = graph_sample(graph, id), team = teams->of_thread[graph->events[id].thread];
        i32 routine = stack < 0 ? -1 : routines->of_stack[stack];
        if (routine >= 0 && base_lookup(scratch, &counted, base_pair(team, routine), id) == id)
            team_add_lateness(&sums[team], by_routine[routine]);
    }
    for (i32 i = 0; i < routines->rows.count && !graph->run->looks.count; i++)
        team_add_lateness(sums, by_routine[i]);
    for (i32 i = 0; i < graph->run->threads.count; i++) {
        Team *team = &teams->teams[i];
        const Lateness *sum = &sums[graph->run->looks.count ? i : 0];
        if (!team->rush_count) continue;
        f64 slope = base_ratio(sum->product, sum->paused_squared), freedom = sum->freedom - 1;
        f64 margin =
            stats_student(freedom) * base_root(base_ratio(sum->late_squared - slope * sum->product,
                                                          freedom * sum->paused_squared));
        team->moves = sum->paused_squared > 0 && slope < TEAM_STAYS_SLOPE;
        team->is_open = freedom < 0.5 || sum->paused_squared == 0 ||
                        base_abs(slope - TEAM_STAYS_SLOPE) < margin;
        teams->made |= team->is_open ? GUESS_OTHERWISE : 0;
        teams->has_moves |= team->moves && !team->is_open;
    }
}

static Cut team_make_cut(const Graph *graph, i64 at_ns, i32 step, i32 stint, i32 kind, i32 rush)
{
    i64 start_ns = graph_work_start_ns(graph, step);
    return (Cut){at_ns,
                 step,
                 stint,
                 kind,
                 rush,
                 (f32)base_ratio((f64)BASE_MAX(at_ns - start_ns, 0),
                                 (f64)(graph->steps[step].at_ns - start_ns))};
}

// The next time after `after_ns`, up to `until_ns`, at which work in a rush may be cut; or -1.
// Tasks get ever shorter towards the rush's end, so that members would finish together however
// fast.
static i64 team_next_cut_ns(const Rush *rush, i64 after_ns, i64 until_ns)
{
    for (i32 i = 0; i <= TEAM_HALVINGS + 1; i++) {
        i64 at_ns =
            rush->end_ns - (i > TEAM_HALVINGS ? 1 : (rush->end_ns - rush->start_ns - 1) >> i);
        if (at_ns > BASE_MAX(after_ns, rush->start_ns)) return at_ns <= until_ns ? at_ns : -1;
    }
    return -1;
}

// Cuts a stint within its team's rushes: between samples, and towards each rush's end. Had a task
// been waiting at any other time, an idle member would have taken it. A long task or a lock's hold
// is not cut.
static void team_cut_stint(const Model *model, Teams *teams, const i32 *long_of, i32 index)
{
    const Graph *graph = teams->graph;
    const Stint *stint = &teams->stints.items[index];
    i32 rush = stint->rush, before = -1, after = -1, held = 0; // the first two of those are samples
    while (rush > teams->teams[stint->team].first_rush &&
           teams->rushes.items[rush - 1].end_ns > stint->start_ns)
        rush--;
    // A rush far shorter than both the stint and a look is two members' tasks overlapping by
    // chance.
    i64 last_ns = stint->start_ns,
        least_ns = BASE_MIN(stint->end_ns - last_ns, guess_reach_ns(graph)) / 8;
    for (i32 id = team_first_step(graph, stint); id >= 0; id = team_next_step(graph, stint, id)) {
        const Step *step = &graph->steps[id];
        if (after == before)
            for (after = id; after >= 0 && team_sample(model, graph, after) < 0;)
                after = team_next_step(graph, stint, after);
        if (after < 0) after = -2;
        i32 longs[2] = {before < 0 ? 0 : long_of[graph->events[before].stack],
                        after < 0 ? 0 : long_of[graph->events[after].stack]};
        i64 middle_ns = before < 0  ? -1
                        : after < 0 ? BASE_FOREVER
                                    : (graph->steps[before].end_ns + graph->steps[after].at_ns) / 2;
        while (last_ns < step->at_ns && rush <= stint->rush) {
            const Rush *during = &teams->rushes.items[rush];
            b32 is_brief = during->end_ns - during->start_ns < least_ns;
            rush += is_brief;
            if (is_brief) continue;
            i64 at_ns = team_next_cut_ns(during, last_ns, step->at_ns);
            if (middle_ns > BASE_MAX(last_ns, during->start_ns) &&
                middle_ns < BASE_MIN(during->end_ns, at_ns < 0 ? step->at_ns : at_ns))
                at_ns = middle_ns;
            if (at_ns < 0 && during->end_ns > step->at_ns) break;
            rush += at_ns < 0;
            if (at_ns < 0) continue;
            last_ns = at_ns;
            if (held ||
                (at_ns == middle_ns ? longs[0] && longs[0] == longs[1] : longs[at_ns > middle_ns]))
                continue;
            *BASE_PUSH(model->ranks->arena, teams->cuts) =
                team_make_cut(graph, at_ns, id, index, CUT_TASK, rush);
        }
        held = BASE_MAX(held + (step->action == STEP_LOCK) - (step->action == STEP_UNLOCK), 0);
        if (id == after) before = after;
    }
}

// A wake by the last busy member is likely to mean that all the team's tasks are done, though no
// other member said so: surely, if most wakes from its site are such. A member is as good as idle
// within a sixteenth of the waker's stint. Returns the latch of each stint, whose step is -1 if it
// has none.
static Cut *team_find_latches(const Model *model, const Teams *teams)
{
    Arena *scratch = model->ranks->scratch;
    const Graph *graph = teams->graph;
    i32 count = teams->stints.count,
        *votes = BASE_NEW(scratch, i32, model->ranks->ledger->stacks.count + 1);
    i32 *stint_of =
        BASE_NEW(scratch, i32, graph->count); // 1 + that of each step that wakes another
    Cut *latches = BASE_NEW(scratch, Cut, count);
    f64 *keys = BASE_NEW(scratch, f64, count);
    for (i32 id = 0; id < graph->count; id++)
        if (graph->steps[id].action == STEP_WAIT && graph->events[id].kind != EVENT_LOCK)
            stint_of[graph->steps[id].cause] = -1;
    for (i32 i = 0; i < count; i++) {
        const Stint *stint = &teams->stints.items[i];
        latches[i].step = -1;
        keys[i] = -(f64)stint->start_ns;
        for (i32 id = team_first_step(graph, stint); id >= 0; id = team_next_step(graph, stint, id))
            if (stint_of[id]) stint_of[id] = i + 1;
    }
    const i32 *order = base_order(scratch, keys, count);
    i64 *ends_ns =
        BASE_NEW(scratch, i64, 2 * (i64)graph->run->threads.count); // each team's last two, so far
    for (i32 id = 0, begun = 0; id < graph->count; id++) {
        for (;
             begun < count && teams->stints.items[order[begun]].start_ns <= graph->events[id].at_ns;
             begun++) {
            const Stint *stint = &teams->stints.items[order[begun]];
            i64 *last = &ends_ns[2 * stint->team];
            last[1] = BASE_MAX(last[1], BASE_MIN(last[0], stint->end_ns));
            last[0] = BASE_MAX(last[0], stint->end_ns);
        }
        if (stint_of[id] <= 0) continue;
        const Stint *stint = &teams->stints.items[stint_of[id] - 1];
        const i64 *last = &ends_ns[2 * stint->team];
        i64 at_ns = graph->steps[id].at_ns, other_ns = last[last[0] == stint->end_ns];
        if (latches[stint_of[id] - 1].step >= 0) continue;
        b32 is_last = other_ns <= at_ns + (at_ns - stint->start_ns) / 16;
        votes[1 + graph->events[id].stack] += is_last ? 1 : -1;
        if (is_last)
            latches[stint_of[id] - 1] = (Cut){at_ns, id, stint_of[id] - 1, CUT_LATCH, -1, 1};
    }
    for (i32 i = 0; i < count; i++)
        if (latches[i].step >= 0 && votes[1 + graph->events[latches[i].step].stack] > 0)
            latches[i].kind = CUT_SURE_LATCH;
    return latches;
}

// Tails decide when a round ends, and are not like the rest of a stint: the longer one is, the
// likelier it is a long task. So one with too few samples of its own leans on those of other tails
// as long. Returns the stint's tail, whose step is -1 if it needs no pool.
static Cut team_pool_tail(Model *model, Map *known, const Teams *teams, const i32 *pools, i32 index)
{
    const Graph *graph = teams->graph;
    const Stint *stint = &teams->stints.items[index];
    i64 from_ns = stint->rush < 0 ? BASE_FOREVER : teams->rushes.items[stint->rush].end_ns;
    i32 first = team_first_step(graph, stint), count = 0;
    if (from_ns >= stint->end_ns) return (Cut){.step = -1};
    while (graph->steps[first].at_ns <= from_ns) first = graph->steps[first].next;
    i32 last = first;
    while (team_next_in_stretch(graph, stint, last) >= 0) last = graph->steps[last].next;
    i32 sites =
        model_pool(model, known, base_pair(-1, model_widen(model, pools[first], POOL_SITES)), -1);
    i32 pool = model_pool(
        model, known,
        base_pair(sites, model_octave(BASE_MIN(graph->steps[last].at_ns, stint->end_ns) - from_ns)),
        sites);
    for (i32 id = first; id >= 0; id = team_next_in_stretch(graph, stint, id)) {
        if (team_sample(model, graph, id) < 0) continue;
        if (!count++) pool = model_pool(model, 0, 0, pool);
        model->pools.items[pool].prior = 0;
        model_add_hit(model, pool, graph->events[id].stack);
    }
    return count > 1 ? (Cut){.step = -1}
                     : team_make_cut(graph, from_ns, first, index, CUT_TAIL, pool);
}

// Keeps a stint's cuts in order.
static void team_insert_cut(Arena *arena, Teams *teams, Cut cut)
{
    if (cut.step < 0) return;
    i32 at = teams->cuts.count;
    BASE_PUSH(arena, teams->cuts);
    Cut *cuts = teams->cuts.items;
    for (; at && cuts[at - 1].stint == cut.stint &&
           (cuts[at - 1].at_ns > cut.at_ns || cuts[at - 1].step > cut.step);
         at--)
        cuts[at] = cuts[at - 1];
    cuts[at] = cut;
}

static void team_cut(const Model *model, Teams *teams, const i32 *long_of, const Cut *tails)
{
    const Cut *latches = team_find_latches(model, teams);
    for (i32 i = 0; i < teams->stints.count; i++) {
        const Team *team = &teams->teams[teams->stints.items[i].team];
        if ((team->moves || team->is_open) && teams->stints.items[i].rush >= 0)
            team_cut_stint(model, teams, long_of, i);
        if (tails[i].step >= 0 &&
            model->pools.items[model_widen(model, tails[i].rush, POOL_SITES)].samples > 0)
            team_insert_cut(model->ranks->arena, teams, tails[i]);
        team_insert_cut(model->ranks->arena, teams, latches[i]);
        if (latches[i].step >= 0 && (latches[i].kind == CUT_SURE_LATCH || team->moves))
            teams->made |= GUESS_LATCH;
    }
}

// The teams of each of the model's graphs.
static Teams *team_find_all(Model *model)
{
    Arena *arena = model->ranks->arena, *scratch = model->ranks->scratch;
    i64 start = scratch->used;
    Teams *all = BASE_NEW(arena, Teams, model->graphs.count);
    for (i32 i = 0; i < model->graphs.count; i++, scratch->used = start) {
        i32 threads = model->graphs.items[i].run->threads.count;
        all[i] = (Teams){.graph = &model->graphs.items[i],
                         .of_thread = BASE_NEW(arena, i32, threads),
                         .shares = BASE_NEW(arena, u8, threads),
                         .teams = BASE_NEW(arena, Team, threads)};
        team_find_members(model, &all[i]);
        for (i32 thread = 0; thread < threads; thread++)
            if (all[i].teams[all[i].of_thread[thread]].threads > 1)
                team_find_stints(model, &all[i], thread);
        team_find_rushes(model, &all[i]);
    }
    const i32 *long_of = team_find_long_tasks(model, all);
    Lateness *by_routine =
        BASE_NEW(scratch, Lateness, model->ranks->levels[LEVEL_ROUTINE].rows.count);
    Cut **tails = BASE_NEW(scratch, Cut *, model->graphs.count);
    Map known = {0};
    for (i32 i = 0; i < model->graphs.count; i++) {
        tails[i] = BASE_NEW(scratch, Cut, all[i].stints.count);
        for (i32 k = 0; k < all[i].stints.count && model->pools_of[i]; k++)
            tails[i][k] = team_pool_tail(model, &known, &all[i], model->pools_of[i], k);
    }
    i64 mark = scratch->used;
    for (i32 i = 0; i < model->graphs.count; i++, scratch->used = mark)
        if (!model->pools_of[i]) team_measure_lateness(model, &all[i], long_of, by_routine);
    for (i32 i = 0; i < model->graphs.count; i++, scratch->used = mark) {
        if (!model->pools_of[i]) continue;
        team_decide(model, &all[i], by_routine);
        team_cut(model, &all[i], long_of, tails[i]);
    }
    scratch->used = start;
    return all;
}

// >>script A graph and some of its guesses, as orders that a replay can follow without knowing
// which were guessed.

enum {
    ORDER_GO,
    ORDER_DELAY,    // for `delay_ns`
    ORDER_SLEEP,    // the same, which the program could make shorter
    ORDER_QUEUED,   // ... which is part of the work before the order `other`
    ORDER_DEADLINE, // until `delay_ns` after the order `other` was left
    ORDER_TICK,     // for `delay_ns`, and on to a whole number of ticks after that
    ORDER_LOCK,     // the lock `other`
    ORDER_SHARE,    // ... along with others
    ORDER_UNLOCK
};

// Work, wait for `gate`, arrive, wait for `cause`, act, and leave. The first orders are numbered
// like the graph's steps, and cuts follow. Any index may be -1, for none.
typedef struct {
    f32 work_ns, spin_ns; // the second is left out
    f32 tail_ns, call_ns; // of the call before, which is at `call_stack`
    f32 hold_ns, delay_ns;
    i32 pool, pool_before; // what the work is: each says so for half of it
    i32 previous, next, gate, cause, other, stack, call_stack;
    i32 task; // that begins here, so that whoever arrives goes no further
    u8 action;
    u8 is_away;      // the work needs no core
    u8 spins;        // it keeps its core while it waits
    u8 barges;       // it takes a lock that is free, whoever is queueing
    u8 is_cut_short; // it does not wait for `cause`, which only ends the action early
} Order;

// A team's tasks start in order, each once no more than `room` of those before it are unfinished.
typedef struct {
    i32 order, team, room;
    b32 is_bound; // it goes on from its own thread's arrival
    i64 at_ns;    // in the recording
} Task;

typedef struct {
    const Graph *graph;
    BASE_LIST(Order) orders;
    BASE_LIST(Task) tasks; // team by team
    i32 *firsts;           // by thread
    i64 cores;
} Script;

// The one place where guesses change what a step does.
static void script_choose_action(Order *order, const Guesses *guesses, i32 id, u32 kinds)
{
    const Graph *graph = guesses->graph;
    const Step *step = &graph->steps[id];
    const Guess *guess = &guesses->of[id];
    i32 part = kinds & GUESS_PARTNER && guess->partner >= 0 ? guess->part : PART_NONE;
    u32 pace = guess->pace == PACE_OPEN ? GUESS_ALL_DEADLINES : guess->pace ? GUESS_DEADLINE : 0;
    if (part == PART_SPIN_END && step->action != STEP_HELD)
        order->gate = guess->partner; // before the call
    else if (part) order->cause = guess->partner;
    order->spins = part == PART_SPIN_END && !guess->is_away;
    if (step->lock >= 0) {
        b32 is_shared = graph->events[id].kind == EVENT_LOCK && graph->events[id].value;
        order->action = step->action == STEP_UNLOCK ? ORDER_UNLOCK
                        : is_shared                 ? ORDER_SHARE
                                                    : ORDER_LOCK;
        order->other = step->lock;
        order->barges = graph->events[id].kind == EVENT_LOCK && !is_shared && kinds & GUESS_BARGING;
    } else if (step->is_timed && !(kinds & GUESS_TIMED)) {
        order->cause = -1;
        order->action = ORDER_DELAY;
        order->delay_ns = (f32)(step->leave_ns - step->at_ns) + guess->queued_ns;
    } else if (part == PART_POLL_END) {
        order->action = ORDER_DELAY;
        order->delay_ns = (f32)BASE_MAX(
            step->end_ns - BASE_MAX(graph->steps[guess->partner].at_ns, step->at_ns), 0);
    } else if (guess_is_outside(step)) {
        b32 is_paced = guess->beat >= 0 && (step->action == STEP_TIMER || kinds & pace);
        b32 ticks = is_paced && step->action == STEP_DELAY && guess->pace == PACE_TICK;
        order->action = ticks              ? ORDER_TICK
                        : is_paced         ? ORDER_DEADLINE
                        : order->cause < 0 ? ORDER_SLEEP
                                           : ORDER_DELAY;
        order->other = guess->beat;
        order->is_cut_short = order->cause >= 0;
        order->delay_ns = (f32)(ticks ? graph->events[id].value
                                      : step->end_ns - (is_paced ? graph->steps[guess->beat].end_ns
                                                                 : step->at_ns));
        if (step->action == STEP_TIMER &&
            !cause_blocked(graph->run, &graph->events[id])) // it was already due
            order->delay_ns =
                (f32)base_clamp((f64)graph->events[step->timer].value, 0, order->delay_ns);
    } else if (part == PART_SPIN_END &&
               step->action == STEP_HELD) { // it was still waiting for that work
        order->action = ORDER_QUEUED;
        order->other = guess->partner;
        order->delay_ns = (f32)BASE_MAX(step->end_ns - graph->steps[guess->partner].end_ns, 0);
    } else if (guess->displacer >= 0 && kinds & GUESS_CORES) {
        order->action = kinds & GUESS_QUEUED ? ORDER_QUEUED : ORDER_DELAY;
        order->other = guess->displacer;
        order->delay_ns = guess->queued_ns;
    }
}

static Order script_make_order(const Guesses *guesses, i32 id, u32 kinds)
{
    const Graph *graph = guesses->graph;
    const Step *step = &graph->steps[id];
    const Guess *guess = &guesses->of[id],
                *before = step->previous < 0 ? 0 : &guesses->of[step->previous];
    Order order = {.work_ns = guess->work_ns,
                   .pool = guesses->pools[id],
                   .pool_before = guesses->pools[id],
                   .previous = step->previous,
                   .next = step->next,
                   .cause = step->cause,
                   .other = -1,
                   .task = -1,
                   .gate =
                       kinds & (guess->is_mutual ? GUESS_GATE : GUESS_ALL_GATES) ? guess->gate : -1,
                   .stack = graph->events[id].stack,
                   .call_stack = -1,
                   .is_away = guess->is_away};
    if (step->action == STEP_HELD) order.hold_ns = (f32)BASE_MAX(step->end_ns - step->at_ns, 1);
    if (before) {
        order.tail_ns = before->tail_ns;
        order.call_ns = before->call_ns;
        order.call_stack = graph->events[step->previous].stack;
        if (graph_sample(graph, step->previous) >= 0 && guess->spin_share == 0 &&
            before->spin_share == 0)
            order.pool_before = guesses->pools[step->previous];
        if (kinds & GUESS_PARTNER && before->overrun_ns > 0)
            order.work_ns *=
                (f32)(1 - base_ratio(before->overrun_ns,
                                     (f64)(step->at_ns - graph->steps[step->previous].end_ns)));
    }
    if (kinds & GUESS_PARTNER) order.spin_ns = guess->spin_share * order.work_ns;
    script_choose_action(&order, guesses, id, kinds);
    return order;
}

// Moves the work of the order `id` from `from` to `to`, as shares of what it first had, into a new
// order before it. Each half of that work has a pool of its own.
static i32 script_split(Arena *arena, Script *script, i32 id, f32 from, f32 to)
{
    i32 fresh = script->orders.count;
    Order *piece = BASE_PUSH(arena, script->orders), *rest = &script->orders.items[id];
    f32 share = (f32)base_clamp(base_ratio(to - from, 1 - from), 0, 1);
    *piece = (Order){rest->work_ns * share,
                     rest->spin_ns * share,
                     rest->tail_ns,
                     rest->call_ns,
                     0,
                     0,
                     to < 0.501f ? rest->pool_before : rest->pool,
                     rest->pool_before,
                     rest->previous,
                     id,
                     -1,
                     -1,
                     -1,
                     -1,
                     rest->call_stack,
                     -1,
                     ORDER_GO,
                     rest->is_away,
                     0,
                     0,
                     0};
    *(rest->previous < 0 ? &script->firsts[script->graph->events[id].thread]
                         : &script->orders.items[rest->previous].next) = fresh;
    rest->previous = fresh;
    rest->work_ns -= piece->work_ns;
    rest->spin_ns -= piece->spin_ns;
    rest->tail_ns = rest->call_ns = 0;
    if (to > 0.499f) rest->pool_before = rest->pool;
    return fresh;
}

static b32 script_moves(const Team *team, u32 kinds)
{
    return kinds & GUESS_MOVES && team->moves != (team->is_open && kinds & GUESS_OTHERWISE);
}

// How many of a team's tasks can be under way. One that is as wide as the machine grows with it.
static i32 script_capacity(const Team *team, i64 recorded_cores, i64 cores)
{
    if (team->width == recorded_cores && cores > recorded_cores) return (i32)cores;
    return team_shows_tasks(team) ? team->width : (i32)BASE_MIN(team->members, recorded_cores);
}

// Makes a task of each stint and cut.
static void script_add_tasks(Arena *arena, Script *script, const Teams *teams, u32 kinds,
                             i64 recorded_cores, i64 cores)
{
    const Graph *graph = script->graph;
    const Cut *cut = teams->cuts.items;
    for (i32 i = 0; i < teams->stints.count; i++) {
        const Stint *stint = &teams->stints.items[i];
        const Team *team = &teams->teams[stint->team];
        b32 moves = script_moves(team, kinds);
        i32 opens = stint->opens, room = script_capacity(team, recorded_cores, cores) - 1,
            step = -1;
        b32 is_free = opens >= 0 && script->orders.items[opens].cause >= 0 &&
                      (moves || (teams->shares[stint->thread] && team_is_take(graph, opens)));
        if (opens < 0)
            opens = script_split(arena, script, graph->strands[stint->thread].first, 0, 0);
        if (is_free && graph->steps[opens].waker >= 0 &&
            script->orders.items[graph->steps[opens].waker].gate == opens)
            script->orders.items[graph->steps[opens].waker].gate = -1; // any member would have done
        *BASE_PUSH(arena, script->tasks) =
            (Task){opens, stint->team, is_free ? BASE_MAX(room, stint->others) : 1 << 30, !is_free,
                   stint->start_ns};
        for (f32 from = 0; cut < BASE_END(teams->cuts) && cut->stint == i; cut++) {
            b32 is_latch = cut->kind == CUT_LATCH || cut->kind == CUT_SURE_LATCH;
            if ((cut->kind <= CUT_LATCH && !moves) || (is_latch && !(kinds & GUESS_LATCH)) ||
                (cut->kind == CUT_TAIL && !(kinds & GUESS_TAILS)))
                continue;
            i32 piece =
                script_split(arena, script, cut->step, cut->step == step ? from : 0, cut->part);
            step = cut->step;
            from = cut->part;
            for (i32 id = step; id >= 0 && cut->kind == CUT_TAIL;
                 id = team_next_in_stretch(graph, stint, id))
                if (script->orders.items[id].spin_ns == 0)
                    script->orders.items[id].pool = script->orders.items[id].pool_before =
                        cut->rush;
            if (cut->kind == CUT_TAIL) continue;
            if (!is_latch)
                script->orders.items[piece].cause = teams->rushes.items[cut->rush].opener;
            *BASE_PUSH(arena, script->tasks) =
                (Task){piece, stint->team,
                       is_latch ? 0 : BASE_MAX(room, teams->rushes.items[cut->rush].busy - 1),
                       is_latch, cut->at_ns};
        }
    }
}

// For a machine with `cores`.
static Script script_make(Arena *arena, const Guesses *guesses, const Teams *teams, u32 kinds,
                          i64 cores)
{
    const Graph *graph = guesses->graph;
    Arena *scratch = guesses->model->ranks->scratch;
    i32 most = teams->stints.count + teams->cuts.count;
    kinds &= ~guess_withheld & (guesses->made | ~(u32)GUESS_PARTNER);
    Script script = {.graph = graph,
                     .firsts = BASE_NEW(arena, i32, graph->run->threads.count),
                     .cores = kinds & GUESS_CORES ? cores : BASE_FOREVER};
    script.orders.items = BASE_NEW(arena, Order, script.orders.capacity = graph->count + most);
    script.tasks.items = BASE_NEW(arena, Task, script.tasks.capacity = most);
    script.orders.count = graph->count;
    for (i32 id = 0; id < graph->count; id++)
        if (graph->steps[id].action)
            script.orders.items[id] = script_make_order(guesses, id, kinds);
    for (i32 i = 0; i < graph->run->threads.count; i++) script.firsts[i] = graph->strands[i].first;
    i64 mark = scratch->used;
    f64 *keys = BASE_NEW(scratch, f64, most);
    Task *unsorted = BASE_NEW(scratch, Task, most);
    script_add_tasks(arena, &script, teams, kinds, guesses->model->ranks->ledger->machine.cores,
                     cores);
    for (i32 i = 0; i < script.tasks.count; i++) keys[i] = -(f64)script.tasks.items[i].at_ns;
    const i32 *by_time = base_order(scratch, keys, script.tasks.count);
    for (i32 i = 0; i < script.tasks.count; i++)
        keys[i] = -(unsorted[i] = script.tasks.items[by_time[i]]).team;
    const i32 *order = base_order(scratch, keys, script.tasks.count);
    for (i32 i = 0; i < script.tasks.count; i++)
        script.orders.items[(script.tasks.items[i] = unsorted[order[i]]).order].task = i;
    scratch->used = mark;
    return script;
}

// >>replay A recorded run again, with some code faster: threads share the cores, and waits wait for
// their causes.

#define REPLAY_MOST_PATHS 1000 // units of a window whose critical paths are followed
#define REPLAY_MOST_HELD 4     // locks that one thread is modelled to hold at once

typedef struct {
    const f64 *weights; // by stack: the share of its time that is removed; null for none
    const f64 *shares;  // the same by pool
    b32 keeps_holds;    // causext's own samples take their time
    const u8 *planted;  // ... and by stack, those in which `pause_chance` of them become pauses
    f64 pause_chance, pause_ns;
} Change;

enum {
    PHASE_WORK,
    PHASE_HOLD,
    PHASE_GATE,
    PHASE_ARRIVE,
    PHASE_BOUND,
    PHASE_CAUSE,
    PHASE_ACT,
    PHASE_LEAVE,
    PHASE_RETRY
};

// A thread, or a task of a team.
typedef struct {
    i32 order, phase; // what it does when it is next woken
    i32 ticket;       // rises with every wake, so that of two things awaited only the first counts
    i32 team;         // or -1
    i64 awaits_ns; // for a task that has begun: when what it waits for came in the recording, or 0
    b32 on_core;
    i32 next_in_queue; // 1 + the player behind it at a lock, or the next that is not in use
    i32 held[REPLAY_MOST_HELD], held_count;
} Player;

// A player that is to be woken: at `time`, or by the order in whose list it is.
typedef struct {
    f64 time;
    i32 player, ticket, next;
} Call;

typedef BASE_LIST(Call) Calls;

typedef struct {
    i32 holders;    // -1 for an exclusive one
    i32 head, tail; // of the queue: 1 + a player, or 0
    i32 released;   // 1 + the order that last let go of it
    b32 is_waking;  // its first in the queue is on the way to try again
} Lock;

// When an order was arrived at and left, plus 1; or 0.
typedef struct {
    f64 arrived_ns, left_ns;
    i32 listening;          // 1 + the first of its listeners
    i32 gated_by, freed_by; // 1 + the order whose arrival let it arrive; let it leave
} Visit;

typedef struct {
    const Script *script;
    Change change;
    Arena *scratch;
    i64 runnable;
    f64 now_ns, core_ns; // the clock, and the time that a runnable thread has had on a core
    f64 pauses_due;
    BASE_LIST(Player) players;
    i32 spare; // 1 + a player that is not in use
    Lock *locks;
    Calls working, sleeping; // heaps, by `core_ns` and by `now_ns`
    Calls ready, listeners;
    Visit *visits;
    i32 *next_task, *unfinished, *awaiting; // by team
} Replay;

static void replay_push(Replay *replay, Calls *heap, f64 time, i32 player)
{
    Call call = {time, player, replay->players.items[player].ticket, 0};
    BASE_PUSH(replay->scratch, *heap);
    i32 at = heap->count - 1;
    for (; at && heap->items[(at - 1) / 2].time > time; at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = call;
}

static Call replay_pop(Calls *heap)
{
    Call top = heap->items[0], last = heap->items[--heap->count];
    i32 at = 0;
    for (i32 child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        child += child + 1 < heap->count && heap->items[child + 1].time < heap->items[child].time;
        if (heap->items[child].time >= last.time) break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return top;
}

static void replay_set_core(Replay *replay, Player *player, b32 on_core)
{
    replay->runnable += on_core - player->on_core;
    player->on_core = on_core;
}

// Returns 1, for a player that now has to wait.
static b32 replay_sleep(Replay *replay, i32 id, f64 until_ns)
{
    replay_set_core(replay, &replay->players.items[id], 0);
    replay_push(replay, &replay->sleeping, until_ns, id);
    return 1;
}

static b32 replay_try_lock(Replay *replay, Player *player)
{
    const Order *order = &replay->script->orders.items[player->order];
    Lock *lock = &replay->locks[order->other];
    if (order->action == ORDER_SHARE ? lock->holders < 0 : lock->holders != 0) return 0;
    lock->holders = order->action == ORDER_SHARE ? lock->holders + 1 : -1;
    player->held[player->held_count++] = order->other;
    return 1;
}

// Hands a fair lock to the first in its queue. One that is not is free for all while that one
// wakes.
static void replay_pass_lock(Replay *replay, i32 id)
{
    Lock *lock = &replay->locks[id];
    while (lock->head && !lock->is_waking) {
        Player *next = &replay->players.items[lock->head - 1];
        lock->is_waking = replay->script->orders.items[next->order].barges && !lock->holders;
        if (!lock->is_waking && !replay_try_lock(replay, next)) return;
        replay->visits[next->order].freed_by = lock->released;
        replay_sleep(replay, lock->head - 1,
                     replay->now_ns + replay->script->graph->handoffs_ns[2 * id + lock->is_waking]);
        lock->head = next->next_in_queue;
        if (lock->is_waking) next->phase = PHASE_RETRY;
    }
}

// Lets go of the lock at `place` among those held.
static void replay_unlock(Replay *replay, Player *player, i32 place)
{
    i32 id = player->held[place];
    player->held[place] = player->held[--player->held_count];
    replay->locks[id].holders = BASE_MAX(replay->locks[id].holders - 1, 0);
    replay->locks[id].released = player->order + 1;
    replay_pass_lock(replay, id);
}

// Returns whether a player that was woken for a lock finds it taken, and goes back to the queue's
// head.
static b32 replay_retry(Replay *replay, i32 id, const Order *order)
{
    Player *player = &replay->players.items[id];
    Lock *lock = &replay->locks[order->other];
    lock->is_waking = 0;
    player->phase = PHASE_LEAVE;
    replay->visits[player->order].freed_by = lock->released;
    if (replay_try_lock(replay, player)) return 0;
    if (!lock->head) lock->tail = id + 1;
    player->next_in_queue = lock->head;
    lock->head = id + 1;
    return 1;
}

static void replay_listen(Replay *replay, i32 player, i32 order)
{
    *BASE_PUSH(replay->scratch, replay->listeners) =
        (Call){0, player, replay->players.items[player].ticket, replay->visits[order].listening};
    replay->visits[order].listening = replay->listeners.count;
}

static i32 replay_add_player(Replay *replay, i32 order, i32 phase, i32 team)
{
    i32 id = replay->spare ? replay->spare - 1 : replay->players.count;
    Player *player =
        replay->spare ? &replay->players.items[id] : BASE_PUSH(replay->scratch, replay->players);
    replay->spare = player->next_in_queue;
    *player = (Player){.order = order, .phase = phase, .ticket = player->ticket + 1, .team = team};
    return id;
}

// Starts the team's tasks for which there is room, now that `order` has been arrived at. A task
// that waits for something that came after the next one began is not in that one's way.
static void replay_start_tasks(Replay *replay, i32 team, i32 order)
{
    const Script *script = replay->script;
    for (i32 *next = &replay->next_task[team]; *next < script->tasks.count; ++*next) {
        const Task *task = &script->tasks.items[*next];
        i32 excess = replay->unfinished[team] - task->room;
        if (task->team != team || excess > replay->awaiting[team]) return;
        for (const Player *other = replay->players.items;
             other < BASE_END(replay->players) && excess > 0; other++)
            excess -= other->team == team && other->awaits_ns >= task->at_ns;
        if (excess > 0) return;
        replay->unfinished[team]++;
        replay->visits[task->order].freed_by = order + 1;
        i32 id = replay_add_player(replay, task->order, PHASE_BOUND, team);
        *BASE_PUSH(replay->scratch, replay->ready) =
            (Call){0, id, replay->players.items[id].ticket, 0};
    }
}

// Returns whether the player has to wait for `order`. It then gives up its locks: they may have
// been taken in another order than in the recording, and whoever it waits for may need them.
static b32 replay_await(Replay *replay, i32 id, i32 order, b32 on_core)
{
    Player *player = &replay->players.items[id];
    if (order < 0 || replay->visits[order].arrived_ns > 0) return 0;
    while (player->held_count) replay_unlock(replay, player, 0);
    replay_set_core(replay, player, on_core);
    replay_listen(replay, id, order);
    b32 is_opening =
        player->phase != PHASE_ARRIVE && replay->script->orders.items[player->order].task >= 0;
    if (player->team < 0 || order >= replay->script->graph->count || is_opening) return 1;
    player->awaits_ns = 1 + replay->script->graph->steps[order].at_ns;
    replay->awaiting[player->team]++;
    replay_start_tasks(replay, player->team, player->order);
    return 1;
}

static void replay_arrive(Replay *replay, i32 order)
{
    replay->visits[order].arrived_ns = 1 + replay->now_ns;
    for (i32 at = replay->visits[order].listening; at; at = replay->listeners.items[at - 1].next) {
        Call call = replay->listeners.items[at - 1];
        const Player *player = &replay->players.items[call.player];
        if (call.ticket != player->ticket) continue;
        Visit *visit = &replay->visits[player->order];
        if (player->phase)
            *(player->phase == PHASE_ARRIVE ? &visit->gated_by : &visit->freed_by) = order + 1;
        *BASE_PUSH(replay->scratch, replay->ready) = call;
    }
}

// Returns 1, since the player does no more.
static b32 replay_retire(Replay *replay, i32 id)
{
    Player *player = &replay->players.items[id];
    while (player->held_count) replay_unlock(replay, player, 0);
    replay_set_core(replay, player, 0);
    player->next_in_queue = replay->spare;
    replay->spare = id + 1;
    if (player->team < 0) return 1;
    replay->unfinished[player->team]--;
    replay_start_tasks(replay, player->team, player->order);
    return 1;
}

static f64 replay_kept(const Replay *replay, i32 stack)
{
    return replay->change.weights && stack >= 0 ? 1 - replay->change.weights[stack] : 1;
}

static f64 replay_kept_work(const Replay *replay, const Order *order)
{
    const f64 *shares = replay->change.shares;
    return shares ? 1 - (shares[order->pool] + shares[order->pool_before]) / 2 : 1;
}

static b32 replay_work(Replay *replay, i32 id, const Order *order)
{
    f64 work_ns = order->work_ns * replay_kept_work(replay, order) - order->spin_ns;
    work_ns = BASE_MAX(work_ns, 0) + order->tail_ns;
    if (order->call_ns > 0)
        work_ns -= order->call_ns * (1 - replay_kept(replay, order->call_stack));
    if (work_ns <= 0) return 0;
    if (order->is_away) return replay_sleep(replay, id, replay->now_ns + work_ns);
    replay_set_core(replay, &replay->players.items[id], 1);
    replay_push(replay, &replay->working, replay->core_ns + work_ns, id);
    return 1;
}

// Pauses fall on samples by steps of the golden ratio, which spreads them evenly and to no pattern.
static b32 replay_hold(Replay *replay, i32 id, const Order *order)
{
    const Change *change = &replay->change;
    f64 hold_ns = order->hold_ns;
    if (change->planted && order->stack >= 0 && change->planted[order->stack]) {
        replay->pauses_due += 0.6180339887 - (replay->pauses_due >= 1 - 0.6180339887);
        if (replay->pauses_due < change->pause_chance)
            hold_ns = BASE_MAX(change->pause_ns, hold_ns);
    }
    return replay_sleep(replay, id, replay->now_ns + hold_ns);
}

// When an order that takes time off the core is over.
static f64 replay_due_ns(const Replay *replay, const Order *order)
{
    f64 beat_ns = order->other < 0 ? 0 : replay->visits[order->other].left_ns - 1;
    f64 due_ns = replay->now_ns + order->delay_ns;
    switch (order->action) {
    case ORDER_SLEEP: return replay->now_ns + order->delay_ns * replay_kept(replay, order->stack);
    case ORDER_QUEUED:
        return replay->now_ns +
               order->delay_ns *
                   replay_kept_work(replay, &replay->script->orders.items[order->other]);
    case ORDER_DEADLINE: return beat_ns + order->delay_ns;
    case ORDER_TICK: return due_ns + (f64)(GUESS_TICK_NS - (i64)(due_ns - beat_ns) % GUESS_TICK_NS);
    default: return due_ns;
    }
}

// Does what the order does once its cause has come. Returns whether the player has to wait.
static b32 replay_act(Replay *replay, i32 id, const Order *order)
{
    Player *player = &replay->players.items[id];
    if (order->action < ORDER_LOCK) {
        f64 due_ns = replay_due_ns(replay, order);
        if (due_ns <= replay->now_ns ||
            (order->is_cut_short && replay->visits[order->cause].arrived_ns > 0))
            return 0;
        if (order->is_cut_short) replay_listen(replay, id, order->cause);
        return replay_sleep(replay, id, due_ns);
    }
    for (i32 i = 0; i < player->held_count; i++) {
        if (player->held[i] != order->other) continue;
        if (order->action == ORDER_UNLOCK) replay_unlock(replay, player, i);
        return 0;
    }
    Lock *lock = &replay->locks[order->other];
    if (order->action == ORDER_UNLOCK || player->held_count == REPLAY_MOST_HELD ||
        ((!lock->head || order->barges) && replay_try_lock(replay, player)))
        return 0;
    *(lock->head ? &replay->players.items[lock->tail - 1].next_in_queue : &lock->head) = id + 1;
    lock->tail = id + 1;
    player->next_in_queue = 0;
    replay_set_core(replay, player, 0);
    return 1;
}

// Takes the player on until it has to work or wait.
static void replay_advance(Replay *replay, i32 id)
{
    Player *player = &replay->players.items[id];
    player->ticket++;
    if (player->awaits_ns) replay->awaiting[player->team]--;
    player->awaits_ns = 0;
    for (b32 stops = 0; !stops;) {
        const Order *order = &replay->script->orders.items[player->order];
        switch (player->phase++) {
        case PHASE_WORK: stops = replay_work(replay, id, order); break;
        case PHASE_HOLD:
            stops =
                replay->change.keeps_holds && order->hold_ns > 0 && replay_hold(replay, id, order);
            break;
        case PHASE_GATE: stops = replay_await(replay, id, order->gate, order->spins); break;
        case PHASE_ARRIVE:
            replay_arrive(replay, player->order);
            player->phase = PHASE_CAUSE;
            stops = order->task >= 0 && replay_retire(replay, id);
            break;
        case PHASE_BOUND:
            stops = replay->script->tasks.items[order->task].is_bound &&
                    replay_await(replay, id, player->order, 0);
            break;
        case PHASE_CAUSE:
            stops = !order->is_cut_short && replay_await(replay, id, order->cause, order->spins);
            break;
        case PHASE_ACT: stops = order->action && replay_act(replay, id, order); break;
        case PHASE_RETRY: stops = replay_retry(replay, id, order); break;
        default:
            replay->visits[player->order].left_ns = 1 + replay->now_ns;
            stops = order->next < 0 && replay_retire(replay, id);
            if (!stops) player->order = order->next;
            if (!stops) player->phase = PHASE_WORK;
        }
    }
}

// Moves the clock to the next player that finishes its work or is woken. Returns 0 if there is
// none.
static b32 replay_tick(Replay *replay)
{
    if (!replay->ready.count && !replay->working.count && !replay->sleeping.count) return 0;
    Call call =
        replay->ready.count ? replay->ready.items[--replay->ready.count] : (Call){.player = -1};
    if (call.player < 0) {
        i64 cores = replay->script->cores;
        f64 share = replay->runnable > cores ? (f64)cores / (f64)replay->runnable : 1;
        f64 to_finish_ns = replay->working.count
                               ? (replay->working.items[0].time - replay->core_ns) / share
                               : 1e30;
        f64 to_wake_ns =
            replay->sleeping.count ? replay->sleeping.items[0].time - replay->now_ns : 1e30;
        f64 passed_ns = BASE_MAX(BASE_MIN(to_finish_ns, to_wake_ns), 0);
        call = replay_pop(to_wake_ns <= to_finish_ns ? &replay->sleeping : &replay->working);
        replay->now_ns += passed_ns;
        replay->core_ns += passed_ns * share;
    }
    if (call.ticket == replay->players.items[call.player].ticket)
        replay_advance(replay, call.player);
    return 1;
}

// Its arrays stay in `scratch`.
static Replay replay_run(Arena *scratch, const Script *script, Change change)
{
    const Graph *graph = script->graph;
    i32 threads = graph->run->threads.count;
    Replay replay = {.script = script,
                     .change = change,
                     .scratch = scratch,
                     .locks = BASE_NEW(scratch, Lock, graph->lock_count),
                     .visits = BASE_NEW(scratch, Visit, script->orders.count),
                     .next_task = BASE_NEW(scratch, i32, threads),
                     .unfinished = BASE_NEW(scratch, i32, threads),
                     .awaiting = BASE_NEW(scratch, i32, threads)};
    for (i32 i = 0; i < threads; i++) {
        if (script->firsts[i] < 0) continue;
        i32 id = replay_add_player(&replay, script->firsts[i], PHASE_WORK, -1);
        if (graph->strands[i].starter >= 0) replay_listen(&replay, id, graph->strands[i].starter);
        else replay_sleep(&replay, id, (f64)graph->strands[i].start_ns);
    }
    for (i32 i = 0; i < script->tasks.count; i++) {
        if (i && script->tasks.items[i].team == script->tasks.items[i - 1].team) continue;
        replay.next_task[script->tasks.items[i].team] = i;
        replay_start_tasks(&replay, script->tasks.items[i].team, -1);
    }
    while ((graph->units.count || replay.visits[graph->final].arrived_ns == 0) &&
           replay_tick(&replay))
        continue;
    return replay;
}

// A window's mean latency, or its time per call, which shrinks as the slope of its calls' times
// does.
static f64 replay_units_ns(const Replay *replay)
{
    const Graph *graph = replay->script->graph;
    const Units *units = &graph->units;
    f64 replayed_ns = 0, recorded_ns = 0;
    for (i32 i = 0; i < units->count; i++) {
        i32 end = units->ends[i], begin = graph->measure == MEASURE_LATENCY ? units->begins[i] : -1;
        f64 weight = graph->measure == MEASURE_LATENCY ? unit_weight(graph->run, units, i)
                                                       : i - (units->count - 1) / 2.0;
        if (replay->visits[end].arrived_ns == 0) return BASE_UNKNOWN;
        replayed_ns += weight * (replay->visits[end].arrived_ns -
                                 (begin < 0 ? 0 : replay->visits[begin].arrived_ns));
        recorded_ns +=
            weight * (f64)(graph->events[end].at_ns - (begin < 0 ? 0 : graph->events[begin].at_ns));
    }
    return graph->measured_ns * BASE_MAX(base_ratio(replayed_ns, recorded_ns), 0);
}

// The run's length, or what stands for it in a window; unknown if the replay got stuck.
static f64 replay_length_ns(const Replay *replay)
{
    const Graph *graph = replay->script->graph;
    if (graph->units.count) return replay_units_ns(replay);
    f64 exit_ns =
        BASE_MAX(1000 * (f64)graph->run->wall_us - (f64)graph->steps[graph->final].at_ns, 0);
    return replay->visits[graph->final].arrived_ns > 0
               ? replay->visits[graph->final].arrived_ns + exit_ns
               : BASE_UNKNOWN;
}

enum {
    CRITICAL_WORK = 1,
    CRITICAL_WAIT = 2
}; // the critical path runs through a step's work; its wait

// Sums along critical paths. `marks` is by step, and may be null.
typedef struct {
    f64 *by_pool, *by_stack; // work; calls and delays
    u8 *marks;
} Path;

// The step whose work the order is part of.
static i32 replay_step_of(const Script *script, i32 order)
{
    while (order >= script->graph->count) order = script->orders.items[order].next;
    return order;
}

// Follows the critical path back from the arrival at `id`, as far as `floor_ns`, and adds its time,
// times `scale`.
static void replay_trace_path(const Replay *replay, i32 id, f64 floor_ns, f64 scale, Path path)
{
    const Graph *graph = replay->script->graph;
    const Order *orders = replay->script->orders.items;
    const Visit *visits = replay->visits;
    for (i32 left = 2 * replay->script->orders.count;
         id >= 0 && left > 0 && visits[id].arrived_ns > floor_ns; left--) {
        const Order *order = &orders[id];
        i32 step = replay_step_of(replay->script, id),
            starter = graph->strands[graph->events[step].thread].starter;
        if (path.marks) path.marks[step] |= visits[id].gated_by ? CRITICAL_WAIT : CRITICAL_WORK;
        if (visits[id].gated_by) {
            id = visits[id].gated_by - 1;
            continue;
        }
        f64 since_ns = order->previous >= 0 ? visits[order->previous].left_ns
                       : starter >= 0       ? visits[starter].arrived_ns
                                            : 0;
        f64 passed_ns = scale * (visits[id].arrived_ns - BASE_MAX(since_ns, floor_ns));
        f64 whole_ns = order->work_ns - order->spin_ns + order->tail_ns;
        path.by_pool[order->pool] +=
            passed_ns * base_ratio(order->work_ns - order->spin_ns, whole_ns) / 2;
        path.by_pool[order->pool_before] +=
            passed_ns * base_ratio(order->work_ns - order->spin_ns, whole_ns) / 2;
        if (order->call_stack >= 0)
            path.by_stack[order->call_stack] += passed_ns * base_ratio(order->call_ns, whole_ns);
        id = order->previous < 0 ? starter : order->previous;
        if (order->previous < 0 || since_ns <= floor_ns) continue;
        while ((orders[id].action == ORDER_DEADLINE || orders[id].action == ORDER_TICK) &&
               !visits[id].freed_by && visits[id].left_ns > visits[id].arrived_ns)
            id = orders[id].other;
        const Order *before = &orders[id];
        if (path.marks && id < graph->count) path.marks[id] |= CRITICAL_WAIT;
        if (before->action == ORDER_QUEUED)
            path.by_pool[orders[before->other].pool] += scale * before->delay_ns;
        if (before->action == ORDER_SLEEP && before->stack >= 0)
            path.by_stack[before->stack] += scale * before->delay_ns;
        if (visits[id].freed_by) id = visits[id].freed_by - 1;
    }
}

// Adds the shares of what the replay measures that lie on its critical path, or on each unit's.
static void replay_trace_paths(const Replay *replay, f64 scale, Path path)
{
    const Graph *graph = replay->script->graph;
    const Units *units = &graph->units;
    if (graph->measure != MEASURE_LATENCY) {
        i32 last = units->count ? units->ends[units->count - 1] : graph->final;
        replay_trace_path(replay, last, 0,
                          base_ratio(scale, units->count ? replay->visits[last].arrived_ns
                                                         : replay_length_ns(replay)),
                          path);
        return;
    }
    i32 stride = units->count / REPLAY_MOST_PATHS + 1;
    scale = base_ratio(scale * stride, replay_length_ns(replay) * units->timed);
    for (i32 i = 0; i < units->count; i += stride)
        if (units->begins[i] >= 0)
            replay_trace_path(replay, units->ends[i], replay->visits[units->begins[i]].arrived_ns,
                              scale, path);
}

// >>predict Gains from replays, with the guesses that the planted pauses allow.

#define PREDICT_MISFIT 0.1 // a run whose unchanged replay is further off than this is not trusted
// A pause also costs its thread its core and its caches, by up to this share of its length.
#define PREDICT_TOLERANCE 0.25
// A replay keeps the recorded order of tasks and shares cores equally, and a real scheduler does
// neither. Like a count's, that error is the root of what rests on it (the gain above its lower
// bound, or the time on crowded cores) times the room above that bound. The factor is fitted to the
// simulator's programs.
#define PREDICT_SCHEDULING 0.14
#define PREDICT_MOST_REPLAYED 32 // routines; the rest keep their bounds
#define PREDICT_MOST_VARIANTS 15 // one for each kind of guess, and the likeliest

// One choice of guesses.
typedef struct {
    u32 kinds;
    Script *scripts; // by graph, for those in use
    f64 *lengths_ns; // ... with causext's holds left out; unknown if that replay gets stuck
    f64 *predicted;  // by experiment: what its pauses would cost
    f64 strain;      // the sum of its errors there, as shares of their limits, squared
    b32 is_refuted;
} Variant;

typedef struct {
    i32 *items, count;
} Indices;

typedef struct {
    Gains *gains;
    Model model;
    Guesses *guesses; // by graph
    Teams *teams;
    Variant variants[PREDICT_MOST_VARIANTS]; // the first gives the estimates
    i32 variant_count;
    Indices sources; // the graphs that gains come from; none if no replay can be trusted
    Indices probes;  // sampled ones, on which the checks are predicted
    i32 distrusted;  // runs
    f64 misfit;      // the sources' mean error
    f64 distortion;  // the share of their length that is there only because they were sampled
    f64 unseen;      // the share of the critical path that could be any code, for want of samples
    f64 *critical;   // by stack: its share of the critical path
    i32 exclusive; // the routine that seems to run under a lock that the recorder cannot see, or -1
    i32 checked, disputes;
    b32 is_large; // so replays are rationed
    b32 is_paced; // a cap, or the clients, set a window's rate
} Prediction;

static f64 predict_length_ns(const Prediction *prediction, const Script *script, Change change)
{
    Arena *scratch = prediction->gains->ranks->scratch;
    i64 mark = scratch->used;
    Replay replay = replay_run(scratch, script, change);
    f64 length_ns = replay_length_ns(&replay);
    scratch->used = mark;
    return length_ns;
}

static Variant *predict_add_variant(Prediction *prediction, u32 kinds)
{
    const Ranks *ranks = prediction->gains->ranks;
    Variant *variant = &prediction->variants[prediction->variant_count++];
    *variant = (Variant){kinds,
                         BASE_NEW(ranks->arena, Script, prediction->model.graphs.count),
                         BASE_NEW(ranks->arena, f64, prediction->model.graphs.count),
                         BASE_NEW(ranks->arena, f64, ranks->ledger->experiments.count),
                         0,
                         0};
    return variant;
}

// Makes the variant's script for a graph, if it has none yet.
static const Script *predict_script(const Prediction *prediction, const Variant *variant, i32 graph)
{
    const Ranks *ranks = prediction->gains->ranks;
    Script *script = &variant->scripts[graph];
    if (script->graph) return script;
    *script = script_make(ranks->arena, &prediction->guesses[graph], &prediction->teams[graph],
                          variant->kinds, ranks->ledger->machine.cores);
    variant->lengths_ns[graph] = predict_length_ns(prediction, script, (Change){0});
    return script;
}

// Whether samples say what nearly all of the run's work was.
static b32 predict_is_covered(const Guesses *guesses)
{
    f64 all_ns = 0, blind_ns = 0;
    for (i32 id = 0; id < guesses->graph->count; id++) {
        if (!guesses->graph->steps[id].action) continue;
        all_ns += guesses->of[id].work_ns;
        if (guesses->model->pools.items[model_widen(guesses->model, guesses->pools[id], POOL_SITES)]
                .samples == 0)
            blind_ns += guesses->of[id].work_ns;
    }
    return blind_ns <= PREDICT_MISFIT * all_ns;
}

// The runs of one kind whose unchanged replay gives their length back.
static Indices predict_find_fitting(Prediction *prediction, i64 kind, f64 *mean_misfit)
{
    const Model *model = &prediction->model;
    Indices found = {BASE_NEW(model->ranks->arena, i32, model->graphs.count), 0};
    i64 orders = 0;
    *mean_misfit = 0;
    for (i32 i = 0; i < model->graphs.count; i++) {
        const Graph *graph = &model->graphs.items[i];
        if (graph->run->kind != kind ||
            (kind == RUN_UNDISTURBED && !predict_is_covered(&prediction->guesses[i])))
            continue;
        const Script *script = predict_script(prediction, prediction->variants, i);
        f64 misfit = base_abs(predict_length_ns(prediction, script, (Change){.keeps_holds = 1}) /
                                  graph->measured_ns -
                              1);
        b32 fits = misfit <= PREDICT_MISFIT && prediction->variants[0].lengths_ns[i] > 0;
        prediction->distrusted += !fits && kind == RUN_TRACED;
        if (!fits) continue;
        found.items[found.count++] = i;
        orders += script->orders.count;
        *mean_misfit += (misfit - *mean_misfit) / found.count;
    }
    prediction->is_large |= orders > MODEL_MOST_EVENTS / 2;
    return found;
}

// Sampling changes how threads are scheduled, so gains come from the undisturbed runs where those
// were recorded. Spinning and work that moves need a run's own samples, and so do stretches that
// differ from their pool by more than their own samples would err.
static void predict_choose_runs(Prediction *prediction)
{
    const Model *model = &prediction->model;
    b32 can_pool = model->variance * MODEL_ENOUGH_SAMPLES * MODEL_ENOUGH_SAMPLES < 1;
    f64 misfit = 0, length_ns = 0;
    prediction->sources = prediction->probes =
        predict_find_fitting(prediction, RUN_TRACED, &prediction->misfit);
    for (const i32 *graph = prediction->probes.items; graph < BASE_END(prediction->probes);
         graph++) {
        can_pool &= !(prediction->guesses[*graph].made & GUESS_PARTNER) &&
                    !prediction->teams[*graph].has_moves;
        length_ns += prediction->variants[0].lengths_ns[*graph] / prediction->probes.count;
    }
    Indices clean = can_pool && prediction->probes.count
                        ? predict_find_fitting(prediction, RUN_UNDISTURBED, &misfit)
                        : (Indices){0};
    if (clean.count) prediction->sources = clean;
    if (clean.count) prediction->misfit = misfit;
    else if (length_ns > 0)
        prediction->distortion = BASE_MAX(1 - 1000 * model->ranks->typical_us / length_ns, 0);
}

// What an experiment's pauses would cost, from the runs that had none: as many of their samples in
// that code become pauses as long.
static f64 predict_cost(const Prediction *prediction, const Variant *variant, const u8 *covered,
                        Dose dose)
{
    f64 planted_ns = 0, plain_ns = 0;
    for (const i32 *id = prediction->probes.items; id < BASE_END(prediction->probes); id++) {
        const Graph *graph = &prediction->model.graphs.items[*id];
        const Script *script = predict_script(prediction, variant, *id);
        f64 samples = 0, calls = 0;
        for (i32 i = 0; i < graph->count; i++) {
            samples += graph->steps[i].action && graph_sample(graph, i) >= 0 &&
                       covered[graph->events[i].stack];
            calls += graph->events[i].kind == EVENT_PROGRESS;
        }
        f64 chance = base_ratio(dose.count * BASE_MAX(calls, 1), samples);
        Change change = {
            0,       0,      1,
            covered, chance, 1000 * base_ratio(dose.thread_us, dose.count) * BASE_MAX(chance, 1)};
        planted_ns += predict_length_ns(prediction, script, change);
        plain_ns += predict_length_ns(prediction, script, (Change){.keeps_holds = 1});
    }
    return planted_ns > 0 && plain_ns > 0 ? planted_ns / plain_ns - 1 : BASE_UNKNOWN;
}

// Whether each of a group's members has since had a check to itself. With the whole dose, one that
// the replay has wrong shows more plainly there, so those checks stand in the group's place.
static b32 predict_is_split(const Gains *gains, i32 id)
{
    const Experiment *group = &gains->ranks->ledger->experiments.items[id];
    for (i32 i = 0; i < group->members.count; i++)
        if (gain_find_trial(gains, group->members.items[i]) == id) return 0;
    return 1;
}

// A pause delays a run by no more than its length, so what it costs beyond that is our own
// disturbance. Only a latency can grow by more.
static f64 predict_error(const Gains *gains, i32 id, f64 predicted)
{
    const Check *check = &gains->trials[id].check;
    return (gains->most < 1 ? BASE_MIN(check->cost, BASE_MAX(check->dose, predicted))
                            : check->cost) -
           predicted;
}

// Code that runs alone costs what is predicted, or nothing if it watches a clock: the nearer of the
// two counts. Otherwise, a dose that is well under the limit cannot have caused what exceeds it.
static b32 predict_refutes(const Gains *gains, i32 id, f64 predicted)
{
    const Check *check = &gains->trials[id].check;
    const Tally *tally = &gains->trials[id].tally;
    if (!check->runs || !base_known(predicted) || predict_is_split(gains, id)) return 0;
    if (tally->solo > 0.9 * tally->present && predicted > PREDICT_TOLERANCE * check->dose &&
        check->cost < predicted / 2)
        return 1;
    return base_abs(predict_error(gains, id, predicted)) > check->limit &&
           2 * check->dose > check->limit;
}

// Adds a variant for each kind of guess that bears on the runs, and lets the checks rule variants
// out. One takes the first's place if that is ruled out, or fits them worse by half a limit
// squared.
static void predict_run_checks(Prediction *prediction)
{
    Gains *gains = prediction->gains;
    const Ranks *ranks = gains->ranks;
    u32 made = 0;
    for (const i32 *graph = prediction->sources.items; graph < BASE_END(prediction->sources);
         graph++)
        made |= (prediction->guesses[*graph].made | prediction->teams[*graph].made) &
                ~guess_withheld &
                (prediction->guesses[*graph].has_choice ? ~0U : ~(u32)GUESS_PARTNER);
    for (u32 kind = GUESS_END / 2; kind; kind /= 2)
        if (made & kind) predict_add_variant(prediction, GUESS_DEFAULT ^ kind);
    for (i32 id = 0; id < ranks->ledger->experiments.count; id++) {
        Check *check = &gains->trials[id].check;
        if (!check->runs) continue;
        const u8 *covered = rank_cover(ranks, &ranks->ledger->experiments.items[id]);
        Dose dose = gain_dose(gains, id, 0);
        for (Variant *variant = prediction->variants;
             variant < prediction->variants + prediction->variant_count; variant++) {
            variant->predicted[id] = predict_cost(prediction, variant, covered, dose);
            check->limit =
                check->margin +
                PREDICT_TOLERANCE * BASE_MAX(check->dose, prediction->variants[0].predicted[id]);
            variant->is_refuted |= predict_refutes(gains, id, variant->predicted[id]);
            f64 error = base_known(variant->predicted[id])
                            ? predict_error(gains, id, variant->predicted[id]) / check->limit
                            : 1;
            variant->strain += error * error;
        }
        prediction->checked += base_known(prediction->variants[0].predicted[id]) ? check->runs : 0;
    }
    for (i32 i = 1; i < prediction->variant_count; i++) {
        Variant other = prediction->variants[i];
        if (other.is_refuted || (!prediction->variants[0].is_refuted &&
                                 other.strain + 0.5 > prediction->variants[0].strain))
            continue;
        prediction->variants[i] = prediction->variants[0];
        prediction->variants[0] = other;
    }
    for (i32 id = 0; id < ranks->ledger->experiments.count; id++) {
        Check *check = &gains->trials[id].check;
        if (check->runs) check->predicted = prediction->variants[0].predicted[id];
        prediction->disputes += check->disputes = predict_refutes(gains, id, check->predicted);
        gains->paced |= check->disputes && check->cost < check->predicted;
    }
}

// Adds a graph's critical path, after `change`, to `path`.
static void predict_trace(const Prediction *prediction, i32 graph, Change change, f64 scale,
                          Path path)
{
    const Ranks *ranks = prediction->gains->ranks;
    const Script *script = predict_script(prediction, prediction->variants, graph);
    i64 mark = ranks->scratch->used;
    if (!path.by_pool) path.by_pool = BASE_NEW(ranks->scratch, f64, prediction->model.pools.count);
    if (!path.by_stack) path.by_stack = BASE_NEW(ranks->scratch, f64, ranks->ledger->stacks.count);
    Replay replay = replay_run(ranks->scratch, script, change);
    replay_trace_paths(&replay, scale, path);
    ranks->scratch->used = mark;
}

// By step, whether the critical path runs through it.
static u8 *predict_mark_path(const Prediction *prediction, i32 graph)
{
    u8 *marks =
        BASE_NEW(prediction->gains->ranks->arena, u8, prediction->model.graphs.items[graph].count);
    predict_trace(prediction, graph, (Change){0}, 0, (Path){.marks = marks});
    return marks;
}

// Looks that were lost could have found any code at all. They were, as far as a pool has under half
// the samples that its work was due, with three to spare for chance.
static f64 predict_find_unseen(const Prediction *prediction, const f64 *critical_by_pool)
{
    const Model *model = &prediction->model;
    f64 *due = BASE_NEW(model->ranks->scratch, f64, model->pools.count), unseen = 0;
    for (i32 i = 0; i < model->graphs.count; i++) {
        const Graph *graph = &model->graphs.items[i];
        f64 *spans_us = BASE_NEW(model->ranks->scratch, f64, graph->run->looks.count);
        for (i32 k = 0; k < graph->run->looks.count; k++)
            spans_us[k] = (f64)graph->run->looks.items[k].span_us;
        f64 gap_ns =
            1000 * stats_median(model->ranks->scratch, spans_us, 0, graph->run->looks.count);
        for (i32 id = 0; id < graph->count && graph->run->kind == RUN_TRACED; id++)
            if (graph->steps[id].action)
                due[model_widen(model, model->pools_of[i][id], POOL_SITES)] +=
                    base_ratio(prediction->guesses[i].of[id].work_ns, gap_ns);
    }
    for (i32 id = 0; id < model->pools.count; id++) {
        i32 root = model_widen(model, id, POOL_SITES);
        f64 samples = model->pools.items[root].samples;
        if (due[root] > 2 * (samples + 3))
            unseen += critical_by_pool[id] * (1 - 2 * (samples + 3) / due[root]);
    }
    return unseen;
}

// Each stack's share of the critical path, after `change`. Sets `unseen`, unless that is null.
static f64 *predict_trace_paths(const Prediction *prediction, Change change, f64 *unseen)
{
    const Ranks *ranks = prediction->gains->ranks;
    const Model *model = &prediction->model;
    Path path = {BASE_NEW(ranks->scratch, f64, model->pools.count),
                 BASE_NEW(ranks->arena, f64, ranks->ledger->stacks.count), 0};
    f64 *worked = BASE_NEW(ranks->scratch, f64, ranks->ledger->stacks.count);
    for (const i32 *graph = prediction->sources.items; graph < BASE_END(prediction->sources);
         graph++)
        predict_trace(prediction, *graph, change, 1.0 / prediction->sources.count, path);
    if (unseen) *unseen = predict_find_unseen(prediction, path.by_pool);
    model_share_out(model, path.by_pool, worked);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++)
        path.by_stack[i] += model_waits_at(model, i) ? 0 : worked[i];
    return path.by_stack;
}

// The change that removes `fraction` of the covered code. Waiting for another thread is never
// faster.
static Change predict_change(const Prediction *prediction, const u8 *covered, f64 fraction)
{
    const Ranks *ranks = prediction->gains->ranks;
    f64 *weights = BASE_NEW(ranks->scratch, f64, ranks->ledger->stacks.count);
    f64 *working = BASE_NEW(ranks->scratch, f64, ranks->ledger->stacks.count);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++) {
        weights[i] = covered[i] ? fraction : 0;
        working[i] = model_waits_at(&prediction->model, i) ? 0 : weights[i];
    }
    return (Change){.weights = weights,
                    .shares = model_shares(&prediction->model, ranks->scratch, working)};
}

// Fills `gains` with those of the first `most` sources, and returns how many. A replay that gets
// stuck, as one with locks in a new order can, gives none.
static i32 predict_gains_by_run(const Prediction *prediction, const Variant *variant, Change change,
                                i32 most, f64 *gains)
{
    i32 count = 0;
    for (i32 i = 0; i < BASE_MIN(most, prediction->sources.count); i++) {
        i32 graph = prediction->sources.items[i];
        f64 length_ns =
            predict_length_ns(prediction, predict_script(prediction, variant, graph), change);
        if (base_known(length_ns) && variant->lengths_ns[graph] > 0)
            gains[count++] = 1 - length_ns / variant->lengths_ns[graph];
    }
    return count;
}

// The mean over the sources, or unknown.
static f64 predict_gain(const Prediction *prediction, const u8 *covered, f64 fraction)
{
    Arena *scratch = prediction->gains->ranks->scratch;
    i64 mark = scratch->used;
    f64 *gains = BASE_NEW(scratch, f64, prediction->sources.count);
    i32 count = predict_gains_by_run(prediction, prediction->variants,
                                     predict_change(prediction, covered, fraction), 1 << 30, gains);
    f64 gain = stats_mean(gains, count);
    scratch->used = mark;
    return gain;
}

// The mean gain over the runs. Its interval takes in every variant that stands, and is widened by
// the runs' spread, the error of counting samples, and what the replay or the sampling did to the
// runs.
static void predict_replay(const Prediction *prediction, const Tally *tally, const u8 *covered,
                           Evidence *evidence)
{
    const Ranks *ranks = prediction->gains->ranks;
    i32 runs = prediction->sources.count;
    Change change = predict_change(prediction, covered, prediction->gains->fraction);
    f64 *values = BASE_NEW(ranks->scratch, f64, runs),
        *others = BASE_NEW(ranks->scratch, f64, runs);
    i32 count = predict_gains_by_run(prediction, prediction->variants, change, runs, values);
    if (!count) return;
    f64 value = stats_mean(values, count), low = value, high = value;
    for (const Variant *variant = prediction->variants + 1;
         variant < prediction->variants + prediction->variant_count; variant++) {
        i32 found = variant->is_refuted && !prediction->disputes
                        ? 0
                        : predict_gains_by_run(prediction, variant, change, runs, others);
        if (found) low = BASE_MIN(low, stats_mean(others, found));
        if (found) high = BASE_MAX(high, stats_mean(others, found));
    }
    f64 between = count > 1
                      ? stats_student(count - 1) * base_root(stats_variance(values, count) / count)
                      : prediction->gains->run_margin * value;
    f64 counting = TALLY_NORMAL * model_counting_error(&prediction->model, covered) * value;
    f64 floor = value < evidence->bounds.low ? 0 : BASE_MAX(evidence->bounds.low, 0);
    f64 scheduling =
        PREDICT_SCHEDULING *
        base_root(BASE_MAX(value - floor, prediction->gains->fraction * tally->crowded) *
                  BASE_MAX(evidence->removed - floor, value - floor));
    f64 errors[] = {between, counting, scheduling, prediction->misfit * value,
                    prediction->distortion * value};
    f64 margin = base_root(stats_dot(errors, errors, BASE_COUNT(errors)));
    evidence->replayed = (Interval){value, low - margin, high + margin};
    evidence->robust = stats_median(ranks->scratch, values, 0, count);
    evidence->is_disputed = prediction->disputes > 0;
}

// A runtime's own lock shows as no call. This finds a routine that is present for half of the run,
// and holds two threads for under a quarter of the 25 % of that time that chance would give; whose
// threads are mostly idle; and that the replay has on the critical path only in part.
static i32 predict_find_exclusive(const Prediction *prediction)
{
    const Ranks *ranks = prediction->gains->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    const Graph *graph = &prediction->model.graphs.items[prediction->probes.items[0]];
    f64 busy = 0;
    for (i32 row = 0; row < level->rows.count; row++) busy += ranks->tallies[row].busy;
    for (i32 row = 0; row < level->rows.count && !(guess_withheld & GUESS_EXCLUSIVE); row++) {
        const Tally *tally = &ranks->tallies[row];
        if (tally->present < 0.5 || tally->shared == 0 || tally->busy > 1.06 * tally->present)
            continue;
        Map threads = {0};
        for (i32 id = 0; id < graph->count; id++)
            if (graph_sample(graph, id) >= 0 && level->of_stack[graph->events[id].stack] == row)
                base_lookup(ranks->scratch, &threads, (u64)graph->events[id].thread, 0);
        f64 slope = threads.count < BASE_MAX(2 * busy, 3)
                        ? 0
                        : predict_gain(prediction, rank_cover_row(ranks, row),
                                       prediction->gains->fraction) /
                              (prediction->gains->fraction * tally->present);
        if (slope > 0.25 && slope < 0.9) return row;
    }
    return -1;
}

// The verdict on the covered code, which `name` stands for in a check. `covered` may be null for
// code that has no check and is not to be replayed.
static Effect predict_effect(const Prediction *prediction, Span name, const Tally *tally,
                             const u8 *covered, b32 is_replayed)
{
    const Gains *gains = prediction->gains;
    const Ranks *ranks = gains->ranks;
    i64 mark = ranks->scratch->used, looks = 0;
    Evidence evidence = gain_evidence(gains, tally, gain_find_trial(gains, name), covered);
    if (is_replayed && prediction->sources.count)
        predict_replay(prediction, tally, covered, &evidence);
    for (i32 r = 0; r < ranks->ledger->runs.count && base_known(evidence.replayed.value); r++)
        looks += ledger_is_plain(&ranks->ledger->runs.items[r])
                     ? ranks->ledger->runs.items[r].looks.count
                     : 0;
    if (prediction->exclusive >= 0 &&
        base_known(evidence.replayed.value)) { // then it may be all that counts
        if (tally != &ranks->tallies[prediction->exclusive]) evidence.replayed.low = 0;
        else evidence.replayed = (Interval){evidence.removed, evidence.replayed.low, gains->most};
    }
    // By the rule of three, samples cannot resolve less than three looks' worth of a path.
    f64 resolution = gains->fraction * base_ratio(3, (f64)looks);
    evidence.replayed.low -= resolution;
    evidence.unseen = resolution + gains->fraction * (prediction->unseen +
                                                      column_is_call_tree(name) * ranks->cut);
    ranks->scratch->used = mark;
    return verdict_decide(&evidence);
}

// Work that moves can gain off the critical path, so the routines that are replayed are those that
// are most often present or on that path.
static void predict_judge(const Prediction *prediction)
{
    const Gains *gains = prediction->gains;
    const Ranks *ranks = gains->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    f64 *most = BASE_NEW(ranks->scratch, f64, level->rows.count);
    for (i32 i = 0; i < ranks->ledger->stacks.count && prediction->critical; i++)
        if (level->of_stack[i] >= 0) most[level->of_stack[i]] += prediction->critical[i];
    for (i32 i = 0; i < level->rows.count; i++) most[i] += ranks->tallies[i].present;
    const i32 *order = base_order(ranks->scratch, most, level->rows.count);
    i64 mark = ranks->scratch->used;
    for (i32 place = 0; place < level->rows.count; place++, ranks->scratch->used = mark) {
        Row *row = &level->rows.items[order[place]];
        b32 is_replayed = prediction->sources.count && most[order[place]] > VERDICT_POINT / 2 &&
                          place < PREDICT_MOST_REPLAYED / (prediction->is_large ? 5 : 1);
        const u8 *covered = is_replayed || gain_find_trial(gains, row->name) >= 0
                                ? rank_cover_row(ranks, order[place])
                                : 0;
        row->effect = predict_effect(prediction, row->name, &ranks->tallies[order[place]], covered,
                                     is_replayed);
    }
    for (i32 id = 0; id < ranks->ledger->experiments.count; id++, ranks->scratch->used = mark) {
        const Experiment *experiment = &ranks->ledger->experiments.items[id];
        gains->trials[id].effect =
            predict_effect(prediction, experiment->name, &gains->trials[id].tally,
                           rank_cover(ranks, experiment), experiment->kind == EXPERIMENT_FOCUS);
    }
}

// Whether a window's rate stays as it is with all code faster, because waits that were seen to
// shrink would grow instead.
static b32 predict_is_paced(const Prediction *prediction)
{
    const Ranks *ranks = prediction->gains->ranks;
    const Script *script =
        predict_script(prediction, prediction->variants, prediction->sources.items[0]);
    b32 has_deadlines = 0;
    for (i32 i = 0; i < script->orders.count; i++)
        has_deadlines |= script->orders.items[i].action == ORDER_DEADLINE ||
                         script->orders.items[i].action == ORDER_TICK;
    if (!has_deadlines || unit_measure(ranks->ledger) != MEASURE_PER_CALL || prediction->disputes)
        return 0;
    u8 *running = BASE_NEW(ranks->scratch, u8, ranks->ledger->stacks.count);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++)
        running[i] = ranks->by_stack[i].running > 0;
    f64 gain = predict_gain(prediction, running, prediction->gains->fraction);
    return base_known(gain) &&
           gain < GUESS_LITTLE * prediction->gains->fraction * rank_tally(ranks, running).present;
}

// Gives every routine and experiment its effect: from replays, if any run can be trusted. The
// prediction points into itself, so it is made in place.
static void predict_gains(Prediction *prediction, Gains *gains)
{
    const Ranks *ranks = gains->ranks;
    *prediction = (Prediction){.gains = gains, .model.ranks = ranks, .exclusive = -1};
    if (ranks->ledger->settings.method != METHOD_SPEEDUP) return;
    prediction->model = model_build(ranks);
    prediction->guesses = guess_all(&prediction->model);
    prediction->teams = team_find_all(&prediction->model);
    predict_add_variant(prediction, GUESS_DEFAULT);
    if (!unit_has_gains(ranks->ledger)) return;
    predict_choose_runs(prediction);
    if (prediction->sources.count) {
        predict_run_checks(prediction);
        prediction->critical = predict_trace_paths(prediction, (Change){0}, &prediction->unseen);
        prediction->is_paced = predict_is_paced(prediction);
        prediction->exclusive = predict_find_exclusive(prediction);
    }
    predict_judge(prediction);
}

// >>wait What threads wait for, where, and for whom.

enum {
    WAIT_LOCK,
    WAIT_CONDITION,
    WAIT_EVENT,
    WAIT_SEMAPHORE,
    WAIT_PORT,
    WAIT_JOIN,
    WAIT_SLEEP,
    WAIT_TIMER,
    WAIT_PIPE,
    WAIT_SOCKET,
    WAIT_FILE,
    WAIT_SPIN,
    WAIT_OTHER
};

// A word for the rank, and the words that follow "wait".
static const char *const wait_kinds[][2] = {
    {"lock", "for a lock"},         {"condition", "on a condition"},
    {"event", "for an event"},      {"semaphore", "for a semaphore"},
    {"port", "for queued work"},    {"join", "for a thread or process to end"},
    {"sleep", "in a sleep"},        {"timer", "for a timer"},
    {"pipe", "for a pipe"},         {"socket", "for a socket"},
    {"file", "for a file or pipe"}, {"spin", "by spinning"},
    {"wait", "for something"}};

#define WAIT_IDLE 0.05 // a wait with less than this share on the critical path only passes the time

// Times and counts are per run or window.
typedef struct {
    i32 kind, stack;
    Span object, place;
    i32 ender, ender_lead_us;        // the routine that held or ended it for the most time, or -1
    f64 count, wait_us, critical_us; // the first and the last may be unknown
    f64 life_us, run_us;             // of the threads that wait here; of the run
} Wait;

typedef struct {
    const Ranks *ranks;
    BASE_LIST(Wait) rows;
    i32 *order;
    Names keys;
    Map by_site, lives;
} Waits;

// By the names of the calls that the stack is in, below the program's own code.
static i32 wait_kind_by_name(const Ledger *ledger, i32 stack)
{
    static const struct {
        const char *part;
        i32 kind;
    } parts[] = {{"ConditionVariable", WAIT_CONDITION},
                 {"CriticalSection", WAIT_LOCK},
                 {"AcquireSRWLock", WAIT_LOCK},
                 {"NtDelayExecution", WAIT_SLEEP},
                 {"IoCompletion", WAIT_PORT},
                 {"NtReadFile", WAIT_FILE},
                 {"NtWriteFile", WAIT_FILE},
                 {"NtFlushBuffers", WAIT_FILE},
                 {"WaitOnAddress", WAIT_CONDITION}};
    i32 best = BASE_COUNT(parts);
    for (i32 depth = 0; stack >= 0 && ledger_module(ledger, stack)->system && depth < LIMIT_FRAMES;
         stack = ledger->stacks.items[stack].parent, depth++) {
        if (base_path_equal(ledger_module(ledger, stack)->name, base_span("ws2_32.dll")))
            return WAIT_SOCKET;
        for (i32 i = 0; i < best; i++)
            if (base_path_find(ledger_innermost(ledger, ledger_address(ledger, stack))->function,
                               parts[i].part) >= 0)
                best = i;
    }
    return best < BASE_COUNT(parts) ? parts[best].kind : WAIT_OTHER;
}

// A wait that timed out was for whatever its last try got, even if that came between two tries.
static i32 wait_waker(const Step *step)
{
    return step->action == STEP_DELAY ? step->cause : step->waker;
}

// Or -1 where only the names of its calls can tell.
static i32 wait_kind_by_cause(const Graph *graph, i32 id)
{
    const Step *step = &graph->steps[id];
    i32 kind = graph->events[id].kind,
        cause = wait_waker(step) < 0 ? EVENT_KINDS : graph->events[wait_waker(step)].kind;
    if (kind == EVENT_SLEEP) return WAIT_SLEEP;
    if (kind == EVENT_LOCK || cause == EVENT_RELEASE) return WAIT_LOCK;
    if (kind == EVENT_READ || kind == EVENT_WRITE || cause == EVENT_WRITE) return WAIT_PIPE;
    if (kind == EVENT_RECEIVE || kind == EVENT_SEND || cause == EVENT_SEND) return WAIT_SOCKET;
    if (kind == EVENT_TAKE) return WAIT_PORT;
    if (cause == EVENT_EXIT || cause == EVENT_QUIT) return WAIT_JOIN;
    if (cause == EVENT_SET || cause == EVENT_POST)
        return cause == EVENT_SET ? WAIT_EVENT : WAIT_SEMAPHORE;
    return step->action == STEP_TIMER ? WAIT_TIMER : -1;
}

// The row for a wait at `stack`, for the global at the address `global` or for none (-1).
static i32 wait_row(Waits *waits, i32 kind, i32 stack, i32 global)
{
    const Ledger *ledger = waits->ranks->ledger;
    Arena *scratch = waits->ranks->scratch;
    u64 site = base_mix(base_pair(stack, global)) + (u64)kind;
    i32 row = base_find(&waits->by_site, site);
    if (row >= 0) return row;
    Writer place = {.arena = waits->ranks->arena};
    column_write_address(&place, ledger, ledger_address(ledger, ledger_owner(ledger, stack)),
                         LEVEL_BLOCK);
    Wait fresh = {.kind = kind < 0 ? wait_kind_by_name(ledger, stack) : kind,
                  .stack = stack,
                  .place = text_written(&place),
                  .ender = -1};
    if (global >= 0)
        fresh.object = ledger->sources.items[ledger->addresses.items[global].first_source].function;
    row = base_intern(scratch, &waits->keys,
                      TEXT_MAKE(scratch, "%d %r %r", fresh.kind, fresh.object, fresh.place));
    if (row == waits->rows.count) *BASE_PUSH(waits->ranks->arena, waits->rows) = fresh;
    return base_lookup(scratch, &waits->by_site, site, row);
}

static void wait_add_life(Waits *waits, i32 row, const Run *run, i32 thread, f64 life_us)
{
    i32 *seen = base_slot(waits->ranks->scratch, &waits->lives,
                          base_mix(base_pair(run->id, thread)) + (u64)row, 0);
    if (!(*seen)++) waits->rows.items[row].life_us += life_us;
}

// Boyer and Moore's majority vote, with weights.
static void wait_vote(i32 *leader, i32 *lead, i32 candidate, i32 weight)
{
    *lead = (i32)BASE_MIN((i64)*lead + (*leader == candidate ? weight : -weight), 1 << 30);
    if (*lead >= 0) return;
    *leader = candidate;
    *lead = -*lead;
}

// The routine that each pool mostly is, or -1.
static i32 *wait_find_main_routines(Arena *scratch, const Model *model)
{
    i32 *leaders = BASE_NEW(scratch, i32, model->pools.count),
        *leads = BASE_NEW(scratch, i32, model->pools.count);
    for (i32 id = 0; id < model->pools.count; id++) leaders[id] = -1;
    for (const Hit *hit = model->hits.items; hit < BASE_END(model->hits); hit++)
        for (i32 id = hit->pool;
             id >= 0 && model->ranks->ledger->stacks.items[hit->stack].owner == hit->stack;
             id = model->pools.items[id].parent)
            wait_vote(&leaders[id], &leads[id],
                      model->ranks->levels[LEVEL_ROUTINE].of_stack[hit->stack], 1);
    for (i32 id = 0; id < model->pools.count; id++)
        if (leaders[id] < 0 && model->pools.items[id].parent >= 0)
            leaders[id] = leaders[model->pools.items[id].parent];
    return leaders;
}

// What the waker was doing: in its hold of a lock, or else in its last stretch that was long enough
// to tell.
static i32 wait_find_ender(const Guesses *guesses, const i32 *routines, i32 waker)
{
    const Graph *graph = guesses->graph;
    for (i32 back = 0; back < CAUSE_MOST_LOOKED && waker >= 0;
         back++, waker = graph->steps[waker].previous)
        if (routines[guesses->pools[waker]] >= 0 ||
            (!back && graph_is_release(graph->events[waker].kind)))
            return routines[guesses->pools[waker]];
    return -1;
}

// `marks` are those of the critical path.
static void wait_add_graph(Waits *waits, const Guesses *guesses, const u8 *marks,
                           const i32 *routines)
{
    const Ledger *ledger = waits->ranks->ledger;
    const Graph *graph = guesses->graph;
    Map globals = {0};
    for (const Global *global = graph->run->globals.items; global < BASE_END(graph->run->globals);
         global++)
        base_lookup(waits->ranks->scratch, &globals, (u64)global->object, (i32)global->address);
    i32 *ends =
        BASE_NEW(waits->ranks->scratch, i32, graph->count); // the samples of one spin share one
    for (i32 id = graph->count - 1; id >= 0; id--) {
        const Step *step = &graph->steps[id];
        const Event *event = &graph->events[id];
        const Guess *guess = &guesses->of[id];
        b32 spins =
            guess->spin_share > 0 && model_waits_at(guesses->model, graph_sample(graph, id));
        b32 waited = step->waker >= 0 || guess_is_outside(step);
        i32 end = ends[id] =
            guess->spin_share > 0 && !waited && guess->partner < 0 && step->next >= 0
                ? ends[step->next]
                : id;
        if (!(waited || spins) || event->stack < 0 || ledger->stacks.items[event->stack].owner < 0)
            continue;
        i32 kind = !spins ? wait_kind_by_cause(graph, id) : guess->is_away ? WAIT_OTHER : WAIT_SPIN;
        i32 at = wait_row(waits, kind, event->stack,
                          event->object < 0 ? -1 : base_find(&globals, (u64)event->object));
        const Strand *strand = &graph->strands[event->thread];
        wait_add_life(waits, at, graph->run, event->thread,
                      (f64)(graph->steps[strand->last].end_ns - strand->start_ns) / 1000);
        Wait *row = &waits->rows.items[at];
        f64 wait_us =
            (spins ? guess->spin_share * (f64)(step->at_ns - graph_work_start_ns(graph, id))
                   : (f64)(step->end_ns - step->at_ns)) /
            1000;
        row->count += waited || guess->partner >= 0;
        row->wait_us += wait_us;
        row->critical_us += marks[end] & CRITICAL_WAIT ? wait_us : 0;
        i32 ender = wait_find_ender(guesses, routines,
                                    guesses->of[end].partner < 0 ? wait_waker(&graph->steps[end])
                                                                 : guesses->of[end].partner);
        if (ender >= 0)
            wait_vote(&row->ender, &row->ender_lead_us, ender, (i32)BASE_MIN(wait_us + 1, 1e9));
    }
}

// The waits that only samples show: all of them without the recorder, and those for files with it.
// Such a wait holds the run up while nothing runs.
static void wait_add_samples(Waits *waits, const Run *run, b32 only_files, f64 weight)
{
    const Ledger *ledger = waits->ranks->ledger;
    const i32 *moves = tally_last_moves(waits->ranks->scratch, run);
    for (i32 i = 0; i < run->events.count && only_files; i++) {
        const Event *event = &run->events.items[i];
        if (event->kind == EVENT_READ || event->kind == EVENT_WRITE)
            return; // they would pass for files
    }
    for (Walk walk = ledger_walk(waits->ranks->scratch, run); ledger_step(&walk);) {
        b32 idle = 1;
        for (i32 i = 0; i < walk.count; i++) idle &= walk.live[i].state != STATE_RUNNING;
        for (const Sample *sample = walk.live; sample < walk.live + walk.count; sample++) {
            if (sample->state == STATE_RUNNING || ledger->stacks.items[sample->stack].owner < 0 ||
                (moves[sample->thread] <= walk.next && sample->thread))
                continue;
            if (only_files && wait_kind_by_name(ledger, sample->stack) != WAIT_FILE) continue;
            i32 at = wait_row(waits, -1, sample->stack, -1);
            wait_add_life(waits, at, run, sample->thread, weight * (f64)run->wall_us);
            waits->rows.items[at].wait_us += weight * (f64)walk.look->span_us;
            waits->rows.items[at].critical_us += weight * idle * (f64)walk.look->span_us;
        }
    }
}

// Of many threads that queue for a lock, the critical path runs through one at a time.
static b32 wait_is_idle(const Wait *wait)
{
    return wait->critical_us < WAIT_IDLE * BASE_MIN(wait->wait_us, wait->run_us);
}

static f64 wait_percent(const Wait *wait)
{
    return 100 * BASE_MIN(base_ratio(wait->wait_us, wait->life_us), 1);
}

static Waits wait_list(const Prediction *prediction)
{
    const Ranks *ranks = prediction->gains->ranks;
    const Ledger *ledger = ranks->ledger;
    const Model *model = &prediction->model;
    Waits waits = {.ranks = ranks};
    const i32 *routines = wait_find_main_routines(ranks->scratch, model);
    i32 recorded = 0, sampled = 0;
    for (i32 i = 0; i < model->graphs.count; i++) {
        if (prediction->sources.count
                ? recorded == prediction->sources.count || prediction->sources.items[recorded] != i
                : model->graphs.items[i].run->kind != RUN_TRACED)
            continue;
        wait_add_graph(&waits, &prediction->guesses[i], predict_mark_path(prediction, i), routines);
        recorded++;
    }
    for (i32 r = 0; r < ledger->runs.count; r++)
        sampled += ledger_is_plain(&ledger->runs.items[r]) && ledger->runs.items[r].looks.count;
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++)
        if (ledger_is_plain(run) && run->looks.count && run->kind != RUN_PAUSED)
            wait_add_samples(&waits, run, recorded > 0, (f64)BASE_MAX(recorded, 1) / sampled);
    f64 *keys = BASE_NEW(ranks->scratch, f64, waits.rows.count);
    for (Wait *row = waits.rows.items; row < BASE_END(waits.rows); row++) {
        f64 *amounts[] = {&row->count, &row->wait_us, &row->critical_us, &row->life_us};
        for (i32 i = 0; i < BASE_COUNT(amounts); i++) *amounts[i] /= BASE_MAX(recorded, 1);
        if (row->count == 0) row->count = BASE_UNKNOWN;
        row->run_us = (f64)ledger->runs.items[0].wall_us;
        // A join lasts as long as the work that it is for, which the functions already show.
        keys[row - waits.rows.items] = wait_is_idle(row)        ? row->wait_us - 2e15
                                       : row->kind == WAIT_JOIN ? row->wait_us - 1e15
                                                                : row->critical_us;
    }
    waits.order = base_order(ranks->arena, keys, waits.rows.count);
    return waits;
}

// >>explain More from the replay: gains by caller, curves, and a plan of several changes.

#define EXPLAIN_LEADERS 5 // routines that get a curve and their callers, and that a plan is made of
#define EXPLAIN_TREES 12  // functions that are replayed with all that they call
#define EXPLAIN_PLAN_STEPS 3
#define EXPLAIN_POINTS 13

static const i32 explain_percents[EXPLAIN_POINTS] = {0,  10, 20, 25, 30, 40, 50,
                                                     60, 70, 75, 80, 90, 100};

typedef struct {
    i32 row;
    f64 gains[EXPLAIN_POINTS];
    f64 knee;  // the speed-up beyond which little more is gained, if there is one
    i32 limit; // the routine that then holds the program up, or -1
} Curve;

// The gain of some of a routine's calls (`row`) or, with `row` at -1, of a function and all that it
// calls.
typedef struct {
    i32 row;
    Span name; // of the caller, or of that function
    Count count;
    Effect effect;
} Part;

typedef struct {
    i32 rows[2];
    f64 gain; // of the two together; in a plan, of all the steps so far, with `rows[1]` at -1
} Joint;

typedef struct {
    const Prediction *prediction;
    Ranks *ranks;
    BASE_LIST(Curve) curves;
    BASE_LIST(Part) trees, callers;
    BASE_LIST(Joint) plan, pairs;
} Explanation;

static u8 *explain_cover(const Ranks *ranks, const i32 *rows, i32 count)
{
    u8 *covered = BASE_NEW(ranks->scratch, u8, ranks->ledger->stacks.count);
    for (i32 stack = 0; stack < ranks->ledger->stacks.count; stack++)
        for (i32 i = 0; i < count; i++)
            covered[stack] |= ranks->levels[LEVEL_ROUTINE].of_stack[stack] == rows[i];
    return covered;
}

// Of removing `fraction` of each of the routines, or unknown.
static f64 explain_gain(const Explanation *work, const i32 *rows, i32 count, f64 fraction)
{
    i64 mark = work->ranks->scratch->used;
    f64 gain = predict_gain(work->prediction, explain_cover(work->ranks, rows, count), fraction);
    work->ranks->scratch->used = mark;
    return gain;
}

// The routine that joins the critical path most once `row` takes no time, or -1.
static i32 explain_find_limit(const Explanation *work, i32 row)
{
    const Ranks *ranks = work->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    const f64 *after = predict_trace_paths(
        work->prediction, predict_change(work->prediction, rank_cover_row(ranks, row), 1), 0);
    f64 *growth = BASE_NEW(ranks->scratch, f64, level->rows.count);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++)
        if (level->of_stack[i] >= 0 && level->of_stack[i] != row)
            growth[level->of_stack[i]] += after[i] - work->prediction->critical[i];
    i32 best = base_order(ranks->scratch, growth, level->rows.count)[0];
    return growth[best] > VERDICT_POINT ? best : -1;
}

// A curve has a knee where its last fifth gains under a quarter of what its first does. The knee is
// where its steepest line from the origin meets the top.
static void explain_add_curve(Explanation *work, i32 row)
{
    Curve curve = {.row = row, .knee = BASE_UNKNOWN, .limit = -1};
    for (i32 i = 1, stride = work->prediction->is_large ? 6 : 1; i < EXPLAIN_POINTS; i += stride) {
        i32 to = i + stride - 1;
        f64 gain = explain_gain(work, &row, 1, explain_percents[to] / 100.0),
            from = curve.gains[i - 1];
        if (!base_known(gain)) return;
        for (i32 k = i; k <= to; k++) // a dip is the luck of one order of tasks
            curve.gains[k] = from + BASE_MAX(gain - from, 0) *
                                        (explain_percents[k] - explain_percents[i - 1]) /
                                        (explain_percents[to] - explain_percents[i - 1]);
    }
    f64 first = curve.gains[2], top = curve.gains[EXPLAIN_POINTS - 1];
    if (4 * (top - curve.gains[EXPLAIN_POINTS - 3]) < first) {
        f64 steepest = 0;
        for (i32 i = 1; i < EXPLAIN_POINTS; i++)
            steepest = BASE_MAX(steepest, 100 * curve.gains[i] / explain_percents[i]);
        curve.knee = base_ratio(top, steepest);
        curve.limit = explain_find_limit(work, row);
    }
    *BASE_PUSH(work->ranks->arena, work->curves) = curve;
}

// Names every function of the program, inlined ones too, as a routine would be named. Returns each
// source's name, or -1 for one of Windows'.
static i32 *explain_name_sources(const Ranks *ranks, Names *names)
{
    const Ledger *ledger = ranks->ledger;
    i32 *ids = BASE_NEW(ranks->scratch, i32, ledger->sources.count);
    Writer name = {.arena = ranks->scratch};
    for (i32 id = 0; id < ledger->addresses.count; id++) {
        Address address = ledger->addresses.items[id];
        for (; address.source_count > 0; address.source_count--, name.length = 0) {
            column_write_address(&name, ledger, &address, LEVEL_ROUTINE);
            ids[address.first_source + address.source_count - 1] =
                ledger->modules.items[address.module].system
                    ? -1
                    : base_intern(ranks->scratch, names, text_written(&name));
        }
    }
    return ids;
}

// The program's function that calls the one that a stack's time belongs to, or -1.
static i32 explain_find_caller(const Ledger *ledger, const i32 *ids, i32 stack)
{
    i32 own = -1;
    for (i32 at = ledger->stacks.items[stack].owner, depth = 0; at >= 0 && depth < LIMIT_FRAMES;
         at = ledger->stacks.items[at].parent, depth++) {
        const Address *address = ledger_address(ledger, at);
        for (i32 i = address->source_count - 1; i >= 0; i--) {
            i32 id = ids[address->first_source + i];
            if (own < 0) own = id;
            else if (id >= 0 && id != own) return id;
        }
    }
    return -1;
}

static Part explain_part(const Explanation *work, i32 row, Span name, const u8 *covered)
{
    Tally tally = rank_tally(work->ranks, covered);
    return (Part){
        row, base_clone(work->ranks->arena, name), rank_count_covered(work->ranks, covered),
        predict_effect(work->prediction, base_span(row < 0 ? "+" : ""), &tally, covered, 1)};
}

// Splits a routine's gain by its callers, if two or more have a twentieth of its samples each.
static void explain_add_callers(Explanation *work, const Names *names, const i32 *ids, i32 row)
{
    const Ranks *ranks = work->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    i32 count = ranks->ledger->stacks.count, *callers = BASE_NEW(ranks->scratch, i32, count);
    f64 *samples = BASE_NEW(ranks->scratch, f64, names->list.count + 2),
        least = (f64)level->rows.items[row].count.samples / 20;
    for (i32 i = 0; i < count; i++) {
        callers[i] = level->of_stack[i] == row ? explain_find_caller(ranks->ledger, ids, i) : -1;
        if (callers[i] >= 0) samples[callers[i]] += (f64)ranks->by_stack[i].samples;
    }
    const i32 *order = base_order(ranks->scratch, samples, names->list.count + 2);
    u8 *covered = BASE_NEW(ranks->scratch, u8, count);
    for (i32 place = 0; place < BASE_MIN(names->list.count, EXPLAIN_LEADERS) &&
                        samples[order[BASE_MAX(place, 1)]] > least;
         place++) {
        for (i32 i = 0; i < count; i++) covered[i] = callers[i] == order[place];
        Part part = explain_part(work, row, names->list.items[order[place]], covered);
        *BASE_PUSH(ranks->arena, work->callers) = part;
    }
}

// Marks the stacks that have the function `id` anywhere.
static void explain_cover_tree(const Ledger *ledger, const i32 *ids, i32 id, u8 *covered)
{
    for (i32 stack = 0; stack < ledger->stacks.count; stack++) {
        const Address *address = ledger_address(ledger, stack);
        i32 parent = ledger->stacks.items[stack].parent;
        covered[stack] = parent >= 0 && covered[parent];
        for (i32 i = 0; i < address->source_count; i++)
            covered[stack] |= ids[address->first_source + i] == id;
    }
}

// Every function's gain with all that it calls: replayed for the largest, and else by the critical
// path.
static void explain_add_trees(Explanation *work, const Names *names, const i32 *ids)
{
    const Ranks *ranks = work->ranks;
    const Ledger *ledger = ranks->ledger;
    const Prediction *prediction = work->prediction;
    f64 *critical = BASE_NEW(ranks->scratch, f64, names->list.count);
    Count *counts = BASE_NEW(ranks->scratch, Count, names->list.count);
    i32 *last = BASE_NEW(ranks->scratch, i32, names->list.count), replayed = 0;
    for (i32 stack = 0; stack < ledger->stacks.count; stack++) {
        for (i32 at = stack, depth = 0;
             at >= 0 && ranks->by_stack[stack].samples && depth < LIMIT_FRAMES;
             at = ledger->stacks.items[at].parent, depth++) {
            const Address *address = ledger_address(ledger, at);
            for (const i32 *id = ids + address->first_source;
                 id < ids + address->first_source + address->source_count; id++) {
                if (*id < 0 || last[*id] == stack + 1) continue;
                last[*id] = stack + 1;
                critical[*id] += prediction->gains->fraction * prediction->critical[stack];
                rank_add_count(&counts[*id], ranks->by_stack[stack]);
            }
        }
    }
    const i32 *order = base_order(ranks->scratch, critical, names->list.count);
    u8 *covered = BASE_NEW(ranks->scratch, u8, ledger->stacks.count);
    f64 per_sample = base_ratio(ranks->tallies[ranks->levels[LEVEL_ROUTINE].order[0]].busy,
                                (f64)ranks->levels[LEVEL_ROUTINE]
                                    .rows.items[ranks->levels[LEVEL_ROUTINE].order[0]]
                                    .count.active);
    for (i32 place = 0; place < names->list.count && critical[order[place]] >= VERDICT_POINT / 4;
         place++) {
        i32 id = order[place];
        Part part = {-1, base_clone(ranks->arena, names->list.items[id]), counts[id], rank_unknown};
        // A caller that does nothing but call the one before needs no replay of its own.
        b32 repeats = place && counts[id].samples == counts[order[place - 1]].samples &&
                      critical[id] == critical[order[place - 1]];
        if (repeats) {
            part.effect = work->trees.items[place - 1].effect;
        } else if (replayed++ < (prediction->is_large ? 1 : EXPLAIN_TREES)) {
            explain_cover_tree(ledger, ids, id, covered);
            part = explain_part(work, -1, part.name, covered);
        } else {
            Tally tally = {.shared = critical[id] / prediction->gains->fraction};
            tally.present = base_clamp(per_sample * (f64)counts[id].active, tally.shared, 1);
            tally.margin = tally_counting_margin(tally.present, base_ratio(1, per_sample));
            part.effect = predict_effect(prediction, base_span("+"), &tally, 0, 0);
        }
        *BASE_PUSH(ranks->arena, work->trees) = part;
    }
}

// Pairs that gain at least three points more together than apart, and over twice as much.
static void explain_add_pairs(Explanation *work, const i32 *rows, i32 count)
{
    const Row *routines = work->ranks->levels[LEVEL_ROUTINE].rows.items;
    for (i32 i = 0; i < count; i++) {
        for (i32 k = 0; k < i; k++) {
            Joint pair = {{rows[k], rows[i]}, 0};
            f64 apart = routines[rows[i]].effect.gain.value + routines[rows[k]].effect.gain.value;
            if (2 * apart > work->prediction->gains->most) continue;
            pair.gain = explain_gain(work, pair.rows, 2, work->prediction->gains->fraction);
            if (pair.gain > 2 * apart + 3 * VERDICT_POINT)
                *BASE_PUSH(work->ranks->arena, work->pairs) = pair;
        }
    }
}

// Each step takes the routine that adds most, unless a pair is worth more than two such steps.
static void explain_add_plan(Explanation *work, const i32 *rows, i32 count)
{
    i32 chosen[EXPLAIN_PLAN_STEPS + 1], done = 0;
    f64 fraction = work->prediction->gains->fraction, so_far = 0;
    while (done < EXPLAIN_PLAN_STEPS) {
        Joint best = {{-1, -1}, so_far + 2 * VERDICT_POINT};
        for (i32 i = 0; i < count; i++) {
            chosen[done] = rows[i];
            f64 gain = explain_gain(work, chosen, done + 1, fraction);
            if (gain > best.gain) best = (Joint){{rows[i], -1}, gain};
        }
        for (i32 i = 0; i < work->pairs.count && done + 2 <= EXPLAIN_PLAN_STEPS; i++) {
            base_copy(chosen + done, work->pairs.items[i].rows, sizeof(best.rows));
            f64 gain = explain_gain(work, chosen, done + 2, fraction);
            if (gain - so_far > (best.rows[1] < 0 ? 2 : 1) * (best.gain - so_far))
                best = (Joint){{chosen[done], chosen[done + 1]}, gain};
        }
        if (best.rows[0] < 0) return;
        for (i32 i = 0; i < 2 && best.rows[i] >= 0; i++) chosen[done++] = best.rows[i];
        *BASE_PUSH(work->ranks->arena, work->plan) = best;
        so_far = best.gain;
    }
}

// Whether the routine pays along with another, or after it.
static b32 explain_pays_later(const Explanation *work, i32 row)
{
    b32 pays = 0;
    for (i32 i = 0; i < 2 * work->plan.count; i++)
        pays |= work->plan.items[i / 2].rows[i % 2] == row;
    for (i32 i = 0; i < 2 * work->pairs.count; i++)
        pays |= work->pairs.items[i / 2].rows[i % 2] == row;
    return pays;
}

// The routines must have been sorted. A model that is disputed, or paced, explains nothing.
static Explanation explain_gains(const Prediction *prediction)
{
    Ranks *ranks = prediction->gains->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    Explanation work = {.prediction = prediction, .ranks = ranks};
    if (!prediction->sources.count || prediction->disputes || prediction->is_paced) return work;
    Names names = {0};
    const i32 *ids = explain_name_sources(ranks, &names);
    i32 leaders = prediction->is_large ? 2 : EXPLAIN_LEADERS, rows[2 * EXPLAIN_LEADERS], count = 0;
    f64 *busy = BASE_NEW(ranks->scratch, f64, level->rows.count);
    for (i32 place = 0; place < level->rows.count; place++) {
        i32 id = level->order[place];
        const Row *row = &level->rows.items[id];
        if (row->stack < 0 || ranks->ledger->stacks.items[row->stack].owner < 0) continue;
        if (count == leaders || row->effect.gain.value < 2 * VERDICT_POINT) {
            if (2 * row->count.running > row->count.samples &&
                !model_waits_at(&prediction->model, row->stack))
                busy[id] = ranks->tallies[id].busy;
            continue;
        }
        rows[count++] = id;
        explain_add_curve(&work, id);
        explain_add_callers(&work, &names, ids, id);
    }
    const i32 *order = base_order(
        ranks->scratch, busy, level->rows.count); // a partner must be busy, but need not gain alone
    for (i32 i = 0; i < BASE_MIN(leaders - 1, level->rows.count) &&
                    busy[order[i]] * prediction->gains->fraction > 3 * VERDICT_POINT;
         i++)
        rows[count++] = order[i];
    explain_add_trees(&work, &names, ids);
    explain_add_pairs(&work, rows, count);
    explain_add_plan(&work, rows, count);
    return work;
}

// >>scale Gains on other numbers of cores. A team that is as wide as the machine grows with it, and
// other threads stay as they are. One that does not show how it would divide its work leaves the
// gain of more cores unknown.

#define SCALE_ROWS 7 // 1, 2, 4 and so on

typedef struct {
    i32 count; // of rows; none without a replay
    Interval gains[SCALE_ROWS];
    f64 busy;    // cores, on average
    f64 serial;  // the share of the run in which at most one thread worked
    i32 team;    // threads that are taken to grow in number, or 0
    b32 is_open; // a team may grow, but there is no telling how
    i32 told;    // the row that is worth a sentence, or -1
    i32 limit;   // the routine that is most on the critical path there, or -1
} Scaling;

static void scale_measure_use(const Ranks *ranks, Scaling *scaling)
{
    f64 all_us = 0;
    for (const Run *run = ranks->ledger->runs.items; run < BASE_END(ranks->ledger->runs); run++) {
        for (Walk walk = ledger_walk(ranks->scratch, run);
             ledger_is_plain(run) && ledger_step(&walk);) {
            i64 working = 0;
            for (i32 i = 0; i < walk.count; i++)
                working += walk.live[i].state == STATE_RUNNING &&
                           !tally_spins(ranks->ledger, walk.live[i]);
            all_us += (f64)walk.look->span_us;
            scaling->busy +=
                (f64)(walk.look->span_us * BASE_MIN(working, ranks->ledger->machine.cores));
            scaling->serial += working <= 1 ? (f64)walk.look->span_us : 0;
        }
    }
    scaling->busy = base_ratio(scaling->busy, all_us);
    scaling->serial = base_ratio(scaling->serial, all_us);
}

// The mean gain over the runs, with the error of the mean; or unknown. Adds the critical path to
// `path`.
static Interval scale_replay(const Prediction *prediction, const Variant *variant, i64 cores,
                             Path path)
{
    Arena *scratch = prediction->gains->ranks->scratch, *arena = prediction->gains->ranks->arena;
    f64 gains[3];
    i32 count = 0;
    for (i32 i = 0;
         i < BASE_MIN(prediction->sources.count, prediction->is_large ? 1 : BASE_COUNT(gains));
         i++) {
        i32 graph = prediction->sources.items[i];
        predict_script(prediction, variant, graph);
        i64 marks[] = {arena->used, scratch->used};
        Script script = script_make(arena, &prediction->guesses[graph], &prediction->teams[graph],
                                    variant->kinds | GUESS_CORES, cores);
        Replay replay = replay_run(scratch, &script, (Change){0});
        f64 length_ns = replay_length_ns(&replay);
        if (base_known(length_ns) && variant->lengths_ns[graph] > 0)
            gains[count++] = 1 - length_ns / variant->lengths_ns[graph];
        if (path.by_pool) replay_trace_paths(&replay, 1, path);
        arena->used = marks[0];
        scratch->used = marks[1];
    }
    f64 mean = stats_mean(gains, count),
        margin = count > 1
                     ? stats_student(count - 1) * base_root(stats_variance(gains, count) / count)
                     : prediction->gains->run_margin * base_abs(mean);
    return count ? (Interval){mean, mean - margin, mean + margin} : rank_unknown.gain;
}

// The interval takes in the other way for a team's work to go, where pauses have left that open.
static Interval scale_row(const Prediction *prediction, i64 cores)
{
    if (cores == prediction->gains->ranks->ledger->machine.cores) return (Interval){0};
    Interval gain = scale_replay(prediction, prediction->variants, cores, (Path){0});
    if (!base_known(gain.value)) return gain;
    for (const Variant *variant = prediction->variants + 1;
         variant < prediction->variants + prediction->variant_count; variant++) {
        if (variant->is_refuted ||
            (prediction->is_large && cores < prediction->gains->ranks->ledger->machine.cores) ||
            !((variant->kinds ^ prediction->variants->kinds) & (GUESS_OTHERWISE | GUESS_BARGING)))
            continue;
        Interval other = scale_replay(prediction, variant, cores, (Path){0});
        if (base_known(other.value))
            gain = (Interval){gain.value, BASE_MIN(gain.low, other.value),
                              BASE_MAX(gain.high, other.value)};
    }
    f64 margin = (PREDICT_SCHEDULING + prediction->misfit + prediction->distortion) *
                     base_root(base_abs(gain.value) * (1 - gain.value)) +
                 VERDICT_POINT;
    return (Interval){gain.value, gain.low - margin, BASE_MIN(gain.high + margin, 1)};
}

static i32 scale_find_limit(const Prediction *prediction, i64 cores)
{
    const Ranks *ranks = prediction->gains->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    Path path = {BASE_NEW(ranks->scratch, f64, prediction->model.pools.count),
                 BASE_NEW(ranks->scratch, f64, ranks->ledger->stacks.count), 0};
    f64 *shares = BASE_NEW(ranks->scratch, f64, level->rows.count + 1);
    scale_replay(prediction, prediction->variants, cores, path);
    model_share_out(&prediction->model, path.by_pool, path.by_stack);
    for (i32 i = 0; i < ranks->ledger->stacks.count; i++)
        if (level->of_stack[i] >= 0 && ranks->ledger->stacks.items[i].owner >= 0 &&
            !model_waits_at(&prediction->model, i))
            shares[level->of_stack[i]] += path.by_stack[i];
    i32 best = base_order(ranks->scratch, shares, level->rows.count + 1)[0];
    return shares[best] > 0 ? best : -1;
}

// The sentence goes to the fewest cores that give nine tenths of all there is, if that is a tenth
// or more.
static Scaling scale_predict(const Prediction *prediction)
{
    const Ranks *ranks = prediction->gains->ranks;
    Scaling scaling = {.told = -1, .limit = -1};
    if (ranks->ledger->settings.method != METHOD_PAUSE) scale_measure_use(ranks, &scaling);
    if (!prediction->sources.count || prediction->disputes) return scaling;
    const Teams *teams = &prediction->teams[prediction->sources.items[0]];
    for (const Team *team = teams->teams; team < teams->teams + teams->graph->run->threads.count;
         team++) {
        // Runtimes often start one worker fewer than there are cores, as the caller joins in.
        if (team->width < BASE_MAX(ranks->ledger->machine.cores - 1, 2)) continue;
        if (team->width == ranks->ledger->machine.cores &&
            (team_shows_tasks(team) || script_moves(team, prediction->variants->kinds)))
            scaling.team = BASE_MAX(scaling.team, team->members);
        scaling.is_open = !scaling.team;
    }
    for (i64 cores = 1; scaling.count < SCALE_ROWS;
         scaling.count++, cores *= 2) // threads that stay use only so many
        scaling.gains[scaling.count] =
            scaling.is_open && cores > ranks->ledger->machine.cores ? rank_unknown.gain
            : !scaling.team && cores >= 2 * (i64)teams->graph->run->threads.count &&
                    cores != ranks->ledger->machine.cores
                ? scaling.gains[scaling.count - 1]
                : scale_row(prediction, cores);
    f64 most = scaling.gains[SCALE_ROWS - 1].value;
    for (i32 i = SCALE_ROWS - 1;
         i >= 0 && most >= 10 * VERDICT_POINT && scaling.gains[i].value >= 0.9 * most; i--)
        scaling.told = i;
    if (scaling.told >= 0) scaling.limit = scale_find_limit(prediction, 1LL << scaling.told);
    return scaling;
}

// >>point Progress points: the rate and latency that they measured, and functions that could be
// one.

#define POINT_SUGGESTIONS 3
#define POINT_LEAST_VISITS 4 // fewer could be start-up, or chance

typedef struct {
    f64 rate, margin;                // calls a second; half its 95 % interval, as a share of it
    f64 steadiness;                  // its standard deviation over the windows, as a share of it
    f64 mean_us, median_us, tail_us; // of the latency; the tail is the 99th percentile
    i32 windows, units, unfinished;
    b32 by_thread;
} Throughput;

// A window too short for two bursts is left out, once a longer one has held them.
static void point_measure_rate(Arena *scratch, const Ledger *ledger, i64 kind, Throughput *result)
{
    f64 *rates = BASE_NEW(scratch, f64, ledger->runs.count), calls = 0, span_ns = 0;
    Units *all = BASE_NEW(scratch, Units, ledger->runs.count);
    i64 longest_us[2] = {0}; // of the windows with too few cycles, and of the others
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (run->kind != kind || !run->events.count) continue;
        all[r] = unit_list(scratch, run, MEASURE_PER_CALL);
        longest_us[all[r].count > 1] = BASE_MAX(longest_us[all[r].count > 1], run->wall_us);
    }
    for (i32 r = 0; r < ledger->runs.count; r++) {
        if (all[r].span_ns <= 0 || (all[r].count < 2 && longest_us[1] > longest_us[0])) continue;
        calls += all[r].calls;
        span_ns += all[r].span_ns;
        rates[result->windows++] = 1e9 * all[r].calls / all[r].span_ns;
    }
    result->rate = base_ratio(1e9 * calls, span_ns);
    result->steadiness = result->margin = BASE_UNKNOWN;
    if (longest_us[1] == 0) result->windows = 0;
    if (result->windows < 2) return;
    result->steadiness = base_root(stats_variance(rates, result->windows)) / result->rate;
    result->margin =
        stats_student(result->windows - 1) * result->steadiness / base_root(result->windows);
}

// From the undisturbed windows, or if there is none from the sampled ones.
static Throughput point_measure(Arena *scratch, const Ledger *ledger)
{
    i64 kind = unit_measures(scratch, ledger, RUN_UNDISTURBED, MEASURE_PER_CALL).count
                   ? RUN_UNDISTURBED
                   : RUN_TRACED;
    Throughput result = {0};
    BASE_LIST(f64) latencies = {0}, weights = {0};
    point_measure_rate(scratch, ledger, kind, &result);
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++) {
        if (run->kind != kind || unit_measure(ledger) != MEASURE_LATENCY) continue;
        Units units = unit_list(scratch, run, MEASURE_LATENCY);
        result.by_thread = run->in_flight == UNIT_BY_THREAD;
        result.unfinished += units.unfinished;
        for (i32 i = 0; i < units.count; i++) {
            if (units.begins[i] < 0) continue;
            *BASE_PUSH(scratch, latencies) = unit_latency_ns(run, &units, i) / 1000;
            *BASE_PUSH(scratch, weights) = unit_weight(run, &units, i);
        }
    }
    i32 count = result.units = latencies.count;
    result.mean_us = count ? stats_dot(latencies.items, weights.items, count) /
                                 (count * stats_mean(weights.items, count))
                           : BASE_UNKNOWN;
    result.median_us = stats_median(scratch, latencies.items, weights.items, count);
    result.tail_us = stats_quantile(scratch, latencies.items, weights.items, count, 0.99);
    return result;
}

static Span point_function(const Ledger *ledger, i32 stack)
{
    return ledger->sources.items[ledger_address(ledger, stack)->first_source].function;
}

static b32 point_has_frame(const Ledger *ledger, i32 stack, Span function)
{
    for (i32 depth = 0; stack >= 0 && depth < LIMIT_FRAMES;
         stack = ledger->stacks.items[stack].parent, depth++)
        if (base_equal(point_function(ledger, stack), function)) return 1;
    return 0;
}

// Whether the frame's function has one entry, which can be redirected.
static b32 point_will_do(const Ledger *ledger, i32 stack)
{
    const Address *address = ledger_address(ledger, stack);
    const Module *module = ledger_module(ledger, stack);
    const Source *source = &ledger->sources.items[address->first_source];
    return source->function.length && !source->has_twin && !address->fixed && !address->role &&
           base_path_find(source->function, LEDGER_ALIAS) < 0 && !module->system &&
           module->symbols != SYMBOLS_JIT && module->maker != MAKER_DOTNET;
}

// The outermost frame that would do, of those that a thread has entered between two looks, or -1.
// Stacks with no function in common, as of two goroutines, show no entry.
static i32 point_find_entered(const Ledger *ledger, i32 before, i32 now, i32 *depth)
{
    i32 entered = -1;
    for (i32 at = now, left = LIMIT_FRAMES; at >= 0 && left--;
         at = ledger->stacks.items[at].parent) {
        Span function = point_function(ledger, at);
        if (!function.length || base_is(function, "runtime.goexit") ||
            !point_has_frame(ledger, before, function)) {
            if (point_will_do(ledger, at)) entered = at;
            continue;
        }
        for (*depth = 0; at >= 0 && *depth < LIMIT_FRAMES; at = ledger->stacks.items[at].parent)
            ++*depth;
        return entered;
    }
    return -1;
}

// The program's functions that threads keep entering and leaving, outermost first, since those are
// called least often. A thread's first entry does not count: its start function has one too.
static i32 point_suggest(Arena *scratch, const Ledger *ledger, Span except, Span *found)
{
    Names names = {0};
    Map visited = {0};
    BASE_LIST(f64) visits = {0}, keys = {0};
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++) {
        i32 *last = BASE_NEW(scratch, i32, run->threads.count); // 1 + each thread's stack
        for (const Sample *now = run->changes.items; now < BASE_END(run->changes); now++) {
            if (now->state == STATE_GONE) continue;
            i32 depth = 0,
                entered = point_find_entered(ledger, last[now->thread] - 1, now->stack, &depth);
            last[now->thread] = 1 + now->stack;
            if (entered < 0 || base_equal(point_function(ledger, entered), except)) continue;
            i32 id = base_intern(scratch, &names, point_function(ledger, entered));
            if (id == keys.count) *BASE_PUSH(scratch, keys) = *BASE_PUSH(scratch, visits) = 0;
            u64 visitor = base_mix(base_pair(run - ledger->runs.items, now->thread)) + (u64)id;
            visits.items[id] += (*base_slot(scratch, &visited, visitor, 0))++ > 0;
            if (visits.items[id] >= POINT_LEAST_VISITS)
                keys.items[id] = 1e9 * (LIMIT_FRAMES + 1 - depth) + visits.items[id];
        }
    }
    const i32 *order = base_order(scratch, keys.items, keys.count);
    i32 count = 0;
    for (; count < BASE_MIN(keys.count, POINT_SUGGESTIONS) && keys.items[order[count]] > 0; count++)
        found[count] = names.list.items[order[count]];
    return count;
}

// A sentence that offers them, or nothing. It starts with a space.
static Span point_offer(Arena *arena, Arena *scratch, const Ledger *ledger, Span except)
{
    Span found[POINT_SUGGESTIONS];
    Writer text = {.arena = arena};
    i32 count = point_suggest(scratch, ledger, except, found);
    for (i32 i = 0; i < count; i++)
        TEXT_PUT(&text, i ? ", %s" : " These recur and would do: %s",
                 text_clip(scratch, found[i], 200));
    if (count) text_byte(&text, '.');
    return text_written(&text);
}

// Whether the samples have the function only inlined into others.
static b32 point_is_inlined(const Ledger *ledger, Span name)
{
    for (const Address *address = ledger->addresses.items; address < BASE_END(ledger->addresses);
         address++)
        for (i32 i = 1; i < address->source_count; i++)
            if (base_equal(ledger->sources.items[address->first_source + i].function,
                           column_short_name(name)))
                return 1;
    return 0;
}

// >>profile The whole analysis of a ledger, with its warnings and its finding.

typedef struct {
    Span name;
    Count count;
} ThreadTotal;

typedef struct {
    Ledger *whole; // `ranks` has only the runs that ended in the usual way
    Ranks ranks;
    Gains gains;
    Prediction prediction;
    Throughput throughput;
    Waits waits;
    Explanation explanation;
    Scaling scaling;
    const Run *shown;         // the run that timelines show
    const Graph *shown_graph; // its graph, if it has one
    const u8 *shown_marks;    // ... and its critical path
    i64 method;               // as it is shown: windows without a progress point are only samples
    i64 failed_samples, skipped_samples, stalled_runs, failed_runs, pauses;
    f64 drift; // of run time, from the first half of the series to the second
    BASE_LIST(ThreadTotal) threads;
    BASE_LIST(Span) warnings;
    Span finding, next_step;
} Profile;

#define PROFILE_WARN(profile, ...) \
    (*BASE_PUSH((profile)->ranks.arena, (profile)->warnings) = \
         TEXT_MAKE((profile)->ranks.arena, __VA_ARGS__))

static f64 profile_percent(f64 share) { return base_known(share) ? 100 * share : BASE_UNKNOWN; }

static const Row *profile_row(const Profile *profile, i32 level, i32 position)
{
    const Level *rows = &profile->ranks.levels[level];
    return &rows->rows.items[rows->order[position]];
}

// The names of a run's threads. They have no identity from run to run but their name, or else their
// start function, or else their order of arrival. A name may be set too late to be seen, so a
// thread without one takes that of its place in another run.
static Span *profile_name_threads(Arena *arena, const Ledger *ledger, const Run *run)
{
    Span *names = BASE_NEW(arena, Span, run->threads.count);
    for (const Sample *sample = run->changes.items; sample < BASE_END(run->changes); sample++)
        if (sample->state != STATE_GONE && !names[sample->thread].length)
            names[sample->thread] = column_start_function(ledger, sample->stack);
    for (i32 id = 0; id < run->threads.count; id++) {
        const Thread *thread = &run->threads.items[id];
        for (i32 r = 0; r < ledger->runs.count && !thread->name.length; r++) {
            const Run *other = &ledger->runs.items[r];
            if (other->threads.count == run->threads.count &&
                base_equal(other->threads.items[id].process, thread->process))
                thread = &other->threads.items[id];
        }
        Span name = thread->name.length ? thread->name
                    : names[id].length  ? names[id]
                    : id >= 64          ? base_span("later threads")
                                        : TEXT_MAKE(arena, "thread-%d", id);
        names[id] = TEXT_MAKE(arena, "%r %r", thread->process, name);
    }
    return names;
}

static void profile_total_threads(Profile *profile, const Run *run, Names *names)
{
    Arena *arena = profile->ranks.arena, *scratch = profile->ranks.scratch;
    i64 mark = scratch->used;
    Count *counts = BASE_NEW(scratch, Count, run->threads.count);
    const Span *own = profile_name_threads(scratch, profile->ranks.ledger, run);
    for (Walk walk = ledger_walk(scratch, run); ledger_step(&walk);)
        for (i32 i = 0; i < walk.count; i++)
            rank_add_sample(&counts[walk.live[i].thread], &walk, walk.live[i].state);
    for (i32 i = 0; i < run->threads.count; i++) {
        if (!counts[i].samples) continue;
        i32 id = base_intern(arena, names, own[i]);
        if (id == profile->threads.count)
            BASE_PUSH(arena, profile->threads)->name = names->list.items[id];
        rank_add_count(&profile->threads.items[id].count, counts[i]);
    }
    scratch->used = mark;
}

static void profile_total_runs(Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    Arena *scratch = profile->ranks.scratch;
    Names names = {0};
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        profile->failed_samples += run->failed_samples;
        profile->skipped_samples += run->skipped_samples;
        profile->stalled_runs += run->stalls > 0;
        profile->failed_runs += run->exit_code != 0;
        profile->pauses += run->pauses.count;
        if (ledger_is_plain(run)) profile_total_threads(profile, run, &names);
    }
    Times times = unit_times(scratch, ledger, RUN_BASELINE);
    if (times.count < 6) times = unit_times(scratch, ledger, RUN_SURVEY);
    if (times.count < 6) times = unit_times(scratch, ledger, RUN_TRACED);
    i32 half = times.count / 2;
    profile->drift = half < 3 ? BASE_UNKNOWN
                              : stats_median(scratch, times.us + half, 0, times.count - half) /
                                        stats_median(scratch, times.us, 0, half) -
                                    1;
}

// The last sampled run in which no code was singled out: one with a graph, if any has.
static void profile_choose_shown(Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    const Model *model = &profile->prediction.model;
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++)
        if (!profile->shown || (ledger_is_plain(run) && run->looks.count)) profile->shown = run;
    for (i32 i = 0; i < model->graphs.count; i++) {
        if (model->graphs.items[i].run->kind == RUN_TRACED)
            profile->shown_graph = &model->graphs.items[i];
    }
    if (!profile->shown_graph) return;
    profile->shown = profile->shown_graph->run;
    profile->shown_marks =
        predict_mark_path(&profile->prediction, (i32)(profile->shown_graph - model->graphs.items));
}

// How to get names for code of this maker.
static const char *profile_advise_symbols(i64 maker)
{
    static const char *const advice[] = {
        "Build it with /Zi and link with /DEBUG (MSVC), or with -g -gcodeview -Wl,--pdb= (clang).",
        "Build it with -g, and do not strip it.",
        "Build it with debug = true and strip = false in Cargo's profile.",
        "Its function table could not be read; causext knows those of Go 1.18 and later.",
        "Names need a command that causext starts, with no EventPipe settings of your own.",
        "For names, run node with --log-code."};
    return advice[maker];
}

// The share of a module's samples, or of the running time, that is in code without a name.
static f64 profile_unnamed_percent(const Ranks *ranks, i32 module_row)
{
    Count count = {0};
    for (i32 stack = 0; stack < ranks->ledger->stacks.count; stack++)
        if (ranks->levels[LEVEL_MODULE].of_stack[stack] == module_row &&
            !ledger_source(ranks->ledger, stack)->function.length)
            rank_add_count(&count, ranks->by_stack[stack]);
    return BASE_MAX(rank_running_percent(ranks, count), rank_share_percent(ranks, count));
}

// Generated code goes by the runtime that is beside it.
static i64 profile_runtime(const Ledger *ledger)
{
    for (i32 i = 0; i < ledger->modules.count; i++)
        if (ledger->modules.items[i].maker >= MAKER_DOTNET) return ledger->modules.items[i].maker;
    return MAKER_OTHER;
}

static void profile_warn_of_generated(Profile *profile, i32 row, f64 share)
{
    i64 runtime = profile_runtime(profile->whole);
    f64 unnamed = profile_unnamed_percent(&profile->ranks, row);
    if (2 * unnamed > share)
        PROFILE_WARN(profile,
                     "%0 %% of the samples are in generated code, which has no names. It is ranked "
                     "by address. %r",
                     unnamed, runtime ? profile_advise_symbols(runtime) : "");
    else if (runtime == MAKER_DOTNET)
        PROFILE_WARN(profile,
                     "Code that .NET compiles has no chain of frame pointers, so %0 %% of the "
                     "samples have no callers.",
                     share);
}

static void profile_warn_of_symbols(Profile *profile)
{
    const Ranks *ranks = &profile->ranks;
    const Level *level = &ranks->levels[LEVEL_MODULE];
    for (i32 i = 0; i < level->rows.count; i++) {
        const Row *row = profile_row(profile, LEVEL_MODULE, i);
        const Module *module =
            ledger_module(ranks->ledger, ledger_owner(ranks->ledger, row->stack));
        f64 share = BASE_MAX(rank_running_percent(ranks, row->count),
                             rank_share_percent(ranks, row->count));
        const char *flags = profile_advise_symbols(module->maker);
        i64 symbols = module->symbols;
        if (module->system || symbols == SYMBOLS_PDB || symbols == SYMBOLS_DWARF ||
            symbols == SYMBOLS_GO || share < 2)
            continue;
        if (symbols == SYMBOLS_JIT) profile_warn_of_generated(profile, level->order[i], share);
        else if (module->maker >= MAKER_DOTNET)
            continue; // a runtime's own code is not the user's to rebuild
        else if (symbols == SYMBOLS_COFF)
            PROFILE_WARN(profile,
                         "%r has no debug information, so its names come from its symbol table, "
                         "without lines or inlined functions. %r",
                         module->name, flags);
        else if (symbols == SYMBOLS_NONE)
            PROFILE_WARN(profile, "%r has no symbols, so its code is ranked by address range. %r",
                         module->name, flags);
        else if (symbols == SYMBOLS_MISSING)
            PROFILE_WARN(profile,
                         "%r has no symbols: %r was not found. Put it beside the module or name "
                         "its folder with --symbols. Or: %r",
                         module->name, base_file_name(module->pdb), flags);
        else
            PROFILE_WARN(
                profile, "%r has no symbols: %r %r. %r", module->name, module->pdb,
                symbols == SYMBOLS_UNREADABLE
                    ? "is unreadable: it is damaged, or DbgHelp is too old for it (see --dbghelp)"
                : ranks->ledger->version == 1 ? "is stale (from another build) or unreadable"
                                              : "is stale: it is from another build",
                flags);
    }
}

static void profile_warn_of_processes(Profile *profile)
{
    static const char *const texts[] = {
        ("%r was still running when the command ended, and was left running. Only the command's "
         "first process was timed, so work done after its exit does not count."),
        "%r is a 32-bit process, which causext cannot read. It was left out.",
        "%r could not be opened (it may be elevated or protected). It was left out.",
        "The recorder was given up, because %r.",
        ("The table of names in %r is damaged, or of a kind that causext does not know. Some of "
         "its code has no name."),
        "A recording was left out, because %r.",
        "The module of '%r' was unloaded or reloaded. The window in which that fell is left out.",
        ("%r, where its calls cannot be counted, so no rate, latency or gain is given. Mark it "
         "noinline, or name another function."),
        "Another causext is attached to %r, so it was left out.",
        "The recorder saw less than usual: %r."};
    const Ledger *ledger = profile->ranks.ledger;
    Arena *arena = profile->ranks.arena;
    Names seen = {0};
    for (i32 r = 0; r < ledger->runs.count; r++) {
        for (i32 i = 0; i < ledger->runs.items[r].notes.count; i++) {
            const Note *note = &ledger->runs.items[r].notes.items[i];
            Span text = TEXT_MAKE(profile->ranks.scratch, texts[note->kind], note->process);
            i32 known = seen.list.count;
            if (base_intern(arena, &seen, text) == known)
                *BASE_PUSH(arena, profile->warnings) = seen.list.items[known];
        }
    }
}

static void profile_warn_of_quality(Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    const Gains *gains = &profile->gains;
    i64 samples = profile->ranks.total.samples, runs = ledger_measured_runs(ledger);
    if (ledger->ending != ENDING_COMPLETE)
        PROFILE_WARN(profile, "The %r. These results are from the %d measured run%+ that finished.",
                     ledger->ending == ENDING_CUT_OFF ? "ledger is cut off"
                                                      : "series was interrupted",
                     runs);
    if (ledger->stopped.length)
        PROFILE_WARN(profile, "The profile ended early: %r.", ledger->stopped);
    if (ledger->no_latency.length)
        PROFILE_WARN(profile, "No latency can be given, so gains are for the rate: %r.",
                     ledger->no_latency);
    if (ledger->runs.count < profile->whole->runs.count)
        PROFILE_WARN(profile,
                     "Left out: %d run%+ with an exit code other than %d, that of the rest.",
                     profile->whole->runs.count - ledger->runs.count,
                     ledger->runs.count ? ledger->runs.items[0].exit_code : 0);
    else if (profile->failed_runs)
        PROFILE_WARN(profile, "Every run ended with exit code %d.",
                     ledger->runs.items[0].exit_code);
    if (profile->ranks.cut >= VERDICT_POINT)
        PROFILE_WARN(profile,
                     "Up to %0 %% of the stacks were too deep to read whole. Their outer callers "
                     "show as " LEDGER_CUT ", and a gain with callees may be that much higher.",
                     100 * profile->ranks.cut);
    if (profile->stalled_runs)
        PROFILE_WARN(profile,
                     "causext itself stalled in %d run%+ (stalls= in the ledger) and skipped "
                     "%d round%+. Close other programs.",
                     profile->stalled_runs, profile->skipped_samples);
    if (profile->failed_samples * 20 > samples)
        PROFILE_WARN(profile,
                     "%d sample%+ failed, against %d that were taken; threads that are "
                     "starting or exiting cannot be read.",
                     profile->failed_samples, samples);
    if (samples < 100)
        PROFILE_WARN(profile,
                     "Only %d sample%+: too little data to rely on. Give the command more "
                     "work (a second is good), or raise --runs.",
                     samples);
    if (profile->method != METHOD_SPEEDUP) return;
    if (!base_known(gains->disturbance) && !profile->prediction.sources.count)
        PROFILE_WARN(
            profile,
            "With no undisturbed run, what sampling cost is not known. The intervals allow "
            "for %0 %%; --undisturbed 4 would measure it.",
            100 * gains->doubt);
    if (gains->noise > (profile->prediction.sources.count ? 0.15 : 0.05))
        PROFILE_WARN(profile,
                     "Run times are noisy (%0 %% from run to run), so the checks are weak, and "
                     "gains are those of a busy machine. Close other programs or raise --runs.",
                     100 * gains->noise);
    if (base_known(profile->drift) && base_abs(profile->drift) > 0.05)
        PROFILE_WARN(profile,
                     "Run time drifted by %0 %% during the series. If runs leave state "
                     "behind, reset it with --prepare.",
                     100 * profile->drift);
    if (gains->disturbance > (profile->prediction.sources.count ? 0.25 : 0.12))
        PROFILE_WARN(
            profile, "Sampling slowed the command by %0 %%, %r. It helps to leave one core free.",
            100 * gains->disturbance,
            profile->prediction.sources.count ? "which the replay takes out again as best it can"
                                              : "which widens the intervals");
}

static void profile_warn_of_experiments(Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    for (i32 id = 0; id < ledger->experiments.count && profile->method == METHOD_SPEEDUP; id++)
        if (ledger->experiments.items[id].kind == EXPERIMENT_FOCUS &&
            !profile->gains.trials[id].count.samples)
            PROFILE_WARN(profile, "No thread was found in '%r'.",
                         text_clip(profile->ranks.arena, ledger->experiments.items[id].name, 200));
    if (profile->gains.paced && !profile->prediction.sources.count && !unit_measure(ledger))
        *BASE_PUSH(profile->ranks.arena, profile->warnings) = base_span(
            "A timer or deadline seems to set the pace, so faster code may only wait longer.");
    i32 paused = ledger_count_runs(ledger, RUN_PAUSED);
    if (profile->method != METHOD_PAUSE) return;
    if (paused < RANK_LEAST_PAUSED_RUNS)
        PROFILE_WARN(profile, "Slopes need at least %d runs, so all are unknown. Use --runs 20.",
                     RANK_LEAST_PAUSED_RUNS);
    const Effect *top =
        profile->pauses ? &profile_row(profile, LEVEL_ROUTINE, 0)->effect : &rank_unknown;
    if (top->basis == BASIS_TESTED && (top->slope_margin > 1 || rank_slope_is_wild(top)))
        PROFILE_WARN(
            profile,
            "The first slope is %1, give or take %1, where a true one lies between 0 and 1: noise "
            "outweighs the pauses. Raise --runs or --pause-max-us, or close other programs.",
            top->slope, top->slope_margin);
    if (profile->pauses * 2 < paused * ledger->settings.samples)
        PROFILE_WARN(profile,
                     "Runs ended after %0 of their %d pause%+ on average. Shorten the "
                     "pauses, the gaps or --warmup-us.",
                     base_ratio((f64)profile->pauses, paused), ledger->settings.samples);
}

static Span profile_speedup_words(Arena *arena, const Ledger *ledger)
{
    i64 percent = ledger->settings.speedup_percent;
    return percent == 50 ? base_span("twice as fast")
                         : TEXT_MAKE(arena, "in %d %% less time", percent);
}

// A row's name for use in a sentence, where back quotes mark names and so cannot be part of one.
static Span profile_quote(Arena *arena, Span name, i64 width)
{
    Writer text = {.arena = arena};
    TEXT_PUT(&text, "`%s`", text_clip(arena, column_fit_name(arena, name, width), 4 * width));
    for (i64 i = 1; i < text.length - 1; i++)
        if (text.bytes[i] == '`') text.bytes[i] = '\'';
    return text_written(&text);
}

// Why a check disputes the replay.
static Span profile_describe_dispute(const Profile *profile, i32 id)
{
    Arena *arena = profile->ranks.arena;
    const Check *check = &profile->gains.trials[id].check;
    const Experiment *experiment = &profile->ranks.ledger->experiments.items[id];
    Writer names = {.arena = arena};
    for (i32 i = 0; i < experiment->members.count; i++)
        TEXT_PUT(&names, i ? ", %r" : "%r", profile_quote(arena, experiment->members.items[i], 60));
    return TEXT_MAKE(arena, "Pauses in %r cost %0 %% of a run, but the replay says %0 %%: %r.",
                     text_written(&names), 100 * check->cost, 100 * check->predicted,
                     check->cost < check->predicted
                         ? "a clock, or something that the recorder cannot see, sets the pace"
                         : "some thread waits for that code in a way that the recorder cannot see");
}

static void profile_warn_of_replay(Profile *profile)
{
    const Prediction *prediction = &profile->prediction;
    if (prediction->distrusted)
        PROFILE_WARN(profile, "The replay could not give back the length of %d recorded run%+, %r.",
                     prediction->distrusted,
                     prediction->sources.count ? "and left that out"
                                               : "so these results are bounds");
    if (prediction->distortion > 2 * PREDICT_MISFIT)
        PROFILE_WARN(
            profile,
            "Sampling changed how the threads ran: %0 %% of a recorded run is not in an "
            "undisturbed one, which widens the intervals. It helps to leave one core free.",
            100 * prediction->distortion);
    if (prediction->sources.count && !prediction->checked)
        PROFILE_WARN(profile,
                     "Unchecked: %r. A clock or an unseen wait could make these gains wrong.",
                     ledger_measured_runs(profile->whole) < 2
                         ? "one run leaves none for planted pauses to test the replay"
                         : "no planted pause tested the replay");
    for (i32 id = profile->ranks.ledger->experiments.count - 1; id >= 0; id--)
        if (profile->gains.trials[id].check.disputes)
            PROFILE_WARN(profile, "%r", profile_describe_dispute(profile, id));
}

// A row's result as a sentence, without the full stop.
static Span profile_describe(const Profile *profile, const Row *row)
{
    Arena *arena = profile->ranks.arena;
    const Effect *effect = &row->effect;
    Span name = profile_quote(arena, row->name, 200);
    if (profile->method == METHOD_SAMPLING)
        return TEXT_MAKE(arena, "%r had %0 %% of the running threads' time", name,
                         rank_running_percent(&profile->ranks, row->count));
    if (profile->method == METHOD_PAUSE)
        return TEXT_MAKE(arena, "Each 1 ms lost in %r delays the command by %2 ms (%2 to %2)", name,
                         effect->slope, effect->slope - effect->slope_margin,
                         effect->slope + effect->slope_margin);
    const Ledger *ledger = profile->ranks.ledger;
    Interval gain = effect->gain;
    Span what = base_span(unit_measure(ledger) == MEASURE_RUN ? "less time" : "lower mean latency");
    if (unit_measure(ledger) == MEASURE_PER_CALL) {
        gain = (Interval){gain.value / (1 - gain.value), gain.low / (1 - gain.low),
                          gain.high / (1 - gain.high)};
        what = TEXT_MAKE(arena, "more calls of %r a second",
                         profile_quote(arena, ledger->settings.progress, 60));
    }
    return TEXT_MAKE(
        arena, gain.value < 0.03 ? "%r %r: %r%1 %% %r (%1 to %1)" : "%r %r: %r%0 %% %r (%0 to %0)",
        name, profile_speedup_words(arena, ledger),
        unit_measure(ledger) == MEASURE_RUN ? "the command takes " : "", 100 * gain.value, what,
        100 * gain.low, 100 * gain.high);
}

// Whether a CPU profiler would point here although speeding it up gains little or nothing.
static b32 profile_misleads(const Profile *profile, const Row *row)
{
    f64 share = rank_running_percent(&profile->ranks, row->count) / 100;
    if (share < 0.05 || row->effect.verdict == VERDICT_MATTERS ||
        explain_pays_later(&profile->explanation,
                           (i32)(row - profile->ranks.levels[LEVEL_ROUTINE].rows.items)))
        return 0;
    return row->effect.verdict == VERDICT_NO_EFFECT ||
           (base_known(row->effect.gain.high) &&
            row->effect.gain.high < share * profile->gains.fraction / 2);
}

// Whether to recommend the row. Windows' own work, such as starting a process, is ranked but is
// not the user's to change, unless the command has no other code.
static b32 profile_is_advice(const Profile *profile, const Row *row)
{
    const Ledger *ledger = profile->ranks.ledger;
    b32 has_own_code = 0;
    for (i32 i = 0; i < ledger->modules.count; i++)
        has_own_code |= !ledger->modules.items[i].system;
    return row->effect.verdict == VERDICT_MATTERS &&
           (row->stack < 0 || ledger->stacks.items[row->stack].owner >= 0 || !has_own_code);
}

// What can still be said when no single function has proved to matter.
static Span profile_describe_doubt(const Profile *profile)
{
    Arena *arena = profile->ranks.arena;
    const Ledger *ledger = profile->ranks.ledger;
    const Row *top = profile->ranks.levels[LEVEL_ROUTINE].rows.count
                         ? profile_row(profile, LEVEL_ROUTINE, 0)
                         : 0;
    Writer text = {.arena = arena};
    if (profile->method == METHOD_SAMPLING)
        return base_span("No thread was found running: the command only waited.");
    if (profile->prediction.disputes)
        return base_span(
            "Unknown: planted pauses dispute the replay, so its gains cannot be relied on.");
    if (profile->prediction.is_paced)
        return TEXT_MAKE(
            arena,
            "Paced: a cap or the clients set the rate of %r, so faster code would not raise it. "
            "To see what would cut its latency, add --latency-from.",
            profile_quote(arena, ledger->settings.progress, 60));
    f64 highest = 0;
    for (i32 i = 0; i < profile->ranks.levels[LEVEL_ROUTINE].rows.count; i++) {
        const Row *row = profile_row(profile, LEVEL_ROUTINE, i);
        if (row->stack < 0 || ledger->stacks.items[row->stack].owner >= 0)
            highest = BASE_MAX(highest, row->effect.gain.high);
    }
    if (profile->method == METHOD_SPEEDUP && top && highest < 5 * VERDICT_POINT)
        return base_span("No single function of the program, made faster, would save much time.");
    text_put(&text, "Unknown: no single function of the program was shown to change its run time.");
    if (profile->method != METHOD_SPEEDUP || !top || top->effect.gain.value < 3 * VERDICT_POINT)
        return text_written(&text);
    TEXT_PUT(&text, " The likeliest is %r.", profile_describe(profile, top));
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        const Effect *effect = &profile->gains.trials[id].effect;
        i32 members = ledger->experiments.items[id].members.count;
        if (ledger->experiments.items[id].kind == EXPERIMENT_GROUP &&
            effect->verdict == VERDICT_MATTERS)
            TEXT_PUT(&text, " A group of %d functions together gains %0 %% (%0 to %0).", members,
                     100 * effect->gain.value, 100 * effect->gain.low, 100 * effect->gain.high);
    }
    return text_written(&text);
}

// The next step for a program that does not end: a progress point, or a longer look.
static void profile_advise_windows(Profile *profile, b32 has_answer)
{
    const Ledger *ledger = profile->ranks.ledger;
    Settings settings = ledger->settings;
    Span found[POINT_SUGGESTIONS];
    if (settings.progress.length && (has_answer || profile->prediction.is_paced)) return;
    i64 seconds = settings.progress.length ? BASE_MAX(2 * settings.duration_us / 1000000, 40) : 20;
    if (!settings.progress.length) {
        if (!point_suggest(profile->ranks.scratch, ledger, (Span){0}, found))
            found[0] = base_span("FUNCTION");
        settings.progress = found[0];
        PROFILE_WARN(
            profile,
            "Gains need --progress, with a function that is called once for each unit of work.%r",
            point_offer(profile->ranks.arena, profile->ranks.scratch, ledger, (Span){0}));
    }
    profile->next_step = options_repeat(profile->ranks.arena, &settings,
                                        TEXT_MAKE(profile->ranks.arena, " --duration %d", seconds));
}

static void profile_conclude(Profile *profile)
{
    Arena *arena = profile->ranks.arena;
    const Settings *settings = &profile->ranks.ledger->settings;
    const Row *best = 0, *open = 0;
    for (i32 i = 0; i < profile->ranks.levels[LEVEL_ROUTINE].rows.count; i++) {
        const Row *row = profile_row(profile, LEVEL_ROUTINE, i);
        if (profile->method == METHOD_SAMPLING
                ? row->count.running_us > (best ? best->count.running_us : 0)
                : !best && profile_is_advice(profile, row))
            best = row;
        if (!open || row->effect.gain.high > open->effect.gain.high)
            if (row->effect.verdict == VERDICT_UNKNOWN && !profile_misleads(profile, row))
                open = row;
    }
    profile->finding = best ? TEXT_MAKE(arena, "%r.", profile_describe(profile, best))
                            : profile_describe_doubt(profile);
    i64 runs = ledger_measured_runs(profile->ranks.ledger),
        more = BASE_MIN(BASE_MAX(2 * runs, 20), LIMIT_RUNS);
    f64 to_beat = best ? best->effect.gain.value : 0.03;
    if (settings->duration_us || options_has_windows(settings)) {
        profile_advise_windows(profile, best != 0);
        return;
    }
    Writer change = {.arena = arena};
    if (profile->method == METHOD_SPEEDUP && !settings->trace && profile->whole->version > 1)
        text_put(&change, " --no-trace");
    b32 is_open = open && open->effect.gain.high > to_beat,
        is_replay = profile->prediction.sources.count > 0;
    if (profile->method == METHOD_SPEEDUP && (!is_replay || profile->prediction.checked)) {
        if (is_replay ? best || !(is_open || profile->prediction.disputes) : best && !is_open)
            return;
        if (is_open && open->stack >= 0 && open->effect.experiment < 0) {
            text_put(&change, " --focus");
            options_write_word(&change, open->name);
        } else {
            TEXT_PUT(&change, " --runs %d", more);
        }
    }
    profile->next_step = options_repeat(arena, settings, text_written(&change));
}

// The profile points into itself, so it is made in place.
static Profile *profile_analyse(Arena *arena, Arena *scratch, Ledger *ledger)
{
    i64 mark = scratch->used;
    Profile *profile = BASE_NEW(arena, Profile, 1);
    profile->method = ledger->settings.method == METHOD_SPEEDUP && !unit_has_gains(ledger)
                          ? METHOD_SAMPLING
                          : ledger->settings.method;
    profile->whole = ledger;
    profile->ranks = rank_count(arena, scratch, unit_usual_runs(arena, ledger));
    profile->gains = gain_estimate(&profile->ranks);
    predict_gains(&profile->prediction, &profile->gains);
    if (profile->method == METHOD_SPEEDUP)
        gain_spread(&profile->gains, profile->prediction.critical);
    for (i32 id = 0; id < LEVEL_COUNT; id++) {
        scratch->used = mark;
        if (profile->method == METHOD_PAUSE && id != LEVEL_MODULE)
            rank_fit_pauses(&profile->ranks, &profile->ranks.levels[id]);
        rank_sort(&profile->ranks, &profile->ranks.levels[id]);
    }
    if (ledger->settings.progress.length && unit_has_gains(ledger))
        profile->throughput = point_measure(scratch, profile->ranks.ledger);
    profile->waits = wait_list(&profile->prediction);
    profile->explanation = explain_gains(&profile->prediction);
    profile->scaling = scale_predict(&profile->prediction);
    profile_choose_shown(profile);
    profile_total_runs(profile);
    profile_warn_of_replay(profile);
    profile_warn_of_quality(profile);
    profile_warn_of_processes(profile);
    profile_warn_of_symbols(profile);
    profile_warn_of_experiments(profile);
    profile_conclude(profile);
    scratch->used = mark;
    return profile;
}

// Why there is nothing to rank, or nothing.
static Span profile_lack(const Profile *profile)
{
    Arena *arena = profile->ranks.arena;
    const Ledger *ledger = profile->ranks.ledger;
    if (!ledger_measured_runs(ledger))
        return base_span("no measured run finished, so there is nothing to rank");
    if (unit_has_gains(ledger) && unit_measure(ledger) && !base_known(profile->ranks.typical_us))
        return base_span("too little data: no window had two calls of the progress point, or two "
                         "bursts of them. Raise --duration");
    if (profile->ranks.total.samples && (profile->method != METHOD_PAUSE || profile->pauses))
        return (Span){0};
    f64 run_ms = (f64)ledger->runs.items[ledger->runs.count - 1].wall_us / 1000;
    b32 waited = ledger->settings.warmup_us || ledger->settings.gap_max_us;
    return TEXT_MAKE(arena,
                     "too little data: the command ended after %0 ms, before any thread could be "
                     "read. %r",
                     run_ms,
                     waited ? "Lower --warmup-us or --gap-max-us, or give the command more work"
                            : "Give it more work (a second is good)");
}

// >>plan The next run, chosen from the runs so far.

// What a whole profile may cost, in bare runs, unless --runs says otherwise. A serial command,
// which needs no more than a plain and a planted run, stops there.
#define PLAN_BUDGET 15
#define PLAN_MEDIUM_US 4000000  // from this length, a command gets five measured runs at most
#define PLAN_LONG_US 15000000   // ... and from this two, and no cold run
#define PLAN_MOST_MEMBERS 6     // of a check
#define PLAN_LEAST_PRESENT 0.05 // pauses in code that is there less often are lost in the noise
#define PLAN_DOSE 0.4 // the share of a run's length that is planted: eight times a noise of 5 %
#define PLAN_NARROW (4 * VERDICT_POINT) // an interval that more runs need not narrow
#define PLAN_WINDOW_US 1000000
#define PLAN_LONGEST_PAUSE_US 3000 // in a window, which may be somebody's live server
#define PLAN_TRACE_GAP_US 4000
#define PLAN_EVENT_US 0.3 // what recording an event costs, at the most
#define PLAN_CHEAP 0.01   // a run that is slowed by less than this counts as undisturbed
#define PLAN_MOST_SAMPLED_RUNS 60
#define PLAN_SAMPLING_GAP_US 10000

// An experiment's pauses.
typedef struct {
    i32 wanted;  // runs
    f64 slowing; // the share by which they make its code slower
    b32 by_lot;  // several threads are in it at once, so that some can be spared for comparison
} Quota;

typedef struct {
    Ledger *ledger;
    Arena *arena, *scratch; // both are rewound after each use
    b32 tracing;            // recorded runs are still to come
    b32 may_time_less;
    b32 recording_is_cheap; // so the undisturbed runs have the recorder too
    b32 is_serial;
    b32 skips_locks;  // a run has had too many events with them
    b32 grouped;      // the replay has its checks
    i32 reviewed;     // measured runs at the last review
    i32 plain_wanted; // runs
    i32 pair;         // that --against is timing, or -1 while it samples
    Quota quotas[LIMIT_EXPERIMENTS];
    Span error;
} Plan;

static Plan plan_start(Ledger *ledger, Arena *arena, Arena *scratch, const Options *options)
{
    for (i32 i = 0; i < options->focus_count; i++)
        *BASE_PUSH(ledger->arena, ledger->experiments) =
            (Experiment){.kind = EXPERIMENT_FOCUS, .name = options->focus[i]};
    return (Plan){ledger,
                  arena,
                  scratch,
                  ledger->settings.trace != 0,
                  !options->given[OPTION_UNDISTURBED] && !ledger->settings.against.length,
                  .plain_wanted = 1};
}

// The first of the program's modules in which threads were found, but no source line.
static const Module *plan_find_lineless(const Ranks *ranks)
{
    const Level *modules = &ranks->levels[LEVEL_MODULE];
    const Ledger *ledger = ranks->ledger;
    u8 *has_lines = BASE_NEW(ranks->scratch, u8, ledger->modules.count);
    for (i32 i = 0; i < ledger->addresses.count; i++)
        if (ledger_innermost(ledger, &ledger->addresses.items[i])->line)
            has_lines[ledger->addresses.items[i].module] = 1;
    for (i32 i = 0; i < modules->rows.count; i++) {
        i64 module =
            ledger_address(ledger, ledger_owner(ledger, modules->rows.items[i].stack))->module;
        const Module *found =
            &ledger->modules.items[module]; // a COFF one has its C runtime's lines
        if (!found->system && (!has_lines[module] || found->symbols == SYMBOLS_COFF)) return found;
    }
    return 0;
}

// Sets the plan's error if a --focus covers no sample. A call tree may lie among cut callers.
static void plan_verify_focus(Plan *plan, const Ranks *ranks)
{
    const Ledger *ledger = plan->ledger;
    for (i32 id = 0; id < ledger->experiments.count && !plan->error.length; id++) {
        Span name = ledger->experiments.items[id].name;
        i64 line = 0;
        if (ledger->experiments.items[id].kind != EXPERIMENT_FOCUS ||
            (column_is_call_tree(name) && ranks->cut > 0) ||
            rank_count_covered(ranks, rank_cover(ranks, &ledger->experiments.items[id])).samples)
            continue;
        const Module *lineless = column_parse_line(name, &line) ? plan_find_lineless(ranks) : 0;
        plan->error = lineless
                          ? TEXT_MAKE(ledger->arena,
                                      "--focus '%s': %s has no source lines. Build it with debug "
                                      "information, or name a function",
                                      name, lineless->name)
                          : TEXT_MAKE(ledger->arena,
                                      "--focus '%s': no thread was found there. Use a name "
                                      "from a rank file, such as that of a run with --sampling",
                                      name);
    }
}

// A row that a check could be about.
typedef struct {
    Span name;
    const Effect *effect;
    const Tally *tally;
} Candidate;

// What --focus names or, failing that, the program's routines that run, most often present first.
static i32 plan_list_candidates(const Plan *plan, const Prediction *prediction, Candidate *found)
{
    const Ledger *ledger = plan->ledger;
    const Ranks *ranks = prediction->gains->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    i32 count = 0;
    for (i32 id = 0; id < ledger->experiments.count && count < 2 * PLAN_MOST_MEMBERS; id++) {
        const Trial *trial = &prediction->gains->trials[id];
        if (ledger->experiments.items[id].kind == EXPERIMENT_FOCUS && trial->count.running)
            found[count++] =
                (Candidate){ledger->experiments.items[id].name, &trial->effect, &trial->tally};
    }
    if (count) return count;
    f64 *keys = BASE_NEW(plan->arena, f64, level->rows.count + 1);
    for (i32 i = 0; i < level->rows.count; i++) {
        const Row *row = &level->rows.items[i];
        if (2 * row->count.running > row->count.samples &&
            ledger->stacks.items[row->stack].owner >= 0 &&
            !model_waits_at(&prediction->model, row->stack))
            keys[i] = ranks->tallies[i].present;
    }
    const i32 *order = base_order(plan->arena, keys, level->rows.count + 1);
    for (;
         count < 2 * PLAN_MOST_MEMBERS && keys[order[count]] > PLAN_LEAST_PRESENT * keys[order[0]];
         count++) {
        const Row *row = &level->rows.items[order[count]];
        found[count] = (Candidate){row->name, &row->effect, &ranks->tallies[order[count]]};
    }
    return count;
}

// Adds a check of the named rows, with one run wanted, unless there is one like it or no room.
static void plan_add_check(Plan *plan, const Ranks *ranks, Span name, const Span *members,
                           i32 count)
{
    Ledger *ledger = plan->ledger;
    for (const Experiment *other = ledger->experiments.items; other < BASE_END(ledger->experiments);
         other++)
        if (other->kind == EXPERIMENT_CHECK && base_equal(other->name, name)) return;
    if (!count || ledger->experiments.count == LIMIT_EXPERIMENTS) return;
    Experiment check = {.kind = EXPERIMENT_CHECK, .name = base_clone(ledger->arena, name)};
    for (i32 i = 0; i < count; i++) {
        Span own = base_clone(ledger->arena, members[i]);
        *BASE_PUSH(ledger->arena, check.members) = own;
    }
    Tally tally = rank_tally(ranks, rank_cover(ranks, &check));
    plan->quotas[ledger->experiments.count] = (Quota){
        1, PLAN_DOSE / base_clamp(tally.present, PLAN_DOSE, 1), tally.busy > 1.1 * tally.present};
    *BASE_PUSH(ledger->arena, ledger->experiments) = check;
}

// Pauses in code that matters and in code that does not would hide each other's errors. The second
// kind is where the replay is furthest from sharing each moment among those who run.
static void plan_form_groups(Plan *plan, const Gains *gains, const Candidate *candidates, i32 count)
{
    plan->grouped = 1;
    for (i32 side = 0; side < 2; side++) {
        Span members[PLAN_MOST_MEMBERS];
        i32 found = 0;
        for (const Candidate *at = candidates; at < candidates + count && found < PLAN_MOST_MEMBERS;
             at++)
            if ((2 * at->effect->gain.value < gains->fraction * at->tally->shared) == side &&
                (at - candidates < PLAN_MOST_MEMBERS / 2 ||
                 at->tally->present >= PLAN_LEAST_PRESENT))
                members[found++] = at->name;
        plan_add_check(
            plan, gains->ranks,
            base_span(side ? "code that seems not to matter" : "code that seems to matter"),
            members, found);
    }
}

// Analyses the runs so far, and says what more is wanted. One noisy run must not decide, so a
// disputed check is first repeated, and then its members are checked one by one. Without a replay,
// each row whose bounds lie apart gets a check to itself, and so does the first, which may only be
// watching a clock.
static void plan_review(Plan *plan, i32 plain)
{
    Ranks ranks =
        rank_count(plan->arena, plan->scratch, unit_usual_runs(plan->arena, plan->ledger));
    Gains gains = gain_estimate(&ranks);
    Prediction *prediction = BASE_NEW(plan->arena, Prediction, 1);
    predict_gains(prediction, &gains);
    Candidate candidates[2 * PLAN_MOST_MEMBERS];
    i32 count = plan_list_candidates(plan, prediction, candidates),
        known = plan->ledger->experiments.count;
    b32 is_wide = 0, is_replay = prediction->sources.count > 0;
    if (!plan->reviewed) plan_verify_focus(plan, &ranks);
    if (is_replay && !plan->grouped) plan_form_groups(plan, &gains, candidates, count);
    for (const Candidate *at = candidates; at < candidates + count; at++) {
        b32 is_open = at->effect->gain.high - at->effect->gain.low > PLAN_NARROW;
        is_wide |= is_open;
        b32 is_due = (is_open && at->effect->basis != BASIS_BOUNDED) || at == candidates ||
                     column_is_focus(plan->ledger, at->name);
        if (!is_replay && (plain > 1 || !plan->tracing) && is_due &&
            at - candidates < PLAN_MOST_MEMBERS)
            plan_add_check(plan, &ranks, at->name, &at->name, 1);
    }
    for (i32 id = 0; id < known; id++) {
        const Check *check = &gains.trials[id].check;
        Experiment group = plan->ledger->experiments.items[id];
        if (check->runs && (check->disputes || (is_wide && !plan->is_serial &&
                                                (!is_replay || plan->quotas[id].by_lot))))
            plan->quotas[id].wanted = 2;
        for (i32 i = 0; i < group.members.count && group.members.count > 1 && check->disputes &&
                        check->runs > 1;
             i++)
            plan_add_check(plan, &ranks, group.members.items[i], &group.members.items[i], 1);
    }
    plan->plain_wanted = plan->is_serial && (is_replay || !plan->tracing) ? 1 : is_wide ? 3 : 2;
}

// The measured runs that are wanted in all, as far as that is known yet.
static i32 plan_expected_runs(const Plan *plan)
{
    const Ledger *ledger = plan->ledger;
    i32 done = ledger_measured_runs(ledger), looks = 0, wanted = plan->plain_wanted;
    if (ledger->settings.runs) return (i32)ledger->settings.runs;
    if (ledger->settings.method == METHOD_PAUSE) return 20;
    for (i32 id = 0; id < ledger->experiments.count; id++) wanted += plan->quotas[id].wanted;
    if (ledger->settings.method == METHOD_SPEEDUP)
        return BASE_MAX(plan->reviewed ? wanted : 5, done + 1);
    // Sampling goes on until it has some 300 rounds.
    for (i32 r = 0; r < ledger->runs.count; r++) looks += ledger->runs.items[r].looks.count;
    if (!done || ledger->settings.duration_us) return 1;
    return BASE_MAX(
        done, BASE_MIN((300 * done + looks - 1) / BASE_MAX(looks, 1), PLAN_MOST_SAMPLED_RUNS));
}

// Plain and planted runs alternate while both are wanted. With `goes_on`, they do so whatever is
// wanted. Returns 0 if the answer is settled. An analysis takes time, so a long series has ever
// fewer.
static b32 plan_choose(Plan *plan, Run *run, b32 goes_on)
{
    const Ledger *ledger = plan->ledger;
    i32 done = ledger_measured_runs(ledger), plain = 0,
        planted = ledger_count_runs(ledger, RUN_PLANTED);
    for (const Run *other = ledger->runs.items; other < BASE_END(ledger->runs); other++)
        plain += ledger_is_measured(other) && ledger_is_plain(other) &&
                 (other->events.count > 0) == plan->tracing;
    i32 best = -1;
    f64 most = 0;
    for (i32 pass = 0; pass < 2; pass++) {
        b32 is_idle = (most <= 0 && plain >= plan->plain_wanted) || !plan->reviewed;
        if (pass &&
            (!plain || !is_idle || done == plan->reviewed || (done > 8 && done & (done - 1))))
            break;
        if (pass) plan_review(plan, plain);
        if (pass) plan->reviewed = done;
        most = -1e9;
        for (i32 id = 0; id < ledger->experiments.count; id++) {
            i32 runs = ledger_count_planted(ledger, id);
            f64 need = (plan->quotas[id].wanted > runs) + 1.0 / (runs + 2) - 1;
            if (plan->quotas[id].wanted && need > most) best = id;
            if (plan->quotas[id].wanted) most = BASE_MAX(most, need);
        }
    }
    b32 plants =
        plain && best >= 0 &&
        (most > 0 ? planted < plain || plain >= plan->plain_wanted : goes_on && planted < plain);
    run->kind = plants ? RUN_PLANTED : plan->tracing ? RUN_TRACED : RUN_SURVEY;
    run->experiment = plants ? best : -1;
    run->recorded = plan->tracing;
    return plants || goes_on || plain < plan->plain_wanted;
}

static b32 plan_is_long(const Run *first) { return first->wall_us >= PLAN_LONG_US; }

// Whether there is time for another measured run.
static b32 plan_can_afford(const Plan *plan, i32 done)
{
    const Ledger *ledger = plan->ledger;
    if (ledger->settings.runs) return done < ledger->settings.runs;
    if (done < 2) return 1;
    const Run *first = &ledger->runs.items[0], *last = &ledger->runs.items[ledger->runs.count - 1];
    f64 bare_us = unit_typical_us(plan->arena, ledger),
        spent = (f64)(last->start_us + last->wall_us) / bare_us;
    f64 timed = (f64)(ledger_count_runs(ledger, RUN_UNDISTURBED)),
        left = BASE_MIN((f64)ledger->settings.undisturbed, 4) - timed;
    return done < (plan_is_long(first)                ? 2
                   : first->wall_us >= PLAN_MEDIUM_US ? 5
                                                      : LIMIT_RUNS) &&
           (done < 4 || spent + left + 1 + PLAN_DOSE <= PLAN_BUDGET);
}

// The pauses of a planted run. Each look that finds a thread in the code brings one, by this
// chance.
typedef struct {
    f64 chance;
    i64 mean_us;
} Planting;

static Planting plan_planting(const Plan *plan, const Run *run)
{
    const Quota *quota = &plan->quotas[run->experiment];
    f64 chance = quota->by_lot && run->recorded ? 0.5 : 1,
        mean_us = (f64)run->slice_us * quota->slowing / chance;
    return (Planting){chance, (i64)BASE_MIN(mean_us, options_has_windows(&plan->ledger->settings)
                                                         ? PLAN_LONGEST_PAUSE_US
                                                         : 1e9)};
}

// The cold run, or the pilot where the length of a run is needed to spread pauses or rounds over.
static i32 plan_leading_runs(const Settings *settings)
{
    if (settings->method == METHOD_SAMPLING)
        return settings->samples && !settings->gap_max_us && !settings->duration_us;
    return settings->method == METHOD_SPEEDUP || !settings->gap_max_us || !settings->pause_max_us;
}

// Fills in what kind of run comes next. Returns 0 when the series is over, or on plan->error.
static b32 plan_next(Plan *plan, Run *run)
{
    const Ledger *ledger = plan->ledger;
    const Settings *settings = &ledger->settings;
    i32 done = ledger_measured_runs(ledger);
    i64 arena_mark = plan->arena->used, scratch_mark = plan->scratch->used;
    b32 more = done < plan_expected_runs(plan);
    *run = (Run){.kind = settings->method == METHOD_PAUSE ? RUN_PAUSED : RUN_SAMPLED,
                 .block = -1,
                 .experiment = -1,
                 .full_stacks = 1};
    if (settings->method == METHOD_SPEEDUP) {
        more = plan_can_afford(plan, done) && plan_choose(plan, run, settings->runs > 0);
        if (!more && !plan->reviewed) { // a single run still has its --focus verified
            plan_review(plan, 0);
            plan->reviewed = done;
        }
        // A short command needs more looks and a long one fewer. A lone thread is quickly read.
        f64 gap_us = unit_typical_us(plan->arena, ledger) / (plan->is_serial ? 500 : 250);
        run->slice_us = ledger->runs.count
                            ? (i64)base_clamp(gap_us, PLAN_TRACE_GAP_US / 2.0, PLAN_SAMPLING_GAP_US)
                            : PLAN_TRACE_GAP_US;
    } else if (ledger->runs.count < plan_leading_runs(settings)) {
        *run = (Run){.kind = RUN_PILOT, .block = -1, .experiment = -1};
    }
    plan->arena->used = arena_mark;
    plan->scratch->used = scratch_mark;
    if (plan->error.length) return 0;
    i64 timed =
        ledger_count_runs(ledger, RUN_UNDISTURBED); // these are spread from the start to the end
    if (timed >= settings->undisturbed || !ledger->runs.count ||
        (more && timed * plan_expected_runs(plan) > done * (settings->undisturbed - 1)))
        return more;
    *run = (Run){.kind = RUN_UNDISTURBED,
                 .block = -1,
                 .experiment = -1,
                 .recorded = plan->tracing && plan->recording_is_cheap};
    return 1;
}

// Whether one thread was all but the only one to run.
static b32 plan_looks_serial(Arena *scratch, const Run *run)
{
    i64 *counts = BASE_NEW(scratch, i64, run->threads.count), all = 0, most = 0;
    for (Walk walk = ledger_walk(scratch, run); ledger_step(&walk);) {
        for (const Sample *sample = walk.live; sample < walk.live + walk.count; sample++) {
            counts[sample->thread] += ledger_is_active(sample->state);
            all += ledger_is_active(sample->state);
            most = BASE_MAX(most, counts[sample->thread]);
        }
    }
    return (f64)(all - most) <= PLAN_LEAST_PRESENT * (f64)all;
}

// The first run only warms the caches, unless the command is too long to spare it. Such a command,
// or a serial one, gets no more undisturbed runs than --compare needs. Nor does a run count that
// `lacks_names` which the later ones will have. A recording that is lost twice will always be.
static void plan_accept(Plan *plan, Run *run, b32 lacks_names)
{
    Settings *settings = &plan->ledger->settings;
    b32 is_first = !plan->ledger->runs.count && settings->method == METHOD_SPEEDUP;
    for (const Note *note = run->notes.items; note < BASE_END(run->notes); note++)
        plan->tracing &= note->kind != NOTE_UNTRACED &&
                         !(note->kind == NOTE_LOST && ledger_find_note(plan->ledger, NOTE_LOST));
    // Eight recorded runs must fit into the ledger.
    plan->skips_locks |=
        run->events.count > LIMIT_EVENTS / 8 || (run->recorded && !run->events.count);
    if (is_first) {
        plan->recording_is_cheap = run->events.count && (f64)run->events.count * PLAN_EVENT_US <
                                                            PLAN_CHEAP * (f64)run->wall_us;
        plan->is_serial = plan_looks_serial(plan->scratch, run);
        if ((plan->is_serial || plan_is_long(run)) && plan->may_time_less)
            settings->undisturbed = LEDGER_COMPARED_RUNS;
    }
    if (!lacks_names && (!is_first || plan_is_long(run))) return;
    run->kind = RUN_COLD;
    run->block = run->experiment = -1;
    run->slice_us = run->full_stacks = run->look_us = run->failed_samples = run->skipped_samples =
        run->stalls = 0;
    run->threads.count = run->looks.count = run->changes.count = run->events.count =
        run->globals.count = run->pauses.count = 0;
}

// The length of a window, short enough for twenty of them.
static i64 plan_window_us(const Settings *settings)
{
    return settings->duration_us
               ? (i64)base_clamp((f64)(settings->duration_us - settings->warmup_us) / 20,
                                 PLAN_WINDOW_US / 4.0, PLAN_WINDOW_US)
               : PLAN_WINDOW_US;
}

// Plain and paused windows alternate for as long as the profile lasts, and every third is only
// timed. `usable` windows have had calls of the progress point.
static void plan_next_window(Plan *plan, Run *run, i32 usable)
{
    i64 arena_mark = plan->arena->used, scratch_mark = plan->scratch->used;
    *run = (Run){.kind = plan->tracing ? RUN_TRACED : RUN_SAMPLED,
                 .block = -1,
                 .experiment = -1,
                 .recorded = plan->tracing,
                 .slice_us = plan->tracing ? PLAN_SAMPLING_GAP_US : 0,
                 .full_stacks = 1};
    b32 is_paired = plan->ledger->settings.against.length > 0;
    if (is_paired ? plan->pair < 0 : !usable || !plan->tracing) return;
    if (is_paired || plan->ledger->runs.count % 3 == 2)
        *run = (Run){.kind = RUN_UNDISTURBED,
                     .block = is_paired ? plan->pair : -1,
                     .experiment = -1,
                     .recorded = 1};
    else plan_choose(plan, run, 1);
    plan->arena->used = arena_mark;
    plan->scratch->used = scratch_mark;
}

// The mean gap between sampling rounds. Where looking has proved slow, later runs look less often,
// so that it takes a fiftieth of the machine. Within a run the rate is fixed, to keep shares fair.
static i64 plan_sampling_gap_us(const Ledger *ledger)
{
    f64 look_us = 0, looks = 0;
    for (i32 r = 0; r < ledger->runs.count; r++) {
        look_us += (f64)ledger->runs.items[r].look_us;
        looks += ledger->runs.items[r].looks.count;
    }
    return (i64)base_clamp(50 * base_ratio(look_us, looks * (f64)ledger->machine.cores),
                           PLAN_SAMPLING_GAP_US, 6 * PLAN_SAMPLING_GAP_US);
}

typedef struct {
    i64 low_us, high_us;
} Range;

// This run's pause lengths. Each run draws from its own part of the range, so that runs differ in
// total dose and not only in where it lands.
static Range plan_pause_range(const Plan *plan, f64 pilot_us)
{
    const Settings *settings = &plan->ledger->settings;
    Range all = {settings->pause_min_us, settings->pause_max_us};
    if (!all.high_us) all = (Range){(i64)(pilot_us / 100) + 1, (i64)(pilot_us / 20) + 1};
    i32 runs = plan_expected_runs(plan), *order = BASE_NEW(plan->scratch, i32, runs);
    Random random = base_stream(settings->seed, 's', 0);
    base_shuffle(&random, order, runs);
    i64 stratum = order[ledger_measured_runs(plan->ledger)], width = all.high_us - all.low_us;
    return (Range){all.low_us + width * stratum / runs, all.low_us + width * (stratum + 1) / runs};
}

// Picks the thread to pause. Threads with one key form a group, such as those parked at one
// address, and each run draws its own group weights from Dirichlet(0.5): squared normals.
static i32 plan_pick_thread(Arena *scratch, Random *random, u64 run_key, const u64 *keys, i32 count)
{
    i64 mark = scratch->used;
    Map groups = {0};
    i32 *leaders = BASE_NEW(scratch, i32, count), *sizes = BASE_NEW(scratch, i32, count), pick = 0;
    for (i32 i = 0; i < count; i++) sizes[leaders[i] = base_lookup(scratch, &groups, keys[i], i)]++;
    f64 total = 0;
    for (i32 i = 0; i < count; i++) {
        Random own = {base_mix(run_key ^ base_mix(keys[i]))};
        f64 normal = base_normal(&own), weight = (normal * normal + 1e-6) / sizes[leaders[i]];
        total += weight;
        if (base_uniform(random) * total < weight) pick = i;
    }
    scratch->used = mark;
    return pick;
}

// >>look Whom to read within a run, and what state it is in. Times are the run's wall clock.

// A live thread, as the decisions here see it.
typedef struct {
    Sample sample;         // its latest; STATE_GONE until it has been read
    Sample recorded;       // the latest in the run's looks
    i64 read_us, since_us; // when it was last read; when its sample last changed
    b32 wakes;             // it has been seen to leave a wait
    i64 timeout_us;        // of its sleep or wait, or 0
    Pause pause;           // that is planted in it; `drawn_us` is 0 if there is none
    u64 pause_ticks[2];    // when that began, and when the thread had surely stopped
} Actor;

// Blocked threads are read in turn, a few a look, so that hundreds of parked ones cost little.
// This is how overdue one is: it is due at 1, and the longer it has been parked the less often.
static f64 look_urgency(const Actor *actor, i64 now_us, b32 stirred)
{
    f64 unseen_us = (f64)(now_us - actor->read_us),
        parked_us = (f64)(actor->read_us - actor->since_us);
    return unseen_us / (parked_us + 1) * (actor->wakes ? 256 : 16) + stirred;
}

// Fills `chosen` with up to `most` of the blocked threads that are due, and returns how many.
// `stirred` says that something happened which may have woken any of them.
static i32 look_choose_blocked(const Actor *actors, i32 count, i64 now_us, b32 stirred, i32 *chosen,
                               i32 most)
{
    i32 found = 0;
    for (i32 i = 0; i < count; i++) {
        if (actors[i].sample.state < STATE_BLOCKED || actors[i].read_us == now_us) continue;
        f64 urgency = look_urgency(&actors[i], now_us, stirred);
        if (urgency < 1) continue;
        i32 at = found;
        for (; at > 0 && urgency > look_urgency(&actors[chosen[at - 1]], now_us, stirred); at--)
            if (at < most) chosen[at] = chosen[at - 1];
        if (at < most) chosen[at] = i;
        found = BASE_MIN(found + 1, most);
    }
    return found;
}

enum { KERNEL_SILENT, KERNEL_RUNNING, KERNEL_READY, KERNEL_WAITING }; // what it says of a thread

// Whether to read a thread again, or to keep its last sample. Reading one that is queued for a core
// waits until it gets one, and reading one that is still asleep can wake it before the clock's
// tick.
static b32 look_needs_reading(i32 last_state, i32 kernel, b32 has_run)
{
    if (kernel == KERNEL_READY) return last_state != STATE_RUNNING;
    return kernel != KERNEL_WAITING || has_run || last_state != STATE_ASLEEP;
}

// What a thread is doing, given the system call that it is in, if any. Input and output may or may
// not be waiting: where the kernel does not say, a thread found in the very same call twice is.
static i32 look_classify(Span call, i32 kernel, b32 unchanged)
{
    static const char *const waits[] = {
        "NtWaitFor",        "NtSignalAndWait",   "NtRemoveIoCompletion",  "NtUserGetMessage",
        "NtUserMsgWait",    "NtUserWaitMessage", "NtAlpcSendWaitReceive", "NtReplyWaitReceive",
        "NtUserMessageCall"};
    static const char *const transfers[] = {
        "NtReadFile", "NtWriteFile", "NtFsControlFile", "NtDeviceIoControlFile", "NtLockFile", 0};
    if (kernel == KERNEL_RUNNING || kernel == KERNEL_READY) return STATE_RUNNING;
    if (base_is(call, "NtDelayExecution")) return STATE_ASLEEP;
    for (i32 i = 0; i < BASE_COUNT(waits); i++)
        if (base_starts(call, waits[i])) return STATE_BLOCKED;
    return kernel == KERNEL_WAITING || (unchanged && text_choice(call, transfers) >= 0)
               ? STATE_BLOCKED
               : STATE_RUNNING;
}

static void look_observe(Actor *actor, i32 stack, i32 state, i64 timeout_us, i64 now_us)
{
    b32 same = stack == actor->sample.stack && state == actor->sample.state;
    actor->wakes |= actor->sample.state >= STATE_BLOCKED && !same;
    if (!same) actor->since_us = now_us;
    actor->sample.stack = stack;
    actor->sample.state = state;
    actor->timeout_us = timeout_us;
    actor->read_us = now_us;
}

// >>table The rank files and the summed ledgers.

static const char *const table_level_names[] = {"location", "block", "function"};

// clang-format off
static const char table_sampling_specification[] =
"# Rows say where threads were found, running or not, and not what holds the command up.\n"
"# samples: threads found there, over all rounds; share_percent: of all samples.\n";

static const char table_pause_specification[] =
"# model: wall_us = intercept + drift * run (from 8 runs) + sum of slope * pause.\n"
"#   Rows paused in under 3 runs, beyond the 400 largest, or in the last fifth of the\n"
"#   dose once the columns reach half the runs, share one column and are unknown. Where\n"
"#   runs differ in their number of pauses, doses are scaled to the mean number and\n"
"#   serve as instruments; p is then that of the reduced form.\n"
"# slope: least squares; ridge = 0.1 * median squared column norm * clamp(4 * (columns /\n"
"#   (runs - nuisances) - 0.75), 0, 1). Interval: Student 95 %% + sqrt(1 - resolution).\n"
"# slope_robust: median of slopes between runs up to 32 apart, weighted by dose\n"
"#   difference, on partial residuals of a fit that clips them at 1.5 scaled MADs.\n"
"# p: Freedman-Lane, (1 + hits) / (1 + %d) against each permutation's largest |t|;\n"
"#   seed %d.\n"
"# stable: p <= 0.05, 0 outside the interval, slopes within 0.25 or 25 %%, and a slope\n"
"#   that a pause can have: from -1 to 2, with an interval that reaches down to 1.25.\n"
"# impact_us: slope * total measured pause / completed runs.\n";

static const char table_speedup_specification[] =
"# gain: share of run time saved by removing x = %d %% of the row's time; 95 %% interval.\n"
"#   With a progress point, it is the share of the time per unit, or of the mean latency.\n"
"# replayed: the mean over the recorded runs of 1 - replayed time with x removed / without.\n"
"#   The interval spans the guesses that no check has ruled out, widened by the runs' spread,\n"
"#   the sampling error and the misfit. tested: planted pauses would have shown an error as\n"
"#   large as the interval. Where they dispute the replay, the interval takes in the bounds.\n"
"# bounds: x * alone <= gain <= x * present, widened by their sampling error and the\n"
"#   disturbance, and capped at x * the cost of planted pauses / the share by which they slowed\n"
"#   the row. bounded: they meet. inferred: shared time is split equally.\n"
"# slope: the mean, and slope_robust the median, over the runs, each divided by x * present.\n"
"# p: one-sided, that planted runs are no longer than plain ones: every way to split them, or\n"
"#   %d at random if that is fewer; seed %d.\n"
"# Lines and addresses share out their function's gain.\n"
"# stable: the whole interval is at 1 point or more.\n"
"# impact_us: gain * %0 us, the undisturbed run time.\n";
// clang-format on

static void table_write_specification(Writer *out, const Profile *profile)
{
    const Settings *settings = &profile->ranks.ledger->settings;
    if (profile->method == METHOD_SAMPLING) text_put(out, table_sampling_specification);
    else if (profile->method == METHOD_PAUSE)
        TEXT_PUT(out, table_pause_specification, settings->permutations, settings->seed);
    else
        TEXT_PUT(out, table_speedup_specification, settings->speedup_percent,
                 settings->permutations, settings->seed, profile->ranks.typical_us);
}

static void table_write_effect(Writer *out, const Effect *effect)
{
    text_cell(out, effect->impact_us, 0, 12);
    text_cell(out, effect->slope, 3, 8);
    text_cell(out, effect->robust, 3, 13);
    text_cell(out, profile_percent(effect->gain.value), 2, 13);
    text_cell(out, profile_percent(effect->gain.low), 2, 9);
    text_cell(out, profile_percent(effect->gain.high), 2, 10);
    text_cell(out, effect->p, 5, 8);
    text_label(out, base_span(effect->stable ? "stable" : "unstable"), 10);
    text_label(out, base_span(rank_verdicts[effect->verdict]), 10);
    text_label(out, base_span(rank_bases[effect->basis]), 9);
}

static void table_write_rank(Writer *out, const Profile *profile, i32 level)
{
    const Ledger *ledger = profile->ranks.ledger;
    b32 causal = profile->method != METHOD_SAMPLING;
    TEXT_PUT(
        out,
        "# causext rank by %r\n# method: %r\n# kind: %r\n# command: %s\n# completed runs: %d\n",
        table_level_names[level], options_methods[profile->method], causal ? "causal" : "sampling",
        ledger->settings.command, ledger_measured_runs(ledger));
    table_write_specification(out, profile);
    for (i32 i = 0; i < profile->warnings.count; i++)
        TEXT_PUT(out, "# warning: %s\n", profile->warnings.items[i]);
    text_put(out, "   rank   samples share_percent");
    if (causal)
        text_put(out, "   impact_us   slope slope_robust gain_percent gain_low gain_high       p "
                      "stability verdict   basis   ");
    text_put(out, " name\n");
    for (i32 i = 0; i < profile->ranks.levels[level].rows.count; i++) {
        const Row *row = profile_row(profile, level, i);
        text_cell(out, i + 1, 0, 7);
        text_cell(out, (f64)row->count.samples, 0, 10);
        text_cell(out, rank_share_percent(&profile->ranks, row->count), 2, 14);
        if (causal) table_write_effect(out, &row->effect);
        TEXT_PUT(out, " %s\n", row->name);
    }
}

// Sums for the rows that one run touched.
typedef struct {
    i64 samples, pauses, drawn_us, measured_us;
} Sum;

static void table_write_sums(Writer *out, Arena *scratch, const Level *level, const Run *run,
                             Sum *sums)
{
    BASE_LIST(i32) touched = {0};
    for (Walk walk = ledger_walk(scratch, run); ledger_is_plain(run) && ledger_step(&walk);) {
        for (i32 i = 0; i < walk.count; i++) {
            i32 row = level->of_stack[walk.live[i].stack];
            if (row >= 0 && !sums[row].samples++) *BASE_PUSH(scratch, touched) = row;
        }
    }
    for (i32 i = 0; i < run->pauses.count; i++) {
        const Pause *pause = &run->pauses.items[i];
        if (level->of_stack[pause->stack] < 0) continue; // seen only in runs that are left out
        Sum *sum = &sums[level->of_stack[pause->stack]];
        if (!sum->pauses++ && !sum->samples)
            *BASE_PUSH(scratch, touched) = level->of_stack[pause->stack];
        sum->drawn_us += BASE_MIN(pause->drawn_us, LIMIT_TIME_US);
        sum->measured_us += BASE_MIN(pause->measured_us, LIMIT_TIME_US);
    }
    for (i32 i = 0; i < touched.count; i++) {
        Sum *sum = &sums[touched.items[i]];
        TEXT_PUT(out, "\nsum column=%d samples=%d", touched.items[i], sum->samples);
        if (sum->pauses)
            TEXT_PUT(out, " pauses=%d drawn_us=%d measured_us=%d", sum->pauses, sum->drawn_us,
                     sum->measured_us);
        *sum = (Sum){0};
    }
}

static void table_write_ledger(Writer *out, const Profile *profile, i32 id)
{
    Ledger *ledger = profile->whole;
    Arena *scratch = profile->ranks.scratch;
    const Level *level = &profile->ranks.levels[id];
    Codec codec = {.out = out};
    Sum *sums = BASE_NEW(scratch, Sum, level->rows.count);
    ledger_write_head(out, ledger, id == LEVEL_BLOCK ? "causext-blocks" : "causext-functions");
    for (i32 i = 0; i < level->rows.count; i++)
        if (level->rows.items[i].stack >= 0)
            TEXT_PUT(out, "column id=%d name=%q\n", i, level->rows.items[i].name);
    ledger_write_experiments(out, ledger, 0);
    for (i32 r = 0; r < ledger->runs.count; r++) {
        i64 mark = scratch->used;
        ledger_code_run(ledger_open(&codec, "run"), ledger, r, &ledger->runs.items[r]);
        table_write_sums(out, scratch, level, &ledger->runs.items[r], sums);
        ledger_code_result(ledger_open(&codec, "end"), &ledger->runs.items[r]);
        scratch->used = mark;
    }
    ledger_open(&codec, "");
}

// A column that is not the last can have no space in it.
static void table_write_word(Writer *out, Span word, i64 width)
{
    i64 start = out->length + 1;
    text_label(out, word.length ? word : base_span("-"), width);
    for (i64 i = start; i < BASE_MIN(start + word.length, out->length); i++)
        if (out->bytes[i] == ' ') out->bytes[i] = '_';
}

static Span table_ender(const Profile *profile, const Wait *wait)
{
    return wait->ender < 0 ? (Span){0}
                           : profile->ranks.levels[LEVEL_ROUTINE].rows.items[wait->ender].name;
}

static void table_write_waits(Writer *out, const Profile *profile)
{
    TEXT_PUT(out,
             "# causext rank by wait\n# method: %r\n# command: %s\n"
             "# count, wait_us: per run or window. wait_percent: of the time of the threads that "
             "wait there.\n"
             "# critical_percent: of the wait, on the critical path; without the recorder, while "
             "nothing ran.\n"
             "# Joins come after other waits, and idle waits last. In object and ended_by, _ "
             "stands for a space.\n"
             "   rank      count     wait_us wait_percent critical_percent kind      idle object   "
             "            ended_by                       name\n",
             options_methods[profile->method], profile->whole->settings.command);
    for (i32 i = 0; i < profile->waits.rows.count; i++) {
        const Wait *wait = &profile->waits.rows.items[profile->waits.order[i]];
        text_cell(out, i + 1, 0, 7);
        text_cell(out, wait->count, 1, 11);
        text_cell(out, wait->wait_us, 0, 12);
        text_cell(out, wait_percent(wait), 2, 13);
        text_cell(out, 100 * base_ratio(wait->critical_us, wait->wait_us), 2, 17);
        table_write_word(out, base_span(wait_kinds[wait->kind][0]), 10);
        table_write_word(out, base_span(wait_is_idle(wait) ? "yes" : "no"), 5);
        table_write_word(out, wait->object, 21);
        table_write_word(out, table_ender(profile, wait), 31);
        TEXT_PUT(out, " %s\n", wait->place);
    }
}

// >>words Sentences about a profile, which every report shares. Names stand between back quotes.

static Span words_routine(const Profile *profile, i32 row)
{
    return profile_quote(profile->ranks.arena,
                         profile->ranks.levels[LEVEL_ROUTINE].rows.items[row].name, 60);
}

// `file:line`, or nothing.
static Span words_line(const Profile *profile, i32 stack)
{
    const Source *source = ledger_source(profile->whole, stack);
    return source->line ? TEXT_MAKE(profile->ranks.arena, "%r:%d", base_file_name(source->file),
                                    source->line)
                        : (Span){0};
}

// The wait that is most worth knowing of, or nothing.
static Span words_wait(const Profile *profile)
{
    Arena *arena = profile->ranks.arena;
    const Wait *wait =
        profile->waits.rows.count ? &profile->waits.rows.items[profile->waits.order[0]] : 0;
    if (!wait || wait_is_idle(wait) || wait->kind == WAIT_JOIN || wait_percent(wait) < 10)
        return (Span){0};
    Writer text = {.arena = arena};
    Span line = words_line(profile, wait->stack);
    TEXT_PUT(&text, "Threads wait %0 %% of the time ", wait_percent(wait));
    if (wait->object.length)
        TEXT_PUT(&text, "for the %r %r", wait_kinds[wait->kind][0],
                 profile_quote(arena, wait->object, 60));
    else text_put(&text, wait_kinds[wait->kind][1]);
    TEXT_PUT(&text, line.length ? " at %r" : " in %r",
             profile_quote(arena, line.length ? line : wait->place, 60));
    if (wait->ender >= 0)
        TEXT_PUT(&text, wait->kind == WAIT_LOCK ? ", which %r holds" : ", until %r is done",
                 words_routine(profile, wait->ender));
    text_byte(&text, '.');
    return text_written(&text);
}

// The thread that the critical path mostly runs on, where there is a choice; or nothing.
static Span words_thread(const Profile *profile)
{
    const Graph *graph = profile->shown_graph;
    Arena *scratch = profile->ranks.scratch;
    if (!graph || !profile->prediction.sources.count || profile->prediction.disputes)
        return (Span){0};
    const Span *threads = profile_name_threads(scratch, profile->ranks.ledger, graph->run);
    f64 *times_ns = BASE_NEW(scratch, f64, graph->run->threads.count), all_ns = 0, work_ns = 0;
    for (i32 id = 0; id < graph->count; id++) {
        f64 time_ns = graph->steps[id].action
                          ? (f64)(graph->steps[id].at_ns - graph_work_start_ns(graph, id))
                          : 0;
        work_ns += time_ns;
        if (!(profile->shown_marks[id] & CRITICAL_WORK)) continue;
        times_ns[graph->events[id].thread] += time_ns;
        all_ns += time_ns;
    }
    i32 best = base_order(scratch, times_ns, graph->run->threads.count)[0];
    if (4 * times_ns[best] < 3 * all_ns || 10 * all_ns >= 9 * work_ns) return (Span){0};
    return TEXT_MAKE(profile->ranks.arena,
                     "The thread %r does %0 %% of the work that holds the program up.",
                     profile_quote(scratch, threads[best], 60), 100 * times_ns[best] / all_ns);
}

// The callers through which the leading routine gains, if those differ from the ones that call it.
static Span words_callers(const Profile *profile)
{
    const Explanation *explanation = &profile->explanation;
    Writer text = {.arena = profile->ranks.arena};
    for (i32 i = 0; i < BASE_MIN(explanation->callers.count, 3); i++) {
        const Part *part = &explanation->callers.items[i];
        if (part->row != explanation->curves.items[0].row) break;
        if (!i) TEXT_PUT(&text, "By caller, %r gains", words_routine(profile, part->row));
        TEXT_PUT(&text, "%r %0 %% under %r", i ? "," : "", 100 * part->effect.gain.value,
                 profile_quote(text.arena, part->name, 60));
    }
    if (text.length) text_byte(&text, '.');
    return text_written(&text);
}

// Where a curve stops paying, or nothing.
static Span words_knee(const Profile *profile, const Curve *curve)
{
    Writer text = {.arena = profile->ranks.arena};
    if (!base_known(curve->knee)) return (Span){0};
    TEXT_PUT(&text, "%r gains little more once %0 %% of its time is gone",
             words_routine(profile, curve->row), 100 * curve->knee);
    if (curve->limit >= 0)
        TEXT_PUT(&text, ", when %r becomes the limit", words_routine(profile, curve->limit));
    text_byte(&text, '.');
    return text_written(&text);
}

static Span words_joint(const Profile *profile, const Joint *joint)
{
    if (joint->rows[1] < 0) return words_routine(profile, joint->rows[0]);
    return TEXT_MAKE(profile->ranks.arena, "%r and %r, which pay only together",
                     words_routine(profile, joint->rows[0]),
                     words_routine(profile, joint->rows[1]));
}

static Span words_plan(const Profile *profile)
{
    const Explanation *explanation = &profile->explanation;
    Writer text = {.arena = profile->ranks.arena};
    if (!explanation->plan.count ||
        (explanation->plan.count == 1 && explanation->plan.items[0].rows[1] < 0))
        return (Span){0};
    for (i32 i = 0; i < explanation->plan.count; i++)
        TEXT_PUT(&text, i ? "; then %r (%0 %% in all)" : "Plan: %r (%0 %%)",
                 words_joint(profile, &explanation->plan.items[i]),
                 100 * explanation->plan.items[i].gain);
    text_byte(&text, '.');
    return text_written(&text);
}

static void words_put_check(Writer *text, const Profile *profile, const Effect *effect)
{
    const Check *check = &profile->gains.trials[effect->experiment].check;
    TEXT_PUT(text, " Pauses planted in it%r, for %0 %% of a run, cost %0 %%",
             profile->whole->experiments.items[effect->experiment].members.count > 1
                 ? " and in other code"
                 : "",
             100 * check->dose, 100 * check->cost);
    if (effect->reason == REASON_CAPPED) text_put(text, ", which caps the gain.");
    else if (effect->reason < REASON_REPLAY || effect->reason == REASON_DISPUTED)
        text_byte(text, '.');
    else
        TEXT_PUT(text,
                 " where the replay says %0 %%. They would have shown a difference of %0 points%r.",
                 100 * check->predicted, 100 * check->limit,
                 effect->reason == REASON_TESTED
                     ? ""
                     : ", which is too coarse to confirm so narrow an interval");
}

static void words_put_reason(Writer *text, const Profile *profile, const Effect *effect,
                             const Tally *tally)
{
    const Trial *trial = effect->experiment < 0 ? 0 : &profile->gains.trials[effect->experiment];
    if (effect->reason >= REASON_REPLAY && effect->reason <= REASON_DISPUTED)
        TEXT_PUT(text, "The gain is from %d recorded run%+, replayed with this code faster.",
                 profile->prediction.sources.count);
    else
        TEXT_PUT(text,
                 "Some thread was in it for %1 %% of the run, and nothing else ran for %1 %%, "
                 "which bounds its gain.",
                 100 * tally->present, 100 * tally->alone);
    if (effect->reason == REASON_DISPUTED)
        text_put(text, " A check disputes that replay, so the interval takes in the bounds.");
    if (trial && effect->reason == REASON_VIRTUAL)
        TEXT_PUT(text, " A virtual speed-up saved %1 %% over %d blocks (p = %3).",
                 100 * trial->sped_up.value, trial->blocks, trial->p);
    else if (trial && trial->check.runs && effect->reason != REASON_REPLAY)
        words_put_check(text, profile, effect);
    else if (effect->reason == REASON_REPLAY)
        text_put(text, " No pause was planted in it to test that.");
}

// What a routine's verdict rests on.
static Span words_evidence(const Profile *profile, i32 id)
{
    const Effect *effect = &profile->ranks.levels[LEVEL_ROUTINE].rows.items[id].effect;
    Writer text = {.arena = profile->ranks.scratch};
    if (profile->method == METHOD_SAMPLING) return (Span){0};
    if (profile->method == METHOD_PAUSE) {
        if (!effect->basis) return base_span("It was paused too seldom to estimate a slope.");
        return TEXT_MAKE(
            text.arena,
            "The slope is from fitting run times to the pauses in each run (p = %3). %r", effect->p,
            effect->verdict == VERDICT_MATTERS     ? "It passes the test, and both fits agree."
            : effect->verdict == VERDICT_NO_EFFECT ? "Its whole interval is under 0.25."
                                                   : "It is unknown, since it fails the test, or "
                                                     "the two fits disagree or are impossible.");
    }
    words_put_reason(&text, profile, effect, &profile->ranks.tallies[id]);
    text_put(&text, effect->verdict == VERDICT_MATTERS
                        ? " It matters, since its whole interval is over 1 point."
                    : effect->verdict == VERDICT_NO_EFFECT
                        ? " Alone it has no effect, since its whole interval is under 1 point."
                        : " It is unknown, since its interval reaches both sides of 1 point.");
    if (effect->verdict != VERDICT_MATTERS && explain_pays_later(&profile->explanation, id))
        text_put(&text, " It pays once other code is faster too: see the plan.");
    return text_written(&text);
}

// A sentence that lists up to three routines that look hot and are not, or nothing.
static Span words_misleading(const Profile *profile)
{
    const Ranks *ranks = &profile->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    f64 *keys = BASE_NEW(ranks->scratch, f64, level->rows.count);
    for (i32 i = 0; i < level->rows.count && !profile->prediction.is_paced; i++)
        if (profile_misleads(profile, &level->rows.items[i]))
            keys[i] = rank_running_percent(ranks, level->rows.items[i].count);
    i32 *order = base_order(ranks->scratch, keys, level->rows.count);
    Writer text = {.arena = ranks->arena};
    for (i32 i = 0; i < BASE_MIN(level->rows.count, 3) && keys[order[i]] > 0; i++) {
        TEXT_PUT(&text, "%r %r (%0 %% of CPU", i ? "," : "Looks hot, but gains little or nothing:",
                 words_routine(profile, order[i]), keys[order[i]]);
        if (profile->method == METHOD_SPEEDUP)
            TEXT_PUT(&text, ", gain at most %1 %%",
                     100 * level->rows.items[order[i]].effect.gain.high);
        text_byte(&text, ')');
    }
    if (text.length) text_byte(&text, '.');
    return text_written(&text);
}

// What the progress points measured, or nothing.
static Span words_throughput(const Profile *profile)
{
    const Throughput *measured = &profile->throughput;
    Writer text = {.arena = profile->ranks.arena};
    if (!measured->windows) return (Span){0};
    TEXT_PUT(&text, "%1 calls of %r a second", measured->rate,
             profile_quote(profile->ranks.scratch, profile->whole->settings.progress, 60));
    if (base_known(measured->steadiness))
        TEXT_PUT(&text,
                 measured->margin > 0.1 ? ", give or take %0 %%: it varies between the %d windows"
                                        : ", steady to %1 %% over %d windows",
                 100 * (measured->margin > 0.1 ? measured->margin : measured->steadiness),
                 measured->windows);
    text_byte(&text, '.');
    if (measured->units)
        TEXT_PUT(&text, " Latency: mean %2 ms, median %2, 99th percentile %2; paired %r.",
                 measured->mean_us / 1000, measured->median_us / 1000, measured->tail_us / 1000,
                 measured->by_thread ? "within each thread" : "first in, first out");
    if (measured->unfinished)
        TEXT_PUT(&text, " Another %d unit%+ began and never ended.", measured->unfinished);
    return text_written(&text);
}

// What more cores would buy, where that is much; or nothing.
static Span words_scaling(const Profile *profile)
{
    const Scaling *scaling = &profile->scaling;
    Writer text = {.arena = profile->ranks.arena};
    if (scaling->told < 0) return (Span){0};
    Interval gain = scaling->gains[scaling->told];
    TEXT_PUT(&text,
             unit_measure(profile->ranks.ledger) ? "On %d cores a unit would take"
                                                 : "On %d cores it would take",
             1 << scaling->told);
    TEXT_PUT(&text, " %0 %% less time (%0 to %0)%r", 100 * gain.value, 100 * gain.low,
             100 * gain.high, scaling->team ? ", if its pool grew" : "");
    if (scaling->limit >= 0)
        TEXT_PUT(&text, "; %r is then the limit", words_routine(profile, scaling->limit));
    text_byte(&text, '.');
    return text_written(&text);
}

static Span words_scaling_basis(const Profile *profile)
{
    const Scaling *scaling = &profile->scaling;
    Writer text = {.arena = profile->ranks.arena};
    if (!scaling->count) return (Span){0};
    TEXT_PUT(&text, "The run kept %1 of %d cores busy, and was serial for %0 %% of its time. ",
             scaling->busy, profile->whole->machine.cores, 100 * scaling->serial);
    if (scaling->team)
        TEXT_PUT(&text,
                 "Its pool of %d threads is taken to grow with the cores, and other threads to "
                 "stay as they are.",
                 scaling->team);
    else if (scaling->is_open)
        text_put(&text,
                 "It has about a thread for each core, but does not show how more threads would "
                 "share the work, so the gain of more cores is unknown.");
    else
        text_put(&text, "Its threads are taken to stay as they are: no pool that shares its work "
                        "is as wide as the machine.");
    text_put(&text, " Caches and memory bandwidth are not modelled.");
    return text_written(&text);
}

#define WORDS_NOTES 7

// What follows the finding. Any of them may be empty.
static void words_notes(const Profile *profile, Span *notes)
{
    notes[0] = words_throughput(profile);
    notes[1] = words_callers(profile);
    notes[2] = profile->explanation.curves.count
                   ? words_knee(profile, profile->explanation.curves.items)
                   : (Span){0};
    notes[3] = words_wait(profile);
    if (!notes[3].length) notes[3] = words_thread(profile);
    notes[4] = words_plan(profile);
    notes[5] = words_misleading(profile);
    notes[6] = words_scaling(profile);
}

// >>summary The terminal summary and report.md: what to optimise, what not to, and what next.

#define SUMMARY_ROWS 6
#define SUMMARY_MARKDOWN_ROWS 10

static const char *const summary_measures[] = {"run time", "time per call", "mean latency"};

static Span summary_basis(const Profile *profile)
{
    Arena *arena = profile->ranks.arena;
    const Ledger *ledger = profile->ranks.ledger;
    Writer text = {.arena = arena};
    b32 has_windows = options_has_windows(&ledger->settings);
    TEXT_PUT(&text, has_windows ? "%d measured window%+" : "%d measured run%+",
             ledger_measured_runs(ledger));
    if (base_known(profile->ranks.typical_us) && !has_windows)
        TEXT_PUT(&text, " of %2 s", profile->ranks.typical_us / 1e6);
    if (base_known(profile->gains.noise))
        TEXT_PUT(&text, "; noise %1 %%", 100 * profile->gains.noise);
    if (base_known(profile->gains.disturbance))
        TEXT_PUT(&text, "; disturbance %1 %%", 100 * profile->gains.disturbance);
    TEXT_PUT(&text, "; %d sample%+, %d failed, %d skipped.", profile->ranks.total.samples,
             profile->failed_samples, profile->skipped_samples);
    return text_written(&text);
}

static Span summary_legend(const Profile *profile)
{
    if (profile->method == METHOD_SPEEDUP)
        return TEXT_MAKE(profile->ranks.arena,
                         "Gain is the %r saved if that code alone ran %r. "
                         "CPU is its share in an ordinary profiler.",
                         summary_measures[unit_measure(profile->ranks.ledger)],
                         profile_speedup_words(profile->ranks.arena, profile->ranks.ledger));
    return base_span(
        profile->method == METHOD_PAUSE
            ? "Slope is the delay to the command per unit of pause there: 1 holds it up, 0 "
              "does not. CPU is its share in an ordinary profiler."
            : "Share is where threads were found, waiting ones too; CPU counts running ones "
              "only. Neither says what holds the command up.");
}

// The estimate and its interval: a gain in percent, or a slope.
static Interval summary_estimate(const Profile *profile, const Effect *effect)
{
    if (profile->method == METHOD_SPEEDUP)
        return (Interval){100 * effect->gain.value, 100 * effect->gain.low,
                          100 * effect->gain.high};
    if (!base_known(effect->slope)) return rank_unknown.gain;
    return (Interval){effect->slope, effect->slope - effect->slope_margin,
                      effect->slope + effect->slope_margin};
}

// Whether a row says anything: threads that only ever sat parked do not, in the speed-up method.
static b32 summary_is_worth_showing(const Profile *profile, const Row *row)
{
    return profile->method != METHOD_SPEEDUP || row->effect.gain.value >= VERDICT_POINT / 2 ||
           rank_running_percent(&profile->ranks, row->count) >= 2;
}

// Fills `rows` with up to `most` routines for a table: by rank or, for samples, by their share of
// the CPU.
static i32 summary_choose_rows(const Profile *profile, i32 *rows, i32 most)
{
    const Level *level = &profile->ranks.levels[LEVEL_ROUTINE];
    f64 *keys = BASE_NEW(profile->ranks.scratch, f64, level->rows.count);
    for (i32 i = 0; i < level->rows.count; i++)
        keys[i] =
            level->rows.items[i].count.running_us + 1e-9 * (f64)level->rows.items[i].count.samples;
    const i32 *order = profile->method == METHOD_SAMPLING
                           ? base_order(profile->ranks.scratch, keys, level->rows.count)
                           : level->order;
    i32 count = 0;
    for (i32 i = 0; i < level->rows.count && count < most; i++)
        if (!count || summary_is_worth_showing(profile, &level->rows.items[order[i]]))
            rows[count++] = order[i];
    return count;
}

// The name of `rows[at]` in `room` characters, or in more if only then it differs from the others.
static Span summary_fit_name(const Profile *profile, const i32 *rows, i32 count, i32 at, i64 room)
{
    Arena *scratch = profile->ranks.scratch;
    const Row *routines = profile->ranks.levels[LEVEL_ROUTINE].rows.items;
    Span whole = column_plain_name(scratch, routines[rows[at]].name),
         name = column_fit_name(scratch, whole, room);
    for (i32 i = 0; i < count; i++)
        if (i != at && base_equal(name, column_fit_name(scratch, routines[rows[i]].name, room)))
            return whole;
    return text_width(whole) <= room ? whole : name;
}

// A stack in the routine's hottest line, or -1.
static i32 summary_hottest_stack(const Profile *profile, i32 row)
{
    const Level *blocks = &profile->ranks.levels[LEVEL_BLOCK];
    const Row *best = 0;
    for (const Row *block = blocks->rows.items; block < BASE_END(blocks->rows); block++)
        if (profile->ranks.levels[LEVEL_ROUTINE].of_stack[block->stack] == row &&
            (!best || block->count.samples > best->count.samples))
            best = block;
    return best ? best->stack : -1;
}

static void summary_write_table(Writer *out, const Profile *profile, i32 most, b32 markdown)
{
    static const char *const heads[2][3] = {
        {" gain %  95 % interval  CPU %  verdict   basis    function\n",
         "  slope  95 % interval  CPU %  verdict   function\n", " share %  CPU %  function\n"},
        {"| Gain % | 95 % interval | CPU % | Verdict | Basis | Function "
         "|\n|--:|--:|--:|---|---|---|\n",
         "| Slope | 95 % interval | CPU % | Verdict | Function |\n|--:|--:|--:|---|---|\n",
         "| Share % | CPU % | Function |\n|--:|--:|---|\n"}};
    Arena *scratch = profile->ranks.scratch;
    const char *bar = markdown ? " |" : "";
    i32 decimals = profile->method == METHOD_PAUSE ? 2 : 1;
    text_put(out, heads[markdown][profile->method]);
    i32 rows[SUMMARY_MARKDOWN_ROWS], count = summary_choose_rows(profile, rows, most);
    for (i32 i = 0; i < count; i++) {
        const Row *row = &profile->ranks.levels[LEVEL_ROUTINE].rows.items[rows[i]];
        i64 start = out->length;
        if (markdown) text_byte(out, '|');
        if (profile->method == METHOD_SAMPLING) {
            text_cell(out, rank_share_percent(&profile->ranks, row->count), 1, 8);
        } else {
            Interval estimate = summary_estimate(profile, &row->effect);
            text_cell(out, estimate.value, decimals, 7);
            text_put(out, bar);
            i64 cell = out->length;
            if (!base_known(estimate.value)) text_put(out, " -");
            else
                TEXT_PUT(out, decimals == 1 ? " %1 to %1" : " %2 to %2", estimate.low,
                         estimate.high);
            text_align(out, cell, 15);
        }
        text_put(out, bar);
        text_cell(out, rank_running_percent(&profile->ranks, row->count), 1, 7);
        text_put(out, markdown ? bar : " ");
        const char *words[] = {rank_verdicts[row->effect.verdict], rank_bases[row->effect.basis]};
        i32 word_count = profile->method == METHOD_SPEEDUP ? 2 : profile->method == METHOD_PAUSE;
        for (i32 k = 0; k < word_count; k++) {
            text_label(out, base_span(words[k]), 10 - k);
            text_put(out, bar);
        }
        i64 room = BASE_MAX(TEXT_COLUMNS - 1 - (out->length - start), 8);
        i32 hottest = markdown ? summary_hottest_stack(profile, rows[i]) : -1;
        Span line = hottest < 0 ? (Span){0} : words_line(profile, hottest);
        if (markdown)
            TEXT_PUT(out, " %m%r%m |\n", column_plain_name(scratch, row->name),
                     line.length ? " at " : "", line);
        else TEXT_PUT(out, " %s\n", summary_fit_name(profile, rows, count, i, room));
    }
}

// Totals by module and thread, which are all that can be said of code without names.
static Span summary_totals(const Profile *profile)
{
    const Ranks *ranks = &profile->ranks;
    Writer text = {.arena = ranks->arena};
    for (i32 by_thread = 0; by_thread < 2; by_thread++) {
        const Level *modules = &ranks->levels[LEVEL_MODULE];
        i32 count = by_thread ? profile->threads.count : modules->rows.count;
        f64 *shares = BASE_NEW(ranks->scratch, f64, count);
        for (i32 i = 0; i < count; i++)
            shares[i] = rank_running_percent(ranks, by_thread ? profile->threads.items[i].count
                                                              : modules->rows.items[i].count);
        i32 *order = base_order(ranks->scratch, shares, count);
        for (i32 i = 0; i < BASE_MIN(count, 3) && shares[order[i]] >= 2; i++) {
            Span name = by_thread ? profile->threads.items[order[i]].name
                                  : modules->rows.items[order[i]].name;
            TEXT_PUT(&text, "%r %r %0 %%",
                     i           ? ","
                     : by_thread ? "; by thread:"
                                 : "CPU by module:",
                     text_clip(ranks->scratch, name, 40), shares[order[i]]);
        }
    }
    if (text.length) text_byte(&text, '.');
    return text_written(&text);
}

static void summary_paragraph(Writer *out, const char *colour, const char *prefix, Span text)
{
    if (!text.length) return;
    if (colour) TEXT_PUT(out, "\x1b[%rm", colour);
    text_wrap(out, prefix, text);
    if (colour) text_put(out, "\x1b[0m");
}

static void summary_write_terminal(Writer *out, const Profile *profile, Span folder, b32 colour)
{
    Arena *scratch = profile->ranks.scratch;
    text_byte(out, '\n');
    summary_paragraph(out, colour ? "1;32" : 0, "", profile->finding);
    Span notes[WORDS_NOTES];
    words_notes(profile, notes);
    for (i32 i = 0, found = 0; i < profile->ranks.levels[LEVEL_ROUTINE].rows.count && found < 3 &&
                               !profile->prediction.sources.count;
         i++) {
        const Row *row = profile_row(profile, LEVEL_ROUTINE, i);
        if (profile->method == METHOD_SPEEDUP && profile_is_advice(profile, row) && found++)
            text_wrap(out, "", TEXT_MAKE(scratch, "%r.", profile_describe(profile, row)));
    }
    for (i32 i = 0; i < WORDS_NOTES; i++) summary_paragraph(out, 0, "", notes[i]);
    text_byte(out, '\n');
    summary_write_table(out, profile, SUMMARY_ROWS, 0);
    text_byte(out, '\n');
    text_wrap(out, "", summary_legend(profile));
    if (!profile->explanation.curves.count) summary_paragraph(out, 0, "", summary_totals(profile));
    text_wrap(out, "", summary_basis(profile));
    for (i32 i = 0; i < profile->warnings.count && i < 5; i++)
        summary_paragraph(out, colour ? "33" : 0, "warning: ", profile->warnings.items[i]);
    if (profile->warnings.count > 5)
        TEXT_PUT(out, "The reports have %d more warning%+.\n", profile->warnings.count - 5);
    text_wrap(out, "Files: ", TEXT_MAKE(scratch, "%r (start with report.html)", folder));
    Writer after = {.arena = scratch}, next = {.arena = scratch};
    Span own = folder;
    while (own.length > 1 && base_path_ends(own, "/")) own.length--;
    options_write_word(&after, base_path_ends(own, "after")
                                   ? TEXT_MAKE(scratch, "%r-2", own)
                                   : TEXT_MAKE(scratch, "%rafter", base_folder(own)));
    text_put(&next, "causext --compare");
    options_write_word(&next, folder);
    text_write(&next, text_written(&after));
    if (!profile->next_step.length)
        text_wrap(out, "Next:  ",
                  TEXT_MAKE(scratch, "change the code, profile it with --out%r, and run",
                            text_written(&after)));
    // Never wrapped, so that it can be pasted.
    TEXT_PUT(out, profile->next_step.length ? "Next:  %s\n" : "       %s\n",
             profile->next_step.length ? profile->next_step : text_written(&next));
}

// Writes a sentence with one format for its words and another for the names between back quotes.
static void summary_write_marked(Writer *out, Span sentence, const char *words, const char *names)
{
    for (b32 is_name = 0; sentence.length; is_name = !is_name)
        TEXT_PUT(out, is_name ? names : words, base_cut(&sentence, '`'));
}

static void summary_write_waits(Writer *out, const Profile *profile)
{
    for (i32 i = 0; i < BASE_MIN(profile->waits.rows.count, SUMMARY_ROWS); i++) {
        const Wait *wait = &profile->waits.rows.items[profile->waits.order[i]];
        if (wait_is_idle(wait)) break;
        if (!i)
            text_put(out, "\n| Wait | Where | Held or ended by | Times | % of thread time | % on "
                          "the critical path |\n|---|---|---|--:|--:|--:|\n");
        TEXT_PUT(out, "| %r %m | %m | %m | %0 | %1 | %0 |\n", wait_kinds[wait->kind][0],
                 wait->object, wait->place, table_ender(profile, wait), wait->count,
                 wait_percent(wait), 100 * base_ratio(wait->critical_us, wait->wait_us));
    }
}

static void summary_write_markdown(Writer *out, const Profile *profile)
{
    const Settings *settings = &profile->ranks.ledger->settings;
    Span notes[WORDS_NOTES], lines[] = {summary_legend(profile), words_scaling_basis(profile),
                                        summary_totals(profile), summary_basis(profile)};
    words_notes(profile, notes);
    TEXT_PUT(out, "## causext: %m\n\n**", settings->command);
    summary_write_marked(out, profile->finding, "%m", "`%s`");
    text_put(out, "**\n\n");
    for (i32 i = 0; i < WORDS_NOTES; i++) {
        summary_write_marked(out, notes[i], "%m", "`%s`");
        if (notes[i].length) text_put(out, "\n\n");
    }
    summary_write_table(out, profile, SUMMARY_MARKDOWN_ROWS, 1);
    summary_write_waits(out, profile);
    for (i32 i = 0; i < BASE_COUNT(lines); i++)
        if (lines[i].length) TEXT_PUT(out, "\n%m\n", lines[i]);
    TEXT_PUT(out, "\nMethod: %r, seed %d.\n", options_methods[profile->method], settings->seed);
    for (i32 i = 0; i < profile->warnings.count; i++)
        TEXT_PUT(out, "%r- Warning: %m\n", i ? "" : "\n", profile->warnings.items[i]);
}

// >>export The call tree, for speedscope and folded stacks, and the curves for Coz.

// The call tree by function name, inlined functions included, of the runs that read whole stacks.
typedef struct {
    i32 parent, name;
    Count own, total;
} CallNode;

typedef struct {
    BASE_LIST(CallNode) nodes; // parents come first
    Names names;
    Count total;
} CallTree;

static CallTree export_call_tree(Arena *arena, const Ledger *ledger)
{
    CallTree tree = {0};
    Map children = {0};
    Writer name = {.arena = arena};
    Count *counts = BASE_NEW(arena, Count, ledger->stacks.count);
    i32 *nodes = BASE_NEW(arena, i32, ledger->stacks.count);
    i32 *names = BASE_NEW(arena, i32, ledger->sources.count); // 1 + the name of each source
    for (i32 r = 0; r < ledger->runs.count; r++)
        if (ledger_is_plain(&ledger->runs.items[r]) && ledger->runs.items[r].full_stacks)
            rank_count_run(arena, &ledger->runs.items[r], counts);
    for (i32 stack = 0; stack < ledger->stacks.count; stack++) {
        i32 parent = ledger->stacks.items[stack].parent, node = parent < 0 ? -1 : nodes[parent];
        Address address = *ledger_address(ledger, stack);
        for (i32 depth = 0, depths = address.source_count; depth < depths; depth++) {
            i32 *known = &names[address.first_source + depth];
            if (!*known) {
                name.length = 0;
                address.source_count = depth + 1;
                column_write_address(&name, ledger, &address, LEVEL_ROUTINE);
                *known = 1 + base_intern(arena, &tree.names, text_written(&name));
            }
            i32 child = base_lookup(arena, &children, (u64)(node + 1) << 32 | (u64)*known,
                                    tree.nodes.count);
            if (child == tree.nodes.count)
                *BASE_PUSH(arena, tree.nodes) = (CallNode){.parent = node, .name = *known - 1};
            node = child;
        }
        nodes[stack] = node;
        rank_add_count(&tree.nodes.items[node].own, counts[stack]);
    }
    for (i32 i = tree.nodes.count - 1; i >= 0; i--) {
        CallNode *node = &tree.nodes.items[i];
        rank_add_count(&node->total, node->own);
        rank_add_count(node->parent < 0 ? &tree.total : &tree.nodes.items[node->parent].total,
                       node->total);
    }
    return tree;
}

// Fills `path` with the names from a node up towards the root, and returns how many.
static i32 export_path(const CallTree *tree, i32 node, i32 *path)
{
    i32 depth = 0;
    for (; node >= 0 && depth < 2 * LIMIT_FRAMES; node = tree->nodes.items[node].parent)
        path[depth++] = tree->nodes.items[node].name;
    return depth;
}

static void export_write_folded(Writer *out, const CallTree *tree)
{
    i32 path[2 * LIMIT_FRAMES];
    for (i32 i = 0; i < tree->nodes.count; i++) {
        if (!tree->nodes.items[i].own.samples) continue;
        for (i32 depth = export_path(tree, i, path); depth-- > 0;)
            TEXT_PUT(out, depth ? "%f;" : "%f", tree->names.list.items[path[depth]]);
        // A name that ends in a space and a number would read as a second count.
        i64 at = out->length - 1;
        while (at > 0 && out->bytes[at] >= '.' && out->bytes[at] <= '9') at--;
        if (at >= 0 && out->bytes[at] == ' ') out->bytes[at] = '-';
        TEXT_PUT(out, " %d\n", tree->nodes.items[i].own.samples);
    }
}

// Starts the next element of a JSON array.
static void export_next(Writer *out)
{
    text_put(out, out->bytes[out->length - 1] == '[' ? "" : ",");
}

static void export_write_speedscope(Writer *out, const Ledger *ledger, const CallTree *tree)
{
    i32 path[2 * LIMIT_FRAMES];
    TEXT_PUT(out,
             "{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
             "\"name\":%j,\"exporter\":\"causext\",\n\"shared\":{\"frames\":[",
             ledger->settings.command);
    for (i32 i = 0; i < tree->names.list.count; i++)
        TEXT_PUT(out, "%r\n{\"name\":%j}", i ? "," : "", tree->names.list.items[i]);
    text_put(out, "]},\n\"profiles\":[");
    for (i32 all = !tree->total.running; all < 2; all++) {
        export_next(out);
        TEXT_PUT(out,
                 "\n{\"type\":\"sampled\",\"name\":%j,\"unit\":\"none\",\"startValue\":0,"
                 "\"endValue\":%d",
                 all ? "All threads, waiting ones too" : "Running threads",
                 all ? tree->total.samples : tree->total.running);
        for (i32 weights = 0; weights < 2; weights++) {
            text_put(out, weights ? "],\n\"weights\":[" : ",\n\"samples\":[");
            for (i32 i = 0; i < tree->nodes.count; i++) {
                i64 weight =
                    all ? tree->nodes.items[i].own.samples : tree->nodes.items[i].own.running;
                if (!weight) continue;
                export_next(out);
                if (weights) TEXT_PUT(out, "%d", weight);
                else text_byte(out, '[');
                for (i32 depth = weights ? 0 : export_path(tree, i, path); depth-- > 0;)
                    TEXT_PUT(out, depth ? "%d," : "%d]", path[depth]);
            }
        }
        text_put(out, "]}");
    }
    text_put(out, "]}\n");
}

// Coz drops points with fewer than five visits, so each counts as five of five times the duration.
static void export_coz_point(Writer *out, Span name, f64 speedup, f64 time_us)
{
    TEXT_PUT(out,
             "experiment\tselected=%s\tspeedup=%2\tduration=%0\nthroughput-point\tname=end-to-"
             "end\tdelta=5\n",
             name, speedup, 5000 * time_us);
}

// The replayed curves, and the three runs of each whole block as they were measured.
static void export_write_coz(Writer *out, const Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    f64 total_ns = 0;
    for (const Curve *curve = profile->explanation.curves.items;
         curve < BASE_END(profile->explanation.curves); curve++)
        for (i32 i = 0; i < EXPLAIN_POINTS; i++)
            export_coz_point(out, profile->ranks.levels[LEVEL_ROUTINE].rows.items[curve->row].name,
                             explain_percents[i] / 100.0,
                             profile->ranks.typical_us * (1 - curve->gains[i]));
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        i32 count = 0;
        const Block *blocks = gain_blocks(&profile->gains, id, &count);
        for (i32 i = 0; i < 3 * count; i++)
            export_coz_point(out, ledger->experiments.items[id].name,
                             i % 3 ? 0.0 : profile->gains.fraction, blocks[i / 3].time_us[i % 3]);
    }
    for (i32 r = 0; r < ledger->runs.count; r++)
        total_ns += 1000 * (f64)ledger->runs.items[r].wall_us;
    TEXT_PUT(out, "runtime\ttime=%0\n", total_ns);
}

// >>json report.json, and the timeline in Chrome's trace-event format.

#define JSON_SCHEMA_VERSION 1
#define JSON_MOST_WAKES 20000

// How much of the profile a JSON document holds: report.json all, report.html what a page can show.
typedef struct {
    i32 rows, lines_per_row, timeline_threads, timeline_looks;
    f64 least_flame_share;
} JsonExtent;

static const JsonExtent json_everything = {1 << 30, 1 << 30, 1 << 30, 1 << 30, 0};

typedef struct {
    Writer *out;
    const Profile *profile;
    Arena *scratch;
    JsonExtent extent;
} Json;

static void json_count(const Json *json, Span name, Count count)
{
    export_next(json->out);
    TEXT_PUT(json->out,
             "\n{\"name\":%j,\"samples\":%d,\"share_percent\":%2,\"running_share_percent\":%2",
             name, count.samples, rank_share_percent(&json->profile->ranks, count),
             rank_running_percent(&json->profile->ranks, count));
}

static void json_effect(const Json *json, const Effect *effect)
{
    Writer *out = json->out;
    if (json->profile->method == METHOD_SAMPLING) return;
    b32 has_margin = base_known(effect->slope_margin);
    TEXT_PUT(out,
             ",\"impact_us\":%0,\"slope\":%3,\"slope_robust\":%3,"
             "\"slope_low\":%3,\"slope_high\":%3,\"p\":%5",
             effect->impact_us, effect->slope, effect->robust,
             has_margin ? effect->slope - effect->slope_margin : BASE_UNKNOWN,
             has_margin ? effect->slope + effect->slope_margin : BASE_UNKNOWN, effect->p);
    TEXT_PUT(out,
             ",\"gain_percent\":%2,\"gain_low_percent\":%2,\"gain_high_percent\":%2,"
             "\"stability\":%j,\"verdict\":%j,\"experiment\":%0,\"basis\":",
             profile_percent(effect->gain.value), profile_percent(effect->gain.low),
             profile_percent(effect->gain.high), effect->stable ? "stable" : "unstable",
             rank_verdicts[effect->verdict],
             effect->experiment < 0 ? BASE_UNKNOWN : (f64)effect->experiment);
    TEXT_PUT(out, effect->basis ? "%j" : "%r", effect->basis ? rank_bases[effect->basis] : "null");
}

static void json_tally(const Json *json, const Tally *tally)
{
    if (json->profile->method == METHOD_PAUSE) return;
    TEXT_PUT(json->out, ",\"present_percent\":%2,\"alone_percent\":%2,\"waiting_percent\":%2",
             100 * tally->present, 100 * tally->alone, 100 * tally->waiting);
}

// The measured pause at one routine in each run of the ledger.
static void json_doses(const Json *json, i32 row)
{
    const Ranks *ranks = &json->profile->ranks;
    text_put(json->out, ",\"doses_us\":[");
    for (i32 r = 0; r < json->profile->whole->runs.count; r++) {
        const Run *run = &json->profile->whole->runs.items[r];
        f64 dose_us = 0;
        for (i32 i = 0; i < run->pauses.count; i++)
            if (ranks->levels[LEVEL_ROUTINE].of_stack[run->pauses.items[i].stack] == row)
                dose_us += (f64)run->pauses.items[i].measured_us;
        TEXT_PUT(json->out, r ? ",%0" : "%0", dose_us);
    }
    text_byte(json->out, ']');
}

// Chains each routine's blocks, most samples first: `first` by routine, `next` by block.
static void json_chain_blocks(const Json *json, i32 *first, i32 *next)
{
    const Level *routines = &json->profile->ranks.levels[LEVEL_ROUTINE];
    const Level *blocks = &json->profile->ranks.levels[LEVEL_BLOCK];
    f64 *samples = BASE_NEW(json->scratch, f64, blocks->rows.count);
    for (i32 i = 0; i < blocks->rows.count; i++)
        samples[i] = (f64)blocks->rows.items[i].count.samples;
    i32 *order = base_order(json->scratch, samples, blocks->rows.count);
    for (i32 i = blocks->rows.count - 1; i >= 0; i--) {
        i32 routine = routines->of_stack[blocks->rows.items[order[i]].stack];
        next[order[i]] = first[routine];
        first[routine] = order[i] + 1;
    }
}

static void json_curve(const Json *json, i32 row)
{
    const Explanation *explanation = &json->profile->explanation;
    for (const Curve *curve = explanation->curves.items; curve < BASE_END(explanation->curves);
         curve++) {
        if (curve->row != row) continue;
        TEXT_PUT(json->out, ",\"knee_percent\":%0,\"knee\":%j,\"curve\":[",
                 profile_percent(curve->knee), words_knee(json->profile, curve));
        for (i32 i = 0; i < EXPLAIN_POINTS; i++)
            TEXT_PUT(json->out, "%r[%d,%2]", i ? "," : "", explain_percents[i],
                     100 * curve->gains[i]);
        text_byte(json->out, ']');
    }
}

static void json_parts(const Json *json, const char *key, const Part *parts, i32 count, i32 row)
{
    TEXT_PUT(json->out, ",\"%r\":[", key);
    for (i32 i = 0; i < BASE_MIN(count, json->extent.rows); i++) {
        if (parts[i].row != row) continue;
        Interval gain = parts[i].effect.gain;
        json_count(json, parts[i].name, parts[i].count);
        TEXT_PUT(json->out,
                 ",\"gain_percent\":%2,\"gain_low_percent\":%2,\"gain_high_percent\":%2}",
                 100 * gain.value, 100 * gain.low, 100 * gain.high);
    }
    text_byte(json->out, ']');
}

static void json_joints(const Json *json, const char *key, const Joint *joints, i32 count)
{
    const Row *rows = json->profile->ranks.levels[LEVEL_ROUTINE].rows.items;
    TEXT_PUT(json->out, ",\n\"%r\":[", key);
    for (i32 i = 0; i < count; i++) {
        TEXT_PUT(json->out, "%r{\"joint_gain_percent\":%2,\"functions\":[%j", i ? "," : "",
                 100 * joints[i].gain, rows[joints[i].rows[0]].name);
        if (joints[i].rows[1] >= 0) TEXT_PUT(json->out, ",%j", rows[joints[i].rows[1]].name);
        text_put(json->out, "]}");
    }
    text_byte(json->out, ']');
}

static void json_waits(const Json *json)
{
    const Profile *profile = json->profile;
    text_put(json->out, ",\n\"waits\":[");
    for (i32 i = 0; i < BASE_MIN(profile->waits.rows.count, json->extent.rows); i++) {
        const Wait *wait = &profile->waits.rows.items[profile->waits.order[i]];
        TEXT_PUT(json->out,
                 "%r\n{\"name\":%j,\"kind\":%j,\"object\":%j,\"ended_by\":%j,\"idle\":%r,",
                 i ? "," : "", wait->place, wait_kinds[wait->kind][0], wait->object,
                 table_ender(profile, wait), wait_is_idle(wait) ? "true" : "false");
        TEXT_PUT(json->out,
                 "\"count\":%1,\"wait_us\":%0,\"wait_percent\":%2,\"critical_percent\":%2}",
                 wait->count, wait->wait_us, wait_percent(wait),
                 100 * base_ratio(wait->critical_us, wait->wait_us));
    }
    text_byte(json->out, ']');
}

// Rows come in rank order. One past the limit still appears if it has many samples.
static void json_functions(const Json *json)
{
    const Ranks *ranks = &json->profile->ranks;
    const Level *routines = &ranks->levels[LEVEL_ROUTINE], *blocks = &ranks->levels[LEVEL_BLOCK];
    Writer *out = json->out;
    i32 *first = BASE_NEW(json->scratch, i32, routines->rows.count);
    i32 *next = BASE_NEW(json->scratch, i32, blocks->rows.count);
    json_chain_blocks(json, first, next);
    TEXT_PUT(out, ",\n\"function_count\":%d,\"functions\":[", routines->rows.count);
    for (i32 i = 0; i < routines->rows.count; i++) {
        i32 id = routines->order[i], lines = 0;
        const Row *row = &routines->rows.items[id];
        if (i >= json->extent.rows && rank_running_percent(ranks, row->count) < 1) continue;
        json_count(json, row->name, row->count);
        json_effect(json, &row->effect);
        json_tally(json, &ranks->tallies[id]);
        TEXT_PUT(out, ",\"label\":%j,\"evidence\":%j", column_plain_name(json->scratch, row->name),
                 words_evidence(json->profile, id));
        json_curve(json, id);
        json_parts(json, "callers", json->profile->explanation.callers.items,
                   json->profile->explanation.callers.count, id);
        TEXT_PUT(out, ",\"misleading\":%r",
                 profile_misleads(json->profile, row) ? "true" : "false");
        if (json->profile->method == METHOD_PAUSE && row->effect.basis && i < json->extent.rows / 8)
            json_doses(json, id);
        text_put(out, ",\"lines\":[");
        for (i32 at = first[id];
             at && lines++ < (i < json->extent.rows / 8 ? json->extent.lines_per_row : 1);
             at = next[at - 1]) {
            const Row *block = &blocks->rows.items[at - 1];
            const Source *source = ledger_source(ranks->ledger, block->stack);
            const SourceText *text = ledger_find_text(ranks->ledger, source);
            json_count(json, block->name, block->count);
            if (json->profile->method == METHOD_SPEEDUP)
                TEXT_PUT(out, ",\"gain_percent\":%2", profile_percent(block->effect.gain.value));
            if (text) TEXT_PUT(out, ",\"text\":%j", text->text);
            if (source->line)
                TEXT_PUT(out, ",\"file\":%j,\"line\":%d}", source->file, source->line);
            else text_put(out, ",\"file\":null,\"line\":null}");
        }
        text_put(out, "]}");
    }
    text_byte(out, ']');
}

static void json_totals(const Json *json)
{
    const Profile *profile = json->profile;
    Writer *out = json->out;
    text_put(out, ",\n\"modules\":[");
    for (i32 i = 0; i < BASE_MIN(profile->ranks.levels[LEVEL_MODULE].rows.count, json->extent.rows);
         i++) {
        const Row *row = profile_row(profile, LEVEL_MODULE, i);
        const Module *module =
            ledger_module(profile->ranks.ledger, ledger_owner(profile->ranks.ledger, row->stack));
        json_count(json, row->name, row->count);
        TEXT_PUT(out, ",\"symbols\":%j}", ledger_symbol_kinds[module->symbols]);
    }
    text_put(out, "],\n\"threads\":[");
    for (i32 i = 0; i < BASE_MIN(profile->threads.count, json->extent.rows); i++) {
        json_count(json, profile->threads.items[i].name, profile->threads.items[i].count);
        text_byte(out, '}');
    }
    text_byte(out, ']');
}

static void json_throughput(const Json *json)
{
    const Throughput *measured = &json->profile->throughput;
    text_put(json->out, ",\n\"throughput\":");
    if (!measured->windows) text_put(json->out, "null");
    else
        TEXT_PUT(json->out,
                 "{\"calls_per_second\":%3,\"steadiness_percent\":%2,\"paced\":%r,\"latency_mean_"
                 "us\":%1,"
                 "\"latency_median_us\":%1,\"latency_99_us\":%1}",
                 measured->rate, profile_percent(measured->steadiness),
                 json->profile->prediction.is_paced ? "true" : "false", measured->mean_us,
                 measured->median_us, measured->tail_us);
}

static void json_scaling(const Json *json)
{
    const Scaling *scaling = &json->profile->scaling;
    b32 has_use = json->profile->method != METHOD_PAUSE;
    TEXT_PUT(json->out,
             ",\n\"busy_cores\":%2,\"serial_percent\":%1,\"scaling_basis\":%j,\"scaling\":[",
             has_use ? scaling->busy : BASE_UNKNOWN, has_use ? 100 * scaling->serial : BASE_UNKNOWN,
             words_scaling_basis(json->profile));
    for (i32 i = 0; i < scaling->count; i++)
        TEXT_PUT(json->out,
                 "%r\n{\"cores\":%d,\"gain_percent\":%2,\"gain_low_percent\":%2,\"gain_high_"
                 "percent\":%2}",
                 i ? "," : "", 1 << i, profile_percent(scaling->gains[i].value),
                 profile_percent(scaling->gains[i].low), profile_percent(scaling->gains[i].high));
    text_byte(json->out, ']');
}

static void json_runs(const Json *json)
{
    Ledger *ledger = json->profile->whole;
    Writer *out = json->out;
    Codec codec = {.out = out};
    text_put(out, ",\n\"experiments\":[");
    for (i32 id = 0; id < ledger->experiments.count && json->profile->method == METHOD_SPEEDUP;
         id++) {
        const Trial *trial = &json->profile->gains.trials[id];
        json_count(json, ledger->experiments.items[id].name, trial->count);
        json_effect(json, &trial->effect);
        json_tally(json, &trial->tally);
        TEXT_PUT(out,
                 ",\"kind\":%j,\"blocks\":%d,\"dose_delivered_percent\":%1,"
                 "\"check_ceiling_percent\":%2",
                 ledger_experiment_kinds[ledger->experiments.items[id].kind], trial->blocks,
                 trial->blocks ? 100 * trial->delivered : BASE_UNKNOWN,
                 profile_percent(trial->cap));
        const Check *check = &trial->check;
        if (check->runs)
            TEXT_PUT(out,
                     ",\"planted_runs\":%d,\"dose_percent\":%2,\"cost_percent\":%2,\"residual_"
                     "percent\":%2,\"limit_percent\":%2,\"disputes\":%r",
                     check->runs, 100 * check->dose, 100 * check->cost,
                     base_known(check->predicted) ? 100 * (check->cost - check->predicted)
                                                  : BASE_UNKNOWN,
                     100 * BASE_MAX(check->limit, check->margin),
                     check->disputes ? "true" : "false");
        text_byte(out, '}');
    }
    text_put(out, "],\n\"runs\":[");
    for (i32 r = 0; r < ledger->runs.count; r++) {
        text_put(out, r ? ",\n{" : "\n{");
        ledger_code_run(&codec, ledger, r, &ledger->runs.items[r]);
        if (json->extent.rows == json_everything.rows)
            ledger_code_result(&codec, &ledger->runs.items[r]);
        else
            TEXT_PUT(out, ",\"wall_us\":%d,\"bonus_us\":%d", ledger->runs.items[r].wall_us,
                     ledger->runs.items[r].bonus_us);
        text_byte(out, '}');
    }
    text_byte(out, ']');
}

// Nodes are [parent, name, samples, running samples], with all that they call.
static void json_call_nodes(const Json *json, const CallTree *tree)
{
    i32 *kept = BASE_NEW(json->scratch, i32, tree->nodes.count), count = 0;
    f64 least = json->extent.least_flame_share;
    text_put(json->out, ",\n\"call_tree\":[");
    for (i32 i = 0; i < tree->nodes.count && count < (i64)json->extent.rows * 8; i++) {
        const CallNode *node = &tree->nodes.items[i];
        if ((f64)node->total.samples <= least * (f64)tree->total.samples &&
            (f64)node->total.running <= least * (f64)tree->total.running)
            continue;
        export_next(json->out);
        TEXT_PUT(json->out, "\n[%d,%j,%d,%d]", node->parent < 0 ? -1 : kept[node->parent],
                 tree->names.list.items[node->name], node->total.samples, node->total.running);
        kept[i] = count++;
    }
    text_byte(json->out, ']');
}

// What one thread did for a time. Without a row, it is a piece of the critical path.
typedef struct {
    i64 start_us, end_us;
    i32 thread, row, state; // STATE_GONE stands for a pause
} Stretch;

typedef BASE_LIST(Stretch) Stretches;

static const char *const json_states[] = {"paused", "running", "asleep", "blocked", "blocked"};

// What the shown run's threads did or, in the pause method, where they were paused.
static Stretches json_find_stretches(const Json *json)
{
    const Run *run = json->profile->shown;
    const i32 *of_stack = json->profile->ranks.levels[LEVEL_ROUTINE].of_stack;
    i32 stride = run->looks.count / json->extent.timeline_looks + 1;
    b32 sampled = json->profile->method != METHOD_PAUSE && ledger_is_plain(run);
    i32 *open = BASE_NEW(json->scratch, i32, run->threads.count); // 1 + each thread's last stretch
    Stretches list = {0};
    i64 from_us = -1;
    for (Walk walk = ledger_walk(json->scratch, run); sampled && ledger_step(&walk);) {
        if (from_us < 0) from_us = walk.look->at_us - walk.look->span_us;
        if (walk.next % stride) continue;
        for (const Sample *sample = walk.live; sample < walk.live + walk.count; sample++) {
            if (sample->thread >= json->extent.timeline_threads) continue;
            const Stretch *last = open[sample->thread] ? &list.items[open[sample->thread] - 1] : 0;
            if (!last || last->state != sample->state || last->row != of_stack[sample->stack]) {
                *BASE_PUSH(json->scratch, list) =
                    (Stretch){from_us, 0, sample->thread, of_stack[sample->stack], sample->state};
                open[sample->thread] = list.count;
            }
            list.items[open[sample->thread] - 1].end_us = walk.look->at_us;
        }
        from_us = walk.look->at_us;
    }
    for (const Pause *pause = run->pauses.items;
         pause < BASE_END(run->pauses) && pause - run->pauses.items < json->extent.timeline_looks;
         pause++)
        if (pause->thread < json->extent.timeline_threads)
            *BASE_PUSH(json->scratch, list) =
                (Stretch){pause->at_us, pause->at_us + pause->measured_us, (i32)pause->thread,
                          of_stack[pause->stack], STATE_GONE};
    return list;
}

// The shown run's critical path. A thread's pieces are joined across gaps too short to show.
static Stretches json_find_path(const Json *json)
{
    const Graph *graph = json->profile->shown_graph;
    Stretches list = {0};
    if (!graph) return list;
    i32 *open = BASE_NEW(json->scratch, i32, graph->run->threads.count);
    for (i32 id = 0; id < graph->count; id++) {
        const Step *step = &graph->steps[id];
        i32 thread = graph->events[id].thread;
        if (!(json->profile->shown_marks[id] & CRITICAL_WORK) ||
            thread >= json->extent.timeline_threads)
            continue;
        const Step *before = step->previous < 0 ? 0 : &graph->steps[step->previous];
        i64 start_us = (!before             ? graph->strands[thread].start_ns
                        : before->waker < 0 ? before->at_ns
                                            : before->leave_ns) /
                       1000;
        if (!open[thread] || start_us - list.items[open[thread] - 1].end_us >
                                 graph->run->wall_us / json->extent.timeline_looks / 4) {
            *BASE_PUSH(json->scratch, list) = (Stretch){start_us, 0, thread, -1, STATE_RUNNING};
            open[thread] = list.count;
        }
        list.items[open[thread] - 1].end_us = step->at_ns / 1000;
    }
    return list;
}

// The steps of the shown run's longest waits that another thread ended.
static i32 json_find_wakes(const Json *json, i32 most, i32 **steps)
{
    const Graph *graph = json->profile->shown_graph;
    if (!graph) return 0;
    f64 *keys = BASE_NEW(json->scratch, f64, graph->count);
    i32 count = 0;
    for (i32 id = 0; id < graph->count; id++) {
        const Step *step = &graph->steps[id];
        if (step->waker < 0 ||
            BASE_MAX(graph->events[id].thread, graph->events[step->waker].thread) >=
                json->extent.timeline_threads)
            continue;
        keys[id] = 1 + (f64)(step->end_ns - step->at_ns);
        count++;
    }
    *steps = base_order(json->scratch, keys, graph->count);
    return BASE_MIN(count, most);
}

// Stretches are [thread, start_us, end_us, state, index into names], the path's pieces the first
// three of those, and wakes [waker, at_us, woken, at_us].
static void json_timeline(const Json *json)
{
    const Run *run = json->profile->shown;
    const Graph *graph = json->profile->shown_graph;
    const Row *rows = json->profile->ranks.levels[LEVEL_ROUTINE].rows.items;
    Writer *out = json->out;
    Names names = {0};
    Stretches stretches = json_find_stretches(json), path = json_find_path(json);
    TEXT_PUT(out, ",\n\"timeline\":{\"run\":%d,\"wall_us\":%d,\"thread_count\":%d,\"stretches\":[",
             run->id, run->wall_us, run->threads.count);
    for (const Stretch *at = stretches.items; at < BASE_END(stretches); at++)
        TEXT_PUT(out, "%r[%d,%d,%d,%j,%d]", at > stretches.items ? "," : "", at->thread,
                 at->start_us, at->end_us, json_states[at->state],
                 base_intern(json->scratch, &names, rows[at->row].name));
    text_put(out, "],\n\"path\":[");
    for (const Stretch *at = path.items; at < BASE_END(path); at++)
        TEXT_PUT(out, "%r[%d,%d,%d]", at > path.items ? "," : "", at->thread, at->start_us,
                 at->end_us);
    text_put(out, "],\n\"wakes\":[");
    i32 *wakes = 0;
    for (i32 i = 0, count = json_find_wakes(
                        json, BASE_MIN(json->extent.timeline_looks, JSON_MOST_WAKES), &wakes);
         i < count; i++) {
        const Step *step = &graph->steps[wakes[i]];
        TEXT_PUT(out, "%r[%d,%d,%d,%d]", i ? "," : "", graph->events[step->waker].thread,
                 graph->steps[step->waker].at_ns / 1000, graph->events[wakes[i]].thread,
                 step->end_ns / 1000);
    }
    text_put(out, "],\n\"threads\":[");
    const Span *threads = profile_name_threads(json->scratch, json->profile->ranks.ledger, run);
    for (i32 i = 0; i < BASE_MIN(run->threads.count, json->extent.timeline_threads); i++)
        TEXT_PUT(out, i ? ",%j" : "%j", threads[i]);
    text_put(out, "],\n\"names\":[");
    for (i32 i = 0; i < names.list.count; i++) TEXT_PUT(out, i ? ",%j" : "%j", names.list.items[i]);
    text_put(out, "]}");
}

static void json_trace_slices(Writer *out, const Profile *profile, Stretches list)
{
    for (const Stretch *at = list.items; at < BASE_END(list); at++)
        TEXT_PUT(
            out,
            ",\n{\"ph\":\"X\",\"pid\":%d,\"tid\":%d,\"ts\":%d,\"dur\":%d,\"cat\":%j,\"name\":%j}",
            at->row < 0 ? 2 : 1, at->thread + 1, at->start_us, at->end_us - at->start_us,
            json_states[at->state],
            at->row < 0
                ? base_span("critical")
                : column_plain_name(profile->ranks.scratch,
                                    profile->ranks.levels[LEVEL_ROUTINE].rows.items[at->row].name));
}

// One group of tracks for the threads, with an arrow for each wake, and one for the critical path.
static void json_write_trace(Writer *out, const Profile *profile)
{
    Json json = {out, profile, profile->ranks.scratch, json_everything};
    const Graph *graph = profile->shown_graph;
    const Span *threads = profile_name_threads(json.scratch, profile->ranks.ledger, profile->shown);
    TEXT_PUT(out,
             "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,\"name\":"
             "\"process_name\",\"args\":{\"name\":%j}}",
             profile->whole->settings.command);
    if (graph)
        text_put(out, ",\n{\"ph\":\"M\",\"pid\":2,\"name\":\"process_name\",\"args\":{\"name\":"
                      "\"Critical path\"}}");
    for (i32 group = 1; group <= 1 + (graph != 0); group++)
        for (i32 i = 0; i < profile->shown->threads.count; i++)
            TEXT_PUT(out,
                     ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\",\"args\":{"
                     "\"name\":%j}}",
                     group, i + 1, threads[i]);
    json_trace_slices(out, profile, json_find_stretches(&json));
    json_trace_slices(out, profile, json_find_path(&json));
    i32 *wakes = 0;
    for (i32 i = 0, count = json_find_wakes(&json, JSON_MOST_WAKES, &wakes); i < 2 * count; i++) {
        const Step *step = &graph->steps[wakes[i / 2]];
        TEXT_PUT(out,
                 ",\n{\"ph\":%r,\"id\":%d,\"pid\":1,\"tid\":%d,\"ts\":%d,\"cat\":\"wake\",\"name\":"
                 "\"wake\"}",
                 i % 2 ? "\"f\",\"bp\":\"e\"" : "\"s\"", i / 2 + 1,
                 graph->events[i % 2 ? wakes[i / 2] : step->waker].thread + 1,
                 (i % 2 ? BASE_MAX(step->end_ns, graph->steps[step->waker].at_ns)
                        : graph->steps[step->waker].at_ns) /
                     1000);
    }
    text_put(out, "]}\n");
}

static void json_write_report(Writer *out, const Profile *profile, const CallTree *tree,
                              JsonExtent extent)
{
    Ledger *ledger = profile->ranks.ledger;
    Json json = {out, profile, profile->ranks.scratch, extent};
    Codec codec = {.out = out};
    out->json = 1;
    TEXT_PUT(out,
             "{\"schema_version\":%d,\"method\":%j,\"finding\":%j,\"legend\":%j,\n\"settings\":{",
             JSON_SCHEMA_VERSION, options_methods[profile->method], profile->finding,
             summary_legend(profile));
    ledger_code_settings(&codec, &ledger->settings);
    text_put(out, "},\n\"machine\":{");
    ledger_code_machine(&codec, &ledger->machine);
    TEXT_PUT(out,
             "},\n\"quality\":{\"complete\":%r,\"measured_runs\":%d,\"run_time_us\":%0,"
             "\"noise_percent\":%2,\"disturbance_percent\":%2,\"drift_percent\":%2,",
             ledger->ending == ENDING_COMPLETE ? "true" : "false", ledger_measured_runs(ledger),
             profile->ranks.typical_us, profile_percent(profile->gains.noise),
             profile_percent(profile->gains.disturbance), profile_percent(profile->drift));
    TEXT_PUT(out,
             "\"samples\":%d,\"failed_samples\":%d,\"skipped_samples\":%d,\"stalled_runs\":%d},"
             "\n\"warnings\":[",
             profile->ranks.total.samples, profile->failed_samples, profile->skipped_samples,
             profile->stalled_runs);
    for (i32 i = 0; i < BASE_MIN(profile->warnings.count, extent.rows); i++)
        TEXT_PUT(out, i ? ",\n%j" : "%j", profile->warnings.items[i]);
    text_byte(out, ']');
    json_throughput(&json);
    json_functions(&json);
    json_waits(&json);
    json_parts(&json, "with_callees", profile->explanation.trees.items,
               profile->explanation.trees.count, -1);
    json_joints(&json, "plan", profile->explanation.plan.items, profile->explanation.plan.count);
    json_joints(&json, "pairs", profile->explanation.pairs.items, profile->explanation.pairs.count);
    json_scaling(&json);
    json_totals(&json);
    json_runs(&json);
    json_call_nodes(&json, tree);
    json_timeline(&json);
    text_put(out, "}\n");
    out->json = 0;
}

// >>page report.html: one offline page, drawn by its script from a shortened report.json.

// clang-format off
static const char *const page_head[] = {
"<!DOCTYPE html>",
"<html lang='en'>",
"<meta charset='utf-8'>",
"<meta name='viewport' content='width=device-width, initial-scale=1'>",
"<style>",
":root { color-scheme: light dark; --ink: #1c2430; --dim: #566274; --paper: #fff; --card: #f3f5f8;",
"  --line: #d5dae2; --gain: #0b7a53; --cpu: #8a94a6; --warn: #9a4a00; --link: #1558c0; --path: #d1242f; }",
"@media (prefers-color-scheme: dark) {",
"  :root { --ink: #e6eaf0; --dim: #a2adbd; --paper: #12161c; --card: #1c222b; --line: #333c49;",
"    --gain: #43cf98; --cpu: #6d788a; --warn: #ffb066; --link: #85b4ff; --path: #ff7b72; }",
"}",
"body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);",
"  max-width: 1100px; margin: 0 auto; padding: 24px; }",
"h1 { font-size: 26px; line-height: 1.25; margin: 4px 0 12px; }",
"h1, p, li, h3, .name { overflow-wrap: anywhere; }",
"h2 { font-size: 19px; margin: 32px 0 4px; }",
"h3 { font-size: 15px; margin: 0 0 6px; }",
"code, .name { font-family: ui-monospace, Consolas, monospace; font-size: 0.92em; }",
"p { margin: 4px 0 10px; }",
"dt { font-weight: 600; }",
".dim, th { color: var(--dim); font-weight: normal; }",
".warn { color: var(--warn); }",
".matters { color: var(--gain); font-weight: 600; }",
"table { border-collapse: collapse; width: 100%; }",
"th, td { text-align: left; padding: 4px 8px; border-bottom: 1px solid var(--line); }",
"#functions > tr > :first-child { width: 40%; }",
".number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }",
"button, summary { font: inherit; color: var(--link); background: none; border: 0; padding: 0;",
"  text-align: left; cursor: pointer; }",
"input { font: inherit; }",
":focus-visible { outline: 2px solid var(--link); outline-offset: 1px; }",
"tr.chosen, #evidence { background: var(--card); }",
"#evidence { padding: 12px 16px; }",
".pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 24px;",
"  align-items: start; }",
".bars { position: relative; width: 18vw; max-width: 220px; height: 22px; }",
".bars i, .bars b { position: absolute; }",
".bars b { top: -6px; }",
".bars .gain { top: 0; height: 12px; background: var(--gain); }",
".bars .range { top: 2px; height: 8px; box-sizing: border-box; border: solid var(--ink);",
"  border-width: 0 1px; background: linear-gradient(var(--ink) 0 0) center / 100% 1px no-repeat; }",
".bars .cpu { top: 15px; height: 6px; background: var(--cpu); }",
"@media (max-width: 850px) { .wide { display: none; } }",
"svg { width: 100%; font-size: 12px; }",
"svg text { fill: var(--dim); }",
"#flame { position: relative; overflow: hidden; }",
"#flame button { position: absolute; height: 21px; font-size: 12px; text-indent: 3px; color: #111;",
"  overflow: hidden; white-space: nowrap; box-shadow: inset 0 0 0 1px var(--paper); }",
"#flame button:focus-visible { outline-offset: -2px; outline-color: #111; }",
"</style>",
0};

static const char *const page_body[] = {
"<noscript>The tables and plots need JavaScript. report.md has the main rows.</noscript>",
"<ul id='warnings' class='warn'></ul>",
"<h2>Functions</h2>",
"<p id='legend' class='dim'></p>",
"<details id='glossary'><summary>What the words mean</summary><dl>",
"  <dt>95 % interval</dt><dd>The range that should hold the true value 19 times in 20.</dd>",
"  <dt>Verdict</dt><dd><i>matters</i>: worth at least 1 point. <i>no-effect</i>: worth less.",
"    <i>unknown</i>: the evidence does not settle it.</dd>",
"  <dt>Basis</dt><dd><i>replayed</i>: from replaying the recorded waits. <i>tested</i>: pauses planted in",
"    it would have shown an error as large as its interval. <i>bounded</i>: it follows from who ran beside whom.",
"    <i>inferred</i>: a guess within those bounds.</dd>",
"  <dt>p</dt><dd>How often chance alone would change the run time as much as the pauses did.</dd>",
"  <dt>A &gt; B, or A (waiting)</dt><dd>Time inside Windows, in B, that your function A asked for.</dd>",
"  <dt>Critical path</dt><dd>The chain of work and wakes that decides when the program is done.</dd>",
"</dl></details>",
"<p><input id='filter' type='search' placeholder='Filter by name' aria-label='Filter by name'>",
"  <button id='more'></button> <span id='omitted' class='dim'></span></p>",
"<table id='functions'></table>",
"<section id='waits-part'><h2>Waits</h2>",
"  <p class='dim'>Time is the share of their lives for which these threads wait there. Critical is how",
"    much of that holds the program up; a wait that does not is idle.</p>",
"  <table id='waits'></table></section>",
"<section id='trees-part'><h2>Gains with all that a function calls</h2><table id='trees'></table></section>",
"<section id='scaling-part'><h2>On other numbers of cores</h2><div class='pair' id='scaling'></div></section>",
"<h2>Flame graph</h2>",
"<p class='dim'>Where threads were found, callers on top. Choose a frame to zoom in; choose one above",
"  it, or press Escape, to zoom out.",
"  <label><input type='checkbox' id='waiting'> Include waiting threads</label></p>",
"<div id='flame'></div>",
"<h2>Timeline</h2>",
"<p id='timeline-note' class='dim'></p>",
"<div id='timeline'></div>",
"<div class='pair'>",
"  <section><h2>By module</h2><table id='modules'></table></section>",
"  <section><h2>By thread</h2><table id='threads'></table></section>",
"</div>",
"<h2>Data quality</h2>",
"<table id='quality'></table>",
"<script>",
"'use strict';",
"const byId = id => document.getElementById(id);",
"const data = JSON.parse(byId('data').textContent);",
"const speedup = data.method === 'speedup', causal = data.method !== 'sampling';",
"const fixed = (value, digits = 1) => value === null ? 'unknown' : value.toFixed(digits);",
"const percent = value => value === null ? 'unknown' : fixed(value) + ' %';",
"const time = us => us >= 1e6 ? (us / 1e6).toFixed(2) + ' s' : (us / 1e3).toFixed(us < 1e4 ? 1 : 0) + ' ms';",
"const largest = values => values.reduce((a, b) => Math.max(a, b), 0);",
"",
"// Strings become text nodes, never markup.",
"function make(tag, attributes, ...children) {",
"  const space = ['svg', 'rect', 'circle', 'line', 'polyline', 'text', 'title'].includes(tag)",
"    ? 'http://www.w3.org/2000/svg' : 'http://www.w3.org/1999/xhtml';",
"  const node = document.createElementNS(space, tag);",
"  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);",
"  node.append(...children);",
"  return node;",
"}",
"const cell = (content, style = '') => make('td', {class: style}, content);",
"const number = content => cell(content, 'number');",
"const line = (...cells) => make('tr', {}, ...cells);",
"const heads = (...names) => line(...names.map(name => make('th',",
"  {scope: 'col', class: name[0] === '>' ? 'number' : ''}, name.replace('>', ''))));",
"",
"// Shortens each name, and spares the place where it differs from its nearest neighbour.",
"function shortener(names, width) {",
"  const sorted = [...new Set(names)].sort(), shown = new Map(), quarter = width >> 2;",
"  function common(a, b = '') {",
"    let length = 0;",
"    while (length < a.length && a[length] === b[length]) length++;",
"    return length;",
"  }",
"  sorted.forEach((name, i) => {",
"    const differs = Math.max(common(name, sorted[i - 1]), common(name, sorted[i + 1]));",
"    const hidden = differs >= quarter && differs < name.length - 3 * quarter;",
"    const middle = hidden ? name.slice(differs - quarter, differs + quarter) + '\\u2026' : '';",
"    const short = name.slice(0, quarter) + '\\u2026' + middle + name.slice(hidden ? -quarter : -3 * quarter);",
"    shown.set(name, name.length > width ? short : name);",
"  });",
"  return name => shown.get(name) ?\? name;",
"}",
"const shorten = shortener([...data.functions.map(row => row.label), ...data.with_callees.map(row => row.name),",
"  ...data.waits.flatMap(row => [row.name, row.ended_by]), ...data.threads.map(row => row.name)], 80);",
"const named = name => make('td', {class: 'name', title: name}, shorten(name));",
"",
"// Hues go round by the golden angle, hottest function first, so that the leading ones differ most.",
"const hues = new Map(), byCpu = (a, b) => b.running_share_percent - a.running_share_percent;",
"function colour(name) {",
"  const own = name.split(' > ')[0];",
"  if (!hues.has(own)) hues.set(own, Math.round(hues.size * 137.5 + 30) % 360);",
"  return `hsl(${hues.get(own)} 62% 70%)`;",
"}",
"[...data.functions].sort(byCpu).forEach(row => colour(row.name));",
"",
"// A table that shows its first rows, and a button for the others.",
"function fillTable(table, head, rows, first) {",
"  const more = make('button', {}, `Show ${rows.length - first} more`);",
"  more.onclick = () => table.replaceChildren(head, ...rows);",
"  table.replaceChildren(head, ...rows.slice(0, first));",
"  if (rows.length > first) table.append(line(make('td', {colspan: head.children.length}, more)));",
"}",
"",
"const estimate = row => speedup ? [row.gain_percent, row.gain_low_percent, row.gain_high_percent]",
"  : [row.slope, row.slope_low, row.slope_high];",
"function interval([value, low, high], digits = 1) {",
"  return value === null ? '' : `${fixed(low, digits)} to ${fixed(high, digits)}`;",
"}",
"const widest = largest(data.functions.map(f => Math.max(f.running_share_percent, speedup ? f.gain_high_percent : 0))) || 1;",
"function bars(row) {",
"  const bar = (style, from, to, scale) => {",
"    const [left, right] = [from, to].map(x => 100 * Math.min(Math.max(x / scale, 0), 1));",
"    return make('i', {class: style, style: `left:${left}%;width:${right - left}%`});",
"  };",
"  const box = make('div', {class: 'bars', 'aria-hidden': true}, bar('cpu', 0, row.running_share_percent, widest));",
"  const [value, low, high] = estimate(row), scale = speedup ? widest : 1.25;",
"  if (!causal || value === null) return box;",
"  box.append(bar('gain', 0, value, scale), bar('range', low, high, scale));",
"  if (high > scale) box.append(make('b', {style: 'right:-8px', title: 'past the scale'}, '\\u00bb'));",
"  if (low < 0) box.append(make('b', {style: 'left:-8px', title: 'below zero'}, '\\u00ab'));",
"  return box;",
"}",
"",
"const what = speedup ? 'Gain' : 'Slope';",
"const columns = [",
"  {title: 'Function', key: row => row.label},",
"  causal && {title: what, style: 'number', key: row => -(estimate(row)[0] ?\? -1e9),",
"    text: row => speedup ? percent(row.gain_percent) : fixed(row.slope, 2)},",
"  causal && {title: '95 % interval', style: 'number', text: row => interval(estimate(row), speedup ? 1 : 2)},",
"  {title: causal ? what + ' (green), CPU (grey)' : '', style: 'wide', text: bars},",
"  {title: 'CPU', style: 'number', key: row => -row.running_share_percent, text: row => percent(row.running_share_percent)},",
"  !causal && {title: 'All samples', style: 'number', key: row => -row.share_percent, text: row => percent(row.share_percent)},",
"  causal && {title: 'Verdict', key: row => row.verdict, text: row => make('span',",
"    {class: row.misleading ? 'warn' : row.verdict}, row.misleading ? 'hot, but little gain' : row.verdict)},",
"  causal && {title: 'Basis', style: 'dim wide', text: row => row.basis || ''},",
"].filter(Boolean);",
"const view = {all: false, chosen: null, column: causal ? null : columns.find(c => c.title === 'CPU'), sign: 1};",
"",
"function columnHead(column) {",
"  const head = make('th', {scope: 'col', class: column.style || ''}, column.title);",
"  if (!column.key) return head;",
"  const sorted = view.column === column;",
"  const button = make('button', {}, column.title);",
"  button.onclick = () => {",
"    Object.assign(view, {column, sign: sorted ? -view.sign : 1});",
"    showFunctions();",
"    document.querySelector('#functions [aria-sort] button').focus();",
"  };",
"  head.replaceChildren(button, sorted ? (view.sign > 0 ? ' \\u25be' : ' \\u25b4') : '');",
"  if (sorted) head.setAttribute('aria-sort', 'other');",
"  return head;",
"}",
"",
"// The evidence opens directly under its row.",
"function choose(row, node) {",
"  document.querySelector('.chosen')?.classList.remove('chosen');",
"  byId('evidence')?.parentNode.remove();",
"  view.chosen = row;",
"  node.classList.add('chosen');",
"  node.after(line(make('td', {id: 'evidence', colspan: columns.length}, ...evidence(row))));",
"}",
"",
"function functionRow(row) {",
"  const button = make('button', {class: 'name', title: row.name}, shorten(row.label));",
"  const node = line(cell(button), ...columns.slice(1).map(column => cell(column.text(row), column.style)));",
"  button.onclick = () => {",
"    const top = node.getBoundingClientRect().top;",
"    choose(row, node);",
"    scrollBy(0, node.getBoundingClientRect().top - top);",
"  };",
"  return node;",
"}",
"",
"// At first the top rows, and every hot one wherever it ranks.",
"function showFunctions() {",
"  const wanted = byId('filter').value.toLowerCase(), key = view.column?.key;",
"  const found = data.functions.filter(row => row.name.toLowerCase().includes(wanted));",
"  if (key) found.sort((a, b) => view.sign * (key(a) < key(b) ? -1 : key(a) > key(b)));",
"  const rows = found.filter((row, i) => view.all || wanted || row === view.chosen || row.running_share_percent >= 5 ||",
"    (i < 10 && (!i || key || !speedup || row.gain_percent >= 0.5)));",
"  const nodes = rows.map(functionRow), chosen = view.chosen ? rows.indexOf(view.chosen) : 0;",
"  byId('functions').replaceChildren(line(...columns.map(columnHead)), ...nodes);",
"  byId('more').textContent = view.all ? 'Show fewer' : `Show all ${found.length} functions`;",
"  byId('more').hidden = Boolean(wanted) || (!view.all && rows.length === found.length);",
"  if (rows[chosen]) choose(rows[chosen], nodes[chosen]);",
"}",
"",
"function plot(points, [xLabel, xText], [yLabel, yText], joined) {",
"  const ys = points.map(p => p[1]), right = largest(points.map(p => p[0])) || 1;",
"  const top = largest(ys) * 1.03 || 1, bottom = Math.min(...ys) * 0.95;",
"  const x = value => 76 + 400 * value / right, y = value => 150 - 130 * (value - bottom) / (top - bottom);",
"  const svg = make('svg', {viewBox: '0 0 490 194', role: 'img', 'aria-label': `${yLabel} against ${xLabel}`},",
"    make('text', {x: 276, y: 188, 'text-anchor': 'middle'}, xLabel), make('text', {x: 0, y: 10}, yLabel));",
"  for (const part of [0, 0.5, 1]) {",
"    const level = bottom + part * (top - bottom);",
"    svg.append(make('line', {x1: 66, x2: 476, y1: y(level), y2: y(level), stroke: 'var(--line)'}),",
"      make('text', {x: 60, y: y(level) + 4, 'text-anchor': 'end'}, yText(level)),",
"      make('text', {x: x(part * right), y: 168, 'text-anchor': part < 1 ? 'middle' : 'end'}, xText(part * right)));",
"  }",
"  if (joined) svg.append(make('polyline', {points: points.map(p => [x(p[0]), y(p[1])]).join(' '),",
"    fill: 'none', stroke: 'var(--gain)'}));",
"  for (const [dose, total] of points) svg.append(make('circle', {cx: x(dose), cy: y(total), r: 4,",
"    fill: dose ? 'var(--gain)' : 'var(--cpu)', opacity: 0.75}, make('title', {}, `${xText(dose)}: ${yText(total)}`)));",
"  return svg;",
"}",
"",
"// The row's curve, or else the runs that it was measured in.",
"function rowPlot(row) {",
"  const whole = value => fixed(value, 0) + ' %';",
"  if (row.curve) return [plot(row.curve, ['its time removed', whole], ['gain', whole], true),",
"    make('p', {}, row.knee.replaceAll('`', ''))];",
"  if (row.doses_us) return [plot(data.runs.filter(run => run.kind === 'paused')",
"    .map(run => [row.doses_us[run.id], run.wall_us]), ['time paused here', time], ['run time', time])];",
"  if (!(data.experiments[row.experiment]?.blocks > 1)) return [];",
"  const runs = data.runs.filter(run => run.kind === 'baseline' || (run.kind === 'dosed' && run.experiment === row.experiment));",
"  return [plot(runs.map(run => [run.bonus_us, run.wall_us - run.bonus_us]),",
"    ['time taken off the clock (grey: baseline runs)', time], ['counted run time', time])];",
"}",
"",
"const gainRow = row => line(named(row.name), number(percent(row.gain_percent)), number(interval(estimate(row))),",
"  number(percent(row.running_share_percent)));",
"function sourceRow(part, row) {",
"  const place = part.file ? `${part.file.split(/[\\\\/]/).pop()}:${part.line}` : part.name;",
"  return line(make('td', {class: 'name', title: part.file || ''}, place, make('div', {class: 'dim'}, part.text || '')),",
"    number(percent(row.samples ? 100 * part.samples / row.samples : null)), number(speedup ? percent(part.gain_percent) : ''));",
"}",
"function evidence(row) {",
"  const left = make('div', {}, ...rowPlot(row)), right = make('div', {});",
"  if (row.lines.length) right.append(make('table', {}, heads('Hottest lines', '>Samples', speedup ? '>Gain' : ''),",
"    ...row.lines.map(part => sourceRow(part, row))));",
"  if (row.callers.length) right.append(make('table', {}, heads('Called from', '>Gain', '>Interval', '>CPU'),",
"    ...row.callers.map(gainRow)));",
"  return [make('h3', {}, causal ? 'Evidence for ' : 'Inside ', make('code', {}, row.name)),",
"    make('p', {}, row.evidence.replaceAll('`', '')),",
"    make('div', {class: 'pair'}, ...[left, right].filter(side => side.children.length))];",
"}",
"",
"function showWaits() {",
"  const rows = data.waits.map(row => make('tr', {class: row.idle ? 'dim' : ''},",
"    cell(`${row.idle ? 'idle ' : ''}${row.kind} ${row.object}`), named(row.name), named(row.ended_by),",
"    number(row.count === null ? '' : fixed(row.count, 0)), make('td', {class: 'number', title: time(row.wait_us)},",
"    percent(row.wait_percent)), number(percent(row.critical_percent))));",
"  fillTable(byId('waits'), heads('For', 'Where', 'Held or ended by', '>Count', '>Time', '>Critical'), rows, 6);",
"  byId('waits-part').hidden = !rows.length;",
"}",
"",
"function showScaling() {",
"  const rows = data.scaling.filter(row => row.gain_percent !== null);",
"  byId('scaling-part').hidden = !rows.length;",
"  if (!rows.length) return;",
"  const speeds = rows.map(row => [Math.log2(row.cores), 100 / Math.max(100 - row.gain_percent, 1)]);",
"  byId('scaling').append(make('div', {}, plot(speeds, ['cores', power => String(Math.round(2 ** power))],",
"    ['speed', speed => fixed(speed) + ' x'], true), make('p', {class: 'dim'}, data.scaling_basis)),",
"    make('table', {}, heads('Cores', '>Gain', '>95 % interval'), ...rows.map(row =>",
"      line(cell(String(row.cores)), number(percent(row.gain_percent)), number(interval(estimate(row)))))));",
"}",
"",
"let zoomed = -1;",
"function showFlame(zoom) {",
"  const nodes = data.call_tree, weight = i => nodes[i][byId('waiting').checked ? 2 : 3];",
"  const children = new Map([[-1, []], ...nodes.map((_, i) => [i, []])]), frames = [];",
"  nodes.forEach((node, i) => children.get(node[0]).push(i));",
"  const all = children.get(-1).reduce((sum, i) => sum + weight(i), 0);",
"  let height = 0;",
"  function frame(i, depth, left, width) {",
"    const name = i < 0 ? 'all' : nodes[i][1];",
"    const label = `${name} (${percent(i < 0 ? 100 : 100 * weight(i) / all)})`;",
"    const button = make('button', {title: label, 'aria-label': label, 'data-node': i,",
"      style: `top:${21 * depth}px;left:${left}%;width:${width}%;background:${colour(name)}`}, shorten(name));",
"    button.onclick = () => { showFlame(i); document.querySelector(`[data-node='${i}']`).focus(); };",
"    frames.push(button);",
"    height = Math.max(height, depth + 1);",
"  }",
"  function descend(i, depth, left, width) {",
"    frame(i, depth, left, width);",
"    for (const child of children.get(i).sort((a, b) => weight(b) - weight(a))) {",
"      const share = width * weight(child) / (i < 0 ? all : weight(i));",
"      if (share >= 0.3) descend(child, depth + 1, left, share);",
"      left += share;",
"    }",
"  }",
"  const above = [];",
"  for (let i = zoom; i >= 0; i = nodes[i][0]) above.unshift(nodes[i][0]);",
"  above.forEach((i, depth) => frame(i, depth, 0, 100));",
"  descend(zoom, above.length, 0, 100);",
"  byId('flame').replaceChildren(...frames);",
"  byId('flame').style.height = 21 * height + 'px';",
"  zoomed = zoom;",
"}",
"",
"function showTotals(id, title) {",
"  fillTable(byId(id), heads(title, '>CPU', '>All samples'), [...data[id]].sort(byCpu).map(row =>",
"    line(named(row.name), number(percent(row.running_share_percent)), number(percent(row.share_percent)))), 12);",
"}",
"",
"function showTimeline() {",
"  const {run, wall_us, threads, thread_count, stretches, path, wakes, names} = data.timeline;",
"  const x = us => 230 + 850 * us / wall_us, y = thread => 24 * thread + 32, end = y(threads.length) - 10;",
"  const labels = new Map(data.functions.map(row => [row.name, row.label])), threadName = shortener(threads, 32);",
"  const svg = make('svg', {viewBox: `0 0 1100 ${end}`, role: 'img', 'aria-label': 'Timeline of threads'});",
"  for (let tick = 0; tick <= 5; tick++) {",
"    const at = wall_us * tick / 5;",
"    svg.append(make('line', {x1: x(at), x2: x(at), y1: 16, y2: end, stroke: 'var(--line)'}),",
"      make('text', {class: 'tick', x: x(at), y: 12, 'text-anchor': 'middle'}, time(at)));",
"  }",
"  threads.forEach((name, i) => svg.append(make('text', {x: 0, y: y(i) + 4}, threadName(name))));",
"  const span = (from, to) => `from ${time(from)} for ${time(to - from)}`;",
"  for (const [thread, from, to, state, id] of stretches) {",
"    const height = {asleep: 7, blocked: 2}[state] || 14, name = names[id];",
"    svg.append(make('rect', {x: x(from), y: y(thread) - height / 2, width: x(to) - x(from), height,",
"      fill: state === 'blocked' ? 'var(--cpu)' : colour(name)},",
"      make('title', {}, `${labels.get(name) || name}: ${state} ${span(from, to)}`)));",
"  }",
"  for (const [thread, from, to] of path) svg.append(make('rect', {class: 'path', x: x(from), y: y(thread) + 8,",
"    width: x(to) - x(from), height: 3, fill: 'var(--path)'}, make('title', {}, 'critical path ' + span(from, to))));",
"  for (const [waker, from, woken, to] of wakes) svg.append(make('line', {class: 'wake', x1: x(from), y1: y(waker),",
"    x2: x(to), y2: y(woken), stroke: 'var(--ink)', opacity: 0.3},",
"    make('title', {}, `${threads[waker]} woke ${threads[woken]} at ${time(from)}`)));",
"  byId('timeline').append(svg);",
"  byId('timeline-note').textContent = `Run ${run}, ${threads.length} of ${thread_count} threads. ` +",
"    (data.method === 'pause' ? 'Each bar is a pause.' : 'Thick: running. Thin: asleep. Line: blocked.') +",
"    ' Colours are functions, as in the flame graph.' +",
"    (path.length ? ' Red is the critical path, and lines between threads end the longest waits.' : '') +",
"    ' To zoom, open profile.trace.json in Perfetto.';",
"}",
"",
"function showQuality() {",
"  const q = data.quality;",
"  const rows = [['Method', `${data.method}, seed ${data.settings.seed}`], ['Measured runs or windows', String(q.measured_runs)],",
"    [data.throughput ? 'Time per unit' : 'Run time', q.run_time_us === null ? null : time(q.run_time_us)],",
"    ['Noise from run to run', q.noise_percent], ['Disturbance by sampling', q.disturbance_percent],",
"    ['Drift over the series', q.drift_percent],",
"    ['Samples', `${q.samples} taken, ${q.failed_samples} failed, ${q.skipped_samples} skipped`],",
"    ['Runs in which causext stalled', String(q.stalled_runs)],",
"    ['Machine', `${data.machine.system}, cores: ${data.machine.cores}`]];",
"  for (const [name, value] of rows) if (value !== null) byId('quality').append(",
"    line(make('th', {scope: 'row'}, name), cell(typeof value === 'number' ? percent(value) : value)));",
"}",
"",
"byId('warnings').append(...data.warnings.map(text => make('li', {}, text)));",
"byId('legend').textContent = data.legend + ' Choose a function for its details, or a heading to sort.';",
"if (data.function_count > data.functions.length)",
"  byId('omitted').textContent = `report.json has all ${data.function_count}.`;",
"byId('filter').oninput = showFunctions;",
"byId('more').onclick = () => { view.all = !view.all; showFunctions(); };",
"byId('waiting').checked = !data.call_tree.some(node => node[3]);",
"byId('waiting').onchange = () => showFlame(-1);",
"document.onkeydown = event => { if (event.key === 'Escape' && zoomed >= 0) showFlame(-1); };",
"byId('trees-part').hidden = !data.with_callees.length;",
"fillTable(byId('trees'), heads('Function', '>Gain', '>95 % interval', '>CPU'), data.with_callees.map(gainRow), 8);",
"showFunctions();",
"showWaits();",
"showScaling();",
"showFlame(-1);",
"showTimeline();",
"showTotals('modules', 'Module');",
"showTotals('threads', 'Thread');",
"showQuality();",
"</script>",
"</html>",
0};
// clang-format on

// Ends with a null.
static void page_write_lines(Writer *out, const char *const *lines)
{
    for (; *lines; lines++) TEXT_PUT(out, "%r\n", *lines);
}

// The finding is in the markup, so that it shows even where scripts do not run.
static void page_write(Writer *out, const Profile *profile, const CallTree *tree)
{
    static const JsonExtent extent = {1000, 8, 128, 300, 0.002};
    Span command = profile->ranks.ledger->settings.command, notes[WORDS_NOTES];
    words_notes(profile, notes);
    page_write_lines(out, page_head);
    TEXT_PUT(out, "<title>%h - causext %r</title>\n",
             text_clip(profile->ranks.scratch, command, 60), options_methods[profile->method]);
    TEXT_PUT(out, "<p class='dim'>causext profile of <code>%h</code></p>\n<h1>", command);
    summary_write_marked(out, profile->finding, "%h", "<code>%h</code>");
    text_put(out, "</h1>\n");
    for (i32 i = 0; i < WORDS_NOTES; i++) {
        if (!notes[i].length) continue;
        text_put(out, "<p>");
        summary_write_marked(out, notes[i], "%h", "<code>%h</code>");
        text_put(out, "</p>\n");
    }
    text_put(out, "<script type='application/json' id='data'>\n");
    json_write_report(out, profile, tree, extent);
    text_put(out, "</script>\n");
    page_write_lines(out, page_body);
}

// >>compare Before against after, from the undisturbed runs alone: in pairs, or as two series.

enum { COMPARE_INCONCLUSIVE, COMPARE_UNCHANGED, COMPARE_FASTER, COMPARE_SLOWER };
static const char *const compare_words[] = {"inconclusive", "unchanged", "faster", "slower"};

#define COMPARE_MOST_MOVES 8

static i32 compare_judge(Interval change, f64 threshold)
{
    if (!base_known(change.value)) return COMPARE_INCONCLUSIVE;
    if (change.low >= -threshold && change.high <= threshold) return COMPARE_UNCHANGED;
    if (change.high < 0 && change.value < -threshold) return COMPARE_FASTER;
    return change.low > 0 && change.value > threshold ? COMPARE_SLOWER : COMPARE_INCONCLUSIVE;
}

static Interval compare_series(Times before, Times after)
{
    return BASE_MIN(before.count, after.count) < LEDGER_COMPARED_RUNS
               ? rank_unknown.gain
               : stats_change(before.us, before.count, after.us, after.count);
}

// Pairs are judged at 6, 10, 16, 26, 42 and so on, and at the last: even numbers, at which each
// command has gone first equally often. Returns the next such number after `pairs`.
static i32 compare_next_look(i32 pairs, i64 most)
{
    i32 look = 6;
    for (i32 before = 4; look <= pairs; before = look - before) look += before;
    return (i32)BASE_MIN(look, most);
}

// The change over pairs of measures, of which there could have been `most`. Each pair counts with
// its difference over its mean, which unlike a ratio does not favour either side.
static Interval compare_pairs(Arena *scratch, const f64 *before, const f64 *after, i32 count,
                              i64 most)
{
    if (count < LEDGER_COMPARED_RUNS) return rank_unknown.gain;
    f64 *differences = BASE_NEW(scratch, f64, count);
    i32 looks = 1;
    for (i32 i = 0; i < count; i++)
        differences[i] = 2 * (after[i] - before[i]) / (after[i] + before[i]);
    for (i32 pairs = 0; (pairs = compare_next_look(pairs, most)) < most;) looks++;
    Interval change = stats_trimmed_mean(scratch, differences, count, looks);
    f64 *ends[] = {&change.value, &change.low, &change.high};
    for (i32 i = 0; i < BASE_COUNT(ends); i++)
        *ends[i] = 4 / (2 - base_clamp(*ends[i], -2, 1.999)) - 2;
    return change;
}

// The same for two ledgers of --against, in which a run's block is its pair. Sets how many there
// are.
static Interval compare_ledgers(Arena *scratch, const Ledger *const *ledgers, i32 *pairs)
{
    f64 *means[2], *counts[2];
    for (i32 side = 0; side < 2; side++) {
        means[side] = BASE_NEW(scratch, f64, LIMIT_RUNS);
        counts[side] = BASE_NEW(scratch, f64, LIMIT_RUNS);
        for (const Run *run = ledgers[side]->runs.items; run < BASE_END(ledgers[side]->runs);
             run++) {
            f64 time_us = run->kind == RUN_UNDISTURBED && run->block >= 0
                              ? unit_measure_us(scratch, run, unit_measure(ledgers[side]))
                              : 0;
            if (time_us > 0)
                means[side][run->block] +=
                    (time_us - means[side][run->block]) / ++counts[side][run->block];
        }
    }
    *pairs = 0;
    for (i32 i = 0; i < LIMIT_RUNS; i++) {
        if (counts[0][i] == 0 || counts[1][i] == 0) continue;
        means[0][*pairs] = means[0][i];
        means[1][(*pairs)++] = means[1][i];
    }
    return compare_pairs(scratch, means[0], means[1], *pairs, ledgers[0]->settings.runs);
}

// Why the two cannot be compared, or nothing.
static Span compare_refusal(const Profile *before, const Profile *after)
{
    Arena *arena = before->ranks.arena;
    const Machine *a = &before->ranks.ledger->machine, *b = &after->ranks.ledger->machine;
    if (before->method != after->method)
        return TEXT_MAKE(arena, "the two were profiled with different methods, %r and %r",
                         options_methods[before->method], options_methods[after->method]);
    const Settings *old = &before->whole->settings, *now = &after->whole->settings;
    if (!base_equal(old->progress, now->progress) ||
        !base_equal(old->latency_from, now->latency_from))
        return base_span("the two were profiled with different --progress or --latency-from");
    if (unit_measure(before->ranks.ledger) != unit_measure(after->ranks.ledger))
        return base_span("the latency of one of the two is not known");
    if (base_equal(a->name, b->name) && base_equal(a->processor, b->processor) &&
        a->cores == b->cores)
        return (Span){0};
    return TEXT_MAKE(
        arena, "the two are from different machines: %s (%s, %d core%+) and %s (%s, %d core%+)",
        a->name, a->processor, a->cores, b->name, b->processor, b->cores);
}

// A routine's time per run or call on each side, summed over threads.
typedef struct {
    Span name;
    f64 time_us[2], margin_us[2];
    const Row *rows[2];
} Move;

typedef struct {
    const Profile *profiles[2];
    i32 outcome, measure;
    i32 pairs; // or -1 for two separate series
    f64 threshold;
    Interval change;
    Times times[2];
    b32 has_samples;
    BASE_LIST(Move) moves; // those beyond their error, largest first
    Span finding, note;    // sentences; the first starts with the outcome
} Comparison;

// The two programs may have different file names, so an exe's name is left out of the match. Code
// without a name is not where it was, so each module's counts as one.
static Move *compare_match(const Profile *const *profiles, Names *names)
{
    Arena *arena = profiles[0]->ranks.arena;
    Move *moves = BASE_NEW(arena, Move,
                           profiles[0]->ranks.levels[LEVEL_ROUTINE].rows.count +
                               profiles[1]->ranks.levels[LEVEL_ROUTINE].rows.count);
    for (i32 side = 0; side < 2; side++) {
        const Ranks *ranks = &profiles[side]->ranks;
        f64 unit_us = unit_measure(ranks->ledger) == MEASURE_LATENCY
                          ? gain_unit_us(&profiles[side]->gains)
                          : ranks->typical_us;
        for (i32 i = 0; i < ranks->levels[LEVEL_ROUTINE].rows.count; i++) {
            const Row *row = &ranks->levels[LEVEL_ROUTINE].rows.items[i];
            if (row->stack < 0) continue;
            Span module =
                ledger_module(ranks->ledger, ledger_owner(ranks->ledger, row->stack))->name;
            b32 in_exe = base_path_ends(module, ".exe");
            Span name = !ledger_source(ranks->ledger, row->stack)->function.length
                            ? TEXT_MAKE(arena, "unnamed code of %r",
                                        in_exe ? base_span("the program") : module)
                        : in_exe ? column_short_name(row->name)
                                 : row->name;
            i64 place = base_path_find(name, COLUMN_TWIN); // which an edit above it moves
            if (place >= 0) name.length = place;
            Move *move = &moves[base_intern(arena, names, name)];
            const Tally *tally = &ranks->tallies[i];
            f64 errors_us[] = {move->margin_us[side],
                               tally->margin * unit_us *
                                   BASE_MAX(base_root(base_ratio(tally->busy, tally->present)), 1),
                               base_known(profiles[side]->gains.noise)
                                   ? profiles[side]->gains.noise * tally->busy * unit_us
                                   : 0};
            move->name = name;
            move->time_us[side] += tally->busy * unit_us;
            move->margin_us[side] =
                base_root(stats_dot(errors_us, errors_us, BASE_COUNT(errors_us)));
            move->rows[side] = row;
        }
    }
    return moves;
}

// Whether `caller`, a row of the profile after, is called on the way to `callee` before.
static b32 compare_calls(const Profile *const *profiles, const Row *caller, const Row *callee)
{
    const Ledger *before = profiles[0]->ranks.ledger, *after = profiles[1]->ranks.ledger;
    Span name = ledger_innermost(after, ledger_address(after, ledger_owner(after, caller->stack)))
                    ->function;
    const Level *routines = &profiles[0]->ranks.levels[LEVEL_ROUTINE];
    for (i32 stack = 0; stack < before->stacks.count; stack++) {
        if (routines->of_stack[stack] != callee - routines->rows.items) continue;
        for (i32 at = stack, depth = 0; at >= 0 && depth < LIMIT_FRAMES;
             at = before->stacks.items[at].parent, depth++)
            if (column_frame_is(before, at, name)) return 1;
    }
    return 0;
}

// The caller that took over most of the time that `lost` lost, as after inlining, or -1.
static i32 compare_find_heir(const Profile *const *profiles, const Move *moves, i32 count,
                             const Move *lost)
{
    for (i32 i = 0; i < count; i++)
        if (2 * (moves[i].time_us[1] - moves[i].time_us[0]) > lost->time_us[0] - lost->time_us[1] &&
            compare_calls(profiles, moves[i].rows[1], lost->rows[0]))
            return i;
    return -1;
}

// What became of the time that a routine lost: it moved to a caller, or the gain was so much.
static Span compare_explain(const Comparison *comparison, const Move *moves, i32 count,
                            const Move *lost)
{
    const Profile *before = comparison->profiles[0];
    Writer text = {.arena = before->ranks.arena};
    i32 heir = compare_find_heir(comparison->profiles, moves, count, lost);
    const Interval *gain = &lost->rows[0]->effect.gain, *change = &comparison->change;
    if (heir >= 0)
        return TEXT_MAKE(
            text.arena,
            "The time of %r moved to its caller %r, as it does when a function is inlined.",
            profile_quote(text.arena, lost->name, 200),
            profile_quote(text.arena, moves[heir].name, 200));
    if (comparison->pairs >= 0) return (Span){0}; // nothing was predicted
    TEXT_PUT(&text,
             "%r lost %0 %% of its time. For %0 %%, the predicted gain was %1 %% (%1 to %1).",
             profile_quote(before->ranks.scratch, lost->name, 200),
             100 * (1 - lost->time_us[1] / lost->time_us[0]), 100 * before->gains.fraction,
             100 * gain->value, 100 * gain->low, 100 * gain->high);
    if (base_known(change->value))
        TEXT_PUT(&text, " The gain obtained is %1 %% (%1 to %1).", -100 * change->value,
                 -100 * change->high, -100 * change->low);
    return text_written(&text);
}

static void compare_find_moves(Comparison *comparison)
{
    const Profile *before = comparison->profiles[0];
    Names names = {0};
    const Move *moves = compare_match(comparison->profiles, &names), *shrunk = 0;
    f64 *sizes = BASE_NEW(before->ranks.scratch, f64, names.list.count);
    f64 unit_us = comparison->measure == MEASURE_LATENCY ? gain_unit_us(&before->gains)
                                                         : before->ranks.typical_us;
    for (i32 i = 0; i < names.list.count; i++) {
        f64 size_us = base_abs(moves[i].time_us[1] - moves[i].time_us[0]);
        if (size_us > base_root(stats_dot(moves[i].margin_us, moves[i].margin_us, 2)) &&
            size_us > comparison->threshold * BASE_MIN(unit_us, before->ranks.typical_us))
            sizes[i] = size_us;
    }
    const i32 *order = base_order(before->ranks.scratch, sizes, names.list.count);
    for (i32 i = 0; i < BASE_MIN(names.list.count, COMPARE_MOST_MOVES) && sizes[order[i]] > 0;
         i++) {
        const Move *move = &moves[order[i]];
        *BASE_PUSH(before->ranks.arena, comparison->moves) = *move;
        // A spinner gets shorter with the run, so the largest predicted gain is the one meant.
        if (move->time_us[1] < move->time_us[0] && before->method == METHOD_SPEEDUP &&
            (!shrunk || move->rows[0]->effect.gain.value > shrunk->rows[0]->effect.gain.value))
            shrunk = move;
    }
    if (shrunk) comparison->note = compare_explain(comparison, moves, names.list.count, shrunk);
}

static Span compare_describe(const Comparison *comparison)
{
    const Settings *old = &comparison->profiles[0]->whole->settings,
                   *now = &comparison->profiles[1]->whole->settings;
    const Interval *change = &comparison->change;
    Writer text = {.arena = comparison->profiles[0]->ranks.arena};
    TEXT_PUT(&text, "%r: ", compare_words[comparison->outcome]);
    if (!comparison->measure && (old->duration_us || now->duration_us || old->pid || now->pid)) {
        text_put(&text,
                 "without --progress, a profile with --duration or --pid has no time to compare.");
        return text_written(&text);
    }
    if (base_known(change->value))
        TEXT_PUT(&text, "%r changed by %1 %% (95 %% interval: %1 to %1).",
                 summary_measures[comparison->measure], 100 * change->value, 100 * change->low,
                 100 * change->high);
    else
        TEXT_PUT(&text, "too few undisturbed %r; each side needs %d.",
                 comparison->measure ? "windows" : "runs", LEDGER_COMPARED_RUNS);
    if (comparison->pairs >= 0) TEXT_PUT(&text, " That is from %d pair%+.", comparison->pairs);
    if (comparison->outcome == COMPARE_INCONCLUSIVE)
        text_put(&text, comparison->pairs >= 0
                            ? " Raise --runs or --threshold, or use a quieter machine."
                            : " A machine drifts between two series: to tell, run the two commands "
                              "in turn with --against.");
    return text_written(&text);
}

// With `threshold_ppm` below 0, it is that of the ledgers.
static Comparison compare_analyse(const Profile *before, const Profile *after, i64 threshold_ppm)
{
    const Ledger *ledgers[] = {before->ranks.ledger, after->ranks.ledger};
    const Settings *old = &ledgers[0]->settings, *now = &ledgers[1]->settings;
    b32 is_paired = before->ranks.ledger->runs.count && old->against.length &&
                    old->seed == now->seed && base_equal(old->against, now->command) &&
                    base_equal(now->against, old->command);
    if (threshold_ppm < 0) threshold_ppm = is_paired ? old->threshold_ppm : 2000000;
    Comparison comparison = {{before, after},
                             .measure = unit_measure(ledgers[0]),
                             .pairs = -1,
                             .threshold = (f64)threshold_ppm / 1e8};
    for (i32 side = 0; side < 2; side++)
        comparison.times[side] = unit_times(before->ranks.arena, ledgers[side], RUN_UNDISTURBED);
    comparison.change = is_paired
                            ? compare_ledgers(before->ranks.scratch, ledgers, &comparison.pairs)
                            : compare_series(comparison.times[0], comparison.times[1]);
    comparison.outcome = compare_judge(comparison.change, comparison.threshold);
    comparison.finding = compare_describe(&comparison);
    comparison.has_samples =
        before->method != METHOD_PAUSE && before->ranks.total.samples && after->ranks.total.samples;
    if (comparison.has_samples) compare_find_moves(&comparison);
    return comparison;
}

static Span compare_describe_side(const Comparison *comparison, i32 side)
{
    const Profile *profile = comparison->profiles[side];
    const Times *times = &comparison->times[side];
    Writer text = {.arena = profile->ranks.scratch};
    if (times->count && !comparison->measure)
        TEXT_PUT(&text, "%3 s, the mean of ", stats_mean(times->us, times->count) / 1e6);
    if (comparison->measure) text_write(&text, words_throughput(profile));
    else
        TEXT_PUT(&text, "%d undisturbed run%+ of %r", times->count,
                 profile->whole->settings.command);
    if (profile->whole->ending != ENDING_COMPLETE) text_put(&text, " (an unfinished series)");
    if (profile->failed_runs) TEXT_PUT(&text, " (%d run%+ failed)", profile->failed_runs);
    return text_written(&text);
}

#define COMPARE_NO_MOVE "\nNo function's time moved by more than its sampling error.\n"
#define COMPARE_MOVES "\nTime per run or call that moved, summed over threads:\n"

// The first word written is the outcome.
static void compare_write_terminal(Writer *out, const Comparison *comparison)
{
    text_wrap(out, "", comparison->finding);
    for (i32 side = 0; side < 2; side++)
        text_wrap(out, side ? "after:  " : "before: ", compare_describe_side(comparison, side));
    if (comparison->has_samples)
        text_put(out, comparison->moves.count ? COMPARE_MOVES
                          "  before ms   after ms  change ms  function\n"
                                              : COMPARE_NO_MOVE);
    for (const Move *move = comparison->moves.items; move < BASE_END(comparison->moves); move++) {
        f64 cells_us[] = {move->time_us[0], move->time_us[1], move->time_us[1] - move->time_us[0]};
        for (i32 i = 0; i < BASE_COUNT(cells_us); i++)
            text_cell(out, cells_us[i] / 1000, comparison->measure ? 3 : 0, 11);
        TEXT_PUT(
            out, "  %s\n",
            column_fit_name(comparison->profiles[0]->ranks.scratch, move->name, TEXT_COLUMNS - 36));
    }
    if (comparison->note.length) text_byte(out, '\n');
    if (comparison->note.length) text_wrap(out, "", comparison->note);
}

static void compare_write_markdown(Writer *out, const Comparison *comparison)
{
    TEXT_PUT(out, "## causext: %m\n\n**%m**\n\n", comparison->profiles[1]->whole->settings.command,
             comparison->finding);
    for (i32 side = 0; side < 2; side++)
        TEXT_PUT(out, "- %r: %m\n", side ? "After" : "Before",
                 compare_describe_side(comparison, side));
    TEXT_PUT(out, "- A change counts from %2 %%.\n", 100 * comparison->threshold);
    if (comparison->has_samples)
        text_put(out,
                 comparison->moves.count ? COMPARE_MOVES
                     "\n| Before, ms | After, ms | Change, ms | Function |\n|--:|--:|--:|---|\n"
                                         : COMPARE_NO_MOVE);
    for (const Move *move = comparison->moves.items; move < BASE_END(comparison->moves); move++)
        TEXT_PUT(out, comparison->measure ? "| %3 | %3 | %3 | %m |\n" : "| %0 | %0 | %0 | %m |\n",
                 move->time_us[0] / 1000, move->time_us[1] / 1000,
                 (move->time_us[1] - move->time_us[0]) / 1000, move->name);
    if (!comparison->note.length) return;
    text_byte(out, '\n');
    summary_write_marked(out, comparison->note, "%m", "`%s`");
    text_byte(out, '\n');
}

static void compare_write_json(Writer *out, const Comparison *comparison)
{
    out->json = 1;
    TEXT_PUT(out,
             "{\"schema_version\":%d,\"outcome\":%j,\"finding\":%j,\n\"measure\":%j,\"threshold_"
             "percent\":%2,\"pairs\":%0,",
             JSON_SCHEMA_VERSION, compare_words[comparison->outcome], comparison->finding,
             summary_measures[comparison->measure], 100 * comparison->threshold,
             comparison->pairs < 0 ? BASE_UNKNOWN : (f64)comparison->pairs);
    TEXT_PUT(out, "\"change_percent\":%2,\"change_low_percent\":%2,\"change_high_percent\":%2",
             profile_percent(comparison->change.value), profile_percent(comparison->change.low),
             profile_percent(comparison->change.high));
    for (i32 side = 0; side < 2; side++)
        TEXT_PUT(out, ",\n%j:{\"command\":%j,\"runs\":%d,\"mean_us\":%1}",
                 side ? "after" : "before", comparison->profiles[side]->whole->settings.command,
                 comparison->times[side].count,
                 stats_mean(comparison->times[side].us, comparison->times[side].count));
    text_put(out, ",\n\"functions\":[");
    for (const Move *move = comparison->moves.items; move < BASE_END(comparison->moves); move++)
        TEXT_PUT(out, "%r\n{\"name\":%j,\"before_us\":%1,\"after_us\":%1}",
                 move > comparison->moves.items ? "," : "", move->name, move->time_us[0],
                 move->time_us[1]);
    text_put(out, "]}\n");
    out->json = 0;
}

// >>image PE files: function ranges and symbol tables. Every byte of them is untrusted.

enum { IMAGE_MACHINE_X86 = 0x14c, IMAGE_MACHINE_X64 = 0x8664 };
enum { IMAGE_EXPORTS = 0, IMAGE_FUNCTIONS = 3, IMAGE_DEBUG = 6, IMAGE_MANAGED = 14 };
enum { IMAGE_SECTION_BYTES = 40, IMAGE_FUNCTION_BYTES = 12, IMAGE_SYMBOL_BYTES = 18 };

// A view of a file's bytes. `machine` is 0 if they are no PE file.
typedef struct {
    Span file, sections, directories, functions, symbols, strings;
    i64 machine, stamp, size, linker;
    u64 base; // where it would like to be loaded
} Image;

static i64 image_u32(Span span, i64 offset) { return (i64)base_read(span, offset, 4); }

static i64 image_u16(Span span, i64 offset) { return (i64)base_read(span, offset, 2); }

static Span image_string(Span span) { return base_cut(&span, 0); }

// The file's bytes from a relative address to the end of its section.
static Span image_at(const Image *image, i64 address)
{
    for (i64 at = 0; at < image->sections.length; at += IMAGE_SECTION_BYTES) {
        i64 within = address - image_u32(image->sections, at + 12);
        i64 file_bytes = image_u32(image->sections, at + 16),
            file_start = image_u32(image->sections, at + 20);
        if (within >= 0 && within < file_bytes)
            return base_slice(image->file, file_start + within, file_bytes - within);
    }
    return (Span){0};
}

static b32 image_is_code(const Image *image, i64 address)
{
    for (i64 at = 0; at < image->sections.length; at += IMAGE_SECTION_BYTES) {
        i64 within = address - image_u32(image->sections, at + 12);
        if (within >= 0 && within < image_u32(image->sections, at + 8))
            return (image_u32(image->sections, at + 36) & 0x20000000) != 0;
    }
    return 0;
}

static Span image_directory(const Image *image, i64 index)
{
    Span start = image_at(image, image_u32(image->directories, index * 8));
    return base_slice(start, 0, image_u32(image->directories, index * 8 + 4));
}

// The bytes of the section of this name. A long name is in the string table.
static Span image_section(const Image *image, const char *wanted)
{
    for (Span header = image->sections; header.length >= IMAGE_SECTION_BYTES;
         header = base_skip(header, IMAGE_SECTION_BYTES)) {
        Span name = image_string(base_slice(header, 0, 8));
        i64 at = 0;
        if (base_starts(name, "/") && text_parse(base_skip(name, 1), 10, &at))
            name = image_string(base_slice(image->strings, at, 32));
        if (base_is(name, wanted))
            return base_slice(image->file, image_u32(header, 20),
                              BASE_MIN(image_u32(header, 8), image_u32(header, 16)));
    }
    return (Span){0};
}

static Image image_parse(Span file)
{
    Image image = {.file = file};
    Span header = base_skip(file, image_u32(file, 0x3c));
    if (!base_starts(file, "MZ") || image_u32(header, 0) != 0x4550) return image;
    Span optional = base_slice(header, 24, image_u16(header, 20));
    i64 symbols_start = image_u32(header, 12),
        symbols_bytes = image_u32(header, 16) * IMAGE_SYMBOL_BYTES;
    image.machine = image_u16(header, 4);
    image.stamp = image_u32(header, 8);
    image.size = image_u32(optional, 56);
    image.linker = (i64)base_read(optional, 2, 1);
    image.base = base_read(optional, 24, 8);
    image.sections = base_slice(header, 24 + optional.length,
                                BASE_MIN(image_u16(header, 6), 256) * IMAGE_SECTION_BYTES);
    image.directories = base_skip(optional, image_u16(optional, 0) == 0x20b ? 112 : 96);
    if (image.machine == IMAGE_MACHINE_X64)
        image.functions = image_directory(&image, IMAGE_FUNCTIONS);
    if (symbols_start) image.symbols = base_slice(file, symbols_start, symbols_bytes);
    image.strings = base_skip(file, symbols_start + symbols_bytes);
    return image;
}

// The CodeView record: "RSDS", a 16-byte GUID, an age and the PDB's path.
static Span image_pdb_record(const Image *image)
{
    Span entries = image_directory(image, IMAGE_DEBUG);
    for (i64 at = 0; at < entries.length; at += 28) {
        Span record =
            base_slice(image->file, image_u32(entries, at + 24), image_u32(entries, at + 16));
        if (image_u32(entries, at + 12) == 2 && base_starts(record, "RSDS")) return record;
    }
    return (Span){0};
}

// The GUID of a PDB file, from its stream 1. Nothing unless the file is as long as it says.
static Span image_pdb_guid(Span file)
{
    i64 page = image_u32(file, 32);
    if (!base_starts(file, "Microsoft C/C++ MSF 7.00") || page < 512 || page > 1 << 20 ||
        page * image_u32(file, 40) > file.length)
        return (Span){0};
    // The directory holds the number of streams, their sizes, and then the pages of each.
    Span pages = base_slice(file, page * image_u32(file, 52), page);
    Span head = base_slice(file, page * image_u32(pages, 0), page);
    i64 first_bytes = image_u32(head, 4) == 0xffffffff ? 0 : image_u32(head, 4);
    i64 at = 4 + 4 * image_u32(head, 0) + 4 * ((first_bytes + page - 1) / page);
    i64 stream = image_u32(file, page * image_u32(pages, at / page * 4) + at % page);
    return stream ? base_slice(file, page * stream + 12, 16) : (Span){0};
}

// A .pdata entry or, with `unwind` 0, the gap between two, where only leaf functions can be.
typedef struct {
    i64 start, end, unwind;
} CodeRange;

static CodeRange image_read_range(const Image *image, Span entry)
{
    CodeRange range = {image_u32(entry, 0), image_u32(entry, 4), image_u32(entry, 8)};
    if (range.unwind & 1)
        range.unwind = image_u32(image_at(image, range.unwind - 1), 8); // indirect
    return range;
}

static CodeRange image_find_range(const Image *image, i64 address)
{
    CodeRange gap = {0, BASE_MAX(image->size, address + 1), 0};
    for (i64 low = 0, high = image->functions.length / IMAGE_FUNCTION_BYTES; low < high;) {
        i64 middle = (low + high) / 2;
        CodeRange range =
            image_read_range(image, base_skip(image->functions, middle * IMAGE_FUNCTION_BYTES));
        if (address < range.start) {
            high = middle;
            gap.end = range.start;
        } else if (address >= range.end) {
            low = middle + 1;
            gap.start = range.end;
        } else {
            return range;
        }
    }
    return gap;
}

// Moves to the entry that `range` continues, if it is a chained one.
static b32 image_follow_chain(const Image *image, CodeRange *range)
{
    Span info = image_at(image, range->unwind);
    if (!range->unwind || !(base_read(info, 0, 1) & 0x20)) return 0;
    *range = image_read_range(image, base_skip(info, 4 + ((i64)base_read(info, 2, 1) + 1) / 2 * 4));
    return 1;
}

// The range that holds the start of the function around `address`.
static CodeRange image_find_function(const Image *image, i64 address)
{
    CodeRange range = image_find_range(image, address);
    for (i32 links = 0; links < 32 && image_follow_chain(image, &range);) links++;
    return range;
}

typedef struct {
    i64 address;
    Span name;
} ImageSymbol;

typedef struct {
    BASE_LIST(ImageSymbol) list;
    i32 *order;   // highest address first
    b32 has_coff; // exports alone leave functions out, so the code after one may be another
} ImageSymbols;

static void image_list_coff(Arena *arena, const Image *image, ImageSymbols *symbols)
{
    for (Span entry = image->symbols; entry.length >= IMAGE_SYMBOL_BYTES;
         entry = base_skip(entry, IMAGE_SYMBOL_BYTES * (1 + (i64)base_read(entry, 17, 1)))) {
        Span section = base_skip(image->sections, (image_u16(entry, 12) - 1) * IMAGE_SECTION_BYTES);
        Span name = image_u32(entry, 0) ? base_slice(entry, 0, 8)
                                        : base_slice(image->strings, image_u32(entry, 4), 1024);
        name = image_string(name);
        // The linker marks where data starts and ends, by names with two underscores.
        b32 is_wanted = image_u32(section, 36) & 0x20000000
                            ? image_u16(entry, 14) == 0x20 || entry.bytes[16] == 2
                            : image_u32(section, 36) >> 31 && !base_starts(name, "__");
        if (!is_wanted || !name.length || name.bytes[0] == '.') continue;
        *BASE_PUSH(arena, symbols->list) =
            (ImageSymbol){image_u32(section, 12) + image_u32(entry, 8), base_clone(arena, name)};
        symbols->has_coff = 1;
    }
}

static void image_list_exports(Arena *arena, const Image *image, ImageSymbols *symbols)
{
    Span directory = image_directory(image, IMAGE_EXPORTS);
    Span addresses = image_at(image, image_u32(directory, 28)),
         names = image_at(image, image_u32(directory, 32));
    Span ordinals = image_at(image, image_u32(directory, 36));
    for (i64 i = 0; i < BASE_MIN(BASE_MIN(image_u32(directory, 24), names.length / 4), 65536);
         i++) {
        Span name = image_string(base_slice(image_at(image, image_u32(names, 4 * i)), 0, 1024));
        i64 address = image_u32(addresses, 4 * image_u16(ordinals, 2 * i));
        if (name.length && address)
            *BASE_PUSH(arena, symbols->list) = (ImageSymbol){address, base_clone(arena, name)};
    }
}

// Of several names for one address, the first export wins: NtClose before ZwClose.
static ImageSymbols image_list_symbols(Arena *arena, const Image *image)
{
    ImageSymbols symbols = {0};
    image_list_exports(arena, image, &symbols);
    image_list_coff(arena, image, &symbols);
    f64 *keys = BASE_NEW(arena, f64, symbols.list.count);
    for (i32 i = 0; i < symbols.list.count; i++) keys[i] = (f64)symbols.list.items[i].address;
    symbols.order = base_order(arena, keys, symbols.list.count);
    return symbols;
}

// The number of a system-call stub is loaded after "mov r10, rcx".
static b32 image_is_system_call(const Image *image, i64 start, i64 address)
{
    return address - start < 32 && image_u32(image_at(image, start), 0) == 0xb8d18b4c;
}

// Whether no function can end between `start` and `address`: no byte there could be a return, a
// jump or a trap. It refuses some code that does belong, and never accepts code that does not.
static b32 image_runs_straight(const Image *image, i64 start, i64 address)
{
    Span code = base_slice(image_at(image, start), 0, address - start);
    for (i64 i = 0; i < code.length; i++) {
        u8 c = code.bytes[i];
        b32 indirect_jump = c == 0xff && (base_read(code, i + 1, 1) & 0x38) == 0x20;
        b32 undefined = c == 0x0f && base_read(code, i + 1, 1) == 0x0b;
        if (c == 0xc3 || c == 0xc2 || c == 0xcc || c == 0xe9 || c == 0xeb || indirect_jump ||
            undefined)
            return 0;
    }
    return code.length == address - start;
}

// Whether a symbol at `start` names the code at `address`, and not merely something before it.
static b32 image_symbol_covers(const Image *image, i64 start, i64 address, b32 table_is_complete)
{
    CodeRange range = image_find_function(image, address);
    if (!image_is_code(image, address)) return start == address; // a variable's size is not known
    if (image_is_system_call(image, start, address)) return 1;
    if (range.unwind) return start == range.start;
    return start >= range.start &&
           (table_is_complete || image_runs_straight(image, start, address));
}

static const ImageSymbol *image_find_symbol(const Image *image, const ImageSymbols *symbols,
                                            i64 address)
{
    CodeRange range = image_find_function(image, address);
    i64 limit = range.unwind ? range.start : address;
    i32 low = 0;
    for (i32 high = symbols->list.count; low < high;) {
        i32 middle = (low + high) / 2;
        if (symbols->list.items[symbols->order[middle]].address > limit) low = middle + 1;
        else high = middle;
    }
    if (low == symbols->list.count) return 0;
    const ImageSymbol *symbol = &symbols->list.items[symbols->order[low]];
    return image_symbol_covers(image, symbol->address, address, symbols->has_coff) ? symbol : 0;
}

// >>code x64 instructions: their lengths, moving them, and loops that only spin.

enum { CODE_PLAIN, CODE_BRANCH, CODE_JUMP, CODE_CALL, CODE_LEAVE };

typedef struct {
    i32 length;     // 0 if it is not one that we know
    i32 opcode;     // with 0x100 added for each step into the 0f, 0f 38 and 0f 3a tables
    i32 flow;       // CODE_LEAVE: a return or an indirect jump
    i32 rip_field;  // where its displacement from rip is, or 0
    i64 distance;   // of a branch, jump or direct call, from the next instruction
    i32 operand;    // the register, or the part of the opcode, that its ModRM byte gives
    u32 addressing; // the registers that form its memory address
    b32 repeat;
} Instruction;

// For each opcode: no more bytes (.), ModRM (m), an immediate of 1 (1), 2 (2) or 2 to 4 bytes (z),
// ModRM with one of 1 (b) or 2 to 4 (w), a register's full width (v), or not known (-).
// clang-format off
static const char code_shapes[] =
    "mmmm1z--mmmm1z--" "mmmm1z--mmmm1z--" "mmmm1z--mmmm1z--" "mmmm1z--mmmm1z--"
    "----------------" "................" "---m----zw1b----" "1111111111111111"
    "bw-bmmmmmmmmmmmm" "..........-....." "----....1z......" "11111111vvvvvvvv"
    "bb2.--bw-.--.---" "mmmm----mmmmmmmm" "--------zz-1----" "-----.mm......mm"
    "-m---.-----.-m--" "mmmmmmmmmmmmmmmm" "--------mmmmmmmm" "-.--------------"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "bbbbmmm.----mmmm"
    "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "--.mbm-----mbmmm" "mm-m--mmm-bmmmmm"
    "mmbmbbbm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmm-";
// clang-format on

static i64 code_signed(Span code, i64 offset, i32 size)
{
    u64 sign = size ? 1ULL << (8 * size - 1) : 0;
    return (i64)((base_read(code, offset, size) ^ sign) - sign);
}

// Reads the ModRM byte at `at` and what follows from it. Returns where that ends.
static i32 code_read_operands(Span code, i32 at, u64 rex, Instruction *result)
{
    u64 modrm = base_read(code, at++, 1), mode = modrm >> 6, base = modrm & 7;
    result->operand = (i32)((modrm >> 3 & 7) | (rex & 4) << 1);
    if (mode == 3) return at;
    if (!mode && base == 5) {
        result->rip_field = at;
        return at + 4;
    }
    if (base == 4) {
        u64 sib = base_read(code, at++, 1), index = (sib >> 3 & 7) | (rex & 2) << 2;
        base = sib & 7;
        if (index != 4) result->addressing = 1U << index;
        if (!mode && base == 5) return at + 4;
    }
    result->addressing |= 1U << (base | (rex & 1) << 3);
    return at + (mode == 1 ? 1 : mode == 2 ? 4 : 0);
}

static i32 code_flow(i32 opcode, i32 operand)
{
    if ((opcode & 0x3f0) == 0x70 || (opcode & 0x3f0) == 0x180) return CODE_BRANCH;
    if (opcode == 0xe9 || opcode == 0xeb) return CODE_JUMP;
    if (opcode == 0xe8 || (opcode == 0xff && (operand & 6) == 2)) return CODE_CALL;
    b32 leaves = opcode == 0xc2 || opcode == 0xc3 || opcode == 0xcc || opcode == 0x10b ||
                 (opcode == 0xff && (operand & 6) == 4);
    return leaves ? CODE_LEAVE : CODE_PLAIN;
}

static Instruction code_decode(Span code)
{
    Instruction result = {0};
    i32 at = 0, table = 0, wide = 4;
    u64 byte = base_read(code, 0, 1), rex = 0;
    for (; at < 14 && (byte == 0x66 || byte == 0xf0 || byte == 0xf2 || byte == 0xf3 ||
                       byte == 0x2e || byte == 0x3e || byte == 0x64 || byte == 0x65);
         byte = base_read(code, ++at, 1)) {
        if (byte == 0x66) wide = 2;
        result.repeat |= byte == 0xf3;
    }
    if ((byte & 0xf0) == 0x40) rex = base_read(code, at++, 1);
    byte = base_read(code, at, 1);
    if (byte == 0xc4 || byte == 0xc5) { // VEX
        table = byte == 0xc5 ? 1 : (i32)base_read(code, at + 1, 1) & 3;
        at += byte == 0xc5 ? 2 : 3;
    } else if (byte == 0x0f) {
        byte = base_read(code, ++at, 1);
        table = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
        at += table > 1;
    }
    if (rex & 8) wide = 4;
    result.opcode = table << 8 | (i32)base_read(code, at++, 1);
    i32 shape = table == 2 ? 'm' : table == 3 ? 'b' : code_shapes[result.opcode];
    if (shape == 'm' || shape == 'b' || shape == 'w')
        at = code_read_operands(code, at, rex, &result);
    if ((result.opcode == 0xf6 || result.opcode == 0xf7) && (result.operand & 7) < 2)
        shape = result.opcode == 0xf6 ? 'b' : 'w';
    i32 size = shape == '1' || shape == 'b'   ? 1
               : shape == '2'                 ? 2
               : shape == 'v' && rex & 8      ? 8
               : shape == 'm' || shape == '.' ? 0
                                              : wide;
    result.flow = code_flow(result.opcode, result.operand);
    if (result.flow == CODE_BRANCH || result.flow == CODE_JUMP || result.opcode == 0xe8)
        result.distance = code_signed(code, at, size);
    result.length = shape == '-' || at + size > code.length ? 0 : at + size;
    return result;
}

// Whether the instruction can only look at memory, or try to take a lock in it.
static b32 code_only_looks(const Instruction *instruction, u32 *loaded)
{
    i32 opcode = instruction->opcode, part = instruction->operand & 7;
    b32 loads = opcode == 0x8a || opcode == 0x8b || opcode == 0x63 || opcode == 0x1b6 ||
                opcode == 0x1b7 || opcode == 0x86 || opcode == 0x87;
    if (loads) *loaded |= 1U << instruction->operand;
    return loads || instruction->flow == CODE_BRANCH || instruction->flow == CODE_JUMP ||
           opcode == 0x90 || opcode == 0x11f || (opcode >= 0x38 && opcode <= 0x3d) ||
           opcode == 0x84 || opcode == 0x85 || opcode == 0xa8 || opcode == 0xa9 ||
           (opcode >= 0xb0 && opcode <= 0xbf) || (opcode >= 0x80 && opcode <= 0x83 && part == 7) ||
           ((opcode == 0xf6 || opcode == 0xf7) && !part);
}

#define CODE_SPIN_BYTES 64 // a loop that only waits is no longer than this

// Whether the code at `address` is in a short loop that has a `pause`, or that changes nothing and
// so can be ended only by another thread. A loop that follows pointers is work.
static b32 code_is_spin(const Image *image, i64 address)
{
    Instruction last = {0};
    i64 end = address;
    do {
        last = code_decode(image_at(image, end));
        end += last.length;
        if (!last.length || last.flow == CODE_LEAVE || end - address > CODE_SPIN_BYTES) return 0;
        if (last.flow == CODE_JUMP && end + last.distance > address) return 0;
    } while (last.flow == CODE_PLAIN || last.flow == CODE_CALL || end + last.distance > address);
    u32 loaded = 0, addressing = 0;
    b32 only_looks = 1;
    for (i64 at = end + last.distance; at < end && last.distance >= -CODE_SPIN_BYTES;) {
        Instruction instruction = code_decode(image_at(image, at));
        if (!instruction.length) return 0;
        if (instruction.opcode == 0x90 && instruction.repeat) return 1;
        only_looks &= code_only_looks(&instruction, &loaded);
        if (instruction.opcode != 0x11f) addressing |= instruction.addressing;
        at += instruction.length;
    }
    return last.distance >= -CODE_SPIN_BYTES && only_looks && !(loaded & addressing);
}

#define CODE_JUMP_BYTES 5

// The length of a function that calls nothing: up to a return or jump that no branch goes past.
static i64 code_leaf_length(Span code)
{
    for (i64 at = 0, reach = 0;;) {
        Instruction instruction = code_decode(base_skip(code, at));
        if (!instruction.length) return at + 1;
        at += instruction.length;
        if (instruction.flow == CODE_BRANCH) reach = BASE_MAX(reach, at + instruction.distance);
        if ((instruction.flow == CODE_LEAVE || instruction.flow == CODE_JUMP) && at > reach)
            return at;
    }
}

static void code_put(Writer *out, u64 value, i32 size)
{
    for (i32 i = 0; i < size; i++) text_byte(out, (u8)(value >> 8 * i));
}

// Ends an instruction with the distance to `target`. `out` will stand at `origin`.
static void code_put_distance(Writer *out, u64 origin, u64 target)
{
    code_put(out, target - (origin + (u64)out->length + 4), 4);
}

// Copies the instructions that a jump at the start of `function` would cover, so that they work
// from `origin` and go on in the function, which is at `address`. Returns how many bytes it moved,
// or 0 with `why`. A call is not moved, since nothing could unwind from its return address.
static i32 code_move_start(Writer *out, u64 origin, Span function, u64 address, const char **why)
{
    i32 moved = 0;
    for (b32 ended = 0; moved < CODE_JUMP_BYTES;) {
        Instruction instruction = code_decode(base_skip(function, moved));
        *why = ended || moved == function.length ? "is too short to redirect"
               : !instruction.length ? "starts with an instruction that causext cannot move"
               : instruction.flow == CODE_CALL ? "starts with a call, which cannot be moved"
                                               : 0;
        if (*why) return 0;
        Span bytes = base_slice(function, moved, instruction.length);
        moved += instruction.length;
        ended = instruction.flow == CODE_JUMP || instruction.flow == CODE_LEAVE;
        if (instruction.flow == CODE_BRANCH || instruction.flow == CODE_JUMP) {
            if (instruction.flow == CODE_JUMP) text_byte(out, 0xe9);
            else code_put(out, 0x800f | (u64)(instruction.opcode & 15) << 8, 2);
            code_put_distance(out, origin, address + (u64)(moved + instruction.distance));
        } else if (instruction.rip_field) {
            u64 shift = address + (u64)moved - (origin + (u64)(out->length + bytes.length));
            text_write(out, base_slice(bytes, 0, instruction.rip_field));
            code_put(out, base_read(bytes, instruction.rip_field, 4) + shift, 4);
            text_write(out, base_skip(bytes, instruction.rip_field + 4));
        } else {
            text_write(out, bytes);
        }
    }
    text_byte(out, 0xe9);
    code_put_distance(out, origin, address + (u64)moved);
    for (i64 at = 0; at < function.length;) {
        Instruction instruction = code_decode(base_skip(function, at));
        at += instruction.length ? instruction.length : function.length;
        i64 target = at + instruction.distance;
        if (instruction.distance && instruction.flow != CODE_CALL && target >= 0 && target < moved)
            *why = "jumps back into its first instructions";
    }
    return *why ? 0 : moved;
}

// >>unwind Registers and a copy of the stack to callers, by the x64 unwind tables.

enum { UNWIND_RSP = 4, UNWIND_RBP };

typedef struct {
    u64 registers[16]; // in the processor's order: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 ...
    u64 rip;
    Span stack;
    u64 stack_start; // the address that `stack` was copied from
    b32 failed;      // a read fell outside the copy
} Unwinder;

static u64 unwind_load(Unwinder *state, u64 address)
{
    u64 offset = address - state->stack_start;
    if (state->stack.length < 8 || offset > (u64)state->stack.length - 8) state->failed = 1;
    return state->failed ? 0 : base_read(state->stack, (i64)offset, 8);
}

static u64 unwind_pop(Unwinder *state)
{
    state->registers[UNWIND_RSP] += 8;
    return unwind_load(state, state->registers[UNWIND_RSP] - 8);
}

// If the code at `address` is the rest of an epilog, carries it out up to its return.
static b32 unwind_epilog(Unwinder *state, const Image *image, i64 address, u64 frame_register)
{
    Unwinder after = *state;
    Span code = base_slice(image_at(image, address), 0, 64);
    u64 start = base_read(code, 0, 3), mode = start >> 16;
    i64 at = 0;
    if (start == 0xc48348 || start == 0xc48148) { // add rsp, constant
        i32 size = start == 0xc48348 ? 1 : 4;
        after.registers[UNWIND_RSP] += (u64)code_signed(code, 3, size);
        at = 3 + size;
    } else if (frame_register && (start & 0xffff) == (0x8d48 | frame_register >> 3) &&
               (mode & 0x3f) == (0x20 | (frame_register & 7)) &&
               (mode >> 6 == 1 || mode >> 6 == 2)) {
        i32 size = mode >> 6 == 1 ? 1 : 4; // lea rsp, [frame register + constant]
        at = 3 + ((frame_register & 7) == 4);
        after.registers[UNWIND_RSP] =
            after.registers[frame_register] + (u64)code_signed(code, at, size);
        at += size;
    }
    u64 prefix = 0, operation = 0;
    for (;; at++) {
        prefix = (base_read(code, at, 1) & 0xf0) == 0x40 ? code.bytes[at++] : 0;
        operation = base_read(code, at, 1);
        if ((operation & 0xf8) != 0x58) break;
        u64 value = unwind_pop(&after);
        after.registers[(operation & 7) | (prefix & 1) << 3] = value;
    }
    u64 next = base_read(code, at + 1, 1);
    b32 leaves = operation == 0xc3 || operation == 0xc2 ||
                 ((operation == 0xf3 || operation == 0xf2) && next == 0xc3) ||
                 (operation == 0xff && (next == 0x25 || (prefix & 8 && (next & 0x38) == 0x20)));
    if (operation == 0xe9 || operation == 0xeb) { // a tail call, if it goes to another function
        i32 size = operation == 0xe9 ? 4 : 1;
        i64 target = address + at + 1 + size + code_signed(code, at + 1, size);
        CodeRange there = image_find_function(image, target);
        b32 split_off = there.unwind &&
                        (base_read(image_at(image, there.unwind), 1, 2) & 0xff) == 0 &&
                        base_read(image_at(image, there.unwind), 2, 1); // codes, but no prolog
        leaves = !there.unwind || (there.start == target && !split_off);
    }
    if (leaves) *state = after;
    return leaves;
}

enum {
    UNWIND_PUSH,
    UNWIND_ALLOCATE_LARGE,
    UNWIND_ALLOCATE_SMALL,
    UNWIND_SET_FRAME,
    UNWIND_SAVE,
    UNWIND_SAVE_FAR,
    UNWIND_MACHINE_FRAME = 10
};

// Undoes as much of one entry's prolog as has run. Returns whether that gave the caller's rip too.
static b32 unwind_prolog(Unwinder *state, Span info, i64 progress)
{
    static const u8 slots[16] = {1, 2, 1, 1, 2, 3, 2, 3, 2, 3, 1};
    u64 *registers = state->registers, frame = base_read(info, 3, 1);
    i64 end = 4 + 2 * (i64)base_read(info, 2, 1);
    // What saved registers are relative to. In a chained entry the frame register is already set.
    b32 framed = base_read(info, 0, 1) & 0x20 && frame & 15;
    u64 base = framed ? registers[frame & 15] - (frame & 0xf0) : registers[UNWIND_RSP];
    for (i32 undoing = 0; undoing < 2; undoing++) {
        for (i64 at = 4, size = 0; at < end; at += 2 * size) {
            u64 operation = base_read(info, at + 1, 1) & 15,
                detail = base_read(info, at + 1, 1) >> 4;
            size = slots[operation] + (operation == UNWIND_ALLOCATE_LARGE && detail);
            if (operation == 6)
                size = 1; // version 2 lists its epilogs; we find them by their bytes
            state->failed |= !size;
            if (state->failed) return 0;
            if ((i64)base_read(info, at, 1) > progress) continue;
            u64 operand = size == 3 ? base_read(info, at + 2, 4) : 8 * base_read(info, at + 2, 2);
            if (!undoing) {
                if (operation == UNWIND_SET_FRAME) base = registers[frame & 15] - (frame & 0xf0);
            } else if (operation == UNWIND_PUSH) {
                u64 value = unwind_pop(state);
                registers[detail] = value;
            } else if (operation == UNWIND_ALLOCATE_LARGE || operation == UNWIND_ALLOCATE_SMALL) {
                registers[UNWIND_RSP] +=
                    operation == UNWIND_ALLOCATE_LARGE ? operand : 8 * detail + 8;
            } else if (operation == UNWIND_SET_FRAME) {
                registers[UNWIND_RSP] = base;
            } else if (operation == UNWIND_SAVE || operation == UNWIND_SAVE_FAR) {
                registers[detail] = unwind_load(state, base + operand);
            } else if (operation == UNWIND_MACHINE_FRAME) {
                state->rip = unwind_load(state, registers[UNWIND_RSP] + 8 * detail);
                registers[UNWIND_RSP] = unwind_load(state, registers[UNWIND_RSP] + 8 * detail + 24);
                return 1;
            }
        }
    }
    return 0;
}

// Steps from the frame at `address` in `image` to its caller. Outside the top frame, `address`
// is the last byte of a call. Returns 0 where the walk must end.
static b32 unwind_step(Unwinder *state, const Image *image, i64 address, b32 is_top)
{
    u64 old_rsp = state->registers[UNWIND_RSP];
    CodeRange range = image_find_range(image, address);
    i64 progress = address + !is_top - range.start;
    Span info = image_at(image, range.unwind);
    b32 returned = 0, leaf = !range.unwind;
    if (leaf && !is_top) return 0;
    b32 in_body = is_top && !leaf && progress >= (i64)base_read(info, 1, 1);
    if (!leaf && !(in_body && unwind_epilog(state, image, address, base_read(info, 3, 1) & 15))) {
        for (i32 links = 0; !returned; links++, progress = 255) {
            info = image_at(image, range.unwind);
            u64 version = base_read(info, 0, 1) & 7;
            if (links == 32 || version < 1 || version > 2) return 0;
            returned = unwind_prolog(state, info, progress);
            if (!image_follow_chain(image, &range)) break;
        }
    }
    if (!returned) state->rip = unwind_pop(state);
    return !state->failed && state->rip && state->registers[UNWIND_RSP] > old_rsp;
}

// Steps by the chain of frame pointers, as in code that JavaScript engines generate.
static b32 unwind_by_frame_pointer(Unwinder *state)
{
    u64 frame = state->registers[UNWIND_RBP];
    if (frame < state->registers[UNWIND_RSP]) return 0;
    Unwinder caller = *state;
    caller.registers[UNWIND_RSP] = frame;
    caller.registers[UNWIND_RBP] = unwind_pop(&caller);
    caller.rip = unwind_pop(&caller);
    if (!caller.failed) *state = caller;
    return !caller.failed && caller.rip;
}

// Sleep and the timed waits keep their timeout, as a negative count of 100 ns that is a whole
// number of milliseconds, in Windows' own frames or in the 32 bytes that their caller lends them.
// Returns the first such value in microseconds, or 0.
static i64 unwind_find_timeout(Span frames, i64 system_bytes)
{
    for (i64 at = 0; at < BASE_MIN(frames.length, system_bytes + 32); at += 8) {
        u64 ticks = 0 - base_read(frames, at, 8);
        if (ticks && ticks < 864000000000 && ticks % 10000 == 0) return (i64)ticks / 10;
    }
    return 0;
}

// >>namer What every table of names offers, and a cursor for reading one.

typedef struct Namer Namer;

// A table of one module, or of one process's generated code. A module is mapped anew for each run,
// so `state` may hold offsets into it but no pointers.
struct Namer {
    // Fills `sources`, outermost first, and the function's range. Returns how many: 0 for no name.
    i32 (*name)(Namer *namer, const Image *image, Address *address, Source *sources);
    // Returns how many functions have the name, and gives the range of one. Null if none can be
    // hooked.
    i32 (*find)(Namer *namer, const Image *image, Span name, CodeRange *range);
    Arena *arena; // for the state, and for the names
    void *state;
    b32 damaged;
};

// Reading past the end gives zeros, and `failed` sticks.
typedef struct {
    Span bytes;
    i64 at;
    b32 failed;
} Cursor;

static Cursor namer_cursor(Span bytes, u64 at)
{
    return (Cursor){bytes, (i64)BASE_MIN(at, (u64)bytes.length), at > (u64)bytes.length};
}

static Span namer_take(Cursor *cursor, u64 size)
{
    cursor->failed |= size > (u64)(cursor->bytes.length - cursor->at);
    Span taken = cursor->failed ? (Span){0} : base_slice(cursor->bytes, cursor->at, (i64)size);
    cursor->at = cursor->failed ? cursor->bytes.length : cursor->at + (i64)size;
    return taken;
}

static u64 namer_byte(Cursor *cursor)
{
    if (cursor->at < cursor->bytes.length) return cursor->bytes.bytes[cursor->at++];
    cursor->failed = 1;
    return 0;
}

static u64 namer_number(Cursor *cursor, i32 size)
{
    return base_read(namer_take(cursor, (u64)size), 0, size);
}

// Seven bits a byte, lowest first.
static u64 namer_varint(Cursor *cursor, b32 is_signed)
{
    u64 value = 0, byte = 0;
    i32 shift = 0;
    do {
        byte = namer_byte(cursor);
        if (shift < 64) value |= (byte & 127) << shift;
        shift = BASE_MIN(shift + 7, 64);
    } while (byte & 128);
    return is_signed && byte & 64 && shift < 64 ? value | ~0ULL << shift : value;
}

static Span namer_string(Cursor *cursor)
{
    Span text = image_string(base_skip(cursor->bytes, cursor->at));
    namer_take(cursor, (u64)text.length + 1);
    return text;
}

// A range of code and whom it belongs to.
typedef struct {
    i64 start, end;
    i32 owner;
} Extent;

typedef BASE_LIST(Extent) Extents;

// By start; those with the same start keep their order.
static void namer_sort(Arena *arena, Extents *list)
{
    i64 mark = arena->used;
    f64 *keys = BASE_NEW(arena, f64, list->count);
    Extent *copy = BASE_NEW(arena, Extent, list->count);
    for (i32 i = 0; i < list->count; i++) keys[i] = -(f64)(copy[i] = list->items[i]).start;
    const i32 *order = base_order(arena, keys, list->count);
    for (i32 i = 0; i < list->count; i++) list->items[i] = copy[order[i]];
    arena->used = mark;
}

// How many of the sorted extents start at or before `address`.
static i32 namer_count_to(const Extents *list, i64 address)
{
    i32 low = 0;
    for (i32 high = list->count; low < high;) {
        i32 middle = (low + high) / 2;
        if (list->items[middle].start <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

static const Extent *namer_find_extent(const Extents *list, i64 address)
{
    i32 count = namer_count_to(list, address);
    return count && address < list->items[count - 1].end ? &list->items[count - 1] : 0;
}

// >>mangle Itanium C++ and Rust linker names to qualified paths, without argument types.

#define MANGLE_MOST_STEPS 10000 // back references could make a short name endless

typedef struct {
    Span text;
    i64 at, steps;
    i32 depth;
    Writer *out;
    b32 silent, failed;
    Span last; // the last component, which a constructor repeats
} Mangled;

static u8 mangle_peek(const Mangled *name, i64 ahead)
{
    return (u8)base_read(name->text, name->at + ahead, 1);
}

static u8 mangle_next(Mangled *name)
{
    name->failed |= name->at >= name->text.length || ++name->steps > MANGLE_MOST_STEPS;
    return name->failed ? 0 : name->text.bytes[name->at++];
}

static b32 mangle_accept(Mangled *name, u8 c)
{
    return !name->failed && mangle_peek(name, 0) == c && mangle_next(name);
}

static b32 mangle_is_digit(u8 c) { return c >= '0' && c <= '9'; }

static void mangle_put(Mangled *name, Span text)
{
    if (!name->silent) text_write(name->out, text);
    name->failed |= name->out->length > MANGLE_MOST_STEPS;
}

static void mangle_skip_to(Mangled *name, u8 end)
{
    while (!name->failed && mangle_next(name) != end) continue;
}

// A length and that many bytes. Rust's newer names may have a `_` between them.
static Span mangle_identifier(Mangled *name, b32 separated)
{
    i64 length = 0;
    name->failed |= !mangle_is_digit(mangle_peek(name, 0));
    if (!mangle_accept(name, '0'))
        while (!name->failed && mangle_is_digit(mangle_peek(name, 0)) && length < name->text.length)
            length = 10 * length + mangle_next(name) - '0';
    if (separated) mangle_accept(name, '_');
    Span text = base_slice(name->text, name->at, length);
    name->failed |= text.length != length;
    name->at += text.length;
    return text;
}

// Rust's older names spell punctuation with dollar signs and dots.
static void mangle_put_escaped(Mangled *name, Span text)
{
    static const char *const codes[] = {"LT", "GT", "RF", "BP", "LP", "RP", "C", "SP", 0};
    if (base_starts(text, "_$")) text = base_skip(text, 1);
    for (i64 at = 0; at < text.length; at++) {
        Span rest = base_skip(text, at + 1),
             code = text.bytes[at] == '$' ? base_cut(&rest, '$') : (Span){0};
        i64 c = text_choice(code, codes);
        if (c >= 0) c = (u8) "<>&*(),@"[c];
        else if (!base_starts(code, "u") || !text_parse(base_skip(code, 1), 16, &c) || c > 126 ||
                 c < 32)
            c = 0;
        u8 byte = (u8)c;
        b32 is_path = base_starts(base_skip(text, at), "..");
        mangle_put(name, c         ? (Span){&byte, 1}
                         : is_path ? base_span("::")
                                   : base_slice(text, at, 1));
        at += c ? code.length + 1 : is_path;
    }
}

// Skips types up to and including the `E` that closes them. An expression is beyond us.
static void mangle_skip_types(Mangled *name)
{
    for (i32 open = 1; open && !name->failed;) {
        if (mangle_is_digit(mangle_peek(name, 0))) {
            mangle_identifier(name, 0);
            continue;
        }
        u8 c = mangle_next(name), next = mangle_peek(name, 0);
        if (c == 'E') open--;
        else if (c == 'N' || c == 'I' || c == 'J' || c == 'F' || c == 'Z' ||
                 (c == 'U' && next == 'l'))
            open++;
        else if (c == 'X' || (c == 'D' && (next == 't' || next == 'T')) ||
                 (c == 'L' && (next < 'a' || next > 'z')))
            name->failed = 1;
        else if (c == 'L') mangle_skip_to(name, 'E');
        else if (c == 'D' || (c == 'S' && next >= 'a') || (c == 'C' && mangle_is_digit(next)))
            mangle_next(name);
        else if (c == 'S' || c == 'T' || c == 'A') mangle_skip_to(name, '_');
        if (c == 'E' && open && mangle_is_digit(next) && mangle_peek(name, 1) == '_')
            name->at += 2; // a lambda's number
    }
}

static void mangle_put_operator(Mangled *name)
{
    static const char operators[] =
        "nw new,na new[],dl delete,da "
        "delete[],ng-,ad&,de*,co~,pl+,mi-,ml*,dv/,rm%,an&,or|,eo^,aS=,pL+=,mI-=,mL*=,dV/=,"
        "aN&=,oR|=,eO^=,ls<<,rs>>,lS<<=,rS>>=,eq==,ne!=,lt<,gt>,le<=,ge>=,ss<=>,nt!,aa&&,oo||,pp++,"
        "mm--,pt->,cl(),ix[]";
    Span code = base_slice(name->text, name->at, 2);
    for (Span rest = base_span(operators); rest.length;) {
        Span entry = base_cut(&rest, ',');
        if (!base_equal(base_slice(entry, 0, 2), code)) continue;
        name->at += 2;
        mangle_put(name, base_span("operator"));
        mangle_put(name, base_skip(entry, 2));
        return;
    }
    name->failed = 1;
}

static void mangle_put_component(Mangled *name)
{
    static const char *const standard[] = {
        "St", "std",           "Sa", "std::allocator", "Sb", "std::basic_string",
        "Ss", "std::string",   "Si", "std::istream",   "So", "std::ostream",
        "Sd", "std::iostream", 0};
    mangle_accept(name, 'L');
    u8 c = mangle_peek(name, 0), next = mangle_peek(name, 1);
    i32 known = c == 'S' ? text_choice(base_slice(name->text, name->at, 2), standard) : -1;
    if (mangle_is_digit(c)) {
        name->last = mangle_identifier(name, 0);
        if (base_starts(name->last, "_GLOBAL__N"))
            mangle_put(name, base_span("(anonymous namespace)"));
        else mangle_put_escaped(name, name->last);
    } else if (known >= 0) {
        name->at += 2;
        name->last = base_skip(base_span(standard[known + 1]), 5);
        mangle_put(name, base_span(standard[known + 1]));
    } else if ((c == 'C' || c == 'D') && mangle_is_digit(next)) {
        name->at += 2;
        mangle_put(name, base_span(c == 'D' ? "~" : ""));
        mangle_put(name, name->last);
    } else if (c == 'U' && next == 'l') {
        name->at += 2;
        mangle_skip_types(name);
        mangle_skip_to(name, '_');
        mangle_put(name, base_span("{lambda}"));
    } else {
        mangle_put_operator(name);
    }
    while (mangle_accept(name, 'B')) mangle_identifier(name, 0);
    if (mangle_accept(name, 'I')) mangle_skip_types(name);
}

// A local name is that of its function, the function's types, `E`, and its own.
static void mangle_put_itanium(Mangled *name)
{
    i32 locals = 0;
    while (mangle_accept(name, 'Z')) locals++;
    for (; !name->failed; locals--) {
        b32 nested = mangle_accept(name, 'N'),
            in_std = !nested && base_starts(base_skip(name->text, name->at), "St");
        while (nested &&
               (mangle_accept(name, 'r') || mangle_accept(name, 'V') || mangle_accept(name, 'K') ||
                mangle_accept(name, 'R') || mangle_accept(name, 'O')))
            continue;
        mangle_put_component(name);
        while (!name->failed && (nested ? !mangle_accept(name, 'E') : in_std--)) {
            if (base_starts(base_skip(name->text, name->at), "17h") &&
                mangle_peek(name, 19) == 'E') { // Rust's hash
                name->at += 19;
                continue;
            }
            mangle_put(name, base_span("::"));
            mangle_put_component(name);
        }
        if (!locals) return;
        mangle_skip_types(name);
        mangle_put(name, base_span("::"));
    }
}

static i64 mangle_base_62(Mangled *name)
{
    i64 value = 0;
    if (mangle_accept(name, '_')) return 0;
    for (u8 c; (c = mangle_next(name)) && c != '_';) {
        b32 is_letter = (c | 32) >= 'a' && (c | 32) <= 'z';
        name->failed |= !is_letter && !mangle_is_digit(c);
        value = value % (1LL << 40) * 62 + (!is_letter ? c & 15 : (c & 31) + (c >= 'a' ? 9 : 35));
    }
    return value + 1;
}

// A path or a type of Rust's newer names. Generic arguments are read but not shown.
// NOLINTNEXTLINE(misc-no-recursion): the grammar nests, and `depth` bounds it
static void mangle_put_rust(Mangled *name)
{
    static const char *const basic[] = {"i8",   "bool",  "char",  "f64", "str", "f32", "",
                                        "u8",   "isize", "usize", "",    "i32", "u32", "i128",
                                        "u128", "_",     "",      "",    "i16", "u16", "()",
                                        "...",  "",      "i64",   "u64", "!"};
    u8 c = mangle_next(name);
    b32 silent = name->silent;
    name->failed |= ++name->depth > 64;
    if (name->failed) return;
    if (c >= 'a' && c <= 'z') {
        mangle_put(name, base_span(basic[c - 'a']));
    } else if (c == 'C' || c == 'N') {
        u8 space = c == 'N' ? mangle_next(name) : 0;
        if (c == 'N') mangle_put_rust(name);
        if (mangle_accept(name, 's')) mangle_base_62(name);
        Span own = mangle_identifier(name, 1);
        mangle_put(name, base_span(c == 'N' ? "::" : ""));
        mangle_put(name, own.length ? own : base_span(space == 'C' ? "{closure}" : "{shim}"));
    } else if (c == 'M' || c == 'X' || c == 'Y') { // where it is implemented, the type, the trait
        if (c != 'Y' && mangle_accept(name, 's')) mangle_base_62(name);
        for (i32 part = c == 'Y'; part < (c == 'M' ? 2 : 3); part++) {
            name->silent = silent || part != 1;
            mangle_put_rust(name);
        }
    } else if (c == 'I' || c == 'T') {
        if (c == 'I') mangle_put_rust(name);
        else mangle_put(name, base_span("(..)"));
        name->silent = 1;
        while (!name->failed && !mangle_accept(name, 'E')) mangle_put_rust(name);
    } else if (c == 'B') {
        i64 start = name->at - 1, target = 2 + mangle_base_62(name), after = name->at;
        name->failed |= target >= start;
        name->at = target;
        if (!silent) mangle_put_rust(name);
        name->at = after;
    } else if (c == 'L') {
        mangle_base_62(name);
    } else if (c == 'K' && mangle_peek(name, 0) != 'p' && mangle_peek(name, 0) != 'B') {
        mangle_skip_to(name, '_');
    } else if (c == 'K' || c == 'R' || c == 'Q' || c == 'P' || c == 'O' || c == 'S') {
        if (mangle_accept(name, 'L')) mangle_base_62(name);
        mangle_put(name, base_span(c == 'S' ? "[" : c == 'R' || c == 'Q' ? "&" : "*"));
        mangle_put_rust(name);
        mangle_put(name, base_span(c == 'S' ? "]" : ""));
    } else {
        name->failed = 1;
    }
    name->silent = silent;
    name->depth--;
}

// MSVC's plain names, as exports have them: the parts, innermost first, each ended by an @.
static void mangle_put_microsoft(Mangled *name)
{
    Span parts[16], rest = base_skip(name->text, 1);
    i32 count = 0;
    for (; !base_starts(rest, "@"); count++) {
        u64 first = base_read(rest, 0, 1); // a digit or ? starts a reference, template or operator
        name->failed = count == BASE_COUNT(parts) || first <= '?';
        if (name->failed) return;
        parts[count] = base_cut(&rest, '@');
    }
    while (count--) TEXT_PUT(name->out, count ? "%r::" : "%r", parts[count]);
}

// Rust's `<Type as Trait>::f` and `module::<impl Trait for Type>::f`, as `Type::f`.
static Span mangle_name_type(Arena *arena, Span path)
{
    i64 open = base_starts(path, "<") ? 0 : base_path_find(path, "<impl "), end = open, depth = 0;
    if (open < 0) return path;
    i64 start = open + (open ? 6 : 1), stop = 0;
    for (; end < path.length; end++) {
        Span rest = base_skip(path, end);
        depth += (rest.bytes[0] == '<') - (rest.bytes[0] == '>' && path.bytes[end - 1] != '-');
        if (!depth) break;
        if (depth == 1 && base_starts(rest, " for ")) start = end + 5;
        if (depth == 1 && base_starts(rest, " as ")) stop = end;
    }
    return depth ? path
                 : TEXT_MAKE(arena, "%r%r", base_slice(path, start, (stop ? stop : end) - start),
                             base_skip(path, end + 1));
}

// What cannot be read is returned as it is.
static Span mangle_undo(Arena *arena, Span text)
{
    Writer out = {.arena = arena};
    Mangled name = {.text = text, .at = 2, .out = &out};
    if (base_starts(text, "_Z")) mangle_put_itanium(&name);
    else if (base_starts(text, "_R")) mangle_put_rust(&name);
    else if (base_starts(text, "?")) mangle_put_microsoft(&name);
    return name.failed || !out.length ? text : text_written(&out);
}

// >>dwarf Names, lines and inlined functions from DWARF 2 to 5. A unit is read when an address
// first falls in it.

enum {
    DWARF_INFO,
    DWARF_ABBREV,
    DWARF_LINE,
    DWARF_STR,
    DWARF_LINE_STR,
    DWARF_STR_OFFSETS,
    DWARF_ADDR,
    DWARF_RANGES,
    DWARF_RNGLISTS,
    DWARF_SECTIONS
};
enum {
    TAG_CLASS = 2,
    TAG_ENUM = 4,
    TAG_STRUCT = 0x13,
    TAG_UNION = 0x17,
    TAG_INLINED = 0x1d,
    TAG_FUNCTION = 0x2e,
    TAG_NAMESPACE = 0x39
};
enum {
    FORM_ADDRESS = 1,
    FORM_STRING = 8,
    FORM_STRP = 0x0e,
    FORM_REF_ADDR = 0x10,
    FORM_LINE_STRP = 0x1f,
    FORM_IMPLICIT = 0x21,
    FORM_RNGLISTX = 0x23
};

// The attributes that we keep.
enum {
    AT_NAME,
    AT_LINKAGE,
    AT_ORIGIN,
    AT_LOW,
    AT_HIGH,
    AT_RANGES,
    AT_CALL_FILE,
    AT_CALL_LINE,
    AT_DECLARED,
    AT_LINES,
    AT_FOLDER,
    AT_STR_BASE,
    AT_ADDR_BASE,
    AT_RANGE_BASE,
    AT_COUNT
};

#define DWARF_MOST_DEPTH 256 // of entries within entries
#define DWARF_MOST_LINKS 32  // from an entry to the one that it is an instance of, or is inside

typedef struct {
    u64 form, value; // form 0: the entry lacks it. For a string in place, the value is its offset
} Attribute;

typedef struct {
    u64 tag; // 0 ends a list of children
    b32 has_children;
    Attribute at[AT_COUNT];
} DebugEntry;

// An entry that has code, or whose name qualifies those inside it.
typedef struct {
    i64 offset;
    i32 parent, tag;
    i32 first_inlined, end_inlined; // a function's, in its unit's `inlined`
    Span name;                      // qualified, once it has been needed
    i64 declared;                   // its line, from then on
} Scope;

typedef struct {
    i64 file, line;
} LineRow;

typedef struct {
    i64 start, first_entry, end, version;
    u64 abbreviations;
    DebugEntry root;
    Map codes; // an abbreviation's code to its offset
    b32 is_read;
    BASE_LIST(Scope) scopes;
    Extents functions, inlined, lines;
    BASE_LIST(LineRow) rows;
    BASE_LIST(Span) files;
} DebugUnit;

typedef struct {
    Namer *namer;
    u64 base;
    Span sections[DWARF_SECTIONS]; // good for one call
    BASE_LIST(DebugUnit) units;
    Extents ranges; // of the units
    i64 budget;     // ranges that may yet be listed: entries can share one long list
} Dwarf;

static u64 dwarf_read_form(Cursor *cursor, u64 form, i64 version)
{
    // A size, or: signed (s) or unsigned (u) varint, string (z), block with a length of 1 (b), 2
    // (c), 4 (d) or a varint (e), 16 bytes (x), unknown (-).
    static const char shapes[] = "-8-cd248zeb11s4u41248u-4e0uu44x480uu812341234";
    i32 shape = form < sizeof(shapes) - 1 ? shapes[form] : '-';
    if (form == FORM_REF_ADDR && version == 2) shape = '8';
    u64 start = (u64)cursor->at;
    if (shape >= '0' && shape <= '8') return namer_number(cursor, shape - '0');
    if (shape == 's' || shape == 'u') return namer_varint(cursor, shape == 's');
    if (shape == 'z') namer_string(cursor);
    else if (shape == '-') cursor->failed = 1;
    else
        namer_take(cursor, shape == 'x'   ? 16
                           : shape == 'e' ? namer_varint(cursor, 0)
                                          : namer_number(cursor, 1 << (shape - 'b')));
    return start;
}

static i32 dwarf_attribute_slot(u64 name)
{
    switch (name) {
    case 0x03: return AT_NAME;
    case 0x6e:
    case 0x2007: return AT_LINKAGE;
    case 0x31:
    case 0x47: return AT_ORIGIN;
    case 0x11: return AT_LOW;
    case 0x12: return AT_HIGH;
    case 0x55: return AT_RANGES;
    case 0x58: return AT_CALL_FILE;
    case 0x59: return AT_CALL_LINE;
    case 0x3b: return AT_DECLARED;
    case 0x10: return AT_LINES;
    case 0x1b: return AT_FOLDER;
    default: return name >= 0x72 && name <= 0x74 ? AT_STR_BASE + (i32)(name - 0x72) : -1;
    }
}

// The offset of an abbreviation, past its code, or -1. The table is read only as far as is needed.
static i32 dwarf_find_abbreviation(Dwarf *dwarf, DebugUnit *unit, u64 code)
{
    i32 found = base_find(&unit->codes, code);
    Cursor cursor = namer_cursor(dwarf->sections[DWARF_ABBREV], unit->abbreviations);
    for (u64 next = 0;
         found < 0 && (next = namer_varint(&cursor, 0)) != 0 && cursor.at < 1 << 30;) {
        base_lookup(dwarf->namer->arena, &unit->codes, next, (i32)cursor.at);
        if (next == code) found = (i32)cursor.at;
        namer_varint(&cursor, 0);
        namer_byte(&cursor);
        for (u64 name = 1, form = 0; name || form;) {
            name = namer_varint(&cursor, 0);
            form = namer_varint(&cursor, 0);
            if (form == FORM_IMPLICIT) namer_varint(&cursor, 1);
        }
        unit->abbreviations = (u64)cursor.at;
    }
    return found;
}

static void dwarf_read_entry(Dwarf *dwarf, DebugUnit *unit, Cursor *cursor, DebugEntry *entry)
{
    u64 code = namer_varint(cursor, 0);
    entry->tag = 0;
    entry->has_children = 0;
    for (i32 i = 0; i < AT_COUNT; i++) entry->at[i].form = 0;
    if (!code) return;
    Cursor shape = namer_cursor(dwarf->sections[DWARF_ABBREV],
                                (u64)dwarf_find_abbreviation(dwarf, unit, code));
    entry->tag = namer_varint(&shape, 0);
    entry->has_children = namer_byte(&shape) != 0;
    for (i32 count = 0; !cursor->failed; count++) {
        u64 name = namer_varint(&shape, 0), form = namer_varint(&shape, 0);
        cursor->failed |= shape.failed || count > DWARF_MOST_DEPTH;
        if (!name && !form) break;
        u64 value = form == FORM_IMPLICIT ? namer_varint(&shape, 1)
                                          : dwarf_read_form(cursor, form, unit->version);
        i32 slot = dwarf_attribute_slot(name);
        if (slot >= 0) entry->at[slot] = (Attribute){form, value};
    }
    dwarf->namer->damaged |= cursor->failed;
}

static u64 dwarf_value(Attribute attribute) { return attribute.form ? attribute.value : 0; }

// The number at `index` in a section's table, which starts at the root's attribute `base`.
static u64 dwarf_indexed(const Dwarf *dwarf, const DebugUnit *unit, i32 section, i32 base,
                         u64 index, i32 size)
{
    Cursor cursor = namer_cursor(dwarf->sections[section],
                                 dwarf_value(unit->root.at[base]) + index * (u64)size);
    return namer_number(&cursor, size);
}

// A string in place is in the section `home`.
static Span dwarf_string(const Dwarf *dwarf, const DebugUnit *unit, Attribute text, i32 home)
{
    if (!text.form) return (Span){0};
    b32 indexed = text.form != FORM_STRING && text.form != FORM_STRP && text.form != FORM_LINE_STRP;
    Cursor cursor = namer_cursor(
        dwarf->sections[text.form == FORM_STRING      ? home
                        : text.form == FORM_LINE_STRP ? DWARF_LINE_STR
                                                      : DWARF_STR],
        indexed ? dwarf_indexed(dwarf, unit, DWARF_STR_OFFSETS, AT_STR_BASE, text.value, 4)
                : text.value);
    return image_string(base_slice(cursor.bytes, cursor.at, 2000));
}

static b32 dwarf_is_address(u64 form)
{
    return form == FORM_ADDRESS || form == 0x1b || (form >= 0x29 && form <= 0x2c);
}

static u64 dwarf_address(const Dwarf *dwarf, const DebugUnit *unit, Attribute address)
{
    return address.form <= FORM_ADDRESS
               ? dwarf_value(address)
               : dwarf_indexed(dwarf, unit, DWARF_ADDR, AT_ADDR_BASE, address.value, 8);
}

// Code that the linker dropped is left at an address outside the module.
static void dwarf_add_extent(Dwarf *dwarf, Extents *list, u64 start, u64 end, i32 owner)
{
    if (start > dwarf->base && end > start && end - dwarf->base < 1ULL << 32)
        *BASE_PUSH(dwarf->namer->arena, *list) =
            (Extent){(i64)(start - dwarf->base), (i64)(end - dwarf->base), owner};
}

static void dwarf_add_range_list(Dwarf *dwarf, const DebugUnit *unit, Attribute ranges,
                                 Extents *list, i32 owner)
{
    u64 base = dwarf_address(dwarf, unit, unit->root.at[AT_LOW]), offset = ranges.value;
    if (ranges.form == FORM_RNGLISTX)
        offset = dwarf_value(unit->root.at[AT_RANGE_BASE]) +
                 dwarf_indexed(dwarf, unit, DWARF_RNGLISTS, AT_RANGE_BASE, offset, 4);
    for (Cursor cursor = namer_cursor(
             dwarf->sections[unit->version < 5 ? DWARF_RANGES : DWARF_RNGLISTS], offset);
         dwarf->budget-- > 0;) {
        // Version 5's kinds: 1 to 3 have indexed addresses, 4 offsets, 5 to 7 whole addresses.
        u64 kind = unit->version < 5 ? 6 : namer_byte(&cursor);
        if (!kind || kind > 7) return;
        u64 start = kind < 5 ? namer_varint(&cursor, 0) : namer_number(&cursor, 8);
        u64 end = kind == 1 || kind == 5 ? 0
                  : kind == 6            ? namer_number(&cursor, 8)
                                         : namer_varint(&cursor, 0);
        if (cursor.failed || (unit->version < 5 && !start && !end)) return;
        if (kind < 4) start = dwarf_indexed(dwarf, unit, DWARF_ADDR, AT_ADDR_BASE, start, 8);
        if (kind == 2) end = dwarf_indexed(dwarf, unit, DWARF_ADDR, AT_ADDR_BASE, end, 8);
        u64 shift = kind == 4 || unit->version < 5 ? base : 0;
        if (kind == 1 || kind == 5) base = start;
        else if (unit->version < 5 && start == ~0ULL) base = end;
        else
            dwarf_add_extent(dwarf, list, start + shift,
                             end + (kind == 3 || kind == 7 ? start : shift), owner);
    }
}

static void dwarf_add_ranges(Dwarf *dwarf, const DebugUnit *unit, const DebugEntry *entry,
                             Extents *list, i32 owner)
{
    Attribute high = entry->at[AT_HIGH];
    u64 low = dwarf_address(dwarf, unit, entry->at[AT_LOW]);
    if (entry->at[AT_RANGES].form)
        dwarf_add_range_list(dwarf, unit, entry->at[AT_RANGES], list, owner);
    else if (high.form)
        dwarf_add_extent(dwarf, list, low,
                         dwarf_is_address(high.form) ? dwarf_address(dwarf, unit, high)
                                                     : low + high.value,
                         owner);
}

static Cursor dwarf_cursor(const Dwarf *dwarf, const DebugUnit *unit, i64 offset)
{
    return namer_cursor(base_slice(dwarf->sections[DWARF_INFO], 0, unit->end), (u64)offset);
}

static void dwarf_list_units(Dwarf *dwarf)
{
    for (Cursor cursor = namer_cursor(dwarf->sections[DWARF_INFO], 0);
         cursor.at < cursor.bytes.length;) {
        DebugUnit unit = {.start = cursor.at};
        Cursor head = namer_cursor(namer_take(&cursor, namer_number(&cursor, 4)), 0);
        if (!head.bytes.length && !cursor.failed) continue; // padding
        unit.end = cursor.at;
        unit.version = (i64)namer_number(&head, 2);
        u64 kind = unit.version == 5 ? namer_byte(&head) : 1,
            address_bytes = unit.version == 5 ? namer_byte(&head) : 0;
        unit.abbreviations = namer_number(&head, 4);
        if (unit.version < 5) address_bytes = namer_byte(&head);
        dwarf->namer->damaged |=
            head.failed || unit.version < 2 || unit.version > 5 || address_bytes != 8;
        if (head.failed || unit.version < 2 || unit.version > 5 || address_bytes != 8 || kind != 1)
            continue;
        unit.first_entry = unit.start + 4 + head.at;
        Cursor entries = dwarf_cursor(dwarf, &unit, unit.first_entry);
        dwarf_read_entry(dwarf, &unit, &entries, &unit.root);
        dwarf_add_ranges(dwarf, &unit, &unit.root, &dwarf->ranges, dwarf->units.count);
        *BASE_PUSH(dwarf->namer->arena, dwarf->units) = unit;
    }
    namer_sort(dwarf->namer->arena, &dwarf->ranges);
}

static Span dwarf_join_path(Arena *arena, Span folder, Span name)
{
    b32 is_whole = base_fold((u8)base_read(name, 0, 1)) == '\\' || base_read(name, 1, 1) == ':';
    return is_whole || !folder.length ? base_clone(arena, name)
                                      : TEXT_MAKE(arena, "%r/%r", folder, name);
}

// Reads a line table's folders, or with `folders` its files, into the unit's `files`.
static void dwarf_read_paths(Dwarf *dwarf, DebugUnit *unit, Cursor *cursor, i64 version,
                             const Span *folders, i32 folder_count)
{
    Arena *arena = dwarf->namer->arena;
    Span home = dwarf_string(dwarf, unit, unit->root.at[AT_FOLDER], DWARF_INFO);
    u64 kinds[8], forms[8], fields = version < 5 ? 0 : namer_byte(cursor);
    cursor->failed |= fields > BASE_COUNT(forms) || (version >= 5 && !fields);
    for (u64 i = 0; i < fields && !cursor->failed; i++) {
        kinds[i] = namer_varint(cursor, 0);
        forms[i] = namer_varint(cursor, 0);
    }
    if (version < 5) *BASE_PUSH(arena, unit->files) = base_clone(arena, home); // they count from 1
    for (u64 left = version < 5 ? ~0ULL : namer_varint(cursor, 0);
         left && !cursor->failed && dwarf->budget-- > 0; left--) {
        Span name = version < 5 ? base_slice(namer_string(cursor), 0, 2000) : (Span){0};
        u64 folder = 0;
        if (version < 5 && !name.length) return;
        for (i32 i = 0; i < 3 && version < 5 && folders; i++)
            folder |= namer_varint(cursor, 0) * !i;
        for (u64 i = 0; i < fields; i++) {
            u64 value = dwarf_read_form(cursor, forms[i], version);
            if (kinds[i] == 1)
                name = dwarf_string(dwarf, unit, (Attribute){forms[i], value}, DWARF_LINE);
            if (kinds[i] == 2) folder = value;
        }
        Span path =
            dwarf_join_path(arena, folder < (u64)folder_count ? folders[folder] : home, name);
        *BASE_PUSH(arena, unit->files) = path;
    }
}

typedef struct {
    u64 address, file, line;
    u64 last_address; // of the row before, or 0 at the start of a sequence
    LineRow last;
} LineState;

// A row ends the extent of the one before it.
static void dwarf_put_row(Dwarf *dwarf, DebugUnit *unit, LineState *state)
{
    i32 before = unit->lines.count;
    dwarf_add_extent(dwarf, &unit->lines, state->last_address, state->address, unit->rows.count);
    if (unit->lines.count > before) *BASE_PUSH(dwarf->namer->arena, unit->rows) = state->last;
    state->last_address = state->address;
    state->last = (LineRow){(u32)state->file, (u32)state->line};
}

static void dwarf_run_lines(Dwarf *dwarf, DebugUnit *unit, Cursor *cursor, Span header)
{
    i64 line_base = code_signed(header, 0, 1);
    u64 range = base_read(header, 1, 1), first_special = base_read(header, 2, 1);
    cursor->failed |= !range;
    for (LineState state = {.file = 1, .line = 1};
         cursor->at < cursor->bytes.length && !cursor->failed;) {
        u64 code = namer_byte(cursor);
        Cursor extended =
            code ? (Cursor){0} : namer_cursor(namer_take(cursor, namer_varint(cursor, 0)), 0);
        u64 extension = code ? 0 : namer_byte(&extended);
        b32 is_special = code && code >= first_special;
        if (is_special) {
            state.address += (code - first_special) / range;
            state.line += (u64)line_base + (code - first_special) % range;
        } else if (extension == 2) {
            state.address = namer_number(&extended, 8);
        } else if (code == 2 || code == 8 || code == 9) {
            state.address += code == 2   ? namer_varint(cursor, 0)
                             : code == 9 ? namer_number(cursor, 2)
                                         : (255 - first_special) / range;
        } else if (code == 3) {
            state.line += namer_varint(cursor, 1);
        } else if (code == 4) {
            state.file = namer_varint(cursor, 0);
        } else {
            for (u64 left = code ? base_read(header, 2 + (i64)code, 1) : 0; left; left--)
                namer_varint(cursor, 0);
        }
        if (is_special || code == 1 || extension == 1) dwarf_put_row(dwarf, unit, &state);
        if (extension == 1) state = (LineState){.file = 1, .line = 1};
    }
}

static void dwarf_read_lines(Dwarf *dwarf, DebugUnit *unit)
{
    Cursor cursor = namer_cursor(dwarf->sections[DWARF_LINE], unit->root.at[AT_LINES].value);
    u64 length = namer_number(&cursor, 4);
    cursor.bytes.length = BASE_MIN(cursor.bytes.length, cursor.at + (i64)length);
    i64 version = (i64)namer_number(&cursor, 2);
    namer_take(&cursor, version >= 5 ? 2 : 0);
    u64 program = namer_number(&cursor, 4);
    program += (u64)cursor.at;
    namer_take(&cursor, version >= 4 ? 3 : 2);
    Span header = base_skip(cursor.bytes, cursor.at);
    namer_take(&cursor, 2 + base_read(header, 2, 1));
    dwarf->budget -= (i64)length / 16; // units may share one table
    dwarf_read_paths(dwarf, unit, &cursor, version, 0, 0);
    i32 folder_count = unit->files.count;
    const Span *folders = folder_count ? unit->files.items : &header;
    unit->files.count = unit->files.capacity = 0;
    unit->files.items = 0;
    dwarf_read_paths(dwarf, unit, &cursor, version, folders, folder_count);
    dwarf->namer->damaged |= cursor.failed;
    cursor = namer_cursor(cursor.bytes, program);
    if (dwarf->budget > 0) dwarf_run_lines(dwarf, unit, &cursor, header);
    dwarf->namer->damaged |= cursor.failed;
    namer_sort(dwarf->namer->arena, &unit->lines);
}

static void dwarf_read_unit(Dwarf *dwarf, DebugUnit *unit)
{
    i32 around[DWARF_MOST_DEPTH] = {-1}, depth = 0; // the scope that holds each depth's entries
    DebugEntry entry;
    if (unit->is_read) return;
    unit->is_read = 1;
    for (Cursor cursor = dwarf_cursor(dwarf, unit, unit->first_entry);
         cursor.at < unit->end && !cursor.failed && depth >= 0;) {
        i64 offset = cursor.at;
        i32 scope = around[depth];
        dwarf_read_entry(dwarf, unit, &cursor, &entry);
        u64 tag = entry.tag;
        if (tag == TAG_FUNCTION || tag == TAG_INLINED ||
            (entry.has_children && (tag == TAG_NAMESPACE || tag == TAG_CLASS || tag == TAG_STRUCT ||
                                    tag == TAG_UNION || tag == TAG_ENUM))) {
            *BASE_PUSH(dwarf->namer->arena, unit->scopes) =
                (Scope){offset, scope, (i32)tag, unit->inlined.count, unit->inlined.count, {0}, 0};
            scope = unit->scopes.count - 1;
            dwarf_add_ranges(dwarf, unit, &entry,
                             tag == TAG_INLINED ? &unit->inlined : &unit->functions, scope);
        }
        if (!tag && around[depth] >= 0)
            unit->scopes.items[around[depth]].end_inlined = unit->inlined.count;
        depth += tag ? entry.has_children : -1;
        if (depth == DWARF_MOST_DEPTH) break;
        if (entry.has_children) around[depth] = scope;
    }
    namer_sort(dwarf->namer->arena, &unit->functions);
    if (unit->root.at[AT_LINES].form) dwarf_read_lines(dwarf, unit);
}

// The scope whose entry is at `offset`, and its unit, or null.
static Scope *dwarf_find_scope(Dwarf *dwarf, u64 offset, DebugUnit **unit)
{
    i32 low = 0;
    for (i32 high = dwarf->units.count; low + 1 < high;) {
        i32 middle = (low + high) / 2;
        if ((u64)dwarf->units.items[middle].start <= offset) low = middle;
        else high = middle;
    }
    *unit = &dwarf->units.items[low];
    dwarf_read_unit(dwarf, *unit);
    low = 0;
    for (i32 high = (*unit)->scopes.count; low < high;) {
        i32 middle = (low + high) / 2;
        Scope *scope = &(*unit)->scopes.items[middle];
        if ((u64)scope->offset == offset) return scope;
        if ((u64)scope->offset < offset) low = middle + 1;
        else high = middle;
    }
    return 0;
}

// Rust numbers the blocks that implement a type, and only a linker name has the type. Returns that,
// for a function that is `depth` names inside such a block, or nothing.
static Span dwarf_name_impl(Arena *arena, Span linkage, i32 depth)
{
    Span path = mangle_name_type(arena, mangle_undo(arena, linkage));
    for (; depth && path.length; path.length--)
        depth -= base_starts(base_skip(path, path.length - 1), "::");
    return path;
}

// Follows each scope to its declaration, and that to the scopes around it.
static Span dwarf_qualified_name(Dwarf *dwarf, DebugUnit *unit, Scope *own)
{
    Span parts[DWARF_MOST_LINKS], name = {0}, linkage = {0};
    i32 count = 0;
    DebugEntry entry;
    Arena *arena = dwarf->namer->arena;
    if (own->name.length) return own->name;
    Scope *scope = own;
    for (i32 links = 0; scope && links < DWARF_MOST_LINKS; links++) {
        Cursor cursor = dwarf_cursor(dwarf, unit, scope->offset);
        dwarf_read_entry(dwarf, unit, &cursor, &entry);
        if (!name.length) name = dwarf_string(dwarf, unit, entry.at[AT_NAME], DWARF_INFO);
        if (!count && !linkage.length)
            linkage = dwarf_string(dwarf, unit, entry.at[AT_LINKAGE], DWARF_INFO);
        if (!count && !own->declared) own->declared = (u32)dwarf_value(entry.at[AT_DECLARED]);
        Attribute origin = entry.at[AT_ORIGIN];
        DebugUnit *other = unit;
        Scope *declared =
            origin.form
                ? dwarf_find_scope(
                      dwarf, origin.value + (origin.form == FORM_REF_ADDR ? 0 : (u64)unit->start),
                      &other)
                : 0;
        if (declared) {
            scope = declared;
            unit = other;
            continue;
        }
        if (!name.length && !count)
            return own->name = base_clone(arena, mangle_undo(arena, linkage));
        Span type =
            base_starts(name, "{impl#") ? dwarf_name_impl(arena, linkage, count) : (Span){0};
        if (type.length) {
            parts[count++] = type;
            break;
        }
        parts[count++] =
            name.length
                ? name
                : base_span(scope->tag == TAG_NAMESPACE ? "(anonymous namespace)" : "{lambda}");
        name = (Span){0};
        scope = scope->parent < 0 ? 0 : &unit->scopes.items[scope->parent];
    }
    Writer out = {.arena = arena};
    while (count--) TEXT_PUT(&out, count ? "%r::" : "%r", parts[count]);
    return own->name = text_written(&out);
}

static Dwarf *dwarf_enter(Namer *namer, const Image *image)
{
    static const char *const names[DWARF_SECTIONS] = {
        ".debug_info",        ".debug_abbrev", ".debug_line",   ".debug_str",     ".debug_line_str",
        ".debug_str_offsets", ".debug_addr",   ".debug_ranges", ".debug_rnglists"};
    Dwarf *dwarf = namer->state;
    dwarf->namer = namer;
    for (i32 i = 0; i < DWARF_SECTIONS; i++) dwarf->sections[i] = image_section(image, names[i]);
    return dwarf;
}

static void dwarf_place(const DebugUnit *unit, Source *source, u64 file, u64 line)
{
    if (file >= (u64)unit->files.count || !line) return;
    source->file = unit->files.items[file];
    source->line = (u32)line;
}

static Source dwarf_source(Dwarf *dwarf, DebugUnit *unit, Scope *scope)
{
    Span name = dwarf_qualified_name(dwarf, unit, scope);
    return (Source){.function = name, .declared = scope->declared};
}

static i32 dwarf_name(Namer *namer, const Image *image, Address *address, Source *sources)
{
    Dwarf *dwarf = dwarf_enter(namer, image);
    const Extent *extent = namer_find_extent(&dwarf->ranges, address->offset);
    if (!extent) return 0;
    DebugUnit *unit = &dwarf->units.items[extent->owner];
    dwarf_read_unit(dwarf, unit);
    extent = namer_find_extent(&unit->functions, address->offset);
    if (!extent) return 0;
    address->start = extent->start;
    address->end = extent->end;
    Scope *function = &unit->scopes.items[extent->owner];
    i32 count = 1, within = extent->owner;
    sources[0] = dwarf_source(dwarf, unit, function);
    for (i32 i = function->first_inlined; i < function->end_inlined && count <= LIMIT_INLINE_DEPTH;
         i++) {
        Extent inlined = unit->inlined.items[i];
        Scope *scope = &unit->scopes.items[inlined.owner];
        if (address->offset < inlined.start || address->offset >= inlined.end ||
            scope->parent != within)
            continue;
        DebugEntry entry;
        Cursor cursor = dwarf_cursor(dwarf, unit, scope->offset);
        dwarf_read_entry(dwarf, unit, &cursor, &entry);
        dwarf_place(unit, &sources[count - 1], dwarf_value(entry.at[AT_CALL_FILE]),
                    dwarf_value(entry.at[AT_CALL_LINE]));
        sources[count++] = dwarf_source(dwarf, unit, scope);
        within = inlined.owner;
    }
    extent = namer_find_extent(&unit->lines, address->offset);
    if (extent)
        dwarf_place(unit, &sources[count - 1], (u64)unit->rows.items[extent->owner].file,
                    (u64)unit->rows.items[extent->owner].line);
    return sources[0].function.length ? count : 0;
}

// A function's entry is in the longest of its ranges; the others are its cold parts.
static i32 dwarf_find(Namer *namer, const Image *image, Span name, CodeRange *range)
{
    Dwarf *dwarf = dwarf_enter(namer, image);
    const Scope *last = 0;
    i32 count = 0;
    for (DebugUnit *unit = dwarf->units.items; unit < BASE_END(dwarf->units); unit++) {
        dwarf_read_unit(dwarf, unit);
        for (const Extent *extent = unit->functions.items; extent < BASE_END(unit->functions);
             extent++) {
            Scope *scope = &unit->scopes.items[extent->owner];
            if (!base_equal(dwarf_qualified_name(dwarf, unit, scope), name) ||
                (count && extent->start == range->start))
                continue;
            count += scope != last;
            if (scope != last || extent->end - extent->start > range->end - range->start)
                *range = (CodeRange){extent->start, extent->end, 0};
            last = scope;
        }
    }
    return count;
}

static b32 dwarf_open(Namer *namer, const Image *image)
{
    if (!image_section(image, ".debug_info").length) return 0;
    namer->state = BASE_NEW(namer->arena, Dwarf, 1);
    namer->name = dwarf_name;
    namer->find = dwarf_find;
    Dwarf *dwarf = dwarf_enter(namer, image);
    dwarf->base = image->base;
    dwarf->budget = image->file.length;
    dwarf_list_units(dwarf);
    return 1;
}

// >>go Names, lines and callers from the function table of Go 1.18 and later, which survives
// stripping.

enum {
    GO_NAMES = 3,
    GO_UNITS,
    GO_FILES,
    GO_STEPS,
    GO_FUNCTIONS
}; // words of the header, after its first
enum {
    GO_NAME = 4,
    GO_STACK = 16,
    GO_FILE = 20,
    GO_LINE = 24,
    GO_UNIT = 32
}; // fields of a function

typedef struct {
    i64 table; // in the file
    i64 text, count, flags_at;
} GoTable;

static Span go_part(const Image *image, const GoTable *go, i32 word)
{
    Span table = base_skip(image->file, go->table);
    return base_skip(
        table,
        (i64)(base_read(table, 8 + 8 * word, 8) >> 32 ? ~0U : base_read(table, 8 + 8 * word, 4)));
}

static Span go_function(const Image *image, const GoTable *go, i64 index, CodeRange *range)
{
    Span list = go_part(image, go, GO_FUNCTIONS);
    *range = (CodeRange){go->text + image_u32(list, 8 * index),
                         go->text + image_u32(list, 8 * index + 8), 0};
    return base_skip(list, image_u32(list, 8 * index + 4));
}

static Span go_function_at(const Image *image, const GoTable *go, i64 address, CodeRange *range)
{
    for (i64 low = 0, high = go->count; low < high;) {
        i64 middle = (low + high) / 2;
        Span function = go_function(image, go, middle, range);
        if (address < range->start) high = middle;
        else if (address >= range->end) low = middle + 1;
        else return function;
    }
    return (Span){0};
}

// One of a function's tables from code to values, at `within` bytes of its start; -1 if it has
// none. A table is pairs of varints: a zigzag change of the value, and for how many bytes it holds.
static i64 go_value(const Image *image, const GoTable *go, Span function, i32 field, i64 within)
{
    Cursor cursor = namer_cursor(go_part(image, go, GO_STEPS), (u64)image_u32(function, field));
    for (i64 value = -1, end = 0; image_u32(function, field);) {
        u32 change = (u32)namer_varint(&cursor, 0);
        if (cursor.failed || (!change && end)) break;
        value += change & 1 ? -1 - (i64)(change / 2) : change / 2;
        end += (u32)namer_varint(&cursor, 0);
        if (within < end) return value;
    }
    return -1;
}

static Span go_string(const Image *image, const GoTable *go, i32 word, i64 offset)
{
    return image_string(base_slice(go_part(image, go, word), offset, 2000));
}

// Inlined code has its own file and line, under the name of the function that it is in.
static i32 go_name(Namer *namer, const Image *image, Address *address, Source *sources)
{
    const GoTable *go = namer->state;
    CodeRange range = {0};
    Span function = go_function_at(image, go, address->offset, &range);
    if (!function.length) return 0;
    i64 file = go_value(image, go, function, GO_FILE, address->offset - range.start);
    i64 line = go_value(image, go, function, GO_LINE, address->offset - range.start);
    address->start = range.start;
    address->end = range.end;
    sources[0] =
        (Source){.function = base_clone(
                     namer->arena, go_string(image, go, GO_NAMES, image_u32(function, GO_NAME)))};
    if (file >= 0 && line > 0 && line < 1 << 30) {
        i64 offset =
            image_u32(go_part(image, go, GO_UNITS), 4 * (image_u32(function, GO_UNIT) + file));
        sources[0].file = base_clone(namer->arena, go_string(image, go, GO_FILES, offset));
        sources[0].line = line;
    }
    namer->damaged |= !sources[0].function.length;
    return sources[0].function.length > 0;
}

static i32 go_find(Namer *namer, const Image *image, Span name, CodeRange *range)
{
    const GoTable *go = namer->state;
    i32 count = 0;
    for (i64 i = 0; i < go->count; i++) {
        CodeRange own = {0};
        if (!base_equal(
                go_string(image, go, GO_NAMES, image_u32(go_function(image, go, i, &own), GO_NAME)),
                name))
            continue;
        *range = own;
        count++;
    }
    return count;
}

enum { GO_ENDED, GO_STEPPED, GO_SWITCHED };

// Like unwind_step. A function that starts a stack (flag 1) or switches it (2) ends the walk, but
// two of the latter keep a frame pointer into the goroutine's stack: GO_SWITCHED says to follow
// that.
static i32 go_step(Unwinder *state, const Image *image, const GoTable *go, i64 address, b32 is_top)
{
    CodeRange range = {0};
    Span function = go_function_at(image, go, address, &range);
    if (!function.length)
        return unwind_step(state, image, address, is_top); // C code in the same module
    Span name = go_string(image, go, GO_NAMES, image_u32(function, GO_NAME));
    i64 frame = go_value(image, go, function, GO_STACK, address - range.start);
    if (frame > 0 && !is_top &&
        (base_is(name, "runtime.asmcgocall") || base_is(name, "runtime.systemstack")))
        return GO_SWITCHED;
    if (frame < 0 || base_read(function, go->flags_at, 1) & 3) return GO_ENDED;
    state->registers[UNWIND_RSP] += (u64)frame;
    if (frame) state->registers[UNWIND_RBP] = unwind_load(state, state->registers[UNWIND_RSP] - 8);
    state->rip = unwind_pop(state);
    return !state->failed && state->rip;
}

// The length of the stack check with which most functions start: a few instructions up to a
// comparison with [r14 + 16], and a branch. It runs again once the stack has grown, so a call is
// counted after it.
static i64 go_check_bytes(Span code)
{
    for (i64 at = 0, count = 0; count < 4; count++) {
        Instruction instruction = code_decode(base_skip(code, at));
        at += instruction.length;
        if (instruction.opcode != 0x3b || instruction.addressing != 1 << 14) continue;
        Instruction branch = code_decode(base_skip(code, at));
        return branch.flow == CODE_BRANCH ? at + branch.length : 0;
    }
    return 0;
}

static b32 go_made(const Image *image)
{
    return base_path_find(base_slice(image_section(image, ".text"), 0, 4096), "Go build ID") >= 0 ||
           image_section(image, ".symtab").length;
}

// The table has no symbol, so it is found by its header: a magic number, two zeros, and the sizes
// of an instruction and of a pointer.
static b32 go_open(Namer *namer, const Image *image)
{
    Span data = go_made(image) ? image_section(image, ".rdata") : (Span){0};
    for (i64 at = 0; at < data.length; at += 8) {
        if (data.bytes[at] < 0xf0 || (base_read(data, at, 8) | 1) != 0x08010000fffffff1) continue;
        GoTable go = {data.bytes + at - image->file.bytes, image_u32(image->sections, 12),
                      image_u32(data, at + 8), data.bytes[at] == 0xf0 ? 37 : 41};
        u64 text = base_read(data, at + 24, 8); // newer versions leave it out
        if (text > image->base && text - image->base < (u64)image->size)
            go.text = (i64)(text - image->base);
        if (!go.count || 8 * go.count > go_part(image, &go, GO_FUNCTIONS).length) continue;
        *(GoTable *)(namer->state = BASE_NEW(namer->arena, GoTable, 1)) = go;
        namer->name = go_name;
        namer->find = go_find;
        return 1;
    }
    return 0;
}

// >>jit The code that one process generated: what stood where, and from when.

typedef struct {
    Source source;
    i64 since_us;
} JitMethod;

// An address's offset is absolute here.
typedef struct {
    Extents extents;
    BASE_LIST(JitMethod) methods;
    i64 longest;
    i64 asked_us; // when the address that is to be named was seen, on the table's own clock
} Jit;

static void jit_add(Namer *namer, u64 start, u64 size, Source source, i64 since_us)
{
    Jit *jit = namer->state;
    if (start >> 47 || size >> 24 || !source.function.length) return;
    *BASE_PUSH(namer->arena, jit->extents) =
        (Extent){(i64)start, (i64)(start + size), jit->methods.count};
    *BASE_PUSH(namer->arena, jit->methods) = (JitMethod){source, since_us};
    jit->longest = BASE_MAX(jit->longest, (i64)size);
}

// The code that was put there last before the time asked or, failing that, first after it.
static i32 jit_name(Namer *namer, const Image *image, Address *address, Source *sources)
{
    const Jit *jit = namer->state;
    const JitMethod *best = 0;
    (void)image;
    for (i32 i = namer_count_to(&jit->extents, address->offset) - 1;
         i >= 0 && address->offset - jit->extents.items[i].start < jit->longest; i--) {
        const Extent *extent = &jit->extents.items[i];
        const JitMethod *method = &jit->methods.items[extent->owner];
        if (address->offset >= extent->end) continue;
        if (best && (best->since_us <= jit->asked_us
                         ? method->since_us > jit->asked_us || method->since_us <= best->since_us
                         : method->since_us >= best->since_us))
            continue;
        best = method;
        address->start = extent->start;
        address->end = extent->end;
        sources[0] = method->source;
    }
    return best != 0;
}

static Jit *jit_open(Namer *namer)
{
    namer->name = jit_name;
    return namer->state = BASE_NEW(namer->arena, Jit, 1);
}

static void jit_put_character(Writer *out, u32 c)
{
    i32 more = c < 0x80 ? 0 : c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    text_byte(out, (u8)(more ? 0xff80U >> more | c >> 6 * more : c));
    while (more--) text_byte(out, (u8)(0x80 | (c >> 6 * more & 63)));
}

// >>dotnet .NET's methods, from the events in a nettrace file of version 4 or 5.

// Methods that are compiled, and the entries of precompiled ones.
#define DOTNET_EVENTS "Microsoft-Windows-DotNETRuntime:0x2000000010:5"
enum { DOTNET_METHOD_LOADED = 143, DOTNET_ENTRY_FOUND = 159 };

// Appends a UTF-16 string that ends in a zero; with a null `out`, only skips it.
static void dotnet_read_string(Cursor *cursor, Writer *out)
{
    for (u32 c; (c = (u32)namer_number(cursor, 2)) != 0;) {
        if (c >> 10 == 0x36)
            c = 0x10000 + ((c & 1023) << 10 | ((u32)namer_number(cursor, 2) & 1023));
        if (out) jit_put_character(out, c);
    }
}

// A precompiled method has no size here, so it is listed by its first byte.
static void dotnet_read_method(Namer *namer, Span payload, i32 event, i64 time_us)
{
    Cursor cursor = namer_cursor(payload, event == DOTNET_METHOD_LOADED ? 36 : 8);
    Writer name = {.arena = namer->arena};
    dotnet_read_string(&cursor, &name);
    text_byte(&name, '.');
    dotnet_read_string(&cursor, &name);
    dotnet_read_string(&cursor, 0);
    u64 start =
        event == DOTNET_METHOD_LOADED ? base_read(payload, 16, 8) : namer_number(&cursor, 8);
    namer->damaged |= cursor.failed;
    if (!cursor.failed)
        jit_add(namer, start, event == DOTNET_METHOD_LOADED ? base_read(payload, 24, 4) : 1,
                (Source){.function = text_written(&name)}, time_us);
}

// An event's header has only the fields that differ from the event before. `kinds` takes the id of
// each kind of event to the runtime's number for it.
static void dotnet_read_block(Namer *namer, Span block, b32 is_metadata, Map *kinds, f64 tick_us)
{
    Cursor cursor = namer_cursor(block, (u64)image_u16(block, 0));
    cursor.failed |= !(image_u16(block, 2) & 1);
    for (u64 kind = 0, ticks = 0, size = 0; cursor.at < block.length && !cursor.failed;) {
        u64 flags = namer_byte(&cursor);
        if (flags & 1) kind = namer_varint(&cursor, 0);
        for (i32 left = (flags & 2 ? 3 : 0) + (flags & 4 ? 1 : 0) + (flags & 8 ? 1 : 0); left;
             left--)
            namer_varint(&cursor, 0);
        ticks += namer_varint(&cursor, 0);
        namer_take(&cursor, (flags & 16) + (flags & 32) / 2);
        if (flags & 128) size = namer_varint(&cursor, 0);
        Cursor payload = namer_cursor(namer_take(&cursor, size), 4);
        i32 event = is_metadata ? -1 : base_find(kinds, kind);
        if (event == DOTNET_METHOD_LOADED || event == DOTNET_ENTRY_FOUND)
            dotnet_read_method(namer, payload.bytes, event,
                               (i64)base_clamp((f64)(i64)ticks * tick_us, 0, 1e18));
        if (!is_metadata) continue;
        Writer provider = {.arena = namer->arena};
        dotnet_read_string(&payload, &provider);
        if (base_is(text_written(&provider), "Microsoft-Windows-DotNETRuntime"))
            base_lookup(namer->arena, kinds, base_read(payload.bytes, 0, 4),
                        (i32)namer_number(&payload, 2));
    }
    namer->damaged |= cursor.failed;
}

// Times are the performance counter's. A file that its process did not finish is good as far as it
// goes.
static void dotnet_open(Namer *namer, Span file)
{
    Jit *jit = jit_open(namer);
    Map kinds = {0};
    f64 tick_us = 0;
    namer->damaged = file.length && !(base_starts(file, "Nettrace") &&
                                      base_starts(base_skip(file, 12), "!FastSerialization.1"));
    for (Cursor cursor = namer_cursor(file, 32); !namer->damaged && namer_byte(&cursor) == 5;
         namer_byte(&cursor)) {
        namer_take(&cursor, 10); // the tags and versions of the object's type
        Span type = namer_take(&cursor, namer_number(&cursor, 4));
        namer_byte(&cursor);
        u64 size = base_is(type, "Trace") ? 48 : namer_number(&cursor, 4);
        if (!base_is(type, "Trace")) namer_take(&cursor, (u64)-cursor.at % 4);
        Span body = namer_take(&cursor, size);
        if (cursor.failed) break;
        if (base_is(type, "Trace")) tick_us = base_ratio(1e6, (f64)(i64)base_read(body, 24, 8));
        else if (base_is(type, "EventBlock") || base_is(type, "MetadataBlock"))
            dotnet_read_block(namer, body, type.bytes[0] == 'M', &kinds, tick_us);
    }
    namer_sort(namer->arena, &jit->extents);
}

// >>node JavaScript functions, from the log that `node --log-code` writes.

// The log escapes commas, backslashes and what is not ASCII. In a script's URL, `%` escapes bytes.
static Span node_unescape(Arena *arena, Span text, b32 is_url)
{
    Writer out = {.arena = arena};
    for (i64 at = 0, c = 0; at < text.length; at++) {
        u64 next = text.bytes[at] == '\\' ? base_read(text, at + 1, 1) : 0;
        i64 digits = next == 'x' ? 2 : next == 'u' ? 4 : 0;
        if (is_url && text.bytes[at] == '%' && text_parse(base_slice(text, at + 1, 2), 16, &c)) {
            text_byte(&out, (u8)c);
            at += 2;
        } else if (digits && text_parse(base_slice(text, at + 2, digits), 16, &c)) {
            jit_put_character(&out, (u32)c);
            at += 1 + digits;
        } else {
            text_byte(&out, text.bytes[at]);
            at += next == '\\';
        }
    }
    return text_written(&out);
}

// Removes a closing `:number` from `text`, and returns that, or 0.
static i64 node_cut_number(Span *text)
{
    i64 number = 0, length = column_parse_line(*text, &number);
    if (length) text->length = length;
    return length ? BASE_MIN(number, 1 << 30) : 0;
}

// A function is logged as its name, a space, and `script:line:column` of its start.
static Source node_parse_name(Arena *arena, Span kind, Span text)
{
    Span place = text;
    node_cut_number(&place);
    i64 line = node_cut_number(&place);
    if (!line)
        return (Source){.function = TEXT_MAKE(arena, "%r %r", kind, node_unescape(arena, text, 0))};
    i64 skipped = base_starts(place, "get ") || base_starts(place, "set ") ? 4 : 0;
    Span script = base_skip(place, skipped),
         name = base_slice(place, 0, skipped + base_cut(&script, ' ').length);
    b32 is_url = base_starts(script, "file:///");
    Source source = {node_unescape(arena, name, 0),
                     node_unescape(arena, base_skip(script, is_url ? 8 : 0), is_url), line, 0, 0};
    if (!name.length)
        source.function =
            TEXT_MAKE(arena, "(anonymous at %r:%d)", base_file_name(source.file), line);
    return source;
}

static u64 node_number(Span text)
{
    i64 value = 0;
    b32 is_hex = base_starts(text, "0x");
    return text_parse(base_skip(text, 2 * is_hex), is_hex ? 16 : 10, &value) ? (u64)value : 0;
}

// Times are since the log began. A move has none, and takes that of the line before.
static void node_open(Namer *namer, Span file)
{
    Jit *jit = jit_open(namer);
    Map starts = {0};
    namer->damaged = file.length && !base_starts(file, "v8-version");
    for (i64 time_us = 0; file.length;) {
        Span line = ledger_trim(base_cut(&file, '\n')), record = base_cut(&line, ','), fields[6];
        b32 moves = base_is(record, "code-move");
        if (!moves && !base_is(record, "code-creation")) continue;
        for (i32 i = 0; i < BASE_COUNT(fields); i++) fields[i] = base_cut(&line, ',');
        i32 count = jit->methods.count,
            moved = moves ? base_find(&starts, node_number(fields[0])) : -1;
        u64 start = node_number(fields[moves ? 1 : 3]);
        if (!moves) time_us = (i64)node_number(fields[2]);
        if (!moves)
            jit_add(namer, start, node_number(fields[4]),
                    node_parse_name(namer->arena, fields[0], fields[5]), time_us);
        if (moved >= 0)
            jit_add(namer, start,
                    (u64)(jit->extents.items[moved].end - jit->extents.items[moved].start),
                    jit->methods.items[moved].source, time_us);
        if (jit->methods.count > count) *base_slot(namer->arena, &starts, start, 0) = count;
    }
    namer_sort(namer->arena, &jit->extents);
}

// >>role Whose code a function is: the program's, or that of its language's own library.

static b32 role_starts_with_any(Span name, const char *const *prefixes)
{
    while (*prefixes && !base_starts(name, *prefixes)) prefixes++;
    return *prefixes != 0;
}

static b32 role_is_library(const Source *source)
{
    static const char *const folders[] = {
        "/VC/Tools/MSVC/", "/Windows Kits/",     "/vctools/crt/",     "minkernel/crts/",
        "/include/c++/",   "/lib/clang/",        "/lib/gcc/",         "/mingw-w64-crt/",
        "/rustc/",         "/library/core/src/", "/library/std/src/", "/library/alloc/src/",
        "/stdarch/",       "/hashbrown"};
    static const char *const names[] = {"std::", "__gnu_cxx::", "__gthread_", "pthread_",
                                        "_Mtx_", "_Cnd_",       "_Thrd_",     0};
    for (i32 i = 0; i < BASE_COUNT(folders); i++)
        if (base_path_find(source->file, folders[i]) >= 0) return 1;
    return role_starts_with_any(source->function, names);
}

// Of Go's library, only the packages that manage memory, goroutines and system calls count: what
// the others do is work that the program asked for by name.
static i64 role_in_go(Span function)
{
    static const char *const plumbing[] = {"runtime.asm",      "runtime.stdcall", "runtime.cgocall",
                                           "runtime.syscall_", "syscall.",        0};
    static const char *const library[] = {"runtime.", "runtime/", "internal/", "sync.", "sync/",
                                          "os.",      "net.",     "time.",     0};
    if (role_starts_with_any(function, plumbing) || base_path_ends(function, ".asmstdcall"))
        return ROLE_PLUMBING;
    b32 is_assembly = base_path_find(function, ".") < 0; // such as aeshashbody
    return is_assembly || role_starts_with_any(function, library) ? ROLE_LIBRARY : ROLE_PROGRAM;
}

// `source` is the innermost function that is not inlined library code. In a module that has DWARF,
// code without lines was linked in ready-made.
static i64 role_find(const Module *module, const Source *source)
{
    static const char *const modules[] = {"libstdc++", "libc++",    "libwinpthread", "libgcc_s",
                                          "libgomp",   "msvcp",     "vcruntime",     "vcomp",
                                          "MSVCP",     "VCRUNTIME", "VCOMP",         0};
    if (module->system || !source->function.length) return ROLE_PROGRAM;
    if (module->maker == MAKER_GO) return role_in_go(source->function);
    b32 is_ready_made = module->symbols == SYMBOLS_DWARF && !source->declared && !source->line;
    return is_ready_made || role_is_library(source) || role_starts_with_any(module->name, modules)
               ? ROLE_LIBRARY
               : ROLE_PROGRAM;
}

#ifndef CAUSEXT_CORE_ONLY

// >>win32 Win32, ntdll and DbgHelp declarations, under the SDK's names. tests/test_declarations.py
// holds each against mingw-w64's headers.

#define INVALID_HANDLE_VALUE ((void *)-1LL)
#define INFINITE 0xffffffffu
#define MAX_PATH 260
#define INVALID_FILE_ATTRIBUTES 0xffffffffu
#define STD_INPUT_HANDLE 0xfffffff6u
#define STD_OUTPUT_HANDLE 0xfffffff5u
#define STD_ERROR_HANDLE 0xfffffff4u
#define GENERIC_READ 0x80000000u
#define GENERIC_WRITE 0x40000000u
#define DELETE 0x10000u
#define SYNCHRONIZE 0x100000u
#define FILE_READ_ATTRIBUTES 0x80u
#define FILE_SHARE_READ 1u
#define FILE_SHARE_WRITE 2u
#define FILE_SHARE_DELETE 4u
#define CREATE_ALWAYS 2u
#define OPEN_EXISTING 3u
#define OPEN_ALWAYS 4u
#define FILE_ATTRIBUTE_DIRECTORY 0x10u
#define FILE_FLAG_DELETE_ON_CLOSE 0x4000000u
#define FILE_MAP_READ 4u
#define MOVEFILE_REPLACE_EXISTING 1u
#define MEM_COMMIT 0x1000u
#define MEM_RESERVE 0x2000u
#define MEM_IMAGE 0x1000000u
#define PAGE_READONLY 2u
#define PAGE_READWRITE 4u
#define PAGE_EXECUTE_READ 0x20u
#define PAGE_EXECUTE_READWRITE 0x40u
#define MEM_FREE 0x10000u
#define FILE_MAP_WRITE 2u
#define CREATE_SUSPENDED 4u
#define PROCESS_VM_OPERATION 8u
#define PROCESS_VM_WRITE 0x20u
#define PROCESS_DUP_HANDLE 0x40u
#define DETACHED_PROCESS 8u
#define CREATE_NEW_PROCESS_GROUP 0x200u
#define CREATE_BREAKAWAY_FROM_JOB 0x1000000u
#define ERROR_ALREADY_EXISTS 183u
#define TH32CS_SNAPPROCESS 2u
#define MEM_PRIVATE 0x20000u
#define STATUS_USER_APC 0xc0
#define STATUS_TIMEOUT 0x102
#define STATUS_PENDING 0x103
#define FILE_DEVICE_NAMED_PIPE 0x11u
#define CP_ACP 0u
#define CP_UTF8 65001u
#define MB_ERR_INVALID_CHARS 8u
#define WC_NO_BEST_FIT_CHARS 0x400u
#define ENABLE_VIRTUAL_TERMINAL_PROCESSING 4u
#define FORMAT_MESSAGE_IGNORE_INSERTS 0x200u
#define FORMAT_MESSAGE_FROM_SYSTEM 0x1000u
#define ERROR_FILE_NOT_FOUND 2u
#define ERROR_ACCESS_DENIED 5u
#define ERROR_SHARING_VIOLATION 32u
#define ERROR_INTERNAL_ERROR 1359u
#define WAIT_OBJECT_0 0u
#define HANDLE_FLAG_INHERIT 1u
#define DUPLICATE_SAME_ACCESS 2u
#define SEM_FAILCRITICALERRORS 1u
#define SEM_NOGPFAULTERRORBOX 2u
#define LOAD_WITH_ALTERED_SEARCH_PATH 8u
#define LOAD_LIBRARY_SEARCH_SYSTEM32 0x800u
#define CREATE_WAITABLE_TIMER_HIGH_RESOLUTION 2u
#define TIMER_ALL_ACCESS 0x1f0003u
#define EXTENDED_STARTUPINFO_PRESENT 0x80000u
#define STARTF_USESTDHANDLES 0x100u
#define PROC_THREAD_ATTRIBUTE_JOB_LIST 0x2000du
#define PROCESS_POWER_THROTTLING_EXECUTION_SPEED 1u
#define PROCESS_POWER_THROTTLING_IGNORE_TIMER_RESOLUTION 4u
#define PROCESS_VM_READ 0x10u
#define PROCESS_SET_INFORMATION 0x200u
#define PROCESS_QUERY_INFORMATION 0x400u
#define PROCESS_QUERY_LIMITED_INFORMATION 0x1000u
#define THREAD_SUSPEND_RESUME 2u
#define THREAD_GET_CONTEXT 8u
#define THREAD_QUERY_INFORMATION 0x40u
#define THREAD_SET_INFORMATION 0x20u
#define MAXIMUM_ALLOWED 0x2000000u
#define THREAD_PRIORITY_TIME_CRITICAL 15
#define CONTEXT_CONTROL 0x100001u
#define CONTEXT_INTEGER 0x100002u
#define JOB_OBJECT_LIMIT_BREAKAWAY_OK 0x800u
#define JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE 0x2000u
#define ALL_PROCESSOR_GROUPS 0xffffu
#define SYMOPT_UNDNAME 2u
#define SYMOPT_LOAD_LINES 0x10u
#define SYMOPT_FAIL_CRITICAL_ERRORS 0x200u
#define SYMOPT_EXACT_SYMBOLS 0x400u
#define SYMOPT_NO_PROMPTS 0x80000u
#define SYMFLAG_EXPORT 0x200u

enum {
    JobObjectBasicProcessIdList = 3,
    JobObjectBasicAndIoAccountingInformation = 8,
    JobObjectExtendedLimitInformation = 9,
    ProcessPowerThrottling = 4,
    ProcessDynamicCodePolicy = 2,
    SymPdb = 3,
    SymTagFunction = 5,
    SymTagData = 7,
    SymTagPublicSymbol = 10,
    ThreadBasicInformation = 0,
    ThreadSuspendCount = 35,
    ThreadSystemThreadInformation = 40,
    StateReady = 1,
    StateWait = 5
};

typedef struct {
    u32 cb;
    u16 *lpReserved, *lpDesktop, *lpTitle;
    u32 dwX, dwY, dwXSize, dwYSize, dwXCountChars, dwYCountChars, dwFillAttribute, dwFlags;
    u16 wShowWindow, cbReserved2;
    u8 *lpReserved2;
    void *hStdInput, *hStdOutput, *hStdError;
} STARTUPINFOW;
_Static_assert(sizeof(STARTUPINFOW) == 104, "STARTUPINFOW layout");

typedef struct {
    STARTUPINFOW StartupInfo;
    void *lpAttributeList;
} STARTUPINFOEXW;
_Static_assert(sizeof(STARTUPINFOEXW) == 112, "STARTUPINFOEXW layout");

typedef struct {
    void *hProcess, *hThread;
    u32 dwProcessId, dwThreadId;
} PROCESS_INFORMATION;
_Static_assert(sizeof(PROCESS_INFORMATION) == 24, "PROCESS_INFORMATION layout");

typedef struct {
    _Alignas(16) u64 P1Home;
    u64 P2Home, P3Home, P4Home, P5Home, P6Home;
    u32 ContextFlags, MxCsr;
    u16 SegCs, SegDs, SegEs, SegFs, SegGs, SegSs;
    u32 EFlags;
    u64 Dr0, Dr1, Dr2, Dr3, Dr6, Dr7;
    u64 Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15, Rip;
    u8 FltSave[512], VectorRegister[416];
    u64 VectorControl, DebugControl, LastBranchToRip, LastBranchFromRip;
    u64 LastExceptionToRip, LastExceptionFromRip;
} CONTEXT;
_Static_assert(sizeof(CONTEXT) == 1232, "CONTEXT layout");

typedef struct {
    u64 BaseAddress, AllocationBase;
    u32 AllocationProtect;
    u64 RegionSize;
    u32 State, Protect, Type;
} MEMORY_BASIC_INFORMATION;
_Static_assert(sizeof(MEMORY_BASIC_INFORMATION) == 48, "MEMORY_BASIC_INFORMATION layout");

typedef struct {
    i64 ReadOperationCount, WriteOperationCount, OtherOperationCount;
    i64 ReadTransferCount, WriteTransferCount, OtherTransferCount;
} IO_COUNTERS;
_Static_assert(sizeof(IO_COUNTERS) == 48, "IO_COUNTERS layout");

typedef struct {
    i64 PerProcessUserTimeLimit, PerJobUserTimeLimit;
    u32 LimitFlags;
    u64 MinimumWorkingSetSize, MaximumWorkingSetSize;
    u32 ActiveProcessLimit;
    u64 Affinity;
    u32 PriorityClass, SchedulingClass;
} JOBOBJECT_BASIC_LIMIT_INFORMATION;
_Static_assert(sizeof(JOBOBJECT_BASIC_LIMIT_INFORMATION) == 64, "job limits layout");

typedef struct {
    JOBOBJECT_BASIC_LIMIT_INFORMATION BasicLimitInformation;
    IO_COUNTERS IoInfo;
    i64 ProcessMemoryLimit, JobMemoryLimit, PeakProcessMemoryUsed, PeakJobMemoryUsed;
} JOBOBJECT_EXTENDED_LIMIT_INFORMATION;
_Static_assert(sizeof(JOBOBJECT_EXTENDED_LIMIT_INFORMATION) == 144, "extended job limits layout");

typedef struct {
    i64 TotalUserTime, TotalKernelTime, ThisPeriodTotalUserTime, ThisPeriodTotalKernelTime;
    u32 TotalPageFaultCount, TotalProcesses, ActiveProcesses, TotalTerminatedProcesses;
} JOBOBJECT_BASIC_ACCOUNTING_INFORMATION;
_Static_assert(sizeof(JOBOBJECT_BASIC_ACCOUNTING_INFORMATION) == 48, "job accounting layout");

typedef struct {
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION BasicInfo;
    IO_COUNTERS IoInfo;
} JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION;
_Static_assert(sizeof(JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION) == 96, "job I/O layout");

typedef struct {
    u32 NumberOfAssignedProcesses, NumberOfProcessIdsInList;
    u64 ProcessIdList[1];
} JOBOBJECT_BASIC_PROCESS_ID_LIST;
_Static_assert(sizeof(JOBOBJECT_BASIC_PROCESS_ID_LIST) == 16, "job process list layout");

typedef struct {
    u32 Version, ControlMask, StateMask;
} PROCESS_POWER_THROTTLING_STATE;
_Static_assert(sizeof(PROCESS_POWER_THROTTLING_STATE) == 12, "power throttling layout");

typedef struct {
    u32 dwOSVersionInfoSize, dwMajorVersion, dwMinorVersion, dwBuildNumber, dwPlatformId;
    u16 szCSDVersion[128];
} OSVERSIONINFOW;
_Static_assert(sizeof(OSVERSIONINFOW) == 276, "OSVERSIONINFOW layout");

typedef struct {
    u16 Length, MaximumLength;
    u16 *Buffer;
} UNICODE_STRING;
_Static_assert(sizeof(UNICODE_STRING) == 16, "UNICODE_STRING layout");

typedef struct {
    u32 Length;
    void *RootDirectory;
    UNICODE_STRING *ObjectName;
    u32 Attributes;
    void *SecurityDescriptor, *SecurityQualityOfService;
} OBJECT_ATTRIBUTES;
_Static_assert(sizeof(OBJECT_ATTRIBUTES) == 48, "OBJECT_ATTRIBUTES layout");

typedef struct {
    u64 ExceptionList, StackBase, StackLimit, SubSystemTib, FiberData, ArbitraryUserPointer, Self;
} NT_TIB;
_Static_assert(sizeof(NT_TIB) == 56, "NT_TIB layout");

typedef struct {
    i32 ExitStatus;
    u64 TebBaseAddress, ClientId[2], AffinityMask;
    i32 Priority, BasePriority;
} THREAD_BASIC_INFORMATION;
_Static_assert(sizeof(THREAD_BASIC_INFORMATION) == 48, "THREAD_BASIC_INFORMATION layout");

typedef struct {
    i64 KernelTime, UserTime, CreateTime;
    u32 WaitTime;
    u64 StartAddress, ClientId[2];
    i32 Priority, BasePriority;
    u32 ContextSwitchCount, State, WaitReason;
} SYSTEM_THREADS;
_Static_assert(sizeof(SYSTEM_THREADS) == 80, "SYSTEM_THREADS layout");

typedef struct {
    u32 SizeOfStruct, TypeIndex;
    u64 Reserved[2];
    u32 Index, Size;
    u64 ModBase;
    u32 Flags;
    u64 Value, Address;
    u32 Register, Scope, Tag, NameLen, MaxNameLen;
    u16 Name[1];
} SYMBOL_INFOW;
_Static_assert(sizeof(SYMBOL_INFOW) == 88, "SYMBOL_INFOW layout");

typedef struct {
    u32 SizeOfStruct;
    void *Key;
    u32 LineNumber;
    u16 *FileName;
    u64 Address;
} IMAGEHLP_LINEW64;
_Static_assert(sizeof(IMAGEHLP_LINEW64) == 40, "IMAGEHLP_LINEW64 layout");

typedef struct {
    u32 SizeOfStruct;
    u64 BaseOfImage;
    u32 ImageSize, TimeDateStamp, CheckSum, NumSyms, SymType;
    u16 ModuleName[32], ImageName[256], LoadedImageName[256], LoadedPdbName[256];
    u32 CVSig;
    u16 CVData[780];
    u32 PdbSig, PdbSig70[4], PdbAge;
    b32 PdbUnmatched, DbgUnmatched, LineNumbers, GlobalSymbols, TypeInfo, SourceIndexed, Publics;
    u32 MachineType, Reserved;
} IMAGEHLP_MODULEW64;
_Static_assert(sizeof(IMAGEHLP_MODULEW64) == 3264, "IMAGEHLP_MODULEW64 layout");

typedef struct {
    u32 dwSize, cntUsage, th32ProcessID;
    u64 th32DefaultHeapID;
    u32 th32ModuleID, cntThreads, th32ParentProcessID;
    i32 pcPriClassBase;
    u32 dwFlags;
    u16 szExeFile[MAX_PATH];
} PROCESSENTRY32W;
_Static_assert(sizeof(PROCESSENTRY32W) == 568, "PROCESSENTRY32W layout");

typedef struct {
    u32 dwFileAttributes, ftCreationTime[2], ftLastAccessTime[2], ftLastWriteTime[2];
    u32 nFileSizeHigh, nFileSizeLow, dwReserved0, dwReserved1;
    u16 cFileName[MAX_PATH], cAlternateFileName[14];
} WIN32_FIND_DATAW;
_Static_assert(sizeof(WIN32_FIND_DATAW) == 592, "WIN32_FIND_DATAW layout");

typedef void Procedure(void);

// clang-format off
#define IMPORT __declspec(dllimport)
IMPORT void AcquireSRWLockExclusive(void **lock);
IMPORT b32 CloseHandle(void *handle);
IMPORT b32 CreateDirectoryW(const u16 *path, void *security);
IMPORT void *CreateEventW(void *security, b32 manual_reset, b32 set, const u16 *name);
IMPORT void *CreateFileMappingW(void *file, void *security, u32 protection, u32 size_high, u32 size_low, const u16 *name);
IMPORT void *CreateFileW(const u16 *path, u32 access, u32 sharing, void *security, u32 disposition, u32 flags, void *model);
IMPORT void *CreateJobObjectW(void *security, const u16 *name);
IMPORT b32 CreateProcessW(const u16 *program, u16 *line, void *process_security, void *thread_security, b32 inherit, u32 flags, void *environment, const u16 *folder, STARTUPINFOW *startup, PROCESS_INFORMATION *created);
IMPORT void *CreateThread(void *security, u64 stack_bytes, u32 (*start)(void *), void *argument, u32 flags, u32 *id);
IMPORT void *CreateThreadpool(void *reserved);
IMPORT void *CreateToolhelp32Snapshot(u32 what, u32 process_id);
IMPORT void *CreateWaitableTimerExW(void *security, const u16 *name, u32 flags, u32 access);
IMPORT b32 DeleteFileW(const u16 *path);
IMPORT void DeleteProcThreadAttributeList(void *list);
IMPORT b32 DuplicateHandle(void *from_process, void *handle, void *to_process, void **copy, u32 access, b32 inherit, u32 options);
IMPORT void ExitProcess(u32 code);
IMPORT b32 FindClose(void *search);
IMPORT void *FindFirstFileW(const u16 *pattern, WIN32_FIND_DATAW *found);
IMPORT b32 FindNextFileW(void *search, WIN32_FIND_DATAW *found);
IMPORT b32 FlushFileBuffers(void *file);
IMPORT b32 FlushInstructionCache(void *process, u64 address, u64 size);
IMPORT u32 FormatMessageW(u32 flags, const void *source, u32 id, u32 language, u16 *text, u32 capacity, void *arguments);
IMPORT u32 GetActiveProcessorCount(u16 group);
IMPORT u16 *GetCommandLineW(void);
IMPORT b32 GetComputerNameW(u16 *name, u32 *length);
IMPORT b32 GetConsoleMode(void *console, u32 *mode);
IMPORT void *GetCurrentProcess(void);
IMPORT u32 GetCurrentProcessId(void);
IMPORT void *GetCurrentThread(void);
IMPORT u32 GetEnvironmentVariableW(const u16 *name, u16 *value, u32 capacity);
IMPORT b32 GetExitCodeProcess(void *process, u32 *code);
IMPORT u32 GetFileAttributesW(const u16 *path);
IMPORT b32 GetFileSizeEx(void *file, i64 *size);
IMPORT u32 GetFinalPathNameByHandleW(void *file, u16 *path, u32 capacity, u32 flags);
IMPORT u32 GetFullPathNameW(const u16 *name, u32 capacity, u16 *path, u16 **file_part);
IMPORT u32 GetLastError(void);
IMPORT u32 GetModuleFileNameW(void *module, u16 *path, u32 capacity);
IMPORT void *GetModuleHandleA(const char *name);
IMPORT Procedure *GetProcAddress(void *module, const char *name);
IMPORT b32 GetProcessAffinityMask(void *process, u64 *process_mask, u64 *system_mask);
IMPORT u32 GetProcessId(void *process);
IMPORT b32 GetProcessMitigationPolicy(void *process, i32 which, void *answer, u64 size);
IMPORT b32 GetProcessTimes(void *process, u64 *created, u64 *exited, u64 *kernel, u64 *user);
IMPORT void *GetStdHandle(u32 which);
IMPORT u32 GetSystemWindowsDirectoryW(u16 *path, u32 capacity);
IMPORT u32 GetTempPathW(u32 capacity, u16 *path);
IMPORT b32 GetThreadContext(void *thread, CONTEXT *context);
IMPORT b32 InitializeProcThreadAttributeList(void *list, u32 count, u32 flags, u64 *size);
IMPORT b32 IsWow64Process(void *process, b32 *is_32_bit);
IMPORT b32 K32EnumProcessModules(void *process, u64 *modules, u32 size, u32 *needed);
IMPORT u32 K32GetMappedFileNameW(void *process, u64 address, u16 *name, u32 capacity);
IMPORT void *LoadLibraryExW(const u16 *path, void *reserved, u32 flags);
IMPORT void *LocalFree(void *memory);
IMPORT void *MapViewOfFile(void *mapping, u32 access, u32 offset_high, u32 offset_low, u64 size);
IMPORT b32 MoveFileExW(const u16 *from, const u16 *to, u32 flags);
IMPORT i32 MultiByteToWideChar(u32 code_page, u32 flags, const u8 *text, i32 length, u16 *wide, i32 capacity);
IMPORT void *OpenProcess(u32 access, b32 inherit, u32 id);
IMPORT void *OpenThread(u32 access, b32 inherit, u32 id);
IMPORT b32 Process32FirstW(void *snapshot, PROCESSENTRY32W *entry);
IMPORT b32 Process32NextW(void *snapshot, PROCESSENTRY32W *entry);
IMPORT b32 QueryFullProcessImageNameW(void *process, u32 flags, u16 *path, u32 *length);
IMPORT b32 QueryInformationJobObject(void *job, i32 what, void *answer, u32 size, u32 *used);
IMPORT b32 QueryPerformanceCounter(i64 *ticks);
IMPORT b32 QueryPerformanceFrequency(i64 *ticks_per_second);
IMPORT b32 QueryProcessCycleTime(void *process, u64 *cycles);
IMPORT b32 QueryThreadCycleTime(void *thread, u64 *cycles);
IMPORT b32 ReadProcessMemory(void *process, u64 address, void *bytes, u64 size, u64 *copied);
IMPORT void ReleaseSRWLockExclusive(void **lock);
IMPORT u32 ResumeThread(void *thread);
IMPORT b32 SetConsoleCtrlHandler(b32 (*handler)(u32), b32 add);
IMPORT b32 SetConsoleMode(void *console, u32 mode);
IMPORT b32 SetEnvironmentVariableW(const u16 *name, const u16 *value);
IMPORT u32 SetErrorMode(u32 mode);
IMPORT b32 SetEvent(void *event);
IMPORT b32 SetHandleInformation(void *handle, u32 mask, u32 flags);
IMPORT b32 SetInformationJobObject(void *job, i32 what, void *value, u32 size);
IMPORT b32 SetThreadPriority(void *thread, i32 priority);
IMPORT b32 SetThreadpoolThreadMinimum(void *pool, u32 threads);
IMPORT void *SetUnhandledExceptionFilter(i32 (*filter)(u32 **record));
IMPORT b32 SetWaitableTimer(void *timer, const i64 *due, i32 period, void *routine, void *argument, b32 resume);
IMPORT void Sleep(u32 milliseconds);
IMPORT u32 SuspendThread(void *thread);
IMPORT b32 TerminateJobObject(void *job, u32 code);
IMPORT b32 TerminateProcess(void *process, u32 code);
IMPORT b32 UnmapViewOfFile(const void *view);
IMPORT b32 UpdateProcThreadAttribute(void *list, u32 flags, u64 attribute, void *value, u64 size, void *previous, u64 *previous_size);
IMPORT void *VirtualAlloc(void *address, u64 size, u32 type, u32 protection);
IMPORT u64 VirtualAllocEx(void *process, u64 address, u64 size, u32 type, u32 protection);
IMPORT b32 VirtualProtectEx(void *process, u64 address, u64 size, u32 protection, u32 *earlier);
IMPORT u64 VirtualQueryEx(void *process, u64 address, MEMORY_BASIC_INFORMATION *answer, u64 size);
IMPORT u32 WaitForMultipleObjects(u32 count, void *const *handles, b32 all, u32 milliseconds);
IMPORT u32 WaitForSingleObject(void *handle, u32 milliseconds);
IMPORT i32 WideCharToMultiByte(u32 code_page, u32 flags, const u16 *wide, i32 length, u8 *text, i32 capacity, const char *fallback, b32 *used_fallback);
IMPORT b32 WriteConsoleW(void *console, const void *text, u32 length, u32 *written, void *reserved);
IMPORT b32 WriteFile(void *file, const void *bytes, u32 size, u32 *written, void *overlapped);

IMPORT b32 WriteProcessMemory(void *process, u64 address, const void *bytes, u64 size, u64 *copied);

// Found with GetProcAddress.
typedef i32 NtDelayExecutionProc(u8 alertable, const i64 *due);
typedef i32 NtMapViewOfSectionProc(void *section, void *process, u64 *base, u64 zero_bits, u64 commit, i64 *offset, u64 *size, i32 inherit, u32 type, u32 protection);
typedef i32 NtQueryVolumeInformationFileProc(void *file, void *status, void *answer, u32 size, i32 what);
typedef u8 RtlAddFunctionTableProc(u64 table, u32 count, u64 base);
typedef i32 GetThreadDescriptionProc(void *thread, u16 **name);
typedef b32 IsWow64Process2Proc(void *process, u16 *own_machine, u16 *native_machine);
typedef b32 SetProcessInformationProc(void *process, i32 what, void *value, u32 size);
typedef i32 NtGetNextThreadProc(void *process, void *after, u32 access, u32 attributes, u32 flags, void **next);
typedef i32 NtCreateThreadStateChangeProc(void **change, u32 access, OBJECT_ATTRIBUTES *attributes, void *thread, u64 reserved);
typedef i32 NtChangeThreadStateProc(void *change, void *thread, i32 resumes, void *more, u64 size, u64 reserved);
typedef i32 NtQueryInformationThreadProc(void *thread, i32 what, void *answer, u32 size, u32 *used);
typedef i32 NtOpenFileProc(void **file, u32 access, OBJECT_ATTRIBUTES *name, void *status, u32 sharing, u32 options);
typedef i32 RtlGetVersionProc(OSVERSIONINFOW *version);
typedef u32 SymSetOptionsProc(u32 options);
typedef b32 SymInitializeWProc(void *session, const u16 *search_path, b32 invade);
typedef b32 SymCleanupProc(void *session);
typedef u64 SymLoadModuleExWProc(void *session, void *file, const u16 *path, const u16 *name, u64 base, u32 size, void *data, u32 flags);
typedef b32 SymGetModuleInfoW64Proc(void *session, u64 address, IMAGEHLP_MODULEW64 *module);
typedef b32 SymEnumSymbolsWProc(void *session, u64 base, const u16 *mask, b32 (*each)(SYMBOL_INFOW *, u32, void *), void *context);
typedef b32 SymFromAddrWProc(void *session, u64 address, u64 *displacement, SYMBOL_INFOW *symbol);
typedef b32 SymGetLineFromAddrW64Proc(void *session, u64 address, u32 *displacement, IMAGEHLP_LINEW64 *line);
typedef u32 SymAddrIncludeInlineTraceProc(void *session, u64 address);
typedef b32 SymQueryInlineTraceProc(void *session, u64 start, u32 start_context, u64 start_return, u64 address, u32 *context, u32 *frame);
typedef b32 SymFromInlineContextWProc(void *session, u64 address, u32 context, u64 *displacement, SYMBOL_INFOW *symbol);
typedef b32 SymGetLineFromInlineContextWProc(void *session, u64 address, u32 context, u64 base, u32 *displacement, IMAGEHLP_LINEW64 *line);
// clang-format on

// >>runtime What compilers expect of a C runtime. The volatile pointers keep each loop from being
// turned back into a call to the function that it is in.

// NOLINTBEGIN(bugprone-reserved-identifier): the compiler chose these names
int _fltused = 1;
int __isa_available = 0;
// NOLINTEND(bugprone-reserved-identifier)

// NOLINTBEGIN(bugprone-reserved-identifier): the compilers' intrinsics
u64 __rdtsc(void);
u64 __readgsqword(unsigned long offset);
i64 _InterlockedCompareExchange64(volatile i64 *place, i64 value, i64 expected);
// NOLINTEND(bugprone-reserved-identifier)
#pragma intrinsic(__rdtsc, __readgsqword, _InterlockedCompareExchange64)

void *memset(void *to, int byte, u64 size);
void *memcpy(void *to, const void *from, u64 size);
void *memmove(void *to, const void *from, u64 size);
int memcmp(const void *a, const void *b, u64 size);
u64 strlen(const char *text);
#ifndef __clang__
#pragma warning(disable : 4163 4164) // which of these are intrinsics varies with cl's version
#pragma function(memset, memcpy, memmove, memcmp, strlen)
#endif

void *memset(void *to, int byte, u64 size)
{
    for (u64 i = 0; i < size; i++) ((volatile u8 *)to)[i] = (u8)byte;
    return to;
}

void *memmove(void *to, const void *from, u64 size)
{
    b32 forwards = (u64)to - (u64)from >= size;
    for (u64 i = 0; i < size; i++) {
        u64 at = forwards ? i : size - 1 - i;
        ((volatile u8 *)to)[at] = ((const u8 *)from)[at];
    }
    return to;
}

void *memcpy(void *to, const void *from, u64 size)
{
    u64 i = 0;
    for (; i + 8 <= size; i += 8)
        *(volatile u64 *)((u8 *)to + i) = *(const u64 *)((const u8 *)from + i);
    for (; i < size; i++) ((volatile u8 *)to)[i] = ((const u8 *)from)[i];
    return to;
}

int memcmp(const void *a, const void *b, u64 size)
{
    int difference = 0;
    for (u64 i = 0; i < size && !difference; i++)
        difference = ((const volatile u8 *)a)[i] - ((const u8 *)b)[i];
    return difference;
}

u64 strlen(const char *text)
{
    u64 length = 0;
    while (((const volatile char *)text)[length]) length++;
    return length;
}

// >>os Memory, the clock, the console, files and interrupts.

enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_SLOWER, EXIT_INTERRUPTED = 130 };

#define OS_ARENA_BYTES (16LL << 30) // of address space; memory is committed as it is used
#define OS_SMALL_ARENA_BYTES (64 << 20)
#define OS_PATH_UNITS 32767
// Wine's server ends a timer when some thread next calls it, so a look would always find the
// command in a call. The last part of a wait is therefore slept, which does not go through the
// server.
#define OS_WINE_TIMER_US 1500

static struct {
    Arena text; // for conversions and messages; never holds anything for long
    i64 ticks_per_second;
    void *timer, *interrupt;
    NtDelayExecutionProc *delay; // only under Wine
    u32 console_mode;
    b32 console_mode_changed;
    volatile b32 interrupted;
    Span reading; // the module whose symbols DbgHelp is reading, if any
    u16 wide[OS_PATH_UNITS];
} os;

// Closing our handles ends the target too, through its job, so leaving is safe at any point.
static _Noreturn void os_exit(u32 code)
{
    if (os.console_mode_changed) SetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), os.console_mode);
    for (;;) ExitProcess(code);
}

static void os_grow(Arena *arena, i64 needed)
{
    i64 capacity = (needed >> 20 << 20) + (1 << 20);
    if (arena->bytes && capacity <= arena->reserved &&
        VirtualAlloc(arena->bytes + arena->capacity, (u64)(capacity - arena->capacity), MEM_COMMIT,
                     PAGE_READWRITE)) {
        arena->capacity = capacity;
        return;
    }
    static const char message[] = "causext: out of memory\n";
    u32 written = 0;
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), message, sizeof(message) - 1, &written, 0);
    os_exit(EXIT_FAILED);
}

// Reserves address space, or where that is limited as much of it as there is.
static Arena os_reserve(i64 size)
{
    Arena arena = {.grow = os_grow};
    for (; !arena.bytes && size; size /= 2) {
        arena.bytes = VirtualAlloc(0, (u64)size, MEM_RESERVE, PAGE_READWRITE);
        arena.reserved = size;
    }
    os_grow(&arena, 0);
    return arena;
}

static Arena os_arena(void) { return os_reserve(OS_ARENA_BYTES); }

static u16 *os_wide(Arena *arena, Span text)
{
    u16 *wide = BASE_NEW(arena, u16, text.length + 1);
    if (text.length)
        MultiByteToWideChar(CP_UTF8, 0, text.bytes, (i32)text.length, wide, (i32)text.length);
    return wide;
}

// `length` units of `wide`, or with -1 all up to its terminator.
static Span os_narrow(Arena *arena, const u16 *wide, i64 length)
{
    i32 size = length ? WideCharToMultiByte(CP_UTF8, 0, wide, (i32)length, 0, 0, 0, 0) : 0;
    u8 *bytes = BASE_NEW(arena, u8, size);
    if (size) WideCharToMultiByte(CP_UTF8, 0, wide, (i32)length, bytes, size, 0, 0);
    return (Span){bytes, size - (size && length < 0)};
}

// What a call left in os.wide, given the length that it returned.
static Span os_answer(Arena *arena, u32 length)
{
    return os_narrow(arena, os.wide, length < OS_PATH_UNITS ? length : 0);
}

static Span os_environment(Arena *arena, const char *name)
{
    return os_answer(
        arena, GetEnvironmentVariableW(os_wide(arena, base_span(name)), os.wide, OS_PATH_UNITS));
}

static Span os_explain(Arena *arena, u32 error)
{
    u32 flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS;
    Span text = ledger_trim(
        os_answer(arena, FormatMessageW(flags, 0, error, 0, os.wide, OS_PATH_UNITS / 2, 0)));
    if (base_path_ends(text, ".")) text.length--;
    return TEXT_MAKE(arena, "%s (error %d)", text, error);
}

static Procedure *os_procedure(const char *module, const char *name)
{
    return GetProcAddress(GetModuleHandleA(module), name);
}

static b32 os_is_wine(void) { return os_procedure("ntdll.dll", "wine_get_version") != 0; }

static b32 os_is_console(u32 stream)
{
    u32 mode = 0;
    return GetConsoleMode(GetStdHandle(stream), &mode);
}

static b32 os_write(void *file, Span bytes)
{
    for (u32 written = 0; bytes.length; bytes = base_skip(bytes, written))
        if (!WriteFile(file, bytes.bytes, (u32)BASE_MIN(bytes.length, 1 << 24), &written, 0) ||
            !written)
            return 0;
    return 1;
}

// A console can block a write for as long as the user selects text: never print during a hold.
static void os_print(u32 stream, Span text)
{
    if (!os_is_console(stream)) {
        os_write(GetStdHandle(stream), text);
        return;
    }
    i64 mark = os.text.used;
    u16 *wide = BASE_NEW(&os.text, u16, text.length + 1);
    i32 length =
        MultiByteToWideChar(CP_UTF8, 0, text.bytes, (i32)text.length, wide, (i32)text.length);
    u32 written = 0;
    WriteConsoleW(GetStdHandle(stream), wide, (u32)length, &written, 0);
    os.text.used = mark;
}

static void os_complain(Span message)
{
    os_print(STD_ERROR_HANDLE, TEXT_MAKE(&os.text, "causext: %s\n", message));
}

static b32 os_enable_colour(void)
{
    void *console = GetStdHandle(STD_OUTPUT_HANDLE);
    if (os_environment(&os.text, "NO_COLOR").length || !GetConsoleMode(console, &os.console_mode))
        return 0;
    os.console_mode_changed =
        SetConsoleMode(console, os.console_mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    return os.console_mode_changed;
}

static i64 os_now_us(void)
{
    i64 ticks = 0;
    QueryPerformanceCounter(&ticks);
    return ticks / os.ticks_per_second * 1000000 +
           ticks % os.ticks_per_second * 1000000 / os.ticks_per_second;
}

// Returns the index of the handle that is signalled (the second may be null), or -1 after an
// interrupt or once the clock says `until_us`. A timer's wake proves nothing: it may be left from
// an earlier wait. Timers run late by a millisecond or more, so callers measure what they got.
static i32 os_wait(void *first, void *second, i64 until_us)
{
    void *handles[] = {first, second ? second : os.interrupt, os.timer, os.interrupt};
    for (u32 result = WAIT_OBJECT_0 + 2; result == WAIT_OBJECT_0 + 2;) {
        i64 due = -10 * BASE_MIN(until_us - (os.delay ? OS_WINE_TIMER_US : 0) - os_now_us(),
                                 LIMIT_TIME_US);
        b32 timed = due < 0 && SetWaitableTimer(os.timer, &due, 0, 0, 0, 0);
        result = WaitForMultipleObjects(!timed   ? 2
                                        : second ? 4
                                                 : 3,
                                        handles, 0, timed ? INFINITE : 0);
        if (result == WAIT_OBJECT_0 || (second && result == WAIT_OBJECT_0 + 1)) return (i32)result;
    }
    for (i64 due; os.delay && !os.interrupted && (due = -10 * (until_us - os_now_us())) < 0 &&
                  due >= -10 * OS_WINE_TIMER_US;)
        os.delay(0, &due);
    return -1;
}

// Runs on a thread of its own. When the console closes, the process ends as soon as this returns,
// so it gives the main thread time to save. A second Ctrl+C leaves at once.
static b32 os_on_interrupt(u32 event)
{
    if (os.interrupted) os_exit(EXIT_INTERRUPTED);
    os.interrupted = 1;
    SetEvent(os.interrupt);
    if (event >= 2) Sleep(4500);
    return 1;
}

static void os_on_failure(i32 line)
{
    os_complain(TEXT_MAKE(&os.text, "internal error at causext.c:%d; please report it", line));
    os_exit(EXIT_FAILED);
}

// The heap may be damaged, so no DLL gets to clean up. A record starts with its exception's code.
static i32 os_on_crash(u32 **record)
{
    os_complain(os.reading.length
                    ? TEXT_MAKE(&os.text,
                                "DbgHelp crashed on the symbols of %s. Rebuild its PDB, "
                                "or try another --dbghelp",
                                os.reading)
                    : TEXT_MAKE(&os.text, "internal error 0x%x; please report it", **record));
    return TerminateProcess(GetCurrentProcess(), EXIT_FAILED);
}

static void os_start(void)
{
    os.text = os_reserve(OS_SMALL_ARENA_BYTES);
    base_on_failure = os_on_failure;
    SetUnhandledExceptionFilter(os_on_crash);
    QueryPerformanceFrequency(&os.ticks_per_second);
}

// Keeps a process from being slowed down while our window is hidden.
static void os_unthrottle(void *process, u32 what)
{
    PROCESS_POWER_THROTTLING_STATE state = {1, what, 0};
    SetProcessInformationProc *set =
        (SetProcessInformationProc *)os_procedure("kernel32.dll", "SetProcessInformation");
    if (set) set(process, ProcessPowerThrottling, &state, sizeof(state));
}

// Readies the process for timing other processes.
static void os_prepare_profiler(void)
{
    // No crash dialog: ours would keep threads suspended, and the command's, which inherits the
    // mode, would hang the series.
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    // A process that outlives its run must not keep our caller's pipes open.
    for (u32 stream = STD_ERROR_HANDLE; stream <= STD_INPUT_HANDLE; stream++)
        SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0);
    os.interrupt = CreateEventW(0, 1, 0, 0);
    if (os_is_wine())
        os.delay = (NtDelayExecutionProc *)os_procedure("ntdll.dll", "NtDelayExecution");
    os.timer =
        CreateWaitableTimerExW(0, 0, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    if (!os.timer)
        os.timer = CreateWaitableTimerExW(0, 0, 0, TIMER_ALL_ACCESS); // before Windows 10 1803
    SetConsoleCtrlHandler(os_on_interrupt, 1);
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_TIME_CRITICAL);
    os_unthrottle(GetCurrentProcess(), PROCESS_POWER_THROTTLING_EXECUTION_SPEED);
    os_unthrottle(GetCurrentProcess(), PROCESS_POWER_THROTTLING_EXECUTION_SPEED |
                                           PROCESS_POWER_THROTTLING_IGNORE_TIMER_RESOLUTION);
}

// Runs `job` and waits for it. A new thread has normal priority, under Wine too, so a long job does
// not take a core from a target as this thread would.
static void os_run_gently(u32 (*job)(void *), void *argument)
{
    void *thread = CreateThread(0, 0, job, argument, 0, 0);
    if (!thread) job(argument);
    if (thread) WaitForSingleObject(thread, INFINITE);
    if (thread) CloseHandle(thread);
}

// An emulator's system calls are not where we look for them, so every wait would read as work.
static Span os_refuse_host(void)
{
    IsWow64Process2Proc *ask =
        (IsWow64Process2Proc *)os_procedure("kernel32.dll", "IsWow64Process2");
    u16 own = 0, native = IMAGE_MACHINE_X64;
    if (ask) ask(GetCurrentProcess(), &own, &native);
    return native == IMAGE_MACHINE_X64
               ? (Span){0}
               : base_span("this computer emulates x64, and causext needs a real x64 processor");
}

static Machine os_machine(Arena *arena)
{
    Machine machine = {.processor = os_environment(arena, "PROCESSOR_IDENTIFIER")};
    u32 length = OS_PATH_UNITS;
    if (GetComputerNameW(os.wide, &length)) machine.name = os_answer(arena, length);
    OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof(version)};
    ((RtlGetVersionProc *)os_procedure("ntdll.dll", "RtlGetVersion"))(&version);
    machine.system =
        TEXT_MAKE(arena, "Windows %d.%d.%d%r", version.dwMajorVersion, version.dwMinorVersion,
                  version.dwBuildNumber, os_is_wine() ? " (Wine)" : "");
    u64 allowed = 0, all = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
    // Before Windows 11, build 22000, a process stays within its processor group.
    b32 spans_groups = allowed == all && version.dwBuildNumber >= 22000;
    if (spans_groups) machine.cores = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    for (; !spans_groups && allowed; allowed &= allowed - 1) machine.cores++;
    machine.cores = BASE_MAX(machine.cores, 1);
    return machine;
}

static Span os_own_path(Arena *arena)
{
    return os_answer(arena, GetModuleFileNameW(0, os.wide, OS_PATH_UNITS));
}

static Span os_full_path(Arena *arena, Span path)
{
    return os_answer(arena, GetFullPathNameW(os_wide(arena, path), OS_PATH_UNITS, os.wide, 0));
}

// In the form that has no limit of 260 characters.
static u16 *os_path(Arena *arena, Span path)
{
    if (base_starts(path, "\\\\?\\")) return os_wide(arena, path);
    Span full = os_full_path(arena, path);
    if (base_starts(full, "\\\\.\\")) return os_wide(arena, full);
    if (base_starts(full, "\\\\"))
        return os_wide(arena, TEXT_MAKE(arena, "\\\\?\\UNC%r", base_skip(full, 1)));
    return os_wide(arena, TEXT_MAKE(arena, "\\\\?\\%r", full));
}

// For a path that another program will see, and may not expect in the long form.
static u16 *os_shared_path(Arena *arena, Span path)
{
    return path.length < MAX_PATH ? os_wide(arena, path) : os_path(arena, path);
}

static u32 os_attributes(Span path)
{
    i64 mark = os.text.used;
    u32 attributes = GetFileAttributesW(os_path(&os.text, path));
    os.text.used = mark;
    return attributes;
}

static b32 os_is_file(Span path) { return !(os_attributes(path) & FILE_ATTRIBUTE_DIRECTORY); }

static b32 os_is_folder(Span path)
{
    return !os_is_file(path) && os_attributes(path) != INVALID_FILE_ATTRIBUTES;
}

#define OS_SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

// Null on failure, with the cause in GetLastError.
static void *os_open(Span path, u32 access, u32 sharing, u32 disposition, u32 flags)
{
    i64 mark = os.text.used;
    void *file = CreateFileW(os_path(&os.text, path), access, sharing, 0, disposition, flags, 0);
    os.text.used = mark;
    return file == INVALID_HANDLE_VALUE ? 0 : file;
}

static Names os_list(Arena *arena, Span folder, const char *pattern)
{
    Names names = {0};
    WIN32_FIND_DATAW *found = BASE_NEW(arena, WIN32_FIND_DATAW, 1);
    void *search = FindFirstFileW(os_wide(arena, TEXT_MAKE(arena, "%r%r", folder, pattern)), found);
    for (b32 more = search != INVALID_HANDLE_VALUE; more; more = FindNextFileW(search, found))
        base_intern(arena, &names,
                    TEXT_MAKE(arena, "%r%r", folder, os_narrow(arena, found->cFileName, -1)));
    if (search != INVALID_HANDLE_VALUE) FindClose(search);
    return names;
}

// A read-only view of a whole file, which outlasts its handle. Empty on failure.
static Span os_map(void *file)
{
    i64 size = 0;
    void *mapping = GetFileSizeEx(file, &size) && size
                        ? CreateFileMappingW(file, 0, PAGE_READONLY, 0, 0, 0)
                        : 0;
    if (!mapping) return (Span){0};
    const u8 *view = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
    CloseHandle(mapping);
    return (Span){view, view ? size : 0};
}

static void os_unmap(Span view)
{
    if (view.bytes) UnmapViewOfFile(view.bytes);
}

// Swaps a view for one with the same bytes and no file behind it, unless it is large.
static Span os_copy_view(Span view)
{
    void *section =
        view.length > 0 && view.length < 1 << 26
            ? CreateFileMappingW(INVALID_HANDLE_VALUE, 0, PAGE_READWRITE, 0, (u32)view.length, 0)
            : 0;
    u8 *copy = section ? MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0) : 0;
    if (section) CloseHandle(section);
    if (!copy) return view;
    memcpy(copy, view.bytes, (u64)view.length);
    os_unmap(view);
    return (Span){copy, view.length};
}

static Span os_map_path(Span path)
{
    void *file = os_open(path, GENERIC_READ, OS_SHARE_ALL, OPEN_EXISTING, 0);
    if (!file) return (Span){0};
    Span view = os_map(file);
    CloseHandle(file);
    return view;
}

// >>target Starting a command in a job, finding its processes and threads, and holding them.

#define TARGET_MOST_PROCESSES 1024
#define TARGET_MOST_MAPPINGS 256
#define TARGET_RECORDER_RANGES 8

// What to start: a file and a command line for it.
typedef struct {
    Span path, line;
} Launch;

static Launch target_through_shell(Arena *arena, Span line)
{
    Span windows = os_answer(arena, GetSystemWindowsDirectoryW(os.wide, OS_PATH_UNITS));
    return (Launch){TEXT_MAKE(arena, "%r\\System32\\cmd.exe", windows),
                    TEXT_MAKE(arena, "cmd.exe /d /s /c \"%r\"", line)};
}

// Looks as cmd does: in the current folder and then along PATH, trying each ending of PATHEXT.
static Span target_find_program(Arena *arena, Span name)
{
    Span endings = os_environment(arena, "PATHEXT"), file = base_file_name(name);
    Span folders = file.length == name.length ? os_environment(arena, "PATH") : (Span){0};
    b32 has_ending = base_cut(&file, '.').length < base_file_name(name).length;
    if (!endings.length) endings = base_span(".COM;.EXE;.BAT;.CMD");
    for (Span stem = name;;) {
        if (has_ending && os_is_file(stem)) return os_full_path(arena, stem);
        for (Span rest = endings; rest.length;) {
            Span ending = base_cut(&rest, ';'), path = TEXT_MAKE(arena, "%r%r", stem, ending);
            if (ending.length && os_is_file(path)) return os_full_path(arena, path);
        }
        if (!folders.length) return (Span){0};
        Span folder = base_cut(&folders, ';');
        if (base_starts(folder, "\"")) folder = base_slice(folder, 1, folder.length - 2);
        stem = folder.length ? TEXT_MAKE(arena, "%r\\%r", folder, name) : name;
    }
}

static Span target_resolve(Arena *arena, const Options *options, Launch *launch)
{
    Span path = target_find_program(arena, options->program);
    if (!path.length)
        return TEXT_MAKE(arena,
                         "the program '%s' was not found, here or on PATH. For a command of "
                         "the shell, write cmd /c before it",
                         options->program);
    *launch = (Launch){path, options->settings.command};
    if (base_path_ends(path, ".bat") || base_path_ends(path, ".cmd")) {
        *launch =
            target_through_shell(arena, TEXT_MAKE(arena, "\"%r\"%r", path, options->arguments));
        return (Span){0};
    }
    Image image = image_parse(os_map_path(path));
    b32 managed = image_directory(&image, IMAGE_MANAGED).length > 0; // may still run as 64-bit
    os_unmap(image.file);
    if (!image.machine || image.machine == IMAGE_MACHINE_X64 || managed) return (Span){0};
    return TEXT_MAKE(arena, "%s is %r program; causext can profile only x64 code", path,
                     image.machine == IMAGE_MACHINE_X86 ? "a 32-bit" : "not an x64");
}

// A module as one process has it mapped.
typedef struct {
    u64 base, end, name_hash;
    i32 module;
    i64 checked_us;
} Mapping;

typedef struct {
    void *handle; // null if the process is one that we leave alone
    u32 id;
    u64 created; // tells it from an earlier process with its id
    Span name;
    void *lock;       // keeps a second causext out
    u32 thread_count; // as last listed, if attached
    b32 listed, is_console_host;
    b32 entered; // the recorder has been offered to it
    Mapping *mappings;
    i32 mapping_count;
    u64 recorder_code[TARGET_RECORDER_RANGES][2]; // from and to: the image, then the pages of hooks
} Process;

// Invariant: `suspended` is set exactly while one successful SuspendThread of ours awaits its
// ResumeThread. Windows counts suspensions, so a second one would leave the thread frozen.
typedef struct {
    void *handle;
    u32 id;
    Process *process;
    b32 suspended;
    void *change; // while it is suspended in the way that Windows undoes when this handle closes
    b32 gone;
    i32 kernel;      // what the kernel said of it just before it was last read or suspended
    i64 named_us;    // when its name was last asked for
    u64 cycles;      // when it was last read
    u64 fingerprint; // of its registers then
    NT_TIB tib;
} TargetThread;

typedef struct {
    Arena *arena; // lasts for the run
    void *job, *inner_job, *root;
    u32 root_id;
    b32 attached;     // the processes are not ours: there is no job, and they must never be ended
    b32 recorded;     // the command starts suspended, and threads keep their numbers until replaced
    b32 is_abandoned; // the watchdog has ended it
    void *first_thread; // while it is suspended
    u32 first_thread_id;
    Map numbers; // by thread id: its number in the run, or -1
    i64 start_us;
    u64 start_ticks; // the same moment, by the processor's counter
    Run *run;
    Arena *run_arena; // holds what is added to `run`
    Process *processes[TARGET_MOST_PROCESSES];
    i32 process_count, processes_seen;
    u64 cycles;            // of the processes that have left the list
    TargetThread *threads; // oldest first
    Actor *actors;         // one for each of `threads`
    i32 thread_count;
    Span error;
} Target;

static struct {
    NtGetNextThreadProc *next_thread;
    NtQueryInformationThreadProc *query_thread;
    GetThreadDescriptionProc *describe_thread;
    NtCreateThreadStateChangeProc *create_change; // from Windows 11 on
    NtChangeThreadStateProc *change_state;
    b32 has_cycles, has_states; // Wine has neither
    // Windows promises a context only for a suspended thread. Wine gives one for any thread, and
    // there suspending costs the program more than twice as much.
    b32 snapshots;
} target_calls;

// The ids of the threads that we may have suspended, for the guardian of an attached process.
typedef struct {
    u32 ids[LIMIT_LIVE_THREADS];
} HoldList;

static volatile HoldList *target_holds;

// Replaces `from` by `to` in that list, where 0 is a free place.
static void target_list_hold(u32 from, u32 to)
{
    for (i32 i = 0; target_holds && i < LIMIT_LIVE_THREADS; i++) {
        if (target_holds->ids[i] != from) continue;
        target_holds->ids[i] = to;
        return;
    }
}

static void target_find_calls(void)
{
    SYSTEM_THREADS answer;
    u64 cycles = 0;
    target_calls.next_thread = (NtGetNextThreadProc *)os_procedure("ntdll.dll", "NtGetNextThread");
    target_calls.query_thread =
        (NtQueryInformationThreadProc *)os_procedure("ntdll.dll", "NtQueryInformationThread");
    target_calls.describe_thread =
        (GetThreadDescriptionProc *)os_procedure("kernelbase.dll", "GetThreadDescription");
    target_calls.create_change =
        (NtCreateThreadStateChangeProc *)os_procedure("ntdll.dll", "NtCreateThreadStateChange");
    target_calls.change_state =
        (NtChangeThreadStateProc *)os_procedure("ntdll.dll", "NtChangeThreadState");
    target_calls.snapshots = os_is_wine();
    target_calls.has_cycles = QueryThreadCycleTime(GetCurrentThread(), &cycles);
    target_calls.has_states = !target_calls.query_thread(
        GetCurrentThread(), ThreadSystemThreadInformation, &answer, sizeof(answer), 0);
}

static Target *target_new(Arena *arena, Arena *run_arena, Run *run)
{
    Target *target = BASE_NEW(arena, Target, 1);
    target->arena = arena;
    target->run_arena = run_arena;
    target->run = run;
    target->threads = BASE_NEW(arena, TargetThread, LIMIT_LIVE_THREADS);
    target->actors = BASE_NEW(arena, Actor, LIMIT_LIVE_THREADS);
    return target;
}

static b32 target_limit_job(void *job, u32 flags)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags = flags};
    return SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof(limits));
}

// An inheritable handle for one of the command's standard streams: ours, or a file.
static void *target_stream(Span path, u32 access, u32 shared)
{
    void *handle = 0, *self = GetCurrentProcess();
    if (shared &&
        DuplicateHandle(self, GetStdHandle(shared), self, &handle, 0, 1, DUPLICATE_SAME_ACCESS))
        return handle;
    handle = os_open(path.length ? path : base_span("\\\\.\\NUL"), access, OS_SHARE_ALL,
                     OPEN_EXISTING, 0);
    if (handle) SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return handle;
}

// The process is created inside the job, so there is no moment at which it could outlive us.
static b32 target_create(Target *target, Launch launch, STARTUPINFOEXW *startup)
{
    u64 size = 256;
    PROCESS_INFORMATION created = {0};
    u16 *path = os_shared_path(target->arena, launch.path),
        *line = os_wide(target->arena, launch.line);
    startup->lpAttributeList = base_allocate(target->arena, (i64)size);
    // A process may ask to break away, as Cygwin's always do, and then leaves only the inner job.
    target->job = CreateJobObjectW(0, 0);
    target->inner_job = CreateJobObjectW(0, 0);
    void *jobs[] = {target->job, target->inner_job};
    if (!target_limit_job(target->job, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE) ||
        !target_limit_job(target->inner_job, JOB_OBJECT_LIMIT_BREAKAWAY_OK) ||
        !InitializeProcThreadAttributeList(startup->lpAttributeList, 1, 0, &size) ||
        !UpdateProcThreadAttribute(startup->lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_JOB_LIST,
                                   jobs, sizeof(jobs), 0, 0))
        return 0;
    // Once in some thousand starts, Wine fails to lay out a new process, before any of it has run.
    for (i32 tries = 0;; tries++) {
        target->start_us = os_now_us();
        target->start_ticks = __rdtsc();
        if (CreateProcessW(path, line, 0, 0, 1,
                           EXTENDED_STARTUPINFO_PRESENT | (target->recorded ? CREATE_SUSPENDED : 0),
                           0, 0, &startup->StartupInfo, &created))
            break;
        if (tries == 2 || GetLastError() != ERROR_INTERNAL_ERROR) return 0;
    }
    DeleteProcThreadAttributeList(startup->lpAttributeList);
    if (target->recorded) target->first_thread = created.hThread;
    else CloseHandle(created.hThread);
    target->first_thread_id = created.dwThreadId;
    os_unthrottle(created.hProcess, PROCESS_POWER_THROTTLING_EXECUTION_SPEED);
    target->root = created.hProcess;
    target->root_id = created.dwProcessId;
    return 1;
}

static b32 target_start(Target *target, Launch launch, Span input, b32 show_output)
{
    STARTUPINFOEXW startup = {
        .StartupInfo = {.cb = sizeof(startup), .dwFlags = STARTF_USESTDHANDLES}};
    STARTUPINFOW *streams = &startup.StartupInfo;
    streams->hStdOutput =
        target_stream((Span){0}, GENERIC_WRITE, show_output ? STD_OUTPUT_HANDLE : 0);
    streams->hStdError =
        target_stream((Span){0}, GENERIC_WRITE, show_output ? STD_ERROR_HANDLE : 0);
    streams->hStdInput = target_stream(input, GENERIC_READ, 0);
    if (!streams->hStdInput || !target_create(target, launch, &startup)) {
        Span cause = os_explain(target->run_arena, GetLastError());
        target->error =
            streams->hStdInput
                ? TEXT_MAKE(target->run_arena, "cannot start %s: %r", launch.path, cause)
                : TEXT_MAKE(target->run_arena, "cannot read --input %s: %r", input, cause);
    }
    void *handles[] = {streams->hStdInput, streams->hStdOutput, streams->hStdError};
    for (i32 i = 0; i < BASE_COUNT(handles); i++)
        if (handles[i]) CloseHandle(handles[i]);
    return !target->error.length;
}

static i64 target_now_us(const Target *target) { return os_now_us() - target->start_us; }

static b32 target_has_ended(void *handle)
{
    return WaitForSingleObject(handle, 0) == WAIT_OBJECT_0;
}

static void target_note(Target *target, i64 kind, Span process)
{
    *BASE_PUSH(target->run_arena, target->run->notes) = (Note){kind, process};
}

// The lock on a process is a named event, so it goes with its holders however they end. Returns
// whether it was free.
static b32 target_lock(Process *process)
{
    i64 mark = os.text.used;
    Span name = TEXT_MAKE(&os.text, "Global\\causext-attached-%d", process->id);
    process->lock = CreateEventW(0, 1, 0, os_wide(&os.text, name));
    if (process->lock && GetLastError() == ERROR_ALREADY_EXISTS) {
        CloseHandle(process->lock);
        process->lock = 0;
    }
    os.text.used = mark;
    return process->lock != 0;
}

// A process that is still being set up has no name yet, and nothing else that it says holds.
static void target_open_process(Target *target, Process *process)
{
    void *handle =
        OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | SYNCHRONIZE, 0, process->id);
    b32 denied = !handle && GetLastError() == ERROR_ACCESS_DENIED, is_32_bit = 0;
    u32 length = OS_PATH_UNITS;
    if (denied) handle = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, process->id);
    if (!handle) return;
    if (QueryFullProcessImageNameW(handle, 0, os.wide, &length) && length) {
        process->name =
            base_clone(target->run_arena, base_file_name(os_answer(target->arena, length)));
        // A console host serves our own console's clients too, and must never be held.
        process->is_console_host = base_path_equal(process->name, base_span("conhost.exe")) ||
                                   base_path_equal(process->name, base_span("OpenConsole.exe"));
        IsWow64Process(handle, &is_32_bit);
        if ((is_32_bit || denied) && !process->is_console_host)
            target_note(target, is_32_bit ? NOTE_32_BIT : NOTE_DENIED, process->name);
        if (!is_32_bit && !denied && !process->is_console_host) process->handle = handle;
    }
    if (!process->handle) {
        CloseHandle(handle);
        return;
    }
    target->processes_seen++;
    u64 unused[3];
    GetProcessTimes(handle, &process->created, unused, unused + 1, unused + 2);
    if (!target->attached) target_lock(process);
    void *setter = target->attached ? 0 : OpenProcess(PROCESS_SET_INFORMATION, 0, process->id);
    if (!setter) return;
    os_unthrottle(setter, PROCESS_POWER_THROTTLING_EXECUTION_SPEED);
    CloseHandle(setter);
}

static void target_close_process(Target *target, Process *process)
{
    u64 cycles = 0;
    if (!process->handle) return;
    if (QueryProcessCycleTime(process->handle, &cycles)) target->cycles += cycles;
    if (process->lock) CloseHandle(process->lock);
    CloseHandle(process->handle);
    process->handle = process->lock = 0;
}

static Process *target_add_process(Target *target, u32 id)
{
    i32 at = 0;
    while (at < target->process_count && target->processes[at]->id != id) at++;
    if (at == TARGET_MOST_PROCESSES) return 0;
    if (at == target->process_count)
        target->processes[target->process_count++] = BASE_NEW(target->arena, Process, 1);
    Process *process = target->processes[at];
    process->id = id;
    process->listed = 1;
    if (!process->name.length) target_open_process(target, process);
    return process;
}

static void target_drop_unlisted(Target *target)
{
    i32 kept = 0;
    for (i32 i = 0; i < target->process_count; i++) {
        if (target->processes[i]->listed) target->processes[kept++] = target->processes[i];
        else target_close_process(target, target->processes[i]);
    }
    target->process_count = kept;
}

static void target_refuse_threads(Target *target)
{
    target->error = TEXT_MAKE(target->run_arena, "%r has more than the limit of %d threads at once",
                              target->attached ? "the process" : "the command", LIMIT_LIVE_THREADS);
}

// Adds the descendants of attached processes, but for causext and its own. An id can be used again,
// so a child must be younger than its parent.
static void target_adopt_children(Target *target)
{
    void *snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    PROCESSENTRY32W entry = {.dwSize = sizeof(entry)};
    if (snapshot == INVALID_HANDLE_VALUE) return;
    for (i32 i = 0; i < target->process_count; i++) {
        Process *parent = target->processes[i];
        for (b32 more = parent->handle && Process32FirstW(snapshot, &entry); more;
             more = Process32NextW(snapshot, &entry)) {
            if (entry.th32ProcessID == parent->id) parent->thread_count = entry.cntThreads;
            if (entry.th32ParentProcessID != parent->id ||
                entry.th32ProcessID == GetCurrentProcessId())
                continue;
            Process *child = target_add_process(target, entry.th32ProcessID);
            if (child && child->handle && child->created < parent->created)
                target_close_process(target, child);
        }
    }
    CloseHandle(snapshot);
    i64 threads = 0;
    for (i32 i = 0; i < target->process_count; i++) threads += target->processes[i]->thread_count;
    if (threads > LIMIT_LIVE_THREADS) target_refuse_threads(target);
}

// Completion ports can lose messages, so the job's own list is polled.
static void target_list_processes(Target *target)
{
    static struct {
        JOBOBJECT_BASIC_PROCESS_ID_LIST head;
        u64 more[TARGET_MOST_PROCESSES / 2 - 1];
    } list;
    for (i32 i = 0; i < target->process_count && target->attached; i++)
        target->processes[i]->listed =
            !target->processes[i]->handle || !target_has_ended(target->processes[i]->handle);
    if (target->attached) {
        target_drop_unlisted(target);
        return;
    }
    list.head.NumberOfAssignedProcesses = 0;
    b32 listed =
        QueryInformationJobObject(target->job, JobObjectBasicProcessIdList, &list, sizeof(list), 0);
    if (list.head.NumberOfAssignedProcesses > TARGET_MOST_PROCESSES / 2)
        target->error = TEXT_MAKE(target->run_arena,
                                  "the command has more than the limit of %d processes at once",
                                  TARGET_MOST_PROCESSES / 2);
    if (!listed || target->error.length) return;
    for (i32 i = 0; i < target->process_count; i++) target->processes[i]->listed = 0;
    for (u32 k = 0; k < list.head.NumberOfProcessIdsInList; k++)
        target_add_process(target, (u32)(k ? list.more[k - 1] : list.head.ProcessIdList[0]));
    target_drop_unlisted(target);
}

// The thread's number in the run. With `is_new`, an earlier thread had the same id.
static i32 target_number(Target *target, const Process *process, u32 id, b32 is_new)
{
    i32 *number = base_slot(target->arena, &target->numbers, id, -1);
    if (*number >= 0 && !is_new) return *number;
    *number = target->run->threads.count;
    *BASE_PUSH(target->run_arena, target->run->threads) = (Thread){.process = process->name};
    return *number;
}

static void target_add_thread(Target *target, Process *process, void *handle)
{
    if (target->thread_count == LIMIT_LIVE_THREADS) {
        target_refuse_threads(target);
        CloseHandle(handle);
        return;
    }
    i32 at = target->thread_count++;
    THREAD_BASIC_INFORMATION basics = {0};
    target_calls.query_thread(handle, ThreadBasicInformation, &basics, sizeof(basics), 0);
    u32 id = (u32)basics.ClientId[1];
    target->threads[at] = (TargetThread){.handle = handle, .id = id, .process = process};
    target->actors[at] =
        (Actor){.sample.thread = target_number(target, process, id, !target->recorded)};
}

// A process lists its threads oldest first, so new ones follow the newest that we know.
static void target_list_threads(Target *target, Process *process)
{
    u32 access =
        THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | SYNCHRONIZE;
    void *after = 0, *next = 0;
    for (i32 i = target->thread_count - 1; i >= 0 && !after; i--)
        if (target->threads[i].process == process) after = target->threads[i].handle;
    b32 after_has_ended = 0;
    while (!target->error.length &&
           target_calls.next_thread(process->handle, after, access, 0, 0, &next) == 0) {
        if (after_has_ended) CloseHandle(after);
        after = next;
        after_has_ended = target_has_ended(next); // it stays listed while anyone has a handle
        if (!after_has_ended) target_add_thread(target, process, next);
    }
    if (after_has_ended) CloseHandle(after);
}

// Opens a running process as the root. Returns why it cannot be profiled, or nothing.
static Span target_attach(Target *target, u32 id)
{
    Arena *arena = target->run_arena;
    target->attached = 1;
    target->root = OpenProcess(SYNCHRONIZE | PROCESS_QUERY_LIMITED_INFORMATION, 0, id);
    b32 denied = !target->root && GetLastError() == ERROR_ACCESS_DENIED;
    if (!denied && (!target->root || target_has_ended(target->root)))
        return TEXT_MAKE(arena, "no running process has the id %d", id);
    if (target->root) id = GetProcessId(target->root); // Windows ignores an id's last two bits
    if (id == GetCurrentProcessId()) return TEXT_MAKE(arena, "--pid %d is this causext itself", id);
    target->root_id = id;
    const Process *process = target_add_process(target, id);
    if (process->handle) return (Span){0};
    const Run *run = target->run;
    return TEXT_MAKE(arena, "process %d %r", id,
                     process->is_console_host ? "is a console host, which must never be held"
                     : run->notes.count && run->notes.items[0].kind == NOTE_32_BIT
                         ? "is a 32-bit process; causext can profile only x64 code"
                         : "denies access: it is protected, elevated or another user's");
}

static void target_discover(Target *target)
{
    target_list_processes(target);
    for (i32 i = 0; i < target->process_count; i++)
        if (target->processes[i]->handle) target_list_threads(target, target->processes[i]);
}

static i32 target_ask_kernel(const TargetThread *thread)
{
    SYSTEM_THREADS answer;
    if (!target_calls.has_states ||
        target_calls.query_thread(thread->handle, ThreadSystemThreadInformation, &answer,
                                  sizeof(answer), 0))
        return KERNEL_SILENT;
    return answer.State == StateWait    ? KERNEL_WAITING
           : answer.State == StateReady ? KERNEL_READY
                                        : KERNEL_RUNNING;
}

// Suspends a thread of an attached process in the way that Windows 11 undoes by itself if we die.
static b32 target_suspend_safely(TargetThread *thread)
{
    u32 earlier = 1;
    void *setter = target_holds && target_calls.create_change
                       ? OpenThread(THREAD_SET_INFORMATION, 0, thread->id)
                       : 0;
    if (!setter) return 0;
    if (target_calls.query_thread(thread->handle, ThreadSuspendCount, &earlier, sizeof(earlier),
                                  0) ||
        earlier || target_calls.create_change(&thread->change, MAXIMUM_ALLOWED, 0, setter, 0) < 0)
        thread->change = 0;
    CloseHandle(setter);
    if (thread->change &&
        target_calls.change_state(thread->change, thread->handle, 0, 0, 0, 0) < 0) {
        CloseHandle(thread->change);
        thread->change = 0;
    }
    return thread->change != 0;
}

// Only asks: the thread has stopped once GetThreadContext returns. One that the program itself has
// suspended is let go at once, since the program may count on what its ResumeThread returns.
static b32 target_suspend(TargetThread *thread)
{
    BASE_ASSERT(!thread->suspended);
    thread->kernel = target_ask_kernel(thread); // from now on it would be "waiting"
    if (target_suspend_safely(thread)) return thread->suspended = 1;
    target_list_hold(0, thread->id);
    u32 earlier = SuspendThread(thread->handle);
    thread->suspended = earlier == 0;
    if (earlier && earlier != (u32)-1) ResumeThread(thread->handle);
    if (!thread->suspended) target_list_hold(thread->id, 0);
    return thread->suspended;
}

static void target_resume(TargetThread *thread)
{
    if (!thread->suspended) return;
    if (thread->change) {
        target_calls.change_state(thread->change, thread->handle, 1, 0, 0, 0);
        CloseHandle(thread->change);
    } else {
        ResumeThread(thread->handle); // fails only if the thread has ended
        target_list_hold(thread->id, 0);
    }
    thread->change = 0;
    thread->suspended = 0;
}

// Reading a thread waits for that thread, which may itself be waiting for one that we hold: a new
// thread for its creator, say. A watchdog breaks such a deadlock by ending every hold, after 3 s by
// ending a command of ours, and after 10 s by finishing without the main thread. It touches
// the target only while `reading` is set, and so only while the main thread is inside that call.
static struct {
    void *lock; // an SRW lock
    Target *reading;
    i64 since_us;
    void (*give_up)(void); // reports what there is, and does not return
} target_watch;

#define TARGET_SILENCE "Windows did not answer about one of the command's threads"

static u32 target_watchdog(void *unused)
{
    (void)unused;
    for (i32 stuck_rounds = 0; target_calls.next_thread;) {
        Sleep(100);
        AcquireSRWLockExclusive(&target_watch.lock);
        Target *target = target_watch.reading;
        i64 stuck_us = target ? os_now_us() - target_watch.since_us : 0;
        for (i32 i = 0; stuck_us > 200000 && i < target->thread_count; i++) {
            target->run->stalls += target->threads[i].suspended;
            target_resume(&target->threads[i]);
        }
        // Counted in wake-ups, which a laptop's standby does not advance.
        stuck_rounds = stuck_us > 200000 ? stuck_rounds + 1 : 0;
        if (stuck_rounds == 30 && target->job) { // the read ends with its thread
            target->is_abandoned = 1;
            TerminateJobObject(target->job, EXIT_FAILED);
        }
        if (stuck_rounds == 100) target_watch.give_up();
        ReleaseSRWLockExclusive(&target_watch.lock);
    }
    return 0;
}

static void target_set_watch(Target *target)
{
    AcquireSRWLockExclusive(&target_watch.lock);
    target_watch.reading = target;
    target_watch.since_us = os_now_us();
    ReleaseSRWLockExclusive(&target_watch.lock);
}

// For a thread that is not suspended, this is a snapshot that is out of date at once: good for
// where the thread was, but not for reading its stack unless it is waiting.
static b32 target_read_context(Target *target, TargetThread *thread, CONTEXT *context)
{
    target_set_watch(target);
    b32 read = GetThreadContext(thread->handle, context);
    target_set_watch(0);
    if (target_calls.has_cycles) QueryThreadCycleTime(thread->handle, &thread->cycles);
    return read;
}

// Whether the thread has used more cycles since it was last read than being read costs it.
static b32 target_has_run(const TargetThread *thread)
{
    u64 cycles = 0;
    return target_calls.has_cycles && QueryThreadCycleTime(thread->handle, &cycles) &&
           cycles - thread->cycles > 200000;
}

static void target_ask_name(Target *target, i32 index)
{
    Span *known = &target->run->threads.items[target->actors[index].sample.thread].name;
    u16 *name = 0;
    if (!target_calls.describe_thread ||
        target_calls.describe_thread(target->threads[index].handle, &name) < 0)
        return;
    i64 mark = os.text.used;
    Span now = os_narrow(&os.text, name, -1);
    if (now.length && !base_equal(now, *known)) *known = base_clone(target->run_arena, now);
    os.text.used = mark;
    LocalFree(name);
}

static void target_close_thread(Target *target, i32 index)
{
    target_resume(&target->threads[index]);
    target_ask_name(target, index);
    CloseHandle(target->threads[index].handle);
}

static void target_drop_gone(Target *target)
{
    i32 kept = 0;
    for (i32 i = 0; i < target->thread_count; i++) {
        if (target->threads[i].gone) {
            target_close_thread(target, i);
        } else if (kept++ != i) {
            target->threads[kept - 1] = target->threads[i];
            target->actors[kept - 1] = target->actors[i];
        }
    }
    target->thread_count = kept;
}

static void target_thaw(Target *target)
{
    for (i32 i = 0; i < target->thread_count; i++) target_resume(&target->threads[i]);
}

// Stops every thread of the process, those that start meanwhile too, and gives where each stands. A
// thread that the program has suspended itself is read as it is.
static u64 *target_freeze(Target *target, Process *process, Arena *scratch)
{
    u64 *places = BASE_NEW(scratch, u64, LIMIT_LIVE_THREADS);
    CONTEXT *context = BASE_NEW(scratch, CONTEXT, 1);
    for (i32 done = 0; target_list_threads(target, process), done < target->thread_count;) {
        for (i32 i = done; i < target->thread_count; i++)
            if (target->threads[i].process == process) target_suspend(&target->threads[i]);
        for (; done < target->thread_count; done++) {
            context->ContextFlags = CONTEXT_CONTROL;
            if (target->threads[done].process == process &&
                target_read_context(target, &target->threads[done], context))
                places[done] = context->Rip;
        }
    }
    return places;
}

// A job that keeps no accounts answers with zeros; every real process has page faults.
static void target_account(Target *target)
{
    JOBOBJECT_BASIC_AND_IO_ACCOUNTING_INFORMATION used = {0};
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    Run *run = target->run;
    QueryInformationJobObject(target->job, JobObjectBasicAndIoAccountingInformation, &used,
                              sizeof(used), 0);
    QueryInformationJobObject(target->job, JobObjectExtendedLimitInformation, &limits,
                              sizeof(limits), 0);
    b32 known = used.BasicInfo.TotalPageFaultCount > 0;
    u64 root_cycles = 0;
    if (used.BasicInfo.TotalProcesses == 1 && QueryProcessCycleTime(target->root, &root_cycles))
        target->cycles = root_cycles;
    b32 saw_all = root_cycles || used.BasicInfo.TotalProcesses == (u32)target->processes_seen;
    run->user_us = known ? used.BasicInfo.TotalUserTime / 10 : -1;
    run->kernel_us = known ? used.BasicInfo.TotalKernelTime / 10 : -1;
    run->page_faults = known ? (i64)used.BasicInfo.TotalPageFaultCount : -1;
    run->read_bytes = known ? used.IoInfo.ReadTransferCount : -1;
    run->written_bytes = known ? used.IoInfo.WriteTransferCount : -1;
    run->peak_bytes = known ? limits.PeakJobMemoryUsed : -1;
    run->cycles = known && saw_all && target->cycles ? (i64)target->cycles : -1;
}

// Resumes every thread. After a clean end, whatever outlives the command is named and left
// running; otherwise the whole job is ended.
static void target_finish(Target *target, b32 clean)
{
    target_thaw(target);
    for (i32 i = 0; i < target->thread_count; i++) target_close_thread(target, i);
    for (i32 i = 0; i < target->process_count && target->attached; i++)
        target_close_process(target, target->processes[i]);
    if (target->attached && target->root) CloseHandle(target->root);
    if (!target->job) return;
    target_list_processes(target);
    for (i32 i = 0, tries = 0; clean && i < target->process_count && tries < 20; i++) {
        if (target->processes[i]->name.length || target->processes[i]->id == target->root_id)
            continue;
        Sleep(10); // one has only just been started: wait for its name
        target_list_processes(target);
        tries++;
        i = -1;
    }
    if (clean) target_limit_job(target->job, 0);
    else TerminateJobObject(target->job, EXIT_FAILED);
    i64 patience_us = os_now_us() + (clean ? 50000 : 5000000); // for those that are exiting
    for (i32 i = 0; i < target->process_count; i++) {
        Process *process = target->processes[i];
        u32 wait_ms = (u32)(BASE_MAX(patience_us - os_now_us(), 0) / 1000);
        b32 ended =
            process->handle && WaitForSingleObject(process->handle, wait_ms) == WAIT_OBJECT_0;
        if (clean && !ended && !process->is_console_host && process->id != target->root_id)
            target_note(target, NOTE_OUTLIVED,
                        process->name.length ? process->name : base_span("A process"));
        target_close_process(target, process);
    }
    if (target->root) {
        target_account(target);
        CloseHandle(target->root);
    }
    CloseHandle(target->inner_job);
    CloseHandle(target->job);
}

// >>symbol Modules, and addresses to functions and lines. DbgHelp is never called during a hold.

#define SYMBOL_BASE 0x10000000ULL // each module has a DbgHelp session to itself, at this address
#define SYMBOL_NAME_UNITS 2000
#define SYMBOL_MOST_ALIASES 8
#define SYMBOL_SEARCHED_BYTES (1 << 20)
#define SYMBOL_EPOCH_US 250000 // generated code that was sampled is seldom replaced sooner

typedef struct {
    Image image; // mapped only while a run needs it, so that --prepare can rebuild the file
    b32 mapped;
    u64 identity;
    u64 build;
    i64 size;
    ImageSymbols table;
    b32 listed;  // `table` is filled
    b32 loaded;  // the PDB has been sought
    b32 open;    // DbgHelp has it now
    Namer namer; // of its debug information, if `name` is set
    b32 is_go, warned, is_set_aside;
    Span pdb_folders;
} ModuleFile;

typedef struct {
    Span name;
    i32 previous; // at the same address, or -1
    i32 module;
    i64 start, size;
    b32 is_function; // and so `size` is its code's
} Public;

// Where an address was first seen, for the tables that belong to one process at one time.
typedef struct {
    u64 absolute;
    i64 time_us; // by our clock
    u32 process;
} Sighting;

typedef struct {
    Namer namer;
    u32 process;
    i64 start_us; // of the table's clock, by ours
} ProcessTable;

typedef struct {
    Ledger *ledger;
    Arena *arena;
    BASE_LIST(Sighting) sightings;  // one for each of the ledger's addresses
    BASE_LIST(ProcessTable) tables; // of the last run
    i64 runtime;                    // MAKER_DOTNET or MAKER_NODE, once one has been seen
    b32 logs_methods;               // .NET has been asked to
    b32 has_go;
    Run *run;                    // that takes notes of damage
    BASE_LIST(ModuleFile) files; // one for each of the ledger's modules
    Map addresses, stacks;
    BASE_LIST(Public) publics;
    Map publics_at;    // by module and offset: the last of `publics` there
    i32 listing;       // the module whose names DbgHelp is giving
    i32 first_unnamed; // every address before this one has its sources
    i32 first_unowned; // ... and every stack before this one its final owner
    Span search_path, windows, system;
    struct {
        SymInitializeWProc *initialize;
        SymCleanupProc *cleanup;
        SymLoadModuleExWProc *load_module;
        SymGetModuleInfoW64Proc *module_info;
        SymEnumSymbolsWProc *list;
        SymFromAddrWProc *function;
        SymGetLineFromAddrW64Proc *line;
        SymAddrIncludeInlineTraceProc *count_inlined;
        SymQueryInlineTraceProc *query_inlined;
        SymFromInlineContextWProc *inlined_function;
        SymGetLineFromInlineContextWProc *inlined_line;
    } calls;
    struct {
        SYMBOL_INFOW info;
        u16 more[SYMBOL_NAME_UNITS];
    } found;
    i64 first_session; // --against has two sets of them
} Symbols;

// The kernel names a mapped file by its device. Opening that name gives the usual path.
static Span symbol_mapped_path(Arena *arena, Span device_path)
{
    UNICODE_STRING name = {.Buffer = os_wide(arena, device_path)};
    while (name.Buffer[name.Length / 2]) name.Length += 2;
    name.MaximumLength = name.Length;
    OBJECT_ATTRIBUTES attributes = {.Length = sizeof(attributes), .ObjectName = &name};
    NtOpenFileProc *open_file = (NtOpenFileProc *)os_procedure("ntdll.dll", "NtOpenFile");
    void *file = 0;
    u64 status[2];
    if (open_file(&file, SYNCHRONIZE | FILE_READ_ATTRIBUTES, &attributes, status, OS_SHARE_ALL, 0) <
        0)
        return device_path;
    Span usual = os_answer(arena, GetFinalPathNameByHandleW(file, os.wide, OS_PATH_UNITS, 0));
    CloseHandle(file);
    if (base_starts(usual, "\\\\?\\UNC\\")) return TEXT_MAKE(arena, "\\%r", base_skip(usual, 7));
    return usual.length ? base_skip(usual, 4)
                        : TEXT_MAKE(arena, "\\\\?\\GLOBALROOT%r", device_path);
}

static Span symbol_mapped_name(Arena *arena, void *process, u64 address)
{
    return os_answer(arena, K32GetMappedFileNameW(process, address, os.wide, OS_PATH_UNITS));
}

static Span symbol_start(Symbols *symbols, const Options *options)
{
    Arena *arena = symbols->arena;
    static i64 started;
    symbols->first_session = 0x7f000000 - (started++ << 24);
    Span own = options->text[OPTION_DBGHELP];
    void *library = own.length ? LoadLibraryExW(os_wide(arena, os_full_path(arena, own)), 0,
                                                LOAD_WITH_ALTERED_SEARCH_PATH)
                               : LoadLibraryExW(os_wide(arena, base_span("dbghelp.dll")), 0,
                                                LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!own.length) own = base_span("dbghelp.dll");
    if (!library) {
        Span cause = os_explain(arena, GetLastError());
        return TEXT_MAKE(arena, "cannot load %s: %r", own, cause);
    }
    if (options->given[OPTION_DBGHELP] &&
        base_starts((Span){(const u8 *)library + 64, 32}, "Wine builtin DLL"))
        os_complain(base_span("note: Wine has loaded its own DbgHelp in place of --dbghelp. To "
                              "use that one, add dbghelp=n to WINEDLLOVERRIDES"));
    SymSetOptionsProc *set_options = (SymSetOptionsProc *)GetProcAddress(library, "SymSetOptions");
    symbols->calls.initialize = (SymInitializeWProc *)GetProcAddress(library, "SymInitializeW");
    symbols->calls.cleanup = (SymCleanupProc *)GetProcAddress(library, "SymCleanup");
    symbols->calls.load_module =
        (SymLoadModuleExWProc *)GetProcAddress(library, "SymLoadModuleExW");
    symbols->calls.module_info =
        (SymGetModuleInfoW64Proc *)GetProcAddress(library, "SymGetModuleInfoW64");
    symbols->calls.list = (SymEnumSymbolsWProc *)GetProcAddress(library, "SymEnumSymbolsW");
    symbols->calls.function = (SymFromAddrWProc *)GetProcAddress(library, "SymFromAddrW");
    symbols->calls.line =
        (SymGetLineFromAddrW64Proc *)GetProcAddress(library, "SymGetLineFromAddrW64");
    symbols->calls.count_inlined =
        (SymAddrIncludeInlineTraceProc *)GetProcAddress(library, "SymAddrIncludeInlineTrace");
    symbols->calls.query_inlined =
        (SymQueryInlineTraceProc *)GetProcAddress(library, "SymQueryInlineTrace");
    symbols->calls.inlined_function =
        (SymFromInlineContextWProc *)GetProcAddress(library, "SymFromInlineContextW");
    symbols->calls.inlined_line =
        (SymGetLineFromInlineContextWProc *)GetProcAddress(library, "SymGetLineFromInlineContextW");
    if (!set_options || !symbols->calls.inlined_line) // the newest of them
        return TEXT_MAKE(arena, "%s is not DbgHelp 6.2 or later", own);
    set_options(SYMOPT_UNDNAME | SYMOPT_LOAD_LINES | SYMOPT_FAIL_CRITICAL_ERRORS |
                SYMOPT_EXACT_SYMBOLS | SYMOPT_NO_PROMPTS);
    Span inherited = os_environment(arena, "_NT_SYMBOL_PATH");
    symbols->search_path = TEXT_MAKE(arena, "%r;%r", options->text[OPTION_SYMBOLS], inherited);
    symbols->windows = os_answer(arena, GetSystemWindowsDirectoryW(os.wide, OS_PATH_UNITS));
    u64 ntdll = (u64)GetModuleHandleA("ntdll.dll");
    symbols->system = base_folder(
        symbol_mapped_path(arena, symbol_mapped_name(arena, GetCurrentProcess(), ntdll)));
    return (Span){0};
}

static b32 symbol_is_system(const Symbols *symbols, Span path, const Image *image)
{
    Span within = base_skip(path, symbols->windows.length);
    // Wine may name one of its own DLLs by its place on Unix, but it marks the file.
    if (base_starts(base_skip(image->file, 64), "Wine builtin DLL")) return 1;
    if (symbols->system.length && base_path_at(path, 0, symbols->system)) return 1;
    return base_path_at(path, 0, symbols->windows) &&
           (base_path_at(within, 0, base_span("\\System32\\")) ||
            base_path_at(within, 0, base_span("\\WinSxS\\")));
}

// A program that goes on may replace a DLL of its own, which it cannot while we have the file open.
static b32 symbol_may_be_replaced(const Symbols *symbols, i64 id)
{
    const Module *module = &symbols->ledger->modules.items[id];
    return options_has_windows(&symbols->ledger->settings) && !module->system &&
           base_path_ends(module->path, ".dll");
}

static const Image *symbol_image(Symbols *symbols, i64 module)
{
    ModuleFile *file = &symbols->files.items[module];
    Span path = symbols->ledger->modules.items[module].path;
    if (!file->mapped && path.length)
        file->image =
            image_parse(symbol_may_be_replaced(symbols, module) ? os_copy_view(os_map_path(path))
                                                                : os_map_path(path));
    file->mapped = 1;
    return &file->image;
}

static const ImageSymbol *symbol_from_table(Symbols *symbols, const Address *address)
{
    ModuleFile *file = &symbols->files.items[address->module];
    const Image *image = symbol_image(symbols, address->module);
    if (!file->listed) file->table = image_list_symbols(symbols->arena, image);
    file->listed = 1;
    return image_find_symbol(image, &file->table, address->offset);
}

// GNU's linker is at version 2.
static i64 symbol_find_maker(Span name, const Image *image)
{
    if (image_directory(image, IMAGE_MANAGED).length ||
        base_path_equal(name, base_span("coreclr.dll")) ||
        base_path_equal(name, base_span("clrjit.dll")))
        return MAKER_DOTNET;
    if (base_path_equal(name, base_span("node.exe"))) return MAKER_NODE;
    if (go_made(image)) return MAKER_GO;
    return image->linker == 2 ? MAKER_GCC : MAKER_OTHER;
}

// Tells one build of a file from the next, even within the second that its time stamp counts.
static u64 symbol_build(const Image *image)
{
    return base_hash(base_slice(image->file, 0, 4096)) + base_hash(image_pdb_record(image)) +
           base_hash(base_slice(image->functions, 0, 1 << 16));
}

// The module for a mapped file, or with no name the one that stands for all generated code. A file
// that was rebuilt between runs is a new module under the old name; another file of the same name
// gets a number.
static i32 symbol_module(Symbols *symbols, Arena *scratch, Span device_path)
{
    Ledger *ledger = symbols->ledger;
    u64 identity = base_hash(device_path);
    for (i32 id = symbols->files.count - 1; id >= 0; id--) {
        if (symbols->files.items[id].identity != identity) continue;
        if (symbol_build(symbol_image(symbols, id)) == symbols->files.items[id].build) return id;
        break;
    }
    Module module = {.name = base_span(LEDGER_GENERATED), .symbols = SYMBOLS_JIT};
    if (device_path.length) {
        module =
            (Module){.path = base_clone(ledger->arena, symbol_mapped_path(scratch, device_path))};
        module.name = base_file_name(module.path);
    }
    for (i32 id = 0; id < ledger->modules.count && module.path.length; id++) {
        const Module *other = &ledger->modules.items[id];
        if (base_path_equal(other->path, module.path)) module.name = other->name;
        else if (base_path_equal(other->name, module.name))
            module.name = TEXT_MAKE(ledger->arena, "%r#%d", module.name, ledger->modules.count);
    }
    i32 id = ledger->modules.count;
    *BASE_PUSH(ledger->arena, ledger->modules) = module;
    ModuleFile *file = BASE_PUSH(symbols->arena, symbols->files);
    file->identity = identity;
    file->build = symbol_build(symbol_image(symbols, id));
    file->size = file->image.size;
    Module *added = &ledger->modules.items[id];
    added->system = symbol_is_system(symbols, module.path, &file->image);
    added->maker = added->system ? MAKER_OTHER : symbol_find_maker(module.name, &file->image);
    if (added->maker >= MAKER_DOTNET) symbols->runtime = added->maker;
    file->namer.arena = symbols->arena;
    file->is_go =
        added->maker == MAKER_GO && go_open(&file->namer, &file->image); // stacks need it at once
    symbols->has_go |= file->is_go;
    return id;
}

// Generated code belongs to one process at one time, so it is a new address in each, and after a
// while in the same. Precompiled .NET code is new once its methods are logged.
static i32 symbol_address_in(Symbols *symbols, i32 module, i64 offset, Sighting sighting)
{
    Ledger *ledger = symbols->ledger;
    const Module *owner = &ledger->modules.items[module];
    u64 key = (u64)module << 40 ^ (u64)offset;
    if (owner->symbols == SYMBOLS_JIT)
        key = base_mix(base_mix(sighting.absolute) +
                       base_pair(sighting.process, sighting.time_us / SYMBOL_EPOCH_US));
    else if (owner->maker == MAKER_DOTNET) key ^= (u64)symbols->logs_methods << 63;
    i32 id = base_lookup(symbols->arena, &symbols->addresses, key, ledger->addresses.count);
    if (id < ledger->addresses.count) return id;
    *BASE_PUSH(ledger->arena, ledger->addresses) = (Address){.module = module, .offset = offset};
    *BASE_PUSH(symbols->arena, symbols->sightings) = sighting;
    return id;
}

static i32 symbol_address(Symbols *symbols, i32 module, i64 offset)
{
    return symbol_address_in(symbols, module, offset, (Sighting){0});
}

static i32 symbol_stack(Symbols *symbols, i32 parent, i32 address)
{
    Ledger *ledger = symbols->ledger;
    i32 id = base_lookup(symbols->arena, &symbols->stacks, (u64)(parent + 1) << 32 | (u64)address,
                         ledger->stacks.count);
    if (id == ledger->stacks.count) ledger_add_stack(ledger, parent, address);
    return id;
}

// The root of every stack that was too deep to read whole.
static i32 symbol_cut_stack(Symbols *symbols)
{
    Ledger *ledger = symbols->ledger;
    i32 id = 0;
    while (id < ledger->modules.count && !base_is(ledger->modules.items[id].name, LEDGER_CUT)) id++;
    if (id == ledger->modules.count) {
        *BASE_PUSH(ledger->arena, ledger->modules) =
            (Module){.name = base_span(LEDGER_CUT), .system = 1};
        *BASE_PUSH(symbols->arena, symbols->files) = (ModuleFile){.loaded = 1};
    }
    return symbol_stack(symbols, -1, symbol_address(symbols, id, 0));
}

// DbgHelp accepts any value that is unique.
static void *symbol_session(const Symbols *symbols, i64 module)
{
    return (void *)(symbols->first_session + 4 * module);
}

// What the file at `path` is to a module with this CodeView record: SYMBOLS_PDB if they match.
// Wine's DbgHelp corrupts its heap on a file that is no whole PDB, so it never gets to see one.
static i32 symbol_judge_pdb(Span path, Span record)
{
    if (!os_is_file(path)) return SYMBOLS_MISSING;
    Span file = os_map_path(path), guid = image_pdb_guid(file);
    b32 compressed = base_starts(file, "Microsoft MSFZ"); // only DbgHelp can tell
    i32 verdict = compressed || base_equal(guid, base_slice(record, 4, 16)) ? SYMBOLS_PDB
                  : guid.length                                             ? SYMBOLS_STALE
                                                                            : SYMBOLS_UNREADABLE;
    os_unmap(file);
    return verdict;
}

// Seeks the PDB beside the module, along the search path and where it was linked. The first that
// matches wins, and failing that the first that exists.
static i32 symbol_find_pdb(const Symbols *symbols, Arena *scratch, Span module, Span record,
                           Span *found)
{
    Span recorded = image_string(base_skip(record, 24));
    Span folders = TEXT_MAKE(scratch, "%r;%r;%r", base_folder(module), symbols->search_path,
                             base_folder(recorded));
    i32 best = SYMBOLS_MISSING;
    *found = recorded;
    while (folders.length && best != SYMBOLS_PDB) {
        Span folder = base_cut(&folders, ';');
        Span path = TEXT_MAKE(scratch, "%r%r%r", folder, base_path_ends(folder, "\\") ? "" : "\\",
                              base_file_name(recorded));
        i32 verdict = folder.length ? symbol_judge_pdb(path, record) : SYMBOLS_MISSING;
        if (verdict != SYMBOLS_PDB && (verdict == SYMBOLS_MISSING || best != SYMBOLS_MISSING))
            continue;
        best = verdict;
        *found = path;
    }
    return best;
}

// Opens the module's DbgHelp session, and returns whether that has its PDB.
static b32 symbol_open(Symbols *symbols, Arena *scratch, i32 id)
{
    const Module *module = &symbols->ledger->modules.items[id];
    ModuleFile *file = &symbols->files.items[id];
    Span record = image_pdb_record(symbol_image(symbols, id));
    void *session = symbol_session(symbols, id);
    IMAGEHLP_MODULEW64 *info = BASE_NEW(scratch, IMAGEHLP_MODULEW64, 1);
    info->SizeOfStruct = sizeof(*info) - 8; // older copies refuse the two newest fields
    // DbgHelp tries the path that was linked before any folder, so a bad file there is kept from
    // it.
    Span linked = image_string(base_skip(record, 24));
    void *barred = symbol_judge_pdb(linked, record) == SYMBOLS_UNREADABLE
                       ? os_open(linked, GENERIC_READ, 0, OPEN_EXISTING, 0)
                       : 0;
    os.reading = module->path;
    if (symbols->calls.initialize(session, os_wide(scratch, file->pdb_folders), 0)) {
        file->open = symbols->calls.load_module(session, 0, os_shared_path(scratch, module->path),
                                                0, SYMBOL_BASE, (u32)file->size, 0, 0) &&
                     symbols->calls.module_info(session, SYMBOL_BASE, info) &&
                     info->SymType == SymPdb && !info->PdbUnmatched &&
                     base_equal((Span){(const u8 *)info->PdbSig70, 16}, base_slice(record, 4, 16));
        if (!file->open) symbols->calls.cleanup(session);
    }
    os.reading = (Span){0};
    if (barred) CloseHandle(barred);
    return file->open;
}

// DbgHelp keeps a PDB open, which would keep --prepare from linking again.
static void symbol_close_all(Symbols *symbols)
{
    for (i32 id = 0; id < symbols->files.count; id++) {
        if (symbols->files.items[id].open) symbols->calls.cleanup(symbol_session(symbols, id));
        symbols->files.items[id].open = 0;
    }
}

// They are opened again when a name is needed.
static void symbol_close_replaceable(Symbols *symbols)
{
    for (i32 id = 0; id < symbols->files.count; id++) {
        ModuleFile *file = &symbols->files.items[id];
        if (!file->open || !symbol_may_be_replaced(symbols, id)) continue;
        symbols->calls.cleanup(symbol_session(symbols, id));
        file->open = 0;
        file->is_set_aside = 1;
    }
}

static void symbol_reopen_all(Symbols *symbols, Arena *scratch)
{
    for (i32 id = 0; id < symbols->files.count; id++)
        if (symbols->ledger->modules.items[id].symbols == SYMBOLS_PDB &&
            !symbols->files.items[id].open)
            symbol_open(symbols, scratch, id);
}

// A PDB holds names as UTF-8, but DbgHelp widens them as if they were in the ANSI code page.
static Span symbol_name(Arena *arena, const SYMBOL_INFOW *info)
{
    i32 length =
        (i32)BASE_MIN(info->NameLen, SYMBOL_NAME_UNITS - 1); // NameLen can exceed the buffer
    u8 *bytes = BASE_NEW(arena, u8, 2 * length);
    b32 lossy = 0;
    Span raw = {bytes, WideCharToMultiByte(CP_ACP, WC_NO_BEST_FIT_CHARS, info->Name, length, bytes,
                                           2 * length, 0, &lossy)};
    b32 is_utf8 = !lossy && raw.length &&
                  MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, bytes, (i32)raw.length, 0, 0);
    return image_string(is_utf8 ? raw : os_narrow(arena, info->Name, length));
}

// Functions that the linker folded into one keep their public names, all at one address.
static b32 symbol_note_public(SYMBOL_INFOW *info, u32 size, void *context)
{
    Symbols *symbols = context;
    if (info->Tag != SymTagPublicSymbol && info->Tag != SymTagFunction) return 1;
    i32 *newest = base_slot(symbols->arena, &symbols->publics_at,
                            base_pair(symbols->listing, (i64)(info->Address - SYMBOL_BASE)), -1);
    i32 previous = *newest;
    *newest = symbols->publics.count;
    *BASE_PUSH(symbols->arena, symbols->publics) =
        (Public){symbol_name(symbols->arena, info),  previous, symbols->listing,
                 (i64)(info->Address - SYMBOL_BASE), size,     info->Tag == SymTagFunction};
    return 1;
}

// `name` followed by the other names of the function that starts at `start`.
static Span symbol_add_aliases(Symbols *symbols, i64 module, i64 start, Span name)
{
    i32 at = base_find(&symbols->publics_at, base_pair(module, start));
    for (i32 count = 1; at >= 0 && count < SYMBOL_MOST_ALIASES;
         at = symbols->publics.items[at].previous) {
        Span other = symbols->publics.items[at].name;
        // A C++ function's public name is a decorated form of one that it already has.
        if (!other.length || other.bytes[0] == '.' || other.bytes[0] == '?' ||
            base_starts(other, "_Z") || base_starts(other, "_R") || column_function_is(name, other))
            continue;
        name = TEXT_MAKE(symbols->ledger->arena, "%r" LEDGER_ALIAS "%r", name, other);
        count++;
    }
    return name;
}

static SYMBOL_INFOW *symbol_buffer(Symbols *symbols)
{
    symbols->found.info =
        (SYMBOL_INFOW){.SizeOfStruct = sizeof(SYMBOL_INFOW), .MaxNameLen = SYMBOL_NAME_UNITS};
    return &symbols->found.info;
}

// The function in the buffer, at `line`. The two odd line numbers are markers for debuggers.
static Source symbol_source(Symbols *symbols, const IMAGEHLP_LINEW64 *line, b32 has_line)
{
    Arena *arena = symbols->ledger->arena;
    Source source = {.function = symbol_name(arena, &symbols->found.info)};
    if (has_line && line->LineNumber != 0xfeefee && line->LineNumber != 0xf00f00) {
        source.file = os_narrow(arena, line->FileName, -1);
        source.line = line->LineNumber;
    }
    return source;
}

// A Namer's state for DbgHelp.
typedef struct {
    Symbols *symbols;
    i32 module;
} PdbTable;

static i32 symbol_find_in_pdb(Namer *namer, const Image *image, Span name, CodeRange *range)
{
    const PdbTable *table = namer->state;
    Symbols *symbols = table->symbols;
    i32 count = 0;
    (void)image;
    for (const Public *known = symbols->publics.items; known < BASE_END(symbols->publics);
         known++) {
        if (known->module != table->module || !base_equal(known->name, name)) continue;
        count += !count || known->start != range->start;
        if (known->is_function || known->start != range->start)
            *range = (CodeRange){known->start, known->start + known->is_function * known->size, 0};
    }
    return count + (count && symbol_add_aliases(symbols, table->module, range->start, name).length >
                                 name.length);
}

static i32 symbol_from_pdb(Namer *namer, const Image *image, Address *address, Source *sources)
{
    Symbols *symbols = ((const PdbTable *)namer->state)->symbols;
    ModuleFile *file = &symbols->files.items[address->module];
    if (file->is_set_aside && symbol_build(image) == file->build)
        symbol_open(symbols, symbols->arena, (i32)address->module);
    file->is_set_aside = 0;
    if (!file->open) return 0;
    void *session = symbol_session(symbols, address->module);
    IMAGEHLP_LINEW64 line = {.SizeOfStruct = sizeof(line)};
    u64 at = SYMBOL_BASE + (u64)address->offset, displacement = 0;
    u32 column = 0, context = 0, frame = 0;
    Span code = image_at(image, address->offset);
    if (base_read(code, 0, 1) == 0xe9 && base_read(code, 5, 1) == 0xe9 &&
        !image_find_range(image, address->offset).unwind)
        at += 5 + (u64)code_signed(code, 1, 4); // in the jump table of an incremental link
    SYMBOL_INFOW *info = symbol_buffer(symbols);
    if (!symbols->calls.function(session, at, &displacement, info) || info->Flags & SYMFLAG_EXPORT)
        return 0;
    i64 start = (i64)(info->Address - SYMBOL_BASE), offset = (i64)(at - SYMBOL_BASE);
    b32 within = (info->Tag == SymTagFunction || info->Tag == SymTagData) && offset >= start &&
                 offset - start < BASE_MAX(info->Size, 1);
    if (start < 0 || start > image->size ||
        (!within && !image_symbol_covers(image, start, offset, 0)))
        return 0;
    address->start = start;
    address->end = BASE_MAX(address->end, start + info->Size);

    u32 inlined = symbols->calls.count_inlined(session, at);
    if (inlined && !symbols->calls.query_inlined(session, at, 0, at, at, &context, &frame))
        inlined = 0;
    sources[0] = symbol_source(
        symbols, &line,
        inlined ? symbols->calls.inlined_line(session, at, context + inlined, 0, &column, &line)
                : symbols->calls.line(session, at, &column, &line));
    sources[0].function = symbol_add_aliases(symbols, address->module, start, sources[0].function);
    if (sources[0].line && symbols->calls.line(session, SYMBOL_BASE + (u64)start, &column, &line))
        sources[0].declared = line.LineNumber;
    i32 count = 1;
    for (u32 depth = BASE_MIN(inlined, LIMIT_INLINE_DEPTH); depth-- > 0;) {
        if (!symbols->calls.inlined_function(session, at, context + depth, &displacement,
                                             symbol_buffer(symbols)))
            break;
        sources[count++] = symbol_source(
            symbols, &line,
            symbols->calls.inlined_line(session, at, context + depth, 0, &column, &line));
    }
    return count;
}

static void symbol_load_pdb(Symbols *symbols, Arena *scratch, i32 id, Span record)
{
    Module *module = &symbols->ledger->modules.items[id];
    ModuleFile *file = &symbols->files.items[id];
    Span path = {0};
    i32 found = symbol_find_pdb(symbols, scratch, module->path, record, &path);
    // With no file at hand, DbgHelp may still find one in a symbol store.
    file->pdb_folders =
        found == SYMBOLS_PDB ? base_clone(symbols->arena, base_folder(path)) : symbols->search_path;
    module->pdb = base_clone(symbols->ledger->arena, path);
    module->symbols = found != SYMBOLS_UNREADABLE && symbol_open(symbols, scratch, id) ? SYMBOLS_PDB
                      : found == SYMBOLS_PDB ? SYMBOLS_UNREADABLE
                                             : found;
    symbols->listing = id;
    if (file->open) {
        PdbTable *table = BASE_NEW(symbols->arena, PdbTable, 1);
        *table = (PdbTable){symbols, id};
        file->namer = (Namer){symbol_from_pdb, symbol_find_in_pdb, symbols->arena, table, 0};
    }
    if (file->open && !module->system)
        symbols->calls.list(symbol_session(symbols, id), SYMBOL_BASE,
                            os_wide(scratch, base_span("*")), symbol_note_public, symbols);
}

// MinGW's start-up code always brings some DWARF. The program's own code has it if `main` does; in
// Rust that is the compiler's, and has none.
static b32 symbol_has_own_dwarf(ModuleFile *file, const Image *image)
{
    const Dwarf *dwarf = file->namer.state;
    for (i32 i = 0; i < file->table.list.count; i++)
        if (base_is(file->table.list.items[i].name, "main") ||
            base_is(file->table.list.items[i].name, "WinMain"))
            return namer_find_extent(&dwarf->ranges, file->table.list.items[i].address) != 0 ||
                   base_path_find(
                       base_slice(image_section(image, ".debug_str"), 0, SYMBOL_SEARCHED_BYTES),
                       "rustc version") >= 0;
    return 1;
}

static void symbol_load(Symbols *symbols, Arena *scratch, i32 id)
{
    Module *module = &symbols->ledger->modules.items[id];
    ModuleFile *file = &symbols->files.items[id];
    Span record = image_pdb_record(symbol_image(symbols, id));
    file->loaded = 1;
    symbol_from_table(symbols, &(Address){.module = id});
    const Image *image = symbol_image(symbols, id);
    if (file->table.has_coff) module->symbols = SYMBOLS_COFF;
    if (file->is_go) module->symbols = SYMBOLS_GO;
    if (!module->system && module->maker <= MAKER_GCC &&
        base_path_find(base_slice(image_section(image, ".rdata"), 0, SYMBOL_SEARCHED_BYTES),
                       "library/core/src") >= 0)
        module->maker = MAKER_RUST; // its panics name the compiler's sources
    if (image_string(base_skip(record, 24)).length && !image_directory(image, IMAGE_MANAGED).length)
        symbol_load_pdb(symbols, scratch, id, record);
    // A program with a PDB may still have its C runtime's DWARF.
    else if (!module->system && !file->is_go && dwarf_open(&file->namer, image))
        module->symbols = SYMBOLS_DWARF;
    if (module->symbols == SYMBOLS_DWARF && !file->namer.damaged &&
        !symbol_has_own_dwarf(file, image))
        module->symbols = file->table.has_coff ? SYMBOLS_COFF : SYMBOLS_NONE;
}

// Precompiled code is listed by the start of its function, which `address` has from .pdata.
static i32 symbol_from_process(Symbols *symbols, i32 id, Address *address, Source *sources)
{
    Sighting sighting = symbols->sightings.items[id];
    b32 is_precompiled = symbols->ledger->modules.items[address->module].maker == MAKER_DOTNET;
    for (ProcessTable *table = symbols->tables.items; table < BASE_END(symbols->tables); table++) {
        i64 shift = (i64)sighting.absolute - address->offset;
        Address absolute = {.offset = shift + (is_precompiled ? address->start : address->offset)};
        ((Jit *)table->namer.state)->asked_us = sighting.time_us - table->start_us;
        if (table->process != sighting.process ||
            !table->namer.name(&table->namer, 0, &absolute, sources))
            continue;
        sources[0].function = base_clone(symbols->ledger->arena, sources[0].function);
        sources[0].file = base_clone(symbols->ledger->arena, sources[0].file);
        address->start = absolute.start - shift;
        if (!is_precompiled) address->end = absolute.end - shift;
        return 1;
    }
    return 0;
}

static void symbol_note_damage(Symbols *symbols, Span name)
{
    *BASE_PUSH(symbols->ledger->arena, symbols->run->notes) =
        (Note){NOTE_DAMAGED, base_clone(symbols->ledger->arena, name)};
}

// A function's code from where its calls can be counted, to which `range` is moved.
static Span symbol_entry(Symbols *symbols, i64 module, CodeRange *range)
{
    const Image *image = symbol_image(symbols, module);
    if (symbols->files.items[module].is_go)
        range->start += go_check_bytes(image_at(image, range->start));
    return base_slice(image_at(image, range->start), 0, range->end - range->start);
}

// Asks the module's debug information, then its process's tables, and then its symbol table.
static void symbol_name_address(Symbols *symbols, i32 id)
{
    Ledger *ledger = symbols->ledger;
    Address *address = &ledger->addresses.items[id];
    ModuleFile *file = &symbols->files.items[address->module];
    Source sources[LIMIT_INLINE_DEPTH + 1];
    if (address->source_count) return;
    const Image *image = symbol_image(symbols, address->module);
    CodeRange range = image_find_function(image, address->offset);
    if (!image->functions.length)
        range = (CodeRange){address->offset / 4096 * 4096, address->offset / 4096 * 4096 + 4096, 0};
    address->spin = code_is_spin(image, address->offset);
    address->start = range.start;
    address->end = range.end;
    os.reading = file->open ? ledger->modules.items[address->module].path : (Span){0};
    i32 count = file->namer.name ? file->namer.name(&file->namer, image, address, sources) : 0;
    os.reading = (Span){0};
    if (file->namer.damaged && !file->warned++)
        symbol_note_damage(symbols, ledger->modules.items[address->module].name);
    if (!count) count = symbol_from_process(symbols, id, address, sources);
    if (!count) {
        const ImageSymbol *symbol = symbol_from_table(symbols, address);
        sources[count++] = (Source){.function = symbol ? symbol->name : (Span){0}};
        if (symbol) address->start = symbol->address;
    }
    if (base_starts(sources[0].function, "_") || base_starts(sources[0].function, "?"))
        sources[0].function =
            mangle_name_type(ledger->arena, mangle_undo(ledger->arena, sources[0].function));
    address->first_source = ledger->sources.count;
    for (i32 i = 0; i < count; i++) {
        // Inlined library code stays with its caller.
        if (i && (!sources[i].function.length || role_is_library(&sources[i]))) continue;
        *BASE_PUSH(ledger->arena, ledger->sources) = sources[i];
        address->source_count++;
    }
    const Module *module = &ledger->modules.items[address->module];
    if (!file->namer.damaged) address->role = role_find(module, ledger_innermost(ledger, address));
    if (module->system || !options_has_windows(&ledger->settings)) return;
    i64 mark = os.text.used;
    const char *why = 0;
    code_move_start(
        &(Writer){.arena = &os.text}, 0,
        symbol_entry(symbols, address->module, &(CodeRange){address->start, address->end, 0}), 0,
        &why);
    address->fixed = why != 0;
    os.text.used = mark;
}

// Names the addresses seen so far. During a run it stops at one whose PDB would have to be loaded.
static void symbol_name_new(Symbols *symbols, Arena *scratch, b32 may_load)
{
    Ledger *ledger = symbols->ledger;
    b32 unbroken = 1;
    i64 mark = scratch->used;
    // Every module, even one with no address yet: its record is written only once.
    for (i32 id = 0; id < symbols->files.count && may_load; id++, scratch->used = mark)
        if (!symbols->files.items[id].loaded) symbol_load(symbols, scratch, id);
    for (i32 id = symbols->first_unnamed; id < ledger->addresses.count; id++) {
        Address *address = &ledger->addresses.items[id];
        const Module *module = &ledger->modules.items[address->module];
        b32 needs_tables = module->symbols == SYMBOLS_JIT || module->maker >= MAKER_DOTNET;
        if (symbols->files.items[address->module].loaded && (may_load || !needs_tables))
            symbol_name_address(symbols, id);
        unbroken &= address->source_count > 0;
        if (unbroken) symbols->first_unnamed = id + 1;
    }
    for (i32 id = symbols->first_unowned; id < ledger->stacks.count; id++) {
        ledger->stacks.items[id].owner = ledger_find_owner(ledger, id);
        symbols->first_unowned +=
            id == symbols->first_unowned && ledger_address(ledger, id)->source_count;
    }
}

// How many functions of the module could be `name`: those that have it, and those that share the
// code of the last one found, which `range` gives.
static i32 symbol_find_function(Symbols *symbols, Arena *scratch, i32 module, Span name,
                                CodeRange *range)
{
    if (!symbols->files.items[module].loaded) symbol_load(symbols, scratch, module);
    const ImageSymbols *table = &symbols->files.items[module].table;
    Namer *namer = &symbols->files.items[module].namer;
    const Image *image = symbol_image(symbols, module);
    i32 count = namer->find ? namer->find(namer, image, name, range) : 0;
    for (i32 i = 0, from_table = !count; i < table->list.count && from_table; i++) {
        const ImageSymbol *symbol = &table->list.items[i];
        i64 mark = scratch->used;
        b32 matches =
            base_equal(mangle_name_type(scratch, mangle_undo(scratch, symbol->name)), name);
        scratch->used = mark;
        if (!matches || (count && symbol->address == range->start)) continue;
        *range = (CodeRange){symbol->address, symbol->address, 0};
        count++;
    }
    Span code = image_at(image, range->start);
    if (count && range->end == range->start &&
        base_read(code, 0, 1) == 0xe9) // an incremental link's thunk
        range->start = range->end = range->start + 5 + code_signed(code, 1, 4);
    if (count && range->end == range->start) { // a leaf's end is not known, but it is padded
        CodeRange around = image_find_range(image, range->start);
        range->end = around.unwind ? around.end
                                   : range->start + code_leaf_length(image_at(image, range->start));
    }
    return count;
}

// A function in the samples, not yet `searched`, into which the one called `name` at `range` is
// inlined as well, or nothing. Go's table has no inlined names, so there its lines tell.
static Span symbol_find_inliner(Symbols *symbols, i32 module, Span name, CodeRange range,
                                Map *searched)
{
    enum { MOST_BYTES = 1 << 14 }; // of one function, which takes some milliseconds
    const Ledger *ledger = symbols->ledger;
    const Image *image = symbol_image(symbols, module);
    Namer *namer = &symbols->files.items[module].namer;
    Source sources[LIMIT_INLINE_DEPTH + 1], first = {0}, last = {0};
    if (symbols->files.items[module].is_go) {
        namer->name(namer, image, &(Address){.offset = range.start}, &first);
        for (Instruction one; range.start < range.end &&
                              (one = code_decode(image_at(image, range.start))).length &&
                              one.flow != CODE_LEAVE;)
            range.start += one.length;
        namer->name(namer, image, &(Address){.offset = range.start}, &last);
    }
    for (const Address *seen = ledger->addresses.items;
         namer->name && seen < BASE_END(ledger->addresses); seen++) {
        Span host = seen->source_count ? ledger->sources.items[seen->first_source].function : name;
        if (seen->module != module || base_equal(host, name) ||
            (*base_slot(symbols->arena, searched, base_pair(module, seen->start), 0))++)
            continue;
        for (i64 at = seen->start; at < BASE_MIN(seen->end, seen->start + MOST_BYTES);
             at += BASE_MAX(code_decode(image_at(image, at)).length, 1)) {
            i32 count =
                namer->name(namer, image, &(Address){.module = module, .offset = at}, sources);
            if (count && first.line && base_equal(sources[0].file, first.file) &&
                sources[0].line >= first.line && sources[0].line <= last.line)
                return host;
            while (--count > 0)
                if (base_equal(sources[count].function, name)) return host;
        }
    }
    return (Span){0};
}

static void symbol_unmap(Symbols *symbols)
{
    for (ModuleFile *file = symbols->files.items; file < BASE_END(symbols->files); file++) {
        os_unmap(file->image.file);
        file->image = (Image){0};
        file->mapped = 0;
    }
}

// >>log The files in which runtimes list the code that they generate: asking for them, reading
// them, and leaving none behind.

#define LOG_NODE_FILES \
    "isolate-*-v8.log" // in the current folder; the number before `-v8` is the process's

typedef struct {
    Span folder; // for .NET's files, with its closing slash
    b32 wants_node;
    Names earlier; // Node's files that were there before us
} Logs;

static Logs log_start(Arena *arena, const Settings *settings, Span folder)
{
    Logs logs = {TEXT_MAKE(arena, "%r\\", os_full_path(arena, folder)),
                 base_path_find(settings->command, "--log-code") >= 0 &&
                     base_path_find(settings->command, "--prof") < 0,
                 {0}};
    if (logs.wants_node) logs.earlier = os_list(arena, (Span){0}, LOG_NODE_FILES);
    return logs;
}

// Whether .NET could be asked for its methods. Settings of the user's own are left alone.
static b32 log_may_ask_dotnet(Arena *scratch)
{
    return !os_environment(scratch, "DOTNET_EnableEventPipe").length &&
           !os_environment(scratch, "COMPlus_EnableEventPipe").length;
}

// Sets what the next process inherits, or with `on` 0 takes it away again. Writing every method
// once more at the exit (rundown) would lengthen the run.
static void log_ask_dotnet(const Logs *logs, Arena *scratch, b32 on)
{
    static const char *const names[] = {"DOTNET_EnableEventPipe", "DOTNET_EventPipeRundown",
                                        "DOTNET_EventPipeOutputStreaming", "DOTNET_EventPipeConfig",
                                        "DOTNET_EventPipeOutputPath"};
    Span values[] = {base_span("1"), base_span("0"), base_span("1"), base_span(DOTNET_EVENTS),
                     TEXT_MAKE(scratch, "%rcausext-{pid}-methods.nettrace", logs->folder)};
    for (i32 i = 0; i < BASE_COUNT(names); i++)
        SetEnvironmentVariableW(os_wide(scratch, base_span(names[i])),
                                on ? os_wide(scratch, values[i]) : 0);
}

// Names the run's new addresses, with the tables of the processes that began at `start_us`. With
// `is_over`, their files are then deleted.
static void log_name_addresses(Logs *logs, Symbols *symbols, Arena *scratch, i64 start_us,
                               b32 is_over)
{
    i64 mark = scratch->used;
    for (i32 is_node = 0; is_node < 2; is_node++) {
        if (is_node ? !logs->wants_node : !symbols->logs_methods) continue;
        Names files = is_node ? os_list(scratch, (Span){0}, LOG_NODE_FILES)
                              : os_list(scratch, logs->folder, "causext-*-methods.nettrace");
        for (const Span *path = files.list.items; path < BASE_END(files.list); path++) {
            if (base_find(&logs->earlier.map, base_hash(*path)) >= 0) continue;
            Span rest = base_file_name(*path), file = os_map_path(*path);
            ProcessTable table = {.namer.arena = scratch, .start_us = is_node ? start_us : 0};
            for (i64 number = 0; rest.length;)
                if (text_parse(base_cut(&rest, '-'), 10, &number)) table.process = (u32)number;
            (is_node ? node_open : dotnet_open)(&table.namer, file);
            if (table.namer.damaged)
                symbol_note_damage(symbols, base_span(is_node ? "Node's log" : ".NET's events"));
            *BASE_PUSH(scratch, symbols->tables) = table;
            os_unmap(file);
            if (is_over) DeleteFileW(os_path(scratch, *path));
        }
    }
    symbol_name_new(symbols, scratch, 1);
    symbols->tables.items = 0;
    symbols->tables.count = symbols->tables.capacity = 0;
    scratch->used = mark;
}

// >>sample A stopped thread to a call stack and a state.

#define SAMPLE_STACK_BYTES (128 << 10)
#define SAMPLE_FOREIGN_STACK_BYTES (16 << 10)

typedef struct {
    u64 rip, rsp;
} Frame;

typedef struct {
    Target *target;
    Symbols *symbols;
    Arena *scratch;
    b32 full_stacks;
    i64 longest_timeout_us; // a wait whose timeout is longer cannot end by it within a run
    i64 now_us;
    CONTEXT context;
    Unwinder unwinder;
    b32 stack_is_cut;    // the copy stops short of the stack's base
    TargetThread *still; // the thread, if more of its stack may yet be copied
    b32 in_recorder;     // the last thread could not be read for being in the recorder's own code
    Frame frames[LIMIT_FRAMES]; // of the last walk
    i32 frame_count;
    u8 stack[SAMPLE_STACK_BYTES];
} Sampler;

// An unloaded DLL's range can be reused, so a program's DLL is checked again at every look.
static b32 sample_still_mapped(Sampler *sampler, Process *process, Mapping *mapping)
{
    const Module *module = &sampler->symbols->ledger->modules.items[mapping->module];
    i64 trust_us = module->system || module->symbols == SYMBOLS_JIT ? 200000 : 0;
    if (sampler->now_us - mapping->checked_us <= trust_us ||
        base_path_equal(base_file_name(module->path), process->name))
        return 1;
    mapping->checked_us = sampler->now_us;
    return base_hash(symbol_mapped_name(sampler->scratch, process->handle, mapping->base)) ==
           mapping->name_hash;
}

// The base of the module that is mapped from `name` around `address`. Modules start on 64 KB
// boundaries, so it is the lowest such boundary, within the module's size, that has that name.
static u64 sample_find_base(Sampler *sampler, const Process *process, u64 address, Span name,
                            i64 size)
{
    u64 high = address >> 16, low = high - BASE_MIN((u64)size >> 16, high);
    while (low < high) {
        u64 middle = (low + high) / 2;
        if (base_equal(symbol_mapped_name(sampler->scratch, process->handle, middle << 16), name))
            high = middle;
        else low = middle + 1;
    }
    return low << 16;
}

// Finds the module, or else the region of generated code, at `address`.
static b32 sample_make_mapping(Sampler *sampler, const Process *process, u64 address,
                               Mapping *mapping)
{
    Symbols *symbols = sampler->symbols;
    Span name = symbol_mapped_name(sampler->scratch, process->handle, address);
    *mapping = (Mapping){.name_hash = base_hash(name), .checked_us = sampler->now_us};
    u16 start = 0;
    if (name.length) {
        mapping->module = symbol_module(symbols, sampler->scratch, name);
        i64 size = symbols->files.items[mapping->module].size;
        mapping->base = sample_find_base(sampler, process, address, name, size);
        mapping->end = mapping->base + (u64)size;
        if (ReadProcessMemory(process->handle, mapping->base, &start, 2, 0) && start == 0x5a4d &&
            address < mapping->end)
            return 1;
    }
    MEMORY_BASIC_INFORMATION region = {0};
    if (!ReadProcessMemory(process->handle, address, &start, 1, 0)) return 0;
    target_set_watch(sampler->target);
    VirtualQueryEx(process->handle, address, &region, sizeof(region));
    target_set_watch(0);
    if (!name.length) mapping->module = symbol_module(symbols, sampler->scratch, name);
    mapping->base = region.AllocationBase;
    mapping->end = region.BaseAddress + region.RegionSize;
    // 0xf0 is the executable protections. A module without a name is being loaded or unloaded.
    return region.State == MEM_COMMIT && region.Protect & 0xf0 &&
           (name.length || region.Type != MEM_IMAGE);
}

// Null if no code is mapped at `address`.
static const Mapping *sample_find_mapping(Sampler *sampler, Process *process, u64 address)
{
    if (!process->mappings)
        process->mappings = BASE_NEW(sampler->target->arena, Mapping, TARGET_MOST_MAPPINGS);
    for (Mapping *mapping = process->mappings; mapping < process->mappings + process->mapping_count;
         mapping++) {
        if (address < mapping->base || address >= mapping->end) continue;
        if (sample_still_mapped(sampler, process, mapping)) return mapping;
        *mapping = process->mappings[--process->mapping_count];
        break;
    }
    if (process->mapping_count == TARGET_MOST_MAPPINGS) process->mapping_count = 0;
    if (!sample_make_mapping(sampler, process, address, &process->mappings[process->mapping_count]))
        return 0;
    return &process->mappings[process->mapping_count++];
}

// A read fails whole if any of it is unreadable, so the copy ends at the stack's base, which the
// thread's environment block gives. On a stack that it does not describe, such as a
// goroutine's, it is as many of the next pages as can be read.
static void sample_copy_stack(Sampler *sampler, TargetThread *thread, u64 rsp)
{
    void *process = thread->process->handle;
    u64 copied = 0;
    THREAD_BASIC_INFORMATION basics;
    if (rsp < thread->tib.StackLimit || rsp >= thread->tib.StackBase)
        if (!target_calls.query_thread(thread->handle, ThreadBasicInformation, &basics,
                                       sizeof(basics), 0))
            ReadProcessMemory(process, basics.TebBaseAddress, &thread->tib, sizeof(thread->tib), 0);
    b32 is_described = rsp >= thread->tib.StackLimit && rsp < thread->tib.StackBase;
    u64 end = is_described ? thread->tib.StackBase : (rsp | 4095) + 1 + SAMPLE_FOREIGN_STACK_BYTES;
    while (!ReadProcessMemory(process, rsp, sampler->stack, BASE_MIN(end - rsp, SAMPLE_STACK_BYTES),
                              &copied)) {
        copied = 0;
        end -= SAMPLE_FOREIGN_STACK_BYTES / 2;
        if (is_described || end <= rsp) break;
    }
    sampler->unwinder.stack = (Span){sampler->stack, (i64)copied};
    sampler->unwinder.stack_start = rsp;
    sampler->stack_is_cut = is_described && end - rsp > SAMPLE_STACK_BYTES;
}

static b32 sample_in_recorder(const Process *process, u64 address, i32 first_range)
{
    for (i32 i = first_range; i < TARGET_RECORDER_RANGES; i++)
        if (address >= process->recorder_code[i][0] && address < process->recorder_code[i][1])
            return 1;
    return 0;
}

// Steps over the recorder's frames, to the caller of the hooked function. A hook keeps its frame
// pointer just above the home area of the call that it makes.
static b32 sample_skip_recorder(Unwinder *unwinder, const Process *process)
{
    if (!sample_in_recorder(process, unwinder->rip, 0)) return 1;
    for (u64 at = unwinder->registers[UNWIND_RSP] - 8; at < unwinder->registers[UNWIND_RSP] + 1024;
         at += 8) {
        i64 offset = (i64)(at - unwinder->stack_start);
        u64 frame = base_read(unwinder->stack, offset + 40, 8);
        if (!sample_in_recorder(process, base_read(unwinder->stack, offset, 8), 1) ||
            frame - at > 256)
            continue;
        unwinder->registers[UNWIND_RBP] = unwind_load(unwinder, frame);
        unwinder->registers[UNWIND_RSP] = frame + 8;
        unwinder->rip = unwind_pop(unwinder);
        return !unwinder->failed;
    }
    return 0;
}

// A system call or the collector runs on the thread's own stack, and its callers are on another. A
// goroutine's stack has no known end, so more of it is copied as the walk needs it.
static b32 sample_step_in_go(Sampler *sampler, const Image *image, const GoTable *go, i64 offset,
                             b32 is_top)
{
    Unwinder *unwinder = &sampler->unwinder, before = *unwinder;
    i32 result = go_step(unwinder, image, go, offset, is_top);
    if (unwinder->failed && sampler->still) {
        *unwinder = before;
        sample_copy_stack(sampler, sampler->still, before.registers[UNWIND_RSP]);
        result = go_step(unwinder, image, go, offset, is_top);
    }
    if (result != GO_SWITCHED) return result;
    u64 frame = unwinder->registers[UNWIND_RSP] = unwinder->registers[UNWIND_RBP];
    if (frame - unwinder->stack_start >= (u64)unwinder->stack.length && sampler->still)
        sample_copy_stack(sampler, sampler->still, frame);
    return unwind_by_frame_pointer(unwinder);
}

// Steps from the frame at `offset` in a module to its caller, by whatever the module offers.
static b32 sample_step(Sampler *sampler, i32 module, i64 offset, b32 is_top)
{
    Symbols *symbols = sampler->symbols;
    const Image *image = symbol_image(symbols, module);
    const ModuleFile *file = &symbols->files.items[module];
    if (file->is_go) return sample_step_in_go(sampler, image, file->namer.state, offset, is_top);
    if (image->machine && unwind_step(&sampler->unwinder, image, offset, is_top)) return 1;
    return symbols->runtime == MAKER_NODE && !symbols->ledger->modules.items[module].system &&
           unwind_by_frame_pointer(&sampler->unwinder);
}

// Walks the copied stack, from a frame in `mapping`. With `callee` at 0 or more, that address is
// the top frame and the walk starts at its caller. `system_bytes` becomes the size of the frames
// above the program's first.
static i32 sample_unwind(Sampler *sampler, Process *process, Mapping mapping, i32 callee,
                         i64 *system_bytes)
{
    Symbols *symbols = sampler->symbols;
    Unwinder *unwinder = &sampler->unwinder;
    i32 addresses[LIMIT_FRAMES], depth = callee >= 0, stack = -1;
    b32 ended = 0;
    addresses[0] = callee;
    sampler->frame_count = 0;
    for (b32 in_system = 1; depth < LIMIT_FRAMES && !ended;) {
        i64 offset = (i64)(unwinder->rip - mapping.base) - (depth > 0);
        Sighting sighting = {mapping.base + (u64)offset,
                             sampler->target->start_us + sampler->now_us, process->id};
        addresses[depth++] = symbol_address_in(symbols, mapping.module, offset, sighting);
        sampler->frames[sampler->frame_count++] =
            (Frame){unwinder->rip, unwinder->registers[UNWIND_RSP]};
        if (in_system)
            *system_bytes = (i64)(unwinder->registers[UNWIND_RSP] - unwinder->stack_start);
        in_system &= symbols->ledger->modules.items[mapping.module].system != 0;
        const Mapping *caller = 0;
        if ((in_system || sampler->full_stacks) &&
            sample_step(sampler, mapping.module, offset, depth == 1) &&
            sample_skip_recorder(unwinder, process))
            caller = sample_find_mapping(sampler, process, unwinder->rip - 1);
        if (caller) mapping = *caller;
        ended = !caller;
    }
    if (!ended || (unwinder->failed && sampler->stack_is_cut)) stack = symbol_cut_stack(symbols);
    while (depth) stack = symbol_stack(symbols, stack, addresses[--depth]);
    return stack;
}

// Reads the registers, and finds the code that the thread is in. Returns 0 if either fails.
static b32 sample_registers(Sampler *sampler, TargetThread *thread, Mapping *mapping)
{
    sampler->context.ContextFlags = CONTEXT_CONTROL | CONTEXT_INTEGER;
    if (!thread->process->handle ||
        !target_read_context(sampler->target, thread, &sampler->context))
        return 0;
    sampler->in_recorder = sample_in_recorder(thread->process, sampler->context.Rip, 0);
    const Mapping *found =
        sampler->in_recorder ? 0
                             : sample_find_mapping(sampler, thread->process, sampler->context.Rip);
    if (found) *mapping = *found;
    return found != 0;
}

// The system call that the thread is in, or nothing.
static Span sample_system_call(Sampler *sampler, Mapping mapping)
{
    Address address = {.module = mapping.module,
                       .offset = (i64)(sampler->context.Rip - mapping.base)};
    if (!sampler->symbols->ledger->modules.items[mapping.module].system) return (Span){0};
    const ImageSymbol *call = symbol_from_table(sampler->symbols, &address);
    const Image *image = symbol_image(sampler->symbols, mapping.module);
    return call && image_is_system_call(image, call->address, address.offset) ? call->name
                                                                              : (Span){0};
}

// Reads a thread into its actor, and returns 0 if it cannot be read. Where snapshots work, a thread
// is suspended only to copy a stack that could change meanwhile.
static b32 sample_read(Sampler *sampler, TargetThread *thread, Actor *actor)
{
    const CONTEXT *context = &sampler->context;
    b32 held = thread->suspended, was_waiting = actor->sample.state >= STATE_ASLEEP;
    i32 state = STATE_RUNNING;
    if (!held) thread->kernel = target_ask_kernel(thread);
    if (!held && !look_needs_reading(actor->sample.state, thread->kernel, target_has_run(thread))) {
        look_observe(actor, actor->sample.stack, actor->sample.state, actor->timeout_us,
                     sampler->now_us);
        return 1;
    }
    Mapping mapping = {0};
    b32 must_stop = !target_calls.snapshots || (sampler->full_stacks && !was_waiting);
    if (!held && must_stop && !target_suspend(thread)) return 0;
    b32 read = sample_registers(sampler, thread, &mapping), needs_stack = 0, unchanged = 0;
    // A snapshot that finds the thread running where its stack is needed is taken again, suspended.
    for (; read; read = target_suspend(thread) && sample_registers(sampler, thread, &mapping)) {
        u64 fingerprint = base_hash((Span){(const u8 *)&context->Rbx, 5 * sizeof(u64)}) ^
                          base_hash((Span){(const u8 *)&context->R12, 5 * sizeof(u64)});
        Span call = sample_system_call(sampler, mapping);
        unchanged = fingerprint == thread->fingerprint;
        state = look_classify(call, thread->kernel, unchanged);
        needs_stack =
            sampler->full_stacks || sampler->symbols->ledger->modules.items[mapping.module].system;
        if (!needs_stack || state != STATE_RUNNING || thread->suspended) {
            thread->fingerprint = fingerprint;
            break;
        }
    }
    b32 parked = unchanged && state == STATE_BLOCKED && actor->sample.state >= STATE_BLOCKED &&
                 !sampler->full_stacks;
    sampler->unwinder = (Unwinder){.rip = context->Rip, .stack_start = context->Rsp};
    base_copy(sampler->unwinder.registers, &context->Rax, sizeof(sampler->unwinder.registers));
    if (read && needs_stack && !parked) sample_copy_stack(sampler, thread, context->Rsp);
    // Only Go's stacks need more than the copy, so only there is the thread kept for the walk.
    if (!held && !(read && sampler->symbols->has_go)) target_resume(thread);
    if (!read) return 0;

    i64 system_bytes = 0, timeout_us = 0;
    sampler->still = needs_stack && sampler->symbols->has_go ? thread : 0;
    i32 stack = parked ? actor->sample.stack
                       : sample_unwind(sampler, thread->process, mapping, -1, &system_bytes);
    sampler->still = 0;
    if (!held) target_resume(thread);
    if (state != STATE_RUNNING && sampler->unwinder.stack_start == context->Rsp)
        timeout_us = unwind_find_timeout(sampler->unwinder.stack, system_bytes);
    if (state == STATE_BLOCKED && timeout_us && timeout_us <= sampler->longest_timeout_us)
        state = STATE_TIMED;
    look_observe(actor, stack, parked ? actor->sample.state : state, timeout_us, sampler->now_us);
    return 1;
}

// >>recorder The code that runs inside the target, from a read-only copy of this program. It may
// use no import, no variable outside its frames and no absolute address: all that it needs comes
// through its Hook. It takes no lock, allocates nothing, and waits for causext only with a limit.
// The target can overwrite the Buffer, so no index from there is used unmasked, on either side.

#define RECORDER_LANES 8 // rings, so that busy threads do not all queue for one head
#define RECORDER_RING (1 << 16)
#define RECORDER_TABLE (1 << 14)
#define RECORDER_SNAPSHOTS 128
#define RECORDER_SNAPSHOT_WORDS (SAMPLE_STACK_BYTES / 8)
#define RECORDER_SITE_FRAMES 16
#define RECORDER_LAST_FRAME 0xffff
#define RECORDER_CREDIT 32 // holds of a lock that are recorded after it was last found taken
#define RECORDER_PATIENCE_TICKS 6000000000 // about two seconds
#define RECORDER_MOST_HANDLES 64

// A call gives a BEGIN and an END. WHOLE is for what takes no time, and the others end a call that
// is not to be an event: PENDING one that left a read under way, for the wait that follows.
// APC says that the wait under way is over, though its call has yet to return.
enum { RECORD_BEGIN, RECORD_END, RECORD_WHOLE, RECORD_PENDING, RECORD_APC, RECORD_DROPPED };

typedef struct {
    i64 sequence; // 1 + its place in the ring's history, once the rest is written; negated once
                  // read
    u64 ticks, object, frame;
    i64 value;
    u32 thread, site;
    u8 kind, phase, result, alertable;
} Record;

// The stack of a call site that has not been seen before, for causext to unwind.
typedef struct {
    u64 site, callee, rsp, rbp, count, is_cut;
    u64 words[RECORDER_SNAPSHOT_WORDS];
} Snapshot;

enum { SNAPSHOT_FREE, SNAPSHOT_FILLING, SNAPSHOT_FULL };
enum { HANDLE_UNSEEN, HANDLE_PIPE, HANDLE_OTHER };

typedef struct {
    i64 head, apart[7], tail, also_apart[7]; // each in a cache line of its own
} Lane;

typedef struct {
    i64 enabled, locks_off, lost, registered, doorbell_closed, snapshots_taken;
    u64 mark, apart;
    Lane lanes[RECORDER_LANES];
    u8 credits[1 << 16]; // by a lock's address
    u8 handles[RECORDER_TABLE];
    u64 frames[RECORDER_TABLE]; // a return address << 16, and its frame's size in words; from
                                // causext
    u32 sites[RECORDER_TABLE];  // that have had a snapshot
    i64 snapshot_states[RECORDER_SNAPSHOTS];
    Snapshot snapshots[RECORDER_SNAPSHOTS];
    Record rings[RECORDER_LANES][RECORDER_RING];
} Buffer;

typedef u64 AnyCall(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64);

typedef struct {
    u64 table, base;
    u32 count;
} UnwindTable;

// Read-only in the target, like the hooks.
typedef struct {
    u64 mark; // tells this build's pages from other memory
    volatile Buffer *buffer;
    u64 doorbell, section; // handles
    AnyCall *set_event, *yield;
    NtQueryInformationThreadProc *query_thread;
    NtQueryVolumeInformationFileProc *query_volume;
    RtlAddFunctionTableProc *add_table;
    UnwindTable tables[2]; // of the image and of the hooks
} Recorder;

enum {
    CALL_PLAIN,
    CALL_WAIT_MANY,
    CALL_SIGNAL_AND_WAIT,
    CALL_TAKE,
    CALL_TAKE_MANY,
    CALL_POST,
    CALL_ALERT_MANY,
    CALL_FILE,
    CALL_SOCKET,
    CALL_TIMER,
    CALL_TIMER_EX,
    CALL_THREAD,
    CALL_PROCESS,
    CALL_EXIT,
    CALL_CLOSE,
    CALL_QUEUE_APC,
    CALL_RUN_APC,
    CALL_SECTION,
    CALL_EXCLUSIVE,
    CALL_SHARED,
    CALL_POINT
};

// The last three are numbers of arguments, from 1, or 0 for none.
typedef struct {
    u8 call, kind, value, timeout, alertable;
} CallShape;

typedef struct {
    const Recorder *recorder;
    u64 address; // of the hooked function
    AnyCall *original;
    CallShape shape;
    u64 code; // a hash of the instructions that were moved from it
} Hook;

// What a hook's entry has put on the stack, and what the caller had.
typedef struct {
    u64 result, arguments[4], rbp, return_address, home[4], more[7];
} Entry;

static u64 recorder_argument(const Entry *entry, i32 number)
{
    return !number ? 0 : number <= 4 ? entry->arguments[number - 1] : entry->more[number - 5];
}

static u32 recorder_thread(void) { return (u32)__readgsqword(0x48); }

static u32 recorder_lane(void) { return recorder_thread() / 4 % RECORDER_LANES; }

// How many bytes of this thread's stack lie from `address` up.
static u64 recorder_stack_above(u64 address)
{
    u64 base = __readgsqword(8);
    return address >= __readgsqword(0x10) && address < base ? base - address : 0;
}

static u64 recorder_frame_slot(u64 return_address)
{
    return base_mix(return_address) % RECORDER_TABLE;
}

static b32 recorder_take_snapshot(const Hook *hook, const Entry *entry, u32 site)
{
    volatile Buffer *buffer = hook->recorder->buffer;
    u64 slot = (u64)buffer->snapshots_taken++ % RECORDER_SNAPSHOTS;
    if (_InterlockedCompareExchange64(&buffer->snapshot_states[slot], SNAPSHOT_FILLING,
                                      SNAPSHOT_FREE))
        return 0;
    volatile Snapshot *snapshot = &buffer->snapshots[slot];
    const u64 *words = &entry->return_address;
    u64 above = BASE_MAX(recorder_stack_above((u64)words) / 8, 1),
        count = BASE_MIN(above, RECORDER_SNAPSHOT_WORDS);
    for (u64 i = 0; i < count; i++) snapshot->words[i] = words[i];
    snapshot->site = site;
    snapshot->callee = hook->address;
    snapshot->rsp = (u64)words;
    snapshot->rbp = entry->rbp;
    snapshot->count = count;
    snapshot->is_cut = count < above;
    buffer->snapshot_states[slot] = SNAPSHOT_FULL;
    return 1;
}

// A hash of the return addresses, found by the frame sizes that causext has learnt. Until it has
// learnt them all, the thread and the stack's depth tell sites apart.
static u32 recorder_site(const Hook *hook, const Entry *entry)
{
    volatile Buffer *buffer = hook->recorder->buffer;
    const u64 *words = &entry->return_address;
    u64 hash = hook->address, above = recorder_stack_above((u64)words) / 8;
    for (u64 at = 0, depth = 0; depth < RECORDER_SITE_FRAMES && (!at || at < above); depth++) {
        u64 known = buffer->frames[recorder_frame_slot(words[at])];
        hash = base_mix(hash ^ words[at]);
        if (known >> 16 != words[at]) hash ^= above << 32 | recorder_thread();
        if (known >> 16 != words[at] || (u16)known == RECORDER_LAST_FRAME) break;
        at += (u16)known;
    }
    u32 site = (u32)(base_mix(hash) >> 32) | 1;
    volatile u32 *seen = &buffer->sites[site / 2 % RECORDER_TABLE];
    if (*seen != site && recorder_take_snapshot(hook, entry, site)) *seen = site;
    return site;
}

// Returns the record's sequence number, or 0 if the ring was full.
static i64 recorder_put(const Hook *hook, const Record *record)
{
    volatile Buffer *buffer = hook->recorder->buffer;
    volatile Lane *lane = &buffer->lanes[recorder_lane()];
    i64 place = 0;
    do {
        place = lane->head;
        if ((i64)((u64)place - (u64)lane->tail) >=
            RECORDER_RING) { // `tail` may have passed `place`
            buffer->lost = 1;
            return 0;
        }
    } while (_InterlockedCompareExchange64(&lane->head, place + 1, place) != place);
    volatile Record *slot = &buffer->rings[recorder_lane()][(u64)place % RECORDER_RING];
    slot->ticks = record->ticks;
    slot->object = record->object;
    slot->frame = record->frame;
    slot->value = record->value;
    slot->thread = record->thread;
    slot->site = record->site;
    slot->kind = record->kind;
    slot->phase = record->phase;
    slot->result = record->result;
    slot->alertable = record->alertable;
    slot->sequence = place + 1;
    return place + 1;
}

static void recorder_put_whole(const Hook *hook, Record record, u8 kind, u64 object, i64 value)
{
    record.kind = kind;
    record.phase = RECORD_WHOLE;
    record.object = object;
    record.value = value;
    recorder_put(hook, &record);
}

// Puts a record that causext must act on while the process still stands as it is.
static void recorder_hand_over(const Hook *hook, Record *record)
{
    const Recorder *recorder = hook->recorder;
    record->phase = RECORD_WHOLE;
    i64 sequence = recorder_put(hook, record);
    if (!sequence) return;
    if (!recorder->buffer->doorbell_closed)
        recorder->set_event(recorder->doorbell, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    volatile Record *slot =
        &recorder->buffer->rings[recorder_lane()][(u64)(sequence - 1) % RECORDER_RING];
    for (u64 start = __rdtsc(); slot->sequence == sequence && recorder->buffer->enabled &&
                                __rdtsc() - start < RECORDER_PATIENCE_TICKS;)
        recorder->yield(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
}

// An APC can raise an exception that unwinds through our frames, so Windows must know them first.
// This is the one thing that allocates, so it is done only where the program's own code may run.
static void recorder_register(const Recorder *recorder)
{
    if (recorder->buffer->registered) return;
    for (i32 i = 0; i < BASE_COUNT(recorder->tables); i++)
        recorder->add_table(recorder->tables[i].table, recorder->tables[i].count,
                            recorder->tables[i].base);
    recorder->buffer->registered = 1;
}

static b32 recorder_is_pipe(const Recorder *recorder, u64 handle)
{
    volatile u8 *known = &recorder->buffer->handles[handle / 4 % RECORDER_TABLE];
    u64 status[2];
    u32 device[2]; // FileFsDeviceInformation, class 4
    if (*known == HANDLE_UNSEEN)
        *known = !recorder->query_volume((void *)handle, status, device, sizeof(device), 4) &&
                         device[0] == FILE_DEVICE_NAMED_PIPE
                     ? HANDLE_PIPE
                     : HANDLE_OTHER;
    return *known == HANDLE_PIPE;
}

// Windows' receive and send codes, for streams and datagrams, and then Wine's.
static u8 recorder_socket_kind(u32 code)
{
    if (code == 0x12017 || code == 0x1201b || code == 0x120334) return EVENT_RECEIVE;
    return code == 0x1201f || code == 0x12023 || code == 0x120338 ? EVENT_SEND : EVENT_KINDS;
}

static b32 recorder_wants_lock(const Hook *hook, u64 lock)
{
    volatile Buffer *buffer = hook->recorder->buffer;
    volatile u8 *credit = &buffer->credits[(u16)(lock >> 3)];
    const volatile i32 *section =
        (const volatile i32 *)lock; // LockCount, RecursionCount and OwningThread are 2 to 4
    b32 is_section = hook->shape.call == CALL_SECTION, acquires = hook->shape.kind == EVENT_LOCK;
    if (is_section && (acquires ? (u32)section[4] == recorder_thread() : section[3] > 1)) return 0;
    const volatile Lane *lane = &buffer->lanes[recorder_lane()];
    if (buffer->locks_off || (i64)((u64)lane->head - (u64)lane->tail) > RECORDER_RING / 2)
        return *credit = 0;
    if (acquires && (is_section ? section[2] != -1 : *(const volatile u64 *)lock != 0))
        *credit = RECORDER_CREDIT;
    u8 left = *credit;
    if (left && !acquires) *credit = left - 1;
    return left != 0;
}

// The kind of event that this call is, or EVENT_KINDS if it is none.
static u8 recorder_kind(const Hook *hook, const Entry *entry)
{
    u8 call = hook->shape.call;
    u64 first = entry->arguments[0];
    if (call == CALL_CLOSE) {
        hook->recorder->buffer->handles[first / 4 % RECORDER_TABLE] = HANDLE_UNSEEN;
        if (first == hook->recorder->doorbell) hook->recorder->buffer->doorbell_closed = 1;
    }
    if (!hook->recorder->buffer->enabled || call == CALL_CLOSE) return EVENT_KINDS;
    if (call == CALL_SOCKET) return recorder_socket_kind((u32)recorder_argument(entry, 6));
    b32 wanted = call == CALL_FILE ? recorder_is_pipe(hook->recorder, first)
                 : call == CALL_EXIT
                     ? first == (hook->shape.kind == EVENT_QUIT ? (u64)-1 : (u64)-2) ||
                           (!first && hook->shape.kind == EVENT_EXIT)
                 : call >= CALL_SECTION && call <= CALL_SHARED ? recorder_wants_lock(hook, first)
                                                               : 1;
    return wanted ? hook->shape.kind : EVENT_KINDS;
}

// One packet of a completion port. A poster and a taker agree on it without knowing each other.
static u64 recorder_packet(u64 port, u64 key, u64 context)
{
    return base_mix(base_mix(port ^ key << 16) ^ context) | 1ULL << 63;
}

// Fills in a new thread or process from the handles that the call has returned.
static void recorder_end_creation(const Hook *hook, const Entry *entry, Record *record)
{
    b32 is_process = hook->shape.call == CALL_PROCESS;
    THREAD_BASIC_INFORMATION basics;
    record->object = *(const u64 *)entry->arguments[is_process];
    if (hook->recorder->query_thread((void *)record->object, ThreadBasicInformation, &basics,
                                     sizeof(basics), 0)) {
        record->phase = RECORD_DROPPED;
        return;
    }
    record->value = (i64)(basics.ClientId[0] << 32 | basics.ClientId[1]);
    record->result = recorder_argument(entry, is_process ? 8 : 7) & 1 ? RESULT_OPEN : RESULT_DONE;
    if (!is_process) return;
    Record spawn = *record;
    recorder_put(hook, record);
    spawn.kind = EVENT_SPAWN;
    spawn.object = *(const u64 *)entry->arguments[0];
    recorder_hand_over(hook, &spawn);
    record->phase = RECORD_DROPPED;
}

static void recorder_end_transfer(const Entry *entry, Record *record, i32 status)
{
    b32 reads = record->kind == EVENT_READ || record->kind == EVENT_RECEIVE;
    record->value = status == STATUS_PENDING ? -1
                    : status < 0             ? 0
                                             : (i64)((const u64 *)recorder_argument(entry, 5))[1];
    if (status < 0 && record->kind != EVENT_READ) record->phase = RECORD_DROPPED;
    if (status != STATUS_PENDING || !reads) return;
    record->phase = RECORD_PENDING;
    record->value = (i64)(entry->arguments[1] ? entry->arguments[1] : entry->arguments[0]);
}

// What the call's arguments and results say, now that it has succeeded and so they can be read.
static void recorder_end_call(const Hook *hook, const Entry *entry, Record *record, i32 status)
{
    const u64 *arguments = entry->arguments;
    u8 call = hook->shape.call;
    if (call == CALL_WAIT_MANY) {
        u64 count = BASE_MIN((u32)arguments[0], RECORDER_MOST_HANDLES),
            which = (u32)arguments[2] ? (u64)status % 128 : count - 1;
        for (u64 i = 0; i < which && !(u32)arguments[2]; i++)
            recorder_put_whole(hook, *record, EVENT_ALSO, ((const u64 *)arguments[1])[i], 0);
        record->object = which < count ? ((const u64 *)arguments[1])[which] : 0;
    } else if (call == CALL_TAKE) {
        record->object =
            recorder_packet(arguments[0], *(const u64 *)arguments[1], *(const u64 *)arguments[2]);
    } else if (call == CALL_TAKE_MANY) {
        for (u64 i = 0; i < BASE_MIN(*(const u32 *)arguments[3], RECORDER_MOST_HANDLES); i++) {
            if (i) recorder_put_whole(hook, *record, EVENT_ALSO, record->object, 0);
            record->object = recorder_packet(arguments[0], ((const u64 *)arguments[1])[4 * i],
                                             ((const u64 *)arguments[1])[4 * i + 1]);
        }
    } else if (call == CALL_ALERT_MANY) {
        for (u64 i = 0; i < (u32)arguments[1]; i++)
            recorder_put_whole(hook, *record, EVENT_ALERT, 0, ((const i64 *)arguments[0])[i]);
        record->phase = RECORD_DROPPED;
    } else if (call == CALL_TIMER || call == CALL_TIMER_EX) {
        const i64 *due = (const i64 *)arguments[call == CALL_TIMER ? 1 : 2];
        u32 period_ms = (u32)(call == CALL_TIMER ? recorder_argument(entry, 6) : (u64)due[4]);
        record->value = period_ms ? 1000000LL * period_ms : *due > 0 ? -1 : 0;
    } else if (call == CALL_THREAD || call == CALL_PROCESS) {
        recorder_end_creation(hook, entry, record);
    }
}

// Fills in what is known before the call. Returns whether it is a wait that will not block.
static b32 recorder_begin_call(const Hook *hook, const Entry *entry, Record *record)
{
    CallShape shape = hook->shape;
    u64 timeout = recorder_argument(entry, shape.timeout);
    record->object = entry->arguments[shape.call == CALL_SIGNAL_AND_WAIT];
    record->value = shape.call == CALL_SHARED ? 1 : (i64)(u32)recorder_argument(entry, shape.value);
    record->alertable = (u8)recorder_argument(entry, shape.alertable) != 0;
    if (shape.call == CALL_POST) {
        record->object = recorder_packet(entry->arguments[0], recorder_argument(entry, shape.value),
                                         recorder_argument(entry, shape.value + 1));
        record->value = 1;
    }
    if (record->kind == EVENT_SLEEP || record->kind == EVENT_ALERT || shape.call == CALL_WAIT_MANY)
        record->object = 0;
    if (shape.call == CALL_QUEUE_APC) record->object ^= 1; // it does not end a wait for the thread
    if (record->alertable) recorder_register(hook->recorder);
    // A pointer that is not into the stack might be a bad one, which is for the call to find out.
    if (recorder_stack_above(timeout) < 8) return 0;
    record->value = (i64)(0 - *(const u64 *)timeout) % 1000000000 * 100;
    return !*(const u64 *)timeout;
}

// Every hook comes here. Returns 1 if it has made the call, and 0 if the hook is to go on into it.
static b32 recorder_dispatch(const Hook *hook, Entry *entry)
{
    Record record = {
        .kind = recorder_kind(hook, entry), .thread = recorder_thread(), .frame = (u64)entry};
    if (record.kind == EVENT_KINDS) return 0;
    if (hook->shape.call == CALL_RUN_APC) { // nothing called this, so it has no site
        record.phase = RECORD_APC;
        record.ticks = __rdtsc();
        recorder_put(hook, &record);
        return 0;
    }
    b32 only_tries = recorder_begin_call(hook, entry, &record);
    if (only_tries && record.kind == EVENT_SLEEP) return 0;
    record.ticks = __rdtsc();
    if (!only_tries) record.site = recorder_site(hook, entry);
    if (hook->shape.call == CALL_SIGNAL_AND_WAIT)
        recorder_put_whole(hook, record, EVENT_SET, entry->arguments[0], 0);
    if (record.kind == EVENT_QUIT) recorder_hand_over(hook, &record);
    else if (record.kind == EVENT_UNLOCK || record.kind >= EVENT_EXIT) record.phase = RECORD_WHOLE;
    if (!only_tries && record.kind != EVENT_QUIT) recorder_put(hook, &record);
    if (record.phase == RECORD_WHOLE) return 0;
    const u64 *first = entry->arguments, *more = entry->more;
    entry->result = hook->original(first[0], first[1], first[2], first[3], more[0], more[1],
                                   more[2], more[3], more[4], more[5], more[6]);
    i32 status = record.kind == EVENT_LOCK ? 0 : (i32)entry->result;
    b32 expired = status == STATUS_TIMEOUT || status == STATUS_USER_APC;
    if (only_tries && (status < 0 || expired)) return 1;
    if (only_tries) {
        record.site = recorder_site(hook, entry);
        recorder_put(hook, &record);
    }
    record.ticks = __rdtsc();
    record.phase = RECORD_END;
    if (hook->shape.call == CALL_FILE || hook->shape.call == CALL_SOCKET)
        recorder_end_transfer(entry, &record, status);
    else if (status < 0) record.phase = RECORD_DROPPED;
    else if (expired) record.result = record.kind == EVENT_SLEEP ? RESULT_DONE : RESULT_TIMEOUT;
    else recorder_end_call(hook, entry, &record, status);
    if (record.kind == EVENT_TAKE && !expired) record.value = (i64)entry->arguments[0];
    recorder_put(hook, &record);
    return 1;
}

// >>inject Putting the recorder into a process whose threads stand still, from outside.

#define INJECT_PAGE_BYTES (1 << 16)
#define INJECT_MOST_HOOKS 48
#define INJECT_MOST_TRIES 100 // at finding no thread inside the bytes that a jump will cover
#define INJECT_ACCESS \
    (PROCESS_VM_OPERATION | PROCESS_VM_READ | PROCESS_VM_WRITE | PROCESS_DUP_HANDLE | \
     PROCESS_QUERY_INFORMATION)
#define INJECT_REACH (1 << 30) // of a 32-bit jump, with room for the module's own size

typedef struct {
    const char *name;
    CallShape shape;
} HookRule;

// NtSetEvent comes first, since the recorder itself uses it. Those that ntdll lacks are skipped.
// clang-format off
static const HookRule inject_rules[] = {
    {"NtSetEvent", {CALL_PLAIN, EVENT_SET, 0, 0, 0}},
    {"NtSetEventEx", {CALL_PLAIN, EVENT_SET, 0, 0, 0}},
    {"NtPulseEvent", {CALL_PLAIN, EVENT_SET, 0, 0, 0}},
    {"NtQueueApcThread", {CALL_QUEUE_APC, EVENT_SET, 0, 0, 0}},
    {"NtQueueApcThreadEx", {CALL_QUEUE_APC, EVENT_SET, 0, 0, 0}},
    {"NtQueueApcThreadEx2", {CALL_QUEUE_APC, EVENT_SET, 0, 0, 0}},
    {"KiUserApcDispatcher", {CALL_RUN_APC, EVENT_WAIT, 0, 0, 0}},
    {"NtReleaseWorkerFactoryWorker", {CALL_PLAIN, EVENT_POST, 0, 0, 0}},
    {"NtReleaseSemaphore", {CALL_PLAIN, EVENT_POST, 2, 0, 0}},
    {"NtReleaseMutant", {CALL_PLAIN, EVENT_RELEASE, 0, 0, 0}},
    {"NtSetIoCompletion", {CALL_POST, EVENT_POST, 2, 0, 0}},
    {"NtSetIoCompletionEx", {CALL_POST, EVENT_POST, 3, 0, 0}},
    {"NtAlertThreadByThreadId", {CALL_PLAIN, EVENT_ALERT, 1, 0, 0}},
    {"NtAlertThreadByThreadIdEx", {CALL_PLAIN, EVENT_ALERT, 1, 0, 0}},
    {"NtAlertMultipleThreadByThreadId", {CALL_ALERT_MANY, EVENT_ALERT, 0, 0, 0}},
    {"NtWaitForSingleObject", {CALL_PLAIN, EVENT_WAIT, 0, 3, 2}},
    {"NtWaitForMultipleObjects", {CALL_WAIT_MANY, EVENT_WAIT, 0, 5, 4}},
    {"NtSignalAndWaitForSingleObject", {CALL_SIGNAL_AND_WAIT, EVENT_WAIT, 0, 4, 3}},
    {"NtWaitForAlertByThreadId", {CALL_PLAIN, EVENT_ALERTED, 0, 2, 0}},
    {"NtWaitForWorkViaWorkerFactory", {CALL_PLAIN, EVENT_TAKE, 0, 0, 0}},
    {"NtRemoveIoCompletion", {CALL_TAKE, EVENT_TAKE, 0, 5, 0}},
    {"NtRemoveIoCompletionEx", {CALL_TAKE_MANY, EVENT_TAKE, 0, 5, 6}},
    {"NtDelayExecution", {CALL_PLAIN, EVENT_SLEEP, 0, 2, 1}},
    {"NtReadFile", {CALL_FILE, EVENT_READ, 0, 0, 0}},
    {"NtWriteFile", {CALL_FILE, EVENT_WRITE, 0, 0, 0}},
    {"NtDeviceIoControlFile", {CALL_SOCKET, EVENT_SEND, 0, 0, 0}},
    {"NtSetTimer", {CALL_TIMER, EVENT_TIMER, 0, 0, 0}},
    {"NtSetTimerEx", {CALL_TIMER_EX, EVENT_TIMER, 0, 0, 0}},
    {"NtCreateThreadEx", {CALL_THREAD, EVENT_CREATE, 0, 0, 0}},
    {"NtCreateUserProcess", {CALL_PROCESS, EVENT_CREATE, 0, 0, 0}},
    {"NtResumeThread", {CALL_PLAIN, EVENT_RESUME, 0, 0, 0}},
    {"NtTerminateThread", {CALL_EXIT, EVENT_EXIT, 0, 0, 0}},
    {"NtTerminateProcess", {CALL_EXIT, EVENT_QUIT, 0, 0, 0}},
    {"NtClose", {CALL_CLOSE, EVENT_KINDS, 0, 0, 0}},
    {"RtlEnterCriticalSection", {CALL_SECTION, EVENT_LOCK, 0, 0, 0}},
    {"RtlLeaveCriticalSection", {CALL_SECTION, EVENT_UNLOCK, 0, 0, 0}},
    {"RtlAcquireSRWLockExclusive", {CALL_EXCLUSIVE, EVENT_LOCK, 0, 0, 0}},
    {"RtlReleaseSRWLockExclusive", {CALL_EXCLUSIVE, EVENT_UNLOCK, 0, 0, 0}},
    {"RtlAcquireSRWLockShared", {CALL_SHARED, EVENT_LOCK, 0, 0, 0}},
    {"RtlReleaseSRWLockShared", {CALL_SHARED, EVENT_UNLOCK, 0, 0, 0}},
};
// clang-format on

// The start of a function, with and without the jump to its hook.
typedef struct {
    u64 address;
    i32 moved; // bytes of whole instructions that the jump covers
    u8 original[CODE_JUMP_BYTES], jump[CODE_JUMP_BYTES];
} Patch;

// What a page of hooks starts with. Their code follows.
typedef struct {
    Recorder recorder;
    u64 recorder_address; // in the target: the first page's
    u64 buffer_credits, image;
    i32 count;
    Hook hooks[INJECT_MOST_HOOKS];
    Patch patches[INJECT_MOST_HOOKS];
    u32 functions[INJECT_MOST_HOOKS][3], unwind[2];
} HookPage;

// The recorder in one process, as causext sees it.
typedef struct {
    Process *process;
    void *handle; // with the rights to write
    volatile Buffer *buffer;
    u64 page_address;
    HookPage page;
    u64 foreign; // a bit for each rule whose function another product has hooked
} Injection;

static struct {
    void *image; // a section with our code and constants
    u64 image_bytes, dispatch, mark;
    UnwindTable table;
    void *doorbell;
} inject;

static b32 inject_prepare(void)
{
    if (inject.image) return 1;
    const u8 *own = GetModuleHandleA(0);
    Image image = image_parse((Span){own, 4096});
    inject.doorbell = CreateEventW(0, 0, 0, 0);
    inject.image =
        CreateFileMappingW(INVALID_HANDLE_VALUE, 0, PAGE_EXECUTE_READWRITE, 0, (u32)image.size, 0);
    u8 *copy = inject.image ? MapViewOfFile(inject.image, FILE_MAP_WRITE, 0, 0, 0) : 0;
    if (!copy) return 0;
    for (i64 at = 0; at < image.sections.length; at += IMAGE_SECTION_BYTES) {
        i64 start = image_u32(image.sections, at + 12), size = image_u32(image.sections, at + 8);
        if (!(image_u32(image.sections, at + 36) & 0x82000000))
            memcpy(copy + start, own + start, (u64)size); // neither writable nor discardable
    }
    UnmapViewOfFile(copy);
    inject.image_bytes = (u64)image.size;
    inject.dispatch = (u64)recorder_dispatch - (u64)own;
    inject.mark = base_mix(base_pair(image.stamp, image.size));
    inject.table = (UnwindTable){
        (u64)image_u32(image.directories, 8 * IMAGE_FUNCTIONS), 0,
        (u32)(image_u32(image.directories, 8 * IMAGE_FUNCTIONS + 4) / IMAGE_FUNCTION_BYTES)};
    return 1;
}

static u64 inject_map(void *section, void *process, u32 protection)
{
    u64 base = 0, size = 0;
    NtMapViewOfSectionProc *map =
        (NtMapViewOfSectionProc *)os_procedure("ntdll.dll", "NtMapViewOfSection");
    return map(section, process, &base, 0, 0, 0, &size, 2, 0, protection) < 0
               ? 0
               : base; // 2: not for children
}

// The next region of address space within a jump's reach of `module`: upwards, and only then
// downwards, where Windows' other DLLs are yet to be loaded at fixed addresses. Starts with `*at`
// 0, and returns 0 at the end.
static b32 inject_next_region(void *process, u64 module, u64 *at, MEMORY_BASIC_INFORMATION *region)
{
    b32 is_free = region->State == MEM_FREE;
    if (!*at || *at >= module) {
        *at = !*at ? module
                   : (*at + (is_free ? 1 : region->RegionSize) + INJECT_PAGE_BYTES - 1) /
                         INJECT_PAGE_BYTES * INJECT_PAGE_BYTES;
        if (*at - module < INJECT_REACH && VirtualQueryEx(process, *at, region, sizeof(*region)))
            return 1;
        *at = module;
        is_free = 1;
    }
    *at = ((is_free ? *at : region->AllocationBase) - 1) / INJECT_PAGE_BYTES * INJECT_PAGE_BYTES;
    return *at && module - *at < INJECT_REACH &&
           VirtualQueryEx(process, *at, region, sizeof(*region));
}

// Allocates a page near `module`, and returns its address or 0. Threads may still be returning
// through an earlier attach's page, so those stay, and one whose first hook is
// `wanted` is read into `page` instead.
static u64 inject_find_page(void *process, u64 module, HookPage *page, const Hook *wanted)
{
    MEMORY_BASIC_INFORMATION region = {0};
    for (u64 at = 0; inject_next_region(process, module, &at, &region);) {
        if (region.State == MEM_FREE && VirtualAllocEx(process, at, INJECT_PAGE_BYTES,
                                                       MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE))
            return at;
        if (!wanted || region.Type != MEM_PRIVATE || region.Protect != PAGE_EXECUTE_READ ||
            !ReadProcessMemory(process, at, page, sizeof(*page), 0))
            continue;
        if (page->recorder.mark == inject.mark && page->count > 0 &&
            page->count <= INJECT_MOST_HOOKS && page->hooks[0].address == wanted->address &&
            page->hooks[0].shape.kind == wanted->shape.kind &&
            (!wanted->code || page->hooks[0].code == wanted->code) &&
            (!wanted->recorder || page->hooks[0].recorder == wanted->recorder))
            return at;
        *page = (HookPage){0};
    }
    return 0;
}

// Stores (0x89, 0x11) or loads (0x8b, 0x10) every register that a call may change. Callers inside
// one module can count on more of them surviving than the convention says.
static void inject_put_registers(Writer *out, b32 loads)
{
    static const u8 order[] = {9, 8,  2, 1,
                               0, 10, 11}; // downwards from rbp, so that they form an Entry
    for (i32 i = 0; i < BASE_COUNT(order); i++) {
        code_put(out, order[i] & 8 ? 0x4c : 0x48, 1);
        code_put(out,
                 (loads ? 0x8bU : 0x89U) | (0x45U | (order[i] & 7U) << 3) << 8 |
                     (u32)(0xf8 - 8 * i) << 16,
                 3);
    }
    for (u32 i = 0; i < 6; i++) { // movups
        code_put(out, (loads ? 0x100fU : 0x110fU) | (0x85U | i << 3) << 16, 3);
        code_put(out, (u64)(-72 - 16 * (i64)i), 4);
    }
}

// Most locks are never contended, and go straight on. Returns where the distance for that belongs.
static i64 inject_put_shortcut(Writer *out, u64 origin, CallShape shape)
{
    if (shape.kind == EVENT_LOCK) {
        if (shape.call == CALL_SECTION) code_put(out, 0xff087983, 4); // cmp dword [rcx + 8], -1
        else code_put(out, 0x00398348, 4);                            // cmp qword [rcx], 0
        code_put(out, 0x1a75, 2);                                     // jne past the rest
    }
    code_put(out, 0x03e8c1c88950, 6); // push rax; mov eax, ecx; shr eax, 3
    code_put(out, 0x050348c0b70f, 6); // movzx eax, ax; add rax, [rip + ...]
    code_put_distance(out, origin, origin + (u64) & ((HookPage *)0)->buffer_credits);
    code_put(out, 0x840f58003880, 6); // cmp byte [rax], 0; pop rax; je
    code_put(out, 0, 4);
    return out->length;
}

// Adds the hook for the `function` at `address` to the page at `origin`, whose bytes are in `out`.
// Returns why that cannot be done, or null.
static const char *inject_put_hook(Writer *out, HookPage *page, u64 origin, Span function,
                                   u64 address, CallShape shape)
{
    const char *why = 0;
    i64 start = out->length, shortcut = shape.kind == EVENT_LOCK || shape.kind == EVENT_UNLOCK
                                            ? inject_put_shortcut(out, origin, shape)
                                            : 0;
    i32 index = page->count;
    page->functions[index][0] = (u32)out->length;
    code_put(out, 0xe5894855, 4);   // push rbp; mov rbp, rsp
    code_put(out, 0xd0ec8148, 7);   // sub rsp, 0xd0
    code_put(out, 0xf0e48348, 4);   // and rsp, -16
    code_put(out, 0x20246c8948, 5); // mov [rsp + 32], rbp
    inject_put_registers(out, 0);
    code_put(out, 0xb948, 2); // mov rcx, the hook
    code_put(out, origin + (u64)((u8 *)&page->hooks[index] - (u8 *)page), 8);
    code_put(out, 0xb848d8558d48, 6); // lea rdx, [rbp - 40]; mov rax, recorder_dispatch
    code_put(out, page->image + inject.dispatch, 8);
    code_put(out, 0xc085d0ff, 4); // call rax; test eax, eax
    inject_put_registers(out, 1);
    code_put(out, 0xc301745d00658d48, 8); // lea rsp, [rbp]; pop rbp; jz past the ret
    page->functions[index][1] = (u32)out->length - 3;
    page->functions[index][2] = (u32)((u8 *)page->unwind - (u8 *)page);
    page->hooks[index] = (Hook){(const Recorder *)page->recorder_address, address,
                                (AnyCall *)(origin + (u64)out->length), shape, 0};
    for (i32 i = 0; i < 4 && shortcut; i++)
        out->bytes[shortcut - 4 + i] = (u8)((out->length - shortcut) >> 8 * i);
    Patch *patch = &page->patches[index];
    *patch = (Patch){.address = address,
                     .moved = code_move_start(out, origin, function, address, &why),
                     .jump = {0xe9}};
    if (why) return why;
    page->hooks[index].code = base_hash(base_slice(function, 0, patch->moved));
    base_copy(patch->original, function.bytes, CODE_JUMP_BYTES);
    for (i32 i = 0; i < 4; i++)
        patch->jump[1 + i] = (u8)((origin + (u64)start - (address + CODE_JUMP_BYTES)) >> 8 * i);
    page->count++;
    return 0;
}

// Writes the page, which from then on can be run but not written.
static b32 inject_write_page(void *process, Writer *out, HookPage *page, u64 origin)
{
    u32 earlier = 0;
    page->unwind[0] =
        0x05020401; // version 1, a prolog of 4 bytes and 2 codes, rbp as frame pointer
    page->unwind[1] = 0x50010304; // at 4 it is set, and at 1 pushed
    page->recorder.tables[1] =
        (UnwindTable){origin + (u64)((u8 *)page->functions - (u8 *)page), origin, (u32)page->count};
    base_copy(out->bytes, page, sizeof(*page));
    return WriteProcessMemory(process, origin, out->bytes, (u64)out->length, 0) &&
           VirtualProtectEx(process, origin, INJECT_PAGE_BYTES, PAGE_EXECUTE_READ, &earlier);
}

static b32 inject_is(void *process, u64 address, const u8 *bytes)
{
    u8 there[CODE_JUMP_BYTES];
    return ReadProcessMemory(process, address, there, sizeof(there), 0) &&
           !memcmp(there, bytes, sizeof(there));
}

// Whether the process has every jump in place, or with `patched` 0 none. Functions that lie close
// together, as the system calls do, are read at once.
static b32 inject_verify(Arena *scratch, void *process, const HookPage *page, b32 patched)
{
    u64 start = page->patches[0].address - INJECT_PAGE_BYTES / 4;
    u8 *near = BASE_NEW(scratch, u8, INJECT_PAGE_BYTES);
    b32 read = page->count > 1 && ReadProcessMemory(process, start, near, INJECT_PAGE_BYTES, 0);
    for (const Patch *patch = page->patches; patch < page->patches + page->count; patch++) {
        const u8 *expected = patched ? patch->jump : patch->original;
        b32 is_near = read && patch->address - start <= INJECT_PAGE_BYTES - CODE_JUMP_BYTES;
        if (is_near ? memcmp(near + (patch->address - start), expected, CODE_JUMP_BYTES) != 0
                    : !inject_is(process, patch->address, expected))
            return 0;
    }
    return 1;
}

// Whether the page's moved instructions are those that the process has, patched or not.
static b32 inject_fits(Arena *scratch, void *process, const HookPage *page)
{
    u8 there[32];
    const Patch *patch = &page->patches[0];
    if (!inject_verify(scratch, process, page, 0) && !inject_verify(scratch, process, page, 1))
        return 0;
    if (page->hooks[0].shape.call != CALL_POINT) return 1; // ntdll is never rebuilt
    Span moved = base_slice((Span){there, sizeof(there)}, 0, patch->moved);
    if (!ReadProcessMemory(process, patch->address, there, (u64)moved.length, 0)) return 0;
    base_copy(there, patch->original, CODE_JUMP_BYTES);
    return base_hash(moved) == page->hooks[0].code;
}

static b32 inject_patch(void *process, const HookPage *page, b32 patched)
{
    b32 written = 1;
    for (const Patch *patch = page->patches; patch < page->patches + page->count; patch++)
        written &= WriteProcessMemory(process, patch->address,
                                      patched ? patch->jump : patch->original, CODE_JUMP_BYTES, 0);
    FlushInstructionCache(process, 0, 0);
    return written;
}

// Whether waits cannot be followed at all without the hook.
static b32 inject_is_core(CallShape shape)
{
    return shape.call <= CALL_ALERT_MANY && shape.kind != EVENT_RESUME;
}

// Builds ntdll's hooks from the bytes in its file: every process has it where we do. A function
// that another product has hooked is left to it. A lock is hooked with its release or not at all,
// and is then still seen to wait.
static const char *inject_put_hooks(Writer *out, Injection *injection, const Image *ntdll)
{
    u64 base = (u64)GetModuleHandleA("ntdll.dll");
    HookPage *page = &injection->page;
    for (i32 id = 0, before = 0; id < BASE_COUNT(inject_rules); id++) {
        const HookRule *rule = &inject_rules[id];
        u64 address = (u64)os_procedure("ntdll.dll", rule->name);
        i64 offset = (i64)(address - base);
        b32 is_stub = rule->name[0] == 'N';
        if (rule->shape.kind == EVENT_LOCK) before = page->count;
        if (!address) continue;
        if (is_stub && !image_is_system_call(ntdll, offset, offset)) {
            if (!id) return "has system calls of a kind that causext does not know";
            continue; // a placeholder of Wine's
        }
        Span function = base_slice(image_at(ntdll, offset), 0,
                                   is_stub ? 8 : image_find_range(ntdll, offset).end - offset);
        b32 is_foreign = function.length >= CODE_JUMP_BYTES &&
                         !inject_is(injection->handle, address, function.bytes);
        if (is_foreign && inject_is_core(rule->shape))
            return "has its waits hooked already, perhaps by security software";
        injection->foreign |= (u64)is_foreign << id;
        if (!is_foreign)
            inject_put_hook(out, page, injection->page_address, function, address, rule->shape);
        if (rule->shape.kind == EVENT_UNLOCK && page->count < before + 2) page->count = before;
        if (rule->shape.call == CALL_CLOSE && is_foreign)
            injection->buffer->doorbell_closed = 1; // for all we know
    }
    return 0;
}

// Finds the hooks that have been overwritten since. Returns whether the core ones all stand.
static b32 inject_review(Arena *scratch, Injection *injection)
{
    const HookPage *page = &injection->page;
    for (i32 i = inject_verify(scratch, injection->handle, page, 1) ? page->count : 0;
         i < page->count; i++) {
        if (inject_is(injection->handle, page->patches[i].address, page->patches[i].jump)) continue;
        if (inject_is_core(page->hooks[i].shape)) return 0;
        if (page->hooks[i].shape.call == CALL_CLOSE) injection->buffer->doorbell_closed = 1;
        for (i32 id = 0; id < BASE_COUNT(inject_rules); id++)
            injection->foreign |= (u64)((u64)os_procedure("ntdll.dll", inject_rules[id].name) ==
                                        page->patches[i].address)
                                  << id;
    }
    return 1;
}

// Takes over the buffer of an earlier attach, by the handle that was left in the process.
static const char *inject_share_again(Injection *injection)
{
    void *section = 0;
    if (DuplicateHandle(injection->handle, (void *)injection->page.recorder.section,
                        GetCurrentProcess(), &section, 0, 0, DUPLICATE_SAME_ACCESS)) {
        injection->buffer = MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, sizeof(Buffer));
        CloseHandle(section);
    }
    if (injection->buffer && injection->buffer->mark != inject.mark) {
        UnmapViewOfFile((const void *)injection->buffer);
        injection->buffer = 0;
    }
    if (!injection->buffer) return "has closed or overwritten the buffer of an earlier attach";
    for (i32 i = 0; i < RECORDER_TABLE; i++)
        injection->buffer->sites[i] = injection->buffer->handles[i] = 0;
    for (i32 i = 0; i < RECORDER_LANES; i++)
        injection->buffer->lanes[i].tail = injection->buffer->lanes[i].head;
    injection->buffer->lost = 0;
    return 0;
}

static const char *inject_share(Injection *injection, b32 lasting)
{
    HookPage *page = &injection->page;
    void *self = GetCurrentProcess(),
         *section =
             CreateFileMappingW(INVALID_HANDLE_VALUE, 0, PAGE_READWRITE, 0, sizeof(Buffer), 0);
    if (!section) return "could not be given a buffer";
    injection->buffer = MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0);
    page->recorder.buffer = (Buffer *)inject_map(section, injection->handle, PAGE_READWRITE);
    page->image = inject_map(inject.image, injection->handle, PAGE_EXECUTE_READ);
    b32 shared = injection->buffer && page->recorder.buffer && page->image &&
                 DuplicateHandle(self, inject.doorbell, injection->handle,
                                 (void **)&page->recorder.doorbell, 0, 0, DUPLICATE_SAME_ACCESS);
    if (shared && lasting)
        DuplicateHandle(self, section, injection->handle, (void **)&page->recorder.section, 0, 0,
                        DUPLICATE_SAME_ACCESS);
    CloseHandle(section);
    if (!shared) return "does not let code be mapped into it";
    injection->buffer->mark = inject.mark;
    page->recorder_address = injection->page_address;
    page->buffer_credits = (u64)page->recorder.buffer + (u64) & ((Buffer *)0)->credits;
    page->recorder.mark = inject.mark;
    page->recorder.yield = (AnyCall *)os_procedure("ntdll.dll", "NtYieldExecution");
    page->recorder.query_thread = target_calls.query_thread;
    page->recorder.query_volume = (NtQueryVolumeInformationFileProc *)os_procedure(
        "ntdll.dll", "NtQueryVolumeInformationFile");
    page->recorder.add_table =
        (RtlAddFunctionTableProc *)os_procedure("ntdll.dll", "RtlAddFunctionTable");
    page->recorder.tables[0] =
        (UnwindTable){page->image + inject.table.table, page->image, inject.table.count};
    return 0;
}

static void inject_note_range(Process *process, u64 start, u64 size)
{
    i32 i = 0;
    while (i < TARGET_RECORDER_RANGES - 1 && process->recorder_code[i][0]) i++;
    process->recorder_code[i][0] = start;
    process->recorder_code[i][1] = start + size;
}

static const char *inject_fill_page(Injection *injection, Arena *scratch, const Image *ntdll,
                                    b32 lasting)
{
    Writer out = {.arena = scratch};
    text_repeat(&out, 0, sizeof(HookPage));
    const char *why = inject_share(injection, lasting);
    if (!why) why = inject_put_hooks(&out, injection, ntdll);
    if (why) return why;
    injection->page.recorder.set_event = injection->page.hooks[0].original;
    return inject_write_page(injection->handle, &out, &injection->page, injection->page_address)
               ? 0
               : "cannot be written to";
}

// Puts everything into the process but the jumps. With `lasting`, the process is one that may be
// attached to again. Returns why that cannot be done, to follow the process's name, or null.
static const char *inject_load(Injection *injection, Arena *scratch, const Image *ntdll,
                               b32 lasting)
{
    u32 policy = 0;
    HookPage *page = &injection->page;
    Hook first = {.address = (u64)os_procedure("ntdll.dll", inject_rules[0].name),
                  .shape = inject_rules[0].shape};
    injection->handle = OpenProcess(INJECT_ACCESS, 0, injection->process->id);
    if (!injection->handle || !inject_prepare()) return "denies the access that it needs";
    if (!os_is_wine() &&
        GetProcessMitigationPolicy(injection->handle, ProcessDynamicCodePolicy, &policy,
                                   sizeof(policy)) &&
        policy & 1)
        return "forbids code that is not from a file";
    injection->page_address = inject_find_page(
        injection->handle, (u64)GetModuleHandleA("ntdll.dll"), page, lasting ? &first : 0);
    if (!injection->page_address) return "has no room for it beside ntdll";
    const char *why = page->count ? inject_share_again(injection)
                                  : inject_fill_page(injection, scratch, ntdll, lasting);
    if (why) return why;
    if (!inject_fits(scratch, injection->handle, page))
        return "has its system calls hooked already, perhaps by security software";
    inject_note_range(injection->process, page->image, inject.image_bytes);
    inject_note_range(injection->process, injection->page_address, INJECT_PAGE_BYTES);
    return 0;
}

// Makes a page with the hook of a progress point, for the `function` at `address` in the module at
// `module`. Returns why that cannot be done, to follow the function's name, or null.
static const char *inject_load_point(const Injection *injection, Arena *scratch, HookPage *page,
                                     u64 module, Span function, Hook hook)
{
    Writer out = {.arena = scratch};
    const char *why = 0;
    i32 moved = code_move_start(&out, hook.address, function, hook.address, &why);
    if (!moved) return why;
    hook.code = base_hash(base_slice(function, 0, moved)); // a rebuilt module may differ in any
    hook.recorder = (const Recorder *)injection->page_address;
    u64 origin = inject_find_page(injection->handle, module, page, &hook);
    if (!origin) return "has no room for a hook near it";
    if (!page->count) {
        *page = (HookPage){.recorder = injection->page.recorder,
                           .recorder_address = injection->page_address,
                           .image = injection->page.image};
        out.length = 0;
        text_repeat(&out, 0, sizeof(*page));
        inject_put_hook(&out, page, origin, function, hook.address, hook.shape);
        if (!inject_write_page(injection->handle, &out, page, origin))
            return "is in a process that cannot be written to";
    }
    if (!inject_fits(scratch, injection->handle, page))
        return "is not in memory as it is in its file: that was rebuilt, or a debugger or another "
               "hook has changed it";
    inject_note_range(injection->process, origin, INJECT_PAGE_BYTES);
    return 0;
}

static u64 inject_origin(const HookPage *page) { return page->recorder.tables[1].base; }

// Patches a running process, at a moment when none of its threads is inside the bytes that move.
// Returns for how long it stood still at most, or -1.
static i64 inject_patch_running(Target *target, Arena *scratch, const Injection *injection,
                                const HookPage *page)
{
    i64 mark = scratch->used, longest_us = 0;
    for (i32 tries = 0; tries < INJECT_MOST_TRIES; tries++, scratch->used = mark) {
        i64 start_us = os_now_us();
        const u64 *places = target_freeze(target, injection->process, scratch);
        b32 is_clear = 1;
        for (i32 i = 0; i < target->thread_count; i++)
            for (const Patch *patch = page->patches; patch < page->patches + page->count; patch++)
                is_clear &=
                    places[i] <= patch->address || places[i] >= patch->address + (u64)patch->moved;
        // Its module may have been unloaded, or even replaced, until the process stood still.
        b32 patched = is_clear && !target->error.length &&
                      inject_fits(scratch, injection->handle, page) &&
                      inject_patch(injection->handle, page, 1);
        target_thaw(target);
        longest_us = BASE_MAX(longest_us, os_now_us() - start_us);
        if (is_clear) return patched ? longest_us : -1;
        Sleep(1);
    }
    return -1;
}

// Puts the original bytes back, wherever the jumps still are: a DLL may have been unloaded. Returns
// how many there were.
static i32 inject_restore(Target *target, Arena *scratch, Process *process, void *handle,
                          HookPage *page)
{
    i64 off = 0;
    WriteProcessMemory(handle, (u64)page->recorder.buffer, &off, sizeof(off), 0); // `enabled`
    for (i32 frozen = 0; frozen < 2 && page->count; frozen++) {
        i32 kept = 0;
        if (frozen) target_freeze(target, process, scratch);
        for (i32 i = 0; i < page->count; i++)
            if (inject_is(handle, page->patches[i].address, page->patches[i].jump))
                page->patches[kept++] = page->patches[i];
        page->count = kept;
    }
    inject_patch(handle, page, 0);
    target_thaw(target);
    return page->count;
}

// The hooks stay in a process that outlives the run, and then do nothing.
static void inject_close(Injection *injection)
{
    if (injection->buffer) {
        injection->buffer->enabled = 0;
        UnmapViewOfFile((const void *)injection->buffer);
    }
    if (injection->handle) CloseHandle(injection->handle);
    injection->buffer = 0;
    injection->handle = 0;
}

// >>guard Leaving an attached process as it was, however causext ends. A second causext, the
// guardian, waits for the first to exit, and then undoes whatever its journal still lists. The
// journal is a file, so that if both are killed the next attach can do that.

#define GUARD_VARIABLE "CAUSEXT_GUARDIAN" // in its environment: the journal's handle
#define GUARD_MOST_PAGES (4 * TARGET_MOST_PROCESSES)

// With no address, it stands for the process's threads. With no process, its place is free.
typedef struct {
    u64 created, address;
    u32 process;
} GuardedPage;

// Invariant: a process is listed before any of its threads, a thread before it is suspended, and a
// page before its first jump is written.
typedef struct {
    HoldList holds;
    void *owner, *ready; // handles that the guardian inherits
    i64 number;          // in the file's name
    GuardedPage pages[GUARD_MOST_PAGES];
} Journal;

typedef struct {
    i32 resumed, restored, left; // threads; jumps; entries that are still listed
    i64 frozen_us;
} Repairs;

static struct {
    volatile Journal *journal;
    void *process; // the guardian
} guard;

static Span guard_folder(Arena *arena)
{
    return os_answer(arena, GetTempPathW(OS_PATH_UNITS, os.wide));
}

static Span guard_path(Arena *arena, i64 number)
{
    return TEXT_MAKE(arena, "%rcausext-%d.journal", guard_folder(arena), number);
}

static b32 guard_is_alive(u32 id)
{
    void *process = id ? OpenProcess(SYNCHRONIZE, 0, id) : 0;
    b32 is_alive = process && !target_has_ended(process);
    if (process) CloseHandle(process);
    return is_alive;
}

static void guard_note_page(const Process *process, u64 address)
{
    volatile GuardedPage *pages = guard.journal ? guard.journal->pages : 0;
    i32 at = 0;
    if (!pages) return;
    while (at < GUARD_MOST_PAGES && pages[at].process) at++;
    if (at == GUARD_MOST_PAGES)
        for (at = 0; guard_is_alive(pages[at].process);) BASE_ASSERT(++at < GUARD_MOST_PAGES);
    pages[at].created = process->created;
    pages[at].address = address;
    pages[at].process = process->id;
}

// Resuming a thread that was listed but not yet suspended does nothing.
static void guard_resume(volatile HoldList *holds, Target *target, Repairs *repairs)
{
    for (i32 i = 0; i < LIMIT_LIVE_THREADS; i++) {
        if (holds->ids[i] && !target->thread_count)
            target_list_threads(target, target->processes[0]);
        for (i32 k = 0; k < target->thread_count && holds->ids[i]; k++) {
            if (target->threads[k].id != holds->ids[i]) continue;
            repairs->resumed += (i32)ResumeThread(target->threads[k].handle) > 0;
            holds->ids[i] = 0;
        }
    }
}

static void guard_undo_page(volatile Journal *journal, GuardedPage listed, Arena *arena,
                            Arena *scratch, Repairs *repairs)
{
    Run run = {0};
    Target *target = target_new(arena, arena, &run);
    HookPage *page = BASE_NEW(arena, HookPage, 1);
    b32 is_same = !target_attach(target, listed.process).length &&
                  target->processes[0]->created == listed.created;
    void *handle = is_same && listed.address ? OpenProcess(INJECT_ACCESS, 0, listed.process) : 0;
    if (is_same && !listed.address) guard_resume(&journal->holds, target, repairs);
    i64 start_us = os_now_us();
    if (handle && ReadProcessMemory(handle, listed.address, page, sizeof(*page), 0) &&
        (u32)page->count <= INJECT_MOST_HOOKS)
        repairs->restored += inject_restore(target, scratch, target->processes[0], handle, page);
    if (handle) repairs->frozen_us = BASE_MAX(repairs->frozen_us, os_now_us() - start_us);
    if (handle) CloseHandle(handle);
    target_finish(target, 1);
}

// Resumes threads and then, if it `may_write`, takes jumps out: in every process, or `only` in one.
// A process stays listed until its pages are done, since those need its threads held.
static void guard_undo(volatile Journal *journal, const Process *only, b32 may_write, Arena *arena,
                       Arena *scratch, Repairs *repairs)
{
    i64 mark = arena->used, scratch_mark = scratch->used;
    for (i32 pass = 0; pass < 3; pass++) {
        for (volatile GuardedPage *at = journal->pages; at < journal->pages + GUARD_MOST_PAGES;
             at++) {
            GuardedPage listed = *(const GuardedPage *)at;
            if (!listed.process) continue;
            b32 is_wanted = (!only || listed.process == only->id) && (may_write || !listed.address);
            if (is_wanted && pass == (listed.address != 0))
                guard_undo_page(journal, listed, arena, scratch, repairs);
            if (pass == 2 && (is_wanted || !guard_is_alive(listed.process))) at->process = 0;
            repairs->left += pass == 2 && at->process;
            arena->used = mark;
            scratch->used = scratch_mark;
        }
    }
}

// Null while another causext or its guardian has the file. `section` holds it from then on.
static volatile Journal *guard_open_journal(Span path, u32 disposition, void **file, void **section)
{
    *file = os_open(path, GENERIC_READ | GENERIC_WRITE, FILE_SHARE_DELETE, disposition, 0);
    *section = *file ? CreateFileMappingW(*file, 0, PAGE_READWRITE, 0, sizeof(Journal), 0) : 0;
    return *section ? MapViewOfFile(*section, FILE_MAP_WRITE, 0, 0, sizeof(Journal)) : 0;
}

// Undoes what a causext that was killed with its guardian has left in the process, and says so.
static void guard_repair(const Process *process, b32 may_write, Arena *arena, Arena *scratch)
{
    Names files = os_list(scratch, guard_folder(scratch), "causext-*.journal");
    for (const Span *path = files.list.items; path < BASE_END(files.list); path++) {
        void *file = 0, *section = 0;
        volatile Journal *journal = guard_open_journal(*path, OPEN_EXISTING, &file, &section);
        Repairs repairs = {0};
        if (journal) guard_undo(journal, process, may_write, arena, scratch, &repairs);
        if (journal) UnmapViewOfFile((const void *)journal);
        if (section) CloseHandle(section);
        if (file) CloseHandle(file);
        if (journal && !repairs.left) DeleteFileW(os_path(scratch, *path));
        if (repairs.resumed || repairs.restored)
            os_complain(TEXT_MAKE(scratch,
                                  "an earlier causext was killed with its guardian. Repaired in "
                                  "%s: %d suspended thread%+, %d patched function%+",
                                  process->name, repairs.resumed, repairs.restored));
    }
}

// Takes the process's lock, which an earlier guardian may hold while it tidies up, and shares it
// with ours. Returns 0 if another causext has the process.
static b32 guard_claim(Process *process)
{
    void *copy = 0;
    for (i32 tries = 0; !target_lock(process); tries++, Sleep(50))
        if (tries == 40) return 0;
    DuplicateHandle(GetCurrentProcess(), process->lock, guard.process, &copy, 0, 0,
                    DUPLICATE_SAME_ACCESS);
    guard_note_page(process, 0);
    return 1;
}

// If this process was started as a guardian, does that job and returns 1.
static b32 guard_serve(Arena *arena)
{
    i64 section = 0;
    if (!text_parse(os_environment(arena, GUARD_VARIABLE), 10, &section)) return 0;
    volatile Journal *journal =
        MapViewOfFile((void *)section, FILE_MAP_WRITE, 0, 0, sizeof(Journal));
    if (!journal) return 0;
    Arena scratch = os_reserve(OS_SMALL_ARENA_BYTES);
    u16 *path = os_path(arena, guard_path(arena, journal->number));
    target_find_calls();
    SetEvent(journal->ready);
    WaitForSingleObject(journal->owner, INFINITE);
    target_holds = &journal->holds;
    guard_undo(journal, 0, 1, arena, &scratch, &(Repairs){0});
    UnmapViewOfFile((const void *)journal);
    CloseHandle((void *)section);
    DeleteFileW(path);
    return 1;
}

// Nothing is done to a process until the guardian is ready. That has no console and leaves our job
// if it may, so that what ends causext does not end it too.
static Span guard_start(Arena *arena)
{
    void *self = GetCurrentProcess(), *owner = 0, *ready = CreateEventW(0, 1, 0, 0);
    void *file = 0, *section = 0;
    i64 number = (i64)(base_mix(base_pair(GetCurrentProcessId(), os_now_us())) >> 1);
    volatile Journal *journal =
        guard_open_journal(guard_path(arena, number), CREATE_ALWAYS, &file, &section);
    b32 started = 0;
    PROCESS_INFORMATION created = {0};
    if (journal && DuplicateHandle(self, self, self, &owner, SYNCHRONIZE, 1, 0)) {
        STARTUPINFOW startup = {.cb = sizeof(startup)};
        void *inherited[] = {file, section, ready};
        for (i32 i = 0; i < BASE_COUNT(inherited); i++)
            SetHandleInformation(inherited[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
        journal->owner = owner;
        journal->ready = ready;
        journal->number = number;
        SetEnvironmentVariableW(os_wide(arena, base_span(GUARD_VARIABLE)),
                                os_wide(arena, TEXT_MAKE(arena, "%d", (i64)section)));
        for (i32 stays = 0; stays < 2 && !started; stays++)
            started = CreateProcessW(os_shared_path(arena, os_own_path(arena)), 0, 0, 0, 1,
                                     DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP |
                                         (stays ? 0 : CREATE_BREAKAWAY_FROM_JOB),
                                     0, 0, &startup, &created);
    }
    void *awaited[] = {ready, created.hProcess};
    if (!started || WaitForMultipleObjects(2, awaited, 0, 30000) != WAIT_OBJECT_0) {
        Span cause = os_explain(arena, GetLastError());
        return TEXT_MAKE(arena,
                         journal ? "cannot start the process that guards an attach: %r"
                                 : "cannot write the journal of an attach in %%TEMP%%: %r",
                         cause);
    }
    guard.journal = journal;
    guard.process = created.hProcess;
    target_holds = &journal->holds;
    return (Span){0};
}

// >>trace The recorders' buffers to the events of a run. Until the run ends, an event's times are
// ticks since its start, and its stack is a site.

#define TRACE_DRAIN_US 10000 // a ring lasts longer than this at six million records a second

// A process with a recorder.
typedef struct {
    Injection injection;
    i32 serial;
    u32 first_thread_id;
    struct {
        Patch patch; // its address is 0 while it is not hooked
        CodeRange range;
        i32 module;
    } points[2];               // its progress and its latency point
    Map modules;               // that have been searched for them
    i64 tails[RECORDER_LANES]; // the first record of each ring that has not been read
} Tap;

// What a thread was last recorded doing.
typedef struct {
    Record call; // its BEGIN, while `in_call`
    const Tap *tap;
    i32 site;
    b32 in_call, exited;
    b32 is_sampled, is_parked;
    u64 first_ticks;
    Record pending; // a read that the next wait may be for
    i32 pending_site;
    i32 events, pending_events; // its calls so far, and when that read was left under way
} Track;

typedef struct {
    Sampler *sampler;
    Target *target;
    Arena *arena; // for the events alone, so that their list can grow in place
    BASE_LIST(Event) events;
    BASE_LIST(Tap *) taps;
    BASE_LIST(Track) tracks; // by thread
    BASE_LIST(i32) stacks;   // by site
    Map sites, objects;
    i32 serials;
    i64 most_events;
    b32 has_new_thread, has_windows;
    b32 skips_locks; // there would be too many events with them
    i64 calls[2];    // of the progress and the latency point, in all
    b32 counts_all;  // ... since the process started, with none missed
    Span loss;       // why this run's recording is of no use
    Span failure;    // why no later one will be either
} Trace;

static void trace_fail(Trace *trace, Span process, const char *why)
{
    if (!trace->failure.length)
        trace->failure = TEXT_MAKE(trace->target->run_arena, "%r %r", process, why);
}

static Track *trace_track(Trace *trace, i32 thread)
{
    while (trace->tracks.count <= thread)
        *BASE_PUSH(trace->target->arena, trace->tracks) = (Track){0};
    return &trace->tracks.items[thread];
}

static i32 trace_site(Trace *trace, const Tap *tap, u64 key)
{
    i32 site = base_lookup(trace->target->arena, &trace->sites,
                           base_pair(tap ? tap->serial : -1, (i64)key), trace->stacks.count);
    if (site == trace->stacks.count)
        *BASE_PUSH(trace->target->arena, trace->stacks) = tap ? -1 : (i32)key;
    return site;
}

// Numbers the object. A lock that lies in a module is a global, which can be named.
static i32 trace_object(Trace *trace, const Tap *tap, u64 object, i32 kind)
{
    i32 count = trace->objects.count;
    if (!object) return -1;
    i32 id = base_lookup(trace->target->arena, &trace->objects, base_mix(object) + (u64)tap->serial,
                         count);
    const Process *process = tap->injection.process;
    for (i32 i = 0; i < process->mapping_count && id == count &&
                    (kind == EVENT_LOCK || kind == EVENT_UNLOCK || kind == EVENT_ALERTED);
         i++) {
        const Mapping *mapping = &process->mappings[i];
        if (object < mapping->base || object >= mapping->end) continue;
        i32 address =
            symbol_address(trace->sampler->symbols, mapping->module, (i64)(object - mapping->base));
        *BASE_PUSH(trace->target->run_arena, trace->target->run->globals) = (Global){id, address};
    }
    return id;
}

static i64 trace_since(const Trace *trace, u64 ticks)
{
    return BASE_MAX((i64)(ticks - trace->target->start_ticks), 0);
}

static void trace_add(Trace *trace, Event event)
{
    if (trace->loss.length) return;
    if (trace->events.count < trace->most_events) *BASE_PUSH(trace->arena, trace->events) = event;
    else
        trace->loss = TEXT_MAKE(
            trace->target->run_arena,
            "the command makes more than the limit of %d waits and wakes a run, or %d in all",
            LIMIT_RUN_EVENTS, LIMIT_EVENTS);
}

// A hold of ours, which ends now. `ticks` are when it began, and when the thread had surely
// stopped.
static void trace_add_hold(Trace *trace, u8 kind, Sample sample, const u64 *ticks)
{
    trace_add(trace, (Event){trace_since(trace, ticks[1]), trace_since(trace, __rdtsc()),
                             (i64)(ticks[1] - ticks[0]), sample.thread, -1,
                             trace_site(trace, 0, (u64)sample.stack), kind,
                             sample.state > STATE_RUNNING ? RESULT_OPEN : RESULT_DONE});
}

// The thread that a record's value names. A creation names a new one, unless that has been heard
// of since the creation began.
static i32 trace_other_thread(Trace *trace, const Process *process, const Record *record,
                              u64 begin_ticks)
{
    i32 known = base_find(&trace->target->numbers, (u32)record->value);
    const Track *track = known < 0 ? 0 : trace_track(trace, known);
    b32 is_new = record->kind == EVENT_CREATE && track && track->first_ticks &&
                 track->first_ticks < begin_ticks;
    return target_number(trace->target, process, (u32)record->value, is_new);
}

// Whether two sites are one call of the program's into Windows.
static b32 trace_same_caller(const Trace *trace, i32 first, i32 second)
{
    const Ledger *ledger = trace->sampler->symbols->ledger;
    i32 a = trace->stacks.items[first], b = trace->stacks.items[second];
    return a >= 0 && b >= 0 && ledger->stacks.items[a].owner == ledger->stacks.items[b].owner;
}

// Adds the event that began at `begin_ticks` and that `record` ends.
static void trace_add_call(Trace *trace, const Tap *tap, i32 thread, Record record, u64 begin_ticks,
                           i32 site)
{
    Track *track = trace_track(trace, thread);
    Record pending = track->pending;
    if (record.kind == EVENT_WAIT && pending.phase && record.object == (u64)pending.value &&
        !record.result) {
        record.kind = pending.kind;
        record.object = pending.object;
        record.value = -1;
        // A blocking read is these two calls, one straight after the other in Windows' own code.
        if (track->events == track->pending_events &&
            trace_same_caller(trace, track->pending_site, site))
            begin_ticks = pending.ticks;
        track->pending = (Record){0};
    }
    track->events++;
    if (record.kind == EVENT_QUIT)
        record.value =
            target_number(trace->target, tap->injection.process,
                          tap->first_thread_id ? tap->first_thread_id : record.thread, 0);
    else if (ledger_names_thread(record.kind))
        record.value = trace_other_thread(trace, tap->injection.process, &record, begin_ticks);
    else if (record.kind == EVENT_TAKE && !record.result)
        record.value = 1 + trace_object(trace, tap, (u64)record.value, EVENT_TAKE);
    if (record.kind >= EVENT_EXIT) record.object = 0;
    if (record.kind >= EVENT_BEGIN) trace->calls[record.kind == EVENT_BEGIN]++;

    i64 at = trace_since(trace, begin_ticks);
    trace_add(trace, (Event){at, BASE_MAX(trace_since(trace, record.ticks), at), record.value,
                             thread, trace_object(trace, tap, record.object, record.kind), site,
                             record.kind, record.result});
}

// Ends the thread's call now, with no word from the recorder. A wake counts although it has not
// returned: the thread that it woke may have ended the process first.
static void trace_cut_call(Trace *trace, i32 thread, u64 ticks, u8 result)
{
    Track *track = trace_track(trace, thread);
    Record call = track->call;
    if (!track->in_call) return;
    track->in_call = 0;
    i64 at = trace_since(trace, call.ticks);
    if (ledger_is_wait(call.kind))
        trace_add(trace,
                  (Event){at, BASE_MAX(trace_since(trace, ticks), at), BASE_MAX(call.value, 0),
                          thread, -1, track->site, call.kind, result});
    else if (graph_is_wake(call.kind) || cause_is_write(call.kind))
        trace_add_call(trace, track->tap, thread, call, call.ticks, track->site);
}

static const Image *trace_ntdll(Trace *trace)
{
    Arena *scratch = trace->sampler->scratch;
    Span name =
        symbol_mapped_name(scratch, GetCurrentProcess(), (u64)GetModuleHandleA("ntdll.dll"));
    return symbol_image(trace->sampler->symbols,
                        symbol_module(trace->sampler->symbols, scratch, name));
}

static void trace_note_foreign(Trace *trace, const Tap *tap)
{
    Writer names = {.arena = trace->target->run_arena};
    for (i32 id = 0; id < BASE_COUNT(inject_rules); id++)
        if (tap->injection.foreign >> id & 1)
            TEXT_PUT(&names, names.length ? ", %r" : "%r", inject_rules[id].name);
    if (!names.length) return;
    TEXT_PUT(
        &names,
        " in %r had another product's hook, so waits that those calls end may lack their cause",
        tap->injection.process->name);
    target_note(trace->target, NOTE_THINNED, text_written(&names));
}

// Loads the recorder into a process, but does not start it. Returns null on failure.
static Tap *trace_load(Trace *trace, Process *process)
{
    Arena *scratch = trace->sampler->scratch;
    i64 mark = scratch->used;
    Tap *tap = BASE_NEW(trace->target->arena, Tap, 1);
    tap->injection.process = process;
    tap->serial = trace->serials++;
    process->entered = 1;
    const char *why =
        inject_load(&tap->injection, scratch, trace_ntdll(trace), trace->target->attached);
    scratch->used = mark;
    if (why) {
        trace_fail(trace, process->name, why);
        inject_close(&tap->injection);
        return 0;
    }
    for (i32 i = 0; i < RECORDER_LANES; i++) tap->tails[i] = tap->injection.buffer->lanes[i].tail;
    tap->injection.buffer->locks_off = trace->skips_locks;
    if (!trace->has_windows && tap->injection.foreign)
        trace_note_foreign(trace, tap); // its exit may go unseen
    guard_note_page(process, tap->injection.page_address);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers
    *BASE_PUSH(trace->target->arena, trace->taps) = tap;
    return tap;
}

// Starts recording a new process, whose first thread has not run yet.
static void trace_enter(Trace *trace, u32 id, u32 thread_id)
{
    Process *process = target_add_process(trace->target, id);
    if (process && process->is_console_host) return;
    if (!process || !process->handle ||
        (trace->target->attached && !process->lock && !guard_claim(process))) {
        trace_fail(trace, process && process->name.length ? process->name : base_span("a process"),
                   "is out of its reach");
        return;
    }
    i32 thread = target_number(trace->target, process, thread_id, 0);
    trace->target->run->threads.items[thread].process = process->name;
    Tap *tap = trace_load(trace, process);
    if (!tap) return;
    tap->first_thread_id = thread_id;
    tap->injection.buffer->enabled = 1;
    if (!inject_patch(tap->injection.handle, &tap->injection.page, 1))
        trace_fail(trace, process->name, "cannot be written to");
}

// Unwinds a site's stack, and teaches the recorder the sizes of its frames.
static void trace_name_site(Trace *trace, Tap *tap, volatile Snapshot *snapshot)
{
    Sampler *sampler = trace->sampler;
    Process *process = tap->injection.process;
    u64 count = snapshot->count, callee = snapshot->callee, rsp = snapshot->rsp;
    i64 size = 8 * (i64)BASE_MIN(count, RECORDER_SNAPSHOT_WORDS), system_bytes = 0;
    memcpy(sampler->stack, (const void *)snapshot->words, (u64)size);
    sampler->unwinder = (Unwinder){.stack = {sampler->stack, size}, .stack_start = rsp};
    sampler->unwinder.registers[UNWIND_RSP] = rsp;
    sampler->unwinder.registers[UNWIND_RBP] = snapshot->rbp;
    sampler->unwinder.rip = unwind_pop(&sampler->unwinder);
    sampler->stack_is_cut = snapshot->is_cut != 0;
    const Mapping *found = process->handle ? sample_find_mapping(sampler, process, callee) : 0;
    if (!found) return;
    i32 top = symbol_address(sampler->symbols, found->module, (i64)(callee - found->base));
    found = sample_find_mapping(sampler, process, sampler->unwinder.rip - 1);
    if (!found) return;
    i32 site = trace_site(trace, tap, (u32)snapshot->site);
    trace->stacks.items[site] = sample_unwind(sampler, process, *found, top, &system_bytes);
    for (i32 i = 0; i < BASE_MIN(sampler->frame_count, RECORDER_SITE_FRAMES); i++) {
        const Frame *frame = &sampler->frames[i];
        u64 words =
            i + 1 < sampler->frame_count ? (frame[1].rsp - frame->rsp) / 8 : RECORDER_LAST_FRAME;
        tap->injection.buffer->frames[recorder_frame_slot(frame->rip)] =
            frame->rip << 16 | BASE_MIN(words, RECORDER_LAST_FRAME);
    }
}

static void trace_name_sites(Trace *trace, Tap *tap)
{
    volatile Buffer *buffer = tap->injection.buffer;
    for (i32 i = 0; i < RECORDER_SNAPSHOTS; i++) {
        if (buffer->snapshot_states[i] != SNAPSHOT_FULL) continue;
        i64 mark = trace->sampler->scratch->used;
        trace_name_site(trace, tap, &buffer->snapshots[i]);
        buffer->snapshot_states[i] = SNAPSHOT_FREE;
        trace->sampler->scratch->used = mark;
    }
}

static void trace_verify(Trace *trace, Tap *tap)
{
    i64 mark = trace->sampler->scratch->used;
    trace_name_sites(trace, tap);
    if (inject_review(trace->sampler->scratch, &tap->injection)) trace_note_foreign(trace, tap);
    else
        trace_fail(trace, tap->injection.process->name,
                   "had its hooks overwritten, perhaps by security software");
    trace->sampler->scratch->used = mark;
}

// The thread is waiting for us. What that costs it is taken out again, like a sample.
static void trace_serve(Trace *trace, Tap *tap, i32 thread, const Record *record)
{
    if (record->kind == EVENT_QUIT) {
        trace_verify(trace, tap);
        return;
    }
    // If its parent has given up waiting for us, the child may be running, and is left for a
    // window.
    if ((i64)(__rdtsc() - record->ticks) < RECORDER_PATIENCE_TICKS / 2)
        trace_enter(trace, (u32)((u64)record->value >> 32), (u32)record->value);
    else if (!trace->has_windows)
        trace_fail(trace, tap->injection.process->name,
                   "started a child while causext was stalled");
    u64 ticks[] = {record->ticks, record->ticks};
    trace_add_hold(trace, EVENT_SAMPLE, (Sample){thread, -1, STATE_RUNNING}, ticks);
}

static void trace_take(Trace *trace, Tap *tap, Record record)
{
    Process *process = tap->injection.process;
    i32 known = base_find(&trace->target->numbers, record.thread);
    i32 thread = target_number(trace->target, process, record.thread,
                               known >= 0 && trace_track(trace, known)->exited);
    i32 site = trace_site(trace, tap, record.site);
    Track *track = trace_track(trace, thread);
    trace->has_new_thread |=
        !track->first_ticks || record.kind == EVENT_CREATE || record.kind == EVENT_RESUME;
    if (!track->first_ticks) track->first_ticks = record.ticks;
    if (record.phase == RECORD_APC) { // for the read that was left under way, or for who knows what
        record.object = track->pending.phase ? (u64)track->pending.value : 3;
        if (track->in_call && track->call.alertable) {
            track->in_call = 0;
            trace_add_call(trace, tap, thread, record, track->call.ticks, track->site);
        }
        return;
    }
    b32 same_call = track->in_call && record.frame == track->call.frame;
    if (track->in_call && record.frame < track->call.frame && track->call.kind == EVENT_LOCK)
        return; // how it waits
    if (record.phase == RECORD_BEGIN || (record.phase == RECORD_WHOLE && !same_call))
        trace_cut_call(trace, thread, record.ticks, RESULT_TIMEOUT); // for an APC, or an exception
    if (record.phase == RECORD_BEGIN) {
        track->call = record;
        track->tap = tap;
        track->site = site;
        track->in_call = 1;
    } else if (record.phase == RECORD_WHOLE) {
        track->exited = record.kind == EVENT_EXIT;
        trace_add_call(trace, tap, thread, record, same_call ? track->call.ticks : record.ticks,
                       site);
        if (record.kind == EVENT_SPAWN || record.kind == EVENT_QUIT)
            trace_serve(trace, tap, thread, &record);
    } else if (same_call) {
        track->in_call = 0;
        if (record.phase == RECORD_PENDING) {
            track->pending = record;
            track->pending.ticks = track->call.ticks;
            track->pending_events = track->events;
            track->pending_site = site;
        }
        if (record.phase == RECORD_END)
            trace_add_call(trace, tap, thread, record, track->call.ticks, site);
    }
}

// Reads the rings' records in order of time. A thread may be stopped between taking a slot and
// filling it, so later slots are read past it.
static void trace_read_rings(Trace *trace, Tap *tap, const i64 *heads)
{
    Arena *scratch = trace->sampler->scratch;
    i64 mark = scratch->used;
    u64 now_ticks = __rdtsc();
    BASE_LIST(i32) slots = {0};
    BASE_LIST(f64) ages = {0};
    volatile Record *all = tap->injection.buffer->rings[0];
    for (i32 lane = 0; lane < RECORDER_LANES; lane++) {
        for (i64 place = tap->tails[lane]; place < heads[lane]; place++) {
            i32 at = lane * RECORDER_RING + (i32)(place % RECORDER_RING);
            if (all[at].sequence != place + 1) continue;
            *BASE_PUSH(scratch, slots) = at;
            *BASE_PUSH(scratch, ages) = (f64)(i64)(now_ticks - all[at].ticks);
        }
    }
    const i32 *order = base_order(scratch, ages.items, ages.count);
    for (i32 i = 0; i < slots.count && !trace->failure.length; i++) {
        volatile Record *slot = &all[slots.items[order[i]]];
        Record record = *(const Record *)slot;
        b32 valid = record.kind > EVENT_PAUSE && record.kind < EVENT_KINDS &&
                    record.phase <= RECORD_DROPPED && record.result <= RESULT_OPEN &&
                    (i64)(__rdtsc() - record.ticks) > -RECORDER_PATIENCE_TICKS;
        if (valid) trace_take(trace, tap, record);
        else trace_fail(trace, tap->injection.process->name, "overwrote its buffer");
        slot->sequence = (i64)(0 - (u64)record.sequence);
    }
    scratch->used = mark;
}

static void trace_drain_tap(Trace *trace, Tap *tap)
{
    volatile Buffer *buffer = tap->injection.buffer;
    i64 heads[RECORDER_LANES];
    for (i32 lane = 0; lane < RECORDER_LANES; lane++) {
        heads[lane] = buffer->lanes[lane].head;
        if (heads[lane] < tap->tails[lane] || heads[lane] - tap->tails[lane] > RECORDER_RING ||
            buffer->enabled != 1)
            trace_fail(trace, tap->injection.process->name, "overwrote its buffer");
    }
    trace_name_sites(trace, tap);
    if (trace->failure.length) return;
    b32 is_lossy = buffer->lost != 0;
    if (is_lossy && !trace->loss.length)
        trace->loss = TEXT_MAKE(trace->target->run_arena,
                                "%r waited and woke faster than its buffer could be read",
                                tap->injection.process->name);
    trace_read_rings(trace, tap, heads);
    for (i32 lane = 0; lane < RECORDER_LANES; lane++) {
        // A slot that is never filled, for its thread was terminated, is given up before the ring
        // fills.
        i64 *tail = &tap->tails[lane];
        while (*tail < heads[lane] &&
               (buffer->rings[lane][*tail % RECORDER_RING].sequence == -*tail - 1 ||
                heads[lane] - *tail > RECORDER_RING / 4))
            ++*tail;
        buffer->lanes[lane].tail = *tail;
    }
    if (is_lossy) buffer->lost = trace->counts_all = 0;
    for (i32 i = 0; i < trace->tracks.count && is_lossy; i++) trace->tracks.items[i].in_call = 0;
    buffer->locks_off = trace->skips_locks |=
        is_lossy || 2 * trace->events.count > trace->most_events;
}

static void trace_drain(Trace *trace)
{
    for (i32 i = 0; i < trace->taps.count; i++) {
        Tap *tap = trace->taps.items[i];
        if (!trace->failure.length) trace_drain_tap(trace, tap);
        if (trace->failure.length) tap->injection.buffer->enabled = 0;
        if (tap->injection.process->handle) continue;
        inject_close(&tap->injection);
        trace->taps.items[i--] = trace->taps.items[--trace->taps.count];
    }
}

// Gives the run its events, in order and in nanoseconds, or else a note of why it has none.
static void trace_collect(Trace *trace)
{
    Target *target = trace->target;
    Run *run = target->run;
    Arena *scratch = trace->sampler->scratch;
    u64 now_ticks = __rdtsc();
    f64 tick_ns = base_ratio(1000 * (f64)target_now_us(target), (f64)trace_since(trace, now_ticks));
    trace_drain(trace);
    for (i32 i = 0; i < trace->tracks.count; i++) {
        b32 in_call = trace->tracks.items[i].in_call;
        trace_cut_call(trace, i, now_ticks, RESULT_OPEN);
        trace->tracks.items[i].in_call = in_call;
    }
    if (trace->skips_locks)
        target_note(target, NOTE_THINNED,
                    base_span("to keep within its limits it left out locks, whose waits then keep "
                              "their recorded order"));
    if (trace->failure.length) target_note(target, NOTE_UNTRACED, trace->failure);
    else if (trace->loss.length) target_note(target, NOTE_LOST, trace->loss);
    if (trace->failure.length || trace->loss.length) return;
    f64 *keys = BASE_NEW(scratch, f64, trace->events.count);
    for (i32 i = 0; i < trace->events.count; i++) keys[i] = -(f64)trace->events.items[i].at_ns;
    const i32 *order = base_order(scratch, keys, trace->events.count);
    run->events.items = BASE_NEW(target->run_arena, Event, trace->events.count);
    for (i32 i = 0; i < trace->events.count; i++) {
        Event event = trace->events.items[order[i]];
        event.at_ns = (i64)((f64)event.at_ns * tick_ns);
        event.end_ns = (i64)((f64)event.end_ns * tick_ns);
        if (ledger_is_hold(event.kind)) event.value = (i64)((f64)event.value * tick_ns);
        event.stack = trace->stacks.items[event.stack];
        run->events.items[run->events.count++] = event;
    }
}

static void trace_close(Trace *trace)
{
    for (i32 i = 0; i < trace->taps.count; i++) inject_close(&trace->taps.items[i]->injection);
}

// >>run One run of the command, under a plan.

#define RUN_STALL_US 100000
#define RUN_MOST_BLOCKED 8
#define RUN_MOST_NEW 32
#define RUN_NAME_US 20000
#define RUN_DISCOVER_US 50000 // the recorder tells of most new threads at once
#define RUN_WAKE_US 50        // a thread that has been longer in a wake or a write is not running

enum {
    OUTCOME_RUNNING,
    OUTCOME_ENDED,
    OUTCOME_DURATION,
    OUTCOME_TIMEOUT,
    OUTCOME_INTERRUPTED,
    OUTCOME_ABANDONED,
    OUTCOME_ERROR
};

typedef struct {
    Sampler sampler;
    Target *target;
    Trace trace;
    const Plan *plan;
    const Settings *settings;
    Run *run;
    Random random;
    b32 sampling_for_a_time;
    i64 limit_us; // of --duration if so, or else of --timeout
    i64 last_look_us;
    Logs *logs;
    i64 launched_us, created_us; // before and after the call that creates the command
    u64 created_ticks;
    i64 warmup_us;                   // left alone at the start of the run
    i64 discovered_us, discovery_us; // when threads were last listed, and for how long
    b32 stirred; // during this look, a thread was found to have stopped or exited
    i32 outcome;
    Map dosed_stacks; // 1 for a stack inside the experiment, 0 for one outside
    Writer name;
} Runner;

// Returns whether the run goes on.
static b32 run_wait_until(Runner *runner, i64 time_us)
{
    Target *target = runner->target;
    if (runner->outcome) return 0;
    i64 until_us = target->start_us + BASE_MIN(time_us, runner->limit_us);
    i32 wake = target->recorded ? -1 : os_wait(target->root, 0, until_us);
    while (target->recorded) {
        wake = os_wait(target->root, inject.doorbell,
                       BASE_MIN(until_us, os_now_us() + TRACE_DRAIN_US));
        if (!wake) break;
        trace_drain(&runner->trace);
        if (os.interrupted || os_now_us() >= until_us) break;
    }
    if (os.interrupted) runner->outcome = OUTCOME_INTERRUPTED;
    else if (target->is_abandoned) runner->outcome = OUTCOME_ABANDONED;
    else if (target->error.length) runner->outcome = OUTCOME_ERROR;
    else if (wake == 0) runner->outcome = OUTCOME_ENDED;
    else if (target_now_us(target) >= runner->limit_us)
        runner->outcome = runner->sampling_for_a_time ? OUTCOME_DURATION : OUTCOME_TIMEOUT;
    if (runner->outcome) runner->run->wall_us = BASE_MAX(target_now_us(target), 1);
    return !runner->outcome;
}

// If we woke far too late, the run is flagged and the rounds that were missed are dropped.
static void run_note_lateness(Runner *runner, i64 due_us, i64 period_us)
{
    i64 late_us = target_now_us(runner->target) - due_us;
    if (late_us < RUN_STALL_US) return;
    runner->run->stalls++;
    runner->run->skipped_samples += late_us / BASE_MAX(period_us, 1000);
    runner->last_look_us += late_us;
}

static void run_read_thread(Runner *runner, i32 index)
{
    TargetThread *thread = &runner->target->threads[index];
    Actor *actor = &runner->target->actors[index];
    i64 mark = runner->sampler.scratch->used;
    i32 before = actor->sample.state;
    runner->sampler.in_recorder = 0;
    if (!sample_read(&runner->sampler, thread, actor)) {
        target_resume(thread);
        thread->gone = !thread->process->handle || target_has_ended(thread->handle);
        runner->run->failed_samples += !thread->gone && !runner->sampler.in_recorder;
        actor->sample.state = STATE_GONE; // it is nowhere, not still where it last was
        actor->read_us = runner->sampler.now_us;
    }
    // A thread may name itself at any time, and its name may go with it.
    if (runner->run->full_stacks && runner->sampler.now_us - thread->named_us >= RUN_NAME_US) {
        thread->named_us = runner->sampler.now_us;
        target_ask_name(runner->target, index);
    }
    runner->stirred |= thread->gone || (ledger_is_active(before) && actor->sample.state != before);
    runner->sampler.scratch->used = mark;
}

// Whether the stack is inside the run's experiment: 1, 0, or -1 while it lacks names.
static i32 run_is_dosed(Runner *runner, i32 stack)
{
    const Ledger *ledger = runner->plan->ledger;
    Map *known = &runner->dosed_stacks;
    if (runner->run->experiment < 0) return 0;
    if (base_find(known, (u64)stack) >= 0) return base_find(known, (u64)stack);
    for (i32 frame = stack; frame >= 0; frame = ledger->stacks.items[frame].parent)
        if (!ledger_address(ledger, frame)->source_count) return -1;
    Span routine = column_name(&runner->name, ledger, stack, LEVEL_ROUTINE);
    return base_lookup(runner->target->arena, known, (u64)stack,
                       column_in_experiment(ledger,
                                            &ledger->experiments.items[runner->run->experiment],
                                            stack, routine));
}

// Reads a thread that has just been suspended. If it is due a planted pause it stays so, and this
// returns 1. `ticks` get when the reading began and ended.
static b32 run_read_and_plant(Runner *runner, i32 index, u64 *ticks)
{
    Actor *actor = &runner->target->actors[index];
    ticks[0] = __rdtsc();
    i64 at_us = target_now_us(runner->target);
    run_read_thread(runner, index);
    ticks[1] = __rdtsc();
    if (!runner->target->threads[index].suspended || actor->sample.state != STATE_RUNNING ||
        run_is_dosed(runner, actor->sample.stack) <= 0)
        return 0;
    Planting planting = plan_planting(runner->plan, runner->run);
    if (base_uniform(&runner->random) >= planting.chance) return 0;
    actor->pause = (Pause){
        actor->sample.thread, actor->sample.stack, at_us,
        base_between(&runner->random, planting.mean_us / 2, planting.mean_us * 3 / 2) + 1, 0};
    base_copy(actor->pause_ticks, ticks, sizeof(actor->pause_ticks));
    return 1;
}

// Lets go of the threads whose pauses are over by `now_us`. Returns when the next one is.
static i64 run_end_pauses(Runner *runner, i64 now_us)
{
    Target *target = runner->target;
    i64 next_us = BASE_FOREVER;
    for (i32 i = 0; i < target->thread_count; i++) {
        Actor *actor = &target->actors[i];
        i64 end_us =
            actor->pause.drawn_us ? actor->pause.at_us + actor->pause.drawn_us : BASE_FOREVER;
        if (end_us > now_us) next_us = BASE_MIN(next_us, end_us);
        if (end_us > now_us || !actor->pause.drawn_us) continue;
        target_resume(&target->threads[i]);
        if (runner->run->recorded)
            trace_add_hold(&runner->trace, EVENT_PAUSE, actor->sample, actor->pause_ticks);
        actor->pause.measured_us = target_now_us(target) - actor->pause.at_us;
        i32 at = runner->run->pauses.count; // they are kept in order of their start
        BASE_PUSH(target->run_arena, runner->run->pauses);
        Pause *pauses = runner->run->pauses.items;
        for (; at && pauses[at - 1].at_us > actor->pause.at_us; at--) pauses[at] = pauses[at - 1];
        pauses[at] = actor->pause;
        actor->pause.drawn_us = 0;
    }
    return next_us;
}

// Reads every thread that may be active, and some of the blocked ones.
static void run_look(Runner *runner, i32 most_blocked)
{
    Target *target = runner->target;
    i32 before = target->thread_count, fresh = 0, chosen[RUN_MOST_BLOCKED];
    i64 now_us = runner->sampler.now_us = target_now_us(target);
    b32 any_running = 0;
    target_discover(target);
    runner->stirred = 0;
    for (i32 i = 0; i < target->thread_count; i++) {
        Actor *actor = &target->actors[i];
        b32 due = actor->sample.state == STATE_GONE ? fresh++ < RUN_MOST_NEW
                                                    : ledger_is_active(actor->sample.state) ||
                                                          target_has_run(&target->threads[i]);
        u64 ticks[2];
        if (i >= before) actor->read_us = runner->last_look_us;
        if (due && !actor->pause.drawn_us) {
            if (runner->run->kind == RUN_PLANTED && actor->sample.state == STATE_RUNNING &&
                target_ask_kernel(&target->threads[i]) != KERNEL_READY)
                target_suspend(&target->threads[i]);
            if (!run_read_and_plant(runner, i, ticks)) target_resume(&target->threads[i]);
        }
        any_running |= actor->sample.state == STATE_RUNNING;
    }
    b32 stirred = runner->stirred || !any_running;
    i32 count = look_choose_blocked(target->actors, target->thread_count, now_us, stirred, chosen,
                                    stirred ? RUN_MOST_BLOCKED : most_blocked);
    for (i32 i = 0; i < count; i++) run_read_thread(runner, chosen[i]);
    runner->run->look_us += target_now_us(target) - now_us;
    // A look at many threads on few cores is slow by itself, so it gets more grace.
    run_note_lateness(runner, now_us + 3 * RUN_STALL_US,
                      BASE_MAX(runner->run->slice_us, PLAN_SAMPLING_GAP_US));
}

// Adds the threads' current samples to the run as one look.
static void run_record(Runner *runner)
{
    Target *target = runner->target;
    Run *run = runner->run;
    const Ledger *ledger = runner->plan->ledger;
    i64 at_us = BASE_MAX(runner->sampler.now_us, runner->last_look_us);
    Look look = {at_us, at_us - runner->last_look_us, run->changes.count, 0};
    for (Actor *actor = target->actors; actor < target->actors + target->thread_count; actor++) {
        if (actor->sample.state == actor->recorded.state &&
            (actor->sample.stack == actor->recorded.stack || !actor->sample.state))
            continue;
        *BASE_PUSH(ledger->arena, run->changes) = actor->recorded = actor->sample;
        look.change_count++;
    }
    *BASE_PUSH(ledger->arena, run->looks) = look;
    runner->last_look_us = at_us;
    if (ledger->addresses.count > LIMIT_ADDRESSES || ledger->stacks.count > LIMIT_STACKS ||
        run->changes.count > 1 << 26)
        target->error = TEXT_MAKE(ledger->arena,
                                  "the samples exceed a limit (%d addresses, %d stacks); "
                                  "take fewer with --gap-min-us or --runs",
                                  LIMIT_ADDRESSES, LIMIT_STACKS);
}

static void run_sample(Runner *runner, f64 length_us)
{
    const Settings *settings = runner->settings;
    Range gaps = {settings->gap_min_us, settings->gap_max_us};
    if (!gaps.high_us) {
        i64 mean_us = plan_sampling_gap_us(runner->plan->ledger);
        if (settings->samples)
            mean_us =
                (i64)(0.9 * BASE_MAX(length_us - (f64)settings->warmup_us, 0)) / settings->samples;
        // With jitter, lest we lock on to a period of the program's.
        gaps = (Range){mean_us / 2, mean_us * 3 / 2};
    }
    runner->last_look_us = runner->warmup_us;
    i64 due_us = runner->warmup_us + base_between(&runner->random, settings->gap_min_us,
                                                  gaps.high_us * 2 / 3 + settings->gap_min_us / 3);
    for (i64 round = 0;
         (!settings->samples || round < settings->samples) && run_wait_until(runner, due_us);
         round++) {
        run_note_lateness(runner, BASE_MAX(due_us, runner->sampler.now_us), gaps.high_us);
        run_look(runner, 2);
        run_record(runner);
        target_drop_gone(runner->target);
        i64 now_us = target_now_us(runner->target);
        i64 gap_us = base_between(&runner->random, gaps.low_us, gaps.high_us);
        due_us = settings->gap_max_us
                     ? now_us + gap_us
                     : BASE_MAX(runner->sampler.now_us + gap_us, now_us + gap_us / 4);
    }
}

// Pauses one thread. Returns for how much of the pause the program is likely to have gone on, or
// -1 if no thread could be paused.
static i64 run_pause_one(Runner *runner, i64 drawn_us)
{
    Target *target = runner->target;
    Arena *scratch = runner->sampler.scratch;
    const Ledger *ledger = runner->plan->ledger;
    i64 mark = scratch->used;
    u64 *keys = BASE_NEW(scratch, u64, target->thread_count);
    i32 *indices = BASE_NEW(scratch, i32, target->thread_count), count = 0, active = 0;
    for (i32 i = 0; i < target->thread_count; i++) {
        Sample sample = target->actors[i].sample;
        if (sample.state == STATE_GONE) continue;
        active += ledger_is_active(sample.state);
        keys[count] = ledger_is_active(sample.state)
                          ? ~(u64)sample.thread
                          : (u64)ledger->stacks.items[ledger_owner(ledger, sample.stack)].address;
        indices[count++] = i;
    }
    u64 run_key = base_stream(runner->settings->seed, 'w', (u64)ledger->runs.count).state;
    i32 index =
        count ? indices[plan_pick_thread(scratch, &runner->random, run_key, keys, count)] : -1;
    scratch->used = mark;
    if (index < 0) return -1;

    TargetThread *thread = &target->threads[index];
    const Sample *sample = &target->actors[index].sample;
    if (!target_suspend(thread)) return -1;
    i64 at_us = target_now_us(target);
    run_read_thread(runner, index);
    if (!thread->suspended) return -1;
    b32 going = run_wait_until(runner, at_us + drawn_us);
    i64 measured_us = target_now_us(target) - at_us;
    target_resume(thread);
    if (going) run_note_lateness(runner, at_us + drawn_us, drawn_us);
    *BASE_PUSH(ledger->arena, runner->run->pauses) =
        (Pause){sample->thread, sample->stack, at_us, drawn_us, measured_us};
    return !ledger_is_active(sample->state) ? measured_us : active > 1 ? measured_us / 2 : 0;
}

// Without given gaps, the pauses are spread evenly over the program's estimated progress.
static void run_pause(Runner *runner, f64 pilot_us)
{
    const Settings *settings = runner->settings;
    Target *target = runner->target;
    Range lengths = plan_pause_range(runner->plan, pilot_us);
    f64 step_us = 0.92 * BASE_MAX(pilot_us - (f64)settings->warmup_us, 0) / (f64)settings->samples;
    i64 stood_us = 0; // for how long our pauses have probably held the program up
    for (i64 done = 0; done < settings->samples;) {
        i64 due_us = settings->warmup_us + stood_us +
                     (i64)(((f64)done + base_uniform(&runner->random)) * step_us);
        if (settings->gap_max_us)
            due_us = BASE_MAX(target_now_us(target), settings->warmup_us) +
                     base_between(&runner->random, settings->gap_min_us, settings->gap_max_us);
        if (!run_wait_until(runner, BASE_MAX(due_us, target_now_us(target) + 100))) return;
        run_look(runner, RUN_MOST_BLOCKED);
        run_record(runner);
        target_drop_gone(target);
        i64 before_us = target_now_us(target);
        i64 progress_us =
            run_pause_one(runner, base_between(&runner->random, lengths.low_us, lengths.high_us));
        if (progress_us < 0) continue;
        stood_us += target_now_us(target) - before_us - progress_us;
        done++;
    }
}

// Samples a thread that is not known to be in a call, or plants a pause in it.
static void run_sample_traced(Runner *runner, i32 index)
{
    TargetThread *thread = &runner->target->threads[index];
    Actor *actor = &runner->target->actors[index];
    u64 ticks[2];
    if (look_needs_reading(actor->sample.state, target_ask_kernel(thread), 1))
        target_suspend(thread);
    b32 plants = run_read_and_plant(runner, index, ticks);
    if (actor->sample.state == STATE_GONE) return;
    if (plants || trace_track(&runner->trace, actor->sample.thread)->in_call)
        trace_drain(&runner->trace);
    Track *track = trace_track(&runner->trace, actor->sample.thread);
    if (track->in_call && track->call.alertable &&
        actor->sample.state == STATE_RUNNING) // it runs an APC
        trace_cut_call(&runner->trace, actor->sample.thread, ticks[0], RESULT_TIMEOUT);
    if (plants && !track->in_call) return;
    actor->pause.drawn_us = 0;
    target_resume(thread);
    // One that has been in a wait since before the window, unknown to the recorder, has done
    // nothing yet.
    track->is_parked = !track->events && !track->is_sampled &&
                       actor->sample.state != STATE_RUNNING && runner->trace.has_windows;
    track->is_sampled |= !track->is_parked;
    if (!track->in_call && !track->is_parked)
        trace_add_hold(&runner->trace, EVENT_SAMPLE, actor->sample, ticks);
}

// A thread that the recorder has in a call need not be read. Returns whether this one is.
static b32 run_recall(Runner *runner, i32 index)
{
    Actor *actor = &runner->target->actors[index];
    const Track *track = trace_track(&runner->trace, actor->sample.thread);
    if (track->exited) actor->sample.state = STATE_GONE;
    if (track->exited) return runner->target->threads[index].gone = 1;
    if (track->is_parked && !track->events && !track->in_call)
        return look_urgency(actor, runner->sampler.now_us, 0) < 1;
    i32 stack = track->in_call ? runner->trace.stacks.items[track->site] : -1,
        kind = track->call.kind;
    if (stack < 0 || !runner->target->threads[index].process->handle) return 0;
    f64 done = base_ratio((f64)trace_since(&runner->trace, track->call.ticks),
                          (f64)trace_since(&runner->trace, __rdtsc()));
    b32 works =
        kind == EVENT_CREATE ||
        (!ledger_is_wait(kind) && (1 - done) * (f64)target_now_us(runner->target) < RUN_WAKE_US);
    i32 state = works                                    ? STATE_RUNNING
                : kind == EVENT_SLEEP                    ? STATE_ASLEEP
                : kind < EVENT_READ && track->call.value ? STATE_TIMED
                                                         : STATE_BLOCKED;
    // An alertable wait may be running an APC, so it is read when its turn comes.
    if (track->call.alertable && actor->sample.stack == stack && actor->sample.state == state)
        return look_urgency(actor, runner->sampler.now_us, 0) < 1;
    look_observe(actor, stack, state, 0, runner->sampler.now_us);
    return 1;
}

// One look of a recorded run, from a thread drawn at random.
static void run_look_traced(Runner *runner)
{
    Target *target = runner->target;
    i64 now_us = runner->sampler.now_us = target_now_us(target);
    trace_drain(&runner->trace);
    // Listing many threads is slow, and may take only a tenth of the time.
    if (!target->thread_count || now_us - runner->discovered_us >=
                                     BASE_MAX(runner->trace.has_new_thread ? 0 : RUN_DISCOVER_US,
                                              10 * runner->discovery_us)) {
        runner->trace.has_new_thread = 0;
        target_discover(target);
        runner->discovered_us = target_now_us(target);
        runner->discovery_us =
            target->thread_count > RUN_MOST_NEW ? runner->discovered_us - now_us : 0;
        trace_drain(&runner->trace);
    }
    i64 first = base_between(&runner->random, 0, target->thread_count - 1);
    for (i32 k = 0; k < target->thread_count; k++) {
        i32 i = (i32)((first + k) % target->thread_count);
        Actor *actor = &target->actors[i];
        if (target->threads[i].suspended || run_recall(runner, i)) continue;
        Sample recalled = actor->sample;
        i64 since_us = actor->since_us;
        run_sample_traced(runner, i);
        run_end_pauses(runner, target_now_us(target));
        if (!trace_track(&runner->trace, recalled.thread)->in_call ||
            recalled.state < STATE_ASLEEP || target->threads[i].gone)
            continue;
        actor->sample = recalled; // still in the same alertable wait
        actor->since_us = since_us;
    }
    runner->run->look_us += target_now_us(target) - now_us;
}

// Looks at the threads until the run ends. Looks go on while some threads are paused, so that each
// is slowed in proportion to its own time in the code.
static void run_survey(Runner *runner)
{
    Target *target = runner->target;
    Run *run = runner->run;
    runner->last_look_us = runner->warmup_us;
    while (!runner->outcome) {
        i64 due_us = BASE_MAX(runner->warmup_us, target_now_us(target)) +
                     base_between(&runner->random, run->slice_us / 2, run->slice_us * 3 / 2);
        i64 next_us = 0; // when a pause next ends
        for (; next_us < due_us && !runner->outcome;
             run_wait_until(runner, BASE_MIN(next_us, due_us)))
            next_us = run_end_pauses(runner, BASE_MAX(target_now_us(target), next_us));
        if (runner->outcome) break;
        run_note_lateness(runner, due_us, run->slice_us);
        if (run->kind == RUN_PLANTED && next_us == BASE_FOREVER)
            symbol_name_new(runner->sampler.symbols, runner->sampler.scratch, 0);
        if (run->recorded) run_look_traced(runner);
        else run_look(runner, RUN_MOST_BLOCKED / 2);
        run_record(runner);
        target_drop_gone(target);
    }
    run_end_pauses(runner, BASE_FOREVER);
}

// Lets a command start that was created suspended. The time since then is not the command's.
static void run_release(Runner *runner)
{
    Target *target = runner->target;
    if (!target->first_thread) return;
    target->start_us += os_now_us() - runner->created_us;
    target->start_ticks += __rdtsc() - runner->created_ticks;
    ResumeThread(target->first_thread);
    CloseHandle(target->first_thread);
    target->first_thread = 0;
}

typedef struct {
    const Options *options;
    const Plan *plan;
    Symbols *symbols;
    Arena *arena, *event_arena; // rewound after each run
    Logs *logs;
} RunSetting;

// A runner with no process yet. Its memory is in the setting's arena.
static Runner *run_new(const RunSetting *setting, Run *run)
{
    Ledger *ledger = setting->plan->ledger;
    Runner *runner = BASE_NEW(setting->arena, Runner, 1);
    runner->target = target_new(setting->arena, ledger->arena, run);
    runner->plan = setting->plan;
    runner->logs = setting->logs;
    runner->settings = &ledger->settings;
    runner->name.arena = setting->arena;
    runner->sampler.target = runner->target;
    runner->sampler.symbols = setting->symbols;
    runner->sampler.scratch = setting->plan->scratch;
    runner->sampler.longest_timeout_us = BASE_FOREVER;
    runner->trace = (Trace){
        .sampler = &runner->sampler, .target = runner->target, .arena = setting->event_arena};
    return runner;
}

// Readies the runner for what is measured next: a process's whole life, or a window of it.
static void run_prepare(Runner *runner, Run *run)
{
    const Ledger *ledger = runner->plan->ledger;
    Trace *trace = &runner->trace;
    runner->run = runner->target->run = runner->sampler.symbols->run = run;
    runner->target->recorded = run->recorded != 0;
    runner->random = base_stream(ledger->settings.seed, 'r', (u64)ledger->runs.count);
    runner->outcome = OUTCOME_RUNNING;
    runner->discovered_us = runner->discovery_us = 0;
    runner->dosed_stacks = (Map){0};
    runner->sampler.full_stacks = run->full_stacks || run->recorded;
    trace->arena->used = trace->events.count = trace->events.capacity = 0;
    trace->objects = (Map){0};
    trace->loss = (Span){0};
    trace->skips_locks |= runner->plan->skips_locks;
    trace->most_events = LIMIT_EVENTS;
    for (i32 r = 0; r < ledger->runs.count; r++)
        trace->most_events -= ledger->runs.items[r].events.count;
    trace->most_events = BASE_MIN(trace->most_events, LIMIT_RUN_EVENTS);
}

// Measures until the process ends or the runner's limit is reached.
static void run_measure(Runner *runner, f64 length_us)
{
    const Run *run = runner->run;
    if (run->kind == RUN_SAMPLED) run_sample(runner, length_us);
    else if (run->kind == RUN_PAUSED) run_pause(runner, length_us);
    else if (ledger_is_measured(run)) run_survey(runner);
    while (run_wait_until(runner, BASE_FOREVER - 1)) continue;
    if (run->recorded) trace_collect(&runner->trace);
}

static b32 run_launch(Runner *runner, Launch launch, Span input, b32 show_output)
{
    b32 asks = runner->sampler.symbols->logs_methods &&
               (ledger_is_measured(runner->run) || runner->trace.has_windows);
    if (asks) log_ask_dotnet(runner->logs, runner->sampler.scratch, 1);
    b32 started = target_start(runner->target, launch, input, show_output);
    if (asks) log_ask_dotnet(runner->logs, runner->sampler.scratch, 0);
    runner->launched_us = runner->target->start_us;
    runner->created_us = os_now_us();
    runner->created_ticks = __rdtsc();
    if (started && runner->target->recorded)
        trace_enter(&runner->trace, runner->target->root_id, runner->target->first_thread_id);
    return started;
}

// Runs `launch` as `run` says and fills in the rest of `run`. Returns the outcome; with
// OUTCOME_ERROR, `error` says why.
static i32 run_command(const RunSetting *setting, Launch launch, Span input, Run *run, Span *error)
{
    Arena *arena = setting->arena, *scratch = setting->plan->scratch;
    i64 mark = arena->used, scratch_mark = scratch->used;
    const Options *options = setting->options;
    Runner *runner = run_new(setting, run);
    const Settings *settings = runner->settings;
    f64 length_us = settings->duration_us ? (f64)settings->duration_us
                                          : unit_typical_us(scratch, setting->plan->ledger);
    run_prepare(runner, run);
    runner->warmup_us = settings->warmup_us;
    runner->sampling_for_a_time = settings->duration_us && run->kind == RUN_SAMPLED;
    runner->limit_us = runner->sampling_for_a_time
                           ? settings->duration_us
                           : options_number_or(options, OPTION_TIMEOUT, BASE_FOREVER);
    if (base_known(length_us)) runner->sampler.longest_timeout_us = (i64)(1.5 * length_us);
    if (run_launch(runner, launch, input, options->given[OPTION_SHOW_OUTPUT])) {
        run_release(runner);
        run_measure(runner, length_us);
    } else {
        runner->outcome = OUTCOME_ERROR;
    }
    u32 code = 0;
    if (runner->outcome == OUTCOME_ENDED) GetExitCodeProcess(runner->target->root, &code);
    run->exit_code = code;
    trace_close(&runner->trace);
    target_finish(runner->target,
                  runner->outcome == OUTCOME_ENDED && (!code || settings->ignore_failure));
    log_name_addresses(setting->logs, setting->symbols, scratch, runner->launched_us, 1);
    symbol_unmap(setting->symbols);
    i32 outcome = runner->outcome;
    *error = runner->target->error;
    arena->used = mark;
    scratch->used = scratch_mark;
    return outcome;
}

// >>watch Windows of a process that goes on, launched or attached, and its progress points.

#define WATCH_MOST_MODULES 1024
#define WATCH_LEAST_CALLS 10   // in a window, which is made longer until it has them
#define WATCH_LEAST_CYCLES 3   // ... and as many bursts, where calls come in bursts
#define WATCH_MOST_RATE 100000 // calls a second that can be recorded without slowing the program
#define WATCH_PATIENCE_US 10000000 // for a point's module to be loaded, and for its first call

typedef struct {
    Runner *runner;
    Span names[2]; // of the progress and the latency point
    b32 found[2], called[2];
    i32 flooded[2], usable; // windows in which a point was called too often; in which none was
    i64 window_us, start_us, end_us; // the last two are by our clock
    Map searched[2];                 // functions, for inlined copies of each point
    i64 frozen_us;                   // the longest that a process stood still to be patched
    Span refusal;                    // of a point; suggestions are added once there are samples
    Span refused;
} Watch;

static void watch_refuse(Watch *watch, i32 point, Span why)
{
    if (watch->refusal.length) return;
    watch->refused = watch->names[point];
    watch->refusal = TEXT_MAKE(watch->runner->target->run_arena, "%r '%s' %r.",
                               point ? "--latency-from" : "--progress", watch->names[point], why);
}

static b32 watch_patch(Watch *watch, Tap *tap, const HookPage *page)
{
    i64 frozen_us = inject_patch_running(watch->runner->target, watch->runner->sampler.scratch,
                                         &tap->injection, page);
    watch->frozen_us = BASE_MAX(watch->frozen_us, frozen_us);
    return frozen_us >= 0;
}

typedef struct {
    Sampler *sampler;
    i32 module, count;
    Span name;
    CodeRange range;
} PointQuery;

static u32 watch_find_function(void *argument)
{
    PointQuery *query = argument;
    query->count = symbol_find_function(query->sampler->symbols, query->sampler->scratch,
                                        query->module, query->name, &query->range);
    return 0;
}

// Hooks the point if this module has it. Windows' own modules are searched only if they are named.
static void watch_seek_point(Watch *watch, Tap *tap, i32 point, Mapping mapping)
{
    Sampler *sampler = &watch->runner->sampler;
    const Module *module = &sampler->symbols->ledger->modules.items[mapping.module];
    Span name = column_short_name(watch->names[point]);
    b32 is_named = name.length < watch->names[point].length;
    if (!name.length ||
        (is_named ? !base_path_equal(base_slice(watch->names[point], 0,
                                                watch->names[point].length - name.length - 1),
                                     module->name)
                  : module->system))
        return;
    PointQuery query = {sampler, mapping.module, 0, name, {0}};
    os_run_gently(watch_find_function, &query);
    if (!query.count) return;
    if (query.count > 1 || tap->points[point].patch.address) {
        watch_refuse(
            watch, point,
            base_span(query.count > 1
                          ? "is ambiguous: several functions have that name, or share its code"
                          : "is ambiguous: several modules have it. Write module!function"));
        return;
    }
    tap->points[point].range = query.range;
    tap->points[point].module = mapping.module;
    HookPage *page = BASE_NEW(sampler->scratch, HookPage, 1);
    Span function = symbol_entry(sampler->symbols, mapping.module, &query.range);
    Hook hook = {.address = mapping.base + (u64)query.range.start,
                 .shape = {CALL_POINT, point ? EVENT_BEGIN : EVENT_PROGRESS, 0, 0, 0}};
    const char *why =
        inject_load_point(&tap->injection, sampler->scratch, page, mapping.base, function, hook);
    if (!why) guard_note_page(tap->injection.process, inject_origin(page));
    if (!why && !watch_patch(watch, tap, page))
        why = "is never left alone for long enough to be patched";
    if (why && watch->called[point])
        tap->modules = (Map){0}; // it is being reloaded, so try again later
    else if (why) watch_refuse(watch, point, base_span(why));
    else tap->points[point].patch = page->patches[0];
    watch->found[point] = 1;
}

static void watch_seek_in_module(Watch *watch, Tap *tap, u64 base)
{
    Sampler *sampler = &watch->runner->sampler;
    const Mapping *found = sample_find_mapping(sampler, tap->injection.process, base);
    Mapping mapping = found ? *found : (Mapping){0};
    for (i32 point = 0; point < 2 && found; point++) {
        u64 key = base_mix(base_pair(mapping.module, point)) + base;
        b32 is_hooked = tap->points[point].patch.address - base < mapping.end - base;
        if (!(*base_slot(sampler->target->arena, &tap->modules, key, 0))++ && !is_hooked)
            watch_seek_point(watch, tap, point, mapping);
    }
}

static void watch_seek_points(Watch *watch, Tap *tap)
{
    u64 *bases = BASE_NEW(watch->runner->sampler.scratch, u64, WATCH_MOST_MODULES);
    void *process = tap->injection.process->handle;
    u32 size = 0;
    if (!process ||
        !K32EnumProcessModules(process, bases, WATCH_MOST_MODULES * sizeof(*bases), &size))
        return;
    for (u32 i = 0; i < BASE_MIN(size / sizeof(*bases), WATCH_MOST_MODULES); i++)
        watch_seek_in_module(watch, tap, bases[i]);
}

// Hooks the points that are in a command's own exe before it starts, so that no unit is missed.
static void watch_seek_at_start(Watch *watch)
{
    Target *target = watch->runner->target;
    Trace *trace = &watch->runner->trace;
    THREAD_BASIC_INFORMATION basics = {0};
    u64 environment = 0, base = 0;
    if (!trace->taps.count || !watch->names[0].length) return;
    target_calls.query_thread(target->first_thread, ThreadBasicInformation, &basics, sizeof(basics),
                              0);
    ReadProcessMemory(target->root, basics.TebBaseAddress + 0x60, &environment, 8, 0);
    if (ReadProcessMemory(target->root, environment + 0x10, &base, 8, 0))
        watch_seek_in_module(watch, trace->taps.items[0], base);
    trace->counts_all = watch->found[0] && watch->found[1];
}

// A point that has gone with its module is sought again. Returns one that is now missing, or -1.
static i32 watch_find_lost_point(Watch *watch)
{
    Trace *trace = &watch->runner->trace;
    i32 lost = -1;
    for (i32 point = 0; point < 2; point++) {
        b32 is_hooked = !watch->found[point];
        for (i32 i = 0; i < trace->taps.count; i++) {
            Tap *tap = trace->taps.items[i];
            Patch *patch = &tap->points[point].patch;
            is_hooked |= patch->address != 0;
            if (!patch->address || target_has_ended(tap->injection.process->handle) ||
                inject_is(tap->injection.handle, patch->address, patch->jump))
                continue;
            *patch = (Patch){0};
            tap->modules = (Map){0};
            lost = point;
        }
        if (!is_hooked) lost = point;
    }
    trace->counts_all &= lost < 0;
    return lost;
}

// Gives the recorder to the processes that were running before it could see them start.
static void watch_enter_processes(Watch *watch)
{
    Target *target = watch->runner->target;
    Trace *trace = &watch->runner->trace;
    for (i32 i = 0; i < target->process_count && !trace->failure.length; i++) {
        Process *process = target->processes[i];
        u64 module = 0;
        u32 size = 0;
        if (process->entered || !process->handle ||
            !K32EnumProcessModules(process->handle, &module, sizeof(module), &size))
            continue;
        Tap *tap = trace_load(trace, process);
        if (tap) tap->injection.buffer->enabled = 1;
        if (tap && !watch_patch(watch, tap, &tap->injection.page))
            trace_fail(trace, process->name, "cannot be patched");
    }
    for (i32 i = 0; i < trace->taps.count && watch->names[0].length; i++)
        watch_seek_points(watch, trace->taps.items[i]);
}

// Leaves out the processes that another causext has. Returns the first, or null.
static const Process *watch_claim_processes(Target *target)
{
    const Process *taken = 0;
    target_adopt_children(target);
    for (i32 i = 0; i < target->process_count && !target->error.length; i++) {
        Process *process = target->processes[i];
        if (!process->handle || process->lock || guard_claim(process)) continue;
        target_note(target, NOTE_SHARED, process->name);
        target_close_process(target, process);
        if (!taken) taken = process;
    }
    return taken;
}

// A DLL may have been rebuilt and loaded again at the same place, so each is found anew.
static void watch_forget_libraries(Runner *runner)
{
    symbol_unmap(runner->sampler.symbols);
    for (i32 i = 0; i < runner->target->process_count; i++) {
        Process *process = runner->target->processes[i];
        for (i32 k = process->mapping_count - 1; k >= 0; k--) {
            const Module *module =
                &runner->plan->ledger->modules.items[process->mappings[k].module];
            process->mappings[k].checked_us = -BASE_FOREVER;
            if (!module->system && base_path_ends(module->path, ".dll"))
                process->mappings[k] = process->mappings[--process->mapping_count];
        }
    }
}

// What was recorded between two windows says only which calls are under way, and counts the
// points'.
static void watch_catch_up(Watch *watch, Run *between)
{
    Runner *runner = watch->runner;
    run_prepare(runner, between);
    watch_forget_libraries(runner);
    if (runner->target->attached) watch_claim_processes(runner->target);
    if (!runner->target->error.length) target_discover(runner->target);
    watch_find_lost_point(watch);
    if (between->recorded && !runner->target->error.length) watch_enter_processes(watch);
    symbol_close_replaceable(runner->sampler.symbols);
    trace_drain(&runner->trace);
    target_discover(runner->target);
}

// Opens a window. Its run numbers only the threads that are still alive.
static void watch_open_window(Watch *watch, Run *run)
{
    Runner *runner = watch->runner;
    Target *target = runner->target;
    Trace *trace = &runner->trace;
    Run between = *target->run;
    between.recorded = run->recorded;
    if (runner->plan->ledger->runs.count) between.notes = run->notes;
    watch_catch_up(watch, &between);
    run_prepare(runner, run);
    Track *tracks = BASE_NEW(runner->sampler.scratch, Track, target->thread_count);
    for (i32 i = 0; i < target->thread_count; i++)
        tracks[i] = *trace_track(trace, target->actors[i].sample.thread);
    for (i32 i = 0; i < target->numbers.capacity; i++) target->numbers.slots[i].used = 0;
    target->numbers.count = trace->tracks.count = 0;
    for (i32 i = 0; i < target->thread_count; i++) {
        Thread thread = between.threads.items[target->actors[i].sample.thread];
        i32 number = target_number(target, target->threads[i].process, target->threads[i].id, 1);
        run->threads.items[number] = thread;
        target->actors[i] = (Actor){.sample.thread = number};
        target->threads[i].named_us = 0;
        tracks[i].events = tracks[i].is_sampled = tracks[i].is_parked = 0;
        *trace_track(trace, number) = tracks[i];
    }
    for (i32 i = 0; i < target->process_count; i++)
        for (i32 k = 0; k < target->processes[i]->mapping_count; k++)
            target->processes[i]->mappings[k].checked_us = -BASE_FOREVER;
    run->notes = between.notes;
    run->ended = trace->calls[0];
    run->begun = trace->calls[1];
    run->counts_all = trace->counts_all;
    target->start_us = os_now_us();
    run->start_us = target->start_us - watch->start_us;
    target->start_ticks = __rdtsc();
    runner->sampler.now_us = 0;
}

// Refuses a point that is called too often in most windows or, once we have waited long enough, not
// at all.
static void watch_judge_points(Watch *watch, b32 is_late)
{
    const Ledger *ledger = watch->runner->plan->ledger;
    for (i32 point = 0; point < 2 && watch->names[point].length; point++) {
        if (watch->flooded[point] > watch->usable + (is_late ? 0 : 2))
            watch_refuse(watch, point,
                         TEXT_MAKE(ledger->arena,
                                   "is called too often to record: over %d times a second",
                                   WATCH_MOST_RATE));
        else if (!watch->found[point] && point_is_inlined(ledger, watch->names[point]))
            watch_refuse(watch, point,
                         base_span("is inlined everywhere, so it has no entry at which to count"));
        else if (is_late && !watch->called[point] && !watch->runner->trace.failure.length)
            watch_refuse(watch, point,
                         base_span(watch->found[point]
                                       ? "was never called, or only where it is inlined"
                                       : "is in no module's symbols or exports. A function that is "
                                         "inlined everywhere, or compiled at run time, has none"));
    }
}

// Notes a point that some function in the samples has inlined, since those calls go uncounted.
static void watch_seek_inlined(Watch *watch)
{
    Runner *runner = watch->runner;
    for (i32 i = 0; i < 2 * runner->trace.taps.count; i++) {
        const Tap *tap = runner->trace.taps.items[i / 2];
        Span name = column_short_name(watch->names[i % 2]);
        if (!tap->points[i % 2].patch.address || !watch->called[i % 2]) continue;
        Span host = symbol_find_inliner(runner->sampler.symbols, tap->points[i % 2].module, name,
                                        tap->points[i % 2].range, &watch->searched[i % 2]);
        if (host.length)
            target_note(
                runner->target, NOTE_INLINED,
                TEXT_MAKE(runner->target->run_arena, "'%r' is also inlined into '%r'", name, host));
    }
}

// Counts the window's calls. The next is longer if this one held too few calls or bursts, or ended
// fewer than twice the units that were in flight.
static void watch_count_calls(Watch *watch, const Run *run)
{
    const Trace *trace = &watch->runner->trace;
    i64 calls[2] = {trace->calls[0] - run->ended, trace->calls[1] - run->begun};
    b32 is_flooded = 0;
    for (i32 point = 0; point < 2; point++) {
        b32 floods = (trace->loss.length && 2 * calls[point] > trace->events.count) ||
                     (f64)calls[point] > WATCH_MOST_RATE * (f64)run->wall_us / 1e6;
        watch->called[point] |= calls[point] > 0;
        watch->flooded[point] += floods;
        is_flooded |= floods;
    }
    watch->usable += calls[0] && !is_flooded;
    Units units = unit_list(watch->runner->sampler.scratch, run, MEASURE_PER_CALL);
    Flow flow = unit_read_flow(watch->runner->sampler.scratch, run);
    b32 is_short = calls[0] < WATCH_LEAST_CALLS ||
                   (units.is_cyclic && units.count < WATCH_LEAST_CYCLES) ||
                   (run->counts_all && !flow.repeats && calls[0] < 2 * (run->begun - run->ended));
    if (watch->called[0] && run->events.count && is_short)
        watch->window_us = BASE_MIN(2 * watch->window_us, WATCH_PATIENCE_US);
}

// Measures one window, and returns its outcome: OUTCOME_DURATION if it is whole.
static i32 watch_window(Watch *watch, Run *run)
{
    Runner *runner = watch->runner;
    watch_open_window(watch, run);
    runner->sampling_for_a_time = 1;
    runner->limit_us = BASE_MAX(BASE_MIN(watch->window_us, watch->end_us - os_now_us()), 1);
    run_measure(runner, (f64)runner->limit_us);
    for (i32 i = 0; i < runner->trace.taps.count && runner->outcome == OUTCOME_DURATION &&
                    !runner->trace.failure.length;
         i++)
        if (!target_has_ended(runner->trace.taps.items[i]->injection.process->handle))
            trace_verify(&runner->trace, runner->trace.taps.items[i]);
    run->user_us = run->kernel_us = run->cycles = run->page_faults = run->peak_bytes =
        run->read_bytes = run->written_bytes = -1;
    i32 lost = runner->outcome == OUTCOME_DURATION ? watch_find_lost_point(watch) : -1;
    if (lost >= 0) target_note(runner->target, NOTE_RELOADED, watch->names[lost]);
    if (lost >= 0) run->events.count = 0;
    return runner->outcome;
}

// A launched command is ended, and an attached process is left as it was found.
static void watch_close(Watch *watch, Arena *scratch)
{
    Runner *runner = watch->runner;
    trace_close(&runner->trace);
    target_finish(runner->target, 0);
    Repairs repairs = {.frozen_us = watch->frozen_us};
    if (guard.journal) guard_undo(guard.journal, 0, 1, runner->target->arena, scratch, &repairs);
    watch->frozen_us = repairs.frozen_us;
    log_name_addresses(runner->logs, runner->sampler.symbols, scratch, runner->launched_us, 1);
    symbol_unmap(runner->sampler.symbols);
}

// >>folder The output folder: its lock, the growing ledger, and replacing its results all at once.

#define FOLDER_LEDGER "ledger_locations.txt"
#define FOLDER_PARTIAL "ledger_locations.partial.txt"

enum {
    FILE_RANK_LOCATIONS,
    FILE_RANK_BLOCKS,
    FILE_RANK_FUNCTIONS,
    FILE_LEDGER_BLOCKS,
    FILE_LEDGER_FUNCTIONS,
    FILE_HTML,
    FILE_MARKDOWN,
    FILE_JSON,
    FILE_SPEEDSCOPE,
    FILE_FOLDED,
    FILE_WAITS,
    FILE_TRACE,
    FILE_COZ,
    FILE_COUNT
};

static const char *const folder_files[FILE_COUNT + 1] = {
    "rank_locations.txt", "rank_blocks.txt",      "rank_functions.txt",
    "ledger_blocks.txt",  "ledger_functions.txt", "report.html",
    "report.md",          "report.json",          "profile.speedscope.json",
    "profile.folded",     "rank_waits.txt",       "profile.trace.json",
    "profile.coz",        FOLDER_LEDGER};

typedef struct {
    Arena *arena;
    Span path; // as the user gave it
    void *lock, *partial;
    i64 partial_bytes;
    b32 is_broken; // the partial ledger could not be written
} Folder;

static Span folder_path(const Folder *folder, const char *name)
{
    return TEXT_MAKE(folder->arena, "%r%r%r", folder->path,
                     base_path_ends(folder->path, "\\") ? "" : "\\", name);
}

// Describes the call that has just failed.
static Span folder_failure(const Folder *folder, const char *action, Span path)
{
    Span cause = os_explain(folder->arena, GetLastError());
    return TEXT_MAKE(folder->arena, "cannot %r %s: %r", action, path, cause);
}

// The lock is an open file, so it goes with its process however that ends.
static Span folder_lock(Folder *folder)
{
    Span full = os_full_path(folder->arena, folder->path);
    for (i64 end = 1; end <= full.length; end++) {
        if (end < full.length && full.bytes[end] != '\\') continue;
        Span part = base_slice(full, 0, end);
        if (!os_is_folder(part) && !CreateDirectoryW(os_path(folder->arena, part), 0) &&
            end == full.length && !os_is_folder(part)) {
            if (os_is_file(part))
                return TEXT_MAKE(folder->arena, "%s is a file, not a folder", folder->path);
            CreateDirectoryW(os_path(folder->arena, part), 0); // again, for its error
            return folder_failure(folder, "create the folder", folder->path);
        }
    }
    folder->lock = os_open(folder_path(folder, "causext.lock"), GENERIC_WRITE, 0, OPEN_ALWAYS,
                           FILE_FLAG_DELETE_ON_CLOSE);
    if (folder->lock) return (Span){0};
    if (GetLastError() != ERROR_SHARING_VIOLATION)
        return folder_failure(folder, "write to the folder", folder->path);
    return TEXT_MAKE(folder->arena,
                     "another causext is using the folder %s; wait for it, or choose another --out",
                     folder->path);
}

// Adds whole runs to the partial ledger, which the first call creates.
static Span folder_append(Folder *folder, Span text)
{
    if (folder->partial_bytes + text.length > LIMIT_LEDGER_BYTES)
        return TEXT_MAKE(folder->arena,
                         "the ledger would exceed the limit of %d MB; use fewer runs or samples",
                         LIMIT_LEDGER_BYTES >> 20);
    Span path = folder_path(folder, FOLDER_PARTIAL);
    if (!folder->partial)
        folder->partial = os_open(path, GENERIC_WRITE, FILE_SHARE_READ, CREATE_ALWAYS, 0);
    folder->is_broken = !folder->partial || !os_write(folder->partial, text);
    if (folder->is_broken) return folder_failure(folder, "write", path);
    folder->partial_bytes += text.length;
    return (Span){0};
}

static Span folder_read_ledger(const Folder *folder, const char *name, Ledger *ledger)
{
    Span path = folder_path(folder, name);
    void *file = os_open(path, GENERIC_READ, OS_SHARE_ALL, OPEN_EXISTING, 0);
    i64 size = 0;
    if (!file) return folder_failure(folder, "read", path);
    GetFileSizeEx(file, &size);
    Span text = size <= LIMIT_LEDGER_BYTES ? os_map(file) : (Span){0}, error = {0};
    if (size > LIMIT_LEDGER_BYTES)
        error = TEXT_MAKE(folder->arena, "%s exceeds the limit of %d MB", path,
                          LIMIT_LEDGER_BYTES >> 20);
    else if (text.length != size) error = folder_failure(folder, "read", path);
    else if ((error = ledger_parse(ledger, text)).length)
        error = TEXT_MAKE(folder->arena, "%s, %r", path, error);
    os_unmap(text);
    CloseHandle(file);
    return error;
}

// The finished ledger, or failing that the one that a crash left.
static const char *folder_stored_ledger(const Folder *folder)
{
    b32 partial = !os_is_file(folder_path(folder, FOLDER_LEDGER)) &&
                  os_is_file(folder_path(folder, FOLDER_PARTIAL));
    return partial ? FOLDER_PARTIAL : FOLDER_LEDGER;
}

static void folder_render(Writer *out, const Profile *profile, const CallTree *tree, i32 file)
{
    if (file <= FILE_RANK_FUNCTIONS) table_write_rank(out, profile, LEVEL_LOCATION + file);
    else if (file <= FILE_LEDGER_FUNCTIONS)
        table_write_ledger(out, profile, LEVEL_BLOCK + file - FILE_LEDGER_BLOCKS);
    else if (file == FILE_HTML) page_write(out, profile, tree);
    else if (file == FILE_MARKDOWN) summary_write_markdown(out, profile);
    else if (file == FILE_JSON) json_write_report(out, profile, tree, json_everything);
    else if (file == FILE_SPEEDSCOPE) export_write_speedscope(out, profile->ranks.ledger, tree);
    else if (file == FILE_FOLDED) export_write_folded(out, tree);
    else if (file == FILE_WAITS) table_write_waits(out, profile);
    else if (file == FILE_TRACE) json_write_trace(out, profile);
    else export_write_coz(out, profile);
}

static Span folder_draft(const Folder *folder, i32 file)
{
    if (file == FILE_COUNT) return folder_path(folder, FOLDER_PARTIAL);
    return TEXT_MAKE(folder->arena, "%r.new", folder_path(folder, folder_files[file]));
}

static Span folder_write(const Folder *folder, Span path, Span text)
{
    void *file = os_open(path, GENERIC_WRITE, 0, CREATE_ALWAYS, 0);
    Span error = file && os_write(file, text) ? (Span){0} : folder_failure(folder, "write", path);
    if (file) CloseHandle(file);
    return error;
}

static Span folder_write_drafts(const Folder *folder, const Profile *profile, i32 count)
{
    Arena *scratch = profile->ranks.scratch, output = os_arena();
    CallTree tree = export_call_tree(scratch, profile->ranks.ledger);
    Writer out = {.arena = &output};
    Span error = {0};
    for (i32 id = 0; id < count && !error.length; id++) {
        i64 mark = scratch->used;
        out.length = 0;
        folder_render(&out, profile, &tree, id);
        scratch->used = mark;
        error = folder_write(folder, folder_draft(folder, id), text_written(&out));
    }
    return error;
}

// Virus scanners and indexers hold files for a moment, so both steps are tried for a second. With
// no `draft`, this only finds out whether the file could be replaced.
static Span folder_replace(const Folder *folder, Span draft, Span path)
{
    for (i32 tries = 0;; tries++) {
        void *file = draft.length ? 0 : os_open(path, DELETE | GENERIC_WRITE, 0, OPEN_EXISTING, 0);
        if (file) CloseHandle(file);
        if (draft.length ? MoveFileExW(os_path(folder->arena, draft), os_path(folder->arena, path),
                                       MOVEFILE_REPLACE_EXISTING)
                         : file || GetLastError() == ERROR_FILE_NOT_FOUND)
            return (Span){0};
        if (tries == 20) return folder_failure(folder, "replace", path);
        Sleep(50);
    }
}

// Nothing is replaced until every new file is written and every old one has proved replaceable.
// With `promote`, the partial ledger becomes the ledger, and does so first. With no `profile` there
// are no reports, and earlier ones go.
static Span folder_publish(const Folder *folder, const Profile *profile, b32 promote)
{
    i32 drafts = !profile                            ? 0
                 : profile->method == METHOD_SPEEDUP ? FILE_COUNT
                                                     : FILE_COZ,
        last = FILE_COUNT - !promote;
    Span error = profile ? folder_write_drafts(folder, profile, drafts) : (Span){0};
    for (i32 id = last; id >= 0 && !error.length; id--)
        error = folder_replace(folder, (Span){0}, folder_path(folder, folder_files[id]));
    for (i32 id = last; id >= 0 && !error.length; id--) {
        Span path = folder_path(folder, folder_files[id]);
        if (id >= drafts && id < FILE_COUNT) DeleteFileW(os_path(folder->arena, path));
        else error = folder_replace(folder, folder_draft(folder, id), path);
    }
    for (i32 id = 0; id < drafts && error.length; id++)
        DeleteFileW(os_path(folder->arena, folder_draft(folder, id)));
    return error;
}

static Span folder_publish_comparison(const Folder *folder, const Comparison *comparison)
{
    Span error = {0};
    for (i32 i = 0; i < 2 && !error.length; i++) {
        Writer out = {.arena = comparison->profiles[0]->ranks.arena};
        if (i) compare_write_markdown(&out, comparison);
        else compare_write_json(&out, comparison);
        Span path = folder_path(folder, i ? "compare.md" : "compare.json"),
             draft = TEXT_MAKE(folder->arena, "%r.new", path);
        error = folder_write(folder, draft, text_written(&out));
        if (!error.length) error = folder_replace(folder, draft, path);
        if (error.length) DeleteFileW(os_path(folder->arena, draft));
    }
    return error;
}

// >>series All the runs of one profile, from the command's first start to a closed ledger.

typedef struct {
    RunSetting setting;
    Plan plan;
    Folder *folder;
    Launch launch;
    Written written;
    i32 saved_runs, abandoned_runs;
    i64 start_us;
    Arena run_arena, event_arena;
    Logs logs;
} Series;

#define SERIES_MOST_ABANDONED 3

static void series_announce(const Series *series)
{
    const Settings *settings = &series->plan.ledger->settings;
    Writer out = {.arena = series->plan.scratch};
    TEXT_PUT(&out, "causext: method %r (%r%r), seed %d\n", options_methods[settings->method],
             base_is(settings->chosen_by, "default") ? "the " : "chosen by ", settings->chosen_by,
             settings->seed);
    b32 leading = plan_leading_runs(settings) && !options_has_windows(settings);
    if (leading || settings->undisturbed) text_put(&out, "Besides the measured runs:");
    if (leading)
        TEXT_PUT(&out, " 1 %r run%r", settings->method ? "pilot" : "cold",
                 settings->undisturbed ? " and" : ".\n");
    if (settings->undisturbed) TEXT_PUT(&out, " %d undisturbed.\n", settings->undisturbed);
    os_print(STD_OUTPUT_HANDLE, text_written(&out));
}

// On a console the line overwrites itself; a null `next` clears it.
static void series_show_progress(const Series *series, const Run *next)
{
    const Options *options = series->setting.options;
    const Ledger *ledger = series->plan.ledger;
    b32 overwrite = os_is_console(STD_ERROR_HANDLE) && !options->given[OPTION_SHOW_OUTPUT];
    if (options->given[OPTION_QUIET] || (!next && !overwrite)) return;
    Writer out = {.arena = series->plan.scratch};
    if (next && ledger->settings.against.length) {
        if (next->block < 0) TEXT_PUT(&out, "%r run", ledger_run_kinds[next->kind]);
        else TEXT_PUT(&out, "pair %d of at most %d", next->block + 1, ledger->settings.runs);
    } else if (next) {
        i32 done = ledger->runs.count, expected = plan_expected_runs(&series->plan);
        i64 left =
            expected + plan_leading_runs(&ledger->settings) + ledger->settings.undisturbed - done;
        b32 open = !ledger->settings.runs && ledger->settings.method == METHOD_SPEEDUP;
        if (!done && ledger->settings.method == METHOD_SPEEDUP) text_put(&out, "first run");
        else if (!ledger_is_measured(next)) TEXT_PUT(&out, "%r run", ledger_run_kinds[next->kind]);
        else
            TEXT_PUT(&out, "run %d of %r%d (%r)", ledger_measured_runs(ledger) + 1,
                     open ? "about " : "", expected, ledger_run_kinds[next->kind]);
        if (done)
            TEXT_PUT(&out, ", about %d s left",
                     (os_now_us() - series->start_us) / done * left / 1000000 + 1);
    }
    if (overwrite) text_repeat(&out, ' ', 70 - out.length);
    text_byte(&out, overwrite ? '\r' : '\n');
    os_print(STD_ERROR_HANDLE, text_written(&out));
}

// Why a run cannot be used, or nothing. The --prepare command may never fail.
static Span series_judge(const Series *series, const Run *run, i32 outcome, b32 preparing)
{
    const Options *options = series->setting.options;
    Arena *arena = series->folder->arena;
    const char *what = preparing ? "the --prepare command" : "the command";
    if (outcome == OUTCOME_TIMEOUT)
        return TEXT_MAKE(
            arena,
            "%r did not end within --timeout %s s and was stopped. Pauses lengthen a run, and a "
            "program that counts on what ResumeThread returns can hang under them. For a "
            "command that never ends, use --duration",
            what, options->text[OPTION_TIMEOUT]);
    if (run->exit_code && (preparing || !options->given[OPTION_IGNORE_FAILURE]))
        return TEXT_MAKE(arena,
                         run->exit_code >> 30 == 3
                             ? "%r crashed with code 0x%x. See its output with --show-output%r"
                             : "%r failed with exit code %d. See its output with --show-output%r",
                         what, run->exit_code,
                         preparing ? "" : ", or accept this with --ignore-failure");
    // A process that we cannot hold would run on through every pause.
    for (i32 i = 0;
         i < run->notes.count && !preparing && options->settings.method != METHOD_SAMPLING; i++)
        if (run->notes.items[i].kind == NOTE_32_BIT || run->notes.items[i].kind == NOTE_DENIED)
            return TEXT_MAKE(
                arena,
                "the command started %s, which %r. Its threads cannot be held, so no causal answer "
                "would be right; --sampling can profile the other processes",
                run->notes.items[i].process,
                run->notes.items[i].kind == NOTE_32_BIT ? "is a 32-bit program" : "denies access");
    return (Span){0};
}

// Copies the text of the hottest lines into the ledger, where their files are at hand.
static void series_quote_sources(Ledger *ledger, Arena *scratch)
{
    f64 *samples = BASE_NEW(scratch, f64, ledger->addresses.count);
    for (const Run *run = ledger->runs.items; run < BASE_END(ledger->runs); run++)
        for (Walk walk = ledger_walk(scratch, run); ledger_step(&walk);)
            for (i32 i = 0; i < walk.count; i++)
                samples[ledger->stacks.items[ledger_owner(ledger, walk.live[i].stack)].address]++;
    const i32 *order = base_order(scratch, samples, ledger->addresses.count);
    for (i32 i = 0; i < BASE_MIN(ledger->addresses.count, 10 * LIMIT_TEXTS) &&
                    samples[order[i]] > 0 && ledger->texts.count < LIMIT_TEXTS;
         i++) {
        const Source *source = ledger_innermost(ledger, &ledger->addresses.items[order[i]]);
        Span file = source->line && !ledger_find_text(ledger, source) ? os_map_path(source->file)
                                                                      : (Span){0},
             line = {0};
        Span rest = base_skip(file, base_starts(file, "\xef\xbb\xbf") ? 3 : 0);
        for (i64 number = 1; number < source->line && rest.length; number++) base_cut(&rest, '\n');
        line = ledger_trim(base_cut(&rest, '\n'));
        if (line.length && image_string(line).length == line.length) // UTF-16 has zeros
            *BASE_PUSH(ledger->arena, ledger->texts) =
                (SourceText){source->file, base_clone(ledger->arena, text_clip(scratch, line, 200)),
                             source->line};
        os_unmap(file);
    }
}

static Span series_save(Series *series, b32 closing)
{
    Ledger *ledger = series->plan.ledger;
    Writer out = {.arena = series->plan.scratch};
    if (ledger->settings.against.length ? !ledger->runs.count : !ledger_measured_runs(ledger))
        return (Span){0};
    if (!series->saved_runs) ledger_write_head(&out, ledger, "causext-ledger");
    if (!closing) ledger_write_definitions(&out, ledger, &series->written);
    while (series->saved_runs < ledger->runs.count)
        ledger_write_run(&out, ledger, series->saved_runs++);
    if (closing) series_quote_sources(ledger, out.arena);
    if (closing) ledger_write_ending(&out, ledger);
    return folder_append(series->folder, text_written(&out));
}

// Returns an error, or TARGET_SILENCE for a run that is worth another try.
static Span series_run(Series *series, Launch launch, Run *run, b32 preparing)
{
    Span error = {0};
    run->start_us = os_now_us() - series->start_us;
    i32 outcome =
        run_command(&series->setting, launch,
                    preparing ? (Span){0} : series->plan.ledger->settings.input, run, &error);
    // Ctrl+C reaches the command too, which may die of it before our own handler has run.
    if (run->exit_code) WaitForSingleObject(os.interrupt, run->exit_code == 0xc000013a ? 1000 : 20);
    if (os.interrupted) return (Span){0};
    if (outcome == OUTCOME_ABANDONED) return base_span(TARGET_SILENCE);
    return error.length ? error : series_judge(series, run, outcome, preparing);
}

static Span series_prepare(Series *series)
{
    Run hook = {.kind = RUN_COLD};
    symbol_close_all(series->setting.symbols);
    Span error = series_run(
        series, target_through_shell(series->plan.scratch, series->plan.ledger->settings.prepare),
        &hook, 1);
    symbol_reopen_all(series->setting.symbols, series->plan.scratch);
    return error;
}

static void series_mention_fallback(const Series *series, Span why)
{
    series_show_progress(series, 0);
    os_complain(TEXT_MAKE(series->plan.scratch, "going on without the recorder, because %r", why));
}

static Span series_step(Series *series, Run *run)
{
    Ledger *ledger = series->plan.ledger;
    series_show_progress(series, run);
    Span error = ledger->settings.prepare.length ? series_prepare(series) : (Span){0};
    if (!error.length && !os.interrupted) error = series_run(series, series->launch, run, 0);
    if (base_is(error, TARGET_SILENCE)) {
        if (++series->abandoned_runs == SERIES_MOST_ABANDONED) ledger->stopped = error;
        return (Span){0};
    }
    if (error.length || os.interrupted) return error;
    Symbols *symbols = series->setting.symbols;
    b32 lacks_names = symbols->runtime == MAKER_DOTNET && !symbols->logs_methods &&
                      log_may_ask_dotnet(series->plan.scratch);
    symbols->logs_methods |= lacks_names;
    b32 was_tracing = series->plan.tracing;
    plan_accept(&series->plan, run, lacks_names);
    *BASE_PUSH(ledger->arena, ledger->runs) = *run;
    for (const Note *note = run->notes.items;
         note < BASE_END(run->notes) && was_tracing && !series->plan.tracing; note++)
        if (note->kind == NOTE_UNTRACED || note->kind == NOTE_LOST)
            series_mention_fallback(series, note->process);
    return series_save(series, 0);
}

static void series_show_window(const Series *series, const Watch *watch)
{
    if (series->setting.options->given[OPTION_QUIET] || !os_is_console(STD_ERROR_HANDLE)) return;
    Writer out = {.arena = series->plan.scratch};
    TEXT_PUT(&out, "window %d, ", series->plan.ledger->runs.count + 1);
    if (series->plan.ledger->settings.duration_us)
        TEXT_PUT(&out, "%d s left", (watch->end_us - os_now_us()) / 1000000 + 1);
    else text_put(&out, "until Ctrl+C");
    os_print(STD_ERROR_HANDLE, TEXT_MAKE(series->plan.scratch, "%r        \r", text_written(&out)));
}

// Attaches to the process or launches the command, with `start` standing in for a window.
static Span series_open_watch(Series *series, Watch *watch, Run *start)
{
    Ledger *ledger = series->plan.ledger;
    Settings *settings = &ledger->settings;
    Target *target = watch->runner->target;
    Span error = settings->prepare.length ? series_prepare(series) : (Span){0};
    run_prepare(watch->runner, start);
    watch->runner->trace.has_windows = 1;
    if (error.length) return error;
    if (!settings->pid) {
        if (run_launch(watch->runner, series->launch, settings->input,
                       series->setting.options->given[OPTION_SHOW_OUTPUT]))
            watch_seek_at_start(watch);
        run_release(watch->runner);
        return target->error;
    }
    error = target_attach(target, (u32)settings->pid);
    if (!error.length) error = guard_start(ledger->arena);
    const Process *taken = error.length ? 0 : watch_claim_processes(target);
    if (taken)
        return TEXT_MAKE(ledger->arena, "another causext is attached to process %d", taken->id);
    if (error.length || target->error.length) return error.length ? error : target->error;
    for (i32 i = 0; i < target->process_count; i++)
        guard_repair(target->processes[i], settings->trace != 0, target->arena,
                     series->plan.scratch);
    settings->command =
        TEXT_MAKE(ledger->arena, "%r (process %d)", target->processes[0]->name, settings->pid);
    os_print(STD_OUTPUT_HANDLE,
             TEXT_MAKE(ledger->arena,
                       "Attaching to %s. Its threads will be paused for %r at a time.\n",
                       settings->command,
                       settings->trace ? "a few milliseconds" : "under a millisecond"));
    target->start_us = os_now_us();
    return (Span){0};
}

// What is done between two windows.
typedef struct {
    Series *series;
    Watch *watch;
    Run last, next;
    b32 is_last;
    Span error;
} Turn;

// Names and keeps the last window, and plans the next.
static u32 series_turn(void *argument)
{
    Turn *turn = argument;
    Series *series = turn->series;
    Watch *watch = turn->watch;
    Ledger *ledger = series->plan.ledger;
    Runner *runner = watch->runner;
    const Trace *trace = &runner->trace;
    log_name_addresses(runner->logs, runner->sampler.symbols, series->plan.scratch,
                       runner->launched_us, 0);
    watch_count_calls(watch, &turn->last);
    watch_seek_inlined(watch);
    *BASE_PUSH(ledger->arena, ledger->runs) = turn->last;
    watch_judge_points(watch, turn->is_last || os_now_us() - watch->start_us >
                                                   ledger->settings.warmup_us + WATCH_PATIENCE_US);
    if (trace->failure.length && watch->names[0].length)
        turn->error =
            TEXT_MAKE(ledger->arena, "--progress needs the recorder, but %r", trace->failure);
    if (watch->refusal.length || turn->error.length) return 0;
    if (trace->failure.length && series->plan.tracing)
        series_mention_fallback(series, trace->failure);
    series->plan.tracing &= !trace->failure.length;
    if (watch->usable || !watch->names[0].length) turn->error = series_save(series, 0);
    if (trace->most_events < LIMIT_RUN_EVENTS || ledger->runs.count == LIMIT_RUNS)
        ledger->stopped = base_span("the ledger has as many events or windows as it can hold");
    turn->is_last |= ledger->stopped.length || ledger_find_note(ledger, NOTE_INLINED);
    if (!turn->is_last) plan_next_window(&series->plan, &turn->next, watch->usable);
    return 0;
}

// Why the last window was cut short, or nothing if that was no surprise.
static Span series_describe_end(const Watch *watch)
{
    const Target *target = watch->runner->target;
    u32 code = 0;
    if (watch->runner->outcome == OUTCOME_ABANDONED) return base_span(TARGET_SILENCE);
    if (watch->runner->outcome != OUTCOME_ENDED) return target->error;
    GetExitCodeProcess(target->root, &code);
    return TEXT_MAKE(target->run_arena,
                     code >> 30 == 3 ? "the process crashed with code 0x%x after %1 s"
                                     : "the process exited with code %d after %1 s",
                     code, (f64)(os_now_us() - watch->start_us) / 1e6);
}

// Profiles one long life, window by window, until --duration is over, Ctrl+C, or the process ends.
// Once windows have been saved, whatever stops the profile leaves them to be reported.
static Span series_watch(Series *series)
{
    Ledger *ledger = series->plan.ledger;
    const Settings *settings = &ledger->settings;
    Arena *scratch = series->plan.scratch;
    Watch watch = {.names = {settings->progress, settings->latency_from},
                   .window_us = plan_window_us(settings)};
    Turn turn = {series, &watch, .last.recorded = settings->trace};
    watch.runner = run_new(&series->setting, &turn.last);
    turn.error = series_open_watch(series, &watch, &turn.last);
    i64 mark = scratch->used;
    watch.start_us = os_now_us();
    watch.end_us = settings->duration_us ? watch.start_us + settings->duration_us : BASE_FOREVER;
    watch.runner->limit_us = BASE_FOREVER;
    plan_next_window(&series->plan, &turn.next, 0);
    turn.is_last = turn.error.length ||
                   !run_wait_until(watch.runner, BASE_MAX(settings->warmup_us,
                                                          settings->pid ? 0 : PLAN_WINDOW_US / 4));
    for (;
         !turn.is_last && !turn.error.length && !watch.refusal.length && !series->plan.error.length;
         scratch->used = mark) {
        series_show_window(series, &watch);
        i32 outcome = watch_window(&watch, &turn.next);
        turn.last = turn.next;
        watch.runner->run = watch.runner->target->run = watch.runner->sampler.symbols->run =
            &turn.last;
        turn.is_last =
            outcome != OUTCOME_DURATION || watch.end_us - os_now_us() < watch.window_us / 2;
        if (outcome == OUTCOME_DURATION) os_run_gently(series_turn, &turn);
    }
    Span end = series_describe_end(&watch);
    if (!turn.error.length && !watch.usable && ledger->runs.count) watch_judge_points(&watch, 1);
    watch_close(&watch, scratch);
    if (watch.refusal.length) {
        turn.error =
            TEXT_MAKE(ledger->arena, "%r%r", watch.refusal,
                      point_offer(scratch, scratch, ledger, column_short_name(watch.refused)));
        turn.error.length--; // like every error, it has no full stop
    }
    if (settings->pid && watch.frozen_us)
        os_print(STD_OUTPUT_HANDLE,
                 TEXT_MAKE(scratch,
                           "Detached. To be patched, it stood still for at most %1 ms at a time.\n",
                           (f64)watch.frozen_us / 1000));
    if (!settings->duration_us && ledger->runs.count)
        os.interrupted = 0; // that is how such a profile ends
    b32 is_refused = watch.refusal.length && !watch.flooded[0] && !watch.flooded[1] &&
                     !ledger_find_note(ledger, NOTE_RELOADED);
    if (!series->saved_runs || series->folder->is_broken || is_refused)
        return turn.error.length || !end.length
                   ? turn.error
                   : TEXT_MAKE(ledger->arena, "%r, before a first window was over", end);
    ledger->runs.count = series->saved_runs;
    if (turn.error.length || end.length) ledger->stopped = turn.error.length ? turn.error : end;
    return (Span){0};
}

static Series *series_current; // for the watchdog

// Closes the partial ledger. Returns why it cannot be reported, or nothing.
static Span series_finish(Series *series, Span error)
{
    Folder *folder = series->folder;
    Ledger *ledger = series->plan.ledger;
    series_show_progress(series, 0);
    ledger->ending = os.interrupted ? ENDING_INTERRUPTED : ENDING_COMPLETE;
    if (!error.length) error = series->plan.error;
    if (!error.length) error = series_save(series, 1);
    if (!folder->partial)
        return error.length ? error
               : ledger->stopped.length
                   ? ledger->stopped
                   : base_span("interrupted before a measured run had finished");
    if (!FlushFileBuffers(folder->partial) && !error.length)
        error = folder_failure(folder, "write", folder_path(folder, FOLDER_PARTIAL));
    CloseHandle(folder->partial);
    return error;
}

// The series points into itself, so it is made in place. Returns why it cannot start, or nothing.
static Span series_open(Series *series, const Options *options, Launch launch, Folder *folder,
                        Arena *arena, Arena *scratch)
{
    Ledger *ledger = BASE_NEW(arena, Ledger, 1);
    *ledger = (Ledger){.arena = arena,
                       .version = LEDGER_VERSION,
                       .writer = base_span(CAUSEXT_VERSION),
                       .settings = options->settings,
                       .machine = os_machine(arena)};
    Symbols *symbols = BASE_NEW(arena, Symbols, 1);
    symbols->ledger = ledger;
    symbols->arena = arena;
    *series = (Series){
        {options, &series->plan, symbols, &series->run_arena, &series->event_arena, &series->logs},
        plan_start(ledger, &series->run_arena, scratch, options),
        folder,
        launch,
        .start_us = os_now_us(),
        .run_arena = os_arena(),
        .event_arena = os_arena(),
        .logs = log_start(arena, &ledger->settings, folder->path)};
    // One long life has no first run to show the runtime, but a .NET program has this file.
    Span stem = base_slice(launch.path, 0, launch.path.length - 4);
    if ((options_has_windows(&ledger->settings) || ledger->settings.duration_us) &&
        log_may_ask_dotnet(arena))
        symbols->logs_methods = base_path_ends(stem, "\\dotnet") ||
                                os_is_file(TEXT_MAKE(arena, "%r.runtimeconfig.json", stem));
    return symbol_start(symbols, options);
}

static Span series_close(Series *series, Span error)
{
    error = series_finish(series, error);
    series_current = 0;
    symbol_close_all(series->setting.symbols);
    return error;
}

// Leaves the runs in the folder's partial ledger. An interrupt is no error.
static Span series_record(const Options *options, Launch launch, Folder *folder, Arena *arena,
                          Arena *scratch)
{
    Series series;
    Span error = series_open(&series, options, launch, folder, arena, scratch);
    if (error.length) return error;
    b32 has_windows = options_has_windows(&options->settings);
    series_current = &series;
    series_announce(&series);
    i64 mark = scratch->used;
    if (has_windows) error = series_watch(&series);
    for (Run run; !has_windows && !error.length && !os.interrupted &&
                  !series.plan.ledger->stopped.length && plan_next(&series.plan, &run);
         scratch->used = mark)
        error = series_step(&series, &run);
    return series_close(&series, error);
}

// >>against Two commands in turn, each with a series and a ledger of its own.

#define AGAINST_SAMPLED_RUNS 3

// One run of a side or, with a progress point, one life of --duration. Pair -1 is sampled, and -2
// cold.
static Span against_run(Series *sides, i32 side, i32 pair)
{
    Series *series = series_current = &sides[side];
    Ledger *ledger = series->plan.ledger;
    i64 mark = series->plan.scratch->used;
    Run run = {.kind = pair >= 0    ? RUN_UNDISTURBED
                       : pair == -1 ? RUN_SURVEY
                                    : RUN_COLD,
               .block = BASE_MAX(pair, -1),
               .experiment = -1};
    if (pair == -1)
        run.slice_us = (i64)base_clamp(unit_typical_us(series->plan.scratch, ledger) / 250, 1000,
                                       PLAN_SAMPLING_GAP_US);
    run.full_stacks = pair == -1;
    series->plan.pair = pair;
    if (os.interrupted) return (Span){0};
    if (ledger->settings.progress.length) series_show_progress(series, &run);
    Span error =
        ledger->settings.progress.length ? series_watch(series) : series_step(series, &run);
    series->plan.scratch->used = mark;
    series->run_arena.used = 0;
    if (!error.length) error = ledger->stopped;
    return error.length && !side ? TEXT_MAKE(ledger->arena, "--against: %r", error) : error;
}

static i32 against_judge(const Series *sides)
{
    Arena *scratch = sides->plan.scratch;
    i64 mark = scratch->used;
    i32 pairs = 0;
    const Ledger *ledgers[] = {unit_usual_runs(scratch, sides[0].plan.ledger),
                               unit_usual_runs(scratch, sides[1].plan.ledger)};
    Interval change = compare_ledgers(scratch, ledgers, &pairs);
    scratch->used = mark;
    return compare_judge(change, (f64)sides->plan.ledger->settings.threshold_ppm / 1e8);
}

// In every two pairs each command goes first once, in an order drawn by lot, so that a steady drift
// cancels and no period of the machine's favours either.
static Span against_record(Series *sides)
{
    const Settings *settings = &sides->plan.ledger->settings;
    b32 has_windows = settings->progress.length > 0;
    i32 outcome = COMPARE_INCONCLUSIVE, look = compare_next_look(0, settings->runs);
    Span error = {0};
    for (i32 side = 0; side < 2 && !error.length && !has_windows; side++)
        error = against_run(sides, side, -2);
    for (i32 pair = 0; pair < settings->runs && !outcome && !error.length && !os.interrupted;
         pair++) {
        Random random = base_stream(settings->seed, 'a', (u64)pair / 2);
        i32 first = (i32)base_between(&random, 0, 1) ^ pair % 2;
        for (i32 i = 0; i < 2 && !error.length; i++) error = against_run(sides, first ^ i, pair);
        if (pair + 1 < look || error.length) continue;
        outcome = against_judge(sides);
        look = compare_next_look(look, settings->runs);
    }
    for (i32 i = 0; i < 2 * (has_windows ? 1 : AGAINST_SAMPLED_RUNS) &&
                    outcome != COMPARE_UNCHANGED && !error.length;
         i++)
        error = against_run(sides, (i ^ i / 2) % 2, -1);
    return error;
}

// >>burn The built-in workloads: a thread that matters, one that only looks busy and a parked pool;
// and for the self-test, each way of waiting.

#define BURN_NOINLINE __declspec(noinline)

static volatile b32 burn_finished;
static volatile u64 burn_sink;

// Each step needs the one before, so its speed is the processor's latency and little else.
#define BURN_LOOP(steps) \
    u64 value = burn_sink; \
    for (i64 i = 0; i < (steps); i++) value = (value ^ value >> 29) * 0x2545f4914f6cdd1d + 1; \
    burn_sink = value

static BURN_NOINLINE void burn_critical(i64 steps) { BURN_LOOP(steps); }

static BURN_NOINLINE u32 burn_slack(void *unused)
{
    (void)unused;
    while (!burn_finished) continue;
    return 0;
}

// Steps per millisecond. The fastest of many short trials is the same from run to run, where an
// average would carry each run's noise into its length.
static BURN_NOINLINE i64 burn_calibrate(void)
{
    i64 trial_steps = 200000, best_ticks = BASE_FOREVER;
    for (i32 trial = 0; trial < 100; trial++) {
        i64 start = 0, end = 0;
        QueryPerformanceCounter(&start);
        BURN_LOOP(trial_steps);
        QueryPerformanceCounter(&end);
        best_ticks = BASE_MIN(best_ticks, BASE_MAX(end - start, 1));
    }
    return trial_steps * os.ticks_per_second / best_ticks / 1000;
}

#define BURN_VARIABLE "CAUSEXT_SELF_TEST" // names the way to wait

enum {
    BURN_LOCK,
    BURN_CONDITION,
    BURN_EVENT,
    BURN_PORT,
    BURN_POOL,
    BURN_PIPE,
    BURN_SOCKET,
    BURN_TIMER,
    BURN_APC,
    BURN_MESSAGE,
    BURN_ENDLESS
};
static const char *const burn_ways[] = {
    "lock", "condition variable", "event",  "port", "thread pool", "pipe", "socket", "timer",
    "APC",  "window message",     "attach", 0};

static struct {
    i32 way;
    i64 steps;
    u64 lock, condition, ends[2]; // the waiter's handle, and the waker's
    volatile b32 has_begun;
} burn;

// Only the self-test makes these calls, so they are found by name. Every argument is a whole
// register.
static u64 burn_call(const char *library, const char *name, const u64 *words)
{
    u16 wide[16] = {0};
    for (i32 i = 0; library[i]; i++) wide[i] = (u8)library[i];
    AnyCall *call =
        (AnyCall *)GetProcAddress(LoadLibraryExW(wide, 0, LOAD_LIBRARY_SEARCH_SYSTEM32), name);
    if (!call) os_exit(EXIT_FAILED);
    return call(words[0], words[1], words[2], words[3], words[4], words[5], 0, 0, 0, 0, 0);
}

#define BURN_CALL(library, name, ...) burn_call(library ".dll", name, (u64[6]){__VA_ARGS__})
#define BURN_KERNEL(name, ...) BURN_CALL("kernel32", name, __VA_ARGS__)

static void burn_nothing(u64 unused) { (void)unused; }

static u32 burn_wake(void *unused)
{
    u64 count = (u64)unused;
    if (burn.way == BURN_LOCK) AcquireSRWLockExclusive((void **)&burn.lock);
    burn.has_begun = 1;
    burn_critical(burn.steps);
    if (burn.way == BURN_CONDITION) AcquireSRWLockExclusive((void **)&burn.lock);
    burn_finished = 1;
    if (burn.way <= BURN_CONDITION) ReleaseSRWLockExclusive((void **)&burn.lock);
    switch (burn.way) {
    case BURN_CONDITION: return (u32)BURN_KERNEL("WakeConditionVariable", (u64)&burn.condition);
    case BURN_PORT: return (u32)BURN_KERNEL("PostQueuedCompletionStatus", burn.ends[0], 0, 7);
    case BURN_PIPE: return (u32)BURN_KERNEL("WriteFile", burn.ends[1], (u64)&count, 1, (u64)&count);
    case BURN_SOCKET: return (u32)BURN_CALL("ws2_32", "send", burn.ends[1], (u64)&count, 1);
    case BURN_APC: return (u32)BURN_KERNEL("QueueUserAPC", (u64)burn_nothing, burn.ends[1]);
    case BURN_MESSAGE:
        return (u32)BURN_CALL("user32", "PostThreadMessageW", burn.ends[1], 0x8000); // WM_APP
    default: return burn.way == BURN_LOCK ? 0 : (u32)BURN_KERNEL("SetEvent", burn.ends[0]);
    }
}

// Two ends of a stream on the loopback address, at a port of Windows' choosing.
static void burn_connect(void)
{
    u64 data[64], address[2] = {2 | 0x0100007fULL << 32}, size = sizeof(address);
    BURN_CALL("ws2_32", "WSAStartup", 0x202, (u64)data);
    u64 listener = BURN_CALL("ws2_32", "socket", 2, 1);
    burn.ends[1] = BURN_CALL("ws2_32", "socket", 2, 1);
    if ((u32)BURN_CALL("ws2_32", "bind", listener, (u64)address, size) ||
        (u32)BURN_CALL("ws2_32", "listen", listener, 1) ||
        (u32)BURN_CALL("ws2_32", "getsockname", listener, (u64)address, (u64)&size) ||
        (u32)BURN_CALL("ws2_32", "connect", burn.ends[1], (u64)address, size))
        os_exit(EXIT_FAILED);
    burn.ends[0] = BURN_CALL("ws2_32", "accept", listener);
}

// The first thread waits for another's burn_critical, or for a timer.
static BURN_NOINLINE i32 burn_await(void)
{
    u64 room[8] = {0}, due = (u64)-500000;
    burn.ends[0] = burn.way == BURN_PORT    ? BURN_KERNEL("CreateIoCompletionPort", (u64)-1)
                   : burn.way == BURN_TIMER ? BURN_KERNEL("CreateWaitableTimerW", 0)
                                            : (u64)CreateEventW(0, 0, 0, 0);
    burn.ends[1] = (u32)BURN_KERNEL("GetCurrentThreadId", 0);
    if (burn.way == BURN_APC) burn.ends[1] = (u64)OpenThread(MAXIMUM_ALLOWED, 0, (u32)burn.ends[1]);
    if (burn.way == BURN_PIPE) BURN_KERNEL("CreatePipe", (u64)&burn.ends[0], (u64)&burn.ends[1]);
    if (burn.way == BURN_SOCKET) burn_connect();
    if (burn.way == BURN_MESSAGE) BURN_CALL("user32", "PeekMessageW", (u64)room); // makes its queue
    if (burn.way == BURN_TIMER) BURN_KERNEL("SetWaitableTimer", burn.ends[0], (u64)&due, 50);
    else if (burn.way == BURN_POOL) BURN_KERNEL("QueueUserWorkItem", (u64)burn_wake);
    else CreateThread(0, 0, burn_wake, 0, 0, 0);
    while (burn.way == BURN_LOCK && !burn.has_begun) Sleep(0);
    if (burn.way <= BURN_CONDITION) AcquireSRWLockExclusive((void **)&burn.lock);
    while (burn.way == BURN_CONDITION && !burn_finished)
        BURN_KERNEL("SleepConditionVariableSRW", (u64)&burn.condition, (u64)&burn.lock, (u32)-1);
    if (burn.way == BURN_PORT)
        BURN_KERNEL("GetQueuedCompletionStatus", burn.ends[0], (u64)room, (u64)(room + 1),
                    (u64)(room + 2), (u32)-1);
    else if (burn.way == BURN_PIPE)
        BURN_KERNEL("ReadFile", burn.ends[0], (u64)room, 1, (u64)(room + 1));
    else if (burn.way == BURN_SOCKET) BURN_CALL("ws2_32", "recv", burn.ends[0], (u64)room, 1);
    else if (burn.way == BURN_APC) BURN_KERNEL("SleepEx", (u32)-1, 1);
    else if (burn.way == BURN_MESSAGE) BURN_CALL("user32", "GetMessageW", (u64)room);
    else if (burn.way > BURN_CONDITION) WaitForSingleObject((void *)burn.ends[0], (u32)-1);
    return burn_finished || burn.way == BURN_TIMER ? EXIT_DONE : EXIT_FAILED;
}

// Nothing is joined: the run ends when burn_critical does, wherever the other threads stand.
static i32 burn_run(i64 milliseconds)
{
    i64 steps = burn.steps = burn_calibrate() * milliseconds;
    burn.way = text_choice(os_environment(&os.text, BURN_VARIABLE), burn_ways);
    for (; burn.way == BURN_ENDLESS; Sleep(1)) burn_critical(steps);
    if (burn.way >= 0) return burn_await();
    void *pool = CreateThreadpool(0);
    if (!pool || !SetThreadpoolThreadMinimum(pool, 4) || !CreateThread(0, 0, burn_slack, 0, 0, 0)) {
        os_complain(base_span("--burn cannot start its threads"));
        return EXIT_FAILED;
    }
    burn_critical(steps);
    burn_finished = 1;
    return EXIT_DONE;
}

// >>check The self-test: the core as this compiler built it, then a real child on this system.

static struct {
    Arena *arena, *scratch;
    void *log;
    i32 count;
} check;

static void check_say(Span text)
{
    os_print(STD_OUTPUT_HANDLE, text);
    os_write(check.log, text);
}

static void check_that(b32 passed, i32 line, const char *condition)
{
    check.count++;
    if (passed) return;
    check_say(TEXT_MAKE(check.arena, "FAILED at causext.c:%d: %r\n", line, condition));
    os_exit((u32)line);
}

#define CHECK(condition) check_that((condition) != 0, __LINE__, #condition)

static void check_on_failure(i32 line) { check_that(0, line, "an assertion"); }

static void check_text_and_options(void)
{
    Arena *arena = check.arena;
    CHECK(base_is(TEXT_MAKE(arena, "%d %x %2 %1 %s", -12, 255, -0.125, BASE_UNKNOWN, "a\tb"),
                  "-12 ff -0.13 - a b"));
    CHECK(base_is(TEXT_MAKE(arena, "%j %h", "</\"\\", "a<b&"), "\"\\u003c/\\\"\\\\\" a&lt;b&amp;"));
    CHECK(base_abs(base_root(2e12) - 1414213.5623731) < 1e-6);
    Options options = options_parse(
        arena, base_span("causext --samples=7 --out \"a b\" \"my app\"  x \"y\\\""), 1);
    CHECK(!options.error.length && options.settings.method == METHOD_PAUSE &&
          options.settings.samples == 7);
    CHECK(base_is(options.text[OPTION_OUT], "a b") && base_is(options.program, "my app"));
    CHECK(base_is(options.arguments, "  x \"y\\\""));
    CHECK(options_parse(arena, base_span("causext --sampling --speedup 20 app"), 1).error.length);
}

static void check_statistics(void)
{
    enum { RUNS = 20 };
    f64 doses[2 * RUNS], times[RUNS];
    Random random = {1};
    for (i32 i = 0; i < RUNS; i++) {
        doses[i] = 1e5 * base_uniform(&random);
        doses[RUNS + i] = 1e5 * base_uniform(&random);
        times[i] = 1e6 + doses[i] + 2000 * i + 1000 * base_normal(&random);
    }
    Regression model = stats_model(check.arena, doses, RUNS, 2);
    Slope *slopes = stats_slopes(check.arena, &model, times, 99, random);
    CHECK(base_abs(slopes[0].slope - 1) < 0.05 && base_abs(slopes[0].robust - 1) < 0.05 &&
          slopes[0].p <= 0.01);
    CHECK(base_abs(slopes[1].slope) < 0.05 && base_abs(slopes[1].robust) < 0.05);
    Block blocks[] = {{{80, 100, 101}}, {{81, 99, 102}}, {{79, 100, 98}}};
    CHECK(base_abs(stats_block_test(blocks, 3, 999, random) - 1.0 / 27) < 1e-12);
}

static volatile i64 check_counter;

static u32 check_count(void *unused)
{
    (void)unused;
    while (!burn_finished) check_counter++;
    return 0;
}

static u32 check_sleep(void *unused)
{
    (void)unused;
    Sleep(600000);
    return (u32)check_counter; // not a tail call
}

// A hold stops a thread, and a sleeper is seen to sleep and for how long. These threads are our
// own.
static void check_threads(void)
{
    Arena *arena = check.arena;
    Run run = {0};
    Ledger ledger = {.arena = arena};
    Process self = {.handle = GetCurrentProcess()};
    Sampler *sampler = BASE_NEW(arena, Sampler, 1);
    sampler->target = target_new(arena, arena, &run);
    sampler->symbols = BASE_NEW(arena, Symbols, 1);
    sampler->symbols->ledger = &ledger;
    sampler->symbols->arena = arena;
    sampler->scratch = check.scratch;
    target_find_calls();
    CHECK(!symbol_start(sampler->symbols, &(Options){0}).length);
    TargetThread counter = {.handle = CreateThread(0, 0, check_count, 0, 0, 0), .process = &self};
    TargetThread sleeper = {.handle = CreateThread(0, 0, check_sleep, 0, 0, 0), .process = &self};
    Actor actor = {0};
    for (i32 tries = 0; tries < 3000 && (!check_counter || actor.sample.state != STATE_ASLEEP);
         tries++, Sleep(10))
        sample_read(sampler, &sleeper, &actor);
    CHECK(actor.sample.state == STATE_ASLEEP && actor.timeout_us == 600000000);
    CHECK(target_suspend(&counter) && sample_read(sampler, &counter, &actor) &&
          actor.sample.state == STATE_RUNNING);
    i64 held = check_counter;
    Sleep(100);
    CHECK(check_counter == held);
    target_resume(&counter);
    for (i32 tries = 0; tries < 3000 && check_counter == held; tries++) Sleep(10);
    CHECK(check_counter > held);
    burn_finished = 1;
}

// Runs this exe with `arguments`, and returns its exit code.
static i64 check_causext(const char *arguments, Span folder)
{
    Span own = os_own_path(check.arena);
    Writer line = {.arena = check.arena};
    TEXT_PUT(&line, "\"%r\" %r \"%r\"", own, arguments, folder);
    if (base_path_ends(base_span(arguments), "--out") &&
        !base_starts(base_span(arguments), "--pid"))
        TEXT_PUT(&line, " -- \"%r\" --burn 400", own);
    Run run = {0};
    Target *target = target_new(check.arena, check.arena, &run);
    CHECK(target_start(target, (Launch){own, text_written(&line)}, (Span){0}, 0));
    CHECK(WaitForSingleObject(target->root, 50000) == WAIT_OBJECT_0);
    u32 code = 0;
    GetExitCodeProcess(target->root, &code);
    target_finish(target, 0);
    return code;
}

static Profile *check_profile(const char *arguments, const Folder *folder)
{
    Ledger *ledger = BASE_NEW(check.arena, Ledger, 1);
    ledger->arena = check.arena;
    CHECK(check_causext(arguments, folder->path) == EXIT_DONE);
    CHECK(!folder_read_ledger(folder, FOLDER_LEDGER, ledger).length &&
          ledger->ending == ENDING_COMPLETE);
    return profile_analyse(check.arena, check.scratch, ledger);
}

static const Row *check_find(const Profile *profile, const char *ending)
{
    const Level *level = &profile->ranks.levels[LEVEL_FUNCTION];
    i32 i = 0;
    while (i < level->rows.count && !base_path_ends(level->rows.items[i].name, ending)) i++;
    check_that(i < level->rows.count, __LINE__, ending);
    return &level->rows.items[i];
}

// Only what holds however busy the machine is: names, stacks, states and counts, never a time.
static void check_child(void)
{
    Folder folder = {.arena = check.arena, .path = base_span("out\\self_test")};
    Profile *profile = check_profile("--sampling --runs 2 --out", &folder);
    const Ledger *ledger = profile->ranks.ledger;
    const Row *critical = check_find(profile, "!burn_critical");
    CHECK(ledger_measured_runs(ledger) == 2 && check_find(profile, "!burn_slack")->count.running);
    CHECK(base_path_ends(ledger_innermost(ledger, ledger_address(ledger, critical->stack))->file,
                         "causext.c"));
    CHECK(column_in_focus(ledger, critical->stack, base_span("main_start+")));
    CHECK(profile->ranks.total.samples > profile->ranks.total.running); // the pool is seen to wait
    CHECK(check_causext("--report", folder.path) == EXIT_DONE);

    profile = check_profile("--runs 5 --samples 4 --out", &folder);
    CHECK(profile->method == METHOD_PAUSE && profile->pauses >= 5);

    profile =
        check_profile("--no-trace --runs 2 --undisturbed 1 --focus burn_critical --out", &folder);
    CHECK(ledger_measured_runs(profile->ranks.ledger) == 2);
    CHECK(check_find(profile, "!burn_critical")->effect.experiment >= 0 && profile->pauses);

    profile = check_profile("--runs 2 --undisturbed 1 --out", &folder);
    CHECK(!ledger_find_note(profile->whole, NOTE_UNTRACED) && profile->prediction.checked);
    const Graph *graph = profile->shown_graph;
    CHECK(graph && graph->events[graph->final].kind == EVENT_QUIT); // the recorder saw it exit,
    CHECK(graph->events[graph->final].stack >= 0 &&
          column_in_focus(profile->whole, graph->events[graph->final].stack,
                          base_span("main_start+")));
    CHECK(graph->strands[graph->run->threads.count - 1].first >= 0 &&
          profile->pauses); // ... and its threads

    CHECK(check_causext("--no-such-option", folder.path) == EXIT_USAGE);
}

static void check_ask_for(i32 way)
{
    SetEnvironmentVariableW(os_wide(check.arena, base_span(BURN_VARIABLE)),
                            os_wide(check.arena, base_span(burn_ways[way])));
}

// Whether a profile of that way of waiting finds what ends the wait.
static b32 check_way(const Folder *folder, i32 way)
{
    check_ask_for(way);
    const Profile *profile = check_profile("--runs 1 --undisturbed 0 --out", folder);
    for (const Wait *wait = profile->waits.rows.items; wait < BASE_END(profile->waits.rows); wait++)
        if (profile->shown_graph &&
            column_in_focus(profile->whole, wait->stack, base_span("burn_await+")) &&
            (way == BURN_TIMER ? wait->kind == WAIT_TIMER
                               : base_path_ends(table_ender(profile, wait), "!burn_critical")))
            return 1;
    return 0;
}

// Whether an attach counts calls, and leaves the process running with its code as it was.
static b32 check_attach(const Folder *folder)
{
    Span own = os_own_path(check.arena);
    Run run = {0};
    Target *target = target_new(check.arena, check.arena, &run);
    check_ask_for(BURN_ENDLESS);
    CHECK(target_start(target, (Launch){own, TEXT_MAKE(check.arena, "\"%r\" --burn 5", own)},
                       (Span){0}, 0));
    Writer words = {.arena = check.arena};
    TEXT_PUT(&words, "--pid %d --progress burn_critical --warmup-us 500000 --duration 2 --out",
             target->root_id);
    text_byte(&words, 0);
    b32 counts = check_profile((const char *)words.bytes, folder)->throughput.rate > 0;
    u64 hooked = (u64)os_procedure("ntdll.dll", inject_rules[0].name);
    b32 is_whole =
        !target_has_ended(target->root) && inject_is(target->root, hooked, (const u8 *)hooked);
    target_finish(target, 0);
    return counts && is_whole;
}

// Every way is tried and told before any fails the test.
static void check_recorder(void)
{
    Folder folder = {.arena = check.arena, .path = base_span("out\\self_test")};
    b32 all_pass = 1;
    check_say(TEXT_MAKE(check.arena, "following waits on %r\n", os_machine(check.arena).system));
    for (i32 way = 0; way <= BURN_ENDLESS; way++) {
        b32 passes = way == BURN_ENDLESS ? check_attach(&folder) : check_way(&folder, way);
        check_say(TEXT_MAKE(check.arena, "  %r: %r\n", burn_ways[way],
                            passes                ? "ok"
                            : way == BURN_ENDLESS ? "FAILED. Do not use --pid on this machine"
                            : way == BURN_TIMER
                                ? "FAILED. Do not trust gains in code that a timer paces"
                                : "FAILED. Do not trust gains in code that is awaited this way"));
        all_pass &= passes;
    }
    CHECK(all_pass);
}

static i32 check_run(Arena *arena, Arena *scratch)
{
    check.arena = arena;
    check.scratch = scratch;
    base_on_failure = check_on_failure;
    CreateDirectoryW(os_path(arena, base_span("out")), 0);
    check.log =
        os_open(base_span("out\\self_test.txt"), GENERIC_WRITE, FILE_SHARE_READ, CREATE_ALWAYS, 0);
    CHECK(check.log);
    check_text_and_options();
    check_statistics();
    check_threads();
    check_say(base_span("the core works; profiling a child process with each method\n"));
    check_child();
    check_recorder();
    check_say(TEXT_MAKE(arena, "self-test passed: %d checks\n", check.count));
    return EXIT_DONE;
}

// >>main The commands, their exit codes, and the entry point.

static i32 main_fail(Span error)
{
    os_complain(error);
    return os.interrupted ? EXIT_INTERRUPTED : EXIT_FAILED;
}

static Span main_load(const Folder *folder, const char *name, Arena *arena, Arena *scratch,
                      Profile **profile)
{
    Ledger *ledger = BASE_NEW(arena, Ledger, 1);
    ledger->arena = arena;
    Span error = folder_read_ledger(folder, name, ledger);
    if (error.length) return error;
    *profile = profile_analyse(arena, scratch, ledger);
    return ledger->settings.against.length && ledger->runs.count ? (Span){0}
                                                                 : profile_lack(*profile);
}

// Profiling ends here too, so its reports are the very ones that --report makes.
static Span main_publish(const Folder *folder, const char *name, Arena *arena, Arena *scratch)
{
    Profile *profile = 0;
    Span error = main_load(folder, name, arena, scratch, &profile);
    if (!error.length) error = profile_lack(profile);
    if (!error.length)
        error = folder_publish(folder, profile, base_is(base_span(name), FOLDER_PARTIAL));
    if (error.length) return error;
    Writer out = {.arena = arena};
    summary_write_terminal(&out, profile, folder->path, os_enable_colour());
    os_print(STD_OUTPUT_HANDLE, text_written(&out));
    return error;
}

static void main_mention_partial(const Folder *folder)
{
    os_complain(TEXT_MAKE(folder->arena,
                          "the runs of an unfinished series are in %s. To rank them, "
                          "copy that file to an empty folder and use --report on it",
                          folder_path(folder, FOLDER_PARTIAL)));
}

typedef struct {
    const Folder *folder;
    Arena *arena, *scratch;
    Span error;
} Publishing;

static u32 main_publish_series(void *argument)
{
    Publishing *job = argument;
    job->error = main_publish(job->folder, FOLDER_PARTIAL, job->arena, job->scratch);
    return 0;
}

// For the watchdog, while the main thread is stuck. An attached process is left to its guardian.
static void main_give_up(void)
{
    Arena arena = os_arena(), scratch = os_arena();
    Ledger *ledger = series_current->plan.ledger;
    ledger->stopped = base_span(TARGET_SILENCE);
    Span error = series_finish(series_current,
                               ledger->settings.against.length ? ledger->stopped : (Span){0});
    if (!error.length)
        error = main_publish(series_current->folder, FOLDER_PARTIAL, &arena, &scratch);
    os_exit(error.length ? (u32)main_fail(error) : EXIT_DONE);
}

// Readies this process to run commands. Returns why it cannot, or nothing.
static Span main_prepare(const Options *options, Arena *arena)
{
    os_prepare_profiler();
    target_find_calls();
    target_watch.give_up = main_give_up;
    CreateThread(0, 0, target_watchdog, 0, 0, 0);
    Span stray = options_find_operator(arena, options);
    if (stray.length)
        os_complain(TEXT_MAKE(arena,
                              "note: the command gets '%r' as an argument, since no shell runs it. "
                              "For input use --input FILE; for output or a pipe, cmd /c \"...\"",
                              stray));
    return os_refuse_host();
}

static i32 main_profile(const Options *options, Arena *arena, Arena *scratch)
{
    Folder folder = {.arena = arena, .path = options->text[OPTION_OUT]};
    Launch launch = {0};
    Arena work = os_arena();
    Span error = main_prepare(options, arena);
    if (!error.length && !options->settings.pid) error = target_resolve(arena, options, &launch);
    if (!error.length) error = folder_lock(&folder);
    if (!error.length) error = series_record(options, launch, &folder, &work, scratch);
    if (!error.length) {
        work.used = 0;
        Publishing job = {&folder, &work, scratch, {0}};
        os_run_gently(main_publish_series, &job);
        error = job.error;
    }
    if (!error.length) return os.interrupted ? EXIT_INTERRUPTED : EXIT_DONE;
    i32 code = main_fail(error);
    if (folder.partial_bytes && !base_starts(error, "too little data"))
        main_mention_partial(&folder);
    return code;
}

static i32 main_report(const Options *options, Arena *arena, Arena *scratch)
{
    Folder folder = {.arena = arena, .path = options->text[OPTION_REPORT]};
    const char *name = folder_stored_ledger(&folder);
    if (!os_is_file(folder_path(&folder, name)))
        return main_fail(
            TEXT_MAKE(arena, "%s is not a folder with a " FOLDER_LEDGER " in it", folder.path));
    Span error = folder_lock(&folder);
    if (!error.length) error = main_publish(&folder, name, arena, scratch);
    if (error.length) return main_fail(error);
    if (os_is_file(folder_path(&folder, FOLDER_PARTIAL))) main_mention_partial(&folder);
    return EXIT_DONE;
}

// `folder` is locked, or null if no file is to be written.
static i32 main_show_comparison(Profile *const *profiles, i64 threshold_ppm, const Folder *folder)
{
    Span error = compare_refusal(profiles[0], profiles[1]);
    if (error.length) return main_fail(error);
    Comparison comparison = compare_analyse(profiles[0], profiles[1], threshold_ppm);
    if (folder) error = folder_publish_comparison(folder, &comparison);
    Writer out = {.arena = profiles[0]->ranks.arena};
    compare_write_terminal(&out, &comparison);
    os_print(STD_OUTPUT_HANDLE, text_written(&out));
    if (error.length) return main_fail(error);
    return os.interrupted                         ? EXIT_INTERRUPTED
           : comparison.outcome == COMPARE_SLOWER ? EXIT_SLOWER
                                                  : EXIT_DONE;
}

static i32 main_compare(const Options *options, Arena *arena, Arena *scratch)
{
    Profile *profiles[2] = {0};
    Folder out = {.arena = arena, .path = options->text[OPTION_OUT]};
    Span error = {0};
    for (i32 i = 0; i < 2 && !error.length; i++) {
        Folder folder = {.arena = arena,
                         .path = i ? options->after : options->text[OPTION_COMPARE]};
        error = main_load(&folder, folder_stored_ledger(&folder), arena, scratch, &profiles[i]);
    }
    if (!error.length && out.path.length) error = folder_lock(&out);
    if (error.length) return main_fail(error);
    return main_show_comparison(profiles, options_number_or(options, OPTION_THRESHOLD, -1),
                                out.lock ? &out : 0);
}

// Each command's ledger and reports go into a folder of its own, `before` and `after`.
static i32 main_against(const Options *options, Arena *arena, Arena *scratch)
{
    Options *own = BASE_NEW(arena, Options, 2);
    Series *sides = BASE_NEW(arena, Series, 2);
    Folder out = {.arena = arena, .path = options->text[OPTION_OUT]}, folders[2];
    Launch launches[2] = {0};
    Profile *profiles[2] = {0};
    own[0] = own[1] = *options;
    own[0].arguments = own[0].settings.command = options->settings.against;
    own[0].settings.against = options->settings.command;
    own[0].program = options_take_word(arena, &own[0].arguments, 1);
    Span error = main_prepare(options, arena);
    for (i32 i = 0; i < 2 && !error.length; i++)
        error = target_resolve(arena, &own[i], &launches[i]);
    if (!error.length) error = folder_lock(&out);
    for (i32 i = 0; i < 2 && !error.length; i++) {
        folders[i] = (Folder){.arena = arena, .path = folder_path(&out, i ? "after" : "before")};
        error = folder_lock(&folders[i]);
        if (!error.length)
            error = series_open(&sides[i], &own[i], launches[i], &folders[i], arena, scratch);
    }
    if (error.length) return main_fail(error);
    error = against_record(sides);
    for (i32 i = 0; i < 2; i++) error = series_close(&sides[i], error);
    for (i32 i = 0; i < 2 && !error.length; i++)
        error = main_load(&folders[i], FOLDER_PARTIAL, arena, scratch, &profiles[i]);
    for (i32 i = 0; i < 2 && !error.length; i++)
        error = folder_publish(&folders[i], profile_lack(profiles[i]).length ? 0 : profiles[i], 1);
    return error.length ? main_fail(error) : main_show_comparison(profiles, -1, &out);
}

// The commands that need much memory.
static i32 main_work(const Options *options)
{
    Arena arena = os_arena(), scratch = os_arena();
    switch (options->action) {
    case OPTION_REPORT: return main_report(options, &arena, &scratch);
    case OPTION_COMPARE: return main_compare(options, &arena, &scratch);
    case OPTION_SELF_TEST: return check_run(&arena, &scratch);
    default:
        return (options->settings.against.length ? main_against : main_profile)(options, &arena,
                                                                                &scratch);
    }
}

static i32 main_dispatch(Arena *arena)
{
    i64 fresh_seed = (i64)(base_mix((u64)os_now_us()) % 1000000);
    Options options = options_parse(arena, os_narrow(arena, GetCommandLineW(), -1), fresh_seed);
    Writer out = {.arena = arena};
    if (options.error.length) {
        os_complain(TEXT_MAKE(arena, "%r. See causext --help", options.error));
        return EXIT_USAGE;
    }
    switch (options.action) {
    case OPTION_BURN: return burn_run(options.number[OPTION_BURN]);
    case OPTION_HELP: options_write_help(&out, &os.text); break;
    case OPTION_VERSION: text_put(&out, "causext " CAUSEXT_VERSION "\n"); break;
    default: return main_work(&options);
    }
    os_print(STD_OUTPUT_HANDLE, text_written(&out));
    return EXIT_DONE;
}

// The entry point. Returning would end only this thread.
void main_start(void);
void main_start(void)
{
    os_start();
    Arena arena = os_reserve(OS_SMALL_ARENA_BYTES);
    os_exit(guard_serve(&arena) ? EXIT_DONE : (u32)main_dispatch(&arena));
}

#endif // CAUSEXT_CORE_ONLY
