"""HDFS and YARN that accept only Kerberos tickets and tokens, and encrypt their traffic."""

import os
import subprocess
import sys
from pathlib import Path

import kerberos
import pytest
import synthetic
from hadoop_cluster import Hadoop
from support import QUICK, write_csv
from test_yarn import MODES, yarn  # noqa: F401

pytestmark = pytest.mark.hadoop


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    with kerberos.realm(folder) as security, Hadoop.running(folder, security) as running:
        yield running


def test_without_a_ticket_a_home_is_not_taken_for_an_empty_one(run, hdfs):
    write_csv("in.csv", synthetic.records(200))
    places = f'home = "{hdfs}/home"\ntraining = "in.csv"\ninbox = "in.csv"'
    Path("c.toml").write_text(f'label = "code"\nlearner = "bayes"\n[nightly]\n{places}')
    run("nightly", "--config", "c.toml")
    run("models", "--config", "c.toml")
    for command in ["nightly"], ["export", "--out", "final"]:
        done = subprocess.run(
            [sys.executable, "-m", "genreconf", *command, "--config", "c.toml"],
            env=os.environ | {"KRB5CCNAME": "FILE:no-ticket"},
            capture_output=True,
            text=True,
        )
        (message,) = done.stderr.splitlines()
        assert (done.returncode, "kinit" in message) == (1, True), message


@pytest.mark.parametrize("mode", MODES)
def test_containers_reach_hdfs_with_the_jobs_tokens(run, yarn, mode):  # noqa: F811
    yarn.put(write_csv("t.csv", synthetic.records(600)))
    run("train", "t.csv", "--label", "code", *QUICK, "--model", "model")
    yarn.put("model")
    run("predict", "t.csv", "--model", "model", "--out", "out/")
    out = yarn.root.replace("hdfs://", "hdfs://office") + "/out/"  # It has a token of its own.
    command = "predict", f"{yarn.root}/t.csv", "--model", f"{yarn.root}/model", "--out", out
    options = "--conf", "spark.kerberos.access.hadoopFileSystems=hdfs://office"
    yarn(*command, mode=mode, options=options)
    yarn.assert_same("out/")
