// Programs that never end: a game, a loopback server with its clients, and a queue. With a number
// of seconds in the environment variable STOP, each ends by itself and prints its time per unit and
// its mean latency in milliseconds.
#include "game.h"

// clang-format off
WORK(parse); WORK(look_up); WORK(format);
// clang-format on

static double stop_ms, started_ms, latency_ms;
static long units;
static SRWLOCK count_lock;

static void count_unit(double begun_ms)
{
    AcquireSRWLockExclusive(&count_lock);
    if (!started_ms) started_ms = begun_ms;
    latency_ms += now_ms() - begun_ms;
    units++;
    if (stop_ms && now_ms() - started_ms > stop_ms) {
        printf("%f %f\n", (now_ms() - started_ms) / units, latency_ms / units);
        exit(0);
    }
    ReleaseSRWLockExclusive(&count_lock);
}

#define POINT(name) \
    static volatile LONG name##_calls; \
    __attribute__((noinline)) void name(void) { InterlockedIncrement(&name##_calls); }

POINT(begin_frame)
POINT(end_frame)
POINT(request_read)
POINT(reply_sent)

static void play(double frame_ms)
{
    start_game();
    for (double due_ms = now_ms();; sleep_until(due_ms += frame_ms)) {
        double begun_ms = now_ms();
        begin_frame();
        play_frame();
        end_frame();
        count_unit(begun_ms);
    }
}

static void run_uncapped(void) { play(0); }
static void run_capped(void) { play(25); }

enum { CLIENTS = 4 };

typedef struct {
    OVERLAPPED overlapped;
    SOCKET peer;
    char byte;
} Connection;

static HANDLE port;
static CRITICAL_SECTION table_lock;
static struct sockaddr_in address;
static double period_ms;

static void receive(Connection *connection)
{
    WSABUF buffer = {1, &connection->byte};
    DWORD flags = 0;
    WSARecv(connection->peer, &buffer, 1, 0, &flags, &connection->overlapped, 0);
}

static DWORD WINAPI server_thread(UNUSED void *argument)
{
    DWORD size;
    ULONG_PTR key;
    for (Connection *connection;
         GetQueuedCompletionStatus(port, &size, &key, (OVERLAPPED **)&connection, INFINITE);) {
        double begun_ms = now_ms();
        request_read();
        parse(0.5);
        EnterCriticalSection(&table_lock);
        look_up(2);
        LeaveCriticalSection(&table_lock);
        format(0.3);
        send(connection->peer, &connection->byte, 1, 0);
        reply_sent();
        count_unit(begun_ms);
        receive(connection);
    }
    return 0;
}

static DWORD WINAPI client_thread(UNUSED void *argument)
{
    static volatile LONG clients;
    SOCKET server = connect_to(address);
    double due_ms = now_ms() + period_ms * InterlockedIncrement(&clients) / CLIENTS;
    for (char byte = 0;; due_ms += period_ms) {
        sleep_until(due_ms);
        send(server, &byte, 1, 0);
        recv(server, &byte, 1, 0);
    }
}

static void serve(double client_period_ms)
{
    static Connection connections[CLIENTS];
    SOCKET listener;
    period_ms = client_period_ms;
    address = listen_on_loopback(&listener);
    port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, 0, 0, 0);
    InitializeCriticalSection(&table_lock);
    for (int i = 0; i < CLIENTS; i++) {
        start(client_thread);
        connections[i].peer = accept(listener, 0, 0);
        CreateIoCompletionPort((HANDLE)connections[i].peer, port, 0, 0);
        receive(&connections[i]);
    }
    run_threads(server_thread, 2);
}

static double queued_ms[1 << 12];

static DWORD WINAPI queue_thread(UNUSED void *argument)
{
    DWORD size;
    OVERLAPPED *overlapped;
    for (ULONG_PTR slot; GetQueuedCompletionStatus(port, &size, &slot, &overlapped, INFINITE);) {
        parse(0.5);
        look_up(2);
        format(0.3);
        reply_sent();
        count_unit(queued_ms[slot]);
    }
    return 0;
}

// Requests come at random, one in five milliseconds on average, and queue for one worker. The
// draws repeat, so that a short run has the load of a long one.
static void run_queued(void)
{
    port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, 0, 0, 1);
    start(queue_thread);
    double due_ms = now_ms();
    for (ULONG_PTR slot = 0;; slot = (slot + 1) % ARRAYSIZE(queued_ms)) {
        if (slot % 64 == 0) srand(1);
        while (rand() % 6) due_ms++;
        sleep_until(due_ms);
        queued_ms[slot] = now_ms();
        request_read();
        PostQueuedCompletionStatus(port, 0, slot, 0);
    }
}

static void run_waiting(void) { serve(0); }
static void run_scheduled(void) { serve(28); }

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"uncapped", run_uncapped}, {"capped", run_capped},
                                         {"waiting", run_waiting},   {"scheduled", run_scheduled},
                                         {"queued", run_queued},     {0, 0}};
    if (getenv("STOP")) stop_ms = 1000 * strtod(getenv("STOP"), 0);
    return run_named(workloads, argc, argv);
}
