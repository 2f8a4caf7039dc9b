import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """On a busy machine, threads that wait for each other make a tiny model many times slower."""
    threads = torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
