// Pools, a lock, a ring and pipes, with hand-offs of about a millisecond.
#include "work.h"

// clang-format off
WORK(cull); WORK(skin); WORK(gather); WORK(execute); WORK(append); WORK(decode); WORK(show);
WORK(ask); WORK(solve); WORK(collide); WORK(integrate); WORK(stream_in);
// clang-format on

enum { SCENE = 16 };
static Channel queued = {.room = SCENE}, done = {.room = SCENE};
static volatile LONG tickets;

static DWORD WINAPI scene_thread(UNUSED void *argument)
{
    for (;;) {
        channel_move(&queued, -1);
        if (InterlockedIncrement(&tickets) % 4 == 1) skin(1.6);
        else cull(0.3);
        channel_move(&done, 1);
    }
}

// Two workers take a scene's unlike tasks from a queue with a condition variable.
static void run_scene(void)
{
    start(scene_thread);
    start(scene_thread);
    for (int i = 0; i < 130; i++) {
        channel_move(&queued, SCENE);
        channel_move(&done, -SCENE);
        gather(2);
    }
}

static SRWLOCK journal;

static DWORD WINAPI journal_thread(UNUSED void *argument)
{
    for (int i = 0; i < 900; i++) {
        execute(0.7);
        AcquireSRWLockExclusive(&journal);
        append(0.25);
        ReleaseSRWLockExclusive(&journal);
    }
    return 0;
}

// A lock that is held half of the time.
static void run_journal(void) { run_threads(journal_thread, 2); }

enum { FRAMES = 300, RING = 4 };
static volatile LONG head, tail;

static DWORD WINAPI decode_thread(UNUSED void *argument)
{
    for (; head < FRAMES; InterlockedIncrement(&head)) {
        while (head - tail == RING) YieldProcessor();
        decode(3);
    }
    return 0;
}

// A ring without locks, whose faster end spins.
static void run_ring(void)
{
    start(decode_thread);
    for (; tail < FRAMES; InterlockedIncrement(&tail)) {
        while (head == tail) YieldProcessor();
        show(1);
    }
}

static HANDLE questions[2], answers[2];

static DWORD WINAPI solver_thread(UNUSED void *argument)
{
    char byte;
    for (DWORD size; ReadFile(questions[0], &byte, 1, &size, 0);) {
        solve(0.9);
        WriteFile(answers[1], &byte, 1, &size, 0);
    }
    return 0;
}

// Questions and answers over two pipes.
static void run_oracle(void)
{
    char byte = 0;
    CreatePipe(&questions[0], &questions[1], 0, 0);
    CreatePipe(&answers[0], &answers[1], 0, 0);
    start(solver_thread);
    for (DWORD i = 0, size; i < 600; i++) {
        ask(0.45);
        WriteFile(questions[1], &byte, 1, &size, 0);
        ReadFile(answers[0], &byte, 1, &size, 0);
    }
}

static HANDLE streamed;

static void CALLBACK stream_task(UNUSED PTP_CALLBACK_INSTANCE instance, UNUSED void *argument)
{
    stream_in(8);
    SetEvent(streamed);
}

// Each step leaves a task to Windows' thread pool, and finds it done when it is needed.
static void run_physics(void)
{
    streamed = CreateEventA(0, 0, 0, 0);
    for (int i = 0; i < 30; i++) {
        TrySubmitThreadpoolCallback(stream_task, 0, 0);
        collide(22);
        WaitForSingleObject(streamed, INFINITE);
        integrate(8);
    }
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"scene", run_scene},     {"journal", run_journal},
                                         {"ring", run_ring},       {"oracle", run_oracle},
                                         {"physics", run_physics}, {0, 0}};
    return run_named(workloads, argc, argv);
}
