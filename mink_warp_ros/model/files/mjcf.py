"""Reads MJCF into a `mujoco.MjSpec` with MuJoCo's parser, leaving out shapes that lack files."""

import os
from contextlib import suppress
from pathlib import Path

import mujoco
import numpy as np

from mink_warp_ros.exceptions import ModelError, choices
from mink_warp_ros.model.files.meshes import has_several_parts
from mink_warp_ros.model.files.resources import Resources
from mink_warp_ros.model.files.urdf import FLOATING_BASE
from mink_warp_ros.model.files.urdf_links import MIN_INERTIA, MIN_MASS

_READ_BY_MUJOCO = (".stl", ".obj", ".msh")


def build(source: Path | str, resources: Resources, floating_base: bool) -> mujoco.MjSpec:
    """Returns the spec of the model in a file, or in XML text."""
    spec = _parse(source)
    _blank_missing_textures(spec, resources)
    lost = [mesh for mesh in spec.meshes if mesh.file and not _locate(spec, mesh, resources)]
    if resources.missing:
        # MuJoCo may find the files after all: an attached model has them in its own folder.
        with suppress(ValueError):
            (whole := _parse(source)).compile()
            spec, lost = whole, []
            resources.missing.clear()
    if lost:
        _drop_meshes(spec, lost, resources)
    if floating_base:
        _add_floating_base(spec)
    return spec


def counts(spec: mujoco.MjSpec) -> tuple[int, int]:
    """Returns the numbers of dofs and bodies. Bodies that MuJoCo may fuse are not counted."""
    dofs = {mujoco.mjtJoint.mjJNT_FREE: 6, mujoco.mjtJoint.mjJNT_BALL: 3}
    bodies = [body for body in spec.bodies if body.joints or not spec.compiler.fusestatic]
    return sum(dofs.get(joint.type, 1) for joint in spec.joints), len(bodies)


def _parse(source: Path | str) -> mujoco.MjSpec:
    if isinstance(source, Path) and source.suffix == ".xml":
        spec = mujoco.MjSpec.from_file(str(source))
    elif isinstance(source, Path):  # MuJoCo tells the format by the suffix.
        alias = f"{source}.xml"
        spec = mujoco.MjSpec.from_file(alias, include={alias: source.read_bytes()})
    else:
        spec = mujoco.MjSpec.from_string(source)
    spec.compiler.balanceinertia = True  # Repairs impossible inertias, and changes no others.
    return spec


def _reference(spec: mujoco.MjSpec, folder: str, file: str) -> str:
    if "://" in file:
        return file
    return os.path.join(folder, os.path.basename(file) if spec.strippath else file)


def _locate(spec: mujoco.MjSpec, mesh: mujoco.MjsMesh, resources: Resources) -> bool:
    """Finds a mesh's file, and loads it here if MuJoCo cannot. Returns False if that fails."""
    mesh.name = mesh.name or Path(mesh.file).stem
    reference = _reference(spec, mesh.compiler.meshdir, mesh.file)
    suffix = Path(reference).suffix.lower()
    if "://" in reference or not (suffix in _READ_BY_MUJOCO or mesh.content_type):
        found = resources.fill(mesh, reference)
    else:
        file = resources.find(reference)
        found = file is not None
        if file and suffix == ".obj" and has_several_parts(file):  # MuJoCo reads only the first.
            inertia = mesh.inertia
            found, mesh.inertia = resources.fill(mesh, reference), inertia
        elif file:
            resources.uris[mesh.name] = resources.packages.uri(file)
    if suffix == ".msh" or mesh.refpos.any() or mesh.refquat[1:].any():
        resources.uris.pop(mesh.name, None)  # A viewer could not draw it from the file alone.
    return found


def _drop_meshes(spec: mujoco.MjSpec, meshes: list[mujoco.MjsMesh], resources: Resources) -> None:
    """Deletes meshes, and the geoms, pairs and sensors that need them. Notes the links."""
    files = {mesh.name: mesh.file for mesh in meshes}
    geoms = [geom for geom in spec.geoms if geom.meshname in files]
    names = {geom.name for geom in geoms if geom.name}
    pairs = [pair for pair in spec.pairs if names & {pair.geomname1, pair.geomname2}]
    paired = {name for pair in pairs for name in (pair.geomname1, pair.geomname2)}
    for geom in geoms:
        if geom.contype or geom.conaffinity or geom.name in paired:
            resources.missing_by_link[geom.parent.name or "(unnamed)"].append(files[geom.meshname])
    sensors = [
        sensor
        for sensor in spec.sensors
        for kind, name in {(sensor.objtype, sensor.objname), (sensor.reftype, sensor.refname)}
        if kind == mujoco.mjtObj.mjOBJ_GEOM and name in names
    ]
    for element in [*dict.fromkeys(sensors), *pairs, *geoms, *meshes]:
        spec.delete(element)
    # A body may have had all its mass from those geoms.
    spec.compiler.boundmass = max(spec.compiler.boundmass, MIN_MASS)
    spec.compiler.boundinertia = max(spec.compiler.boundinertia, MIN_INERTIA)


def _blank_missing_textures(spec: mujoco.MjSpec, resources: Resources) -> None:
    """Replaces each texture whose file is missing by a flat one, so that the model compiles."""
    for texture in spec.textures:
        files = [file for file in (texture.file, *texture.cubefiles) if file]
        if not all(resources.find(_reference(spec, texture.compiler.texturedir, f)) for f in files):
            texture.name = texture.name or Path(files[0]).stem
            texture.file, texture.content_type, texture.cubefiles = "", "", [""] * 6
            texture.builtin, texture.width, texture.height = mujoco.mjtBuiltin.mjBUILTIN_FLAT, 1, 1


def _add_floating_base(spec: mujoco.MjSpec) -> None:
    """Gives the robot's base a free joint, unless it has one."""
    bodies = [body for body in spec.worldbody.bodies if not body.mocap]
    free = [b for b in bodies if any(j.type == mujoco.mjtJoint.mjJNT_FREE for j in b.joints)]
    robots = [b for b in bodies if len(b.find_all("joint")) > (b in free)] or bodies
    if len(robots) == 1 and robots[0] in free:
        return
    if len(robots) != 1 or robots[0].joints:
        raise ModelError(
            "floating_base needs one robot, whose top body has no joint; "
            f"add a <freejoint/> to one of: {choices(body.name for body in robots)}"
        )
    base = robots[0]
    before = spec.compile()
    first = before.body_jntadr[base.id :][before.body_jntnum[base.id :] > 0][:1]
    qadr = before.jnt_qposadr[first[0]] if len(first) else before.nq
    vadr = before.jnt_dofadr[first[0]] if len(first) else before.nv
    pose = np.concatenate([before.body_pos[base.id], before.body_quat[base.id]])
    base.add_freejoint(name=FLOATING_BASE)
    for key, qpos, qvel in zip(spec.keys, before.key_qpos, before.key_qvel, strict=True):
        key.qpos, key.qvel = np.insert(qpos, qadr, pose), np.insert(qvel, vadr, np.zeros(6))
    if before.body_mass[base.id] < MIN_MASS:
        base.mass, base.inertia, base.ipos = MIN_MASS, [MIN_INERTIA] * 3, np.zeros(3)
        base.explicitinertial = True
