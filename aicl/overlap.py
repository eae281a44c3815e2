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
