"""The operations under way. A stop waits for them, and ends the rest while their entries can still be written."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from glp_schema.errors import GlpError

if TYPE_CHECKING:
    from glp_daemon.operations.dispatcher import Context

LOOK_SECONDS = 0.01


class Running:
    def __init__(self) -> None:
        self._contexts: dict[asyncio.Timeout, Context] = {}

    @asynccontextmanager
    async def holding(self, context: "Context") -> AsyncIterator[None]:
        limit = asyncio.timeout(None)
        try:
            async with limit:
                self._contexts[limit] = context
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            remedy = "Once it runs again, check what was done before you repeat it."
            raise GlpError("The daemon stopped before this had ended.", remedy) from None
        finally:
            del self._contexts[limit]

    async def settled(self) -> None:
        while self._unfinished():  # noqa: ASYNC110
            await asyncio.sleep(LOOK_SECONDS)

    def cut_short(self) -> None:
        for limit in self._unfinished():
            limit.reschedule(0)

    def _unfinished(self) -> list[asyncio.Timeout]:
        """One that follows the trail has its entry already, and no end of its own."""
        return [limit for limit, context in self._contexts.items() if not context.is_following]
