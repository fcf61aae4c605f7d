"""The process that delivers. It starts when there is something to tell, and ends after that."""

import sys
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.policy import back_off
from claude_cron.model.redaction import Redactor
from claude_cron.model.target import NotifyEvent, Target, TargetKind
from claude_cron.model.text import one_line
from claude_cron.notify import targets
from claude_cron.notify.environment import inherited_by
from claude_cron.notify.message import Message, about_ending, about_run
from claude_cron.notify.planning import plan_notifications
from claude_cron.notify.send import DeliveryError, send
from claude_cron.store.database import DatabaseError
from claude_cron.store.deliveries import Delivery
from claude_cron.store.store import Store
from claude_cron.system.locks import Lock

FIRST_RETRY, LONGEST_WAIT = 5, 3600
MOST_ATTEMPTS = 35  # a little over a day
MOST_PINGS = 3  # a late heartbeat would be untrue
LOOK_FOR_NEWS = 1


class Sender:
    def __init__(self, base: Path, starter: int) -> None:
        self._base, self._store, self._starter = base, Store(base), starter
        self._under_way: dict[Target, tuple[Delivery, Future[str | None]]] = {}
        self._last_choice: dict[Target, tuple[Delivery, Delivery]] = {}
        self._environments: dict[int, dict[str, str]] = {}  # by delivery, for `run` targets

    def work(self) -> None:
        lock, db = Lock.of_sender(self._base), self._store.db
        try:
            # Whoever adds work while the lock is held leaves it to us, so look again afterwards.
            while self._has_work() and lock.acquire():
                with ThreadPoolExecutor(16) as pool:
                    while not db.is_replaced and self._has_work():
                        self._step(pool)
                lock.release()
                if db.let_go_if_replaced():
                    self._under_way, self._last_choice, self._environments = {}, {}, {}
        except DatabaseError as error:
            if not db.set_aside_if_damaged(error):
                raise

    def _has_work(self) -> bool:
        return self._store.db.path.exists() and self._store.deliveries.has_work()

    def _step(self, pool: ThreadPoolExecutor) -> None:
        plan_notifications(self._store, now := time.time())
        lines: dict[Target, list[Delivery]] = {}
        for each in (unsent := self._store.deliveries.unsent()):
            lines.setdefault(each.target, []).append(each)
        self._gather_environments(unsent)
        # A target gets one message at a time, and holds up no other target.
        for target in lines.keys() - self._under_way.keys():
            delivery = self._next_in(lines[target], now)
            if delivery and (message := self._message(delivery)):
                env = self._environments.get(delivery.id, {})
                self._under_way[target] = delivery, pool.submit(self._attempt, target, message, env)
        if self._under_way:
            wait([attempt for _, attempt in self._under_way.values()], 0.2, FIRST_COMPLETED)
        elif lines:
            time.sleep(LOOK_FOR_NEWS)
        for target, (delivery, attempt) in list(self._under_way.items()):
            if attempt.done():
                del self._under_way[target]
                error = attempt.result()
                if not error or _is_due(delivery, time.time()):  # an early try is for free
                    self._record(delivery, error)

    def _message(self, delivery: Delivery) -> Message | None:
        if delivery.run and (run := self._store.history.get(delivery.run)):
            return about_run(run, delivery.event, delivery.is_reminder)
        if delivery.ending and (ending := self._store.endings.get(delivery.ending)):
            return about_ending(ending)
        return None

    def _gather_environments(self, unsent: list[Delivery]) -> None:
        """Take each as soon as its delivery is planned, since its process may soon be gone."""
        known, self._environments = self._environments, {}
        for each in unsent:
            if each.id in known:
                self._environments[each.id] = known[each.id]
            elif each.target.kind is TargetKind.RUN and (message := self._message(each)):
                self._environments[each.id] = inherited_by(message.run, self._base, self._starter)

    def _next_in(self, line: list[Delivery], now: float) -> Delivery | None:
        """Older messages go first. But one that is refused again holds up only a heartbeat."""
        first, due = line[0], next((each for each in line if _is_due(each, now)), None)
        if due is None or (due is not first and first.target.kind is TargetKind.HEARTBEAT):
            return None
        has_had_its_try = self._last_choice.get(first.target) == (first, due)
        self._last_choice[first.target] = first, due
        return due if has_had_its_try else first

    def _attempt(self, target: Target, message: Message, inherited: dict[str, str]) -> str | None:
        """Returns what went wrong, if anything."""
        secrets: dict[str, str] = {}
        try:
            target, secrets = targets.with_secrets(target, self._base)
            send(target, message, self._base, inherited)
        except (DeliveryError, UserError, OSError) as error:
            return one_line(Redactor(secrets.values())(str(error)))
        except Exception as error:  # Apprise has a hundred plug-ins; none may stop the others
            return type(error).__name__
        return None

    def _record(self, delivery: Delivery, error: str | None) -> None:
        attempts, label = delivery.attempts + 1, delivery.target.label
        again = error and attempts < self._most_attempts(delivery)
        next_at = time.time() + back_off(attempts, FIRST_RETRY, LONGEST_WAIT) if again else None
        result = f"not delivered to {label}: {error}" if error else f"delivered to {label}"
        if delivery.run:
            self._store.log.add(delivery.run, f"{delivery.event} {result}")
        # After the line: the daemon goes by one or the other to see who has written a file.
        self._store.deliveries.note_attempt(delivery, error, next_at)

    def _most_attempts(self, delivery: Delivery) -> int:
        if delivery.target.kind is not TargetKind.HEARTBEAT:
            return MOST_ATTEMPTS
        # Under a rate limit, the retries of a frequent job's pings would pile up without end.
        has_newer = any(
            each.target == delivery.target and each.id > delivery.id
            for each in self._store.deliveries.unsent()
            if each.event is not NotifyEvent.START
        )
        return 1 if has_newer or delivery.event is NotifyEvent.START else MOST_PINGS


def _is_due(delivery: Delivery, now: float) -> bool:
    """A time further off than any wait was set while the clock was ahead."""
    return not now < delivery.next_at <= now + LONGEST_WAIT


if __name__ == "__main__":
    starter = int(sys.argv[2]) if sys.argv[2:] else -1  # a daemon from before an upgrade names none
    Sender(Path(sys.argv[1]), starter).work()
