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
_DIRECTION_HELP = """First confirm which way Z runs: a reversed motor would drive the objective into the slide.
Take the slide off if you can, and watch the focus knob or gear. Each move is {trial_um:g} µm at most.
  Enter    move Z a little; the next Enter moves it back
  closer   the last move brought the objective closer to the slide
  away     the last move took it away
  quit     give up"""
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
    if not loader or not instrument.awaits_a_slide:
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
    _prompt_direction(loader)
    print("Retracting the objective.", file=sys.stderr)
    loader.retract()
    ask("Put the slide on the stage, then press Enter.")
    loader.load()


def _prompt_direction(loader: "SlideLoader") -> None:
    """The prompt never says which way it meant to move, so that the operator has to look."""
    from leukoscope.hardware.loading import TRIAL_UM

    answer = "help"
    while not loader.direction_confirmed:
        moved = loader.steps["came_closer"]
        if not answer:
            loader.try_z()
        elif moved and answer in {"closer", "away"}:
            (loader.came_closer if answer == "closer" else loader.went_away)()
            return
        else:
            print(_DIRECTION_HELP.format(trial_um=TRIAL_UM), file=sys.stderr)
        answer = ask("closer or away? >" if loader.steps["came_closer"] else "Press Enter to move Z >")
