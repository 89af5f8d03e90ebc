"""A model as research repositories have them: no negatives, and a trainer and a property file of its own."""

import shutil
import sys
from pathlib import Path

import pytest
import scipy.sparse
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import BPR
from recbole.trainer import Trainer
from recbole.utils import init_seed

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.bridge.own import imported
from recbole_sancf.bridge.repairs import with_dok_update
from tests.helpers import FILES


@pytest.fixture
def aligned(scratch_directory, monkeypatch):
    shutil.copytree(FILES / "own-model", ".", dirs_exist_ok=True)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield lambda: imported("aligned.py:Aligned")
    for name in ("aligned", "spread", "loop"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("protocol", ["paper", "full", "recbole"])
def test_it_runs_unchanged_with_the_files_beside_it(train, aligned, protocol):
    run = train(aligned(), protocol=protocol, spread_weight=0.25)
    assert (run.config["embedding_size"], run.config["spread_weight"]) == (32, 0.25)
    assert recbole_sancf.load(run.path, aligned()).evaluate()["test_result"] == run.test_result
    assert not hasattr(scipy.sparse.dok_matrix, "_update")


def test_it_scores_as_under_stock_recbole(train, tastes, aligned):
    config = Config(aligned(), "tastes", ["Aligned.yaml"], {"data_path": tastes["data_path"], "epochs": 2})
    init_seed(config["seed"], True)
    loaders = data_preparation(config, create_dataset(config))
    init_seed(config["seed"], True)
    with with_dok_update():
        trainer = sys.modules["aligned"].AlignedTrainer(config, aligned()(config, loaders[0].dataset))
    trainer.fit(*loaders[:2])
    assert train(aligned(), protocol="recbole", epochs=2).test_result == trainer.evaluate(loaders[2])


def test_a_study_file_names_it_and_vary_and_space_reach_its_options(compare, tastes, aligned):
    study = compare("study.yaml", **{"models.Ours.vary.spread_weight": [0.1, 2.0]}, reference="BPR")
    assert not study.failures
    assert study.results["ndcg@10"].nunique() == 4
    space = {"spread_weight": [0.0, 1.0]}
    assert (
        recbole_sancf.tune(aligned(), **tastes, epochs=1, space=space).trials["valid ndcg@10"].nunique() == 2
    )


def test_a_config_file_cannot_name_code(train, aligned, tastes):
    Path("run.yaml").write_text("model: aligned.py:Aligned")
    with pytest.raises(RunError, match="give it as the flag"):
        recbole_sancf.train(config_files="run.yaml", **tastes)


def test_its_trainer_may_lie_in_another_file_and_an_edit_of_that_trains_again(compare, aligned):
    model, marker, trainer = Path("aligned.py").read_text().partition("class AlignedTrainer")
    Path("aligned.py").write_text(model)
    Path("loop.py").write_text(f"from recbole.trainer import Trainer\n{marker}{trainer}")
    first = compare(models="aligned.py:Aligned")
    Path("loop.py").write_text(Path("loop.py").read_text() + "\nLIMIT = 3\n")
    second = compare(models="aligned.py:Aligned")
    assert not first.failures
    assert first.results["folder"][0] != second.results["folder"][0]


class Staged(BPR):
    pass


class StagedTrainer(Trainer):
    def _build_optimizer(self, **options):
        return torch.optim.SGD(self.model.parameters(), lr=0.0)

    def fit(
        self, train_data, valid_data=None, verbose=True, saved=True, show_progress=False, callback_fn=None
    ):
        self.model.user_embedding.weight.data.fill_(7)
        return super().fit(train_data, valid_data, verbose, saved, show_progress, callback_fn)


def test_its_trainers_fit_and_optimiser_run_around_the_protocols_rule_for_stopping(train):
    run = train(Staged, embedding_size=4, epochs=9, eval_step=1, stopping_step=2)
    assert (run._checkpoint["state_dict"]["user_embedding.weight"] == 7).all()
    assert len(run.result["history"]) == 3


@pytest.mark.parametrize(
    ("key", "value", "successor"),
    [("eval_setting", "RO_RS,full", "eval_args"), ("training_neg_sample_num", 4, "train_neg_sample_args")],
)
def test_a_key_of_an_early_recbole_changes_nothing_and_names_its_successor(train, key, value, successor):
    Path("old.yaml").write_text(f"{key}: {value}")
    run = train("BPR", protocol="recbole", config_files="old.yaml")
    assert run.test_result == train("BPR", protocol="recbole").test_result
    assert f"from {key}: RecBole has replaced it by {successor}" in (run.path / "train.log").read_text()
    with pytest.raises(RunError, match=f"replaced it by {successor}"):
        train("BPR", **{key: value})
