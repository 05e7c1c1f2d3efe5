"""What one tensor shows of a mask, of clipping, of outliers, and of uneven channels."""

import numpy as np

from workbench.calibration.summary import holds_mask
from workbench.diagnose.suspect import counted
from workbench.diagnose.tensors import QuantizedTensor, Sign
from workbench.graph.operators import MOVES
from workbench.graph.patterns import source

#: Ranges this many times apart cost the narrower one between two and three bits.
_UNEVEN = 6
_STRETCHED = 4
#: Clipping that the least squared error would choose adds less noise than rounding does.
_OVERCLIPPED = 4


def quantized_mask(tensor: QuantizedTensor) -> Sign | None:
    low, high = tensor.seen.extremes
    if not np.isfinite(tensor.step):  # statistics leave infinities out
        low = -np.inf
    scores = tensor.seen.sample[tensor.seen.sample > low / 2]
    spread = float(np.ptp(scores)) if scores.size else 0.0
    masks_scores = _feeds_softmax(tensor) and low < -max(30, _STRETCHED * max(spread, high))
    if not (holds_mask(low, high) or masks_scores) or not spread:
        return None
    return Sign(
        tensor.step / spread,
        f"{tensor.name} holds masked values of {low:.3g}, so its step is {tensor.step:.3g}, "
        f"and the real values, which span {spread:.3g}, get "
        f"{counted(tensor.levels(spread), 'level')}",
    )


def _feeds_softmax(tensor: QuantizedTensor) -> bool:
    graph = tensor.experiment.graph
    reader = graph.by_name.get(tensor.edge.reader)
    while reader and reader.op in MOVES | {"Add", "Cast", "Div", "Mul", "Where"}:
        reader = next(iter(graph.readers(reader.output)), None)
    return reader is not None and reader.op in ("Softmax", "LogSoftmax")


def clipping(tensor: QuantizedTensor) -> Sign | None:
    if tensor.cut < _OVERCLIPPED:
        return None
    low, high = tensor.seen.extremes
    return Sign(
        tensor.cut,
        f"{tensor.name} runs from {low:.3g} to {high:.3g} but keeps {tensor.grid.low:.3g} to "
        f"{tensor.grid.high:.3g}, which clips {100 * tensor.clipped_share:.2g}% of its values",
    )


def outliers(tensor: QuantizedTensor) -> Sign | None:
    return _outlying_channels(tensor) or _outlying_feeds(tensor) or _outlying_values(tensor)


def _outlying_channels(tensor: QuantizedTensor) -> Sign | None:
    spans, typical = tensor.spans, float(np.median(tensor.spans))
    wide = np.count_nonzero(spans > _STRETCHED * typical)
    if not (
        _is_token_vector(tensor) and 0 < wide <= len(spans) / 8 and 0 < typical <= 2 * tensor.narrow
    ):
        return None
    return Sign(
        spans.max() / typical,
        f"In {tensor.name}, {wide} of {len(spans)} channels stand out: channel {spans.argmax()} is "
        f"{spans.max() / typical:.0f} times as wide as the median one, which gets "
        f"{counted(tensor.levels(typical), 'level')}",
    )


def _outlying_feeds(tensor: QuantizedTensor) -> Sign | None:
    whole, average = tensor.spike
    if not whole >= _STRETCHED * average > 0:
        return None
    return Sign(
        whole / average,
        f"A few calibration values stretch the range of {tensor.name} to {whole:.3g}, while that "
        f"of the average feed is {average:.3g}",
    )


def _outlying_values(tensor: QuantizedTensor) -> Sign | None:
    usual, (low, high) = tensor.bulk, tensor.calibrated
    if tensor.unevenness >= _UNEVEN:  # a wide channel's values are few, but not rare
        usual = max(usual, float(tensor.spans.max()))
    if tensor.in_tail:  # an output's rare values are what it has to say
        usual = max(usual, tensor.seen.span)
    if not min(tensor.width, max(high, 0) - min(low, 0)) >= _STRETCHED * usual > 0:
        return None
    return Sign(
        tensor.width / usual,
        f"Rare values stretch the range of {tensor.name} to {tensor.width:.3g}, while nearly all "
        f"lie within {usual:.3g} and get {counted(tensor.levels(usual), 'level')}",
    )


def _is_token_vector(tensor: QuantizedTensor) -> bool:
    """Tell whether a tensor's channels are a matrix product's, and not a convolution's."""
    graph = tensor.experiment.graph
    maker, readers = source(graph, tensor.name), graph.readers(tensor.name)
    after_gemm = maker is not None and maker.op == "Gemm"
    flat = tensor.seen.axis == -1 or any(reader.op == "MatMul" for reader in readers)
    return flat and not after_gemm


def uneven_channels(tensor: QuantizedTensor) -> Sign | None:
    if tensor.unevenness < _STRETCHED:
        return None
    return Sign(
        tensor.unevenness,
        f"In {tensor.name}, channel {tensor.spans.argmax()} is {tensor.unevenness:.0f} times as "
        "wide as the narrowest quarter, which get at most "
        f"{counted(tensor.levels(tensor.narrow), 'level')}",
    )
