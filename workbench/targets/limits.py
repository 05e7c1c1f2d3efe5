"""What keeps a node from running on codes, though its operator has an integer kernel."""

from workbench.graph.graph import Graph, Node


def interpolates(graph: Graph, resize: Node) -> str | None:
    nearest = resize.attribute("mode", b"nearest") == b"nearest"
    return None if nearest else "it interpolates, which is done in float"


def gives_indices(graph: Graph, pool: Node) -> str | None:
    indices = any(pool.outputs[1:])
    return "it also gives indices, which ties between codes would change" if indices else None


def unusual_window(graph: Graph, pool: Node) -> str | None:
    if any(dilation != 1 for dilation in pool.attribute("dilations", ())):
        return "the integer kernel has no dilations"
    if pool.attribute("ceil_mode") and pool.attribute("count_include_pad"):
        return "with ceil_mode and count_include_pad, the integer kernel divides differently"
    return None


def counts_padding(graph: Graph, pool: Node) -> str | None:
    pads = any(pool.attribute("pads", ())) or pool.attribute("auto_pad", b"").startswith(b"SAME")
    counted = pads and pool.attribute("count_include_pad")
    return "the integer kernel would pad with code 0, which is not the value 0" if counted else None


def pooled(graph: Graph, gated: Node) -> str | None:
    if set((graph.shape(gated.output) or ())[2:]) != {1}:
        return None
    return "on pooled features a gate saves no time, and nothing averages its error"
