#include "compiler/spills/SourceList.h"

#include "compiler/binary/Cubin.h"
#include "compiler/spills/Triton.h"
#include "support/Text.h"

#include <utility>

namespace warpsmith::spills {

using binary::Image, binary::Unit;

std::string Location::label() const {
  return member.empty() ? file.string()
                        : fmt::format("{}({})", file.string(), printable(member.native()));
}

std::filesystem::path Location::path() const {
  if (member.empty())
    return file;
  std::string stem = file.stem();
  return file.parent_path() / (file.extension() == ".whl" ? before(stem, "-") : stem) /
         member.relative_path();
}

size_t SourceList::unitNamed(const std::string &name) {
  return unitNumbers.try_emplace(name, unitCount++).first->second;
}

static Source sourceAt(const Location &location) {
  return {.label = location.label(), .files = {location.file}, .isFromBuild = true};
}

/// Adds `source`, or completes the one with the same `key` that has the other form of the code.
void SourceList::keep(Source source, const std::string &key) {
  auto [partner, isNew] =
      partners.try_emplace(key + '\0' + source.writtenFor->name, sources.size());
  Source *other = isNew ? nullptr : &sources[partner->second];
  if (!other || (other->cubin && source.cubin) || (other->hasPtx() && source.hasPtx()))
    return sources.push_back(std::move(source));
  if (source.cubin)
    std::swap(source, *other);
  other->ptx = std::move(source.ptx);
  other->packedPtx = std::move(source.packedPtx);
  other->ptxasFlags = std::move(source.ptxasFlags);
  other->files.push_back(source.files.front());
}

void SourceList::addMember(const Image &image, const Location &location, size_t unit,
                           bool isLeftover) {
  Source source = sourceAt(location);
  source.writtenFor = &targetNamed(image.target, source.label);
  source.origin = originOf(location.path(), *source.writtenFor);
  source.unit = unit;
  source.isLeftover = isLeftover;
  source.ptxasFlags = image.flags;
  (image.kind == Image::Kind::Cubin ? source.cubin : source.packedPtx) = image;
  keep(std::move(source), std::to_string(unit));
}

/// For code outside a fatbin. Its unit is that of the same origin and `contents`.
void SourceList::addLoose(Source source, const Location &location, const std::string &contents) {
  source.origin = originOf(location.path(), *source.writtenFor);
  source.unit = unitNamed(source.origin.string() + contents);
  if (location.member.empty() && contents.empty())
    addTritonMetadata(source, location.file);
  keep(std::move(source), location.path().replace_extension().string() + contents);
}

void SourceList::addCubin(const Image &image, const Location &location, Unit::Place place) {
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

void SourceList::addPtx(const Image &image, const Location &location, Unit::Place place) {
  std::string_view text = image.stored.view;
  if (text.starts_with(byteOrderMark))
    text.remove_prefix(byteOrderMark.size());
  std::vector<std::string_view> modules = ptxas::splitPtxModules(text);
  const char *start = text.data();
  for (size_t lines = 0; std::string_view module : modules) {
    Source source = sourceAt(location);
    source.isFromBuild = place == Unit::Place::Data || modules.size() > 1;
    lines += std::count(std::exchange(start, module.data()), module.data(), '\n');
    source.linesBefore = lines;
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

bool SourceList::add(const Unit &unit, const Location &location) {
  size_t number = unitCount++;
  bool found = false;
  for (const Image &image : unit.images) {
    if (image.kind == Image::Kind::Other)
      continue;
    found = true;
    if (unit.isFatbin)
      addMember(image, location, number, unit.place == Unit::Place::Leftover);
    else if (image.kind == Image::Kind::Cubin)
      addCubin(image, location, unit.place);
    else
      addPtx(image, location, unit.place);
  }
  return found;
}

void SourceList::addOwn(std::vector<Source> own) {
  for (Source &source : own) {
    source.unit = unitNamed(source.origin);
    sources.push_back(std::move(source));
  }
}

} // namespace warpsmith::spills
