"""Lists a scene's checks: which moving shapes are kept from each other, and from obstacles.

The *moving shapes* are the robot's geoms (`Robot.parts`), followed by the attached obstacles. A
pair's *usual gap* is its median distance over random configurations, in metres. An attached
obstacle's *anchor* is the first of the bodies that are welded to its link.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from ..robot.gap_sampling import measure, usual_gaps
from ..robot.link_shapes import GeomPair, Part, is_fixed
from ..robot.model import Robot
from .placement import Hold
from .rules import FORBIDDEN, Rules, is_checked
from .schema import CHECK, LEVER, dof_words

FAR = 1e6  # the usual gap of a pair that was never measured
MOVING, OBSTACLES, EVERYTHING = 0, -1, -2  # the targets of checks: see `PairTable`
_GRID, _KEPT = 0.004, 128  # metres to which a held box is rounded; tables that are kept


class Held(NamedTuple):
    """An attached obstacle, and the two corners of a box around it in its anchor's frame."""

    name: str
    hold: Hold
    box: tuple[tuple[float, ...], ...]


class PairTable(NamedTuple):
    """The rows of `CHECK`, still without rules and BVH entries, and the tables that they use.

    A check's target is another `MOVING` shape, the `OBSTACLES`, `EVERYTHING` that is fixed (the
    model's own planes too), or one of those planes, counted from 1.
    """

    rows: np.ndarray
    targets: np.ndarray
    pairs: list[tuple[frozenset, bool]]  # each check's `key` and `usually`: see `_Check`
    levers: np.ndarray
    dofs: np.ndarray  # for each check, the dofs that move it: see `dof_words`


def geom_pairs(robot: Robot, a: int, b: int) -> list[GeomPair]:
    geoms, bodies = [*robot.numbers, *robot.planes], robot.model.geom_bodyid
    first, second = ([geom for geom in geoms if bodies[geom] == body] for body in (a, b))
    return [(min(pair), max(pair)) for pair in product(first, second)]


def forbidden_gaps(robot: Robot, a: int, b: int) -> dict[GeomPair, float]:
    """Returns the usual gaps of those geom pairs of two bodies that `forbid` can keep apart."""
    key = frozenset((a, b))
    if key not in robot.recent:
        pairs = geom_pairs(robot, a, b) if robot.anchor(a) != robot.anchor(b) else []
        robot.recent[key] = usual_gaps(robot.links, measure(robot.links, pairs))
    return robot.recent[key]


def link_gaps(robot: Robot, rules: Rules) -> dict[GeomPair, float]:
    """Returns the usual gap of each pair of geoms that these rules keep apart in any world."""
    gaps = dict(robot.gaps)
    for pair, rule in rules.items():
        links = [end for end in pair if isinstance(end, int)]
        if len(links) == 2 and FORBIDDEN in rule:
            gaps = forbidden_gaps(robot, *links) | gaps
    return {
        pair: gap
        for pair, gap in gaps.items()
        if is_checked(rules.get(_bodies(robot, pair)), pair in robot.gaps)
    }


def _bodies(robot: Robot, pair: GeomPair) -> frozenset:
    return frozenset(robot.model.geom_bodyid[list(pair)].tolist())


class _Check(NamedTuple):
    moving: int
    other: int  # the second moving shape, or -1
    target: int
    usual_gap: float = FAR
    key: frozenset = frozenset()  # the pair, as the rules name it
    usually: bool = True  # whether it is checked where no rule applies


def pair_table(robot: Robot, held: Sequence[Held], rules: Rules) -> PairTable:
    """Returns the checks. Recent tables are kept, since grasps repeat.

    A held obstacle's box is rounded outwards for that, which only lengthens its lever arms.
    """
    held, names = [each._replace(box=_rounded(each.box)) for each in held], {x.name for x in held}
    rules = {
        pair: rule
        for pair, rule in rules.items()
        if FORBIDDEN in rule or all(isinstance(end, int) or end in names for end in pair)
    }
    key, tables = (*held, *rules.items()), robot.recent.get("tables", {})
    if key not in tables:  # Other threads may be reading the old dictionary.
        kept = dict(islice(tables.items(), len(tables) >= _KEPT, None))
        tables = robot.recent["tables"] = kept | {key: _pair_table(robot, held, rules)}
    return tables[key]


