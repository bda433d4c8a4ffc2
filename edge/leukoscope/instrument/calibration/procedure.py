"""The steps of `leukoscope calibrate`, in order."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Protocol

import numpy as np

from leukoscope.config.rig import Config
from leukoscope.hardware.protocols import Position
from leukoscope.instrument.assembly import Instrument
from leukoscope.instrument.calibration.fading import Overlap, measure_saturation
from leukoscope.instrument.calibration.file import Calibration, CalibrationError, rig_settings
from leukoscope.instrument.calibration.light import check_exposure_is_obeyed, choose_exposure, measure_glass
from leukoscope.instrument.calibration.motion import StageProbe
from leukoscope.instrument.calibration.pace import NoPaceError, measure_pace
from leukoscope.scan.microscope import Geometry, Microscope
from leukoscope.vision.flatfield import FlatField, usable_share
from leukoscope.vision.image import Image
from leukoscope.vision.legibility import COARSEST_UM_PER_PX
from leukoscope.vision.registration import shift_px
from leukoscope.vision.scale import estimate_um_per_px

LEAST_APERTURE = 0.5
NARROWEST_FIELD_UM = 70.0

_RED_CELL_TOLERANCE = 0.25
_GRATICULE_TOLERANCE = 0.05
_MOST_DISTORTION = 0.1
_NUDGES = 12


class Operator(Protocol):
    """Whoever handles the slide. Each call returns when the deed is done."""

    def tell(self, news: str) -> None:
        """Show what is going on."""

    def load_slide(self) -> None:
        """Put a stained smear on the stage."""

    def show_monolayer(self) -> None:
        """Bring the monolayer into view and roughly into focus, and confirm it."""

    def show_glass(self) -> None:
        """Bring clear glass into view, leaving the focus alone."""

    def nudge_slide(self) -> None:
        """On a manual stage, move the slide by about a quarter of the picture."""


def calibrate(instrument: Instrument, operator: Operator) -> Calibration:
    """Measure everything, or raise CalibrationError. Nothing is stored."""
    config, camera = instrument.config, instrument.camera
    if config.optics.numerical_aperture < LEAST_APERTURE:
        raise CalibrationError(
            f"an objective of NA {config.optics.numerical_aperture} is too coarse to type cells; "
            "use one of NA 0.65 or more"
        )
    instrument.light_up()
    operator.load_slide()
    choose_exposure(camera)
    # The blank is taken in focus and through the slide: oil and glass both change the light.
    operator.show_monolayer()
    operator.show_glass()
    operator.tell("Measuring exposure, white balance and flat field.")
    exposure = choose_exposure(camera)
    glass = measure_glass(camera)
    check_exposure_is_obeyed(camera, exposure)
    size_px = width, height = camera.capture().shape[1::-1]
    unfaded = np.ones(glass.shape[:2])
    if not usable_share(glass, unfaded):
        raise CalibrationError("the middle of the frame is dim; centre the lamp and the condenser")
    even = FlatField((width, height), glass, unfaded, usable_share(glass, unfaded))

    operator.show_monolayer()
    microscope = replace(instrument.begin_scan(), correct=even)
    if microscope.stage:
        geometry, overlaps = _measure_stage(microscope, config, operator)
    else:
        geometry = Geometry.aligned(_optical_scale(even(camera.capture()), config))
        _refuse_coarse(geometry.um_per_px)
        overlaps = _overlaps_by_hand(microscope, geometry.um_per_px, operator)
    saturation = measure_saturation(overlaps, glass)
    share = usable_share(glass, saturation)
    if (field_um := share * min(size_px) * geometry.um_per_px) < NARROWEST_FIELD_UM:
        raise CalibrationError(
            f"the evenly lit, colourful part of the field is only {field_um:.0f} µm across, and a scan needs "
            f"{NARROWEST_FIELD_UM:.0f}; use the whole sensor, and centre the lamp"
        )
    try:
        measured = replace(
            microscope, geometry=geometry, correct=FlatField((width, height), glass, saturation, share)
        )
        pace, why_no_pace = measure_pace(measured, config, operator.tell), ""
    except NoPaceError as failure:
        pace, why_no_pace = None, str(failure)
    return Calibration(
        measured_at=datetime.now(UTC),
        rig=rig_settings(config),
        exposure=exposure,
        size_px=(width, height),
        usable_share=share,
        camera_to_stage=geometry.camera_to_stage,
        backlash=geometry.backlash,
        saturation=saturation.round(3).tolist(),
        glass=glass.astype(float).round(2).tolist(),
        pace=pace,
        why_no_pace=why_no_pace,
    )


def _measure_stage(
    microscope: Microscope, config: Config, operator: Operator
) -> tuple[Geometry, list[Overlap]]:
    operator.tell("Focusing, and measuring the backlash of Z.")
    focusing = StageProbe(microscope, microscope.geometry.um_per_px)
    z_um = focusing.measure_z(config.scan.depth_of_field_um, config.scan.focus_range_um)
    optical = _optical_scale(microscope.correct(microscope.camera.capture()), config)
    if optical > COARSEST_UM_PER_PX * (1 + _RED_CELL_TOLERANCE):
        _refuse_coarse(optical)
    operator.tell("Measuring the scale, rotation and backlash of X and Y.")
    probe = StageProbe(microscope, optical)
    x, y = probe.measure_axis(0), probe.measure_axis(1)
    stage_to_camera = np.column_stack([x.px_per_um, y.px_per_um])
    most, least = np.linalg.svd(stage_to_camera, compute_uv=False)
    if least < (1 - _MOST_DISTORTION) * most:
        raise CalibrationError(
            "X and Y do not move the picture equally and at right angles "
            f"({np.hypot(*x.px_per_um):.2f} and {np.hypot(*y.px_per_um):.2f} px/µm); check their step sizes"
        )
    (a, b), (c, d) = np.linalg.inv(stage_to_camera).tolist()
    geometry = Geometry(
        ((a, b), (c, d)), Position(x.backlash_um, y.backlash_um, z_um), microscope.geometry.settle_s
    )
    _refuse_disagreement(geometry.um_per_px, optical, by_graticule=config.optics.um_per_px is not None)
    _refuse_coarse(geometry.um_per_px)
    return geometry, x.overlaps + y.overlaps


def _overlaps_by_hand(microscope: Microscope, um_per_px: float, operator: Operator) -> list[Overlap]:
    """Ask for small moves until the view has gone both across and down."""
    overlaps: list[Overlap] = []
    before = microscope.camera.capture()
    for _ in range(_NUDGES):
        operator.nudge_slide()
        after = microscope.camera.capture()
        moved_px = shift_px(microscope.correct(before), microscope.correct(after), um_per_px)
        shares = np.abs(moved_px or (0, 0)) / before.shape[1::-1]
        if moved_px is None or shares.max() > 0.5:
            operator.tell("That was too far: most of the picture must stay in view.")
        elif shares.max() < 0.1:
            operator.tell("That was too little.")
        else:
            overlaps.append(Overlap(before, after, np.array(moved_px)))
            moves = np.array([overlap.moved_px for overlap in overlaps]) / before.shape[1::-1]
            if np.linalg.matrix_rank(moves, tol=0.08) == 2:
                return overlaps
            operator.tell("Good. Now the same at right angles to that.")
        before = after
    raise CalibrationError(f"{_NUDGES} moves gave no two overlapping pictures at right angles; try again")


def _optical_scale(frame: Image, config: Config) -> float:
    """The µm per pixel that owes nothing to the stage."""
    um_per_px = config.optics.um_per_px or estimate_um_per_px(frame)
    if um_per_px is None:
        raise CalibrationError(
            "too few red cells lie free to tell the scale; move to the monolayer, and focus"
        )
    return um_per_px


def _refuse_disagreement(by_stage: float, optical: float, *, by_graticule: bool) -> None:
    """A wrong step size would make every cell the wrong size, and the soft limits too."""
    tolerance = _GRATICULE_TOLERANCE if by_graticule else _RED_CELL_TOLERANCE
    if abs(by_stage / optical - 1) > tolerance:
        source = "optics.um_per_px says" if by_graticule else "the red cells say"
        raise CalibrationError(
            f"the stage's moves give {by_stage:.3f} µm/px, but {source} {optical:.3f}; multiply "
            f"um_per_step of X and Y by {optical / by_stage:.2f} (on GRBL, divide $100 and $101 by it)"
        )


def _refuse_coarse(um_per_px: float) -> None:
    if um_per_px > COARSEST_UM_PER_PX:
        raise CalibrationError(
            f"{um_per_px:.2f} µm/px is too coarse to type cells (the limit is {COARSEST_UM_PER_PX}); "
            "use a stronger objective, or a larger camera.size_px"
        )
