"""A snapshot's tables with their addresses, in the form in which a launch on the CPU binds them."""

import numpy as np

from glass_kernels.jit.run.launch import HostTable, host_address

from .schema import AS_INTEGERS, ENTRY

Located = dict[str, HostTable]
"""Tables by name, with and without `AS_INTEGERS`. The memory of "entries" is an `array.array`."""


def put(tables: Located, name: str, array: np.ndarray) -> None:
    """Enters a contiguous array in `tables`."""
    tables[name] = tables[name + AS_INTEGERS] = host_address(array), array.size, array


def array_of(tables: Located, name: str) -> np.ndarray:
    """Returns a table as an array.

    Forms and capsules get a new view: later snapshots fill more rows of the same array, and a GPU's
    copy is renewed only for another object.
    """
    memory = tables[name][2]
    if name.endswith(AS_INTEGERS):
        return np.frombuffer(memory, np.int32)
    if name == "entries":
        return np.frombuffer(memory, np.float32).reshape(-1, ENTRY.width)
    return memory[:] if name in ("forms", "capsules") else memory
