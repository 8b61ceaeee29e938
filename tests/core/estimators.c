// The estimators, on simulated ledgers whose true slopes and gains are known.
#include "check.h"

// Stack i is function `fi`.
static Ledger *make_ledger(i64 method, i32 functions, i64 seed)
{
    arena.used = scratch.used = 0;
    Ledger *ledger = BASE_NEW(&arena, Ledger, 1);
    *ledger = (Ledger){.arena = &arena, .machine.cores = 8};
    ledger->settings =
        (Settings){.method = method, .permutations = 99, .seed = seed, .speedup_percent = 50};
    *BASE_PUSH(&arena, ledger->modules) =
        (Module){.name = base_span("app.exe"), .symbols = SYMBOLS_PDB};
    for (i32 i = 0; i < functions; i++) {
        *BASE_PUSH(&arena, ledger->sources) = (Source){.function = TEXT_MAKE(&arena, "f%d", i)};
        *BASE_PUSH(&arena, ledger->addresses) =
            (Address){0, 16 * i, 16 * i, 16 * i + 16, .first_source = i, .source_count = 1};
        ledger_add_stack(ledger, -1, i);
    }
    return ledger;
}

static Run *add_run(Ledger *ledger, i64 kind)
{
    Run *run = BASE_PUSH(&arena, ledger->runs);
    *run = (Run){.kind = kind, .block = -1, .experiment = -1};
    return run;
}

// A second, with noise that has a long slow tail.
static f64 noisy_second(Random *random, f64 noise)
{
    f64 tail = base_uniform(random) < 0.1 ? 4 * base_uniform(random) : 0;
    return 1e6 * (1 + noise * (base_normal(random) + tail));
}

typedef struct {
    i32 runs, functions, pauses;
    f64 slopes[2]; // of f0 and f1; the rest have none
    f64 noise, drift, outlier;
    b32 until_the_end; // pauses follow each other for as long as the run lasts
} World;

static Level *fit_world(World world, i64 seed)
{
    Ledger *ledger = make_ledger(METHOD_PAUSE, world.functions, seed);
    Random random = base_stream(seed, 'x', 0);
    u64 *keys = BASE_NEW(&arena, u64, world.functions);
    for (i32 i = 0; i < world.functions; i++) keys[i] = (u64)i;
    for (i32 r = 0; r < world.runs; r++) {
        Run *run = add_run(ledger, RUN_PAUSED);
        f64 time_us = noisy_second(&random, world.noise) +
                      1e6 * (world.drift * r / world.runs + (r == 5) * world.outlier);
        i64 length_us = base_between(&random, 10000, 50000), at_us = 0;
        for (i32 i = 0; world.until_the_end ? (f64)at_us < time_us : i < world.pauses;
             i++, at_us += length_us) {
            i32 stack = plan_pick_thread(&scratch, &random, base_stream(seed, 'w', (u64)r).state,
                                         keys, world.functions);
            *BASE_PUSH(&arena, run->pauses) = (Pause){0, stack, at_us, length_us, length_us};
            if (stack < 2) time_us += world.slopes[stack] * (f64)length_us;
        }
        run->wall_us = (i64)time_us;
    }
    Ranks *ranks = BASE_NEW(&arena, Ranks, 1);
    *ranks = rank_count(&arena, &scratch, ledger);
    rank_fit_pauses(ranks, &ranks->levels[LEVEL_FUNCTION]);
    return &ranks->levels[LEVEL_FUNCTION];
}

static Effect effect_of(const Level *level, i32 stack)
{
    return level->rows.items[level->of_stack[stack]].effect;
}

// In how many of `ledgers` some row from `first` on is stable.
static i32 count_alarms(World world, i32 ledgers, i32 first)
{
    i32 alarms = 0;
    for (i32 seed = 0; seed < ledgers; seed++) {
        const Level *level = fit_world(world, seed);
        b32 alarm = 0;
        for (i32 i = 0; i < level->rows.count; i++)
            alarm |= level->rows.items[i].stack >= first && level->rows.items[i].effect.stable;
        alarms += alarm;
    }
    printf("%d false alarms in %d ledgers\n", alarms, ledgers);
    return alarms;
}

