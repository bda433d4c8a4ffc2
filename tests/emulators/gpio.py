"""Motors and endstops on gpiozero's mock pins."""

from gpiozero.pins.mock import MockFactory, MockPWMPin

ROTOR_ANGLES = {
    (0,): 0, (0, 1): 1, (1,): 2, (1, 2): 3, (2,): 4, (2, 3): 5, (3,): 6, (0, 3): 7,
}  # fmt: skip


class _WatchedPin(MockPWMPin):
    def _change_state(self, value):
        changed = super()._change_state(value)
        if changed and self.function == "output":
            self.factory.changed(int(self.info.name.removeprefix("GPIO")), value)
        return changed

    def _get_state(self):
        number = int(self.info.name.removeprefix("GPIO"))
        return self.factory.switch_is_open(number) if self.function == "input" else self._state


class WiredHeader(MockFactory):
    """A pin factory with the stage of a rig file wired to it."""

    def __init__(self, stage, clock, on_move=lambda place_um: None, endstops_um=(-500, -400, -300)):
        super().__init__(pin_class=_WatchedPin)
        self.stage, self.clock, self.on_move = stage, clock, on_move
        self.endstops_um = list(endstops_um)
        self.shafts = [0, 0, 0]
        self.steps = []
        self.cut_wires = set()
        self.on_lamp = lambda level: None
        self.levels = {}

    @property
    def stepped_s(self):
        return self.steps[-1][0]

    @property
    def energised(self):
        coils = [pin for axis in self.stage.axes for pin in axis.coil_pins or ()]
        return any(self.levels.get(pin) for pin in coils) or self.levels.get(self.stage.enable_pin) == 0

    def place_um(self):
        return [steps * axis.um_per_step for steps, axis in zip(self.shafts, self.stage.axes, strict=True)]

    def switch_is_open(self, pin):
        for index, axis in enumerate(self.stage.axes if self.stage else ()):
            if pin == axis.endstop_pin:
                return pin in self.cut_wires or self.place_um()[index] <= self.endstops_um[index]
        return True

    def changed(self, pin, level):
        self.levels[pin] = level
        if not self.stage or pin not in self.stage.pins:
            self.on_lamp(level)
            return
        for index, axis in enumerate(self.stage.axes):
            if pin == axis.step_pin and level and self.levels.get(self.stage.enable_pin, 0) == 0:
                self._turn(index, 1 if self.levels.get(axis.dir_pin) else -1)
            elif pin in (axis.coil_pins or ()):
                self._follow_coils(index, axis)

    def _follow_coils(self, index, axis):
        """The rotor turns to the nearest position of the field, if that is a half step away."""
        lit = tuple(coil for coil, pin in enumerate(axis.coil_pins) if self.levels.get(pin))
        pull = (ROTOR_ANGLES[lit] - self.shafts[index] + 4) % 8 - 4 if lit in ROTOR_ANGLES else 0
        if abs(pull) == 1:
            self._turn(index, pull)

    def _turn(self, index, direction):
        self.shafts[index] += direction
        self.steps.append((self.clock.now_s(), index, direction))
        self.on_move(self.place_um())
