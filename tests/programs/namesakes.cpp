// Two functions with one name, as overloads and the parts of a coroutine have. It never ends.
#include <windows.h>

static volatile long sum;

__attribute__((noinline)) void serve(int steps)
{
    for (int i = 0; i < steps; i++) sum = sum + i;
}

__attribute__((noinline)) void serve(const char *text) { sum = sum + *text; }

int main()
{
    for (serve("once");; Sleep(1)) serve(100000);
}
