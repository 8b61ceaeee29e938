// Workloads whose threads hand off every few milliseconds or less often, and those for cost.
#include "work.h"

static volatile LONG finished;

// clang-format off
WORK(parse); WORK(transform); WORK(emit); WORK(setup); WORK(long_leg); WORK(short_leg);
WORK(left_leg); WORK(right_leg); WORK(produce); WORK(consume); WORK(locked); WORK(unlocked);
WORK(respond); WORK(heavy); WORK(light); WORK(merge); WORK(ping); WORK(pong); WORK(a0); WORK(a1);
WORK(a2); WORK(a3); WORK(a4); WORK(a5); WORK(a6); WORK(a7); WORK(a8); WORK(a9); WORK(a10); WORK(b0);
WORK(b1); WORK(b2); WORK(b3); WORK(b4); WORK(b5); WORK(b6); WORK(b7); WORK(b8); WORK(b9); WORK(b10);
// clang-format on

static void run_serial(void)
{
    for (int i = 0; i < 10; i++) {
        parse(55);
        transform(30);
        emit(15);
    }
}

static DWORD WINAPI short_thread(UNUSED void *argument)
{
    short_leg(45);
    return 0;
}

// A new thread every round.
static void run_forkjoin(void)
{
    for (int i = 0; i < 10; i++) {
        setup(25);
        HANDLE thread = start(short_thread);
        long_leg(75);
        join(thread);
    }
}

// Two lasting threads that meet after every round.
static HANDLE go, done;
static void (*helper_round)(void);

static DWORD WINAPI helper_thread(UNUSED void *argument)
{
    while (WaitForSingleObject(go, INFINITE) == WAIT_OBJECT_0) {
        helper_round();
        SetEvent(done);
    }
    return 0;
}

static void run_rounds(int rounds, void (*before)(void), void (*own)(void), void (*other)(void))
{
    go = CreateEventA(0, 0, 0, 0);
    done = CreateEventA(0, 0, 0, 0);
    helper_round = other;
    start(helper_thread);
    for (int i = 0; i < rounds; i++) {
        if (before) before();
        SetEvent(go);
        if (own) own();
        WaitForSingleObject(done, INFINITE);
    }
}

static void balanced_setup(void) { setup(10); }
static void balanced_left(void) { left_leg(40); }
static void balanced_right(void) { right_leg(40); }
static void run_balanced(void) { run_rounds(20, balanced_setup, balanced_left, balanced_right); }

static void many_first(void)
{
    void (*const functions[])(double) = {a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10};
    for (int i = 0; i < 11; i++) functions[i](i ? 10 + i : 45);
}

static void many_second(void)
{
    void (*const functions[])(double) = {b0, b1, b2, b3, b4, b5, b6, b7, b8, b9, b10};
    for (int i = 0; i < 11; i++) functions[i](i ? 10 + i % 4 : 35);
}

static void run_many(void) { run_rounds(5, 0, many_second, many_first); }

static void handoff_ping(void) { ping(1); }
static void handoff_pong(void) { pong(1); }
static void run_handoff(void) { run_rounds(450, handoff_ping, 0, handoff_pong); }

static void fine_long(void) { long_leg(1.5); }
static void fine_short(void) { short_leg(0.7); }
static void run_fine_forkjoin(void) { run_rounds(600, 0, fine_long, fine_short); }

enum { ITEMS = 50 };
static HANDLE free_slots, full_slots;

static DWORD WINAPI producer_thread(UNUSED void *argument)
{
    for (int i = 0; i < ITEMS; i++) {
        produce(13);
        WaitForSingleObject(free_slots, INFINITE);
        ReleaseSemaphore(full_slots, 1, 0);
    }
    return 0;
}

