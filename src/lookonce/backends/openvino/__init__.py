"""The graph as an OpenVINO model."""
