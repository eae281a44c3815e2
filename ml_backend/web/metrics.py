"""Prometheus metrics for the whole deployment, read from the store when they are asked for."""

from collections.abc import Iterator

from fastapi import APIRouter
from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ml_backend.config.lanes import Lane
from ml_backend.project.status import current_status
from ml_backend.store import Store
from ml_backend.store.counters import Total

TOTALS = {
    Total.STAGE_ITEMS: ("stage", "Images embedded, and predictions written."),
    Total.LMM_REQUESTS: ("outcome", "Attempts to ask the LMM. Every outcome but `answered` is an error."),
    Total.JOB_FAILURES: ("lane", "Runs of a job that ended in an error."),
}


class StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        store = self._store
        for total, (label, meaning) in TOTALS.items():
            counter = CounterMetricFamily(f"aicl_{total}", meaning, labels=[label])
            for name, value in sorted(store.counters.read(total).items()):
                counter.add_metric([name], value)
            yield counter

        depth = GaugeMetricFamily("aicl_queue_depth", "Tasks that wait for a stage.", labels=["project", "stage"])
        spend = GaugeMetricFamily("aicl_lmm_spend_dollars", "Spent or booked on the LMM.", labels=["project"])
        failed = GaugeMetricFamily("aicl_failed_images", "Images that could not be read.", labels=["project"])
        for project_id in store.projects.connected():
            status, project = current_status(store, project_id), str(project_id)
            for stage, left in status.work_left().items():
                depth.add_metric([project, stage], left)
            spend.add_metric([project], store.projects.get(project_id).lmm.spend)
            failed.add_metric([project], status.embedding.failed)
        workers = GaugeMetricFamily("aicl_workers", "Workers that take a lane.", labels=["lane"])
        staffing = store.staffing.by_lane()
        for lane in Lane:
            workers.add_metric([lane], staffing[lane].workers if lane in staffing else 1)
        yield from (depth, spend, failed, workers)


def metrics_routes(store: Store) -> APIRouter:
    routes = APIRouter()

    @routes.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(StoreCollector(store)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return routes
