"""Results go to standard output, and everything else to standard error."""

import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TextIO

from typer import Option

from plimsoll.report.options import WIDTH, AdviceOutput, BacktestOutput, Output
from plimsoll.report.text import printable

if TYPE_CHECKING:
    from rich.text import Text

_SECONDS_BETWEEN_LOG_LINES = 10


def _output_flag(choices: Iterable[str]) -> Any:
    return Option("--output", "-o", metavar="FORMAT", case_sensitive=False, help=f"{'|'.join(choices)}.")


OutputFlag = Annotated[Output, _output_flag(Output)]
BacktestOutputFlag = Annotated[BacktestOutput, _output_flag(BacktestOutput)]
AdviceOutputFlag = Annotated[AdviceOutput, _output_flag(AdviceOutput)]
NoHeadersFlag = Annotated[bool, Option("--no-headers", help="With -o csv, print rows only.")]


def terminal_width() -> int:
    return max(shutil.get_terminal_size().columns, WIDTH) if sys.stdout.isatty() else WIDTH


@contextmanager
def _unless_closed(stream: TextIO) -> Iterator[None]:
    """A reader such as `head` may leave early, which must not change the exit code."""
    try:
        yield
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(message: str) -> None:
    with _unless_closed(sys.stderr):
        print(printable(" ".join(message.split())), file=sys.stderr)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        tell(f"warning: {warning}")


def write(result: "str | Iterable[Text]") -> None:
    """In colour on a terminal."""
    with _unless_closed(sys.stdout):
        if isinstance(result, str):
            sys.stdout.write(result)
        elif sys.stdout.isatty():
            from rich.console import Console

            Console(soft_wrap=True).print(*result, sep="\n")
        else:
            sys.stdout.writelines(f"{line.plain}\n" for line in result)


class Progress:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._next_log_line = 0.0

    def __call__(self, done: int, total: int) -> None:
        line = f"Reading history: {done} of {total} days"
        if self._quiet:
            return
        if sys.stderr.isatty():
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
        elif done and (done == total or time.monotonic() >= self._next_log_line):
            self._next_log_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
            tell(line)


@contextmanager
def showing_progress(*, quiet: bool) -> Iterator[Progress]:
    try:
        yield Progress(quiet=quiet)
    finally:
        if not quiet and sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
