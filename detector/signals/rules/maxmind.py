"""What a MaxMind database says about addresses."""

from bisect import bisect_left
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import Any

import maxminddb
import numpy as np
import polars as pl

from detector.errors import UsageError
from detector.signals.rules.ranges import IPV4_MAPPED, halves_of
from detector.state.ip import Groups

# The most telling first.
_FLAGS = (
    "tor_exit_node",
    "public_proxy",
    "residential_proxy",
    "anonymous_vpn",
    "hosting_provider",
    "anonymous",
)
_ONLY_PLACES = ("City", "Country")

Description = tuple[str | None, str | None]


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._reader = maxminddb.open_database(path)
        except OSError as error:
            raise UsageError(f"{path}: cannot read this database ({error.strerror})") from None
        except (maxminddb.InvalidDatabaseError, ValueError):
            raise UsageError(
                f"{path}: not a MaxMind database. Unpack the download, and name the .mmdb file"
            ) from None
        metadata = self._reader.metadata()
        self._has_ipv6 = metadata.ip_version == 6
        if metadata.database_type.endswith(_ONLY_PLACES):
            raise UsageError(
                f"{path}: {metadata.database_type} only places addresses. Use an ASN or Anonymous IP one"
            )

    def describe(self, groups: Groups) -> pl.DataFrame:
        """`asn` and `network_list` for each address. The database is asked once for each of its blocks."""
        halves = pl.DataFrame(halves_of(groups), {"high": pl.UInt64, "low": pl.UInt64}, orient="row")
        distinct = halves.unique().sort("high", "low")
        addresses = [high << 64 | low for high, low in distinct.iter_rows()]
        descriptions, firsts = [], [0]
        while (at := firsts[-1]) < len(addresses):
            description, stop = self._block_of(addresses[at])
            descriptions.append(description)
            firsts.append(bisect_left(addresses, stop, at + 1))
        blocks = distinct.with_columns(block=np.repeat(np.arange(len(descriptions)), np.diff(firsts)))
        which = halves.join(blocks, on=["high", "low"], how="left", maintain_order="left")["block"]
        return pl.DataFrame(descriptions, {"asn": pl.String, "network_list": pl.String}, orient="row")[which]

    def _block_of(self, address: int) -> tuple[Description, int]:
        """Also gives the first address past the block."""
        is_ipv4 = address >> 32 == IPV4_MAPPED >> 32
        if address < IPV4_MAPPED:  # no IP address, or a reserved one
            return (None, None), IPV4_MAPPED
        if not (is_ipv4 or self._has_ipv6):
            return (None, None), 1 << 128
        asked = IPv4Address(address - IPV4_MAPPED) if is_ipv4 else IPv6Address(address)
        try:
            record, prefix = self._reader.get_with_prefix_len(asked)
        except maxminddb.InvalidDatabaseError:
            raise UsageError(f"{self._path}: the database is damaged. Fetch it again") from None
        host_bits = asked.max_prefixlen - prefix
        return _described(record if isinstance(record, dict) else {}), (address >> host_bits) + 1 << host_bits


def _described(record: dict[str, Any]) -> Description:
    traits = record.get("traits", record)  # Enterprise nests them
    number, owner = traits.get("autonomous_system_number"), traits.get("autonomous_system_organization")
    asn = f"AS{number} {owner or ''}".rstrip() if number else None
    return asn, next((flag for flag in _FLAGS if traits.get(f"is_{flag}")), None)
