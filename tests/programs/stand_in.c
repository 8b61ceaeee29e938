// Stands in for cl.exe, link.exe or vswhere.exe under Wine, by handing its own name and arguments
// to the Unix script in STAND_IN_SCRIPT. This tests build.bat and its flags, not MSVC.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

int main(int argc, char **argv)
{
    char *words[64] = {getenv("STAND_IN_SCRIPT")};
    if (strstr(argv[0], "vswhere")) return puts(getenv("STAND_IN_STUDIO")) < 0;
    for (int i = 0; i < argc && i < 62; i++) words[i + 1] = argv[i];
    int (*spawn)(char **, int) =
        (void *)GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
    return spawn(words, 1);
}
