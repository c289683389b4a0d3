"""The connections that calls take in turn.

A server's workers share its port, and the kernel deals whole connections out to them. So we keep
several channels that share nothing, and each balances over every address of the target. Servers
retire old connections, upon which gRPC resolves the name again and finds new replicas.
"""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from tokend_client.errors import Error

SERVICE = "/tokend.v1.TokenizerService/"
MAX_MESSAGE_BYTES = 64 << 20
CHANNEL_OPTIONS: dict[str, int | str] = {
    "grpc.max_send_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.lb_policy_name": "round_robin",
    "grpc.use_local_subchannel_pool": 1,
    "grpc.dns_min_time_between_resolutions_ms": 5_000,
    "grpc.service_config_disable_resolution": 1,  # spares a DNS query that no cluster answers
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 2_000,
    "grpc.keepalive_time_ms": 15_000,  # notices a machine that vanished without closing
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.enable_retries": 0,  # gRPC's own can't tell an overload from a size refusal
}

inside_grpc: list[int] = []
"""A process id for each thread that waits in gRPC: a blocking call, or an AsyncClient's poller.

gRPC skips its fork handlers while there is one, and a child's calls then hang or crash.
"""


@dataclass(frozen=True, kw_only=True)
class TLS:
    """PEM files: whom to trust (by default the usual roots) and, for mutual TLS, who we are."""

    ca: str | Path | None = None
    certificate: str | Path | None = None
    key: str | Path | None = None
    server_name: str | None = None
    """The name to expect in the server's certificate, if it isn't the target's."""

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("mutual TLS needs both a certificate and its key")
        files = self.ca, self.key, self.certificate
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


class Channel:
    def __init__(self, channel: Any) -> None:
        self.grpc = channel
        self._unary: dict[str, Any] = {}

    def unary(self, method: str) -> Any:
        """The method, from bytes to bytes."""
        if method not in self._unary:
            self._unary[method] = self.grpc.unary_unary(SERVICE + method, _registered_method=True)
        return self._unary[method]


class Connections:
    """Channels of `api` (`grpc` or `grpc.aio`), opened on first use in each process."""

    def __init__(
        self,
        api: Any,
        targets: Sequence[str],
        count: int,
        tls: TLS | None,
        options: Mapping[str, int | str],
    ) -> None:
        if not targets or count < 1:
            raise ValueError("a client needs at least one target and one connection")
        self._api = api
        self._targets = list(targets) * count
        self._credentials = tls.credentials() if tls else None
        name = {"grpc.default_authority": tls.server_name} if tls and tls.server_name else {}
        self._options = list({**CHANNEL_OPTIONS, **name, **options}.items())
        self._turns = itertools.count()
        # A child keeps its parent's channels untouched: closing them would cut the parent off.
        self._channels: dict[int, list[Channel]] = {}
        self._closed = False

    def next(self) -> Channel:
        if self._closed:
            raise Error("the client is closed")
        pid = os.getpid()
        channels = self._channels.get(pid) or self._channels.setdefault(pid, self._open())
        return channels[next(self._turns) % len(channels)]

    def release(self) -> list[Any]:
        """Ends the pool, and returns this process's channels for the caller to close."""
        self._closed = True
        return [channel.grpc for channel in self._channels.pop(os.getpid(), [])]

    def _open(self) -> list[Channel]:
        if set(inside_grpc) - {os.getpid()}:
            raise Error(
                "this process was forked during a call or with an AsyncClient open, which gRPC "
                "does not survive: fork earlier, or use multiprocessing's 'spawn' or 'forkserver'"
            )
        return [
            Channel(
                self._api.secure_channel(target, self._credentials, self._options)
                if self._credentials
                else self._api.insecure_channel(target, self._options)
            )
            for target in self._targets
        ]
