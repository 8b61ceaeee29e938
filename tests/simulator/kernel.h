// A model of Windows: cores, a ready queue, a quantum, the boost of a woken thread, the clock's
// tick, and suspension. Threads are coroutines. It shares no code or rule with the replay.
#include <setjmp.h>
#include <ucontext.h>

#define MOST_THREADS 1024
#define THREAD_STACK_BYTES (1 << 15)
#define MS 1e6
#define US 1e3
#define QUANTUM_NS (31.25 * MS)

enum { THREAD_READY, THREAD_RUNNING, THREAD_WAITING, THREAD_SUSPENDED, THREAD_ENDED };

typedef struct Fibre Fibre;
typedef void Routine(i32 argument);

struct Fibre {
    jmp_buf resume;
    Routine *routine;
    i32 argument, state, ticket;
    f64 left_ns, since_ns, quantum_end_ns;
    Fibre *next; // in the list that it waits or spins in
    i32 frame;   // its start function
    i32 stack;   // where it is
    Event call;  // the recorded call that it is in, if `in_call`
    b32 in_call, is_new;
    Sample seen;
    i32 *port_count; // of the workers that a port lets run, while this is one
};

typedef struct {
    f64 at_ns;
    i32 thread, ticket;
} Alarm;

static struct {
    f64 now_ns, tick_ns;
    f64 idle_ns; // in which no thread ran, and none was in a stretched sleep
    i32 cores, busy, count, stretched;
    Fibre threads[MOST_THREADS], *self;
    i32 ready[MOST_THREADS], ready_count;
    Alarm alarms[1 << 16];
    i32 alarm_count;
    jmp_buf loop;
    Random luck;
} kernel;

static i32 number_of(const Fibre *thread) { return (i32)(thread - kernel.threads); }

static void set_alarm(Fibre *thread, f64 at_ns)
{
    i32 at = ++kernel.alarm_count;
    CHECK(at < BASE_COUNT(kernel.alarms));
    for (; at > 1 && kernel.alarms[at / 2].at_ns > at_ns; at /= 2)
        kernel.alarms[at] = kernel.alarms[at / 2];
    kernel.alarms[at] = (Alarm){at_ns, number_of(thread), ++thread->ticket};
}

