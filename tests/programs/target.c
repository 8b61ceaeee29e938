// `target MODE [ARGUMENT]`: the kinds of command that the end-to-end tests profile.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline))
#define STEPS_PER_MS 600000

static volatile unsigned long long sink;
static const char *argument = "";

#define WORK(name) \
    static NOINLINE void name(long long ms) \
    { \
        unsigned long long value = __LINE__; \
        for (long long i = ms * STEPS_PER_MS; i > 0; i--) value = (value ^ value >> 29) * 31 + 1; \
        sink = value; \
    }

WORK(main_work)
WORK(side_work)

static long number(void) { return strtol(argument, 0, 10); }

static void append(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "ab");
    if (!file) exit(9);
    fwrite(bytes, 1, size, file);
    fclose(file);
}

// How many times this has been called in the current folder, this time included.
static long count_run(void)
{
    WIN32_FILE_ATTRIBUTE_DATA data;
    append("runs.txt", "x", 1);
    return GetFileAttributesExA("runs.txt", GetFileExInfoStandard, &data) ? (long)data.nFileSizeLow
                                                                          : 0;
}

static HANDLE spawn(const WCHAR *command)
{
    WCHAR path[MAX_PATH], line[MAX_PATH];
    STARTUPINFOW startup = {.cb = sizeof(startup)};
    PROCESS_INFORMATION process;
    GetModuleFileNameW(0, path, MAX_PATH);
    lstrcpynW(line, command, MAX_PATH);
    DWORD flags = strcmp(argument, "breaks-away") ? 0 : CREATE_BREAKAWAY_FROM_JOB;
    if (!CreateProcessW(path, line, 0, 0, 0, flags, 0, 0, &startup, &process)) exit(9);
    return process.hProcess;
}

static void mode_work(void) { main_work(number()); }

static void mode_line(void)
{
    append("line.txt", GetCommandLineW(), 2 * wcslen(GetCommandLineW()));
    main_work(60);
}

static void mode_count(void)
{
    if (count_run() == number()) exit(7);
    main_work(60);
}

static void mode_echo(void)
{
    for (int c; (c = getchar()) != EOF;) putchar(c);
    fputs("to stderr\n", stderr);
    main_work(60);
}

static void mode_crash(void)
{
    main_work(300);
    RaiseException(EXCEPTION_ACCESS_VIOLATION, EXCEPTION_NONCONTINUABLE, 0, 0);
}

static void mode_forever(void) { main_work(1000000000); }

// Runs normally until the given run, which says so and then never ends.
static void mode_hang_at(void)
{
    if (count_run() < number()) return main_work(100);
    append("hanging.txt", "x", 1);
    mode_forever();
}

static void mode_flood(void)
{
    static char block[1 << 16];
    for (int i = 0; i < 1600; i++) fwrite(block, 1, sizeof(block), stdout);
    main_work(60);
}

static DWORD WINAPI late_writer(void *pipe)
{
    DWORD written;
    Sleep(300);
    return (DWORD)WriteFile(pipe, "x", 1, &written, 0);
}

static char block[1 << 20];

static DWORD WINAPI block_writer(void *pipe)
{
    DWORD written = 0;
    for (int i = 0; i < 300; i++) WriteFile(pipe, block, sizeof(block), &written, 0);
    return (DWORD)CloseHandle(pipe);
}

// Fails if its writer ends early.
static void mode_long_writes(void)
{
    static char copy[sizeof(block)];
    HANDLE reader = 0, writer = 0;
    DWORD size = 0, code = 0;
    CreatePipe(&reader, &writer, 0, sizeof(block));
    HANDLE thread = CreateThread(0, 0, block_writer, writer, 0, 0);
    while (WaitForSingleObject(thread, 0) == WAIT_TIMEOUT)
        if (PeekNamedPipe(reader, 0, 0, 0, &size, 0) && size)
            ReadFile(reader, copy, size, &size, 0);
    if (!GetExitCodeThread(thread, &code) || code != 1) exit(9);
}

static NOINLINE void mode_pipe(void)
{
    HANDLE reader, writer;
    DWORD got;
    char byte;
    CreatePipe(&reader, &writer, 0, 0);
    CreateThread(0, 0, late_writer, writer, 0, 0);
    sink = (unsigned)ReadFile(reader, &byte, 1, &got, 0);
}

