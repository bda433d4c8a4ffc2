"""Run one subcommand, importing only its module so that the others cost no start-up time.

A subcommand's module has `add_arguments(parser)` and `run(args) -> int`, and imports heavy libraries in `run`.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Mapping, Sequence

from leukoscope import __version__
from leukoscope.errors import LeukoscopeError


def complain(problem: object) -> None:
    """Tell the user what went wrong, on one line of standard error."""
    print("error:", *str(problem).splitlines(), file=sys.stderr)


def dispatch(program: str, package: str, commands: Mapping[str, str], argv: Sequence[str] | None) -> int:
    """Parse the arguments, run the module of `package` that they name, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks a character must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog=program)
    parser.add_argument("--version", action="version", version=f"{program} {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in commands.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = importlib.import_module(f"{package}.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        return int(args.run(args))
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LeukoscopeError, OSError) as error:
        complain(error)
    except ModuleNotFoundError as error:
        complain(f"{error}; install the extra that this command needs, such as [train], [demo] or [pi]")
    except KeyboardInterrupt:
        complain("interrupted")
        return 130
    return 1
