"""A program that reads a mesh file with Assimp, as rviz does. `meshes.py` runs it.

It has a process of its own because a damaged file can crash or hang Assimp. To start quickly, it
imports only the standard library.

The arguments are the library and the file. With ``-`` and a format in place of the file, it reads
standard input. It writes a marshalled list with an entry for each instance of a mesh: the row-major
4×4 transforms from the root node down, the float32 vertices, the uint32 triangles, and the float32
diffuse RGBA of its material, all as bytes. The last is empty if the file gives no plain colour.
"""

import ctypes
import marshal
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, Structure, c_char, c_char_p, c_float, c_int, c_uint, c_void_p

_TRIANGULATE = 0x8  # a flag of aiPostProcessSteps
_DIFFUSE = 1  # of aiTextureType
_SETTINGS = (
    b"IMPORT_COLLADA_IGNORE_UP_DIRECTION",  # as in rviz
    b"IMPORT_NO_SKELETON_MESHES",  # Otherwise Assimp invents a mesh for a file that has none.
)


# The leading fields of Assimp's structures.
class _Face(Structure):
    _fields_ = [("count", c_uint), ("indices", c_void_p)]


class _Mesh(Structure):
    _fields_ = [
        ("primitive_types", c_uint),
        ("vertex_count", c_uint),
        ("face_count", c_uint),
        ("vertices", c_void_p),
        ("normals_colours_and_textures", c_void_p * 19),
        ("texture_dimensions", c_uint * 8),
        ("faces", POINTER(_Face)),
        ("bone_count", c_uint),
        ("bones", c_void_p),
        ("material", c_uint),
    ]


class _Node(Structure):
    _fields_ = [
        ("name_length", c_uint),
        ("name", c_char * 1024),
        ("transform", c_float * 16),
        ("parent", c_void_p),
        ("child_count", c_uint),
        ("children", POINTER(c_void_p)),
        ("mesh_count", c_uint),
        ("meshes", POINTER(c_uint)),
    ]


class _Scene(Structure):
    _fields_ = [
        ("flags", c_uint),
        ("root", c_void_p),
        ("mesh_count", c_uint),
        ("meshes", POINTER(POINTER(_Mesh))),
        ("material_count", c_uint),
        ("materials", POINTER(c_void_p)),
    ]


def _import(assimp: ctypes.CDLL, file: str, kind: str = "") -> _Scene:
    """Returns Assimp's scene for a file, or exits with Assimp's message."""
    assimp.aiCreatePropertyStore.restype = c_void_p
    assimp.aiGetErrorString.restype = c_char_p
    settings = c_void_p(assimp.aiCreatePropertyStore())
    for name in _SETTINGS:
        assimp.aiSetImportPropertyInteger(settings, name, c_int(1))
    if file == "-":
        data = sys.stdin.buffer.read()
        read = assimp.aiImportFileFromMemoryWithProperties
        arguments = data, len(data), _TRIANGULATE, kind.encode(), settings
    else:
        read = assimp.aiImportFileExWithProperties
        arguments = os.fsencode(file), _TRIANGULATE, None, settings  # type: ignore[assignment]
    read.restype = POINTER(_Scene)
    scene = read(*arguments)
    if not scene:
        sys.exit(assimp.aiGetErrorString().decode(errors="replace"))
    return scene.contents


def _instances(assimp: ctypes.CDLL, scene: _Scene) -> Iterator[tuple[bytes, ...]]:
    """Yields the transforms, vertices, triangles and colour of each instance of a mesh."""
    colours = {i: _colour(assimp, scene.materials[i]) for i in range(scene.material_count)}
    each = (scene.meshes[i].contents for i in range(scene.mesh_count))
    meshes = [(*_arrays(mesh), colours.get(mesh.material, b"")) for mesh in each]
    pending = [(scene.root, b"")]
    for address, above in pending:
        node = _Node.from_address(address)
        transforms = above + bytes(node.transform)
        for index in node.meshes[: node.mesh_count]:
            yield transforms, *meshes[index]
        pending += [(child, transforms) for child in node.children[: node.child_count]]


def _arrays(mesh: _Mesh) -> tuple[bytes, bytes]:
    """Returns a mesh's vertices and triangles as bytes. Points and lines are left out."""
    corners = c_char * 12
    faces = mesh.faces[: mesh.face_count]
    triangles = b"".join([corners.from_address(f.indices).raw for f in faces if f.count == 3])
    return ctypes.string_at(mesh.vertices, 12 * mesh.vertex_count), triangles


def _colour(assimp: ctypes.CDLL, address: int) -> bytes:
    """Returns a material's diffuse colour, or nothing if it has none or a texture stands for it."""
    material, rgba = c_void_p(address), (c_float * 4)()
    is_missing = assimp.aiGetMaterialColor(material, b"$clr.diffuse", 0, 0, rgba)
    return (
        b"" if is_missing or assimp.aiGetMaterialTextureCount(material, _DIFFUSE) else bytes(rgba)
    )


if __name__ == "__main__":
    library = ctypes.CDLL(sys.argv[1])
    marshal.dump(list(_instances(library, _import(library, *sys.argv[2:]))), sys.stdout.buffer)
