"""What every session of ONNX Runtime starts from."""

from collections.abc import Iterable
from pathlib import Path

import onnxruntime as ort

from workbench.errors import WorkbenchError


def session_options(libraries: Iterable[Path], threads: int = 1) -> ort.SessionOptions:
    """Return quiet options that know the custom operators in these libraries."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    for library in libraries:
        try:
            options.register_custom_ops_library(str(library))
        except Exception as error:  # the runtime's errors have no common base
            raise WorkbenchError(f"Cannot load the operators in {library}: {error}") from error
    return options
