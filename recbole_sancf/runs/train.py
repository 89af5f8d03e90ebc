"""One run, from options to a finished folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.sparse import sparray, spmatrix

from recbole_sancf.bridge.own_metrics import with_metric_names
from recbole_sancf.data.frames import take_frames
from recbole_sancf.errors import RunError, explaining_system
from recbole_sancf.files import StrPath, as_path
from recbole_sancf.folder import RunFolder
from recbole_sancf.ops import choose_backend
from recbole_sancf.options.parse import config_paths
from recbole_sancf.runs.configure import configure, reopen
from recbole_sancf.runs.launch import follow
from recbole_sancf.runs.run import Run
from recbole_sancf.runs.work import finish, resumed, unchanged_snapshot


@explaining_system()
def train(
    model: str | type | None = None,
    dataset: StrPath | pd.DataFrame | sparray | spmatrix | None = None,
    *,
    config_files: StrPath | Iterable[StrPath] | None = None,
    resume: StrPath | bool | None = None,
    **options: Any,
) -> Run:
    """Train and test a model, and write a run folder. `sys.argv` is not read.

    Args:
        model: The name of one of our models or of RecBole's, or a class of your own. By default, SANCF.
        dataset: A name, a file, a DataFrame, or a sparse matrix of users by items. By default, ml-100k.
        config_files: YAML files of options. Later files win, and keywords win over files.
        resume: A run folder to continue, or True for `output_dir`.
        options: Any other option of the command, such as `protocol`, `epochs` or `output_dir`.
            `valid_path`, `test_path` and `negatives_path` also take DataFrames.
    """
    named = {"model": model, "dataset": dataset}
    flags = with_metric_names({key: value for key, value in named.items() if value is not None} | options)
    (frames, implied), files = take_frames(flags), config_paths(config_files)
    is_new = resume is None or resume is False
    folder = None if is_new else RunFolder(_resumed_path(resume, flags.pop("output_dir", None)))
    # A job script can give its options and --resume from the first start on.
    is_reopened = folder is not None and (folder.config_file.exists() or not ("dataset" in flags or files))
    checked = (
        reopen(folder, flags, files)
        if folder and is_reopened
        else configure(flags, [implied, *files] if implied else files)
    )
    choose_backend(checked.backend, checked.device)  # refuses `cuda` without a GPU, before a folder is made
    folder = folder or RunFolder.for_new_run(checked)
    run = Run(folder.path, {"model": model} if isinstance(model, type) else {})
    if is_reopened and folder.result_file.exists():
        unchanged_snapshot(checked, folder, frames)
    elif checked.group_offset:
        path, summary = follow(checked)
        run = Run(path, {})
        run.result = summary  # the folder may be on the leader's machine alone
    else:
        with (
            folder.locked() if is_reopened else folder.created(checked.values()),
            resumed(checked, folder, frames) as trainer,
        ):
            finish(trainer)
    return run


def _resumed_path(resume: StrPath | bool | None, output_dir: StrPath | None) -> Path:
    path = output_dir if isinstance(resume, bool) else resume
    if not path or len({as_path("resume", own).resolve() for own in (path, output_dir) if own}) > 1:
        raise RunError("resume needs the one folder of the run, as in --resume=runs/a")
    return Path(path)
