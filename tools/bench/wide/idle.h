// Work that takes time but no core, so that two cores can stand for many. Under Wine only: it is
// Linux's nanosleep, called from the function itself, in which the thread then seems to be running.
// A suspension interrupts it, and it goes on with what was left. Linux adds about 60 us a piece.
#include "../work.h"

#define IDLE(name) \
    static __attribute__((noinline)) void name(double ms) \
    { \
        static double share = -1; \
        if (share < 0) share = share_of(#name); \
        int64_t left[2] = {0, (int64_t)(share * ms * 1e6)}; \
        volatile int64_t result; \
        do \
            __asm__ volatile("syscall" \
                             : "=a"(result) \
                             : "a"(35LL), "D"(left), "S"(left) \
                             : "rcx", "r11", "memory"); \
        while (result == -4); \
    } \
    static void name(double ms)

static DWORD cores(void)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwNumberOfProcessors;
}

// The last argument is the number of rounds.
static int rounds_of(int argc, char **argv) { return (int)strtol(argv[argc - 1], 0, 10); }
