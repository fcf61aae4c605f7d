import re
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest
from hypothesis import settings

from tests.rig.api import StandInApi
from tests.rig.home import CLAUDE, Home
from tests.rig.receivers import Web
from tests.rig.user import User

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

PROCESS_EVENTS = {"subprocess.Popen", "os.fork", "os.forkpty", "os.posix_spawn", "os.system"}


class ProcessGuard:
    """Fails a test that starts a process without the marker, which keeps `--quick` quick."""

    is_armed = False

    def audit(self, event, args):
        if self.is_armed and event in PROCESS_EVENTS:
            pytest.fail(f"this test starts a process ({event}); add @pytest.mark.processes")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.is_armed = not item.get_closest_marker("processes")
        try:
            return (yield)
        finally:
            self.is_armed = False


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: waits a minute for Claude Code, so it starts first")
    config.addinivalue_line("markers", "since(release): needs at least that Claude Code")
    config.addinivalue_line("markers", "processes: starts a process, so --quick leaves it out")
    guard = ProcessGuard()
    config.pluginmanager.register(guard)
    sys.addaudithook(guard.audit)


def pytest_itemcollected(item):
    if "home" in item.fixturenames:
        item.add_marker("processes")


def pytest_collection_modifyitems(items):
    # Each worker starts with two tests, so two slow ones in a row would wait for each other.
    slow = [item for item in items if item.get_closest_marker("slow")]
    rest = [item for item in items if item not in slow]
    items[:] = [item for pair in zip(slow, rest, strict=False) for item in pair]
    items += slow[len(rest) :] + rest[len(slow) :]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    env = {"HOME": str(tmp_path_factory.mktemp("home"))}
    return subprocess.check_output([CLAUDE, "--version"], env=env, text=True).split()[0]


@pytest.fixture
def api():
    with StandInApi() as api:
        yield api


@pytest.fixture
def web():
    with closing(Web()) as web:
        yield web


@pytest.fixture
def home(tmp_path_factory, api, release, request):
    def numbers(version):
        return [int(part) for part in re.findall(r"\d+", version)]

    needed = request.node.get_closest_marker("since")
    if needed and numbers(release) < numbers(needed.args[0]):
        pytest.skip(f"Claude Code {release} cannot produce this case")
    return Home(tmp_path_factory.mktemp("home"), api)


@pytest.fixture
def macos(home):
    if sys.platform != "darwin":
        home.act_as_macos()


@pytest.fixture(params=["native"] if sys.platform == "darwin" else ["native", "macos"])
def each_system(request, home):
    """Runs the test a second time, with the macOS implementation."""
    if request.param == "macos":
        home.act_as_macos()


@pytest.fixture
def cron(home):
    user = User(home)
    yield user
    for process in user.processes():
        with suppress(psutil.Error):
            process.kill()
