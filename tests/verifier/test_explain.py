import re

import pytest


def test_an_element(cli):
    case = ["--case", "ort_projection_batch2_sequence3_vec4"]
    text = cli("explain", "biassplitgelu", *case, "--index", 19).stdout
    assert text == cli("explain", "BiasSplitGelu", *case, "--index", "[1, 1, 3]").stdout
    assert "exact value   0.020248470474451404" in text
    bound = float(re.search(r"bound +(\S+) under platform", text)[1])
    parts = re.findall(r"(\S+) +\d+%  (.*)", text)
    assert parts[0][1].startswith("erfc(")
    assert sum(float(share) for share, _ in parts) == pytest.approx(bound, rel=0.02)


@pytest.mark.parametrize(
    ("op", "true", "false"),
    [
        ("Abs", "| zeros | zero |", "| zeros | finite |"),
        ("And", "must be exactly", "float32"),
        ("Cast", "`to` = 10", "No other rounding"),
        ("Size", "Nothing is rounded", "a view read as contiguous"),
        ("ReduceMax", "a maximum that starts from zero", "a sum that skips"),
        ("BatchNormalization", "no epsilon", "a grid that stops"),
    ],
)
def test_a_page_says_only_what_holds_for_its_op(cli, op, true, false):
    page = cli("explain", op).stdout
    assert true in page and false not in page


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--case", "rank3_rows_f32", "--index", "48"], "not an element of shape [2, 3, 8]"),
        (["--case", "rank3_rows_f32", "--index", "1,1"], "not an element"),
        (["--case", "absent"], "no case matches"),
        (["--index", "1"], "--case"),
    ],
)
def test_bad_usage(cli, args, message):
    done = cli("explain", "GatedAdd", *args)
    assert done.returncode == 2
    assert message in done.stderr
