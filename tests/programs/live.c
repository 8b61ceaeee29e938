// `live MODE`: a program that calls `tick` until stop.txt appears, and is awkward to attach to.
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline))

static volatile LONG ticks;
static volatile unsigned long long sink;
static const char *mode;

NOINLINE void tick(void) { InterlockedIncrement(&ticks); }

// Inlined at its direct call, with a copy for the pointer.
__attribute__((always_inline)) inline void partly_inlined(void)
{
    for (int i = 0; i < 200000; i++) sink = sink * 33 + 1;
}
extern void partly_inlined(void);
static void (*volatile pointer)(void) = partly_inlined;

static BOOL is(const char *name) { return !strcmp(mode, name); }

static BOOL exists(const char *path) { return GetFileAttributesA(path) != INVALID_FILE_ATTRIBUTES; }

static DWORD WINAPI parked(void *unused)
{
    Sleep(INFINITE);
    return (DWORD)(size_t)unused;
}

// Takes new.dll in place of game.dll whenever there is one, as an engine's hot reload does.
static void update_game(void)
{
    static HMODULE game;
    if (exists("new.dll")) {
        if (game) FreeLibrary(game);
        MoveFileExA("new.dll", "game.dll", MOVEFILE_REPLACE_EXISTING);
        game = LoadLibraryA("game.dll");
    }
    if (game) ((void (*)(int, int))(void *)GetProcAddress(game, "update"))(1000, 0);
}

int main(int argc, char **argv)
{
    mode = argc > 1 ? argv[1] : "";
    for (int i = 0; is("crowd") && i < 4100; i++)
        CreateThread(0, 65536, parked, 0, STACK_SIZE_PARAM_IS_A_RESERVATION, 0);
    for (int round = 0; !exists("stop.txt") && round < 100000; round++, Sleep(2)) {
        tick();
        update_game();
        if (is("inlined")) partly_inlined();
        if (is("inlined") && round % 10 == 0) pointer();
        if (DeleteFileA("ask.txt"))
            CloseHandle(CreateFileA("answer.txt", 0, 0, 0, CREATE_ALWAYS, 0, 0));
        if (DeleteFileA("flood.txt"))
            for (int i = 0; i < 400000; i++) tick();
        if (exists("crash.txt")) TerminateProcess(GetCurrentProcess(), 0xc0000005);
    }
    return 0;
}
