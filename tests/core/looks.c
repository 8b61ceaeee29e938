// Which threads a look reads, how often looks come, and how long a program rests after slowing.
#include "check.h"

// A server ends `capacity` units a second at most, of the 1,000 that come. Returns the seconds for
// which it rests after a control of one. The begins `show` its queue, or are not counted.
static i32 count_rests(i64 capacity, b32 show)
{
    Ledger ledger = {.settings.speedup_percent = 50};
    Traffic traffic = {0};
    i64 ended = BASE_MIN(capacity / 2, 1000);
    plan_note_traffic(&traffic, &ledger, &(Run){.kind = RUN_TRACED, .wall_us = 1000000}, 1000, 10);
    plan_note_traffic(&traffic, &ledger,
                      &(Run){.kind = RUN_CONTROL, .wall_us = 1000000, .base_percent = 100}, ended,
                      0);
    for (i64 second = 1;; second++) {
        Counts before = {1000000 * second, 1000 * second * show, ended};
        ended = BASE_MIN(ended + capacity, 1000 * (second + 1));
        Counts now = {before.at_us + 1000000, 1000 * (second + 1) * show, ended};
        if (!plan_is_behind(&traffic, (Counts){0}, before, now)) return (i32)second;
    }
}

int main(void)
{
    check_start();
    // Of many parked threads only a few are read, the one that is known to wake first.
    Actor actors[100];
    i32 chosen[4];
    for (i32 i = 0; i < 100; i++)
        actors[i] = (Actor){.sample.state = STATE_BLOCKED, .read_us = 900000, .wakes = i == 70};
    CHECK(look_choose_blocked(actors, 100, 910000, 0, chosen, 4) == 1 && chosen[0] == 70);
    CHECK(look_choose_blocked(actors, 100, 910000, 1, chosen, 4) == 4 && chosen[0] == 70);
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
    // At half speed it falls behind by 400 and makes up 200 a second; or by 475, and 50.
    CHECK(count_rests(1200, 1) == 2 && count_rests(1200, 0) == 2 && count_rests(1050, 1) == 10);
    // It kept up; or it always works flat out, and so makes up nothing.
    CHECK(count_rests(4000, 1) == 1 && count_rests(1000, 1) == 1 && count_rests(1000, 0) == 1);
    return 0;
}
