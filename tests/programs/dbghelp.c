// Stands in for a DbgHelp that crashes on the first PDB that it is given.
#include <windows.h>

__declspec(dllexport) void SymSetOptions(void) {}
__declspec(dllexport) void SymGetLineFromInlineContextW(void) {}
__declspec(dllexport) void SymInitializeW(void)
{
    RaiseException(EXCEPTION_ACCESS_VIOLATION, 0, 0, 0);
}
