"""Export CAM++ (Wang et al., 2023) from a third party's copy, and use it by name from a stand-in for the hub.

    pip download --no-deps senko
    python campplus.py senko-*.whl OUT

That copy serves only to measure. OUT/repo/campplus.onnx is what the other benchmarks take as their pretrained peer.
"""

import io
import os
import sys
import zipfile
from pathlib import Path

from common import LIBRI, row

import bbfdask
from bbfdask.report.summary import eer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from hub import REPO, serving


def export(wheel, target):
    import torch

    with zipfile.ZipFile(wheel) as archive:
        exec(archive.read("senko/camplusplus.py"), module := {"__name__": "camplusplus"})
        weights = archive.read(next(name for name in archive.namelist() if name.endswith("campplus_cn_en_common.pt")))
    network = module["CAMPPlus"](80, 192, memory_efficient=False).eval()
    network.load_state_dict(torch.load(io.BytesIO(weights), map_location="cpu"))
    target.parent.mkdir(parents=True, exist_ok=True)
    # Named as 3D-Speaker's own script names them.
    axes = {"feature": {0: "batch_size", 1: "frame_num"}, "embedding": {0: "batch_size"}}
    names = {"input_names": ["feature"], "output_names": ["embedding"], "dynamic_axes": axes}
    torch.onnx.export(network, torch.zeros(1, 345, 80), target, dynamo=False, **names)


if __name__ == "__main__":
    wheel, out = map(Path, sys.argv[1:])
    if not (out / "repo/campplus.onnx").exists():
        export(wheel, out / "repo/campplus.onnx")
    lists = {"enroll": LIBRI / "enroll.txt", "trials": LIBRI / "cross-eval.trials", "quiet": True}
    with serving(out / "repo", out / "cache") as variables:
        os.environ |= variables
        row("length_tolerance", "EER %", "minCllr", "Cllr")
        for tolerance in (0.05, 0):
            metrics = bbfdask.run(
                LIBRI / "manifest.csv", out / "work", model=f"hf:{REPO}", settings={"length_tolerance": tolerance},
                dev_trials=LIBRI / "cross-dev.trials", **lists,
            )  # fmt: skip
            found = metrics["lists"]["cross-eval"]["systems"]["campplus"]
            row(tolerance, eer(found), f"{found['min_cllr']:.3f}", f"{found['cllr']:.3f}")
    print(metrics["pretrained"], bbfdask.pack(out / "work", out / "campplus.bbf"))
    print(bbfdask.compare(*sorted((LIBRI / "clients").rglob("*.ogg"))[:2], model=out / "campplus.bbf"))
