"""The Helm chart, through a real Helm."""

import json
import subprocess
from pathlib import Path

import yaml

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
