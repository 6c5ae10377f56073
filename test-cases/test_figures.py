"""No change makes a small network slower or larger unnoticed. `./dev figures` renews the record."""

import pytest
from figures import record
from figures.cases import CASES
from figures.measure import measure
from harness import once

pytestmark = once


@pytest.mark.parametrize("name", CASES)
def test_no_figure_is_worse_than_recorded(name):
    worse = record.regressions(record.load().get(name, {}), measure(name))
    assert not worse, "\n".join([*worse, "If that is intended, run ./dev figures"])


def test_the_record_has_every_case_and_no_other():
    assert list(record.load()) == list(CASES)


def test_three_percent_more_is_a_regression_and_so_is_a_figure_that_nothing_holds():
    recorded = {"better": 1000, "within": 1000, "beyond": 1000, "lost": 1}
    measured = {"better": 500, "within": 1029, "beyond": 1030, "added": 2}
    assert record.regressions(recorded, measured) == [
        "beyond: 1,000 -> 1,030 (+3.0%)  WORSE",
        "lost: 1 (gone)",
        "added: 2 (new)",
    ]
