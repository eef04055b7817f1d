import re

from support.work import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]
TASKS = ("classifiers", "regressors", "detectors", "segmenters", "inspection", "splat")


def headings(page, marks="#+"):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    return re.findall(rf"(?m)^{marks} (.*)", prose)


def test_every_link_leads_to_a_file_and_a_heading_that_exist():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            found = headings(target) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in found]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in listed] == []


def test_each_tasks_page_has_the_same_headings():
    assert len({tuple(headings(ROOT / f"docs/{task}.md", "##")) for task in TASKS}) == 1


def test_the_manual_stays_short():
    written = (page for page in PAGES if page.name not in ("settings.md", "CHANGELOG.md"))
    assert sum(len(page.read_text().split()) for page in written) <= 25_000
