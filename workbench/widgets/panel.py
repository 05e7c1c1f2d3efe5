"""The widgets: each is the same front end, showing all of itself or one part."""

import uuid
from typing import Any, ClassVar

import anywidget
import traitlets

from workbench.bench import Workbench
from workbench.compared import Compared
from workbench.errors import WorkbenchError
from workbench.recipe import Recipe
from workbench.widgets import scripts
from workbench.widgets.cells import CELLS, in_kernel
from workbench.widgets.commands import Commands, RecipeCommands
from workbench.widgets.controller import ComparisonController, Controller
from workbench.widgets.history import RecipeController
from workbench.widgets.state import state_of
from workbench.widgets.still import Still
from workbench.widgets.subscriptions import Subscriptions
from workbench.widgets.topics import plain


class Widget(anywidget.AnyWidget):
    """The front end, joined to a controller."""

    _esm = scripts.script("widget.js") + "export default deferred(load);"
    _css = scripts.styles()
    _options = traitlets.Dict().tag(sync=True)

    _part: ClassVar[str]
    _height: ClassVar[int] = 560
    #: Whether it shows accuracy and latency.
    _measures: ClassVar[bool] = False
    _understands: ClassVar[type[Commands]] = Commands

    def __init__(self, controller: Controller, step: str | None = None, **options: Any) -> None:
        self._controller = controller
        self._told: dict[str, Any] = {}
        self._subscriptions = Subscriptions(controller, self)
        self._commands = self._understands(controller, self)
        self._still = Still(controller, step, self._measures)
        options |= {"step": step, "height": options.get("height") or self._height}
        super().__init__(_options={"panel": self._part, "still": self._still.name, **options})
        self.on_msg(self._receive)

    def open(self) -> None:
        """Open the channel, and tell the page its name, by which it can be listened to directly."""
        if self.comm is None:
            self._model_id = uuid.uuid4().hex
            self._options = self._options | {"id": self._model_id}
        super().open()

    def close(self) -> None:
        """Stop this widget's work, and let go of the workbench."""
        if getattr(self, "comm", None) is not None:
            self._subscriptions.watch([])
            self._still.stop()
            self._controller.leave(self)
            CELLS.forget(self)
            self.layout.close()
        super().close()

    def refresh(self) -> None:
        """Tell the page how things stand, and start what that makes it need."""
        self._tell("state", plain(state_of(self._controller)))
        self._subscriptions.update()
        self._still.update()

    def show_progress(self, progress: dict[str, Any] | None) -> None:
        self._tell("progress", progress)

    def _tell(self, kind: str, news: Any) -> None:
        """Send something unless the page knows it: every message makes JupyterLab work."""
        if self._told.get(kind) != news:
            self._told[kind] = news
            self.post(kind, **{kind: news})

    def post(self, kind: str, buffers: list[bytes] | None = None, **content: Any) -> None:
        self.send({"type": kind, **content}, buffers)

    def _receive(self, _: object, message: dict[str, Any], buffers: object) -> None:
        match message["type"]:
            case "hello":
                self._told.clear()
                self._subscriptions.watch([])
                self._controller.join(self)
                self._controller.publish()
            case "watch":
                self._subscriptions.watch(message["keys"])
            case "commands":
                try:
                    with self._controller.together():
                        for name, args in message["commands"]:
                            getattr(self._commands, name)(**args)
                        if "keys" in message:
                            self._subscriptions.watch(message["keys"])
                finally:
                    self.post("done", ticket=message.get("ticket"))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if self.comm is None:  # closed when its cell ran again
            self.layout.open()
            self.open()
        CELLS.show(self)
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        if in_kernel():
            self._still.show()
            self._controller.join(self)
            picture = "<small>Run this cell in Jupyter for the live view.</small>"
        else:
            picture = self._still.html()
        return {**data, "text/plain": repr(self), "text/html": picture}, metadata

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._controller.name}>"


class ComparisonView(Widget):
    """The figures, layers and findings of two files, which `wb.compare` shows in a cell."""

    _part, _height, _measures = "comparison", 680, True

    def __init__(self, compared: Compared) -> None:
        super().__init__(ComparisonController(compared))


class Panel(Widget):
    """A live view of a workbench.

    Args:
        bench: The workbench to show.
        recipe: A recipe for this widget alone. Without it, it follows and edits `bench.recipe`.
        step: The pass whose before and after are shown first.
        node: The node that is selected first.
        height: In pixels.
    """

    _understands = RecipeCommands

    def __init__(
        self,
        bench: Workbench,
        recipe: Recipe | None = None,
        *,
        step: str | None = None,
        node: str | None = None,
        height: int | None = None,
    ) -> None:
        if not isinstance(bench, Workbench) or not isinstance(recipe, Recipe | None):
            raise WorkbenchError(
                f"Expected a Workbench and perhaps a Recipe, not {bench!r} and {recipe!r}."
            )
        if step is not None:
            step = (recipe or bench.recipe)[step].name
        controller = (
            RecipeController.of(bench) if recipe is None else RecipeController(bench, recipe)
        )
        super().__init__(controller, step, node=node, height=height)


class View(Panel):
    """The whole interface, which a `Workbench` shows as the value of a cell."""

    _part, _height, _measures = "view", 790, True


class Passes(Panel):
    """The switches and options, with accuracy, latency and the chosen pass's changes."""

    _part, _height, _measures = "passes", 750, True


class Graph(Panel):
    """The graph before and after a pass."""

    _part = "graph"


class Scales(Panel):
    """Steps and channel ranges before and after a pass."""

    _part = "scales"


class Inspector(Panel):
    """One node's kernel, error, quantizers and decisions."""

    _part = "inspector"


class TradeOff(Panel):
    """Accuracy against latency for every setting tried, with tuning and ablation."""

    _part, _measures = "tradeoff", True


class Layers(Panel):
    """The error budget, error along the network, and the kernels."""

    _part, _height = "layers", 680


class Outputs(Panel):
    """What both models answered for a sample, and where that sample's error enters."""

    _part, _height = "outputs", 680


class Tokens(Panel):
    """A language model's continuations of a prompt, and how far each token of a sample moved."""

    _part = "tokens"


class Findings(Panel):
    """Causes of lost accuracy or speed, each with a button that applies its fix."""

    _part, _height = "findings", 420


class Netron(Panel):
    """Netron, on a step's before or after, or on what the runtime really runs."""

    _part = "netron"
