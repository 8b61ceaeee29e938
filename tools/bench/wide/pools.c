// Home-made pools, as wide as the machine. `pools NAME ROUNDS`.
#include "idle.h"

// clang-format off
IDLE(large); IDLE(small); IDLE(serial); IDLE(locked);
// clang-format on

static int rounds;
static volatile LONG next;

static DWORD WINAPI counted_thread(UNUSED void *argument)
{
    for (LONG task; (task = InterlockedIncrement(&next)) <= 130;) task <= 6 ? large(24) : small(3);
    return 0;
}

// New threads for each round count off its tasks, with no call between them.
static void run_counted(void)
{
    for (int i = 0; i < rounds; i++, next = 0) run_threads(counted_thread, cores());
}

static SRWLOCK lock;
static CONDITION_VARIABLE filled, drained;
static int queued, taken, finished;
static void (*run_task)(int task);

static DWORD WINAPI pool_thread(UNUSED void *argument)
{
    AcquireSRWLockExclusive(&lock);
    for (;;) {
        while (taken == queued) SleepConditionVariableSRW(&filled, &lock, INFINITE, 0);
        int task = taken++;
        ReleaseSRWLockExclusive(&lock);
        run_task(task);
        AcquireSRWLockExclusive(&lock);
        if (++finished == queued) WakeConditionVariable(&drained);
    }
}

// A mutex and a condition variable. Each round is `serial_ms` alone, and then the tasks.
static void run_pool(void (*task)(int), int count, double serial_ms)
{
    run_task = task;
    for (DWORD i = 0; i < cores(); i++) start(pool_thread);
    for (int i = 0; i < rounds; i++) {
        serial(serial_ms);
        AcquireSRWLockExclusive(&lock);
        taken = finished = 0;
        queued = count;
        WakeAllConditionVariable(&filled);
        while (finished < queued) SleepConditionVariableSRW(&drained, &lock, INFINITE, 0);
        ReleaseSRWLockExclusive(&lock);
    }
}

static void long_task(int task) { task == 4 ? large(40) : small(4); }
static void run_one_long(void) { run_pool(long_task, 120, 8); }

static void frame_task(int task) { task % 16 == 3 ? large(6) : small(2); }
static void run_frame(void) { run_pool(frame_task, 64, 4); }

static HANDLE port, all_done;

static DWORD WINAPI port_thread(UNUSED void *argument)
{
    DWORD bytes;
    OVERLAPPED *overlapped;
    for (ULONG_PTR file; GetQueuedCompletionStatus(port, &bytes, &file, &overlapped, INFINITE);) {
        file == 10 ? large(90) : small(4 + (double)(file % 7));
        if (!InterlockedDecrement(&next)) SetEvent(all_done);
    }
    return 0;
}

// Posts `count` tasks, each after `serial_ms` of its own, and waits for them all.
static void post_tasks(ULONG_PTR first, int count, double serial_ms)
{
    for (DWORD i = 0; i < cores() && !all_done; i++) {
        if (!i) port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, 0, 0, cores());
        start(port_thread);
    }
    if (!all_done) all_done = CreateEventA(0, 0, 0, 0);
    next = count;
    for (int i = 0; i < count; i++) {
        if (serial_ms > 0) serial(serial_ms);
        PostQueuedCompletionStatus(port, 0, first + i, 0);
    }
    WaitForSingleObject(all_done, INFINITE);
}

// A build's many files, beside one huge one, and then a link.
static void run_build(void)
{
    for (int i = 0; i < rounds; i++) {
        post_tasks(0, 170, 0);
        serial(20);
    }
}

// One thread reads every task for the others.
static void run_reader(void) { post_tasks(11, 50 * rounds, 1.5); }

static DWORD WINAPI lock_thread(UNUSED void *argument)
{
    while (InterlockedIncrement(&next) <= 50 * rounds) {
        small(7);
        AcquireSRWLockExclusive(&lock);
        locked(1.2);
        ReleaseSRWLockExclusive(&lock);
    }
    return 0;
}

static void run_lock(void) { run_threads(lock_thread, cores()); }

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"counted", run_counted},
                                         {"one-long", run_one_long},
                                         {"frame", run_frame},
                                         {"build", run_build},
                                         {"reader", run_reader},
                                         {"lock", run_lock},
                                         {0, 0}};
    rounds = rounds_of(argc, argv);
    return run_named(workloads, argc, argv);
}
