"""Looking rows up in a quantized table with no float operator: `Gather(codes) × Gather(steps)`."""

from workbench.formats.grid import Grid
from workbench.graph.graph import Node
from workbench.lowering.emitter import Emitter, Expansion


class Lookup(Expansion):
    """A kernel that gathers codes takes one step for all of them, so each row's is a code too."""

    def emit(self, emitter: Emitter, node: Node, result: str) -> None:
        table, indices = node.edge(0), emitter.deliver(node.edge(1))
        own, pair = emitter.numbers.grid(table), emitter.plan.quantizer(node.output)
        format = pair.format if pair else emitter.plan.table.activations

        def gathered(part: str, codes: str, grid: Grid) -> str:
            values = emitter.dequantize(codes, grid, f"{table.tensor}/{part}")
            found = emitter.once("Gather", values, indices, name=f"{node.name}/{part}")
            return emitter.paired(found, grid, found)

        rows = gathered("codes", emitter.codes(table), Grid.of(own.format.along(None), 1))
        rows = emitter.paired(rows, Grid.covering(format, *own.format.limits), rows)
        steps = own.steps_over(emitter.graph.constants[table.tensor])
        grid = Grid.covering(format, 0, float(steps.max()))
        stored = emitter.store((table.tensor, own, grid), "step", lambda: grid.quantize(steps))
        inputs = rows, gathered("step", stored, grid)
        emitter.append(Node(node.name, "Mul", inputs, (result,), node.scope))


LOOKUP = Lookup("integer lookup")
