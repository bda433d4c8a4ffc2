"""Reading what GRBL 1.1 says."""

import re
from typing import NamedTuple

_NUMBER = r"-?\d{1,6}(?:\.\d{1,6})?"
# Boards with a fourth axis append it.
_POINT = re.compile(rf"({_NUMBER}),({_NUMBER}),({_NUMBER})(?:,{_NUMBER})*", re.ASCII)

Point = tuple[float, float, float]

_ALARMS = {
    1: "hit an endstop, so its position is lost",
    2: "refused a move beyond its own soft limits; keep [limits] within $130 to $132",
    3: "was reset while moving, so its position is lost",
    6: "was reset while homing",
    7: "had its safety door opened while homing",
    8: "found an endstop still open after backing off it; check the switches and their wires",
    9: "found no endstop while homing; check the wiring and $130 to $132",
}
_ERRORS = {
    5: "homing is switched off ($22)",
    8: "it is not idle",
    9: "it is locked by an alarm until it is homed",
    22: "no feed rate was given",
}


class Status(NamedTuple):
    """A status report, in millimetres or inches as `$13` says. It holds one of the two positions."""

    state: str
    machine: Point | None
    work: Point | None
    work_offset: Point | None
    open_inputs: str
    """The letters of the inputs that are triggered, such as Z for that endstop."""


def parse_status(line: str) -> Status | None:
    """The report on this line, if it is a whole one."""
    if not (line.startswith("<") and line.endswith(">")):
        return None
    state, *fields = line[1:-1].split("|")
    values = {name: value for name, _, value in (field.partition(":") for field in fields)}
    machine, work, work_offset = (_point(values.get(name, "")) for name in ("MPos", "WPos", "WCO"))
    status = Status(state, machine, work, work_offset, values.get("Pn", ""))
    return status if status.machine or status.work else None


def _point(text: str) -> Point | None:
    match = _POINT.fullmatch(text)
    return (float(match[1]), float(match[2]), float(match[3])) if match else None


def parse_setting(line: str) -> tuple[int, float] | None:
    """The number and value of a line such as `$100=250.000`."""
    match = re.fullmatch(rf"\$(\d{{1,3}})=({_NUMBER})", line, re.ASCII)
    return (int(match[1]), float(match[2])) if match else None


def parse_banner(line: str) -> str | None:
    """The version in the greeting that follows every reset. Noise from the reset may come first."""
    match = re.search(r"Grbl (\d\.\d\w?) ", line, re.ASCII)
    return match[1] if match else None


def parse_fault(line: str) -> str | None:
    """An alarm, an error or a reset in plain words that follow "the board"."""
    if match := re.fullmatch(r"ALARM:(\d{1,3})", line, re.ASCII):
        return f"{_ALARMS.get(int(match[1]), 'raised an alarm')} ({line})"
    if match := re.fullmatch(r"error:(\d{1,3})", line, re.ASCII):
        return f"refused a command: {_ERRORS.get(int(match[1]), 'see the error codes of GRBL')} ({line})"
    return "was reset, so its position is lost; check its power supply" if parse_banner(line) else None
