"""Clones the latest commit, installs it, deletes the clone, and uses what is left."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import ROOT, run

VERSION = re.search(r'RF_VERSION "(.*)"', (ROOT / "include/rankflow/status.h").read_text())[1]
DATA = ROOT / os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
CC = shlex.split(os.environ.get("CC", "cc"))
LINE = "W = 0.258578, b = 0.7368"
PLUGIN = "lib/librankflow-cuda.so"


def make(folder, *words, **variables):
    """As from a shell, and not from our own make. The choice of toolchain carries over."""
    ours = ("MAKEFLAGS", "MAKELEVEL", "BUILD", "PREFIX", "LIBDIR", "DESTDIR")
    env = {name: value for name, value in os.environ.items() if name not in ours}
    command = ["make", f"-j{os.cpu_count()}", *words]
    subprocess.run(command, cwd=folder, env={**env, **variables}, check=True, umask=0o077)


def files_in(folder):
    return {str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_dir()}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Everything that needs the clone, which is gone before any test runs."""
    top = tmp_path_factory.mktemp("site")
    clone = top / "clone"
    made = SimpleNamespace(
        prefix=top / "my software", stage=top / "stage", emptied=top / "emptied", data=top / "a 'b'"
    )
    made.data.symlink_to(DATA)
    run("git", "clone", f"file://{ROOT}", clone)
    made.tracked = set(run("git", "ls-files", cwd=clone).stdout.splitlines())

    make(clone, "install", f"PREFIX={made.prefix}", f"FASHION_MNIST={made.data}")
    make(clone, "install", "PREFIX=/usr", "LIBDIR=/usr/lib64", f"DESTDIR={made.stage}")
    (made.emptied / "bin").mkdir(parents=True)
    (made.emptied / "bin/other").touch()
    for target in ("install", "install", "uninstall", "uninstall"):
        make(clone, target, "PREFIX=../emptied")
    make(clone, "dist")
    made.archive = Path(shutil.move(clone / f"build/rankflow-{VERSION}.tar.gz", top))
    made.changes = run("git", "status", "--porcelain", cwd=clone).stdout
    shutil.rmtree(clone)
    return made


def pkg_config(site, *flags):
    env = {"PKG_CONFIG_PATH": str(site.prefix / "lib/pkgconfig")}
    return shlex.split(run("pkg-config", *flags, "rankflow", env=env).stdout)


def needed_by(binary):
    return re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", binary).stdout)


def test_the_command_trains_the_main_job_from_another_folder(site):
    config = site.prefix / "share/rankflow/configs/fashion-mlp.yaml"
    assert config.read_text().count(str(site.data).replace("'", "''")) == 4
    run("rankflow", "train", config, env={"PATH": f"{site.prefix / 'bin'}:{os.environ['PATH']}"})
    summary = json.loads(Path("runs/fashion-mlp/summary.json").read_text())
    assert (summary["workers"], summary["ps"]) == (2, 1)
    assert summary["metrics"]["val_accuracy"] > 0.87


def test_the_command_finds_the_cuda_plugin(site):
    if not (site.prefix / PLUGIN).exists():
        pytest.skip("make found no CUDA")
    job = ("train", site.prefix / "share/rankflow/configs/fashion-mlp.yaml", "--device", "cuda")
    result = run(site.prefix / "bin/rankflow", *job, env={"CUDA_VISIBLE_DEVICES": ""}, status=2)
    assert re.search("no NVIDIA driver|no GPU", result.stderr)


def test_an_example_builds_alone_with_pkg_config_and_runs(site):
    shutil.copy(ROOT / "examples/line_fit.c", ".")
    run(*CC, "line_fit.c", *pkg_config(site, "--cflags", "--libs"))
    assert "librankflow.so.0" in needed_by("a.out")
    assert LINE in run("./a.out").stdout
    assert LINE in run("./a.out", ranks=2).stdout
    assert pkg_config(site, "--modversion") == [VERSION]


def test_every_example_links_with_the_manuals_line(site):
    for example in (site.prefix / "share/doc/rankflow/examples").glob("*.c"):
        run(*CC, example, *pkg_config(site, "--cflags", "--libs"))


