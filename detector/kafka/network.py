"""kafka-python's connections, made to get past a broker that hangs.

A hung broker accepts connections and answers nothing, so on its own the library finds out only by timeouts.
Here the bootstrap servers are raced, requests that any broker can serve go to one that has been answering,
and a connection that falls silent is closed as soon as another broker says that its broker is gone.
"""

import logging
import random
import time
from collections.abc import Callable
from typing import Any

from kafka import errors
from kafka.future import Future
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.protocol.metadata import MetadataRequest

from detector.kafka.failures import describe
from detector.kafka.sockets import keep_last_words, receive_in_place

log = logging.getLogger(__name__)

_HEAD_START_SECONDS = 0.25  # of each bootstrap server over the next, as in Happy Eyeballs (RFC 8305)
_SILENT_SECONDS = 1.0  # twice the longest that a broker holds our fetches
_WATCH_SECONDS = 0.25
_RETRY_MS = 100
_TIMEOUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
_BAD_LOGINS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)
_FINAL = (*_BAD_LOGINS, errors.AuthorizationError, errors.IncompatibleBrokerVersion)

Address = tuple[str, int]


class LoginError(errors.KafkaConnectionError):  # type: ignore[misc]
    """Holds a SASL mechanism's own error, which would end the library's heartbeats and refreshes for good."""


class Network(KafkaNetClient):  # type: ignore[misc]
    """For a client's `kafka_client` option."""

    def __init__(self, **config: Any) -> None:
        loop = NetworkSelector(**config)
        self.connections = Connections(loop, **config)
        super().__init__(net=loop, manager=self.connections)


