"""Poses from a hand tracker: an optional filter for its noise, and a guard against its jumps."""

import math
from dataclasses import dataclass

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


@dataclass(slots=True)
class _Stream:
    """The poses of one hand: the latest, the latest that was no jump, and the filter's output."""

    heard_at: float
    latest: WxyzXyz
    accepted: WxyzXyz
    filtered: WxyzXyz
    errors: tuple[float, ...] = (0.0,) * 7  # of the filtered pose, averaged over a few samples
    jumped_at: float | None = None
    speed: float = 0.0  # m/s, up to the accepted pose


class PoseFilter:
    """Filters a stream of poses for each key, which is a robot and one of its target frames.

    A pose that follows a silence passes as it is.
    """

    def __init__(self) -> None:
        self._streams: dict[tuple[int, int], _Stream] = {}

    def take(self, key: tuple[int, int], pose: WxyzXyz, now: float, settings: Settings) -> WxyzXyz:
        """Returns the pose to track. Raises `InvalidTarget` for one that is part of a jump."""
        stream = self._streams.get(key)
        if stream is None:
            self._streams[key] = _Stream(now, pose, pose, pose)
            return pose
        interval = max(now - stream.heard_at, LEAST_INTERVAL)
        step = _distance(pose, stream.latest)
        stream.heard_at, stream.latest = now, pose
        returns = stream.jumped_at is not None
        if settings.max_target_speed:
            leapt = step > settings.max_target_speed * max(interval, BURST)
            _guard(stream, leapt, now)
        stream.accepted = pose
        stream.speed = 0.0 if returns else step / max(interval, BURST)
        stream.filtered = _filter(stream, interval, settings.target_noise)
        return stream.filtered

    def forget(self, key: tuple[int, int]) -> None:
        self._streams.pop(key, None)

    def ended(self, now: float) -> dict[tuple[int, int], WxyzXyz]:
        """Forgets the streams that have fallen silent, and returns the last good pose of each."""
        silent = [k for k, s in self._streams.items() if now - s.heard_at > SILENCE]
        return {key: self._streams.pop(key).accepted for key in silent}


def _guard(stream: _Stream, leapt: bool, now: float) -> None:
    """Raises `InvalidTarget` during a jump.

    A jump is over when the stream is back where the hand can be, or has stayed away for long.
    """
    if stream.jumped_at is None:
        stream.jumped_at = now if leapt else None
    else:
        lasted = now - stream.jumped_at
        reach = BACK + leapt * SPEEDING_UP * stream.speed * lasted
        if _distance(stream.latest, stream.accepted) < reach or lasted > LONGEST_JUMP:
            stream.jumped_at = None
    if stream.jumped_at is not None:
        raise InvalidTarget("it jumped faster than 'max_target_speed'")


def _filter(stream: _Stream, interval: float, noise: float) -> WxyzXyz:
    """Returns the next output of a low-pass filter that opens as its error exceeds the noise."""
    pose, last = stream.accepted, stream.filtered
    if not noise:
        return pose
    sign = math.copysign(1.0, sum(a * b for a, b in zip(pose[:4], last)))
    way = [a * s - b for a, b, s in zip(pose, last, (sign,) * 4 + (1.0,) * 3)]
    share = interval / (interval + ERROR_TIME)
    stream.errors = errors = tuple(e + share * (d - e) for e, d in zip(stream.errors, way))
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
