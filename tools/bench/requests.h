// Requests, for programs that never end; it follows work.h. With a number of seconds in the
// environment variable STOP, a program ends by itself and prints its time per unit and its mean
// latency in milliseconds.
static double stop_ms, started_ms, latency_ms;
static long units;
static SRWLOCK count_lock;

static void count_unit(double begun_ms)
{
    AcquireSRWLockExclusive(&count_lock);
    if (!started_ms && getenv("STOP")) stop_ms = 1000 * strtod(getenv("STOP"), 0);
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

POINT(request_read)
POINT(reply_sent)

static HANDLE port;
static double queued_ms[1 << 12];
static void (*answer_request)(void);

static DWORD WINAPI queue_thread(UNUSED void *argument)
{
    DWORD size;
    OVERLAPPED *overlapped;
    for (ULONG_PTR slot; GetQueuedCompletionStatus(port, &size, &slot, &overlapped, INFINITE);) {
        answer_request();
        reply_sent();
        count_unit(queued_ms[slot]);
    }
    return 0;
}

// Requests come at random, one in `gap_ms` on average, and queue for the workers. The draws repeat,
// so that a short run has the load of a long one.
static void queue_requests(void (*answer)(void), DWORD workers, int gap_ms)
{
    answer_request = answer;
    port = CreateIoCompletionPort(INVALID_HANDLE_VALUE, 0, 0, workers);
    while (workers--) start(queue_thread);
    double due_ms = now_ms();
    for (ULONG_PTR slot = 0;; slot = (slot + 1) % ARRAYSIZE(queued_ms)) {
        if (slot % 64 == 0) srand(1);
        while (rand() % (gap_ms + 1)) due_ms++;
        sleep_until(due_ms);
        queued_ms[slot] = now_ms();
        request_read();
        PostQueuedCompletionStatus(port, 0, slot, 0);
    }
}
