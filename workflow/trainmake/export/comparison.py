"""How the gate sets two runs' outputs side by side."""

import numpy as np

from trainmake.tables.rows import Array, NamedArrays


def allowed_difference(tolerance: float, wanted: Array, largest_ever: float = 0) -> float:
    """Return the largest absolute difference to accept: the tolerance, scaled up for outputs above 1.

    The cap is a hundredth of the largest output over all test cases, so that a file of zeros cannot pass.
    """
    largest = float(np.abs(wanted).max())
    return min(tolerance * max(largest, 1), 0.01 * max(largest, largest_ever))


class Comparison:
    """Compares outputs number by number. A task whose outputs are sets, such as boxes, has a subclass."""

    def comparable(self, inputs: NamedArrays, outputs: NamedArrays) -> NamedArrays:
        """Return a run's outputs in a form that does not depend on the size of its input."""
        return outputs

    def row_shape(self, rows: Array, *, any_size: bool) -> list[int | None]:
        """Return the shape in the file of one of these rows. `any_size` is whether the file's input has that."""
        return list(rows.shape[1:])

    def paired(self, wanted: NamedArrays, found: NamedArrays) -> tuple[NamedArrays, NamedArrays]:
        """Return the two runs' outputs so that numbers in the same place should be equal."""
        return wanted, found

    def mismatch(
        self, wanted: NamedArrays, found: NamedArrays, tolerance: float, ever: NamedArrays
    ) -> str | None:
        """Return how an fp32 file differs from PyTorch, or None. `ever` has PyTorch's outputs for all cases."""
        for name in wanted:
            allowed = allowed_difference(tolerance, wanted[name], float(np.abs(ever[name]).max()))
            gap = float(np.abs(found[name] - wanted[name]).max())
            if not gap <= allowed:
                where = f" in {name}" * (len(wanted) > 1)
                return (
                    f"differs from PyTorch by {gap:.3g}{where}, and the tolerance is {allowed:.3g}"
                )
        return None
