// What the recorder costs. `calls THREADS COUNT` makes that many wakes in all, each after a little
// work and none with a sleeper, and `calls COUNT` starts that many threads in turn. Prints the
// nanoseconds for each.
#include "work.h"

WORK(between);

typedef LONG Wake(ULONG_PTR thread);

static long each;

static DWORD WINAPI wake_thread(UNUSED void *argument)
{
    Wake *wake =
        (Wake *)(void *)GetProcAddress(GetModuleHandleA("ntdll"), "NtAlertThreadByThreadId");
    for (long i = 0; i < each; i++) {
        between(0.001);
        wake(GetCurrentThreadId());
    }
    return 0;
}

int main(int argc, char **argv)
{
    long threads = strtol(argv[1], 0, 10), count = strtol(argv[argc - 1], 0, 10);
    double start_ms = now_ms();
    each = argc > 2 ? count / threads : 0;
    if (each) run_threads(wake_thread, threads);
    for (long i = 0; i < count && !each; i++) join(start(wake_thread));
    printf("%.0f ns\n", 1e6 * (now_ms() - start_ms) / (double)count);
    return 0;
}
