"""The manual's pages, and the Python in them."""

import pathlib
import re

ROOT = pathlib.Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "BUILD_NOTES.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_python_blocks(text, namespace):
    for code in re.findall(r"```python\n(.*?)```", text, re.S):
        exec(code, namespace)
    return namespace


def recipe(title):
    """The names that the recipe under this heading defines."""
    imports, *sections = (ROOT / "docs" / "recipes.md").read_text().split("\n## ")
    (section,) = (each for each in sections if each.startswith(title))
    return run_python_blocks(imports + section, {"__name__": "recipe"})
