"""The command line. Each command is one call into the library, which is imported only then."""

import gc
import io
import signal
import sys
from typing import Annotated

import typer

import bbfdask
from bbfdask.cli import archives, experiments, models, scores, speakers
from bbfdask.cli.overview import ByJob
from bbfdask.errors import BbfdaskError, shorten

app = typer.Typer(
    cls=ByJob, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for group in (experiments, speakers, archives, models, scores):
    app.add_typer(group.app)


def _version(asked: bool) -> None:
    if asked:
        print(f"bbfdask {bbfdask.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: bool = typer.Option(False, "--version", callback=_version, is_eager=True, help="Show the version."),
    code: Annotated[
        list[str] | None,
        typer.Option(metavar="MODULE:NAME", help="Your own code, for a stored system that was trained with it."),
    ] = None,
) -> None:
    """Tell speakers apart by their voices, and measure how well that works.

    Start with `bbfdask compare A.wav B.wav` or `bbfdask demo`. Each command has its own --help.
    """
    for each in code or ():
        bbfdask.use_code(each)


def main() -> None:
    # A batch system or a closed terminal ends the driver with these; its jobs must be cancelled as after Ctrl-C.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # ids may be in any script
    gc.set_threshold(100_000)  # a large run makes millions of lasting objects, and each collection looks at them all
    try:
        app(prog_name="bbfdask")
    except (BbfdaskError, OSError) as error:
        sys.exit(f"Error: {shorten(str(error))}")
    finally:
        gc.freeze()  # nor need the last collection, as Python ends
