// Unwinding and naming, on a module that is assembled here byte by byte.
#include "check.h"

enum { STACK = 0x7000, RBX = 3, RBP = 5, RSI = 6 };

static u8 file[0x1000];
static u64 stack[64];

static void put(i64 offset, const char *bytes, i64 length)
{
    base_copy(file + offset, bytes, length);
}

#define PUT(offset, bytes) put(offset, bytes, sizeof(bytes) - 1)

// One section maps the file one to one.
static Image make_image(void)
{
    static const u32 section[10] = {0, 0, 0x1000, 0, 0x1000, [9] = 0x60000020};
    static const u32 functions[] = {0x100, 0x120, 0x800, 0x200, 0x240, 0x820, 0x300,
                                    0x310, 0x840, 0x400, 0x410, 0x860, 0x500, 0x510,
                                    0x881, 0x600, 0x610, 0x8a0, 0x680, 0x690, 0x8c0};
    // push rbx; sub rsp, 0x20; nop; add rsp, 0x20; pop rbx; ret
    PUT(0x100, "\x53\x48\x83\xec\x20\x90\x48\x83\xc4\x20\x5b\xc3");
    PUT(0x800, "\x01\x05\x02\x00\x05\x32\x01\x30");
    // push rbp; sub rsp, 0x40; lea rbp, [rsp + 0x10]; mov [rsp + 0x38], rsi. Version 2.
    PUT(0x820, "\x02\x0f\x07\x15\x04\x16\x00\x06\x0f\x64\x07\x00\x0a\x03\x05\x72\x01\x50");
    PUT(0x230,
        "\x48\x8d\x65\x30\x5d\xe9\xc6\xfe\xff\xff"); // lea rsp, [rbp + 0x30]; pop rbp; jmp 0x100
    PUT(0x840,
        "\x21\x00\x00\x00\x00\x01\x00\x00\x20\x01\x00\x00\x00\x08\x00\x00"); // chained to 0x100
    PUT(0x860, "\x03\x00\x00\x00");                                          // version 3
    PUT(0x880,
        "\x00\x01\x00\x00\x20\x01\x00\x00\x00\x08\x00\x00"); // the entry that 0x500 points at
    PUT(0x8a0, "\x01\x00\x01\x00\x00\x0a");                  // a machine frame
    // mov [rsp + 0x30], rbx, with the frame register of 0x200, to which it is chained
    PUT(0x8c0, "\x21\x00\x02\x15\x00\x34\x06\x00\x00\x02\x00\x00\x40\x02\x00\x00\x20\x08\x00\x00");
    PUT(0x700, "\x90\x90\x90\xc3\x90\x90"); // two leaves, of which the first is exported
    for (u64 i = 0; i < 64; i++) stack[i] = 0x9000 + i;
    return (Image){.file = {file, sizeof(file)},
                   .sections = {(const u8 *)section, sizeof(section)},
                   .functions = {(const u8 *)functions, sizeof(functions)},
                   .size = 0x1000};
}

// The stack slot that the return address came from, or -1 if the walk ends.
static i64 return_slot(Unwinder *state, i64 address, b32 is_top)
{
    Image image = make_image();
    *state = (Unwinder){.stack = {(const u8 *)stack, sizeof(stack)}, .stack_start = STACK};
    state->registers[UNWIND_RSP] = STACK;
    state->registers[RBP] = STACK + 0x90; // as if 0x80 bytes had been allocated dynamically
    return unwind_step(state, &image, address, is_top) ? (i64)state->rip - 0x9000 : -1;
}

// The same for generated code, from its bytes alone. rbp is 18 slots above rsp.
static i64 generated_slot(Unwinder *state, Span code, i64 at)
{
    Arena scratch = host_arena(1 << 16);
    return_slot(state, 0x700, 0);
    b32 steps = unwind_by_rule(state, unwind_find_rule(&scratch, code, at));
    free(scratch.bytes);
    return steps ? (i64)state->rip - 0x9000 : -1;
}

#define CODE(bytes) ((Span){(const u8 *)(bytes), sizeof(bytes) - 1})