static void run_queue(void)
{
    free_slots = CreateSemaphoreA(0, 3, 3, 0);
    full_slots = CreateSemaphoreA(0, 0, 3, 0);
    start(producer_thread);
    for (int i = 0; i < ITEMS; i++) {
        WaitForSingleObject(full_slots, INFINITE);
        ReleaseSemaphore(free_slots, 1, 0);
        consume(20);
    }
}

static CRITICAL_SECTION lock;

static DWORD WINAPI lock_thread(UNUSED void *argument)
{
    for (int i = 0; i < 28; i++) {
        unlocked(10);
        EnterCriticalSection(&lock);
        locked(18);
        LeaveCriticalSection(&lock);
    }
    return 0;
}

static void run_lock(void)
{
    InitializeCriticalSection(&lock);
    HANDLE thread = start(lock_thread);
    lock_thread(0);
    join(thread);
}

static __attribute__((noinline)) void poll_device(void)
{
    Sleep((DWORD)(40 * share_of("poll_device")));
    __asm__ volatile(""); // not a tail call
}

static __attribute__((noinline)) DWORD WINAPI decoy(UNUSED void *argument)
{
    while (!finished) continue;
    return 0;
}

static void run_sleep(void)
{
    HANDLE thread = start(decoy);
    for (int i = 0; i < 17; i++) {
        poll_device();
        respond(20);
    }
    finished = 1;
    join(thread);
}

// The same decoy beside a periodic timer, which no stack gives away.
static void run_timer(void)
{
    HANDLE thread = start(decoy), timer = CreateWaitableTimerA(0, 0, 0);
    LARGE_INTEGER due = {.QuadPart = -500000};
    SetWaitableTimer(timer, &due, 50, 0, 0, 0);
    for (int i = 0; i < 20; i++) WaitForSingleObject(timer, INFINITE);
    finished = 1;
    join(thread);
}

static DWORD WINAPI crowd_thread(UNUSED void *argument)
{
    for (int i = 0; i < 4; i++) {
        heavy(50);
        light(20);
    }
    return 0;
}

// Three threads to a core.
static void run_crowd(void)
{
    run_threads(crowd_thread,
                min(3 * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS), MAXIMUM_WAIT_OBJECTS));
    merge(160);
}

static void run_long_child(void) { long_leg(250); }
static void run_short_child(void) { short_leg(160); }

static void run_children(void)
{
    for (int i = 0; i < 3; i++) {
        HANDLE first = spawn("long-child", 0), second = spawn("short-child", 0);
        join(first);
        join(second);
        merge(70);
    }
}

// The rest are for measuring what profiling costs.
static DWORD WINAPI parked_thread(UNUSED void *argument)
{
    return WaitForSingleObject(go, INFINITE);
}

static void run_parked(void)
{
    go = CreateEventA(0, 1, 0, 0);
    for (int i = 0; i < 500; i++)
        CloseHandle(CreateThread(0, 65536, parked_thread, 0, STACK_SIZE_PARAM_IS_A_RESERVATION, 0));
    run_serial();
}

static DWORD WINAPI quarter_thread(UNUSED void *argument)
{
    heavy(500);
    return 0;
}

static void run_four(void)
{
    HANDLE threads[] = {start(quarter_thread), start(quarter_thread), start(quarter_thread)};
    quarter_thread(0);
    WaitForMultipleObjects(3, threads, TRUE, INFINITE);
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"serial", run_serial},
                                         {"forkjoin", run_forkjoin},
                                         {"balanced", run_balanced},
                                         {"queue", run_queue},
                                         {"lock", run_lock},
                                         {"sleep", run_sleep},
                                         {"timer", run_timer},
                                         {"crowd", run_crowd},
                                         {"children", run_children},
                                         {"many", run_many},
                                         {"handoff", run_handoff},
                                         {"fine-forkjoin", run_fine_forkjoin},
                                         {"long-child", run_long_child},
                                         {"short-child", run_short_child},
                                         {"parked", run_parked},
                                         {"four", run_four},
                                         {0, 0}};
    return run_named(workloads, argc, argv);
}
