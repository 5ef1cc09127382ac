"""Receiving each response straight into its buffer.

The library reads 4 KB at a time, giving up the GIL at every call, and then copies a response five times.
"""

import ssl
import struct
from typing import Any

from kafka import errors

from detector.kafka import internals

_SIZE = struct.Struct(">i")


def keep_last_words(connection: Any) -> None:
    """A broker says why it refuses a login and hangs up. The library would drop what it said."""
    attach = connection.connection_made

    def data_before_error(receive: internals.Receive) -> internals.Receive:
        def read() -> tuple[bytes, Exception | None]:
            data, error = receive()
            return data, None if data else error

        return read

    def attach_with_care(transport: Any) -> None:
        internals.replace_reads(transport, data_before_error)
        attach(transport)

    connection.connection_made = attach_with_care


def receive_in_place(connection: Any) -> None:
    """For a connection that has just logged in."""
    socket, max_bytes = (
        internals.socket_of(connection.transport),
        connection.config["receive_message_max_bytes"],
    )
    receiver = _Receiver(socket, max_bytes, connection.parser)
    internals.replace_reads(connection.transport, lambda _: receiver.receive)
    connection.parser.receive_bytes = receiver.parse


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
        return [internals.parse_response(self._parser, _Response(response)) for response in responses]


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
