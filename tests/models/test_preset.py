"""`--preset=tuned` and its options. The contract suite runs the tuned models too."""

from copy import deepcopy
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.quick_start import run_recbole
from recbole.trainer import Trainer

import recbole_sancf
from recbole_sancf import SANCF, RunError
from recbole_sancf.options.properties import read_properties
from tests.helpers import config_for, trainer_for
from tests.model_helpers import build, pairs

every_preset = pytest.mark.parametrize("name", ["SANCF", "MLP", "BPR"])
TRAINING_ROWS = 1600  # of `tastes`


@pytest.mark.parametrize("name", ["SANCF", "MLP"])
@given(size=st.integers(1, 12), depth=st.integers(2, 24), freedom=st.floats(1e-6, 10))
def test_anchored_layers_start_as_the_dot_product(name, size, depth, freedom):
    model = build(name, embedding_size=size, n_layers=depth, layer_freedom=freedom, hadamard_input=True)
    user, item = torch.randn(2, 9, size)
    torch.testing.assert_close(model.score(user, item), (user * item).sum(dim=1))


@pytest.mark.parametrize("depth", [2, 20])
def test_a_step_moves_the_layers_by_their_share_of_the_freedom(depth):
    model = build("SANCF", n_layers=depth, layer_freedom=0.4, hadamard_input=True)
    before = model.output.weight.detach().clone()
    model.predict(pairs(50)).sum().backward()
    torch.optim.Adam(model.parameters(), lr=0.1).step()
    assert (model.output.weight - before).abs().max().item() == pytest.approx(0.1 * 0.4 / depth, rel=1e-3)


def test_l2_pulls_the_layers_back_to_the_dot_product():
    model = build("SANCF", n_layers=4, layer_freedom=1.0, hadamard_input=True)
    layers = [*model.hidden.parameters(), *model.output.parameters()]
    for parameter in layers:
        parameter.data.normal_()
        parameter.grad = torch.zeros_like(parameter)
    torch.optim.SGD(layers, lr=1, weight_decay=1).step()
    user, item = torch.randn(2, 9, 64)
    torch.testing.assert_close(model.score(user, item), (user * item).sum(dim=1))


@every_preset
def test_evaluation_uses_the_moving_average_of_the_embeddings(tastes, name):
    options = {"average_epochs": 0.5, "train_batch_size": 400, "embedding_size": 4}  # 8 steps an epoch
    trainer = trainer_for({**tastes, "model": name, **options})
    model = trainer.model
    expected = model.item_embedding.weight.detach().clone()
    for batch in trainer.loaders.train:
        expected = 0.75 * expected + 0.25 * model.item_embedding.weight.detach()
        model.calculate_loss(batch).backward()
        trainer.optimizer.step()
    assert not torch.allclose(model.item_embedding.weight, expected)
    model.eval().calculate_loss(batch)
    torch.testing.assert_close(model.item_embedding.weight, expected)


def test_the_average_of_a_copy_follows_any_loss():
    original = build("MLP", n_layers=2, average_epochs=1e-9)
    model = deepcopy(original)
    model.item_embedding.weight.data.fill_(7)
    model.predict(pairs(5)).sum().backward()
    assert (model.eval().item_embedding.weight == 7).all()
    assert not (original.eval().item_embedding.weight == 7).any()


@every_preset
def test_total_weight_decay_is_shared_among_the_training_rows(tastes, name):
    trainer = trainer_for({**tastes, "model": name, "total_weight_decay": 4, "weight_decay": 0.001})
    assert trainer.optimizer.defaults["weight_decay"] == pytest.approx(0.001 + 4 / TRAINING_ROWS)


def test_the_stock_trainer_gets_that_decay_however_many_models_a_config_builds(tastes):
    config = Config("SANCF", config_dict=tastes | recbole_sancf.preset("SANCF") | {"total_weight_decay": 4})
    rows = data_preparation(config, create_dataset(config))[0]._dataset
    for _ in range(2):
        trainer = Trainer(config, SANCF(config, rows))
        assert trainer.optimizer.defaults["weight_decay"] == pytest.approx(4 / len(rows))
    config["weight_decay"] = 0.1
    assert Trainer(config, SANCF(config, rows)).weight_decay == pytest.approx(0.1 + 4 / len(rows))


@every_preset
@pytest.mark.parametrize("learner", ["adam", "sparse_adam"])
def test_a_preset_learns_passes_the_audit_and_loads(train, name, learner):
    run = train(name, preset="tuned", epochs=40, embedding_size=16, learner=learner)
    assert run.test_result["hit@10"] > 0.8
    opened = recbole_sancf.load(run.path)
    assert opened.evaluate()["test_result"] == run.test_result
    assert opened.audit().passed


