"""Where a command's work runs, by the options that the command line and Python have alike."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from bbfdask.cluster.clusters import Borrowed, Cluster, Local, Remote
from bbfdask.errors import InputError
from bbfdask.files import File, optional_path

if TYPE_CHECKING:
    from distributed import Client


class Placement(TypedDict, total=False):
    """At most one of: so many local `workers`; a `cluster`, as a profile's file or a client; and a `scheduler`."""

    workers: int | None
    cluster: "File | Cluster | Client | None"
    scheduler: str | None
    tls_ca_file: File | None
    tls_cert: File | None
    tls_key: File | None


def cluster_of(place: Placement, folder: File | None) -> Cluster:
    """Return the cluster that `place` asks for. Batch jobs keep their logs in `folder`."""
    if strange := place.keys() - Placement.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {min(strange)!r}")
    workers, cluster, scheduler = place.get("workers"), place.get("cluster"), place.get("scheduler")
    tls = [optional_path(each) for each in (place.get("tls_ca_file"), place.get("tls_cert"), place.get("tls_key"))]
    if sum(choice is not None for choice in (workers, cluster, scheduler)) > 1:
        raise InputError("Give only one of --workers, --cluster and --scheduler.")
    if any(tls) and not scheduler:
        raise InputError("The --tls options go with --scheduler. Other clusters get their own keys.")
    if workers is not None and workers < 1:
        raise InputError("--workers must be at least 1.")
    if isinstance(cluster, str | PathLike):
        from bbfdask.cluster.batch import Jobs

        if folder is None:
            raise InputError("Batch jobs need a folder that they share with this process, and this call has none.")
        return Jobs(Path(cluster), Path(folder))
    if cluster is not None:
        return cluster if isinstance(cluster, Cluster) else Borrowed(cluster)
    return Remote(scheduler, *tls) if scheduler else Local(workers)
