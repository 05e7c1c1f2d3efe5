"""Answers the topics that one widget has on screen, for whichever setting is current."""

import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from workbench.widgets.controller import Controller, Listener, Measured, explain
from workbench.widgets.history import Subject
from workbench.widgets.topics import TOPICS, sendable
from workbench.widgets.topics.diff import ALL, LAST
from workbench.widgets.worker import WORKER, Job, Urgency

#: A click on a switch also turns these to that pass, where the page has not seen them before.
_DRAWN_AHEAD = {"graph", "changes", "scales"}


class Subscriptions:
    """A *key* is the JSON of a topic's name and its arguments. Its final answer ends the watch."""

    def __init__(self, controller: Controller, listener: Listener) -> None:
        self._controller, self._listener = controller, listener
        self._keys: list[str] = []
        self._jobs: dict[tuple[int, str], Job] = {}

    def watch(self, keys: list[str]) -> None:
        with self._controller.lock:
            self._keys = keys
            self.update()

    def update(self) -> None:
        """Start the work that is wanted now, and stop what no longer is."""
        controller = self._controller
        with controller.lock:
            subject = controller.subject
            urgencies = {key: TOPICS[json.loads(key)[0]].urgency for key in self._keys}
            wanted = [
                (subject.number, key)
                for key, urgency in urgencies.items()
                if controller.ready or urgency is Urgency.PREVIEW
            ]
            for outdated in self._jobs.keys() - wanted:
                WORKER.cancel(self._jobs.pop(outdated))
            for number, key in wanted:
                if (number, key) not in self._jobs:
                    work = partial(self._answer, subject, number, key)
                    self._jobs[number, key] = controller.start(work, urgencies[key])

    def _answer(self, subject: Measured, number: int, key: str) -> Iterator[Urgency]:
        name, args = json.loads(key)
        topic, post = TOPICS[name], partial(self._post, number, key)
        try:
            answer: Any = topic.answer(subject, **args)
            if inspect.isgenerator(answer):
                for answer in answer:  # noqa: B020 - the last stage is the answer
                    post(final=False, **sendable(answer))
                    yield topic.urgency if topic.urgency.times else Urgency.REFINE
            post(final=True, **sendable(answer))
        except Exception as error:
            post(error=explain(error), final=True)
        else:
            stepped = name in _DRAWN_AHEAD and args["step"] not in (ALL, LAST)
            if stepped and isinstance(subject, Subject):
                self._controller.start(partial(self._draw_ahead, subject, key), Urgency.ESTIMATE)

    def _draw_ahead(self, subject: Subject, key: str) -> None:
        """Answer for the previous setting too, which the page will show if the user goes back."""
        controller, (name, args) = subject.controller, json.loads(key)
        with controller.lock:
            recipe, watched = controller.previous, self._listener in controller.listeners
            if not (recipe and watched and controller.recipe == subject.recipe):
                return
        with suppress(Exception):  # that is told when the page asks for itself
            answer = sendable(TOPICS[name].answer(Subject(controller, recipe), **args))
            number = controller.setting(recipe)
            self._listener.post("answer", setting=number, key=key, final=True, **answer)

    def _post(self, number: int, key: str, final: bool, **content: Any) -> None:
        with self._controller.lock:
            if final:
                self._keys = [each for each in self._keys if each != key]
                self._jobs.pop((number, key), None)
            self._listener.post("answer", setting=number, key=key, final=final, **content)
