"""`AnyQosSubscription` hears every kind of publisher, and passes each message on once."""

import itertools

import pytest
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Int32

from mink_warp_ros.nodes.core.rclpy_workarounds import make_executor
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription

LATCHED, VOLATILE = DurabilityPolicy.TRANSIENT_LOCAL, DurabilityPolicy.VOLATILE
RELIABLE, BEST_EFFORT = ReliabilityPolicy.RELIABLE, ReliabilityPolicy.BEST_EFFORT


def publisher(ros, reliability, durability):
    qos = QoSProfile(depth=50, reliability=reliability, durability=durability)
    return ros.node.create_publisher(Int32, "numbers", qos)


def listen(ros):
    heard = []
    inbox = AnyQosSubscription(
        ros.node, Int32, "numbers", lambda m: heard.append(m.data), QoSProfile(depth=50)
    )
    ros.node.create_timer(0.01, inbox.look)
    return inbox, heard


@pytest.mark.parametrize(
    ("reliability", "durability", "matches"),
    [(RELIABLE, VOLATILE, 1), (RELIABLE, LATCHED, 2), (BEST_EFFORT, VOLATILE, 1)],
)
def test_each_message_is_heard_once(ros, reliability, durability, matches):
    inbox, heard = listen(ros)
    sender = publisher(ros, reliability, durability)
    ros.wait(lambda: sender.get_subscription_count() == matches)
    for number in range(20):
        sender.publish(Int32(data=number))
    # Until each subscription that matches has had its copy of the last.
    ros.wait(lambda: sum(turn >= 20 for turn in inbox._latest.values()) == matches)
    assert heard == list(range(20))


def test_the_nodes_own_executor_delivers_too(ros):
    ros.executor.remove_node(ros.node)
    ros.executor = make_executor(ros.context)
    ros.executor.add_node(ros.node)
    ros.callback(ros.executor.shutdown)
    _, heard = listen(ros)
    publisher(ros, RELIABLE, LATCHED).publish(Int32(data=7))
    assert ros.wait(lambda: heard) == [7]


def test_what_was_latched_is_expected_and_heard_beside_a_volatile_publisher(ros):
    latched, volatile = (publisher(ros, RELIABLE, kind) for kind in (LATCHED, VOLATILE))
    for number in (1, 2):
        latched.publish(Int32(data=number))
    inbox, heard = listen(ros)
    assert inbox.expects_latched
    ros.wait(lambda: len(heard) == 2 and volatile.get_subscription_count())
    volatile.publish(Int32(data=3))
    ros.wait(lambda: 3 in heard)
    assert heard == [1, 2, 3] and not inbox.expects_latched


def test_a_latched_publisher_with_no_message_is_not_waited_for_long(ros):
    publisher(ros, RELIABLE, LATCHED)
    inbox, heard = listen(ros)
    ros.wait(lambda: not inbox.expects_latched)
    assert not heard


def test_the_newest_message_has_the_last_word_however_the_copies_interleave(ros):
    """The latched subscription gets 0 to 3, and the volatile one joined at 2."""
    publisher(ros, RELIABLE, LATCHED)
    for volatile_turns in itertools.combinations(range(6), 2):
        inbox, heard = listen(ros)
        queues = {LATCHED: [0, 1, 2, 3], VOLATILE: [2, 3]}
        for turn in range(6):
            durability = VOLATILE if turn in volatile_turns else LATCHED
            number = queues[durability].pop(0)
            info = {"source_timestamp": number, "publication_sequence_number": number}
            inbox._receive((RELIABLE, durability), Int32(data=number), info)
        assert list(dict.fromkeys(reversed(heard))) == [3, 2, 1, 0]
