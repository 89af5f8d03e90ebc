"""These skip without a card. With one: python -m pytest tests/test_gpu.py"""

from copy import deepcopy

import pytest
import torch
from recbole.data.interaction import Interaction

import recbole_sancf
from tests.helpers import interrupt
from tests.model_helpers import build, every_model, pairs

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
DEVICE = "cuda"
LEARNS = {"epochs": 25, "learning_rate": 0.01, "embedding_size": 16, "use_gpu": True}


@every_model
def test_values_and_gradients_equal_those_of_the_cpu(name, own):
    on_cpu, batch = build(name, own, embedding_size=16).double(), pairs(200)
    batch["neg_item_id"] = torch.randint(40, (200,))
    outcomes = []
    for model, device in ((deepcopy(on_cpu).to(DEVICE), DEVICE), (on_cpu, "cpu")):
        model.calculate_loss(batch.to(device)).backward()
        everyone = Interaction({"user_id": torch.arange(30)}).to(device)
        gradients = [parameter.grad for parameter in model.parameters()]
        outcomes.append([model.predict(batch.to(device)), model.full_sort_predict(everyone), *gradients])
    torch.testing.assert_close(*outcomes, check_device=False)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"protocol": "full"},
        {"preset": "tuned"},
        {"enable_amp": True, "enable_scaler": True},
        {"learner": "sparse_adam", "enable_scaler": True},
        {"train_neg_sample_args": {"dynamic": True, "candidate_num": 2}},
    ],
    ids=str,
)
def test_a_whole_run_learns_and_loads_on_the_cpu(train, options):
    run = train(**LEARNS, **options)
    assert run.result["device"].startswith(DEVICE)
    assert run.test_result["hit@10"] > 0.5
    on_cpu = recbole_sancf.load(run.path, use_gpu=False)
    assert on_cpu.evaluate()["test_result"] == pytest.approx(run.test_result, abs=0.02)
    assert on_cpu.recommend()["score"].to_numpy() == pytest.approx(
        run.recommend()["score"].to_numpy(), abs=1e-3
    )


def test_a_run_resumes(train):
    """A GPU adds up in any order, so the numbers are only close."""
    options = LEARNS | {"epochs": 5, "dropout_prob": 0.1}
    whole = train(**options)
    interrupt(train, **options)
    resumed = recbole_sancf.train(resume="broken")
    losses = ([epoch["loss"] for epoch in run.result["history"]] for run in (resumed, whole))
    assert next(losses) == pytest.approx(next(losses), rel=1e-2)
