"""Reading the times, events and entries of a survival study."""

from typing import Any

import numpy as np
import pandas as pd

from pbdn_pymc.tables.frames import as_frame
from pbdn_pymc.tables.targets import complete_column
from pbdn_pymc.tables.training import Extras


def split_lifetimes(y: Any, extras: Extras) -> tuple[pd.Series, Extras]:
    """Return y's times, and the extra columns with its "event" and its "entry", which may be None.

    y is a frame, or scikit-survival's array of (event, time).
    """
    table = as_frame(y)
    names = list(getattr(getattr(y, "dtype", None), "names", None) or ())
    if table is None and names:
        table = pd.DataFrame(y)
        if len(names) == 2 and set(names) != {"time", "event"}:
            flag_first = table.dtypes.iloc[1].kind != "b"
            table.columns = pd.Index(["event", "time"] if flag_first else ["time", "event"])
    if table is None or not {"time", "event"} <= set(table.columns):
        raise ValueError(
            'y must be a frame with the columns "time" and "event", or a structured array of '
            "(event, time) as scikit-survival has it."
        )
    event = complete_column(table["event"], "event")
    if len(wrong := np.flatnonzero(~pd.Series(event).isin([0, 1, False, True]))):
        raise ValueError(
            f"event must be 1 or True for an event, and 0 or False if the time is censored, "
            f"but it is {event.tolist()[wrong[0]]!r} at position {wrong[0]}."
        )
    entry = table.get("entry", passed := extras.get("entry"))
    if passed is not None and not np.array_equal(entry, passed):
        raise ValueError('y has a column "entry", and entry= differs from it. Give only one.')
    return table["time"], extras | {"event": event.astype(float), "entry": entry}


def in_days(values: Any) -> Any:
    """Return one or more durations as numbers of days. Anything else is returned itself."""
    flat = np.ravel(values)
    if pd.api.types.infer_dtype(flat) not in ("timedelta", "timedelta64"):
        return values
    days = np.reshape((pd.to_timedelta(flat) / pd.Timedelta(days=1)).to_numpy(), np.shape(values))
    return pd.Series(days, name=values.name) if isinstance(values, pd.Series) else days[()]
