#include "compiler/bundle/BundleWriter.h"

#include "runtime/Bundle.h"
#include "runtime/Safetensors.h"
#include "support/Error.h"
#include "support/MappedPages.h"
#include "support/ScratchFolder.h"
#include "support/Sha256.h"

#include <cassert>
#include <set>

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

/// Where the manifest is damaged or of another version: each cubin that has its PTX beside it.
static std::set<fs::path> guessKernelFiles(const fs::path &folder) {
  std::set<fs::path> files;
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(folder)) {
    fs::path cubin = entry.path().lexically_relative(folder);
    fs::path ptx = fs::path(cubin).replace_extension(".ptx");
    if (cubin.string().starts_with("sm_") && cubin.extension() == ".cubin" &&
        fs::exists(folder / ptx))
      files.insert({cubin.parent_path(), cubin, ptx});
  }
  return files;
}

/// The targets' folders and the code in them, relative to the bundle.
static std::set<fs::path> listKernelFiles(const fs::path &folder) {
  std::set<fs::path> files;
  try {
    for (const Bundle bundle(folder); const TargetPlan &plan : bundle.manifest.targets) {
      files.insert(plan.target);
      for (const Kernel &kernel : plan.kernels)
        for (CodeKind kind : {CodeKind::Cubin, CodeKind::Ptx})
          files.insert(codeFile(plan, kernel, kind));
    }
  } catch (const Error &) {
    return guessKernelFiles(folder);
  }
  return files;
}

void checkDestination(const fs::path &destination) {
  fs::path path = resolve(destination);
  if (!fs::exists(path) || (fs::is_directory(path) && fs::is_empty(path)))
    return;
  if (!fs::is_regular_file(path / manifestFile) ||
      !isManifest(asText(MappedFile(path / manifestFile).bytes())))
    refuse("'{}' exists and is not a bundle, so it will not be replaced", destination.string());
  std::set<fs::path> own = listKernelFiles(path);
  own.insert({fs::path(manifestFile), fs::path(weightsFile)});
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(path))
    if (fs::path name = entry.path().lexically_relative(path); !own.contains(name))
      refuse("'{}' holds '{}', which is no part of a bundle, so it will not be replaced",
             destination.string(), name.string());
}

static void writeKernels(BundleContents &contents, const fs::path &folder) {
  Manifest &manifest = contents.manifest;
  assert(contents.code.size() == manifest.targets.size());
  for (size_t t = 0; t < manifest.targets.size(); ++t) {
    TargetPlan &plan = manifest.targets[t];
    assert(contents.code[t].size() == plan.kernels.size());
    createFolder(folder / plan.target);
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

  fs::path path = resolve(destination);
  try {
    ScratchFolder staged(temporarySibling(path));
    writeKernels(contents, staged.path);
    writeWeights(contents, staged.path);
    writeManifest(contents.manifest, staged.path);
    staged.replace(path);
  } catch (const Error &error) {
    refuse("the bundle '{}' was not written: {}", destination.string(), error.what());
  }
  return std::move(contents.manifest);
}

} // namespace warpsmith::bundle
