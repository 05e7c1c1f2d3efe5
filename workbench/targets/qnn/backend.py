"""QNN's HTP back end, in processes of its own. Off the device, it is an emulator."""

import json
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from workbench.errors import WorkbenchError
from workbench.files import temporary_space
from workbench.graph.graph import Array, Graph
from workbench.io.write import write
from workbench.progress import check

WORKER = Path(__file__).with_name("worker.py")


class CannotRun(WorkbenchError):  # noqa: N818
    """The back end has refused a model or a feed, or has crashed."""


class Process:
    """One compiled model, with these options of the provider. It runs one feed at a time."""

    def __init__(self, graph: Graph, **options: str) -> None:
        self._graph = graph
        job = {"inputs": graph.inputs, "libraries": list(map(str, graph.libraries))}
        with temporary_space():
            folder = tempfile.TemporaryDirectory(prefix="workbench-", ignore_cleanup_errors=True)
            #: Where it works, and writes what its options ask for.
            self.folder = Path(folder.name)
            write(graph, self.folder / "model.onnx", "weights.data")
            (self.folder / "job.json").write_text(json.dumps(job | {"options": options}))
        self._process = subprocess.Popen(
            [sys.executable, "-P", WORKER],
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,  # or interrupting a kernel would end those that are idle
        )
        self.close = weakref.finalize(self, _end, self._process, folder)
        #: The name and the operator of each node that it has left to the CPU.
        self.on_cpu: list[tuple[str, str]] = self._reply("cannot open the model")["cpu"]

    def __call__(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        path = self.folder / "feed.npz"
        with temporary_space():
            np.savez(path, *(feed[name] for name in self._graph.inputs), allow_pickle=False)
        self._reply("fails on a feed", path.name)
        with np.load(path) as arrays:
            return dict(zip(self._graph.outputs, arrays.values(), strict=True))

    def _reply(self, failing: str, request: str = "") -> Any:
        """Wait for the worker. If that is broken off, or it fails, it is ended."""
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        with ThreadPoolExecutor(1) as pool:
            try:
                if request and process.poll() is None:
                    process.stdin.write(f"{request}\n".encode())
                line = pool.submit(process.stdout.readline)
                while wait([line], timeout=0.05).not_done:
                    check()
                crash = {"error": "it crashed."}
                if "error" in (reply := json.loads(line.result()) if line.result() else crash):
                    raise CannotRun(f"QNN's back end {failing}: {reply['error']}")
            except BaseException:
                self.close()
                raise
        return reply


def _end(process: subprocess.Popen[bytes], folder: tempfile.TemporaryDirectory[str]) -> None:
    with folder, process:
        process.kill()


class Backend:
    """Runs a model from any number of threads, with a process for each that runs at once."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._idle = graph, SimpleQueue[Process]()

    def __call__(self, feed: Mapping[str, Array]) -> dict[str, Array]:
        try:
            process = self._idle.get_nowait()
        except Empty:
            process = Process(self._graph)
        outputs = process(feed)
        self._idle.put(process)
        return outputs