@every_preset
def test_a_preset_lies_over_the_defaults_and_under_the_users_options(name):
    preset = read_properties("preset/tuned", name)
    Path("own.yaml").write_text("preset: tuned\nlearning_rate: 0.5", encoding="utf-8")
    config = config_for({"model": name, "eval_step": 7}, ["own.yaml"])
    assert (config["learning_rate"], config["eval_step"]) == (0.5, 7)
    assert config["total_weight_decay"] == preset["total_weight_decay"]
    assert config["train_neg_sample_args"]["distribution"] == "uniform"
    assert not any(
        config_for({"model": name})[key] for key in ("total_weight_decay", "average_epochs", "layer_freedom")
    )


def test_a_preset_wins_over_earlier_files_but_never_over_flags():
    Path("plain.yaml").write_text("learning_rate: 0.5\neval_step: 9", encoding="utf-8")
    config = config_for({"preset": "tuned"}, ["plain.yaml", {"eval_step": 7}])  # a study's flags
    assert (config["learning_rate"], config["eval_step"]) == (
        recbole_sancf.preset("SANCF")["learning_rate"],
        7,
    )
    assert config_for({"preset": None}, [{"preset": "tuned"}])["n_layers"] == 20


@pytest.mark.parametrize(("name", "seed"), [("BPR", 1), ("BPR", 2), ("SANCF", 2)])
@pytest.mark.slow
def test_a_preset_does_not_stop_at_chance_where_an_epoch_is_one_step(tastes, name, seed):
    rows = pd.read_table(Path(tastes["data_path"], "tastes", "tastes.inter"), nrows=96 * 12)
    rows.columns = ["user_id", "item_id", "timestamp"]
    run = recbole_sancf.train(name, rows, preset="tuned", seed=seed, epochs=60)
    assert run.test_result["hit@10"] > 0.9


def test_patience_counts_batches_only_where_that_is_longer(tastes):
    options = {**tastes, "model": "BPR", "train_batch_size": 400, "eval_step": 2}  # 8 steps an epoch
    assert [trainer_for(options | {"stopping_batches": n}).stopping_step for n in (10, 161)] == [5, 11]


def test_a_stored_run_keeps_its_values_when_the_preset_changes(train):
    Path("plain.yaml").write_text("average_epochs: 1", encoding="utf-8")
    run = train(preset="tuned", config_files="plain.yaml")
    stored = yaml.safe_load((run.path / "config.yaml").read_bytes()) | {"average_epochs": 9.0}
    assert config_for({"preset": "tuned"}, ["plain.yaml"], stored)["average_epochs"] == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "tunde"}, "preset must be 'tuned'"),
        ({"model": "CML", "preset": "tuned"}, "CML under protocol paper does not use option 'preset'$"),
        ({"model": "BPR", "preset": "tuned", "protocol": "recbole"}, "does not use option 'preset'"),
        ({"layer_freedom": 0.1}, "give hadamard_input=True"),
        ({"preset": "tuned", "layer_freedom": 0}, "layer_freedom must be a number above 0"),
        ({"average_epochs": -1}, "average_epochs must be a number of at least 0"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(RunError, match=message):
        config_for(options)


def test_stock_recbole_never_ignores_a_preset(tastes):
    for model, name in [("SANCF", "tuned"), ("SANCF", "tunde"), ("GMF", "tuned")]:
        with pytest.raises(RunError, match=r"recbole_sancf.preset\(model\)"):
            run_recbole(model, config_dict={**tastes, "preset": name})
    with pytest.raises(RunError, match="BPR has no preset that stock RecBole can run"):
        recbole_sancf.preset("BPR")


def test_protocol_recbole_gives_the_stock_numbers_with_a_preset(tastes, train):
    ours = train("MLP", preset="tuned", protocol="recbole", epochs=4)
    stock = run_recbole("MLP", config_dict={**tastes, **recbole_sancf.preset("MLP"), "epochs": 4})
    assert ours.test_result == dict(stock["test_result"])


def test_a_table_says_which_rows_have_the_preset(compare):
    study = compare(models=["BPR", "Pop"], preset="tuned", eval_step=1)
    lines = (study.path / "table.md").read_text(encoding="utf-8").partition("## tastes")[2].splitlines()
    cells = {
        row[1]: row[-2]
        for row in reversed([[cell.strip() for cell in line.split("|")] for line in lines if "|" in line])
    }
    assert (cells["Model"], cells["BPR"], cells["Pop"]) == ("Preset", "tuned, except eval_step", "-")
    runs = pd.read_csv(study.path / "results.csv", keep_default_na=False)
    assert dict(runs[["name", "preset"]].values) == {"BPR": "tuned, except eval_step", "Pop": ""}


def test_finished_runs_are_named_after_their_preset(train):
    runs = [train("BPR").path, train("BPR", preset="tuned").path]
    assert list(recbole_sancf.compare(*runs).results["name"]) == ["BPR", "BPR, tuned"]


def test_a_search_starts_from_the_preset_in_its_space(tastes, quick_studies):
    tuned = recbole_sancf.tune("SANCF", **tastes, preset="tuned", trials=1, epochs=1)
    preset = recbole_sancf.preset("SANCF")
    assert tuned.best == {key: preset[key] for key in read_properties("search", "tuned")}
