"""Reads the contents of URDF links: inertia, collision geometry and visuals."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.model import metadata
from mink_warp_ros.model.files.elements import attribute, child, number, numbers, origin
from mink_warp_ros.model.files.notes import Notes
from mink_warp_ros.model.files.resources import Resources

# MuJoCo refuses a moving body with less than these, in kg and kg m².
MIN_MASS = 1e-9
MIN_INERTIA = 1e-12

_Geom = mujoco.mjtGeom
_VISUAL_GROUP = 2
_MIN_SIZE = 1e-6


class LinkReader:
    """A reader that fills the bodies of `spec` from the `<link>` elements of `robot`."""

    def __init__(
        self, spec: mujoco.MjSpec, robot: Element, resources: Resources, notes: Notes
    ) -> None:
        self._spec, self._resources, self._notes = spec, resources, notes
        self._colours = {
            material.get("name"): material
            for material in [*robot.findall("link/visual/material"), *robot.findall("material")]
            if material.find("color") is not None
        }
        self._meshes: dict[tuple[Any, ...], str | None] = {}
        self.visual_meshes: list[dict[str, Any]] = []

    def fill(self, body: mujoco.MjsBody, link: Element) -> None:
        """Gives `body` the link's inertia and shapes. As in ROS, malformed ones are left out."""
        if body.name != "world":
            with self._lenient(body, "inertial"):
                set_inertia(body, child(link, "inertial"))
            if not body.explicitinertial:
                set_inertia(body, Element("inertial"))
        for index, collision in enumerate(link.findall("collision")):
            with self._lenient(body, "collision"):
                self._add_collision(body, collision, f"{body.name}/collision{index}")
        for index, visual in enumerate(link.findall("visual")):
            with self._lenient(body, "visual"):
                self._add_visual(body, visual, f"{body.name}/visual{index}")

    @contextmanager
    def _lenient(self, body: mujoco.MjsBody, tag: str) -> Iterator[None]:
        """Turns an error into a warning. A lost collision shape is recorded as missing."""
        try:
            yield
        except ModelError as error:
            self._notes.add(body.name, f"<{tag}> is left out, because {error}")
            if tag == "collision":
                self._resources.missing_by_link[body.name].append(str(error))

    def _add_collision(self, body: mujoco.MjsBody, collision: Element, name: str) -> None:
        shape, (pos, quat) = collision.find("geometry/*"), origin(collision)
        if shape is None:
            return
        if shape.tag != "mesh":
            form = _primitive(shape)
        elif mesh := self._mesh(shape):
            form = {"type": _Geom.mjGEOM_MESH, "meshname": mesh}
        else:
            self._resources.missing_by_link[body.name].append(attribute(shape, "filename"))
            return
        body.add_geom(name=name, pos=pos, quat=quat, group=metadata.COLLISION_GROUP, **form)

    def _add_visual(self, body: mujoco.MjsBody, visual: Element, name: str) -> None:
        """Adds a geom that does not collide. A mesh is not read: its URI is kept for rviz."""
        shape, (pos, quat) = visual.find("geometry/*"), origin(visual)
        if shape is None:
            return
        rgba = self._colour(child(visual, "material"))
        if shape.tag != "mesh":
            geom = body.add_geom(name=name, pos=pos, quat=quat, rgba=rgba, **_primitive(shape))
            geom.group, geom.contype, geom.conaffinity = _VISUAL_GROUP, 0, 0
        elif file := self._resources.find(attribute(shape, "filename")):
            self.visual_meshes.append(
                {
                    "body": body.name,
                    "pose": [*quat, *pos],
                    "scale": _scale(shape).tolist(),
                    "rgba": rgba.tolist(),
                    "uri": self._resources.packages.uri(file),
                }
            )

    def _colour(self, material: Element) -> np.ndarray:
        if material.find("color") is None and "name" in material.attrib:
            material = self._colours.get(material.get("name"), material)
        try:
            return numbers(child(material, "color"), "rgba", 4).clip(0, 1)
        except ModelError:  # The colour is absent or malformed.
            return np.array(metadata.GREY)

    def _mesh(self, shape: Element) -> str | None:
        """Returns the name of a `<mesh>`'s asset, or None if it is unreadable. Each loads once."""
        reference, scale = attribute(shape, "filename"), _scale(shape)
        key = (reference, *scale)
        if key not in self._meshes:
            mesh = self._spec.add_mesh(name=f"mesh{len(self._meshes)}", scale=scale)
            if self._resources.fill(mesh, reference):
                self._meshes[key] = mesh.name
            else:
                self._meshes[key] = None
                self._spec.delete(mesh)
        return self._meshes[key]


def set_inertia(body: mujoco.MjsBody, inertial: Element) -> None:
    """Sets a body's mass, centre and inertia from `<inertial>`, repaired where need be.

    The principal moments are forced into 0 < C ≤ A + B.
    """
    mass, tensor = number(child(inertial, "mass"), "value", "0"), child(inertial, "inertia")
    if mass <= 0 and not body.joints:
        return
    entries = [f"i{min(a, b)}{max(a, b)}" for a in "xyz" for b in "xyz"]
    matrix = np.reshape([number(tensor, entry, "0") for entry in entries], (3, 3))
    moments, axes = np.linalg.eigh(matrix)
    moments = np.maximum(moments, MIN_INERTIA)
    moments[2] = min(moments[2], moments[0] + moments[1])

    pos, quat = origin(inertial)
    principal, turned = np.empty(4), np.empty(4)
    mujoco.mju_mat2Quat(principal, (axes * np.linalg.det(axes)).ravel())
    mujoco.mju_mulQuat(turned, quat, principal)
    body.mass, body.inertia, body.ipos, body.iquat = max(mass, MIN_MASS), moments, pos, turned
    body.explicitinertial = True


def _scale(mesh: Element) -> np.ndarray:
    count = 1 if len(mesh.get("scale", "").split()) == 1 else 3
    return np.ones(3) * numbers(mesh, "scale", count, "1 1 1")


def _primitive(shape: Element) -> dict[str, Any]:
    """Returns MuJoCo's type and half sizes for a geometry element that is not a mesh."""
    tag = shape.tag.rpartition(":")[2]  # Drake writes drake:capsule and drake:ellipsoid.
    if tag == "box":
        kind, size = _Geom.mjGEOM_BOX, numbers(shape, "size", 3) / 2
    elif tag == "sphere":
        kind, size = _Geom.mjGEOM_SPHERE, np.array([number(shape, "radius")])
    elif tag in ("cylinder", "capsule"):
        kind = _Geom.mjGEOM_CYLINDER if tag == "cylinder" else _Geom.mjGEOM_CAPSULE
        size = np.array([number(shape, "radius"), number(shape, "length") / 2])
    elif tag == "ellipsoid":
        kind, size = _Geom.mjGEOM_ELLIPSOID, np.array([number(shape, axis) for axis in "abc"])
    else:
        raise ModelError(
            f"unknown geometry <{shape.tag}>; "
            "valid ones: box, sphere, cylinder, capsule, ellipsoid, mesh"
        )
    if (size < 0).any():
        raise ModelError(f"<{shape.tag}> has a negative size")
    return {"type": kind, "size": np.pad(np.maximum(size, _MIN_SIZE), (0, 3 - len(size)))}
