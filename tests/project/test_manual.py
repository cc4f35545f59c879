"""The manual against the product. `make test SUITE=docs` runs the examples of the other pages."""

import ast
import functools
import json
import re
import shlex
from pathlib import Path

from harness import ROOT, rankflow, run
from manual import PAGES, blocks, commands, follow, prose

DOCS = ROOT / "docs"


def code_spans(text):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", text)]


def section(page, heading):
    """The text under a second-level heading."""
    return re.search(rf"^## {heading}\n(.*?)(^## |\Z)", prose(DOCS / page), re.M | re.S)[1]


def test_the_tutorial():
    Path("examples").symlink_to(ROOT / "examples")
    follow(DOCS / "tutorial.md")
    for job, score, low, high in ("customers", "val_auc", 0.9, 1), ("ratings", "val_rmse", 0, 0.6):
        assert (
            low < json.loads(Path(f"runs/{job}/summary.json").read_text())["metrics"][score] < high
        )


def test_the_messages_for_troubleshooting_are_in_the_source():
    files = [file for folder in ("src", "launcher") for file in (ROOT / folder).rglob("*.c")]
    source = re.sub(r'"\s+"', "", "".join(file.read_text() for file in files))  # joins literals
    messages = re.findall(r"^\| `([^`]+)` \|", prose(DOCS / "troubleshooting.md"), re.M)
    parts = [part.strip() for message in messages for part in message.split("...")]
    assert parts and not [part for part in parts if part not in source]


# ---- Links ----


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\((\S+?)\)", prose(page)) if "://" not in link]


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_the_code_points_to_pages_that_exist():
    pointers = run(
        "grep",
        "-rIoE",
        r"docs/[a-z-]+\.md",
        "src",
        "include",
        "launcher",
        "examples",
        "configs",
        "tests",
        cwd=ROOT,
    ).stdout.split()
    assert not [line for line in pointers if not (ROOT / line.split(":")[1]).exists()]


# ---- Commands and flags ----


@functools.cache
def flags_by_command():
    names = re.findall(r"^  ([a-z]+) ", rankflow("--help").stdout, re.M)
    assert "train" in names
    helps = {name: rankflow(name, "--help").stdout for name in names}
    return {name: set(re.findall(r"^  (--[\w-]+)", text, re.M)) for name, text in helps.items()}


def flags_in(text):
    return {flag for span in code_spans(text) for flag in re.findall(r"--\w[\w-]*", span)}


def test_each_flag_is_described_under_its_command():
    shared = section("commands.md", "Cluster flags")
    for name, flags in flags_by_command().items():
        described = flags_in(section("commands.md", name)) | (
            {"--json"} if name != "launch" else set()
        )
        if name in code_spans(shared):
            described |= flags_in(shared)
        assert described == flags, name


def lines_to_type():
    """Each command in a block or in the running text, as its words."""
    for page in PAGES:
        lines = [line for block in blocks(page) for line in commands(block)]
        lines += [span for span in code_spans(prose(page)) if re.match("(rankflow|make) ", span)]
        for line in lines:
            for part in re.split(r" (?:\|\|?|&&|--) |[;()]", line.partition(" # ")[0]):
                yield page.name, part.split()


def test_the_examples_use_flags_that_exist():
    known, seen = flags_by_command(), 0
    for page, words in lines_to_type():
        line = " ".join(words).replace("slurm.sh ", "rankflow train ")
        for name, rest in re.findall(r"(?:^|\s|bin/)rankflow ([a-z]+)\b(.*)", line):
            flags = set(re.findall(r" (--[\w-]+)", rest)) - {"--help"}
            assert name == "help" or flags <= known[name], f"{page}: {line}"
            seen += 1
    assert seen


def test_the_examples_use_make_targets_that_exist():
    database = run("make", "-pq", "Makefile", cwd=ROOT, env={"MAKEFLAGS": ""}).stdout
    targets = set(re.findall(r"^([\w/-]+):(?!=)", database, re.M))
    for page, words in lines_to_type():
        if words[:1] == ["make"]:
            words = shlex.split(" ".join(words))[1:]
            named = {word for word in words if re.fullmatch(r"[a-z][\w-]*", word)}
            settings = dict(word.split("=", 1) for word in words if "=" in word)
            named |= {f"suite/{name}" for name in settings.get("SUITE", "").split()}
            if "bench" in named:
                named |= {f"benchmark/{name}" for name in settings.get("WHAT", "").split()}
            assert named - {"suite/NAME", "benchmark/NAME"} <= targets, f"{page}: {words}"


