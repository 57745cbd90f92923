"""NannyML's performance monitor, for the interpreter that has it. Pickles in, pickles out."""

import pickle
import sys
import warnings

import nannyml
import pandas as pd


def deviations(
    columns: dict[str, list[object]], window: int, chunk: int
) -> list[tuple[str, float, float]]:
    """Each chunk's subsystem, its end, and how far its error lies above the reference's.

    That is in the standard deviations by which NannyML sets its threshold, at three by default.
    For classes the error is 0 or 1, so that its mean is 1 less the accuracy.
    """
    table = pd.DataFrame(columns).assign(perfect=0.0)
    monitor = nannyml.PerformanceCalculator(
        metrics=["mae"],
        y_true="error",
        y_pred="perfect",
        problem_type="regression",
        chunker=nannyml.chunk.SizeBasedChunker(chunk, incomplete="drop"),
    ).fit(table[table.time < window].sort_values(["subsystem", "time"], ignore_index=True))
    later = table[table.time >= window].groupby("subsystem")
    rows = pd.concat(own[: len(own) // chunk * chunk] for _, own in later).reset_index(drop=True)
    result = monitor.calculate(rows)
    usual, found = (result.filter(period=period).to_df() for period in ("reference", "analysis"))
    centre = usual["mae", "value"].mean()
    spread = (found["mae", "upper_threshold"] - centre) / 3
    ends = rows.iloc[found["chunk", "end_index"]]
    scores = (found["mae", "value"] - centre) / spread
    return list(
        zip(ends.subsystem.tolist(), (ends.time + 1).tolist(), scores.tolist(), strict=True)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    while sys.stdin.buffer.peek(1):
        pickle.dump(deviations(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
