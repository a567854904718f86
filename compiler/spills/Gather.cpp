#include "compiler/spills/Gather.h"

#include "compiler/spills/SourceList.h"
#include "runtime/Bundle.h"
#include "support/Error.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fstream>

namespace warpsmith::spills {

namespace fs = std::filesystem;
using binary::Image, binary::Unit;

std::vector<fs::path> filesOf(std::span<const Source> sources) {
  std::set<fs::path> files;
  for (const Source &source : sources) {
    files.insert(source.files.begin(), source.files.end());
    if (source.kernel && files.insert(source.bundle).second && isBundle(source.bundle))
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

static std::string extensionOf(const fs::path &path) {
  return lowerCase(path.extension().native());
}

/// Hidden files, and the kernels that CMake builds to test the compiler.
static bool isPassedOver(const fs::path &path) {
  std::string name = path.filename();
  return name.starts_with('.') || name.starts_with("CompilerIdCUDA") ||
         name.starts_with("CMakeDetermineCompilerABI") || name == "CMakeScratch";
}

/// Whether a search of a folder should read the file.
static bool mayHoldCode(const fs::path &path) {
  std::string extension = extensionOf(path), head(binary::headSize, '\0');
  for (std::string_view certain : {".ptx", ".cubin", ".fatbin", ".whl"})
    if (extension == certain)
      return true;
  if (std::error_code error; !fs::is_regular_file(path, error))
    return false;
  std::ifstream file(path, std::ios::binary);
  // If it cannot be read, or was cut this short, reading it again gives the cause.
  if (!file.read(head.data(), head.size()))
    return extension == ".o" || extension == ".a" || extension == ".so";
  return binary::isContainer(head) && !head.starts_with("PK");
}

namespace {

class Gatherer {
public:
  explicit Gatherer(const GatherOptions &options) : options(options) {}

  /// Returns whether `path` holds any code.
  bool add(const fs::path &path) {
    std::error_code error;
    auto [visit, isNew] = visited.try_emplace(fs::weakly_canonical(path, error), false);
    if (!isNew && !error)
      return visit->second;
    if (isBundle(path))
      list.addOwn(readBundle(path));
    else if (fs::is_directory(path, error))
      return visit->second = addFolder(path);
    else if (extensionOf(path) == ".onnx" || extensionOf(path) == ".mlir")
      list.addOwn(options.compileModel(path));
    else
      return visit->second = addFile(path);
    return visit->second = true;
  }

  SourceList list;
  std::vector<std::string> notes;
  /// A file with code that only the device linker can turn into machine code, if there was one.
  std::string linkTimeCode;

private:
  bool addFolder(const fs::path &folder) {
    std::error_code error;
    std::set<fs::path> children(fs::directory_iterator(folder, error), {});
    if (error)
      refuse("cannot read the folder '{}': {}", folder.string(), error.message());
    bool found = false;
    for (const fs::path &child : children)
      if (!isPassedOver(child) && (fs::is_directory(child, error) || mayHoldCode(child)))
        found |= add(child);
    return found;
  }

  std::vector<Source> readBundle(const fs::path &path) const {
    runtime::Bundle bundle(path);
    if (options.outlines)
      options.outlines->emplace_back(path, bundle.manifest, bundle.mapWeights().data);
    return ownSources(path, bundle.manifest, [&](size_t target, size_t index) {
      const runtime::TargetPlan &plan = bundle.manifest.targets[target];
      return OwnCode{bundle.readCode(plan, plan.kernels[index], runtime::CodeKind::Ptx),
                     bundle.readCode(plan, plan.kernels[index], runtime::CodeKind::Cubin)};
    });
  }

  static std::vector<Unit> unitsOf(const fs::path &path) {
    std::error_code error;
    binary::Bytes bytes = fs::is_regular_file(path, error) ? binary::mapFile(path)
                                                           : binary::Bytes::own(readFile(path));
    try {
      if (binary::isContainer(bytes.view))
        return binary::findUnits(bytes, path);
    } catch (const Error &cause) {
      refuse("cannot read '{}': {}", path.string(), printable(cause.what()));
    }
    if (bytes.view.empty())
      refuse("'{}' is empty", path.string());
    if (bytes.view.starts_with("\xff\xfe") || bytes.view.starts_with("\xfe\xff"))
      refuse("'{}' is UTF-16; save it as UTF-8", path.string());
    if (contains(before(bytes.view.substr(0, 4096), ".target"), {"\0", 1}))
      refuse("'{}' is damaged, or is none of: PTX, a cubin, a fatbin, a 64-bit ELF file, an "
             "archive, a wheel",
             path.string());
    return {{.images = {{Image::Kind::Ptx, bytes}}}};
  }

  bool addFile(const fs::path &path) {
    std::vector<Unit> units = unitsOf(path);
    if (!options.readsAllSections)
      dropCarriedCode(units, path);
    bool found = false;
    for (const Unit &unit : units) {
      Location location{path, unit.member};
      found |= list.add(unit, location);
      if (unit.place != Unit::Place::Leftover &&
          std::ranges::count(unit.images, Image::Kind::Other, &Image::kind))
        linkTimeCode = location.label();
    }
    return found;
  }

  /// Beside the code that the runtime loads, a library may carry far more as data.
  void dropCarriedCode(std::vector<Unit> &units, const fs::path &path) {
    std::set<fs::path> registering;
    for (const Unit &unit : units)
      if (unit.place == Unit::Place::Registered)
        registering.insert(unit.member);
    size_t dropped = std::erase_if(units, [&](const Unit &unit) {
      return unit.place == Unit::Place::Data && registering.contains(unit.member) &&
             (unit.isFatbin || unit.images.front().kind == Image::Kind::Cubin);
    });
    if (dropped)
      notes.push_back(fmt::format("'{}' also carries {} as data, which --all-sections reads",
                                  path.string(), counted(dropped, "binary module")));
  }

  const GatherOptions &options;
  std::map<fs::path, bool> visited;
};

} // namespace

static bool isPtxWithCubin(fs::path path) {
  std::error_code error;
  return extensionOf(path) == ".ptx" && fs::exists(path.replace_extension(".cubin"), error);
}

Gathered gatherSources(std::span<const std::string> paths, const GatherOptions &options) {
  Gatherer gatherer(options);
  std::vector<std::string> barren, &notes = gatherer.notes;
  for (const std::string &path : paths)
    if (!gatherer.add(path))
      barren.push_back(path);
  for (const std::string &path : barren) {
    if (std::error_code error; fs::is_directory(path, error))
      refuse("the folder '{}' holds no .ptx file and no bundle, and no binary with device code; "
             "name models one by one",
             path);
    // A list such as *.o may well include host code.
    if (barren.size() < paths.size())
      notes.push_back(fmt::format("'{}' holds no cubin and no PTX", path));
    else if (!gatherer.linkTimeCode.empty())
      refuse("'{}' holds only code for link-time optimisation; name what it is linked into", path);
    else
      refuse("'{}' holds no device code", path);
  }
  if (!gatherer.linkTimeCode.empty())
    notes.push_back(fmt::format(
        "code for link-time optimisation, as in '{}', counts only in what it is linked into",
        gatherer.linkTimeCode));
  if (auto ptx = std::ranges::find_if(paths, isPtxWithCubin); ptx != paths.end())
    notes.push_back(
        fmt::format("'{}' has a cubin beside it, which has the figures of the build", *ptx));
  return {std::move(gatherer.list.sources), std::move(notes)};
}

} // namespace warpsmith::spills
