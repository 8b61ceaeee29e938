// What the benchmark's programs share. `PROGRAM NAME` runs one workload of about a second. To
// measure true gains, the environment variable HALVE names functions, such as `parse,emit:75`, that
// really lose half of their work, or that percentage of it.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <winsock2.h>

#include <windows.h>

#define STEPS_PER_MS 600000
#define UNUSED __attribute__((unused))

// The share of its work that `function` keeps.
static double share_of(const char *function)
{
    size_t length = strlen(function);
    for (const char *at = getenv("HALVE"); at; at = strchr(at, ',') ? strchr(at, ',') + 1 : 0)
        if (!strncmp(at, function, length) && strchr(",:", at[length]))
            return at[length] == ':' ? 1 - strtod(at + length + 1, 0) / 100 : 0.5;
    return 1;
}

// Counted work. Every function has a loop of its own, so that its time is its own.
#define WORK(name) \
    static __attribute__((noinline)) void name(double ms) \
    { \
        static double share = -1; \
        if (share < 0) share = share_of(#name); \
        uint64_t value = __LINE__; \
        for (int64_t i = (int64_t)(share * ms * STEPS_PER_MS); i > 0; i--) \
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

static void run_threads(LPTHREAD_START_ROUTINE routine, DWORD count)
{
    HANDLE threads[MAXIMUM_WAIT_OBJECTS];
    for (DWORD i = 0; i < count; i++) threads[i] = start(routine);
    WaitForMultipleObjects(count, threads, TRUE, INFINITE);
}

static double now_ms(void)
{
    LARGE_INTEGER now, frequency;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&frequency);
    return 1000.0 * (double)now.QuadPart / (double)frequency.QuadPart;
}

static void sleep_until(double due_ms)
{
    double left_ms = due_ms - now_ms();
    if (left_ms > 0) Sleep((DWORD)left_ms);
}

typedef struct {
    SRWLOCK lock;
    CONDITION_VARIABLE changed;
    int items, room;
} Channel;

// Puts an item in (1) or takes one out (-1), waiting until that is possible.
static void channel_move(Channel *channel, int step)
{
    AcquireSRWLockExclusive(&channel->lock);
    while (channel->items + step < 0 || channel->items + step > channel->room)
        SleepConditionVariableSRW(&channel->changed, &channel->lock, INFINITE, 0);
    channel->items += step;
    ReleaseSRWLockExclusive(&channel->lock);
    WakeAllConditionVariable(&channel->changed);
}

static struct sockaddr_in listen_on_loopback(SOCKET *listener)
{
    WSADATA data;
    WSAStartup(MAKEWORD(2, 2), &data);
    struct sockaddr_in address = {.sin_family = AF_INET};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int size = sizeof(address);
    *listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(*listener, (struct sockaddr *)&address, size) || listen(*listener, 16)) ExitProcess(1);
    getsockname(*listener, (struct sockaddr *)&address, &size);
    return address;
}

static SOCKET connect_to(struct sockaddr_in address)
{
    SOCKET peer = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(peer, (struct sockaddr *)&address, sizeof(address))) ExitProcess(1);
    return peer;
}

// Another copy of this program. With `output`, that is its standard output.
static HANDLE spawn(const char *workload, HANDLE output)
{
    char path[MAX_PATH], line[2 * MAX_PATH];
    STARTUPINFOA startup = {
        .cb = sizeof(startup), .dwFlags = output ? STARTF_USESTDHANDLES : 0, .hStdOutput = output};
    PROCESS_INFORMATION process;
    GetModuleFileNameA(0, path, MAX_PATH);
    snprintf(line, sizeof(line), "child %s", workload);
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
    for (; argc > 1 && workloads->name; workloads++) {
        if (strcmp(argv[1], workloads->name) != 0) continue;
        workloads->run();
        return 0;
    }
    fprintf(stderr, "usage: %s NAME\n", argv[0]);
    return 2;
}
