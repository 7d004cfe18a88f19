"""The network as a graph, for ONNX Runtime and for OpenVINO."""