static NOINLINE void poll_device(void)
{
    Sleep(200);
    sink++;
}

static NOINLINE void mode_sleep(void)
{
    poll_device();
    main_work(100);
    sink++;
}

static DWORD WINAPI side_thread(void *ms)
{
    HRESULT(*describe)
    (HANDLE, const WCHAR *) =
        (void *)GetProcAddress(GetModuleHandleA("kernelbase"), "SetThreadDescription");
    describe(GetCurrentThread(), L"helper \u00e9");
    side_work((long long)ms);
    return 0;
}

static NOINLINE void mode_legs(void)
{
    HANDLE thread = CreateThread(0, 0, side_thread, (void *)80, 0, 0);
    main_work(160);
    sink = WaitForSingleObject(thread, INFINITE);
}

// A timer ends the run, while a thread that nobody waits for goes on working.
static void mode_alarm(void)
{
    HANDLE timer = CreateWaitableTimerA(0, 0, 0);
    CreateThread(0, 0, side_thread, (void *)1000000, 0, 0);
    SetWaitableTimer(timer, &(LARGE_INTEGER){.QuadPart = -3000000}, 0, 0, 0, 0);
    sink = WaitForSingleObject(timer, INFINITE);
}

static NOINLINE DWORD WINAPI slack_caller(void *ms)
{
    main_work((long long)ms);
    return (DWORD)sink;
}

static NOINLINE void critical_caller(void)
{
    main_work(400);
    sink++;
}

static void mode_callers(void)
{
    HANDLE thread = CreateThread(0, 0, slack_caller, (void *)100, 0, 0);
    critical_caller();
    sink = WaitForSingleObject(thread, INFINITE);
}

static NOINLINE void descend(long depth) // NOLINT(misc-no-recursion)
{
    if (depth) descend(depth - 1);
    if (!depth) main_work(300);
    sink++;
}

static void mode_deep(void) { descend(number()); }

// As in hand-written assembly, no unwind table tells of its frame. That begins with a stale return
// address of its own.
void count_down(long long steps);
__asm__(".globl count_down\n"
        "count_down: sub $128, %rsp\n"
        "call 1f\n"
        "1: push $0\n"
        "2: dec %rcx\n"
        "jnz 2b\n"
        "add $144, %rsp\n"
        "ret");

// Leaves a return address in the part of that frame which is never written.
static NOINLINE void call_through_pointer(void)
{
    void (*volatile called)(long long) = count_down;
    called(1);
    sink++;
}

static NOINLINE void mode_assembly(void)
{
    call_through_pointer();
    count_down(1000000000);
    sink++;
}

static DWORD WINAPI late_namer(void *ms)
{
    side_work((long long)ms);
    return side_thread(ms);
}

static void mode_named_late(void)
{
    WaitForSingleObject(CreateThread(0, 0, late_namer, (void *)200, 0, 0), INFINITE);
}

// Takes a second by the clock, however fast its code is.
static void mode_clocked(void)
{
    for (ULONGLONG end = GetTickCount64() + 1000; GetTickCount64() < end;) main_work(2);
}

// Prints how many times it stood still for over 80 ms.
static void mode_gaps(void)
{
    int gaps = 0;
    for (int i = 0; i < 600; i++) {
        ULONGLONG before = GetTickCount64();
        main_work(1);
        gaps += GetTickCount64() - before > 80;
    }
    printf("gaps %d\n", gaps);
}

static void mode_child(void) { WaitForSingleObject(spawn(L"target work 200"), INFINITE); }

// Leaves a child that ends when a file appears, and says so.
static void mode_orphan(void)
{
    spawn(L"target linger");
    main_work(100);
}

static void mode_linger(void)
{
    for (int i = 0; i < 1200 && GetFileAttributesA("stop.txt") == INVALID_FILE_ATTRIBUTES; i++)
        Sleep(50);
    append("survived.txt", "x", 1);
}

