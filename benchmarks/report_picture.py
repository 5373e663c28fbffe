"""The README's picture of a report, on libri. It needs Chromium.

python report_picture.py OUT
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from common import LIBRI, ROOT, lists_of

import bbfdask

if __name__ == "__main__":
    out, systems = Path(sys.argv[1]).absolute(), ["bbf-vector", "gmm-ubm", "ivector"]
    os.chdir(LIBRI.parent)  # so that the page names no folder of this machine
    folder = Path(LIBRI.name)
    bbfdask.run(folder / "manifest.csv", out, systems=systems, **lists_of(folder, "cross"))
    flags = ["--headless", "--disable-background-networking", "--hide-scrollbars", "--window-size=1200,1055"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    picture = f"--screenshot={ROOT / 'docs/report.png'}"
    subprocess.run([shutil.which("chromium"), *flags, picture, (out / "report.html").as_uri()], check=True)
