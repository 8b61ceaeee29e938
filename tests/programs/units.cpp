// Calls `serve` until stop.txt appears. It recurses, takes arguments on the stack and in xmm
// registers, and leaves by a return, an exception or a longjmp. While hold.txt exists, it stays
// inside. When ask.txt appears, answer.txt says whether every call gave what it should.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <windows.h>

// A definition that cannot be seen through is neither inlined nor cloned.
#define OPAQUE_CALL extern "C" __attribute__((weak, noinline))

static jmp_buf escape;
static void *volatile caller;

static bool exists(const char *path) { return GetFileAttributesA(path) != INVALID_FILE_ATTRIBUTES; }

static void say(const char *path, const char *text)
{
    FILE *file = fopen("said.txt", "w");
    if (!file) ExitProcess(9);
    fputs(text, file);
    fclose(file);
    MoveFileExA("said.txt", path, MOVEFILE_REPLACE_EXISTING);
}

// NOLINTNEXTLINE(misc-no-recursion)
OPAQUE_CALL double serve(int depth, double real, int way, long a, long b, long c, long d, double e)
{
    if (depth) return serve(depth - 1, real, way, b, c, d, a, e) + (double)a;
    Sleep(2);
    for (; exists("hold.txt"); way = 1, Sleep(5)) say("holding.txt", "");
    if (way == 1) throw a;
    if (way == 2) longjmp(escape, (int)b);
    return real * e + (double)a;
}

OPAQUE_CALL void asks_who_called() { caller = __builtin_return_address(0); }

OPAQUE_CALL int sum(int count, ...)
{
    va_list terms;
    int total = 0;
    va_start(terms, count);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it is not
    while (count--) total += va_arg(terms, int);
    va_end(terms);
    return total;
}

static bool goes_right(int way)
{
    int jumped = setjmp(escape);
    if (jumped) return way == 2 && jumped == 1;
    try {
        return serve(3, 0.5, way, 1, 20, 300, 4000, 8) == 4325 && way == 0;
    } catch (long thrown) {
        return thrown == 4000;
    }
}

int main()
{
    bool is_right = true;
    for (int round = 0; !exists("stop.txt") && round < 100000; round++, Sleep(1)) {
        bool is_asked = DeleteFileA("ask.txt");
        is_right &= goes_right(round % 3) && sum(2, 3, 4) == 7;
        asks_who_called();
        if (is_asked) say("answer.txt", is_right ? "right" : "wrong");
    }
    return 0;
}
