"""What 0.1.0 stored must open, score and resume."""

import json
import shutil
from pathlib import Path

import pytest

import recbole_sancf
from tests.conftest import read_csv

FORMAT_1 = Path(__file__).parent / "data" / "format-1"
STUDY = "saved/study-bd957a66c26a"
SMALL = {"embedding_size": 4, "epochs": 3, "eval_step": 1}
FINISHED = ["finished", "tuned", "recbole", "global"]


@pytest.fixture(autouse=True)
def stored(scratch_directory):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)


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
