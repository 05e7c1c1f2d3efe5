"""What is known of the shapes that a model will be fed."""

from collections.abc import Iterable
from dataclasses import dataclass

from workbench.errors import WorkbenchError, listed
from workbench.samples import Samples


@dataclass(frozen=True)
class Inputs:
    """Whether `shapes=` has fixed any, and all the data that the model is run on."""

    fixed_by_user: bool = False
    data: tuple[Samples, ...] = ()

    def of_data(self, names: Iterable[str], runtime: str) -> dict[str, tuple[int, ...]]:
        """Return the one shape that each of these inputs has, for a runtime that needs it."""
        found = {}
        for name in names if self.data else ():
            *others, found[name] = sorted({s for each in self.data for s in each.shapes[name]})
            if others:
                seen = listed(map(str, (*others, found[name])), 3)
                raise WorkbenchError(
                    f"{runtime} takes no free size, and the data gives {name!r} several shapes: "
                    f"{seen}. Name one, as in shapes={ {name: (1, *found[name][1:])} }. Batches "
                    "are regrouped to fit it, but samples of other sizes need padding or resizing."
                )
        return found


def in_equal_batches(*data: Samples | None) -> list[Samples | None]:
    """Return the data with a feed for each sample, if its feeds differ in how many they hold."""
    sizes = {size for each in data if each for size in each.sizes}
    return [each.singly() if each and len(sizes) > 1 else each for each in data]
