#!/usr/bin/env bash
# use-deb.sh FILE.deb: what a user does with the package. For a throw-away system; see in-debian.sh.
set -euo pipefail

install() { apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }
as_user() { runuser -u newcomer -- env -C /home/newcomer "$@"; }

apt-get update -qq
useradd --create-home newcomer

echo "== With only what the package depends on, and the data"
install "$1" dataset-fashion-mnist
as_user rankflow train /usr/share/rankflow/configs/fashion-mlp.yaml
grep -E '"val_accuracy": ?0\.(8[7-9]|9)' /home/newcomer/runs/fashion-mlp/summary.json

echo "== With a compiler too"
install gcc libc6-dev pkg-config
# shellcheck disable=SC2046  # a list of flags
as_user gcc /usr/share/doc/rankflow/examples/line_fit.c $(pkg-config --cflags --libs rankflow)
as_user mpirun --oversubscribe -n 2 ./a.out | grep 'W = 0\.2585'

echo "== Removing it"
dpkg --purge rankflow
left=$(find /usr /etc -name '*rankflow*')
[[ ! $left ]] || { echo "left behind: $left" >&2 && exit 1; }
echo "The package works."
