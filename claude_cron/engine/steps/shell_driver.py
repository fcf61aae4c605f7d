"""The driver for `type: shell`, whose body is a script."""

import codecs
import math

from claude_cron.claude.driver import Driver, RunTask
from claude_cron.claude.host import Host
from claude_cron.claude.verdict import stalled
from claude_cron.engine.recorder import Recorder
from claude_cron.engine.steps.verify import gist_of_failure
from claude_cron.model.job import Job
from claude_cron.model.outcome import Cause, Verdict, out_of_time
from claude_cron.model.text import ending
from claude_cron.system.clock import awake_time
from claude_cron.system.command import Shell, describe_exit

ANSWER_KEPT = 100_000  # characters, from the end of a script's output


class ShellDriver(Driver):
    def __init__(self, job: Job, host: Host, recorder: Recorder) -> None:
        super().__init__(host)
        self._job, self._recorder = job, recorder
        self.command = [*_interpreter(job.prompt), str(host.scratch / "script")]

    def run(self, task: RunTask) -> Verdict:
        job, host = self._job, self._host
        (host.scratch / "script").write_text(task.prompt.text + "\n", "utf-8")
        output, errors = _Stream(self._recorder, False), _Stream(self._recorder, True)
        deadline = awake_time() + task.timeout
        try:
            status = Shell(host.reactor, task.folder, dict(task.env)).stream(
                self.command,
                output.take,
                errors.take,
                timeout=task.timeout,
                silence=math.inf if job.script_may_stall else job.stall_timeout,
                keep_group=True,  # the runner's sweep ends them, and says so
            )
        finally:
            answer, complaint = output.finish(), errors.finish()
        if status is None:
            verdict = out_of_time(job) if awake_time() >= deadline else stalled(job)
            return verdict._replace(answer=answer)
        if status == 0:
            return Verdict(Cause.FINISHED, "finished", answer)
        last_words = gist_of_failure(complaint or answer)
        reason = f"the script ended with {describe_exit(status)}"
        if last_words:
            reason += f": {last_words}"
        return Verdict(Cause.SCRIPT, reason, answer, exit_code=status if status > 0 else None)


def _interpreter(script: str) -> list[str]:
    return script.partition("\n")[0][2:].split(None, 1) if script.startswith("#!") else ["bash"]


class _Stream:
    """One of a script's outputs: redacted, passed on as it comes, and its end kept."""

    def __init__(self, recorder: Recorder, is_error: bool) -> None:
        self._recorder, self._is_error = recorder, is_error
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._held = self._kept = ""

    def take(self, data: bytes) -> None:
        safe, self._held = self._recorder.redact.split(self._held + self._decode(data))
        self._pass_on(safe)

    def finish(self) -> str:
        self._pass_on(self._recorder.redact(self._held + self._decode(b"", final=True)))
        return ending(self._kept.rstrip(), ANSWER_KEPT)

    def _pass_on(self, text: str) -> None:
        if text:
            self._kept += text
            if len(self._kept) > 4 * ANSWER_KEPT:
                self._kept = self._kept[-2 * ANSWER_KEPT :]
            self._recorder.output(text, self._is_error)
