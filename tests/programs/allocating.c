// Allocates known amounts in four ways, and says whether the heap is hooked. With the argument
// `less` it leaves out the blocks, and with `forever` it goes on until there is a file stop.txt.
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

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    const BYTE *heap = (BYTE *)GetProcAddress(GetModuleHandleA("ntdll.dll"), "RtlAllocateHeap");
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
