// Programs that never end: a game, a loopback server with its clients, and a queue.
#include "game.h"
#include "requests.h"

// clang-format off
WORK(parse); WORK(look_up); WORK(format);
// clang-format on

POINT(begin_frame)
POINT(end_frame)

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

static void answer(void)
{
    parse(0.5);
    look_up(2);
    format(0.3);
}

static void run_queued(void) { queue_requests(answer, 1, 5); }
static void run_waiting(void) { serve(0); }
static void run_scheduled(void) { serve(28); }

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"uncapped", run_uncapped}, {"capped", run_capped},
                                         {"waiting", run_waiting},   {"scheduled", run_scheduled},
                                         {"queued", run_queued},     {0, 0}};
    return run_named(workloads, argc, argv);
}
