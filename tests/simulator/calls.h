// What simulated programs call, and the events that the recorder would make of it.

typedef struct {
    Fibre *first;
} Waiters;

typedef struct {
    i32 object, credit;
    b32 is_held;
    Waiters waiters;
} Mutex;

// An event that resets itself, a semaphore, a port or a thread pool's factory.
typedef struct {
    i32 object, count;
    i32 packets[4096], taken, posted;
    Waiters waiters;
    i32 limit, active; // a port's workers that may run, or 0; that do
    b32 is_factory;    // which counts releases, and has no packets
} Queue;

static struct {
    Ledger *ledger;
    Run *run; // null for a run that only gives the truth
    Map stacks;
    Names names;
    i32 objects;
    const char *faster; // the function whose work is halved
    f64 speed;          // of the machine in this run
    Waiters joiners[MOST_THREADS];
    i32 handles[MOST_THREADS];
} world;

// Names that start with Nt or Rtl are ntdll's, and one that starts with `spin` only waits.
static i32 frame_under(i32 parent, const char *name)
{
    Ledger *ledger = world.ledger;
    i32 stack =
        base_lookup(&arena, &world.stacks, base_mix((u64)name) + (u64)parent, ledger->stacks.count);
    if (stack < ledger->stacks.count) return stack;
    Span function = base_span(name);
    i32 address = base_intern(&arena, &world.names, function);
    if (address == ledger->addresses.count) {
        i64 start = 64 * (i64)address;
        *BASE_PUSH(&arena, ledger->addresses) =
            (Address){base_starts(function, "Nt") || base_starts(function, "Rtl"),
                      start,
                      start,
                      start + 64,
                      base_starts(function, "spin"),
                      address,
                      1};
        *BASE_PUSH(&arena, ledger->sources) = (Source){function};
    }
    *BASE_PUSH(&arena, ledger->stacks) = (Stack){parent, address};
    ledger->stacks.items[stack].owner = ledger_find_owner(ledger, stack);
    return stack;
}

static void record(Event event)
{
    if (world.run && world.run->recorded && !ledger_is_slowed(world.run))
        *BASE_PUSH(&arena, world.run->events) = event;
}

static void begin_call(u8 kind, const char *site, const char *call, i32 object, i64 value)
{
    Fibre *self = kernel.self;
    self->stack = frame_under(frame_under(self->frame, site), call);
    self->call = (Event){(i64)kernel.now_ns, 0, value, number_of(self), object, self->stack, kind};
    self->in_call = 1;
}

static void end_call(f64 cost_ns)
{
    if (cost_ns > 0) compute(cost_ns);
    kernel.self->call.end_ns = (i64)kernel.now_ns;
    kernel.self->in_call = 0;
    kernel.self->stack = kernel.self->frame;
    record(kernel.self->call);
}

// How long the thread's work or sleep takes where it now is, once its debt is paid.
static f64 slow_down(f64 length_ns)
{
    Run *run = world.run;
    if (!run || !ledger_is_slowed(run)) return length_ns;
    Writer name = {.arena = &scratch};
    Account account = {0};
    i32 stack = kernel.self->stack;
    b32 is_spared =
        run->experiment >= 0 &&
        column_in_experiment(world.ledger, &world.ledger->experiments.items[run->experiment], stack,
                             column_name(&name, world.ledger, stack, LEVEL_ROUTINE));
    account_bill(&account, account_terms(world.ledger, run), account_work(is_spared),
                 (i64)length_ns);
    run->saved_us += account.saved_ns / 1000;
    return length_ns + (f64)account_close(&account);
}

static void work(const char *function, f64 length_ns)
{
    kernel.self->stack = frame_under(kernel.self->frame, function);
    f64 jitter = BASE_MAX(1 + 0.03 * base_normal(&kernel.luck), 0.5);
    compute(slow_down(length_ns * world.speed * jitter /
                      (world.faster && !strcmp(world.faster, function) ? 2 : 1)));
}

static void enlist(Waiters *list, b32 goes_first)
{
    Fibre **place = &list->first;
    while (*place && !goes_first) place = &(*place)->next;
    kernel.self->next = *place;
    *place = kernel.self;
}

static Fibre *delist(Waiters *list)
{
    Fibre *first = list->first;
    if (first) list->first = first->next;
    return first;
}

// As a condition variable or a lock does it: no sleeper, no call.
static b32 alert(Waiters *list, const char *site)
{
    Fibre *sleeper = delist(list);
    if (!sleeper) return 0;
    begin_call(EVENT_ALERT, site, "NtAlertThreadByThreadId", -1, number_of(sleeper));
    wake(sleeper);
    end_call(2 * US);
    return 1;
}

static void alert_all(Waiters *list, const char *site)
{
    Waiters sleepers = *list;
    list->first = 0;
    while (alert(&sleepers, site)) continue;
}

static void await_alert(Waiters *list, const char *site)
{
    begin_call(EVENT_ALERTED, site, "NtWaitForAlertByThreadId", -1, 0);
    enlist(list, 0);
    block(-1);
    end_call(0);
}

// Locks are unfair, and are recorded only for a while after they were found taken.
static void lock(Mutex *mutex, const char *site)
{
    if (!mutex->object) mutex->object = ++world.objects;
    if (mutex->is_held) mutex->credit = 32;
    b32 is_recorded = mutex->credit > 0;
    if (is_recorded) begin_call(EVENT_LOCK, site, "RtlAcquireSRWLockExclusive", mutex->object, 0);
    while (mutex->is_held) {
        enlist(&mutex->waiters, 0);
        block(-1);
    }
    mutex->is_held = 1;
    if (is_recorded) end_call(0);
    compute(100);
}

