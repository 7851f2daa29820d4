"""A point cloud as the bytes of a .ply or .glb file, and its cameras to and from JSON."""

import json
import math
import struct
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from depthpack.errors import UsageError
from depthpack.geometry.cameras import Axes, Cameras, check_pose, invert, signs_of
from depthpack.geometry.clouds import PointCloud
from depthpack.geometry.grids import Doubles, SceneError, as_numbers
from depthpack.geometry.poses import to_quaternion

# glTF's numbers for these.
_FLOAT, _UNSIGNED_SHORT, _ARRAY_BUFFER, _POINTS = 5126, 5123, 34962, 0
_CREATOR = "depthpack"


def encode_ply(cloud: PointCloud, creator: str = _CREATOR) -> bytes:
    _check_has_points(cloud)
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {creator}",
        f"comment axes {cloud.axes}",
        f"element vertex {len(cloud.positions)}",
        *(f"property float {name}" for name in "xyz"),
        *(f"property uchar {name}" for name in ("red", "green", "blue")),
        "end_header\n",
    ]
    vertices = np.empty(len(cloud.positions), [("position", "<f4", 3), ("color", "u1", 3)])
    vertices["position"], vertices["color"] = cloud.positions, cloud.colors
    return "\n".join(header).encode() + vertices.tobytes()


def encode_glb(cloud: PointCloud, cameras: Cameras | None = None, creator: str = _CREATOR) -> bytes:
    """The points keep their numbers. For OpenCV's axes, the root node turns them to glTF's y up."""
    _check_has_points(cloud)
    count = len(cloud.positions)
    # glTF's vertex colours are linear, which 8 bits would band.
    srgb = cloud.colors / 255
    colors = np.full((count, 4), 65535, "<u2")
    colors[:, :3] = np.rint(
        65535 * np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    )
    positions = cloud.positions.astype("<f4")
    data = positions.tobytes() + colors.tobytes()

    nodes: list[dict[str, Any]] = [{"name": "points", "mesh": 0}]
    if cloud.axes == "opencv":
        nodes[0]["rotation"] = [1, 0, 0, 0]
    primitive = {"attributes": {"POSITION": 0, "COLOR_0": 1}, "mode": _POINTS}
    bounds = {"min": positions.min(axis=0).tolist(), "max": positions.max(axis=0).tolist()}
    document = {
        "asset": {"version": "2.0", "generator": creator},
        "meshes": [{"primitives": [primitive]}],
        "accessors": [
            {"bufferView": 0, "componentType": _FLOAT, "type": "VEC3", "count": count, **bounds},
            {
                "bufferView": 1,
                "componentType": _UNSIGNED_SHORT,
                "normalized": True,
                "type": "VEC4",
                "count": count,
            },
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": offset, "byteLength": length, "target": _ARRAY_BUFFER}
            for offset, length in ((0, positions.nbytes), (positions.nbytes, colors.nbytes))
        ],
        "buffers": [{"byteLength": len(data)}],
    }
    if cameras is not None:
        document["cameras"] = [_perspective(cameras, view) for view in range(len(cameras))]
        nodes += [
            {
                "name": f"camera {view + 1}",
                "camera": view,
                "translation": transform[:3, 3].tolist(),
                "rotation": to_quaternion(transform[:3, :3]).tolist(),
            }
            for view, transform in enumerate(cameras.transforms("realitykit"))
        ]
    scene = {"scene": 0, "scenes": [{"nodes": list(range(len(nodes)))}], "nodes": nodes}
    text = json.dumps(document | scene, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text
    chunks += struct.pack("<I4s", len(data), b"BIN\0") + data
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def encode_cameras(
    cameras: Cameras, names: Sequence[str], axes: Axes = "opencv", creator: str = _CREATOR
) -> str:
    """JSON with a camera for each named picture. Pass the `axes` of the cloud that it goes with."""
    if len(names) != len(cameras):
        raise UsageError(f"There are {len(cameras)} cameras, but {len(names)} names.")
    views = [
        {
            "name": name,
            "width": round(cameras.sizes[view, 0]),
            "height": round(cameras.sizes[view, 1]),
            "intrinsics": cameras.intrinsics[view].tolist(),
            "extrinsics": cameras.extrinsics[view].tolist(),
            "camera_to_world": transform.tolist(),
        }
        for view, (name, transform) in enumerate(zip(names, cameras.transforms(axes), strict=True))
    ]
    return json.dumps({"creator": creator, "axes": axes, "cameras": views}, indent=1) + "\n"


def decode_camera_file(text: str | bytes) -> tuple[Cameras, list[str], Axes]:
    """What `encode_cameras` was given. A camera needs `extrinsics` or `camera_to_world`."""
    try:
        document = json.loads(text)
        views, axes = document["cameras"], document.get("axes", "opencv")
        axes = cast(Axes, str(axes).strip().lower())
        names = [str(view["name"]) for view in views]
        extrinsics = [_extrinsics_of(view, axes) for view in views]
        intrinsics = [view["intrinsics"] for view in views]
        sizes = [(view["width"], view["height"]) for view in views]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        problem = f"lacks the key {error}" if isinstance(error, KeyError) else f"is not ({error})"
        raise UsageError(
            f'It must be JSON like {{"cameras": [{{"name", "width", "height", "intrinsics", '
            f'"extrinsics"}}, …]}}, and {problem}.'
        ) from None
    if not names:
        raise UsageError("It lists no cameras.")
    return Cameras.from_matrices(extrinsics, intrinsics, sizes), names, axes


def _extrinsics_of(view: dict[str, Any], axes: Axes) -> Doubles:
    signs, found = np.append(signs_of(axes), 1), []
    if "extrinsics" in view or "camera_to_world" not in view:
        found.append(_as_pose(view, "extrinsics"))
    if "camera_to_world" in view:
        found.append(
            invert((_as_pose(view, "camera_to_world") * np.outer(signs[:3], signs))[None])[0]
        )
    if not np.allclose(found[0], found[-1], atol=1e-3, rtol=1e-3, equal_nan=True):
        raise UsageError(
            f"The extrinsics and camera_to_world of {view['name']!r} disagree. Keep one of them."
        )
    return found[0]


def _as_pose(view: dict[str, Any], key: str) -> Doubles:
    pose = as_numbers(view[key], f"{key} of {view['name']!r}", (3, 4), (4, 4))
    check_pose(pose, f"The camera {view['name']!r}")
    return pose[:3]


def _perspective(cameras: Cameras, view: int) -> dict[str, Any]:
    across, down = cameras.sizes[view] / 2 / cameras.intrinsics[view].diagonal()[:2]
    lens = {"yfov": 2 * math.atan(down), "aspectRatio": across / down, "znear": 0.01}
    return {"type": "perspective", "perspective": lens}


def _check_has_points(cloud: PointCloud) -> None:
    if not len(cloud.positions):
        raise SceneError("No point is left to save. Lower the minimum confidence.")
