import json
import logging
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import recbole_sancf
from recbole_sancf import RunError
from run_recbole_sancf import main
from tests.helpers import SCRIPT, write_dataset


def test_the_script_writes_a_whole_run_folder_and_nothing_else(tastes, train):
    flags = [f"--{key}={value}" for key, value in tastes.items()]
    command = [sys.executable, SCRIPT, *flags, "--n_layers", "3", "--embedding_size=8", "--epochs=2"]
    done = subprocess.run([*command, "--output_dir=run"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith("folder    run\nprotocol  paper")
    assert not done.stderr  # no warnings, and no progress bars outside a terminal
    assert [path.name for path in Path().iterdir()] == ["run"]
    files = {
        "checkpoint.pth",
        "config.yaml",
        "data.pth",
        "per_pair.parquet",
        "per_user.csv",
        "result.json",
        "tensorboard",
        "train.log",
    }
    assert {path.name for path in Path("run").iterdir()} == files

    result = json.loads(Path("run/result.json").read_text())
    assert [result[key] for key in ("model", "dataset", "protocol", "seed")] == [
        "SANCF",
        "tastes",
        "paper",
        2020,
    ]
    assert result["counts"] == {
        "users": 160,
        "items": 160,
        "train": 1600,
        "valid": 160,
        "test": 160,
        "cold_users": 0,
    }
    assert result["best_valid_score"] == result["best_valid_result"]["ndcg@10"]
    assert len(result["seconds"]["epochs"]) == 2
    assert result["versions"]["torch"].startswith(torch.__version__.partition("+")[0])
    assert result["test_result"] == train(epochs=2).test_result
    [row] = [line.split() for line in done.stdout.splitlines() if line.startswith("ndcg@10")]
    assert float(row[2]) == result["test_result"]["ndcg@10"]

    table = pd.read_csv("run/per_user.csv")
    assert list(table) == ["user_id", "item_id", "hit@10", "ndcg@10"]
    assert table.iloc[:, 2:].mean().to_dict() == pytest.approx(result["test_result"], abs=1e-4)
    log = Path("run/train.log").read_text()
    assert "protocol  paper" in log.splitlines()[1]
    assert "epoch   2" in log
    checkpoint = torch.load("run/checkpoint.pth", weights_only=True)
    assert checkpoint["users"][1:] == table["user_id"].tolist()


@pytest.mark.parametrize(
    ("model", "protocol"), [("SANCF", "full"), ("NeuMF", "recbole"), ("ConvNCF", "paper")]
)
def test_the_stored_configuration_repeats_the_run(train, model, protocol):
    small = {"cnn_channels": [1, 2, 2, 2, 2]} if model == "ConvNCF" else {}
    first = train(model, protocol=protocol, seed=5, output_dir="first run", **small)
    second = recbole_sancf.train(config_files=first.path / "config.yaml")
    assert second.path.parent == Path("saved")
    for key in ("protocol", "history", "test_result", "fingerprint"):
        assert second.result[key] == first.result[key]


def test_several_config_files(tastes, capsys):
    Path("a.yaml").write_text(json.dumps(tastes))
    Path("b.yaml").write_text("model: Pop\nprotocol: full")
    for arguments in (["--config_files=a.yaml b.yaml"], ["--config_files", "a.yaml", "b.yaml"]):
        assert main(["train", *arguments]) == 0
        assert "Pop on tastes, protocol full" in capsys.readouterr().out


def test_a_changed_evaluation_is_spelled_out(train):
    run = train("Pop", eval_args={"split": {"RS": [8, 1, 1]}, "order": "RO", "mode": "pop20"})
    changed = "8:1:1 split of each user at random, 20 fixed negatives by popularity"
    assert run.result["evaluation"] == f"paper, changed by your options ({changed})"


def test_another_run_is_never_overwritten(train):
    first, second = train("Pop"), train("Pop")
    assert first.path != second.path
    before = (first.path / "result.json").read_bytes()
    with pytest.raises(RunError, match="already holds"):
        train("BPR", output_dir=first.path)
    assert (first.path / "result.json").read_bytes() == before


def test_a_failed_run_keeps_its_checkpoint_or_frees_its_folder(train, monkeypatch):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    for folder in ("mine", "new"):
        with pytest.raises(RunError, match="loss became"):
            train(learning_rate=1e20, learner="sgd", output_dir=folder)
    assert [str(path.as_posix()) for path in sorted(Path().rglob("*"))] == ["mine", "mine/notes.txt"]

    monkeypatch.setattr("recbole_sancf.runs.result.summary", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(output_dir="mine")
    assert {"checkpoint.pth", "config.yaml", "train.log"} <= {path.name for path in Path("mine").iterdir()}


def test_ids_stay_text_in_a_spreadsheet(train, tmp_path):
    ids = ["=1+1", "@sum", "-x", "+y", "'quoted", "a,b"]
    rows = [(user, item, time) for user in ids for time, item in enumerate(["a", "b", user])]
    table = pd.read_csv(train("Pop", **write_dataset(tmp_path, "d", rows)).path / "per_user.csv")
    expected = ["'=1+1", "'@sum", "'-x", "'+y", "''quoted", "a,b"]
    assert sorted(table["user_id"]) == sorted(table["item_id"]) == sorted(expected)


def test_progress_bars_show_on_a_terminal_unless_turned_off(train, monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    train()
    bars = capsys.readouterr().err
    assert "training" in bars
    assert "ranking" in bars
    train(show_progress=False, state="ERROR")
    assert capsys.readouterr() == ("", "")


def test_a_run_leaves_logging_as_it_found_it(train):
    before = list(logging.getLogger().handlers)
    train("Pop")
    assert logging.getLogger().handlers == before
    assert not logging.getLogger("recbole_sancf").handlers


def test_help(capsys):
    assert main(["--help"]) == 0
    assert "--protocol" in capsys.readouterr().out


def test_help_loads_no_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", SCRIPT, "--help"], capture_output=True, text=True
    )
    assert "--protocol" in done.stdout
    assert not any(name in done.stderr for name in ("torch", "numpy", "pandas"))
