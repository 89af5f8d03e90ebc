import errno
import os
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
import torch

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.folder import RunFolder
from recbole_sancf.training.trainer import ResumableTrainer
from run_recbole_sancf import main
from tests.helpers import (
    FOR_SMALL_DATA,
    GENERAL_MODELS,
    INPUTS,
    SCRIPT,
    Constant,
    failing_write,
    interrupt,
    numbers,
    read_csv,
)

SEVERAL_EPOCHS = {"epochs": 5, "eval_step": 2, "dropout_prob": 0.1, "learning_rate": 0.03}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"epochs": 50, "eval_step": 1, "stopping_step": 2, "learning_rate": 0.3, "learner": "rmsprop"},
        {"protocol": "recbole", "eval_args.mode": "uni20", "epochs": 3, "eval_step": 1},
        {"preset": "tuned", "epochs": 3},
    ],
    ids=["paper", "stopping early", "recbole", "tuned"],
)
@pytest.mark.slow
def test_a_run_broken_at_any_write_resumes_to_the_same_numbers(train, options):
    options = SEVERAL_EPOCHS | options
    with failing_write(None) as written:
        whole = train(**options)
    assert written.count("checkpoint.pth") == len(whole.result["history"])
    for number in range(2, len(written) + 1):  # the first is the configuration
        with failing_write(number), pytest.raises(KeyboardInterrupt):
            train(**options, output_dir=f"run{number}")
        assert numbers(recbole_sancf.train(resume=f"run{number}").path) == numbers(whole.path)


@pytest.mark.parametrize(
    ("model", "protocol"),
    [
        *((model, "paper") for model in GENERAL_MODELS),
        *((model, "recbole") for model in ("BPR", "LightGCN", "MultiVAE", "NCL", "Pop", "Random", "RecVAE")),
    ],
)
@pytest.mark.slow
def test_every_general_model_resumes_and_is_tested_again_exactly(train, model, protocol):
    if model == "NCL" and not find_spec("faiss"):
        pytest.skip("NCL needs faiss")
    options = {"epochs": 3, "eval_step": 1, "protocol": protocol, **FOR_SMALL_DATA.get(model, {})}
    options |= {"RaCT": {"pretrain_epochs": 3}, "NCL": {"m_step": 2, "warm_up_step": 0}}.get(model, {})
    whole = train(model, **options)
    interrupt(train, model, at=min(2, len(whole.result["history"])), **options)
    assert numbers(recbole_sancf.train(resume="broken").path) == numbers(whole.path)

    moved = recbole_sancf.load(Path("broken").rename("moved"))
    assert moved.evaluate(output="again.csv")["test_result"] == whole.test_result
    assert Path("again.csv").read_text() == (whole.path / "per_user.csv").read_text()
    assert len(moved.recommend(["u1", "u2"], k=3)) == 6


@pytest.mark.parametrize(
    ("model", "options"),
    [("FPMC", {"load_col.inter": ["user_id", "item_id", "timestamp"]}), ("LR", {"dataset": "ml-100k"})],
)
def test_other_kinds_of_model_resume_and_are_tested_again_exactly(train, model, options):
    whole = train(model, protocol="recbole", epochs=2, **options)
    interrupt(train, model, at=2, protocol="recbole", epochs=2, **options)
    assert numbers(recbole_sancf.train(resume="broken").path) == numbers(whole.path)
    assert recbole_sancf.load("broken").evaluate()["test_result"] == whole.test_result


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.slow
def test_a_process_resumes_after_ctrl_c_and_after_kill(train, tastes):
    options = {
        **tastes,
        **SEVERAL_EPOCHS,
        "n_layers": 3,
        "embedding_size": 8,
        "epochs": 60,
        "stopping_step": 99,
    }
    command = [
        sys.executable,
        SCRIPT,
        *(f"--{key}={value}" for key, value in options.items()),
        "--resume=run",
    ]
    for line, ending in (("epoch   3", signal.SIGINT), ("epoch  12", signal.SIGKILL)):
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            next(output for output in process.stdout if output.startswith(line))
            time.sleep(0.01)
            process.send_signal(ending)
            errors = process.communicate()[1]
        if ending == signal.SIGINT:
            assert (process.returncode, errors) == (130, "interrupted; continue with --resume=run\n")
    Path("run/checkpoint.pth.0.partial").write_text("what a kill may leave")
    assert main(["--resume=run"]) == 0
    assert numbers("run") == numbers(train(**options).path)
    assert {path.name for path in Path("run").iterdir()} == {path.name for path in train().path.iterdir()}


