// Workloads for further kinds of waiting: shared locks, pipes, ports, mutexes and child processes.
#include "work.h"

// clang-format off
WORK(query); WORK(commit); WORK(think); WORK(fetch); WORK(crunch); WORK(store); WORK(relax);
WORK(exchange); WORK(handle); WORK(dispatch); WORK(write_log); WORK(tick); WORK(lex); WORK(link_up);
WORK(pack); WORK(solve);
// clang-format on

static SRWLOCK table;

static DWORD WINAPI table_thread(UNUSED void *argument)
{
    for (int i = 0; i < 1200; i++) {
        think(0.15);
        AcquireSRWLockShared(&table);
        query(0.2);
        ReleaseSRWLockShared(&table);
        if (i % 4) continue;
        AcquireSRWLockExclusive(&table);
        commit(0.6);
        ReleaseSRWLockExclusive(&table);
    }
    return 0;
}

static void run_readers(void) { run_threads(table_thread, 2); }

enum { RECORDS = 900 };
static HANDLE reader, writer;

static DWORD WINAPI fetch_thread(UNUSED void *argument)
{
    static char record[1024];
    for (DWORD i = 0, size; i < RECORDS; i++) {
        fetch(0.25);
        WriteFile(writer, record, sizeof(record), &size, 0);
    }
    return 0;
}

// The reader is the slower end of a small pipe.
static void run_stream(void)
{
    static char record[1024];
    CreatePipe(&reader, &writer, 0, 4096);
    start(fetch_thread);
    for (DWORD i = 0, size; i < RECORDS; i++) {
        ReadFile(reader, record, sizeof(record), &size, 0);
        crunch(0.6);
        store(0.25);
    }
}

static HANDLE port, handled;

static DWORD WINAPI port_thread(UNUSED void *argument)
{
    DWORD size;
    ULONG_PTR key;
    for (OVERLAPPED *unused; GetQueuedCompletionStatus(port, &size, &key, &unused, INFINITE);) {
        handle(1.5);
        ReleaseSemaphore(handled, 1, 0);
    }
    return 0;
}

// Batches go through a completion port to two workers.
static void run_batches(void)
{
    port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, 0, 0, 0);
    handled = CreateSemaphoreA(0, 0, 100, 0);
    start(port_thread);
    start(port_thread);
    for (int batch = 0; batch < 100; batch++) {
        dispatch(3);
        for (ULONG_PTR i = 0; i < 8; i++) PostQueuedCompletionStatus(port, 0, i, 0);
        for (int i = 0; i < 8; i++) WaitForSingleObject(handled, INFINITE);
    }
}

static Channel messages = {.room = 1 << 20};

static DWORD WINAPI log_thread(UNUSED void *argument)
{
    for (;;) {
        channel_move(&messages, -1);
        write_log(0.4);
    }
}

// Nobody waits for the logger.
static void run_logger(void)
{
    start(log_thread);
    for (int i = 0; i < 500; i++) {
        tick(2);
        channel_move(&messages, 1);
    }
}

static HANDLE mutex;

static DWORD WINAPI mutex_thread(UNUSED void *argument)
{
    for (int i = 0; i < 150; i++) {
        relax(4);
        WaitForSingleObject(mutex, INFINITE);
        exchange(1.5);
        ReleaseMutex(mutex);
    }
    return 0;
}

// A kernel mutex that is seldom in the way.
static void run_mutex(void)
{
    mutex = CreateMutexA(0, 0, 0);
    run_threads(mutex_thread, 2);
}

static void run_unit(void) { lex(180); }

static void run_build(void)
{
    for (int i = 0; i < 3; i++) {
        HANDLE children[] = {spawn("unit", 0), spawn("unit", 0)};
        WaitForMultipleObjects(2, children, TRUE, INFINITE);
    }
    link_up(300);
}

static void run_step(void)
{
    pack(900);
    CloseHandle(GetStdHandle(STD_OUTPUT_HANDLE));
    Sleep(5);
}

// As a build tool does, this learns that its step is over when the step's pipe breaks, by a port.
static void run_piped(void)
{
    char name[64], text[64];
    snprintf(name, sizeof(name), "\\\\.\\pipe\\step-%lu", GetCurrentProcessId());
    SECURITY_ATTRIBUTES inherited = {sizeof(inherited), 0, TRUE};
    HANDLE ours =
               CreateNamedPipeA(name, PIPE_ACCESS_INBOUND | FILE_FLAG_OVERLAPPED, 0, 1, 0, 0, 0, 0),
           theirs = CreateFileA(name, GENERIC_WRITE, 0, &inherited, OPEN_EXISTING, 0, 0),
           port = CreateIoCompletionPort(ours, 0, 0, 0), child = spawn("step", theirs);
    CloseHandle(theirs);
    OVERLAPPED reading = {0}, *done;
    DWORD bytes;
    ULONG_PTR key;
    do ReadFile(ours, text, sizeof(text), 0, &reading);
    while (GetQueuedCompletionStatus(port, &bytes, &key, &done, INFINITE));
    join(child);
}

static HANDLE over;

static __attribute__((noinline)) int is_bored(void)
{
    return WaitForSingleObject(over, 800) == WAIT_TIMEOUT;
}

static DWORD WINAPI helper_thread(UNUSED void *argument)
{
    return is_bored() && WaitForSingleObject(over, INFINITE);
}

// A helper's first wait runs out, unless the work is faster.
static void run_helper(void)
{
    over = CreateEventA(0, TRUE, 0, 0);
    HANDLE helper = start(helper_thread);
    solve(900);
    SetEvent(over);
    join(helper);
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"readers", run_readers},
                                         {"stream", run_stream},
                                         {"batches", run_batches},
                                         {"logger", run_logger},
                                         {"mutex", run_mutex},
                                         {"unit", run_unit},
                                         {"build", run_build},
                                         {"step", run_step},
                                         {"piped", run_piped},
                                         {"helper", run_helper},
                                         {0, 0}};
    return run_named(workloads, argc, argv);
}
