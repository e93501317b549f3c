"""One world from Python, beside placo and mink."""

from .. import environments, page, robots
from ..race import Entry, Seat, Workers
from ..workloads import swaying
from .steps import NO_WORSE


def single(workers: Workers) -> str:
    """A thousand steps of one Panda, each with a new target."""
    robot = robots.panda()
    work = swaying(robot, robot.tips, worlds=1, steps=1000)
    arguments = {"work": work.plain(), "urdf": str(robots.panda_arm().file())}
    names = ("ours", "placo", "mink")
    results = workers.race({n: Entry(Seat(n), f"single.{n.title()}", arguments) for n in names})
    paths = {name: list(result.answers[0]) for name, result in results.items()}
    errors = {name: work.error(path[-1]) for name, path in paths.items()}
    rows = []
    for name, result in results.items():
        fault = "a larger error" if errors["ours"] > NO_WORSE * errors[name] else ""
        fault = work.broken_limit(paths["ours"]) or fault
        ratio = page.ratio(result.seconds / results["ours"].seconds, fault)
        row = {
            "Solver": name if name == "ours" else environments.title(name),
            "Settings": result.settings,
            "Per step": page.duration(result.seconds / work.steps),
            "Error": errors[name],
            "Limits": work.broken_limit(paths[name]) or "kept",
        }
        rows.append(row | (dict.fromkeys(ratio) if name == "ours" else ratio))
    return page.tables(rows)
