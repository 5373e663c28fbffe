"""The whole i-vector run on libri beside Kaldi's, on one core, at 256 diagonal Gaussians and 100 factors.

Kaldi's programs must be on the PATH (conda-forge has them: kaldi=*=cpu*). Both sides start from the Ogg files, use 20
MFCCs with two deltas, and end with PLDA scores. Kaldi makes 20 and 4 iterations for the UBM, and 5 for the
extractor. `bbfdask` runs with those features, and also with its defaults, which add augmented copies.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile as sf
from common import LIBRI, LISTS, libri, machine, target, timed

import bbfdask

RECIPE = r"""
set -e -o pipefail
compute-mfcc-feats --num-ceps=20 --dither=0 scp:wav.scp ark:raw.ark
compute-vad --vad-energy-threshold=5.5 --vad-energy-mean-scale=0.5 ark:raw.ark ark:vad.ark
add-deltas ark:raw.ark ark:- | apply-cmvn-sliding --norm-vars=false --center=true --cmn-window=300 ark:- ark:- |
  select-voiced-frames ark:- ark:vad.ark ark,scp:all.ark,all.scp
awk 'NR == FNR { keep[$1]; next } $1 in keep' background all.scp > bg.scp
gmm-global-init-from-feats --num-gauss=256 --num-gauss-init=128 --num-iters=20 --num-frames=100000 \
  --num-threads=1 scp:bg.scp ubm
subsample-feats --n=5 scp:bg.scp ark:few.ark
gmm-gselect --n=30 ubm ark:few.ark ark:gselect
for i in 1 2 3 4; do
  gmm-global-acc-stats --gselect=ark:gselect ubm ark:few.ark acc
  gmm-global-est --remove-low-count-gaussians=false ubm acc ubm
done
gmm-global-get-post --n=20 --min-post=0.025 ubm scp:all.scp ark,scp:post.ark,post.scp
gmm-global-to-fgmm ubm full
ivector-extractor-init --ivector-dim=100 --use-weights=false full extractor
for i in 1 2 3 4 5; do
  ivector-extractor-acc-stats --num-threads=1 extractor scp:bg.scp scp:post.scp acc
  ivector-extractor-est --num-threads=1 extractor acc extractor
done
ivector-extract extractor scp:all.scp scp:post.scp ark:raw.ivec
ivector-mean ark:background.spk2utt ark:raw.ivec ark:- | ivector-mean ark:- mean
ivector-subtract-global-mean mean ark:raw.ivec ark:- | ivector-normalize-length ark:- ark:ivec
ivector-compute-plda ark:background.spk2utt ark:ivec plda
ivector-mean ark:enroll ark:ivec ark:models ark,t:counts
for list in same cross; do
  ivector-plda-scoring --num-utts=ark:counts plda ark:models ark:ivec "cut -d' ' -f1,2 $list.trials |" $list.scores
done
"""


def kaldi(folder):
    utterances, listed, _ = libri()
    for name, path in utterances["path"].items():
        sf.write(folder / f"{name}.wav", *sf.read(path))
    (folder / "wav.scp").write_text("".join(f"{name} {name}.wav\n" for name in utterances.index))
    speakers = utterances.loc[listed].groupby("speaker").groups
    (folder / "background.spk2utt").write_text("".join(f"{s} {' '.join(names)}\n" for s, names in speakers.items()))
    for name, path in (LISTS | {path.name: path for path in LIBRI.glob("*.trials")}).items():
        (folder / name).symlink_to(path.resolve())
    done = subprocess.run(["bash", "-c", RECIPE], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return folder / "cross.scores"


def ours(out, *settings):
    lists = [f"--{name}={path}" for name, path in LISTS.items()] + [
        f"--trials={LIBRI}/{n}.trials" for n in ("same", "cross")
    ]
    sets = [f"--set={each}" for each in ("n_gaussians=256", "n_factors=100", *settings)]
    command = [sys.executable, "-m", "bbfdask", "run", LIBRI / "manifest.csv", *lists, *sets, "--system=ivector"]
    subprocess.run([*command, "--workers=1", "--out", out], check=True, capture_output=True)
    stages = json.loads((out / "metrics.json").read_text())["stages"]
    print({name: round(stage["seconds"]) for name, stage in stages.items()})
    return out / "scores/cross/ivector.txt"


def measure(name, function, *args):
    scores = []
    seconds = timed(lambda: scores.append(function(*args)))
    print(
        f"{name}: {seconds:.0f} s, EER {bbfdask.evaluate(scores[0], LIBRI / 'cross.trials')['eer']:.2%} on cross",
        flush=True,
    )
    return seconds


if __name__ == "__main__":
    machine()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch:
        theirs = measure("Kaldi", kaldi, Path(scratch))
        alike = measure(
            "bbfdask, alike", ours, Path(scratch, "alike"), "n_ceps=20", "deltas=2", "augment=0", "norm=none"
        )
        target("Kaldi / bbfdask, alike", theirs / alike, at_least=3)
        print(
            f"Kaldi / bbfdask, defaults: {theirs / measure('bbfdask, defaults', ours, Path(scratch, 'defaults')):.2f}"
        )
