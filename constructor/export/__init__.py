"""Writers: ONNX, torch, VNN-LIB and test vectors."""
