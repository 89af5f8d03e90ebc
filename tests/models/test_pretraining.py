import shutil
from pathlib import Path

import pytest
import torch
import yaml
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer
from recbole.utils import init_seed

import recbole_sancf
from recbole_sancf import GMF, NCF, RunError, TowerMLP
from tests.helpers import INPUTS, config_for, interrupt, numbers, trainer_for

PRETRAINED = {
    "mf_pretrain_path": "gmf",
    "mlp_pretrain_path": "mlp",
    "embedding_size": 8,
    "mf_embedding_size": 6,
}


def pretrain(train, **options):
    train("GMF", embedding_size=6, output_dir="gmf", learning_rate=0.05, **options)
    train("TowerMLP", embedding_size=8, output_dir="mlp", learning_rate=0.05, **options)


def scores(model):
    return model.full_sort_predict(Interaction({"user_id": torch.arange(model.n_users)}))


def mixture(alpha, dataset):
    parts = []
    for model, folder in ((GMF, "gmf"), (TowerMLP, "mlp")):
        parts.append(model(config_for({}, [f"{folder}/config.yaml"]), dataset))
        parts[-1].load_state_dict(torch.load(f"{folder}/checkpoint.pth")["state_dict"])
    return alpha * scores(parts[0]) + (1 - alpha) * scores(parts[1])


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
def test_the_first_score_mixes_the_two_runs(train, tastes, alpha):
    pretrain(train)
    trainer = trainer_for({"model": "NCF", **tastes, **PRETRAINED, "alpha": alpha})
    torch.testing.assert_close(scores(trainer.model), mixture(alpha, trainer.splits.train))


def test_stock_recbole_starts_from_runs_of_its_own_protocol(train, tastes):
    pretrain(train, protocol="recbole")
    config = Config("NCF", config_dict=tastes | PRETRAINED)
    init_seed(config["seed"], True)
    dataset = data_preparation(config, create_dataset(config))[0].dataset
    model = NCF(config, dataset)
    torch.testing.assert_close(scores(model), mixture(0.5, dataset))
    assert type(Trainer(config, model).optimizer) is torch.optim.SGD


@pytest.mark.parametrize(
    ("options", "learner"), [({}, "adam"), (PRETRAINED, "sgd"), (PRETRAINED | {"learner": "adam"}, "adam")]
)
def test_a_pretrained_model_is_tuned_with_sgd_unless_told_otherwise(train, options, learner):
    pretrain(train)
    assert yaml.safe_load((train("NCF", **options).path / "config.yaml").read_bytes())["learner"] == learner


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": INPUTS / "clean.csv"}, r"gmf was trained on other data.*\(tastes\)"),
        ({"eval_args.order": "RO"}, "gmf was trained on other data, or on another split"),
        ({"mf_embedding_size": 8}, "gmf has embedding_size=6, where this model needs 8"),
        ({"n_layers": 4}, "mlp has n_layers=3, where this model needs 4"),
        ({"mf_pretrain_path": "mlp"}, "mlp holds a run of TowerMLP, where one of GMF is needed"),
        ({"mlp_pretrain_path": "absent"}, "absent is no run folder"),
        ({"mlp_pretrain_path": None}, "needs both"),
        ({"alpha": 1.5}, "alpha must be from 0 to 1"),
    ],
)
def test_unsuitable_runs_are_refused_by_name(train, options, message):
    pretrain(train)
    with pytest.raises(RunError, match=message):
        train("NCF", **PRETRAINED | options)
    assert not Path("saved").exists()


def test_once_it_has_a_checkpoint_a_run_needs_neither_of_the_two(train):
    pretrain(train)
    whole = train("NCF", **PRETRAINED, epochs=4)
    interrupt(train, "NCF", **PRETRAINED, epochs=4)
    for folder in ("gmf", "mlp"):
        shutil.rmtree(folder)
    resumed = train("NCF", **PRETRAINED, epochs=4, resume="broken")
    assert numbers(resumed.path) == numbers(whole.path)
    assert recbole_sancf.load("broken").evaluate()["test_result"] == whole.test_result
