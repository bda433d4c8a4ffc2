import cv2
import numpy as np
import pytest

from leukoscope.simulator import optics
from leukoscope.simulator.scene import Focus, View, paint
from leukoscope.simulator.smear import Smear, TrueCell
from leukoscope.vision.sharpness import contrast, sharpness, texture
from virtual import small_scope

UM_PER_PX = 0.21
VIEW = View((0.0, 0.0), (256, 256), UM_PER_PX, np.eye(2))


def flat(defocus_um):
    return Focus(lambda x_um, _: np.full(x_um.shape, defocus_um), 1.0)


def by_abbe(image, z_um, delay_um, colour_focus_um, condenser):
    """Light from each point of the condenser in turn, through NA 0.65, with no approximation of weak cells."""
    passed = image / 240
    path_um = delay_um * cv2.GaussianBlur(-np.log(passed[..., 0]), (0, 0), 0.35 / UM_PER_PX)
    axis = np.fft.fftfreq(len(image), UM_PER_PX)
    points = np.sqrt((np.arange(9) + 0.5) / 9) * np.exp(2.4j * np.arange(9))
    light = np.zeros(image.shape)
    for colour, wave_um in enumerate((0.46, 0.54, 0.61)):
        spectrum = np.fft.fft2(np.sqrt(passed[..., colour]) * np.exp(2j * np.pi * path_um / wave_um))
        for point in points * condenser / wave_um:
            squared = (axis + point.real) ** 2 + (axis[:, None] + point.imag) ** 2
            axial = np.sqrt(np.maximum(wave_um**-2 - squared, 0))
            pupil = (squared <= (0.65 / wave_um) ** 2) * np.exp(
                -2j * np.pi * (z_um - colour_focus_um[colour]) * axial
            )
            light[..., colour] += np.abs(np.fft.ifft2(spectrum * pupil)) ** 2 / len(points)
    return cv2.convertScaleAbs(light, alpha=225)


@pytest.mark.parametrize(
    ("delay_um", "colour_focus_um", "condenser", "sharpest_um"),
    [
        (0.1, (0.3, 0, 0.2), 0.45, 0.0),
        (1.2, (0.3, 0, 0.2), 0.45, 0.5),
        (1.2, (-0.3, 0, -0.3), 0.45, 0.5),
        (1.2, (-0.4, 0, 0.4), 0.35, 0.5),
    ],
)
def test_sharpness_finds_focus_by_a_fuller_theory_of_the_image(
    delay_um, colour_focus_um, condenser, sharpest_um
):
    field = paint(Smear(1, thickness=0.9), VIEW, [])[:192, :192]
    heights_um = np.arange(-2.5, 3, 0.5)
    frames = [by_abbe(field, z_um, delay_um, colour_focus_um, condenser) for z_um in heights_um]
    best = np.argmax([sharpness(frame, UM_PER_PX) for frame in frames])
    assert heights_um[best] == pytest.approx(sharpest_um, abs=0.5)


@pytest.mark.parametrize("mount", optics.MOUNTS)
@pytest.mark.parametrize("label", ["neutrophil", "lymphocyte"])
def test_white_cells_are_sharpest_at_no_defocus(mount, label):
    smear, heights_um = Smear(thickness=0, mount=mount), np.arange(-2, 2.1, 0.2)
    frames = [paint(smear, VIEW, [TrueCell(0, 0, label, 3)], flat(z_um)) for z_um in heights_um]
    grain = [cv2.Laplacian(frame[108:148, 108:148, 1], cv2.CV_32F, ksize=3).var() for frame in frames]
    assert abs(heights_um[np.argmax(grain)]) < 0.3


def test_contrast_peaks_well_past_focus_only_on_a_dry_smear():
    field, heights_um = paint(Smear(1, thickness=0.9), VIEW, []), np.arange(-4, 4, 0.25)
    dry, mounted = (
        heights_um[
            np.argmax(
                [contrast(optics.defocus(field, z, UM_PER_PX, mount=mount), UM_PER_PX) for z in heights_um]
            )
        ]
        for mount in ("dry", "mounted")
    )
    assert 0 < mounted < 1 < dry


@pytest.mark.parametrize("mount", optics.MOUNTS)
@pytest.mark.parametrize("defocus_um", [-3, 3])
def test_cells_defocused_one_by_one_match_a_field_defocused_whole(mount, defocus_um):
    smear = Smear(1, thickness=0.9, mount=mount)
    whole = optics.defocus(paint(smear, VIEW, []), defocus_um, UM_PER_PX, mount=mount)
    by_cell = paint(smear, VIEW, [], flat(defocus_um))
    assert contrast(by_cell, UM_PER_PX) == pytest.approx(contrast(whole, UM_PER_PX), rel=0.2)


def test_relief_acts_within_a_field():
    def unevenness(tilt_um_per_mm):
        scope = small_scope(
            per_mm2=0, start_defocus_um=0, ripple_um=0, tilt_um_per_mm=tilt_um_per_mm, size_px=(800, 600)
        )
        tiles = texture(scope.render(), 0.35)
        return np.max(tiles.detail / tiles.bodies) / np.min(tiles.detail / tiles.bodies)

    assert unevenness(0) < 2
    assert unevenness(10) > 5
