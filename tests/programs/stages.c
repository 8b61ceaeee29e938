// Programs with stages: a build, a store and a start-up. `stages.exe MODE [ARGUMENTS]`.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define WORK(name) \
    __attribute__((noinline)) void name(int ms) \
    { \
        uint64_t value = __LINE__; \
        for (int64_t i = 600000LL * ms; i > 0; i--) \
            value = (value ^ value >> 29) * 0x2545f4914f6cdd1d + 1; \
        __asm__ volatile("" : : "r"(value)); \
    }

WORK(compile)
WORK(load_theme)
WORK(warm_cache)
WORK(show_window)

static HANDLE start_step(const char *arguments)
{
    char line[200];
    STARTUPINFOA startup = {.cb = sizeof(startup)};
    PROCESS_INFORMATION child;
    LARGE_INTEGER now;
    QueryPerformanceCounter(&now);
    snprintf(line, sizeof(line), "stages.exe step %s -o C:\\temp\\cc%llx.o", arguments,
             now.QuadPart);
    if (!CreateProcessA(0, line, 0, 0, FALSE, 0, 0, 0, &startup, &child)) exit(9);
    CloseHandle(child.hThread);
    return child.hProcess;
}

// Two steps at a time, the first two in either order, and then a last one.
static int build(void)
{
    static const char *const steps[] = {"200 <big>.c", "20 small.c", "20 twice.c", "20 twice.c"};
    unsigned first = GetTickCount() / 16 % 2;
    HANDLE slots[] = {start_step(steps[first]), start_step(steps[!first])};
    for (int i = 2; i < 4; i++)
        slots[WaitForMultipleObjects(2, slots, FALSE, INFINITE)] = start_step(steps[i]);
    WaitForMultipleObjects(2, slots, TRUE, INFINITE);
    return (int)WaitForSingleObject(start_step("100 link"), INFINITE);
}

static HANDLE create(const wchar_t *name)
{
    return CreateFileW(name, GENERIC_READ | GENERIC_WRITE, 0, 0, CREATE_ALWAYS, 0, 0);
}

// Each journal gets the handle that the one before it had.
static int store(void)
{
    static char page[1000];
    wchar_t journal[40];
    HANDLE data = create(L"dat\u00e9 base.db");
    DWORD size = 0;
    for (int i = 0; i < 40; i++) {
        LARGE_INTEGER now;
        QueryPerformanceCounter(&now);
        swprintf(journal, 40, L"%llx.journal", now.QuadPart);
        HANDLE file = create(journal);
        WriteFile(file, page, 10, &size, 0);
        CloseHandle(file);
        DeleteFileW(journal);
        for (int k = 0; k < 3; k++) WriteFile(data, page, sizeof(page), &size, 0);
        if (i % 2) FlushFileBuffers(data);
        compile(3);
    }
    SetFilePointer(data, 0, 0, FILE_BEGIN);
    for (int i = 0; i < 7; i++) ReadFile(data, page, 100, &size, 0);
    return 0;
}

static DWORD WINAPI work_behind(void *unused)
{
    warm_cache(5000);
    return unused != 0;
}

// Never ends. With a `library`, it loads that and calls its `plugin_work` last of all.
static int start_up(const char *library)
{
    MSG message;
    CreateThread(0, 0, work_behind, 0, 0, 0);
    fputs("loading\n", stderr);
    fflush(stderr);
    load_theme(150);
    show_window(1);
    if (library) ((void (*)(int))(void *)GetProcAddress(LoadLibraryA(library), "plugin_work"))(1);
    fputs("REA", stdout);
    fflush(stdout);
    puts("DY");
    fflush(stdout);
    CreateWindowA("STATIC", "", 0, 0, 0, 0, 0, HWND_MESSAGE, 0, 0, 0);
    while (GetMessageW(&message, 0, 0, 0)) continue;
    return 0;
}

// Starts a command and leaves.
static int launch(char *line)
{
    STARTUPINFOA startup = {.cb = sizeof(startup)};
    PROCESS_INFORMATION child;
    return !CreateProcessA(0, line, 0, 0, TRUE, 0, 0, 0, &startup, &child);
}

int main(int count, char **words)
{
    if (count < 2) return 2;
    if (!strcmp(words[1], "build")) return build();
    if (!strcmp(words[1], "store")) return store();
    if (!strcmp(words[1], "start")) return start_up(count > 2 ? words[2] : 0);
    if (!strcmp(words[1], "launch")) return launch(words[2]);
    if (!strcmp(words[1], "step")) compile((int)strtol(words[2], 0, 10));
    else puts("no such mode");
    return strcmp(words[1], "step") ? 7 : 0;
}
