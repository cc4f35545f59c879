"""Runs with damaged checkpoints, full disks, plain file systems, and kills in mid-save."""

import itertools
import json
import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import RANKFLOW, finish, rankflow, run, start
from key_tables import model_table
from training import (
    ENDLESS,
    RUN,
    assert_one_message,
    assert_same_bits,
    checkpoint_steps,
    command,
    log,
    read_group,
    snapshot,
    summary,
    train,
    weights,
    write_config,
    write_h5,
    write_mlp,
    write_tally,
)

CHECKPOINTS = RUN / "checkpoints"


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def empty_its_folder(path):
    shutil.rmtree(path.parent)
    path.parent.mkdir()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_mlp(checkpoint={"every_steps": 10, "keep": 3}, cluster={"threads": 1})
        train("--ps 2")
    return folder


@pytest.fixture
def unbroken(finished_run):
    """Gives the test a finished run with steps 20, 30 and 39, and returns its weights."""
    shutil.copytree(finished_run, ".", dirs_exist_ok=True)
    return weights()


# ---- Damage ----


@pytest.mark.parametrize(
    ("damage", "name"),
    [(d, n) for d in (flip_bit, truncate, Path.unlink) for n in ("shard-1.h5", "index.h5")]
    + [(empty_its_folder, "index.h5")],
)
def test_training_skips_a_damaged_checkpoint_and_sets_it_aside(unbroken, damage, name):
    damage(CHECKPOINTS / "step-39" / name)
    damaged = contents(CHECKPOINTS / "step-39")
    result = train()
    assert result.stderr.count("is now") == 1 and "checkpoints/step-39" in result.stderr
    assert "resuming from step 30" in result.stderr
    assert_same_bits(weights(), unbroken)
    assert checkpoint_steps() == [20, 30, 39]
    assert contents(CHECKPOINTS / "damaged-step-39") == damaged


@pytest.mark.slow
@pytest.mark.faults
def test_damage_that_one_server_finds_is_skipped_again_and_again(unbroken):
    for _ in range(2):
        for step in (30, 39):
            flip_bit(CHECKPOINTS / f"step-{step}/shard-1.h5")
        assert "resuming from step 20" in train("--ps 2").stderr
        assert_same_bits(weights(), unbroken)
    aside = sorted(path.name[8:] for path in CHECKPOINTS.glob("damaged-*"))
    assert aside == ["step-30", "step-30.2", "step-39", "step-39.2"]


READERS = [
    ("eval", RUN, "--json"),
    ("predict", RUN, "--data", "validation.h5"),
    ("export", RUN, "--format", "graphdef", "--output", "graph.pb"),
    (*command(f"--out next train.steps=1 train.init_from={RUN}"),),
]


def test_readers_skip_a_damaged_checkpoint_and_change_nothing(unbroken):
    flip_bit(CHECKPOINTS / "step-39/shard-0.h5")
    before = snapshot(RUN)
    results = [rankflow(*words) for words in [*READERS, (*READERS[0], "--workers", 2)]]
    for result in results:
        assert result.stderr.count("step-39/shard-0.h5 is damaged") == 1
    assert json.loads(results[0].stdout)["global_step"] == 30
    earlier = rankflow("predict", CHECKPOINTS / "step-30", *READERS[1][2:])
    assert results[1].stdout == earlier.stdout
    assert snapshot(RUN) == before


def test_nothing_starts_if_no_checkpoint_is_intact(unbroken):
    truncate(CHECKPOINTS / "step-39/index.h5")
    flip_bit(CHECKPOINTS / "step-30/shard-0.h5")
    (CHECKPOINTS / "step-20/shard-1.h5").unlink()
    before = snapshot(RUN)
    for words in [command("train.epochs=4"), *READERS]:
        result = rankflow(*words, status=2)
        assert_one_message(result, "no checkpoint is intact", "step-39", "step-30", "step-20")
    assert snapshot(RUN) == before


def test_a_model_whose_end_was_wiped_does_not_pass_for_an_edited_one(unbroken):
    model = RUN / "model.h5"
    model.write_bytes(model.read_bytes()[:-40] + bytes(40))
    assert_one_message(rankflow("eval", model, status=2), "model.h5 is damaged")


def test_losing_the_best_checkpoint_is_told_and_costs_only_its_weights():
    stopping = {"mode": "max", "patience": 9, "restore_best_weights": True}  # the first is best
    write_mlp(train={"batch_size": 8, "epochs": 3, "early_stopping": stopping})
    train("train.steps=20")
    flip_bit(CHECKPOINTS / "step-13/shard-0.h5")
    assert "those of epoch 1 are lost" in train().stderr
    assert summary()["finished"]