def _rounded(box: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    ways = zip((math.floor, math.ceil), box)
    return tuple(tuple(_GRID * whole(x / _GRID) for x in corner) for whole, corner in ways)


def _pair_table(robot: Robot, held: Sequence[Held], rules: Rules) -> PairTable:
    """Returns a new table. The lever arms of shapes that were in the last one are reused.

    The closest pairs of links come first, so that a search for the least distance can skip more.
    """
    shapes = robot.parts + [
        Part(robot.anchor(x.hold.frame.body), np.array([*product(*zip(*x.box))])) for x in held
    ]
    keys = [*range(len(robot.parts)), *((each.hold.frame.body, each.box) for each in held)]
    known, used = robot.recent.get("levers", {}), {}
    rows, targets, levers, dofs = [], [], list[tuple[int, float]](), []
    listed = [*_link_pairs(robot, rules), *_pairs(robot, held, rules)]
    listed = [x for x in listed if is_checked(rules.get(x.key), x.usually)]
    listed.sort(key=lambda x: x.target != MOVING)
    for a, b, target, gap, *_ in listed:
        key = keys[a], keys[b] if b >= 0 else None
        if not (entry := known.get(key)):
            own = robot.chains.levers(shapes[a], shapes[b] if b >= 0 else None)
            entry = [*own.items()], dof_words(robot.model.nv, own)
        own_levers, own_dofs = used[key] = entry
        grid = robot.grids.numbers.get((a, b), 0)
        rows.append((*robot.ordered(a, b), min(gap, FAR), grid, len(levers), len(own_levers)))
        targets.append(target)
        levers += own_levers
        dofs += own_dofs
    robot.recent["levers"] = used
    names = "moving", "other", "usual_gap", "grid", "first_lever", "lever_count"
    return PairTable(
        CHECK.rows(len(rows), **dict(zip(names, zip(*rows)))),
        np.array(targets, int),
        [(x.key, x.usually) for x in listed],
        LEVER.rows(len(levers) or 1, **dict(zip(("dof", "length"), zip(*levers)))),
        np.array(dofs or [0], np.int32),
    )


def _link_pairs(robot: Robot, rules: Rules) -> list[_Check]:
    """Returns the possible checks of links. The last are reused while their rules stay."""
    own = {pair: rule for pair, rule in rules.items() if all(isinstance(end, int) for end in pair)}
    last_rules, checks = robot.recent.get("link pairs", (None, []))
    if own == last_rules:
        return checks
    numbers, planes, checks = robot.numbers, list(robot.planes), []
    for (a, b), gap in sorted(link_gaps(robot, own).items(), key=lambda entry: entry[1]):
        ruling = _bodies(robot, (a, b)), (a, b) in robot.gaps
        if a in numbers and b in numbers:
            checks.append(_Check(numbers[a], numbers[b], MOVING, gap, *ruling))
        else:
            geom, plane = (a, b) if a in numbers else (b, a)
            checks.append(_Check(numbers[geom], -1, 1 + planes.index(plane), gap, *ruling))
    robot.recent["link pairs"] = own, checks
    return checks


def _pairs(robot: Robot, held: Sequence[Held], rules: Rules) -> Iterator[_Check]:
    """Yields the other possible checks: of attached obstacles, then against the obstacles."""
    numbers, first = robot.numbers, len(robot.parts)
    anchors = [robot.anchor(each.hold.frame.body) for each in held]
    for (i, each), (j, part) in product(enumerate(held), enumerate(robot.parts)):
        if anchors[i] != robot.anchor(part.body):
            usually = part.body not in each.hold.touching and part.body not in robot.exempt
            yield _Check(first + i, j, MOVING, FAR, frozenset((each.name, part.body)), usually)
    for (i, each), (j, other) in combinations(enumerate(held), 2):
        if each.name != other.name and anchors[i] != anchors[j]:
            yield _Check(first + i, first + j, MOVING, FAR, frozenset((each.name, other.name)))

    named = {end for pair, rule in rules.items() if FORBIDDEN in rule for end in pair}
    for geom in robot.exposed:
        if (body := robot.parts[numbers[geom]].body) not in robot.exempt or body in named:
            yield _Check(numbers[geom], -1, OBSTACLES)
    for i, each in enumerate(held, first):
        if not is_fixed(robot.model, each.hold.frame.body):
            yield _Check(i, -1, EVERYTHING)
