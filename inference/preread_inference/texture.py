"""The 28 texture features of a lung ROI that the diffuse lung disease paper lists."""

import numpy as np
from scipy import ndimage
from skimage.feature import graycomatrix

from preread_inference.decision import Floats
from preread_inference.imaging.geometry import Pixels

NAMES = (
    *("mean", "median", "deviation", "skewness", "kurtosis"),
    *("energy", "difference_moment", "correlation", "variance", "inverse_difference_moment"),
    *("sum_average", "sum_variance", "sum_entropy", "entropy", "difference_variance", "difference_entropy"),
    *("information_correlation_1", "information_correlation_2", "maximal_correlation"),
    *("laws_wave", "laws_wave_invariant", "laws_ripple", "laws_ripple_invariant", "laws_level"),
    *("spectrum_deviation", "spectrum_mean", "spectrum_median", "fractal_dimension"),
)
_RANGE_HU = (-1024, 200)
_GREY_LEVELS = 32
_DIRECTIONS = np.radians([0, 45, 90, 135])
_LEVEL, _WAVE, _RIPPLE = np.array([[1, 4, 6, 4, 1], [-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]], np.float32) / 16
_TAPERED_SHARE = 0.5
_TINY = 1e-12


def features(rois: Pixels) -> Pixels:
    """[ROIs, size, size] in HU to [ROIs, 28]. Energies and powers are given as logarithms."""
    grey = ((rois.clip(*_RANGE_HU) - _RANGE_HU[0]) / np.ptp(_RANGE_HU)).astype(np.float32)
    columns = [*_first_order(grey), *_haralick(grey), *_laws(grey), *_spectrum(grey)]
    return np.stack(columns, axis=1).astype(np.float32)


def _first_order(grey: Pixels) -> list[Floats]:
    values = grey.reshape(len(grey), -1)
    mean, deviation = values.mean(axis=1), values.std(axis=1)
    standard = (values - mean[:, None]) / (deviation[:, None] + 1e-6)
    squares = standard * standard
    kurtosis = np.log1p((squares * squares).mean(axis=1))
    return [mean, np.median(values, axis=1), deviation, (squares * standard).mean(axis=1), kurtosis]


def _haralick(grey: Pixels) -> list[Floats]:
    """Haralick, Shanmugam and Dinstein (1973), on the mean matrix of four directions at one pixel."""
    # Steps are finer toward air, where normal lung and emphysema differ.
    levels = (np.sqrt(grey) * (_GREY_LEVELS - 1e-3)).astype(np.uint8)
    joint = np.stack(
        [
            graycomatrix(roi, [1], _DIRECTIONS, _GREY_LEVELS, symmetric=True, normed=True).mean(axis=(2, 3))
            for roi in levels
        ]
    )
    flat, margin = joint.reshape(len(joint), -1), joint.sum(axis=2)
    i, j = np.indices(joint.shape[1:]).reshape(2, -1)
    sums, differences = flat @ np.eye(2 * _GREY_LEVELS)[i + j], flat @ np.eye(_GREY_LEVELS)[abs(i - j)]
    (mean, variance), (sum_mean, sum_variance) = _moments(margin), _moments(sums)
    entropy, margin_entropy = _entropy(flat), _entropy(margin)
    # The matrix is symmetric, so HXY1 = HXY2 = 2 HX, and Q's eigenvalues are the squares of these.
    information = np.maximum(2 * margin_entropy - entropy, 0)
    root = np.sqrt(margin + _TINY)
    eigenvalues = np.abs(np.linalg.eigvalsh(joint / root[:, :, None] / root[:, None, :]))
    return [
        (flat * flat).sum(axis=1),
        flat @ (i - j) ** 2,
        (flat @ (i * j) - mean**2) / (variance + 1e-6),
        variance,
        flat @ (1 / (1 + (i - j) ** 2)),
        sum_mean,
        sum_variance,
        _entropy(sums),
        entropy,
        _moments(differences)[1],
        _entropy(differences),
        -information / (margin_entropy + 1e-6),
        np.sqrt(1 - np.exp(-2 * information)),
        np.sort(eigenvalues, axis=1)[:, -2],
    ]


def _moments(histograms: Floats) -> tuple[Floats, Floats]:
    bins = np.arange(histograms.shape[1])
    mean = histograms @ bins
    return mean, np.maximum(histograms @ bins**2 - mean**2, 0)


def _entropy(shares: Floats) -> Floats:
    return np.asarray(-(shares * np.log(shares + _TINY)).sum(axis=1))


def _laws(grey: Pixels) -> list[Floats]:
    """W5W5, W5L5 with L5W5, R5R5, R5L5 with L5R5, and L5L5."""
    kernels = {"L": _LEVEL, "W": _WAVE, "R": _RIPPLE}
    down = {name: ndimage.correlate1d(grey, kernel, axis=1) for name, kernel in kernels.items()}

    def energy(*masks: str) -> Floats:
        responses = (
            ndimage.correlate1d(down[first], kernels[second], axis=2) for first, second in map(tuple, masks)
        )
        return np.asarray(
            np.log(np.mean([np.abs(each).mean(axis=(1, 2)) for each in responses], axis=0) + 1e-6)
        )

    return [energy("WW"), energy("WL", "LW"), energy("RR"), energy("RL", "LR"), energy("LL")]


def _spectrum(grey: Pixels) -> list[Floats]:
    """Under a tapered cosine window. Power that falls as 1 / f^b has the fractal dimension (8 - b) / 2."""
    size = grey.shape[-1]
    from_edge = 1 - np.abs(np.linspace(-1, 1, size, dtype=np.float32))
    taper = np.sin(np.pi / 2 * np.minimum(from_edge / _TAPERED_SHARE, 1)) ** 2
    centred = grey - grey.mean(axis=(1, 2), keepdims=True)
    power = (np.abs(np.fft.rfft2(centred * np.outer(taper, taper))) ** 2).reshape(len(grey), -1)
    radius = np.rint(size * np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))).ravel()
    radii = np.arange(2, size // 2)
    rings = radius[:, None] == radii
    falling = -np.polyfit(np.log(radii), np.log(power @ (rings / rings.sum(axis=0)) + _TINY).T, 1)[0]
    statistics = (power.std(axis=1), power.mean(axis=1), np.median(power, axis=1))
    return [*(np.log(each + _TINY) for each in statistics), (8 - falling) / 2]
