"""`train` says what twice the coded records would buy."""

import re

import synthetic


def test_the_forecast_promises_a_gain_that_twice_the_records_deliver(run):
    """On these made-up answers it falls well short of the real gain, which is the safer side."""
    printed = run.train(synthetic.records(600), "--target-accuracy", 0.85)
    doubled, now = map(int, re.search(r"about (\d+)% of new .* place of (\d+)%", printed).groups())
    printed = run.train(synthetic.records(1200), "--target-accuracy", 0.85)
    real = float(re.search(r"new texts +\S+ +\S+ +(\S+)%", printed)[1])
    assert now + 10 < doubled <= real
