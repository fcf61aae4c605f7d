"""A machine with Claude Desktop's files, and a stand-in for the app."""

import io
import json
import multiprocessing
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from claude_cron.cli import main

FOLDERS = {"cowork": "local-agent-mode-sessions", "code": "claude-code-sessions"}
# Like the app, it loads the registry at launch and writes it from memory when it quits.
APP = 'held=$(cat "$1"); echo loaded; read _; printf "%s\\n" "$held" > "$1"'


class Done(NamedTuple):
    status: int
    text: str


class StandInApp:
    def __init__(self, executable, registry):
        executable.parent.mkdir(parents=True, exist_ok=True)
        if not executable.exists():
            shutil.copy("/bin/sh", executable)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([executable, "-c", APP, "app", registry], **pipes)
        self.process.stdout.readline()

    def quit(self):
        if self.process.returncode is None:
            self.process.communicate(b"\n")


class Machine:
    def __init__(self, home, root):
        self.home, self.root, self.apps = home, root, []
        self.prompts = home / "Documents/Claude/Scheduled"
        self.care = self.prompts / "_care"
        self.queue, self.history, self.rejections = (
            self.care / f"pending/{name}-tasks.json" for name in ("pending", "applied", "rejected")
        )
        self.registry = self.add_registry("cowork", self.task("kiln"), self.task("glaze", minute=5))

    def task(self, slug, minute=40, **fields):
        prompt = write(self.prompts / slug / "SKILL.md", f"---\nname: {slug}\n---\n\nDo {slug}.\n")
        schedule = f"{minute} 6 * * 1-5"
        task = {"id": slug, "enabled": True, "cronExpression": schedule, "filePath": str(prompt)}
        return {name: value for name, value in (task | fields).items() if value is not None}

    def add_registry(self, store, *tasks, account="ada"):
        path = self.root / FOLDERS[store] / account / "studio/scheduled-tasks.json"
        return write(path, json.dumps({"scheduledTasks": tasks, "recordedSkips": {}}))

    def tasks(self, registry=None):
        return {task["id"]: task for task in read(registry or self.registry, "scheduledTasks")}

    def edit_in_app(self, slug, **fields):
        tasks = self.tasks()
        tasks[slug] |= fields
        self.add_registry("cowork", *tasks.values())

    def queue_by_hand(self, *requests):
        write(self.queue, json.dumps({"pending": [*self.pending, *requests]}))

    pending = property(lambda self: read(self.queue, "pending"))
    applied = property(lambda self: read(self.history, "applied"))
    rejected = property(lambda self: read(self.rejections, "rejected"))

    def files(self):
        return {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}

    def start_app(self, executable="opt/claude-desktop"):
        self.apps.append(StandInApp(self.home.parent / executable, self.registry))
        return self.apps[-1]

    def run(self, *args):
        output = io.StringIO()
        arguments = patch.object(sys, "argv", ["claude-cron", *map(str, args)])
        with arguments, redirect_stdout(output), redirect_stderr(output):
            try:
                main()
            except SystemExit as end:
                return Done(end.code or 0, output.getvalue())

    def __call__(self, *args, status=0):
        done = self.run("desktop", *args)
        assert done.status == status, done.text
        return done.text

    def json(self, *args, status=0):
        return json.loads(self(*args, "--json", status=status))


def in_background(function, *args):
    process = multiprocessing.get_context("fork").Process(target=function, args=args, daemon=True)
    process.start()
    return process


def change(slug, **fields):
    return {"taskId": slug, "fields": fields}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def read(path, key):
    return json.loads(path.read_bytes())[key] if path.exists() else []
