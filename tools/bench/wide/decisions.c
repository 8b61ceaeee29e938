// Programs that decide differently once some code is faster, which no recording shows.
// `decisions NAME ROUNDS`.
#include "idle.h"

// clang-format off
IDLE(compose); IDLE(flush); IDLE(search); IDLE(derive); IDLE(chain); IDLE(side); IDLE(serial);
IDLE(small); IDLE(locked); IDLE(finish);
// clang-format on

static int rounds;
static volatile LONG next;
static SRWLOCK lock;
static CONDITION_VARIABLE changed;

static int appended, flushed, is_flushing;

// Whoever finds no flush under way does one, for all that have been appended by then.
static DWORD WINAPI writer_thread(UNUSED void *argument)
{
    while (InterlockedIncrement(&next) <= rounds * (int)cores()) {
        compose(14);
        AcquireSRWLockExclusive(&lock);
        for (int own = ++appended; flushed < own;) {
            if (is_flushing) {
                SleepConditionVariableSRW(&changed, &lock, INFINITE, 0);
                continue;
            }
            int covered = appended;
            is_flushing = 1;
            ReleaseSRWLockExclusive(&lock);
            flush(10);
            AcquireSRWLockExclusive(&lock);
            flushed = covered;
            is_flushing = 0;
            WakeAllConditionVariable(&changed);
        }
        ReleaseSRWLockExclusive(&lock);
    }
    return 0;
}

static void run_flush(void) { run_threads(writer_thread, cores()); }

static HANDLE answered;
static volatile LONG question;

// A way gives up once the other has answered.
static void work_out(void (*step)(double), double ms)
{
    LONG asked = question;
    for (int i = 0; i < 10 && question == asked; i++) step(ms / 10);
    if (InterlockedCompareExchange(&question, asked + 1, asked) == asked) SetEvent(answered);
}

static DWORD WINAPI search_thread(UNUSED void *argument) { return work_out(search, 60), 0; }
static DWORD WINAPI derive_thread(UNUSED void *argument) { return work_out(derive, 42), 0; }

static void run_race(void)
{
    answered = CreateEventA(0, 0, 0, 0);
    for (int i = 0; i < rounds; i++) {
        CloseHandle(start(search_thread));
        CloseHandle(start(derive_thread));
        WaitForSingleObject(answered, INFINITE);
        serial(15);
    }
}

static int links_ready, sides_ready, open_tasks;

// Each link of the chain makes the next ready, and more tasks beside it than there are workers.
static DWORD WINAPI graph_thread(UNUSED void *argument)
{
    AcquireSRWLockExclusive(&lock);
    for (;;) {
        while (!links_ready && !sides_ready)
            SleepConditionVariableSRW(&changed, &lock, INFINITE, 0);
        int is_link = links_ready;
        --*(is_link ? &links_ready : &sides_ready);
        ReleaseSRWLockExclusive(&lock);
        is_link ? chain(30) : side(13);
        AcquireSRWLockExclusive(&lock);
        if (is_link && ++next < rounds) {
            links_ready++;
            sides_ready += 2 * ((int)cores() - 1);
            open_tasks += 2 * (int)cores() - 1;
            WakeAllConditionVariable(&changed);
        }
        if (!--open_tasks) SetEvent(answered);
    }
}

static void run_graph(void)
{
    answered = CreateEventA(0, 0, 0, 0);
    links_ready = open_tasks = 1;
    for (DWORD i = 0; i < cores(); i++) start(graph_thread);
    WaitForSingleObject(answered, INFINITE);
}

static volatile LONG finished;

// Whoever does a round's last task sums it up, while the others have gone idle.
static DWORD WINAPI tail_thread(void *go)
{
    LONG count = 6 * (LONG)cores();
    while (!WaitForSingleObject(go, INFINITE)) {
        while (InterlockedIncrement(&next) <= count) {
            small(6);
            if (InterlockedIncrement(&finished) < count) continue;
            finish(13);
            SetEvent(answered);
            break;
        }
    }
    return 0;
}

static void run_tail(void)
{
    HANDLE go = CreateSemaphoreA(0, 0, 1000, 0);
    answered = CreateEventA(0, 0, 0, 0);
    for (DWORD i = 0; i < cores(); i++) CreateThread(0, 0, tail_thread, go, 0, 0);
    for (int i = 0; i < rounds; i++) {
        next = finished = 0;
        ReleaseSemaphore(go, (LONG)cores(), 0);
        WaitForSingleObject(answered, INFINITE);
    }
}

enum { FREE, TAKEN, AWAITED };
static volatile LONG word;

// A lock of the program's own, which calls Windows only to sleep and to wake.
static DWORD WINAPI futex_thread(UNUSED void *argument)
{
    LONG awaited = AWAITED;
    while (InterlockedIncrement(&next) <= 50 * rounds) {
        small(7);
        if (InterlockedCompareExchange(&word, TAKEN, FREE) != FREE)
            while (InterlockedExchange(&word, AWAITED) != FREE)
                WaitOnAddress(&word, &awaited, sizeof(word), INFINITE);
        locked(1.2);
        if (InterlockedExchange(&word, FREE) == AWAITED) WakeByAddressSingle((void *)&word);
    }
    return 0;
}

static void run_futex(void) { run_threads(futex_thread, cores()); }

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"flush", run_flush}, {"race", run_race},
                                         {"graph", run_graph}, {"tail", run_tail},
                                         {"futex", run_futex}, {0, 0}};
    rounds = rounds_of(argc, argv);
    return run_named(workloads, argc, argv);
}