static Alarm take_alarm(void)
{
    Alarm *heap = kernel.alarms, first = heap[1], last = heap[kernel.alarm_count--];
    i32 at = 1;
    while (2 * at <= kernel.alarm_count) {
        i32 child =
            2 * at + (2 * at < kernel.alarm_count && heap[2 * at + 1].at_ns < heap[2 * at].at_ns);
        if (last.at_ns <= heap[child].at_ns) break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return first;
}

static void keep_running(Fibre *thread)
{
    thread->since_ns = kernel.now_ns;
    set_alarm(thread, BASE_MIN(kernel.now_ns + thread->left_ns, thread->quantum_end_ns));
}

static void leave_core(Fibre *thread, i32 state)
{
    thread->left_ns = BASE_MAX(thread->left_ns - (kernel.now_ns - thread->since_ns), 0);
    thread->state = state;
    thread->ticket++;
    kernel.busy--;
}

static void make_ready(Fibre *thread, b32 goes_first)
{
    thread->state = THREAD_READY;
    thread->ticket++;
    if (goes_first)
        memmove(kernel.ready + 1, kernel.ready, sizeof(i32) * (size_t)kernel.ready_count);
    kernel.ready[goes_first ? 0 : kernel.ready_count] = number_of(thread);
    kernel.ready_count++;
}

static void fill_cores(void)
{
    while (kernel.busy < kernel.cores && kernel.ready_count) {
        Fibre *thread = &kernel.threads[kernel.ready[0]];
        memmove(kernel.ready, kernel.ready + 1, sizeof(i32) * (size_t)--kernel.ready_count);
        kernel.busy++;
        thread->state = THREAD_RUNNING;
        thread->quantum_end_ns = kernel.now_ns + QUANTUM_NS;
        keep_running(thread);
    }
}

// A woken thread is boosted, and takes the core of one that has run for a while.
static void wake(Fibre *thread)
{
    thread->left_ns = (5 + 20 * base_uniform(&kernel.luck)) * US;
    i64 start = base_between(&kernel.luck, 0, kernel.count - 1);
    for (i32 i = 0; i < kernel.count && kernel.busy == kernel.cores; i++) {
        Fibre *other = &kernel.threads[(start + i) % kernel.count];
        if (other->state != THREAD_RUNNING || other == kernel.self ||
            other->quantum_end_ns - kernel.now_ns > QUANTUM_NS / 2)
            continue;
        leave_core(other, THREAD_READY);
        make_ready(other, 1);
    }
    make_ready(thread, 1);
}

static void yield(void)
{
    if (!_setjmp(kernel.self->resume)) _longjmp(kernel.loop, 1);
}

static void compute(f64 length_ns)
{
    kernel.self->left_ns = length_ns;
    keep_running(kernel.self);
    yield();
}

// Until another thread wakes this one or, if `until_ns` is not negative, until then.
static void block(f64 until_ns)
{
    leave_core(kernel.self, THREAD_WAITING);
    if (until_ns >= 0) set_alarm(kernel.self, until_ns);
    yield();
}

static f64 next_tick_ns(f64 time_ns)
{
    return (f64)((i64)(time_ns / kernel.tick_ns) + 1) * kernel.tick_ns;
}

// Ends the thread's present work at once, as when the flag that it spins on is set.
static void cut_short(Fibre *thread)
{
    thread->left_ns = 0;
    if (thread->state == THREAD_RUNNING) keep_running(thread);
}

static void suspend(Fibre *thread, f64 length_ns)
{
    leave_core(thread, THREAD_SUSPENDED);
    set_alarm(thread, kernel.now_ns + length_ns);
}

static void thread_body(void)
{
    kernel.self->routine(kernel.self->argument);
    leave_core(kernel.self, THREAD_ENDED);
    _longjmp(kernel.loop, 1);
}

static Fibre *start_thread(Routine *routine, i32 argument, i32 frame)
{
    CHECK(kernel.count < MOST_THREADS);
    Fibre *thread = &kernel.threads[kernel.count++];
    *thread = (Fibre){.routine = routine,
                      .argument = argument,
                      .left_ns = 60 * US,
                      .frame = frame,
                      .stack = frame,
                      .is_new = 1};
    make_ready(thread, 0);
    return thread;
}

static void go_on(Fibre *thread)
{
    static char stacks[MOST_THREADS][THREAD_STACK_BYTES];
    static ucontext_t context;
    kernel.self = thread;
    if (_setjmp(kernel.loop)) {
        kernel.self = 0;
        return;
    }
    if (!thread->is_new) _longjmp(thread->resume, 1);
    thread->is_new = 0;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[number_of(thread)], .ss_size = THREAD_STACK_BYTES};
    makecontext(&context, thread_body, 0);
    setcontext(&context);
}

// Returns whether the first thread is still there at `until_ns`.
static b32 run_until(f64 until_ns)
{
    for (fill_cores(); kernel.threads[0].state != THREAD_ENDED; fill_cores()) {
        CHECK(kernel.alarm_count);
        if (kernel.alarms[1].at_ns > until_ns) return kernel.now_ns = until_ns, 1;
        Alarm alarm = take_alarm();
        Fibre *thread = &kernel.threads[alarm.thread];
        if (alarm.ticket != thread->ticket) continue;
        if (!kernel.busy && !kernel.stretched) kernel.idle_ns += alarm.at_ns - kernel.now_ns;
        kernel.now_ns = alarm.at_ns;
        if (thread->state == THREAD_WAITING) {
            wake(thread);
        } else if (thread->state == THREAD_SUSPENDED) {
            if (thread->port_count) ++*thread->port_count;
            make_ready(thread, 1);
        } else if (thread->since_ns + thread->left_ns <= kernel.now_ns) {
            thread->left_ns = 0;
            go_on(thread);
        } else {
            leave_core(thread, THREAD_READY);
            make_ready(thread, 0);
        }
    }
    return 0;
}

static void boot(i32 cores, f64 tick_ns, Random luck)
{
    kernel.now_ns = kernel.busy = kernel.count = kernel.ready_count = kernel.alarm_count = 0;
    kernel.idle_ns = kernel.stretched = 0;
    kernel.cores = cores;
    kernel.tick_ns = tick_ns;
    kernel.luck = luck;
}
