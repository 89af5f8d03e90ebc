"""Each backend computes what the reference does, and the reference takes over where one cannot run."""

import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from recbole.data.interaction import Interaction

from recbole_sancf import RunError
from recbole_sancf.ops import CUDA, FUSED, REFERENCE
from tests.helpers import SCRIPT
from tests.model_helpers import build, pairs


def outputs_and_gradients(model, batch):
    torch.manual_seed(1)  # the same dropout
    scores = model.predict(batch)
    scores.backward(torch.linspace(-1, 1, len(scores)))
    everyone = model.eval().full_sort_predict(Interaction({"user_id": torch.arange(5)}))
    return [scores, everyone, *(parameter.grad for parameter in model.parameters())]


@pytest.fixture(params=["BLAS", *["oneDNN"] * torch.backends.mkldnn.is_available()])
def either_library(request, monkeypatch):
    types = [torch.float32] if request.param == "oneDNN" else []
    monkeypatch.setattr("recbole_sancf.ops.dense._onednn_types", lambda: types)


@pytest.mark.usefixtures("either_library")
@pytest.mark.parametrize("name", ["SANCF", "MLP", "TowerMLP", "NCF", "ONCF"])
@settings(max_examples=8)
@given(
    n_layers=st.sampled_from([2, 3, 20]),
    embedding_size=st.sampled_from([1, 5, 32]),
    dropout_prob=st.sampled_from([0.0, 0.3]),
    n=st.integers(1, 70),
)
def test_values_and_every_gradient_equal_the_references_in_float32(name, n, **options):
    models, batch = (
        [build(name, {"backend": backend}, **options) for backend in ("auto", "reference")],
        pairs(n),
    )
    assert [model.backend for model in models] == [FUSED, REFERENCE]
    for fused, plain in zip(*(outputs_and_gradients(model, batch) for model in models), strict=True):
        torch.testing.assert_close(fused, plain, rtol=0, atol=1e-5 * (1 + plain.abs().max().item()))


@pytest.mark.parametrize("fast", [FUSED, CUDA], ids=lambda backend: backend.name)
def test_the_sparse_product_equals_the_references(fast):
    generator = torch.Generator().manual_seed(0)
    edges = torch.rand(30, 30, generator=generator) * (torch.rand(30, 30, generator=generator) < 0.1)
    x, upstream = torch.randn(2, 30, 4, generator=generator)
    outcomes = []
    for backend in (fast, REFERENCE):
        y = backend.product_with((edges + edges.T).to_sparse())(own := x.clone().requires_grad_())
        outcomes.append([y, *torch.autograd.grad(y, own, upstream)])
    torch.testing.assert_close(*outcomes)


@pytest.mark.parametrize("model", ["SANCF", "LightGCN"])
def test_a_run_records_its_backend_and_learns_alike(train, model):
    fused, plain = (train(model, epochs=3, backend=backend).result for backend in ("auto", "reference"))
    assert (fused["backend"], plain["backend"]) == ("fused", "reference")
    assert plain["history"][-1]["loss"] == pytest.approx(fused["history"][-1]["loss"], rel=1e-4)


def test_cuda_without_a_gpu_is_refused_before_any_work(train, tmp_path):
    with pytest.raises(RunError, match="backend=cuda needs a GPU, and torch finds none"):
        train("Pop", backend="cuda")
    assert not list(tmp_path.iterdir())


def test_the_reference_compiles_to_one_graph():
    model, batch = build("SANCF", {"backend": "reference"}, n_layers=4, embedding_size=4), pairs(9)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    torch.testing.assert_close(compiled(batch["user_id"], batch["item_id"]), model.predict(batch))


@pytest.mark.slow
def test_a_torch_without_the_private_ops_imports_and_falls_back(tastes):
    script = (
        "import torch, torch._dynamo\n"
        "torch.ops.mkldnn = torch.ops.aten.threshold_backward.grad_input = object()\n"
        "import recbole_sancf\n"
        f"print(recbole_sancf.train(n_layers=3, epochs=1, state='error', **{tastes}).result['backend'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(SCRIPT.parent)!r})\n{script}"],
        capture_output=True,
        text=True,
    )
    assert done.stdout == "reference\n", done.stderr
