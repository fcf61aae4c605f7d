"""`watch`, with the daemon and real files."""

import shutil

from tests.rig.user import eventually


def answers(cron, job):
    return [run.answer for run in cron.records(job) if run.outcome == "ok"]


def test_a_burst_is_one_run_with_all_its_paths(cron, home):
    source = home.project / "src"
    (source / "node_modules").mkdir(parents=True)
    (staged := home.path / "staged").mkdir()
    names = {f"{'long' * 30}{number}.ts" for number in range(1000)} | {"$(touch x).ts"}
    for name in *names, "other.js":
        (staged / name).touch()
    cron.job(
        "a", 'cp "$FILE_LIST" list; echo "${FILE_PATHS-unset}"', watch="src/**/*.ts", debounce=2
    )
    daemon = cron.daemon()
    (source / "node_modules" / "left-out.ts").touch()
    staged.rename(source / "new")
    assert daemon.expect(lambda: answers(cron, "a")) == ["unset"]
    listed = (home.project / "list").read_text().splitlines()
    assert sorted(listed) == sorted(f"{source}/new/{name}" for name in names)
    assert not (home.project / "x").exists()


def test_a_change_during_a_run_gets_the_next(cron, home):
    script = 'until [ -e go ]; do sleep 0.02; done; echo "$EVENT ${FILE_PATH##*/} $TRIGGER_TYPE"'
    cron.job("a", script, watch="*.txt", debounce=0)
    first, second = home.write("project/one.txt", ""), home.write("two.txt", "")
    daemon = cron.daemon()
    first.unlink()
    daemon.expect(lambda: cron.records("a"))
    second.rename(home.project / "two.txt")
    (home.project / "go").touch()
    daemon.expect(lambda: len(answers(cron, "a")) == 2)
    assert answers(cron, "a") == ["unlink one.txt file_watch", "add two.txt file_watch"]


def test_own_writes_do_not_start_it_for_ever(cron, home):
    files = [home.write(f"project/{name}/a", "") for name in ("grows", "formats")]
    cron.job("grows", "echo more >>grows/a", watch="grows", debounce=0)
    cron.job("formats", "echo tidy >formats/a", watch="formats", notify={"file": "formats/log"})
    daemon = cron.daemon()
    for file in files:
        file.touch()
    daemon.expect(lambda: "skipped" in cron.outcomes("grows") and len(answers(cron, "formats")) > 1)
    assert cron.outcomes("grows")[:5] == ["ok"] * 4 + ["skipped"]
    assert "starting itself" in cron.records("grows")[4].reason
    files[0].touch()  # the user's next change counts again, and takes as long as a third run would
    daemon.expect(lambda: cron.outcomes("grows").count("skipped") > 1)
    assert cron.outcomes("formats") == ["ok", "ok"]


def test_a_folder_may_come_and_go(cron, home):
    cron.job("a", 'echo "$FILE_PATHS"', watch="out/dist/**", debounce=0)
    cron.daemon()
    for name in "first", "second":
        shutil.rmtree(home.project / "out", ignore_errors=True)
        path = str(home.write(f"project/out/dist/deep/{name}", ""))
        eventually(lambda: path in "\n".join(answers(cron, "a")))  # noqa: B023


def test_a_path_is_text_in_a_prompt(cron, home, api):
    prompt = 'Look at {{file_path}} for {{task_name}} in {{year}}: !`echo "$EVENT"`'
    cron.job("a", prompt, type="claude", driver="print", watch="*.ts", title="The check")
    daemon = cron.daemon()
    path = home.write("project/!`touch x` {{job}}.ts", "")
    daemon.expect(lambda: api.prompts)
    assert api.prompts[0].startswith(f"Look at {path} for The check in 20")
    assert ": add\n" in api.prompts[0]
    assert not (home.project / "x").exists()
