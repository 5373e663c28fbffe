"""Whether the folders that were taken for speakers are something else, and which pattern finds the speakers."""

import re
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

import pandas as pd

from bbfdask.corpus.formats.parts.patterns import match_pattern
from bbfdask.corpus.ids import without_suffix
from bbfdask.corpus.model import SEXES

_SPLIT = (
    "train(?:ing)?|dev(?:el(?:opment)?)?|test(?:s|ing)?|eval(?:uation)?|val(?:id(?:ation)?)?|"
    "enroll?(?:ments?|ed)?|verif(?:y|ication)|probes?|trials?"
)
_PLAIN_SPLIT = "train|test|eval|enroll?(?:ment)?|male|female"  # no one's name, even among speakers' folders
_SITTING = "sess(?:ion)?|ses|day|week|visit|take|mic"
_NUMBERED = r"(?:[-_ ]?\d+\w?|[-_ ](?:[a-z]|clean|other|set|data|wavs?|audio|files|speakers))*"
# The names that folders have when they hold something other than one speaker.
_KINDS = {
    "sexes": f"(?:{'|'.join(word for word, sex in SEXES.items() if sex)}|boys|girls)(?:[-_ ](?:speakers|voices))?",
    "parts of the corpus": (
        rf"(?:{_SPLIT}|(?:sub)?set|part|fold|split|batch|group|shard|chunk|dis[ck]|cd|vol(?:ume)?|dr(?=\d)|"
        "background|ubm|cohort|gallery|quer(?:y|ies)|references?|targets?|non-?targets?|impost[eo]rs?|clients|"
        "(?:un)?known|extra|others?|misc|all|speakers|corpus|dataset|data|audios?|wavs?|flac|mp3|clips|recordings|"
        f"samples|segments|files|speech|raw|processed|originals?|augmented|adults|children|kids){_NUMBERED}"
    ),
    "sessions": (
        rf"(?:{_SITTING}|rec(?:ording)?|round|phase|chapter|episode|meeting|microphone|channel|device|room){_NUMBERED}|"
        r"(?:19|20)\d\d[-_.]\d\d(?:[-_.]\d\d.*)?|(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|"
        "morning|afternoon|evening"
    ),
    "conditions": (
        "(?:clean|nois[ey]|quiet|reverb|music|babble|near|far|close|(?:tele|smart|i)?phone|mobile|laptop|headset|"
        "studio|home|office|kitchen|car|street|indoors?|outdoors?|read|spontaneous|whisper(?:ed)?|normal|loud|fast|slow|"
        "real|fake|spoof(?:ed)?|bona-?fide|genuine|angry|anger|happy|sad|neutral|fear(?:ful)?|disgust|surprised?|calm|"
        "english|german|french|spanish|italian|chinese|mandarin|japanese|russian|arabic|hindi|czech|"
        f"en|de|fr|es|it|zh|ja|ru|pt|nl|cs){_NUMBERED}"
    ),
    "words": rf"zero|one|two|three|four|five|six|seven|eight|nine|yes|no|(?:digit|word|phrase|sentence){_NUMBERED}",
}
_SPEAKER_WORD = r"(?:spkr?|speaker|talker|subj(?:ect)?|user|actor|person|participant|client|id)[-_ ]?\d+"
_SPEAKER = rf"{_SPEAKER_WORD}|voice[-_ ]?\d+|p\d{{3}}"
_SERIAL = r"[a-z]?[-_]?\d{1,2}|[a-z]|(?:19|20)\d{2}(?:\d{4})?"  # s1, 02, b or a date: how sessions are told apart
_WITH_SUFFIX = rf"(?i)^(.+)[-_ ](?:{_SPLIT}|(?:{_SITTING})[-_ ]?\d+)\d*$"  # ann_train, or ann-day2
_LABELLED = r"(?i)((?:spkr?|speaker|talker|subject|user|actor)[-_ ])\d+([-_. ]*)"  # speaker_01
_LEAST_SPEAKERS, _MOST_WORDS = 4, 6
_FILES_LOOKED_AT = 20_000


