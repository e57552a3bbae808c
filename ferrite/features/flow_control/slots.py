"""Who has the slots of one line. This is what the line's row holds."""

from dataclasses import dataclass, field

from pydantic_core import from_json, to_json

# Starts that lie within this share of the window are kept as one entry, under the latest one's
# time. That bounds the row's size, and can only delay a start.
_GRAIN = 0.01


@dataclass
class Slots:
    #: The deliveries that have a slot, each with the fence of the claim that uses it, or 0 until
    #: it is claimed. Under a rate limit, a holder turns into a start.
    holders: dict[int, int] = field(default_factory=dict)
    #: The window's starts, oldest first, as [first time, last time, how many].
    starts: list[list[float]] = field(default_factory=list)
    #: Whether nobody waited or ran when it was saved.
    idle: bool = False

    @staticmethod
    def load(text: str) -> "Slots":
        holders, starts, idle = from_json(text)
        return Slots(dict(holders), starts, idle)

    def dump(self) -> str:
        return to_json([list(self.holders.items()), self.starts, self.idle]).decode()

    @property
    def taken(self) -> int:
        return len(self.holders) + int(sum(count for _, _, count in self.starts))

    def forget_starts(self, now: float, window: float) -> None:
        # The microsecond absorbs rounding, for a timer that was set for this very moment.
        self.starts = [each for each in self.starts if each[1] + window > now + 1e-6]

    def start(self, seq: int, now: float, window: float) -> None:
        del self.holders[seq]
        if self.starts and now < self.starts[-1][0] + window * _GRAIN:
            first, last, count = self.starts[-1]
            self.starts[-1] = [first, max(last, now), count + 1]
        else:
            self.starts.append([now, now, 1])
