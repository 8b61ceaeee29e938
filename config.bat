@echo off
rem Sets VCVARS64 to the vcvars64.bat of the Visual Studio tools that build.bat uses.
rem A VCVARS64 that is already in the environment wins.
if defined VCVARS64 exit /b 0

rem To fix the tools for good, remove "rem" from the next two lines and edit the path.
rem set "VCVARS64=C:\Program Files\Microsoft Visual Studio\2022\Community\VC\Auxiliary\Build\vcvars64.bat"
rem exit /b 0

set "VSWHERE=%ProgramFiles(x86)%\Microsoft Visual Studio\Installer\vswhere.exe"
if not exist "%VSWHERE%" exit /b 0
if not exist "%~dp0out" mkdir "%~dp0out"
"%VSWHERE%" -latest -products * -requires Microsoft.VisualStudio.Component.VC.Tools.x86.x64 -property installationPath > "%~dp0out\vswhere.txt"
set "VSFOLDER="
set /p VSFOLDER=< "%~dp0out\vswhere.txt"
if defined VSFOLDER set "VCVARS64=%VSFOLDER%\VC\Auxiliary\Build\vcvars64.bat"
exit /b 0