def _most_are(names: pd.Series, pattern: str) -> bool:
    """Return whether most of the distinct `names` match `pattern`."""
    distinct = names.drop_duplicates()
    return bool(distinct.str.fullmatch(pattern, case=False).mean() > 0.5)


def _kind(names: pd.Series) -> str | None:
    """Return what most of these folders are by their names, or None if they may be speakers."""
    distinct = set(names.unique())
    counts = {kind: sum(bool(re.fullmatch(words, name, re.I)) for name in distinct) for kind, words in _KINDS.items()}
    if sum(counts.values()) > len(distinct) / 2:
        return max(counts, key=lambda kind: counts[kind])
    stems = [found[1] for name in distinct if (found := re.match(_WITH_SUFFIX, name))]
    if len(stems) > len(distinct) / 2 and len(set(stems)) < len(stems):
        return "parts of each speaker's recordings"
    return None


def _recur(inner: pd.Series, outer: pd.Series) -> bool:
    """Return whether most of the `inner` names come under more than one of the `outer` ones."""
    return bool((outer.groupby(inner).nunique() > 1).mean() > 0.5)


def _share_named(files: pd.Series, folders: pd.Series) -> float:
    """Return the share of the files whose name holds their folder's."""
    return sum(folder.lower() in file.lower() for file, folder in zip(files, folders, strict=True)) / len(files)


def _holds_speakers(top: pd.Series, second: pd.Series, files: pd.Series) -> bool:
    """Return whether the `second` level of TOP/SECOND/FILE is plainly the speakers, whatever the top is called."""
    n_top, n_second = top.nunique(), second.nunique()
    if n_second < 2 or _kind(second):
        return False
    if _most_are(second, _SPEAKER):
        return True
    is_serial = _most_are(second, _SERIAL)
    if n_top == 1:  # a corpus of one speaker is rarer than one more level above the speakers
        return not is_serial or n_second >= _LEAST_SPEAKERS
    if is_serial or not _recur(second, top):
        return False
    # Sessions may share their names too. But they are seldom more than the speakers, or name the files by themselves.
    least = max(n_top, _LEAST_SPEAKERS)
    names_files = _share_named(files, second) > 0.9 and _share_named(files, top) < 0.1
    return n_second >= (least if names_files else 2 * least)


def _files_name_speakers(top: pd.Series, files: pd.Series) -> bool:
    """Return whether the files say `spk7` or the like, and each such speaker is in several folders."""
    named = files.str.extract(rf"(?i)(?:^|[-_. ])({_SPEAKER_WORD}|[0-9a-f]{{8}}(?=_nohash_))(?:$|[-_. ])")[0]
    return bool(named.notna().mean() > 0.9 and named.nunique() > 1 and _recur(named, top))


