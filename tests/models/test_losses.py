import math
from copy import deepcopy
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.trainer import Trainer

from recbole_sancf import CML
from tests.model_helpers import LOSSES, build, pairs


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def loss_of_one(loss_type, positive, negatives, margin, n_items):
    labelled = [(1, sigmoid(positive)), *((0, sigmoid(score)) for score in negatives)]
    violations = [max(0, margin + score - positive) for score in negatives]
    return {
        "BPR": fmean(-math.log(sigmoid(positive - score)) for score in negatives),
        "log": fmean(-y * math.log(p) - (1 - y) * math.log(1 - p) for y, p in labelled),
        "squared": fmean((y - p) ** 2 for y, p in labelled),
        "hinge": fmean(violations),
        "softmax": -math.log(math.exp(positive) / sum(map(math.exp, [positive, *negatives]))),
        "rank_hinge": max(violations) * math.log(1 + n_items * fmean(size > 0 for size in violations)),
    }[loss_type]


@given(st.sampled_from(LOSSES), st.integers(1, 9), st.integers(1, 5), st.floats(0, 1), st.integers(0, 99))
def test_a_loss_matches_its_formula_on_recboles_batches(loss_type, n, k, margin, seed):
    hinge = {"margin": margin} if "hinge" in loss_type else {}
    model = build("CML", seed=seed, embedding_size=3, loss_type=loss_type.upper(), **hinge).double()
    model.negatives_per_positive = k
    users, items, negatives = torch.randint(30, (n,)), torch.randint(40, (n,)), torch.randint(40, (k, n))
    batch = Interaction({"user_id": users, "item_id": items}).repeat(k)
    batch["neg_item_id"] = negatives.flatten()
    scores = model.full_sort_predict(Interaction({"user_id": users})).view(n, -1)
    expected = fmean(
        loss_of_one(loss_type, row[item].item(), row[others].tolist(), margin, n_items=39)
        for row, item, others in zip(scores, items, negatives.T, strict=True)
    )
    assert model.calculate_loss(batch).item() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("learner", ["adam", "sgd"])
@pytest.mark.parametrize("copied", [False, True])
def test_cml_stays_in_the_unit_ball_under_the_stock_trainer(tastes, learner, copied):
    options = {"epochs": 2, "learner": learner, "learning_rate": 500, "embedding_size": 512}
    config = Config("CML", config_dict={**tastes, **options, "loss_type": "rank_hinge"})
    train_data = data_preparation(config, create_dataset(config))[0]
    model = CML(config, train_data.dataset)
    assert model.user_embedding.weight.norm(dim=1).max() <= 1 + 1e-6
    model = deepcopy(model) if copied else model
    Trainer(config, model).fit(train_data, saved=False)
    for table in model.parameters():
        assert table.norm(dim=1).max().item() == pytest.approx(1)


def test_other_tables_are_not_confined(train):
    train("CML")
    weights = torch.load(train("GMF", learning_rate=1).path / "checkpoint.pth")["state_dict"]
    assert weights["user_embedding.weight"].norm(dim=1).max() > 2


def test_cml_needs_no_hook_in_a_training_loop_of_ones_own():
    model, batch = build("CML", embedding_size=4), pairs(50)
    optimizer = torch.optim.SGD(model.parameters(), lr=500)
    for use in (lambda: model.predict(batch), model.eval):
        model.predict(batch).sum().backward()
        optimizer.step()
        assert model.user_embedding.weight.norm(dim=1).max() > 2
        use()
        assert model.user_embedding.weight.norm(dim=1).max().item() == pytest.approx(1)
