"""The model helpers against mink's."""

import mink
import mujoco
import numpy as np
import pytest
from model_samples import at

import mink_warp_ros as mw
from mink_warp_ros import exceptions

MODEL = mujoco.MjModel.from_xml_string("""<mujoco>
  <default><geom size="0.1"/></default>
  <worldbody><geom/><body name="handle" mocap="true"/>
    <body name="a"><freejoint/><geom/><geom/>
      <body pos="1 0 0"><joint name="ball" type="ball"/><geom name="tip" euler="10 20 30"/>
        <site name="tip" pos="0 1 0" euler="30 0 50"/><body name="tip"><geom/></body></body>
      <body><joint name="x" type="slide"/><joint name="turn"/><geom/></body></body>
    <body><freejoint/><geom/></body></worldbody>
  <keyframe><key name="k" qpos="1 2 3 0 1 0 0  0 0 1 0  4 5  6 7 8 1 0 0 0"/></keyframe>
</mujoco>""")


@pytest.mark.parametrize("scope", ["body", "subtree"])
@pytest.mark.parametrize("kind", ["body", "geom", "joint"])
def test_ids(scope, kind):
    ours, theirs = (getattr(library, f"get_{scope}_{kind}_ids") for library in (mw, mink.utils))
    for body in range(MODEL.nbody):
        assert ours(MODEL, body) == sorted(theirs(MODEL, body))


def test_free_joints():
    assert mw.get_freejoint_dims(MODEL) == mink.get_freejoint_dims(MODEL)


@pytest.mark.parametrize("key", [None, "k"])
def test_configuration_vectors(key):
    joints = {"turn": 0.5, "ball": [0, 0, 0, 1]}
    expected = mink.custom_configuration_vector(MODEL, key, **joints)
    np.testing.assert_array_equal(mw.custom_configuration_vector(MODEL, key, **joints), expected)


@pytest.mark.parametrize("kind", ["body", "geom", "site"])
def test_mocap(kind):
    poses = []
    for library in (mw, mink):
        data = at(MODEL, MODEL.key("k").qpos)
        library.move_mocap_to_frame(MODEL, data, "handle", "tip", kind)
        poses.append(library.SE3.from_mocap_name(MODEL, data, "handle").as_matrix())
    np.testing.assert_allclose(*poses, atol=1e-12)


def test_errors_list_the_choices():
    with pytest.raises(exceptions.InvalidKeyframe, match="valid names: k"):
        mw.custom_configuration_vector(MODEL, "home")
    with pytest.raises(exceptions.InvalidJoint, match="ball, x, turn"):
        mw.custom_configuration_vector(MODEL, elbow=1)
    with pytest.raises(exceptions.InvalidArgument, match="shape"):
        mw.custom_configuration_vector(MODEL, ball=1)
    with pytest.raises(exceptions.InvalidMocapBody, match="valid names: handle"):
        mw.move_mocap_to_frame(MODEL, at(MODEL), "a", "tip", "site")
