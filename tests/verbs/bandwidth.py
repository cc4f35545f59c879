"""Compares one-way bandwidth through our channels with ib_write_bw's, on the same port.

An argument gives the size of a message in bytes.
Fails if ours is below 90% of that. The two take turns, and each counts with its median.
"""

import json
import os
import re
import statistics
import sys

from harness import RANKFLOW
from machine import Machine, words

SIZE = int(sys.argv[1]) if len(sys.argv) > 1 else 1 << 20
ROUNDS = 3
LEAST = 0.9


def ours(machine, messages):
    flags = "--transport", "verbs", "--size", SIZE, "--iters", messages, "--json"
    result = machine.run(words(RANKFLOW, "bench", "p2p", *flags))
    row = next(row for row in json.loads(result.stdout)["results"] if row["transport"] == "verbs")
    return row["bytes_per_s"], re.search(r"verbs on (\S+) port (\d+).*", result.stderr)


def perftest(machine, messages, route):
    gid = re.search(r"GID (\d+)", route[0])
    flags = ["-d", route[1], "-i", route[2], *(["-x", gid[1]] if gid else [])]
    flags += ["-s", SIZE, "-n", messages, "-F", "-N", "--report_gbits", "--source_ip", "127.0.0.1"]
    server = words("ib_write_bw", *flags)
    client = f"{server} --output=bandwidth 127.0.0.1"
    script = f"{server} >/dev/null & until {client}; do kill -0 $!; sleep 0.5; done; wait"
    return float(machine.run(script).stdout.split()[-1]) * 1e9 / 8


def main():
    with Machine() as machine:
        os.chdir(machine.folder)
        messages = max((64 << 20 if machine.guest else 8 << 30) // SIZE, 5)
        rates = []
        for _ in range(ROUNDS):
            rate, route = ours(machine, messages)
            rates.append((rate, perftest(machine, messages, route)))
            print(
                "rankflow {:.1f} MB/s, ib_write_bw {:.1f} MB/s".format(
                    *(r / 1e6 for r in rates[-1])
                ),
                flush=True,
            )
    ratio = statistics.median(r[0] for r in rates) / statistics.median(r[1] for r in rates)
    print(f"{route[0]}, messages of {SIZE} bytes: {ratio:.0%} of ib_write_bw")
    return ratio < LEAST


if __name__ == "__main__":
    sys.exit(main())
