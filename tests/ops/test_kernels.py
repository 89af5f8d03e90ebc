"""The Triton kernels against the reference: on a card if there is one, and else in Triton's interpreter."""

import pytest
import torch

from recbole_sancf import RunError, ops
from recbole_sancf.ops.sancf import reference

cuda = pytest.importorskip("recbole_sancf.ops.sancf.cuda")
pytestmark = [pytest.mark.gpu]
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# Pairs, inputs, width and depth.
SHAPES = [(1, 2, 2, 1), (5, 30, 20, 2), (19, 32, 32, 19), (3, 210, 140, 2), (3, 16, 16, 33)]
if DEVICE.type == "cuda":
    SHAPES += [(37, 128, 128, 19), (37, 192, 128, 49), (20, 400, 400, 5), (8300, 20, 20, 2)]


def example(n, inputs, width, depth):
    generator = torch.Generator().manual_seed(0)
    shapes = [(1, 2 * width), (1,)]
    shapes += [shape for k in range(depth) for shape in [(width, width if k else inputs), (width,)]]
    tensors = [torch.randn(s, generator=generator) * (s[1] ** -0.5 if s[1:] else 0.1) for s in shapes]
    return [tensor.to(DEVICE) for tensor in (0.3 * torch.randn(n, inputs, generator=generator), *tensors)]


def outcomes(backend, tensors, dtype=torch.float32, dropout=0.0):
    x, weight, bias, *hidden = leaves = [tensor.detach().to(dtype).requires_grad_() for tensor in tensors]
    scores = backend.score(x, list(zip(hidden[::2], hidden[1::2], strict=True)), dropout, weight, bias)
    return [scores, *torch.autograd.grad(scores, leaves, torch.linspace(1, 2, len(x)).to(scores))]


def largest_error(ours, exact):
    return max(((a - b).norm() / (b.norm() + 1e-30)).item() for a, b in zip(ours, exact, strict=True))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_scores_and_every_gradient_have_the_accuracy_of_float32(shape):
    tensors = example(*shape)
    ours = outcomes(cuda, tensors)
    assert "AttentiveScore" in ours[0].grad_fn.name()
    assert largest_error(ours, outcomes(reference, tensors, torch.float64)) < 1e-5


def test_dropout_equals_the_references_with_the_same_masks(monkeypatch):
    tensors, kept = example(9, 8, 8, 3), torch.nn.functional.dropout(torch.ones(9, 3, 8, device=DEVICE), 0.4)
    masks = iter([kept, *kept.unbind(dim=1)])
    monkeypatch.setattr(torch.nn.functional, "dropout", lambda x, p: x * next(masks))
    ours, exact = (outcomes(backend, tensors, dropout=0.4) for backend in (cuda, reference))
    assert largest_error(ours, exact) < 1e-5


@pytest.mark.parametrize("depth", [1, 3])
def test_a_nan_reaches_the_score_of_its_own_pair_alone(depth):
    tensors = example(4, 8, 8, depth)
    tensors[0][2, 5] = torch.nan
    assert outcomes(cuda, tensors)[0].isnan().tolist() == [False, False, True, False]
    tensors[-1][0] = torch.nan
    assert outcomes(cuda, tensors)[0].isnan().all()


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((2, 4, 4, 65), torch.float32), ((2, 4, 514, 2), torch.float32), ((2, 4, 4, 2), torch.float64)],
)
def test_what_the_kernels_do_not_cover_takes_the_reference(shape, dtype):
    assert largest_error(*(outcomes(backend, example(*shape), dtype) for backend in (cuda, reference))) == 0


@pytest.fixture
def choose(monkeypatch):
    monkeypatch.setattr(cuda, "MANY_PAIRS", 60)
    return lambda insists: ops._with_kernels.__wrapped__(DEVICE, (12, 8, 2), insists)


def test_sound_kernels_pass_their_check_and_draw_no_random_number(choose):
    before = torch.get_rng_state()
    assert choose(insists=True).score is cuda.score
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("fault", [lambda *inputs: 1.001 * reference.score(*inputs), lambda *inputs: 1 / 0])
def test_faulty_kernels_give_one_line_and_the_reference(choose, monkeypatch, caplog, fault):
    monkeypatch.setattr(cuda, "score", fault)
    assert choose(insists=False) is ops.REFERENCE
    [line] = caplog.messages
    assert line.startswith("running without the Triton kernels")
    with pytest.raises(RunError, match="backend=cuda cannot use the Triton kernels"):
        choose(insists=True)
