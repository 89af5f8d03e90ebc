"""What every one of our models must do."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from recbole.data.interaction import Interaction
from recbole.quick_start import load_data_and_model, run_recbole
from recbole.utils import get_model
from torch.overrides import TorchFunctionMode

import recbole_sancf
from recbole_sancf.options.properties import PROPERTIES, RECBOLE_PROPERTIES, model_defaults
from tests.model_helpers import BASELINES, LOSSES, NAMES, build, every_model, pairs, taken_by
from tests.models.formulas import FORMULAS

DOCS = Path(__file__).parents[2] / "docs"


def by_formula(model, users, items):
    weights = {
        f"{name}.{kind}": getattr(module, kind).detach().double().numpy()
        for name, module in model.named_modules()
        for kind in ("weight", "bias")
        if isinstance(getattr(module, kind, None), torch.Tensor)
    }
    p, q = weights.pop("user_embedding.weight"), weights.pop("item_embedding.weight")
    names = [key.removesuffix("weight") for key in weights if key.endswith("weight")]
    layers = [(weights[f"{name}weight"], weights.get(f"{name}bias")) for name in names]
    formula = FORMULAS[type(model).__name__]
    return np.array([formula(p[user], q[item], layers) for user, item in zip(users, items, strict=True)])


@every_model
@settings(max_examples=8)
@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([1, 3, 8, 12]),
    depth=st.integers(2, 5),
    single=st.booleans(),
)
def test_scores_match_the_formula(name, own, seed, size, depth, single):
    model = build(name, own, seed=seed, embedding_size=size, n_layers=depth, dropout_prob=0.5).eval()
    for parameter in (model if single else model.double()).parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)
    batch = pairs(6)
    expected, tolerance = by_formula(model, batch["user_id"], batch["item_id"]), 1e-4 if single else 1e-10
    np.testing.assert_allclose(model.predict(batch).detach(), expected, rtol=tolerance, atol=tolerance)


@every_model
def test_gradients_match_the_formula(name, own):
    model, batch = build(name, own, embedding_size=6, n_layers=3).double(), pairs(9)
    for parameter in model.parameters() if own else ():  # a ReLU has no derivative at its exact start
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.predict(batch).sum().backward()
    for parameter in model.parameters():
        step, sums = 1e-7 * torch.randn_like(parameter), []
        for sign in (1, -2):
            parameter.data += sign * step
            sums.append(by_formula(model, batch["user_id"], batch["item_id"]).sum())
        parameter.data += step
        assert (parameter.grad * step).sum().item() == pytest.approx(
            (sums[0] - sums[1]) / 2, rel=1e-4, abs=1e-13
        )


@every_model
@pytest.mark.parametrize("pairs_at_once", [1, 50, 10_000])
def test_full_ranking_agrees_with_predict(name, own, pairs_at_once):
    model = build(name, own, embedding_size=8, n_layers=3, mf_embedding_size=5).eval()
    model.pairs_at_once, users = pairs_at_once, torch.tensor([7, 2, 7, 11, 0, 1, 3, 4, 29])
    every_pair = Interaction({"user_id": users.repeat_interleave(40), "item_id": torch.arange(40).repeat(9)})
    torch.testing.assert_close(
        model.full_sort_predict(Interaction({"user_id": users})), model.predict(every_pair)
    )


@every_model
def test_full_ranking_holds_no_more_than_the_scores_and_one_chunk(name, own):
    class Largest(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result._base is None:
                sizes.append(result.numel())
            return result

    model, sizes = build(name, own, items=3000, embedding_size=4, n_layers=3).eval(), []
    model.pairs_at_once = 500
    with Largest():
        scores = model.full_sort_predict(Interaction({"user_id": torch.arange(30)}))
    assert max(sizes) == len(scores) == 30 * 3000
    assert not scores.requires_grad


@every_model
@settings(max_examples=6)
@given(seed=st.integers(0, 1000), size=st.sampled_from([1, 2, 19, 101, 1025]))
def test_a_score_depends_on_no_other_row(name, own, seed, size):
    model = build(name, own, seed=seed, embedding_size=8, dropout_prob=0.5).eval()
    batch, chosen = pairs(1300), torch.randperm(1300)[:size]
    torch.testing.assert_close(
        model.predict(batch[chosen]), model.predict(batch)[chosen], rtol=1e-5, atol=1e-5
    )


@every_model
def test_dropout_and_mixed_precision_train_every_weight(name, own):
    model, batch = build(name, own, embedding_size=16, n_layers=3, dropout_prob=0.2), pairs(64)
    batch["neg_item_id"] = torch.randint(40, (64,))
    assert torch.equal(model.predict(batch), model.predict(batch)) == (not taken_by(name, dropout_prob=0))
    with torch.autocast("cpu"):
        loss = model.calculate_loss(batch)
    loss.backward()
    assert loss.dtype == torch.float32
    assert all(weight.grad.any() for key, weight in model.named_parameters() if "weight" in key)


@every_model
@pytest.mark.parametrize("mode", ["full", "uni20"])
def test_stock_recbole_trains_saves_and_loads(tastes, name, own, mode):
    options = {
        **tastes,
        **own,
        "epochs": 1,
        "eval_args": {"mode": mode},
        **taken_by(name, embedding_size=8, n_layers=3),
    }
    run_recbole(model=name, config_dict=options)
    [checkpoint] = Path("saved").glob("*.pth")
    model = load_data_and_model(checkpoint)[1]
    assert type(model) is get_model(name)
    batch = pairs(6)
    expected = by_formula(model.eval(), batch["user_id"], batch["item_id"])
    np.testing.assert_allclose(model.predict(batch).detach(), expected, atol=1e-4)
    torch.testing.assert_close(model.state_dict(), torch.load(checkpoint, weights_only=False)["state_dict"])


@pytest.mark.slow
@every_model
@pytest.mark.parametrize("loss_type", LOSSES)
def test_every_loss_learns_planted_tastes(train, name, own, loss_type):
    """Popularity gets about 0.1 here."""
    options = taken_by(name, embedding_size=16 if name != "ONCF" else 8, n_layers=3, n_channels=16)
    options |= {"epochs": 30, "eval_step": 10, "learning_rate": 0.01, "train_batch_size": 512}
    options |= {"total_weight_decay": 0.1} if own else {}  # pointwise losses bear less than the preset's
    run = train(name, **own | options | {"loss_type": loss_type})
    assert run.test_result["hit@10"] > 0.6


@pytest.mark.parametrize(
    ("name", "options", "millions"),
    [
        ("DenseFM", {}, 2.59),
        ("CML", {}, 2.59),
        ("TowerMLP", {}, 2.62),
        ("JRL", {}, 2.59),
        ("NCF", {}, 5.21),
        ("ONCF", {}, 2.61),
        *((name, {"n_layers": 3}, 2.62) for name in ("MLP", "SANCF")),
        *((name, {"n_layers": 12}, 2.77) for name in ("MLP", "SANCF")),
        *((name, {}, 2.91) for name in ("MLP", "SANCF")),
    ],
)
def test_parameter_counts_are_those_of_table_3(name, options, millions):
    model = build(name, users=22_041, items=18_448, **options)
    assert round(sum(parameter.numel() for parameter in model.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize("name", [*NAMES, *BASELINES])
def test_a_model_has_its_own_name_property_file_and_documentation(name):
    assert name.lower() not in [path.stem.lower() for path in (RECBOLE_PROPERTIES / "model").iterdir()]
    assert (PROPERTIES / "model" / f"{name}.yaml").exists()
    page = (DOCS / "models.md").read_text(encoding="utf-8")
    assert all(f"`{word}`" in page for word in (name, *model_defaults(get_model(name))))


@pytest.mark.slow
def test_the_new_model_in_the_docs_runs_and_learns():
    [example] = re.findall(
        r"```python\n(.*?)```", (DOCS / "new-model.md").read_text(encoding="utf-8"), re.DOTALL
    )
    exec(example, names := {"__name__": "example"})
    run = names["run"]
    assert run.test_result["hit@10"] > recbole_sancf.train("Pop").test_result["hit@10"] + 0.05
    assert len(recbole_sancf.load(run.path, model=names["BiasedMF"]).recommend("196")) == 10
