"""The peers and tools, each in an environment of its own, since their dependencies clash."""

import os
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "benchmarks" / ".peers"

REQUIREMENTS = {
    # mink-warp 0.1.0 fails on later releases of mujoco-warp.
    "mink-warp": ["mink-warp==0.1.0", "mujoco==3.10.*", "mujoco-warp==3.10.*", "warp-lang==1.20.1"],
    "placo": ["placo==0.10.2"],
    "cartan": ["cartan-bindings==0.4.2", "numpy"],
    "optik": ["optik-py==0.5.0", "numpy"],
    "tracik": ["pytracik==0.0.3", "numpy"],
    "roboplan": ["roboplan==0.7.0", "toppra==0.6.10", "ruckig==0.19.4"],
    "newton": ["newton==1.9.0", "warp-lang==1.20.1"],
    "ptxas": ["--no-deps", "nvidia-cuda-nvcc==13.4.92"],  # the release that writes Warp's PTX
    "plot": ["matplotlib"],
}


def variables() -> dict[str, str]:
    """This process's environment, less what the ROS wheels set and a choice of SIMD width."""
    dropped = ("_ROS_WHEELS_BOOTSTRAP_COMPLETE", "PYTHONPATH", "GLASS_LANES")
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    # The rest of this path stays: a container may name the GPU's driver there.
    libraries = kept.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    libraries = [path for path in libraries if not Path(path).is_relative_to(sys.prefix)]
    return kept | {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}


def folder(name: str) -> Path:
    """The environment of that name, installed first unless it is there with today's pins."""
    path, wanted = FOLDER / name, "\n".join(REQUIREMENTS[name])
    stamp = path / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {' '.join(REQUIREMENTS[name])}", flush=True)
        venv.create(path, clear=True, symlinks=True)
        (FOLDER / ".gitignore").write_text("*\n")
        pip = [sys.executable, "-m", "pip", "--python", str(path / "bin" / "python")]
        subprocess.run([*pip, "install", "-q", *REQUIREMENTS[name]], check=True, env=variables())
        stamp.write_text(wanted)
    return path


def python(name: str) -> str:
    """The interpreter for a peer or tool. We and mink live in the project's own environment."""
    if name == "vamp":  # It has to be built by hand.
        return os.environ["VAMP_PYTHON"]
    return sys.executable if name in ("ours", "mink") else str(folder(name) / "bin" / "python")


def title(name: str) -> str:
    """A peer's package and version."""
    if name == "mink":
        return f"mink {metadata.version('mink')}"
    return REQUIREMENTS[name][0].replace("==", " ")