static void check_generated_code(void)
{
    Unwinder state;
    // push rbp; push r14; sub rsp, 0x20; jne past an int3; add rsp, 0x20; pop r14; pop rbp; ret
    Span plain = CODE("\x55\x41\x56\x48\x83\xec\x20\x75\x01\xcc\x48\x83\xc4\x20\x41\x5e\x5d\xc3");
    CHECK(generated_slot(&state, plain, 0) == 0 && state.registers[RBP] == STACK + 0x90);
    CHECK(generated_slot(&state, plain, 3) == 2);
    CHECK(generated_slot(&state, plain, 7) == 6 && state.registers[RBP] == 0x9005);
    CHECK(generated_slot(&state, plain, 9) == -1 && generated_slot(&state, plain, 16) == 1);
    // sub rsp, rax; lea rsp, [rbp + 8]; pop rbp; jmp rax
    CHECK(generated_slot(&state, CODE("\x48\x2b\xe0\x48\x8d\x65\x08\x5d\x48\xff\xe0"), 0) == 20);
    CHECK(generated_slot(&state, CODE("\x90\xff\xe0\xc3"), 0) == -1); // a switch
    CHECK(generated_slot(&state, CODE("\x90\xeb\xfd\xc3"), 0) == -1); // an endless loop
}

int main(void)
{
    check_start();
    check_generated_code();
    Unwinder state;
    CHECK(return_slot(&state, 0x100, 1) == 0); // nothing of the prolog has run
    CHECK(return_slot(&state, 0x101, 1) == 1);
    CHECK(return_slot(&state, 0x105, 1) == 5 && state.registers[RBX] == 0x9004);
    CHECK(return_slot(&state, 0x106, 1) == 5); // the epilog, at each instruction
    CHECK(return_slot(&state, 0x10a, 1) == 1);
    CHECK(return_slot(&state, 0x10b, 1) == 0);
    CHECK(return_slot(&state, 0x220, 0) == 25 && state.registers[RSI] == 0x9017 &&
          state.registers[RBP] == 0x9018);
    CHECK(return_slot(&state, 0x230, 1) == 25);
    CHECK(return_slot(&state, 0x235, 1) == 0); // a tail call
    CHECK(return_slot(&state, 0x304, 1) == 5);
    CHECK(return_slot(&state, 0x404, 1) == -1);
    CHECK(return_slot(&state, 0x508, 0) == 5);
    CHECK(return_slot(&state, 0x604, 0) == 0 && state.registers[UNWIND_RSP] == 0x9003);
    CHECK(return_slot(&state, 0x684, 0) == 25 && state.registers[RBX] == 0x9016);
    CHECK(return_slot(&state, 0x700, 1) == 0 && return_slot(&state, 0x700, 0) == -1); // a leaf

    Image image = make_image();
    CHECK(image_find_function(&image, 0x304).start == 0x100);
    CHECK(image_symbol_covers(&image, 0x100, 0x304, 0) &&
          !image_symbol_covers(&image, 0x100, 0x204, 0));
    CHECK(image_symbol_covers(&image, 0x700, 0x702, 0) &&
          !image_symbol_covers(&image, 0x700, 0x705, 0));
    CHECK(!image_symbol_covers(&image, 0x600, 0x702, 1));

    // The timeout may be in the caller's home area, but no further up.
    i64 frames[] = {0, -1, 0x7ff000, 0, -400000, -10000};
    CHECK(unwind_find_timeout((Span){(const u8 *)frames, sizeof(frames)}, 8) == 40000);
    CHECK(unwind_find_timeout((Span){(const u8 *)frames, sizeof(frames)}, 0) == 0);
    PUT(0x110, "\x5b\xf2\xc3"); // pop rbx; bnd ret
    CHECK(return_slot(&state, 0x110, 1) == 1);

    // After its prolog, 0x100 has its return address at rsp + 0x28, and 0x200 at rbp + 0x38.
    PUT(0x105, "\x48\x8b\x44\x24\x30"); // mov rax, [rsp + 0x30]
    CHECK(!unwind_refuse_wrapping(&image, (CodeRange){0x100, 0x10a, 0x800}));
    PUT(0x105, "\x48\x8b\x44\x24\x28");
    CHECK(unwind_refuse_wrapping(&image, (CodeRange){0x100, 0x10a, 0x800}));
    PUT(0x105, "\x48\x8d\x44\x24\x38\x4c\x89\x4c\x24\x48"); // lea of its second argument; r9 spilt
    CHECK(!unwind_refuse_wrapping(&image, (CodeRange){0x100, 0x10a, 0x800}));
    CHECK(unwind_refuse_wrapping(&image, (CodeRange){0x100, 0x10f, 0x800}));
    PUT(0x20f, "\x48\x8b\x45\x38");
    CHECK(unwind_refuse_wrapping(&image, (CodeRange){0x200, 0x213, 0x820}));
    PUT(0x20f, "\x48\x8b\x85\x38\x02\x00\x00"); // its 64th argument, and then its 65th
    CHECK(!unwind_refuse_wrapping(&image, (CodeRange){0x200, 0x216, 0x820}));
    PUT(0x212, "\x40");
    CHECK(unwind_refuse_wrapping(&image, (CodeRange){0x200, 0x216, 0x820}));
    return 0;
}
