"""Running a graph in ONNX Runtime."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import onnxruntime as ort

from workbench.errors import WorkbenchError, listed, unknown
from workbench.files import temporary_space
from workbench.graph.graph import Array, Graph
from workbench.io.options import session_options
from workbench.io.write import EXTERNAL_DATA_BYTES, to_proto, write
from workbench.memory import LARGE_BYTES, release
from workbench.progress import Cancelled, watching

T = TypeVar("T")
R = TypeVar("R")
Provider = str | tuple[str, Mapping[str, Any]]

CPU = ("CPUExecutionProvider",)

#: Each worker holds a feed's activations, so this bounds memory on a machine with many cores.
_MAX_WORKERS = 4
_CUSTOM = ". Name its library with custom_ops=. Quantizing without data needs none."
#: What the runs of this thread can be broken off by.
_run_options: ContextVar[ort.RunOptions | None] = ContextVar("run_options", default=None)


class Session:
    """A model opened in ONNX Runtime. Call it with a feed, from any number of threads.

    A graph brings its own `libraries`. `settings` are attributes of `onnxruntime.SessionOptions`.
    """

    def __init__(
        self,
        model: Graph | Path | bytes,
        *,
        threads: int = 1,
        optimize: bool = True,
        providers: Sequence[Provider] = CPU,
        libraries: Sequence[Path] = (),
        **settings: Any,
    ) -> None:
        graph = model if isinstance(model, Graph) else None
        options = session_options(graph.libraries if graph else libraries, threads)
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if graph and graph.nbytes > EXTERNAL_DATA_BYTES and not graph.quantized:
            options.add_session_config_entry("session.disable_prepacking", "1")  # a whole copy
        if not optimize:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        for key, value in settings.items():
            setattr(options, key, value)

        source = self._stored(model) if isinstance(model, Graph) else model
        try:
            self.runtime = ort.InferenceSession(source, options, providers, enable_fallback=False)
        except Exception as error:  # the runtime's errors have no common base
            advice = _CUSTOM if "not a registered function/op" in str(error) else ""
            raise WorkbenchError(f"ONNX Runtime cannot open the model: {error}{advice}") from error
        self.runtime._model_bytes = None  # kept only to reopen the model on another provider
        if missing := set(map(_name, providers)) - set(self.runtime.get_providers()):
            raise WorkbenchError(
                f"{', '.join(missing)} is installed but failed to start. Check its libraries."
            )
        self._outputs = [output.name for output in self.runtime.get_outputs()]

    def _stored(self, graph: Graph) -> bytes | Path:
        """From a file of their own, weights take a third of the memory, and of the time."""
        if graph.nbytes <= min(LARGE_BYTES, EXTERNAL_DATA_BYTES):
            return to_proto(graph).SerializeToString()
        release()
        with temporary_space():
            self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            write(graph, path := Path(self._folder.name, "model.onnx"), "weights.data")
        return path

    def __call__(self, feed: Mapping[str, Array], only: Sequence[str] = ()) -> dict[str, Array]:
        options = _run_options.get()
        try:
            outputs = self.runtime.run(only, feed, options)
        except Exception as error:
            if options and options.terminate:
                raise Cancelled from error
            shapes = listed((f"{name} {list(array.shape)}" for name, array in feed.items()), 6)
            raise WorkbenchError(f"The model fails on the feed ({shapes}): {error}") from error
        return dict(zip(only or self._outputs, outputs, strict=True))


def check_providers(providers: Sequence[Provider] | str | None) -> tuple[Provider, ...]:
    """Return the execution providers to use, all of which must be available."""
    chosen = (providers,) if isinstance(providers, str) else tuple(providers or CPU)
    for name in map(_name, chosen):
        if name not in ort.get_available_providers():
            raise unknown("or unavailable execution provider", name, ort.get_available_providers())
    return chosen


def _name(provider: Provider) -> str:
    return provider if isinstance(provider, str) else provider[0]


def cores() -> int:
    """Return how many threads work is spread over."""
    return min(os.cpu_count() or 1, _MAX_WORKERS)


def side_by_side(
    work: Callable[[T], R],
    items: Iterable[T],
    waiting: Callable[[], None] | None = None,
    workers: int = 0,
) -> Iterator[R]:
    """Map `work` over the items on several threads, in order, holding only a few at a time.

    Single-threaded runs side by side use the cores better than one run on all of them does.
    `waiting` is called often while a result is due. If it raises, or the results are abandoned,
    `work` stops at its next `check`, or at the next node of a model that it is running.
    """
    options = ort.RunOptions()

    def stop(*_: object) -> None:
        if options.terminate:
            raise Cancelled

    def run(item: T) -> R:
        _run_options.set(options)
        with watching(stop):
            return work(item)

    def result(future: Future[R]) -> R:
        while waiting and wait([future], timeout=0.02).not_done:
            waiting()
        return future.result()

    workers = workers or cores()
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > 2 * workers:
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())
    finally:
        options.terminate = True
        pool.shutdown(cancel_futures=True)
