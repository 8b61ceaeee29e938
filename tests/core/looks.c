// Which threads a look reads, and how often looks come.
#include "check.h"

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
    return 0;
}
