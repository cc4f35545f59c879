"""Follows each page of the manual, as a reader would."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from furnish import DECLARATIONS, SECTIONS, SECTIONS_BY_PAGE, furnish
from harness import ROOT, rankflow, run
from manual import PAGES, blocks, follow

WALK_THROUGHS = ROOT / "docs/contributing.md"
WITH_EXAMPLES = [
    page
    for page in PAGES
    if page != WALK_THROUGHS
    and any("needs" not in b.marks and b.language not in ("text", "json") for b in blocks(page))
]


def check_config(block):
    sections = SECTIONS | SECTIONS_BY_PAGE.get(block.place.partition(":")[0], {})
    given = re.findall(r"^(\w+):", block.text, re.M)
    rest = "".join(f"{key}: {value}\n" for key, value in sections.items() if key not in given)
    Path("piece.yaml").write_text(block.text + rest)
    rankflow("plan", "piece.yaml")


def check_c(block):
    Path("piece.c").write_text(f"{DECLARATIONS}void piece(void)\n{{\n{block.text}}}\n")
    run("cc", "-Iinclude", "-fsyntax-only", "-Wall", "-Wno-unused", "-Werror", "piece.c")


def check_python(block):
    run(sys.executable, "-c", block.text)


def check_fragment(block):
    {"yaml": check_config, "c": check_c, "python": check_python}[block.language](block)


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page):
    furnish()
    follow(page, check_fragment)


def test_the_walk_throughs_work_in_a_copy_of_the_tree(monkeypatch):
    unwanted = shutil.ignore_patterns(".git", "build", "runs", "__pycache__")
    shutil.copytree(ROOT, "tree", ignore=unwanted)
    monkeypatch.chdir("tree")
    monkeypatch.setenv("MAKEFLAGS", f"-j{os.cpu_count()} BUILD=build CFLAGS=-O0 WERROR=1 CUDA=no")
    monkeypatch.setattr("harness.DEADLINE", 900)  # a whole build
    follow(WALK_THROUGHS, runs_make=True)
