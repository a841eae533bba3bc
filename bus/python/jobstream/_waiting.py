"""The offers for which a broker's client has no room yet."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Hashable

from . import _native
from ._arguments import Key
from ._errors import Error

# With many lanes, trying them all after each poll would take quadratic time, so a round is spread out.
_REFUSALS_AT_ONCE = 32
_ROUND_PAUSE_S = 0.002


class WaitingOffers:
    """Keeps offers in lanes, each in order. The offers of a lane find room alike, and a full lane delays no other."""

    def __init__(self, submit: Callable[[_native.Offer], bool]) -> None:
        self._submit = submit
        self._lanes: OrderedDict[Hashable, OrderedDict[Key, tuple[_native.Offer, asyncio.Future[None]]]] = OrderedDict()
        self._lane_of: dict[Key, Hashable] = {}
        self._lanes_to_try = 0
        self._timer: asyncio.TimerHandle | None = None

    def has_lane(self, lane: Hashable) -> bool:
        return lane in self._lanes

    def add(self, lane: Hashable, key: Key, offer: _native.Offer) -> asyncio.Future[None]:
        """The future is done when the offer waits no longer."""
        left: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lanes.setdefault(lane, OrderedDict())[key] = (offer, left)
        self._lane_of[key] = lane
        return left

    def remove(self, key: Key, error: Exception | None = None) -> bool:
        """Returns whether the offer was waiting."""
        if key not in self._lane_of:
            return False
        lane = self._lane_of.pop(key)
        _, left = self._lanes[lane].pop(key)
        if not self._lanes[lane]:
            del self._lanes[lane]
        if not left.done():
            left.set_result(None) if error is None else left.set_exception(error)
        return True

    def clear(self) -> None:
        for key in list(self._lane_of):
            self.remove(key)

    def retry(self) -> None:
        """Starts a round over all lanes, since there may be room now."""
        self._lanes_to_try = len(self._lanes)
        self._continue_round()

    def _continue_round(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        refusals = 0
        while self._lanes and self._lanes_to_try > 0:
            if refusals == _REFUSALS_AT_ONCE:
                self._timer = asyncio.get_running_loop().call_later(_ROUND_PAUSE_S, self._continue_round)
                return
            self._lanes_to_try -= 1
            lane = next(iter(self._lanes))
            if not self._drain(lane):
                self._lanes.move_to_end(lane)
                refusals += 1

    def _drain(self, lane: Hashable) -> bool:
        offers = self._lanes[lane]
        while offers:
            key, (offer, _) = next(iter(offers.items()))
            try:
                if not self._submit(offer):
                    return False
                self.remove(key)
            except Error:
                return False  # The client is ending, and its last event will settle all offers alike.
            except ValueError as error:
                self.remove(key, error)
        return True
