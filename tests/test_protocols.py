import json
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from recbole.evaluator import Collector, Evaluator, metrics_dict
from recbole.model.general_recommender import LightGCN
from recbole.quick_start import run_recbole
from recbole.utils import EvaluatorType

from recbole_sancf import RunError
from recbole_sancf.evaluation.metrics import averages, per_user
from recbole_sancf.evaluation.scorer import Scorer
from recbole_sancf.training.corrected import CorrectedTrainer
from tests.helpers import FOR_SMALL_DATA, GENERAL_MODELS, Constant, trainer_for, write_dataset

RANKING_METRICS = [
    name for name, metric in metrics_dict.items() if metric.metric_type == EvaluatorType.RANKING
]


@pytest.mark.slow
@pytest.mark.parametrize("model", GENERAL_MODELS)
def test_every_general_model_is_ranked_by_its_own_scores(train, tastes, model):
    if model == "NCL" and not find_spec("faiss"):
        pytest.skip("NCL needs faiss")
    options = FOR_SMALL_DATA.get(model, {})
    run, trainer = train(model, **options), trainer_for({"model": model, "epochs": 1, **tastes, **options})
    found = run.audit()
    assert (found.leaks, found.passed) == (False, model != "FISM"), str(found)
    assert found.is_random == (model == "Random") or model == "ADMMSLIM"  # its noise is as small as rounding

    trainer.state.load(torch.load(run.path / "checkpoint.pth"), "cpu")
    candidates = trainer.loaders.test.candidates
    rows, items = candidates.sampled.nonzero()
    with torch.no_grad():
        scorer = Scorer(trainer.model.eval(), trainer.splits.test, torch.device("cpu"), 4096)
        scores = scorer.pairs(candidates.users[rows], items).view(160, 101).numpy()
    own = scores[candidates.held_out[rows, items].reshape(160, 101)][:, None]
    margin = 3e-5 * (1 + np.abs(scores).max())  # ties fall at random
    best, worst = (scores > own + margin).sum(axis=1) + 1, (scores >= own - margin).sum(axis=1)
    hits = pd.read_csv(run.path / "per_user.csv")["hit@10"]
    assert hits.between(worst <= 10, best <= 10).all() == (model != "Random")


@pytest.mark.slow
@pytest.mark.parametrize("model", GENERAL_MODELS)
def test_every_general_model_takes_sampled_validation_under_recboles_protocol(train, model):
    if model == "NCL" and not find_spec("faiss"):
        pytest.skip("NCL needs faiss")
    modes = {"mode": {"valid": "uni20", "test": "full"}}
    run = train(model, protocol="recbole", eval_args=modes, **FOR_SMALL_DATA.get(model, {}))
    assert pd.read_csv(run.path / "per_user.csv")["ndcg@10"].mean() == pytest.approx(
        run.test_result["ndcg@10"], abs=1e-4
    )


@pytest.mark.parametrize("model", ["DMF", "EASE", "ItemKNN", "LightGCN", "MultiVAE", "NGCF", "SpectralCF"])
def test_whole_rows_give_the_scores_of_predict(tastes, model):
    trainer = trainer_for({"model": model, **tastes})
    scorer = Scorer(trainer.model.eval(), trainer.splits.test, torch.device("cpu"), 7)
    users, items = np.arange(1, 21), np.arange(41, 61)
    assert scorer.prefers_rows
    torch.testing.assert_close(scorer.rows(users)[range(20), items], scorer.pairs(users, items))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("SANCF", {"n_layers": 3, "embedding_size": 8, "dropout_prob": 0.1}),
        ("SANCF", {"n_layers": 3, "embedding_size": 8, "eval_args": {"mode": "uni20"}, "seed": 1}),
        ("BPR", {"epochs": 30, "stopping_step": 1, "learning_rate": 0.05}),
        ("Pop", {}),
        ("Random", {}),
        ("FM", {"dataset": "ml-100k", "epochs": 1}),
        ("FPMC", {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}}),
    ],
)
def test_recbole_protocol_equals_stock(train, tastes, model, options):
    options = {**tastes, "epochs": 3, **options}
    ours = train(model, protocol="recbole", **options)
    stock = run_recbole(model=model, config_dict=options)
    assert {key: ours.result[key] for key in stock} == stock
    means = pd.read_csv(ours.path / "per_user.csv").iloc[:, 2:].mean()
    assert means.to_dict() == pytest.approx({} if model == "FM" else stock["test_result"], abs=1e-4)


