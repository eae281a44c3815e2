"""Celery on Redis, as the coordinator and the workers both set it up."""

import ssl

import redis
from celery import Celery

from ml_backend.config.environment import Environment
from ml_backend.config.lanes import WORK_OF_LANE, Lane
from ml_backend.engine.executor import limits
from ml_backend.engine.runner import BrokerDown

# For connecting to Redis, and for each reply.
REDIS_SECONDS = 5


def queue_name(lane: Lane) -> str:
    """Also the name of its one task, and of its list in Redis."""
    return f"aicl.{lane}"


def create_app(environment: Environment) -> Celery:
    url = _redis_url(environment)
    app = Celery("aicl", broker=url.replace("unix://", "redis+socket://", 1).replace("?db=", "?virtual_host="))
    app.conf.update(
        task_serializer="json",
        accept_content=["json"],
        # Outcomes are in the store, so Redis holds nothing that has to survive a restart.
        task_ignore_result=True,
        task_publish_retry=False,
        task_acks_late=True,
        # A worker takes no more than it can start, so that a slow one keeps no work from a fast one.
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_send_task_events=True,
        worker_redirect_stdouts=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_use_ssl={"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss:") else None,
        broker_transport_options={
            # After this, Redis delivers a message again even if it is still running.
            "visibility_timeout": 2 * max(limits(environment, lane).seconds for lane in WORK_OF_LANE),
            "socket_timeout": REDIS_SECONDS,
            "socket_connect_timeout": REDIS_SECONDS,
            "max_retries": 0,
        },
    )
    return app


def queue_lengths(environment: Environment) -> dict[Lane, int]:
    """Raises BrokerDown, so this also checks the address."""
    timeouts = {"socket_timeout": REDIS_SECONDS, "socket_connect_timeout": REDIS_SECONDS}
    try:
        with redis.Redis.from_url(_redis_url(environment), retry=None, **timeouts) as client:
            return {lane: client.llen(queue_name(lane)) for lane in WORK_OF_LANE}
    except redis.RedisError as error:
        raise broker_down(error) from None


def broker_down(error: Exception) -> BrokerDown:
    return BrokerDown(f"Cannot use Redis ({error}). Start it, or correct AICL_REDIS_URL.")


def _redis_url(environment: Environment) -> str:
    assert environment.redis_url is not None
    return environment.redis_url.get_secret_value()
