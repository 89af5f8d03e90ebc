"""What 0.1.0 stored must open, score and resume."""

import json
import os
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest
import torch
from recbole.quick_start import load_data_and_model

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import reopen
from recbole_sancf.study.datasets import Datasets
from recbole_sancf.study.plan import plan_rows
from recbole_sancf.study.request import Request
from recbole_sancf.study.workspace import place_study
from tests.helpers import FILES, read_csv

FORMAT_1 = FILES / "format-1"
STUDY = "saved/study-bd957a66c26a"
SMALL = {"embedding_size": 4, "epochs": 3, "eval_step": 1}
FINISHED = ["finished", "tuned", "recbole", "global"]


@pytest.fixture(autouse=True)
def stored(scratch_directory, monkeypatch, tmp_path):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)


def own_model():
    for name in ("own_model", "helper"):
        sys.modules.pop(name, None)
    return import_module("own_model").Scaled


@pytest.fixture
def same_python(monkeypatch):
    """The folder of a user's model is named after its bytecode, and these were stored under Python 3.11."""
    bytecode = json.loads((FORMAT_1 / "bytecode.json").read_text())
    monkeypatch.setattr("recbole_sancf.study.cache_key.compiled", lambda code: bytecode[code.co_name])


def result_of(folder):
    return json.loads((FORMAT_1 / folder / "result.json").read_text())


def runs_in(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("train.log")}


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_run_repeats_its_scores_and_recommends(name):
    run = recbole_sancf.load(name)
    assert run.evaluate(output="again.csv")["test_result"] == result_of(name)["test_result"]
    assert read_csv("again.csv").equals(read_csv(f"{name}/per_user.csv"))
    assert len(run.recommend(["u1"], k=3)) == 3
    assert recbole_sancf.train(resume=name).result == result_of(name)


@pytest.mark.parametrize("name", ["interrupted", "global-interrupted"])
def test_an_interrupted_run_ends_as_it_would_have(name):
    expected = json.loads(Path("resumed.json").read_text())[name]
    assert recbole_sancf.train(resume=name).test_result == expected


@pytest.mark.parametrize("name", ["finished", "tuned", "recbole"])
def test_a_runs_config_repeats_it(name):
    run = recbole_sancf.train(dataset="days.csv", config_files=f"{name}/config.yaml")
    assert run.result["fingerprint"] == result_of(name)["fingerprint"]
    assert run.test_result == result_of(name)["test_result"]


def test_a_study_is_tabulated_again(quick_studies):
    study = recbole_sancf.compare(STUDY)
    assert not study.failures
    assert study.results["hit@10"].round(4).tolist() == [0.4167, 0.3333, 0.2917]


def test_a_study_is_continued_and_keeps_its_finished_runs(quick_studies):
    before = runs_in(STUDY)
    study = recbole_sancf.compare(models="Pop,BPR", datasets="days.csv", seeds=2, output_dir=STUDY, **SMALL)
    after = runs_in(STUDY)
    assert not study.failures
    assert before.items() <= after.items()
    assert len(after) == len(before) + 2


def test_a_search_is_continued_and_keeps_its_trials(quick_studies):
    before = runs_in("search")
    options = {"eval_args": {"mode": "uni20"}, "output_dir": "search", **SMALL}
    tuned = recbole_sancf.tune("BPR", "days.csv", trials=3, **options)
    after = runs_in("search")
    assert tuned.trials["valid ndcg@10"][:2].tolist() == [0.1743, 0.1871]
    assert before.items() <= after.items()
    assert len(after) == len(before) + 1


def test_a_searchs_best_file_repeats_its_best_trial():
    run = recbole_sancf.train(dataset="days.csv", config_files="search/best.yaml")
    assert run.result["best_valid_score"] == 0.1871


def test_a_study_finds_its_folder_without_output_dir(same_python):
    request = Request(None, {"models": ["Pop", "BPR", own_model()], "datasets": "/project/days.csv", **SMALL})
    assert place_study(request.settings, plan_rows(request, Datasets()), "study")[0].given == Path(STUDY)


def test_a_run_of_a_users_own_class_serves_until_its_code_is_edited(quick_studies, same_python):
    def finished_runs():
        recbole_sancf.compare(models=[own_model()], datasets="days.csv", seeds=1, output_dir=STUDY, **SMALL)
        return runs_in(STUDY)

    for name in ("own_model.py", "helper.py"):
        os.utime(name, (0, 0))  # a checkout has lost the times of the files
    before = runs_in(STUDY)
    assert finished_runs() == before
    Path("helper.py").write_text("def scaled(scores):\n    return -scores\n")
    assert len(finished_runs()) == len(before) + 1


def test_old_and_new_runs_share_a_table(quick_studies):
    new = recbole_sancf.train("Pop", "days.csv", time_ties="file")
    assert not recbole_sancf.compare("finished", new.path).failures
    with pytest.raises(RunError, match=r"time_ties \(file against random\)"):
        recbole_sancf.compare("finished", recbole_sancf.train("Pop", "days.csv").path)


def test_a_run_with_cold_users_knows_its_data_again():
    folder = RunFolder(Path("global"))
    protocol, snapshot = protocol_of(reopen(folder, {})), read_tensors(folder.data_file)
    frame = pd.read_csv("days.csv")
    assert not protocol.change_since(snapshot, {"dataset": frame})
    assert protocol.change_since(snapshot, {"dataset": frame[1:]})


def test_recboles_own_checkpoint_unpickles():
    checkpoint = torch.load("recbole/recbole.pth", weights_only=False)
    assert checkpoint["config"]["embedding_size"] == 4
    checkpoint["config"]["data_path"] = "recbole/atomic"  # the folder has moved
    torch.save(checkpoint, "moved.pth")
    torch.testing.assert_close(load_data_and_model("moved.pth")[1].state_dict(), checkpoint["state_dict"])


def test_a_run_of_a_preset_gives_the_values_that_trained_it():
    counts = result_of("tuned")["counts"]
    assert recbole_sancf.load("tuned").config["weight_decay"] == pytest.approx(2.0 / counts["train"])
