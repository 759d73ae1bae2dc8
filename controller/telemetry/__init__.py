"""Sending traces to an OpenTelemetry collector."""
