#!/usr/bin/python3
"""Makes the data for the ready configs from Debian's packages.

A package that is not installed is fetched with `apt-get download`, which needs no root.
"""

from __future__ import annotations

import argparse
import csv
import gzip
import re
import struct
import subprocess
import tempfile
import zlib
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import h5py
import numpy as np


def package_files(package: str, *paths: str) -> list[bytes]:
    if all(Path("/", path).exists() for path in paths):
        return [Path("/", path).read_bytes() for path in paths]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "-x", next(Path(folder).glob("*.deb")), folder], check=True)
        return [Path(folder, path).read_bytes() for path in paths]


class RReader:
    """Reads as much of R's serialisation, version 3, as a data frame needs."""

    SYMBOL, PAIR, STRING, LOGICAL, INTEGER, REAL, TEXTS, LIST = 1, 2, 9, 10, 13, 14, 16, 19
    NULL, REFERENCE = 254, 255
    HAS_ATTRIBUTES = 1 << 9

    def __init__(self, data: bytes) -> None:
        if not data.startswith(b"X\n\0\0\0\3"):
            raise ValueError("not version 3 of R's binary serialisation")
        self.data, self.at = data, 14
        self.symbols: list[str] = []
        self.take(self.number())  # the name of its encoding

    def take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]

    def number(self) -> int:
        return int(struct.unpack(">i", self.take(4))[0])

    def read(self) -> Any:
        """The next object. A list with names, and a list of pairs, become dicts, and a factor
        its names."""
        flags = self.number()
        kind = flags & 255
        if kind == self.NULL:
            return {}
        if kind == self.REFERENCE:
            return self.symbols[(flags >> 8) - 1]
        if kind == self.SYMBOL:
            self.symbols.append(self.read())
            return self.symbols[-1]
        if kind == self.PAIR:
            name, value = self.read(), self.read()
            return {name: value, **self.read()}
        if kind == self.STRING:
            return self.take(max(self.number(), 0)).decode(errors="replace")
        items = self.vector(kind)
        attributes = self.read() if flags & self.HAS_ATTRIBUTES else {}
        if "levels" in attributes:
            return np.array(attributes["levels"])[items - 1]
        return (
            dict(zip(attributes["names"], items, strict=True)) if "names" in attributes else items
        )

    def vector(self, kind: int) -> Any:
        if kind in (self.TEXTS, self.LIST):
            return [self.read() for _ in range(self.number())]
        if kind not in (self.LOGICAL, self.INTEGER, self.REAL):
            raise ValueError(f"cannot read R objects of type {kind}")
        dtype = np.dtype(">f8" if kind == self.REAL else ">i4")
        return np.frombuffer(self.take(self.number() * dtype.itemsize), dtype)


def prepare_movielens(out: Path) -> None:
    """100,004 ratings from GroupLens's MovieLens, with a random tenth held out."""
    stem = "usr/lib/R/site-library/dslabs/data/Rdata"
    index, objects = package_files("r-cran-dslabs", f"{stem}.rdx", f"{stem}.rdb")
    start, size = RReader(gzip.decompress(index)).read()["variables"]["movielens"]
    frame = RReader(zlib.decompress(objects[start + 4 : start + size])).read()
    ratings = np.column_stack([frame["userId"], frame["movieId"], frame["rating"]])
    held_out = np.random.RandomState(1).permutation(len(ratings)) < len(ratings) // 10
    years = np.where(frame["year"] > 0, frame["year"].astype(str), "")  # R's NA is negative
    facts = [frame["userId"], frame["movieId"], years, frame["genres"], 1 * (frame["rating"] >= 4)]
    likes = np.column_stack([column.astype(str) for column in facts])
    for name, rows in (("train", ~held_out), ("validation", held_out)):
        path = out / f"movielens-{name}.csv"
        np.savetxt(path, ratings[rows], fmt="%d,%d,%g", header="user,movie,rating", comments="")
        path, header = out / f"likes-{name}.csv", "user,movie,year,genres,liked"
        np.savetxt(path, likes[rows], fmt="%s", delimiter=",", header=header, comments="")


