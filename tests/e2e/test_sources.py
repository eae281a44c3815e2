"""Where images come from, and the servers that they come through."""

import re
from base64 import b64encode
from collections import Counter
from io import BytesIO

import boto3
import numpy as np
import pytest
from PIL import Image

from ml_backend.label_studio.addresses import address_key
from tests.support.pictures import dicom, saved
from tests.support.programs import new_label_studio, s3
from tests.support.server import http_server, passed_on
from tests.support.users import SMALL_ENCODER, Aicl, Project, User, eventually


def causes(status):
    return {failure["task"]: f"{failure['address']} {failure['cause']}" for failure in status["embedding"]["failures"]}


@pytest.mark.reported("label-studio-ml-backend#443", "label-studio#4095", "label-studio-ml-backend#632")
def test_local_files_and_inline_images_finish_though_one_source_is_forbidden(
    aicl, label_studio, manager, project, digits
):
    folder = label_studio.folder / "files" / "images"
    (folder / "a").mkdir(parents=True)
    for name, (png, _) in zip(("a/b.png", "a/Größe 1+1 (8) 画像.png"), digits, strict=False):
        (folder / name).write_bytes(png)
    storage = {"project": project.id, "path": str(folder), "use_blob_urls": True, "recursive_scan": True}
    manager("POST", f"/api/storages/localfiles/{manager('POST', '/api/storages/localfiles/', storage)['id']}/sync")
    manager("POST", f"/api/projects/{project.id}/import", files={"file": ("Röntgen 画像 (1).png", digits[2][0])})
    inline = f"data:application/octet-stream;base64,{b64encode(digits[3][0]).decode().rstrip('=')}"
    forbidden, *_ = project.import_tasks(
        [
            {"image": address}
            for address in ("/data/local-files/?d=elsewhere/c.png", "/data/local-files/?d=images/a/b.png", inline)
        ]
    )
    (label_studio.folder / "files" / "elsewhere").mkdir()
    (label_studio.folder / "files" / "elsewhere" / "c.png").write_bytes(digits[4][0])
    aicl("connect", project.id)

    status = aicl.wait(project)
    assert (status["tasks"], status["embedding"]["done"]) == (6, 5)
    assert re.fullmatch(r"/data/local-files/\?d=elsewhere/c.png .* answered 40[34] .*", causes(status)[forbidden])


@pytest.mark.reported("label-studio#1929", "label-studio#6155")
def test_tiff_and_dicom_are_preannotated_with_a_warning_and_take_no_experts_slot(aicl, project, digits):
    visible = project.upload(digits[:14])
    deep = [np.asarray(Image.open(BytesIO(png)), np.uint16) * 16 for png, _ in digits[:4]]
    files = [*(saved(Image.fromarray(levels), "TIFF") for levels in deep[:2]), *map(dicom, deep[2:])]
    addresses = [f"data:;base64,{b64encode(file).decode()}" for file in (*files, files[-1][:-9000])]
    *hidden, damaged = project.import_tasks([{"image": address} for address in addresses], list("0123"))
    aicl("connect", project.id, "--budget", 18)
    status = aicl.wait(project)
    assert "do not show TIFF or DICOM images, and the project has 4" in status["notes"][0]
    assert "damaged" in causes(status)[damaged]

    assert project.label_picks(8).keys() | project.label_picks(6, pace=0.5).keys() == set(visible)
    aicl.wait(project)
    assert project.accuracy(visible) == 1
    assert project.preannotations(visible).keys() == set(hidden)


@pytest.mark.reported("label-studio-ml-backend#376")
def test_a_real_s3_server_through_label_studio(aicl, manager, digits, tmp_path):
    with s3(tmp_path, "key", "secret-key") as endpoint:
        keys = {"aws_access_key_id": "key", "aws_secret_access_key": "secret-key", "region_name": "us-east-1"}
        bucket = boto3.resource("s3", endpoint_url=endpoint, **keys).create_bucket(Bucket="scans")
        for name, (png, _) in zip(("test/Dog_test (8).jpg", "test/Größe 画像.png"), digits[10:], strict=False):
            bucket.put_object(Key=name, Body=png)

        def project_on_it(presign):
            project = Project(manager)
            storage = {"project": project.id, "bucket": "scans", "s3_endpoint": endpoint, "use_blob_urls": True}
            made = manager("POST", "/api/storages/s3/", storage | keys | {"presign": presign, "recursive_scan": True})
            manager("POST", f"/api/storages/s3/{made['id']}/sync")
            assert "s3://scans/test/Dog_test (8).jpg" in {task["data"]["image"] for task in project.tasks().values()}
            return project

        proxied, presigned, host = project_on_it(False), project_on_it(True), endpoint.removeprefix("http://")
        for project in (proxied, presigned):
            aicl("connect", project.id)
        assert aicl.wait(proxied)["embedding"]["done"] == 2
        # The evidence panel is told the address that the editor is given.
        served = proxied.next()
        stored = proxied.tasks()[served["id"]]["data"]["image"]
        assert (served["data"]["image"] != stored, address_key(served["data"]["image"])) == (True, address_key(stored))
        assert [f"add {host} to AICL_IMAGE_HOSTS" in cause for cause in causes(aicl.wait(presigned)).values()] == [
            True
        ] * 2

        aicl("disconnect", presigned.id)
        with Aicl(tmp_path / "aicl", manager, AICL_IMAGE_HOSTS=host, **SMALL_ENCODER).serving() as listing:
            listing("connect", presigned.id)
            assert listing.wait(presigned)["embedding"]["done"] == 2


@pytest.mark.reported("label-studio-sdk#575", "label-studio#9545")
def test_a_server_under_a_prefix_whose_access_tokens_expire_midway(digits, tmp_path):
    server, uses = new_label_studio(tmp_path / "label-studio"), Counter()

    def strip_prefix(request, body):
        if not request.path.startswith("/label-studio/") or request.path.count("/label-studio/") > 1:
            return 404, {}, b""
        if (token := request.headers.get("Authorization", "")).startswith("Bearer"):
            uses[token] += 1
            if uses[token] > 15:
                return 401, {}, b""
        return passed_on(request, body, server.url + request.path.removeprefix("/label-studio"))

    with http_server(strip_prefix) as proxy, server.started(public_url=f"{proxy}/label-studio"):
        manager = User(f"{proxy}/label-studio", server.token)
        token, project = manager("POST", "/api/token/")["token"], Project(manager)
        project.upload(digits[:30])
        project.import_tasks(
            [{"image": re.sub(".*/data/", "/data/", next(iter(project.tasks().values()))["data"]["image"])}], ["0"]
        )
        assert any("/label-studio/data/upload/" in task["data"]["image"] for task in project.tasks().values())
        with Aicl(tmp_path / "aicl", manager, LABEL_STUDIO_API_KEY=token, **SMALL_ENCODER).serving() as aicl:
            aicl("connect", project.id, "--budget", 4)
            assert aicl.wait(project)["embedding"]["done"] == 31
            labelled = project.label_picks(4)
            eventually(lambda: len(project.preannotations(labelled)) == 27)
    assert len(uses) > 3
