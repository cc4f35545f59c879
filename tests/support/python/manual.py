"""The manual's pages, and their code blocks. docs/contributing.md says how blocks are marked."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from harness import BUILD, MPIRUN_ENVIRONMENT, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)(.*)\n((?s:.*?))^```$", re.M)


@dataclass
class Block:
    place: str
    language: str
    marks: dict
    text: str


def blocks(page):
    text = page.read_text()
    for match in FENCE.finditer(text):
        place = f"{page.name}:{text.count(chr(10), 0, match.start()) + 1}"
        marks = dict(mark.split("=") for mark in match[2].split())
        assert set(marks) <= {"file", "needs"}, place
        yield Block(place, match[1], marks, match[3])


def prose(page):
    return FENCE.sub("", page.read_text())


def commands(block):
    """The lines that a user would type."""
    lines = block.text.replace("\\\n", " ").splitlines()
    if block.language == "console":
        return [line[2:] for line in lines if line.startswith("$ ")]
    return lines if block.language == "sh" else []


def shell(script):
    """Run it as if in a terminal, with `rankflow` on the path, and return all that it prints."""
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    script = f"exec 2>&1\n{script}"
    return run(
        "bash", "-eo", "pipefail", "-c", script, env=MPIRUN_ENVIRONMENT | {"PATH": path}
    ).stdout


def without_numbers(text):
    return re.sub(r"\d[\d.]*(e-?\d+)?", "0", text)


def run_console(block):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M):
        parts = [re.escape(without_numbers(part)) for part in shown.split("...\n")]
        printed = shell(command)
        assert re.fullmatch("(?:.*\n)*".join(parts), without_numbers(printed)), (
            f"{block.place}: {command} prints\n{printed}"
        )


def apply_diff(block):
    """Hunks have no line numbers, so the lines that each replaces must be unique in their file."""
    for name, hunks in re.findall(r"^\+\+\+ b/(.*)\n((?:(?!--- ).*\n)*)", block.text, re.M):
        text = Path(name).read_text()
        for hunk in hunks.split("@@\n")[1:]:
            old, new = (
                "".join(line[1:] for line in hunk.splitlines(True) if line[0] != left_out)
                for left_out in "+-"
            )
            assert text.count(old) == 1, f"{block.place}: {name} does not have, once:\n{old}"
            text = text.replace(old, new)
        Path(name).write_text(text)


def follow(page, check_fragment=None, runs_make=False):
    """Do what the page says, in the current folder."""
    for block in blocks(page):
        if "needs" in block.marks:
            continue
        if "file" in block.marks:
            Path(block.marks["file"]).write_text(block.text)
        elif block.language == "sh":
            lines = [line for line in commands(block) if runs_make or not line.startswith("make")]
            shell("\n".join(lines))
        elif block.language == "console":
            run_console(block)
        elif block.language == "diff":
            apply_diff(block)
        elif block.language not in ("text", "json"):
            check_fragment(block)
