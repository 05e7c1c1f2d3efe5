"""How time and memory grow with the size of the weights, the graph and the data.

    python -m tests.benchmarks.size [weights] [nodes] [samples] [evaluation]

Each measurement has a process of its own. `weights` writes 3 GB of temporary files at a time.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import workbench as wb
from tests.benchmarks.tools import peak_bytes

#: The number and the width of square weights that come to a little over 2 GiB.
WEIGHTS = {"many medium weights": (136, 2048), "a few huge weights": (3, 13824)}


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def build(nodes, constants, shape):
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name in ("t0", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "size", [x], [y], constants)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def stream(shape, count):
    random = np.random.default_rng(0)
    return (random.standard_normal(shape, np.float32) for _ in range(count))


def write_perceptron(folder, layers, width):
    """Write a model with external data, one weight at a time."""
    nodes, constants = [], []
    with Path(folder, "weights").open("wb") as file:
        for index, weight in enumerate(stream((width, width), layers)):
            tensor = TensorProto(name=f"w{index}", dims=weight.shape, data_type=TensorProto.FLOAT)
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": "weights", "offset": file.tell(), "length": weight.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            weight *= np.sqrt(2 / width)
            weight.tofile(file)
            constants.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"t{index}", tensor.name], [f"m{index}"]))
            nodes.append(helper.make_node("Relu", [f"m{index}"], [f"t{index + 1}"]))
    Path(folder, "model.onnx").write_bytes(build(nodes, constants, [4, width]).SerializeToString())


def quantize_file(folder, width):
    start = time.perf_counter()
    wb.quantize(Path(folder, "model.onnx"), stream((4, width), 8)).save(Path(folder, "int8.onnx"))
    return time.perf_counter() - start, peak_bytes()


def weights():
    for label, (layers, width) in WEIGHTS.items():
        with tempfile.TemporaryDirectory() as folder:
            alone(write_perceptron, folder, layers, width)
            size = Path(folder, "weights").stat().st_size
            seconds, peak = alone(quantize_file, folder, width)
        yield f"{label}, {size / 1e9:.2f} GB: {seconds:.0f} s, {peak / size:.2f} times its size"


def network(kind, blocks, side=8):
    """Return a chain of Convs, of residual blocks, or of Concats."""
    nodes, constants, random = [], [], np.random.default_rng(0)

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"t{len(nodes) + 1}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, outputs=8, gain=1.0):
        rotation = np.linalg.qr(random.standard_normal((8, 8)))[0][:outputs, :, None, None]
        constants.append(numpy_helper.from_array(np.float32(gain * rotation), f"w{len(nodes)}"))
        return add("Conv", x, constants[-1].name)

    x = "t0"
    for _ in range(blocks):
        if kind == "residual blocks":
            x = add("Add", x, conv(add("Relu", conv(x)), gain=0.02))
        elif kind == "Concats":
            x = add("Concat", conv(x, 4), conv(x, 4), axis=1)
        else:
            x = conv(x)
    return build(nodes, constants, [1, 8, side, side])


def quantize_network(kind, blocks, samples=16, side=8):
    wb.quantize(network(kind, 2), stream((1, 8, 8, 8), 2))  # the first call has imports to make
    model, start = network(kind, blocks, side), time.process_time()
    quantized = wb.quantize(model, stream((1, 8, side, side), samples)).model
    assert len(quantized.graph.node) > len(model.graph.node)
    return len(model.graph.node), time.process_time() - start, peak_bytes()


def nodes():
    for kind, blocks in {"Convs": 500, "residual blocks": 125, "Concats": 170}.items():
        small, large = (alone(quantize_network, kind, n) for n in (blocks, 10 * blocks))
        times = ", ".join(f"{count} nodes {seconds:.1f} s" for count, seconds, _ in (small, large))
        yield f"{kind}, in CPU time: {times}, {large[1] / small[1]:.1f} times as long"


def samples():
    few, many = (alone(quantize_network, "residual blocks", 8, n, 96)[2] for n in (200, 2000))
    yield f"200 samples {few / 1e6:.0f} MB, 2000 samples {many / 1e6:.0f} MB: {many / few - 1:+.1%}"


def evaluate_network(count, side=96):
    shape = 1, 8, side, side
    model = network("residual blocks", 2, side)
    result = wb.quantize(model, stream(shape, 16), evaluation=stream(shape, count))
    assert result.accuracy.samples == count
    return peak_bytes()


def evaluation():
    few, many = (alone(evaluate_network, n) for n in (200, 2000))
    yield f"200 evaluated {few / 1e6:.0f} MB, 2000 {many / 1e6:.0f} MB: {many / few - 1:+.1%}"


def main():
    parts = {part.__name__: part for part in (weights, nodes, samples, evaluation)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    for name in parser.parse_args().parts or parts:
        for line in parts[name]():
            print(line, flush=True)


if __name__ == "__main__":
    main()
