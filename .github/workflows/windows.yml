name: windows
on: [push, pull_request]
permissions:
  contents: read
jobs:
  msvc:
    runs-on: windows-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - name: Build with MSVC and run the self-test
        shell: cmd
        run: build.bat run
