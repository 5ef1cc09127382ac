"""One group owns an output topic, since a second would overwrite its totals.

A worker checks the owner before it starts, and opens its first transaction with a claim. It commits that
only if no other group has committed a claim in between, so of two groups that start at once, one goes on:

    partition 0:  … checked up to here │ claim of A, committed │ claim of B, which sees A's and is aborted
"""

import contextlib
import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import closing

from kafka import errors

from detector.errors import UsageError
from detector.kafka.reader import Reader
from detector.kafka.topics import Commit, Topic, Topics
from detector.service.claims import Owner, claims_in, find_owner
from detector.service.commit_metadata import read_metadata
from detector.settings import Settings

log = logging.getLogger(__name__)


class Ownership:
    """Methods raise `UsageError` where the topic is another's. One thread at a time."""

    def __init__(self, settings: Settings, topics: Topics, input_topic: Topic) -> None:
        self._kafka, self._predecessor = settings.kafka, settings.service.take_over_from
        self._topics, self._input = topics, input_topic
        self._me = Owner(self._kafka.group_id, input_topic.name)
        self._checked_to = 0

    def admit(self) -> None:
        """Before joining the group. For a hand-over, this gives it the last owner's offsets and metadata."""
        if commits := self._inheritance():
            # The group's members, if it has any yet, have done this already. `check` makes sure of that.
            self._topics.set_committed(self._input, commits)
            log.info("Taking `%s` over from the group `%s`", self._kafka.output_topic, self._predecessor)

    def check(self, partitions: Collection[int], committed: Mapping[int, Commit]) -> None:
        """Before an assignment that resumes from `committed`."""
        commits = self._inheritance()
        if commits and any(commits.get(partition) != committed.get(partition) for partition in partitions):
            raise UsageError(
                f"{self._kafka.output_topic}: `{self._me.group}` could not be given the offsets of "
                f"`{self._predecessor}`. Stop every worker of both groups, and run this again"
            )

    def confirm(self, claim_offset: int, on_wait: Callable[[], None]) -> None:
        """Call before committing an assignment's first claim. It waits for earlier transactions to end."""
        if claim_offset <= self._checked_to:
            return
        with closing(Reader(self._kafka, self._kafka.output_topic, [0])) as reader:
            for records in reader.read({0: self._checked_to}, {0: claim_offset}):
                on_wait()
                if rivals := [claim for claim in claims_in(records) if claim != self._me]:
                    raise self._refusal(rivals[0])

    def _inheritance(self) -> dict[int, Commit]:
        """The commits to go on from, where the topic is being handed over; none where it is ours or free."""
        owner = self._find_owner()
        if owner in (None, self._me):
            return {}
        assert owner
        if owner != Owner(self._predecessor or "", self._input.name):
            raise self._refusal(owner)
        topic = self._kafka.output_topic
        if members := self._topics.members(owner.group):
            raise UsageError(
                f"{topic}: the group `{owner.group}` still has workers ({members}). Stop them before taking "
                "it over. One that was killed counts until its session ends"
            )
        if not (commits := self._topics.committed(self._input, owner.group)):
            raise UsageError(
                f"{topic}: the offsets of `{owner.group}` were deleted or have expired, so nothing says "
                "which clicks its totals include. Name another --output-topic"
            )
        return commits

    def _find_owner(self) -> Owner | None:
        # A running worker may begin a new checkpoint at any moment, so ours are read before and after.
        ours = _checkpoints(self._topics.committed(self._input).values())
        found = find_owner(self._kafka, self._topics)
        self._checked_to = found.end
        if found.checkpoint is None:
            return found.owner
        ours |= _checkpoints(self._topics.committed(self._input).values())
        if found.checkpoint in ours or self._predecessor == self._me.group:
            return self._me
        if owner := self._holder_of(found.checkpoint):
            return owner
        raise UsageError(
            f"{self._kafka.output_topic}: it holds totals that the group `{self._me.group}` has no record of "
            "writing, and would overwrite. Name another --output-topic, or if they are this group's own, "
            f"add --take-over-from {self._me.group}"
        )

    def _holder_of(self, checkpoint: str) -> Owner | None:
        groups = [self._predecessor] if self._predecessor else []
        with contextlib.suppress(errors.AuthorizationError):
            groups += self._topics.groups()
        for group in groups:
            with contextlib.suppress(errors.AuthorizationError):
                for (topic, _), commit in self._topics.all_committed(group).items():
                    if checkpoint in commit.note:
                        return Owner(group, topic)
        return None

    def _refusal(self, owner: Owner) -> UsageError:
        topic = self._kafka.output_topic
        if owner.input_topic != self._input.name:
            return UsageError(
                f"{topic}: it belongs to the group `{owner.group}` reading `{owner.input_topic}`, whose "
                f"totals those of `{self._input.name}` would overwrite. Name another --output-topic"
            )
        return UsageError(
            f"{topic}: it belongs to the group `{owner.group}`, whose totals `{self._me.group}` would "
            "overwrite. Name another --output-topic, or to go on where that group stopped, stop its workers "
            f"and add --take-over-from {owner.group}"
        )


def _checkpoints(commits: Collection[Commit]) -> set[str]:
    return {metadata.totals.checkpoint for metadata in map(read_metadata, commits) if metadata}
