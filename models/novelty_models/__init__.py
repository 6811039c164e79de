"""Perception: arrays in, arrays out. No sockets, database or clock."""

import os

# ONNX Runtime's Linux wheels upload telemetry unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
