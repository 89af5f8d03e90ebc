"""Training once more, with the validation rows or on all rows."""

import pytest
import torch

import recbole_sancf
from recbole_sancf import RunError
from recbole_sancf.folder import RunFolder, read_tensors
from recbole_sancf.training.trainer import ResumableTrainer
from tests.data.test_forms import ROWS

LEARNS = {"model": "BPR", "epochs": 6, "eval_step": 1, "stopping_step": 1, "embedding_size": 4}


def weights(run):
    return read_tensors(RunFolder(run.path).checkpoint_file)["state_dict"]


def counts(run):
    """Of the rows that Pop has seen, by item."""
    with run._opened() as (_, data):
        seen = run.model.item_cnt[1:, 0].tolist()
        return dict(zip(data.splits.ids()["items"][1:], seen, strict=True))


def test_validation_chooses_the_epochs_and_the_test_stays(train):
    plain, refitted = train(**LEARNS), train(**LEARNS, refit="valid")
    assert plain.result["best_epoch"] < len(plain.result["history"])
    for key in ("best_epoch", "best_valid_result", "fingerprint"):
        assert refitted.result[key] == plain.result[key]
    assert len(refitted.result["history"]) == plain.result["best_epoch"]
    assert refitted.result["train_fingerprint"] != plain.result["train_fingerprint"]
    assert refitted.evaluate()["test_result"] == refitted.test_result
    with pytest.raises(RunError, match=r"refit \(None against valid\)"):
        recbole_sancf.compare(plain.path, refitted.path)


def test_a_refit_never_sees_a_test_row():
    seen = counts(recbole_sancf.train("Pop", ROWS, refit="valid"))
    wanted = ROWS[ROWS["timestamp"] < 104]["item_id"].value_counts().to_dict()
    assert {item: count for item, count in seen.items() if count} == wanted


@pytest.mark.parametrize("eval_args", [{}, {"split": {"RS": [2, 1, 1]}, "group_by": "none"}], ids=str)
def test_all_rows_are_trained_on_and_nothing_is_tested(eval_args):
    rows = ROWS.assign(timestamp=ROWS.index)  # so that a global split has cold users
    run = recbole_sancf.train("Pop", rows, refit="all", eval_args=eval_args)
    assert counts(run) == rows["item_id"].value_counts().to_dict()
    assert run.test_result == {}
    lists = recbole_sancf.load(run.path).recommend(k=2)
    assert set(lists["user_id"]) == set(rows["user_id"])
    assert lists.merge(rows).empty
    with pytest.raises(RunError, match="none are left to test on"):
        run.evaluate()
    with pytest.raises(RunError, match="has no test"):
        recbole_sancf.compare(run.path)


@pytest.mark.parametrize("broken_save", range(1, 6))
def test_it_resumes_in_either_stage(train, monkeypatch, broken_save):
    options = LEARNS | {"refit": "valid", "epochs": 3, "learning_rate": 0.05}
    whole, saves, save = train(**options), [], ResumableTrainer.save_progress

    def save_and_break(trainer):
        save(trainer)
        saves.append(1)
        if len(saves) == broken_save:
            raise KeyboardInterrupt

    monkeypatch.setattr(ResumableTrainer, "save_progress", save_and_break)
    with pytest.raises(KeyboardInterrupt):
        train(**options, output_dir="broken")
    resumed = recbole_sancf.train(resume="broken")
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)


def test_a_study_tunes_without_it_and_tests_with_it(compare):
    study = compare(models="BPR", refit="valid", trials=1)
    assert not study.failures
    assert not list(study.path.glob("searches/**/before-refit"))
    assert len(list(study.path.glob("runs/**/before-refit"))) == 1
