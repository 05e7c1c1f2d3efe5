import io

import pytest
from matplotlib.text import Text

import workbench as wb
from tests import decoders
from tests.exhibits import pairs
from tests.widgets.networks import bench_of, dense
from workbench import plots


def words(figure):
    figure.savefig(io.BytesIO(), format="png")
    return "\n".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize(
    ("make", "expected", "pictures"),
    [
        (pairs.classifier, "Sample 1", 0),
        (pairs.segmenter, "32 of 256 pixels differ", 3),
        (pairs.restorer, "Difference", 4),
        (pairs.voice, "spectral distance", 2),
        (lambda: bench_of(dense()).run(), "A point for each of 512 values", 0),
    ],
)
def test_each_kind_of_output_is_drawn_for_the_sample_that_changed_most(make, expected, pictures):
    figure = plots.outputs(make())
    assert expected in words(figure)
    assert sum(len(axes.images) for axes in figure.axes) == pictures


def test_what_a_model_writes_stays_text(tmp_path, monkeypatch):
    monkeypatch.setattr(decoders, "WORDS", [*decoders.WORDS[:3], *(f"$\\o{n}$" for n in range(93))])
    folder = decoders.exported(tmp_path)
    result = wb.Workbench(folder, evaluation=wb.texts(decoders.sentences(2), folder)).run()
    assert decoders.sentences(2)[1].split()[0] in words(plots.outputs(result, 1))
