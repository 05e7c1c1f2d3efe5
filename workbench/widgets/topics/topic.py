"""What a topic is: a function from a setting to something that the page can draw."""

import json
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from workbench.widgets.worker import Urgency

Json = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])

#: JSON has no such numbers. The page writes the huge ones as ∞.
_STAND_INS = {"NaN": None, "Infinity": 1e300, "-Infinity": -1e300}
#: An answer of this many characters is deflated. A large model's graph has millions.
_LARGE = 50_000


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
    return json.loads(_written(data), parse_constant=_STAND_INS.get)


def deflated(data: Any) -> bytes:
    """Return the JSON of data, deflated."""
    return zlib.compress(_json(data).encode(), 1)


def sendable(answer: Any) -> Json:
    """Return the part of a message that holds an answer. Every stop on its way parses `data`."""
    if isinstance(answer, WithBytes):
        return {"data": plain(answer.data), "buffers": [answer.attachment]}
    if len(text := _json(answer)) < _LARGE:
        return {"data": json.loads(text)}
    return {"deflated": True, "buffers": [zlib.compress(text.encode(), 1)]}


def _json(data: Any) -> str:
    try:
        return _written(data, allow_nan=False)
    except ValueError:
        return json.dumps(plain(data))


def _written(data: Any, allow_nan: bool = True) -> str:
    return json.dumps(data, default=lambda value: value.tolist(), allow_nan=allow_nan)
