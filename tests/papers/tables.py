"""Small tables for the tests of this folder."""

from pathlib import Path

import numpy as np
from hypothesis import strategies as st

from cpsmon.analysis.data.dataset import Dataset, Feature, Schema

WEKA = Path(__file__).parent / "weka"  # what Weka 3.6.14 prints for pumps.csv, a made-up table
PUMPS = WEKA / "pumps.csv"


def numeric(x, y):
    x, y = np.array(x, dtype=float), np.array(y, dtype=np.intp)
    features = tuple(Feature(f"a{index}") for index in range(x.shape[1]))
    return Dataset(Schema(features, tuple(map(str, range(y.max() + 1)))), x, y)


def machines(rows, seed=0, gaps=0.0, noise=0.0):
    """A machine fails if it is hot under full load. No row has the mode `spare`, or a `void`."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.random((rows, 2)), rng.integers(0, 3, rows), np.full(rows, np.nan)])
    y = ((x[:, 0] > 0.4) & (x[:, 2] == 1)) ^ (rng.random(rows) < noise)
    x[rng.random(x.shape) < gaps] = np.nan
    modes = Feature("mode", ("idle", "full", "low", "spare"))
    schema = Schema((Feature("heat"), Feature("hum"), modes, Feature("void")), ("ok", "fault"))
    return Dataset(schema, x, y.astype(np.intp))


@st.composite
def tiny_tables(draw, values=(0, 1, 2, np.nan), most_rows=14, most_features=4):
    width = draw(st.integers(2, most_features))
    row = st.tuples(st.tuples(*[st.sampled_from(values)] * width), st.integers(0, 2))
    return numeric(*zip(*draw(st.lists(row, min_size=1, max_size=most_rows)), strict=True))
