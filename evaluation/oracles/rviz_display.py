"""A model of rviz2's MarkerArray display, from the source of 14.1.5.

Its subscription keeps the last few messages. `VisualizationManager::onUpdate` takes one on each
frame. `MarkerCommon::update` then applies that message's markers in order, and only after that
removes those that have expired, counting from when it applied them.
"""

import math
from collections import deque

from rclpy.serialization import deserialize_message, serialize_message
from visualization_msgs.msg import Marker, MarkerArray


class MarkerDisplay:
    """`markers` are those on screen, by (namespace, id). It fails where rviz shows an error."""

    def __init__(self, fixed_frame, depth=10):
        self.markers, self._expiries = {}, {}
        self._fixed_frame, self._queue = fixed_frame, deque(maxlen=depth)

    def group(self, namespace):
        return [m for (ns, _), m in sorted(self.markers.items()) if ns == namespace]

    def receive(self, message):
        self._queue.append(serialize_message(message))

    def frame(self, now):
        if self._queue:
            markers = deserialize_message(self._queue.popleft(), MarkerArray).markers
            assert len({(m.ns, m.id) for m in markers}) == len(markers)
            for marker in markers:
                self._apply(marker, now)
        self.markers = {k: m for k, m in self.markers.items() if now < self._expiries[k]}

    def _apply(self, marker, now):
        key = marker.ns, marker.id
        if marker.action == Marker.DELETE:
            self.markers.pop(key, None)
        elif marker.action == Marker.DELETEALL:
            self.markers = {k: m for k, m in self.markers.items() if marker.ns not in ("", k[0])}
        else:
            vectors = marker.pose.position, marker.pose.orientation, marker.scale, *marker.points
            assert all(math.isfinite(v.x + v.y + v.z) for v in vectors)
            assert marker.header.frame_id == self._fixed_frame  # Any other needs TF.
            assert min(marker.scale.x, marker.scale.y, marker.scale.z) > 0
            assert marker.color.a > 0 or is_untinted(marker)
            seconds = marker.lifetime.sec + 1e-9 * marker.lifetime.nanosec
            self.markers[key] = marker
            self._expiries[key] = now + seconds if seconds > 1e-4 else math.inf


def is_untinted(marker):
    """Whether a mesh is drawn in its file's colours, as `updateMaterialColor` decides."""
    colour = marker.color
    return marker.mesh_use_embedded_materials and not any((colour.r, colour.g, colour.b, colour.a))
