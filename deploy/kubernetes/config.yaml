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

    [rules]
    lists = "/etc/detector/lists.toml"

    [monitoring]
    log_format = "json"
  # Allow and deny lists. A change takes effect without a restart.
  lists.toml: ""
