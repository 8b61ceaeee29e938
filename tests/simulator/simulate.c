// Profiles made-up programs with the real planner and analysis, and finds their true gains by
// running them again with one function faster. Prints a line for each function.
//
//     simulate FIRST_SEED COUNT CHECK_LAWS [OPTION...]
#define CHECK_ARENA_BYTES (1 << 30)
#include "../core/check.h"

#include "kernel.h"

#include "calls.h"

#include "programs.h"

#define TRUTH_RUNS 12
#define LOST_LOOKS 0.03

static void start_run(Run *run, u64 number, const char *faster)
{
    boot(program.cores, program.tick_ns, base_stream(program.seed, 'l', number));
    world.run = run;
    world.faster = faster;
    world.objects = 0;
    world.speed = 1 + program.noise * base_normal(&kernel.luck);
    start_thread(run_program, 0, frame_under(frame_under(-1, "RtlUserThreadStart"), "main"));
}

static f64 true_length_ns(const char *faster)
{
    f64 sum_ns = 0;
    for (u64 i = 0; i < TRUTH_RUNS; i++) {
        start_run(0, 1000 + i, faster);
        run_until(1e18);
        sum_ns += kernel.now_ns;
    }
    return sum_ns / TRUTH_RUNS;
}

// Holds a running thread for as long as it takes to read it.
static void hold(Fibre *thread, Random *random)
{
    f64 length_ns = draw(random, 15, 60) * US;
    i64 at_ns = (i64)kernel.now_ns;
    suspend(thread, length_ns);
    if (thread->port_count) { // the port takes that for a wait
        --*thread->port_count;
        release_taker(&shared.queue);
    }
    record((Event){at_ns, at_ns + (i64)length_ns, 0, number_of(thread), -1, thread->stack,
                   EVENT_SAMPLE});
}

// A thread that is queued for a core cannot be read, and is taken to be where it last was.
static void look(Run *run, Random *random)
{
    i64 at_us = (i64)(kernel.now_ns / US),
        before_us = run->looks.count ? run->looks.items[run->looks.count - 1].at_us : 0;
    Look look = {at_us, at_us - before_us, run->changes.count, 0};
    for (Fibre *thread = kernel.threads; thread < kernel.threads + kernel.count; thread++) {
        Sample sample = {number_of(thread), thread->stack, STATE_RUNNING};
        if (thread->state == THREAD_ENDED) sample.state = STATE_GONE;
        else if (thread->state == THREAD_WAITING)
            sample.state = thread->call.kind == EVENT_SLEEP ? STATE_ASLEEP : STATE_BLOCKED;
        else if (thread->state == THREAD_RUNNING && !thread->in_call) hold(thread, random);
        else if (thread->seen.state == STATE_RUNNING && !thread->in_call) sample = thread->seen;
        if (thread->state == THREAD_READY && !thread->in_call)
            record((Event){at_us * 1000, at_us * 1000, 0, sample.thread, -1, sample.stack,
                           EVENT_SAMPLE});
        if (sample.state == thread->seen.state &&
            (sample.stack == thread->seen.stack || !sample.state))
            continue;
        *BASE_PUSH(&arena, run->changes) = thread->seen = sample;
        look.change_count++;
    }
    *BASE_PUSH(&arena, run->looks) = look;
}

static void end_run(Run *run)
{
    for (Fibre *thread = kernel.threads; thread < kernel.threads + kernel.count; thread++) {
        *BASE_PUSH(&arena, run->threads) = (Thread){base_span("app.exe")};
        thread->call.end_ns = (i64)kernel.now_ns;
        thread->call.result = RESULT_OPEN;
        if (thread->in_call && ledger_is_wait(thread->call.kind)) record(thread->call);
        thread->call.result = RESULT_DONE;
        if (thread->in_call && !ledger_is_wait(thread->call.kind)) record(thread->call);
    }
    run->wall_us = (i64)(kernel.now_ns / US) + 1;
    run->unslowed_us = ledger_is_slowed(run) ? (i64)(kernel.idle_ns / US) : 0;
    f64 *keys = BASE_NEW(&scratch, f64, run->events.count);
    Event *unsorted = BASE_NEW(&scratch, Event, run->events.count);
    for (i32 i = 0; i < run->events.count; i++)
        keys[i] = -(f64)(unsorted[i] = run->events.items[i]).at_ns;
    const i32 *order = base_order(&scratch, keys, run->events.count);
    for (i32 i = 0; i < run->events.count; i++) run->events.items[i] = unsorted[order[i]];
}

