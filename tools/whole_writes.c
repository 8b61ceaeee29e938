// Preloaded into Wine's processes. Wine 8 ends a thread whose request to the server is written only
// in part. That befalls a request of over 64 KB, such as a long write to a pipe, if the server
// stops the thread meanwhile to give causext its registers. So the rest is written here.
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the library's are reserved
ssize_t writev(int file, const struct iovec *parts, int count)
{
    ssize_t done = syscall(SYS_writev, file, parts, count), start = 0;
    for (int i = 0; i < count && done > 0; start += (ssize_t)parts[i++].iov_len)
        while (done - start < (ssize_t)parts[i].iov_len) {
            ssize_t more = write(file, (const char *)parts[i].iov_base + (done - start),
                                 parts[i].iov_len - (size_t)(done - start));
            if (more <= 0) return done;
            done += more;
        }
    return done;
}
