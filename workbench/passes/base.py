"""What every pass is."""

import inspect
import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self, get_args

from workbench.calibration.statistics import Statistics
from workbench.passes.options import Option, checked, describe
from workbench.plan.draft import Draft
from workbench.plan.rewrite import Rewrite

Stage = Literal["prepare", "place", "scale", "repair"]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True)
class BasePass:
    """A frozen dataclass whose fields are its options and whose docstring is its help."""

    #: Its name in recipes: by default the class's, in snake case.
    name: ClassVar[str]
    stage: ClassVar[Stage]
    on_by_default: ClassVar[bool] = True
    #: The operators that stay float when it is off.
    owns: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def __post_init__(self) -> None:
        for option in self.options():
            object.__setattr__(self, option.name, checked(option, self.name))

    def options(self) -> list[Option]:
        return describe(self)

    def with_options(self, **options: Any) -> Self:
        """Return the pass with these options set, and any that they imply."""
        return replace(self, **options)

    @property
    def summary(self) -> str:
        """The first paragraph of the docstring, on one line."""
        return " ".join(inspect.cleandoc(type(self).__doc__ or "").split("\n\n")[0].split())


@dataclass(frozen=True)
class Pass(BasePass):
    """A pass that edits the tables of a plan. Its `stage` is "place", "scale" or "repair"."""

    stage: ClassVar[Stage] = "scale"
    #: If so, it is skipped where there are no calibration samples.
    needs_data: ClassVar[bool] = True

    def apply(self, plan: Draft, statistics: Statistics) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class PreparePass(BasePass):
    """A pass that rewrites the float graph into one that computes the same function."""

    stage: ClassVar[Stage] = "prepare"
    #: Whether its graph is slower in float, so that it is skipped unless layers are to be `w8a8`.
    for_integers: ClassVar[bool] = False

    def apply(self, plan: Rewrite) -> None:
        raise NotImplementedError
