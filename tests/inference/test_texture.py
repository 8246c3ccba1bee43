import numpy as np
import pytest
from scipy import stats
from skimage.feature import graycomatrix, graycoprops

from preread_inference.texture import NAMES, features


def named(roi):
    return dict(zip(NAMES, features(roi[None].astype(np.float32))[0], strict=True))


def test_features_agree_with_scipy_and_scikit_image():
    roi = np.random.default_rng(0).gamma(2, 90, (64, 64)).clip(0, 1200) - 1024
    grey = (roi + 1024) / 1224
    levels = (np.sqrt(grey) * 31.999).astype(np.uint8)
    matrix = graycomatrix(levels, [1], np.radians([0, 45, 90, 135]), 32, True, True).mean(3, keepdims=True)
    theirs = {"energy": "ASM", "difference_moment": "contrast", "inverse_difference_moment": "homogeneity"}
    theirs |= {name: name for name in ("correlation", "variance", "entropy")}
    expected = {ours: graycoprops(matrix, name)[0, 0] for ours, name in theirs.items()}
    expected |= {"median": np.median(grey), "skewness": stats.skew(grey, None)}
    expected["kurtosis"] = np.log1p(stats.kurtosis(grey, None, fisher=False))

    measured = named(roi)

    assert len(measured) == 28
    assert {name: measured[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("dimension", [2.3, 2.8])
def test_the_fractal_dimension_of_a_brownian_surface_is_recovered(dimension):
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(64), np.fft.fftfreq(64))).clip(1 / 64)
    noise = np.fft.fft2(np.random.default_rng(1).standard_normal((64, 64)))
    surface = np.fft.ifft2(noise * frequency ** (dimension - 4)).real
    roi = -500 + 100 * (surface - surface.mean()) / surface.std()
    assert named(roi)["fractal_dimension"] == pytest.approx(dimension, abs=0.15)


def test_a_flat_roi_gives_numbers():
    assert np.isfinite(features(np.full((1, 64, 64), -1024, np.float32))).all()
