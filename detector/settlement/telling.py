"""Telling the output topic and people of findings. The register remembers what each has been told."""

from collections import Counter
from functools import partial
from hashlib import sha256

from detector.archive.register import Register, keep_register, read_register
from detector.archive.statements import Statement
from detector.archive.store import Store
from detector.kafka.writer import Writer
from detector.messages.findings import OPEN
from detector.messages.wire import encode
from detector.notifications import Notifier, finding_notice, is_costly
from detector.report.wording import counted
from detector.settings import Settings

_DIGEST_DIGITS = 16


def tell(
    store: Store, statement: Statement, settings: Settings, notifier: Notifier, *, publishing: bool
) -> list[str]:
    """Gives what was done, in sentences."""
    register, done = read_register(store), []
    _notify(register, statement, settings, notifier)
    try:
        if publishing:
            counts = _publish(register, statement, settings)
            others = "".join(f", {count:,} {status}" for status, count in counts.items() if status != OPEN)
            done.append(f"Published to {settings.kafka.output_topic}: {counts[OPEN]:,} open{others}.")
    finally:
        notifier.close()
        if publishing or notifier.sent:
            keep_register(store, register)
    for each in notifier.receivers:
        if each.asked:
            left = f" {each.asked - each.sent:,} did not get through; the next review tries again."
            done.append(
                f"Sent {counted(each.sent, 'notification')} to {each.name}.{left * (each.sent < each.asked)}"
            )
    return done


def _publish(register: Register, statement: Statement, settings: Settings) -> Counter[str]:
    """Send the statement's findings, and what has become of those sent before. Counts them by status."""
    topic, raised = settings.kafka.output_topic, set(statement.finding_ids)
    due = {}
    # The older come first, so a reader of one partition never has a click in two findings.
    for finding_id, entry in register.findings.items():
        if finding_id in raised or (
            topic in entry.published and entry.overlaps(statement.start_us, statement.end_us)
        ):
            value = encode(entry.standing)
            digest = sha256(value).hexdigest()[:_DIGEST_DIGITS]
            if finding_id in raised or entry.published[topic] != digest:
                due[finding_id] = entry, value, digest
    with Writer(settings.kafka, topic) as writer:
        values = [value for _, value, _ in due.values()]
        writer.write(values, [finding_id.encode() for finding_id in due], headers={"type": "finding"})
    for entry, _, digest in due.values():
        entry.published = entry.published | {topic: digest}
    return Counter(entry.standing.status for entry, _, _ in due.values())


def _notify(register: Register, statement: Statement, settings: Settings, notifier: Notifier) -> None:
    """Start on each costly finding, to the receivers that have not had it under any id. Never blocks."""
    # Another review may have had its turn since this one's.
    told = [(each, set(each.notified)) for each in register.findings.values() if each.notified]
    for entry in filter(None, map(register.findings.get, statement.finding_ids)):
        if not is_costly(entry.raised, settings):
            continue
        entry.notified = sorted({key for each, keys in told if each.is_same_as(entry) for key in keys})
        for receiver in notifier.receivers:
            if receiver.key not in entry.notified:
                receiver.send(
                    finding_notice(entry.raised, settings), partial(entry.notified.append, receiver.key)
                )
