"""What a quota charges, as a real API server does."""

import pytest

from plimsoll.model.objects import PodSpec
from plimsoll.model.quantity import Quantity
from plimsoll.model.resource_quota import charge_of
from tests.lab import manifests
from tests.lab.process import eventually


@pytest.mark.parametrize(
    ("namespace", "name"),
    [("charged-1", "cpu"), ("charged-2", "gpu.test/card"), ("charged-3", "kubernetes.io/batch-cpu")],
)
def test_a_request_is_charged_if_admission_charges_it(api, namespace, name):
    hard = {f"requests.{name}": "1", "requests.probe.test/x": "1"}
    status = {"hard": hard, "used": dict.fromkeys(hard, "0")}
    quota = manifests.resource(
        "ResourceQuota", "q", namespace, api_version="v1", spec={"hard": hard}, status=status
    )
    api.create(manifests.resource("Namespace", namespace), quota)

    def is_refused(wanted):
        amounts = {"cpu": "1"} | {wanted: "2"}
        pod = manifests.pod("p", manifests.pod_spec(manifests.container("app", amounts, amounts)), namespace)
        return (
            b"exceeded quota"
            in api.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)[1]
        )

    # Admission hears of the quota a moment later.
    eventually(lambda: is_refused("probe.test/x"))
    assert is_refused(name) == (
        f"requests.{name}" in dict(charge_of(PodSpec(), {name: Quantity.parse("2")}).usage)
    )
