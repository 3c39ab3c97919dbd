"""--precision int8: a float ONNX graph, quantised by ONNX Runtime and held to the float one's answers."""
