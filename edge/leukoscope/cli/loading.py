"""Loading a slide, at a terminal."""

import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from leukoscope.cli.dispatch import complain
from leukoscope.errors import InputError, LimitError

if TYPE_CHECKING:
    from leukoscope.hardware.loading import SlideLoader
    from leukoscope.instrument.assembly import Instrument

_HELP = """Bring the monolayer into view, and focus until the sharpness peaks.
  z 10, z -10   move 10 µm towards the slide, or away from it (x and y likewise)
  Enter         repeat the last move
  look          read the sharpness again, after focusing by hand
  change        retract the objective, to change the slide
  ok            confirm that the smear is in focus
  quit          give up"""
_AT_LIMIT = "If you can see that the objective is well clear of the slide, `extend` measures them from here."


@contextmanager
def interrupted_by_sigterm() -> Iterator[None]:
    """SIGTERM acts as Ctrl-C does. Left alone, it would end the program while the board moves on."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def ask(question: str) -> str:
    """The operator's answer, in lower case. Standard output stays free for results."""
    print(question, end=" ", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        raise InputError("this step needs an operator, but standard input has ended")
    if line.strip().lower() in {"q", "quit"}:
        raise InputError("stopped by the operator")
    return line.strip().lower()


def prompt_loading(instrument: "Instrument") -> None:
    """Walk the operator through retract, load, coarse focus and confirm."""
    loader = instrument.loader
    if not loader or (instrument.simulation and loader.state == "ready"):
        return
    with interrupted_by_sigterm():
        prompt_slide_change(loader)
        prompt_focus(instrument)


def prompt_focus(instrument: "Instrument") -> None:
    """Show the sharpness and take moves, until the operator confirms."""
    loader = instrument.loader
    print(
        _HELP if loader else "Focus by hand. Enter reads the sharpness again; ok confirms.", file=sys.stderr
    )
    best, last_move = 0.0, ""
    while True:
        view = instrument.view()
        best = max(best, view.sharpness)
        place = "x {:.0f}  y {:.0f}  z {:.1f} µm  ".format(*view.position) if view.position else ""
        bar = "#" * round(20 * view.sharpness / best) if best else ""
        answer = ask(f"{place}sharpness {view.sharpness:.3g} [{bar:<20}] best {best:.3g} >") or last_move
        if answer == "ok":
            break
        if loader:
            last_move = _obey(loader, answer)
    if loader:
        loader.confirm()


def _obey(loader: "SlideLoader", answer: str) -> str:
    """Returns what Enter will repeat."""
    if move := re.fullmatch(r"([xyz])\s*([+-]?\d+(?:\.\d+)?)", answer):
        try:
            loader.jog(**{f"{move[1]}_um": float(move[2])})
            return answer
        except LimitError as error:
            complain(f"{error}. {_AT_LIMIT}" if move[1] == "z" and not loader.can_home else error)
    elif answer == "change":
        prompt_slide_change(loader)
    elif answer == "extend" and not loader.can_home:
        loader.extend_limits()
    elif answer not in {"", "look"}:
        print(_HELP, file=sys.stderr)
    return ""


def prompt_slide_change(loader: "SlideLoader") -> None:
    """Retract, wait for the operator, and come back."""
    print("Retracting the objective.", file=sys.stderr)
    loader.retract()
    ask("Put the slide on the stage, then press Enter.")
    loader.load()
