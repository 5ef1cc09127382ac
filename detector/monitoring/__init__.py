"""What a running worker shows of itself: Prometheus metrics, health probes and logs."""
