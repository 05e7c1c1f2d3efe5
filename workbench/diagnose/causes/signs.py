"""What one tensor shows of a mask, of clipping, of outliers, and of uneven channels."""

import numpy as np

from workbench.calibration.summary import holds_mask
from workbench.diagnose.suspect import counted
from workbench.diagnose.tensors import Fit, Sign
from workbench.graph.operators import MOVES
from workbench.graph.patterns import source

#: Ranges this many times apart cost the narrower one between two and three bits.
_UNEVEN = 6
_STRETCHED = 4
#: Clipping that the least squared error would choose adds less noise than rounding does.
_OVERCLIPPED = 4


def quantized_mask(fit: Fit) -> Sign | None:
    low, high = fit.seen.extremes
    if not np.isfinite(fit.step):  # statistics leave infinities out
        low = -np.inf
    scores = fit.seen.sample[fit.seen.sample > low / 2]
    spread = float(np.ptp(scores)) if scores.size else 0.0
    masks_scores = _feeds_softmax(fit) and low < -max(30, _STRETCHED * max(spread, high))
    if not (holds_mask(low, high) or masks_scores) or not spread:
        return None
    return Sign(
        fit.step / spread,
        f"{fit.tensor} holds masked values of {low:.3g}, so its step is {fit.step:.3g}, and the "
        f"real values, which span {spread:.3g}, get {counted(fit.levels(spread), 'level')}",
    )


def _feeds_softmax(fit: Fit) -> bool:
    graph = fit.case.graph
    reader = graph.by_name.get(fit.edge.reader)
    while reader and reader.op in MOVES | {"Add", "Cast", "Div", "Mul", "Where"}:
        reader = next(iter(graph.readers(reader.output)), None)
    return reader is not None and reader.op in ("Softmax", "LogSoftmax")


def clipping(fit: Fit) -> Sign | None:
    if fit.cut < _OVERCLIPPED:
        return None
    low, high = fit.seen.extremes
    return Sign(
        fit.cut,
        f"{fit.tensor} runs from {low:.3g} to {high:.3g} but keeps {fit.grid.low:.3g} to "
        f"{fit.grid.high:.3g}, which clips {100 * fit.clipped_share:.2g}% of its values",
    )


def outliers(fit: Fit) -> Sign | None:
    return _outlying_channels(fit) or _outlying_feeds(fit) or _outlying_values(fit)


def _outlying_channels(fit: Fit) -> Sign | None:
    spans, typical = fit.spans, float(np.median(fit.spans))
    wide = np.count_nonzero(spans > _STRETCHED * typical)
    if not (_is_token_vector(fit) and 0 < wide <= len(spans) / 8 and 0 < typical <= 2 * fit.narrow):
        return None
    return Sign(
        spans.max() / typical,
        f"In {fit.tensor}, {wide} of {len(spans)} channels stand out: channel {spans.argmax()} is "
        f"{spans.max() / typical:.0f} times as wide as the median one, which gets "
        f"{counted(fit.levels(typical), 'level')}",
    )


def _outlying_feeds(fit: Fit) -> Sign | None:
    whole, average = fit.spike
    if not whole >= _STRETCHED * average > 0:
        return None
    return Sign(
        whole / average,
        f"A few calibration values stretch the range of {fit.tensor} to {whole:.3g}, while that "
        f"of the average feed is {average:.3g}",
    )


def _outlying_values(fit: Fit) -> Sign | None:
    usual, (low, high) = fit.bulk, fit.calibrated
    if fit.unevenness >= _UNEVEN:  # a wide channel's values are few, but not rare
        usual = max(usual, float(fit.spans.max()))
    if fit.in_tail:  # an output's rare values are what it has to say
        usual = max(usual, fit.seen.span)
    if not min(fit.width, max(high, 0) - min(low, 0)) >= _STRETCHED * usual > 0:
        return None
    return Sign(
        fit.width / usual,
        f"Rare values stretch the range of {fit.tensor} to {fit.width:.3g}, while nearly all lie "
        f"within {usual:.3g} and get {counted(fit.levels(usual), 'level')}",
    )


def _is_token_vector(fit: Fit) -> bool:
    """Tell whether a tensor's channels are a matrix product's, and not a convolution's."""
    graph = fit.case.graph
    maker, readers = source(graph, fit.tensor), graph.readers(fit.tensor)
    after_gemm = maker is not None and maker.op == "Gemm"
    flat = fit.seen.axis == -1 or any(reader.op == "MatMul" for reader in readers)
    return flat and not after_gemm


def uneven_channels(fit: Fit) -> Sign | None:
    if fit.unevenness < _STRETCHED:
        return None
    return Sign(
        fit.unevenness,
        f"In {fit.tensor}, channel {fit.spans.argmax()} is {fit.unevenness:.0f} times as wide as "
        f"the narrowest quarter, which get at most {counted(fit.levels(fit.narrow), 'level')}",
    )
