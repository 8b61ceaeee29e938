// `waits MODE`: one way to wait, or one thing that a recorder could break. In the first kind, the
// main thread waits while another runs `awaited_work`. Every mode prints what it saw.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <winsock2.h>

#include <windows.h>

#define NOINLINE __attribute__((noinline))

static volatile unsigned long long sink;
static volatile LONG flag, holding;
static HANDLE thing, other;
static CRITICAL_SECTION section;
static SRWLOCK slim;
static CONDITION_VARIABLE condition;
static SOCKET sender;
static const char *mode;

static NOINLINE void awaited_work(void)
{
    unsigned long long value = 1;
    holding = 1;
    for (int i = 0; i < 150000000; i++) value = (value ^ value >> 29) * 31 + 1;
    sink = value;
}

static BOOL is(const char *name) { return !strcmp(mode, name); }

static void CALLBACK set_done(ULONG_PTR unused) { holding = (LONG)unused; }

static DWORD WINAPI waker(void *unused)
{
    DWORD size = 0;
    if (is("section")) EnterCriticalSection(&section);
    if (is("slim")) AcquireSRWLockExclusive(&slim);
    if (is("mutex")) WaitForSingleObject(thing, INFINITE);
    awaited_work();
    if (is("condition")) AcquireSRWLockExclusive(&slim);
    flag = 1;
    if (is("section")) LeaveCriticalSection(&section);
    if (is("slim") || is("condition")) ReleaseSRWLockExclusive(&slim);
    if (is("condition")) WakeConditionVariable(&condition);
    if (is("address")) WakeByAddressAll((void *)&flag);
    if (is("mutex")) ReleaseMutex(thing);
    if (is("event") || is("timed") || is("duplicate") || is("any")) SetEvent(thing);
    if (is("semaphore")) ReleaseSemaphore(thing, 1, 0);
    if (is("port")) PostQueuedCompletionStatus(thing, 0, 7, 0);
    if (is("pipe")) WriteFile(other, "x", 1, &size, 0);
    if (is("hang-up")) CloseHandle(other);
    if (is("apc")) QueueUserAPC(set_done, other, 0);
    if (is("socket")) send(sender, "x", 1, 0);
    if (!is("join") && !is("poll")) Sleep(INFINITE);
    return size + (DWORD)(size_t)unused;
}

static void CALLBACK pooled(PTP_CALLBACK_INSTANCE instance, void *context, PTP_WORK work)
{
    awaited_work();
    flag = instance || context || work;
}

static SOCKET connect_pair(void)
{
    WSADATA data;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int size = sizeof(address);
    WSAStartup(MAKEWORD(2, 2), &data);
    SOCKET listener = socket(AF_INET, SOCK_STREAM, 0);
    sender = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size) || connect(sender, (void *)&address, size))
        exit(9);
    return accept(listener, 0, 0);
}

static NOINLINE void await(void)
{
    DWORD size;
    ULONG_PTR key;
    OVERLAPPED *overlapped;
    char byte;
    SOCKET receiver = is("socket") ? connect_pair() : 0;
    InitializeCriticalSection(&section);
    thing = is("mutex")       ? CreateMutexA(0, 0, 0)
            : is("semaphore") ? CreateSemaphoreA(0, 0, 1, 0)
            : is("port")      ? CreateIoCompletionPort(INVALID_HANDLE_VALUE, 0, 0, 0)
                              : CreateEventA(0, 0, 0, 0);
    if (is("pipe") || is("hang-up")) CreatePipe(&thing, &other, 0, 0);
    else
        DuplicateHandle(GetCurrentProcess(), is("apc") ? GetCurrentThread() : thing,
                        GetCurrentProcess(), &other, 0, 0, DUPLICATE_SAME_ACCESS);
    if (is("hang-up")) SetStdHandle(STD_ERROR_HANDLE, other);
    HANDLE thread = CreateThread(0, 0, waker, 0, 0, 0),
           either[] = {CreateEventA(0, 0, 0, 0), thing};
    while (!holding) SwitchToThread();
    if (is("section")) EnterCriticalSection(&section);
    if (is("slim") || is("condition")) AcquireSRWLockShared(&slim);
    while (is("condition") && !flag)
        SleepConditionVariableSRW(&condition, &slim, INFINITE, CONDITION_VARIABLE_LOCKMODE_SHARED);
    while (is("address") && !flag) WaitOnAddress(&flag, &(LONG){0}, sizeof(flag), INFINITE);
    if (is("mutex") || is("event") || is("semaphore")) WaitForSingleObject(thing, INFINITE);
    if (is("duplicate")) WaitForSingleObject(other, INFINITE);
    if (is("any")) WaitForMultipleObjects(2, either, FALSE, INFINITE);
    while (is("timed") && WaitForSingleObject(thing, 10) == WAIT_TIMEOUT) continue;
    if (is("port")) GetQueuedCompletionStatus(thing, &size, &key, &overlapped, INFINITE);
    if (is("pipe") || is("hang-up")) ReadFile(thing, &byte, 1, &size, 0);
    if (is("socket")) recv(receiver, &byte, 1, 0);
    if (is("apc")) SleepEx(INFINITE, TRUE);
    if (is("join")) WaitForSingleObject(thread, INFINITE);
    if (is("poll"))
        while (!flag) Sleep(2);
    if (is("spin"))
        while (!flag) YieldProcessor();
}

