#include "runtime/Bundle.h"

#include "runtime/Safetensors.h"
#include "support/Error.h"
#include "support/Sha256.h"

namespace warpsmith::runtime {

namespace fs = std::filesystem;

fs::path codeFile(const TargetPlan &plan, const Kernel &kernel, CodeKind kind) {
  return fs::path(plan.target) / (kernel.name + (kind == CodeKind::Cubin ? ".cubin" : ".ptx"));
}

static Manifest readManifest(const fs::path &folder) {
  std::error_code error;
  fs::file_status status = fs::status(folder, error);
  if (error)
    refuse("cannot read the bundle '{}': {}", folder.string(), error.message());
  if (!fs::is_directory(status))
    refuse("'{}' is a file, not a bundle; `warpsmith compile` makes a bundle from a model",
           folder.string());
  fs::path path = folder / manifestFile;
  if (!fs::exists(path, error) && !error)
    refuse("'{}' is not a bundle: it has no {}", folder.string(), manifestFile);

  MappedFile file(path);
  try {
    return parseManifest(asText(file.bytes()));
  } catch (const Error &cause) {
    refuse("cannot use '{}': {}", path.string(), cause.what());
  }
}

Bundle::Bundle(fs::path path) : folder(std::move(path)), manifest(readManifest(folder)) {}

std::string Bundle::readCode(const TargetPlan &plan, const Kernel &kernel, CodeKind kind) const {
  fs::path path = folder / codeFile(plan, kernel, kind);
  std::string code(asText(MappedFile(path).bytes()));
  // The driver takes no length, so it would read past the end of a truncated image.
  if (sha256(code) != (kind == CodeKind::Cubin ? kernel.cubinSha256 : kernel.ptxSha256))
    refuse("cannot use '{}': its SHA-256 is not the manifest's, so it is damaged or was edited",
           path.string());
  return code;
}

MappedWeights Bundle::mapWeights() const {
  fs::path path = folder / weightsFile;
  MappedWeights weights{MappedFile(path)};
  try {
    weights.data = findWeights(weights.file.bytes(), manifest.weights);
  } catch (const Error &cause) {
    refuse("cannot use '{}': {}", path.string(), cause.what());
  }
  return weights;
}

} // namespace warpsmith::runtime
