"""A server of JupyterLab and Notebook that knows no user's settings, and asks no other machine."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from socket import create_connection

#: The debugger logs an error if its kernel is shut down at the wrong moment.
_PAGE_CONFIG = {"disabledExtensions": {"@jupyterlab/debugger-extension": True}}


@contextmanager
def jupyter_lab(home):
    """Run a server that lives in `home`, and yield its `url`, `token` and `root_dir`."""
    settings = home / "lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    (home / "labconfig").mkdir()
    (home / "labconfig/page_config.json").write_text(json.dumps(_PAGE_CONFIG))
    (home / "notebooks").mkdir()
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--expose-app-in-browser", f"--ServerApp.root_dir={home}/notebooks"),
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with (home / "server.log").open("w") as log:
        environment = os.environ | dict.fromkeys(folders, str(home))
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        yield once_listening(server, home)
    finally:
        server.terminate()
        server.wait()


def once_listening(server, home):
    """Return a server's details when it takes connections, which is after it says that it runs."""
    log = home / "server.log"
    while server.poll() is None:
        time.sleep(0.1)
        if "is running at" in log.read_text():
            info = json.loads(next(home.glob("jpserver-*.json")).read_text())
            with suppress(ConnectionRefusedError), create_connection(("127.0.0.1", info["port"])):
                return info
    raise AssertionError(log.read_text())
