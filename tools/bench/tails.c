// Programs whose slowest units have another cause than their mean. With a number of seconds in the
// environment variable STOP, each ends by itself and prints its 99th percentile in milliseconds.
#include "work.h"

// clang-format off
WORK(parse); WORK(squeeze); WORK(rebuild); WORK(serve); WORK(note); WORK(simulate); WORK(autosave);
// clang-format on

#define NOINLINE __attribute__((noinline))

static double stop_ms, lengths_ms[1 << 16];
static volatile LONG units, calls;

static int by_length(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void count_unit(double begun_ms)
{
    static SRWLOCK lock;
    if (!stop_ms) return;
    AcquireSRWLockExclusive(&lock);
    lengths_ms[units++] = now_ms() - begun_ms;
    if (now_ms() > stop_ms || units == ARRAYSIZE(lengths_ms)) {
        qsort(lengths_ms, units, sizeof(*lengths_ms), by_length);
        printf("%f\n", lengths_ms[units * 99 / 100]);
        exit(0);
    }
    ReleaseSRWLockExclusive(&lock);
}

NOINLINE void handle_request(void (*rest)(void))
{
    parse(1.5);
    rest();
    InterlockedIncrement(&calls);
}

static void take_requests(void (*rest)(void))
{
    for (;; Sleep(1)) {
        double begun_ms = now_ms();
        handle_request(rest);
        count_unit(begun_ms);
    }
}

static void sometimes_squeeze(void)
{
    if (calls % 40 == 0) squeeze(24);
}

static void run_rare(void) { take_requests(sometimes_squeeze); }

static CRITICAL_SECTION table_lock;

static void look_up(void)
{
    EnterCriticalSection(&table_lock);
    note(0.2);
    LeaveCriticalSection(&table_lock);
}

static DWORD WINAPI rebuild_thread(UNUSED void *argument)
{
    for (;; Sleep(90)) {
        EnterCriticalSection(&table_lock);
        rebuild(24);
        LeaveCriticalSection(&table_lock);
    }
}

static void run_lock(void)
{
    InitializeCriticalSection(&table_lock);
    start(rebuild_thread);
    take_requests(look_up);
}

static HANDLE port;
static double queued_ms[256];

NOINLINE void queued(void) { InterlockedIncrement(&calls); }
NOINLINE void finished(void) { InterlockedDecrement(&calls); }

static DWORD WINAPI serve_thread(UNUSED void *argument)
{
    DWORD size;
    OVERLAPPED *overlapped;
    for (ULONG_PTR slot; GetQueuedCompletionStatus(port, &size, &slot, &overlapped, INFINITE);) {
        serve(1.5);
        note(0.3);
        finished();
        count_unit(queued_ms[slot]);
    }
    return 0;
}

// One request every 5 ms, and twenty at once every 200.
static void run_burst(void)
{
    port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, 0, 0, 1);
    start(serve_thread);
    double due_ms = now_ms();
    for (ULONG_PTR tick = 0, slot = 0;; tick++, sleep_until(due_ms += 5)) {
        for (int left = tick % 40 ? 1 : 20; left;
             left--, slot = (slot + 1) % ARRAYSIZE(queued_ms)) {
            queued_ms[slot] = now_ms();
            queued();
            PostQueuedCompletionStatus(port, 0, slot, 0);
        }
    }
}

static HANDLE go, done;

static DWORD WINAPI helper_thread(UNUSED void *argument)
{
    for (int frame = 1; WaitForSingleObject(go, INFINITE) == WAIT_OBJECT_0; frame++) {
        frame % 40 ? note(0.5) : autosave(30);
        SetEvent(done);
    }
    return 0;
}

// Each frame waits for a helper, which now and then saves the game.
static void run_job(void)
{
    go = CreateEventA(0, 0, 0, 0);
    done = CreateEventA(0, 0, 0, 0);
    for (start(helper_thread);; finished()) {
        double begun_ms = now_ms();
        SetEvent(go);
        simulate(3);
        WaitForSingleObject(done, INFINITE);
        count_unit(begun_ms);
    }
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {
        {"rare", run_rare}, {"lock", run_lock}, {"burst", run_burst}, {"job", run_job}, {0, 0}};
    if (getenv("STOP")) stop_ms = now_ms() + 1000 * strtod(getenv("STOP"), 0);
    return run_named(workloads, argc, argv);
}
