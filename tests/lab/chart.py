"""The Helm chart, through a real Helm."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.lab import manifests
from tests.lab.binaries import binary

CHART = Path(__file__).parents[2] / "charts" / "plimsoll"
IMAGE = {"image": {"repository": "registry.test/plimsoll"}}


def helm(*arguments, values=None):
    command = [binary("helm"), *arguments, *(["--values=-"] if values is not None else [])]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)


def render(namespace="plimsoll", **values):
    done = helm("template", "plimsoll", CHART, f"--namespace={namespace}", values=IMAGE | values)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def definitions(*plurals):
    paths = [CHART / "crds" / f"{plural}.yaml" for plural in plurals] or sorted((CHART / "crds").iterdir())
    return [yaml.safe_load(path.read_text()) for path in paths]


def account(api, component, **values):
    """Creates the chart's RBAC, and returns a kubeconfig for the component's ServiceAccount."""
    kinds = "ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"
    name, namespace = f"plimsoll-{component}", manifests.resource("Namespace", "plimsoll")
    api.request("POST", "/api/v1/namespaces", namespace)
    api.create(
        *(each for each in render(**values) if each["kind"] in kinds and each["metadata"]["name"] == name)
    )
    return kubeconfig_of(api, name)


def kubeconfig_of(api, account):
    issued = api.call("POST", f"/api/v1/namespaces/plimsoll/serviceaccounts/{account}/token", {"spec": {}})
    return api.write_kubeconfig(
        api.folder / account, {"token": issued["status"]["token"]}, namespace="plimsoll"
    )
