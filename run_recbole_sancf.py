"""The `recbole-sancf` command: its declarations and help. `recbole_sancf.cli` does the work.

That package loads torch and RecBole, which takes seconds, so it is imported only once a command runs.
"""

import sys
from collections.abc import Sequence
from difflib import get_close_matches
from functools import partial

import click

commands = click.Group(
    help="SA-NCF and its baselines for RecBole. The default is train. COMMAND --help has the options.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _declare(name: str, usage: str, about: str, more: str = "", /, **options: str) -> None:
    """The options are for the help. RecBole's are open-ended, so `cli.parse_options` reads them all."""

    def callback(arguments: Sequence[str]) -> int:
        from recbole_sancf.cli import run_command

        return run_command(name, arguments)

    listed = [
        click.Option([f"--{key}"], help=text, metavar="", expose_value=False) for key, text in options.items()
    ]
    params = [click.Argument(["arguments"], nargs=-1, metavar=usage), *listed]
    commands.add_command(click.Command(name, None, callback, params, help=about, epilog=more))


_declare(
    "train",
    "[--key=value ...]",
    "Trains and tests one model, and writes a run folder.",
    "--config_files names YAML files of options: later files win, and flags win over files. --USER_ID_FIELD, "
    "--ITEM_ID_FIELD and --TIME_FIELD name a file's columns. The model's options and RecBole's work too, "
    "with dots for nested ones, as in: --n_layers=12 --epochs 50 --threshold.rating=4",
    model="SANCF (default), another of ours such as MLP, NCF or CML, one of RecBole's, or FILE.py:Class",
    preset="tuned: SANCF, MLP or BPR at its best (default: the paper's settings)",
    dataset="a CSV, JSON, Parquet, Excel or atomic file, or a name: ml-100k (default), yelp, ...",
    layout="user_lines: each line holds a user and their items",
    refit="train once more, with the validation rows (valid), or on all rows and without a test (all)",
    columns="the fields of a file without a header, such as user_id,item_id,timestamp",
    test_path="the test file of a given split; also --valid_path and --negatives_path",
    data_path="the folder that holds datasets by name (default: dataset/)",
    accept_terms="accept Yelp's terms of use, so that its own archive may be downloaded",
    protocol="paper (default): leave one out by time, against 100 fixed negatives. full: against all items. "
    "recbole: RecBole's own defaults, with the numbers of stock run_recbole",
    lists_path="for --model=Lists: another tool's user_id, item_id, and score or rank",
    time_ties="the order of rows with one time: random (default), or that of the file",
    backend="auto (default); cuda: fail where the GPU's fast path cannot run; reference: the plain equations",
    output_dir="the run folder (default: a new one under saved/)",
    resume="a run folder whose run is to be continued",
    nproc="processes that share each batch; across machines, also --world_size, --group_offset and --ip",
)
_declare(
    "evaluate",
    "RUN_FOLDER | CHECKPOINT.pth",
    "Tests a run's model again. Without options, it repeats the stored score.",
    protocol="full: rank all items; paper: rank against 100 fixed negatives",
    metrics="such as Hit,NDCG,MRR",
    topk="such as 10,20",
    output="a .csv or .parquet file for the metrics of each user",
)
_declare(
    "recommend",
    "RUN_FOLDER | CHECKPOINT.pth",
    "Lists each user's best items. They have none of them yet. The columns are user_id,rank,item_id,score.",
    k="items for each user (default: 10)",
    users="ids, separated by commas (default: all users)",
    users_file="a file with one id on each line",
    unknown="error (default), or popular: give unknown users the most popular items",
    output="a .csv, .csv.gz or .parquet file (default: CSV on standard output)",
)
_declare(
    "inspect",
    "RUN_FOLDER | CHECKPOINT.pth",
    "Draws the attention between a SANCF's layers. For an MLP it draws their similarity.",
    "Each figure comes as PNG and PDF, with its data as CSV. Train with --record_importance to see "
    "the layers' importance over epochs.",
    users="ids, separated by commas (default: the first two)",
    items="one for each user (default: their test items)",
    output_dir="(default: figures/ in the run folder)",
)
_declare(
    "audit",
    "RUN_FOLDER | CHECKPOINT.pth",
    "Checks that a pair's score does not depend on its batch.",
    "It varies the batch's size, order and other rows, and compares predict with full_sort_predict. "
    "The exit status is 1 if a check fails.",
    model="FILE.py:Class, for a class of your own",
)
_declare(
    "export",
    "RUN_FOLDER | CHECKPOINT.pth",
    "Writes a run's split and negatives for other tools.",
    "They are train.csv, valid.csv, test.csv and negatives.csv, in your own ids. train --model=Lists "
    "--lists_path=top.csv then scores that tool's lists.",
    output_dir="(default: split)",
)
_declare(
    "compare",
    "[benchmark | STUDY_FILE | FOLDER ... | CHECKPOINT.pth ...]",
    "Compares models over seeds. It trains them, or takes finished runs, and writes tables and a report.",
    "--vary.n_layers=3,12,20 makes a row for each value. The options of train go to every model that uses "
    "them. The same command again continues an interrupted study. compare saved/ --models=SANCF adds rows "
    "to stock RecBole's checkpoints, under their split and seeds.",
    models="ours and RecBole's; --models.SANCF.n_layers=3 gives one of them an option",
    datasets="names or files",
    seeds="a count (default: 3), or a list",
    reference="the row that the others are tested against (default: the first)",
    both_rankings="report sampled and full ranking side by side",
    metrics="with a study folder: score its runs again, as do --topk and --protocol",
    trials="tune every model first; --minutes, --space and --prune are as for tune",
    output_dir="the study folder (default: one under saved/)",
    workers="runs at a time (default: up to four on each GPU, or else one on each core)",
    threads="cores for each run (default: an equal share)",
    scheduler="the address of a Dask scheduler, whose workers see the study folder",
)
_declare(
    "tune",
    "[--key=value ...]",
    "Searches a model's options on validation data. It writes best.yaml, for --config_files.",
    "--workers, --threads and --scheduler are as for compare. An option given as a flag is not searched.",
    model="as for train",
    dataset="as for train",
    trials="the budget (default: 20, or all of a grid)",
    minutes="a budget in time",
    space="a YAML or RecBole .hyper file, or paper: the paper's grid (default: the model's own)",
    prune="False lets every trial train to its end",
    output_dir="the study folder (default: one under saved/)",
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if "--version" in arguments:
        from recbole_sancf import __version__

        print(__version__)
        return 0
    is_named = bool(arguments) and not arguments[0].startswith("-")
    name = arguments.pop(0) if is_named else "train"
    if name not in commands.commands:
        [nearest] = get_close_matches(name, commands.commands, n=1, cutoff=0)
        print(f"error: unknown command {name!r}; the nearest is {nearest!r}", file=sys.stderr)
        return 1
    run = partial(commands.main, prog_name="recbole-sancf", standalone_mode=False)
    if {"-h", "--help"} & set(arguments):
        if not is_named:
            run(["--help"])
            print()
        return run([name, "--help"])
    try:
        return run([name, "--", *arguments])
    except click.Abort:  # Ctrl-C while the libraries load
        print("interrupted", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
