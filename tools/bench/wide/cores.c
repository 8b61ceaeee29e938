// Preloaded into Wine and its server, this makes Windows count WIDE_CORES processors.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): the C library chose the name
#include <dlfcn.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

static long pretended(void)
{
    const char *text = getenv("WIDE_CORES");
    return text ? strtol(text, 0, 10) : 1;
}

long sysconf(int name)
{
    long (*real)(int) = (long (*)(int))dlsym(RTLD_NEXT, "sysconf");
    return name == _SC_NPROCESSORS_ONLN ? pretended() : real(name);
}

int sched_getaffinity(pid_t thread, size_t size, cpu_set_t *set)
{
    (void)thread;
    CPU_ZERO_S(size, set);
    for (long core = pretended(); core-- > 0;) CPU_SET_S(core, size, set);
    return 0;
}
