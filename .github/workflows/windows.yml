name: windows
on: [push, pull_request]
permissions:
  contents: read
jobs:
  build:
    runs-on: windows-latest
    timeout-minutes: 90
    env:
      PYTHONPATH: ${{ github.workspace }}\tools
      PYTHONUTF8: 1
    strategy:
      fail-fast: false
      matrix:
        compiler: [msvc, clang]
    defaults:
      run:
        shell: cmd
    steps:
      - uses: actions/checkout@v4
      - name: Build with MSVC
        if: matrix.compiler == 'msvc'
        run: build.bat
      - name: Build with clang, with the flags of build.bat
        if: matrix.compiler == 'clang'
        run: |
          mkdir out
          clang-cl /nologo /std:c11 /utf-8 /O2 /Z7 /W4 /GS- /Gs1048576 /Zl /c causext.c /Foout\causext.obj || exit /b 1
          lld-link /nologo /nodefaultlib /entry:main_start /subsystem:console /debug /opt:ref /opt:noicf /stack:1048576,1048576 /out:out\causext.exe out\causext.obj kernel32.lib
      - name: Self-test
        run: out\causext.exe --self-test
      - name: Demo
        if: ${{ !cancelled() }}
        run: out\causext.exe --out out\demo -- out\causext.exe --burn 1000
      - uses: actions/setup-python@v5
        if: ${{ !cancelled() }}
        with:
          python-version: '3.11'
      - name: End-to-end tests
        if: ${{ !cancelled() }}
        run: pip install pytest && python -m pytest -q -rs -p no:cacheprovider --basetemp=out\tests tests
      - name: Accuracy
        if: ${{ !cancelled() }}
        run: python -m bench truth accuracy > out\benchmark.md
      - name: Package
        run: tar -a -c -f out\causext.zip README.md LICENSE docs -C out causext.exe causext.pdb
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.compiler }}
          path: |
            out/causext.zip
            out/self_test.txt
            out/self_test
            out/demo
            out/benchmark.md
            out/bench/**/truth.json
            out/bench/**/ledger_locations.txt
  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: msvc
      - run: gh release create "$GITHUB_REF_NAME" causext.zip --repo "$GITHUB_REPOSITORY" --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
