// Sites that allocate. The one that the environment variable HALVE names uses each block twice. The
// program prints the bytes that each site has asked for, and with `rate` only allocates, and prints
// how often a second.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>
#include <windows.h>

#define SITE static __attribute__((noinline)) void

static volatile unsigned long long sink;

struct Count {
    const char *name;
    int every;
    unsigned long long bytes = 0;
    explicit Count(const char *site)
        : name(site), every(getenv("HALVE") && !strcmp(getenv("HALVE"), site) ? 2 : 1)
    {
    }
    ~Count() { printf("%s %llu\n", name, bytes); }
};

static __attribute__((noinline)) void think(int steps)
{
    unsigned long long value = sink;
    while (steps--) value = (value ^ value >> 29) * 0x2545f4914f6cdd1d + 1;
    sink = value;
}

SITE nodes(int rounds, int steps)
{
    Count count("nodes");
    static char *volatile ring[256];
    for (int i = 0, made = 0; i < rounds; i++) {
        think(steps);
        if (i & (count.every - 1)) continue;
        int size = 24 + made % 7 * 8, slot = made++ % 256;
        delete[] ring[slot];
        ring[slot] = new char[size];
        count.bytes += size;
    }
}

SITE rows(int rounds)
{
    Count count("rows");
    std::vector<int> row;
    for (int i = 0; i < rounds; i++) {
        think(40);
        if (i & (count.every - 1)) continue;
        row = std::vector<int>();
        row.reserve(20 + i % 40);
        count.bytes += row.capacity() * sizeof(int);
    }
}

SITE buffers(int rounds)
{
    Count count("buffers");
    for (int i = 0; i < rounds; i++) {
        think(500000);
        if (i & (count.every - 1)) continue;
        void *volatile block = malloc(3 << 20);
        free(block);
        count.bytes += 3 << 20;
    }
}

SITE pages(int rounds)
{
    Count count("pages");
    for (int i = 0; i < rounds; i++) {
        VirtualFree(VirtualAlloc(0, 1 << 18, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE), 0,
                    MEM_RELEASE);
        count.bytes += 1 << 18;
    }
}

int main(int argc, char **)
{
    if (argc > 1) {
        auto start = std::chrono::steady_clock::now();
        nodes(15000000, 20);
        std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
        return printf("rate %.0f\n", 15e6 / took.count()) < 0;
    }
    nodes(6000000, 20);
    rows(2000000);
    buffers(100);
    pages(800);
}
