find_program(WARPSMITH_PROTOC protoc REQUIRED)
if(SKBUILD)
  set(WARPSMITH_ONNX_PYTHON ${Python_EXECUTABLE})
endif()
find_program(WARPSMITH_ONNX_PYTHON python HINTS ${PROJECT_SOURCE_DIR}/build/venv/bin REQUIRED
  DOC "A Python that has the onnx package of tools/dev/requirements.txt")
find_library(WARPSMITH_PROTOBUF_LITE libprotobuf-lite.a REQUIRED)

add_custom_command(OUTPUT onnx.pb.cc onnx.pb.h Standard.inc BYPRODUCTS onnx.proto
  COMMAND ${WARPSMITH_ONNX_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/write_standard.py .
  COMMAND ${WARPSMITH_PROTOC} --cpp_out . onnx.proto
  DEPENDS write_standard.py ${PROJECT_SOURCE_DIR}/tools/dev/requirements.txt)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/onnx.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")

add_library(OnnxReader STATIC
  Dataflow.cpp FileKinds.cpp OnnxReader.cpp ProtoFields.cpp Standard.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb.cc)
target_link_libraries(OnnxReader PUBLIC Support PRIVATE ${WARPSMITH_PROTOBUF_LITE})

warpsmith_mlir_library(Import
  Bounds.cpp
  Builder.cpp
  Checks.cpp
  Control.cpp
  DimSetting.cpp
  Expr.cpp
  Import.cpp
  ImportMlir.cpp
  ImportOnnx.cpp
  MaskedUpdates.cpp
  Node.cpp
  Operators.cpp
  Symbols.cpp
  operators/Activations.cpp
  operators/Arithmetic.cpp
  operators/Attention.cpp
  operators/ControlFlow.cpp
  operators/Convolution.cpp
  operators/EarlierForms.cpp
  operators/Experts.cpp
  operators/FusedAttention.cpp
  operators/FusedLayers.cpp
  operators/Indexing.cpp
  operators/Int8.cpp
  operators/Logic.cpp
  operators/Losses.cpp
  operators/Normalization.cpp
  operators/Packing.cpp
  operators/Products.cpp
  operators/Quantization.cpp
  operators/Random.cpp
  operators/Recurrent.cpp
  operators/Reductions.cpp
  operators/Resize.cpp
  operators/Sampling.cpp
  operators/Selection.cpp
  operators/Sequences.cpp
  operators/Signals.cpp
  operators/Sorting.cpp
  operators/Sources.cpp
  operators/Views.cpp
  operators/Windows.cpp
  LINK GraphEvaluate OnnxReader)
