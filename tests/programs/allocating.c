// Allocates known amounts in four ways, and says whether the heap is hooked. The argument `less`
// leaves out the blocks, `forever` goes on until there is a file stop.txt, and `odd` calls odd.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define NOINLINE __attribute__((noinline))

static void *volatile kept;

static NOINLINE void crumbs(void)
{
    for (int i = 0; i < 500000; i++) free(kept = malloc(40));
}

static NOINLINE void blocks(void)
{
    for (int i = 0; i < 20; i++) free(kept = malloc(2000000)); // which the heap gets from Windows
}

static NOINLINE void growing(void)
{
    for (int i = 0; i < 2000; i++) {
        void *block = kept = malloc(1), *fence = kept = malloc(1);
        free(kept = realloc(block, 10000)); // NOLINT(bugprone-suspicious-realloc-usage)
        free(fence);
    }
}

static NOINLINE void pages(void)
{
    for (int i = 0; i < 100; i++) {
        void *range = VirtualAlloc(0, 1 << 24, MEM_RESERVE, PAGE_READWRITE);
        VirtualAlloc(range, 200000, MEM_COMMIT, PAGE_READWRITE);
        VirtualFree(range, 0, MEM_RELEASE);
    }
}

static NOINLINE void descend(int depth) // NOLINT(misc-no-recursion)
{
    if (depth) descend(depth - 1);
    else crumbs();
    kept = 0;
}

static NOINLINE void first_caller(void)
{
    descend(30);
    kept = &first_caller;
}

static NOINLINE void second_caller(void)
{
    descend(30);
    kept = &second_caller;
}

static NOINLINE void *checked(size_t size)
{
    void *block = malloc(size);
    if (!block) abort();
    return block;
}

static NOINLINE void *xmalloc(size_t size) { return memset(malloc(size), 0, 1); }

static NOINLINE void left(void) { kept = checked(3000000); }

static NOINLINE void right(void) { kept = checked(9000000); }

static NOINLINE void lone(void) { kept = xmalloc(5000000); }

static NOINLINE void early(void) { kept = calloc(1, 7000000); }

static NOINLINE void late(void)
{
    kept = calloc(7000000, 1);
    Sleep(0);
}

static NOINLINE void refused(void)
{
    kept = HeapAlloc(HeapCreate(0, 0, 1 << 20), 0, 1 << 30);
    kept = VirtualAlloc((void *)1, 1 << 30, MEM_COMMIT, PAGE_READWRITE);
}

static NOINLINE void shrinking(void)
{
    for (int size = 7000000; size > 6000000; size -= 10000) kept = realloc(kept, size);
}

static NOINLINE void again(void)
{
    void *range = VirtualAlloc(0, 1 << 24, MEM_RESERVE, PAGE_READWRITE);
    for (int i = 1; i <= 8; i++) kept = VirtualAlloc(range, i << 21, MEM_COMMIT, PAGE_READWRITE);
}

static LONG WINAPI give_up(EXCEPTION_POINTERS *pointers)
{
    printf("raised %lx\n", pointers->ExceptionRecord->ExceptionCode);
    exit(0);
}

static void odd(void)
{
    left();
    right();
    lone();
    early();
    late();
    shrinking();
    refused();
    again();
    Sleep(100);
    SetUnhandledExceptionFilter(give_up);
    kept = HeapAlloc(HeapCreate(0, 0, 1 << 20), HEAP_GENERATE_EXCEPTIONS, 2 << 20);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    const BYTE *heap = (BYTE *)GetProcAddress(GetModuleHandleA("ntdll.dll"), "RtlAllocateHeap");
    if (!strcmp(mode, "odd")) odd();
    do {
        first_caller();
        second_caller();
        if (strcmp(mode, "less") != 0) blocks();
        growing();
        pages();
        printf("heap %s\n", *heap == 0xe9 ? "hooked" : "plain");
        fflush(stdout);
        Sleep(100); // so that there is time for a look
    } while (!strcmp(mode, "forever") && GetFileAttributesA("stop.txt") == INVALID_FILE_ATTRIBUTES);
}
