import json
import zlib

import pytest

from tests.widgets.networks import bench_of, residual
from workbench.widgets import View
from workbench.widgets.worker import WORKER


class Page:
    """Stands in for the browser: speaks the widget's protocol, and keeps what it is told."""

    def __init__(self, widget):
        self.widget, self.messages = widget, []
        widget.send = self.keep
        self.tell(type="hello")

    def keep(self, message, buffers):
        if message.get("deflated"):
            message = message | {"data": json.loads(zlib.decompress(buffers[0]))}
        self.messages.append(message | {"buffers": buffers})

    def tell(self, **message):
        self.widget._handle_custom_msg(message, [])

    def do(self, command, **args):
        self.tell(type="commands", commands=[(command, args)])

    def received(self, kind):
        WORKER.join()
        return [message for message in self.messages if message["type"] == kind]

    def stages(self, topic, **args):
        """Watch a topic, and return all its answers."""
        WORKER.join()
        self.tell(type="watch", keys=[])
        self.messages = [message for message in self.messages if message["type"] != "answer"]
        self.tell(type="watch", keys=[json.dumps([topic, args])])
        return self.received("answer")

    def ask(self, topic, **args):
        answers = self.stages(topic, **args)
        answer = [each for each in answers if each["setting"] == self.state["setting"]][-1]
        assert "error" not in answer, answer["error"]
        return answer["data"]

    @property
    def state(self):
        return self.received("state")[-1]["state"]

    @property
    def notice(self):
        return self.received("notice")[-1]


@pytest.fixture
def bench():
    return bench_of(residual())


@pytest.fixture
def open_page():
    pages = []

    def opened(widget):
        pages.append(Page(widget))
        return pages[-1]

    yield opened
    for page in pages:
        page.widget.close()
    WORKER.join()


@pytest.fixture
def page(bench, open_page):
    return open_page(View(bench))
