"""The fast loop and the sparse update compute what the plain ones do."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.trainer import Trainer

import recbole_sancf
from recbole_sancf.ops.dense import weight_gradient
from recbole_sancf.ops.sparse import LazyAdam
from tests.helpers import interrupt, numbers, trainer_for


@pytest.mark.parametrize("large_table", [1, 10**9])
@pytest.mark.parametrize(
    "options",
    [
        {"model": "SANCF", "n_layers": 4, "embedding_size": 8, "train_neg_sample_args.sample_num": 3},
        {"model": "BPR", "clip_grad_norm": {"max_norm": 0.01}},
        {"model": "CML", "learner": "sgd", "learning_rate": 100},
        {"model": "NeuMF", "mlp_train": False, "weight_decay": 0.1},
        {"model": "LightGCN"},
        {"model": "SimpleX"},
    ],
    ids=lambda options: options["model"],
)
def test_an_epoch_equals_one_of_recboles_loop(tastes, options, large_table, monkeypatch):
    monkeypatch.setattr("recbole_sancf.training.step._LARGE_TABLE", large_table)
    outcomes = []
    for is_ours in (True, False):
        trainer = trainer_for(tastes | options)
        loss = (trainer.epoch_loop if is_ours else Trainer)._train_epoch(trainer, trainer.loaders.train, 0)
        outcomes.append((loss, trainer.model.state_dict()))
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-5)


@given(st.lists(st.lists(st.integers(0, 5), min_size=1), min_size=1, max_size=5), st.sampled_from([0, 0.1]))
def test_sparse_adam_is_adam_on_the_rows_of_each_batch(batches, weight_decay):
    torch.manual_seed(0)
    lazy = torch.nn.Sequential(torch.nn.Embedding(6, 3, sparse=True), torch.nn.Linear(3, 1)).double()
    dense = deepcopy(lazy)
    dense[0].sparse = False
    optimizers = (
        LazyAdam(lazy.parameters(), 0.1, weight_decay),
        torch.optim.Adam(dense.parameters(), 0.1, weight_decay=weight_decay),
    )
    table, state = dense[0].weight, optimizers[1].state[dense[0].weight]
    for rows in batches:
        before = {"weight": table.detach().clone(), **deepcopy(state)}
        for model, optimizer in zip((lazy, dense), optimizers, strict=True):
            optimizer.zero_grad()
            model(torch.tensor(rows)).square().sum().backward()
            optimizer.step()
        others = [row for row in range(6) if row not in rows]
        for name, tensor in {
            "weight": table.data,
            "exp_avg": state["exp_avg"],
            "exp_avg_sq": state["exp_avg_sq"],
        }.items():
            tensor[others] = before[name][others] if name in before else 0
        torch.testing.assert_close(lazy.state_dict(), dense.state_dict())


@pytest.mark.parametrize("model", ["SANCF", "CML", "BPR", "LightGCN"])
def test_sparse_adam_learns_and_resumes(train, model):
    options = {"learner": "sparse_adam", "epochs": 25, "learning_rate": 0.02, "embedding_size": 16}
    whole = train(model, **options)
    assert whole.test_result["hit@10"] > 0.6
    interrupt(train, model, **options)
    assert numbers(recbole_sancf.train(resume="broken").path) == numbers(whole.path)
    if model == "CML":
        weights = torch.load("broken/checkpoint.pth")["state_dict"]
        assert max(table.norm(dim=1).max() for table in weights.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "options",
    [{"learner": "sparse_adam", "weight_decay": 0.1}, {"learner": "sgd", "clip_grad_norm.max_norm": 0.1}],
)
def test_a_gradient_scaler_changes_no_update(tastes, options):
    weights = []
    for is_scaled in (False, True):
        trainer = trainer_for({"model": "GMF", "learning_rate": 0.1, **tastes, **options})
        trainer.enable_scaler = is_scaled  # RecBole allows it on a GPU only
        trainer.epoch_loop._train_epoch(trainer, trainer.loaders.train, 0)
        weights.append(trainer.model.state_dict())
    torch.testing.assert_close(*weights)


def test_mixed_precision_learns_and_adds_no_ties(train):
    run = train(enable_amp=True, epochs=25, learning_rate=0.01, n_layers=4, embedding_size=16)
    assert run.test_result["hit@10"] > 0.8
    table = run.recommend(k=100)
    assert table.duplicated(["user_id", "score"]).mean() < 0.001
    assert (
        torch.tensor(table["score"].to_numpy()).bfloat16().float().numpy() != table["score"]
    ).mean() > 0.99


@pytest.mark.parametrize(("rows", "width"), [(10, 4), (4096, 4), (4096, 128)])
def test_each_way_to_a_weight_gradient_gives_the_product(rows, width):
    generator = torch.Generator().manual_seed(0)
    grad, x = (torch.randn(rows, size, generator=generator) for size in (32, width))
    torch.testing.assert_close(weight_gradient(grad, x), grad.T @ x, atol=1e-3, rtol=1e-4)
