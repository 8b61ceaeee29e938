// Two functions of one name, and a global lock that the threads contend for.
#include <windows.h>

struct Mesh {
};
struct Sound {
};

static volatile unsigned long long sink;
static CRITICAL_SECTION table_lock;

__attribute__((noinline)) void load(Mesh)
{
    for (int i = 0; i < 3000000; i++) sink = sink * 33 + 1;
}

__attribute__((noinline)) void load(Sound)
{
    for (int i = 0; i < 2000000; i++) sink = sink * 31 + 3;
}

static DWORD WINAPI load_all(void *meshes)
{
    for (int i = 0; i < 30; i++) {
        EnterCriticalSection(&table_lock);
        meshes ? load(Mesh()) : load(Sound());
        LeaveCriticalSection(&table_lock);
    }
    return 0;
}

int main()
{
    InitializeCriticalSection(&table_lock);
    HANDLE other = CreateThread(nullptr, 0, load_all, nullptr, 0, nullptr);
    load_all(&other);
    return static_cast<int>(WaitForSingleObject(other, INFINITE));
}
