"""Patches, as kubectl builds them and a real API server takes them."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.lab import manifests
from tests.lab.binaries import binary, is_since
from tests.plan.towns import source_flags

SIZE = {"cpu": "2", "memory": "4Gi"}
QUEUE = {"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "5"}}


def workload(kind, name, **fields):
    spec = manifests.pod_spec(manifests.container("app", SIZE, SIZE, env=[{"name": "KEPT", "value": "1"}]))
    return manifests.controller(kind, name, spec, "patched", **fields)


WEB, WORKER = workload("Deployment", "web"), workload("Deployment", "worker.v2")
OBJECTS = [
    WEB,
    manifests.autoscaler(WEB, manifests.utilisation("cpu", 50)),
    WORKER,
    manifests.autoscaler(WORKER, {"type": "External", "external": QUEUE}, manifests.utilisation("cpu", 40)),
    workload("StatefulSet", "db"),
    workload("DaemonSet", "logs"),
    workload("CronJob", "export"),
    workload("Shop", "custom", api_version="patches.test/v1"),
]
USAGE = dict.fromkeys(["web", "worker.v2", "db", "logs", "export", "custom"], (0.7, 1))
paired = pytest.mark.skipif(not is_since("1.31"), reason="this kubectl takes one object in a patch")


def built(folder, objects=OBJECTS):
    (folder / "base.yaml").write_text(yaml.safe_dump_all(objects))
    (folder / "kustomization.yaml").write_text("resources: [base.yaml]\ncomponents: [sizes]\n")
    return list(yaml.safe_load_all(subprocess.check_output([binary("kubectl"), "kustomize", folder])))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def write(plimsoll, tmp_path):
    def call(objects, usage, folder="sizes", *flags):
        return plimsoll(
            "scan", *source_flags(tmp_path, objects, usage), "--patches", tmp_path / folder, *flags
        )

    return call


@paired
@pytest.mark.parametrize("flags", [(), ("--cpu-limit", "none")])
def test_once_the_patches_are_applied_a_second_scan_finds_nothing(api, write, tmp_path, flags):
    if not flags:
        api.define("patches.test", "Shop")
        api.create(manifests.resource("Namespace", "patched"))
    assert "6 workloads" in write(OBJECTS, USAGE, "sizes", *flags).err
    stored = [api.create(each) for each in built(tmp_path)]
    api.delete(*stored)

    text = yaml.safe_dump(stored)
    assert (text.count("name: KEPT"), text.count("4Gi"), text.count("name: queue")) == (6, 0, 1)
    targets = [
        each["spec"]["metrics"][-1]["resource"]["target"] for each in stored if "metrics" in each["spec"]
    ]
    assert [each["averageUtilization"] > 50 for each in targets] == [True, True]
    assert "for 0 workloads" in write(stored, USAGE, "again", *flags).err


def test_the_same_input_gives_the_same_bytes_with_the_reason(write, tmp_path):
    write(OBJECTS, USAGE, "one")
    write(OBJECTS[::-1], USAGE, "two")
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert b"#   Oversized: " in contents(tmp_path / "one")["patched_deployment_web.yaml"]


@paired
def test_an_earlier_patch_stays_when_its_workload_needs_no_more(write, tmp_path):
    write(OBJECTS, USAGE)
    before = contents(tmp_path / "sizes")
    write(built(tmp_path), USAGE)
    assert contents(tmp_path / "sizes") == before


@paired
def test_a_folder_of_format_1_is_added_to(write, tmp_path):
    shutil.copytree(Path(__file__).with_name("version-1"), tmp_path / "sizes")
    write(OBJECTS[2:], USAGE)
    assert "4Gi" not in yaml.safe_dump(built(tmp_path))


@pytest.mark.parametrize("name", ["kustomization.yaml", "kustomization.yml"])
def test_a_kustomization_of_the_users_own_is_left_alone(write, tmp_path, name):
    (tmp_path / "sizes").mkdir()
    (tmp_path / "sizes" / name).write_text("resources: []\n")
    assert name in write(OBJECTS, USAGE).error
    assert contents(tmp_path / "sizes") == {name: b"resources: []\n"}


@paired
@pytest.mark.parametrize("absent", [3, 7], ids=["hpa", "custom-kind"])
def test_a_json_patch_with_nothing_to_patch_fails_the_build(write, tmp_path, absent):
    write(OBJECTS, USAGE)
    with pytest.raises(subprocess.CalledProcessError):
        built(tmp_path, OBJECTS[:absent] + OBJECTS[absent + 1 :])


def test_a_request_stays_under_an_hpa_that_a_controller_writes(write, tmp_path):
    owner = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "queue", "controller": True}
    autoscaler = OBJECTS[1] | {"metadata": OBJECTS[1]["metadata"] | {"ownerReferences": [owner]}}
    assert "ScaledObject patched/queue" in write([WEB, autoscaler], USAGE).out
    (patched,) = built(tmp_path, [WEB])
    requests = patched["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]
    assert (requests["cpu"], requests["memory"] != SIZE["memory"]) == (SIZE["cpu"], True)


def test_scan_and_plan_write_the_same_patches_when_nothing_is_held_back(plimsoll, tmp_path):
    for command in "scan", "plan":
        plimsoll(command, "--demo", "--patches", tmp_path / command)
    assert contents(tmp_path / "scan") == contents(tmp_path / "plan") != {}
