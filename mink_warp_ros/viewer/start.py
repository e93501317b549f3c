"""The tool and the start that the viewer takes when it is given none."""

import re

import mujoco
import numpy as np

from ..exceptions import InvalidFrame
from ..model.frames import frame_names
from ..model.joints import Joints
from ..planning import MotionPlanner

_TOOL = re.compile(r"tool|tcp|attachment|end_effector", re.IGNORECASE)


def likely_tool(model: mujoco.MjModel) -> str:
    """Returns a frame to drag: by its name, or else the site or link behind the most joints.

    Among links, those with no joint of their own come first, so that a finger is not taken.
    """
    tree = Joints(model)
    sites = zip(frame_names(model, "site"), model.site_bodyid.tolist())
    frames = [(name, body, True) for name, body in sites]
    frames += [
        (name, body, not model.body_jntnum[body])
        for body, name in enumerate(frame_names(model, "body"))
    ]
    ranks = {
        name: (bool(_TOOL.search(name)), is_fixed, depth, body)
        for name, body, is_fixed in frames
        if name and (depth := sum(joint.is_scalar for joint in tree.above(body)))
    }
    if not ranks:
        raise InvalidFrame("the model has no named frame that a hinge or a slide moves")
    deepest = max(rank[2] for rank in ranks.values())
    near_tip = (name for name, rank in ranks.items() if 2 * rank[2] > deepest)
    return max(near_tip, key=ranks.__getitem__)


def default_start(planner: MotionPlanner) -> np.ndarray:
    """Returns the first keyframe, or else the rest position.

    If that is out of range or collides, as a Panda's is, the middle of the ranges is tried.
    """
    model, scene, group = planner.model, planner.collisions, planner.group
    if model.nkey:
        return model.key(0).qpos
    rest = np.array(group.clip(model.qpos0.tolist()))
    middles = [0.5 * (r.lower + r.upper) if r.upper - r.lower < np.inf else 0 for r in group.ranges]
    middle = np.array(group.configuration(middles, rest.tolist()))
    starts = [rest, middle] if np.allclose(rest, model.qpos0) else [middle, rest]
    return next((q for q in starts if not scene or scene.is_free(q)), rest)
