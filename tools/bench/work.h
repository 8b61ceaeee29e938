// What the benchmark's programs share. `PROGRAM NAME [FUNCTION]` runs one workload of about a
// second, with that function's work really halved, so that its true gain can be measured.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define STEPS_PER_MS 600000
#define UNUSED __attribute__((unused))

static const char *halved = "";

static double scaled(const char *function, double ms)
{
    return strcmp(function, halved) ? ms : ms / 2;
}

// Counted work. Every function has a loop of its own, so that its time is its own.
#define WORK(name) \
    static __attribute__((noinline)) void name(double ms) \
    { \
        uint64_t value = __LINE__; \
        for (int64_t i = (int64_t)(scaled(#name, ms) * STEPS_PER_MS); i > 0; i--) \
            value = (value ^ value >> 29) * 0x2545f4914f6cdd1d + 1; \
        __asm__ volatile("" : : "r"(value)); \
    } \
    static void name(double ms)

static HANDLE start(LPTHREAD_START_ROUTINE routine) { return CreateThread(0, 0, routine, 0, 0, 0); }

static void join(HANDLE handle)
{
    WaitForSingleObject(handle, INFINITE);
    CloseHandle(handle);
}

// Another copy of this program. With `output`, that is its standard output.
static HANDLE spawn(const char *workload, HANDLE output)
{
    char path[MAX_PATH], line[2 * MAX_PATH];
    STARTUPINFOA startup = {
        .cb = sizeof(startup), .dwFlags = output ? STARTF_USESTDHANDLES : 0, .hStdOutput = output};
    PROCESS_INFORMATION process;
    GetModuleFileNameA(0, path, MAX_PATH);
    snprintf(line, sizeof(line), "child %s %s", workload, halved);
    if (!CreateProcessA(path, line, 0, 0, output != 0, 0, 0, 0, &startup, &process)) ExitProcess(1);
    return process.hProcess;
}

typedef struct {
    const char *name;
    void (*run)(void);
} Workload;

// `workloads` ends with a null name.
static int run_named(const Workload *workloads, int argc, char **argv)
{
    if (argc > 2) halved = argv[2];
    for (; argc > 1 && workloads->name; workloads++) {
        if (strcmp(argv[1], workloads->name) != 0) continue;
        workloads->run();
        return 0;
    }
    fprintf(stderr, "usage: %s NAME [FUNCTION]\n", argv[0]);
    return 2;
}
