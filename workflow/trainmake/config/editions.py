"""The defaults that each edition changes.

A settings class always declares the default of edition 1, and a later edition lays its own over
that. A row is fixed once it is released, since changing it would retrain users' models.
"""

from typing import Any

EDITIONS: dict[int, dict[str, dict[str, Any]]] = {
    1: {},
    2: {},
}
"""For each edition, what it changes from the one before, by the group that the keys belong to:
`datasets.<kind>`, `models.<recipe>`, `features` or `teachers`."""


def defaults(edition: int, group: str) -> dict[str, Any]:
    return {
        key: value
        for number, changes in EDITIONS.items()
        if number <= edition
        for key, value in changes.get(group, {}).items()
    }
