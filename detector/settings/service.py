"""Settings for the Kafka service."""

from detector.settings.section import Section


class KafkaSettings(Section):
    """Where clicks come from and flags go."""

    bootstrap_servers: str = "localhost:9092"
    """Brokers to connect to, separated by commas."""
    input_topic: str = "clicks"
    """The topic that holds the clicks."""
    output_topic: str = "fraud-flags"
    """The topic for flags, incidents, totals and metrics. Dead letters go to this name plus `.dead`."""


class ServiceSettings(Section):
    """How `detector run` starts, recovers and shares work."""
