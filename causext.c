// causext: a causal profiler for Windows. It runs an unmodified command, pauses its threads on
// purpose, and reports which code changes the end-to-end time and by how much.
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
//     >>column   the names under which samples are summed
//     >>tally    who ran beside whom: bounds and the critical path
//     >>rank     a ledger to rows of samples; the pause method's slopes
//     >>gain     the speed-up method's gains
//     >>profile  the whole analysis, with its warnings and its finding
//     >>plan     the next run
//     >>slice    whom to look at, and whom to hold, within a run
//     >>table    rank files and summed ledgers
//     >>summary  the terminal summary and report.md
//     >>export   report.json, speedscope, folded stacks and Coz
//     >>page     report.html
//     >>compare  before against after
//     >>image    PE files: function ranges and symbol tables
//     >>unwind   registers and stack bytes to callers
//     ------------------------------ end of the pure core ------------------------------
//     >>win32    Win32, ntdll and DbgHelp declarations
//     >>runtime  what compilers expect of a C runtime
//     >>os       memory, clock, console, files, interrupts
//     >>target   process and thread control
//     >>symbol   modules, and addresses to functions and lines
//     >>sample   a stopped thread to a stack and a state
//     >>run      one run of the command
//     >>folder   the output folder
//     >>series   all the runs of one profile
//     >>burn     the built-in workload
//     >>check    the self-test
//     >>main     commands, exit codes, entry point
//
// SPDX-License-Identifier: 0BSD

#define CAUSEXT_VERSION "2.0.0"

// >>base Types, assertions, arenas, spans, lists, maps, sorting and random numbers.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;
typedef int b32;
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

// Appends an item and yields its address. Earlier items may move.
#define BASE_PUSH(arena, list) \
    ((list).items = base_reserve(arena, (list).items, (list).count, &(list).capacity, \
                                 (i64)sizeof(*(list).items)), \
     &(list).items[(list).count++])

static void *base_reserve(Arena *arena, void *items, i32 count, i32 *capacity, i64 item_bytes)
{
    if (count < *capacity) return items;
    BASE_ASSERT(count < 1 << 30);
    *capacity = BASE_MAX(2 * count, 8);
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
    i64 least, most; // `most` is 0 unless the value is a number; SECONDS are held in microseconds
    const char *help;
} OptionRule;

// clang-format off
static const OptionRule options_rules[OPTION_COUNT] = {
    {"--runs", "N", FOR_ALL, 1, LIMIT_RUNS, "measured runs (default: as needed, at most 60)"},
    {"--out", "DIR", FOR_ALL, 0, 0, "where the results go (default: out)"},
    {"--method", "NAME", FOR_ALL, 0, 0, "speedup (default), pause or sampling"},
    {"--sampling", "", FOR_SAMPLING, 0, 0, "the same as --method sampling"},
    {"--speedup", "PERCENT", FOR_SPEEDUP, 1, 95, "share of a function's time to remove (default: 50)"},
    {"--focus", "NAME", FOR_SPEEDUP, 0, 0,
     "test a function, a file:line, a module, or function+ with all it calls; repeatable"},
    {"--samples", "N", FOR_PAUSE | FOR_SAMPLING, 1, 1000000,
     "pauses per run (default: 30), or sampling rounds (default: the whole run, about every 10 ms, "
     "or less often where looking is slow)"},
    {"--duration", "SECONDS", FOR_SAMPLING, 1000, LIMIT_TIME_US, "sampling: end the command after this long"},
    {"--pause-min-us", "N", FOR_PAUSE, 1, LIMIT_TIME_US, "shortest pause (default: 1 % of a run)"},
    {"--pause-max-us", "N", FOR_PAUSE, 1, LIMIT_TIME_US, "longest pause (default: 5 % of a run)"},
    {"--gap-min-us", "N", FOR_PAUSE | FOR_SAMPLING, 0, LIMIT_TIME_US, "shortest gap before a pause or round"},
    {"--gap-max-us", "N", FOR_PAUSE | FOR_SAMPLING, 1, LIMIT_TIME_US, "longest gap (default: spread over the run)"},
    {"--warmup-us", "N", FOR_ALL, 0, LIMIT_TIME_US, "leave the start of each run alone"},
    {"--undisturbed", "N", FOR_ALL, 0, LIMIT_RUNS,
     "extra runs that are only timed, which --compare uses (default: 4 with speedup, else 0)"},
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
    Span chosen_by, command, prepare, input, symbols, dbghelp;
} Settings;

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

static b32 options_parse_seconds(Span text, i64 *time_us)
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
    b32 parsed = seconds ? options_parse_seconds(value, number) : text_parse(value, 10, number);
    if (parsed && *number >= rule->least && *number <= rule->most) return (Span){0};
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

static Span options_settle(Arena *arena, Options *options, i64 fresh_seed)
{
    Settings *s = &options->settings;
    if (!options->program.length) return base_span("no command to profile");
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
    if (!options->given[OPTION_OUT]) options->text[OPTION_OUT] = base_span("out");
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
        if (options->given[id] && id != options->action && id != OPTION_QUIET)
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
    static const i32 ids[] = {OPTION_PREPARE, OPTION_INPUT, OPTION_SYMBOLS, OPTION_DBGHELP};
    Span values[] = {settings->prepare, settings->input, settings->symbols, settings->dbghelp};
    Writer out = {.arena = arena};
    TEXT_PUT(&out, "causext%r%r", change, settings->ignore_failure ? " --ignore-failure" : "");
    if (settings->speedup_percent != 50) TEXT_PUT(&out, " --speedup %d", settings->speedup_percent);
    for (i32 i = 0; i < BASE_COUNT(ids); i++) {
        if (!values[i].length) continue;
        TEXT_PUT(&out, " %r", options_rules[ids[i]].name);
        options_write_word(&out, values[i]);
    }
    text_put(&out, " --");
    options_write_command(&out, arena, settings->command);
    return text_written(&out);
}

static void options_write_help(Writer *out, Arena *scratch)
{
    text_put(out,
             "causext finds the code that, made faster, would make a command finish sooner.\n\n"
             "usage: causext [options] [--] command [args...]\n\n");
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
             "  ledger_locations.txt (the record), ledger_blocks.txt, ledger_functions.txt\n"
             "  profile.speedscope.json, profile.folded, profile.coz (speedup only)\n\n"
             "Exit codes: 0 done, 1 could not profile, 2 bad usage, 3 --compare found a\n"
             "slowdown, 130 interrupted.\n");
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

// Null `weights` are all 1.
static f64 stats_median(Arena *scratch, const f64 *values, const f64 *weights, i32 count)
{
    if (!count) return BASE_UNKNOWN;
    i64 mark = scratch->used;
    i32 *order = base_order(scratch, values, count), at = 0;
    f64 left = (weights ? stats_mean(weights, count) : 1) * count / 2;
    for (; at < count - 1; at++) {
        left -= weights ? weights[order[at]] : 1;
        if (left <= 0) break;
    }
    f64 median = (values[order[at]] + values[order[at + (left == 0)]]) / 2;
    scratch->used = mark;
    return median;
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
} Model;

static void stats_remove_nuisances(const Model *model, f64 *values)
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

static Model stats_model(Arena *arena, const f64 *doses, i32 runs, i32 columns)
{
    Model model = {runs, columns, runs >= 8, BASE_NEW(arena, f64, (i64)runs * columns), 0, 0};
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
static f64 stats_fit(const Model *model, const f64 *times, f64 *slopes, f64 *residuals)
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
static void stats_robust_slopes(Arena *scratch, const Model *model, const f64 *times, Slope *result)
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
static Slope *stats_slopes(Arena *arena, const Model *model, const f64 *times, i64 permutations,
                           Random random)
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

// Benjamini-Hochberg: the largest p that counts as a discovery, or 0.
static f64 stats_discovery_limit(const f64 *p, i32 count)
{
    f64 limit = 0;
    for (i32 i = 0; i < count; i++) {
        i32 position = 0;
        for (i32 j = 0; j < count; j++) position += p[j] <= p[i];
        if (p[i] <= STATS_ALPHA * position / count) limit = BASE_MAX(limit, p[i]);
    }
    return limit;
}

typedef struct {
    f64 value, low, high;
} Interval;

// mean(after) / mean(before) - 1, with Welch's 95 % interval. Each side needs two values.
static Interval stats_change(const f64 *before, i32 before_count, const f64 *after, i32 after_count)
{
    f64 old = stats_mean(before, before_count), now = stats_mean(after, after_count);
    f64 a = stats_variance(before, before_count) / (old * old) / before_count + 1e-18;
    f64 b = stats_variance(after, after_count) / (now * now) / after_count + 1e-18;
    f64 freedom = (a + b) * (a + b) / (a * a / (before_count - 1) + b * b / (after_count - 1));
    f64 factor = 1 + stats_student(freedom + 1e-6) * base_root(a + b);
    return (Interval){now / old - 1, now / old / factor - 1, now / old * factor - 1};
}

// >>ledger The record of a series of runs, to and from text. docs/formats.md describes the lines.

#define LEDGER_VERSION 2
#define LIMIT_LEDGER_BYTES (1LL << 30)
#define LIMIT_LEDGER_RUNS (2 * LIMIT_RUNS + 2) // with the undisturbed, cold and pilot runs
#define LIMIT_ADDRESSES 2000000
#define LIMIT_STACKS 16000000
#define LIMIT_EXPERIMENTS 64
#define LIMIT_LIVE_THREADS 4096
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
    SYMBOLS_UNREADABLE
};
static const char *const ledger_symbol_kinds[] = {"none",  "pdb", "coff",       "missing",
                                                  "stale", "jit", "unreadable", 0};

// The module of the one frame that stands for the callers that a deep stack has lost.
#define LEDGER_CUT "[callers cut]"
#define LEDGER_ALIAS " = " // between the names of functions that the linker folded into one

typedef struct {
    Span name, path, pdb;
    i64 system, symbols;
} Module;

typedef struct {
    Span function, file;
    i64 line;
} Source;

// An instruction. In a caller's frame it is the last byte of the call.
typedef struct {
    i64 module, offset;
    i64 start, end; // of the function, or of the .pdata range where there is no symbol
    i32 first_source, source_count; // the function, then those inlined into it, outermost first
} Address;

// A call stack is a node in a tree of addresses; parents come before their children.
typedef struct {
    i32 parent, address; // the root's parent is -1
    i32 owner;           // the innermost node, this one included, outside Windows' DLLs, or -1
} Stack;

enum { EXPERIMENT_FUNCTION, EXPERIMENT_GROUP, EXPERIMENT_FOCUS };
static const char *const ledger_experiment_kinds[] = {"function", "group", "focus", 0};

// What one series of dosed runs speeds up: routines by name, or what a --focus names.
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

enum { NOTE_OUTLIVED, NOTE_32_BIT, NOTE_DENIED };
static const char *const ledger_note_kinds[] = {"outlived", "32-bit", "denied", 0};

typedef struct {
    i64 kind;
    Span process;
} Note;

enum {
    RUN_COLD,
    RUN_PILOT,
    RUN_UNDISTURBED,
    RUN_SURVEY,
    RUN_BASELINE,
    RUN_DOSED,
    RUN_CHECK,
    RUN_PAUSED,
    RUN_SAMPLED
};
static const char *const ledger_run_kinds[] = {
    "cold", "pilot", "undisturbed", "survey", "baseline", "dosed", "check", "paused", "sampled", 0};

// In the fields marked optional, -1 is "none" or "not known".
typedef struct {
    i32 id;                      // its place in the series
    i64 kind, block, experiment; // the last two are optional
    i64 slice_us, full_stacks;   // without full stacks, callers are read only inside Windows' DLLs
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
    BASE_LIST(Run) runs;
    i64 ending;
} Ledger;

static f64 ledger_counted_us(const Run *run) { return (f64)(run->wall_us - run->bonus_us); }

