// Asio's pool, and OpenMP's two schedules. `libraries NAME ROUNDS`.
#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <atomic>
#include <future>
#include <omp.h>

#include "idle.h"

// clang-format off
IDLE(large); IDLE(small); IDLE(serial);
// clang-format on

static int rounds;

static void run_asio()
{
    asio::thread_pool pool(cores());
    for (int i = 0; i < rounds; i++) {
        std::atomic<int> left{96};
        auto done = std::make_shared<std::promise<void>>();
        serial(6);
        for (int task = left; task > 0; task--)
            asio::post(pool, [&left, done] {
                small(1.5);
                large(4);
                if (--left == 0) done->set_value();
            });
        done->get_future().wait();
    }
}

// Two of the iterations have extra work, which stays with their threads.
static void run_static()
{
    for (int i = 0; i < rounds; i++) {
        serial(5);
#pragma omp parallel for schedule(static) num_threads(cores())
        for (int task = 0; task < 64; task++) {
            small(4);
            if (task == 1 || task == 5) large(9);
        }
    }
}

static void run_dynamic()
{
    for (int i = 0; i < rounds; i++) {
        serial(5);
#pragma omp parallel for schedule(dynamic) num_threads(cores())
        for (int task = 0; task < 96; task++) task % 12 ? small(2.5) : large(14);
    }
}

int main(int argc, char **argv)
{
    static const Workload workloads[] = {
        {"asio", run_asio}, {"static", run_static}, {"dynamic", run_dynamic}, {nullptr, nullptr}};
    rounds = rounds_of(argc, argv);
    return run_named(workloads, argc, argv);
}
