// A DLL with one export, named by -DWORK, and a function after it that is not exported.
#ifndef SINK
#define SINK 8
#endif

static void hidden_work(int steps);

__declspec(dllexport) void WORK(int steps, int hidden)
{
    volatile int sink[SINK];
    if (hidden) hidden_work(steps);
    for (int i = 0; i < steps && !hidden; i++) sink[i & 7] = i;
    sink[0] = 0;
}

static __attribute__((noinline)) void hidden_work(int steps)
{
    for (int i = 0; i < steps; i++) __asm__ volatile("nop; nop; nop");
}
