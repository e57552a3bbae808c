"""What rides on deliveries: sagas, schedules, flow control, workflows and tracing."""
