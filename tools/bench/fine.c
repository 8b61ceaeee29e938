// Workloads whose threads hand off in a millisecond or less, spin, poll or keep to a clock.
#include "game.h"

// clang-format off
WORK(refresh_cache); WORK(parse_request); WORK(bump_stats); WORK(heavy); WORK(light);
WORK(frame_work); WORK(animate); WORK(collide); WORK(submit); WORK(produce); WORK(consume);
WORK(prepare); WORK(answer); WORK(compute); WORK(report); WORK(load_level);
// clang-format on

static CRITICAL_SECTION cache_lock;
static SRWLOCK stats_lock;

static DWORD WINAPI request_thread(UNUSED void *argument)
{
    for (int i = 0; i < 2000; i++) {
        parse_request(0.05);
        EnterCriticalSection(&cache_lock);
        refresh_cache(0.09);
        LeaveCriticalSection(&cache_lock);
        AcquireSRWLockExclusive(&stats_lock);
        bump_stats(0.0004);
        ReleaseSRWLockExclusive(&stats_lock);
    }
    return 0;
}

// Four threads and a saturated lock.
static void run_locks(void)
{
    InitializeCriticalSection(&cache_lock);
    run_threads(request_thread, 4);
}

static volatile LONG turns[2];

static __attribute__((noinline)) void meet(int me)
{
    InterlockedIncrement(&turns[me]);
    while (turns[!me] < turns[me]) YieldProcessor();
}

static DWORD WINAPI barrier_thread(UNUSED void *argument)
{
    for (;;) {
        heavy(0.6);
        meet(1);
    }
}

static void run_barrier(void)
{
    start(barrier_thread);
    for (int i = 0; i < 1500; i++) {
        light(0.2);
        meet(0);
    }
}

static void run_timer_60hz(void)
{
    HANDLE timer = CreateWaitableTimerA(0, 0, 0);
    LARGE_INTEGER due = {.QuadPart = -166667};
    SetWaitableTimer(timer, &due, 17, 0, 0, 0);
    for (int i = 0; i < 55; i++) {
        frame_work(5);
        WaitForSingleObject(timer, INFINITE);
    }
}

// Loading counts; the frames after it sleep away whatever time they have left.
static void run_capped(void)
{
    load_level(250);
    double due_ms = now_ms();
    for (int i = 0; i < 45; i++) {
        frame_work(7);
        sleep_until(due_ms += 16);
    }
}

static void run_game(void)
{
    start_game();
    for (int i = 0; i < 100; i++) play_frame();
}

enum { JOBS = 24 };
static SRWLOCK job_lock;
static CONDITION_VARIABLE job_ready, jobs_finished;
static int jobs_queued, jobs_open;

static DWORD WINAPI job_thread(UNUSED void *argument)
{
    AcquireSRWLockExclusive(&job_lock);
    for (;;) {
        while (!jobs_queued) SleepConditionVariableSRW(&job_ready, &job_lock, INFINITE, 0);
        int job = jobs_queued--;
        ReleaseSRWLockExclusive(&job_lock);
        if (job % 3) animate(0.1 + 0.05 * (job % 4));
        else collide(0.5);
        AcquireSRWLockExclusive(&job_lock);
        if (!--jobs_open) WakeConditionVariable(&jobs_finished);
    }
}

// Two workers share each frame's tasks of 0.1 to 0.5 ms.
static void run_jobs(void)
{
    start(job_thread);
    start(job_thread);
    for (int frame = 0; frame < 200; frame++) {
        AcquireSRWLockExclusive(&job_lock);
        jobs_queued = jobs_open = JOBS;
        WakeAllConditionVariable(&job_ready);
        while (jobs_open) SleepConditionVariableSRW(&jobs_finished, &job_lock, INFINITE, 0);
        ReleaseSRWLockExclusive(&job_lock);
        submit(1.2);
    }
}

enum { ITEMS = 2000 };
static Channel queue = {.room = 4};

static DWORD WINAPI producer_thread(UNUSED void *argument)
{
    for (int i = 0; i < ITEMS; i++) {
        produce(0.3);
        channel_move(&queue, 1);
    }
    return 0;
}

// Nobody joins the producer, so only the queue says that a faster consumer would run dry.
static void run_small_queue(void)
{
    start(producer_thread);
    for (int i = 0; i < ITEMS; i++) {
        channel_move(&queue, -1);
        consume(0.45);
    }
}

static SOCKET listener;

static DWORD WINAPI reply_thread(UNUSED void *argument)
{
    SOCKET peer = accept(listener, 0, 0);
    for (char byte; recv(peer, &byte, 1, 0) == 1; send(peer, &byte, 1, 0)) answer(0.5);
    return 0;
}

static void run_request(void)
{
    struct sockaddr_in address = listen_on_loopback(&listener);
    start(reply_thread);
    SOCKET server = connect_to(address);
    for (int i = 0; i < 1100; i++) {
        char byte = 0;
        prepare(0.25);
        send(server, &byte, 1, 0);
        recv(server, &byte, 1, 0);
    }
}

static volatile LONG computed;

static DWORD WINAPI compute_thread(UNUSED void *argument)
{
    compute(60);
    computed = 1;
    return 0;
}

static void run_polling(void)
{
    for (int i = 0; i < 12; i++) {
        computed = 0;
        CloseHandle(start(compute_thread));
        prepare(20);
        while (!computed) Sleep(1);
        report(20);
    }
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"locks", run_locks},
                                         {"barrier", run_barrier},
                                         {"timer-60hz", run_timer_60hz},
                                         {"capped", run_capped},
                                         {"game", run_game},
                                         {"jobs", run_jobs},
                                         {"small-queue", run_small_queue},
                                         {"request", run_request},
                                         {"polling", run_polling},
                                         {0, 0}};
    return run_named(workloads, argc, argv);
}
