import json
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from recbole.data.interaction import Interaction

from recbole_sancf import SANCF
from tests.helpers import FILES, config_for
from tests.reference import LineByLineSANCF

GOLDEN = json.loads((FILES / "sancf_golden.json").read_text())


def build(model=SANCF, users=30, items=40, seed=0, **options):
    torch.manual_seed(seed)
    sizes = SimpleNamespace(num={"user_id": users, "item_id": items}.get)
    return model(config_for({"use_gpu": False, **options}), sizes)


def twins(dtype, **options):
    """Our model and the line-by-line one, with the same weights, large enough for uneven attention."""
    ours, reference = build(**options).to(dtype), build(LineByLineSANCF, **options).to(dtype)
    with torch.no_grad():
        for mine, theirs in zip(ours.parameters(), reference.parameters(), strict=True):
            theirs.copy_(mine.add_(0.03 * torch.randn_like(mine)))
    return ours, reference


def pairs(n):
    return Interaction({"user_id": torch.randint(30, (n,)), "item_id": torch.randint(40, (n,))})


def assert_same_gradients(ours, reference, tolerance):
    for mine, theirs in zip(ours.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(
            mine.grad, theirs.grad, rtol=0, atol=tolerance * (1 + theirs.grad.abs().max())
        )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-5)])
def test_matches_golden_scores_and_attention(dtype, tolerance):
    model = build(users=3, items=4, n_layers=5, embedding_size=3).to(dtype)
    layers = [values for layer in zip(GOLDEN["weights"], GOLDEN["biases"], strict=True) for values in layer]
    weights = [GOLDEN["user_embeddings"], GOLDEN["item_embeddings"], *layers]
    for parameter, values in zip(
        model.parameters(), [*weights, GOLDEN["output_weight"], GOLDEN["output_bias"]], strict=True
    ):
        parameter.data.copy_(torch.tensor(values, dtype=dtype))
    users, items = (torch.tensor([pair[key] for pair in GOLDEN["pairs"]]) for key in ("user", "item"))
    states = model.hidden(torch.cat([model.user_embedding(users), model.item_embedding(items)], dim=1))
    for key, actual in {"score": model(users, items), "attention": model.backend.attention(states)}.items():
        expected = torch.tensor([pair[key] for pair in GOLDEN["pairs"]], dtype=dtype)
        torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


@given(
    n_layers=st.sampled_from([2, 3, 7, 20]),
    embedding_size=st.sampled_from([1, 5, 32]),
    hadamard_input=st.booleans(),
    dropout_prob=st.sampled_from([0.0, 0.3]),
    precision=st.sampled_from([(torch.float64, 1e-10), (torch.float32, 1e-4)]),
    n=st.integers(1, 70),
)
def test_scores_and_gradients_match_the_equations(precision, n, **options):
    dtype, tolerance = precision
    ours, reference = twins(dtype, **options)
    batch, upstream = pairs(n), torch.randn(n, dtype=dtype)
    scores = []
    for model in (ours, reference):
        torch.manual_seed(1)  # the same dropout
        scores.append(model.predict(batch))
        scores[-1].backward(upstream)
    torch.testing.assert_close(*scores, rtol=tolerance, atol=tolerance)
    assert_same_gradients(ours, reference, tolerance)


@pytest.mark.parametrize("layout", ["recbole's", "unrelated rows", "odd length", "same users, other items"])
def test_loss_matches_the_equations_for_any_batch_layout(layout):
    ours, reference = twins(torch.float64, n_layers=4, embedding_size=4)
    batch = {"unrelated rows": pairs(16), "odd length": pairs(15)}.get(layout) or pairs(8).repeat(2)
    if layout == "same users, other items":
        batch["item_id"] = torch.arange(16)
    batch["neg_item_id"] = torch.randint(40, (len(batch),))
    losses = [model.calculate_loss(batch) for model in (ours, reference)]
    sum(losses).backward()
    torch.testing.assert_close(*losses)
    assert_same_gradients(ours, reference, 1e-10)


@pytest.mark.parametrize("n_layers", [24, 100])
@pytest.mark.parametrize("scale", [1, 1000])
def test_stays_finite_when_deep(n_layers, scale):
    model = build(n_layers=n_layers)
    model.user_embedding.weight.data *= scale
    batch = pairs(64)
    batch["neg_item_id"] = torch.randint(40, (64,))
    loss = model.calculate_loss(batch)
    loss.backward()
    assert loss.isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_ranking_sees_weights_that_have_changed():
    model, users = build(n_layers=3), Interaction({"user_id": torch.arange(3)})
    before = model.full_sort_predict(users)
    model.hidden.layers[1].weight.data.neg_()
    every_pair = Interaction({"user_id": torch.arange(120) // 40, "item_id": torch.arange(120) % 40})
    torch.testing.assert_close(model.full_sort_predict(users), model.predict(every_pair))
    assert not torch.allclose(before, model.predict(every_pair))


def test_mixed_precision_stays_close_and_scores_in_float32():
    model, batch = build(n_layers=6), pairs(50)
    with torch.autocast("cpu"):
        scores = model.predict(batch)
    scores.sum().backward()
    torch.testing.assert_close(scores, model.predict(batch), rtol=0, atol=0.03)
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())
