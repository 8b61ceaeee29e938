// Programs made up from a seed. Each is rounds of `serial` and then of one way to run `large` and
// `small` on other threads.

#define MOST_TASKS 1024
#define UNUSED __attribute__((unused))

enum {
    SERIAL,
    COUNTER,
    CONDITION,
    PORT,
    STEALING,
    STATIC,
    FORK_JOIN,
    PIPELINE,
    LOCKS,
    FRAMES,
    CLIENTS,
    SHAPES
};
static const char *const shape_names[] = {"serial",   "counter", "condition", "port",
                                          "stealing", "static",  "fork-join", "pipeline",
                                          "locks",    "frames",  "clients"};
static const char *const functions[] = {"large", "small", "serial", "decoy"};

typedef struct {
    i32 shape, cores, workers, rounds, tasks, larges;
    f64 round_ns, small_ns, large_ns, serial_ns, spin_ns, tick_ns, noise;
    b32 is_shuffled, has_decoy, is_variant;
    b32 inlines_unlocks, has_limit, has_factory; // what only Windows does
    i64 seed;
} Program;

static Program program;

static struct Shared {
    i32 round, next, queued, done, made, order[MOST_TASKS], firsts[64], ends[64];
    Mutex mutex;
    Waiters sleepers, spinners, watcher;
    Queue queue, room, finished;
} shared;

static f64 draw(Random *random, f64 low, f64 high)
{
    return low + (high - low) * base_uniform(random);
}

static Program make_program(i64 seed)
{
    Random random = base_stream(seed, 'p', 0);
    Program made = {
        .shape = (i32)(seed % SHAPES), .cores = 2 << base_between(&random, 0, 5), .seed = seed};
    f64 crowd = draw(&random, 0, 1);
    made.workers = crowd < 0.15  ? BASE_MIN(2 * made.cores, 64)
                   : crowd < 0.3 ? BASE_MAX(made.cores / 2, 2)
                                 : made.cores;
    made.rounds = (i32)base_between(&random, 4, made.shape == FRAMES ? 40 : 14);
    made.round_ns = draw(&random, 600, 1200) * MS / made.rounds;
    made.tasks = made.workers * (i32)base_between(&random, 2, 12);
    made.larges = draw(&random, 0, 1) < 0.4
                      ? (i32)base_between(&random, 1, 2)
                      : (i32)BASE_MAX(made.tasks * draw(&random, 0.05, 0.3), 1);
    f64 cores_ns = made.round_ns * BASE_MIN(made.workers, made.cores),
        share = draw(&random, 0.15, 0.6);
    made.large_ns =
        BASE_MIN(share * cores_ns / made.larges, draw(&random, 0.3, 1.3) * made.round_ns);
    made.small_ns = (1 - share) * cores_ns / (made.tasks - made.larges);
    made.serial_ns = made.round_ns * draw(&random, 0.02, 0.4);
    made.spin_ns = draw(&random, 0, 1) < 0.5 ? 50 * US : draw(&random, 1, 200) * MS;
    made.tick_ns = draw(&random, 0, 1) < 0.5 ? 15.625 * MS : MS;
    made.noise = draw(&random, 0.005, 0.03);
    made.is_shuffled = draw(&random, 0, 1) < 0.5;
    made.has_decoy = made.shape != SERIAL && draw(&random, 0, 1) < 0.25;
    made.is_variant = draw(&random, 0, 1) < 0.5;
    f64 way = draw(&random, 0, 3);
    made.inlines_unlocks = way >= 1;
    made.has_limit = made.shape == PORT && way >= 1 && way < 2;
    made.has_factory = made.shape == PORT && way >= 2;
    return made;
}

// A task is as long in every run, but for the machine's noise.
static f64 spread(i32 task)
{
    Random random = base_stream(program.seed, (u64)shared.round, (u64)task);
    return draw(&random, 0.7, 1.3);
}

static void do_task(i32 task)
{
    b32 is_large = shared.order[task] < program.larges;
    work(is_large ? "large" : "small",
         (is_large ? program.large_ns : program.small_ns) * spread(task));
}

static void report_done(i32 of)
{
    if (++shared.done == of) post(&shared.finished, EVENT_SET, "report_done", -1);
}

