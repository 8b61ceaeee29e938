// `starter "COMMAND LINE"` starts a command that shares its output, and prints the command's id.
#include <stdio.h>
#include <windows.h>

int main(int argc, char **argv)
{
    STARTUPINFOA startup = {.cb = sizeof(startup),
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE)};
    PROCESS_INFORMATION process;
    if (argc != 2 || !CreateProcessA(0, argv[1], 0, 0, TRUE, 0, 0, 0, &startup, &process)) return 1;
    printf("started %lu\n", process.dwProcessId);
    return 0;
}
