"""When robots wait for a camera."""

import numpy as np
import pytest

from mink_warp_ros.control.scene.camera_timeout import CameraTimeout
from mink_warp_ros.control.status import Code


def halt(times, now, timeout=None, has_publisher=True):
    watch = CameraTimeout("/points")
    for time in times:
        watch.note_cloud(time)
    is_expected = has_publisher if timeout is None else bool(timeout)
    code, sentence = watch.status(now, timeout, is_expected, bool(len(times)), "cloud")
    return code if sentence else None


def test_the_first_cloud_is_awaited_once_there_is_a_publisher_even_if_that_leaves():
    assert halt([], 5.0, has_publisher=False) is None
    watch = CameraTimeout("/points")
    for has_publisher in (True, False):
        assert "Waiting" in watch.status(5.0, None, has_publisher, False, "cloud")[1]


@pytest.mark.parametrize(("rate", "lasts"), [(30, 1.0), (4, 1.0), (1, 3.0), (0.6, 5.0), (0.1, 30)])
def test_a_steady_stream_that_dies_is_stale(rate, lasts):
    times = np.arange(-5, 1) / rate
    assert halt(times, 0.99 * lasts) is None
    assert halt(times, 1.01 * lasts) == Code.STALE


def test_one_hiccup_does_not_delay_the_stop_but_regular_pauses_do():
    assert halt([0, 1.9, 2.0, 2.1, 2.2], 3.3) == Code.STALE
    assert halt([0, 1.9, 2.0, 3.9, 4.0], 5.9) is None


@pytest.mark.parametrize("times", [[0], [0, 0, 0, 0, 0], [0, 0.1], [0, 10, 40, 45, 90]])
def test_single_clouds_last(times):
    assert halt(times, 1e6) is None


def test_a_camera_that_sends_one_cloud_and_dies_again_is_stale_again():
    assert halt([0, 0.1, 0.2, 0.3, 60], 60.5) is None
    assert halt([0, 0.1, 0.2, 0.3, 60], 62) == Code.STALE


def test_a_given_timeout_rules():
    stream = np.arange(-5, 1) / 30
    assert halt([], 5.0, timeout=0.0) is None and halt(stream, 1e6, timeout=0.0) is None
    assert halt([], 5.0, timeout=0.2, has_publisher=False) == Code.WAITING
    assert halt([0], 0.3, timeout=0.2) == Code.STALE and halt(stream, 8, timeout=9.0) is None