static void await_round(i32 *seen)
{
    if (shared.round == *seen && (program.shape == STEALING || program.shape == STATIC))
        spin(&shared.spinners, program.spin_ns);
    while (shared.round == *seen) await_alert(&shared.sleepers, "await_round");
    *seen = shared.round;
}

static void count_tasks(UNUSED i32 index)
{
    for (i32 seen = 0;;) {
        await_round(&seen);
        while (shared.next < program.tasks) {
            do_task(shared.next++);
            report_done(program.tasks);
        }
    }
}

static void serve_condition(UNUSED i32 index)
{
    for (;;) {
        lock(&shared.mutex, "pop");
        while (program.inlines_unlocks && shared.next >= shared.queued)
            sleep_on_condition(&shared.mutex, &shared.sleepers, &shared.next, &shared.queued);
        i32 task = shared.next < shared.queued ? shared.next++ : -1;
        release(&shared.mutex, "pop");
        if (task < 0 && shared.next >= shared.queued) await_alert(&shared.sleepers, "pop");
        if (task < 0) continue;
        do_task(task);
        report_done(program.tasks);
    }
}

static void serve_port(UNUSED i32 index)
{
    for (;; report_done(program.tasks))
        do_task(take(&shared.queue, EVENT_TAKE, "pop") % MOST_TASKS);
}

// Each has its own range of tasks. One that `steals` then takes the far half of the longest.
static void do_own_tasks(i32 index, b32 steals)
{
    for (i32 victim = 0; victim >= 0;) {
        while (shared.firsts[index] < shared.ends[index]) {
            do_task(shared.firsts[index]++);
            if (steals) report_done(program.tasks);
        }
        victim = -1;
        for (i32 i = 0, most = 0; i < program.workers && steals; i++) {
            if (shared.ends[i] - shared.firsts[i] > most) victim = i;
            most = BASE_MAX(most, shared.ends[i] - shared.firsts[i]);
        }
        if (victim < 0) return;
        shared.ends[index] = shared.ends[victim];
        shared.firsts[index] = shared.ends[victim] =
            (shared.firsts[victim] + shared.ends[victim]) / 2;
    }
}

static void share_ranges(i32 index)
{
    for (i32 seen = 0;;) {
        await_round(&seen);
        do_own_tasks(index, program.shape == STEALING);
        if (program.shape == STATIC) report_done(program.workers);
    }
}

static void run_once(i32 index)
{
    if (program.is_variant) do_own_tasks(index, 0);
    while (!program.is_variant && shared.next < program.tasks) do_task(shared.next++);
    finish();
}

// The last worker is a stage of its own, which the others feed.
static void run_stage(i32 index)
{
    static Queue *const between = &shared.room;
    while (index == program.workers - 1) {
        take(between, EVENT_WAIT, "next_result");
        work("large", program.large_ns * draw(&kernel.luck, 0.7, 1.3) / program.tasks);
        report_done(program.tasks);
    }
    for (;; post(between, EVENT_POST, "pass_on", -1)) {
        take(&shared.queue, EVENT_WAIT, "next_item");
        work("small", program.small_ns * spread(shared.next++));
    }
}

static void contend(i32 index)
{
    for (i32 seen = 0;; report_done(program.workers)) {
        await_round(&seen);
        for (i32 i = 0; i < program.tasks / program.workers; i++) {
            work("small", program.small_ns * spread(index * 16 + i));
            lock(&shared.mutex, "update");
            work("large", program.large_ns / program.tasks);
            release(&shared.mutex, "update");
        }
    }
}

// A client asks at a fixed rate, or some time after each answer.
static void serve_client(i32 index)
{
    i32 requests = program.rounds * 3;
    for (i32 i = 0; i < requests; i++) {
        f64 gap_ns = program.round_ns / 3;
        receive("read_request", program.is_variant
                                    ? (i + (f64)index / program.workers) * 1.2 * gap_ns
                                    : kernel.now_ns + gap_ns * draw(&kernel.luck, 0.3, 0.5));
        work("large", gap_ns * 0.4 * spread(index * 64 + i));
        work("small", gap_ns * 0.15 * spread(index * 64 + i + 1));
        reply("send_answer");
    }
    finish();
}

