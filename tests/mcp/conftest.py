import os

import pytest

from tests.rig.tools import connect


@pytest.fixture
def serve(home, cron, monkeypatch):
    """The server in this process, which spares each test the SDK's start."""
    from claude_cron.mcp.server import build

    for name in list(os.environ):
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(home.project)
    return lambda allow_privileged=False: connect(build(home.config / "cron", allow_privileged))


@pytest.fixture
def tools(serve):
    with serve() as tools:
        yield tools