def test_each_suite_and_benchmark_is_described():
    database = run("make", "-pq", "Makefile", cwd=ROOT, env={"MAKEFLAGS": ""}).stdout
    names = set(re.findall(r"^(?:suite|benchmark)/([\w-]+):", database, re.M))
    assert {"unit", "peers"} <= names <= set(code_spans(prose(DOCS / "contributing.md")))


def test_the_examples_in_json_and_python_parse():
    for page in PAGES:
        for block in blocks(page):
            if block.language in ("json", "python"):
                (json.loads if block.language == "json" else ast.parse)(block.text)


# ---- Config keys. The refusal of a nonsensical key or name lists the real ones. ----

NONSENSE = "qqqq"
JOB = {
    "data": {"train": "none.csv"},
    "model": [{"layer": "dense", "name": "it", "input": "x", "units": 1}],
    "loss": {"type": "mean_squared_error", "target": "y"},
    "optimizer": "sgd",
}


def refusal(sections):
    Path("job.yaml").write_text(json.dumps(JOB | sections))
    return rankflow("plan", "job.yaml", status=2).stderr.strip()


def listed(message, pattern):
    match = re.search(pattern, message)
    return re.split(", | or ", match[1]) if match else []


class Survey:
    """Finds the keys and the names of choices. A `place` makes a config with its argument there."""

    def __init__(self):
        self.keys, self.choices = set(), set()

    def value(self, place, message=None):
        message = message or refusal(place({NONSENSE: 1}))
        tag = listed(message, r'needs the key "(type|layer)"')
        if tag:
            message = refusal(place({tag[0]: NONSENSE}))
        names = set(listed(message, r"must be ((?:\w+, )*\w+ or \w+), not")) - self.choices
        self.choices |= names
        for name in sorted(names) if tag else []:
            self.value(lambda entries, name=name: place({tag[0]: name} | entries))
        for key in listed(message, r", of: (.*)"):
            if key not in self.keys:
                self.keys.add(key)
                self.entry(place, key, {})

    def entry(self, place, key, others):
        """Other keys that the map requires would be missed first, so they are given."""
        message = refusal(place(others | {key: {NONSENSE: 1}}))
        missed = listed(message, r'needs the key "(\w+)"')
        if missed and missed[0] not in {"type", *others}:
            self.entry(place, key, others | {missed[0]: 1})
        else:
            self.value(lambda value: place(others | {key: value}), message)


def undescribed(place, text):
    survey = Survey()
    survey.value(place)
    words = {word for span in code_spans(text) for word in re.findall(r"\w+", span)}
    for kind in "initializer", "regularizer":  # of any variable that the text names
        if f"VARIABLE_{kind}" in words:
            words |= {f"{word}_{kind}" for word in words}
    names = {name for name in survey.keys | survey.choices if not name.isdigit()}
    return sorted(names - words - {"true", "false"}), survey.keys


def test_each_key_is_described_in_its_section():
    sections = listed(refusal({NONSENSE: 1}), r", of: (.*)")
    assert set(sections) <= set(code_spans(prose(DOCS / "config.md").partition("\n## ")[0]))
    places = {name: lambda value, name=name: {name: value} for name in sections}
    places["inputs"] = lambda value: {"inputs": {"x": value}}
    found = set()
    for name in sorted(set(sections) - {"seed", "model"}):
        missing, keys = undescribed(places[name], section("config.md", name))
        assert not missing, name
        found |= keys
    assert {"thousands", "buckets", "warmup_epochs", "patience", "label_smoothing"} <= found


def test_each_layer_and_its_keys_are_described():
    text = prose(DOCS / "layers.md") + section("embeddings.md", "Layers")
    text += section("recommenders.md", "Layers")
    text += section("transformers.md", "Layers")
    missing, keys = undescribed(lambda layer: {"model": [{"input": "x"} | layer]}, text)
    assert set(missing) <= {"layer"} and {"stddev", "l2", "fill_mode"} <= keys


def test_each_key_of_a_graph_is_described():
    text = section("tensorflow.md", "Training a graph")
    missing, keys = undescribed(lambda model: {"model": model}, text)
    assert not missing and "updates" in keys
