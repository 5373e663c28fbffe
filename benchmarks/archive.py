"""How well `search`, `group` and `audit` do, and how often several voices are noticed.

    python archive.py OUT [--dev] [--model MODEL] [PART...]

The parts are calls, long, run, meetings, mixed, group, audit and copies; by default, all. The calls are SIMULATED, and
so are the wrong labels and the copies. --dev takes libri's development speakers, on whom the settings were chosen.
MODEL may be CAM++ as campplus.py packs it, with a calibration from those speakers.
"""

import argparse
import shutil
from functools import cached_property, partial
from pathlib import Path

import av
import numpy as np
import pandas as pd
import soundfile as sf
import soxr
from calls import Readers
from common import LIBRI, row, target
from sklearn.metrics import adjusted_rand_score

import bbfdask
from bbfdask.cluster.clusters import Local
from bbfdask.corpus.audio.clips import open_clip
from bbfdask.corpus.reading import read_corpus
from bbfdask.experiment.trained.mixed import has_several_voices

AN4, CROWD, MEETINGS = (LIBRI.parent / name for name in ("an4", "crowd", "meetings"))
ANY_VOICE = "0.999999:1:1"  # a cost at which even strangers are hits, so that a threshold can be chosen afterwards
FAR, N_SEEDS = 0.01, 5


