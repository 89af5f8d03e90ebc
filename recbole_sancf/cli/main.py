"""The `recbole-sancf` command."""

import sys
from collections.abc import Sequence

from tabulate import tabulate

from recbole_sancf.cli.arguments import parse_options
from recbole_sancf.errors import RunError, unknown
from recbole_sancf.training.run import Run, train
from recbole_sancf.version import __version__

HELP = """\
usage: recbole-sancf [train] [--key=value ...]

Trains and tests one model, and writes a run folder.

  --model         SANCF (default), or one of RecBole's: BPR, NeuMF, LightGCN, EASE, Pop, ...
  --dataset       ml-100k (default), or NAME for DATA_PATH/NAME/NAME.inter
  --data_path     the folder that holds datasets (default: dataset/)
  --protocol      paper (default): leave one out by time, against 100 fixed negatives
                  full: the same split, against all items
                  recbole: RecBole's own defaults, with the numbers of stock run_recbole
  --output_dir    the run folder (default: a new one under saved/)
  --config_files  YAML files of options; later files win, and flags win over files
  --version       print the version

SANCF takes --n_layers, --embedding_size, --dropout_prob and --hadamard_input.
RecBole's options work too, with dots for nested ones:

  recbole-sancf train --n_layers=12 --epochs 50 --train_neg_sample_args.sample_num=4
"""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if {"-h", "--help", "--version"} & set(arguments):
        print(__version__ if "--version" in arguments else HELP.rstrip())
        return 0
    try:
        command = arguments.pop(0) if arguments and not arguments[0].startswith("-") else "train"
        if command != "train":
            raise unknown("command", command, ["train"])
        print(_table(train(**parse_options(arguments))))
    except (RunError, OSError, ModuleNotFoundError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return 0


def _table(run: Run) -> str:
    result = run.result
    valid = result["best_valid_result"] or {}
    rows = [(name, valid.get(name), value) for name, value in run.test_result.items()]
    title = f"{result['model']} on {result['dataset']}, protocol {result['evaluation']}"
    table = tabulate(rows, ["metric", "valid", "test"], missingval="-")
    return f"\n{title}\n\n{table}\n\nrun folder: {run.path}"
