"""The virtual microscope, as a rig file describes it."""

from collections.abc import Callable
from functools import cached_property

from leukoscope.config.rig import Config, SimulatorSettings
from leukoscope.hardware.clock import SystemClock
from leukoscope.hardware.loading import SlideLoader, travel_of
from leukoscope.hardware.protocols import Camera, Light, Position
from leukoscope.instrument.assembly import Instrument
from leukoscope.instrument.calibration.file import Calibration
from leukoscope.instrument.calibration.procedure import Operator
from leukoscope.scan.microscope import Geometry
from leukoscope.simulator.drawn import DrawnCells
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.real import RealCells
from leukoscope.simulator.rigs import RIGS
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope.vision.image import Image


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


class _SimulatedOperator:
    """Shows clear glass by taking the slide away."""

    def __init__(self, simulation: VirtualMicroscope, loader: SlideLoader, person: Operator) -> None:
        self._faults, self._loader, self._person = simulation.faults, loader, person

    def tell(self, news: str) -> None:
        self._person.tell(news)

    def load_slide(self) -> None:
        self.tell("Calibrating the virtual microscope: every figure is simulated.")

    def show_monolayer(self) -> None:
        self._faults.discard(Fault.NO_SLIDE)
        self._loader.confirm()

    def show_glass(self) -> None:
        self._faults.add(Fault.NO_SLIDE)

    def nudge_slide(self) -> None:
        """Only a manual stage is nudged."""


class SimulatedInstrument(Instrument):
    """The virtual microscope, whose optics are known without a calibration."""

    def __init__(self, config: Config, calibration: Calibration | None) -> None:
        self.simulation = open_simulation(config.simulator)
        super().__init__(config, calibration, self.simulation.clock)

    @cached_property
    def camera(self) -> Camera:
        return self.simulation.camera

    @cached_property
    def loader(self) -> SlideLoader:
        """A stage that homes starts with its slide confirmed; one that does not must be told, as a real one."""
        config, simulation = self.config, self.simulation
        travel = travel_of(config.limits) if config.limits else simulation.limits
        homing = _AlwaysHomed(simulation, travel.low.z_um) if config.simulator.homes else None
        loader = SlideLoader(
            simulation.stage, homing, travel, config.loading, origin_file=None, direction=None
        )
        if homing:
            loader.confirm()
        return loader

    @cached_property
    def light(self) -> Light:
        return self.simulation.light

    @property
    def xy_um_per_s(self) -> float:
        return self.simulation.rig.xy_um_per_s

    @property
    def awaits_a_slide(self) -> bool:
        return self.loader.state != "ready"

    def operator(self, person: Operator) -> Operator:
        return _SimulatedOperator(self.simulation, self.loader, person)

    def _uncalibrated_optics(self) -> tuple[Geometry, Callable[[Image], Image]]:
        ideal = self.simulation.for_scan()
        return ideal.geometry, ideal.correct
