"""Writes the Parquet files in this folder. It needs pyarrow and polars, which the tests do not."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent


def main() -> None:
    import polars as pl
    import pyarrow as pa
    import pyarrow.parquet as pq

    frame = pd.DataFrame(
        {
            "time": pd.to_datetime(["2026-03-01 08:00", "2026-03-01 08:00", "2026-03-13 08:00"]),
            "unit": pd.Categorical(["007", "NA", "007"]),
            "temp": [61.5, -3.25, 60],
            "power": [1480.25, None, 900],
            "state": ["ok", "grün", "ok"],
        }
    )
    frame.set_axis([5, 3, 9]).to_parquet(HERE / "pandas-snappy.parquet")
    frame["time"] = frame["time"].dt.tz_localize(UTC).dt.tz_convert("Asia/Tokyo")
    indexed = frame.set_index(["time", "unit"])
    indexed.to_parquet(HERE / "pandas-index-gzip.parquet", compression="gzip")
    pl.from_pandas(frame).write_parquet(HERE / "polars-zstd.parquet", compression="zstd")

    values = {
        "float32": (0.1, pa.float32()),
        "integer": (2**62 + 1, pa.int64()),
        "decimal": (Decimal("-12345.67"), pa.decimal128(9, 2)),
        "flag": (True, pa.bool_()),
        "date": (date(2026, 3, 1), pa.date32()),
        "clock": (time(8, 30), pa.time64("us")),
        "repeated hour": (
            datetime(2026, 10, 25, 1, 30, tzinfo=UTC),
            pa.timestamp("ns", "Europe/Berlin"),
        ),
        "motor": ({"temp": 61.5}, pa.struct([pa.field("temp", pa.float64(), nullable=False)])),
        "list": ([1, 2], pa.list_(pa.int64())),
    }
    columns = {name: pa.array([value, None], kind) for name, (value, kind) in values.items()}
    pq.write_table(pa.table(columns), HERE / "types.parquet")


if __name__ == "__main__":
    main()
