// A server with a worker for each core, and a table that they lock. `serving NAME`.
#include "idle.h"

#include "../requests.h"

// clang-format off
IDLE(parse); IDLE(look_up); IDLE(format);
// clang-format on

static CRITICAL_SECTION table_lock;

static void answer(void)
{
    parse(4);
    EnterCriticalSection(&table_lock);
    look_up(1.2);
    LeaveCriticalSection(&table_lock);
    format(16);
}

// Sixteen workers keep up with the first at half speed too, but not with the second.
static void run_light(void) { queue_requests(answer, cores(), 5); }
static void run_heavy(void) { queue_requests(answer, cores(), 2); }

int main(int argc, char **argv)
{
    static const Workload workloads[] = {{"light", run_light}, {"heavy", run_heavy}, {0, 0}};
    InitializeCriticalSection(&table_lock);
    return run_named(workloads, argc, argv);
}
