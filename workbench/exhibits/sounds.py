"""Waves with their spectrograms, and as files to play."""

import io
import wave

import numpy as np

from workbench.exhibits import canvas
from workbench.exhibits.contents import Sounds
from workbench.graph.graph import Array
from workbench.measure.outputs.sound import spectrum

#: ONNX does not record a sound's rate. This one is between the usual ones of speech.
RATE = 22_050
#: The most frames that are drawn, and the dB from the loudest down to black.
_FRAMES, _DEPTH = 720, 80
#: A row has the loudest of this many frequencies, so that a whistle keeps its strength.
_BINS = 4


def sounds(waves: dict[str, Array]) -> Sounds:
    """Return waves on one scale of loudness and of time. Channels follow one another."""
    waves = {name: np.nan_to_num(each.ravel().astype(np.float32)) for name, each in waves.items()}
    longest = max(map(len, waves.values()))
    peak = max(np.abs(each).max(initial=1) for each in waves.values())
    amplitudes = {
        name: np.abs(spectrum(np.pad(each, (0, longest - len(each))), longest // _FRAMES + 1))
        for name, each in waves.items()
    }
    loudest = max(each.max() for each in amplitudes.values()) or 1

    def drawn(amplitude: Array) -> Array:
        peaks = np.maximum.reduceat(amplitude, range(0, amplitude.shape[1], _BINS), axis=1)
        decibels = 20 * np.log10(np.maximum(peaks / loudest, 1e-9))
        return canvas.heat(1 + decibels.T[::-1] / _DEPTH)

    lengths = list(map(len, waves.values()))
    first, last = lengths[0], lengths[-1]
    change = abs(last - first) / max(first, 1)
    return Sounds(
        {name: each / peak for name, each in waves.items()},
        {name: drawn(each) for name, each in amplitudes.items()},
        f"The quantized sound is {change:.1%} {'longer' if last > first else 'shorter'}."
        * (first != last),
    )


def wav(values: Array) -> bytes:
    """Return a WAV file of a wave."""
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, len(values), "NONE", ""))
        writer.writeframes(np.rint(values * 32767).astype(np.int16).tobytes())
    return file.getvalue()
