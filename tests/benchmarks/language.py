"""The workbench beside other tools on a language model: divergence, size, speed, time and memory.

    pip install -e ".[bench]"
    python -m tests.benchmarks.language FOLDER

The folder has a `model.onnx` with a cache, as Optimum exports it, and `input_ids` as
`[sequence, 1, token]` in `calibration.npz` and `evaluation.npz`. Files are judged in ONNX Runtime
alone: half of each sequence as a prompt, and the rest on the file's own cache.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from tests.benchmarks import cases
from tests.benchmarks.quality import race
from tests.benchmarks.tables import machine, show, with_interval
from tests.benchmarks.tools import peak_bytes
from workbench.measure.intervals import interval, resamples
from workbench.measure.latency import Timings


class Reader:
    def __init__(self, path):
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.session = ort.InferenceSession(path, options)
        self.run = partial(self.session.run, None)

    def feed(self, ids, cache=None):
        inputs = self.session.get_inputs()
        slots = [each for each in inputs if each.name.startswith("past_key_values")]
        cache = cache or [np.zeros((1, s.shape[1], 0, s.shape[3]), np.float32) for s in slots]
        places = np.arange(cache[0].shape[2] + ids.shape[1])[None]
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(places),
            "position_ids": places[:, cache[0].shape[2] :],
        } | {slot.name: past for slot, past in zip(slots, cache, strict=True)}
        return {each.name: known[each.name] for each in inputs}

    def log_shares(self, ids):
        prompt, rest = np.array_split(ids, 2, axis=1)
        first, *cache = self.run(self.feed(prompt))
        logits = np.concatenate([first[0], self.run(self.feed(rest, cache))[0][0]])[:-1]
        logits -= logits.max(-1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def sequences(folder, role):
    return [feed["input_ids"] for feed in cases.feeds(folder, role)]


def ours(folder, output, default):
    import workbench as wb

    recipe = wb.Recipe().enable("formats", default=default)
    wb.quantize(folder / "model.onnx", folder / "calibration.npz", recipe).save(output)


def with_4_bit_types(folder):
    return onnx.version_converter.convert_version(onnx.load(folder / "model.onnx"), 21)


def ort_dynamic(folder, output):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(folder / "model.onnx", output, per_channel=True, reduce_range=True)


def ort_blocks(folder, output, bits):
    from onnxruntime.quantization import matmul_nbits_quantizer as blocks

    operators = ("MatMul", "Gather") if bits == 4 else ("MatMul",)
    method = blocks.DefaultWeightOnlyQuantConfig(
        block_size=32, accuracy_level=4, op_types_to_quantize=operators, bits=bits
    )
    tool = blocks.MatMulNBitsQuantizer(with_4_bit_types(folder), bits, algo_config=method)
    tool.process()
    onnx.save(tool.model.model, output)


def nncf_aware(folder, output):
    import nncf

    feeds = list(map(Reader(folder / "model.onnx").feed, sequences(folder, "calibration")))
    model = nncf.compress_weights(
        with_4_bit_types(folder),
        mode=nncf.CompressWeightsMode.INT4_ASYM,
        group_size=32,
        dataset=nncf.Dataset(feeds),
        subset_size=len(feeds),
        awq=True,
        scale_estimation=True,
    )
    onnx.save(model, output)


TOOLS = {
    "ours": partial(ours, default="auto"),
    "ort-dynamic": ort_dynamic,
    "ours-w8": partial(ours, default="w8"),
    "ort-8bit": partial(ort_blocks, bits=8),
    "ours-w4": partial(ours, default="w4"),
    "ort-4bit": partial(ort_blocks, bits=4),
    "nncf-4bit-aware": nncf_aware,
}


def make(tool, folder, output):
    """Run a tool in a process of its own, and return its seconds and its peak of memory."""
    print(tool, file=sys.stderr)
    command = [sys.executable, "-m", __spec__.name, folder, "--tools", tool, "--only-make", output]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=cases.DATA.parent)
    return json.loads(done.stdout.splitlines()[-1])


def judge(folder, files, count, seconds):
    """Return a row of text for each of `files`, which are by tool, and start with float's."""
    data, readers = sequences(folder, "evaluation")[:count], list(map(Reader, files.values()))

    def figures(ids):
        exact = readers[0].log_shares(ids)
        for logs in (exact, *(reader.log_shares(ids) for reader in readers[1:])):
            loss = -np.take_along_axis(logs, ids[0, 1:, None], 1).mean()
            yield (np.exp(exact) * (exact - logs)).sum(-1).mean(), loss

    divergences, losses = np.transpose([list(figures(ids)) for ids in data])
    start, rest = np.array_split(data[0], 2, axis=1)
    prompt = readers[0].feed(start)
    phases = {"prompt": prompt, "token": readers[0].feed(rest[:, :1], readers[0].run(prompt)[1:])}
    runs = [reader.run for reader in readers]
    times = {phase: Timings(race(runs, feed, seconds)) for phase, feed in phases.items()}
    for place, (tool, path) in enumerate(files.items()):
        own = divergences[place]
        bounds = interval(own[list(resamples(len(own))),].mean(axis=1))
        yield {
            "tool": tool,
            "divergence": with_interval(own.mean(), bounds, ".2g") if place else "",
            "perplexity": f"{np.exp(losses[place].mean()):.1f}",
            "MB": f"{path.stat().st_size / 1e6:.0f}",
        } | {name: with_interval(*t.speedup(0, place)) for name, t in times.items() if place}


def main():
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    add = parser.add_argument
    add("folder", type=lambda text: Path(text).expanduser().resolve())
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    add("--sequences", type=int, default=32, help="the most evaluation sequences to use")
    add("--seconds", type=float, default=3, help="how long each file is timed, in each phase")
    add("--only-make", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only_make:
        logging.disable(logging.WARNING)
        start = time.perf_counter()
        TOOLS[options.tools[0]](options.folder, options.only_make)
        return print(f"\n{json.dumps([time.perf_counter() - start, peak_bytes()])}")

    print(machine("onnxruntime"))
    with tempfile.TemporaryDirectory() as scratch:
        files = {tool: Path(scratch, f"{tool}.onnx") for tool in options.tools}
        costs = {tool: make(tool, options.folder, path) for tool, path in files.items()}
        files = {"float": options.folder / "model.onnx"} | files
        rows = list(judge(options.folder, files, options.sequences, options.seconds))
    for row in rows[1:]:
        seconds, peak = costs[row["tool"]]
        row["seconds to make"] = f"{seconds:.0f}"
        row["peak, times the model"] = f"{peak / files['float'].stat().st_size:.1f}"
    return show(f"{options.folder.name}: speeds against float, 95% intervals", rows)


if __name__ == "__main__":
    main()
