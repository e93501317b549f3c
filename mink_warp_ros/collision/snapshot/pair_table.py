"""Lists the checks of a world: which movers are kept from each other, and from obstacles."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ..robot.link_shapes import Part, is_fixed
from ..robot.model import Robot
from ..robot.pairs import GeomPair
from .items import Hold, Rules, kept_apart
from .schema import CHECK, LEVER

FAR = 1e6  # metres; the usual gap of a pair that has none
MOVER, OBSTACLES, EVERYTHING = 0, -1, -2  # see `PairTable.targets`


class Held(NamedTuple):
    """An attached obstacle. `box` holds it, by two corners in the frame of its anchor."""

    name: str
    hold: Hold
    box: tuple[tuple[float, ...], ...]


class PairTable(NamedTuple):
    """Rows of `CHECK`, still without their gates and entries, and the tables that they use.

    A check's target is `MOVER`, `OBSTACLES`, `EVERYTHING` that is fixed, or one of the model's
    planes, counted from 1.
    """

    rows: np.ndarray
    targets: np.ndarray
    rulings: list[tuple[int, frozenset, bool]]  # a check, its key in the rules, and its default
    levers: np.ndarray
    dofs: np.ndarray  # for each check, the dofs that move it: see `Robot.dof_words`


def pair_table(robot: Robot, held: Sequence[Held], rules: Rules) -> PairTable:
    """The closest self-pairs come first, so that a search for the least distance can skip more."""
    key = tuple(held), dict(rules)
    last = robot.recent.get("checks")
    if last is None or last[0] != key:
        last = robot.recent["checks"] = key, _tabulate(robot, held, rules)
    return last[1]


def geom_pairs(robot: Robot, a: int, b: int) -> list[GeomPair]:
    """Every geom of body a with every geom of body b."""
    geoms, bodies = [*robot.numbers, *robot.planes], robot.model.geom_bodyid
    first, second = ([geom for geom in geoms if bodies[geom] == body] for body in (a, b))
    return [(min(pair), max(pair)) for pair in product(first, second)]


def forbidden_gaps(robot: Robot, a: int, b: int) -> dict[GeomPair, float]:
    """The usual gaps of those geoms of two bodies that can be kept apart."""
    key = frozenset((a, b))
    if key not in robot.recent:
        pairs = geom_pairs(robot, a, b) if robot.anchor(a) != robot.anchor(b) else []
        robot.recent[key] = robot.usual_gaps(pairs)
    return robot.recent[key]


def link_gaps(robot: Robot, rules: Rules) -> dict[GeomPair, float]:
    """The pairs of geoms that these rules keep apart in any world, with their usual gaps."""
    gaps = dict(robot.gaps)
    for pair, rule in rules.items():
        links = [end for end in pair if isinstance(end, int)]
        if len(links) == 2 and False in rule:
            gaps = forbidden_gaps(robot, *links) | gaps
    return {
        pair: gap
        for pair, gap in gaps.items()
        if any(kept_apart(rules.get(_bodies(robot, pair)), pair in robot.gaps))
    }


def _bodies(robot: Robot, pair: GeomPair) -> frozenset:
    return frozenset(robot.model.geom_bodyid[list(pair)].tolist())


class _Listed(NamedTuple):
    mover: int
    other: int  # or -1
    target: int
    usual_gap: float = FAR
    key: frozenset = frozenset()  # in the rules
    usually: bool = True  # whether it is checked where no rule applies


def _tabulate(robot: Robot, held: Sequence[Held], rules: Rules) -> PairTable:
    movers = [*robot.parts, *(_as_part(robot, each) for each in held)]
    keys = [*range(len(robot.parts)), *((each.hold.frame.body, each.box) for each in held)]
    known, used = robot.recent.get("levers", {}), {}
    rows, targets, levers, dofs = [], [], list[tuple[int, float]](), []
    listed = [x for x in _pairs(robot, held, rules) if any(kept_apart(rules.get(x.key), x.usually))]
    listed.sort(key=lambda x: x.target != MOVER)
    for a, b, target, gap, *_ in listed:
        key = keys[a], keys[b] if b >= 0 else None
        own = known.get(key) or robot.chains.levers(movers[a], movers[b] if b >= 0 else None)
        rows.append(
            (
                *robot.ordered(a, b),
                min(gap, FAR),
                robot.grids.numbers.get((a, b), 0),
                len(levers),
                len(own),
            )
        )
        used[key] = own
        targets.append(target)
        levers += own.items()
        dofs += robot.dof_words(own)
    robot.recent["levers"] = used
    names = "moving", "other", "usual_gap", "grid", "first_lever", "lever_count"
    return PairTable(
        CHECK.rows(len(rows), **dict(zip(names, zip(*rows)))),
        np.array(targets, int),
        [(i, x.key, x.usually) for i, x in enumerate(listed) if x.key in rules],
        LEVER.rows(len(levers) or 1, **dict(zip(("dof", "length"), zip(*levers)))),
        np.array(dofs or [0], np.int32),
    )


def _pairs(robot: Robot, held: Sequence[Held], rules: Rules) -> Iterator[_Listed]:
    numbers, planes, first = robot.numbers, list(robot.planes), len(robot.parts)
    for (a, b), gap in sorted(link_gaps(robot, rules).items(), key=lambda entry: entry[1]):
        ruling = _bodies(robot, (a, b)), (a, b) in robot.gaps
        if a in numbers and b in numbers:
            yield _Listed(numbers[a], numbers[b], MOVER, gap, *ruling)
        else:
            geom, plane = (a, b) if a in numbers else (b, a)
            yield _Listed(numbers[geom], -1, 1 + planes.index(plane), gap, *ruling)

    anchors = [robot.anchor(each.hold.frame.body) for each in held]
    for (i, each), (j, part) in product(enumerate(held), enumerate(robot.parts)):
        if anchors[i] != robot.anchor(part.body):
            usually = part.body not in each.hold.touching and part.body not in robot.exempt
            yield _Listed(first + i, j, MOVER, FAR, frozenset((each.name, part.body)), usually)
    for (i, each), (j, other) in combinations(enumerate(held), 2):
        if each.name != other.name and anchors[i] != anchors[j]:
            yield _Listed(first + i, first + j, MOVER, FAR, frozenset((each.name, other.name)))

    named = {end for pair, rule in rules.items() if False in rule for end in pair}
    for geom in robot.exposed:
        if (body := robot.parts[numbers[geom]].body) not in robot.exempt or body in named:
            yield _Listed(numbers[geom], -1, OBSTACLES)
    for i, each in enumerate(held, first):
        if not is_fixed(robot.model, each.hold.frame.body):
            yield _Listed(i, -1, EVERYTHING)


def _as_part(robot: Robot, held: Held) -> Part:
    corners = np.array(list(product(*zip(*held.box))))
    return Part(robot.anchor(held.hold.frame.body), [], corners, 0.0)
