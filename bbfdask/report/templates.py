"""Filling in the pages. Whatever they are given is escaped, so users' text stays text."""

from pathlib import Path
from typing import Any

import jinja2

from bbfdask.files import write_text


def rendered(template: str, **values: Any) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("bbfdask.report", ""), autoescape=True)
    return pages.get_template(template).render(**values)


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, rendered(template, **values))
