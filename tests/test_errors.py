"""Messages stay short, whatever they quote."""

import pytest

import bbfdask
from bbfdask.errors import InputError
from bbfdask.experiment.survey import refuse_bad

ROWS = "a x 0.5 target\nb x 0.1 nontarget\nc x 0.2 nontarget\n"
HUGE = {
    "a score": ROWS + f"d x {'z' * 900_000} target\n",
    "a label with spaces": ROWS + f'd x 0.3 "{"z " * 50_000}"\n',
    "many ids": "".join(f"{'m' * 90_000}{i // 2} x 0.{i} target\n" for i in range(40)),
    "a header": "model,test," + ",".join(f"c{i}" for i in range(9000)) + "\n" + "q," * 9001 + "q\n",
    "escapes": ROWS + "d\x1b[2J x 0.3 target\nd\x1b[2J x 0.4 target\n",
}


@pytest.mark.parametrize("text", HUGE.values(), ids=HUGE)
def test_a_message_is_short_and_plain(tmp_path, text):
    (tmp_path / "scores").write_text(text)
    with pytest.raises(InputError, match="scores") as caught:
        bbfdask.evaluate(tmp_path / "scores")
    assert len(str(caught.value)) < 2000
    assert "\x1b" not in str(caught.value)


def test_the_remedy_survives():
    message = str(InputError("It has " + "line\n" * 9000 + "word " * 9000 + "in it. Delete it."))
    assert len(message) < 2000
    assert message.startswith("It has line") and message.endswith("Delete it.")


def test_every_bad_recording_is_still_named():
    problems = {str(i): f"/corpus/{'deep/' * 50}{i}.wav is empty" for i in range(500)}
    with pytest.raises(InputError) as caught:
        refuse_bad(problems)
    assert str(caught.value).split("\n  ")[1:] == sorted(problems.values())
