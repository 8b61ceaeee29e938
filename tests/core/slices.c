// The virtual speed-up, against simulated programs with no noise and free looks: what the slicer
// counts must be what the program takes when the function really is faster.
#include "check.h"

enum { TICK_US = 50, SLICE_US = 4000, ROUNDS = 60 };

// Two threads each run a list of steps and then meet. Function 1 is the one sped up.
typedef struct {
    i32 function;
    b32 sleeps;
    i64 length_us;
} Task;

typedef struct {
    Task steps[2][3];
    i64 cores;
} Program;

typedef struct {
    i32 step;
    f64 done_us;
} Position;

static i32 state_of(const Program *program, const Position *at, i32 thread)
{
    const Task *step = &program->steps[thread][at[thread].step];
    return !step->length_us ? STATE_BLOCKED : step->sleeps ? STATE_ASLEEP : STATE_RUNNING;
}

// A held sleeper's timer runs on, but it cannot leave its sleep. Returns whether a round ended.
static b32 tick(const Program *program, Position *at, const Actor *actors, f64 real_fraction)
{
    i64 running = 0;
    for (i32 t = 0; t < 2; t++)
        running += !actors[t].hold && state_of(program, at, t) == STATE_RUNNING;
    for (i32 t = 0; t < 2; t++) {
        const Task *step = &program->steps[t][at[t].step];
        if (!step->length_us) continue;
        at[t].done_us += step->sleeps               ? TICK_US
                         : actors[t].hold           ? 0
                         : running > program->cores ? TICK_US / 2
                                                    : TICK_US;
        if (!actors[t].hold &&
            at[t].done_us >= (f64)step->length_us * (step->function == 1 ? 1 - real_fraction : 1))
            at[t] = (Position){at[t].step + 1, 0};
    }
    if (state_of(program, at, 0) != STATE_BLOCKED || state_of(program, at, 1) != STATE_BLOCKED)
        return 0;
    at[0] = at[1] = (Position){0};
    return 1;
}

static f64 counted_us(const Program *program, f64 real_fraction, f64 virtual_fraction)
{
    Random random = {5};
    Slicer slicer = {.fraction = virtual_fraction, .cores = program->cores};
    Actor actors[2] = {0};
    Position at[2] = {0};
    i64 now_us = 0;
    for (i64 rounds = 0, end_us = SLICE_US; rounds < ROUNDS;) {
        rounds += tick(program, at, actors, real_fraction);
        now_us += TICK_US;
        for (i32 t = 0; t < 2; t++) {
            actors[t].ran_us += actors[t].hold ? 0 : TICK_US;
            if (!slicer.bonus && actors[t].release_us && actors[t].release_us <= now_us)
                slice_release(&actors[t], now_us);
        }
        if (now_us < end_us) continue;
        for (i32 t = 0; t < 2; t++) {
            const Task *step = &program->steps[t][at[t].step];
            if (!actors[t].hold)
                slice_observe(&actors[t], step->function, state_of(program, at, t), step->length_us,
                              now_us);
            actors[t].inside = actors[t].sample.stack == 1;
        }
        i64 length_us = base_between(&random, SLICE_US * 2 / 3, SLICE_US * 4 / 3);
        slice_settle(&slicer, actors, 2, now_us);
        length_us = slice_decide(&slicer, actors, 2, now_us, length_us);
        actors[0].ran_us = actors[1].ran_us = 0;
        end_us = now_us + length_us;
    }
    return (f64)(now_us - slicer.bonus_us);
}

static void expect_true_gain(const char *name, Program program, f64 fraction)
{
    f64 baseline_us = counted_us(&program, 0, 0);
    f64 truth = 1 - counted_us(&program, fraction, 0) / baseline_us;
    f64 predicted = 1 - counted_us(&program, 0, fraction) / baseline_us;
    printf("%s at %.2f: truth %.3f, predicted %.3f\n", name, fraction, truth, predicted);
    CHECK_NEAR(predicted, truth, 0.03);
}

int main(void)
{
    check_start();
    for (i32 i = 1; i <= 3; i++) {
        f64 fraction = 0.25 * i;
        expect_true_gain("critical leg", (Program){{{{1, 0, 60000}}, {{2, 0, 10000}}}, 2},
                         fraction);
        expect_true_gain("balanced legs", (Program){{{{1, 0, 40000}}, {{2, 0, 40000}}}, 2},
                         fraction);
        expect_true_gain("part of a leg",
                         (Program){{{{1, 0, 20000}, {3, 0, 50000}}, {{2, 0, 30000}}}, 2}, fraction);
        expect_true_gain("one core", (Program){{{{1, 0, 40000}}, {{2, 0, 40000}}}, 1}, fraction);
        expect_true_gain("beside a sleep", (Program){{{{1, 0, 50000}}, {{2, 1, 55000}}}, 2},
                         fraction);
        expect_true_gain("the sleep",
                         (Program){{{{1, 1, 50000}, {3, 0, 20000}}, {{2, 0, 20000}}}, 2}, fraction);
    }
    // Of many parked threads only a few are read, the one that is known to wake first.
    Actor actors[100];
    i32 chosen[4];
    for (i32 i = 0; i < 100; i++)
        actors[i] = (Actor){.sample.state = STATE_BLOCKED, .read_us = 900000, .wakes = i == 70};
    CHECK(slice_choose_blocked(actors, 100, 910000, 0, chosen, 4) == 1 && chosen[0] == 70);
    CHECK(slice_choose_blocked(actors, 100, 910000, 1, chosen, 4) == 4 && chosen[0] == 70);
    // Sampling keeps its 10 ms until looks prove slow, and never drops below one in 60 ms.
    Run run = {.looks.count = 100};
    Ledger ledger = {.machine.cores = 2, .runs.items = &run};
    CHECK(plan_sampling_gap_us(&ledger) == 10000);
    ledger.runs.count = 1;
    const i64 look_us[] = {50, 1000, 9000}, gap_us[] = {10000, 25000, 60000};
    for (i32 i = 0; i < 3; i++) {
        run.look_us = 100 * look_us[i];
        CHECK(plan_sampling_gap_us(&ledger) == gap_us[i]);
    }
    return 0;
}
