import numpy as np
import pandas as pd
import pytest

from cpsmon.analysis.rules.selection import Runs, recommend
from tests.papers.tables import machines
from tests.support.cli import cpsmon


@pytest.fixture
def select(tmp_path):
    data = machines(600, noise=0.1)
    frame = pd.DataFrame(data.x[:, :3], columns=["heat", "hum", "mode"]).assign(y=data.y)
    frame.to_csv(tmp_path / "t.csv", index=False)
    return lambda *flags: cpsmon("select", tmp_path / "t.csv", "--target", "y", *flags)


def test_consistency_decides_only_among_equally_accurate_learners():
    def runs(accuracies, consistency):
        return Runs(100, np.array(accuracies), np.array([consistency]), 5)

    results = {
        "best": runs([0.9, 0.8, 0.9, 0.8], 0.6),
        "level": runs([0.85, 0.85, 0.8, 0.85], 0.8),
        "stump": runs([0.7, 0.6, 0.7, 0.6], 1.0),
    }
    assert recommend(results) == ("level", ["best", "level"])


def test_a_pruned_learner_is_recommended_for_noisy_labels(select):
    (result,) = select("--json").objects
    assert result["recommended"] in ("cart_pruned", "c45", "reptree")
    cart, chosen = (result["learners"][name] for name in ("cart", result["recommended"]))
    assert cart["rows"] == 240
    assert cart["accuracy"] < chosen["accuracy"] < 0.95
    assert cart["consistency"] < chosen["consistency"]
    assert "Recommended: c45" in select("--learners", "c45,random_tree").out


def test_larger_windows_are_more_accurate_and_consistent(select):
    (result,) = select("--window-sizes", "300,10", "--learners", "c45", "--json").objects
    small, large = result["window_sizes"]["c45"]
    assert (small["rows"], large["rows"], result["sufficient_window"]) == (10, 300, {"c45": 300})
    assert small["accuracy"] < large["accuracy"]
    assert small["consistency"] < large["consistency"]


def test_window_sizes_are_drawn_in_the_terminal_and_to_a_file(select, tmp_path):
    result = select("--window-sizes", "--runs", 2, "--plot", tmp_path / "plot.svg")
    assert sum("###" in line for line in result.out.splitlines()) == 6
    assert "rows in the window" in (tmp_path / "plot.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--window-sizes", "401"], "allows: 400"),
        (["--window-sizes", "7d"], "numbers of rows"),
        (["--runs", "1"], "--runs"),
        (["--plot", "a.png"], "needs --window-sizes"),
    ],
)
def test_wrong_calls(select, flags, cause):
    result = select(*flags)
    assert result.status == 2
    assert cause in result.err


def test_a_feature_that_gives_the_target_away_is_named(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{x},{x > 49}\n" for x in range(99)))
    result = cpsmon("select", path, "--target", "y", "--learners", "cart", "--runs", 2)
    assert "'x' alone gives the target away" in result.err
