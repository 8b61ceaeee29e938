@echo off
rem build.bat        builds out\causext.exe and its PDB with MSVC x64
rem build.bat run    builds, then runs the self-test
rem build.bat demo   builds, then profiles the built-in workload
rem build.bat test   builds, then runs the end-to-end tests
rem build.bat bench  builds, then writes the benchmark's accuracy tables to out\benchmark.md
rem The last two need Python 3.11 with pytest, LLVM's clang and MinGW-w64's gcc on PATH.
setlocal
cd /d "%~dp0"
if "%~1"=="" goto find_tools
for %%a in (run demo test bench) do if /i "%~1"=="%%a" goto find_tools
echo usage: build.bat, alone or with run, demo, test or bench
exit /b 2

:find_tools
call "%~dp0config.bat"
if not defined VCVARS64 goto no_tools
if not exist "%VCVARS64%" goto wrong_path
call "%VCVARS64%" > nul
if errorlevel 1 goto wrong_path
cd /d "%~dp0"
if not exist out mkdir out

rem There is no C runtime, so no stack cookies and no stack probes: the stack is committed whole.
cl /nologo /std:c11 /utf-8 /O2 /Z7 /W3 /we4013 /GS- /GL- /Gs1048576 /Zl /c causext.c /Foout\causext.obj
if errorlevel 1 exit /b 1
link /nologo /NODEFAULTLIB /ENTRY:main_start /SUBSYSTEM:CONSOLE /DEBUG /INCREMENTAL:NO /OPT:REF /OPT:NOICF /STACK:1048576,1048576 /OUT:out\causext.exe /PDB:out\causext.pdb out\causext.obj kernel32.lib
if errorlevel 1 exit /b 1
echo built out\causext.exe

if /i "%~1"=="run" goto self_test
if /i "%~1"=="demo" goto demo
set "PYTHONPATH=%~dp0tools"
set PYTHONUTF8=1
set PYTHONDONTWRITEBYTECODE=1
if /i "%~1"=="test" goto test
if /i "%~1"=="bench" goto bench
exit /b 0

:self_test
out\causext.exe --self-test
exit /b %errorlevel%

:demo
out\causext.exe --out out\demo -- out\causext.exe --burn 1000
exit /b %errorlevel%

:test
python -m pytest -q -rs -p no:cacheprovider --basetemp=out\tests tests
exit /b %errorlevel%

:bench
python -m bench truth accuracy > out\benchmark.md
exit /b %errorlevel%

:wrong_path
echo build.bat: VCVARS64 does not name a working vcvars64.bat: "%VCVARS64%"
:no_tools
echo build.bat: the MSVC x64 tools were not found. Install Visual Studio 2019 16.8 or later, or its
echo Build Tools, with the workload "Desktop development with C++". If they are installed, set
echo VCVARS64 to their vcvars64.bat, in config.bat or in the environment.
exit /b 1
