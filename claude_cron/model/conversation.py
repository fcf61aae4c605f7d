"""The conversation that a `compact` job keeps from one worker process to the next."""

from typing import NamedTuple


class SavedConversation(NamedTuple):
    """What a driver needs to resume it. Each field is a plain JSON value."""

    id: str
    path: str  # where Claude Code wrote the transcript
    sent: list[int]  # fingerprints of our prompts; any other prompt in it is the user's
    cost: float = 0  # in all; Claude Code counts on from there when it resumes
    loop_prompt: int | None = None  # if it has a live /loop: the fingerprint of the job's prompt
