"""Limits and mesh files, which MuJoCo has no place for, kept in a model's custom fields.

The fields survive copying, pickling and saving, and a model that has none is still read correctly.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

RATE_LIMITS = {
    "velocity": ["velocity"],
    "acceleration": ["acceleration", "deceleration"],
    "jerk": ["jerk"],
}
"""Each kind of rate limit, and the names under which files state it. The smallest value counts."""

MISSING_MESHES = "mink_warp_ros/missing_collision_meshes"
VISUAL_MESHES = "mink_warp_ros/visual_meshes"
MESH_URIS = "mink_warp_ros/mesh_uris"
SOFT_LIMITS = "mink_warp_ros/soft_limits"

# MuJoCo's viewer shows groups 0 to 2. Models put shapes that are only for collision above them.
COLLISION_GROUP = 3
GREY = (0.7, 0.7, 0.7, 1.0)
_PLANE_EXTENT = 10.0

# Geom type to shape, and the entries of geom_size that are its half extents along x, y and z.
_Geom = mujoco.mjtGeom
_SHAPES = {
    _Geom.mjGEOM_PLANE.value: ("box", [0, 1, 2]),
    _Geom.mjGEOM_SPHERE.value: ("sphere", [0, 0, 0]),
    _Geom.mjGEOM_CAPSULE.value: ("capsule", [0, 0, 1]),
    _Geom.mjGEOM_ELLIPSOID.value: ("sphere", [0, 1, 2]),
    _Geom.mjGEOM_CYLINDER.value: ("cylinder", [0, 0, 1]),
    _Geom.mjGEOM_BOX.value: ("box", [0, 1, 2]),
    _Geom.mjGEOM_MESH.value: ("mesh", [0, 1, 2]),
}


@dataclass(frozen=True, eq=False)
class Visual:
    """One drawn shape.

    Attributes:
        body: Id of the body that carries it.
        pose: In that body's frame, `(qw, qx, qy, qz, x, y, z)`.
        shape: `"box"`, `"sphere"` (or ellipsoid), `"cylinder"`, `"capsule"` or `"mesh"`.
        size: Full extents along x, y and z in metres. Cylinders and capsules lie along z, and a
            capsule's length leaves out its caps. For a mesh, the scale.
        rgba: Colour, each in [0, 1].
        uri: A mesh's file, as a `file://` or `package://` URI.
        triangles: `(n, 3, 3)` corners of a mesh that has no file. `uri` is then empty.
    """

    body: int
    pose: np.ndarray
    shape: str
    size: np.ndarray
    rgba: np.ndarray
    uri: str = ""
    triangles: np.ndarray | None = field(default=None, repr=False)


def rate_limits(model: mujoco.MjModel, kind: str) -> dict[str, float]:
    """Returns the limits of a kind in `RATE_LIMITS`, by name, of the joints that state one."""
    fields, prefix = map(model.numeric, range(model.nnumeric)), f"{kind}_limit/"
    return {f.name[len(prefix) :]: float(f.data[0]) for f in fields if f.name.startswith(prefix)}


def velocity_limits(model: mujoco.MjModel) -> dict[str, float]:
    """Returns the top speeds by joint name, in rad/s or m/s."""
    return rate_limits(model, "velocity")


def soft_limits(model: mujoco.MjModel) -> dict[str, tuple[float, float]]:
    """Returns by joint name the range of a URDF `<safety_controller>`, where it is narrower."""
    return {name: (lo, hi) for name, (lo, hi) in _read(model, SOFT_LIMITS).items()}


def missing_collision_meshes(model: mujoco.MjModel) -> dict[str, list[str]]:
    """Returns by link name the collision meshes that could not be read, and were left out."""
    return dict(_read(model, MISSING_MESHES))


def visuals(model: mujoco.MjModel) -> list[Visual]:
    """Returns the shapes that draw the robot. A body with no visual shows its collision shapes."""
    shapes = [
        Visual(
            model.body(mesh["body"]).id,
            np.array(mesh["pose"]),
            "mesh",
            np.array(mesh["scale"]),
            np.array(mesh["rgba"]),
            mesh["uri"],
        )
        for mesh in _read(model, VISUAL_MESHES)
    ]
    uris = _read(model, MESH_URIS)
    geoms = [g for g in range(model.ngeom) if model.geom_type[g] in _SHAPES]
    shown = [g for g in geoms if model.geom_group[g] < COLLISION_GROUP and _rgba(model, g)[3] > 0]
    shapes += [_geom_visual(model, g, _rgba(model, g), uris) for g in shown]
    drawn = {0} | {shape.body for shape in shapes}
    bare = [g for g in geoms if model.geom_bodyid[g] not in drawn]
    return shapes + [_geom_visual(model, g, np.array(GREY), uris) for g in bare]


def _rgba(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Returns a geom's colour, or its material's if its own is MuJoCo's default."""
    rgba, material = model.geom_rgba[geom], model.geom_matid[geom]
    if material >= 0 and tuple(rgba) == (0.5, 0.5, 0.5, 1.0):
        rgba = model.mat_rgba[material]
    return np.array(rgba, dtype=float)


def _geom_visual(
    model: mujoco.MjModel, geom: int, rgba: np.ndarray, uris: dict[str, str]
) -> Visual:
    body, kind = int(model.geom_bodyid[geom]), model.geom_type[geom]
    pose = np.concatenate([model.geom_quat[geom], model.geom_pos[geom]])
    shape, axes = _SHAPES[kind]
    if shape != "mesh":
        size = 2 * model.geom_size[geom, axes]
        if kind == _Geom.mjGEOM_PLANE.value:
            size = np.array([size[0] or _PLANE_EXTENT, size[1] or _PLANE_EXTENT, 1e-4])
        return Visual(body, pose, shape, size, rgba)

    mesh = model.geom_dataid[geom]
    uri = uris.get(model.mesh(mesh).name)
    if uri is None:
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        triangles = model.mesh_vert[model.mesh_vertadr[mesh] + faces]
        return Visual(body, pose, shape, np.ones(3), rgba, triangles=triangles)

    # MuJoCo moves a mesh's frame to its centre and principal axes. Undo that to draw the file.
    pos, quat = np.empty(3), np.empty(4)
    mujoco.mju_negPose(pos, quat, model.mesh_pos[mesh], model.mesh_quat[mesh])
    mujoco.mju_mulPose(pose[4:], pose[:4], model.geom_pos[geom], model.geom_quat[geom], pos, quat)
    return Visual(body, pose, shape, model.mesh_scale[mesh].copy(), rgba, uri)


def write(spec: mujoco.MjSpec, name: str, value: Any) -> None:
    """Keeps `value` in the custom text field `name`, if there is anything to keep.

    A model that was saved as MJCF and is read again keeps what it already has there.
    """
    if value and spec.text(name) is None:
        spec.add_text(name=name, data=json.dumps(value))


def _read(model: mujoco.MjModel, name: str) -> Any:
    index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TEXT, name)
    if index < 0:
        return {}
    start = model.text_adr[index]
    return json.loads(model.text_data[start : start + model.text_size[index] - 1])
