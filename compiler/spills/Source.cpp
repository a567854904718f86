#include "compiler/spills/Source.h"

#include "compiler/spills/EntryNames.h"
#include "runtime/Bundle.h"
#include "runtime/Json.h"
#include "support/Error.h"
#include "support/Text.h"

#include <set>

namespace warpsmith::spills {

namespace fs = std::filesystem;

/// nvcc still writes PTX for cards older than any in the table, and it assembles for later ones.
static Target writtenTarget(std::string_view name, std::string_view label) {
  if (const Target *known = findTarget(name))
    return *known;
  std::optional<int64_t> number = parseCount(trim(after(name, "_"), "af"));
  if (!number || *number > 9999)
    refuse("'{}' has a malformed .target '{}'", label, name);
  return {.name = std::string(name),
          .capability = Capability::fromNumber(static_cast<int>(*number)),
          .suffix = name.ends_with('a')   ? Target::Suffix::Arch
                    : name.ends_with('f') ? Target::Suffix::Family
                                          : Target::Suffix::None};
}

/// gemm.sm_80.ptx, gemm_sm80.ptx and sm_80/gemm.ptx all give `gemm`.
static fs::path originOf(const fs::path &path, const Target &target) {
  fs::path whole = fs::absolute(path).lexically_normal();
  std::string text = (whole.has_filename() ? whole : whole.parent_path()).replace_extension();
  std::string number(after(target.name, "_"));
  for (const char *separator : {".", "_", "-", "/"})
    for (const char *prefix : {"sm_", "sm", "compute_"})
      text = replaceAll(std::move(text), std::string(separator) + prefix + number, "");
  return text;
}

static Source makeSource(const fs::path &path, std::string label, std::string text) {
  if (text.starts_with("\177ELF"))
    refuse("'{}' is machine code, not PTX; make PTX with `nvcc -ptx`, or extract it with "
           "`cuobjdump -xptx all`",
           label);
  if (text.starts_with(byteOrderMark))
    text.erase(0, byteOrderMark.size());
  // NVRTC counts the terminating NUL in its output, and ptxas rejects it.
  text.erase(text.find_last_not_of('\0') + 1);
  Source source{.label = std::move(label),
                .ptx = std::make_unique<ptxas::PtxModule>(std::move(text))};
  if (source.ptx->target().empty())
    refuse("'{}' is not PTX: it has no .target directive", source.label);
  source.writtenFor = writtenTarget(source.ptx->target(), source.label);
  source.origin = originOf(path, source.writtenFor);
  return source;
}

Source kernelSource(const fs::path &path, const runtime::Manifest &manifest,
                    const runtime::Kernel &kernel, std::string ptx) {
  Source source = makeSource(path, (path / kernel.name).string(), std::move(ptx));
  source.threads = kernel.blockSize;
  source.dynamicShared = kernel.dynamicShared;
  source.bundle = path;
  source.kernel = kernel;
  source.ptxasVersion = manifest.ptxasVersion;
  return source;
}

/// Triton records a kernel's dynamic shared memory in a JSON file of the same name.
static fs::path tritonMetadata(fs::path ptx) { return ptx.replace_extension(".json"); }

static std::optional<int64_t> tritonSharedBytes(const fs::path &ptx) {
  try {
    auto metadata = runtime::JsonValue::parse(readFile(tritonMetadata(ptx)));
    if (metadata.has("num_warps") && metadata["shared"].integer() >= 0)
      return metadata["shared"].integer();
  } catch (const Error &) {
    // The file is missing or is not Triton's, so the size is reported as unknown.
  }
  return std::nullopt;
}

std::vector<fs::path> filesOf(std::span<const Source> sources) {
  std::set<fs::path> files;
  for (const Source &source : sources) {
    bool isNew = files.insert(source.kernel ? source.bundle : fs::path(source.label)).second;
    if (!source.kernel && source.dynamicShared)
      files.insert(tritonMetadata(source.label));
    else if (isNew && isBundle(source.bundle))
      files.insert(fs::recursive_directory_iterator(source.bundle), {});
  }
  return {files.begin(), files.end()};
}

bool isBundle(const fs::path &path) {
  std::error_code error;
  return fs::is_directory(path, error) && ((path / "").parent_path().extension() == ".ws" ||
                                           (fs::exists(path / runtime::manifestFile, error) &&
                                            fs::exists(path / runtime::weightsFile, error)));
}

namespace {

class Gatherer {
public:
  Gatherer(const ModelCompiler &compileModel, std::vector<Outline> *outlines)
      : compileModel(compileModel), outlines(outlines) {}

  /// Returns whether `path` holds any code.
  bool add(const fs::path &path) {
    std::error_code error;
    auto [visit, isNew] = visited.try_emplace(fs::weakly_canonical(path, error), false);
    if (!isNew && !error)
      return visit->second;
    std::string extension = lowerCase(path.extension().native());
    if (isBundle(path))
      addBundle(path);
    else if (fs::is_directory(path, error))
      return visit->second = addFolder(path);
    else if (extension == ".onnx" || extension == ".mlir")
      std::ranges::move(compileModel(path), std::back_inserter(sources));
    else
      addPtx(path);
    return visit->second = true;
  }

  std::vector<Source> sources;

private:
  void addPtx(const fs::path &path) {
    sources.push_back(makeSource(path, path, readFile(path)));
    sources.back().dynamicShared = tritonSharedBytes(path);
  }

  void addBundle(const fs::path &path) {
    runtime::Bundle bundle(path);
    if (outlines)
      outlines->emplace_back(path, bundle.manifest, bundle.mapWeights().data);
    for (const runtime::TargetPlan &plan : bundle.manifest.targets)
      for (const runtime::Kernel &kernel : plan.kernels)
        sources.push_back(kernelSource(path, bundle.manifest, kernel,
                                       bundle.readCode(plan, kernel, runtime::CodeKind::Ptx)));
  }

  bool addFolder(const fs::path &folder) {
    std::error_code error;
    std::set<fs::path> children(fs::directory_iterator(folder, error), {});
    if (error)
      refuse("cannot read the folder '{}': {}", folder.string(), error.message());
    bool found = false;
    for (const fs::path &child : children)
      if (!child.filename().native().starts_with('.') &&
          (fs::is_directory(child, error) || lowerCase(child.extension().native()) == ".ptx"))
        found |= add(child);
    return found;
  }

  const ModelCompiler &compileModel;
  std::vector<Outline> *outlines;
  std::map<fs::path, bool> visited;
};

} // namespace

std::vector<Source> gatherSources(std::span<const std::string> paths,
                                  const ModelCompiler &compileModel,
                                  std::vector<Outline> *outlines) {
  Gatherer gatherer(compileModel, outlines);
  for (const std::string &path : paths)
    if (!gatherer.add(path))
      refuse("the folder '{}' holds no .ptx file and no bundle; name models one by one", path);
  nameEntries(gatherer.sources);
  return std::move(gatherer.sources);
}

} // namespace warpsmith::spills
