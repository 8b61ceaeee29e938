#!/usr/bin/env bash
# Fetches what some tests need into out/fetched: Microsoft's DbgHelp and SDK headers with dotnet, and
# real Windows programs and Go with micromamba. Tests that lack theirs say so and are skipped.
# With the argument `bench`, it also fetches what only the benchmark needs.
set -euo pipefail
folder=$(cd "$(dirname "$0")/.." && pwd)/out/fetched
mkdir -p "$folder"
cd "$folder"

if command -v dotnet >/dev/null && [ ! -f microsoft.done ]; then
    mkdir -p restore
    cat >restore/restore.csproj <<END
<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup><TargetFramework>net$(dotnet --version | cut -d. -f1).0</TargetFramework></PropertyGroup>
  <ItemGroup>
    <PackageDownload Include="Microsoft.Debugging.Platform.DbgEng" Version="[20260109.1235.0]" />
    <PackageDownload Include="Microsoft.Windows.SDK.CPP" Version="[10.0.26100.9169]" />
  </ItemGroup>
</Project>
END
    dotnet restore restore --packages microsoft --verbosity quiet --disable-build-servers
    touch microsoft.done
fi

# conda PLATFORM PACKAGE[=VERSION] [FOLDER]
conda() {
    local name=${3:-${2%=*}}
    [ -f "$name.done" ] && return
    micromamba create --yes --quiet --prefix "$folder/$name" --platform "$1" --channel conda-forge "$2"
    touch "$name.done"
}

if command -v micromamba >/dev/null; then
    for package in python=3.12 zstd xz-tools sqlite nodejs=20 dotnet-runtime=8; do conda win-64 "$package"; done
    conda win-64 dotnet-runtime=10 dotnet-10 # under Wine 8, .NET 8 cannot catch an exception
    for version in 3.11 3.13 3.14; do conda win-64 "python=$version" "python-$version"; done
    conda linux-64 go-nocgo
    [ "${1:-}" != bench ] || for package in dotnet-aspnetcore=10 openjdk=24; do conda win-64 "$package"; done
    # Installing rewrites the paths inside this PDB, which damages it.
    package=$(grep -hoP '"extracted_package_dir": "\K[^"]*' python/conda-meta/python-3.*.json)
    [ ! -d "$package" ] || cp "$package/python312.pdb" python
fi
