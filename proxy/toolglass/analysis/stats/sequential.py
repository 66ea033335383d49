"""An anytime-valid test of paired differences (Waudby-Smith and Ramdas, arXiv 2010.09686).

A gambler who bets against a true hypothesis ever multiplies their wealth by 1/p with probability p at most.
So the result may be looked at after every unit, as long as the order was fixed beforehand.
"""

from toolglass.analysis.stats.differences import Answer

_STAKES = tuple(tenths / 10 for tenths in range(1, 10))
_ENOUGH = 2 / 0.05  # each direction gets half of the 5%


class _Martingale:
    """Bets that the mean of values from -1 to 1 is above `level`, with equal wealth at each stake."""

    def __init__(self, level: float) -> None:
        self._level, self._wealth = level, [1.0] * len(_STAKES)
        self.won = False

    def bet(self, value: float) -> None:
        if not self.won:
            gain = (value - self._level) / (1 + self._level)
            self._wealth = [
                held * (1 + stake * gain) for held, stake in zip(self._wealth, _STAKES, strict=True)
            ]
            self.won = sum(self._wealth) / len(_STAKES) >= _ENOUGH


class SequentialTest:
    def __init__(self, margin: float) -> None:
        self._better, self._worse = _Martingale(margin), _Martingale(margin)
        self._not_better, self._not_worse = _Martingale(-margin), _Martingale(-margin)
        self.units = 0

    def add(self, gain: float) -> None:
        """One independent unit's mean gain. Once the test is over it takes no more."""
        if not self.over:
            self.units += 1
            for gambler in (self._better, self._not_worse):
                gambler.bet(gain)
            for gambler in (self._worse, self._not_better):
                gambler.bet(-gain)

    @property
    def answer(self) -> Answer:
        return "better" if self._better.won else "worse" if self._worse.won else "undecided"

    @property
    def within_margin(self) -> bool:
        """Whether both answers are ruled out, so that more requests would be wasted."""
        return self._not_better.won and self._not_worse.won and self.answer == "undecided"

    @property
    def over(self) -> bool:
        return self.answer != "undecided" or self.within_margin
