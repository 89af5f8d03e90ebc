from tests.helpers import Constant, write_dataset


def test_each_fault_of_stock_recbole_is_counted(train, tmp_path):
    start = 1_600_000_000  # float32 has steps of 128 there
    rows = [(f"u{user}", f"i{user + n}", start + 1024 * n) for user in range(20) for n in range(5)]
    rows += [("u0", "i0", start + 9000), ("u1", "i1", start + 9000)]  # tested again
    rows += [("u2", "i19", start + 1), ("u3", "i19", start + 2), ("u4", "i19", start + 3)]
    rows += [("NA", "i1", start)]
    options = {"protocol": "recbole", "load_col": {"inter": ["user_id", "item_id", "timestamp"]}}
    options |= {"eval_args": {"split": {"LS": "valid_and_test"}, "order": "TO"}}
    run = train(Constant, value=1, **write_dataset(tmp_path, "d", rows), **options)
    assert run.result["faults"] == {
        "test_pairs_in_training": 2,
        "dropped_rows": 1,
        "merged_times": 3,
        "tied_users": 20,
    }
    assert "2 test pairs are also in training" in (run.path / "train.log").read_text()


def test_a_run_that_none_touches_says_nothing(train):
    run = train("BPR", protocol="recbole")
    assert not any(run.result["faults"].values())
    assert "faults " not in (run.path / "train.log").read_text()
    assert "faults" not in train("BPR").result
