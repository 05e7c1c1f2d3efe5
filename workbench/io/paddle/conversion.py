"""Find a Paddle model's files, and convert them in a process of their own.

Paddle's libraries abort on input that they dislike, so only `worker.py` ever imports them.
"""

import glob
import importlib.util
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from workbench.errors import WorkbenchError, listed
from workbench.files import temporary_folder
from workbench.graph.graph import Array
from workbench.io.paddle.pairs import insert_pairs

WORKER = Path(__file__).with_name("worker.py")
_OUR_SUFFIXES = (".onnx", ".html", ".toml")


def is_paddle(path: Path) -> bool:
    """Say whether `path` is a Paddle program file, or a folder that holds one."""
    return bool(_programs(path))


def convert(path: Path) -> onnx.ModelProto:
    """Return the Paddle model at `path` in ONNX, with Q/DQ pairs for its quantization operators."""
    program = _only_program(path).absolute()
    if not all(importlib.util.find_spec(name) for name in ("paddle", "paddle2onnx")):
        raise WorkbenchError(
            f"{path} is a Paddle model, and reading one takes the paddle extra: "
            'pip install "quant-workbench[paddle]" (Python 3.11 or 3.12, on Linux or macOS).'
        )
    with temporary_folder() as folder:
        _run_worker("convert", program, folder)
        model = ir.from_proto(onnx.load(folder / "model.onnx", load_external_data=False))
        with np.load(folder / "quantizers.npz") as quantizers:
            insert_pairs(model, quantizers)
    return ir.to_proto(model)


def run(path: Path, feeds: Sequence[Mapping[str, Array]]) -> list[list[Array]]:
    """Return what Paddle itself gives for each feed."""
    with temporary_folder() as folder:
        for number, feed in enumerate(feeds):
            np.savez(folder / f"feed{number}.npz", allow_pickle=False, **feed)
        _run_worker("run", _only_program(path).absolute(), folder)
        outputs = []
        for number in range(len(feeds)):
            with np.load(folder / f"feed{number}.outputs.npz") as values:
                outputs.append(list(values.values()))
    return outputs


def files_of(path: Path) -> list[Path]:
    """Return a model's program and weights. The oldest layout has a file for each weight."""
    program = _only_program(path)
    if (weights := program.with_suffix(".pdiparams")).exists():
        return [program, *program.parent.glob(f"{glob.escape(weights.name)}*")]
    return [file for file in program.parent.iterdir() if file.suffix not in _OUR_SUFFIXES]


def _programs(path: Path) -> list[Path]:
    files = [*sorted(path.glob("*.pdmodel")), path / "__model__"] if path.is_dir() else [path]
    return [f for f in files if (f.suffix == ".pdmodel" or f.name == "__model__") and f.is_file()]


def _only_program(path: Path) -> Path:
    programs = [program for program in _programs(path) if not program.name.startswith("._")]
    if not programs:
        raise WorkbenchError(
            f"{path} holds no Paddle model: expected a .pdmodel or __model__ file."
        )
    if len(programs) > 1:
        names = listed(program.name for program in programs)
        raise WorkbenchError(f"{path} holds several Paddle models ({names}). Give the path of one.")
    return programs[0]


def _run_worker(job: str, program: Path, folder: Path) -> None:
    worker = subprocess.run(
        [sys.executable, "-P", "-X", "utf8", WORKER, job, program, folder],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if worker.returncode == 0:
        return
    refusal = folder / "refusal.txt"
    if refusal.exists():
        reason = refusal.read_text(encoding="utf-8")
    else:
        last_words = "\n".join(worker.stdout.strip().splitlines()[-6:])
        reason = f"The converter stopped with status {worker.returncode}:\n{last_words}"
    raise WorkbenchError(f"Cannot {job} the Paddle model {program}. {reason}")