class ProducerNetwork(Network):
    def await_ready(self, node_id: Any, timeout_ms: int = 30_000) -> bool:
        """The library's raises where this returns False, and its sender then loses the request in hand."""
        if self.is_ready(node_id):
            return True
        deadline = time.monotonic() + timeout_ms / 1000
        try:
            connection = self.connections.get_connection(node_id)
            while not (self.is_ready(node_id) or connection.closed) and time.monotonic() < deadline:
                self.poll(timeout_ms=_RETRY_MS)
        except errors.NodeNotReadyError:
            self.poll(timeout_ms=_RETRY_MS, future=Future())
        return bool(self.is_ready(node_id))

    def connection_delay(self, node_id: Any) -> int:
        """How long the sender may sleep while a broker is not ready. With the library's 0 it would spin."""
        return _RETRY_MS


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    """Methods run on the client's event loop."""

    def __init__(self, loop: Any, **config: Any) -> None:
        super().__init__(loop, **config)
        self.last_failure: BaseException | None = None
        """Why the latest connection failed. The library reports only that time ran out."""
        self.before_send: Callable[[Any], None] = lambda request: None
        self.throttled_until = 0.0
        self.throttled_seconds = 0.0
        """How long quotas have held, or will hold, this client back."""
        self._loop = loop
        self._asked_about: set[Any] = set()
        self._race: Any = None
        self._open: dict[Any, Address] = {}
        self._awaited: dict[Any, tuple[Any, float]] = {}
        """For each answer not yet given, its connection and when it was asked for."""
        self._answering: dict[Address, bool] = {}
        self._bad_logins: dict[Any, BaseException] = {}
        loop.call_later(_WATCH_SECONDS, self._watch)

    def bootstrap_async(self, timeout_ms: float | None = None, refresh: bool = True) -> Any:
        if self._race is None:
            self._race = self.call_soon(self._bootstrap_from_quickest, timeout_ms)
        return self._race

    def get_connection(self, node_id: Any, *arguments: Any, **options: Any) -> Any:
        if node_id in self._bad_logins:
            raise self._bad_logins[node_id]
        try:
            connection = super().get_connection(node_id, *arguments, **options)
        except errors.UnknownBrokerIdError:
            self.cluster.request_update()
            raise errors.NodeNotReadyError(node_id) from None
        if connection not in self._open and not connection.closed:
            self._adopt(connection)
        return connection

    def send(self, request: Any, node_id: Any = None, request_timeout_ms: float | None = None) -> Any:
        self.before_send(request)
        try:
            connection = self.get_connection(self.least_loaded_node() if node_id is None else node_id)
        except errors.NodeNotReadyError as error:
            return Future().failure(error)
        answer = connection.send_request(request, request_timeout_ms=request_timeout_ms)
        self._expect(answer, connection)
        return answer.add_callback(self._note_throttle)

    def least_loaded_node(self, besides: Address | None = None) -> Any:
        """A broker that has been answering, or else an untried one, or else one that has gone silent."""
        by_node = {connection.node_id: connection for connection in list(self._open)}
        choices = []
        for broker in self.cluster.brokers():
            connection = by_node.get(broker.node_id)
            unready = self.connection_delay(broker.node_id) > 0 or (connection and connection.paused)
            if not unready and _address(broker) != besides:
                doubt = {True: 0, None: 1, False: 2}[self._answering.get(_address(broker))]
                load = len(connection.in_flight_requests) if connection else 0
                choices.append((doubt, load, connection is None, random.random(), broker.node_id))
        return min(choices)[-1] if choices else None

    async def _bootstrap_from_quickest(self, timeout_ms: float | None) -> None:
        servers = self.cluster.bootstrap_brokers()
        if len(servers) > 1:
            winner = Future()
            for rank, server in enumerate(random.sample(servers, len(servers))):
                self.call_soon(self._compete, server, rank * _HEAD_START_SECONDS, winner)
            try:
                quickest = await self.wait_for(winner, timeout_ms)
            finally:
                for server in servers:
                    if server is not winner.value:
                        self.close(server.node_id)
            self.cluster.bootstrap_brokers = lambda: [quickest]
        await super().bootstrap_async(timeout_ms)

    async def _compete(self, server: Any, delay: float, winner: Any) -> None:
        await self._loop.sleep(delay)
        while not (winner.is_done or self.closed):
            try:
                await self.get_connection(server.node_id, refresh_metadata_on_err=False)
                known = await self.send(MetadataRequest(topics=[]), server.node_id)
                if known.brokers and not winner.is_done:
                    winner.success(server)
            except _FINAL as error:
                if not winner.is_done:
                    winner.failure(error)
            except Exception:  # kept in `last_failure`
                pass
            await self._loop.sleep(_RETRY_MS / 1000)

    def _adopt(self, connection: Any) -> None:
        address = self._open[connection] = _address(self.cluster.broker_metadata(connection.node_id))
        close = connection.close
        connection.close = lambda error=None: close(_survivable(error))
        keep_last_words(connection)
        self._expect(connection.init_future, connection)
        connection.init_future.add_callback(lambda _: receive_in_place(connection))
        connection.init_future.add_errback(self._note_failure, connection.node_id, address)
        connection.close_future.add_both(lambda _: self._open.pop(connection))

    def _expect(self, answer: Any, connection: Any) -> None:
        if not answer.is_done:
            self._awaited[answer] = connection, time.monotonic()
            answer.add_both(lambda _: self._awaited.pop(answer))
            answer.add_callback(lambda _: self._answering.update({self._open[connection]: True}))

    def _note_failure(self, node_id: Any, address: Address, error: BaseException) -> None:
        self._answering[address] = False
        if isinstance(error, LoginError):
            error = error.args[0]
            if self.bootstrapped and type(error) is not type(self.last_failure):
                log.error("Cannot log in again: %s", describe(error))
        # The last attempt is cut short by the deadline, and says less than those before it.
        cut_short = self.last_failure is not None and isinstance(error, _TIMEOUTS)
        if error.args and not cut_short:  # without any, it was closed from this side
            self.last_failure = error
        if isinstance(error, _BAD_LOGINS):
            self._bad_logins[node_id] = error

    def _note_throttle(self, response: Any) -> None:
        if milliseconds := getattr(response, "throttle_time_ms", 0):
            now = time.monotonic()
            until = max(self.throttled_until, now + milliseconds / 1000)
            self.throttled_seconds += until - max(self.throttled_until, now)
            self.throttled_until = until

    def _watch(self) -> None:
        if self.closed:
            return
        self._loop.call_later(_WATCH_SECONDS, self._watch)
        since = time.monotonic() - _SILENT_SECONDS
        silent = {connection for connection, asked in self._awaited.values() if asked < since}
        for connection in (silent & self._open.keys()) - self._asked_about:
            # A bootstrap address need not be one that any broker advertises.
            if not self.cluster.is_bootstrap(connection.node_id):
                self._answering[self._open[connection]] = False
                self._asked_about.add(connection)
                self.call_soon(self._close_if_gone, connection, self._open[connection])

    async def _close_if_gone(self, connection: Any, address: Address) -> None:
        """The cluster stops listing a broker once it has moved that broker's roles to others."""
        try:
            if (witness := self.least_loaded_node(besides=address)) is not None:
                answer = self.send(MetadataRequest(topics=[]), witness)
                known = (await self.wait_for(answer, _SILENT_SECONDS * 1000)).brokers
                if known and address not in map(_address, known) and not connection.closed:
                    connection.close(errors.KafkaConnectionError("the cluster has given up on this broker"))
        except errors.KafkaError:
            pass  # asked again at the next watch
        finally:
            self._asked_about.discard(connection)


def _survivable(error: BaseException | None) -> BaseException | None:
    return error if error is None or isinstance(error, errors.KafkaError) else LoginError(error)


def _address(broker: Any) -> Address:
    return broker.host, broker.port
