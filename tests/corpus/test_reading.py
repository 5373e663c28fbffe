import pytest

from bbfdask.corpus.reading import read_corpus
from bbfdask.errors import InputError


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"pattern": "{speaker}/*"}, "is a manifest, which names its speakers. A pattern is for folders of audio"),
        ({"task": "core-core"}, "is a manifest. The setting task is for NIST SRE"),
    ],
)
def test_an_option_of_another_format_is_refused(tmp_path, option, message):
    (path := tmp_path / "{m}.csv").write_text("path,speaker\na.wav,ann\n")
    with pytest.raises(InputError, match=message):
        read_corpus(path, **option)


def test_a_manifest_in_a_folder_is_named_only_if_it_was_read(tmp_path):
    (manifest := tmp_path / "manifest.csv").write_text("path,speaker\na.wav,ann\n")
    assert read_corpus(tmp_path).notes == (f"Read {manifest}.",)
    assert read_corpus(manifest).notes == ()
    (tmp_path / "wav.scp").write_text("b b.wav\n")
    (tmp_path / "utt2spk").write_text("b bob\n")
    kaldi = read_corpus(tmp_path)
    assert (list(kaldi.utterances.index), kaldi.notes) == (["b"], ())
