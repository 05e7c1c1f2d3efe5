"""What a topic is: a function from a setting to something that the page can draw."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from workbench.widgets.worker import Urgency

Json = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

#: JSON has no such numbers. The page writes the huge ones as ∞.
_STAND_INS = {"NaN": None, "Infinity": 1e300, "-Infinity": -1e300}


class Topic(NamedTuple):
    #: Takes a `Subject` and the page's arguments. A generator gives ever better answers.
    answer: Callable[..., Any]
    urgency: Urgency


class WithBytes(NamedTuple):
    """An answer with a binary attachment."""

    data: Json
    attachment: bytes


TOPICS: dict[str, Topic] = {}


def topic(urgency: Urgency) -> Callable[[F], F]:
    """Let the page ask for a function's answer under its name."""

    def register(answer: F) -> F:
        TOPICS[answer.__name__] = Topic(answer, urgency)
        return answer

    return register


def plain(data: Any) -> Any:
    """Return data with NumPy's types and non-finite numbers replaced by what JSON has."""
    text = json.dumps(data, default=lambda value: value.tolist())
    return json.loads(text, parse_constant=_STAND_INS.get)