static void CALLBACK count_apc(ULONG_PTR amount) { flag += (LONG)amount; }

static void CALLBACK raise_apc(ULONG_PTR code) { RaiseException((DWORD)code, 0, 0, 0); }

static void try_apcs(void)
{
    QueueUserAPC(count_apc, GetCurrentThread(), 5);
    printf("%lx %ld\n", SleepEx(INFINITE, TRUE), flag);
    for (int i = 0; i < 3; i++) {
        QueueUserAPC(raise_apc, GetCurrentThread(), 0xe0000001);
        __try {
            WaitForSingleObjectEx(CreateEventA(0, 0, 0, 0), INFINITE, TRUE);
        } __except (GetExceptionCode() == 0xe0000001) {
            puts("caught");
        }
    }
}

static void try_results(void)
{
    SetLastError(1234);
    Sleep(1);
    printf("%lu\n", GetLastError());
    DWORD result = WaitForSingleObject((HANDLE)0x12340, 10);
    printf("%lx %lu\n", result, GetLastError());
    typedef LONG Wait(HANDLE, BOOLEAN, void *);
    Wait *wait = (void *)GetProcAddress(GetModuleHandleA("ntdll"), "NtWaitForSingleObject");
    printf("%lx\n", wait(CreateEventA(0, 0, 0, 0), 0, &(LONGLONG){0}));
    printf("%lu\n", ResumeThread(CreateThread(0, 0, waker, 0, CREATE_SUSPENDED, 0)) > 0 ? 1UL : 0);
}

static void CALLBACK fiber(void *home)
{
    for (;; flag++) {
        Sleep(1);
        SwitchToFiber(home);
    }
}

static void try_fibers(void)
{
    void *side = CreateFiber(0, fiber, ConvertThreadToFiber(0));
    for (int i = 0; i < 20; i++) SwitchToFiber(side);
    printf("%ld\n", flag);
}

static void CALLBACK exit_apc(ULONG_PTR code) { ExitThread((DWORD)code); }

static DWORD WINAPI sleeper(void *event)
{
    InterlockedIncrement(&flag);
    return WaitForSingleObjectEx(event, INFINITE, TRUE);
}

static void try_endings(void)
{
    for (LONG i = 0; i < 10; i++) {
        DWORD code = 0;
        HANDLE thread = CreateThread(0, 0, sleeper, CreateEventA(0, 0, 0, 0), 0, 0);
        while (flag == i) Sleep(1);
        Sleep(5);
        if (i % 2) TerminateThread(thread, 3);
        else QueueUserAPC(exit_apc, thread, 4);
        WaitForSingleObject(thread, INFINITE);
        GetExitCodeThread(thread, &code);
        printf("%lu", code);
    }
}

static void try_libraries(void)
{
    for (int i = 0; i < 10; i++) printf("%d", FreeLibrary(LoadLibraryA("version.dll")));
}

