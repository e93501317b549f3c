"""Poses from a hand tracker: an optional filter for its noise, and a guard against its jumps."""

import math

from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import InvalidTarget
from mink_warp_ros.transforms import WxyzXyz, checked

LEVER = 0.1  # m from the tool, at which a turn is measured as a distance
STILL_TIME = 0.5  # s: the filter's time constant for a hand that is still
OPENS_AT = 1.5  # times the noise: the error at which that has halved
ERROR_TIME = 0.02  # s over which the error is averaged, so that noise alone opens it less
LEAST_INTERVAL = 1e-3  # s that a sample counts for
BURST = 0.02  # s that a hand may have moved for, however soon the next sample arrives
BACK = 0.02  # m from the last good pose, within which a stream has come back
SPEEDING_UP = 2.0  # After a leap, BACK grows at this many times the speed that the hand had.
LONGEST_JUMP = 0.5  # s after which a tracker is believed in its new place
SILENCE = 0.15  # s after which a stream has ended


class PoseFilter:
    """The filter of one stream of poses. Its first pose passes as it is.

    Attributes:
        heard_at: When the latest pose came.
        accepted: The latest pose that was no jump.
    """

    def __init__(self, pose: WxyzXyz, now: float) -> None:
        self.heard_at = now
        self.accepted = self._latest = self._filtered = pose
        self._errors = [0.0] * 7  # of the filtered pose, averaged over a few samples
        self._jumped_at: float | None = None
        self._speed = 0.0  # m/s, up to the accepted pose

    def take(self, pose: WxyzXyz, now: float, settings: Settings) -> WxyzXyz:
        """Returns the pose to track. Raises `InvalidTarget` for one that is part of a jump."""
        interval = max(now - self.heard_at, LEAST_INTERVAL)
        speed = _distance(pose, self._latest) / max(interval, BURST)
        self.heard_at, self._latest = now, pose
        returns = self._jumped_at is not None
        if settings.max_target_speed and self._is_jumping(speed > settings.max_target_speed):
            raise InvalidTarget("it jumped faster than 'max_target_speed'")
        self.accepted = pose
        self._speed = 0.0 if returns else speed
        noise = settings.target_noise
        self._filtered = self._smoothed(interval, noise) if noise else pose
        return self._filtered

    def _is_jumping(self, leapt: bool) -> bool:
        """Whether a jump lasts: until the stream is back where the hand can be, or stays away."""
        if self._jumped_at is None:
            self._jumped_at = self.heard_at if leapt else None
        else:
            lasted = self.heard_at - self._jumped_at
            reach = BACK + leapt * SPEEDING_UP * self._speed * lasted
            if _distance(self._latest, self.accepted) < reach or lasted > LONGEST_JUMP:
                self._jumped_at = None
        return self._jumped_at is not None

    def _smoothed(self, interval: float, noise: float) -> WxyzXyz:
        """Returns the next output of a low-pass that opens as its error exceeds the noise."""
        pose, last = self.accepted, self._filtered
        sign = math.copysign(1.0, sum(a * b for a, b in zip(pose[:4], last)))
        way = [a * s - b for a, b, s in zip(pose, last, (sign,) * 4 + (1.0,) * 3)]
        share = interval / (interval + ERROR_TIME)
        self._errors = errors = [e + share * (d - e) for e, d in zip(self._errors, way)]
        shares = []
        for size, part in ((2 * LEVER, errors[:4]), (1.0, errors[4:])):
            excess = min(size * math.hypot(*part) / (OPENS_AT * noise), 1e3)
            time = STILL_TIME / (1 + excess**4)
            shares += [interval / (interval + time)] * len(part)
        return checked([x + s * d for x, s, d in zip(last, shares, way)])


def _distance(a: WxyzXyz, b: WxyzXyz) -> float:
    """Returns the metres by which the tool's origin moves, or a point that is `LEVER` from it."""
    cosine = min(abs(sum(x * y for x, y in zip(a[:4], b))), 1.0)
    return max(math.dist(a[4:], b[4:]), 2 * LEVER * math.acos(cosine))