static void test_known_slopes(void)
{
    const Level *level = fit_world((World){30, 5, 30, {1, 0.5}, .noise = 0.01, .drift = 0.3}, 1);
    for (i32 i = 0; i < 5; i++) {
        CHECK_NEAR(effect_of(level, i).slope, i < 2 ? 1 - 0.5 * i : 0, 0.06);
        CHECK_NEAR(effect_of(level, i).robust, i < 2 ? 1 - 0.5 * i : 0, 0.06);
        CHECK(effect_of(level, i).verdict == (i < 2 ? VERDICT_MATTERS : VERDICT_NO_EFFECT));
    }
    level = fit_world((World){20, 4, 30, {1, 0}, .noise = 0.01, .outlier = 3}, 2);
    for (i32 i = 0; i < 4; i++) CHECK_NEAR(effect_of(level, i).robust, i == 0, 0.12);
    level = fit_world((World){40, 4, 0, {0.8, 0}, .noise = 0.01, .until_the_end = 1}, 3);
    CHECK_NEAR(effect_of(level, 0).slope, 0.8, 0.15);
    CHECK(effect_of(fit_world((World){4, 2, 30, {1, 0}, .noise = 0.01}, 4), 0).basis == BASIS_NONE);
}

// No pause costs several times its length, or saves as much, so such a fit is no finding.
static void test_impossible_slopes(void)
{
    const Level *level = fit_world((World){20, 4, 30, {7, -1.5}, .noise = 0.01}, 1);
    for (i32 i = 0; i < 2; i++) CHECK(effect_of(level, i).p <= 0.05 && !effect_of(level, i).stable);
    CHECK(effect_of(level, 0).verdict == VERDICT_UNKNOWN);
    // Nor is a row cleared by an interval that lies low only because it is so wide.
    Slope wide = {.slope = -2.5, .robust = -2.5, .margin = 2.4, .p = 0.3};
    CHECK(rank_pause_effect(wide, 1000).verdict == VERDICT_UNKNOWN);
}

// Nothing is pinned down with more columns than runs, but the true one is never cleared, and
// leads unless it was pooled.
static void test_more_columns_than_runs(void)
{
    i32 leads = 0, estimated = 0;
    for (i32 seed = 0; seed < 20; seed++) {
        const Level *level = fit_world((World){20, 40, 200, {1, 0}, .noise = 0.01}, seed);
        b32 first = 1;
        for (i32 i = 0; i < level->rows.count; i++)
            first &= level->rows.items[i].effect.slope <= effect_of(level, 0).slope;
        leads += first;
        estimated += effect_of(level, 0).basis == BASIS_TESTED;
        CHECK(effect_of(level, 0).verdict != VERDICT_NO_EFFECT);
    }
    CHECK(estimated >= 12 && leads == estimated);
}

// 5 % of 1,000 is 50, with a standard deviation of 7; of 300 it is 15, with one of 4.
static void test_false_alarms(void)
{
    CHECK(count_alarms((World){20, 6, 30, .noise = 0.03, .drift = 0.05}, 1000, 0) <= 64);
    CHECK(count_alarms((World){12, 30, 30, .noise = 0.03}, 300, 0) <= 23);
    CHECK(count_alarms((World){20, 4, 0, .noise = 0.1, .until_the_end = 1}, 300, 0) <= 23);
    CHECK(count_alarms((World){20, 6, 30, {1, 0}, .noise = 0.03}, 300, 1) <= 23);
}

// The virtual speed-ups of a version 1 ledger. Two threads run f0 and f1 throughout, so the bounds
// are 0 and 50 points for each.
static Profile *speedup_world(f64 gain, f64 check_cost, i64 seed)
{
    Ledger *ledger = make_ledger(METHOD_SPEEDUP, 2, seed);
    Random random = base_stream(seed, 'x', 0);
    for (i32 i = 0; i < 2; i++)
        *BASE_PUSH(&arena, ledger->experiments) =
            (Experiment){.name = TEXT_MAKE(&arena, "app.exe!f%d", i)};
    for (i32 i = 0; i < 4 * 6 + 2; i++) {
        Run *run = add_run(ledger, i == 24     ? RUN_CHECK
                                   : i == 25   ? RUN_UNDISTURBED
                                   : i % 4 < 2 ? RUN_DOSED
                                               : RUN_BASELINE);
        run->block = i < 24 ? i / 4 : -1;
        run->experiment = ledger_is_plain(run) ? -1 : i % 4;
        run->wall_us = (i64)(noisy_second(&random, 0.02) * (i == 24 ? 1 + check_cost
                                                            : i % 4 ? 1
                                                                    : 1 - gain));
        run->earned_us = run->dose_us = 400000;
        for (i32 k = 0; k < 2 && run->kind == RUN_BASELINE; k++) {
            *BASE_PUSH(&arena, run->threads) = (Thread){0};
            *BASE_PUSH(&arena, run->changes) = (Sample){k, k, STATE_RUNNING};
        }
        for (i32 k = 0; k < 100 && run->kind == RUN_BASELINE; k++)
            *BASE_PUSH(&arena, run->looks) =
                (Look){run->wall_us / 100 * (k + 1), run->wall_us / 100, 0, k ? 0 : 2};
    }
    return finding_analyse(&arena, &scratch, ledger);
}

