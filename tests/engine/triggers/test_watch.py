"""`watch`, with the daemon and real files."""

import shutil
import time

import pytest

from claude_cron.engine.triggers.files import MOST_CHECKED
from claude_cron.model.lineage import WAIT
from claude_cron.model.outcome import Outcome
from tests.engine.triggers.simulation import Simulation, let_wait_pass
from tests.rig.user import eventually


def answers(cron, job):
    return [run.answer for run in cron.records(job) if run.outcome == "ok"]


@pytest.mark.usefixtures("each_system")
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
    jobs = {
        "grows": ("echo more >>grows/a", {}),
        "tells": ("true", {"notify": {"run": "cat >>tells/log"}}),
        "gated": ("true", {"enabled_if": "date +%N >gated/log; false"}),
        "leads": ("true", {}),
        "formats": ("echo tidy >formats/a", {}),
    }
    home.write(".claude/cron/config.yaml", "notify: {file: 'formats/{{date}}.md', append: false}")
    files = [home.write(f"project/{name}/a", "") for name in jobs]
    for name, (script, more) in jobs.items():
        quiet = {} if name == "formats" else {"notify": []}
        cron.job(name, script, watch=name, debounce=0, **quiet | more)
    cron.job("follows", "echo more >>leads/a", after="leads", notify=[])
    daemon = cron.daemon()
    for file in files:
        file.touch()

    def put_off():
        return {run.job for run in cron.queued() if run.started_at > time.time() + 20}

    daemon.expect(lambda: put_off() == set(jobs) - {"formats"} and answers(cron, "formats")[1:])
    assert cron.outcomes("formats") == ["ok", "ok"]
    assert cron.outcomes("grows") == ["ok"] * 3
    files[0].touch()  # the user's next change does not wait
    daemon.expect(lambda: len(cron.outcomes("grows")) > 3)


def test_the_last_change_gets_a_run_unless_that_run_makes_another(tmp_path):
    jobs, waits = Simulation(tmp_path, j="*.txt"), []
    for _ in range(9):
        written_at = time.time()
        jobs.write("a.txt")
        if not (queued := jobs.store.queue.waiting()):
            break
        waits.append(queued[0].started_at - written_at > WAIT)
        let_wait_pass(jobs.store, queued[0].id)
        run = jobs.begin("j")
        run.outcome, run.duration_s = Outcome.OK, 99
        jobs.store.history.save(run)
    assert waits == [False, False, False, True]
    assert "starting itself" in next(jobs.store.history.latest(1)).reason


def test_checks_come_round_to_every_watch(tmp_path):
    (tmp_path / "link").symlink_to("old")
    jobs = Simulation(tmp_path, **{f"j{number}": "link/*" for number in range(MOST_CHECKED + 8)})
    (tmp_path / "new").mkdir()
    (tmp_path / "new/a").touch()
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("new")
    for expected in MOST_CHECKED, MOST_CHECKED + 8:
        jobs.reload()
        assert len(jobs.store.queue.waiting()) == expected


def test_a_folder_that_is_moved_away(cron, home):
    paths = [home.write(f"project/src/{name}", "") for name in ("cache/a.pyc", "pkg/deep/a.ts")]
    cron.job("a", 'echo "$EVENT $FILE_PATHS"', watch="src/**/*.ts")
    daemon = cron.daemon()
    paths[0].parent.rename(home.path / "one")
    paths[1].parents[1].rename(home.path / "two")
    assert daemon.expect(lambda: answers(cron, "a")) == [f"unlink {paths[1].parents[1]}"]


@pytest.mark.usefixtures("each_system")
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
    assert f"\n---\n\nLook at {path} for The check in 20" in api.prompts[0]
    assert api.prompts[0].rstrip().endswith(": add")
    assert not (home.project / "x").exists()