def test_no_checkpoint_holds_a_value_that_is_not_finite():
    write_tally(4, batch_size=1)  # the loss and the gradient are finite, and the update is not
    result = train("optimizer.learning_rate=1e30 train.steps=1", status=1)
    assert_one_message(result, "tally/kernel", "step 1")
    assert not os.listdir(CHECKPOINTS) and not (RUN / "model.h5").exists()


# ---- Full disks ----


def limit_to_half_an_index():
    size = (CHECKPOINTS / "step-39/index.h5").stat().st_size // 2
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_limit_on_file_size_is_a_clear_error(unbroken):
    before = snapshot(CHECKPOINTS)
    result = train("train.epochs=4", status=1, preexec_fn=limit_to_half_an_index)
    assert_one_message(result, "saving step 40", "File too large")
    assert snapshot(CHECKPOINTS) == before


def test_training_does_not_go_on_after_a_save_has_failed(unbroken):
    only_once = {"every_steps": 0, "save_best_only": True, "monitor": "loss", "mode": "max"}
    write_mlp(checkpoint=only_once)
    result = train(f"--out other --quiet {ENDLESS}", status=1, preexec_fn=limit_to_half_an_index)
    assert "saving step 13" in result.stderr and "File too large" in result.stderr


@pytest.mark.parametrize("flags", ["", pytest.param("--ps 2", marks=pytest.mark.slow)])
def test_a_full_disk_is_a_clear_error_and_the_run_resumes_elsewhere(unbroken, flags):
    os.mkdir("small")
    mount = "mount -t tmpfs -o size=300k none small"
    if subprocess.run(["unshare", "-Urm", *mount.split()], capture_output=True).returncode:
        pytest.skip("this system gives us no mount namespace")
    script = f'{mount} && "$@"; status=$?; cp -r small/run saved; exit $status'
    words = command(f"{flags} --out small/run checkpoint.every_steps=2 checkpoint.keep=99")
    result = run("unshare", "-Urm", "sh", "-c", script, "sh", RANKFLOW, *words, status=1)
    assert_one_message(result, "small/run/", "No space left on device")
    steps = checkpoint_steps("saved")
    assert steps and sorted(os.listdir("saved/checkpoints")) == sorted(f"step-{n}" for n in steps)
    assert f"resuming from step {steps[-1]}" in train("--out saved").stderr
    assert_same_bits(weights("saved"), unbroken)


# ---- The calls that make files durable ----


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """The environment that preloads file_system.c."""
    library = tmp_path_factory.mktemp("preload") / "file_system.so"
    source = Path(__file__).with_name("file_system.c")
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-ldl", "-o", library)
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    return {"LD_PRELOAD": str(library), "FS_LOG": "calls.txt", "ASAN_OPTIONS": sanitizer}


def calls():
    lines = Path("calls.txt").read_text().replace(f"{Path.cwd()}/{RUN}/", "").splitlines()
    return [line.strip() for line in lines]


def drafts_of(step):
    """The folders that were synced as drafts of that step's checkpoint, in order."""
    pattern = rf"fsync (checkpoints/\.step-{step}\.[^/]*partial)"
    return [match[1] for call in calls() if (match := re.fullmatch(pattern, call))]


def test_a_step_that_is_saved_twice_never_has_the_same_draft(watched):
    """On NFS, another host that has cached a draft's name follows it to the committed folder, and
    would write its next shard into that checkpoint."""
    write_mlp(checkpoint={"save_best_only": True, "monitor": "loss"})
    simple = watched | {"FS_SIMPLE": "1"}
    train("train.epochs=1", env=simple)
    shutil.rmtree(RUN)
    train("train.epochs=1", env=simple)
    drafts = [name for name, _ in itertools.groupby(drafts_of(13))]
    assert len(set(drafts)) == len(drafts) >= 2


def test_a_run_that_loses_its_folder_in_mid_save_writes_no_model(watched):
    """As on a host that hangs, and wakes after a restart has found a better model."""
    write_mlp(checkpoint={"save_best_only": True, "monitor": "loss"})
    process = start(RANKFLOW, *command("train.epochs=1"), env=watched | {"FS_STOP_AT": "step-13"})
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    os.replace(shutil.copy(RUN / "ranks.json", "copy"), RUN / "ranks.json")
    (RUN / "best.h5").write_text("better")
    process.send_signal(signal.SIGCONT)
    assert "taken by another run" in finish(process, 1).stderr
    assert (RUN / "best.h5").read_bytes() == b"better"


