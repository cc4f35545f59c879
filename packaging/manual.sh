#!/usr/bin/env bash
# manual.sh RANKFLOW <TEMPLATE: writes the man page, with the commands and flags from --help.
set -euo pipefail
rankflow=$1
version=$("$rankflow" --version)

# Help has a line of usage, a summary, and then "  --flag VALUE  text" for each flag.
describe() {
    "$rankflow" "$1" --help | sed -E '
        s/\\/\\e/g
        s/^Usage: (.*)/.SS "\1"/
        s/^  (--[^ ]+) ([^ ]+) +/.TP\n.BI \1 " \2"\n/
        s/^  (--[^ ]+) +/.TP\n.B \1\n/
        s/^ +//
        s/^$/.PP/
        s/-/\\-/g' |
        sed -zE 's/(\.SS[^\n]*\n)\.PP\n/\1/g; s/\.PP\n\.TP/.TP/g'
}

while IFS= read -r line; do
    if [[ $line == @COMMANDS@ ]]; then
        commands=$("$rankflow" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
        for command in $commands; do describe "$command"; done
    else
        printf '%s\n' "${line//@VERSION@/$version}"
    fi
done
