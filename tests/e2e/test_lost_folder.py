"""A folder that cannot be entered fails the run, and nothing else."""

import os

import pytest

NOT_AS_ROOT = pytest.mark.skipif(os.geteuid() == 0, reason="root can enter any folder")


@pytest.mark.parametrize("driver", ["tui", "print"])
@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("rmdir", "No such file or directory"),
        pytest.param("chmod 600", "Permission denied", marks=NOT_AS_ROOT),
    ],
)
def test_folder_is_lost_just_before_claude_starts(cron, api, home, driver, command, error):
    (folder := home.project / "doomed").mkdir()
    cron.job("j", f'go !`{command} "$PWD"`', type="claude", driver=driver, workdir=str(folder))
    run = cron.execute("j")
    assert (run["outcome"], run["cause"]) == ("failed", "setup")
    assert f"{error}: '{folder}'" in run["reason"]
    assert cron.outcomes() == ["failed"]
    assert (api.requests, cron.processes()) == ([], [])
