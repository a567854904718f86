# RUN: %pytest %s
import os
import time

import pytest

from bench.replies import Failure
from model_bench.process import Remote


class Child:
    def double(self, number):
        return 2 * number

    def hang(self):
        time.sleep(60)

    def die(self):
        os._exit(1)


@pytest.fixture
def remote():
    remote = Remote("child", Child)
    remote.receive()
    yield remote
    remote.close()


def test_an_exception_fails_only_its_own_call(remote):
    with pytest.raises(Failure, match="TypeError"):
        remote.call("double", None)
    assert remote.call("double", 21) == 42


def test_a_child_that_hangs_is_ended(remote):
    remote.ask("hang")
    with pytest.raises(Failure, match="ran out of time"):
        remote.receive(0.1)
    assert not remote.process.is_alive()


def test_a_paused_child_answers_afterwards(remote):
    with remote.paused():
        os.waitpid(remote.process.pid, os.WUNTRACED)
        remote.ask("double", 4)
        assert not remote.connection.poll(0.05)
    assert remote.receive() == 8


def test_a_child_that_dies_fails_every_call(remote):
    for _ in range(2):
        with pytest.raises(Failure, match="the process died"):
            remote.call("die")
