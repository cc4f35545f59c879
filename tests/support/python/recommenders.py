"""The configs of docs/recommenders.md, and made-up data for them."""

import re

import numpy as np
from harness import ROOT
from mirror import write_csv
from training import write_h5

PAGE = (ROOT / "docs/recommenders.md").read_text()
CONFIGS = dict(re.findall(r"```yaml file=(\S+)\.yaml\n(.*?)```", PAGE, re.DOTALL))


def write_data(count):
    """Write every file that the page reads, and return the columns that are numbers."""
    random = np.random.default_rng(3)
    counts = random.geometric(0.1, (count, 13)) - 3
    names = random.zipf(1.5, (count, 26)) % 9
    label = (random.random(count) < 0.2 + 0.6 * (names[:, 0] == names[:, 1])).astype(int)
    header = ["label", *(f"I{i + 1}" for i in range(13)), *(f"C{i + 1}" for i in range(26))]
    cells = np.column_stack([label, counts, np.char.add("n", names.astype(str))])
    write_csv("clicks.csv", [header, *cells])

    user = random.integers(0, 30, count)
    item = (user + random.integers(0, 5, count)) % 20
    write_csv("views.csv", [["user", "item"], *np.char.add("n", np.c_[user, item].astype(str))])
    write_csv("catalogue.csv", [["item"], *([f"n{i}"] for i in range(20))])

    history = random.integers(0, 40, (count, 6))
    history[np.arange(6) >= random.integers(1, 7, (count, 1))] = -1
    sessions = {"item": item, "history": history, "clicked": label}
    sessions["amount"] = (label * random.gamma(1, 2, count)).astype("f4")
    write_h5("sessions.h5", sessions)
    return sessions | {"counts": counts, "label": label}
