import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import recbole_sancf
from experiments import withdrawn_result
from recbole_sancf import GMF, RunError, audit
from recbole_sancf.evaluation.evaluator import Evaluator
from run_recbole_sancf import main
from tests.helpers import flags, trainer_for


def audited(tastes, predict=None, full_sort_predict=None):
    """Of a GMF whose scores, of a spread of about 1, pass through these functions."""
    trainer = trainer_for({"model": "GMF", **tastes})
    model = trainer.model
    with torch.no_grad():
        model.output.weight *= 60
    for name, change in {"predict": predict, "full_sort_predict": full_sort_predict}.items():
        if change:
            own = getattr(model, name)
            setattr(model, name, lambda batch, own=own, change=change: change(own(batch)))
    return audit(model, trainer.splits.train)


def failed(found):
    return {(check.function, check.name) for check in found.checks if check.result != "ok"}


def noisy(scores):
    return scores + 0.3 * torch.randn_like(scores)


@pytest.mark.parametrize(
    ("leak", "checks"),
    [
        (lambda s: s + 0.01 * np.log(len(s)), {"size"}),
        (lambda s: s + 0.1 * (len(s) > 4000), {"size"}),
        (lambda s: s + 0.1 * (torch.arange(len(s)) == 0), {"size", "order"}),
        (lambda s: s - s.mean(), {"size", "neighbours"}),
        (lambda s: s + 0.01 * s.roll(1), {"size", "order", "neighbours"}),
    ],
)
def test_each_kind_of_leak_is_named(tastes, leak, checks):
    found = audited(tastes, leak)
    assert found.leaks
    assert not found.is_random
    assert {name for function, name in failed(found) if function == "predict"} >= checks
    assert ("predict", "order") not in failed(found) or "order" in checks


def test_a_leak_between_the_users_of_a_full_ranking(tastes):
    found = audited(tastes, full_sort_predict=lambda s: s.view(-1, 161) - s.view(-1, 161).mean(dim=0))
    assert ("full_sort_predict", "neighbours") in failed(found)


def test_disagreement_fails_but_is_no_leak(tastes):
    found = audited(tastes, full_sort_predict=torch.neg)
    assert (found.passed, found.leaks, found.notes) == (False, False, [])
    assert audited(tastes, predict=torch.sigmoid).notes == ["the two functions do rank alike"]


@pytest.mark.parametrize("noise", [noisy, lambda s: s + torch.from_numpy(np.random.standard_t(3, len(s)))])
def test_noise_is_told_apart_from_a_leak(tastes, noise):
    found = audited(tastes, noise, noise)
    assert (found.passed, found.is_random) == (True, True)
    assert audited(tastes, lambda s: noise(s + s.roll(1))).leaks


@pytest.mark.parametrize("share", [0.001, 0.01, 0.1])
def test_rare_noise_raises_no_alarm(tastes, share):
    def exploring(scores):
        return torch.where(torch.rand_like(scores) < share, 9 * torch.rand_like(scores), scores)

    assert audited(tastes, exploring, exploring).passed


@pytest.mark.parametrize(
    "disguise",
    [
        lambda s, own: s.masked_fill(own > 1, -1e9),
        lambda s, own: s.masked_fill(own > 1, -torch.inf),
        lambda s, own: 1e-9 * s,
        lambda s, own: torch.sigmoid(s - 20),
        lambda s, own: torch.nn.functional.dropout(s, 0.5),
    ],
)
def test_no_mask_scale_or_dropout_hides_a_leak(tastes, disguise):
    assert audited(tastes, lambda s: disguise(s + s.roll(1), s)).leaks
    assert not audited(tastes, lambda s: disguise(s, s)).leaks


def test_what_is_carried_over_from_the_batch_before_is_a_leak(tastes):
    last = [0]

    def remembering(scores):
        before, last[0] = last[0], scores.mean()
        return scores + before

    assert audited(tastes, remembering).leaks
    trainer = trainer_for({"model": "GMF", **tastes})
    trainer.model.predict = lambda batch: remembering(batch["item_id"].float())
    with pytest.raises(RunError, match="the model leaks"):
        trainer.test()


@pytest.mark.parametrize("fault", [lambda s: s.squeeze()[:], lambda s: s * torch.nan])
def test_a_model_that_cannot_be_checked_does_not_pass(tastes, fault):
    found = audited(tastes, fault)
    assert (found.passed, found.leaks) == (False, False)
    assert "predict fails in the check" in str(found)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e6])
def test_rounding_raises_no_alarm(tastes, scale):
    def rounded(scores):
        return scale * (scores + 100) * (1 + 2e-7 * (torch.arange(len(scores)) % 5))

    assert audited(tastes, rounded, rounded).passed


@pytest.mark.parametrize("protocol", ["paper", "full"])
def test_the_withdrawn_model_never_reports_a_score(train, protocol):
    with pytest.raises(RunError, match="the model leaks"):
        train(
            withdrawn_result.LeakingSANCF, n_layers=4, embedding_size=8, protocol=protocol, output_dir="run"
        )
    assert not Path("run/result.json").exists()
    run = recbole_sancf.load("run", model=withdrawn_result.LeakingSANCF)
    assert {name for _, name in failed(run.audit())} >= {"size", "order", "neighbours"}
    with pytest.raises(RunError, match="the model leaks"):
        run.evaluate()


def test_the_command_audits_a_users_own_class(tastes, train, capsys, monkeypatch):
    monkeypatch.syspath_prepend(".")  # so that the command's own entry is undone too
    own = f"--model={shutil.copy(withdrawn_result.__file__, 'my_models.py')}:LeakingSANCF"
    assert main([own, *flags(tastes), "--epochs=1", "--n_layers=3", "--output_dir=run"]) == 1
    assert main(["audit", "run", own]) == 1
    assert "LEAKS" in capsys.readouterr().out
    assert main(["audit", "run"]) == 1
    assert "--model=FILE.py:LeakingSANCF" in capsys.readouterr().err
    assert main(["audit", "run", "--model=my_models.py:Absent"]) == 1
    assert main(["audit", str(train().path)]) == 0
    assert "no leak" in capsys.readouterr().out


def test_a_users_class_is_never_taken_for_its_namesake(train):
    own = type("GMF", (GMF,), {"__module__": "mine"})
    run = train(own)
    for reopen in (recbole_sancf.load, lambda path: recbole_sancf.train(config_files=path / "config.yaml")):
        with pytest.raises(RunError, match="a class of your own"):
            reopen(run.path)
    with pytest.raises(RunError, match="cannot change"):
        recbole_sancf.load(run.path, model="GMF")
    assert recbole_sancf.load(run.path, model=own).audit().passed


@pytest.mark.usefixtures("quick_studies")
def test_a_leaking_model_wins_no_search(tastes):
    with pytest.raises(RunError, match="the model leaks"):
        recbole_sancf.tune(withdrawn_result.LeakingSANCF, **tastes, n_layers=3, epochs=1, trials=1)


def test_the_experiment_measures_a_sound_model_as_our_evaluator_does(train, tastes):
    run = train(GMF, epochs=3, metrics="Hit,NDCG,PaperNDCG")
    trainer = trainer_for({"model": "GMF", **tastes})
    trainer.model.load_state_dict(torch.load(run.path / "checkpoint.pth")["state_dict"])
    lists = withdrawn_result.candidate_lists(
        Evaluator(trainer.options, trainer.splits, "test"), np.random.default_rng(0)
    )
    for shuffle in (False, True):
        measured = withdrawn_result.measure(trainer.model, lists, shuffle)
        assert measured == pytest.approx(list(run.test_result.values()), abs=1e-4)
