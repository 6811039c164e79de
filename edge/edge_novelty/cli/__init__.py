"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import logging
import os
import sys
from contextlib import suppress
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from edge_novelty.cli import measuring, operating, preparing, watching
from edge_novelty.errors import NoveltyError
from novelty_models.errors import ModelError
from novelty_streams.errors import StreamError

app = typer.Typer(
    help="Tells a moving camera what is different since it last came by.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (watching, operating, preparing, measuring):
    app.add_typer(group.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("edge-novelty"))
        raise typer.Exit


@app.callback()
def _global_options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    pass


class _ToStandardError(logging.Handler):
    """Looks the stream up each time, since a progress bar replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a log on a full disk must not end the run
            print(self.format(record), file=sys.stderr)


def _arguments() -> int:
    try:
        return app(prog_name="edge-novelty", standalone_mode=False) or 0
    except typer.Abort:
        return 130
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export its usage error
            raise
        text = error.format_message()
        print(text if "Usage:" in text else f"{text} (See --help.)", file=sys.stderr)
        return 2


def _keep_libraries_serial() -> None:
    """The process is ours, so OpenCV and BLAS keep to one thread throughout, decoding included."""
    threadpool_limits(1, "blas")  # numpy's is loaded already
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # for those that load later


def main() -> None:
    _keep_libraries_serial()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a name must not end a run
    for package in ("edge_novelty", "novelty_models", "novelty_streams"):
        logging.getLogger(package).addHandler(_ToStandardError())
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        sys.exit(_arguments())
    except (NoveltyError, ModelError, StreamError) as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename or 'A file'}: {error.strerror or error}. Check its permissions and the disk.")
