// Preloaded into Wine, this leaves out every other flush.
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd)
{
    static unsigned calls;
    return calls++ % 2 ? 0 : (int)syscall(SYS_fsync, fd);
}
