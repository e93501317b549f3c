"""A subscription that hears every publisher: latched or volatile, reliable or best effort."""

import itertools
import math
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from mink_warp_ros.nodes.core.rclpy_workarounds import take_message, with_message_info

_LOOK_PERIOD = 0.1  # Seconds between two looks for publishers.
_PATIENCE = 10  # Looks for which a latched message is expected. Its publisher may have none.
_REMEMBERED = 20_000  # Messages, by whose keys their copies are recognised.

_Kind = tuple[ReliabilityPolicy, DurabilityPolicy]


class AnyQosSubscription:
    """Passes on the messages of a topic, each once and in their publisher's order.

    No one QoS profile serves all publishers. A volatile subscription misses what was latched before
    it began, and a latched one does not match a volatile publisher. So a further subscription is
    made for each kind of publisher that appears, and the copies that this brings are dropped.

    Args:
        qos: The profile of the first subscription, which is volatile.

    Attributes:
        has_publisher: Whether the last `look` found one.
    """

    def __init__(
        self,
        node: Node,
        message_type: type,
        topic: str,
        callback: Callable[[Any], None],
        qos: QoSProfile,
        raw: bool = False,
    ) -> None:
        self._node = node
        self._topic = node.resolve_topic_name(topic)
        self._create = partial(node.create_subscription, message_type, topic, raw=raw)
        self._callback = callback
        self._depth = qos.depth
        self._turns = itertools.count(1)  # Numbers the messages as they are passed on.
        self._passed_on = OrderedDict[tuple[int, int], int]()  # Each message's turn, by its key.
        self._latest: dict[_Kind, int] = {}  # The turn of each subscription's last message.
        self._patience = 0
        self._looked_at = -math.inf
        self._subscriptions: dict[_Kind, Subscription] = {}
        self._subscribe((qos.reliability, DurabilityPolicy.VOLATILE))
        self.look()

    @property
    def expects_latched(self) -> bool:
        """Whether a latched publisher has just been found, and its messages have yet to come."""
        return self._patience > 0

    def look(self) -> bool:
        """Subscribes to any new kind of publisher. Call it often. Returns whether it looked."""
        if (now := time.monotonic()) < self._looked_at + _LOOK_PERIOD:
            return False
        self._looked_at = now
        self._patience -= 1
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        self.has_publisher = bool(publishers)
        for offer in (publisher.qos_profile for publisher in publishers):
            kind = offer.reliability, offer.durability
            is_latched = offer.durability == DurabilityPolicy.TRANSIENT_LOCAL
            is_served = not is_latched and offer.reliability == ReliabilityPolicy.RELIABLE
            if not is_served and kind not in self._latest:
                self._subscribe(kind)
                self._patience = _PATIENCE if is_latched else self._patience
        return True

    def poll(self) -> bool:
        """Takes in what has arrived, for a node that is not spun. Returns whether anything had."""
        has_taken = False
        for kind, subscription in self._subscriptions.items():
            if taken := take_message(subscription):
                self._receive(kind, *taken)
                has_taken = True
        return has_taken

    def _subscribe(self, kind: _Kind) -> None:
        self._latest[kind] = 0
        qos = QoSProfile(depth=self._depth, reliability=kind[0], durability=kind[1])
        quiet = SubscriptionEventCallbacks(use_default_callbacks=False)  # No warnings on QoS.
        callback = with_message_info(partial(self._receive, kind))
        self._subscriptions[kind] = self._create(callback, qos, event_callbacks=quiet)

    def _receive(self, kind: _Kind, message: Any, info: dict[str, Any]) -> None:
        if kind[1] == DurabilityPolicy.TRANSIENT_LOCAL:
            self._patience = 0
        key = info["source_timestamp"], info["publication_sequence_number"]
        turn = self._passed_on.get(key, -1)
        # A copy counts again if it overtook an older message, which would else have the last word.
        if turn <= self._latest[kind]:
            turn = self._passed_on[key] = next(self._turns)
            if len(self._passed_on) > _REMEMBERED:
                self._passed_on.popitem(last=False)
            self._callback(message)
        self._latest[kind] = turn