static void test_speedup_gains(void)
{
    i32 held = 0, found = 0, alarms = 0;
    for (i32 seed = 0; seed < 300; seed++) {
        const Level *level = &speedup_world(0.2, 1, seed)->ranks.levels[LEVEL_FUNCTION];
        held += effect_of(level, 0).gain.low <= 0.2 && effect_of(level, 0).gain.high >= 0.2;
        found += effect_of(level, 0).verdict == VERDICT_MATTERS;
    }
    for (i32 seed = 0; seed < 1000; seed++) {
        const Level *level = &speedup_world(0, 1, seed)->ranks.levels[LEVEL_FUNCTION];
        alarms += effect_of(level, 0).stable || effect_of(level, 1).stable;
    }
    printf("speed-up: %d of 300 intervals hold, %d found; %d false alarms in 1000\n", held, found,
           alarms);
    CHECK(held >= 280 && found >= 285 && alarms <= 50);
    // Twice as slow costs nothing, so the gain that the dosed runs showed is a timer's doing.
    Profile *paced = speedup_world(0.5, 0, 1);
    Effect effect = effect_of(&paced->ranks.levels[LEVEL_FUNCTION], 0);
    CHECK(paced->gains.paced && effect.gain.high < 0.08 && effect.verdict != VERDICT_MATTERS);
}

// Where bonus slices keep ending in a block, a low reading must not pass for a precise one.
static void test_fine_hand_offs(void)
{
    Ledger *ledger = speedup_world(0.05, 1, 1)->ranks.ledger;
    for (i32 i = 0; i < ledger->runs.count; i++)
        ledger->runs.items[i].bonus_slices = ledger->runs.items[i].cut_slices = 100;
    Profile *profile = finding_analyse(&arena, &scratch, ledger);
    CHECK_NEAR(effect_of(&profile->ranks.levels[LEVEL_FUNCTION], 0).gain.high, 0.5, 1e-9);
}

// A check run that could not double a sleep's length must not cap its gain as if it had.
static void test_check_of_a_sleep(void)
{
    Ledger *ledger = speedup_world(0.45, 0.5, 1)->ranks.ledger;
    for (Run *run = ledger->runs.items; run < ledger->runs.items + ledger->runs.count; run++) {
        if (run->kind == RUN_BASELINE) run->changes.items[0].state = STATE_ASLEEP;
        if (run->kind == RUN_CHECK) run->earned_us = run->dose_us = 500000;
    }
    Effect effect =
        effect_of(&finding_analyse(&arena, &scratch, ledger)->ranks.levels[LEVEL_FUNCTION], 0);
    CHECK(effect.verdict == VERDICT_MATTERS);
    CHECK_NEAR(effect.gain.value, 0.45, 0.03);
}

static i32 compare_world(Random *random, i32 runs, f64 noise, f64 ratio)
{
    f64 before[32], after[32];
    for (i32 i = 0; i < runs; i++) {
        before[i] = noisy_second(random, noise);
        after[i] = noisy_second(random, noise) * ratio;
    }
    return compare_judge(compare_series((Times){before, runs}, (Times){after, runs}), 0.02);
}

