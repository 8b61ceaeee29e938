// Decisions that Wine never calls for, and reading and moving x64 code.
#include "check.h"

#define BYTES(text) ((Span){(const u8 *)(text), sizeof(text) - 1})

static void test_kernel_states(void)
{
    CHECK(!look_needs_reading(STATE_RUNNING, KERNEL_READY, 0));
    CHECK(look_needs_reading(STATE_RUNNING, KERNEL_READY, 1));
    CHECK(look_needs_reading(STATE_BLOCKED, KERNEL_READY, 0));
    CHECK(!look_needs_reading(STATE_ASLEEP, KERNEL_WAITING, 0));
    CHECK(look_needs_reading(STATE_ASLEEP, KERNEL_WAITING, 1));
    CHECK(look_classify(base_span("NtFlushBuffersFile"), KERNEL_WAITING, 0) == STATE_BLOCKED);
    CHECK(look_classify(base_span(""), KERNEL_WAITING, 0) == STATE_BLOCKED);
    CHECK(look_classify(base_span("NtWaitForSingleObject"), KERNEL_READY, 1) == STATE_RUNNING);
    CHECK(look_classify(base_span("NtDelayExecution"), KERNEL_WAITING, 0) == STATE_ASLEEP);
}

static b32 spins(Span code)
{
    static const u8 section[40] = {[8] = 64, [16] = 64};
    u8 file[64] = {0};
    base_copy(file, code.bytes, code.length);
    Image image = {.file = {file, 64}, .sections = {section, 40}, .size = 64};
    return code_is_spin(&image, 0);
}

static void test_spins(void)
{
    CHECK(spins(BYTES("\xf3\x90\xff\xc8\x75\xfa")));          // pause; dec eax; jnz
    CHECK(spins(BYTES("\x8b\x01\x85\xc0\x74\xfa")));          // mov eax, [rcx]; test; jz
    CHECK(!spins(BYTES("\x48\xff\xc9\x75\xfb")));             // dec rcx; jnz
    CHECK(!spins(BYTES("\x48\x8b\x09\x48\x85\xc9\x75\xf8"))); // mov rcx, [rcx]; test; jnz
}

// From 0x1000 to 0x2000. Returns the copy, or nothing.
static Span move(Span function)
{
    Writer out = {.arena = &arena};
    const char *why;
    code_move_start(&out, 0x2000, function, 0x1000, 0, &why);
    return (Span){out.bytes, why ? 0 : out.length};
}

static void test_moves(void)
{
    CHECK(base_equal(move(BYTES("\xff\x05\x10\x00\x00\x00\xc3")), // inc [rip + 0x10]; ret
                     BYTES("\xff\x05\x10\xf0\xff\xff\xe9\xfb\xef\xff\xff")));
    CHECK(base_equal(move(BYTES("\x48\x85\xc9\x74\x01\x90\xc3")), // test; jz; nop; ret
                     BYTES("\x48\x85\xc9\x0f\x84\xfd\xef\xff\xff\xe9\xf7\xef\xff\xff")));
    CHECK(!move(BYTES("\x31\xc0\xc3")).length);
    CHECK(!move(BYTES("\xe8\x00\x01\x00\x00\xc3")).length);
    CHECK(!move(BYTES("\x90\x90\x90\x90\x90\xff\xc9\x75\xf8\xc3")).length); // jumps into its start
}

// How the lock functions of ntdll begin, in Windows 10 and in 11 24H2. The second is also how
// RtlAllocateHeap does. The last three are MSVC's other openings, for functions such as
// RtlReAllocateHeap whose own bytes are not known. None depends on where it is.
static void test_windows_prologues(void)
{
    const Span prologues[] = {BYTES("\x48\x83\xec\x28\x65\x48\x8b\x04\x25\x30\x00\x00\x00"),
                              BYTES("\x48\x89\x5c\x24\x08"),
                              BYTES("\x48\x89\x5c\x24\x10"),
                              BYTES("\x48\x89\x5c\x24\x18"),
                              BYTES("\x48\x89\x5c\x24\x20"),
                              BYTES("\x48\x89\x74\x24\x20"),
                              BYTES("\x40\x55\x56\x48\x83\xec\x58"),
                              BYTES("\x33\xd2\x8d\x42\x01"),
                              BYTES("\x48\x83\xec\x28\x45\x33\xd2"),
                              BYTES("\x48\x8b\xc4\x48\x89\x58\x08"),
                              BYTES("\x4c\x8b\xdc\x48\x81\xec\x88\x00\x00\x00"),
                              BYTES("\x40\x53\x55\x56\x57")};
    for (const Span *start = prologues; start < prologues + BASE_COUNT(prologues); start++) {
        Span moved = move(TEXT_MAKE(&arena, "%r\x90\xc3", *start));
        CHECK(moved.length == start->length + 5 &&
              base_equal(base_slice(moved, 0, start->length), *start));
        CHECK(base_read(moved, start->length, 5) == 0xffffeffbe9); // back to the first that stayed
    }
}

// Windows' APC dispatcher loads its arguments, and in the end loops back to its first byte.
static void test_restarts(void)
{
    Writer out = {.arena = &arena};
    const char *why;
    CHECK(code_move_start(&out, 0x2000, BYTES("\x48\x8b\x4c\x24\x18\x85\xc0\x74\xf7\xc3"), 0x1000,
                          1, &why) == 5);
    CHECK(!code_move_start(&out, 0x2000, BYTES("\x90\x90\x90\x90\x90\x85\xc0\x74\xf8\xc3"), 0x1000,
                           1, &why));
}

int main(void)
{
    check_start();
    test_kernel_states();
    test_spins();
    test_moves();
    test_restarts();
    test_windows_prologues();
    return 0;
}
