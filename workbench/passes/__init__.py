"""The passes, one to a file."""

from workbench.passes.base import BasePass
from workbench.passes.place.compute_qdq import ComputeQdq
from workbench.passes.place.elementwise_qdq import ElementwiseQdq
from workbench.passes.place.embedding_qdq import EmbeddingQdq
from workbench.passes.place.every_op_qdq import EveryOpQdq
from workbench.passes.place.formats import Formats
from workbench.passes.place.integer_io import IntegerIo
from workbench.passes.place.keep_float import KeepFloat
from workbench.passes.place.pool_qdq import PoolQdq
from workbench.passes.place.protect_outputs import ProtectOutputs
from workbench.passes.place.protect_sensitive import ProtectSensitive
from workbench.passes.place.remaining_qdq import RemainingQdq
from workbench.passes.place.residual_qdq import ResidualQdq
from workbench.passes.place.subgraph_qdq import SubgraphQdq
from workbench.passes.prepare.affine_conv import AffineConv
from workbench.passes.prepare.bound_masks import BoundMasks
from workbench.passes.prepare.einsum_matmul import EinsumMatmul
from workbench.passes.prepare.fix_shapes import FixShapes
from workbench.passes.prepare.fold_batchnorm import FoldBatchnorm
from workbench.passes.prepare.fold_constants import FoldConstants
from workbench.passes.prepare.fuse_activations import FuseActivations
from workbench.passes.prepare.import_qdq import ImportQdq
from workbench.passes.prepare.remove_identity import RemoveIdentity
from workbench.passes.prepare.share_shapes import ShareShapes
from workbench.passes.prepare.subpixel_conv import SubpixelConv
from workbench.passes.prepare.tie_tables import TieTables
from workbench.passes.repair.adaptive_rounding import AdaptiveRounding
from workbench.passes.repair.bias_correction import BiasCorrection
from workbench.passes.repair.saturation_guard import SaturationGuard
from workbench.passes.scale.activation_ranges import ActivationRanges
from workbench.passes.scale.channel_scales import ChannelScales
from workbench.passes.scale.concat_scales import ConcatScales
from workbench.passes.scale.equalize import Equalize
from workbench.passes.scale.smooth import Smooth

#: In the order in which they run.
BUILT_IN: tuple[type[BasePass], ...] = (
    ImportQdq,
    FixShapes,
    FoldConstants,
    RemoveIdentity,
    ShareShapes,
    EinsumMatmul,
    FoldBatchnorm,
    FuseActivations,
    AffineConv,
    SubpixelConv,
    TieTables,
    BoundMasks,
    SubgraphQdq,
    ComputeQdq,
    ResidualQdq,
    PoolQdq,
    ElementwiseQdq,
    EmbeddingQdq,
    RemainingQdq,
    EveryOpQdq,
    ProtectOutputs,
    Formats,
    ProtectSensitive,
    KeepFloat,
    IntegerIo,
    Equalize,
    Smooth,
    ActivationRanges,
    ConcatScales,
    ChannelScales,
    SaturationGuard,
    AdaptiveRounding,
    BiasCorrection,
)
