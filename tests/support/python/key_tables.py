"""The rules of key tables in docs/embeddings.md, on plain dictionaries."""

from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from training import RUN, read_group, weights


def splitmix64(seed):
    bits = (int(seed) + 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def key_of_name(name):
    data = name.encode()
    key = splitmix64(len(data))
    for first in range(0, len(data), 8):
        key = splitmix64(key ^ int.from_bytes(data[first : first + 8], "little"))
    return key - 2**64 * (key >> 63)


def model_table(layer, run=RUN):
    """Key to row, from model.h5."""
    keys = read_group(Path(run) / "model.h5", "keys")[f"{layer}/embeddings"]
    return dict(zip(keys.tolist(), weights(run)[f"{layer}/embeddings"], strict=True))


class KeyTable:
    """One that row-wise Adagrad trains. `first_rows` has the row that each key starts with."""

    def __init__(self, first_rows, admit_after=1, evict_after=np.inf, max_rows=None):
        self.first_rows, self.zeros = first_rows, np.zeros(len(next(iter(first_rows.values()))))
        self.admit_after, self.evict_after, self.max_rows = admit_after, evict_after, max_rows
        self.rows, self.squares, self.sightings, self.last_seen = {}, {}, Counter(), {}
        self.steps = self.evictions = 0

    def look_up(self, key, training):
        if key not in self.rows and training and self.sightings[key] + 1 >= self.admit_after:
            return self.first_rows[key]
        return self.rows.get(key, self.zeros)

    def forget(self, key):
        self.evictions += key in self.rows
        for of_key in (self.rows, self.squares, self.sightings, self.last_seen):
            of_key.pop(key, None)

    def advance(self, keys):
        self.steps += 1
        for key, count in Counter(keys).items():
            self.last_seen[key] = self.steps
            if key not in self.rows:
                self.sightings[key] += count
            if self.sightings[key] >= self.admit_after:
                del self.sightings[key]
                self.rows[key], self.squares[key] = self.first_rows[key].astype("f8"), 0.1
        for key, step in list(self.last_seen.items()):
            if self.steps - step >= self.evict_after:
                self.forget(key)
        if self.max_rows:
            self.bound()

    def bound(self):
        count, buckets = min(max(self.max_rows // 1024, 1), 1024), defaultdict(list)
        for key in sorted(self.rows, key=lambda key: (self.last_seen[key], key), reverse=True):
            buckets[splitmix64(key) % 2**32 % count].append(key)
        for bucket, keys in buckets.items():
            for key in keys[self.max_rows // count + (bucket < self.max_rows % count) :]:
                self.forget(key)

    def update(self, keys, gradients, rate):
        self.advance(keys)
        sums = defaultdict(float)
        for key, gradient in zip(keys, gradients, strict=True):
            sums[key] = sums[key] + gradient
        for key in sums.keys() & self.rows.keys():
            self.squares[key] += np.mean(sums[key] ** 2)
            self.rows[key] -= rate * sums[key] / (np.sqrt(self.squares[key]) + 1e-10)