static void release(Mutex *mutex, const char *site)
{
    if (mutex->credit) {
        mutex->credit--;
        begin_call(EVENT_UNLOCK, site, "RtlReleaseSRWLockExclusive", mutex->object, 0);
        end_call(0);
    }
    mutex->is_held = 0;
    alert(&mutex->waiters, site);
}

// As SleepConditionVariableSRW does from Windows 11 24H2 on, with no word of the lock. It does not
// sleep if `*next` has fallen behind `*end` meanwhile.
static void sleep_on_condition(Mutex *mutex, Waiters *sleepers, const i32 *next, const i32 *end)
{
    mutex->is_held = 0;
    alert(&mutex->waiters, "sleep_on_condition");
    if (*next >= *end) await_alert(sleepers, "sleep_on_condition");
    while (mutex->is_held) await_alert(&mutex->waiters, "retake");
    mutex->is_held = 1;
}

// Lets a waiter have what is queued, if the limit allows it.
static void release_taker(Queue *queue)
{
    if (!queue->count || !queue->waiters.first || (queue->limit && queue->active >= queue->limit))
        return;
    queue->count--;
    queue->active++;
    wake(delist(&queue->waiters));
}

static void post(Queue *queue, u8 kind, const char *site, i32 packet)
{
    b32 is_port = packet >= 0 && !queue->is_factory;
    if (!queue->object) queue->object = ++world.objects;
    begin_call(kind, site,
               is_port             ? "NtSetIoCompletion"
               : kind == EVENT_SET ? "NtSetEvent"
                                   : "NtReleaseSemaphore",
               is_port ? (1 << 20) + packet : queue->object,
               kind == EVENT_POST && !queue->is_factory);
    queue->packets[queue->posted++ % BASE_COUNT(queue->packets)] = packet;
    queue->count = kind == EVENT_SET ? 1 : queue->count + 1;
    release_taker(queue);
    end_call(2 * US);
}

// A port wakes its latest taker first.
static i32 take(Queue *queue, u8 kind, const char *site)
{
    if (!queue->object) queue->object = ++world.objects;
    begin_call(kind, site, kind == EVENT_TAKE ? "NtRemoveIoCompletion" : "NtWaitForSingleObject",
               queue->object, 0);
    if (kernel.self->port_count) queue->active--;
    if (queue->count && (!queue->limit || queue->active < queue->limit)) {
        queue->count--;
        queue->active++;
    } else {
        enlist(&queue->waiters, kind == EVENT_TAKE);
        block(-1);
    }
    i32 packet = queue->packets[queue->taken++ % BASE_COUNT(queue->packets)];
    if (queue->limit) kernel.self->port_count = &queue->active;
    if (kind == EVENT_TAKE && !queue->is_factory) kernel.self->call.object = (1 << 20) + packet;
    if (kind == EVENT_TAKE) kernel.self->call.value = queue->object;
    end_call(US);
    return packet;
}

static void sleep_for(const char *site, f64 length_ns)
{
    begin_call(EVENT_SLEEP, site, "NtDelayExecution", -1, (i64)length_ns);
    b32 is_stretched = world.run && world.run->recorded;
    kernel.stretched += is_stretched;
    block(next_tick_ns(kernel.now_ns + (is_stretched ? slow_down(length_ns) : length_ns)));
    kernel.stretched -= is_stretched;
    end_call(0);
}

// A request that comes from another machine at `due_ns`.
static void receive(const char *site, f64 due_ns)
{
    begin_call(EVENT_RECEIVE, site, "NtDeviceIoControlFile", (1 << 19) + number_of(kernel.self),
               64);
    if (due_ns > kernel.now_ns) block(due_ns);
    end_call(4 * US);
}

static void reply(const char *site)
{
    begin_call(EVENT_SEND, site, "NtDeviceIoControlFile", (1 << 19) + number_of(kernel.self), 64);
    end_call(8 * US);
}

// Spins until `stop_spinning`, or for `most_ns`.
static void spin(Waiters *list, f64 most_ns)
{
    kernel.self->stack = frame_under(kernel.self->frame, "spin_wait");
    enlist(list, 1);
    compute(most_ns);
    for (Fibre **place = &list->first; *place; place = &(*place)->next)
        if (*place == kernel.self) return (void)(*place = kernel.self->next);
}

static void stop_spinning(Waiters *list)
{
    while (list->first) cut_short(delist(list));
}

static i32 create(Routine *routine, const char *name, i32 argument)
{
    i32 thread = kernel.count;
    begin_call(EVENT_CREATE, name, "NtCreateThreadEx", world.handles[thread] = ++world.objects,
               thread);
    world.joiners[thread] = (Waiters){0};
    start_thread(routine, argument, frame_under(frame_under(-1, "RtlUserThreadStart"), name));
    end_call(30 * US);
    return thread;
}

// The last thing that a thread does.
static void finish(void)
{
    b32 is_first = !number_of(kernel.self);
    begin_call(is_first ? EVENT_QUIT : EVENT_EXIT, "finish", "NtTerminateThread", -1, 0);
    end_call(0);
    if (!is_first && world.joiners[number_of(kernel.self)].first)
        wake(delist(&world.joiners[number_of(kernel.self)]));
}

static void join(i32 thread)
{
    begin_call(EVENT_WAIT, "join", "NtWaitForSingleObject", world.handles[thread], 0);
    if (kernel.threads[thread].state != THREAD_ENDED) {
        enlist(&world.joiners[thread], 0);
        block(-1);
    }
    end_call(US);
}
