#include "compiler/spills/Gather.h"

#include "compiler/binary/Containers.h"
#include "compiler/binary/Cubin.h"
#include "compiler/spills/Triton.h"
#include "runtime/Bundle.h"
#include "support/Error.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fstream>
#include <utility>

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
  // Reading it again gives the cause.
  if (!file)
    return extension == ".o" || extension == ".a" || extension == ".so";
  file.read(head.data(), head.size());
  return binary::isContainer(head) && !head.starts_with("PK");
}

namespace {

/// Where a unit lies.
struct Location {
  fs::path file, member;

  std::string label() const {
    return member.empty() ? file.string()
                          : fmt::format("{}({})", file.string(), printable(member.native()));
  }

  /// As if the archive were unpacked. A wheel's name has its version, which is left out.
  fs::path path() const {
    if (member.empty())
      return file;
    std::string stem = file.stem();
    return file.parent_path() / (extensionOf(file) == ".whl" ? before(stem, "-") : stem) /
           member.relative_path();
  }
};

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
      addOwn(readBundle(path));
    else if (fs::is_directory(path, error))
      return visit->second = addFolder(path);
    else if (extensionOf(path) == ".onnx" || extensionOf(path) == ".mlir")
      addOwn(options.compileModel(path));
    else
      return visit->second = addFile(path);
    return visit->second = true;
  }

  Gathered result;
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

  void addOwn(std::vector<Source> sources) {
    for (Source &source : sources) {
      source.unit = unitNamed(source.origin);
      result.sources.push_back(std::move(source));
    }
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
    if (contains(trim(bytes.view.substr(0, 256), {"\0", 1}), {"\0", 1}) &&
        !contains(bytes.view, ".target"))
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
      if (!unit.images.empty() && std::ranges::all_of(unit.images, [](const Image &image) {
            return image.kind == Image::Kind::Other;
          }))
        linkTimeCode = Location{path, unit.member}.label();
      Location location{path, unit.member};
      size_t number = unitCount++;
      for (const Image &image : unit.images) {
        if (image.kind == Image::Kind::Other)
          continue;
        found = true;
        if (unit.isFatbin)
          addMember(image, location, number);
        else if (image.kind == Image::Kind::Cubin)
          addCubin(image, location, unit.place);
        else
          addPtx(image, location, unit.place);
      }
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
      result.notes.push_back(fmt::format("'{}' also carries {} as data, which --all-sections reads",
                                         path.string(), counted(dropped, "binary module")));
  }

  size_t unitNamed(const std::string &name) {
    return unitNumbers.try_emplace(name, unitCount++).first->second;
  }

  static Source sourceAt(const Location &location) {
    return {.label = location.label(), .files = {location.file}, .isFromBuild = true};
  }

  /// Adds `source`, or completes the one with the same `key` that has the other form of the code.
  void keep(Source source, const std::string &key) {
    auto [partner, isNew] =
        partners.try_emplace(key + '\0' + source.writtenFor->name, result.sources.size());
    Source *other = isNew ? nullptr : &result.sources[partner->second];
    if (!other || (other->cubin && source.cubin) || (other->hasPtx() && source.hasPtx()))
      return result.sources.push_back(std::move(source));
    if (source.cubin)
      std::swap(source, *other);
    other->ptx = std::move(source.ptx);
    other->packedPtx = std::move(source.packedPtx);
    other->ptxasFlags = std::move(source.ptxasFlags);
    other->files.push_back(source.files.front());
  }

  void addMember(const Image &image, const Location &location, size_t unit) {
    Source source = sourceAt(location);
    source.writtenFor = &targetNamed(image.target, source.label);
    source.origin = originOf(location.path(), *source.writtenFor);
    source.unit = unit;
    source.ptxasFlags = image.flags;
    (image.kind == Image::Kind::Cubin ? source.cubin : source.packedPtx) = image;
    keep(std::move(source), std::to_string(unit));
  }

  /// For code outside a fatbin. Its unit is that of the same origin and `contents`.
  void addLoose(Source source, const Location &location, const std::string &contents) {
    source.origin = originOf(location.path(), *source.writtenFor);
    source.unit = unitNamed(source.origin.string() + contents);
    if (location.member.empty() && contents.empty())
      addTritonMetadata(source, location.file);
    keep(std::move(source), location.path().replace_extension().string() + contents);
  }

  void addCubin(const Image &image, const Location &location, Unit::Place place) {
    Source source = sourceAt(location);
    source.cubin = image;
    std::string target, contents;
    try {
      image.read([&](std::string_view bytes) {
        binary::Cubin cubin(bytes);
        target = cubin.target;
        for (const binary::Function &function : cubin.functions)
          if (function.isEntry && place == Unit::Place::Data)
            contents += fmt::format(" {}", function.name);
      });
    } catch (const Error &cause) {
      refuse("cannot read '{}': {}", source.label, printable(cause.what()));
    }
    source.writtenFor = &targetNamed(target, source.label);
    addLoose(std::move(source), location, contents);
  }

  void addPtx(const Image &image, const Location &location, Unit::Place place) {
    std::string_view text = image.stored.view;
    if (text.starts_with(byteOrderMark))
      text.remove_prefix(byteOrderMark.size());
    std::vector<std::string_view> modules = ptxas::splitPtxModules(text);
    const char *counted = text.data();
    for (size_t lines = 0; std::string_view module : modules) {
      Source source = sourceAt(location);
      source.isFromBuild = place == Unit::Place::Data || modules.size() > 1;
      source.linesBefore = lines +=
          std::count(std::exchange(counted, module.data()), module.data(), '\n');
      if (modules.size() > 1)
        source.label += fmt::format(" (the module at line {})", lines + 1);
      source.setPtx(std::string(module));
      // Of a file's several modules, those with the same entries are builds of the same code.
      std::string contents;
      for (const ptxas::PtxEntry &entry : source.ptx->entries())
        if (source.isFromBuild)
          contents += fmt::format(" {}", entry.symbol);
      addLoose(std::move(source), location, contents);
    }
  }

  const GatherOptions &options;
  std::map<fs::path, bool> visited;
  size_t unitCount = 0;
  std::map<std::string, size_t> unitNumbers, partners;
};

} // namespace

static bool hasUnreadCubin(const Source &source) {
  std::error_code error;
  return !source.cubin && extensionOf(source.files.front()) == ".ptx" &&
         fs::exists(fs::path(source.files.front()).replace_extension(".cubin"), error);
}

Gathered gatherSources(std::span<const std::string> paths, const GatherOptions &options) {
  Gatherer gatherer(options);
  std::vector<std::string> barren;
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
      gatherer.result.notes.push_back(fmt::format("'{}' holds no cubin and no PTX", path));
    else if (!gatherer.linkTimeCode.empty())
      refuse("'{}' holds only code for link-time optimisation; name what it is linked into", path);
    else
      refuse("'{}' holds no device code", path);
  }
  std::vector<std::string> &notes = gatherer.result.notes;
  if (!gatherer.linkTimeCode.empty())
    notes.push_back(fmt::format(
        "code for link-time optimisation, as in '{}', counts only in what it is linked into",
        gatherer.linkTimeCode));
  auto unbuilt = std::ranges::find_if(gatherer.result.sources, hasUnreadCubin);
  if (unbuilt != gatherer.result.sources.end())
    notes.push_back(fmt::format(
        "'{}' has a cubin beside it; name that or the folder for the figures of the build",
        unbuilt->label));
  return std::move(gatherer.result);
}

} // namespace warpsmith::spills
