"""Asking an LMM from a benchmark: within a cap, and never twice for the same prompt."""

import asyncio
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from aicl.errors import AiclError
from aicl.io.images import anonymous_jpeg
from aicl.lmm.caps import Caps
from aicl.lmm.client import Lmm
from aicl.lmm.prompts import IMAGE_SIDE, Brief
from aicl.lmm.replies import Answer
from aicl.lmm.retries import Retrier

STORED_ANSWER = TypeAdapter(Answer)
# How often a request that waits for room under the cap looks again.
WAIT_SECONDS = 0.05


@dataclass
class Asker:
    lmm: Lmm
    cache: Path
    concurrency: int
    caps: Caps
    spend: float = 0
    requests: int = 0
    _in_flight: int = 0
    _runner: asyncio.Runner = field(default_factory=asyncio.Runner)

    def answers(self, prompts: Sequence[Sequence[str | Path]], brief: Brief) -> list[Answer]:
        """Raises AiclError at the cap. What was answered by then is kept, so a later run carries on from there."""
        self.cache.mkdir(parents=True, exist_ok=True)
        return self._runner.run(self._all(prompts, brief))

    async def _all(self, prompts: Sequence[Sequence[str | Path]], brief: Brief) -> list[Answer]:
        slots, retrier, faults = asyncio.Semaphore(self.concurrency), Retrier(self.lmm.name), list[AiclError]()

        async def one(prompt: Sequence[str | Path]) -> Answer:
            async with slots:
                try:
                    return Answer() if faults else await self._answer(prompt, brief, retrier)
                except AiclError as fault:
                    faults.append(fault)
                    return Answer()

        answers = await asyncio.gather(*map(one, prompts))
        if faults:
            raise faults[0]
        return answers

    async def _answer(self, prompt: Sequence[str | Path], brief: Brief, retrier: Retrier) -> Answer:
        parts = [part if isinstance(part, str) else _picture(part) for part in prompt]
        kept = self.cache / f"{hashlib.sha256(repr((self.lmm.name, parts)).encode()).hexdigest()}.json"
        if kept.exists():
            return STORED_ANSWER.validate_json(kept.read_bytes())
        booked = self.lmm.name.highest_price(parts)
        await self._book(booked)
        self._in_flight += 1
        try:
            reply = await retrier.run(partial(self.lmm.ask, parts, brief))
        finally:
            self._in_flight -= 1
        if booked and reply.cost:
            self.spend += reply.cost - booked
        if reply.paid:
            (partial_file := kept.with_suffix(".partial")).write_bytes(STORED_ANSWER.dump_json(reply.answer))
            partial_file.replace(kept)
        return reply.answer

    async def _book(self, most: float | None) -> None:
        """Requests in flight are booked at more than they will cost, so the cap is reached only once they are in."""
        while not self.caps.allow(self.spend, self.requests, most):
            if not self._in_flight:
                raise AiclError(
                    f"The cap is reached after {self.requests:,} requests and US${self.spend:.2f}. The answers are "
                    "kept: run the command again to go on, with a higher --spend-cap or --request-cap if you wish."
                )
            await asyncio.sleep(WAIT_SECONDS)
        self.spend, self.requests = self.spend + (most or 0), self.requests + 1


@lru_cache(512)
def _picture(file: Path) -> bytes:
    return anonymous_jpeg(file.read_bytes(), IMAGE_SIDE)
