"""Times NCF beside Cornac's NeuMF, at the same sizes, loss and batch.

Needs `pip install cornac`. Run from the root of the checkout: python -m benchmarks.cornac_neumf
"""

import tempfile
from pathlib import Path

import pandas as pd
from tabulate import tabulate

import recbole_sancf
from benchmarks.common import SHAPES, generate, in_own_process, seconds

RANKED_USERS = 500


def cornac_neumf(options: dict[str, str]) -> tuple[float, float]:
    import cornac

    rows = pd.read_csv(
        Path(options["data_path"], "generated", "generated.inter"), sep="\t", header=0, names=list("uit")
    )
    rows = rows[
        rows.sort_values("t").groupby("u").cumcount(ascending=False).sort_index() >= 2
    ]  # as ours trains on
    data = cornac.data.Dataset.from_uir(list(zip(rows["u"], rows["i"], [1] * len(rows), strict=True)), seed=0)
    sizes = {"num_factors": 64, "layers": (128, 128, 64), "batch_size": 256, "num_neg": 2, "reg": 1e-8}
    model = cornac.models.NeuMF(num_epochs=1, backend="pytorch", verbose=False, **sizes)
    epoch = seconds(model.fit, data)
    return epoch, seconds(
        lambda: [model.rank(user, k=10) for user in range(RANKED_USERS)]
    ) * 1000 / RANKED_USERS


def ours(options: dict[str, str]) -> tuple[float, float]:
    run = recbole_sancf.train(
        "NCF", loss_type="log", epochs=1, eval_step=0, gpu_id="", state="error", **options
    )
    run.recommend([])
    return run.result["seconds"]["epochs"][0], seconds(
        run.recommend, range(RANKED_USERS)
    ) * 1000 / RANKED_USERS


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = generate(folder, *SHAPES["yelp"])
        rows = [(time.__name__, *in_own_process(folder, time, options)) for time in (cornac_neumf, ours)]
    print(tabulate(rows, ["", "epoch, s", "recommend, ms a user"], "github", ".3g"))


if __name__ == "__main__":
    main()
