// Two functions with the same code, for the linker to fold, and one with a name that is not ASCII.
__declspec(dllimport) void ExitProcess(unsigned code);

volatile unsigned long long sink;
volatile int zero;

#define WORK(name, factor) \
    __declspec(noinline) void name(int steps) \
    { \
        unsigned long long value = 1; \
        while (steps--) value = (value ^ value >> 29) * (factor) + 1; \
        sink = value; \
    }

WORK(uncalled, 31)
WORK(called, 31)
WORK(größe_世界, 37)

void start(void)
{
    if (zero) uncalled(zero);
    called(150000000 + zero);
    größe_世界(100000000 + zero);
    ExitProcess(0);
}
