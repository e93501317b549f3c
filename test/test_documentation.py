"""The manual's programs run, and the pages, headings and source files that it names exist."""

import re
from functools import cache
from pathlib import Path

import pytest
from std_msgs.msg import Bool

import mink_warp_ros
from mink_warp_ros.nodes import ik_node

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CHANGELOG.md"]
FOLDERS = (
    "benchmarks config docs evaluation examples glass_kernels launch mink_warp_ros scripts test"
)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/camera.md",
        "docs/extending.md",
        "docs/glass-reference.md",
        "docs/planning.md",
        "docs/pose-ik.md",
        "docs/sequences.md",
        "docs/shared-cell.md",
        "docs/solvers.md",
    ],
)
def test_its_python_runs(page):
    run(page)


@cache
def run(page):
    """Runs a page's programs as one, and returns the names that they define."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), names := {"__name__": "page"})
    return names


def test_the_recipe_for_a_feature_works_in_the_node(ros, monkeypatch):
    feature = run("docs/extending.md")["MovingFlag"]
    monkeypatch.setattr(ik_node, "FEATURES", [feature])
    monkeypatch.setattr(ik_node, "PARAMETERS", [*ik_node.PARAMETERS, *feature.PARAMETERS])
    flags = ros.record(Bool, "ik/moving")
    ros.add(ik_node.IKNode(context=ros.context))
    assert ros.wait(lambda: flags)[0].data is False


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


@cache
def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_and_anchor_leads_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose(p))]
    assert sum("#" in link for _, link in links) > 50
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [p for p in PAGES[1:] if f"({p.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


def named_paths(text):
    """Python files, folders in backquotes, and any file in one of the repository's folders."""
    own = re.findall(r"Save this as `(.*?)`", text)
    scripts = re.findall(r"(?<![\w./-])\w[\w./]*\.py\b", text)
    folders = re.findall(r"`(\w[\w/]*/)`", text)
    others = re.findall(rf"(?<![\w./-])(?:{FOLDERS.replace(' ', '|')})/[\w/.-]+\.\w+", text)
    return {*scripts, *folders, *others} - {*own}


def test_every_source_path_exists():
    """A path may leave out leading folders: `nodes/ik_node.py`."""
    found = [p for folder in FOLDERS.split() for p in [ROOT / folder, *(ROOT / folder).rglob("*")]]
    files = [
        f"/{path.relative_to(ROOT)}{'/' * path.is_dir()}" for path in [*found, *ROOT.glob("*")]
    ]
    named = [(page.name, path) for page in MANUAL for path in named_paths(page.read_text())]
    assert len(named) > 50
    assert [each for each in named if not any(f.endswith(f"/{each[1]}") for f in files)] == []


def test_the_three_versions_agree():
    version = mink_warp_ros.__version__
    assert f'version = "{version}"' in (ROOT / "pyproject.toml").read_text()
    assert f"<version>{version}</version>" in (ROOT / "package.xml").read_text()