// Returns how long the whole profile took.
static f64 record_series(Ledger *ledger, const Options *options)
{
    static Arena planning;
    if (!planning.used) planning = host_arena(CHECK_ARENA_BYTES);
    planning.used = 16;
    Plan plan = plan_start(ledger, &planning, &scratch, options);
    i64 spent_us = 0;
    for (Run run; plan_next(&plan, &run); scratch.used = 0) {
        Random random = base_stream(program.seed, 's', (u64)ledger->runs.count);
        run.id = ledger->runs.count;
        run.start_us = spent_us;
        start_run(&run, (u64)run.id, 0);
        while (run_until(ledger_is_measured(&run) && ledger_is_plain(&run)
                             ? kernel.now_ns + (f64)run.slice_us * US * draw(&random, 0.5, 1.5)
                             : 1e18))
            if (base_uniform(&random) > LOST_LOOKS) look(&run, &random);
        end_run(&run);
        spent_us += run.wall_us;
        plan_accept(&plan, &run);
        *BASE_PUSH(&arena, ledger->runs) = run;
    }
    CHECK(!plan.error.length);
    return (f64)spent_us * US;
}

// A caller with its callees gains what any of them does. A curve passes through its row's interval,
// and gains no more than is removed.
static void check_laws(const Profile *profile)
{
    const Explanation *explanation = &profile->explanation;
    const Row *rows = profile->ranks.levels[LEVEL_ROUTINE].rows.items;
    for (const Curve *curve = explanation->curves.items; curve < BASE_END(explanation->curves);
         curve++) {
        Interval gain = rows[curve->row].effect.gain;
        for (i32 i = 1; i < EXPLAIN_POINTS; i++) {
            CHECK(curve->gains[i] <= explain_percents[i] / 100.0 + VERDICT_POINT);
            CHECK(explain_percents[i] != 50 ||
                  (curve->gains[i] >= gain.low && curve->gains[i] <= gain.high));
        }
        CHECK(curve->gains[EXPLAIN_POINTS - 1] > 0 &&
              (!base_known(curve->knee) || curve->knee > 0));
        const char *caller = base_path_ends(rows[curve->row].name, "!serial") ? "!main" : "!worker";
        if (program.shape == FORK_JOIN || program.shape == SERIAL || program.shape == FRAMES ||
            base_path_find(rows[curve->row].name, ">") >= 0 ||
            base_path_ends(rows[curve->row].name, "!decoy"))
            continue;
        for (const Part *tree = explanation->trees.items; tree < BASE_END(explanation->trees);
             tree++)
            if (base_path_ends(tree->name, caller))
                CHECK(tree->effect.gain.high >= rows[curve->row].effect.gain.value);
    }
}

static void judge(const Options *options, b32 checks_laws)
{
    Ledger ledger = {&arena, LEDGER_VERSION, .settings = options->settings,
                     .machine.cores = program.cores};
    *BASE_PUSH(&arena, ledger.modules) = (Module){base_span("app.exe"), .symbols = SYMBOLS_PDB};
    *BASE_PUSH(&arena, ledger.modules) = (Module){base_span("ntdll.dll"), .system = 1};
    world.ledger = &ledger;
    world.stacks = (Map){0};
    world.names = (Names){0};
    f64 bare_ns = true_length_ns(0), spent_ns = record_series(&ledger, options);
    if (checks_laws) check_laws(finding_analyse(&arena, &scratch, &ledger));
    Ranks ranks = rank_count(&arena, &scratch, unit_usual_runs(&arena, &ledger));
    Gains gains = trial_estimate(&ranks);
    Prediction prediction;
    predict_gains(&prediction, &gains);
    for (i32 i = 0; i < BASE_COUNT(functions) - !program.has_decoy; i++) {
        const Row *row = ranks.levels[LEVEL_ROUTINE].rows.items,
                  *end = BASE_END(ranks.levels[LEVEL_ROUTINE].rows);
        while (row < end && !base_is(column_short_name(row->name), functions[i])) row++;
        if (row == end) continue; // no thread was ever found there, so nothing is claimed
        const Effect *effect = &row->effect;
        printf("%lld %s %d %d %s %.2f %.2f %.2f %.2f %.2f %s %s %.1f\n", program.seed,
               shape_names[program.shape], program.cores, program.workers, functions[i],
               BASE_MAX(100 * (1 - true_length_ns(functions[i]) / bare_ns), 0),
               100 * effect->gain.value, 100 * effect->gain.low, 100 * effect->gain.high,
               rank_running_percent(&ranks, row->count) / 2, rank_verdicts[effect->verdict],
               rank_bases[effect->basis], spent_ns / bare_ns);
    }
}

int main(int count, char **words)
{
    CHECK(count >= 4);
    check_start();
    Writer line = {.arena = &arena};
    text_put(&line, "causext --seed 1");
    for (i32 i = 4; i < count; i++) TEXT_PUT(&line, " %r", words[i]);
    text_put(&line, " app.exe");
    Options options = options_parse(&arena, text_written(&line), 1);
    CHECK(!options.error.length);
    i64 numbers[3], mark = arena.used;
    for (i32 i = 0; i < 3; i++) CHECK(text_parse(base_span(words[1 + i]), 10, &numbers[i]));

    for (i64 seed = numbers[0]; seed < numbers[0] + numbers[1];
         seed++, arena.used = mark, scratch.used = 0) {
        program = make_program(seed);
        judge(&options, numbers[2] != 0);
    }
    return 0;
}