def test_a_save_lists_no_folder_however_many_checkpoints_are_kept(watched):
    write_mlp(checkpoint={"every_steps": 1, "keep": 1000})
    listings = {}
    for steps in (4, 24):
        env = watched | {"FS_LISTINGS": f"listings-{steps}.txt"}
        train(f"--out {RUN}-{steps} train.steps={steps}", env=env)
        assert len(checkpoint_steps(f"{RUN}-{steps}")) == steps
        listings[steps] = Path(env["FS_LISTINGS"]).read_text().count("/checkpoints \n")
    assert listings[24] == listings[4] > 0


def test_all_is_on_the_disk_before_it_gets_its_name_and_before_the_old_goes(watched):
    write_mlp(checkpoint={"every_steps": 20, "keep": 1})
    train(env=watched)
    (draft,) = drafts_of(39)
    order = iter(calls())
    for call in [
        f"fsync {draft}/shard-0.h5",
        f"fsync {draft}/index.h5",
        f"fsync {draft}",
        f"rename {draft} checkpoints/step-39",
        "fsync checkpoints",
        "rename checkpoints/step-20 checkpoints/.step-20.old",
        "fsync checkpoints",
        "remove checkpoints/.step-20.old/index.h5",
        "fsync model.h5.partial",
        "rename model.h5.partial model.h5",
        "rename summary.json.partial summary.json",
    ]:
        assert call in order
    assert f"fsync {Path.cwd()}/runs" in calls()


def results(folder):
    models = sorted(path.relative_to(folder) for path in Path(folder).glob("**/*.h5"))
    models = [name for name in models if name.parts[0] != "checkpoints"]
    return (
        {name: read_group(folder / name, "variables")["out/bias"].tobytes() for name in models},
        [(line["step"], line["metrics"].get("val_loss")) for line in log(folder)],
        [summary(folder)[key] for key in ("finished", "global_step")],
        summary(folder)["metrics"]["val_loss"],
    )


@pytest.mark.parametrize(
    ("policy", "stride"),
    [
        ({"save_best_only": True}, 37),
        pytest.param({"save_best_only": True}, 1, marks=[pytest.mark.slow, pytest.mark.faults]),
        pytest.param(
            {"save_weights_only": True, "keep": 2}, 1, marks=[pytest.mark.slow, pytest.mark.faults]
        ),
    ],
)
def test_a_kill_before_any_call_loses_nothing_even_without_locks_or_swaps(watched, policy, stride):
    # The training loss only falls, so this stops after epoch 3 and goes back to epoch 1.
    stopping = {"monitor": "loss", "mode": "max", "patience": 2, "restore_best_weights": True}
    write_mlp(
        24,
        train={"batch_size": 8, "epochs": 9, "early_stopping": stopping},
        checkpoint={"every_steps": 4, "keep": 1, **policy},
    )
    simple = watched | {"FS_SIMPLE": "1"}
    train("--out unbroken", env=simple)
    assert summary("unbroken")["global_step"] == 9
    assert "refused flock" in calls()
    assert "save_best_only" not in policy or "refused renameat2" in calls()
    for call in range(len(calls()), 0, -stride):
        train(env=simple | {"FS_KILL_AT": str(call)}, status=-signal.SIGKILL)
        committed = any(CHECKPOINTS.glob("step-*")) or any(CHECKPOINTS.glob(".*.replaced"))
        said = train(env=simple)
        assert ("resuming from" in said.stderr or "Already" in said.stdout) == committed, call
        assert "damaged" not in said.stderr, call
        assert results(RUN) == results(Path("unbroken")), call
        shutil.rmtree(RUN)


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize(
    "stride", [29, pytest.param(1, marks=[pytest.mark.slow, pytest.mark.faults])]
)
def test_a_kill_in_a_save_of_changed_rows_loses_nothing(watched, has_links, stride):
    random = np.random.default_rng(3)
    write_h5("train.h5", {"x": random.integers(0, 300, 500), "y": random.normal(size=(500, 4))})
    table = {"layer": "embedding", "name": "t", "input": "x", "output_dim": 4}
    write_config(
        {
            "data": {"train": "train.h5"},
            "inputs": {"x": "key"},
            "model": [table | {"admit_after": 2, "evict_after": 3}],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": "adam",
            "train": {"batch_size": 100, "epochs": 1},
            "checkpoint": {"every_steps": 1, "keep": 1},
        }
    )
    env = watched | ({} if has_links else {"FS_SIMPLE": "1"})
    train("--out unbroken", env=env)
    assert ("refused link" in calls()) != has_links
    assert any(call.startswith("link ") for call in calls()) == has_links
    for call in range(len(calls()) - stride // 2, 0, -stride):
        train(env=env | {"FS_KILL_AT": str(call)}, status=-signal.SIGKILL)
        assert "damaged" not in train(env=env).stderr, call
        assert_same_bits(model_table("t"), model_table("t", "unbroken"))
        shutil.rmtree(RUN)
