"""Translations of a graph for torch, ONNX and OpenVINO. They know the node types, and no block, head or family."""
