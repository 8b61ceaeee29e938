// More workloads with coarse hand-offs, with other shapes and other Windows primitives than
// workloads.c.
#include "work.h"

// clang-format off
WORK(decode); WORK(filter); WORK(encode); WORK(scan); WORK(compile); WORK(optimise); WORK(assemble);
WORK(even_half); WORK(odd_half); WORK(reduce); WORK(serve); WORK(flush); WORK(generate);
WORK(digest); WORK(lookup); WORK(update); WORK(prefetch); WORK(simulate); WORK(draw); WORK(present);
// clang-format on

enum { FRAMES = 40, CHANNEL_ROOM = 2 };

static Channel decoded = {.room = CHANNEL_ROOM}, filtered = {.room = CHANNEL_ROOM};

static DWORD WINAPI decode_thread(UNUSED void *argument)
{
    for (int i = 0; i < FRAMES; i++) {
        decode(10);
        channel_move(&decoded, 1);
    }
    return 0;
}

static DWORD WINAPI filter_thread(UNUSED void *argument)
{
    for (int i = 0; i < FRAMES; i++) {
        channel_move(&decoded, -1);
        filter(28);
        channel_move(&filtered, 1);
    }
    return 0;
}

// Three stages, joined by condition variables.
static void run_pipeline(void)
{
    start(decode_thread);
    start(filter_thread);
    for (int i = 0; i < FRAMES; i++) {
        channel_move(&filtered, -1);
        encode(10);
    }
}

static volatile LONG next_task;

static void CALLBACK pool_worker(UNUSED PTP_CALLBACK_INSTANCE instance, UNUSED void *argument,
                                 UNUSED PTP_WORK work)
{
    for (LONG task; (task = InterlockedIncrement(&next_task)) <= 30;) {
        compile(15 + task * 7 % 30);
        optimise(task % 3 ? 10 : 30);
    }
}

// Two workers of Windows' thread pool share uneven tasks, between two serial phases.
static void run_pool(void)
{
    PTP_WORK work = CreateThreadpoolWork(pool_worker, 0, 0);
    scan(150);
    SubmitThreadpoolWork(work);
    SubmitThreadpoolWork(work);
    WaitForThreadpoolWorkCallbacks(work, FALSE);
    assemble(200);
}

static Channel started = {.room = CHANNEL_ROOM}, ended = {.room = CHANNEL_ROOM};

static DWORD WINAPI odd_thread(UNUSED void *argument)
{
    for (int i = 0; i < 20; i++) {
        channel_move(&started, -1);
        odd_half(i % 2 ? 50 : 20);
        channel_move(&ended, 1);
    }
    return 0;
}

// The longer leg changes sides every round.
static void run_seesaw(void)
{
    start(odd_thread);
    for (int i = 0; i < 20; i++) {
        channel_move(&started, 1);
        even_half(i % 2 ? 40 : 45);
        channel_move(&ended, -1);
        reduce(10);
    }
}

static DWORD WINAPI flush_thread(void *stop)
{
    while (WaitForSingleObject(stop, 30) == WAIT_TIMEOUT) flush(15);
    return 0;
}

// A background thread wakes on a timeout, and nothing waits for it.
static void run_background(void)
{
    CreateThread(0, 0, flush_thread, CreateEventA(0, 1, 0, 0), 0, 0);
    for (int i = 0; i < 50; i++) serve(20);
}

static void run_writer(void)
{
    DWORD written;
    for (int i = 0; i < 40; i++) {
        generate(25);
        WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), "x", 1, &written, 0);
    }
}

// A child process feeds its parent through a pipe.
static void run_pipe(void)
{
    SECURITY_ATTRIBUTES inherited = {sizeof(inherited), 0, TRUE};
    HANDLE reader, writer;
    DWORD got;
    char byte;
    CreatePipe(&reader, &writer, &inherited, 0);
    HANDLE child = spawn("writer", writer);
    CloseHandle(writer);
    while (ReadFile(reader, &byte, 1, &got, 0)) digest(17);
    join(child);
}

static DWORD WINAPI prefetch_thread(UNUSED void *argument)
{
    prefetch(600);
    return 0;
}

// Two functions take turns far faster than a slice, beside a thread with slack.
static void run_mixed(void)
{
    HANDLE thread = start(prefetch_thread);
    for (int i = 0; i < 10000; i++) {
        lookup(0.07);
        update(0.03);
    }
    join(thread);
}

static volatile LONG asked, drawn;

static __attribute__((noinline)) void spin_until(const volatile LONG *counter, LONG value)
{
    while (*counter < value) continue;
}

static DWORD WINAPI draw_thread(UNUSED void *argument)
{
    for (int i = 1; i <= 25; i++) {
        spin_until(&asked, i);
        draw(30);
        drawn = i;
    }
    return 0;
}

// A fork-join in which the threads spin, so that neither is ever seen to block.
static void run_spinning(void)
{
    start(draw_thread);
    for (int i = 1; i <= 25; i++) {
        asked = i;
        simulate(20);
        spin_until(&drawn, i);
        present(10);
    }
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {
        {"pipeline", run_pipeline},     {"pool", run_pool},         {"seesaw", run_seesaw},
        {"background", run_background}, {"writer", run_writer},     {"pipe", run_pipe},
        {"mixed", run_mixed},           {"spinning", run_spinning}, {0, 0}};
    return run_named(workloads, argc, argv);
}
