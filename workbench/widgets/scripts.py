"""The front end's files, joined into one script and one style sheet that need no server."""

import importlib.util
import json
from functools import cache
from pathlib import Path

STATIC = Path(__file__).parent / "static"


def netron_file(name: str) -> str:
    """Return a file of the installed Netron, without importing it and its web server."""
    spec = importlib.util.find_spec("netron")
    assert spec
    assert spec.origin
    return Path(spec.origin).with_name(name).read_text("utf-8")


def _script_json(value: object) -> str:
    """Return JSON that cannot end the <script> element around it."""
    return json.dumps(value, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")


@cache
def script(entry: str) -> str:
    """Return an ES module whose function `load` gives what `entry` exports."""
    modules = {
        path.relative_to(STATIC).as_posix(): path.read_text("utf-8")
        for path in sorted(STATIC.rglob("*.js"))
    }
    linker = modules.pop("link.js")
    modules["dagre.js"] = f"export const workerSource = {json.dumps(_layout_worker())};"
    return f"{linker}\nconst load = () => link({_script_json(modules)}, {json.dumps(entry)});\n"


@cache
def styles() -> str:
    return "\n".join(path.read_text("utf-8") for path in sorted(STATIC.glob("styles/*.css")))


def _layout_worker() -> str:
    """Return dagre as a classic worker, the only kind that a page opened from disk may start."""
    dagre = netron_file("dagre.js").replace("export const", "const")
    return f"""{dagre}
        onmessage = ({{ data }}) => {{
            dagre.layout(data.nodes, data.edges, data.layout, data.state);
            postMessage(data);
        }};"""
