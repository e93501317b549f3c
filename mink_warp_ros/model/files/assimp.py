"""A program that reads a mesh file with Assimp, as rviz does. `meshes.py` runs it.

It has a process of its own because a damaged file can crash or hang Assimp. To start quickly, it
imports only the standard library.

The arguments are the library and the file. With ``-`` and a format in place of the file, it reads
standard input. It writes a marshalled list with an entry for each instance of a mesh: the row-major
4×4 transforms from the root node down, the float32 vertices and the uint32 triangles, all as bytes.
"""

import ctypes
import marshal
import os
import sys
from collections.abc import Iterator
from ctypes import POINTER, Structure, c_char, c_char_p, c_float, c_int, c_uint, c_void_p

_TRIANGULATE = 0x8  # a flag of aiPostProcessSteps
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
    ]


def _import(library: str, file: str, kind: str = "") -> _Scene:
    """Returns Assimp's scene for a file, or exits with Assimp's message."""
    assimp = ctypes.CDLL(library)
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


def _instances(scene: _Scene) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yields the transforms, vertices and triangles of each instance of a mesh in the scene."""
    meshes = [_arrays(scene.meshes[i].contents) for i in range(scene.mesh_count)]
    pending = [(scene.root, b"")]
    for address, above in pending:
        node = _Node.from_address(address)
        transforms = above + bytes(node.transform)
        for index in node.meshes[: node.mesh_count]:
            vertices, triangles = meshes[index]
            yield transforms, vertices, triangles
        pending += [(child, transforms) for child in node.children[: node.child_count]]


def _arrays(mesh: _Mesh) -> tuple[bytes, bytes]:
    """Returns a mesh's vertices and triangles as bytes. Points and lines are left out."""
    corners = c_char * 12
    faces = mesh.faces[: mesh.face_count]
    triangles = b"".join([corners.from_address(f.indices).raw for f in faces if f.count == 3])
    return ctypes.string_at(mesh.vertices, 12 * mesh.vertex_count), triangles


if __name__ == "__main__":
    marshal.dump(list(_instances(_import(*sys.argv[1:]))), sys.stdout.buffer)