def test_a_constant_scorer_gets_chance_level_on_real_data(train):
    run = train(Constant, dataset="ml-100k", value=1)
    assert run.result["counts"] == {
        "users": 943,
        "items": 1682,
        "train": 98_114,
        "valid": 943,
        "test": 943,
        "cold_users": 0,
    }
    assert run.test_result["hit@10"] == pytest.approx(10 / 101, abs=0.025)


def test_a_nan_score_is_an_error(train):
    with pytest.raises(RunError, match="NaN score"):
        train(Constant, value=float("nan"))


def test_a_diverged_loss_is_an_error(train):
    with pytest.raises(RunError, match=r"loss became .* learning_rate"):
        train(learning_rate=1e20, learner="sgd", epochs=3)


@pytest.mark.parametrize("order", ["TO", "RO"])
def test_split_and_negatives_follow_eval_seed_alone(tastes, order):
    def evaluation(**options):
        trainer = trainer_for({**tastes, "eval_args.order": order, **options})
        valid, test = (part.candidates for part in (trainer.loaders.valid, trainer.loaders.test))
        negatives = (test.sampled > test.held_out).toarray()
        assert (negatives.sum(axis=1) == 100).all()
        assert (negatives == (valid.sampled > valid.held_out).toarray()).all()
        return trainer.splits.fingerprint(), negatives.tobytes()

    assert evaluation(model="BPR", seed=1) == evaluation(model="MultiVAE", seed=2)
    assert evaluation(model="BPR", eval_seed=1) != evaluation(model="BPR")


def test_the_same_options_give_the_same_numbers(train):
    def numbers(seed):
        run = train(seed=seed, epochs=3, eval_step=1, dropout_prob=0.2)
        return run.result["history"], (run.path / "per_user.csv").read_text()

    assert numbers(1) == numbers(1) != numbers(2)


@pytest.mark.parametrize(
    ("scores", "options", "epochs_run", "best_epoch"),
    [
        ([0.5] * 9, {"eval_step": 1, "stopping_step": 3}, 4, 1),
        ([0.1, 0.3, 0.2, 0.4, 0.4, 0.3, 0.9], {"eval_step": 2, "stopping_step": 2}, 12, 8),
        ([0.5] * 9, {}, 30, 5),
        ([0.1, 0.2], {"epochs": 7}, 7, 7),
        ([], {"epochs": 3, "eval_step": 0}, 3, 3),
        ([0.3, 0.2, 0.4], {"eval_step": 1, "stopping_step": 1, "valid_metric": "GiniIndex@10"}, 3, 2),
    ],
)
def test_early_stopping_waits_exactly_as_configured(
    train, monkeypatch, scores, options, epochs_run, best_epoch
):
    remaining = iter(scores)
    monkeypatch.setattr(
        CorrectedTrainer, "_valid_epoch", lambda *_: (score := next(remaining), {"score": score})
    )
    result = train(Constant, value=0, **{"epochs": 100, **options}).result
    assert (len(result["seconds"]["epochs"]), result["best_epoch"]) == (epochs_run, best_epoch)


@pytest.mark.parametrize("model", ["SANCF", "LightGCN"])
def test_the_best_epoch_is_the_one_tested_and_saved(train, model):
    options = {"eval_step": 1, "stopping_step": 2, "learning_rate": 0.05}
    stopped = train(model, epochs=100, **options)
    best = stopped.result["best_epoch"]
    assert len(stopped.result["history"]) == best + 2
    direct = train(model, epochs=best, **options | {"eval_step": 0})
    assert stopped.test_result == direct.test_result
    torch.testing.assert_close(
        *(torch.load(run.path / "checkpoint.pth")["state_dict"] for run in (stopped, direct))
    )


