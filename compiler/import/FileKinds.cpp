#include "compiler/import/FileKinds.h"

#include "support/Error.h"

namespace warpsmith {
namespace {

const char *findCheckpointKind(std::string_view contents) {
  if (contents.starts_with("PK\x03\x04"))
    return "a zip archive, such as a PyTorch checkpoint";
  if (contents.size() > 1 && contents[0] == '\x80' && contents[1] >= 2 && contents[1] <= 5)
    return "a pickled PyTorch checkpoint";
  if (contents.starts_with("GGUF"))
    return "a GGUF checkpoint";
  if (contents.starts_with("\x89HDF"))
    return "an HDF5 checkpoint";
  if (contents.size() > 8 && contents.substr(8).starts_with("{\"") && contents[7] == 0)
    return "a safetensors checkpoint";
  return nullptr;
}

} // namespace

void refuseNonModel(const std::filesystem::path &path, std::string_view contents) {
  if (const char *kind = findCheckpointKind(contents))
    refuse("{} is {}, not a model graph; export the model to ONNX first", path.string(), kind);
  if (contents.starts_with("\x1f\x8b"))
    refuse("{} is compressed with gzip; unpack it first", path.string());
  if (contents.empty())
    refuse("{} is empty", path.string());
  // Text may start with a byte order mark and blank lines.
  std::string_view text =
      contents.substr(std::min(contents.find_first_not_of("\xef\xbb\xbf \t\r\n"), contents.size()));
  if (text.starts_with("<") || text.starts_with("{"))
    refuse("{} is {} text, not an ONNX model", path.string(),
           text.starts_with("<") ? "HTML or XML" : "JSON");
  refuse("{} is not an ONNX model, or is truncated or corrupt", path.string());
}

} // namespace warpsmith
