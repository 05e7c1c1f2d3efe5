"""The one error that users are meant to see, and help with wording it."""

import difflib
from collections.abc import Iterable


class WorkbenchError(Exception):
    """Something that a user can mend. The message says what is wrong, where, and what to do."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback, which `%debug` still has."""
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


def unknown(kind: str, name: str, known: Iterable[str]) -> WorkbenchError:
    """Return the error for a name that is not among `known`, suggesting the nearest one."""
    names = list(known)
    message = f"Unknown {kind} {name!r}."
    if nearest := difflib.get_close_matches(str(name), names, n=1, cutoff=0.5):
        message += f" Did you mean {nearest[0]!r}?"
    if not names:
        return WorkbenchError(f"{message} There are none.")
    return WorkbenchError(f"{message} Expected one of: {listed(names, limit=30)}.")


def listed(names: Iterable[str], limit: int = 5) -> str:
    """Join names for a message, counting those past `limit`."""
    names = list(names)
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def check_time_limit(time_limit: object) -> None:
    if not isinstance(time_limit, int | float) or not time_limit > 0:
        raise WorkbenchError(f"Expected a time limit of more than 0 seconds, not {time_limit!r}.")
