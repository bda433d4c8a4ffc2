"""What can go wrong with a virtual microscope. Add one to its `faults` at any moment."""

from enum import Enum, auto


class Fault(Enum):
    """A fault lasts until it is taken out of the set."""

    NO_SLIDE = auto()
    LAMP_OFF = auto()
    STALLED_MOTOR = auto()
    """X and Y count their steps, and the slide stays where it is."""
    STALLED_FOCUS = auto()
    ENDSTOP = auto()
    UNPLUGGED = auto()
    BOARD_RESET = auto()
    HUNG_CAMERA = auto()
