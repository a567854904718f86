# RUN: %pytest %s
import time

from model_bench import cli
from model_bench.log import elapsed
from model_bench.process import Remote


def test_a_few_rows_are_prepared_at_once_and_a_late_one_is_given_up():
    started, finished = [], []

    def start(name):
        started.append(name)
        assert len(started) - len(finished) <= 2
        remote = Remote(name, lambda: time.sleep(60 * (name == "hung")))
        return cli._Row({"eager": remote}, deadline=elapsed() + (1 if name == "hung" else 60))

    failures = {}
    for name, row, _ in cli._as_they_start(["hung", "a", "b", "c"], start, jobs=2):
        finished.append(name)
        failures[name] = row.entries[0].failure
        row.close()
    assert failures == {"hung": "it ran out of time", "a": "", "b": "", "c": ""}
