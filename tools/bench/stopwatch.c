// `stopwatch "COMMAND LINE"` prints the command's run time in seconds. It starts the command as
// causext does, from Windows' side, so that the two measure the same thing.
#include <stdio.h>
#include <windows.h>

int main(int argc, char **argv)
{
    SECURITY_ATTRIBUTES inherited = {sizeof(inherited), 0, TRUE};
    HANDLE nothing = CreateFileA("NUL", GENERIC_ALL, 3, &inherited, OPEN_EXISTING, 0, 0);
    STARTUPINFOA startup = {.cb = sizeof(startup), .dwFlags = STARTF_USESTDHANDLES};
    startup.hStdInput = startup.hStdOutput = startup.hStdError = nothing;
    PROCESS_INFORMATION process;
    LARGE_INTEGER start, end, frequency;
    DWORD code = 1;
    QueryPerformanceFrequency(&frequency);
    QueryPerformanceCounter(&start);
    if (argc != 2 || !CreateProcessA(0, argv[1], 0, 0, 1, 0, 0, 0, &startup, &process)) return 1;
    WaitForSingleObject(process.hProcess, INFINITE);
    QueryPerformanceCounter(&end);
    GetExitCodeProcess(process.hProcess, &code);
    printf("%f\n", (double)(end.QuadPart - start.QuadPart) / (double)frequency.QuadPart);
    return (int)code;
}
