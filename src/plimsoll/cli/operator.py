"""`plimsoll operator`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from plimsoll.cli.flags import ADDRESS, address_flag, check_namespace, duration_flag, with_flags
from plimsoll.cli.prometheus import prometheus_flags
from plimsoll.cli.sizing import CpuRiskFlag, MemoryRiskFlag, ProfileFlag, sizing_from
from plimsoll.cli.source import ContextFlag, KubeconfigFlag
from plimsoll.errors import PlimsollError
from plimsoll.model.units import MINUTE
from plimsoll.runtime.address import LOOPBACK
from plimsoll.sizing.risk import Horizon, Profile, Strategy

if TYPE_CHECKING:
    from plimsoll.collect.source import PrometheusSource

CONTROLLERS = "vpa", "katalyst", "quota"
_METRICS_PORT, _WEBHOOK_PORT = 8080, 9443


@with_flags(prometheus_flags)
def operator(
    prometheus: "PrometheusSource",
    *,
    kubeconfig: KubeconfigFlag = None,
    context: ContextFlag = None,
    controllers: Annotated[
        str, Option(metavar="NAMES", help="Those to run, once their CRDs are present.")
    ] = ",".join(CONTROLLERS),
    recommender_name: Annotated[
        str,
        Option(metavar="NAME", help="Serve objects that name it. With default, those that name none too."),
    ] = "plimsoll",
    publish_active: Annotated[
        bool,
        Option("--publish-active", help="Publish to objects whose mode is not Off. Others may apply it."),
    ] = False,
    disable_updates: Annotated[
        bool, Option("--disable-updates", help="Compute and report quotas, and write none.")
    ] = False,
    profile: ProfileFlag = Profile.BALANCED,
    cpu_risk: CpuRiskFlag = None,
    memory_risk: MemoryRiskFlag = None,
    interval: Annotated[str, Option(metavar="DURATION", help="How often to read usage.")] = "1m",
    state_namespace: Annotated[
        str | None, Option(metavar="NAME", help="For the Lease and checkpoints. Default: the context's.")
    ] = None,
    bind_address: Annotated[
        str, Option(metavar=ADDRESS, help="For /metrics and the probes.")
    ] = f"{LOOPBACK}:{_METRICS_PORT}",
    tls_cert_file: Annotated[Path | None, Option(metavar="FILE", help="Serve the webhooks with it.")] = None,
    tls_private_key_file: Annotated[
        Path | None, Option(metavar="FILE", help="The certificate's key.")
    ] = None,
    webhook_port: Annotated[
        int, Option(metavar="PORT", min=1, max=65535, help="On the host of --bind-address.")
    ] = _WEBHOOK_PORT,
) -> None:
    """Publish advice to VPA and Katalyst objects, and keep quotas in step with nodes. Changes no pod.

    Usage comes from the Prometheus that a flag names, or else from the metrics API.
    """
    chosen = frozenset(name.strip().lower() for name in controllers.split(",") if name.strip())
    if not chosen or not chosen <= set(CONTROLLERS):
        raise PlimsollError(f"--controllers wants some of {','.join(CONTROLLERS)}, not {controllers!r}")
    if bool(tls_cert_file) != bool(tls_private_key_file):
        raise PlimsollError("the webhooks need both --tls-cert-file and --tls-private-key-file")
    if not recommender_name:
        raise PlimsollError("--recommender-name is empty")
    check_namespace(state_namespace)
    address = address_flag("--bind-address", bind_address, _METRICS_PORT)
    seconds = duration_flag("--interval", interval, 1, 5 * MINUTE, "1s to 5m")
    risks = sizing_from(Strategy.PLIMSOLL, Horizon.DAY, profile, cpu_risk, memory_risk).risks

    from plimsoll.controllers.operator import run_operator
    from plimsoll.controllers.settings import Settings, WebhookSettings
    from plimsoll.kube.config import load_context

    cluster = load_context(kubeconfig, context)
    settings = Settings(
        controllers=chosen,
        namespace=state_namespace or cluster.namespace,
        recommender_name=recommender_name,
        publish_active=publish_active,
        disable_updates=disable_updates,
        interval=seconds,
        risks=risks,
        prometheus=prometheus if prometheus.url or prometheus.service else None,
        webhooks=WebhookSettings(address._replace(port=webhook_port), tls_cert_file, tls_private_key_file)
        if tls_cert_file and tls_private_key_file
        else None,
    )
    run_operator(cluster, settings, [address])
