// Workloads shaped like small applications: a job pool, buffers, a cache, a proxy and a service.
#include "work.h"

// clang-format off
WORK(plan_wave); WORK(big_task); WORK(small_task); WORK(fill); WORK(drain); WORK(hash_key);
WORK(hot_shard); WORK(cold_shard); WORK(compose); WORK(route); WORK(backend); WORK(audit);
WORK(warm_up); WORK(on_tick); WORK(shut_down); WORK(split); WORK(deep_leaf); WORK(shallow_leaf);
WORK(combine);
// clang-format on

enum { WAVE = 9 };
static HANDLE tasks, wave_done;
static volatile LONG taken, finished;

static DWORD WINAPI wave_thread(UNUSED void *argument)
{
    while (WaitForSingleObject(tasks, INFINITE) == WAIT_OBJECT_0) {
        if (InterlockedIncrement(&taken) % WAVE == 1) big_task(9);
        else small_task(1.3);
        if (InterlockedIncrement(&finished) % WAVE == 0) SetEvent(wave_done);
    }
    return 0;
}

// A semaphore hands waves of one big task and many small ones to two workers.
static void run_waves(void)
{
    tasks = CreateSemaphoreA(0, 0, WAVE, 0);
    wave_done = CreateEventA(0, 0, 0, 0);
    start(wave_thread);
    start(wave_thread);
    for (int i = 0; i < 70; i++) {
        plan_wave(2.5);
        ReleaseSemaphore(tasks, WAVE, 0);
        WaitForSingleObject(wave_done, INFINITE);
    }
}

enum { BUFFERS = 1000 };
static HANDLE filled[2], emptied[2];

static DWORD WINAPI drain_thread(UNUSED void *argument)
{
    for (int i = 0; i < BUFFERS; i++) {
        WaitForSingleObject(filled[i % 2], INFINITE);
        drain(0.3);
        SetEvent(emptied[i % 2]);
    }
    return 0;
}

static void run_double_buffer(void)
{
    for (int i = 0; i < 2; i++) {
        filled[i] = CreateEventA(0, 0, 0, 0);
        emptied[i] = CreateEventA(0, 0, 1, 0);
    }
    HANDLE thread = start(drain_thread);
    for (int i = 0; i < BUFFERS; i++) {
        WaitForSingleObject(emptied[i % 2], INFINITE);
        fill(0.8);
        SetEvent(filled[i % 2]);
    }
    join(thread);
}

static CRITICAL_SECTION shards[2];

static DWORD WINAPI shard_thread(UNUSED void *argument)
{
    for (int i = 0; i < 1300; i++) {
        hash_key(0.15);
        EnterCriticalSection(&shards[i % 3 == 0]);
        if (i % 3) hot_shard(0.5);
        else cold_shard(0.2);
        LeaveCriticalSection(&shards[i % 3 == 0]);
    }
    return 0;
}

// A cache with two locks, of which one is nearly saturated.
static void run_shards(void)
{
    InitializeCriticalSection(&shards[0]);
    InitializeCriticalSection(&shards[1]);
    run_threads(shard_thread, 2);
}

static SOCKET front, back;
static struct sockaddr_in back_address;

static DWORD WINAPI backend_thread(UNUSED void *argument)
{
    SOCKET peer = accept(back, 0, 0);
    for (char byte; recv(peer, &byte, 1, 0) == 1; send(peer, &byte, 1, 0)) backend(1.2);
    return 0;
}

static DWORD WINAPI proxy_thread(UNUSED void *argument)
{
    SOCKET client = accept(front, 0, 0), server = connect_to(back_address);
    for (char byte; recv(client, &byte, 1, 0) == 1; send(client, &byte, 1, 0)) {
        route(0.5);
        send(server, &byte, 1, 0);
        audit(0.4);
        recv(server, &byte, 1, 0);
    }
    return 0;
}

// A client, a proxy and a backend. The proxy audits each request while the backend answers it.
static void run_proxy(void)
{
    struct sockaddr_in address = listen_on_loopback(&front);
    back_address = listen_on_loopback(&back);
    start(backend_thread);
    start(proxy_thread);
    SOCKET proxy = connect_to(address);
    for (int i = 0; i < 350; i++) {
        char byte = 0;
        compose(0.4);
        send(proxy, &byte, 1, 0);
        recv(proxy, &byte, 1, 0);
    }
}

static DWORD WINAPI tick_thread(UNUSED void *argument)
{
    HANDLE never = CreateEventA(0, 0, 0, 0);
    double due_ms = now_ms();
    for (int i = 0; i < 100; i++) {
        on_tick(2);
        double left_ms = (due_ms += 7) - now_ms();
        WaitForSingleObject(never, left_ms > 0 ? (DWORD)left_ms : 0);
    }
    return 0;
}

// A service whose ticks keep to a clock by timed waits.
static void run_ticks(void)
{
    warm_up(200);
    join(start(tick_thread));
    shut_down(100);
}

static DWORD WINAPI leaf_thread(UNUSED void *argument)
{
    deep_leaf(9);
    return 0;
}

// A new thread for the larger half of each problem.
static void run_halves(void)
{
    for (int i = 0; i < 65; i++) {
        split(1.5);
        HANDLE thread = start(leaf_thread);
        shallow_leaf(6);
        join(thread);
        combine(3);
    }
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"waves", run_waves},
                                         {"double-buffer", run_double_buffer},
                                         {"shards", run_shards},
                                         {"proxy", run_proxy},
                                         {"ticks", run_ticks},
                                         {"halves", run_halves},
                                         {0, 0}};
    return run_named(workloads, argc, argv);
}
