lockstep_sources(formats
  convert.cpp formats.cpp gif.cpp input_file.cpp inspect.cpp new_file.cpp npz.cpp onnx_actions.cpp
  onnx_distribution.cpp onnx_graph.cpp onnx_observations.cpp onnx_policy.cpp safetensors.cpp state_dict.cpp
  tensor_file.cpp zip.cpp)
