import runpy

import pytest


@pytest.fixture
def case(work, shared):
    def draw(name):
        (module := runpy.run_path(str(shared / f"cases/{name}.py")))["make"]("data")
        return module

    return draw
