"""The strong baselines against their formulas, and our faster classes against RecBole's."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from recbole.data.interaction import Interaction
from recbole.quick_start import load_data_and_model, run_recbole
from recbole.utils import get_model
from torch.nn.functional import normalize

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.bridge.config import to_config
from recbole_sancf.folder import read_tensors
from recbole_sancf.models.gfcf import GFCF
from recbole_sancf.ops.sparse_algebra import from_rows
from recbole_sancf.pairs import pair_matrix
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure
from tests.model_helpers import BASELINES

SMALL = {"GFCF": {"rank": 8}, "IALS": {"embedding_size": 8}}
FEW = settings(max_examples=6)
SHAPES = st.sampled_from([(25, 40), (40, 25)])


def made(name, shape=(25, 40), seed=0, **options):
    """The model, its training rows, and R with its padding."""
    rng = np.random.default_rng(seed)
    rows = [(u, i, t) for u in range(shape[0]) for t, i in enumerate(rng.permutation(shape[1])[: 4 + u % 7])]
    protocol = protocol_of(configure({"model": name, "dataset": "DataFrame", **options}))
    data = protocol.load({"dataset": pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])})
    train = data.splits.train
    return protocol.model(data).model.eval(), train, pair_matrix(train).toarray().astype(float)


def scores(model):
    rows = model.full_sort_predict(Interaction({"user_id": torch.arange(model.n_users)}))
    return np.asarray(rows.detach()).reshape(model.n_users, -1)


def stock_twin(name, train, **options):
    return get_model(name)(to_config(configure({"model": name, **options})), train)


def batch_for(model):
    sizes = {"user_id": model.n_users, "item_id": model.n_items, "neg_item_id": model.n_items}
    return Interaction({field: torch.randint(1, size, (30,)) for field, size in sizes.items()})


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr("recbole_sancf.ops.sparse_algebra._CELLS_AT_ONCE", 300)
    monkeypatch.setattr("recbole_sancf.models.linear._SCORES_AT_ONCE", 300)


@pytest.fixture(params=[0, 10**6], ids=["sparse", "dense"])
def either_product(request, monkeypatch):
    monkeypatch.setattr("recbole_sancf.ops.sparse_algebra._MOST_DENSE_CELLS", request.param)


@pytest.mark.usefixtures("either_product")
@FEW
@given(SHAPES, st.integers(0, 99), st.sampled_from([0.5, 1.0]), st.sampled_from([0.0, 0.4]))
def test_rp3beta_walks_three_steps(shape, seed, alpha, beta):
    model, _, pairs = made("RP3beta", shape, seed, alpha=alpha, beta=beta)
    counts = np.maximum(pairs.sum(axis=0), 1)
    steps = (pairs.T / counts[:, None]) ** alpha, (pairs / np.maximum(pairs.sum(axis=1), 1)[:, None]) ** alpha
    weights = steps[0] @ steps[1] / counts**beta
    np.testing.assert_allclose(scores(model), pairs @ weights, atol=1e-5)
    np.fill_diagonal(weights, 0)
    pruned = made("RP3beta", shape, seed, alpha=alpha, beta=beta, k=3)[0]
    kept = from_rows(**pruned.solution).toarray()
    np.testing.assert_allclose(scores(pruned), pairs @ kept, atol=1e-5)
    np.testing.assert_allclose(kept[kept > 0], weights[kept > 0], atol=1e-5)
    np.testing.assert_allclose(kept.sum(axis=1), np.sort(weights)[:, -3:].sum(axis=1), atol=1e-5)


@FEW
@given(SHAPES, st.integers(0, 99), st.sampled_from([3, 12]))
def test_gfcf_adds_a_low_pass_filter(shape, seed, rank):
    model, _, pairs = made("GFCF", shape, seed, rank=rank)
    roots = np.sqrt(np.maximum(pairs.sum(axis=0), 1))
    graph = pairs / np.sqrt(np.maximum(pairs.sum(axis=1), 1))[:, None] / roots
    vectors = np.linalg.svd(graph)[2][:rank].T
    expected = pairs @ graph.T @ graph + 0.3 * (pairs / roots) @ vectors @ vectors.T * roots
    np.testing.assert_allclose(scores(model), expected, atol=2e-3)


@pytest.mark.parametrize(("steps", "tolerance"), [(12, 1e-3), (2, 0.03)])
def test_ials_agrees_with_an_exact_solver(steps, tolerance):
    options = {"embedding_size": 4, "reg_weight": 0.05, "unobserved_weight": 0.1, "solver_steps": steps}
    start, _, pairs = made("IALS", epochs=1, **options)
    users, items = (table.double().numpy() for table in start.embeddings())

    def solved(pairs, others):
        shared, size = 0.1 * others.T @ others, 0.1 * (len(others) - 1)
        grams = (others.T * row @ others + shared + 0.05 * (row.sum() + size) * np.eye(4) for row in pairs)
        return np.stack([np.linalg.solve(gram, row @ others) for gram, row in zip(grams, pairs, strict=True)])

    for _ in range(40):
        items = solved(pairs.T, users := solved(pairs, items))
    np.testing.assert_allclose(scores(made("IALS", epochs=41, **options)[0]), users @ items.T, atol=tolerance)


def test_softmax_mf_scores_cosines_and_shares_its_negatives():
    model = made("SoftmaxMF", temperature=0.3, n_negatives=7)[0]
    cosines = normalize(model.user_embedding.weight) @ normalize(model.item_embedding.weight).T
    np.testing.assert_allclose(scores(model), cosines.detach(), atol=1e-6)
    batch, state = batch_for(model), torch.get_rng_state()
    drawn = torch.randint(1, model.n_items, (7,)).expand(30, 7)
    logits = cosines[batch["user_id"]].gather(1, torch.column_stack([batch["item_id"], drawn])) / 0.3
    torch.set_rng_state(state)
    torch.testing.assert_close(model.calculate_loss(batch), -logits.log_softmax(dim=1)[:, 0].mean())


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("layer", [1, 2])
def test_xsimgcl_has_the_papers_loss_and_gradients(backend, layer, monkeypatch):
    monkeypatch.setattr(torch, "rand_like", torch.ones_like)
    options = {"n_layers": 2, "contrast_layer": layer, "reg_weight": 0.5, "embedding_size": 4}
    model, _, pairs = made("XSimGCL", backend=backend, **options)
    n, m = pairs.shape
    graph = torch.tensor(np.block([[np.zeros((n, n)), pairs], [pairs.T, np.zeros((m, m))]])).float()
    graph /= graph.sum(dim=0).clamp(min=1).sqrt().outer(graph.sum(dim=0).clamp(min=1).sqrt())
    layers = [torch.cat([model.user_embedding.weight, model.item_embedding.weight])]
    clean = (graph @ layers[0] + graph @ graph @ layers[0]).detach() / 2
    np.testing.assert_allclose(scores(model), clean[:n] @ clean[n:].T, atol=1e-6)
    for _ in range(2):
        layers.append((own := graph @ layers[-1]) + 0.1 * own.sign() / 2)
    batch, output = batch_for(model), (layers[1] + layers[2]) / 2
    nodes = batch["user_id"], batch["item_id"] + n, batch["neg_item_id"] + n
    user, liked, other = (output[own] for own in nodes)
    expected = -(user * (liked - other)).sum(dim=1).sigmoid().log().mean()
    expected += 0.5 * (user.square().sum() + liked.square().sum()) / 60
    for own in map(torch.unique, nodes[:2]):
        views = normalize(output[own]) @ normalize(layers[layer][own]).T / 0.2
        expected += 0.05 * -views.log_softmax(dim=1).diagonal().mean()
    loss, tables = sum(model.calculate_loss(batch)), list(model.parameters())
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, tables), torch.autograd.grad(expected, tables))


@pytest.mark.usefixtures("either_product")
@FEW
@given(SHAPES, st.integers(0, 99))
def test_ease_and_item_knn_give_recboles_scores(shape, seed):
    model, train, _ = made("EASE", shape, seed, reg_weight=3.0)
    np.testing.assert_allclose(scores(model), scores(stock_twin("EASE", train, reg_weight=3.0)), atol=1e-5)
    for options in [{"k": 4}, {"k": 99, "shrink": 2.0}]:
        model, train, _ = made("ItemKNN", shape, seed, **options)
        np.testing.assert_array_equal(scores(model), scores(stock_twin("ItemKNN", train, **options)))


@pytest.mark.parametrize("n_layers", [0, 1, 3])
def test_lightgcn_has_recboles_loss_and_gradients(n_layers):
    model, train, _ = made("LightGCN", n_layers=n_layers, reg_weight=0.1)
    stock, batch = stock_twin("LightGCN", train, n_layers=n_layers, reg_weight=0.1), batch_for(model)
    stock.load_state_dict(model.state_dict())
    losses = [own.calculate_loss(batch) for own in (model, stock)]
    gradients = [torch.autograd.grad(losses[n], [*own.parameters()]) for n, own in enumerate((model, stock))]
    torch.testing.assert_close([losses[0], *gradients[0]], [losses[1], *gradients[1]])


@pytest.mark.parametrize("name", [*BASELINES, "EASE", "ItemKNN"])
def test_a_pair_scores_as_in_its_row_whatever_its_batch(name):
    model = made(name)[0]
    batch = batch_for(model)
    with torch.no_grad():
        by_pair = model.predict(batch)
    np.testing.assert_allclose(by_pair, scores(model)[batch["user_id"], batch["item_id"]], atol=1e-5)


def test_embeddings_that_are_kept_follow_the_weights():
    model = made("XSimGCL")[0]
    with torch.no_grad():
        before, other = scores(model), copy.deepcopy(model.state_dict())
        model.load_state_dict({name: 2 * table for name, table in other.items()})
        np.testing.assert_allclose(scores(model), 4 * before, atol=1e-6)


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("mode", ["full", "uni20"])
def test_stock_recbole_trains_saves_and_loads_it(tastes, name, mode):
    options = {**tastes, "epochs": 2, "eval_args": {"mode": mode}, **SMALL.get(name, {})}
    printed = run_recbole(model=name, config_dict=options)["test_result"]
    config, model, *_, test = load_data_and_model(next(Path("saved").glob("*.pth")))
    assert type(model) is get_model(name)
    if mode == "full":
        trainer = recbole_sancf.bridge.own.trainer_of(type(model))(config, model)
        assert trainer.evaluate(test, load_best_model=False) == printed


@pytest.mark.parametrize("name", BASELINES)
def test_it_learns_planted_tastes(train, name):
    run = train(name, epochs=20, **SMALL.get(name, {}))
    assert run.test_result["hit@10"] > 0.8
    assert run.result["parameters"] > 1 or name == "RP3beta"


@pytest.mark.parametrize(
    ("seconds", "size", "is_stored"), [(0, 10**9, True), (99, 10**9, False), (0, 9, False)]
)
def test_a_fit_is_stored_unless_it_is_quick_or_large(train, monkeypatch, seconds, size, is_stored):
    monkeypatch.setattr("recbole_sancf.training.checkpoint._SECONDS_WORTH_SAVING", seconds)
    monkeypatch.setattr("recbole_sancf.training.checkpoint._MOST_SOLUTION_BYTES", size)
    run = train("GFCF", rank=8)
    assert bool(read_tensors(run.path / "checkpoint.pth")["solution"]) == is_stored
    if is_stored:
        monkeypatch.delattr(GFCF, "solve")
    assert run.evaluate()["test_result"] == run.test_result


@pytest.mark.parametrize(("name", "protocol"), [("EASE", "paper"), ("EASE", "recbole"), ("ADMMSLIM", "full")])
def test_a_matrix_that_cannot_fit_is_refused_with_its_size(train, monkeypatch, name, protocol):
    monkeypatch.setattr("recbole_sancf.memory._free_bytes", lambda: 1000)
    with pytest.raises(RunError, match=rf"^{name} on .*160 items needs about [\d.]+ GB of memory"):
        train(name, protocol=protocol)
