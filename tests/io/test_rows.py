import math

from omle_jax.io.rows import csv_lines, csv_text, markdown_text

ROWS = [["name", "number"], ["=1+1", -0.5], ["a|*b*\nc", math.nan]]


def test_text_stays_text_and_numbers_stay_numbers():
    assert csv_text(ROWS) == 'name,number\n\'=1+1,-0.5\n"a|*b*\nc",\n'
    assert markdown_text(ROWS).splitlines()[2:] == ["| =1+1 | -0.5 |", r"| a\|\*b\* c |  |"]


def test_records_share_a_header_that_later_ones_add_to():
    records = iter([{"a": -0.5, "b": "=é\n"}, {"c": float("nan"), "a": 2}, {"c": True}])
    assert b"".join(csv_lines(records)).decode() == 'a,b,c\n-0.5,"\'=é\n",\n2,,\n,,True\n'
