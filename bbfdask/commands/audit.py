"""Finding the likely mistakes in a labelled corpus."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from bbfdask.cluster.choosing import Placement, cluster_of
from bbfdask.corpus.reading import read_corpus
from bbfdask.errors import InputError, listing
from bbfdask.experiment.archives.auditing import examine
from bbfdask.experiment.archives.voiceprints import Extractor, open_work, work_folder
from bbfdask.experiment.hearing import open_hearing
from bbfdask.experiment.in_memory import Table, as_files
from bbfdask.experiment.options import Options, corpus_options
from bbfdask.experiment.protocols import with_background
from bbfdask.experiment.survey import find_clips, no_speech
from bbfdask.experiment.trained.naming import NETWORK_SETTINGS, open_model
from bbfdask.files import File, csv_target, optional_path, refuse_overwriting, write_csv
from bbfdask.systems import BUILTIN


def _labelled(corpus: Path, background: Path | None, options: Options, allow_commands: bool) -> pd.DataFrame:
    """Return the utterances that have a speaker, each with its `split`, which may be empty."""
    source = read_corpus(corpus, allow_commands=allow_commands, **options.selection)
    source.require_speakers()
    trained_on = source.protocol.background
    if background:
        source, trained_on = with_background(source, background, options, allow_commands=allow_commands)
    rows = source.utterances[source.utterances["speaker"] != ""]
    if rows.empty:
        raise InputError(f"{corpus} names no speaker. `bbfdask group` sorts recordings that have no labels.")
    split = rows["split"] if "split" in rows else pd.Series("", rows.index, dtype="str")
    if trained_on is not None:
        split = split.replace("", "test").mask(rows.index.isin(trained_on), "background")
    return rows.assign(split=split)


def audit(
    corpus: Table,
    out: File | None = None,
    *,
    model: File = BUILTIN,
    settings: Mapping[str, Any] | None = None,
    pattern: str | None = None,
    background: Table | None = None,
    work: File | None = None,
    allow_commands: bool = False,
    quiet: bool = False,
    **place: Unpack[Placement],
) -> dict[str, Any]:
    """Rank the likely mistakes of a corpus: wrong speakers, one person under two names, and copies of one recording.

    Parameters
    ----------
    corpus : path or DataFrame
        Any corpus that `run` takes. Bad files are passed over. A column `split` tells its parts apart.
    out : path, optional
        A .csv file for the utterances. The other tables go beside it, in .speakers.csv and .copies.csv.
    model : str or path
        As for `compare`. It must be one that makes vectors.
    settings : mapping, optional
        Settings for reading the corpus, such as ``pattern``, and for feeding an ONNX file.
    background : path, optional
        The training data, as `run` takes it: a list of the corpus's utterances, or another corpus.
    work, quiet, **place
        As for `group`.
    pattern, allow_commands
        As for `run`.

    Returns
    -------
    dict
        Three DataFrames, each with the most suspect first. `utterances` has each `utterance`, its `speaker`, any
        likelier one that is `suggested`, and a `score`, which is over 0 where the label is probably wrong. `speakers`
        has the pairs of names that seem to be one person's, and `copies` the pairs of utterances that share sound. It
        also has a line about each file that was `skipped`, and the `work` folder.

    Examples
    --------
    >>> bbfdask.audit("recordings", "suspects.csv")["utterances"].head()  # doctest: +SKIP
    """
    target = csv_target(out)
    beside = {table: target.with_suffix(f".{table}.csv") for table in ("speakers", "copies")} if target else {}
    targets = {"utterances": target, **beside} if target else {}
    folder = work_folder(work, target)
    with ExitStack() as stack:
        in_memory = stack.enter_context(as_files(folder))
        corpus, background = in_memory.corpus(corpus, "audited"), in_memory.corpus(background, "audited-background")
        for path in targets.values():
            refuse_overwriting(path, [corpus, background])
        given = in_memory.settings(settings, pattern=pattern)
        for_network = {key: given.pop(key) for key in NETWORK_SETTINGS if key in given}
        options = corpus_options(given, "background_pattern")
        utterances = _labelled(Path(corpus), optional_path(background), options, allow_commands)
        extractor, workspace = (
            Extractor(portable := open_model(model, for_network)),
            stack.enter_context(open_work(folder)),
        )
        hearing = stack.enter_context(open_hearing(workspace, cluster_of(place, folder), options, quiet=quiet))
        clips, problems = hearing.retrying(partial(find_clips, workspace, hearing.executor, utterances, options))
        problems |= {name: fault for name, clip in clips.items() if (fault := extractor.fault(clip))}
        clips = {name: clip for name, clip in clips.items() if name not in problems}
        found = hearing.retrying(partial(examine, hearing, extractor, clips, utterances)) if clips else None
    silent = clips.keys() - set(found.utterances["utterance"] if found else ())
    skipped = sorted({*problems.values(), *(no_speech(name, clips[name]) for name in silent)})
    if not found:
        raise InputError(f"None of the recordings can be used:{listing(skipped, len(skipped))}")
    for table, path in targets.items():
        write_csv(path, getattr(found, table).round(3))
    return found._asdict() | {"system": portable.name, "skipped": skipped, "work": folder and str(folder)}
