"""What each service last answered, for replies: its stamp, its failure, or a witness's alarm."""

from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired, TypedDict

from ledger.errors import run
from ledger.memory.stampers import Outcome, Service, read_outcomes
from ledger.memory.store import Store
from ledger.proof.stamps import TOLERANCE_MS
from ledger.proof.times import format_time


class ServiceStatus(TypedDict):
    kind: Literal["authority", "witness"]
    url: str
    key: NotRequired[str]
    log: str
    status: Literal["new", "stamped", "failed", "refused"]
    """`refused` is a witness's alarm."""
    time: str | None
    size: int
    """With `time`, of its last stamp of that log."""
    message: NotRequired[str]


def describe_services(stores: Sequence[Store]) -> list[ServiceStatus]:
    """Describe each service once for each store's own log."""
    named = (store for store in stores if store.log.settings.get("stamps"))
    return [_describe(*each) for store in named for each in read_outcomes(store).items()]


def list_warnings(services: Iterable[ServiceStatus]) -> list[str]:
    return [service["message"] for service in services if "message" in service]


def list_alarms(stores: Sequence[Store]) -> list[str]:
    return list_warnings(each for each in describe_services(stores) if each["status"] == "refused")


def _describe(service: Service, outcome: Outcome) -> ServiceStatus:
    described: ServiceStatus = {
        "kind": "witness" if service.key else "authority",
        "url": service.url,
        "log": outcome.log,
        "status": "new" if outcome.time is None else "stamped",
        "time": None if outcome.time is None else format_time(outcome.time),
        "size": outcome.size,
    }
    if service.key:
        described["key"] = service.key
    if outcome.refusal:
        described["status"] = "refused"
        described["message"] = (
            f"{service.title} refused {outcome.log}: {outcome.refusal}. The log was rewritten or rolled back "
            "together with the key directory, or another copy of its key is in use. Keep both directories as "
            "evidence. To continue under a new key, " + run("recover") + "."
        )
    elif outcome.failure:
        cause = f"{service.title} gave no stamp: {outcome.failure}. To try again, "
        described["status"], described["message"] = "failed", cause + run("timestamp") + "."
    elif outcome.time is not None and abs(ahead := outcome.asked - outcome.time) > TOLERANCE_MS:
        described["message"] = (
            f"{service.title} signed a time {abs(ahead) // 60_000:,} minutes {'behind' if ahead > 0 else 'ahead of'} "
            "this machine's clock. Set the clock, or new records will have false dates."
        )
    return described
