"""Doing the next piece of work while the last is still in use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def two_at_a_time[Batch, Result](work: Callable[[Batch], Result], batches: Iterable[Batch]) -> Iterator[Result]:
    """The results in order. One batch is fetched and decoded while the other is embedded, so no core stands idle."""
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(2, "batch") as threads:
        for batch in batches:
            running.append(threads.submit(work, batch))
            if len(running) == 2:
                yield running.popleft().result()
        yield from (run.result() for run in running)


def one_ahead[Item](items: Iterator[Item]) -> Iterator[Item]:
    """The same items, none of which may be None. Each is fetched while the caller works on the one before."""
    with ThreadPoolExecutor(1, "ahead") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
