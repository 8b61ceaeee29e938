// Preloaded into Wine, this leaves out every other flush, or the first SKIP_FIRST of them.
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd)
{
    static long calls;
    const char *first = getenv("SKIP_FIRST");
    long number = calls++;
    int skips = first ? number < strtol(first, 0, 10) : number % 2 != 0;
    return skips ? 0 : (int)syscall(SYS_fsync, fd);
}
