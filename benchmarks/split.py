"""Where splitting a search over two workers starts to win: one client of real speech, at a rising FFT length."""

import shutil
import tempfile
from pathlib import Path

from common import LIBRI, LISTS, machine

import bbfdask
from bbfdask.cluster.clusters import Local


def main(folder, client):
    machine()
    (folder / "one").write_text("".join((LIBRI / "same.trials").read_text().splitlines(keepends=True)[:20]))

    def train(n_fft, n_rounds, parallel):
        """The planner's choice, the seconds a round, and the scores."""
        for kind in ("models", "scores"):
            shutil.rmtree(folder / "out/store" / kind, ignore_errors=True)
        settings = {"n_fft": n_fft, "n_rounds": n_rounds, "parallel": parallel}
        options = {"systems": ["bbf-classic"], "trials": folder / "one", "cluster": client, "quiet": True}
        stages = bbfdask.run(LIBRI / "manifest.csv", folder / "out", settings=settings, **LISTS, **options)["stages"]
        how = "boost-split" if "boost-split" in stages else "boost"
        return how, stages[how]["seconds"] / n_rounds, (folder / "out/scores/one/bbf-classic.txt").read_text()

    print("bins   whole, ms a round   split, ms a round   planner")
    train(256, 2, "split")  # compile
    for n_fft, n_rounds in ((256, 400), (512, 200), (768, 150), (1024, 100), (2048, 50)):
        (_, whole, first), (_, split, second) = (train(n_fft, n_rounds, parallel) for parallel in ("clients", "split"))
        assert first == second
        print(f"{n_fft // 2:4}   {whole * 1e3:17.1f}   {split * 1e3:17.1f}   {train(n_fft, 1, 'auto')[0]}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Local(2).connect(lambda _: None) as connected:
        main(Path(scratch), connected)
