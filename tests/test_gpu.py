"""These skip without a card. With one: python -m pytest -m gpu"""

import json
import random
import shutil
from pathlib import Path

import pytest
import torch
from recbole.data.interaction import Interaction
from recbole.quick_start import run_recbole

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.models.gmf import GMF
from recbole_sancf.models.recbole_fixes import REPLAYABLE
from recbole_sancf.training.step import StepTrainer
from tests.helpers import FILES, FOR_SMALL_DATA, interrupt
from tests.model_helpers import BASELINES, LOSSES, NAMES, build, every_model, pairs

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
LEARNS = {"epochs": 25, "learning_rate": 0.01, "embedding_size": 16, "backend": "cuda"}
STEPS = {"epochs": 3, "eval_step": 1, "train_batch_size": 140}  # 23 batches, of which the last is short


def losses(run):
    return [epoch["loss"] for epoch in run.result["history"]]


def is_replayed(run):
    return "replayed as a CUDA graph" in (run.path / "train.log").read_text()


@every_model
@pytest.mark.parametrize(("n_layers", "embedding_size"), [(2, 5), (6, 16), (20, 64)])
def test_values_and_every_gradient_equal_the_cpus_reference(name, own, n_layers, embedding_size):
    sizes, outcomes = {"n_layers": n_layers, "embedding_size": embedding_size}, []
    for device, machine in [
        ("cuda", {"use_gpu": True, "backend": "cuda"}),
        ("cpu", {"backend": "reference"}),
    ]:
        model, batch = build(name, own | machine, **sizes).to(device), pairs(20)
        batch["neg_item_id"] = torch.randint(40, (20,))
        model.calculate_loss(batch.to(device)).backward()
        everyone = Interaction({"user_id": torch.arange(30)}).to(device)
        gradients = [parameter.grad for parameter in model.parameters()]
        outcomes.append([model.predict(batch.to(device)), model.full_sort_predict(everyone), *gradients])
    for ours, plain in zip(*outcomes, strict=True):
        torch.testing.assert_close(ours.cpu(), plain, rtol=0, atol=2e-5 * (1 + plain.abs().max().item()))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *(
            (name, {})
            for name in [
                *NAMES,
                "BPR",
                "LightGCN",
                "SoftmaxMF",
                *sorted(kind.__name__ for kind in REPLAYABLE),
            ]
        ),
        *(("GMF", {"loss_type": loss}) for loss in LOSSES),
        ("BPR", {"preset": "tuned"}),
        ("SANCF", {"preset": "tuned"}),
        ("SANCF", {"dropout_prob": 0.3}),
        ("SANCF", {"clip_grad_norm": {"max_norm": 0.01}}),
        ("SANCF", {"enable_amp": True, "enable_scaler": True, "clip_grad_norm": {"max_norm": 0.01}}),
        ("SANCF", {"learner": "sgd", "learning_rate": 0.1}),
        ("SANCF", {"learner": "adamw"}),
        ("NCF", {"enable_amp": True}),
        ("LightGCN", {"enable_amp": True}),
        ("CML", {"train_neg_sample_args": {"dynamic": True, "candidate_num": 2}}),
    ],
    ids=str,
)
def test_replayed_steps_give_the_loss_curve_of_plain_ones(train, monkeypatch, model, options):
    by_user = {"train_batch_size": 14} if model in ("CDAE", "ENMF", "MultiDAE") else {}
    options = STEPS | by_user | FOR_SMALL_DATA.get(model, {}) | options | {"backend": "cuda"}
    replayed = train(model, **options)
    monkeypatch.setattr("recbole_sancf.training.step._FEWEST_REPLAYS", float("inf"))
    plain = train(model, **options)
    assert (is_replayed(replayed), is_replayed(plain)) == (True, False)
    assert losses(replayed) == pytest.approx(losses(plain), rel=1e-4)
    for ours, theirs in zip(replayed.result["history"], plain.result["history"], strict=True):
        assert ours["valid_result"] == pytest.approx(theirs["valid_result"], abs=0.007)  # one user


class Undeclared(GMF):
    pass


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (Undeclared, {}),
        ("MultiVAE", {"train_batch_size": 14}),
        ("SANCF", {"protocol": "recbole"}),
        ("SANCF", {"backend": "reference"}),
        ("SANCF", {"learner": "adagrad"}),
    ],
    ids=str,
)
def test_all_else_takes_the_plain_step(train, monkeypatch, model, options):
    monkeypatch.delattr(StepTrainer, "_replayer")
    assert not is_replayed(train(model, **STEPS | options))


class DrawsOnTheHost(GMF):
    replayable = True

    def calculate_loss(self, interaction):
        return super().calculate_loss(interaction) + random.random()


