#!/usr/bin/env bash
# extras.sh FOLDER
#
# Puts DuckDB's library, which reads Parquet, in the folder, with the ICU that it needs. Both come
# from conda-forge. Later builds there need a newer libstdc++ than Debian 12 has.
set -euo pipefail
folder=${1:?usage: extras.sh FOLDER}

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "make extras needs micromamba, mamba or conda. Without them, put libduckdb.so from" >&2
    echo "DuckDB's releases, 1.0 or later, in $folder or on the library path." >&2
    exit 1
}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo "Installing DuckDB's library in $folder"
"$conda" create -y -q -p "$work/env" --override-channels -c conda-forge 'libduckdb=1.3'
mkdir -p "$folder"
shopt -s nullglob
# The library comes last, since make takes it for the whole.
cp -L "$work"/env/lib/libicu{data,i18n,uc}.so.?? "$work/env/lib/libduckdb.so" "$folder"
