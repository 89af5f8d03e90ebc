import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

import recbole_sancf
from recbole_sancf import RunError
from tests.helpers import held_out, read_csv, split_rows, trainer_for

# User u has items u to u + 5, which the file lists latest first. Item u + 6 is for test.
USERS = range(20)
TRAIN = "".join(f"{user}\t{user + step}\t5\t{step}\n" for user in USERS for step in reversed(range(6)))
TEST = "".join(f"{user}\t{user + 6}\t5\t0\n" for user in USERS)
# The first three users have their test item among their four negatives.
NEGATIVES = {user: [user + 6 if user < 3 else 77, user + 7, user + 8, user + 9] for user in USERS}
NCF_NEGATIVES = "".join(
    f"({user},{user + 6})\t" + "\t".join(map(str, NEGATIVES[user])) + "\n" for user in USERS
)


def published(train=TRAIN, test=TEST, negatives=NCF_NEGATIVES):
    Path("Data").mkdir(exist_ok=True)
    for suffix, text in {"train.rating": train, "test.rating": test, "test.negative": negatives}.items():
        Path(f"Data/ml.{suffix}").write_bytes(text.encode())
    return {"dataset": "Data/ml.train.rating"}


def candidates(options):
    trainer = trainer_for({"model": "Pop", **options})
    drawn, dataset = trainer.loaders.test.candidates, trainer.splits.test
    users = dataset.id2token("user_id", drawn.users)
    return {
        int(user): sorted(map(int, dataset.id2token("item_id", np.flatnonzero(row))))
        for user, row in zip(users, drawn.sampled.toarray(), strict=True)
    }


EXPECTED = {user: sorted({user + 6, *NEGATIVES[user]}) for user in USERS}


@pytest.mark.parametrize(
    "negatives",
    [
        NCF_NEGATIVES,
        "\ufeff" + NCF_NEGATIVES.replace("\n", "\t\r\n\r\n"),
        NCF_NEGATIVES.replace(",", ", ").replace("\t", " ").rstrip(),
        "user,item\n" + "".join(f"{user},{item}\n" for user in USERS for item in NEGATIVES[user]),
    ],
    ids=["published", "from Windows", "spaces", "a table"],
)
def test_each_test_item_meets_the_given_negatives_and_counts_once(negatives):
    assert candidates(published(negatives=negatives)) == EXPECTED


def test_gzipped_files_belong_together_too():
    published()
    for path in list(Path("Data").iterdir()):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert candidates({"dataset": "Data/ml.train.rating.gz"}) == EXPECTED


def test_the_score_is_that_of_the_given_candidates(train, capsys):
    run = train("Pop", **published(), topk=[1, 4, 5])
    assert run.result["evaluation"] == "paper (given split, given negatives)"
    assert "3 test items are among their own negatives" in capsys.readouterr().out
    assert held_out(run) == {str(user): str(user + 6) for user in USERS}
    table = read_csv(run.path / "per_user.csv").set_index("user_id")
    assert table["hit@5"].all()
    assert table.loc[["0", "1", "2"], "hit@4"].all()
    assert table.loc["14", "hit@1"] == 1  # item 20 has four training rows, and its rivals fewer

    full = train("Pop", **published(), topk=[1, 4, 5], protocol="full")
    shutil.rmtree("Data")
    assert recbole_sancf.load(run.path).evaluate()["test_result"] == run.test_result
    assert run.evaluate(protocol="full")["test_result"] == full.test_result != run.test_result


def test_validation_comes_from_the_training_file():
    train, valid, test = split_rows(trainer_for({"model": "Pop", **published()}).splits)
    assert sorted(valid) == sorted((str(user), str(user + 5)) for user in USERS)
    assert (len(train), len(test)) == (100, 20)
    assert trainer_for({"model": "Pop", **published(), "eval_step": 0}).splits.counts()["train"] == 120


def test_test_data_never_chooses_the_epoch(train):
    def run(shift):
        test = "".join(f"{user}\t{(user + 6 + shift) % 25}\t5\t0\n" for user in USERS)
        options = {"epochs": 8, "eval_step": 1, "learning_rate": 0.05, "eval_args.mode": "uni12"}
        return train("GMF", **published(test=test), negatives_path=None, **options).result

    first, second = run(0), run(7)
    assert first["test_result"] != second["test_result"]
    assert (first["history"], first["best_epoch"]) == (second["history"], second["best_epoch"])


def test_any_files_can_be_the_split():
    files = {
        "a.csv": "user,item\nu,1\nu,2\nu,3\n",
        "b.jsonl": '{"user": "u", "item": 4}\n{"user": "u", "item": 2}',
        "c.tsv": "item\tuser\n5\tu\n1\tu\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    options = {"model": "Pop", "dataset": "a.csv", "test_path": "c.tsv"}
    rows = split_rows(trainer_for({**options, "valid_path": "b.jsonl"}).splits)
    assert rows == [[("u", "1"), ("u", "2"), ("u", "3")], [("u", "4")], [("u", "5")]]
    with pytest.raises(RunError, match=r"a\.csv has no column 'timestamp'.*order=RO"):
        trainer_for(options)
    assert list(map(len, trainer_for({**options, "eval_args.order": "RO"}).splits)) == [2, 1, 1]


def test_changed_negatives_change_the_fingerprint(train):
    run = train("Pop", **published())
    other = train("Pop", **published(negatives=NCF_NEGATIVES.replace("\t8\t", "\t20\t")))
    assert run.result["fingerprint"] != other.result["fingerprint"]
    with pytest.raises(RunError, match="has changed"):
        recbole_sancf.train(resume=run.path)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (
            {"negatives": NCF_NEGATIVES.replace("(2,8)", "(2,9)")},
            {},
            r"line 3: \(2,9\) is not in the test file",
        ),
        ({"negatives": NCF_NEGATIVES.partition("(19,")[0]}, {}, "no negatives for user '19'"),
        ({"negatives": NCF_NEGATIVES[:-6]}, {}, "seems cut short"),
        ({"negatives": NCF_NEGATIVES + "end\n"}, {}, "line 21: does not start with"),
        (
            {"negatives": "user,item,neg1\n" + TEST.replace("\t5\t0", ",3").replace("\t", ",")},
            {},
            "no negatives",
        ),
        ({"negatives": NCF_NEGATIVES.replace("\t", "\tx")}, {}, "such as 'x6' are in no other file"),
        ({"negatives": NCF_NEGATIVES + "(0,6)\t9\n"}, {}, "line 21: user '0' again"),
        ({"negatives": ""}, {}, r"test\.negative is empty"),
        ({}, {"test_path": "absent.csv"}, r"no file .*absent\.csv"),
        ({}, {"test_path": None}, "need test_path"),
        ({}, {"protocol": "recbole"}, "needs --protocol=paper"),
    ],
)
def test_files_that_do_not_fit_are_refused(train, files, options, message):
    with pytest.raises(RunError, match=message):
        train("Pop", **published(**files), **options)