// Whether the run's samples show the program as it is, with no virtual speed-up at work.
static b32 ledger_is_plain(const Run *run)
{
    return run->kind != RUN_DOSED && run->kind != RUN_CHECK;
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

static i32 ledger_measured_runs(const Ledger *ledger)
{
    i32 count = 0;
    for (i32 i = 0; i < ledger->runs.count; i++)
        count += ledger_is_measured(&ledger->runs.items[i]);
    return count;
}

typedef struct {
    f64 *us;
    i32 count;
} Times;

static Times ledger_times(Arena *arena, const Ledger *ledger, i64 kind)
{
    Times times = {BASE_NEW(arena, f64, ledger->runs.count), 0};
    for (i32 i = 0; i < ledger->runs.count; i++)
        if (ledger->runs.items[i].kind == kind)
            times.us[times.count++] = ledger_counted_us(&ledger->runs.items[i]);
    return times;
}

static f64 ledger_median_us(Arena *scratch, const Ledger *ledger, i64 kind)
{
    Times times = ledger_times(scratch, ledger, kind);
    return stats_median(scratch, times.us, 0, times.count);
}

// The best figure for how long the command takes when left alone.
static f64 ledger_typical_us(Arena *scratch, const Ledger *ledger)
{
    static const i64 kinds[] = {RUN_UNDISTURBED, RUN_PILOT, RUN_SURVEY, RUN_SAMPLED, RUN_COLD};
    f64 time_us = BASE_UNKNOWN;
    for (i32 i = 0; i < BASE_COUNT(kinds) && !base_known(time_us); i++)
        time_us = ledger_median_us(scratch, ledger, kinds[i]);
    return time_us;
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

static b32 ledger_is_cut(const Ledger *ledger, i32 stack)
{
    while (ledger->stacks.items[stack].parent >= 0) stack = ledger->stacks.items[stack].parent;
    return base_is(ledger_module(ledger, stack)->name, LEDGER_CUT);
}

// A view of the ledger with only the runs that exit as most measured runs do. A run that exits
// otherwise did other work, and its time says nothing about theirs.
static Ledger *ledger_usual_runs(Arena *arena, const Ledger *ledger)
{
    Map counts = {0};
    i64 usual = 0, most = 0;
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (!ledger_is_measured(run)) continue;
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
    return view;
}

static void ledger_add_stack(Ledger *ledger, i32 parent, i32 address)
{
    i32 id = ledger->stacks.count;
    i32 owner = parent < 0 ? -1 : ledger->stacks.items[parent].owner;
    if (!ledger->modules.items[ledger->addresses.items[address].module].system) owner = id;
    *BASE_PUSH(ledger->arena, ledger->stacks) = (Stack){parent, address, owner};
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
    ledger_text(codec, "pdb", &module->pdb);
    ledger_text(codec, "path", &module->path);
}

static void ledger_code_address(Codec *codec, const Ledger *ledger, i32 id, Address *address)
{
    ledger_expect(codec, "id", id);
    ledger_number(codec, "module", &address->module, 0, ledger->modules.count - 1);
    ledger_amount(codec, "offset", &address->offset);
    ledger_amount(codec, "start", &address->start);
    ledger_amount(codec, "end", &address->end);
}

static void ledger_code_source(Codec *codec, Source *source)
{
    ledger_text(codec, "function", &source->function);
    ledger_text(codec, "file", &source->file);
    ledger_amount(codec, "line", &source->line);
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
    if (base_is(kind, "look")) {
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

// >>column The names under which samples are summed, and which of them an experiment covers.

// A routine is a function or, where there is no symbol, a whole .pdata range. Experiments and
// reports go by routine, so that stripped code does not dissolve into single instructions.
enum { LEVEL_LOCATION, LEVEL_BLOCK, LEVEL_FUNCTION, LEVEL_ROUTINE, LEVEL_MODULE, LEVEL_COUNT };

static void column_write_offset(Writer *out, i64 offset)
{
    TEXT_PUT(out, offset < 0 ? "-0x%x" : "+0x%x", offset < 0 ? -offset : offset);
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
    } else if (level == LEVEL_BLOCK && inner->line) {
        TEXT_PUT(out, "!%r %r:%d", inner->function, base_file_name(inner->file), inner->line);
    } else {
        TEXT_PUT(out, "!%r", outer->function);
        column_write_offset(out, level == LEVEL_BLOCK ? within / 16 * 16 : within);
        if (level == LEVEL_BLOCK && within >= 0) TEXT_PUT(out, "..0x%x", within / 16 * 16 + 15);
    }
}

// Time inside a Windows DLL belongs to the program's function that called it.
static Span column_name(Writer *out, const Ledger *ledger, i32 stack, i32 level)
{
    i32 owner = ledger_owner(ledger, stack);
    out->length = 0;
    column_write_address(out, ledger, ledger_address(ledger, owner), level);
    if (owner != stack && level != LEVEL_MODULE) {
        text_put(out, " > ");
        column_write_address(out, ledger, ledger_address(ledger, stack),
                             level == LEVEL_BLOCK ? LEVEL_FUNCTION : level);
    }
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

// `routine` is the stack's name at LEVEL_ROUTINE.
static b32 column_in_experiment(const Ledger *ledger, const Experiment *experiment, i32 stack,
                                Span routine)
{
    for (i32 i = 0; i < experiment->members.count; i++)
        if (base_equal(experiment->members.items[i], routine)) return 1;
    if (experiment->kind == EXPERIMENT_GROUP) return 0;
    return base_equal(experiment->name, routine) ||
           (experiment->kind == EXPERIMENT_FOCUS &&
            column_in_focus(ledger, stack, experiment->name));
}

// A name without its leading module, for use in a sentence.
static Span column_short_name(Span name)
{
    Span rest = name, module = base_cut(&rest, '!');
    b32 is_module = base_path_ends(module, ".exe") || base_path_ends(module, ".dll");
    for (i64 i = 0; i < module.length; i++) is_module &= module.bytes[i] != '>';
    return is_module && rest.length ? rest : name;
}

// >>tally Who ran beside whom in the undosed runs, which bounds a gain.

#define TALLY_NORMAL 1.96 // the 97.5th percentile of the normal distribution

// Shares of run time, as means over the runs.
typedef struct {
    f64 present; // some thread was running or asleep in the column, or all were blocked, one in it
    f64 alone;   // every such thread was in it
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

static void tally_add(Tallying *work, const Moment *moment)
{
    const Sample *samples = moment->samples;
    b32 alone = !moment->timed, crowded = moment->running > work->ledger->machine.cores;
    for (i32 i = 1; i < moment->count; i++)
        alone &= work->of_stack[samples[i].stack] == work->of_stack[samples[0].stack];
    work->looks++;
    for (i32 i = 0; i < moment->count; i++) {
        if (work->of_stack[samples[i].stack] < 0) continue;
        Tally *tally = &work->tallies[work->of_stack[samples[i].stack]];
        f64 share = moment->share;
        tally->busy += share;
        tally->shared += share / moment->count;
        if (tally->last_look == work->looks) continue;
        tally->last_look = work->looks;
        if (tally->last_run != work->runs) {
            tally->square += tally->in_run * tally->in_run;
            tally->in_run = 0;
            tally->last_run = work->runs;
        }
        tally->in_run += share;
        tally->present += share;
        tally->alone += alone * share;
        tally->solo += (alone && !moment->blocked) * share;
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

enum { BASIS_NONE, BASIS_TESTED, BASIS_BOUNDED, BASIS_INFERRED };
static const char *const rank_bases[] = {"-", "tested", "bounded", "inferred"};

typedef struct {
    f64 impact_us, slope, robust, slope_margin, p;
    Interval gain; // as shares of run time
    b32 stable;
    i32 verdict, basis;
    i32 experiment; // that tested it or its group, or -1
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
                                    -1};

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

static void rank_count_run(Arena *scratch, const Run *run, Count *by_stack)
{
    i64 mark = scratch->used;
    for (Walk walk = ledger_walk(scratch, run); ledger_step(&walk);)
        for (i32 i = 0; i < walk.count; i++)
            rank_add_sample(&by_stack[walk.live[i].stack], &walk, walk.live[i].state);
    scratch->used = mark;
}

static void rank_name_level(Ranks *ranks, i32 id, const u8 *paused)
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
            ranks->by_stack[stack].samples || paused[stack]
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
    ranks.by_stack = BASE_NEW(arena, Count, ledger->stacks.count);
    ranks.typical_us = ledger_typical_us(scratch, ledger);
    u8 *paused = BASE_NEW(arena, u8, ledger->stacks.count);
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (ledger_is_plain(run)) rank_count_run(scratch, run, ranks.by_stack);
        for (i32 i = 0; i < run->pauses.count; i++) paused[run->pauses.items[i].stack] = 1;
    }
    for (i32 i = 0; i < ledger->stacks.count; i++) rank_add_count(&ranks.total, ranks.by_stack[i]);
    for (i32 id = 0; id < LEVEL_COUNT; id++) rank_name_level(&ranks, id, paused);
    Level *routines = &ranks.levels[LEVEL_ROUTINE];
    ranks.tallies =
        tally_columns(arena, scratch, ledger, routines->of_stack, routines->rows.capacity);
    u8 *cut = BASE_NEW(arena, u8, ledger->stacks.count);
    for (i32 i = 0; i < ledger->stacks.count; i++) {
        i32 parent = ledger->stacks.items[i].parent;
        cut[i] = (u8)(parent < 0 ? ledger_is_cut(ledger, i) : cut[parent]);
    }
    ranks.cut = rank_tally(&ranks, cut).present;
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
static void rank_level_times(Arena *scratch, const Model *model, const f64 *doses,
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
    Times times = ledger_times(scratch, ledger, RUN_PAUSED);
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
    Model model = stats_model(scratch, doses, runs, width);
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

// >>gain Gains without the recorder: bounded by the survey, or tested by a virtual speed-up.

#define GAIN_POINT 0.01 // the least gain that is worth a verdict of `matters`

// What the runs of one experiment showed.
typedef struct {
    Tally tally;
    Count count;
    i32 blocks;
    f64 mean, median, margin, p; // of the gain per block
    f64 delivered;               // dose given / dose due
    b32 fine_grained;            // most bonus slices outlasted the code that they were for
    f64 ceiling, check_gain;     // from slowing it down, if that was tried
    b32 paced; // its gain is less than running alone, or its own experiment, would make it
    Effect effect;
} Trial;

typedef struct {
    Ranks *ranks;
    f64 fraction;    // of a function's time that is removed
    f64 disturbance; // sampled run time / undisturbed run time - 1
    f64 doubt;       // the share of run time that looking may have added or misplaced
    f64 noise;       // standard deviation of a sampled run's time, as a share of it
    b32 paced;       // some timer paces the program, so running alone proves nothing
    b32 restless;    // threads hand off faster than a look, which then misplaces their time
    Trial *trials;
} Gains;

// The bounds, widened for sampling error and disturbance, around an equal split of shared time.
static Interval gain_bounds(const Gains *gains, const Tally *tally)
{
    f64 x = gains->fraction, alone = gains->paced ? 0 : tally->alone;
    f64 misplaced = (gains->restless ? 1 : gains->doubt) * (tally->present - tally->solo);
    f64 low_margin = tally->margin * base_root(base_ratio(alone, tally->present));
    return (Interval){x * base_clamp(tally->shared, alone, tally->present),
                      x * BASE_MAX(alone - misplaced - low_margin, 0),
                      x * BASE_MIN(tally->present + misplaced + tally->margin, 1)};
}

// Whether the bounds meet: to within a point of gain, or to within their own sampling error.
static b32 gain_is_bounded(const Gains *gains, const Tally *tally)
{
    f64 gap = tally->present - (gains->paced ? 0 : tally->alone);
    return gains->fraction * gap <= GAIN_POINT || gap <= tally->margin;
}

static void gain_judge(const Gains *gains, Effect *effect)
{
    effect->impact_us = effect->gain.value * gains->ranks->typical_us;
    effect->verdict = effect->gain.high < GAIN_POINT ? VERDICT_NO_EFFECT
                      : effect->stable               ? VERDICT_MATTERS
                                                     : VERDICT_UNKNOWN;
}

// An effect that its interval alone decides.
static Effect gain_effect(const Gains *gains, const Tally *tally, Interval gain, i32 basis)
{
    Effect effect = rank_unknown;
    effect.gain = gain;
    effect.basis = basis;
    if (tally->present > 0)
        effect.slope = effect.robust = gain.value / (gains->fraction * tally->present);
    effect.stable = gain.low >= GAIN_POINT;
    gain_judge(gains, &effect);
    return effect;
}

static Effect gain_untested(const Gains *gains, const Tally *tally)
{
    return gain_effect(gains, tally, gain_bounds(gains, tally),
                       gain_is_bounded(gains, tally) ? BASIS_BOUNDED : BASIS_INFERRED);
}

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

// The value, the interval and p all come from one statistic: the mean gain per block.
static void gain_measure(const Gains *gains, i32 experiment, Trial *trial)
{
    const Settings *settings = &gains->ranks->ledger->settings;
    Arena *scratch = gains->ranks->scratch;
    Block *blocks = gain_blocks(gains, experiment, &trial->blocks);
    i32 count = trial->blocks;
    trial->mean = trial->median = trial->margin = trial->p = BASE_UNKNOWN;
    if (count < 2) return;
    f64 *values = BASE_NEW(scratch, f64, count);
    for (i32 i = 0; i < count; i++) values[i] = stats_block_gain(&blocks[i], 0);
    trial->mean = stats_mean(values, count);
    trial->median = stats_median(scratch, values, 0, count);
    trial->margin = stats_student(count - 1) * base_root(stats_variance(values, count) / count);
    trial->p = stats_block_test(blocks, count, settings->permutations,
                                base_stream(settings->seed, 't', (u64)experiment));
}

// Reads how well the doses landed, and what making the code twice as slow cost. Run time is convex
// in a function's length, so removing a fraction x gains at most x times that cost.
static void gain_audit(const Gains *gains, i32 experiment, Trial *trial)
{
    const Ledger *ledger = gains->ranks->ledger;
    f64 earned_us = 0, dose_us = 0, slices = 0, cut = 0;
    Times baselines = ledger_times(gains->ranks->scratch, ledger, RUN_BASELINE);
    f64 baseline_us = stats_mean(baselines.us, baselines.count);
    trial->ceiling = trial->check_gain = BASE_UNKNOWN;
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        if (run->experiment != experiment) continue;
        if (run->kind == RUN_DOSED) {
            earned_us += (f64)run->earned_us;
            dose_us += (f64)run->dose_us;
            slices += (f64)run->bonus_slices;
            cut += (f64)run->cut_slices;
        } else if (run->kind == RUN_CHECK && baselines.count > 1 && run->dose_us) {
            // A sleeper earns nothing while it is held, although its sleep goes on.
            b32 sleeps = 2 * trial->count.running < trial->count.active;
            f64 due_us = BASE_MAX((f64)run->earned_us, sleeps * trial->tally.busy * baseline_us);
            f64 scale = gains->fraction * BASE_MAX(due_us / (f64)run->dose_us, 1);
            trial->check_gain = scale * BASE_MAX((f64)run->wall_us / baseline_us - 1, 0);
            trial->ceiling = trial->check_gain + scale * stats_student(baselines.count - 1) *
                                                     gains->noise *
                                                     base_root(1 + 1.0 / baselines.count);
        }
    }
    trial->delivered = earned_us > 0 ? dose_us / earned_us : 0;
    trial->fine_grained = 2 * cut > slices;
}

// What the experiment says by itself. Looking costs a bonus slice nothing, so up to the whole
// disturbance of the time taken off the clock may pass for a gain.
static Interval gain_observed(const Gains *gains, const Trial *trial)
{
    f64 removed = gains->fraction * trial->tally.present;
    f64 margin = trial->margin + gains->doubt * removed;
    Interval gain = {trial->mean, trial->mean - margin, trial->mean + margin};
    gain.high += removed * base_clamp(1 - trial->delivered, 0, 1);
    if (trial->fine_grained) gain.high = 1;
    return gain;
}

// The experiment's interval, cut to the bounds. A check run's ceiling overrules both.
static Effect gain_tested(const Gains *gains, const Trial *trial, f64 discovery_limit)
{
    Interval bounds = gain_bounds(gains, &trial->tally), seen = gain_observed(gains, trial);
    f64 removed = gains->fraction * trial->tally.present;
    Effect effect = rank_unknown;
    effect.basis = BASIS_TESTED;
    effect.p = trial->p;
    // An interval that lies outside the bounds keeps its reach into them.
    f64 value = base_clamp(seen.value, bounds.low, BASE_MAX(removed, bounds.low));
    effect.gain = (Interval){value, BASE_MAX(value - (seen.value - seen.low), bounds.low),
                             BASE_MIN(value + (seen.high - seen.value), bounds.high)};
    if (base_known(trial->ceiling) && trial->ceiling < effect.gain.low)
        effect.gain = (Interval){trial->check_gain, 0, trial->ceiling};
    if (removed > 0) {
        effect.slope = trial->mean / removed;
        effect.robust = trial->median / removed;
    }
    effect.stable = effect.gain.low >= GAIN_POINT && rank_slopes_agree(&effect) &&
                    (trial->p <= discovery_limit || bounds.low >= GAIN_POINT);
    gain_judge(gains, &effect);
    return effect;
}

// A call tree may also hold the samples whose callers were cut.
static void gain_allow_for_cuts(const Gains *gains, const Experiment *experiment, Effect *effect)
{
    if (experiment->kind != EXPERIMENT_FOCUS || !column_is_call_tree(experiment->name)) return;
    effect->gain.high =
        BASE_MIN(effect->gain.high + gains->fraction * gains->ranks->cut, gains->fraction);
    gain_judge(gains, effect);
}

static void gain_run_trials(Gains *gains)
{
    Ranks *ranks = gains->ranks;
    const Ledger *ledger = ranks->ledger;
    f64 p[LIMIT_EXPERIMENTS];
    i32 tested = 0;
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        i64 mark = ranks->scratch->used;
        Trial *trial = &gains->trials[id];
        u8 *covered = rank_cover(ranks, &ledger->experiments.items[id]);
        trial->count = rank_count_covered(ranks, covered);
        trial->tally = rank_tally(ranks, covered);
        gain_measure(gains, id, trial);
        gain_audit(gains, id, trial);
        ranks->scratch->used = mark;
        if (trial->blocks < 2) continue;
        p[tested++] = trial->p;
        gains->restless |= trial->fine_grained;
        Interval seen = gain_observed(gains, trial);
        f64 least = BASE_MAX(gain_bounds(gains, &trial->tally).low, seen.low);
        trial->paced = (base_known(trial->ceiling) ? BASE_MIN(trial->ceiling, seen.high)
                                                   : seen.high) < least - GAIN_POINT;
    }
    for (i32 id = 0; id < ledger->experiments.count; id++) gains->paced |= gains->trials[id].paced;
    f64 limit = stats_discovery_limit(p, tested);
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        Trial *trial = &gains->trials[id];
        trial->effect = trial->blocks >= 2 ? gain_tested(gains, trial, limit)
                                           : gain_untested(gains, &trial->tally);
        trial->effect.experiment = id;
        gain_allow_for_cuts(gains, &ledger->experiments.items[id], &trial->effect);
    }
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

// Every routine has its bounds, and gains no more than a tested whole that contains it.
static void gain_bound_routines(Gains *gains)
{
    Ranks *ranks = gains->ranks;
    Level *level = &ranks->levels[LEVEL_ROUTINE];
    for (i32 i = 0; i < level->rows.count; i++)
        level->rows.items[i].effect = gain_untested(gains, &ranks->tallies[i]);
    for (i32 id = 0; id < ranks->ledger->experiments.count; id++) {
        if (gains->trials[id].blocks < 2) continue;
        i64 mark = ranks->scratch->used;
        Interval whole = gains->trials[id].effect.gain;
        i64 *overlap = gain_overlap(ranks, level, &ranks->ledger->experiments.items[id]);
        for (i32 i = 0; i < level->rows.count; i++) {
            Effect *effect = &level->rows.items[i].effect;
            if (!overlap[i] || overlap[i] < level->rows.items[i].count.active) continue;
            Interval part = {BASE_MIN(effect->gain.value, whole.value),
                             BASE_MIN(effect->gain.low, whole.low),
                             BASE_MIN(effect->gain.high, whole.high)};
            *effect = gain_effect(gains, &ranks->tallies[i], part, effect->basis);
            effect->experiment = id;
        }
        ranks->scratch->used = mark;
    }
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
        Interval *gain = &row->effect.gain;
        *gain = (Interval){gain->value * share, gain->low * BASE_MAX(share - margin, 0),
                           gain->high * BASE_MIN(share + margin, 1)};
        row->effect.basis = BASIS_INFERRED;
        row->effect.p = BASE_UNKNOWN;
        row->effect.stable &= gain->low >= GAIN_POINT;
        gain_judge(gains, &row->effect);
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

// Gives each tested function and each --focus its row. A --focus that is not one function gets a
// new row, under the name that it was given.
static void gain_place_trials(Gains *gains, i32 id, b32 add_rows)
{
    Ranks *ranks = gains->ranks;
    Level *level = &ranks->levels[id];
    for (i32 e = 0; e < ranks->ledger->experiments.count; e++) {
        const Experiment *experiment = &ranks->ledger->experiments.items[e];
        const Trial *trial = &gains->trials[e];
        b32 is_focus = experiment->kind == EXPERIMENT_FOCUS;
        if (!is_focus &&
            (experiment->kind != EXPERIMENT_FUNCTION || id != LEVEL_ROUTINE || trial->blocks < 2))
            continue;
        i64 mark = ranks->scratch->used;
        b32 placed = !column_is_call_tree(experiment->name) &&
                     gain_assign(level, gain_overlap(ranks, level, experiment), trial);
        ranks->scratch->used = mark;
        if (placed || !add_rows || !is_focus) continue;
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
    gain_place_trials(gains, LEVEL_ROUTINE, 1);
    for (i32 id = LEVEL_LOCATION; id <= LEVEL_FUNCTION; id++) {
        gain_share_out(gains, &ranks->levels[id], weights ? weights : active);
        gain_place_trials(gains, id, id == LEVEL_FUNCTION);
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

// Measures noise and disturbance for any method. For the speed-up method, it also bounds the
// routines and reads the experiments.
static Gains gain_estimate(Ranks *ranks)
{
    static const i64 sampled_kinds[] = {RUN_BASELINE, RUN_SURVEY, RUN_SAMPLED};
    const Ledger *ledger = ranks->ledger;
    Arena *scratch = ranks->scratch;
    Gains gains = {.ranks = ranks,
                   .fraction = (f64)ledger->settings.speedup_percent / 100,
                   .disturbance = BASE_UNKNOWN,
                   .noise = BASE_UNKNOWN,
                   .trials = BASE_NEW(ranks->arena, Trial, ledger->experiments.count)};
    Times times = {0};
    for (i32 i = 0; i < BASE_COUNT(sampled_kinds) && !times.count; i++)
        times = ledger_times(scratch, ledger, sampled_kinds[i]);
    f64 sampled_us = stats_median(scratch, times.us, 0, times.count);
    f64 undisturbed_us = ledger_median_us(scratch, ledger, RUN_UNDISTURBED);
    if (times.count && undisturbed_us > 0) gains.disturbance = sampled_us / undisturbed_us - 1;
    gains.doubt = BASE_MIN(
        base_known(gains.disturbance) ? base_abs(gains.disturbance) : gain_look_share(ledger), 1);
    if (times.count < 2) times = ledger_times(scratch, ledger, RUN_UNDISTURBED);
    if (times.count >= 2)
        gains.noise =
            base_root(stats_variance(times.us, times.count)) / stats_mean(times.us, times.count);
    if (ledger->settings.method != METHOD_SPEEDUP) return gains;
    gain_run_trials(&gains);
    gain_bound_routines(&gains);
    return gains;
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
    i64 method;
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

// Threads have no identity from run to run but their name, or else their order of arrival. A name
// may be set too late to be seen, so a thread without one takes that of its place in another run.
static Span profile_thread_name(Arena *arena, const Ledger *ledger, const Run *run, i32 id)
{
    const Thread *thread = &run->threads.items[id];
    for (i32 r = 0; r < ledger->runs.count && !thread->name.length; r++) {
        const Run *other = &ledger->runs.items[r];
        if (other->threads.count == run->threads.count &&
            base_equal(other->threads.items[id].process, thread->process))
            thread = &other->threads.items[id];
    }
    if (thread->name.length) return TEXT_MAKE(arena, "%r %r", thread->process, thread->name);
    if (id >= 64) return TEXT_MAKE(arena, "%r later threads", thread->process);
    return TEXT_MAKE(arena, "%r thread-%d", thread->process, id);
}

static void profile_total_threads(Profile *profile, const Run *run, Names *names)
{
    Arena *arena = profile->ranks.arena, *scratch = profile->ranks.scratch;
    i64 mark = scratch->used;
    Count *counts = BASE_NEW(scratch, Count, run->threads.count);
    for (Walk walk = ledger_walk(scratch, run); ledger_step(&walk);)
        for (i32 i = 0; i < walk.count; i++)
            rank_add_sample(&counts[walk.live[i].thread], &walk, walk.live[i].state);
    for (i32 i = 0; i < run->threads.count; i++) {
        if (!counts[i].samples) continue;
        i32 id =
            base_intern(arena, names, profile_thread_name(scratch, profile->ranks.ledger, run, i));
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
    Times times = ledger_times(scratch, ledger, RUN_BASELINE);
    if (times.count < 6) times = ledger_times(scratch, ledger, RUN_SURVEY);
    i32 half = times.count / 2;
    profile->drift = half < 3 ? BASE_UNKNOWN
                              : stats_median(scratch, times.us + half, 0, times.count - half) /
                                        stats_median(scratch, times.us, 0, half) -
                                    1;
}

static void profile_warn_of_symbols(Profile *profile)
{
    const Ranks *ranks = &profile->ranks;
    const Level *level = &ranks->levels[LEVEL_MODULE];
    const char *flags = "Build it with /Zi and link with /DEBUG (MSVC), or with -g -gcodeview "
                        "-Wl,--pdb= (clang).";
    for (i32 i = 0; i < level->rows.count; i++) {
        const Row *row = profile_row(profile, LEVEL_MODULE, i);
        const Module *module =
            ledger_module(ranks->ledger, ledger_owner(ranks->ledger, row->stack));
        f64 share = BASE_MAX(rank_running_percent(ranks, row->count),
                             rank_share_percent(ranks, row->count));
        if (module->system || module->symbols == SYMBOLS_PDB || share < 2) continue;
        if (module->symbols == SYMBOLS_JIT)
            PROFILE_WARN(profile,
                         "%0 %% of the samples are in generated code, which has no names "
                         "and no callers. It is ranked by address.",
                         share);
        else if (module->symbols == SYMBOLS_COFF)
            PROFILE_WARN(profile,
                         "%r has no PDB, so its names come from its COFF symbol table, "
                         "without lines or inlined functions. %r",
                         module->name, flags);
        else if (module->symbols == SYMBOLS_NONE)
            PROFILE_WARN(profile, "%r has no symbols, so its code is ranked by address range. %r",
                         module->name, flags);
        else if (module->symbols == SYMBOLS_MISSING)
            PROFILE_WARN(profile,
                         "%r has no symbols: %r was not found. Put it beside the module or "
                         "name its folder with --symbols. Or: %r",
                         module->name, base_file_name(module->pdb), flags);
        else
            PROFILE_WARN(
                profile, "%r has no symbols: %r %r. %r", module->name, module->pdb,
                module->symbols == SYMBOLS_UNREADABLE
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
        "%r could not be opened (it may be elevated or protected). It was left out."};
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
    if (ledger->runs.count < profile->whole->runs.count)
        PROFILE_WARN(profile,
                     "Left out: %d run%+ with an exit code other than %d, that of the rest.",
                     profile->whole->runs.count - ledger->runs.count,
                     ledger->runs.count ? ledger->runs.items[0].exit_code : 0);
    else if (profile->failed_runs)
        PROFILE_WARN(profile, "Every run ended with exit code %d.",
                     ledger->runs.items[0].exit_code);
    if (profile->ranks.cut >= GAIN_POINT)
        PROFILE_WARN(profile,
                     "For %0 %% of the run a stack was too deep to read whole. Its outer callers "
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
    if (!base_known(gains->disturbance))
        PROFILE_WARN(
            profile,
            "With no undisturbed run, what sampling cost is not known. The intervals allow "
            "for %0 %%; --undisturbed 4 would measure it.",
            100 * gains->doubt);
    if (gains->noise > 0.05)
        PROFILE_WARN(profile,
                     "Run times are noisy (%0 %% from run to run), so tested gains are "
                     "uncertain. Close other programs or raise --runs.",
                     100 * gains->noise);
    if (base_known(profile->drift) && base_abs(profile->drift) > 0.05)
        PROFILE_WARN(profile,
                     "Run time drifted by %0 %% during the series. If runs leave state "
                     "behind, reset it with --prepare.",
                     100 * profile->drift);
    if (gains->disturbance > 0.12)
        PROFILE_WARN(profile,
                     "Sampling slowed the command by %0 %%, which widens the intervals. "
                     "It helps to leave one core free.",
                     100 * gains->disturbance);
}

// Whether the speed-up method has had to leave a large gain to the bounds for want of runs.
static b32 profile_lacks_experiments(const Profile *profile)
{
    const Ranks *ranks = &profile->ranks;
    b32 open = 0;
    for (i32 i = 0; i < ranks->levels[LEVEL_ROUTINE].rows.count; i++)
        open |= ranks->levels[LEVEL_ROUTINE].rows.items[i].count.active &&
                ranks->tallies[i].present - ranks->tallies[i].solo > 0.1;
    for (i32 id = 0; id < ranks->ledger->experiments.count; id++)
        open &= profile->gains.trials[id].blocks < 2;
    return open && profile->method == METHOD_SPEEDUP && ranks->ledger->settings.runs;
}

// A test's p cannot be less than one in the number of its permutations, and one test among many
// must reach that much less.
static void profile_warn_of_power(Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    i64 tests = 0, ways = BASE_FOREVER, permutations = ledger->settings.permutations;
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        i64 own = 1;
        for (i32 i = 0; i < profile->gains.trials[id].blocks && own <= permutations; i++) own *= 3;
        if (profile->gains.trials[id].blocks < 2) continue;
        tests++;
        ways = BASE_MIN(ways, own);
    }
    i64 needed = (i64)((f64)tests / STATS_ALPHA + 0.5);
    if (tests && BASE_MIN(ways, permutations + 1) < needed)
        PROFILE_WARN(
            profile,
            "With %d experiment%+, no single one can pass its test: p cannot be under 1 in %d, "
            "and needs 1 in %d. %r.",
            tests, BASE_MIN(ways, permutations + 1), needed,
            permutations + 1 < needed ? "Raise --permutations"
                                      : "Raise --runs, or give fewer --focus names");
}

static void profile_warn_of_experiments(Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    if (profile_lacks_experiments(profile))
        PROFILE_WARN(profile,
                     "With %d run%+ there were too few for experiments. These are bounds, which "
                     "hold unless a "
                     "timer sets the pace. Use --runs 40 to test them.",
                     ledger_measured_runs(ledger));
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        const Trial *trial = &profile->gains.trials[id];
        Span name = text_clip(profile->ranks.arena, ledger->experiments.items[id].name, 200);
        if (!trial->count.samples && trial->effect.verdict == VERDICT_NO_EFFECT)
            PROFILE_WARN(profile, "No thread was found in '%r', so it was not tested.", name);
        else if (trial->blocks < 2) continue;
        else if (trial->fine_grained)
            PROFILE_WARN(profile,
                         "%r hands off to other threads too finely to be sped up "
                         "virtually. Its true gain may be anything up to the interval's top.",
                         name);
        else if (trial->paced)
            PROFILE_WARN(profile,
                         "A timer or deadline seems to set the pace while %r runs, so "
                         "faster code may only wait longer.",
                         name);
        else if (trial->delivered < 0.8)
            PROFILE_WARN(profile,
                         "%r got only %0 %% of its virtual speed-up, because it runs too "
                         "briefly at a time. Its gain may be higher.",
                         name, 100 * trial->delivered);
    }
    if (profile->gains.restless)
        *BASE_PUSH(profile->ranks.arena, profile->warnings) =
            base_span("With hand-offs this fine, a function's time can be charged to the call that "
                      "follows it, so one that is missing here may still matter.");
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
    TEXT_PUT(&text, "`%s`", text_clip(arena, column_short_name(name), width));
    for (i64 i = 1; i < text.length - 1; i++)
        if (text.bytes[i] == '`') text.bytes[i] = '\'';
    return text_written(&text);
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
    i32 fine = effect->gain.value < 0.03;
    return TEXT_MAKE(arena,
                     fine ? "%r %r: the command takes %1 %% less time (%1 to %1)"
                          : "%r %r: the command takes %0 %% less time (%0 to %0)",
                     name, profile_speedup_words(arena, profile->ranks.ledger),
                     100 * effect->gain.value, 100 * effect->gain.low, 100 * effect->gain.high);
}

// Whether a CPU profiler would point here although speeding it up gains little or nothing.
static b32 profile_misleads(const Profile *profile, const Row *row)
{
    f64 share = rank_running_percent(&profile->ranks, row->count) / 100;
    if (share < 0.05 || row->effect.verdict == VERDICT_MATTERS) return 0;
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
    text_put(&text, "Unknown: no single function of the program was shown to change its run time.");
    if (profile->method != METHOD_SPEEDUP || !top || top->effect.gain.value < 3 * GAIN_POINT)
        return text_written(&text);
    TEXT_PUT(&text, " The likeliest is %r.", profile_describe(profile, top));
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        const Effect *effect = &profile->gains.trials[id].effect;
        i32 members = ledger->experiments.items[id].members.count;
        if (members && effect->verdict == VERDICT_MATTERS)
            TEXT_PUT(&text, " A group of %d functions together gains %0 %% (%0 to %0).", members,
                     100 * effect->gain.value, 100 * effect->gain.low, 100 * effect->gain.high);
    }
    return text_written(&text);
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
        more = BASE_MIN(BASE_MAX(2 * runs, 40), LIMIT_RUNS);
    f64 to_beat = best ? best->effect.gain.value : 0.03;
    Writer change = {.arena = arena};
    if (settings->duration_us) return; // the command does not end, so it cannot be run whole
    if (profile->method == METHOD_SPEEDUP && open && open->stack >= 0 &&
        open->effect.gain.high > to_beat && open->effect.basis != BASIS_TESTED) {
        text_put(&change, " --focus");
        options_write_word(&change, open->name);
    } else if (profile->method == METHOD_SPEEDUP) {
        if (best) return;
        TEXT_PUT(&change, " --runs %d", more);
    }
    profile->next_step = options_repeat(arena, settings, text_written(&change));
}

// The profile points into itself, so it is made in place.
static Profile *profile_analyse(Arena *arena, Arena *scratch, Ledger *ledger)
{
    i64 mark = scratch->used;
    Profile *profile = BASE_NEW(arena, Profile, 1);
    profile->method = ledger->settings.method;
    profile->whole = ledger;
    profile->ranks = rank_count(arena, scratch, ledger_usual_runs(arena, ledger));
    profile->gains = gain_estimate(&profile->ranks);
    if (profile->method == METHOD_SPEEDUP) gain_spread(&profile->gains, 0);
    for (i32 id = 0; id < LEVEL_COUNT; id++) {
        scratch->used = mark;
        if (profile->method == METHOD_PAUSE && id != LEVEL_MODULE)
            rank_fit_pauses(&profile->ranks, &profile->ranks.levels[id]);
        rank_sort(&profile->ranks, &profile->ranks.levels[id]);
    }
    profile_total_runs(profile);
    profile_warn_of_quality(profile);
    profile_warn_of_processes(profile);
    profile_warn_of_symbols(profile);
    profile_warn_of_experiments(profile);
    profile_warn_of_power(profile);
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

#define PLAN_SURVEY_RUNS 3
#define PLAN_DEFAULT_MOST_RUNS 60
#define PLAN_SAMPLING_GAP_US 10000
#define PLAN_LEAST_GAP (2 * GAIN_POINT) // a run's noise is as large, so less is not worth a test

typedef struct {
    Ledger *ledger;
    Arena *arena, *scratch; // both are rewound after each use
    b32 designed;
    i32 survey, arms, blocks, checks; // `arms` experiments and two baselines make a block
    i64 slice_us;
    b32 full_stacks;
    Span error;
} Plan;

static Plan plan_start(Ledger *ledger, Arena *arena, Arena *scratch, const Options *options)
{
    Plan plan = {.ledger = ledger, .arena = arena, .scratch = scratch, .survey = PLAN_SURVEY_RUNS};
    i64 runs = ledger->settings.runs;
    if (runs && (runs < PLAN_SURVEY_RUNS || runs == 11)) plan.survey = runs == 1 ? 1 : 2;
    for (i32 i = 0; i < options->focus_count; i++) {
        *BASE_PUSH(ledger->arena, ledger->experiments) =
            (Experiment){.kind = EXPERIMENT_FOCUS, .name = options->focus[i]};
        plan.full_stacks |= column_is_call_tree(options->focus[i]);
    }
    return plan;
}

// The fewest blocks in which one experiment of `arms` can pass the test: 3^-blocks <= 0.05 / arms.
static i32 plan_least_blocks(i32 arms)
{
    i32 blocks = 0;
    for (i32 ways = 1; ways < 20 * arms; ways *= 3) blocks++;
    return blocks;
}

// How many experiments the runs after the survey can test.
static i32 plan_most_arms(const Plan *plan)
{
    i64 runs =
        plan->ledger->settings.runs ? plan->ledger->settings.runs : PLAN_DEFAULT_MOST_RUNS - 2;
    i32 arms = 0;
    while (arms < LIMIT_EXPERIMENTS &&
           plan->survey + (arms + 3) * plan_least_blocks(arms + 1) <= runs)
        arms++;
    return arms;
}

// Tests the routines whose bounds leave the most open, as far as the runs go. Time spent alone
// beside blocked threads is open too, since a timer may be what ends their waits.
static void plan_choose(Plan *plan, const Ranks *ranks, f64 fraction)
{
    Ledger *ledger = plan->ledger;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    f64 *gaps = BASE_NEW(plan->arena, f64, level->rows.count);
    for (i32 i = 0; i < level->rows.count; i++) {
        const Row *row = &level->rows.items[i];
        // Only code that runs or sleeps can be dosed, and Windows' own threads are not the user's.
        if (row->count.active * 2 >= row->count.samples &&
            ledger->stacks.items[row->stack].owner >= 0)
            gaps[i] = fraction * (ranks->tallies[i].present - ranks->tallies[i].solo);
    }
    i32 *order = base_order(plan->arena, gaps, level->rows.count);
    i32 most = BASE_MIN(plan_most_arms(plan), level->rows.count);
    for (i32 i = 0; i < most && gaps[order[i]] >= PLAN_LEAST_GAP; i++)
        *BASE_PUSH(ledger->arena, ledger->experiments) =
            (Experiment){.name = base_clone(ledger->arena, level->rows.items[order[i]].name)};
}

// How long a thread keeps running, on average, before it blocks or exits. With `covered`, only
// time and stops in the stacks that it marks count.
static f64 plan_mean_stretch_us(const Plan *plan, const u8 *covered)
{
    const Ledger *ledger = plan->ledger;
    f64 running_us = 0, stops = 0;
    for (i32 r = 0; r < ledger->runs.count; r++) {
        const Run *run = &ledger->runs.items[r];
        u8 *was_running = BASE_NEW(plan->arena, u8, run->threads.count);
        for (Walk walk = ledger_walk(plan->arena, run); ledger_step(&walk);)
            for (const Sample *sample = walk.live; sample < walk.live + walk.count; sample++)
                if (ledger_is_active(sample->state) && (!covered || covered[sample->stack]))
                    running_us += (f64)walk.look->span_us;
        for (i32 i = 0; i < run->changes.count; i++) {
            Sample change = run->changes.items[i];
            stops += was_running[change.thread] && !ledger_is_active(change.state);
            was_running[change.thread] =
                ledger_is_active(change.state) && (!covered || covered[change.stack]);
        }
    }
    return (running_us + 50000) / (stops + 1); // little data leans towards 50 ms
}

// A slice must be a fraction of the time between hand-offs, but every look costs the command time.
static i64 plan_fit_slice(const Plan *plan, const Ranks *ranks)
{
    const Ledger *ledger = plan->ledger;
    f64 slice_us = plan_mean_stretch_us(plan, 0) / 10;
    for (i32 id = 0; id < ledger->experiments.count; id++)
        slice_us = BASE_MIN(
            slice_us,
            plan_mean_stretch_us(plan, rank_cover(ranks, &ledger->experiments.items[id])) / 5);
    return (i64)BASE_MAX(BASE_MIN(base_clamp(slice_us, 3000, 10000), ranks->typical_us / 60), 1000);
}

static Ranks plan_rank(const Plan *plan)
{
    return rank_count(plan->arena, plan->scratch, ledger_usual_runs(plan->arena, plan->ledger));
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
        if (!ledger->modules.items[module].system && !has_lines[module])
            return &ledger->modules.items[module];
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

static void plan_design(Plan *plan)
{
    Ledger *ledger = plan->ledger;
    Ranks ranks = plan_rank(plan);
    plan_verify_focus(plan, &ranks);
    if (!ledger->experiments.count)
        plan_choose(plan, &ranks, (f64)ledger->settings.speedup_percent / 100);
    i32 arms = ledger->experiments.count, least = plan_least_blocks(arms);
    i32 left = (i32)(ledger->settings.runs ? ledger->settings.runs : PLAN_DEFAULT_MOST_RUNS) -
               plan->survey;
    i32 blocks = (left - BASE_MIN(arms, 2)) / (arms + 2);
    if (blocks < least) blocks = left / (arms + 2);
    if (!ledger->settings.runs) blocks = BASE_MIN(blocks, BASE_MAX(least, 6));
    plan->designed = 1;
    plan->slice_us = plan_fit_slice(plan, &ranks);
    if (!arms || blocks < 2) return;
    plan->arms = arms;
    plan->blocks = blocks;
    plan->checks = BASE_MIN(left - blocks * (arms + 2), arms);
}

// The experiment with the largest gain that no slowed-down run has checked yet, or -1. Where cores
// are oversubscribed a held thread only lends its core, so slowing down proves nothing there.
static i32 plan_choose_check(Plan *plan)
{
    Ledger *ledger = plan->ledger;
    Ranks ranks = plan_rank(plan);
    Trial *trials = gain_estimate(&ranks).trials;
    for (i32 r = 0; r < ledger->runs.count; r++)
        if (ledger->runs.items[r].kind == RUN_CHECK)
            trials[ledger->runs.items[r].experiment].mean = 0;
    i32 best = -1;
    for (i32 id = 0; id < plan->arms; id++) {
        const Trial *trial = &trials[id];
        if (trial->mean > 3 * GAIN_POINT && trial->tally.crowded < trial->tally.present / 4 &&
            (best < 0 || trial->mean > trials[best].mean))
            best = id;
    }
    return best;
}

// Returns 0 if no measured run is left.
static b32 plan_next_speedup(Plan *plan, Run *run, i32 done)
{
    const Ledger *ledger = plan->ledger;
    if (done == plan->survey && !plan->designed) plan_design(plan);
    i32 size = plan->arms + 2, step = done - plan->survey;
    run->kind = RUN_SURVEY;
    run->slice_us = plan->designed
                        ? plan->slice_us
                        : (i64)base_clamp(ledger_typical_us(plan->arena, ledger) / 100, 1000, 6000);
    if (step >= 0 && step < plan->blocks * size) {
        i32 *order = BASE_NEW(plan->arena, i32, size);
        Random random = base_stream(ledger->settings.seed, 'b', (u64)(step / size));
        base_shuffle(&random, order, size);
        run->block = step / size;
        run->kind = order[step % size] < plan->arms ? RUN_DOSED : RUN_BASELINE;
        if (run->kind == RUN_DOSED) run->experiment = order[step % size];
    } else if (step >= 0 && step < plan->blocks * size + plan->checks) {
        run->experiment = plan_choose_check(plan);
        if (run->experiment >= 0) run->kind = RUN_CHECK;
        else plan->checks = step - plan->blocks * size;
    }
    run->full_stacks = run->kind == RUN_SURVEY || plan->full_stacks;
    return step < plan->blocks * size + plan->checks || done < ledger->settings.runs;
}

// The measured runs in all, as far as that is known yet.
static i32 plan_expected_runs(const Plan *plan)
{
    const Ledger *ledger = plan->ledger;
    if (ledger->settings.runs) return (i32)ledger->settings.runs;
    if (ledger->settings.method == METHOD_PAUSE) return 20;
    if (ledger->settings.method == METHOD_SPEEDUP)
        return plan->survey + plan->blocks * (plan->arms + 2) + plan->checks;
    // Sampling goes on until it has some 300 rounds.
    i32 done = ledger_measured_runs(ledger), looks = 0;
    for (i32 r = 0; r < ledger->runs.count; r++) looks += ledger->runs.items[r].looks.count;
    if (!done || ledger->settings.duration_us) return 1;
    return BASE_MAX(
        done, BASE_MIN((300 * done + looks - 1) / BASE_MAX(looks, 1), PLAN_DEFAULT_MOST_RUNS));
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
    Run extra = {.kind = RUN_UNDISTURBED, .block = -1, .experiment = -1};
    *run = extra;
    if (ledger->runs.count < plan_leading_runs(settings)) {
        run->kind = settings->method == METHOD_SPEEDUP ? RUN_COLD : RUN_PILOT;
        return 1;
    }
    i32 done = ledger_measured_runs(ledger);
    i64 arena_mark = plan->arena->used, scratch_mark = plan->scratch->used;
    run->kind = settings->method == METHOD_PAUSE ? RUN_PAUSED : RUN_SAMPLED;
    run->full_stacks = 1;
    b32 speedup = settings->method == METHOD_SPEEDUP;
    b32 more = speedup ? plan_next_speedup(plan, run, done) : done < plan_expected_runs(plan);
    plan->arena->used = arena_mark;
    plan->scratch->used = scratch_mark;
    if (plan->error.length) return 0;

    // Undisturbed runs are spread from the start to the end. While the length of the series is
    // open, half are kept back.
    i64 timed = ledger_count_runs(ledger, RUN_UNDISTURBED);
    i64 total = plan_expected_runs(plan) * (speedup && !settings->runs && !plan->designed ? 2 : 1);
    if (timed == settings->undisturbed ||
        (more && timed * total > done * (settings->undisturbed - 1)))
        return more;
    *run = extra;
    return 1;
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

// >>slice Whom to look at, and whom to hold, within a run. Times are the run's wall clock.

// A live thread, as the decisions here see it.
typedef struct {
    Sample sample;         // its latest; STATE_GONE until it has been read
    Sample recorded;       // the latest in the run's looks
    i64 read_us, since_us; // when it was last read; when its sample last changed
    b32 wakes;             // it has been seen to leave a wait
    b32 inside;            // it is running or asleep in the dosed code
    b32 hold;              // the decision for the coming slice
    b32 runner;            // the bonus slice is for it
    b32 was_blocked;       // when the slice began
    i32 unnamed_stack;     // where it spent `unnamed_us`, at an address that had no name yet
    i64 unnamed_us;
    i64 free_us;             // when it was last let go
    i64 ran_us;              // how long it was free during the slice
    f64 credit_us;           // time that it may still spend in bonus slices
    i64 owed_us;             // time for which it must yet be held, once it can be
    i64 release_us;          // if not 0, it is paying that debt and stays held until then
    i64 timeout_us, wake_us; // while asleep: its sleep's length and likely end, or 0
    i64 running_looks, asleep_looks, inside_looks;
} Actor;

// Blocked threads are read in turn, a few a look, so that hundreds of parked ones cost little.
// This is how overdue one is: it is due at 1, and the longer it has been parked the less often.
static f64 slice_urgency(const Actor *actor, i64 now_us, b32 stirred)
{
    f64 unseen_us = (f64)(now_us - actor->read_us),
        parked_us = (f64)(actor->read_us - actor->since_us);
    return unseen_us / (parked_us + 1) * (actor->wakes ? 256 : 16) + stirred;
}

// Fills `chosen` with up to `most` of the blocked threads that are due, and returns how many.
// `stirred` says that something happened which may have woken any of them.
static i32 slice_choose_blocked(const Actor *actors, i32 count, i64 now_us, b32 stirred,
                                i32 *chosen, i32 most)
{
    i32 found = 0;
    for (i32 i = 0; i < count; i++) {
        if (actors[i].sample.state < STATE_BLOCKED || actors[i].read_us == now_us) continue;
        f64 urgency = slice_urgency(&actors[i], now_us, stirred);
        if (urgency < 1) continue;
        i32 at = found;
        for (; at > 0 && urgency > slice_urgency(&actors[chosen[at - 1]], now_us, stirred); at--)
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
static b32 slice_needs_reading(i32 last_state, i32 kernel, b32 has_run)
{
    if (kernel == KERNEL_READY) return last_state != STATE_RUNNING;
    return kernel != KERNEL_WAITING || has_run || last_state != STATE_ASLEEP;
}

// What a thread is doing, given the system call that it is in, if any. Input and output may or may
// not be waiting: where the kernel does not say, a thread found in the very same call twice is.
static i32 slice_classify(Span call, i32 kernel, b32 unchanged)
{
    static const char *const waits[] = {
        "NtWaitFor",     "NtSignalAndWait",   "NtRemoveIoCompletion",  "NtUserGetMessage",
        "NtUserMsgWait", "NtUserWaitMessage", "NtAlpcSendWaitReceive", "NtReplyWaitReceive"};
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

// Takes in a new sample, and keeps track of when a sleeper's timer will end.
static void slice_observe(Actor *actor, i32 stack, i32 state, i64 timeout_us, i64 now_us)
{
    b32 same = stack == actor->sample.stack && state == actor->sample.state;
    i64 unseen_us = BASE_MIN(now_us - actor->read_us, timeout_us);
    actor->wakes |= actor->sample.state >= STATE_BLOCKED && !same;
    actor->running_looks += state == STATE_RUNNING;
    actor->asleep_looks += state == STATE_ASLEEP;
    if (state != STATE_ASLEEP || !timeout_us) {
        actor->wake_us = 0;
    } else if (!same || timeout_us != actor->timeout_us) {
        actor->wake_us = now_us - unseen_us / 2 + timeout_us;
    } else if (actor->wake_us <= now_us) {
        // It woke unseen, did its usual work and went to sleep again.
        f64 work_us = (f64)timeout_us * (f64)actor->running_looks / (f64)actor->asleep_looks;
        actor->wake_us += (i64)BASE_MIN(work_us, (f64)(now_us - actor->wake_us) / 2) + timeout_us;
        if (actor->wake_us <= now_us) actor->wake_us = now_us + timeout_us / 2;
    }
    if (!same) actor->since_us = now_us;
    actor->sample.stack = stack;
    actor->sample.state = state;
    actor->timeout_us = timeout_us;
    actor->read_us = now_us;
}

// The books of one virtual speed-up, or of a check, which slows the code down instead.
typedef struct {
    f64 fraction; // of the dosed code's time to remove
    i64 cores;
    b32 check;
    b32 bonus;         // the slice under way is a bonus slice
    b32 continues;     // so was the one before
    b32 handed_off;    // in the last bonus slice a runner left the dosed code
    i64 start_us;      // of the slice under way
    i64 slice_us;      // the mean length of a counted slice, as measured
    f64 leaves;        // runners found in other code after a bonus slice
    f64 chance_leaves; // how many would be by chance
    f64 spare_us;      // credit left by threads that have exited
    f64 earned_us, dose_us;
    i64 bonus_us, bonus_slices, cut_slices;
} Slicer;

static void slice_earn(Slicer *slicer, Actor *actor, f64 inside_us)
{
    if (slicer->check) {
        actor->owed_us += (i64)inside_us;
        slicer->earned_us += inside_us;
        return;
    }
    actor->credit_us += slicer->fraction * inside_us + slicer->spare_us;
    slicer->earned_us += slicer->fraction * inside_us;
    slicer->spare_us = 0;
}

// Whether the dosed code is so finely mixed with other code that being in it at one look says
// nothing about the next. Then a bonus may land anywhere on the thread, as long as it adds up.
static b32 slice_is_mixed(const Slicer *slicer)
{
    return slicer->leaves > 0.7 * slicer->chance_leaves + 1;
}

// Charges a runner for a bonus slice in which it had a core for `share` of the time.
static void slice_spend(Slicer *slicer, Actor *actor, f64 share)
{
    f64 used_us = (f64)actor->ran_us * share;
    b32 active = ledger_is_active(actor->sample.state);
    if (active) {
        slicer->leaves += !actor->inside;
        slicer->chance_leaves += 1 - base_ratio((f64)actor->inside_looks,
                                                (f64)(actor->running_looks + actor->asleep_looks));
    }
    // One that left the dosed code did so halfway, on average. If it blocked, the rest was idle.
    // If it ran on, it sped up the wrong code and pays that back.
    if (!actor->inside && !(active && slice_is_mixed(slicer))) {
        used_us /= 2;
        if (active) actor->owed_us += actor->ran_us / 2;
        if (!slice_is_mixed(slicer))
            slice_earn(slicer, actor,
                       (f64)BASE_MIN(actor->ran_us - slicer->slice_us, 0) / 2 * share);
        slicer->handed_off = 1;
    }
    actor->credit_us -= used_us;
    slicer->dose_us += used_us;
}

static f64 slice_share(const Slicer *slicer, i64 running)
{
    return running > slicer->cores ? (f64)slicer->cores / (f64)running : 1;
}

// The share of the slice for which each thread that was free to run had a core.
static f64 slice_core_share(const Slicer *slicer, const Actor *actors, i32 count)
{
    i64 running = 0;
    for (i32 i = 0; i < count; i++)
        running += actors[i].ran_us > 0 && actors[i].sample.state == STATE_RUNNING;
    return slice_share(slicer, running);
}

// Does the books of the slice that has just ended. A thread earns for a whole slice if it is in
// the dosed code at the end of it: half a slice too much on entering the code, and half too little
// on leaving. Leaving in a bonus slice, which is shorter, gives back the difference.
static void slice_settle(Slicer *slicer, Actor *actors, i32 count, i64 now_us)
{
    i64 length_us = now_us - slicer->start_us;
    f64 core_share = slice_core_share(slicer, actors, count);
    b32 handed_off = slicer->handed_off && !slicer->bonus, all_blocked = 1;
    if (!slicer->bonus) {
        slicer->handed_off = 0;
        slicer->slice_us += (length_us - slicer->slice_us) / (slicer->slice_us ? 8 : 1);
    }
    for (Actor *actor = actors; actor < actors + count; actor++) {
        f64 share = actor->sample.state == STATE_ASLEEP ? 1 : core_share,
            used_us = (f64)actor->ran_us * share;
        actor->inside_looks += actor->inside && actor->ran_us;
        // One woken during a bonus slice starts exactly with the next, and so lacks that lead.
        if (actor->inside)
            slice_earn(slicer, actor, used_us * (handed_off && actor->was_blocked ? 1.5 : 1));
        if (slicer->bonus && actor->runner) {
            slice_spend(slicer, actor, share);
            all_blocked &= actor->sample.state >= STATE_BLOCKED;
        } else if (slicer->bonus && actor->release_us) {
            actor->release_us += length_us;
        } else if (slicer->bonus && actor->sample.state == STATE_ASLEEP) {
            actor->owed_us += length_us; // its timer ran on
        } else if (slicer->bonus && actor->sample.state <= STATE_RUNNING) {
            actor->owed_us += actor->ran_us / 2; // it started, or woke, where we could not hold it
        }
        if (actor->sample.state >= STATE_BLOCKED) actor->owed_us = BASE_MIN(actor->owed_us, 0);
    }
    if (!slicer->bonus) return;
    slicer->bonus_us += length_us;
    slicer->bonus_slices++;
    slicer->cut_slices += all_blocked;
}

// A thread that exits during its bonus slice used half of it; a later thread inherits its credit.
static void slice_retire(Slicer *slicer, Actor *actor)
{
    actor->inside = 0;
    actor->sample.state = STATE_GONE;
    if (slicer->bonus && actor->runner) slice_spend(slicer, actor, 1);
    slicer->spare_us += actor->credit_us;
}

// Starts a hold that pays the thread's debt. Holding a sleeper delays it only past its timer's
// end, so its hold starts shortly before that.
static void slice_collect(Slicer *slicer, Actor *actor, i64 now_us, i64 length_us)
{
    if (actor->release_us || actor->owed_us < length_us / 8) return;
    if (actor->sample.state == STATE_RUNNING) actor->release_us = now_us + actor->owed_us;
    else if (actor->wake_us && actor->wake_us < now_us + 2 * length_us)
        actor->release_us = actor->wake_us + actor->owed_us;
    else return;
    if (slicer->check) slicer->dose_us += (f64)actor->owed_us;
    actor->owed_us = 0;
}

static void slice_release(Actor *actor, i64 now_us)
{
    if (actor->wake_us) actor->wake_us = BASE_MAX(actor->wake_us, now_us);
    actor->release_us = 0;
    actor->hold = 0;
}

// Decides whether the coming slice is a bonus slice, and whom to hold in it. Returns its length:
// `length_us`, or less for a bonus slice, where looking costs the clock nothing.
static i64 slice_decide(Slicer *slicer, Actor *actors, i32 count, i64 now_us, i64 length_us)
{
    i64 bonus_length_us = length_us / 3;
    i64 running = 0, blocked = 0;
    for (i32 i = 0; i < count; i++)
        running += actors[i].inside && actors[i].sample.state == STATE_RUNNING;
    f64 core_share = slice_share(slicer, running);
    // A slice costs its length less what is earned in it. Half of that must be in hand to call one,
    // but once it is called every thread that is not in the red joins in.
    f64 price_us = (f64)bonus_length_us * core_share * (1 - slicer->fraction) / 2;
    slicer->continues = slicer->bonus;
    slicer->bonus = 0;
    slicer->start_us = now_us;
    for (Actor *actor = actors; actor < actors + count; actor++) {
        b32 carries_on =
            actor->runner && actor->sample.state == STATE_RUNNING && slice_is_mixed(slicer);
        actor->runner = (actor->inside || carries_on) && !actor->release_us && !slicer->check &&
                        actor->credit_us > 0;
        slicer->bonus |= actor->runner && actor->credit_us >= price_us;
    }
    for (Actor *actor = actors; actor < actors + count; actor++) {
        actor->runner &= slicer->bonus;
        if (!actor->runner) slice_collect(slicer, actor, now_us, length_us);
        if (actor->release_us && actor->release_us <= now_us && !slicer->bonus)
            slice_release(actor, now_us);
        actor->was_blocked = actor->sample.state >= STATE_BLOCKED;
        // A blocked thread is held too, lest it wake mid-slice; a parked one is left alone.
        b32 may_run =
            !actor->was_blocked ||
            ((actor->wakes || now_us - actor->since_us < 16 * length_us) && ++blocked <= 32);
        actor->hold = actor->release_us || (slicer->bonus && !actor->runner && may_run);
    }
    return slicer->bonus ? bonus_length_us : length_us;
}

// A bonus slice begins only once the other threads have stopped. Until then its runners earn.
static void slice_begin_late(Slicer *slicer, Actor *actors, i32 count, i64 start_us)
{
    i64 running = 0;
    for (i32 i = 0; i < count; i++) running += actors[i].sample.state == STATE_RUNNING;
    f64 inside_us = (f64)(start_us - slicer->start_us) * slice_share(slicer, running);
    for (i32 i = 0; i < count; i++)
        if (actors[i].runner && actors[i].inside) slice_earn(slicer, &actors[i], inside_us);
    slicer->start_us = start_us;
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
"# net time: wall_us - bonus_us - cost * load. Load is 1 a look with every core busy,\n"
"#   0.15 for any other look and 0.75 a full hold; cost is the baselines' excess over the\n"
"#   undisturbed runs (means of the faster halves) per unit of load.\n"
"# bounds: x * alone <= gain <= x * present, from the survey and baseline runs, widened\n"
"#   by their sampling error and half the disturbance. alone is less 1/20 of the rest of\n"
"#   present. bounded: they meet within 1 point or a tenth. If over half of an experiment's\n"
"#   bonus slices end blocked, the bounds of threaded code are widened by 80 %%.\n"
"# tested: a block's gain is 1 - net time / the mean of its two baselines'. slope is the\n"
"#   mean and slope_robust the median over blocks, each divided by x * present. gain is\n"
"#   1 - the ratio of the means of the faster halves, drawn to the inferred value with\n"
"#   prior deviation (upper - lower) / 3, and clamped to the bounds. Interval: Student, on\n"
"#   deviations pooled with the baselines' and clipped at 3.5 medians, plus (0.02 +\n"
"#   disturbance / 4) * x * present + gain / 10. A check run caps it at x * the cost of\n"
"#   doubling the row's time, plus 2.5 times the noise and half a point.\n"
"# p: one-sided, labels permuted within blocks: all 3^blocks ways, or %d at random if\n"
"#   that is fewer; seed %d. Benjamini-Hochberg at 5 %% over the experiments.\n"
"# inferred: x * time on the observed critical path, narrowed by its group's test. Lines\n"
"#   and addresses share out their function's gain by samples.\n"
"# stable: at least 1 point by the test or the lower bound; slopes within 0.25 or 25 %%.\n"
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

// >>summary The terminal summary and report.md: what to optimise, what not to, and what next.

#define SUMMARY_ROWS 6

static Span summary_basis(const Profile *profile)
{
    Arena *arena = profile->ranks.arena;
    const Ledger *ledger = profile->ranks.ledger;
    Writer text = {.arena = arena};
    TEXT_PUT(&text, "%d measured run%+", ledger_measured_runs(ledger));
    if (base_known(profile->ranks.typical_us))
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
                         "Gain is the run time saved if that code alone ran %r. "
                         "CPU is its share in an ordinary profiler.",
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
    return profile->method != METHOD_SPEEDUP || row->effect.gain.value >= GAIN_POINT / 2 ||
           rank_running_percent(&profile->ranks, row->count) >= 2;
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
    for (i32 i = 0, shown = 0; i < profile->ranks.levels[LEVEL_ROUTINE].rows.count && shown < most;
         i++) {
        const Row *row = profile_row(profile, LEVEL_ROUTINE, i);
        if (shown && !summary_is_worth_showing(profile, row)) continue;
        i64 start = out->length;
        shown++;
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
        Span name = text_width(row->name) > room ? column_short_name(row->name) : row->name;
        if (markdown) TEXT_PUT(out, " %m |\n", text_clip(scratch, row->name, 300));
        else TEXT_PUT(out, " %s\n", text_clip(scratch, name, room));
    }
}

// A sentence that lists up to three rows, or nothing if there are none.
static Span summary_list(const Profile *profile, b32 waiting)
{
    const Ranks *ranks = &profile->ranks;
    const Level *level = &ranks->levels[LEVEL_ROUTINE];
    f64 *keys = BASE_NEW(ranks->scratch, f64, level->rows.count);
    for (i32 i = 0; i < level->rows.count; i++) {
        const Row *row = &level->rows.items[i];
        if (waiting) keys[i] = row->stack < 0 ? 0 : 100 * ranks->tallies[i].waiting;
        else if (profile_misleads(profile, row)) keys[i] = rank_running_percent(ranks, row->count);
    }
    i32 *order = base_order(ranks->scratch, keys, level->rows.count);
    Writer text = {.arena = ranks->arena};
    for (i32 i = 0; i < BASE_MIN(level->rows.count, 3) && keys[order[i]] >= 5; i++) {
        const Row *row = &level->rows.items[order[i]];
        const char *lead = waiting ? "Waiting, with no thread running:"
                                   : "Looks hot, but gains little or nothing:";
        TEXT_PUT(&text, "%r %r (%0 %% of %r", i ? "," : lead,
                 profile_quote(ranks->scratch, row->name, 60), keys[order[i]],
                 waiting ? "the run" : "CPU");
        if (!waiting && profile->method == METHOD_SPEEDUP)
            TEXT_PUT(&text, ", gain at most %1 %%", 100 * row->effect.gain.high);
        text_byte(&text, ')');
    }
    if (text.length) text_byte(&text, '.');
    return text_written(&text);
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
    for (i32 i = 0, found = 0; i < profile->ranks.levels[LEVEL_ROUTINE].rows.count && found < 3;
         i++) {
        const Row *row = profile_row(profile, LEVEL_ROUTINE, i);
        if (profile->method == METHOD_SPEEDUP && profile_is_advice(profile, row) && found++)
            text_wrap(out, "", TEXT_MAKE(scratch, "%r.", profile_describe(profile, row)));
    }
    summary_paragraph(out, 0, "", summary_list(profile, 0));
    summary_paragraph(out, 0, "", summary_list(profile, 1));
    text_byte(out, '\n');
    summary_write_table(out, profile, SUMMARY_ROWS, 0);
    text_byte(out, '\n');
    text_wrap(out, "", summary_legend(profile));
    summary_paragraph(out, 0, "", summary_totals(profile));
    text_wrap(out, "", summary_basis(profile));
    for (i32 i = 0; i < profile->warnings.count && i < 5; i++)
        summary_paragraph(out, colour ? "33" : 0, "warning: ", profile->warnings.items[i]);
    if (profile->warnings.count > 5)
        TEXT_PUT(out, "The reports have %d more warning%+.\n", profile->warnings.count - 5);
    text_wrap(out, "Files: ", TEXT_MAKE(scratch, "%r (start with report.html)", folder));
    Writer next = {.arena = scratch};
    text_put(&next, "causext --compare");
    options_write_word(&next, folder);
    text_put(&next, " after");
    if (!profile->next_step.length)
        text_put(out, "Next:  change the code, profile it with --out after, and run\n");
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

static void summary_write_markdown(Writer *out, const Profile *profile)
{
    const Settings *settings = &profile->ranks.ledger->settings;
    Span lines[] = {summary_list(profile, 0), summary_list(profile, 1), summary_legend(profile),
                    summary_totals(profile), summary_basis(profile)};
    TEXT_PUT(out, "## causext: %m\n\n**", settings->command);
    summary_write_marked(out, profile->finding, "%m", "`%s`");
    text_put(out, "**\n\n");
    summary_write_table(out, profile, 10, 1);
    for (i32 i = 0; i < BASE_COUNT(lines); i++) {
        if (!lines[i].length) continue;
        text_byte(out, '\n');
        if (i < 2) summary_write_marked(out, lines[i], "%m", "`%s`");
        else TEXT_PUT(out, "%m", lines[i]);
        text_byte(out, '\n');
    }
    TEXT_PUT(out, "\nMethod: %r, seed %d.\n", options_methods[profile->method], settings->seed);
    for (i32 i = 0; i < profile->warnings.count; i++)
        TEXT_PUT(out, "%r- Warning: %m\n", i ? "" : "\n", profile->warnings.items[i]);
}

// >>export report.json, speedscope, folded stacks and Coz.

#define EXPORT_SCHEMA_VERSION 1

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

// Each whole block gives its three runs as they were measured. Coz drops points with fewer than
// five visits, so a run counts as five visits of five times the duration.
static void export_write_coz(Writer *out, const Profile *profile)
{
    const Ledger *ledger = profile->ranks.ledger;
    f64 total_ns = 0;
    for (i32 id = 0; id < ledger->experiments.count; id++) {
        i32 count = 0;
        const Block *blocks = gain_blocks(&profile->gains, id, &count);
        for (i32 i = 0; i < 3 * count; i++)
            TEXT_PUT(out,
                     "experiment\tselected=%s\tspeedup=%2\tduration=%0\n"
                     "throughput-point\tname=end-to-end\tdelta=5\n",
                     ledger->experiments.items[id].name, i % 3 ? 0.0 : profile->gains.fraction,
                     5000 * blocks[i / 3].time_us[i % 3]);
    }
    for (i32 r = 0; r < ledger->runs.count; r++)
        total_ns += 1000 * (f64)ledger->runs.items[r].wall_us;
    TEXT_PUT(out, "runtime\ttime=%0\n", total_ns);
}

// How much of the profile a JSON document holds: report.json all, report.html what a page can show.
typedef struct {
    i32 rows, lines_per_row, name_width, timeline_threads, timeline_looks;
    f64 least_flame_share;
} Extent;

static const Extent export_everything = {1 << 30, 1 << 30, 1 << 30, 1 << 30, 1 << 30, 0};

typedef struct {
    Writer *out;
    const Profile *profile;
    Arena *scratch;
    Extent extent;
} Json;

static Span export_clip(const Json *json, Span name)
{
    return text_clip(json->scratch, name, json->extent.name_width);
}

static void export_count(const Json *json, Span name, Count count)
{
    export_next(json->out);
    TEXT_PUT(json->out,
             "\n{\"name\":%j,\"samples\":%d,\"share_percent\":%2,\"running_share_percent\":%2",
             export_clip(json, name), count.samples,
             rank_share_percent(&json->profile->ranks, count),
             rank_running_percent(&json->profile->ranks, count));
}

static void export_effect(const Json *json, const Effect *effect)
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

static void export_tally(const Json *json, const Tally *tally)
{
    if (json->profile->method == METHOD_PAUSE) return;
    TEXT_PUT(json->out, ",\"present_percent\":%2,\"alone_percent\":%2,\"waiting_percent\":%2",
             100 * tally->present, 100 * tally->alone, 100 * tally->waiting);
}

// The measured pause at one routine in each run of the ledger.
static void export_doses(const Json *json, i32 row)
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
static void export_chain_blocks(const Json *json, i32 *first, i32 *next)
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

// Rows come in rank order. One past the limit still appears if it has many samples.
static void export_functions(const Json *json)
{
    const Ranks *ranks = &json->profile->ranks;
    const Level *routines = &ranks->levels[LEVEL_ROUTINE], *blocks = &ranks->levels[LEVEL_BLOCK];
    Writer *out = json->out;
    i32 *first = BASE_NEW(json->scratch, i32, routines->rows.count);
    i32 *next = BASE_NEW(json->scratch, i32, blocks->rows.count);
    export_chain_blocks(json, first, next);
    TEXT_PUT(out, ",\n\"function_count\":%d,\"functions\":[", routines->rows.count);
    for (i32 i = 0; i < routines->rows.count; i++) {
        i32 id = routines->order[i], lines = 0;
        const Row *row = &routines->rows.items[id];
        if (i >= json->extent.rows && rank_running_percent(ranks, row->count) < 1) continue;
        export_count(json, row->name, row->count);
        export_effect(json, &row->effect);
        export_tally(json, &ranks->tallies[id]);
        TEXT_PUT(out, ",\"misleading\":%r",
                 profile_misleads(json->profile, row) ? "true" : "false");
        if (json->profile->method == METHOD_PAUSE && row->effect.basis && i < json->extent.rows / 8)
            export_doses(json, id);
        text_put(out, ",\"lines\":[");
        for (i32 at = first[id]; at && lines++ < json->extent.lines_per_row; at = next[at - 1]) {
            const Row *block = &blocks->rows.items[at - 1];
            const Source *source = ledger_innermost(
                ranks->ledger,
                ledger_address(ranks->ledger, ledger_owner(ranks->ledger, block->stack)));
            export_count(json, block->name, block->count);
            if (source->line)
                TEXT_PUT(out, ",\"file\":%j,\"line\":%d}", export_clip(json, source->file),
                         source->line);
            else text_put(out, ",\"file\":null,\"line\":null}");
        }
        text_put(out, "]}");
    }
    text_byte(out, ']');
}

static void export_totals(const Json *json)
{
    const Profile *profile = json->profile;
    Writer *out = json->out;
    text_put(out, ",\n\"modules\":[");
    for (i32 i = 0; i < BASE_MIN(profile->ranks.levels[LEVEL_MODULE].rows.count, json->extent.rows);
         i++) {
        const Row *row = profile_row(profile, LEVEL_MODULE, i);
        const Module *module =
            ledger_module(profile->ranks.ledger, ledger_owner(profile->ranks.ledger, row->stack));
        export_count(json, row->name, row->count);
        TEXT_PUT(out, ",\"symbols\":%j}", ledger_symbol_kinds[module->symbols]);
    }
    text_put(out, "],\n\"threads\":[");
    for (i32 i = 0; i < BASE_MIN(profile->threads.count, json->extent.rows); i++) {
        export_count(json, profile->threads.items[i].name, profile->threads.items[i].count);
        text_byte(out, '}');
    }
    text_byte(out, ']');
}

static void export_runs(const Json *json)
{
    Ledger *ledger = json->profile->whole;
    Writer *out = json->out;
    Codec codec = {.out = out};
    text_put(out, ",\n\"experiments\":[");
    for (i32 id = 0; id < ledger->experiments.count && json->profile->method == METHOD_SPEEDUP;
         id++) {
        const Trial *trial = &json->profile->gains.trials[id];
        export_count(json, ledger->experiments.items[id].name, trial->count);
        export_effect(json, &trial->effect);
        export_tally(json, &trial->tally);
        TEXT_PUT(out,
                 ",\"kind\":%j,\"blocks\":%d,\"dose_delivered_percent\":%1,"
                 "\"check_ceiling_percent\":%2}",
                 ledger_experiment_kinds[ledger->experiments.items[id].kind], trial->blocks,
                 trial->blocks ? 100 * trial->delivered : BASE_UNKNOWN,
                 profile_percent(trial->ceiling));
    }
    text_put(out, "],\n\"runs\":[");
    for (i32 r = 0; r < ledger->runs.count; r++) {
        text_put(out, r ? ",\n{" : "\n{");
        ledger_code_run(&codec, ledger, r, &ledger->runs.items[r]);
        if (json->extent.rows == export_everything.rows)
            ledger_code_result(&codec, &ledger->runs.items[r]);
        else
            TEXT_PUT(out, ",\"wall_us\":%d,\"bonus_us\":%d", ledger->runs.items[r].wall_us,
                     ledger->runs.items[r].bonus_us);
        text_byte(out, '}');
    }
    text_byte(out, ']');
}

// Nodes are [parent, name, samples, running samples], with all that they call.
static void export_call_nodes(const Json *json, const CallTree *tree)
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
                 export_clip(json, tree->names.list.items[node->name]), node->total.samples,
                 node->total.running);
        kept[i] = count++;
    }
    text_byte(json->out, ']');
}

// The stretch of one thread that is still open.
typedef struct {
    i64 start_us, end_us;
    i32 row, state;
} Stretch;

static void export_stretch(const Json *json, Names *names, i32 thread, const Stretch *stretch,
                           const char *state)
{
    const Row *row = &json->profile->ranks.levels[LEVEL_ROUTINE].rows.items[stretch->row];
    export_next(json->out);
    TEXT_PUT(json->out, "[%d,%d,%d,%j,%d]", thread, stretch->start_us, stretch->end_us, state,
             base_intern(json->scratch, names, export_clip(json, row->name)));
}

// The last undosed run: what its threads did or, in the pause method, where they were paused.
// Stretches are [thread, start_us, end_us, state, index into names].
static void export_timeline(const Json *json)
{
    static const char *const states[] = {"", "running", "asleep", "blocked", "blocked"};
    const Ledger *ledger = json->profile->ranks.ledger;
    const i32 *of_stack = json->profile->ranks.levels[LEVEL_ROUTINE].of_stack;
    Writer *out = json->out;
    i32 id = ledger->runs.count - 1;
    while (id > 0 &&
           !(ledger_is_plain(&ledger->runs.items[id]) && ledger->runs.items[id].looks.count))
        id--;
    const Run *run = &ledger->runs.items[id];
    i32 threads = BASE_MIN(run->threads.count, json->extent.timeline_threads);
    i32 stride = run->looks.count / json->extent.timeline_looks + 1;
    b32 sampled = json->profile->method != METHOD_PAUSE && ledger_is_plain(run);
    Stretch *open = BASE_NEW(json->scratch, Stretch, threads);
    Names names = {0};
    TEXT_PUT(out, ",\n\"timeline\":{\"run\":%d,\"wall_us\":%d,\"thread_count\":%d,\"stretches\":[",
             run->id, run->wall_us, run->threads.count);
    i64 from_us = -1;
    for (Walk walk = ledger_walk(json->scratch, run); sampled && ledger_step(&walk);) {
        if (from_us < 0) from_us = walk.look->at_us - walk.look->span_us;
        if (walk.next % stride) continue;
        for (const Sample *sample = walk.live; sample < walk.live + walk.count; sample++) {
            if (sample->thread >= threads) continue;
            Stretch *stretch = &open[sample->thread];
            if (stretch->state != sample->state || stretch->row != of_stack[sample->stack]) {
                if (stretch->state)
                    export_stretch(json, &names, sample->thread, stretch, states[stretch->state]);
                *stretch = (Stretch){from_us, 0, of_stack[sample->stack], sample->state};
            }
            stretch->end_us = walk.look->at_us;
        }
        from_us = walk.look->at_us;
    }
    for (i32 i = 0; i < threads; i++)
        if (open[i].state) export_stretch(json, &names, i, &open[i], states[open[i].state]);
    for (i32 i = 0; i < BASE_MIN(run->pauses.count, json->extent.timeline_looks); i++) {
        const Pause *pause = &run->pauses.items[i];
        Stretch stretch = {pause->at_us, pause->at_us + pause->measured_us, of_stack[pause->stack],
                           0};
        if (pause->thread < threads)
            export_stretch(json, &names, (i32)pause->thread, &stretch, "paused");
    }
    text_put(out, "],\n\"threads\":[");
    for (i32 i = 0; i < threads; i++)
        TEXT_PUT(out, i ? ",%j" : "%j",
                 export_clip(json, profile_thread_name(json->scratch, ledger, run, i)));
    text_put(out, "],\n\"names\":[");
    for (i32 i = 0; i < names.list.count; i++) TEXT_PUT(out, i ? ",%j" : "%j", names.list.items[i]);
    text_put(out, "]}");
}

static void export_write_json(Writer *out, const Profile *profile, const CallTree *tree,
                              Extent extent)
{
    Ledger *ledger = profile->ranks.ledger;
    Json json = {out, profile, profile->ranks.scratch, extent};
    Codec codec = {.out = out};
    out->json = 1;
    TEXT_PUT(out,
             "{\"schema_version\":%d,\"method\":%j,\"finding\":%j,\"legend\":%j,\n\"settings\":{",
             EXPORT_SCHEMA_VERSION, options_methods[profile->method], profile->finding,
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
    export_functions(&json);
    export_totals(&json);
    export_runs(&json);
    export_call_nodes(&json, tree);
    export_timeline(&json);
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
"<title>causext report</title>",
"<style>",
":root { color-scheme: light dark; --ink: #1c2430; --dim: #566274; --paper: #fff; --card: #f3f5f8;",
"  --line: #d5dae2; --gain: #0b7a53; --cpu: #8a94a6; --warn: #9a4a00; --link: #1558c0; }",
"@media (prefers-color-scheme: dark) {",
"  :root { --ink: #e6eaf0; --dim: #a2adbd; --paper: #12161c; --card: #1c222b; --line: #333c49;",
"    --gain: #43cf98; --cpu: #6d788a; --warn: #ffb066; --link: #85b4ff; }",
"}",
"body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);",
"  max-width: 1100px; margin: 0 auto; padding: 24px; }",
"h1 { font-size: 26px; line-height: 1.25; margin: 4px 0 12px; }",
"h1, p, li, h3, .name { overflow-wrap: anywhere; }",
"h2 { font-size: 19px; margin: 32px 0 4px; }",
"h3 { font-size: 15px; margin: 0 0 6px; }",
"code, .name { font-family: ui-monospace, Consolas, monospace; font-size: 0.92em; }",
"p { margin: 4px 0 10px; }",
".dim, th { color: var(--dim); font-weight: normal; }",
".warn { color: var(--warn); }",
".matters { color: var(--gain); font-weight: 600; }",
"table { border-collapse: collapse; width: 100%; }",
"th, td { text-align: left; padding: 4px 8px; border-bottom: 1px solid var(--line); }",
".number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }",
"button { font: inherit; color: var(--link); background: none; border: 0; padding: 0;",
"  text-align: left; cursor: pointer; }",
":focus-visible { outline: 2px solid var(--link); outline-offset: 1px; }",
"tr.chosen, #evidence { background: var(--card); }",
"#evidence { padding: 16px; margin-top: 16px; border-radius: 8px; }",
".pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 24px;",
"  align-items: start; }",
".bars { position: relative; width: 22vw; max-width: 260px; height: 22px; }",
".bars i { position: absolute; }",
".bars .gain { top: 0; height: 12px; background: var(--gain); }",
".bars .range { top: 2px; height: 8px; box-sizing: border-box; border: solid var(--ink);",
"  border-width: 0 1px; background: linear-gradient(var(--ink) 0 0) center / 100% 1px no-repeat; }",
".bars .cpu { top: 15px; height: 6px; background: var(--cpu); }",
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
"<table id='functions'></table>",
"<p><button id='more'></button> <span id='omitted' class='dim'></span></p>",
"<section id='evidence' aria-live='polite' tabindex='-1'></section>",
"<h2>Flame graph</h2>",
"<p class='dim'>Where threads were found, callers on top. Choose a frame to zoom in.",
"  <label><input type='checkbox' id='waiting'> Include waiting threads</label></p>",
"<div id='flame'></div>",
"<div class='pair'>",
"  <section><h2>By module</h2><table id='modules'></table></section>",
"  <section><h2>By thread</h2><table id='threads'></table></section>",
"</div>",
"<h2>Timeline</h2>",
"<p id='timeline-note' class='dim'></p>",
"<div id='timeline'></div>",
"<h2>Data quality</h2>",
"<table id='quality'></table>",
"<script>",
"'use strict';",
"const byId = id => document.getElementById(id);",
"const data = JSON.parse(byId('data').textContent);",
"const speedup = data.method === 'speedup', causal = data.method !== 'sampling';",
"const fixed = (value, digits = 1) => value === null ? 'unknown' : value.toFixed(digits);",
"const percent = value => value === null ? 'unknown' : fixed(value) + ' %';",
"const time = us => us >= 1e6 ? (us / 1e6).toFixed(2) + ' s' : (us / 1e3).toFixed(0) + ' ms';",
"const largest = values => values.reduce((a, b) => Math.max(a, b), 0);",
"",
"// Strings become text nodes, never markup.",
"function make(tag, attributes, ...children) {",
"  const space = ['svg', 'rect', 'circle', 'line', 'text', 'title'].includes(tag)",
"    ? 'http://www.w3.org/2000/svg' : 'http://www.w3.org/1999/xhtml';",
"  const node = document.createElementNS(space, tag);",
"  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);",
"  node.append(...children);",
"  return node;",
"}",
"const cell = (content, style = '') => make('td', {class: style}, content);",
"const number = content => cell(content, 'number');",
"const heads = (...names) => make('tr', {}, ...names.map(name => make('th',",
"  {scope: 'col', class: name[0] === '>' ? 'number' : ''}, name.replace('>', ''))));",
"function colour(name) {",
"  let hash = 7;",
"  for (const letter of name) hash = (hash * 131 + letter.codePointAt(0)) % 100003;",
"  return `hsl(${hash * 47 % 360} 58% 70%)`;",
"}",
"",
"const estimate = row => speedup ? [row.gain_percent, row.gain_low_percent, row.gain_high_percent]",
"  : [row.slope, row.slope_low, row.slope_high];",
"function bars(row) {",
"  const most = largest(data.functions.map(f => Math.max(f.running_share_percent,",
"    speedup ? f.gain_high_percent : 0))) || 1;",
"  const bar = (style, from, to, scale) => {",
"    const [left, right] = [from, to].map(x => 100 * Math.min(Math.max(x / scale, 0), 1));",
"    return make('i', {class: style, style: `left:${left}%;width:${right - left}%`});",
"  };",
"  const box = make('div', {class: 'bars', 'aria-hidden': true},",
"    bar('cpu', 0, row.running_share_percent, most));",
"  const [value, low, high] = estimate(row), scale = speedup ? most : 1.25;",
"  if (causal && value !== null) box.append(bar('gain', 0, value, scale), bar('range', low, high, scale));",
"  return box;",
"}",
"",
"function functionRow(row) {",
"  const button = make('button', {class: 'name'}, row.name), line = make('tr', {}, cell(button));",
"  button.onclick = () => {",
"    showEvidence(row, line);",
"    byId('evidence').scrollIntoView({block: 'nearest'});",
"  };",
"  const [value, low, high] = estimate(row), digits = speedup ? 1 : 2;",
"  if (causal) line.append(number(speedup ? percent(value) : fixed(value, 2)),",
"    number(value === null ? '' : `${fixed(low, digits)} to ${fixed(high, digits)}`));",
"  else line.append(number(percent(row.share_percent)));",
"  line.append(cell(bars(row)), number(percent(row.running_share_percent)));",
"  if (causal) line.append(row.misleading ? cell('hot, but little gain', 'warn')",
"    : cell(row.verdict, row.verdict), cell(row.basis || '', 'dim'));",
"  return line;",
"}",
"",
"// At first the top rows, and every hot one wherever it ranks.",
"function showFunctions(all) {",
"  const rows = data.functions.filter((row, i) => all || row.running_share_percent >= 5 ||",
"    (i < 10 && (!i || !speedup || row.gain_percent >= 0.5)));",
"  const lines = rows.map(functionRow), what = speedup ? 'Gain' : 'Slope';",
"  byId('functions').replaceChildren(causal",
"    ? heads('Function', '>' + what, '>95 % interval', what + ' (green), CPU (grey)', '>CPU', 'Verdict', 'Basis')",
"    : heads('Function', '>Share', 'CPU', '>CPU'), ...lines);",
"  byId('more').textContent = all ? 'Show fewer' : `Show ${data.functions.length} functions`;",
"  byId('more').hidden = !all && rows.length === data.functions.length;",
"  byId('more').onclick = () => showFunctions(!all);",
"  showEvidence(rows[0], lines[0]);",
"}",
"",
"function plot(points, xLabel, yLabel) {",
"  const ys = points.map(p => p[1]), right = largest(points.map(p => p[0])) * 1.08 || 1;",
"  const top = largest(ys) * 1.03, bottom = Math.min(...ys) * 0.95;",
"  const x = value => 76 + 400 * value / right, y = value => 200 - 180 * (value - bottom) / (top - bottom);",
"  const svg = make('svg', {viewBox: '0 0 490 244', role: 'img', 'aria-label': `${yLabel} against ${xLabel}`},",
"    make('text', {x: 276, y: 238, 'text-anchor': 'middle'}, xLabel), make('text', {x: 0, y: 10}, yLabel));",
"  for (const part of [0, 0.5, 1]) {",
"    const level = bottom + part * (top - bottom);",
"    svg.append(make('line', {x1: 66, x2: 476, y1: y(level), y2: y(level), stroke: 'var(--line)'}),",
"      make('text', {x: 60, y: y(level) + 4, 'text-anchor': 'end'}, time(level)),",
"      make('text', {x: x(part * right), y: 218, 'text-anchor': part < 1 ? 'middle' : 'end'}, time(part * right)));",
"  }",
"  for (const [dose, total] of points) svg.append(make('circle', {cx: x(dose), cy: y(total), r: 4.5,",
"    fill: dose ? 'var(--gain)' : 'var(--cpu)', opacity: 0.75}, make('title', {}, time(total))));",
"  return svg;",
"}",
"",
"function explain(row) {",
"  if (!speedup && !row.doses_us) return [make('p', {}, row.basis ? 'Its doses are in report.json.'",
"    : 'It was paused too seldom to estimate a slope.')];",
"  if (!speedup) return [make('p', {}, `Each dot is a run. Other pauses add scatter. p = ${fixed(row.p, 3)}.`),",
"    plot(data.runs.filter(run => run.kind === 'paused').map(run => [row.doses_us[run.id], run.wall_us]),",
"      'time paused here', 'run time')];",
"  const bounds = `Some thread was in it for ${percent(row.present_percent)} of the run, and nothing ` +",
"    `else ran for ${percent(row.alone_percent)}. `;",
"  const test = data.experiments[row.experiment];",
"  if (!test || test.basis !== 'tested') return [make('p', {}, bounds + (row.basis === 'bounded'",
"    ? 'That settles its gain without an experiment.' : 'It was not tested; use --focus to test it.'))];",
"  const runs = data.runs.filter(run => run.kind === 'baseline' ||",
"    (run.kind === 'dosed' && run.experiment === row.experiment));",
"  return [make('p', {}, bounds + (row.basis === 'tested' ? '' : `It was tested as part of ${test.name}. `) +",
"    `Grey dots are baseline runs; green ones had the virtual speed-up. p = ${fixed(test.p, 3)}.`),",
"    plot(runs.map(run => [run.bonus_us, run.wall_us - run.bonus_us]), 'dose: time taken off the clock', 'counted run time')];",
"}",
"",
"function showEvidence(row, line) {",
"  document.querySelector('.chosen')?.classList.remove('chosen');",
"  line.classList.add('chosen');",
"  const lines = row.lines.map(part => make('tr', {},",
"    make('td', {class: 'name', title: part.file || ''}, part.name), number(String(part.samples)),",
"    number(percent(row.samples ? 100 * part.samples / row.samples : null))));",
"  const pair = make('div', {class: 'pair'});",
"  if (causal) pair.append(make('div', {}, ...explain(row)));",
"  if (lines.length) pair.append(make('table', {}, heads('Hottest lines', '>Samples', '>Share'), ...lines));",
"  byId('evidence').replaceChildren(make('h3', {}, causal ? 'Evidence for ' : 'Inside ', make('code', {}, row.name)), pair);",
"}",
"",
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
"      style: `top:${21 * depth}px;left:${left}%;width:${width}%;background:${colour(name)}`}, name);",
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
"}",
"",
"function showTotals(id, title) {",
"  const rows = [...data[id]].sort((a, b) => b.running_share_percent - a.running_share_percent);",
"  byId(id).append(heads(title, '>CPU', '>All samples'), ...rows.slice(0, 12).map(row => make('tr', {},",
"    cell(row.name, 'name'), number(percent(row.running_share_percent)), number(percent(row.share_percent)))));",
"}",
"",
"function showTimeline() {",
"  const {run, wall_us, threads, thread_count, stretches, names} = data.timeline;",
"  const x = us => 230 + 860 * us / wall_us, end = 20 * threads.length + 14;",
"  const svg = make('svg', {viewBox: `0 0 1100 ${end + 4}`, role: 'img', 'aria-label': 'Timeline of threads'},",
"    make('text', {x: 230, y: end}, '0'), make('text', {x: 1090, y: end, 'text-anchor': 'end'}, time(wall_us)));",
"  threads.forEach((name, i) => svg.append(make('text', {x: 0, y: 20 * i + 13}, name.slice(0, 34))));",
"  for (const [thread, from, to, state, name] of stretches) {",
"    const height = {asleep: 8, blocked: 2}[state] || 16;",
"    svg.append(make('rect', {x: x(from), y: 20 * thread + 9 - height / 2, width: x(to) - x(from), height,",
"      fill: state === 'blocked' ? 'var(--cpu)' : colour(names[name])}, make('title', {}, `${names[name]}: ${state}`)));",
"  }",
"  byId('timeline').append(svg);",
"  byId('timeline-note').textContent = `Run ${run}, ${threads.length} of ${thread_count} threads. ` +",
"    (data.method === 'pause' ? 'Each bar is a pause.' : 'Thick: running. Thin: asleep. Line: blocked.') +",
"    ' Colours are functions, as in the flame graph.';",
"}",
"",
"function showQuality() {",
"  const q = data.quality;",
"  const rows = [['Method', `${data.method}, ${q.measured_runs} measured runs, seed ${data.settings.seed}`],",
"    ['Run time', q.run_time_us === null ? null : time(q.run_time_us)],",
"    ['Noise from run to run', q.noise_percent], ['Disturbance by sampling', q.disturbance_percent],",
"    ['Drift over the series', q.drift_percent],",
"    ['Samples', `${q.samples} taken, ${q.failed_samples} failed, ${q.skipped_samples} skipped`],",
"    ['Runs in which causext stalled', String(q.stalled_runs)],",
"    ['Machine', `${data.machine.system}, ${data.machine.cores} cores`]];",
"  for (const [name, value] of rows) if (value !== null) byId('quality').append(make('tr', {},",
"    make('th', {scope: 'row'}, name), cell(typeof value === 'number' ? percent(value) : value)));",
"}",
"",
"byId('warnings').append(...data.warnings.map(text => make('li', {}, text)));",
"byId('legend').textContent = data.legend + ' Choose a function for its details.';",
"if (data.function_count > data.functions.length)",
"  byId('omitted').textContent = `report.json has all ${data.function_count}.`;",
"byId('waiting').checked = !data.call_tree.some(node => node[3]);",
"byId('waiting').onchange = () => showFlame(-1);",
"showFunctions(false);",
"showFlame(-1);",
"showTotals('modules', 'Module');",
"showTotals('threads', 'Thread');",
"showTimeline();",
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
    static const Extent extent = {300, 6, 160, 32, 300, 0.002};
    page_write_lines(out, page_head);
    TEXT_PUT(out, "<p class='dim'>causext profile of <code>%h</code></p>\n<h1>",
             profile->ranks.ledger->settings.command);
    summary_write_marked(out, profile->finding, "%h", "<code>%h</code>");
    text_put(out, "</h1>\n<p>");
    summary_write_marked(out, summary_list(profile, 0), "%h", "<code>%h</code>");
    text_put(out, "</p>\n<script type='application/json' id='data'>\n");
    export_write_json(out, profile, tree, extent);
    text_put(out, "</script>\n");
    page_write_lines(out, page_body);
}

// >>compare Before against after, from the undisturbed runs alone.

enum { COMPARE_INCONCLUSIVE, COMPARE_UNCHANGED, COMPARE_FASTER, COMPARE_SLOWER };
static const char *const compare_words[] = {"inconclusive", "unchanged", "faster", "slower"};

#define COMPARE_LEAST_RUNS 3
#define COMPARE_TOLERANCE 0.02

static i32 compare_judge(Times before, Times after, Interval *change)
{
    *change = rank_unknown.gain;
    if (before.count < COMPARE_LEAST_RUNS || after.count < COMPARE_LEAST_RUNS)
        return COMPARE_INCONCLUSIVE;
    *change = stats_change(before.us, before.count, after.us, after.count);
    if (change->low >= -COMPARE_TOLERANCE && change->high <= COMPARE_TOLERANCE)
        return COMPARE_UNCHANGED;
    if (change->high < 0 && change->value < -COMPARE_TOLERANCE) return COMPARE_FASTER;
    if (change->low > 0 && change->value > COMPARE_TOLERANCE) return COMPARE_SLOWER;
    return COMPARE_INCONCLUSIVE;
}

// Why the two cannot be compared, or nothing.
static Span compare_refusal(const Profile *before, const Profile *after)
{
    Arena *arena = before->ranks.arena;
    const Machine *a = &before->ranks.ledger->machine, *b = &after->ranks.ledger->machine;
    if (before->method != after->method)
        return TEXT_MAKE(arena, "the two were profiled with different methods, %r and %r",
                         options_methods[before->method], options_methods[after->method]);
    if (base_equal(a->name, b->name) && base_equal(a->processor, b->processor) &&
        a->cores == b->cores)
        return (Span){0};
    return TEXT_MAKE(
        arena, "the two are from different machines: %s (%s, %d core%+) and %s (%s, %d core%+)",
        a->name, a->processor, a->cores, b->name, b->processor, b->cores);
}

// A routine's time per run on each side, summed over threads.
typedef struct {
    f64 time_us[2], margin_us[2];
    const Row *rows[2];
} Move;

// The two programs may have different file names, so an exe's name is left out of the match.
static Move *compare_match(const Profile *const *profiles, Names *names)
{
    Arena *arena = profiles[0]->ranks.arena;
    i32 most = profiles[0]->ranks.levels[LEVEL_ROUTINE].rows.count +
               profiles[1]->ranks.levels[LEVEL_ROUTINE].rows.count;
    Move *moves = BASE_NEW(arena, Move, most);
    for (i32 side = 0; side < 2; side++) {
        const Ranks *ranks = &profiles[side]->ranks;
        for (i32 i = 0; i < ranks->levels[LEVEL_ROUTINE].rows.count; i++) {
            const Row *row = &ranks->levels[LEVEL_ROUTINE].rows.items[i];
            Span rest = row->name;
            if (row->stack < 0) continue;
            b32 in_exe = base_path_ends(base_cut(&rest, '!'), ".exe");
            Move *move = &moves[base_intern(arena, names,
                                            in_exe ? column_short_name(row->name) : row->name)];
            move->time_us[side] += ranks->tallies[i].busy * ranks->typical_us;
            move->margin_us[side] += ranks->tallies[i].margin * ranks->typical_us;
            move->rows[side] = row;
        }
    }
    return moves;
}

static void compare_write_prediction(Writer *out, const Profile *before, Span name,
                                     const Move *move, Interval change)
{
    const Interval *gain = &move->rows[0]->effect.gain;
    Writer text = {.arena = before->ranks.scratch};
    TEXT_PUT(&text,
             "%r lost %0 %% of its time. For %0 %%, the predicted gain was %1 %% (%1 to %1).",
             profile_quote(text.arena, name, 200), 100 * (1 - move->time_us[1] / move->time_us[0]),
             100 * before->gains.fraction, 100 * gain->value, 100 * gain->low, 100 * gain->high);
    if (base_known(change.value))
        TEXT_PUT(&text, " The gain obtained is %1 %% (%1 to %1).", -100 * change.value,
                 -100 * change.high, -100 * change.low);
    text_byte(out, '\n');
    text_wrap(out, "", text_written(&text));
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

static void compare_write_moves(Writer *out, const Profile *const *profiles, Interval change)
{
    Arena *scratch = profiles[0]->ranks.scratch;
    Names names = {0};
    Move *moves = compare_match(profiles, &names);
    f64 *sizes = BASE_NEW(scratch, f64, names.list.count);
    for (i32 i = 0; i < names.list.count; i++) {
        f64 size_us = base_abs(moves[i].time_us[1] - moves[i].time_us[0]);
        f64 doubt_us = base_root(stats_dot(moves[i].margin_us, moves[i].margin_us, 2));
        if (size_us > doubt_us && size_us > COMPARE_TOLERANCE * profiles[0]->ranks.typical_us)
            sizes[i] = size_us;
    }
    i32 *order = base_order(scratch, sizes, names.list.count), shrunk = -1;
    text_put(out, sizes[order[0]] > 0
                      ? "\nTime per run that moved, summed over threads:\n  before ms   after ms  "
                        "change ms  function\n"
                      : "\nNo function's time moved by more than its sampling error.\n");
    for (i32 i = 0; i < BASE_MIN(names.list.count, 8) && sizes[order[i]] > 0; i++) {
        const Move *move = &moves[order[i]];
        text_cell(out, move->time_us[0] / 1000, 0, 11);
        text_cell(out, move->time_us[1] / 1000, 0, 11);
        text_cell(out, (move->time_us[1] - move->time_us[0]) / 1000, 0, 11);
        TEXT_PUT(out, "  %s\n", text_clip(scratch, names.list.items[order[i]], TEXT_COLUMNS - 35));
        // A spinner gets shorter with the run, so the largest predicted gain is the one meant.
        b32 shrank = move->time_us[1] < move->time_us[0] && profiles[0]->method == METHOD_SPEEDUP;
        if (shrank && (shrunk < 0 ||
                       move->rows[0]->effect.gain.value > moves[shrunk].rows[0]->effect.gain.value))
            shrunk = order[i];
    }
    i32 heir =
        shrunk < 0 ? -1 : compare_find_heir(profiles, moves, names.list.count, &moves[shrunk]);
    if (heir >= 0) {
        text_byte(out, '\n');
        text_wrap(
            out, "",
            TEXT_MAKE(
                scratch,
                "The time of %r moved to its caller %r, as it does when a function is inlined.",
                profile_quote(scratch, names.list.items[shrunk], 200),
                profile_quote(scratch, names.list.items[heir], 200)));
    } else if (shrunk >= 0)
        compare_write_prediction(out, profiles[0], names.list.items[shrunk], &moves[shrunk],
                                 change);
}

// The first word written is the outcome.
static i32 compare_write(Writer *out, const Profile *before, const Profile *after)
{
    Arena *scratch = before->ranks.scratch;
    const Profile *profiles[] = {before, after};
    Times times[] = {ledger_times(scratch, before->ranks.ledger, RUN_UNDISTURBED),
                     ledger_times(scratch, after->ranks.ledger, RUN_UNDISTURBED)};
    Interval change;
    i32 outcome = compare_judge(times[0], times[1], &change);
    Writer text = {.arena = scratch};
    TEXT_PUT(&text, "%r: ", compare_words[outcome]);
    b32 endless = before->whole->settings.duration_us || after->whole->settings.duration_us;
    if (endless) text_put(&text, "a profile with --duration has no run time to compare.");
    else if (base_known(change.value))
        TEXT_PUT(&text, "run time changed by %1 %% (95 %% interval: %1 to %1).", 100 * change.value,
                 100 * change.low, 100 * change.high);
    else TEXT_PUT(&text, "too few undisturbed runs; each side needs %d.", COMPARE_LEAST_RUNS);
    if (outcome == COMPARE_INCONCLUSIVE && !endless)
        text_put(&text, " Profile both again with --undisturbed 20, on a quiet machine.");
    text_wrap(out, "", text_written(&text));
    for (i32 side = 0; side < 2; side++) {
        const Ledger *ledger = profiles[side]->ranks.ledger;
        text.length = 0;
        if (times[side].count)
            TEXT_PUT(&text, "%3 s, the mean of ",
                     stats_mean(times[side].us, times[side].count) / 1e6);
        TEXT_PUT(&text, "%d undisturbed run%+ of %r", times[side].count, ledger->settings.command);
        if (ledger->ending != ENDING_COMPLETE) text_put(&text, " (an unfinished series)");
        if (profiles[side]->failed_runs)
            TEXT_PUT(&text, " (%d run%+ failed)", profiles[side]->failed_runs);
        text_wrap(out, side ? "after:  " : "before: ", text_written(&text));
    }
    if (before->method != METHOD_PAUSE) compare_write_moves(out, profiles, change);
    return outcome;
}

// >>image PE files: function ranges and symbol tables. Every byte of them is untrusted.

enum { IMAGE_MACHINE_X86 = 0x14c, IMAGE_MACHINE_X64 = 0x8664 };
enum { IMAGE_EXPORTS = 0, IMAGE_FUNCTIONS = 3, IMAGE_DEBUG = 6, IMAGE_MANAGED = 14 };
enum { IMAGE_SECTION_BYTES = 40, IMAGE_FUNCTION_BYTES = 12, IMAGE_SYMBOL_BYTES = 18 };

// A view of a file's bytes. `machine` is 0 if they are no PE file.
typedef struct {
    Span file, sections, directories, functions, symbols, strings;
    i64 machine, stamp, size;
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

static Span image_directory(const Image *image, i64 index)
{
    Span start = image_at(image, image_u32(image->directories, index * 8));
    return base_slice(start, 0, image_u32(image->directories, index * 8 + 4));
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
        b32 is_code = image_u32(section, 36) & 0x20000000 &&
                      (image_u16(entry, 14) == 0x20 || entry.bytes[16] == 2);
        Span name = image_u32(entry, 0) ? base_slice(entry, 0, 8)
                                        : base_slice(image->strings, image_u32(entry, 4), 1024);
        name = image_string(name);
        if (!is_code || !name.length || name.bytes[0] == '.') continue;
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

// >>unwind Registers and a copy of the stack to callers, by the x64 unwind tables.

enum { UNWIND_RSP = 4 };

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

static u64 unwind_signed(Span code, i64 offset, i32 size)
{
    u64 sign = 1ULL << (8 * size - 1);
    return (base_read(code, offset, size) ^ sign) - sign;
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
        after.registers[UNWIND_RSP] += unwind_signed(code, 3, size);
        at = 3 + size;
    } else if (frame_register && (start & 0xffff) == (0x8d48 | frame_register >> 3) &&
               (mode & 0x3f) == (0x20 | (frame_register & 7)) &&
               (mode >> 6 == 1 || mode >> 6 == 2)) {
        i32 size = mode >> 6 == 1 ? 1 : 4; // lea rsp, [frame register + constant]
        at = 3 + ((frame_register & 7) == 4);
        after.registers[UNWIND_RSP] =
            after.registers[frame_register] + unwind_signed(code, at, size);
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
        i64 target = address + at + 1 + size + (i64)unwind_signed(code, at + 1, size);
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
    SymPdb = 3,
    SymTagFunction = 5,
    SymTagPublicSymbol = 10,
    ThreadBasicInformation = 0,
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
IMPORT void *CreateWaitableTimerExW(void *security, const u16 *name, u32 flags, u32 access);
IMPORT b32 DeleteFileW(const u16 *path);
IMPORT void DeleteProcThreadAttributeList(void *list);
IMPORT b32 DuplicateHandle(void *from_process, void *handle, void *to_process, void **copy, u32 access, b32 inherit, u32 options);
IMPORT void ExitProcess(u32 code);
IMPORT b32 FlushFileBuffers(void *file);
IMPORT u32 FormatMessageW(u32 flags, const void *source, u32 id, u32 language, u16 *text, u32 capacity, void *arguments);
IMPORT u32 GetActiveProcessorCount(u16 group);
IMPORT u16 *GetCommandLineW(void);
IMPORT b32 GetComputerNameW(u16 *name, u32 *length);
IMPORT b32 GetConsoleMode(void *console, u32 *mode);
IMPORT void *GetCurrentProcess(void);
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
IMPORT void *GetStdHandle(u32 which);
IMPORT u32 GetSystemWindowsDirectoryW(u16 *path, u32 capacity);
IMPORT b32 GetThreadContext(void *thread, CONTEXT *context);
IMPORT b32 InitializeProcThreadAttributeList(void *list, u32 count, u32 flags, u64 *size);
IMPORT b32 IsWow64Process(void *process, b32 *is_32_bit);
IMPORT u32 K32GetMappedFileNameW(void *process, u64 address, u16 *name, u32 capacity);
IMPORT void *LoadLibraryExW(const u16 *path, void *reserved, u32 flags);
IMPORT void *LocalFree(void *memory);
IMPORT void *MapViewOfFile(void *mapping, u32 access, u32 offset_high, u32 offset_low, u64 size);
IMPORT b32 MoveFileExW(const u16 *from, const u16 *to, u32 flags);
IMPORT i32 MultiByteToWideChar(u32 code_page, u32 flags, const u8 *text, i32 length, u16 *wide, i32 capacity);
IMPORT void *OpenProcess(u32 access, b32 inherit, u32 id);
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
IMPORT u64 VirtualQueryEx(void *process, u64 address, MEMORY_BASIC_INFORMATION *answer, u64 size);
IMPORT u32 WaitForMultipleObjects(u32 count, void *const *handles, b32 all, u32 milliseconds);
IMPORT u32 WaitForSingleObject(void *handle, u32 milliseconds);
IMPORT i32 WideCharToMultiByte(u32 code_page, u32 flags, const u16 *wide, i32 length, u8 *text, i32 capacity, const char *fallback, b32 *used_fallback);
IMPORT b32 WriteConsoleW(void *console, const void *text, u32 length, u32 *written, void *reserved);
IMPORT b32 WriteFile(void *file, const void *bytes, u32 size, u32 *written, void *overlapped);

// Found with GetProcAddress.
typedef i32 GetThreadDescriptionProc(void *thread, u16 **name);
typedef b32 IsWow64Process2Proc(void *process, u16 *own_machine, u16 *native_machine);
typedef b32 SetProcessInformationProc(void *process, i32 what, void *value, u32 size);
typedef i32 NtGetNextThreadProc(void *process, void *after, u32 access, u32 attributes, u32 flags, void **next);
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

static struct {
    Arena text; // for conversions and messages; never holds anything for long
    i64 ticks_per_second;
    void *timer, *interrupt;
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
    for (;;) {
        i64 due = -10 * BASE_MIN(until_us - os_now_us(), LIMIT_TIME_US);
        b32 timed = due < 0 && SetWaitableTimer(os.timer, &due, 0, 0, 0, 0);
        u32 result = WaitForMultipleObjects(!timed   ? 2
                                            : second ? 4
                                                     : 3,
                                            handles, 0, timed ? INFINITE : 0);
        if (result == WAIT_OBJECT_0 || (second && result == WAIT_OBJECT_0 + 1)) return (i32)result;
        if (result != WAIT_OBJECT_0 + 2) return -1;
    }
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
    Span name;
    b32 listed, is_console_host;
    Mapping *mappings;
    i32 mapping_count;
} Process;

// Invariant: `suspended` is set exactly while one successful SuspendThread of ours awaits its
// ResumeThread. Windows counts suspensions, so a second one would leave the thread frozen.
typedef struct {
    void *handle;
    Process *process;
    b32 suspended, read_while_suspended;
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
    i64 start_us;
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
    b32 has_cycles, has_states; // Wine has neither
    // Windows promises a context only for a suspended thread. Wine gives one for any thread, and
    // there suspending costs the program more than twice as much.
    b32 snapshots;
} target_calls;

static void target_find_calls(void)
{
    SYSTEM_THREADS answer;
    u64 cycles = 0;
    target_calls.next_thread = (NtGetNextThreadProc *)os_procedure("ntdll.dll", "NtGetNextThread");
    target_calls.query_thread =
        (NtQueryInformationThreadProc *)os_procedure("ntdll.dll", "NtQueryInformationThread");
    target_calls.describe_thread =
        (GetThreadDescriptionProc *)os_procedure("kernelbase.dll", "GetThreadDescription");
    target_calls.snapshots = os_is_wine();
    target_calls.has_cycles = QueryThreadCycleTime(GetCurrentThread(), &cycles);
    target_calls.has_states = !target_calls.query_thread(
        GetCurrentThread(), ThreadSystemThreadInformation, &answer, sizeof(answer), 0);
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
        if (CreateProcessW(path, line, 0, 0, 1, EXTENDED_STARTUPINFO_PRESENT, 0, 0,
                           &startup->StartupInfo, &created))
            break;
        if (tries == 2 || GetLastError() != ERROR_INTERNAL_ERROR) return 0;
    }
    DeleteProcThreadAttributeList(startup->lpAttributeList);
    CloseHandle(created.hThread);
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
    void *setter = OpenProcess(PROCESS_SET_INFORMATION, 0, process->id);
    if (!setter) return;
    os_unthrottle(setter, PROCESS_POWER_THROTTLING_EXECUTION_SPEED);
    CloseHandle(setter);
}

static void target_close_process(Target *target, Process *process)
{
    u64 cycles = 0;
    if (!process->handle) return;
    if (QueryProcessCycleTime(process->handle, &cycles)) target->cycles += cycles;
    CloseHandle(process->handle);
    process->handle = 0;
}

// Completion ports can lose messages, so the job's own list is polled.
static void target_list_processes(Target *target)
{
    static struct {
        JOBOBJECT_BASIC_PROCESS_ID_LIST head;
        u64 more[TARGET_MOST_PROCESSES / 2 - 1];
    } list;
    list.head.NumberOfAssignedProcesses = 0;
    b32 listed =
        QueryInformationJobObject(target->job, JobObjectBasicProcessIdList, &list, sizeof(list), 0);
    if (list.head.NumberOfAssignedProcesses > TARGET_MOST_PROCESSES / 2)
        target->error = TEXT_MAKE(target->run_arena,
                                  "the command has more than the limit of %d processes at once",
                                  TARGET_MOST_PROCESSES / 2);
    if (!listed || target->error.length) return;
    for (i32 i = 0; i < target->process_count; i++) target->processes[i]->listed = 0;
    for (u32 k = 0; k < list.head.NumberOfProcessIdsInList; k++) {
        u32 id = (u32)(k ? list.more[k - 1] : list.head.ProcessIdList[0]);
        i32 at = 0;
        while (at < target->process_count && target->processes[at]->id != id) at++;
        if (at == target->process_count)
            target->processes[target->process_count++] = BASE_NEW(target->arena, Process, 1);
        target->processes[at]->id = id;
        target->processes[at]->listed = 1;
        if (!target->processes[at]->name.length) target_open_process(target, target->processes[at]);
    }
    i32 kept = 0;
    for (i32 i = 0; i < target->process_count; i++) {
        if (target->processes[i]->listed) target->processes[kept++] = target->processes[i];
        else target_close_process(target, target->processes[i]);
    }
    target->process_count = kept;
}

static void target_add_thread(Target *target, Process *process, void *handle)
{
    if (target->thread_count == LIMIT_LIVE_THREADS) {
        target->error = TEXT_MAKE(target->run_arena,
                                  "the command has more than the limit of %d threads at once",
                                  LIMIT_LIVE_THREADS);
        CloseHandle(handle);
        return;
    }
    i32 at = target->thread_count++;
    target->threads[at] = (TargetThread){.handle = handle, .process = process};
    target->actors[at] = (Actor){.sample.thread = target->run->threads.count, .free_us = -1};
    *BASE_PUSH(target->run_arena, target->run->threads) = (Thread){.process = process->name};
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

// Only asks: the thread has stopped once GetThreadContext returns. One that the program itself has
// suspended is let go at once, since the program may count on what its ResumeThread returns.
static b32 target_suspend(TargetThread *thread)
{
    BASE_ASSERT(!thread->suspended);
    thread->read_while_suspended = 0;
    thread->kernel = target_ask_kernel(thread); // from now on it would be "waiting"
    u32 earlier = SuspendThread(thread->handle);
    thread->suspended = earlier == 0;
    if (earlier && earlier != (u32)-1) ResumeThread(thread->handle);
    return thread->suspended;
}

static void target_resume(TargetThread *thread)
{
    if (thread->suspended) ResumeThread(thread->handle); // fails only if the thread has ended
    thread->suspended = 0;
}

// Reading a thread waits for that thread, which may itself be waiting for one that we hold: a new
// thread for its creator, say. A watchdog breaks such a deadlock by ending every hold. It touches
// the target only while `reading` is set, and so only while the main thread is inside that call.
static struct {
    void *lock; // an SRW lock
    Target *reading;
    i64 since_us;
} target_watch;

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
        if (stuck_rounds > 300) {
            os_complain(
                base_span("Windows did not answer about one of the command's threads for 30 s. "
                          "Finished runs are in the partial ledger, which --report reads"));
            os_exit(EXIT_FAILED);
        }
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
    thread->read_while_suspended = thread->suspended;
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
    for (i32 i = 0; i < target->thread_count; i++) target_resume(&target->threads[i]);
    for (i32 i = 0; i < target->thread_count; i++) target_close_thread(target, i);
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

typedef struct {
    Image image; // mapped only while a run needs it, so that --prepare can rebuild the file
    b32 mapped;
    u64 identity;
    i64 stamp, size;
    ImageSymbols table;
    b32 listed; // `table` is filled
    b32 loaded; // the PDB has been sought
    b32 open;   // DbgHelp has it now
    Span pdb_folders;
} ModuleFile;

typedef struct {
    Span name;
    i32 previous; // at the same address, or -1
    u32 size;
} Public;

typedef struct {
    Ledger *ledger;
    Arena *arena;
    BASE_LIST(ModuleFile) files; // one for each of the ledger's modules
    Map addresses, stacks;
    BASE_LIST(Public) publics;
    Map publics_at;    // by module and offset: the last of `publics` there
    i32 listing;       // the module whose names DbgHelp is giving
    i32 first_unnamed; // every address before this one has its sources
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

static const Image *symbol_image(Symbols *symbols, i64 module)
{
    ModuleFile *file = &symbols->files.items[module];
    Span path = symbols->ledger->modules.items[module].path;
    if (!file->mapped && path.length) file->image = image_parse(os_map_path(path));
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

// The module for a mapped file, or with no name the one that stands for all generated code. A file
// that was rebuilt between runs is a new module under the old name; another file of the same name
// gets a number.
static i32 symbol_module(Symbols *symbols, Arena *scratch, Span device_path)
{
    Ledger *ledger = symbols->ledger;
    u64 identity = base_hash(device_path);
    for (i32 id = symbols->files.count - 1; id >= 0; id--) {
        if (symbols->files.items[id].identity != identity) continue;
        const Image *image = symbol_image(symbols, id);
        if (image->stamp == symbols->files.items[id].stamp &&
            image->size == symbols->files.items[id].size)
            return id;
        break;
    }
    Module module = {.name = base_span("[generated]"), .symbols = SYMBOLS_JIT};
    if (device_path.length) {
        module =
            (Module){.path = base_clone(ledger->arena, symbol_mapped_path(scratch, device_path))};
        module.name = base_file_name(module.path);
    }
    for (i32 id = 0; id < ledger->modules.count; id++) {
        const Module *other = &ledger->modules.items[id];
        if (base_path_equal(other->path, module.path)) module.name = other->name;
        else if (base_path_equal(other->name, module.name))
            module.name = TEXT_MAKE(ledger->arena, "%r#%d", module.name, ledger->modules.count);
    }
    i32 id = ledger->modules.count;
    *BASE_PUSH(ledger->arena, ledger->modules) = module;
    ModuleFile *file = BASE_PUSH(symbols->arena, symbols->files);
    file->identity = identity;
    file->stamp = symbol_image(symbols, id)->stamp;
    file->size = file->image.size;
    ledger->modules.items[id].system = symbol_is_system(symbols, module.path, &file->image);
    return id;
}

static i32 symbol_address(Symbols *symbols, i32 module, i64 offset)
{
    Ledger *ledger = symbols->ledger;
    i32 id = base_lookup(symbols->arena, &symbols->addresses, (u64)module << 40 ^ (u64)offset,
                         ledger->addresses.count);
    if (id == ledger->addresses.count)
        *BASE_PUSH(ledger->arena, ledger->addresses) =
            (Address){.module = module, .offset = offset};
    return id;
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
static void *symbol_session(i64 module) { return (void *)(0x7f000000 + 4 * module); }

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
    void *session = symbol_session(id);
    IMAGEHLP_MODULEW64 *info = BASE_NEW(scratch, IMAGEHLP_MODULEW64, 1);
    info->SizeOfStruct = sizeof(*info) - 8; // older copies refuse the two newest fields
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
    return file->open;
}

// DbgHelp keeps a PDB open, which would keep --prepare from linking again.
static void symbol_close_all(Symbols *symbols)
{
    for (i32 id = 0; id < symbols->files.count; id++) {
        if (symbols->files.items[id].open) symbols->calls.cleanup(symbol_session(id));
        symbols->files.items[id].open = 0;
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
        (Public){symbol_name(symbols->arena, info), previous, size};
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

static void symbol_load(Symbols *symbols, Arena *scratch, i32 id)
{
    Module *module = &symbols->ledger->modules.items[id];
    ModuleFile *file = &symbols->files.items[id];
    Span record = image_pdb_record(symbol_image(symbols, id)), path = {0};
    file->loaded = 1;
    symbol_from_table(symbols, &(Address){.module = id});
    if (file->table.has_coff) module->symbols = SYMBOLS_COFF;
    if (!image_string(base_skip(record, 24)).length) return;
    i32 found = symbol_find_pdb(symbols, scratch, module->path, record, &path);
    // With no file at hand, DbgHelp may still find one in a symbol store.
    file->pdb_folders =
        found == SYMBOLS_PDB ? base_clone(symbols->arena, base_folder(path)) : symbols->search_path;
    module->pdb = base_clone(symbols->ledger->arena, path);
    module->symbols = found != SYMBOLS_UNREADABLE && symbol_open(symbols, scratch, id) ? SYMBOLS_PDB
                      : found == SYMBOLS_PDB ? SYMBOLS_UNREADABLE
                                             : found;
    symbols->listing = id;
    if (file->open && !module->system)
        symbols->calls.list(symbol_session(id), SYMBOL_BASE, os_wide(scratch, base_span("*")),
                            symbol_note_public, symbols);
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

// Code inlined from a compiler's own headers stays with its caller, as a Windows DLL's does.
static b32 symbol_is_toolchain(Span file)
{
    static const char *const marks[] = {"/VC/Tools/MSVC/", "/Windows Kits/", "/include/c++/",
                                        "/lib/clang/",     "/lib/gcc/",      "/rustc/"};
    for (i32 i = 0; i < BASE_COUNT(marks); i++)
        if (base_path_find(file, marks[i]) >= 0) return 1;
    return 0;
}

// Fills `sources`, outermost first, and returns how many: 0 if the PDB does not cover the address.
static i32 symbol_from_pdb(Symbols *symbols, Address *address, Source *sources)
{
    const Image *image = symbol_image(symbols, address->module);
    void *session = symbol_session(address->module);
    IMAGEHLP_LINEW64 line = {.SizeOfStruct = sizeof(line)};
    u64 at = SYMBOL_BASE + (u64)address->offset, displacement = 0;
    u32 column = 0, context = 0, frame = 0;
    Span code = image_at(image, address->offset);
    if (base_read(code, 0, 1) == 0xe9 && base_read(code, 5, 1) == 0xe9 &&
        !image_find_range(image, address->offset).unwind)
        at += 5 + unwind_signed(code, 1, 4); // in the jump table of an incremental link
    SYMBOL_INFOW *info = symbol_buffer(symbols);
    if (!symbols->calls.function(session, at, &displacement, info) || info->Flags & SYMFLAG_EXPORT)
        return 0;
    i64 start = (i64)(info->Address - SYMBOL_BASE), offset = (i64)(at - SYMBOL_BASE);
    b32 within = info->Tag == SymTagFunction && offset >= start && offset - start < info->Size;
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
    i32 count = 1;
    for (u32 depth = BASE_MIN(inlined, LIMIT_INLINE_DEPTH); depth-- > 0;) {
        if (!symbols->calls.inlined_function(session, at, context + depth, &displacement,
                                             symbol_buffer(symbols)))
            break;
        sources[count] = symbol_source(
            symbols, &line,
            symbols->calls.inlined_line(session, at, context + depth, 0, &column, &line));
        count += sources[count].function.length && !symbol_is_toolchain(sources[count].file);
    }
    return count;
}

static void symbol_name_address(Symbols *symbols, Address *address)
{
    Ledger *ledger = symbols->ledger;
    Source sources[LIMIT_INLINE_DEPTH + 1];
    if (address->source_count) return;
    os.reading = ledger->modules.items[address->module].path;

    const Image *image = symbol_image(symbols, address->module);
    CodeRange range = image_find_function(image, address->offset);
    if (!image->functions.length)
        range = (CodeRange){address->offset / 4096 * 4096, address->offset / 4096 * 4096 + 4096, 0};
    address->start = range.start;
    address->end = range.end;
    i32 count =
        symbols->files.items[address->module].open ? symbol_from_pdb(symbols, address, sources) : 0;
    os.reading = (Span){0};
    if (!count) {
        const ImageSymbol *symbol = symbol_from_table(symbols, address);
        sources[count++] = (Source){.function = symbol ? symbol->name : (Span){0}};
        if (symbol) address->start = symbol->address;
    }
    address->first_source = ledger->sources.count;
    address->source_count = count;
    for (i32 i = 0; i < count; i++) *BASE_PUSH(ledger->arena, ledger->sources) = sources[i];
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
        if (symbols->files.items[address->module].loaded) symbol_name_address(symbols, address);
        unbroken &= address->source_count > 0;
        if (unbroken) symbols->first_unnamed = id + 1;
    }
}

static void symbol_unmap(Symbols *symbols)
{
    for (ModuleFile *file = symbols->files.items;
         file < symbols->files.items + symbols->files.count; file++) {
        os_unmap(file->image.file);
        file->image = (Image){0};
        file->mapped = 0;
    }
}

// >>sample A stopped thread to a call stack and a state.

#define SAMPLE_STACK_BYTES (128 << 10)

typedef struct {
    Target *target;
    Symbols *symbols;
    Arena *scratch;
    b32 full_stacks;
    i64 longest_timeout_us; // a wait whose timeout is longer cannot end by it within a run
    i64 now_us;
    CONTEXT context;
    Unwinder unwinder;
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
// thread's environment block gives. On a stack that it does not describe, the page must do.
static void sample_copy_stack(Sampler *sampler, TargetThread *thread)
{
    void *process = thread->process->handle;
    u64 rsp = sampler->context.Rsp, copied = 0;
    THREAD_BASIC_INFORMATION basics;
    if (rsp < thread->tib.StackLimit || rsp >= thread->tib.StackBase)
        if (!target_calls.query_thread(thread->handle, ThreadBasicInformation, &basics,
                                       sizeof(basics), 0))
            ReadProcessMemory(process, basics.TebBaseAddress, &thread->tib, sizeof(thread->tib), 0);
    u64 end = rsp >= thread->tib.StackLimit && rsp < thread->tib.StackBase ? thread->tib.StackBase
                                                                           : (rsp | 4095) + 1;
    if (ReadProcessMemory(process, rsp, sampler->stack, BASE_MIN(end - rsp, SAMPLE_STACK_BYTES),
                          &copied))
        sampler->unwinder.stack = (Span){sampler->stack, (i64)copied};
}

// Walks the copied stack. `system_bytes` becomes the size of the frames above the program's first.
static i32 sample_unwind(Sampler *sampler, Process *process, Mapping mapping, i64 *system_bytes)
{
    Symbols *symbols = sampler->symbols;
    Unwinder *unwinder = &sampler->unwinder;
    i32 addresses[LIMIT_FRAMES], depth = 0, stack = -1;
    b32 ended = 0;
    for (b32 in_system = 1; depth < LIMIT_FRAMES && !ended;) {
        i64 offset = (i64)(unwinder->rip - mapping.base) - (depth > 0);
        addresses[depth++] = symbol_address(symbols, mapping.module, offset);
        if (in_system)
            *system_bytes = (i64)(unwinder->registers[UNWIND_RSP] - unwinder->stack_start);
        in_system &= symbols->ledger->modules.items[mapping.module].system != 0;
        const Image *image = symbol_image(symbols, mapping.module);
        const Mapping *caller = 0;
        if ((in_system || sampler->full_stacks) && image->machine &&
            unwind_step(unwinder, image, offset, depth == 1))
            caller = sample_find_mapping(sampler, process, unwinder->rip - 1);
        if (caller) mapping = *caller;
        ended = !caller;
    }
    if (!ended || (unwinder->failed && unwinder->stack.length == SAMPLE_STACK_BYTES))
        stack = symbol_cut_stack(symbols);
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
    const Mapping *found = sample_find_mapping(sampler, thread->process, sampler->context.Rip);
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
    if (!held &&
        !slice_needs_reading(actor->sample.state, thread->kernel, target_has_run(thread))) {
        slice_observe(actor, actor->sample.stack, actor->sample.state, actor->timeout_us,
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
        state = slice_classify(call, thread->kernel, unchanged);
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
    if (read && needs_stack && !parked) sample_copy_stack(sampler, thread);
    if (!held) target_resume(thread);
    if (!read) return 0;

    i64 system_bytes = 0, timeout_us = 0;
    i32 stack = parked ? actor->sample.stack
                       : sample_unwind(sampler, thread->process, mapping, &system_bytes);
    if (state != STATE_RUNNING)
        timeout_us = unwind_find_timeout(sampler->unwinder.stack, system_bytes);
    if (state == STATE_BLOCKED && timeout_us && timeout_us <= sampler->longest_timeout_us)
        state = STATE_TIMED;
    slice_observe(actor, stack, parked ? actor->sample.state : state, timeout_us, sampler->now_us);
    return 1;
}

// >>run One run of the command, under a plan.

#define RUN_STALL_US 100000
#define RUN_MOST_BLOCKED 8
#define RUN_MOST_NEW 32
#define RUN_NAME_US 20000

enum {
    OUTCOME_RUNNING,
    OUTCOME_ENDED,
    OUTCOME_DURATION,
    OUTCOME_TIMEOUT,
    OUTCOME_INTERRUPTED,
    OUTCOME_ERROR
};

typedef struct {
    Sampler sampler;
    Target target;
    Slicer slicer;
    const Plan *plan;
    const Settings *settings;
    Run *run;
    Random random;
    b32 sampling_for_a_time;
    i64 limit_us;     // of --duration if so, or else of --timeout
    i64 last_look_us; // on the counted clock
    b32 stirred;      // during this look, a thread was found to have stopped or exited
    i32 outcome;
    Map dosed_stacks; // 1 for a stack inside the experiment, 0 for one outside
    Writer name;
} Runner;

// Returns whether the run goes on.
static b32 run_wait_until(Runner *runner, i64 time_us)
{
    Target *target = &runner->target;
    if (runner->outcome) return 0;
    i32 wake = os_wait(target->root, 0, target->start_us + BASE_MIN(time_us, runner->limit_us));
    if (os.interrupted) runner->outcome = OUTCOME_INTERRUPTED;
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
    i64 late_us = target_now_us(&runner->target) - due_us;
    if (late_us < RUN_STALL_US) return;
    runner->run->stalls++;
    runner->run->skipped_samples += late_us / BASE_MAX(period_us, 1000);
    runner->last_look_us += late_us;
}

static void run_read_thread(Runner *runner, i32 index)
{
    TargetThread *thread = &runner->target.threads[index];
    Actor *actor = &runner->target.actors[index];
    i64 mark = runner->sampler.scratch->used;
    i32 before = actor->sample.state;
    if (!sample_read(&runner->sampler, thread, actor)) {
        target_resume(thread);
        thread->gone = !thread->process->handle || target_has_ended(thread->handle);
        runner->run->failed_samples += !thread->gone;
        actor->sample.state = STATE_GONE; // it is nowhere, not still where it last was
        actor->read_us = runner->sampler.now_us;
    }
    // A thread may name itself at any time, and its name may go with it.
    if (runner->run->full_stacks && runner->sampler.now_us - thread->named_us >= RUN_NAME_US) {
        thread->named_us = runner->sampler.now_us;
        target_ask_name(&runner->target, index);
    }
    runner->stirred |= thread->gone || (ledger_is_active(before) && actor->sample.state != before);
    runner->sampler.scratch->used = mark;
}

// Reads every thread that may be active, and some of the blocked ones. One that we hold is read
// once, and a new one waits for a counted slice, since its creator may be among the held.
static void run_look(Runner *runner, i32 most_blocked)
{
    Target *target = &runner->target;
    i32 before = target->thread_count, fresh = 0, chosen[RUN_MOST_BLOCKED];
    i64 now_us = runner->sampler.now_us = target_now_us(target);
    b32 any_running = 0;
    target_discover(target);
    runner->stirred = 0;
    for (i32 i = 0; i < target->thread_count; i++) {
        Actor *actor = &target->actors[i];
        b32 due =
            actor->sample.state == STATE_GONE
                ? !runner->slicer.bonus && fresh++ < RUN_MOST_NEW
                : ledger_is_active(actor->sample.state) || target_has_run(&target->threads[i]);
        if (i >= before) actor->read_us = runner->slicer.start_us;
        if (target->threads[i].suspended && target->threads[i].read_while_suspended)
            actor->read_us = now_us;
        else if (due) run_read_thread(runner, i);
        any_running |= actor->sample.state == STATE_RUNNING;
    }
    b32 stirred = runner->stirred || !any_running;
    i32 count = slice_choose_blocked(target->actors, target->thread_count, now_us, stirred, chosen,
                                     stirred ? RUN_MOST_BLOCKED : most_blocked);
    for (i32 i = 0; i < count; i++) run_read_thread(runner, chosen[i]);
    runner->run->look_us += target_now_us(target) - now_us;
    // A look at many threads on few cores is slow by itself, so it gets more grace.
    run_note_lateness(runner, now_us + 3 * RUN_STALL_US,
                      BASE_MAX(runner->run->slice_us, PLAN_SAMPLING_GAP_US));
}

// Adds the threads' current samples to the run as one look.
static void run_record(Runner *runner, b32 off_the_clock)
{
    Target *target = &runner->target;
    Run *run = runner->run;
    const Ledger *ledger = runner->plan->ledger;
    i64 at_us = BASE_MAX(off_the_clock ? 0 : runner->sampler.now_us - runner->slicer.bonus_us,
                         runner->last_look_us);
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
    runner->last_look_us = settings->warmup_us;
    i64 due_us =
        settings->warmup_us + base_between(&runner->random, settings->gap_min_us,
                                           gaps.high_us * 2 / 3 + settings->gap_min_us / 3);
    for (i64 round = 0;
         (!settings->samples || round < settings->samples) && run_wait_until(runner, due_us);
         round++) {
        run_note_lateness(runner, BASE_MAX(due_us, runner->sampler.now_us), gaps.high_us);
        run_look(runner, 2);
        run_record(runner, 0);
        target_drop_gone(&runner->target);
        i64 now_us = target_now_us(&runner->target);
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
    Target *target = &runner->target;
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
    Target *target = &runner->target;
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
        run_record(runner, 0);
        target_drop_gone(target);
        i64 before_us = target_now_us(target);
        i64 progress_us =
            run_pause_one(runner, base_between(&runner->random, lengths.low_us, lengths.high_us));
        if (progress_us < 0) continue;
        stood_us += target_now_us(target) - before_us - progress_us;
        done++;
    }
}

// Whether the stack is inside the run's experiment: 1, 0, or -1 while it lacks names.
static i32 run_is_dosed(Runner *runner, i32 stack)
{
    const Ledger *ledger = runner->plan->ledger;
    Map *known = &runner->dosed_stacks;
    if (runner->run->experiment < 0) return 0;
    if (known->count && base_probe(known, (u64)stack)->used)
        return base_probe(known, (u64)stack)->value;
    for (i32 frame = stack; frame >= 0; frame = ledger->stacks.items[frame].parent)
        if (!ledger_address(ledger, frame)->source_count) return -1;
    Span routine = column_name(&runner->name, ledger, stack, LEVEL_ROUTINE);
    return base_lookup(runner->target.arena, known, (u64)stack,
                       column_in_experiment(ledger,
                                            &ledger->experiments.items[runner->run->experiment],
                                            stack, routine));
}

// Suspends and resumes threads as the slicer has decided. Returns whether any is held.
static b32 run_apply_holds(Runner *runner)
{
    Target *target = &runner->target;
    i64 holding = 0, running = 0, stopped = 0, stopped_at_us = 0;
    for (i32 blocked = 0; blocked < 2; blocked++) { // timing matters most for running threads
        for (i32 i = 0; i < target->thread_count; i++) {
            TargetThread *thread = &target->threads[i];
            Actor *actor = &target->actors[i];
            if ((actor->sample.state != STATE_RUNNING) != blocked) continue;
            if (!actor->hold && thread->suspended) {
                actor->free_us = target_now_us(target);
                target_resume(thread);
            } else if (actor->hold && !thread->suspended && target_suspend(thread) && !blocked) {
                stopped++;
                stopped_at_us += target_now_us(target);
            }
            // Suspending stops a waiting thread's timer, and reading it puts its deadline back.
            if (blocked && thread->suspended && !thread->read_while_suspended &&
                !target_calls.snapshots)
                run_read_thread(runner, i);
            holding += thread->suspended;
            running += !blocked;
        }
    }
    runner->run->full_holds += stopped && running >= runner->slicer.cores;
    // The clock stops when the running threads do.
    if (runner->slicer.bonus && stopped && !runner->slicer.continues)
        slice_begin_late(&runner->slicer, target->actors, target->thread_count,
                         stopped_at_us / stopped);
    return holding > 0;
}

// Waits out a slice, letting go on the way of each thread whose debt is paid.
static b32 run_wait_slice(Runner *runner, i64 end_us)
{
    Target *target = &runner->target;
    for (;;) {
        i64 next_us = end_us;
        for (i32 i = 0; i < target->thread_count && !runner->slicer.bonus; i++)
            if (target->actors[i].release_us)
                next_us = BASE_MIN(next_us, target->actors[i].release_us);
        if (!run_wait_until(runner, next_us)) return 0;
        i64 now_us = target_now_us(target);
        if (next_us == end_us || now_us >= end_us) return 1;
        for (Actor *actor = target->actors; actor < target->actors + target->thread_count;
             actor++) {
            if (!actor->release_us || actor->release_us > BASE_MAX(now_us, next_us)) continue;
            actor->owed_us -= now_us - actor->release_us; // timers are late, so it has overpaid
            slice_release(actor, now_us);
        }
        run_apply_holds(runner);
    }
}

// An address seen for the first time had no name during the look, and counted as outside the
// experiment. Names come once nobody is held, and a thread that was inside after all earns then.
static void run_name_late(Runner *runner)
{
    Target *target = &runner->target;
    symbol_name_new(runner->sampler.symbols, runner->sampler.scratch, 0);
    f64 core_share = slice_core_share(&runner->slicer, target->actors, target->thread_count);
    for (Actor *actor = target->actors; actor < target->actors + target->thread_count; actor++) {
        if (actor->unnamed_us && run_is_dosed(runner, actor->unnamed_stack) > 0)
            slice_earn(&runner->slicer, actor, (f64)actor->unnamed_us * core_share);
        actor->unnamed_us = 0;
    }
}

// Survey, baseline, dosed and check runs all look alike; only the last two ever hold a thread.
static void run_slices(Runner *runner)
{
    Target *target = &runner->target;
    Slicer *slicer = &runner->slicer;
    Run *run = runner->run;
    runner->last_look_us = slicer->start_us = runner->settings->warmup_us;
    i64 end_us = BASE_MAX(slicer->start_us, target_now_us(target)) +
                 base_between(&runner->random, 0, run->slice_us);
    while (run_wait_slice(runner, end_us)) {
        run_note_lateness(runner, end_us, run->slice_us);
        run_look(runner, RUN_MOST_BLOCKED / 2);
        i64 now_us = target_now_us(target);
        for (i32 i = 0; i < target->thread_count; i++) {
            Actor *actor = &target->actors[i];
            i64 free_us = now_us - BASE_MAX(actor->free_us, slicer->start_us);
            actor->ran_us = target->threads[i].suspended ? 0 : BASE_MIN(free_us, RUN_STALL_US);
            i32 dosed = ledger_is_active(actor->sample.state)
                            ? run_is_dosed(runner, actor->sample.stack)
                            : 0;
            actor->inside = dosed > 0;
            if (dosed < 0 && actor->ran_us) {
                actor->unnamed_stack = actor->sample.stack;
                actor->unnamed_us += actor->ran_us;
            }
            if (target->threads[i].gone) slice_retire(slicer, actor);
        }
        b32 was_bonus = slicer->bonus;
        i64 length_us = base_between(&runner->random, run->slice_us * 2 / 3, run->slice_us * 4 / 3);
        slice_settle(slicer, target->actors, target->thread_count, now_us);
        length_us = slice_decide(slicer, target->actors, target->thread_count, now_us, length_us);
        b32 holding = run_apply_holds(runner);
        end_us = slicer->start_us + length_us;
        if (!was_bonus || runner->stirred) run_record(runner, was_bonus);
        target_drop_gone(target);
        if (!holding && run->kind != RUN_SURVEY) run_name_late(runner);
    }
    if (slicer->bonus) slicer->bonus_us += run->wall_us - slicer->start_us;
    run->bonus_us = BASE_MAX(BASE_MIN(slicer->bonus_us, run->wall_us - 1), 0);
    run->earned_us = (i64)slicer->earned_us;
    run->dose_us = (i64)slicer->dose_us;
    run->bonus_slices = slicer->bonus_slices;
    run->cut_slices = slicer->cut_slices;
}

typedef struct {
    const Options *options;
    const Plan *plan;
    Symbols *symbols;
    Arena *arena; // rewound after each run
} RunSetting;

// Runs `launch` as `run` says and fills in the rest of `run`. Returns the outcome; with
// OUTCOME_ERROR, `error` says why.
static i32 run_command(const RunSetting *setting, Launch launch, Span input, Run *run, Span *error)
{
    Ledger *ledger = setting->plan->ledger;
    Arena *arena = setting->arena, *scratch = setting->plan->scratch;
    i64 mark = arena->used, scratch_mark = scratch->used;
    const Settings *settings = &ledger->settings;
    f64 length_us =
        settings->duration_us ? (f64)settings->duration_us : ledger_typical_us(scratch, ledger);
    Runner *runner = BASE_NEW(arena, Runner, 1);
    Target *target = &runner->target;
    runner->plan = setting->plan;
    runner->settings = settings;
    runner->run = target->run = run;
    runner->random = base_stream(settings->seed, 'r', (u64)ledger->runs.count);
    runner->limit_us = options_number_or(setting->options, OPTION_TIMEOUT, BASE_FOREVER);
    runner->sampling_for_a_time = settings->duration_us && run->kind == RUN_SAMPLED;
    if (runner->sampling_for_a_time) runner->limit_us = settings->duration_us;
    runner->name.arena = target->arena = arena;
    runner->slicer = (Slicer){.fraction = (f64)settings->speedup_percent / 100,
                              .cores = ledger->machine.cores,
                              .check = run->kind == RUN_CHECK};
    runner->sampler.target = target;
    runner->sampler.symbols = setting->symbols;
    runner->sampler.scratch = scratch;
    runner->sampler.full_stacks = run->full_stacks != 0;
    runner->sampler.longest_timeout_us =
        base_known(length_us) ? (i64)(1.5 * length_us) : BASE_FOREVER;
    target->run_arena = ledger->arena;
    target->threads = BASE_NEW(arena, TargetThread, LIMIT_LIVE_THREADS);
    target->actors = BASE_NEW(arena, Actor, LIMIT_LIVE_THREADS);

    if (!target_start(target, launch, input, setting->options->given[OPTION_SHOW_OUTPUT]))
        runner->outcome = OUTCOME_ERROR;
    else if (run->kind == RUN_SAMPLED) run_sample(runner, length_us);
    else if (run->kind == RUN_PAUSED) run_pause(runner, length_us);
    else if (run->kind >= RUN_SURVEY) run_slices(runner);
    while (run_wait_until(runner, BASE_FOREVER - 1)) continue;
    u32 code = 0;
    if (runner->outcome == OUTCOME_ENDED) GetExitCodeProcess(target->root, &code);
    run->exit_code = code;
    target_finish(target, runner->outcome == OUTCOME_ENDED &&
                              (!code || setting->options->given[OPTION_IGNORE_FAILURE]));
    symbol_name_new(setting->symbols, scratch, 1);
    symbol_unmap(setting->symbols);
    i32 outcome = runner->outcome;
    *error = target->error;
    arena->used = mark;
    scratch->used = scratch_mark;
    return outcome;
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
    FILE_COZ,
    FILE_COUNT
};

static const char *const folder_files[FILE_COUNT + 1] = {
    "rank_locations.txt",      "rank_blocks.txt", "rank_functions.txt", "ledger_blocks.txt",
    "ledger_functions.txt",    "report.html",     "report.md",          "report.json",
    "profile.speedscope.json", "profile.folded",  "profile.coz",        FOLDER_LEDGER};

typedef struct {
    Arena *arena;
    Span path; // as the user gave it
    void *lock, *partial;
    i64 partial_bytes;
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
    if (!folder->partial || !os_write(folder->partial, text))
        return folder_failure(folder, "write", path);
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
    else if (file == FILE_JSON) export_write_json(out, profile, tree, export_everything);
    else if (file == FILE_SPEEDSCOPE) export_write_speedscope(out, profile->ranks.ledger, tree);
    else if (file == FILE_FOLDED) export_write_folded(out, tree);
    else export_write_coz(out, profile);
}

static Span folder_draft(const Folder *folder, i32 file)
{
    if (file == FILE_COUNT) return folder_path(folder, FOLDER_PARTIAL);
    return TEXT_MAKE(folder->arena, "%r.new", folder_path(folder, folder_files[file]));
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
        Span path = folder_draft(folder, id);
        void *file = os_open(path, GENERIC_WRITE, 0, CREATE_ALWAYS, 0);
        if (!file || !os_write(file, text_written(&out)))
            error = folder_failure(folder, "write", path);
        if (file) CloseHandle(file);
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
// With `promote`, the partial ledger becomes the ledger, and does so first.
static Span folder_publish(const Folder *folder, const Profile *profile, b32 promote)
{
    i32 drafts = profile->method == METHOD_SPEEDUP ? FILE_COUNT : FILE_COZ,
        last = FILE_COUNT - !promote;
    Span error = folder_write_drafts(folder, profile, drafts);
    for (i32 id = last; id >= 0 && !error.length; id--)
        error = folder_replace(folder, (Span){0}, folder_path(folder, folder_files[id]));
    for (i32 id = last; id >= 0 && !error.length; id--) {
        Span path = folder_path(folder, folder_files[id]);
        if (id == FILE_COZ && drafts == FILE_COZ) DeleteFileW(os_path(folder->arena, path));
        else error = folder_replace(folder, folder_draft(folder, id), path);
    }
    for (i32 id = 0; id < drafts && error.length; id++)
        DeleteFileW(os_path(folder->arena, folder_draft(folder, id)));
    return error;
}

// >>series All the runs of one profile, from the command's first start to a closed ledger.

typedef struct {
    RunSetting setting;
    Plan plan;
    Folder *folder;
    Launch launch;
    Written written;
    i32 saved_runs;
    i64 start_us;
} Series;

static void series_announce(const Series *series)
{
    const Settings *settings = &series->plan.ledger->settings;
    Writer out = {.arena = series->plan.scratch};
    TEXT_PUT(&out, "causext: method %r (%r%r), seed %d\n", options_methods[settings->method],
             base_is(settings->chosen_by, "default") ? "the " : "chosen by ", settings->chosen_by,
             settings->seed);
    b32 leading = plan_leading_runs(settings);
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
    if (next) {
        i32 done = ledger->runs.count, expected = plan_expected_runs(&series->plan);
        i64 left =
            expected + plan_leading_runs(&ledger->settings) + ledger->settings.undisturbed - done;
        b32 open = !ledger->settings.runs && ledger->settings.method == METHOD_SPEEDUP &&
                   !series->plan.designed;
        if (!ledger_is_measured(next)) TEXT_PUT(&out, "%r run", ledger_run_kinds[next->kind]);
        else
            TEXT_PUT(&out, "run %d of %d%r (%r)", ledger_measured_runs(ledger) + 1, expected,
                     open ? " or more" : "", ledger_run_kinds[next->kind]);
        if (done)
            TEXT_PUT(&out, ", %r %d s left", open ? "at least" : "about",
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
            "command that never ends, use --sampling --duration",
            what, options->text[OPTION_TIMEOUT]);
    if (run->exit_code && (preparing || !options->given[OPTION_IGNORE_FAILURE]))
        return TEXT_MAKE(arena,
                         run->exit_code >> 30 == 3
                             ? "%r crashed with code 0x%x. See its output with --show-output%r"
                             : "%r failed with exit code %d. See its output with --show-output%r",
                         what, run->exit_code,
                         preparing ? "" : ", or accept this with --ignore-failure");
    // A process that we cannot hold would run on through every bonus slice and pause.
    for (i32 i = 0;
         i < run->notes.count && !preparing && options->settings.method != METHOD_SAMPLING; i++)
        if (run->notes.items[i].kind != NOTE_OUTLIVED)
            return TEXT_MAKE(
                arena,
                "the command started %s, which %r. Its threads cannot be held, so no causal answer "
                "would be right; --sampling can profile the other processes",
                run->notes.items[i].process,
                run->notes.items[i].kind == NOTE_32_BIT ? "is a 32-bit program" : "denies access");
    return (Span){0};
}

static Span series_save(Series *series, b32 closing)
{
    Ledger *ledger = series->plan.ledger;
    Writer out = {.arena = series->plan.scratch};
    if (!ledger_measured_runs(ledger)) return (Span){0};
    if (!series->saved_runs) ledger_write_head(&out, ledger, "causext-ledger");
    if (!closing) ledger_write_definitions(&out, ledger, &series->written);
    while (series->saved_runs < ledger->runs.count)
        ledger_write_run(&out, ledger, series->saved_runs++);
    if (closing) ledger_write_ending(&out, ledger);
    return folder_append(series->folder, text_written(&out));
}

static Span series_step(Series *series, Run *run)
{
    Ledger *ledger = series->plan.ledger;
    Span error = {0};
    series_show_progress(series, run);
    for (b32 preparing = ledger->settings.prepare.length > 0; preparing >= 0; preparing--) {
        Run hook = {.kind = RUN_COLD}, *which = preparing ? &hook : run;
        Launch launch = preparing
                            ? target_through_shell(series->plan.scratch, ledger->settings.prepare)
                            : series->launch;
        if (preparing) symbol_close_all(series->setting.symbols);
        else symbol_reopen_all(series->setting.symbols, series->plan.scratch);
        i32 outcome = run_command(&series->setting, launch,
                                  preparing ? (Span){0} : ledger->settings.input, which, &error);
        // Ctrl+C reaches the command too, which may die of it before our own handler has run.
        if (which->exit_code)
            WaitForSingleObject(os.interrupt, which->exit_code == 0xc000013a ? 1000 : 20);
        if (os.interrupted) return (Span){0};
        if (!error.length) error = series_judge(series, which, outcome, preparing);
        if (error.length) return error;
    }
    *BASE_PUSH(ledger->arena, ledger->runs) = *run;
    return series_save(series, 0);
}

// Leaves the runs in the folder's partial ledger. An interrupt is no error.
static Span series_record(const Options *options, Launch launch, Folder *folder, Arena *arena,
                          Arena *scratch)
{
    Arena run_arena = os_arena();
    Ledger ledger = {.arena = arena,
                     .version = LEDGER_VERSION,
                     .writer = base_span(CAUSEXT_VERSION),
                     .settings = options->settings,
                     .machine = os_machine(arena)};
    Symbols *symbols = BASE_NEW(arena, Symbols, 1);
    symbols->ledger = &ledger;
    symbols->arena = arena;
    Span error = symbol_start(symbols, options);
    if (error.length) return error;
    Series series = {.plan = plan_start(&ledger, &run_arena, scratch, options),
                     .folder = folder,
                     .launch = launch,
                     .start_us = os_now_us()};
    series.setting = (RunSetting){options, &series.plan, symbols, &run_arena};
    series_announce(&series);
    i64 mark = scratch->used;
    for (Run run; !error.length && !os.interrupted && plan_next(&series.plan, &run);
         scratch->used = mark)
        error = series_step(&series, &run);
    series_show_progress(&series, 0);
    ledger.ending = os.interrupted ? ENDING_INTERRUPTED : ENDING_COMPLETE;
    if (!error.length) error = series.plan.error;
    if (!error.length) error = series_save(&series, 1);
    if (!folder->partial)
        return error.length ? error : base_span("interrupted before a measured run had finished");
    if (!FlushFileBuffers(folder->partial) && !error.length)
        error = folder_failure(folder, "write", folder_path(folder, FOLDER_PARTIAL));
    CloseHandle(folder->partial);
    symbol_close_all(symbols);
    return error;
}

// >>burn The built-in workload: a thread that matters, one that only looks busy, a parked pool.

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

// Nothing is joined: the run ends when burn_critical does, wherever the other threads stand.
static i32 burn_run(i64 milliseconds)
{
    i64 steps = burn_calibrate() * milliseconds;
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
    Model model = stats_model(check.arena, doses, RUNS, 2);
    Slope *slopes = stats_slopes(check.arena, &model, times, 99, random);
    CHECK(base_abs(slopes[0].slope - 1) < 0.05 && base_abs(slopes[0].robust - 1) < 0.05 &&
          slopes[0].p <= 0.01);
    CHECK(base_abs(slopes[1].slope) < 0.05 && base_abs(slopes[1].robust) < 0.05);
    Block blocks[] = {{{80, 100, 101}}, {{81, 99, 102}}, {{79, 100, 98}}};
    CHECK(base_abs(stats_block_test(blocks, 3, 999, random) - 1.0 / 27) < 1e-12);
}

// Runs this exe with `arguments`, and returns its exit code.
static i64 check_causext(const char *arguments, Span folder)
{
    Span own = os_own_path(check.arena);
    Writer line = {.arena = check.arena};
    TEXT_PUT(&line, "\"%r\" %r \"%r\"", own, arguments, folder);
    if (base_path_ends(base_span(arguments), "--out"))
        TEXT_PUT(&line, " -- \"%r\" --burn 400", own);
    Run run = {0};
    Target *target = BASE_NEW(check.arena, Target, 1);
    target->arena = target->run_arena = check.arena;
    target->run = &run;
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

    profile = check_profile("--runs 12 --undisturbed 1 --focus burn_critical --out", &folder);
    CHECK(ledger_measured_runs(profile->ranks.ledger) == 12);
    CHECK(check_find(profile, "!burn_critical")->effect.basis == BASIS_TESTED);
    CHECK(profile->gains.trials[0].delivered > 0);
    CHECK(check_causext("--no-such-option", folder.path) == EXIT_USAGE);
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
    check_say(base_span("the core works; profiling a child process with each method\n"));
    check_child();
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
    return profile_lack(*profile);
}

// Profiling ends here too, so its reports are the very ones that --report makes.
static Span main_publish(const Folder *folder, const char *name, Arena *arena, Arena *scratch)
{
    Profile *profile = 0;
    Span error = main_load(folder, name, arena, scratch, &profile);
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

static i32 main_profile(const Options *options, Arena *arena, Arena *scratch)
{
    Folder folder = {.arena = arena, .path = options->text[OPTION_OUT]};
    Launch launch = {0};
    Arena work = os_arena();
    os_prepare_profiler();
    target_find_calls();
    CreateThread(0, 0, target_watchdog, 0, 0, 0);
    Span stray = options_find_operator(arena, options);
    if (stray.length)
        os_complain(TEXT_MAKE(arena,
                              "note: the command gets '%r' as an argument, since no shell runs it. "
                              "For input use --input FILE; for output or a pipe, cmd /c \"...\"",
                              stray));
    Span error = os_refuse_host();
    if (!error.length) error = target_resolve(arena, options, &launch);
    if (!error.length) error = folder_lock(&folder);
    if (!error.length) error = series_record(options, launch, &folder, &work, scratch);
    if (!error.length) {
        work.used = 0;
        error = main_publish(&folder, FOLDER_PARTIAL, &work, scratch);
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

static i32 main_compare(const Options *options, Arena *arena, Arena *scratch)
{
    Profile *profiles[2] = {0};
    Span error = {0};
    for (i32 i = 0; i < 2 && !error.length; i++) {
        Folder folder = {.arena = arena,
                         .path = i ? options->after : options->text[OPTION_COMPARE]};
        error = main_load(&folder, folder_stored_ledger(&folder), arena, scratch, &profiles[i]);
    }
    if (!error.length) error = compare_refusal(profiles[0], profiles[1]);
    if (error.length) return main_fail(error);
    Writer out = {.arena = arena};
    i32 outcome = compare_write(&out, profiles[0], profiles[1]);
    os_print(STD_OUTPUT_HANDLE, text_written(&out));
    return outcome == COMPARE_SLOWER ? EXIT_SLOWER : EXIT_DONE;
}

// The commands that need much memory.
static i32 main_work(const Options *options)
{
    Arena arena = os_arena(), scratch = os_arena();
    switch (options->action) {
    case OPTION_REPORT: return main_report(options, &arena, &scratch);
    case OPTION_COMPARE: return main_compare(options, &arena, &scratch);
    case OPTION_SELF_TEST: return check_run(&arena, &scratch);
    default: return main_profile(options, &arena, &scratch);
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
    os_exit((u32)main_dispatch(&arena));
}

#endif // CAUSEXT_CORE_ONLY
