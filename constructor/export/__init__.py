"""torch, ONNX in and out, VNN-LIB."""
