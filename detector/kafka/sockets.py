"""kafka-python's network layer, receiving each response straight into its buffer.

The library reads 4 KB at a time, giving up the GIL at every call, and then copies a response five times.
This module leans on its private names.
"""

import ssl
import struct
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

_SIZE = struct.Struct(">i")
_TIMEOUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
_BAD_LOGINS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


class Network(KafkaNetClient):  # type: ignore[misc]
    """For a client's `kafka_client` option."""

    def __init__(self, **config: Any) -> None:
        net = NetworkSelector(**config)
        super().__init__(net=net, manager=_Connections(net, **config))

    @property
    def last_failure(self) -> BaseException | None:
        """Why the latest connection failed. The library reports only that time ran out."""
        failure: BaseException | None = self._manager.last_failure
        return failure


class _Connections(KafkaConnectionManager):  # type: ignore[misc]
    last_failure: BaseException | None = None

    async def _build_transport(self, node: Any, **options: Any) -> Any:
        transport = await super()._build_transport(node, **options)
        receive = transport._sock_recv

        def receive_last_words() -> tuple[bytes, Exception | None]:
            # A broker says why it refuses a login and hangs up. The library would drop what it said.
            data, error = receive()
            return data, None if data else error

        transport._sock_recv = receive_last_words
        return transport

    async def _connect(self, node: Any, conn: Any, **options: Any) -> None:
        await super()._connect(node, conn, **options)
        if conn.init_future.failed():
            # The last attempt is cut short by the deadline, and says less than those before it.
            error = conn.init_future.exception
            if self.last_failure is None or not isinstance(error, _TIMEOUTS):
                self.last_failure = error
            if isinstance(error, _BAD_LOGINS):
                self._auth_failures[node.node_id] = error  # which the next attempt raises
        elif conn.connected:
            receiver = _Receiver(conn.transport._sock, self.config["receive_message_max_bytes"], conn.parser)
            conn.transport._sock_recv = receiver.receive
            conn.parser.receive_bytes = receiver.parse


class _Receiver:
    """Takes over a connection's reads, at a moment when no response is half read."""

    def __init__(self, socket: Any, max_bytes: int, parser: Any) -> None:
        self._socket, self._max_bytes, self._parser = socket, max_bytes, parser
        self._size = memoryview(bytearray(_SIZE.size))
        self._buffer = memoryview(bytearray())
        self._target, self._filled = self._size, 0

    def receive(self) -> tuple[list[memoryview], Exception | None]:
        """The responses that are now whole, and the error that ended the connection, if any."""
        whole: list[memoryview] = []
        try:
            while count := self._socket.recv_into(self._target[self._filled :]):
                self._filled += count
                if self._filled < len(self._target):
                    continue
                self._filled = 0
                if self._target is self._size:
                    (size,) = _SIZE.unpack(self._size)
                    if not 0 < size <= self._max_bytes:
                        return whole, errors.KafkaConnectionError(f"a response of {size} bytes")
                    # Parsing copies what it keeps, so the buffer is free again unless a response waits in it.
                    if whole or size > len(self._buffer):
                        self._buffer = memoryview(bytearray(size))
                    self._target = self._buffer[:size]
                else:
                    whole.append(self._target)
                    self._target = self._size
        except (BlockingIOError, InterruptedError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return whole, None
        except OSError as error:
            return whole, errors.KafkaConnectionError(error)
        return whole, errors.KafkaConnectionError("socket disconnected")

    def parse(self, responses: list[memoryview]) -> list[Any]:
        return [self._parser._process_response(_Response(response)) for response in responses]


class _Response:
    """What the parser reads from: the header in small copies, then the body in place."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def read(self, count: int | None = None) -> bytes | memoryview:
        start = self._position
        if count is None:
            return self._data[start:]
        self._position += count
        return bytes(self._data[start : self._position])

    def seek(self, position: int) -> None:
        self._position = position