static void test_compare(void)
{
    Random random = {7};
    for (i32 runs = 3; runs <= 24; runs *= 2) {
        i32 wrong = 0;
        for (i32 i = 0; i < 4000; i++)
            wrong +=
                compare_world(&random, runs + (runs == 3), 0.01 * (1 + i % 8), 1) >= COMPARE_FASTER;
        printf("compare: %d of 4000 identical pairs called faster or slower\n", wrong);
        CHECK(wrong <= 200);
    }
    CHECK(compare_world(&random, 4, 0.01, 0.8) == COMPARE_FASTER);
    CHECK(compare_world(&random, 4, 0.01, 1.2) == COMPARE_SLOWER);
    CHECK(compare_world(&random, 20, 0.002, 1.01) == COMPARE_UNCHANGED);
    CHECK(compare_world(&random, 2, 0.001, 2) == COMPARE_INCONCLUSIVE);
}

// Pairs until the answer is settled. A load doubles every run from a moment on, if it is to come.
static i32 pairs_world(Random *random, f64 noise, f64 ratio, b32 has_load)
{
    f64 times[2][40];
    i64 loaded = has_load ? base_between(random, 0, 30) : 80;
    for (i32 pair = 0, look = compare_next_look(0, 40); pair < 40; pair++) {
        for (i32 i = 0; i < 2; i++)
            times[i ^ pair % 2][pair] = noisy_second(random, noise) * (i ^ pair % 2 ? ratio : 1) *
                                        (2 * pair + i >= loaded ? 2 : 1);
        if (pair + 1 < look) continue;
        scratch.used = 0;
        i32 outcome =
            compare_judge(compare_pairs(&scratch, times[0], times[1], pair + 1, 40).change, 0.02);
        if (outcome) return outcome;
        look = compare_next_look(look, 40);
    }
    return COMPARE_INCONCLUSIVE;
}

static void test_pairs(void)
{
    Random random = {9};
    i32 wrong = 0, found = 0;
    for (i32 i = 0; i < 4000; i++)
        wrong += pairs_world(&random, 0.02 * (1 + i % 8), 1, i / 8 % 2) >= COMPARE_FASTER;
    for (i32 i = 0; i < 1000; i++) found += pairs_world(&random, 0.03, 1.05, 0) == COMPARE_SLOWER;
    printf("pairs: %d false verdicts in 4000; 5 %% found %d times in 1000\n", wrong, found);
    CHECK(wrong <= 200 && found >= 900);
}

// A name is shortened by its modules, arguments and qualifiers, and never within its own part.
static void test_names(void)
{
    static const char *const names[][2] = {
        {"app.exe!core::num::wrapping::Wrapping<u64>::wrapping_mul", "...Wrapping::wrapping_mul"},
        {"<string>!<module> > ntdll.dll!NtQueryInformationFile",
         "<string>!<module> > NtQueryInformationFile"},
        {"python3.dll!os_stat > ntdll.dll!NtQueryVolumeInformationFile",
         "os_stat > NtQueryVolumeInformationFile"}};
    for (i32 i = 0; i < BASE_COUNT(names); i++)
        CHECK(base_is(column_fit_name(&arena, base_span(names[i][0]), 29), names[i][1]));
}

// No plain run has shown this kind of stretch, and most work elsewhere is not spared.
static void test_looks_outweigh_the_usual_mix(void)
{
    Hit hits[] = {{-1, 0}, {-1, 0}, {-1, 1}};
    Model model = {&(Ranks){.scratch = &scratch}, .hits = {hits, 3}, .doing = (u8[2]){0}};
    Sparing sparing = account_prepare(&arena, &model, (u8[]){0, 1});
    Terms terms = {200, 100, 4000000};
    Mix mix = account_find_mix(&sparing, 0, 1, 60000000);
    Account looked = {.mark_ns = 56000000}, unseen = {0};
    account_bill(&looked, terms, account_work(1), 56000000);
    account_bill_rest(&looked, terms, mix, 60000000);
    account_bill_rest(&unseen, terms, mix, 3000000);
    CHECK(account_close(&looked) == 0);
    CHECK_NEAR((f64)account_close(&unseen), 2000000, 10000);
}

int main(void)
{
    check_start();
    CHECK_NEAR(stats_student(5), 2.571, 0.002);
    CHECK_NEAR(stats_student(30), 2.042, 0.002);
    test_known_slopes();
    test_impossible_slopes();
    test_more_columns_than_runs();
    test_false_alarms();
    test_speedup_gains();
    test_check_of_a_sleep();
    test_fine_hand_offs();
    test_compare();
    test_pairs();
    test_names();
    test_looks_outweigh_the_usual_mix();
    return 0;
}
