"""A folder that cannot be entered fails the run, and nothing else."""


def test_folder_that_goes_just_before_claude_starts(cron, api, home):
    (folder := home.project / "doomed").mkdir()
    cron.job("j", 'go !`rmdir "$PWD"`', type="claude", workdir=str(folder))
    run = cron.execute("j")
    assert (run["outcome"], run["cause"]) == ("failed", "setup")
    assert f"No such file or directory: '{folder}'" in run["reason"]
    assert cron.outcomes() == ["failed"]
    assert (api.requests, cron.processes()) == ([], [])
