"""The memory for frames between their first byte and their answer, shared by all connections.

Bytes count as they arrive, so a client cannot take up room by promising to send. The first half of
the budget goes to whoever comes; the second only to those below an equal share of it. One waiting
connection at a time may go beyond that, so that some frame can always be finished.
"""

from collections.abc import Callable

# So much is always allowed, which lets ordinary frames pass without being counted at all.
FREE_BYTES = 262_144


class Budget:
    def __init__(self, limit_bytes: int) -> None:
        self._half = limit_bytes // 2
        self._sizes: dict[Share, int] = {}
        self._total = 0
        self._waiting: dict[Share, Callable[[], object]] = {}
        self._favoured: Share | None = None

    def share(self) -> "Share":
        return Share(self)

    def _allows(self, share: "Share") -> bool:
        if share not in self._sizes or share is self._favoured or self._total < self._half:
            return True
        is_modest = self._sizes[share] < self._half / len(self._sizes)
        if is_modest and self._total < 2 * self._half:
            return True
        self._favoured = self._favoured or share
        return share is self._favoured

    def resize(self, share: "Share", size: int, is_finished: bool) -> None:
        before = self._sizes.pop(share, 0)
        if size > FREE_BYTES:
            self._sizes[share] = size
        self._total += self._sizes.get(share, 0) - before
        if share is self._favoured and (is_finished or size <= FREE_BYTES):
            self._favoured = None
        if size < before or not self._favoured:
            for waiter in list(self._waiting):
                if self._allows(waiter):
                    self._waiting.pop(waiter)()

    def admit(self, share: "Share", wake: Callable[[], object]) -> bool:
        if self._allows(share):
            return True
        self._waiting[share] = wake
        return False

    def leave(self, share: "Share") -> None:
        self._waiting.pop(share, None)
        self.resize(share, 0, is_finished=True)


class Share:
    """One connection's bytes."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.size = 0

    def grow(self, change: int, is_finished: bool = False) -> None:
        before, self.size = self.size, self.size + change
        if max(before, self.size) > FREE_BYTES:
            self._budget.resize(self, self.size, is_finished)

    def finish(self, size: int) -> None:
        """A frame is answered, which ends this connection's turn to go beyond the budget."""
        self.grow(-size, is_finished=True)

    def may_read(self, wake: Callable[[], object]) -> bool:
        """If not, `wake` is called when it may."""
        return self.size <= FREE_BYTES or self._budget.admit(self, wake)

    def close(self) -> None:
        self.size = 0
        self._budget.leave(self)

    def __enter__(self) -> "Share":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