static void mode_generated(void)
{
    static const unsigned char loop[] = {0x48, 0xff, 0xc9, 0x75, 0xfb, 0xc3}; // dec rcx; jnz; ret
    size_t offset = (size_t)count_run() << 16; // each run has it somewhere else
    char *pages = VirtualAlloc(0, offset + 4096, MEM_COMMIT, PAGE_EXECUTE_READWRITE);
    void (*code)(long long) = (void (*)(long long))(pages + offset);
    memcpy((void *)code, loop, sizeof(loop));
    code(1000000000);
}

// Hidden code is ranked by instruction, and each must outlast the calls that start a process.
static void use_plugin(const char *name, const char *function, int hidden)
{
    int steps = hidden ? 2000000000 : 300000000;
    HMODULE module = LoadLibraryA(name);
    if (!module) exit(9);
    ((void (*)(int, int))(void *)GetProcAddress(module, function))(steps, hidden);
    FreeLibrary(module);
}

// Two DLLs use one address in turn, and every second run finds that address taken.
static void mode_plugins(void)
{
    if (count_run() % 2)
        sink = (size_t)VirtualAlloc((void *)0x180000000, 1 << 20, MEM_RESERVE, PAGE_NOACCESS);
    use_plugin("first.dll", "first_work", 0);
    use_plugin("second.dll", "second_work", 0);
}

static void mode_hidden(void) { use_plugin("first.dll", "first_work", 1); }

#define PHASE(name) \
    static NOINLINE void name(LONGLONG end) \
    { \
        for (LARGE_INTEGER now = {0}; now.QuadPart < end; QueryPerformanceCounter(&now)) \
            for (int i = 0; i < 20000; i++) sink += __LINE__; \
    }

PHASE(first_half)
PHASE(second_half)

// A period of exactly 10 ms, the mean gap between sampling rounds.
static void mode_periodic(void)
{
    LARGE_INTEGER now, frequency;
    QueryPerformanceFrequency(&frequency);
    QueryPerformanceCounter(&now);
    for (int i = 1; i < 600; i += 2) {
        first_half(now.QuadPart + frequency.QuadPart * i / 200);
        second_half(now.QuadPart + frequency.QuadPart * (i + 1) / 200);
    }
}

static DWORD WINAPI parked_thread(void *event) { return WaitForSingleObject(event, INFINITE); }

static void mode_parked(void)
{
    HANDLE event = CreateEventA(0, 1, 0, 0);
    for (long i = 0; i < number(); i++) CloseHandle(CreateThread(0, 0, parked_thread, event, 0, 0));
    main_work(400);
}

static void mode_throng(void)
{
    mode_parked();
    Sleep(INFINITE);
}

// Keeps a file open, as a viewer might, until its standard input closes.
static void mode_hold(void)
{
    if (CreateFileA(argument, GENERIC_READ, FILE_SHARE_READ, 0, OPEN_EXISTING, 0, 0) ==
        INVALID_HANDLE_VALUE)
        exit(9);
    puts("held");
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"work", mode_work},
                 {"line", mode_line},
                 {"count", mode_count},
                 {"echo", mode_echo},
                 {"crash", mode_crash},
                 {"forever", mode_forever},
                 {"hang-at", mode_hang_at},
                 {"flood", mode_flood},
                 {"pipe", mode_pipe},
                 {"sleep", mode_sleep},
                 {"legs", mode_legs},
                 {"child", mode_child},
                 {"orphan", mode_orphan},
                 {"linger", mode_linger},
                 {"generated", mode_generated},
                 {"plugins", mode_plugins},
                 {"hidden", mode_hidden},
                 {"periodic", mode_periodic},
                 {"parked", mode_parked},
                 {"throng", mode_throng},
                 {"hold", mode_hold},
                 {"callers", mode_callers},
                 {"deep", mode_deep},
                 {"named-late", mode_named_late},
                 {"clocked", mode_clocked},
                 {"gaps", mode_gaps},
                 {"alarm", mode_alarm},
                 {"assembly", mode_assembly},
                 {"long-writes", mode_long_writes}};
    if (argc > 2) argument = argv[2];
    for (size_t i = 0; argc > 1 && i < sizeof(modes) / sizeof(*modes); i++) {
        if (strcmp(argv[1], modes[i].name) != 0) continue;
        modes[i].run();
        return 0;
    }
    return 8;
}
