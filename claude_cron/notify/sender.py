"""The process that delivers. It starts when there is something to tell, and ends after that."""

import sys
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path

from claude_cron.model.errors import UserError
from claude_cron.model.pace import back_off
from claude_cron.model.redaction import Redactor
from claude_cron.model.run import Run
from claude_cron.model.target import Target, TargetKind
from claude_cron.model.text import one_line
from claude_cron.notify import planning, targets
from claude_cron.notify.environment import Environments
from claude_cron.notify.send import DeliveryError, send
from claude_cron.store.agenda import Agenda
from claude_cron.store.deliveries import Deliveries, Delivery
from claude_cron.store.history import History
from claude_cron.system.locks import Lock

FIRST_RETRY, LONGEST_WAIT = 5, 3600
MOST_ATTEMPTS = 35  # a little over a day
MOST_PINGS = 3  # a late heartbeat would be untrue
LOOK_FOR_NEWS = 1


class Sender:
    def __init__(self, base: Path, starter: int) -> None:
        self._base, self._history = base, History(base)
        self._deliveries = Deliveries(self._history)
        self._environments = Environments(base, self._history, starter)
        self._under_way: dict[Target, tuple[Delivery, Future[str | None]]] = {}
        self._last_choice: dict[Target, tuple[Delivery, Delivery]] = {}

    def work(self) -> None:
        lock = Lock.of_sender(self._base)
        # Whoever adds work while the lock is held leaves it to us, so look again after letting go.
        while self._has_work() and lock.acquire():
            with ThreadPoolExecutor(16) as pool:
                while self._has_work():
                    self._step(pool)
            lock.release()

    def _has_work(self) -> bool:
        return self._history.path.exists() and self._deliveries.has_work()

    def _step(self, pool: ThreadPoolExecutor) -> None:
        planning.plan_notifications(self._base, Agenda(self._history), now := time.time())
        lines: dict[Target, list[Delivery]] = {}
        for each in (pending := self._deliveries.pending()):
            lines.setdefault(each.target, []).append(each)
        self._environments.gather(
            {each.run for each in pending if each.target.kind is TargetKind.RUN}
        )
        # A target gets one message at a time, and holds up no other target.
        for target in lines.keys() - self._under_way.keys():
            delivery = self._next_in(lines[target], now)
            if delivery and (run := self._history.get(delivery.run)):
                attempt = pool.submit(self._attempt, delivery, run, self._environments.of(run))
                self._under_way[target] = delivery, attempt
        if self._under_way:
            wait([attempt for _, attempt in self._under_way.values()], 0.2, FIRST_COMPLETED)
        elif lines:
            time.sleep(LOOK_FOR_NEWS)
        for target, (delivery, attempt) in list(self._under_way.items()):
            if attempt.done():
                del self._under_way[target]
                error = attempt.result()
                if not (error and delivery.next_at > time.time()):  # an early try is for free
                    self._record(delivery, error)

    def _next_in(self, line: list[Delivery], now: float) -> Delivery | None:
        """Older messages go first. But one that is refused again holds up only a heartbeat."""
        first, due = line[0], next((each for each in line if each.next_at <= now), None)
        if due is None or (due is not first and first.target.kind is TargetKind.HEARTBEAT):
            return None
        has_had_its_try = self._last_choice.get(first.target) == (first, due)
        self._last_choice[first.target] = first, due
        return due if has_had_its_try else first

    def _attempt(self, delivery: Delivery, run: Run, inherited: dict[str, str]) -> str | None:
        """What went wrong, if anything."""
        secrets: dict[str, str] = {}
        try:
            target, secrets = targets.with_secrets(delivery.target, self._base)
            send(target, delivery.event, run, self._base, inherited)
        except (DeliveryError, UserError, OSError) as error:
            return one_line(Redactor(secrets.values())(str(error)))
        except Exception as error:  # Apprise has a hundred plug-ins; none may stop the others
            return type(error).__name__
        return None

    def _record(self, delivery: Delivery, error: str | None) -> None:
        attempts, label = delivery.attempts + 1, delivery.target.label
        most = MOST_PINGS if delivery.target.kind is TargetKind.HEARTBEAT else MOST_ATTEMPTS
        again = error and attempts < most and delivery.event != "start"
        next_at = time.time() + back_off(attempts, FIRST_RETRY, LONGEST_WAIT) if again else None
        result = f"not delivered to {label}: {error}" if error else f"delivered to {label}"
        self._history.add_line(delivery.run, f"{delivery.event} {result}")
        # After the line: the daemon goes by one or the other to see who has written a file.
        self._deliveries.attempted(delivery, error, next_at)


if __name__ == "__main__":
    starter = int(sys.argv[2]) if sys.argv[2:] else -1  # a daemon from before an upgrade names none
    Sender(Path(sys.argv[1]), starter).work()