@pytest.mark.parametrize(("version", "status"), [(VERSION, 0), ("999", 1)])
def test_cmake_finds_the_package(site, version, status):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(fit C)
        find_package(rankflow {version} REQUIRED)
        add_executable(fit "{ROOT}/examples/data_parallel.c")
        target_link_libraries(fit rankflow::rankflow)
    """)
    run("cmake", "-S.", "-Bout", f"-DCMAKE_PREFIX_PATH={site.prefix}", status=status)
    if status == 0:
        run("cmake", "--build", "out")
        assert "w = 3.0000, b = -1.0000" in run("out/fit").stdout


def test_an_example_links_statically(site):
    flags = pkg_config(site, "--cflags", "--libs", "--static")
    flags[flags.index("-lrankflow")] = "-l:librankflow.a"
    run(*CC, site.prefix / "share/doc/rankflow/examples/line_fit.c", *flags)
    assert not any("rankflow" in library for library in needed_by("a.out"))
    assert LINE in run("./a.out").stdout


def test_everyone_can_read_the_files_whatever_the_umask(site):
    assert all(path.stat().st_mode & 0o004 for path in site.prefix.rglob("*"))


def test_destdir_stages_the_same_files_and_is_named_in_none(site):
    expected = {"usr/" + re.sub("^lib/", "lib64/", name) for name in files_in(site.prefix)}
    assert files_in(site.stage) == expected
    assert (site.stage / "usr/lib64/librankflow.so").resolve().name == f"librankflow.so.{VERSION}"
    run("grep", "-rlF", site.stage, site.stage, status=1)
    pc = site.stage / "usr/lib64/pkgconfig/rankflow.pc"
    assert run("pkg-config", "--variable=libdir", pc).stdout == "/usr/lib64\n"
    assert "rpath" not in run("pkg-config", "--libs", pc).stdout


def test_uninstall_removes_all_of_ours_and_nothing_else(site):
    assert files_in(site.emptied) == {"bin/other"}
    assert not list(site.emptied.rglob("*rankflow*"))


def test_all_this_leaves_the_clone_clean(site):
    assert site.changes == ""


def test_the_archive_builds_without_git(site):
    with tarfile.open(site.archive) as archive:
        names = {member.name for member in archive if not member.isdir()}
    assert names == {f"rankflow-{VERSION}/{name}" for name in site.tracked}

    run("tar", "xf", site.archive)
    Path("git").write_text(f"#!/bin/sh\ntouch {shlex.quote(os.getcwd())}/git-was-run\nexit 1\n")
    Path("git").chmod(0o755)
    path = f"{os.getcwd()}:{os.environ['PATH']}"
    quick = os.environ.get("CFLAGS", "-O0")
    make(f"rankflow-{VERSION}", "install", "PREFIX=../prefix", "CUDA=no", PATH=path, CFLAGS=quick)
    assert not Path("git-was-run").exists()
    assert files_in(Path("prefix")) == files_in(site.prefix) - {PLUGIN}
    assert run("prefix/bin/rankflow", "--version").stdout == f"rankflow {VERSION}\n"


# ---- The man page and the completion, against the tables of commands and flags ----


@pytest.fixture(scope="module")
def flags_by_command(site):
    program = site.prefix / "bin/rankflow"
    source = "".join(path.read_text() for path in (ROOT / "launcher").rglob("*.c"))
    commands = re.findall(r"^const command (\w+)_command = ", source, re.M)
    flags = {c: re.findall(r"^ +(--\S+)", run(program, c, "--help").stdout, re.M) for c in commands}
    in_tables = set(re.findall(r'^    \{ "(--[\w-]+)", +["\.]', source, re.M))
    assert "--workers" in in_tables
    assert in_tables <= {flag for listed in flags.values() for flag in listed}
    return flags


def test_the_man_page_has_every_command_with_its_flags(site, flags_by_command):
    page = site.prefix / "share/man/man1/rankflow.1"
    shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page)
    assert shown.stderr == ""
    assert f"rankflow {VERSION}" in shown.stdout
    sections = dict(re.findall(r"^   rankflow (\w+)(.*?)(?=^ {0,3}\S)", shown.stdout, re.M | re.S))
    listed = {name: re.findall(r"^ {7}(--\S+)", text, re.M) for name, text in sections.items()}
    assert listed == flags_by_command
    assert re.search(r"--mode sync\|async\|ssp\n +how ", sections["train"])


def complete(site, *words):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                $(complete -p rankflow | sed -E 's/.*-F (\\S+).*/\\1/'); echo "${COMPREPLY[@]}" """
    file = site.prefix / "share/bash-completion/completions/rankflow"
    result = run("bash", "-c", script, file, site.prefix / "bin/rankflow", *words)
    assert result.stderr == ""
    return set(result.stdout.split())


def test_the_completion_has_every_command_with_its_flags(site, flags_by_command):
    assert complete(site, "") == {*flags_by_command, "--help", "--version"}
    for command, flags in flags_by_command.items():
        assert complete(site, command, "--") == {*flags, "--help"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tr", "train"),
        ("train job.yaml --wor", "--workers"),
        ("train --mode s", "sync ssp"),
        ("train --mode = s", "sync ssp"),
        ("export --format =", "graphdef onnx"),
        ("train --ps ", "colocated"),
        ("bench p", "p2p pushpull"),
        ("train ", ""),  # so bash offers files
        ("train --out ", ""),
        ("train --json ", ""),
        ("train job.yaml -- --", ""),
        ("nonsense --w", ""),
    ],
)
def test_the_completion_knows_what_comes_next(site, line, expected):
    assert complete(site, *line.split(" ")) == set(expected.split())
