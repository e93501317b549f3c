"""MotionBenchMaker's problems, read from a folder with `<robot>/problems.json` and its model."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import mink_warp_ros as mw

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "planning"


class Problems:
    """One robot's. `scene` holds the obstacles of the problem that was last entered."""

    def __init__(self, robot: str, folder: Path = FOLDER) -> None:
        folder = folder / robot
        with warnings.catch_warnings():  # The Panda's SRDF lets its base float. Here it is fixed.
            warnings.simplefilter("ignore", mw.ModelWarning)
            self.model = mw.load_model(folder / f"{robot}.urdf")
            self.scene = mw.CollisionScene(self.model, srdf=folder / f"{robot}.srdf")
        listed = json.loads((folder / "problems.json").read_text())
        self.problems: list[dict[str, Any]] = listed["problems"]
        self._columns = [self.model.joint(name).qposadr[0] for name in listed["joints"]]

    def ends(self, problem: dict[str, Any]) -> np.ndarray:
        """A problem's start and goal, as rows of q."""
        ends = np.tile(self.model.qpos0, (2, 1))
        ends[:, self._columns] = problem["start"], problem["goal"]
        return ends

    def enter(self, problem: dict[str, Any]) -> np.ndarray:
        """Put a problem's obstacles in the scene. Returns its `ends`."""
        scene = self.scene
        with scene.edit():
            for name in scene.obstacles:
                scene.remove(name)
            for i, shape in enumerate(problem["obstacles"]):
                pose = [*shape["wxyz"], *shape["position"]]
                if shape["type"] == "box":
                    scene.add_box(str(i), pose, np.divide(shape["size"], 2))
                else:
                    scene.add_cylinder(str(i), pose, shape["radius"], shape["length"] / 2)
        return self.ends(problem)
