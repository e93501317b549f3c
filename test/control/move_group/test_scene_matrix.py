"""The allowed collision matrix, against the collision scene's own answers. It needs no ROS."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import mink_warp_ros as mw
from mink_warp_ros.control.move_group.codes import Refusal
from mink_warp_ros.control.move_group.scene.editing import applied
from mink_warp_ros.control.move_group.scene.matrix import Matrix
from mink_warp_ros.control.move_group.scene.records import (
    ObjectEdit,
    Operation,
    SceneEdit,
    Shape,
    Table,
)
from mink_warp_ros.control.move_group.scene.view import SceneView

ARM = mw.load_model()
HOME = ARM.key("home").qpos
SCENE = mw.CollisionScene(ARM, margin=0.02)
LINKS = [f"link{i}" for i in range(8)]
AT_FLANGE = 1.0, 0.0, 0.0, 0.0, 0.307, 0.0, 0.59
PART = ObjectEdit("part", pose=AT_FLANGE, shapes=[Shape("sphere", (0.01,))])


def allowed(table):
    pairs = combinations(enumerate(table.names), 2)
    return {frozenset((a, b)) for (i, a), (j, b) in pairs if table.rows[i][j]}


def with_entry(view, a, b, value):
    """Gets the matrix, changes one pair and sends it back, as a client does."""
    table = Matrix(view).table()
    names, pairs = [*dict.fromkeys([*table.names, a, b])], allowed(table) - {frozenset((a, b))}
    pairs |= {frozenset((a, b))} if value else set()
    rows = [[frozenset((x, y)) in pairs for y in names] for x in names]
    return applied(view, SceneEdit(matrix=table._replace(names=names, rows=rows)))


def with_default(view, name, value):
    table = Matrix(view).table()._replace(default_names=[name], default_values=[value])
    return applied(view, SceneEdit(matrix=table))


def is_free(view, q=HOME):
    with SCENE.as_in(view.snapshot):
        return SCENE.clearance(q) > 0.0


@pytest.fixture
def view():
    return applied(SceneView.of(SCENE, HOME), SceneEdit([PART]))


def test_it_lists_every_link_and_allows_the_pairs_that_are_not_checked(view):
    table = Matrix(view).table()
    checked = {frozenset(ARM.body(b).name for b in ARM.geom_bodyid[[*p]]) for p in SCENE.geom_pairs}
    assert table.names == LINKS and np.array_equal(table.rows, np.transpose(table.rows))
    assert allowed(table) == {*map(frozenset, combinations(LINKS, 2))} - checked


def test_a_round_trip_changes_only_what_the_client_edited(view):
    def own_rules(scene):
        scene.allow("part", "link3", world=0)
        scene.forbid("part", "link4", world=0)
        scene.set_margin("part", "link4", 0.003, world=0)

    view = replace(view, snapshot=SCENE.edited(view.snapshot, own_rules))
    table = Matrix(view).table()
    assert applied(view, SceneEdit(matrix=table)).snapshot is view.snapshot
    edited = with_entry(view, "part", "link7", True)
    assert allowed(Matrix(edited).table()) ^ allowed(table) == {frozenset(("part", "link7"))}
    assert edited.snapshot.contents.pair_margins is view.snapshot.contents.pair_margins
    assert is_free(edited) and not is_free(view)
    assert not is_free(with_entry(edited, "part", "link7", False))


def test_links_may_touch_and_be_checked_again():
    view = SceneView.of(SCENE, HOME)
    rows = np.random.default_rng(0).uniform(*ARM.jnt_range.T, (500, ARM.nq))
    q = rows[np.abs(SCENE.clearance(rows) + 1e-3).argmin()]
    distance, a, b = SCENE.nearest(q)
    assert distance < 0.0
    relaxed = with_entry(view, a, b, True)
    with SCENE.as_in(relaxed.snapshot):
        assert {*SCENE.nearest(q)[1:]} != {a, b}
    assert not with_entry(relaxed, a, b, False).snapshot.rules
    assert not applied(relaxed, SceneEdit(matrix=Table())).snapshot.rules  # The SRDF's again.


def test_a_pair_that_was_left_out_is_checked_or_refused_by_name(view):
    refused = 0
    for a, b in map(sorted, allowed(Matrix(view).table())):
        try:
            edited = with_entry(view, a, b, False)
        except Refusal as error:
            refused += 1
            assert f"'{a}' and '{b}' always touch" in str(error)
        else:
            with SCENE.as_in(edited.snapshot):
                assert len(SCENE.geom_pairs) > len(view.snapshot.robot.gaps)
    assert refused


def test_an_entry_waits_for_its_object_and_ends_with_it():
    view = with_entry(SceneView.of(SCENE, HOME), "part", "link7", True)
    assert frozenset(("part", "link7")) in allowed(Matrix(view).table())
    view = applied(view, SceneEdit([PART]))
    assert is_free(view) and is_free(applied(view, SceneEdit([PART._replace(frame="link0")])))
    view = applied(view, SceneEdit([ObjectEdit("part", Operation.REMOVE), PART]))
    assert not is_free(view) and Matrix(view).table().names == LINKS


@pytest.mark.parametrize("name", ["part", "link7"])
def test_a_default_holds_for_objects_that_come_later(name):
    view = with_default(SceneView.of(SCENE, HOME), name, True)
    added = applied(view, SceneEdit([PART]))
    table = Matrix(added).table()
    assert is_free(added) and (table.default_names, table.default_values) == ([name], [True])
    assert applied(added, SceneEdit(matrix=table)).snapshot is added.snapshot
    assert not is_free(with_entry(added, "part", "link7", False))  # An entry overrules it.
    assert not is_free(applied(added, SceneEdit(matrix=Matrix(SceneView.of(SCENE, HOME)).table())))


def test_the_cameras_map_is_no_object_and_nothing_may_touch_it():
    view = SceneView.of(SCENE, HOME)
    seen = SCENE.edited(view.snapshot, lambda s: s.add_points("~/map", [AT_FLANGE[4:]]))
    view = replace(view, snapshot=seen)
    assert not is_free(with_entry(view, "<octomap>", "link7", False)) and not view.objects()
    assert not is_free(with_default(view, "link7", True))
    with pytest.raises(Refusal, match="all that a camera sees"):
        with_entry(view, "<octomap>", "link7", True)


def test_a_ragged_matrix_is_refused(view):
    with pytest.raises(Refusal, match="allowed collision matrix: it needs a row and a column"):
        applied(view, SceneEdit(matrix=Table(["a", "b"], [[False, True], [True]])))
