import pytest
import single_node


@pytest.fixture(autouse=True)
def reseed():
    single_node.reseed()
