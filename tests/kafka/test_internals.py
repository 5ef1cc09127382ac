"""kafka-python's private names stay in one module, whose list of them is checked before connecting."""

import ast
import importlib
from pathlib import Path

import pytest
from kafka import KafkaAdminClient

from detector.errors import DetectorError
from detector.kafka import internals
from detector.kafka.clients import connect
from detector.settings.service import KafkaSettings
from tests.broker import free_port

MODULE = Path(internals.__file__)


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def foreign_private_names(path):
    """Those taken from another object, imported from the library, or shared with a base class."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            names.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("kafka"):
            names |= {*node.module.split("."), *(alias.name for alias in node.names)}
        elif isinstance(node, ast.ClassDef):
            own = getattr(importlib.import_module(f"detector.kafka.{path.stem}"), node.name)
            used = {getattr(each, "attr", getattr(each, "name", "")) for each in ast.walk(node)}
            for base in (base for base in own.__mro__ if base.__module__.startswith("kafka.")):
                made = getattr(base.__init__, "__code__", None)
                names |= used & {*vars(base), *(made.co_names if made else ())}
    return set(filter(is_private, names))


def test_only_one_module_uses_private_names_and_it_lists_them_all():
    used = {path: names for path in MODULE.parent.glob("*.py") if (names := foreign_private_names(path))}
    assert used == {MODULE: {name for names in internals.PRIVATE_NAMES.values() for name in names}}


def test_a_library_that_lacks_one_is_refused_before_connecting(monkeypatch):
    monkeypatch.delattr("kafka.producer.sender.Sender._can_split")
    internals.check_library.cache_clear()
    with pytest.raises(DetectorError, match=r"kafka-python \S+ lacks Sender._can_split"):
        connect(KafkaAdminClient, KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}"))