class Bench:
    def __init__(self, out, model, stem, client):
        self.out, self.model, self.readers = out, model, Readers(LIBRI, stem)
        out.mkdir(parents=True, exist_ok=True)
        self.work = out / f"work-{Path(model).stem}"
        self.workers = {"cluster": client, "quiet": True}
        self.options = {"model": model, "work": self.work, **self.workers}

    @cached_property
    def names(self):
        """The speakers, who are enrolled by now."""
        bbfdask.init(self.work, model=self.model)
        speakers = bbfdask.Speakers(self.work)
        for name in self.readers.enrolments.keys() - set(speakers.names()):
            speakers.enroll(name, self.readers.enrolments[name], allow_several_voices=True)
        return sorted(self.readers.enrolments)

    def hits(self, calls, names, **rule):
        return bbfdask.search(self.work, [call.path for call in calls], names=names, **rule, **self.workers)["hits"]

    def trials(self, calls, names=None, **rule):
        """Search for one name at a time. Return each name and call, with its label and its best LLR, or NaN."""
        found = pd.concat(self.hits(calls, [name], **rule) for name in names or self.names)
        pairs = [(name, call.path, name in call.speakers) for name in names or self.names for call in calls]
        return pd.DataFrame(pairs, columns=["name", "path", "is_target"]).join(
            found.groupby(["name", "path"])["llr"].max(), on=["name", "path"]
        )

    def two_party(self, folder, n_calls, seconds):
        """Return calls, and each party's turns of them alone."""
        rng, calls, alone = np.random.default_rng(seconds), [], []
        for number in range(n_calls):
            speakers = rng.choice(sorted(self.readers.cuts), 2, replace=False)
            turns = list(self.readers.turns(speakers, seconds, rng))
            calls.append(self.readers.write(self.out / f"{folder}/{number}.flac", turns, rng))
            for each in speakers if seconds < 100 else ():
                own = [turn for turn in turns if turn[0] == each]
                alone.append(self.readers.write(self.out / f"{folder}/{number}-{each}.flac", own, rng))
        return calls, alone

    def false_alarms(self, what, calls, names=None):
        trials = self.trials(calls, names, far=FAR)
        passed = trials["llr"].notna()
        n_false, n_nontargets = passed[~trials["is_target"]].sum(), (~trials["is_target"]).sum()
        found = (
            f"; {passed[trials['is_target']].mean():.1%} of the targets are found" if trials["is_target"].any() else ""
        )
        print(f"{what}, one name at --far {FAR}: {n_false} of {n_nontargets:,} pass{found}")
        target(
            f"{what}: how many times off", max(ratio := n_false / n_nontargets / FAR, 1 / max(ratio, 1e-9)), at_most=3
        )

    def watchlist(self, what, calls):
        """Of the calls that hold none of a random half of the speakers, count those that get a hit."""
        rng, passed = np.random.default_rng(0), []
        for _ in range(20):
            names = rng.permutation(self.names)[: len(self.names) // 2].tolist()
            if clean := [call for call in calls if call.speakers.isdisjoint(names)]:
                with_hits = set(self.hits(clean, names, far=FAR)["path"])
                passed += [call.path in with_hits for call in clean]
        print(f"{what}, {len(names)} names at --far {FAR}: {sum(passed)} of {len(passed):,} pass")

    def calls(self):
        for seconds, n_calls in ((10, 200), (40, 100)):
            calls, alone = self.two_party(f"calls-{seconds}", n_calls, seconds)
            scored = [self.trials(each, cost=ANY_VOICE) for each in (calls, alone)]
            for rate in (0.01, 0.001):
                found = []
                for trials in scored:
                    llr = trials["llr"].fillna(-np.inf)
                    threshold = np.quantile(llr[~trials["is_target"]], 1 - rate, method="higher")
                    found.append((llr[trials["is_target"]] > threshold).mean())
                row(f"{seconds} s calls, {rate:.1%} false alarms", f"{found[0]:.1%} found", f"{found[1]:.1%} alone")
                target("calls over single voices", found[0] / found[1], at_least=0.9)
            self.false_alarms(f"{seconds} s calls", calls)
            self.watchlist(f"{seconds} s calls", calls)
            self.timing(calls)

    def timing(self, calls):
        """Print how well the stretches of true hits agree with the turns."""
        hits, n_right, n_marked, n_spoken = self.hits(calls, self.names, far=FAR), 0, 0, 0
        turns_of = {call.path: call.turns for call in calls}
        for (name, path), own in hits.groupby(["name", "path"]):
            if len(turns := turns_of[path][turns_of[path]["speaker"] == name]):
                marked, spoken = (ticks(each) for each in (own, turns))
                n_right, n_marked, n_spoken = (
                    n_right + len(marked & spoken),
                    n_marked + len(marked),
                    n_spoken + len(spoken),
                )
        print(f"True hits are the speaker's {n_right / n_marked:.0%} of the time, and cover {n_right / n_spoken:.0%}")

    def long(self):
        calls, _ = self.two_party("calls-600", 40, 600)
        self.false_alarms("10 min calls", calls)
        self.watchlist("10 min calls", calls)
        rng, crowded = np.random.default_rng(1), []
        for number in range(30):
            turns = self.readers.turns(rng.choice(sorted(self.readers.cuts), 12, replace=False), 600, rng)
            crowded.append(self.readers.write(self.out / f"crowded/{number}.flac", turns, rng))
        self.false_alarms("10 min of 12 voices", crowded)

    def run(self):
        """Score the calls as a run's trials: whole, by voice, and each party alone."""
        enrolled = [(str(path), name) for name, paths in self.readers.enrolments.items() for path in paths]
        pd.DataFrame(enrolled)[[1, 0]].to_csv(enroll := self.out / "enroll.txt", sep=" ", header=False, index=False)
        calls, alone = self.two_party("calls-10", 200, 10)
        for what, tests, several in (("Whole", calls, False), ("By voice", calls, True), ("Alone", alone, False)):
            rows = pd.DataFrame([*enrolled, *((each.path, each.path) for each in tests)], columns=["path", "speaker"])
            rows.assign(utterance=rows["path"]).to_csv(manifest := self.out / "calls.csv", index=False)
            lines = (
                f"{name} {each.path} {'target' if name in each.speakers else 'nontarget'}\n"
                for name in self.readers.enrolments
                for each in tests
            )
            (trials := self.out / "calls.trials").write_text("".join(lines))
            found = bbfdask.run(
                manifest, self.out / f"run-{Path(self.model).stem}", model=self.model, enroll=enroll, trials=trials,
                settings={"several_voices": several}, **self.workers,
            )  # fmt: skip
            (own,) = found["lists"]["calls"]["systems"].values()
            row(what, f"EER {own['eer']:.1%}", f"Cllr {own['cllr']:.2f}")

    def meetings(self):
        """Enrol each speaker on the speech that they have alone in one excerpt, and search the others."""
        columns = {1: "file", 3: "start", 4: "seconds", 7: "speaker"}
        turns = pd.read_csv(MEETINGS / "reference.rttm", sep=" ", header=None)[list(columns)].rename(columns=columns)
        turns["end"], work = turns["start"] + turns["seconds"], self.out / "meetings"
        shutil.rmtree(work, ignore_errors=True)
        bbfdask.init(work, model=self.model)
        alone = {
            (file, speaker): sorted(ticks(own) - ticks(turns[(turns["file"] == file) & (turns["speaker"] != speaker)]))
            for (file, speaker), own in turns.groupby(["file", "speaker"])
        }
        results = []
        for (file, speaker), own in alone.items():
            if len(own) >= 30:
                samples, rate = sf.read(MEETINGS / f"{file}.opus")
                speech = np.concatenate([samples[tick * rate // 10 :][: rate // 10] for tick in own]), rate
                bbfdask.Speakers(work).enroll(name := f"{speaker} {file}", speech, allow_several_voices=True)
                found = set(bbfdask.search(work, MEETINGS, names=name, far=FAR, **self.workers)["hits"]["path"])
                for other in set(turns["file"]) - {file}:
                    seconds = len(alone[other, speaker]) / 10 if (other, speaker) in alone else np.nan
                    results.append((seconds, str(MEETINGS / f"{other}.opus") in found))
        seconds, is_found = map(np.array, zip(*results, strict=True))
        for what, chosen in (("2 s or more alone", seconds >= 2), ("less", seconds < 2), ("absent", np.isnan(seconds))):
            row(f"Meetings at --far {FAR}", what, f"{is_found[chosen].sum()} of {chosen.sum()} get a hit")

    def mixed(self):
        rows = pd.read_csv(LIBRI / "manifest.csv", dtype=str)
        calls, alone = self.two_party("calls-40", 100, 40)
        sets = {
            "libri's enrolment files": [path for own in self.readers.enrolments.values() for path in own],
            "libri's background files": [LIBRI / each for each in rows["path"] if each.startswith("background")][::3],
            "an4's files": sorted(AN4.glob("*/*.ogg"))[::3],
            "One party's turns, from several chapters": [each.path for each in alone[::2]],
            "10 s calls": [each.path for each in self.two_party("calls-10", 200, 10)[0][:100]],
            "40 s calls": [each.path for each in calls],
            "Meetings": sorted(MEETINGS.glob("*.opus")),
        }
        for what, paths in sets.items():
            row(what, f"{sum(has_several_voices(open_clip(path, None)) for path in paths)} of {len(paths)} are noticed")

    def group(self):
        libri, an4 = (read_corpus(path).utterances for path in (LIBRI / "manifest.csv", AN4))
        libri = libri[libri["path"].str.contains("/clients/")]
        crowd, listed = pd.read_csv(CROWD / "manifest.csv"), (CROWD / "eval.trials").read_text().split()
        crowd = crowd[crowd["speaker"].isin(crowd.loc[crowd["utterance"].isin(listed), "speaker"])]
        (self.out / "crowd").mkdir(parents=True, exist_ok=True)
        for path, own in crowd.groupby("path"):
            samples, rate = sf.read(CROWD / path)
            for each in own.itertuples():
                sf.write(
                    self.out / f"crowd/{each.utterance}.flac",
                    samples[int(each.start * rate) : int(each.end * rate)],
                    rate,
                )
        piles = {
            "libri's clients": libri,
            "Of those, the list's speakers": libri[libri["speaker"].isin(self.readers.enrolments)],
            "crowd eval": crowd.assign(path=f"{self.out}/crowd/" + crowd["utterance"] + ".flac"),
            "an4": an4,
        }
        row("Pile", "Files", "Speakers", "Groups", "Left alone", "ARI", "ARI with their number")
        for what, pile in piles.items():
            indices, truth = [], pile.set_index("path")["speaker"]
            for n_speakers in (truth.nunique(), None):
                found = bbfdask.group(list(truth.index), speakers=n_speakers, **self.options)["groups"]
                # A file that is left alone counts as a group of its own.
                indices.append(adjusted_rand_score(truth[found["path"]], found["group"].fillna(found["path"])))
            cells = found["group"].nunique(), found["group"].isna().sum(), f"{indices[1]:.2f}", f"{indices[0]:.2f}"
            row(what, len(pile), truth.nunique(), *cells)
            if pile is libri:
                target("ARI on libri's clients", indices[1], at_least=0.8)

    def _audit(self, rows):
        rows[["path", "speaker"]].to_csv(manifest := self.out / "audited.csv")
        return bbfdask.audit(manifest, **self.options)

    def audit(self):
        for what, corpus in (("libri", LIBRI / "manifest.csv"), ("an4", AN4)):
            rows, shares, n_right = read_corpus(corpus).utterances, [], []
            for seed in range(N_SEEDS):
                rng = np.random.default_rng(seed)
                wrong, names = rng.choice(rows.index, round(0.02 * len(rows)), replace=False), rows["speaker"].unique()
                labels = rows["speaker"].copy()
                labels[wrong] = [rng.choice(names[names != own]) for own in labels[wrong]]
                found = self._audit(rows.assign(speaker=labels))["utterances"].set_index("utterance")
                shares.append(np.isin(wrong, found.index[: round(0.04 * len(rows))]).mean())
                n_right.append((found["suggested"].reindex(wrong) == rows["speaker"][wrong]).mean())
            clean = self._audit(rows)
            print(f"{what}: {np.round(shares, 3)} lie in the top 4%; {np.mean(n_right):.0%} get the right suggestion")
            n_suspects = (clean["utterances"]["score"] > 0).sum()
            print(f"As it is: {n_suspects} over 0, {len(clean['speakers'])} twins, {len(clean['copies'])} copies")
            target(f"{what}: wrong labels in the top 4%", np.mean(shares), at_least=0.9)
            # A speaker's later sessions, or else the later half of their files, get another name.
            by_speaker = rows.groupby("speaker")
            is_later = rows["session"] != by_speaker["session"].transform("first")
            is_later = is_later if is_later.any() else by_speaker.cumcount() >= by_speaker["path"].transform("size") / 2
            able = rows.loc[is_later & ~rows["path"].str.contains("/background/"), "speaker"].unique()
            n_found = 0
            for some in np.array_split(able, 6):
                renamed = rows["speaker"].mask(is_later & rows["speaker"].isin(some), rows["speaker"] + "'")
                twins = self._audit(rows.assign(speaker=renamed))["speakers"]
                n_found += (twins["speaker"].str.rstrip("'") == twins["other"].str.rstrip("'")).sum()
            print(f"{what}: {n_found} of {len(able)} speakers under two names are found")

    def copies(self):
        libri, an4 = (read_corpus(path).utterances for path in (LIBRI / "manifest.csv", AN4))
        rows, rng = pd.concat([libri[libri["path"].str.contains("/clients/")], an4]), np.random.default_rng(0)
        ways = {
            "A half, at any sample": partial(write_copy, cut=True),
            "At 8 kHz, in mu-law": partial(write_copy, rate=8000, subtype="ULAW"),
            "At 44.1 kHz, 20 dB softer": partial(write_copy, rate=44100, gain=0.1),
            "MP3 at 32 kb/s": partial(write_copy, codec=("libmp3lame", "mp3", 32_000)),
            "AAC at 24 kb/s": partial(write_copy, codec=("aac", "m4a", 24_000)),
            "Opus at 12 kb/s": partial(write_copy, codec=("libopus", "opus", 12_000)),
            "A half, at 8 kHz, in MP3 at 16 kb/s": partial(
                write_copy, cut=True, rate=8000, codec=("libmp3lame", "mp3", 16_000)
            ),
        }
        (self.out / "copies").mkdir(parents=True, exist_ok=True)
        long_enough = rows.index[[sf.info(path).duration >= 2.9 for path in rows["path"]]]
        made = [
            (
                f"{name} copy",
                write(rows.at[name, "path"], self.out / f"copies/{name.replace('/', '-')}", rng),
                what,
                name,
            )
            for (what, write), names in zip(
                ways.items(), rng.permutation(long_enough)[: 40 * len(ways)].reshape(-1, 40), strict=True
            )
            for name in names
        ]
        made = pd.DataFrame(made, columns=["utterance", "path", "way", "original"]).set_index("utterance")
        made["speaker"] = rows["speaker"][made["original"]].to_numpy()
        pairs = self._audit(pd.concat([rows, made]))["copies"]
        is_true = pairs["utterance"].str.removesuffix(" copy") == pairs["other"].str.removesuffix(" copy")
        found = made.index.isin([*pairs.loc[is_true, "utterance"], *pairs.loc[is_true, "other"]])
        for what in ways:
            row(what, f"{found[made['way'] == what].sum()} of 40")
        print(f"{(~is_true).sum()} false pairs among {len(rows) + len(made):,} utterances")


def ticks(spans):
    """Return the tenths of a second that a table's spans cover."""
    return {
        tick
        for start, end in zip(spans["start"], spans["end"], strict=True)
        for tick in range(round(10 * start), round(10 * end))
    }


def write_copy(source, stem, rng, *, cut=False, rate=16000, gain=1, subtype="PCM_16", codec=None):
    samples = gain * soxr.resample(*sf.read(source, dtype="float32"), rate)
    samples = samples[rng.integers(len(samples) // 2) :][: len(samples) // 2] if cut else samples
    if not codec:
        sf.write(path := f"{stem}.wav", samples.clip(-1, 1), rate, subtype)
        return path
    name, suffix, bit_rate = codec
    with av.open(path := f"{stem}.{suffix}", "w") as file:
        stream = file.add_stream(name, rate, layout="mono")
        stream.cctx.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate = rate
        file.mux([*stream.encode(frame), *stream.encode()])
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "parts", nargs="*", default=["calls", "long", "run", "meetings", "mixed", "group", "audit", "copies"]
    )
    parser.add_argument("--dev", action="store_true")
    parser.add_argument("--model", default="builtin")
    given = parser.parse_intermixed_args()
    with Local().connect(lambda _: None) as connected:
        bench = Bench(given.out.absolute(), given.model, "cross-dev" if given.dev else "cross-eval", connected)
        for part in given.parts:
            getattr(bench, part)()
