"""claude-cron as its user meets it: through pipes, or on a terminal."""

import json
import logging
import os
import subprocess
import time
from contextlib import closing, suppress
from itertools import count

import pexpect
import psutil

from claude_cron.store.history import RunFilter
from claude_cron.store.store import Store
from claude_cron.system.escapes import split_unfinished
from claude_cron.system.screen import Screen
from tests.rig.home import CLAUDE_CRON

PATIENCE = 90


def eventually(check, patience=PATIENCE, context=lambda: ""):
    began = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - began
        assert waited < patience, f"it never happened\n{context()}"
        time.sleep(min(0.02 + waited / 20, 0.2))
    return result


class Piped:
    def __init__(self, command, home, files, stdin="", **options):
        self._out, self._err, given = (files.with_suffix(s) for s in (".out", ".err", ".in"))
        given.write_bytes(stdin.encode() if isinstance(stdin, str) else stdin)
        with self._out.open("w") as out, self._err.open("w") as err, given.open() as source:
            streams = {"stdin": source, "stdout": out, "stderr": err}
            usual = {"cwd": home.project, "start_new_session": True}
            self.process = subprocess.Popen(command, env=home.env, **usual | streams | options)

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    @property
    def runs(self):
        return [json.loads(line) for line in self.out.split("\n")[:-1]]

    @property
    def outcomes(self):
        return [run["outcome"] for run in self.runs]

    @property
    def status(self):
        return self.process.returncode

    def expect(self, check, patience=PATIENCE):
        return eventually(check, patience, lambda: self.err)

    def wait(self, patience=PATIENCE):
        self.expect(lambda: self.process.poll() is not None, patience)
        logging.info(self.err)  # pytest shows it if the test fails
        return self

    def stop(self):
        self.process.terminate()
        return self.wait()


class OnTerminal:
    def __init__(self, command, home, rows=30, columns=100):
        self.child = pexpect.spawn(
            command[0], command[1:], env=home.env, cwd=home.project, dimensions=(rows, columns)
        )
        self.screen, self.raw, self._unfinished = Screen(rows, columns), b"", b""

    @property
    def text(self):
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                data = self.child.read_nonblocking(1 << 16, timeout=0.01)
                self.raw += data
                output, self._unfinished = split_unfinished(self._unfinished + data)
                self.screen.feed(output)
                if b"\x1b[c" in output:
                    self.child.send("\x1b[?62;22c")
        return "\n".join(self.screen.lines).replace("\xa0", " ")

    def expect(self, check):
        """Wait for a text to show, or for a function to return something."""

        def holds():
            text = self.text
            return check in text if isinstance(check, str) else check()

        return eventually(holds, context=lambda: self.text)

    def send(self, keys):
        self.child.send(keys)

    def resize(self, rows, columns):
        self.screen.resize(rows, columns)
        self.child.setwinsize(rows, columns)

    def wait(self):
        self.expect(lambda: not self.child.isalive())
        return self.child.exitstatus


class User:
    def __init__(self, home):
        self.home, self._numbers = home, count()

    def start(self, *args, **options):
        files = self.home.path / f"command-{next(self._numbers)}"
        return Piped(
            [*self.home.launcher, CLAUDE_CRON, *map(str, args)], self.home, files, **options
        )

    def __call__(self, *args, **options):
        return self.start(*args, **options).wait()

    def run(self, *args, **options):
        """`claude-cron run`: its record, with the exit status."""
        done = self("run", "--json", "--verbose", *args, **options)
        (run,) = done.runs
        return run | {"status": done.status}

    def loop(self, mode, *args, **options):
        return self.start(mode, "--json", "--verbose", *args, **options)

    def terminal(self, *args, **size):
        return OnTerminal([str(CLAUDE_CRON), *map(str, args)], self.home, **size)

    def job(self, name, body, **fields):
        """Write a job file; a shell job, unless a field says otherwise."""
        fields = {"type": "shell", "workdir": str(self.home.project)} | fields
        header = "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items())
        return self.home.write(f".claude/cron/{name}.md", f"---\n{header}---\n{body}\n")

    def execute(self, name, *args):
        done = self("exec", name, "--json", "--verbose", *args)
        (run,) = done.runs
        return run | {"status": done.status}

    def daemon(self, *args):
        daemon = self.start("start", *args)
        daemon.expect(lambda: " running " in daemon.err)
        return daemon

    def records(self, job=None):
        """The history's runs, read directly: quick enough to be polled."""
        with closing((store := Store(self.home.config / "cron")).db):
            return list(store.history.latest(100_000, RunFilter(job)))

    def queued(self):
        with closing((store := Store(self.home.config / "cron")).db):
            return store.queue.waiting()

    def outcomes(self, job=None):
        return [run.outcome for run in self.records(job) if run.outcome != "running"]

    def history(self, *args):
        return self("history", "--json", "-n", 10_000, *args).runs

    def processes(self):
        """All that run in this throwaway HOME, and so were started by this test."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home.path):
                    found.append(process)
        return found

    def claudes(self):
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                is_session = any(word.startswith("--settings") for word in process.cmdline())
                if os.path.basename(process.exe()) == "claude" and is_session:
                    found.append(process)
        return found
