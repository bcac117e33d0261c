"""S3 under a role that has rights on one prefix of a bucket, and on nothing else."""

import io
import re
import threading
from pathlib import Path

import pytest
import services
import synthetic
from moto.server import create_backend_app
from support import QUICK, read_rows, write_csv
from werkzeug import Request, Response, serving

from genreconf import locations

PREFIX = "office/team/"


def is_allowed(request):
    """As a policy for the objects `PREFIX*`, and for ListBucket where `s3:prefix` is like that."""
    key = request.path.removeprefix("/bucket").removeprefix("/")
    if key:
        return key.startswith(PREFIX)
    if "delete" in request.args:
        keys = re.findall("<Key>(.*?)</Key>", request.get_data(as_text=True))
        return all(key.startswith(PREFIX) for key in keys)
    return request.method == "GET" and request.args.get("prefix", "").startswith(PREFIX)


@pytest.fixture
def team(monkeypatch):
    moto = create_backend_app("s3")
    Response.from_app(moto, Request.from_values("/bucket", method="PUT").environ)

    @Request.application
    def guarded(request):
        if not is_allowed(request):
            region = {"x-amz-bucket-region": "us-east-1"}  # S3 tells that to anyone.
            return Response("<Error><Code>AccessDenied</Code></Error>", 403, region)
        if "delete" in request.args:  # Its body has been read.
            request.environ["wsgi.input"] = io.BytesIO(request.get_data())
        return moto

    server = serving.make_server("127.0.0.1", 0, guarded, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name, value in services.s3_environment(server.port).items():
        monkeypatch.setenv(name, value)
    locations._connect.cache_clear()
    yield f"s3://bucket/{PREFIX}".rstrip("/")
    server.shutdown()
    locations._connect.cache_clear()


def test_commands_need_no_rights_above_their_prefix(run, team):
    services.upload(write_csv("in.csv", synthetic.records(200)), f"{team}/in.csv")
    for root in ".", team, team:
        run("train", f"{root}/i*.csv", "--label", "code", *QUICK, "--model", f"{root}/model")
        for out in "out.parquet", "deep/parts/":
            run("predict", f"{root}/in.csv", "--model", f"{root}/model", "--out", f"{root}/{out}")
        run("confusion", f"{root}/deep/parts", "--label", "predicted", "--out", f"{root}/results")
    assert services.rows_at(f"{team}/deep/parts") == read_rows("out.parquet")
    Path("c.toml").write_text(
        f'label = "code"\nlearner = "bayes"\n[nightly]\nhome = "{team}/home"\n'
        f'training = "{team}/in.csv"\ninbox = "{team}/in.csv"'
    )
    run("nightly", "--config", "c.toml", "--status-file", f"{team}/status.json")
    run("export", "--config", "c.toml", "--out", f"{team}/final/")
    assert len(services.rows_at(f"{team}/final/coded.parquet")) == 200
    run("predict", "in.csv", "--model", "model", "--out", "s3://bucket/office/other/", status=1)
    assert "ACCESS_DENIED" in run.log
