"""Filling in the pages. Whatever they are given is escaped, so users' text stays text."""

from pathlib import Path
from typing import Any

import jinja2

from bbfdask.files import write_text


def write_page(path: Path, template: str, **values: Any) -> None:
    pages = jinja2.Environment(loader=jinja2.PackageLoader("bbfdask.report", ""), autoescape=True)
    write_text(path, pages.get_template(template).render(**values))
