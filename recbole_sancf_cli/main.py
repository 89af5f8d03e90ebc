"""The `recbole-sancf` command."""

import os
import sys
from collections.abc import Sequence

from recbole_sancf_cli.arguments import parse_options
from recbole_sancf_cli.help import HELP


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments.pop(0) if arguments and not arguments[0].startswith("-") else None
    if {"-h", "--help"} & set(arguments):
        print(HELP.get(command or "", "\n".join(HELP.values())))
        return 0
    try:
        return _run(command or "train", arguments)
    except KeyboardInterrupt as interruption:
        _report("interrupted", interruption)
        return 130


def _run(command: str, arguments: list[str]) -> int:
    from recbole_sancf import RunError, __version__
    from recbole_sancf_cli.commands import run_command

    try:
        if "--version" in arguments:
            print(__version__)
        else:
            run_command(command, *parse_options(arguments))
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (RunError, OSError, ModuleNotFoundError, MemoryError) as error:
        _report(f"error: {str(error) or 'out of memory'}", error)
        return 1
    return 0


def _report(message: str, error: BaseException) -> None:
    print(*"; ".join([message, *getattr(error, "__notes__", [])]).split(), file=sys.stderr)
