"""Paddle inference models, plain or quantized by PaddleSlim, as standard ONNX."""

from workbench.io.paddle.conversion import convert, files_of, is_paddle, run

__all__ = ["convert", "files_of", "is_paddle", "run"]
