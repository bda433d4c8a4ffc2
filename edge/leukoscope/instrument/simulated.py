"""The virtual microscope, as a rig file describes it."""

from leukoscope.config.rig import Config, SimulatorSettings
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.loading import SlideLoader, travel_of
from leukoscope.hardware.protocols import Position
from leukoscope.simulator.drawn import DrawnCells
from leukoscope.simulator.real import RealCells
from leukoscope.simulator.rigs import RIGS
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope


class _AlwaysHomed:
    """The virtual stage never loses count, so homing only retracts it."""

    homed = True

    def __init__(self, simulation: VirtualMicroscope, retracted_um: float) -> None:
        self._stage = simulation.stage
        self._retracted_um = retracted_um

    def home(self) -> None:
        retracted = self._stage.position()._replace(z_um=self._retracted_um)
        self._stage.begin_move([retracted, Position(0.0, 0.0, self._retracted_um)])
        self._stage.wait()


def open_simulation(settings: SimulatorSettings) -> VirtualMicroscope:
    """The rig with its smear on it."""
    cells = RealCells([settings.cells]) if settings.cells else DrawnCells()
    smear = Smear(seed=settings.seed, white_cells_per_mm2=settings.white_cells_per_mm2, cells=cells)
    clock = SystemClock() if settings.real_time else None
    return VirtualMicroscope(rig=RIGS[settings.rig], smear=smear, seed=settings.seed, clock=clock)


def simulated_loader(simulation: VirtualMicroscope, config: Config) -> SlideLoader:
    """A stage that homes starts with its slide confirmed; one that does not must be told, as a real one."""
    travel = travel_of(config.limits) if config.limits else simulation.limits
    homing = _AlwaysHomed(simulation, travel.low.z_um) if config.simulator.homes else None
    loader = SlideLoader(simulation.stage, homing, travel, config.loading, origin_file=None, direction=None)
    if homing:
        loader.confirm()
    return loader
