apiVersion: v1
kind: ConfigMap
metadata:
  name: click-fraud-detector
data:
  # config/detector.toml shows every setting. A change takes a `kubectl rollout restart`.
  detector.toml: |
    [kafka]
    bootstrap_servers = "kafka:9092"
    input_topic = "clicks"
    output_topic = "fraud-flags"
    # conversions_topic = "conversions"

    [archive]
    path = "/srv/detector/archive"
    # Without this, nothing is ever deleted. Keep clicks for as long as a payment may be disputed.
    # retention_days = 90

    [rules]
    lists = "/etc/detector/lists.toml"

    [monitoring]
    log_format = "json"
  # Allow and deny lists. A change takes effect without a restart.
  lists.toml: ""