WORDS = 20_000  # the input_dim and units in word2vec.yaml
WINDOW = 4  # words on each side
SUBSAMPLING = 1e-4  # words more frequent than this are thinned out
PADDING = -1


def prepare_text(out: Path) -> None:
    """Examples for word2vec's continuous bag of words, from the GNU dictionary of English."""
    (packed,) = package_files("dict-gcide", "usr/share/dictd/gcide.dict.dz")
    text = gzip.decompress(packed).decode("latin-1").lower()
    text = re.sub(r"\[[^\]]*\]|\\[^\\\n]*\\", " ", text)  # sources, etymologies, pronunciations
    paragraphs = [re.findall("[a-z]{2,}", part) for part in text.split("\n\n")]
    words, counts = zip(*Counter(w for p in paragraphs for w in p).most_common(WORDS), strict=True)
    id_of = {word: i for i, word in enumerate(words)}
    tokens = [(id_of[w], place) for place, p in enumerate(paragraphs) for w in p if w in id_of]

    random = np.random.RandomState(1)
    frequency = np.array(counts) / sum(counts)
    ids, places = np.array(tokens, dtype=np.int32).T
    kept = random.random_sample(len(ids)) < np.sqrt(SUBSAMPLING / frequency[ids])
    ids, places = ids[kept], places[kept]

    offsets = [offset for offset in range(-WINDOW, WINDOW + 1) if offset]
    context = np.column_stack(
        [np.where(np.roll(places, n) == places, np.roll(ids, n), PADDING) for n in offsets]
    )
    useful = (context != PADDING).any(axis=1)
    with h5py.File(out / "text.h5", "w") as file:
        file["context"] = context[useful].astype(np.int16)
        file["word"] = ids[useful].astype(np.int16)
    (out / "text-words.txt").write_text("".join(f"{word}\n" for word in words))


PAST_DAYS = 28
DAYS_AHEAD = 7


def prepare_weather(out: Path) -> None:
    """Windows of NOAA's daily weather in Seattle. No day of 2015 is in the training file."""
    path = "usr/lib/python3/dist-packages/vega_datasets/_data/seattle-weather.csv"
    (text,) = package_files("python3-vega-datasets", path)
    table: Any = np.genfromtxt(
        text.splitlines(), delimiter=",", names=True, dtype=None, encoding="ascii"
    )
    names = ("precipitation", "temp_max", "temp_min", "wind")
    days = np.column_stack([table[name] for name in names]).astype(np.float32)
    held_out = int(np.argmax(table["date"] >= "2015"))
    for name, first, end in (("train", PAST_DAYS, held_out), ("validation", held_out, len(days))):
        today = np.arange(first, end - DAYS_AHEAD + 1)[:, None]
        with h5py.File(out / f"weather-{name}.h5", "w") as file:
            file["past"] = days[today + np.arange(-PAST_DAYS, 0)]
            file["highs"] = days[today + np.arange(DAYS_AHEAD), names.index("temp_max")]


TOPICS = ("computers", "politics", "science", "songs-poems")


def prepare_fortunes(out: Path) -> None:
    """Short texts, each with the name of the file that holds it. A random fifth is held out."""
    files = package_files("fortunes", *(f"usr/share/games/fortunes/{topic}" for topic in TOPICS))
    topic_of = {  # a text that comes twice must not be in both splits
        " ".join(text.split()): topic
        for topic, file in zip(TOPICS, files, strict=True)
        for text in file.decode().split("\n%\n")
        if text.strip()
    }
    rows = list(topic_of.items())
    held_out = np.random.RandomState(1).permutation(len(rows)) < len(rows) // 5
    for name, chosen in (("train", ~held_out), ("validation", held_out)):
        with open(out / f"fortunes-{name}.csv", "w", encoding="utf-8", newline="") as table:
            csv.writer(table).writerows([("text", "topic"), *compress(rows, chosen)])


def main() -> None:
    recipes = {
        "fortunes": prepare_fortunes,
        "movielens": prepare_movielens,
        "text": prepare_text,
        "weather": prepare_weather,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=recipes)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "data")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    recipes[arguments.name](arguments.out)


if __name__ == "__main__":
    main()
