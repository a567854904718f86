#include "compiler/bundle/BundleWriter.h"

#include "compiler/bundle/SkimManifest.h"
#include "runtime/Bundle.h"
#include "runtime/Safetensors.h"
#include "support/Crc32c.h"
#include "support/Error.h"
#include "support/MappedPages.h"
#include "support/Parallel.h"
#include "support/ScratchFolder.h"
#include "support/Sha256.h"
#include "support/WatchedFiles.h"

#include <cassert>

namespace warpsmith::bundle {

namespace fs = std::filesystem;
using namespace runtime;

/// Follows links and drops a trailing slash, so that the result is the folder to rename over.
static fs::path resolve(const fs::path &destination) {
  std::error_code error;
  fs::path path = fs::absolute(destination, error);
  if (!error)
    path = fs::weakly_canonical(path, error);
  if (error)
    refuse("cannot write '{}': {}", destination.string(), error.message());
  return path.has_filename() ? path : path.parent_path();
}

/// Refuses a target's folder that holds anything but the code of `kernels`. If that is null, any
/// cubin and PTX file with the same name count as a kernel's.
static void checkTargetFolder(const fs::path &folder, const std::set<std::string> *kernels,
                              const std::function<void(const fs::path &)> &refuseEntry) {
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
    const fs::path &file = entry.path();
    auto hasForm = [&](const char *extension) {
      return fs::exists(fs::path(file).replace_extension(extension));
    };
    bool isCode = file.extension() == ".cubin" || file.extension() == ".ptx";
    bool isKernel = kernels ? kernels->contains(file.stem()) : hasForm(".cubin") && hasForm(".ptx");
    if (entry.is_directory() || !isCode || !isKernel)
      refuseEntry(file);
  }
}

void checkDestination(const fs::path &destination, std::span<const fs::path> inputs) {
  checkSparesInputs(destination, inputs);
  fs::path path = resolve(destination);
  if (!fs::exists(path) || (fs::is_directory(path) && fs::is_empty(path)))
    return;
  std::optional<MappedFile> file;
  if (fs::is_regular_file(path / manifestFile))
    file.emplace(path / manifestFile);
  std::string_view manifest = file ? asText(file->bytes()) : "";
  if (!isManifest(manifest))
    refuse("'{}' exists and is not a bundle, so it will not be replaced", destination.string());

  auto refuseEntry = [&](const fs::path &entry) {
    refuse("'{}' holds '{}', which is no part of a bundle, so it will not be replaced",
           destination.string(), entry.lexically_relative(path).string());
  };
  std::set<std::string> folders;
  for (const fs::directory_entry &entry : fs::directory_iterator(path)) {
    fs::path name = entry.path().filename();
    if (entry.is_directory())
      folders.insert(name);
    else if (name != manifestFile && name != weightsFile)
      refuseEntry(entry);
  }
  std::optional<KernelsByTarget> kernels = skimKernelNames(manifest, folders);
  for (const std::string &name : folders) {
    if (kernels ? !kernels->contains(name) : !name.starts_with("sm_"))
      refuseEntry(path / name);
    checkTargetFolder(path / name, kernels ? &kernels->at(name) : nullptr, refuseEntry);
  }
}

static void writeKernels(BundleContents &contents, const fs::path &folder) {
  Manifest &manifest = contents.manifest;
  assert(contents.code.size() == manifest.targets.size());
  for (size_t t = 0; t < manifest.targets.size(); ++t) {
    TargetPlan &plan = manifest.targets[t];
    assert(contents.code[t].size() == plan.kernels.size());
    for (size_t k = 0; k < plan.kernels.size(); ++k) {
      Kernel &kernel = plan.kernels[k];
      const KernelCode &code = contents.code[t][k];
      FileWriter(folder / codeFile(plan, kernel, CodeKind::Cubin)).write(code.cubin).close();
      FileWriter(folder / codeFile(plan, kernel, CodeKind::Ptx)).write(code.ptx).close();
      kernel.cubinSha256 = sha256(code.cubin);
      kernel.ptxSha256 = sha256(code.ptx);
    }
  }
}

static void writeWeights(const BundleContents &contents, const fs::path &folder) {
  const std::vector<Weight> &weights = contents.manifest.weights;
  assert(contents.weights.size() == weights.size());
  FileWriter file(folder / weightsFile);
  file.write(safetensorsHeader(weights));
  for (size_t w = 0; w < weights.size(); ++w) {
    if (std::ssize(contents.weights[w]) != byteSize(weights[w]))
      refuse("weight '{}' has {} bytes, but its type and shape take {}", weights[w].name,
             contents.weights[w].size(), byteSize(weights[w]));
    file.write(asText(contents.weights[w]));
    releasePages(contents.weights[w].data(), contents.weights[w].size());
  }
  file.close();
}

static void writeManifest(const Manifest &manifest, const fs::path &folder) {
  FileWriter file(folder / manifestFile);
  printManifest(manifest, [&](std::string_view piece) { file.write(piece); });
  file.close();
}

Manifest writeBundle(BundleContents contents, const fs::path &destination) {
  validateManifest(contents.manifest);
  checkDestination(destination);

  std::vector<uint32_t> checksums = crc32c(contents.weights, /*releasesPages=*/true);
  for (size_t w = 0; w < checksums.size(); ++w)
    contents.manifest.weights[w].crc32c = checksums[w];

  fs::path path = resolve(destination);
  try {
    ScratchFolder staged(temporarySibling(path));
    for (const TargetPlan &plan : contents.manifest.targets)
      staged.addFolder(plan.target);
    // Write both halves in parallel, since each takes a tenth of a warm compile.
    parallelFor(2, [&](size_t half) {
      if (half == 1)
        return writeWeights(contents, staged.path);
      writeKernels(contents, staged.path);
      writeManifest(contents.manifest, staged.path);
    });
    // Check again, since someone may have put a file there during the writing.
    checkDestination(destination);
    refuseChangedFiles();
    staged.replace(path);
  } catch (const Error &error) {
    refuse("the bundle '{}' was not written: {}", destination.string(), error.what());
  }
  return std::move(contents.manifest);
}

} // namespace warpsmith::bundle
