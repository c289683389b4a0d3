import asyncio
import inspect
from contextlib import ExitStack

import pytest

from tokend_client import AsyncClient, Client


class Awaited:
    """An `AsyncClient` that waits for each call, so that one test serves both clients."""

    def __init__(self, runner, client):
        self._runner, self._client = runner, client

    def __getattr__(self, name):
        async def call(*args, **options):
            result = getattr(self._client, name)(*args, **options)
            return [item async for item in result] if inspect.isasyncgen(result) else await result

        return lambda *args, **options: self._runner.run(call(*args, **options))


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    """Makes clients of either kind, and closes them."""
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def make(target, **settings):
            settings = {"model": "gpt-4", "timeout": 60} | settings
            if request.param == "blocking":
                client = Client(target, **settings)
            else:
                client = Awaited(runner, AsyncClient(target, **settings))
            stack.callback(client.close)
            return client

        yield make