def _sample(names: pd.Series) -> pd.Series:
    return names.iloc[:: len(names) // _FILES_LOOKED_AT + 1]


def _levels(names: pd.Series) -> pd.DataFrame:
    """Split the paths that are as deep as most into a column for each folder, and a last one for the file's name."""
    names = _sample(names)
    depth = names.str.count("/")
    return without_suffix(names[depth == depth.mode()[0]]).str.split("/", expand=True)


def _field_above(levels: pd.DataFrame, level: int) -> str:
    """Return the start of a pattern that keeps what the folder above `level` says, if that is a sex or a session."""
    kind = _kind(levels[level - 1]) if level else None
    return {"sexes": "{sex}/", "sessions": "{session}/"}.get(kind or "", "")


def _folder_patterns(levels: pd.DataFrame, skip: int) -> Iterator[str]:
    """Yield patterns with the speaker as a whole folder, below the first `skip`."""
    n_folders = levels.shape[1] - 1
    for level in range(skip, n_folders):
        above, below = _field_above(levels, level), ["*"] * (n_folders - level)
        if len(below) > 1 and "session" not in above:
            below[0] = "{session}"
        yield above + "/".join(["{speaker}", *below])


def _word_patterns(levels: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    """Yield patterns with the speaker as one word of a file's or folder's name, and whether the name says so."""
    n_folders = levels.shape[1] - 1
    for level in range(n_folders, -1, -1):
        above, below, name = _field_above(levels, level), "/*" * (n_folders - level), levels[level].iloc[0]
        if found := re.search(_LABELLED, name):
            label, mark = found.groups()
            yield f"{above}*{label}{{speaker}}{mark + '*' if mark else ''}{below}", True
        marks = re.findall("[-_. ]+", name)[:_MOST_WORDS]
        if not marks and level < n_folders:
            continue  # that is the whole folder
        for position in range(len(marks) + 1):
            before = "".join(f"{{word{i + 1}}}{mark}" for i, mark in enumerate(marks[:position]))
            after = f"{marks[position]}*" if position < len(marks) else ""
            yield f"{above}{before}{{speaker}}{after}{below}", False


class _Plausibility(IntEnum):
    """How much some values look like the speakers of files."""

    NONE = 0
    NUMBERS = 1
    NAMES = 2
    LABELLED = 3  # the likes of `spk7`


def _plausibility(speakers: pd.Series, may_be_numbers: bool) -> _Plausibility:
    if speakers.isna().any() or not 2 <= speakers.nunique() < len(speakers) or _kind(speakers):
        return _Plausibility.NONE
    if _most_are(speakers, _SPEAKER):
        return _Plausibility.LABELLED
    return _Plausibility.NAMES if may_be_numbers or not _most_are(speakers, r"\d+") else _Plausibility.NUMBERS


def _best_pattern(names: pd.Series, skip: int) -> tuple[str, pd.Series] | None:
    """Return the likeliest pattern that fits every path, with the speakers that it gives; or None."""
    levels, sample = _levels(names), _sample(names)
    candidates = [*((pattern, True) for pattern in _folder_patterns(levels, skip)), *_word_patterns(levels)]
    ratings = {
        pattern: _plausibility(match_pattern(sample, pattern)["speaker"], may_be_numbers)
        for pattern, may_be_numbers in candidates
    }
    for pattern in sorted(ratings, key=lambda pattern: -ratings[pattern]):
        if ratings[pattern] and (speakers := match_pattern(names, pattern)["speaker"]).notna().all():
            return pattern, speakers
    return None


def _first_few(names: pd.Series) -> str:
    distinct = sorted(names.unique())
    return ", ".join([name[:40] for name in distinct[:4]] + (["..."] if len(distinct) > 4 else []))


def advice(names: pd.Series, skip: int = 0) -> str:
    """Return advice on how to say who speaks in the files `names`, whose first `skip` levels are not the speakers."""
    if found := _best_pattern(names, skip):
        pattern, speakers = found
        return (
            f"Say where the names give the speaker: --pattern '{pattern}' finds {speakers.nunique():,} "
            f"({_first_few(speakers)}). For a background corpus, the setting is background_pattern."
        )
    return (
        "List the files in a manifest with the columns path and speaker, or say how their names go, "
        "as in --pattern '{phrase}_{speaker}_{take}' (for a background corpus, the setting is background_pattern)."
    )


def doubt_about(root: Path, names: pd.Series) -> str:
    """Return why the top folders of `names`, under `root`, are not speakers, and the remedy; empty if they may be."""
    top = names.str.replace("/.*", "", regex=True)
    levels = _levels(names)
    speakers, files = levels[0], levels.iloc[:, -1]
    has_sessions = levels.shape[1] > 2 and speakers.nunique() > top.nunique() / 2
    if kind := _kind(top):
        reason = f"look like {kind}, not speakers"
    elif len(splits := top[top.str.fullmatch(_PLAIN_SPLIT, case=False)].drop_duplicates()) > 1:
        reason = f"include {_first_few(splits)}, which are not speakers"
    elif _most_are(top, _SPEAKER):
        return ""
    elif has_sessions and _holds_speakers(speakers, sessions := levels[1], files):
        reason = f"seem to hold speakers ({_first_few(sessions)}), not to be speakers"
    elif _files_name_speakers(speakers, files):
        reason = "each hold the files of several speakers"
    else:
        return ""
    as_read = "{speaker}/{session}/*" if has_sessions else "{speaker}/*"
    return (
        f"The folders in {root} ({_first_few(top)}) {reason}. {advice(names, skip=1)} "
        f"If the folders are the speakers after all, use the pattern '{as_read}'."
    )
