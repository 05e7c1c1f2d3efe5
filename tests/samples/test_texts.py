import numpy as np
import pytest

import workbench as wb
from tests.samples.words import tokenizer
from workbench.samples import Input, load_samples

SENTENCES = ["a good café", "not good"]
TOKENS = [[2, 5, 7], [6, 5]]


def load(data, names=("input_ids", "attention_mask"), length="t"):
    inputs = [Input(name, np.dtype(np.int64), (1, length)) for name in names]
    return load_samples(data, inputs, role="evaluation")


def column(samples, name="input_ids"):
    return [feed[name][0].tolist() for feed in samples]


def test_a_tokenizer_is_a_file_a_folder_or_an_object(tmp_path):
    tokenizer().save(str(file := tmp_path / "tokenizer.json"))

    def function(text, **options):
        return {"input_ids": tokenizer().encode(text).ids}

    for each in (file, str(file), tmp_path, tokenizer(), function):
        assert column(load(wb.texts(SENTENCES, each))) == TOKENS


def test_every_input_is_filled_to_the_models_length():
    names = "input_ids", "attention_mask", "token_type_ids", "position_ids"
    samples = load(wb.texts(SENTENCES, tokenizer()), names, length=4)
    second = [column(samples, name)[1] for name in names]
    assert second == [[6, 5, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 2, 3]]


def test_a_text_that_is_cut_is_told_and_the_tokenizer_is_left_alone():
    samples = load(wb.texts(SENTENCES, own := tokenizer(), max_length=2))
    assert column(samples) == [[2, 5], [6, 5]]
    assert "1 of 2 texts were cut to 2 tokens" in samples.warnings[0]
    assert own.truncation is None


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("a.txt", "\ufeffa good café\r\n\r\nnot\u00a0good\r\n", None),
        ("a.csv", 'id,Text,Label\n0,"a good café",1\n1,not good,0\nTotal,,1\n', [1, 0]),
        ("a.csv", "Reviews\n\nlabel;sentence\n1;a good café\n0;not good\n", [1, 0]),
        ("a.tsv", "sentence\tlabel\na good café \tup\nnot good\tdown\n", [1, 0]),
        (
            "a.jsonl",
            '{"text": "a good café", "label": "1"}\n{"text": "not good", "label": 0}',
            [1, 0],
        ),
        ("a.jsonl", '{"text": "a good café"}\n{"text": "not good"}', None),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content, labels):
    (tmp_path / name).write_bytes(content.encode())
    samples = load(wb.texts(tmp_path / name, tokenizer(), classes=["down", "up"]))
    assert column(samples) == TOKENS
    assert np.asarray(samples.labels).tolist() == labels


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n", "is empty"),
        ("a.csv", "question,answer\nwhy,because\n", "Head the columns"),
        ("a.csv", "text,label\nbad,0\n,1\n", "line 3: it has no text"),
        ("a.jsonl", '{"text": "bad", "label": 0}\n{"text": "good"}', "line 2: it has no label"),
        ("a.json", '["bad"]', "JSON Lines"),
    ],
)
def test_an_unclear_file_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.texts(tmp_path / name, tokenizer())


def test_an_input_that_is_no_part_of_a_text_is_named():
    with pytest.raises(wb.WorkbenchError, match="cannot fill the input 'speaker'"):
        load(wb.texts(SENTENCES, tokenizer()), ("input_ids", "speaker"))
