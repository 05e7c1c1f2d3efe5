"""Running graphs in ONNX Runtime, and looking inside them as they run."""
