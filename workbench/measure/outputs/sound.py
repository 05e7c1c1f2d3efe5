"""Comparing two sounds by their spectra, after stretching one in time to fit the other."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.graph.graph import Array

_WINDOW, _HOP, _BANDS = 1024, 256, 32
_STARTS = np.geomspace(16, _WINDOW // 2 + 16, _BANDS, endpoint=False).astype(int) - 16
#: A longer sound has its frames further apart, since aligning takes their number squared.
_MOST_FRAMES = 2000
#: Nothing is heard this many dB below the loudest band.
_DEPTH = 60
#: A sound's pauses are this share of its frames of this length.
_PAUSES, _PAUSE_FRAME = 0.05, 512
#: Noise that is as loud as the pauses counts as this much noise over signal.
PAUSE_NOISE = 0.02


def aligned_spectra(wanted: Array, got: Array) -> tuple[Array, Array]:
    """Return the power of both as `[frame, band]`, with a frame of `got` for each of `wanted`."""
    hop = max(_HOP, max(wanted.size, got.size) // _MOST_FRAMES)
    ours, theirs = _power(wanted, hop), _power(got, hop)
    floor = _floor(ours)
    ours, theirs = ours + floor, theirs + floor
    return ours, theirs[_warp(np.log(ours), np.log(theirs))]


def spectral_distances(ours: Array, theirs: Array) -> Array:
    """Return each frame's log-spectral distance: the RMS of the bands' differences, in dB."""
    return np.asarray(np.sqrt(np.mean((10 * np.log10(theirs / ours)) ** 2, axis=1)))


def pauses(wave: Array) -> tuple[Array, float]:
    """Return which values lie in the quietest frames, and their mean power."""
    frames = np.arange(wave.size) // _PAUSE_FRAME
    power = np.bincount(frames, np.square(wave.ravel(), dtype=np.float64)) / np.bincount(frames)
    quiet = power <= np.quantile(power, _PAUSES)
    return quiet[frames].reshape(wave.shape), float(power[quiet].mean() + _floor(power))


class LogSpectrum:
    """How small changes to a wave move the logarithm of each band's amplitude, to first order.

    The squares add up to the mean square of the spectral distance in dB, times `scale²`.
    """

    def __init__(self, wave: Array, scale: float) -> None:
        values, power = spectrum(wave, _HOP), _power(wave, _HOP)
        self._wave, self.shape = wave, power.shape
        self._bands = np.searchsorted(_STARTS, np.arange(values.shape[1]), "right") - 1
        self._slopes = values / (power + _floor(power))[:, self._bands] / np.sqrt(power.size)
        self._slopes *= scale * 20 / np.log(10)

    def weigh(self, error: Array) -> Array:
        moved = (self._slopes.conj() * spectrum(error, _HOP)).real
        return np.asarray(np.add.reduceat(moved, _STARTS, axis=1))

    def transposed(self, probe: Array) -> Array:
        values = self._slopes * probe[:, self._bands]
        frames = np.fft.ifft(values, _WINDOW).real * _WINDOW * np.hanning(_WINDOW)
        places = np.arange(len(frames))[:, None] * _HOP + np.arange(_WINDOW)
        padded = np.bincount(places.ravel(), frames.ravel(), self._wave.size + _WINDOW)
        return padded[_WINDOW // 2 : -_WINDOW // 2].astype(np.float32).reshape(self._wave.shape)


def spectrum(wave: Array, hop: int) -> Array:
    """Return the short-time Fourier transform, as `[frame, frequency]`."""
    padded = np.pad(wave.ravel(), (_WINDOW // 2, _WINDOW // 2))
    return np.fft.rfft(sliding_window_view(padded, _WINDOW)[::hop] * np.hanning(_WINDOW))


def _power(wave: Array, hop: int) -> Array:
    return np.asarray(np.add.reduceat(np.abs(spectrum(wave, hop)) ** 2, _STARTS, axis=1))


def _floor(power: Array) -> float:
    return float(max(power.max(), 1e-12) * 10 ** (-_DEPTH / 10))


def _warp(ours: Array, theirs: Array) -> Array:
    """Dynamic time warping: for each of our frames, theirs stays, or goes on by one or two."""
    squares = (ours**2).sum(1)[:, None] + (theirs**2).sum(1) - 2 * ours @ theirs.T
    costs = np.sqrt(np.nan_to_num(squares, nan=0).clip(0))
    total = np.r_[0, np.full(len(theirs) - 1, np.inf)]
    moves = np.zeros(costs.shape, np.int8)
    for frame in range(1, len(ours)):
        padded = np.r_[np.inf, np.inf, total]
        before = np.stack([padded[2:], padded[1:-1], padded[:-2]])
        moves[frame], total = before.argmin(0), before.min(0) + costs[frame]
    path = [min(len(theirs) - 1, 2 * (len(ours) - 1))]
    for frame in range(len(ours) - 1, 0, -1):
        path.append(path[-1] - int(moves[frame, path[-1]]))
    return np.array(path[::-1])
