"""The manual's programs run, and the pages, headings and source files that it names exist."""

import re
from functools import cache
from pathlib import Path

import pytest

import mink_warp_ros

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
        "docs/extending.md",
        "docs/glass-reference.md",
        "docs/planning.md",
        "docs/pose-ik.md",
        "docs/solvers.md",
    ],
)
def test_its_python_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": "page"})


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


def test_the_three_versions_agree():
    version = mink_warp_ros.__version__
    assert f'version = "{version}"' in (ROOT / "pyproject.toml").read_text()
    assert f"<version>{version}</version>" in (ROOT / "package.xml").read_text()
