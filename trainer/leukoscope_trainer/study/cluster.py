"""Spreading joblib's work over a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import joblib

from leukoscope.errors import InputError

_CONNECT_S = 10


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Within this, joblib runs its jobs on the workers of the scheduler at `address`."""
    try:
        from distributed import Client
    except ModuleNotFoundError as error:
        raise InputError("--dask needs the cluster extra: pip install 'leukoscope[cluster]'") from error
    try:
        client = Client(address, timeout=_CONNECT_S)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address} ({error})") from error
    with client:
        if not client.nthreads():
            raise InputError(f"the Dask scheduler at {address} has no workers")
        with joblib.parallel_config(backend="dask"):
            yield
