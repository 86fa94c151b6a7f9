"""The ``lndm`` command. Each command imports torch only when it runs, so help is instant."""

import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version

from cyclopts import App, Parameter

from lndm_pyg.cli import compare, complete, demo, evaluate, info, show, train
from lndm_pyg.errors import InputError, TrainingStoppedError

__all__ = ["main", "run_script"]

app = App(
    name="lndm",
    help="Complete point clouds, and train models that do.",
    version=lambda: version("lndm-pyg"),
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.command(demo.demo)
app.command(complete.complete)
app.command(train.train)
app.command(evaluate.evaluate, name="eval")
app.command(compare.compare)
app.command(show.show)
app.command(info.info)


def _run_app(app: App, arguments: Sequence[str] | None) -> int:
    # Makes torch request huge pages on Linux, which avoids most page faults in CPU training.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Imports and compilation create long-lived objects, so full collections only cost time.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A file name may not be valid in its encoding.
            stream.reconfigure(errors="backslashreplace")
    logger, handler = logging.getLogger("lndm_pyg"), logging.StreamHandler()
    if sys.stderr.isatty():  # Progress messages, like progress bars, are for a terminal.
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        # FutureWarnings address other libraries' authors, so a user cannot act on them.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            warnings.showwarning = lambda message, *_, **__: print(
                f"note: {message}", file=sys.stderr
            )
            return app(arguments) or 0
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
    except TrainingStoppedError as error:
        print(error, file=sys.stderr)
        return 128 + error.signal_number
    except OSError as error:
        print(
            f"error: {error.filename or 'I/O failed'}: {error.strerror or error}", file=sys.stderr
        )
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
    finally:
        logger.removeHandler(handler)
    return 1


def main(arguments: Sequence[str] | None = None) -> int:
    return _run_app(app, arguments)


def run_script(function: Callable[..., None]) -> None:
    """Run ``function`` as a command-line script, with the same one-line errors as ``lndm``."""
    raise SystemExit(_run_app(App(default_command=function, result_action="return_value"), None))
