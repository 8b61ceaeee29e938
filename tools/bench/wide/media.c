// Windows' own pool, a tree of threads, and a pipeline. `media NAME ROUNDS`.
#include "idle.h"

// clang-format off
IDLE(fetch); IDLE(shade); IDLE(merge); IDLE(encode); IDLE(mux);
// clang-format on

static int rounds;
static volatile LONG next;

static void CALLBACK shade_tile(UNUSED PTP_CALLBACK_INSTANCE instance, UNUSED void *context,
                                UNUSED PTP_WORK work)
{
    fetch(2);
    shade(InterlockedIncrement(&next) % 5 ? 4 : 11);
}

// The system's own thread pool, held to the number of cores. Left to grow by itself, it gets a
// different number of threads in each run.
static void run_tiles(void)
{
    TP_CALLBACK_ENVIRON environment = {.Version = 1, .Pool = CreateThreadpool(0)};
    SetThreadpoolThreadMaximum(environment.Pool, cores());
    SetThreadpoolThreadMinimum(environment.Pool, cores());
    PTP_WORK work = CreateThreadpoolWork(shade_tile, 0, &environment);
    for (int i = 0; i < rounds; i++) {
        for (int tile = 0; tile < 50; tile++) SubmitThreadpoolWork(work);
        WaitForThreadpoolWorkCallbacks(work, FALSE);
        merge(12);
    }
}

// Each call halves its range between itself and a new thread.
static DWORD WINAPI sort_range(void *width) // NOLINT(misc-no-recursion): the workload
{
    size_t half = (size_t)width / 2;
    if (!half) return fetch(30), 0;
    HANDLE other = CreateThread(0, 0, sort_range, (void *)half, 0, 0);
    sort_range((void *)half);
    WaitForSingleObject(other, INFINITE);
    merge(5.0 * (double)half);
    return !CloseHandle(other);
}

static void run_tree(void)
{
    for (int i = 0; i < rounds; i++) sort_range((void *)(size_t)cores());
}

static HANDLE room, frames, packets;

static DWORD WINAPI encode_thread(UNUSED void *argument)
{
    for (; !WaitForSingleObject(frames, INFINITE); ReleaseSemaphore(packets, 1, 0)) encode(24);
    return 0;
}

static DWORD WINAPI fetch_thread(UNUSED void *argument)
{
    for (; !WaitForSingleObject(room, INFINITE); ReleaseSemaphore(frames, 1, 0)) fetch(2);
    return 0;
}

// A reader, encoders and a writer, with a limit on the frames under way.
static void run_video(void)
{
    room = CreateSemaphoreA(0, 12, 1000, 0);
    frames = CreateSemaphoreA(0, 0, 1000, 0);
    packets = CreateSemaphoreA(0, 0, 1000, 0);
    start(fetch_thread);
    for (DWORD i = 2; i < cores(); i++) start(encode_thread);
    for (int i = 0; i < 15 * rounds; i++, ReleaseSemaphore(room, 1, 0)) {
        WaitForSingleObject(packets, INFINITE);
        mux(2.8);
    }
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {
        {"tiles", run_tiles}, {"tree", run_tree}, {"video", run_video}, {0, 0}};
    rounds = rounds_of(argc, argv);
    return run_named(workloads, argc, argv);
}
