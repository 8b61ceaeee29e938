// A program that goes on until stop.txt appears. When ask.txt appears, it writes answer.txt:
// whether every thread still makes progress, and whether its code is as it was at the start.
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline))

enum { WORKERS = 3 };
static volatile LONG rounds[WORKERS], received, answered, never;
static volatile unsigned long long sink;
static CRITICAL_SECTION lock;
static HANDLE late;

NOINLINE void request_read(void) { InterlockedIncrement(&received); }
NOINLINE void reply_sent(void) { InterlockedIncrement(&answered); }
NOINLINE void never_called(void) { InterlockedDecrement(&never); }
NOINLINE void too_short(void) { __asm__ volatile(""); }
NOINLINE void tiny_step(void) { sink = sink * 31 + 1; }

static inline __attribute__((always_inline)) void inlined_step(void)
{
    for (int i = 0; i < 1000000; i++) sink = sink * 33 + 1;
}

NOINLINE void handle_request(void)
{
    inlined_step();
    for (int i = 0; i < 20000; i++) tiny_step();
}

static DWORD WINAPI worker(void *index)
{
    for (;; rounds[(size_t)index]++) {
        request_read();
        EnterCriticalSection(&lock);
        handle_request();
        LeaveCriticalSection(&lock);
        reply_sent();
        too_short();
        if (never) never_called();
        Sleep(5);
    }
}

static DWORD WINAPI parked(void *unused)
{
    return (DWORD)(size_t)unused + WaitForSingleObject(late, INFINITE);
}

static void copy_code(unsigned char *to)
{
    HMODULE ntdll = GetModuleHandleA("ntdll");
    const void *places[] = {
        GetProcAddress(ntdll, "NtSetEvent"), GetProcAddress(ntdll, "NtDelayExecution"),
        GetProcAddress(ntdll, "RtlEnterCriticalSection"), reply_sent, request_read};
    for (int i = 0; i < 5; i++) memcpy(to + 8 * i, places[i], 8);
}

static BOOL all_advance(void)
{
    int tries = 0;
    for (int i = 0; i < WORKERS; i++)
        for (LONG before = rounds[i]; rounds[i] == before && tries < 1000; tries++) Sleep(10);
    return tries < 1000;
}

static BOOL exists(const char *path) { return GetFileAttributesA(path) != INVALID_FILE_ATTRIBUTES; }

int main(int argc, char **argv)
{
    unsigned char before[40], now[40];
    FILE *id = fopen("id.txt", "w");
    if (!id) return 9;
    fprintf(id, "%lu", GetCurrentProcessId());
    fclose(id);
    copy_code(before);
    InitializeCriticalSection(&lock);
    late = CreateEventA(0, 1, 0, 0);
    HANDLE sleeper = CreateThread(0, 0, parked, 0, 0, 0);
    for (size_t i = 0; i < WORKERS; i++) CreateThread(0, 0, worker, (void *)i, 0, 0);
    void (*plugin)(int, int) = 0;
    for (int round = 0; !exists("stop.txt") && round < 360000; round++, Sleep(10)) {
        if (argc > 1 && round == 60)
            plugin = (void *)GetProcAddress(LoadLibraryA(argv[1]), "first_work");
        if (plugin) plugin(1000, 0);
        if (!DeleteFileA("ask.txt")) continue;
        BOOL alive = all_advance();
        copy_code(now);
        FILE *file = fopen("answer.new", "w");
        if (!file) return 9;
        fprintf(file, "%s %s", alive ? "alive" : "stuck",
                memcmp(before, now, sizeof(now)) ? "patched" : "unchanged");
        fclose(file);
        MoveFileA("answer.new", "answer.txt");
    }
    SetEvent(late);
    return WaitForSingleObject(sleeper, 10000) != WAIT_OBJECT_0;
}