class WaitsForTheCard(GMF):
    replayable = True

    def calculate_loss(self, interaction):
        loss = super().calculate_loss(interaction) * torch.rand((), device=self.device)
        return loss if loss.item() else 2 * loss


@pytest.mark.parametrize("model", [DrawsOnTheHost, WaitsForTheCard])
def test_a_model_that_is_wrongly_declared_falls_back_with_one_line(train, model):
    run = train(model, **STEPS)
    assert (run.path / "train.log").read_text().count("running without a CUDA graph") == 1
    assert losses(run) == pytest.approx(losses(train(model, **STEPS, backend="reference")), rel=0.2)
    with pytest.raises(RunError, match="backend=cuda cannot use a CUDA graph"):
        train(model, **STEPS, backend="cuda")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"protocol": "full", "metrics": ["Hit", "NDCG", "GAUC"], "train_batch_size": 256},
        {"preset": "tuned"},
        {"enable_amp": True, "enable_scaler": True},
        {"learner": "sparse_adam", "enable_scaler": True},
        {"train_neg_sample_args": {"dynamic": True, "candidate_num": 2}},
        {"train_neg_sample_args": {"distribution": "popularity"}},
    ],
    ids=str,
)
def test_a_whole_run_learns_and_loads_on_the_cpu(train, options):
    run = train(**LEARNS, **options)
    assert (run.result["device"], run.result["backend"]) == ("cuda:0", "cuda")
    assert run.test_result["hit@10"] > 0.5
    on_cpu = recbole_sancf.load(run.path, use_gpu=False)
    assert on_cpu.evaluate()["test_result"] == pytest.approx(run.test_result, abs=0.02)
    assert on_cpu.recommend()["score"].to_numpy() == pytest.approx(
        run.recommend()["score"].to_numpy(), abs=1e-3
    )
    assert run.audit().passed


@pytest.mark.parametrize("name", [*BASELINES, "EASE", "ItemKNN"])
def test_a_baseline_learns_and_loads_on_the_cpu(train, name):
    small = {"GFCF": {"rank": 8}, "IALS": {"embedding_size": 8}}.get(name, {})
    run = train(name, epochs=20, backend="cuda", **small)
    assert run.test_result["hit@10"] > 0.8
    on_cpu = recbole_sancf.load(run.path, use_gpu=False).evaluate()["test_result"]
    assert on_cpu == pytest.approx(run.test_result, abs=0.02)


def test_stock_recbole_runs_the_kernels(tastes):
    options = {"data_path": tastes["data_path"], "n_layers": 3, "show_progress": False, **LEARNS}
    assert run_recbole("SANCF", "tastes", config_dict=options, saved=False)["test_result"]["hit@10"] > 0.5


@pytest.mark.parametrize("options", [{"dropout_prob": 0.1}, {"preset": "tuned"}], ids=str)
def test_a_resumed_run_ends_as_the_whole_one(train, options):
    options = STEPS | {"epochs": 5} | options
    whole = train(**options)
    interrupt(train, **options)
    resumed = recbole_sancf.train(resume="broken")
    assert is_replayed(resumed)
    assert losses(resumed) == losses(whole)


def test_a_run_moves_between_the_card_and_the_cpu(train):
    interrupt(train, **STEPS | {"epochs": 5}, use_gpu=False)
    shutil.move("broken", "from-cpu")
    interrupt(train, **STEPS | {"epochs": 5})
    for folder, use_gpu in [("from-cpu", True), ("broken", False)]:
        run = recbole_sancf.train(resume=folder, use_gpu=use_gpu)
        assert (run.result["device"] != "cpu") == use_gpu
        assert losses(run) == sorted(losses(run), reverse=True)


@pytest.mark.parametrize("name", ["finished", "tuned", "recbole", "global", "interrupted"])
def test_a_folder_of_the_first_release_scores_and_resumes(name):
    shutil.copytree(FILES / "format-1", ".", dirs_exist_ok=True)
    if name == "interrupted":
        run = recbole_sancf.train(resume=name, gpu_id=0, backend="cuda")
        assert run.result["device"] == "cuda:0"
        assert run.evaluate()["test_result"] == run.test_result
    else:
        again = recbole_sancf.load(name, gpu_id=0, backend="cuda").evaluate()["test_result"]
        assert again == json.loads(Path(name, "result.json").read_text())["test_result"]


class Greedy(GMF):
    def calculate_loss(self, interaction):
        return torch.empty(2**40, device=self.device).sum()


def test_a_full_card_gives_one_clear_line(train):
    with pytest.raises(RunError, match=r"^the GPU is out of memory: lower train_batch_size"):
        train(Greedy)
