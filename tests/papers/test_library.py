"""What `import cpsmon` offers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import cpsmon
from cpsmon.analysis.coalitions import forest
from cpsmon.analysis.data.frames import dataset_from
from cpsmon.analysis.rules.rule_sets import predict
from tests.papers.tables import PUMPS

ALWAYS = cpsmon.RuleSet.from_dict({"rules": [{"if": [], "then": "ok"}]})


@pytest.fixture
def pumps():
    frame = pd.read_csv(PUMPS)
    frame.loc[::7, "vibration"] = np.nan
    frame.loc[::11, "mode"] = None
    return frame.drop(columns="state"), frame["state"]


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # a check passes infinity
@pytest.mark.parametrize("kind", ["forest", "trees"])
def test_scikit_learns_checks(kind, monkeypatch):
    monkeypatch.setattr(forest, "MOST_TREES", forest.FEWEST_TREES)  # the checks fit very often
    results = check_estimator(cpsmon.CoalitionClassifier(ensemble=kind), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


def test_text_gaps_unseen_categories_and_pickling(pumps):
    X, y = pumps
    model = cpsmon.CoalitionClassifier(random_state=0).fit(X, y, groups=list("abc") * 20)
    assert set().union(*model.coalitions_) == set("abc")
    assert model.score(X, y) > 0.9
    copy = pickle.loads(pickle.dumps(model))
    unseen, missing = X.assign(mode="new"), X.assign(mode=None)
    assert (copy.predict_proba(unseen) == model.predict_proba(missing)).all()
    assert model.predict_sets(X) == [{name} for name in model.predict(X)]


def test_a_pipeline_passes_the_groups_on():
    X = np.random.default_rng(0).normal(size=(200, 3))
    pipeline = make_pipeline(StandardScaler(), cpsmon.CoalitionClassifier(random_state=0))
    y, params = X[:, 0] > X[:, 1], {"coalitionclassifier__groups": np.arange(200) % 4}
    assert cross_val_score(pipeline, X, y, cv=2, params=params).mean() > 0.9
    assert set().union(*pipeline.fit(X, y, **params)[-1].coalitions_) == {0, 1, 2, 3}


def test_a_rule_set_decides_as_its_tree(pumps):
    X, y = pumps[0].drop(columns="mode"), pumps[1]
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)
    rules, data = cpsmon.rule_set(tree), dataset_from(X, y)
    decided = [data.schema.classes[code] for code in predict(rules, data.x, data.schema)]
    assert decided == tree.predict(X).tolist()
    assert cpsmon.RuleSet.from_dict(rules.to_dict()) == pickle.loads(pickle.dumps(rules))


def test_consistency_runs_from_opposites_to_equals():
    X, y = [[1], [2], [3], [4]], [0, 0, 1, 1]
    rules, opposite = (cpsmon.rule_set(DecisionTreeClassifier().fit(X, t)) for t in (y, y[::-1]))
    assert cpsmon.consistency(rules, rules, X, y) == 1
    assert cpsmon.consistency(rules, opposite, X, y) == 0


def test_coalitions_of_tables_with_text(pumps):
    X = pumps[0]
    odd = X.assign(mode="off", vibration=X["vibration"] + 9)[list(X)[::-1]]
    assert cpsmon.coalitions({"a": X, "odd": odd, "b": X, "c": X}) == [["a", "b", "c"], ["odd"]]


def test_rules_in_words_tell_close_thresholds_apart():
    tree = DecisionTreeClassifier().fit([[49.97], [49.99], [50.01]], ["low", "ok", "high"])
    assert "x0 <= 49.98 then low" in str(cpsmon.rule_set(tree))


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_small_coalitions_of_many_classes_raise_no_warning():
    X, y = np.arange(120.0)[:, None], np.arange(120) % 30
    model = cpsmon.CoalitionClassifier(random_state=0).fit(X, y, groups=np.arange(120) // 30)
    assert model.coalitions_ == [[1, 2], [0], [3]]


def two_overlapping_rules():
    rules = [{"if": [["x0", test, 1.5]], "then": 0} for test in ("<=", ">=")]
    return [cpsmon.RuleSet.from_dict({"rules": rules})] * 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: cpsmon.rule_set(DecisionTreeClassifier()), "fitted"),
        (lambda: cpsmon.rule_set(DecisionTreeRegressor().fit([[0]], [0])), "classifier"),
        (lambda: cpsmon.coalitions({}), "at least one table"),
        (lambda: cpsmon.consistency(*two_overlapping_rules(), [[1], [2]], [0, 0]), "overlap"),
        (lambda: cpsmon.coalitions([[[1]], [[2]]]), "needs a dict"),
        (lambda: cpsmon.coalitions({"a": [[1]]}, noise_floor=-1), "noise_floor"),
        (lambda: cpsmon.consistency(*[DecisionTreeClassifier()] * 2, [[1]], [0]), "from rule_set"),
        (lambda: cpsmon.consistency(ALWAYS, ALWAYS, [[1]], [0]), "target's classes are"),
        (lambda: cpsmon.consistency(ALWAYS, ALWAYS, [[1]], [["ok"]]), "one value a row"),
        (lambda: cpsmon.CoalitionClassifier().fit([[0]], [0], groups=[None]), "every row"),
        (lambda: cpsmon.CoalitionClassifier().fit([[0], [1]], ["a", None]), "missing"),
        (lambda: cpsmon.CoalitionClassifier().fit(pd.DataFrame(index=[0]), [0]), "columns"),
        (lambda: cpsmon.CoalitionClassifier(ensemble="wood").fit([[0]], [0]), "'forest' or"),
    ],
)
def test_wrong_calls(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
