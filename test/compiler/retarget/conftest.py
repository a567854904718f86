import pytest
from kernels import EXAMPLE, INPUTS, nvcc


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return tmp_path_factory.mktemp("built")


@pytest.fixture(scope="session")
def attention_ptx(built):
    return nvcc(EXAMPLE, built / "attention.ptx")


@pytest.fixture(scope="session")
def attention_cubin(built):
    return nvcc(EXAMPLE, built / "attention.cubin", "--use_fast_math")


@pytest.fixture(scope="session")
def product_ptx(built):
    return nvcc(INPUTS / "product.cu", built / "product.ptx", "--use_fast_math")


@pytest.fixture(scope="session")
def product_cubin(built):
    return nvcc(INPUTS / "product.cu", built / "product.cubin", "--use_fast_math")
