"""OpenTelemetry spans and metrics. Only a host built with `.opentelemetry()` imports this."""
