#include "compiler/import/Import.h"
#include "support/Files.h"
#include "support/ScratchFolder.h"
#include "test/fuzz/Fuzzer.h"

#include "mlir/IR/Diagnostics.h"

using namespace warpsmith;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const ScratchFolder folder;
  std::filesystem::path path = folder.path / "model.onnx";
  FileWriter(path).write({reinterpret_cast<const char *>(data), size}).close();

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  bool explained = false;
  context.getDiagEngine().registerHandler([&](mlir::Diagnostic &) { explained = true; });
  bool imported = bool(importModel(path, {}, context));
  fuzz::expect(imported || explained, "a refusal gives its cause");
  return 0;
}
