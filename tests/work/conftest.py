import pytest

from tests.rig.repo import Repo


@pytest.fixture
def repo(home, cron):
    return Repo(home, cron, **{"a.txt": "one\n", ".gitignore": "*.log\n.env\nbuild/\n"})
