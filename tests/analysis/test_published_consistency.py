import json

import numpy as np
import pandas as pd

from cpsmon.analysis.data.frames import dataset_from
from cpsmon.analysis.rules.consistency import consistency_matrix
from cpsmon.analysis.rules.rule_sets import RuleSet


def test_wekas_rule_sets_come_close_to_the_published_values(data_dir):
    errors = []
    for table, learner, published in pd.read_csv(data_dir / "rulesets/published.csv").to_numpy():
        frame = pd.read_csv(data_dir / f"tables/{table}.csv").dropna()
        rule_sets = [
            RuleSet.from_dict(json.loads((data_dir / f"rulesets/{table}/{name}.json").read_text()))
            for name in ("j48", learner)
        ]
        data = dataset_from(frame.iloc[:, :-1], frame.iloc[:, -1])
        errors.append(abs(consistency_matrix(rule_sets, data)[0, 1] - published))
    print(f"mean error {np.mean(errors):.3f}, median {np.median(errors):.3f}")
    assert len(errors) == 48
    assert np.mean(errors) <= 0.065