@pytest.mark.parametrize("train_batch_size", [2, 4096])
def test_pop_counts_training_rows(train, tmp_path, train_batch_size):
    rows = [
        (user, item, time)
        for user in range(9)
        for time, item in enumerate(["common", f"v{user}", f"t{user}"])
    ]
    rows += [
        ("a", "rare", 0),
        ("a", "v0", 1),
        ("a", "common", 2),
        ("b", "v1", 0),
        ("b", "v2", 1),
        ("b", "rare", 2),
    ]
    data = write_dataset(tmp_path, "skewed", rows)
    run = train("Pop", protocol="full", topk=[1, 2], train_batch_size=train_batch_size, **data)
    table = pd.read_csv(run.path / "per_user.csv", index_col="user_id")
    assert table.loc[["a", "b"], ["hit@1", "hit@2"]].to_numpy().tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize("mode", ["full", "uni10"])
@pytest.mark.parametrize("split", [{"LS": "valid_and_test"}, {"RS": [6, 1, 3]}])
def test_every_ranking_metric_equals_recboles_on_the_same_scores(tastes, mode, split):
    options = {"metrics": RANKING_METRICS, "topk": [1, 5, 10], "metric_decimal_place": 9}
    trainer = trainer_for({"model": "BPR", **tastes, **options, "eval_args": {"split": split, "mode": mode}})
    config = trainer.config
    collected = trainer.loaders.test.collect(trainer.model)

    candidates = trainer.loaders.test.candidates
    scores = trainer.model.user_embedding.weight[candidates.users] @ trainer.model.item_embedding.weight.T
    scores[candidates.other_items.toarray() if mode == "full" else ~candidates.sampled.toarray()] = -torch.inf
    scores[:, 0] = -torch.inf
    collector = Collector(config)
    collector.data_collect(SimpleNamespace(dataset=trainer.splits.train))
    collector.eval_batch_collect(scores.detach(), None, *candidates.held_out.nonzero())
    collector.data_struct["data.num_items"] -= 1  # RecBole counts padding
    expected = Evaluator(config).evaluate(collector.data_struct)

    assert averages(config, collected) == pytest.approx(dict(expected), abs=1e-6)
    for name, values in per_user(config, collected).items():
        assert values.mean() == pytest.approx(expected[name], abs=1e-6)


def test_topk_beyond_the_candidates_lists_each_once(train):
    run = train(metrics=RANKING_METRICS, topk=[101, 500])
    result = json.loads((run.path / "result.json").read_text())["test_result"]
    assert result["hit@101"] == result["hit@500"] == result["itemcoverage@500"] == 1
    assert result["giniindex@500"] == result["giniindex@101"]
    assert "ndcg@10" in result  # it chooses the epoch


def test_the_faster_lightgcn_has_the_loss_and_gradients_of_recboles(tastes):
    trainer = trainer_for({**tastes, "model": "LightGCN", "n_layers": 3})
    ours, stock = trainer.model, LightGCN(trainer.config, trainer.splits.train)
    assert type(ours) is not LightGCN
    stock.load_state_dict(ours.state_dict())
    batch = next(iter(trainer.loaders.train))
    losses = [model.calculate_loss(batch) for model in (ours, stock)]
    gradients = [
        torch.autograd.grad(loss.sum(), model.parameters())
        for loss, model in zip(losses, (ours, stock), strict=True)
    ]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*gradients, atol=1e-9, rtol=1e-4)


@pytest.mark.parametrize("protocol", ["paper", "recbole"])
def test_a_loaders_worker_changes_no_batch(train, protocol):
    alone, helped = (train("MultiDAE", protocol=protocol, worker=count) for count in (0, 1))
    assert helped.test_result == alone.test_result