static void try_throng(void)
{
    static HANDLE threads[1000];
    HANDLE event = CreateEventA(0, 1, 0, 0);
    for (int i = 0; i < 1000; i++)
        threads[i] = CreateThread(0, 65536, sleeper, event, STACK_SIZE_PARAM_IS_A_RESERVATION, 0);
    SetEvent(event);
    for (int i = 0; i < 1000; i++) WaitForSingleObject(threads[i], INFINITE);
    printf("%ld\n", flag);
}

// Overwrites every large shared mapping that can be written.
static void try_scribbling(void)
{
    MEMORY_BASIC_INFORMATION region;
    for (char *at = 0; VirtualQuery(at, &region, sizeof(region)); at += region.RegionSize)
        if (region.Type == MEM_MAPPED && region.Protect == PAGE_READWRITE &&
            region.RegionSize > 1 << 20)
            for (size_t i = 0; i < region.RegionSize; i++)
                at[i] = (char)(i * 2654435761U >> 13 | 1);
    try_fibers();
}

// Puts a system call's first bytes back, as security software might.
static void try_unhooking(void)
{
    unsigned char *stub = (void *)GetProcAddress(GetModuleHandleA("ntdll"), "NtPulseEvent");
    WriteProcessMemory(GetCurrentProcess(), stub, "\x4c\x8b\xd1\xb8", 4, 0);
}

// Gives NtWriteFile a hook of this program's own, which goes on to whatever was there.
static void try_hooking(void)
{
    unsigned char *stub = (void *)GetProcAddress(GetModuleHandleA("ntdll"), "NtWriteFile"),
                  *page = 0;
    for (size_t at = (size_t)stub >> 16; !page; at++)
        page = VirtualAlloc((void *)(at << 16), 4096, MEM_RESERVE | MEM_COMMIT,
                            PAGE_EXECUTE_READWRITE);
    unsigned char jump[5] = {0xe9},
                  *onward = stub[0] == 0xe9 ? stub + 5 + *(int *)(stub + 1) : stub + 8;
    for (int i = 0; i < 8; i++) page[i] = stub[0] == 0xe9 ? 0x90 : stub[i];
    page[8] = 0xe9;
    *(int *)(page + 9) = (int)(onward - (page + 13));
    *(int *)(jump + 1) = (int)(page - (stub + 5));
    WriteProcessMemory(GetCurrentProcess(), stub, jump, sizeof(jump), 0);
    puts("hooked");
}

// The same before causext comes, for an attach.
static void try_staying_hooked(void)
{
    try_hooking();
    CloseHandle(CreateFileA("hooked.txt", 0, 0, 0, CREATE_ALWAYS, 0, 0));
    for (int i = 0; i < 10000 && !DeleteFileA("stop.txt"); i++) Sleep(10);
}

static void try_looking(void)
{
    MEMORY_BASIC_INFORMATION region;
    int both = 0;
    for (char *at = 0; VirtualQuery(at, &region, sizeof(region)); at += region.RegionSize)
        both += region.Type != MEM_IMAGE && region.Protect == PAGE_EXECUTE_READWRITE;
    printf("%s %d\n",
           *(unsigned char *)GetProcAddress(GetModuleHandleA("ntdll"), "NtSetEvent") == 0x4c
               ? "untouched"
               : "hooked",
           both);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } tries[] = {{"apcs", try_apcs},
                 {"results", try_results},
                 {"fibers", try_fibers},
                 {"endings", try_endings},
                 {"libraries", try_libraries},
                 {"throng", try_throng},
                 {"scribbling", try_scribbling},
                 {"unhooking", try_unhooking},
                 {"hooking", try_hooking},
                 {"staying-hooked", try_staying_hooked},
                 {"looking", try_looking}};
    mode = argc > 1 ? argv[1] : "";
    for (size_t i = 0; i < sizeof(tries) / sizeof(*tries); i++) {
        if (!is(tries[i].name)) continue;
        tries[i].run();
        awaited_work();
        return 0;
    }
    PTP_WORK work = is("pool") ? CreateThreadpoolWork(pooled, 0, 0) : 0;
    if (work) SubmitThreadpoolWork(work);
    if (work) WaitForThreadpoolWorkCallbacks(work, FALSE);
    else await();
    return !flag;
}