def test_a_full_disk_keeps_the_last_checkpoint_and_says_so(train, capsys):
    interrupt(train, **SEVERAL_EPOCHS)
    before = Path("broken/checkpoint.pth").read_bytes()
    with failing_write(1, OSError(errno.ENOSPC, "No space left on device")):
        assert main(["--resume=broken"]) == 1
    assert (
        "the disk is full: free some space; the last good checkpoint is kept in broken"
        in capsys.readouterr().err
    )
    assert Path("broken/checkpoint.pth").read_bytes() == before
    assert not list(Path("broken").glob("*.partial"))
    assert numbers(recbole_sancf.train(resume="broken").path) == numbers(train(**SEVERAL_EPOCHS).path)


@pytest.mark.parametrize("train_batch_size", [512, 10_000])
def test_divergence_keeps_the_last_good_checkpoint(train, monkeypatch, train_batch_size, caplog):
    save = ResumableTrainer.save_progress

    def save_then_spoil(trainer):
        save(trainer)
        if len(trainer.history) == 2:
            trainer.model.user_embedding.weight.register_hook(lambda gradient: gradient * torch.nan)

    good = train(epochs=2, eval_step=0, train_batch_size=train_batch_size)
    monkeypatch.setattr(ResumableTrainer, "save_progress", save_then_spoil)
    with pytest.raises(RunError, match=r"became NaN.* in epoch 3(?s:.*)checkpoint is kept in run"):
        train(epochs=9, train_batch_size=train_batch_size, output_dir="run")
    assert recbole_sancf.load("run").evaluate()["test_result"] == good.test_result
    assert "not finished: these are the weights of epoch 2" in caplog.text


def test_a_folder_serves_one_run_at_a_time(train):
    interrupt(train, **SEVERAL_EPOCHS)
    with pytest.raises(RunError, match=r"already holds .* --resume=broken"):
        train(output_dir="broken")
    with RunFolder(Path("broken")).locked(), pytest.raises(RunError, match="in use by another run"):
        recbole_sancf.train(resume="broken")


def test_resuming_takes_the_same_options_and_no_others(train):
    interrupt(train, **SEVERAL_EPOCHS)
    for change in ({"seed": 1}, {"model": "BPR"}, {"protocol": "full"}, {"dataset": "ml-100k"}):
        with pytest.raises(RunError, match=f"has {next(iter(change))}=.*cannot change"):
            recbole_sancf.train(resume="broken", **change)
    finished = train(**SEVERAL_EPOCHS, output_dir="broken", resume=True, use_gpu=False)
    log = Path("broken/train.log").read_text()
    assert recbole_sancf.train(resume="broken").result == finished.result
    assert Path("broken/train.log").read_text() == log
    with pytest.raises(RunError, match="absent is no run folder"):
        recbole_sancf.train(resume="absent")
    with pytest.raises(RunError, match="needs the one folder"):
        train(resume="")


def test_changed_data_is_noticed_by_its_fingerprint(train, caplog):
    orders, text = Path("orders.csv"), (INPUTS / "clean.csv").read_bytes()
    orders.write_bytes(text)
    interrupt(train, dataset=orders, **SEVERAL_EPOCHS)
    orders.write_bytes(text.replace(b"sku2", b"sku#"))
    with pytest.raises(RunError, match=r"orders\.csv has changed .*fingerprint"):
        recbole_sancf.train(resume="broken")
    orders.write_bytes(text.replace(b"\n", b"\r\n"))
    run = recbole_sancf.train(resume="broken")

    orders.write_bytes(b"spoilt")
    assert recbole_sancf.load("broken").evaluate()["test_result"] == run.test_result
    assert "orders.csv has changed" in caplog.text
    with pytest.raises(RunError, match="has changed"):
        recbole_sancf.train(resume="broken")


def test_a_run_on_a_dataframe_resumes_from_its_own_copy(train):
    frame = read_csv(INPUTS / "clean.csv")
    interrupt(train, dataset=frame, **SEVERAL_EPOCHS)
    with pytest.raises(RunError, match="DataFrame has changed"):
        recbole_sancf.train(dataset=frame.assign(timestamp=frame["timestamp"] + 1), resume="broken")
    assert numbers(recbole_sancf.train(resume="broken").path) == numbers(
        train(dataset=frame, **SEVERAL_EPOCHS).path
    )
    pd.testing.assert_frame_equal(frame, read_csv(INPUTS / "clean.csv"))


def test_a_class_of_ones_own_resumes_and_loads(train):
    interrupt(train, Constant, value=1, epochs=3)
    run = recbole_sancf.train(Constant, resume="broken")
    assert run.evaluate()["test_result"] == run.test_result
    assert len(recbole_sancf.load("broken", model=Constant).recommend("u1")) == 10
