// `churn MS` starts and ends threads, and a few processes, as fast as it can for MS milliseconds.
#include <stdlib.h>
#include <windows.h>

static volatile unsigned sink;

static DWORD WINAPI brief_work(void *steps)
{
    for (size_t i = 0; i < (size_t)steps; i++) sink += (unsigned)i;
    return 0;
}

int main(int argc, char **argv)
{
    ULONGLONG end = GetTickCount64() + (argc > 1 ? strtoul(argv[1], 0, 10) : 0);
    STARTUPINFOA startup = {.cb = sizeof(startup)};
    PROCESS_INFORMATION child = {0};
    char line[] = "churn";
    if (argc > 1 && !CreateProcessA(argv[0], line, 0, 0, 0, 0, 0, 0, &startup, &child)) return 1;
    size_t round = 0;
    do {
        HANDLE threads[3];
        for (size_t i = 0; i < 3; i++)
            threads[i] = CreateThread(0, 0, brief_work, (void *)(++round % 7 * 300000), 0, 0);
        WaitForMultipleObjects(3, threads, TRUE, INFINITE);
        for (size_t i = 0; i < 3; i++) CloseHandle(threads[i]);
    } while (GetTickCount64() < end);
    if (child.hProcess) WaitForSingleObject(child.hProcess, INFINITE);
    CreateThread(0, 0, brief_work, (void *)100000000, 0, 0); // still running at exit
    return 0;
}
