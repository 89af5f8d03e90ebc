"""What the tests of several folders share."""

import io
import json
import sys
import time
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import torch
from recbole.model import general_recommender
from recbole.model.abstract_recommender import GeneralRecommender
from recbole.utils import InputType

import recbole_sancf  # noqa: F401  it registers our models among the general ones
from recbole_sancf.bridge.config import to_config
from recbole_sancf.protocols import protocol_of
from recbole_sancf.runs.configure import configure

SCRIPT = Path(__file__).parents[1] / "run_recbole_sancf.py"
COMMAND = [sys.executable, str(SCRIPT)]
HEADER = "user_id:token\titem_id:token\ttimestamp:float"
FILES = Path(__file__).parent / "data"
# The files in INPUTS hold the same 30 interactions, and these are the last of each user.
INPUTS = FILES / "inputs"
TEST_ITEMS = {"ana": "sku2", "NA": "sku4", "007": "sku6", "7": "sku8", "null": "None", "zoë": "sku0"}
COUNTS = {"users": 6, "items": 12, "train": 18, "valid": 6, "test": 6, "cold_users": 0}


def write_dataset(folder, name, rows, header=HEADER):
    """Write rows as an atomic file, and return the options that select it."""
    (folder / name).mkdir(parents=True, exist_ok=True)
    lines = [header, *("\t".join(map(str, row)) for row in rows)]
    (folder / name / f"{name}.inter").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {"data_path": str(folder), "dataset": name}


def read_csv(path):
    return pd.read_csv(path, dtype={"user_id": str, "item_id": str}, keep_default_na=False)


def held_out(run):
    return dict(read_csv(run.path / "per_user.csv")[["user_id", "item_id"]].to_numpy())


def split_rows(splits):
    """The pairs of each part, in the user's ids."""
    return [
        list(
            zip(
                *(part.id2token(field, part.inter_feat[field].numpy()) for field in ("user_id", "item_id")),
                strict=True,
            )
        )
        for part in splits
    ]


def config_for(*arguments):
    return to_config(configure(*arguments))


def load_data(flags, frame=None):
    return protocol_of(configure(flags)).load(None if frame is None else {"dataset": frame})


def trainer_for(flags):
    protocol = protocol_of(configure(flags))
    return protocol.trainer(protocol.load())


def stock_run(model, dataset="tastes", **options):
    """Trains under stock RecBole on `dataset/`. Returns the checkpoint, and the test result as printed."""
    from recbole.quick_start import run_recbole

    options = {"epochs": 1, "state": "ERROR", "show_progress": False} | options
    before = set(Path().rglob("*.pth"))
    result = run_recbole(model, dataset, config_dict=options)["test_result"]
    [file] = (new for new in set(Path().rglob("*.pth")) - before if new.name.startswith(f"{model}-"))
    # RecBole names it by the second, so the next run could overwrite it.
    return file.rename(file.with_stem(f"{model}-{len(before)}")), dict(result)


def flags(options):
    return [f"--{key}={value}" for key, value in options.items()]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def stamps(study):
    return {
        folder: (study.path / folder / "result.json").stat().st_mtime_ns for folder in study.results["folder"]
    }


def read(contents, name="orders.csv", **options):
    frame = contents if isinstance(contents, pd.DataFrame) else None
    if frame is None:
        Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return load_data({"dataset": name, **options}, frame).splits


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)  # undated, as the bytes can end up in a test's id
    return buffer.getvalue()


def numbers(path):
    result = json.loads(Path(path, "result.json").read_text())
    epochs = len(result.pop("seconds")["epochs"])
    del result["peak_bytes"]
    weights = {
        key: value.tolist() for key, value in torch.load(f"{path}/checkpoint.pth")["state_dict"].items()
    }
    return result, epochs, weights, Path(path, "per_user.csv").read_text()


@contextmanager
def failing_write(number, error=KeyboardInterrupt, of=""):
    """Fails as the nth file whose name starts so is being written. Yields the names of those before."""
    written, replace = [], Path.replace

    def counting(partial, path):
        if path.name.startswith(of):
            if len(written) + 1 == number:
                raise error
            written.append(path.name)
        return replace(partial, path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", counting)
        yield written


def interrupt(train, *arguments, at=3, **options):
    with failing_write(at, of="checkpoint"), pytest.raises(KeyboardInterrupt):
        train(*arguments, output_dir="broken", **options)


GENERAL_MODELS = [name for name, value in vars(general_recommender).items() if isinstance(value, type)]
GENERAL_MODELS.remove("Lists")  # it needs a file


FOR_SMALL_DATA = {
    "ConvNCF": {"cnn_channels": [1, 2, 2, 2, 2]},
    "DGCF": {"train_batch_size": 256},
    "NCEPLRec": {"rank": 8},
    "NCL": {"num_clusters": 3},
    "NNCF": {"neigh_embedding_size": 4, "neigh_num": 10, "num_conv_kernel": 4},
    "ONCF": {"embedding_size": 8},
    "SANCF": {"n_layers": 3, "embedding_size": 8},
    "RaCT": {"pretrain_epochs": 1, "save_step": 1},
}


class Constant(GeneralRecommender):
    input_type = InputType.PAIRWISE

    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.value = config["value"]
        self.weight = torch.nn.Parameter(torch.zeros(()))

    def calculate_loss(self, interaction):
        return self.weight + 1

    def predict(self, interaction):
        return torch.full((len(interaction),), float(self.value))
