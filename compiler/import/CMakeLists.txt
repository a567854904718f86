find_program(WARPSMITH_PROTOC protoc REQUIRED)
find_file(WARPSMITH_ONNX_PROTO onnx.proto PATH_SUFFIXES onnx REQUIRED)
find_library(WARPSMITH_PROTOBUF_LITE libprotobuf-lite.a REQUIRED)

cmake_path(GET WARPSMITH_ONNX_PROTO PARENT_PATH onnx_include)
add_custom_command(OUTPUT onnx.pb.cc onnx.pb.h
  COMMAND ${WARPSMITH_PROTOC} -I ${onnx_include} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
          ${WARPSMITH_ONNX_PROTO}
  DEPENDS ${WARPSMITH_ONNX_PROTO})
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/onnx.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")

add_library(OnnxReader STATIC
  FileKinds.cpp OnnxReader.cpp ProtoFields.cpp ${CMAKE_CURRENT_BINARY_DIR}/onnx.pb.cc)
target_link_libraries(OnnxReader PUBLIC Support PRIVATE ${WARPSMITH_PROTOBUF_LITE})

warpsmith_mlir_library(Import
  Bounds.cpp
  Builder.cpp
  Checks.cpp
  DimSetting.cpp
  Expr.cpp
  Import.cpp
  ImportMlir.cpp
  ImportOnnx.cpp
  Node.cpp
  Operators.cpp
  Symbols.cpp
  operators/Activations.cpp
  operators/Arithmetic.cpp
  operators/Attention.cpp
  operators/Indexing.cpp
  operators/Logic.cpp
  operators/Normalization.cpp
  operators/Products.cpp
  operators/Quantization.cpp
  operators/Reductions.cpp
  operators/Resize.cpp
  operators/Sequences.cpp
  operators/Sources.cpp
  operators/Views.cpp
  operators/Windows.cpp
  LINK GraphEvaluate OnnxReader)
