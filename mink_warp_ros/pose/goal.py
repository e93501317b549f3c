"""How far a frame is from its target, along and about the target's axes that count."""

from collections.abc import Sequence
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, cross, dot, scale, sub, transpose

from ..exceptions import InvalidArgument
from ..model.frames import Frame
from ..model.kinematics import Kinematics, Pose, Vector

_TINY = 1e-6  # keeps a divisor above 0 at half a turn


class Residual(NamedTuple):
    """Rows of ``jacobian · Δq = error``, and the square of how far the goal is missed.

    An orientation's miss is the chord ``2 sin(θ/2)`` of its angle θ, which needs no arc tangent.
    """

    error: Vector
    jacobian: Sequence[Vector]
    miss: Scalar


class Goal(NamedTuple):
    """A frame, and the axes of its target (0, 1, 2) along which and about which it must match."""

    frame: Frame
    along: tuple[int, ...]
    about: tuple[int, ...]

    @property
    def needs_rotation(self) -> bool:
        """Whether the target's orientation is read at all."""
        return bool(self.about) or len(self.along) in (1, 2)

    def residuals(self, kinematics: Kinematics, target: Pose) -> tuple[Residual, Residual]:
        """Those of the position and of the orientation."""
        pose = kinematics.pose(self.frame)
        jacobian = kinematics.world_jacobian(self.frame.body, pose.position)
        wanted, actual = transpose(target.rotation), transpose(pose.rotation)

        offset, linear = sub(target.position, pose.position), jacobian[:3]
        if len(self.along) < 3:
            axes = [wanted[a] for a in self.along]
            offset, linear = tuple(dot(axis, offset) for axis in axes), _project(axes, linear)
        position = Residual(offset, linear, dot(offset, offset))

        if not self.about:
            return position, Residual((), (), 0.0)
        turn = (_twist, _swing, _rotation)[len(self.about) - 1]
        return position, turn(actual, wanted, jacobian[3:], self.about)


def read_axes(axes: str | Sequence[str], frames: int, what: str) -> list[tuple[int, ...]]:
    """For each frame, the indices of the letters in its string. One string serves all frames."""
    each = [axes] * frames if isinstance(axes, str) or not isinstance(axes, Sequence) else axes
    if len(each) != frames or not all(isinstance(s, str) and set(s) <= set("xyz") for s in each):
        raise InvalidArgument(
            f"{what} must be letters of 'xyz', or a list of {frames} such strings, not {axes!r}"
        )
    return [tuple(i for i, letter in enumerate("xyz") if letter in letters) for letters in each]


def _project(axes: Sequence[Vector], rows: Sequence[Vector]) -> list[list[Scalar]]:
    return [[dot(axis, column) for column in transpose(rows)] for axis in axes]


# Below, `r` and `t` are the axes of the frame and of its target; `spin` is the angular Jacobian.
def _rotation(
    r: Sequence[Vector], t: Sequence[Vector], spin: Sequence[Vector], _: object
) -> Residual:
    """``Σ rᵢ × tᵢ = 2 sin θ · n`` and ``1 + Σ rᵢ · tᵢ = 4 cos²(θ/2)`` give the chord along n."""
    (rx, ry, rz), (tx, ty, tz) = r, t
    sine = [
        dot(
            [rx[a], ry[a], rz[a], -rx[b], -ry[b], -rz[b]],
            [tx[b], ty[b], tz[b], tx[a], ty[a], tz[a]],
        )
        for a, b in ((1, 2), (2, 0), (0, 1))
    ]
    trace = dot([*rx, *ry, *rz], [*tx, *ty, *tz])
    chord = scale(1.0 / jit.sqrt(jit.maximum(1.0 + trace, _TINY)), sine)
    return Residual(chord, spin, jit.select(trace > 1.0, dot(chord, chord), 3.0 - trace))


def _swing(
    r: Sequence[Vector], t: Sequence[Vector], spin: Sequence[Vector], about: Sequence[int]
) -> Residual:
    """The tilt between the two free axes. Turning about them changes nothing."""
    (free,) = {0, 1, 2} - set(about)
    apart = sub(t[free], r[free])
    miss = dot(apart, apart)
    chord = scale(1.0 / jit.sqrt(jit.maximum(1.0 - 0.25 * miss, _TINY)), cross(r[free], t[free]))
    axes = [r[a] for a in about]
    return Residual([dot(axis, chord) for axis in axes], _project(axes, spin), miss)


def _twist(
    r: Sequence[Vector], t: Sequence[Vector], spin: Sequence[Vector], about: Sequence[int]
) -> Residual:
    """The turn about one axis that is left once the shortest tilt has brought it to its target."""
    (a,) = about
    b, c = (a + 1) % 3, (a + 2) % 3
    angle = jit.atan2(dot(r[c], t[b]) - dot(r[b], t[c]), dot(r[b], t[b]) + dot(r[c], t[c]))
    gain = 1.0 / jit.maximum(1.0 + dot(r[a], t[a]), _TINY)
    # Half a turn of tilt leaves no twist defined, and rounding grows on the way there.
    doubt = jit.maximum(gain - 1.0, 0.0) * (64.0 * jit.epsilon())
    chord = 2.0 * jit.sin(0.5 * abs(angle)) + doubt
    return Residual([angle], _project([scale(gain, add(r[a], t[a]))], spin), chord * chord)
