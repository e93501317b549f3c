"""What pip calls: runs the same CMakeLists.txt as colcon, against the ROS 2 wheels.

Those exist only for x86-64. Elsewhere nothing is compiled, and colcon builds the messages.
"""

import os
import platform
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

from setuptools import Extension, find_namespace_packages, setup
from setuptools.command.build_ext import build_ext

PKG = "mink_warp_ros"
SITE = Path("lib", f"python{sys.version_info.major}.{sys.version_info.minor}", "site-packages")


class BuildInterfaces(build_ext):
    def run(self):
        # Not sys.prefix: pip's build isolation installs into a separate overlay.
        ros = Path(distribution("ros-ament-cmake-core").locate_file("")).resolve().parents[2]
        build = Path(self.build_temp).resolve() / "cmake"
        stage = build / "stage"
        shutil.rmtree(build, ignore_errors=True)  # its cache names a deleted build env
        env = dict(os.environ, AMENT_PREFIX_PATH=str(ros), CMAKE_PREFIX_PATH=str(ros))
        for args in (
            [
                "-S",
                ".",
                "-B",
                build,
                "-GNinja",
                "-Wno-dev",
                "-DCMAKE_BUILD_TYPE=Release",
                "-DBUILD_TESTING=OFF",
                f"-DPython3_EXECUTABLE={sys.executable}",
                f"-DCMAKE_INSTALL_PREFIX={stage}",
                f"-DPYTHON_INSTALL_DIR={SITE}",
            ],
            ["--build", build, "--target", "install"],
        ):
            subprocess.run(["cmake", *map(str, args)], env=env, check=True)

        for path in sorted(p for p in stage.rglob("*") if p.is_file()):
            rel = path.relative_to(stage)
            if rel.is_relative_to(SITE):
                mod = rel.relative_to(SITE)
                if mod.parts[0] != PKG or mod.suffix not in (".py", ".so") or mod.exists():
                    continue  # keep only generated modules
                if not self.editable_mode:
                    self.mkpath(str(self.build_lib / mod.parent))
                    self.copy_file(str(path), str(self.build_lib / mod))
                    continue
            # lib/, share/ and include/ land in the environment's prefix, like the ROS wheels'.
            self.distribution.data_files.append((str(rel.parent), [str(path)]))
        if self.editable_mode:
            self.run_command("install_data")  # setuptools skips data_files in editable wheels

    def get_outputs(self):
        return []

    def get_output_mapping(self):
        return {}


setup(
    packages=find_namespace_packages(
        include=[PKG, f"{PKG}.*", "glass_kernels*"], exclude=["*.__pycache__"]
    ),
    package_dir={"": "."},  # editable = plain .pth, which extend_path in __init__.py needs
    # The extension makes it a platform wheel, and without it BuildInterfaces does not run.
    ext_modules=[Extension(f"{PKG}._interfaces", [])] if platform.machine() == "x86_64" else [],
    cmdclass={"build_ext": BuildInterfaces},
    data_files=[],  # filled by BuildInterfaces
)