static void keep_busy(UNUSED i32 index)
{
    for (;; sleep_for("rest", 10 * MS)) work("decoy", 8 * MS);
}

static void run_round(void)
{
    i32 first = kernel.count;
    shared.next = shared.queued = shared.done = 0;
    shared.round++;
    for (i32 i = 0; i < program.workers; i++) {
        shared.firsts[i] = program.tasks * i / program.workers;
        shared.ends[i] = program.tasks * (i + 1) / program.workers;
    }
    for (i32 i = 0; i < program.workers && program.shape == FORK_JOIN; i++)
        create(run_once, "run_once", i);
    for (i32 i = 0; i < program.workers && program.shape == FORK_JOIN; i++) join(first + i);
    if (program.shape == FORK_JOIN) return;
    b32 is_queued =
        program.shape == CONDITION || program.shape == PORT || program.shape == PIPELINE;
    for (i32 task = 0; task < program.tasks && is_queued; task++) {
        if (program.is_variant) work("serial", 2 * program.serial_ns / program.tasks);
        // The kernel makes a pool's threads as they are needed, with no call.
        if (program.has_factory && !shared.queue.waiters.first && shared.made++ < program.workers)
            start_thread(serve_port, 0,
                         frame_under(frame_under(-1, "RtlUserThreadStart"), "worker"));
        if (program.shape != CONDITION) {
            post(&shared.queue, EVENT_POST, "push",
                 program.shape == PORT ? shared.round * MOST_TASKS + task : -1);
            continue;
        }
        lock(&shared.mutex, "push");
        shared.queued++;
        release(&shared.mutex, "push");
        alert(&shared.sleepers, "push");
    }
    stop_spinning(&shared.spinners);
    if (!is_queued) alert_all(&shared.sleepers, "start_round");
    take(&shared.finished, EVENT_WAIT, "await_workers");
}

static void run_alone(i32 pieces)
{
    for (i32 i = 0; i < pieces; i++) {
        work("large", BASE_MIN(program.large_ns, 0.5 * program.round_ns) / pieces * spread(i));
        work("small", 0.2 * program.round_ns / pieces * spread(i + 1));
    }
}

static void run_program(UNUSED i32 index)
{
    static Routine *const routines[SHAPES] = {
        [COUNTER] = count_tasks,   [CONDITION] = serve_condition, [PORT] = serve_port,
        [STEALING] = share_ranges, [STATIC] = share_ranges,       [PIPELINE] = run_stage,
        [LOCKS] = contend,         [CLIENTS] = serve_client};
    Random random = base_stream(program.seed, 'o', 0);
    shared = (struct Shared){.next = MOST_TASKS};
    i32 workers = !routines[program.shape]   ? 0
                  : program.shape == CLIENTS ? BASE_MIN(program.workers, program.cores)
                                             : program.workers;
    if (program.has_limit) shared.queue.limit = BASE_MIN(workers, program.cores);
    if (program.has_limit) workers = 2 * shared.queue.limit;
    shared.queue.is_factory = program.has_factory;
    for (i32 i = 0; i < workers && !program.has_factory; i++)
        create(routines[program.shape], "worker", i);
    if (program.has_decoy) create(keep_busy, "keep_busy", 0);
    for (i32 i = 0; i < workers && program.shape == CLIENTS; i++) join(1 + i);
    for (i32 round = 0; round < program.rounds; round++) {
        f64 start_ns = kernel.now_ns;
        work("serial", program.serial_ns * spread(MOST_TASKS));
        for (i32 i = 0; i < program.tasks; i++) shared.order[i] = i;
        if (program.is_shuffled) base_shuffle(&random, shared.order, program.tasks);
        if (program.shape == SERIAL || program.shape == FRAMES)
            run_alone(program.is_shuffled ? 1 : 30);
        else if (program.shape != CLIENTS) run_round();
        f64 left_ns = program.is_variant ? start_ns + 1.3 * program.round_ns - kernel.now_ns
                                         : program.round_ns / 4;
        if (program.shape == FRAMES && left_ns > 0) sleep_for("pace", left_ns);
    }
    finish();
}
