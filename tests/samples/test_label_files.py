from pathlib import Path

import pytest

from workbench.errors import WorkbenchError
from workbench.samples.labels import read_labels

FILES = [Path("/data", name) for name in ("a.jpg", "b.jpg", "sub/c.jpg")]


def read(tmp_path, content, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(content.encode(encoding))
    return read_labels(tmp_path / "labels.csv", FILES).tolist()


@pytest.mark.parametrize(
    "content",
    [
        "3\n0\n7\n",
        "3 0 7",
        "3,0,7\n",
        "# written by savetxt\n3.000000000000000000e+00\n0.0e+00\n7.0e+00\n",
        "\ufefflabel\r\n3\r\n0\r\n\r\n7\r\n",
        ",0\n0,3\n1,0\n2,7\n",
        "id,label\n1,3\n2,0\n3,7\nTotal,10\n",
        "sep=;\nMy labels;;\n\nFile;Width;Class\nc.jpg;9;7\na.jpg;9;3\nb.jpg;9;0\n",
        'label\tpath\n7\t"sub\\c.jpg"\n0\tb.jpg\n3\ta.jpg\n1\tunused.jpg\n',
        "b.jpg 0\na.jpg 3\nc.jpg 7\n",
        "image,digit\nc,7\nb,0\na,3\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read(tmp_path, content) == [3, 0, 7]


def test_targets_may_have_decimal_commas(tmp_path):
    assert read(tmp_path, "id;target\n0;1,5\n1;-0,25\n2;3\n") == [1.5, -0.25, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("label\n3\nn/a\n7\n", "line 3: the label 'n/a' is not a plain number"),
        ("id;target\n0;1,234\n1;2\n2;3\n", "line 2: the label '1,234'"),
        ("file,label\na.jpg,3\nb.jpg,\nc.jpg,7\n", "line 3: it has no label"),
        ("file,label\na.jpg,3\nb.jpg,0\n", r"no row, or several, for c\.jpg"),
        ("id,label\n2,7\n0,3\n1,0\n", "not sorted by 'id'"),
        ("id\n0\n1\n2\n", "no column headed `label`"),
        ("coarse,fine\n1,3\n0,0\n1,7\n", "several columns"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(WorkbenchError, match=message):
        read(tmp_path, content)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(WorkbenchError, match="not text in UTF-8"):
        read(tmp_path, "3\n0\n7\n", "utf-16")
