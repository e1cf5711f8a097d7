"""Names, labels and tokens stay text wherever they are shown."""

import csv
import io
import json
import sys
from xml.dom import minidom

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from maxsum import plot
from maxsum.formats.display import printable

ACTIVE, SHOWN = "\x1b[2J\x9b\u202e[bold]", r"\x1b[2J\x9b\u202e[bold]"


def test_writing_systems_are_left_alone():
    text = "café\u00a0名前 می\u200cخواهم 👨\u200d🎨 a\\b"  # noqa: RUF001
    assert printable(text) == text


def test_names_in_a_summary_and_in_errors(maxsum, tmp_path):
    name = json.dumps(f"{ACTIVE}\nstatus")
    (tmp_path / "a.cfn").write_text(f"[[p <9] {{{name} [a]}} []]")
    assert f"names    {SHOWN}\\nstatus=a\n" in maxsum("solve", "a.cfn")[1]
    fields = json.loads(maxsum("solve", "a.cfn", "--json")[1])
    assert fields["assignment"] == {f"{ACTIVE}\nstatus": "a"}
    broken = f"[[p <9] {{{name} [a]}} [[[{name}] 0 [b 1]]]]"
    code, _, message = maxsum("solve", "-", stdin=broken)
    assert (code, f"variable {SHOWN}\\nstatus has no value" in message) == (2, True)


def test_labels_and_tokens(maxsum, monkeypatch):
    data = f"a{ACTIVE}\t{ACTIVE}\nb\tO\n"
    assert SHOWN in maxsum("train", "-", "-o", "model", stdin=data)[2]
    assert f"\n{SHOWN} " in maxsum("evaluate", "model", "-", stdin=data)[1]
    exact = f"a{ACTIVE}\t{ACTIVE}\t{ACTIVE}\nb\tO\tO\n"
    assert maxsum("predict", "model", "-", stdin=data)[1] == exact
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert maxsum("predict", "model", "-", stdin=data)[1] == exact.replace(ACTIVE, SHOWN)


def test_a_spreadsheet_runs_no_token_or_label_as_a_formula(maxsum):
    data = 'word;label\n=1+1;@A\n"-a;""b";O\n;\n+;@A\nc;O\n'
    assert maxsum("train", "-", "-o", "model", stdin=data)[0] == 0
    rows = csv.reader(maxsum("predict", "model", "-", stdin=data)[1].splitlines(), delimiter=";")
    assert list(rows)[1:] == [
        ["'=1+1", "'@A", "'@A"],
        ["'-a;\"b", "O", "O"],
        [],
        ["'+", "'@A", "'@A"],
        ["c", "O", "O"],
    ]


def test_plot_labels():
    figure, labels, out = Figure(), [r"$\no$", "\x1b\ud800"], io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        plot.table(np.eye(2), labels, ax=figure.subplots())
        figure.savefig(out, format="svg")
    texts = minidom.parseString(out.getvalue()).getElementsByTagName("text")
    assert {r"$\no$", r"\x1b\ud800"} <= {text.firstChild.nodeValue for text in texts}
    with matplotlib.rc_context({"text.usetex": True}):
        ax = plot.table(np.eye(2), labels, ax=Figure().subplots())
    assert not any(tick.label1.get_usetex() for tick in ax.xaxis.majorTicks + ax.yaxis.majorTicks)
