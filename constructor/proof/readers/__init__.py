"""ONNX files and torch modules to the models that they compute."""
