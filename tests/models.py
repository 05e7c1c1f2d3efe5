"""Small models and data for tests."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

from workbench.io.load import load
from workbench.measure.ends import like


def model(text, opset=17, **constants):
    """Parse a graph in ONNX's text format. A tuple stands for random weights of that shape.

    Each unnamed node takes the name of its first output.
    """
    parsed = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {text}')
    random = np.random.default_rng(0)
    for name, value in constants.items():
        if isinstance(value, tuple):
            value = random.standard_normal(value) / np.sqrt(np.prod(value[1:]) if value[1:] else 9)
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        parsed.graph.initializer.append(numpy_helper.from_array(array, name))
    for node in all_nodes(parsed.graph):
        node.name = node.name or node.output[0]
    return parsed


def loaded(proto):
    """Return the graph that passes start from."""
    return load(proto).normalized


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)


def ops(proto):
    """Return the operator types of a model, in every scope."""
    return [node.op_type for node in all_nodes(proto.graph)]


def feeds(proto, count=32, seed=1):
    """Return normally distributed feeds. A free dimension has size 1."""
    random = np.random.default_rng(seed)
    shapes = {
        v.name: [d.dim_value or 1 for d in v.type.tensor_type.shape.dim] for v in proto.graph.input
    }
    return [
        {name: random.standard_normal(shape).astype(np.float32) for name, shape in shapes.items()}
        for _ in range(count)
    ]


def run(proto, data, optimize=True):
    """Return every output for every feed, as one vector."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(proto.SerializeToString(), options)
    return np.concatenate([out.ravel() for feed in data for out in session.run(None, feed)])


def run_on(snapshot, data):
    """Return the same from a snapshot's own target."""
    runner = like(snapshot.plan.graph, snapshot.target.open(snapshot.file), snapshot.file)
    return np.concatenate([out.ravel() for feed in data for out in runner(feed).values()])


def sqnr(original, other, data, optimize=True):
    """Return how close two models' outputs are, in dB, measured without the product."""
    return decibels(run(original, data, optimize), run(other, data, optimize))


def decibels(expected, actual):
    expected, actual = expected.astype(np.float64), actual.astype(np.float64)
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((actual - expected) ** 2), 1e-30))


def kernels(result):
    """Return the kernel that ran for each node, leaving out conversions."""
    table = result.kernels
    table = table[~table.kernel.str.contains("uantizeLinear|Transpose$|Reorder|^Sum$")]
    return dict(zip(table.node[::-1], table.kernel[::-1], strict=True))


def step_of(result, tensor):
    """Return a tensor's steps."""
    return result.scales.query("tensor == @tensor").step.to_numpy()


def declined(result, name):
    """Return the reasons for which a pass left nodes alone."""
    changes = result.steps[name].changes.query("action == 'declined'")
    return dict(zip(changes.node, changes.reason, strict=True))
