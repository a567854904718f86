#include "compiler/binary/Containers.h"

#include "compiler/binary/Cubin.h"
#include "compiler/binary/DataSearch.h"
#include "compiler/binary/Fatbin.h"
#include "compiler/binary/Reader.h"
#include "compiler/binary/Zip.h"
#include "support/Files.h"
#include "support/MappedPages.h"
#include "support/Parallel.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Object/Archive.h"
#include "llvm/Object/ELF.h"

namespace warpsmith::binary {

namespace fs = std::filesystem;
using Units = std::vector<Unit>;

constexpr std::string_view elfMagic = "\177ELF", littleElf64 = "\177ELF\2\1";

static bool isArchive(std::string_view head) {
  return head.starts_with(llvm::object::ArchiveMagic) ||
         head.starts_with(llvm::object::ThinArchiveMagic);
}

bool isContainer(std::string_view head) {
  return head.starts_with(elfMagic) || head.starts_with(fatbinMagic.substr(0, 4)) ||
         head.starts_with(zipMagic) || isArchive(head);
}

Bytes mapFile(const fs::path &path) {
  auto file = std::make_shared<MappedFile>(path);
  return {asText(file->bytes()), file};
}

static void append(Units &units, Units more) { std::ranges::move(more, std::back_inserter(units)); }

/// The results of `count` jobs, which run in parallel, in order.
static Units collect(size_t count, const std::function<Units(size_t)> &job) {
  std::vector<Units> parts(count);
  parallelFor(count, [&](size_t i) { parts[i] = job(i); });
  Units units;
  for (Units &part : parts)
    append(units, std::move(part));
  return units;
}

/// The linker puts fatbins one after another, with zeros between them.
static Units readFatbins(const Bytes &bytes, Unit::Place place) {
  constexpr size_t releaseStep = 8 << 20;
  std::string_view all = bytes.view;
  Units units;
  for (size_t at = 0, released = 0; (at = all.find_first_not_of('\0', at)) != all.npos;) {
    Fatbin fatbin(bytes.part(all.substr(at)));
    units.push_back({.place = place, .isFatbin = true, .images = std::move(fatbin.images)});
    at += fatbin.size;
    if (at - released >= releaseStep || at == all.size()) {
      releasePages(&all[released], at - released);
      released = at;
    }
  }
  return units;
}

static Units readData(const Bytes &section) {
  DataFinds finds = searchData(section.view);
  Units units;
  for (std::string_view text : finds.ptx)
    units.push_back(
        {.place = Unit::Place::Data, .images = {{Image::Kind::Ptx, section.part(text)}}});
  for (std::string_view cubin : finds.cubins)
    units.push_back(
        {.place = Unit::Place::Data, .images = {{Image::Kind::Cubin, section.part(cubin)}}});
  for (std::string_view fatbin : finds.fatbins)
    append(units, readFatbins(section.part(fatbin), Unit::Place::Data));
  return units;
}

static Units readHostElf(const Bytes &file) {
  constexpr const char *what = "the ELF file";
  constexpr std::string_view finished = ".nv_fatbin", relocatable = "__nv_relfatbin";
  auto elf = require(llvm::object::ELF64LEFile::create(file.view), what);
  auto headers = require(elf.sections(), what);
  if (headers.empty())
    return readData(file);
  llvm::StringRef names = require(elf.getSectionStringTable(headers), what);
  std::vector<std::pair<std::string_view, Bytes>> sections;
  for (const auto &header : headers)
    if (header.sh_type == llvm::ELF::SHT_PROGBITS || header.sh_type == llvm::ELF::SHT_NOTE)
      sections.emplace_back(
          require(elf.getSectionName(header, names), what),
          file.part(llvm::toStringRef(require(elf.getSectionContents(header), what))));
  // After a link, the relocatable code is only a leftover of what the device linker read.
  bool isLinked = elf.getHeader().e_type != llvm::ELF::ET_REL &&
                  llvm::is_contained(llvm::make_first_range(sections), finished);
  auto read = [&](size_t i) {
    const auto &[name, bytes] = sections[i];
    if (name == finished || name == relocatable)
      return readFatbins(bytes, name == relocatable && isLinked ? Unit::Place::Leftover
                                                                : Unit::Place::Registered);
    return readData(bytes);
  };
  // Threads would cost more than they save on a small object.
  if (file.view.size() > 16 << 20)
    return collect(sections.size(), read);
  Units units;
  for (size_t i = 0; i < sections.size(); ++i)
    append(units, read(i));
  return units;
}

static Units readFile(const Bytes &file, const fs::path &path, int depth);

/// The units that `read` finds in the member called `name`.
static Units inMember(std::string_view name, const std::function<Units()> &read) try {
  Units units = read();
  for (Unit &unit : units)
    unit.member = unit.member.empty() ? fs::path(name) : name / unit.member;
  return units;
} catch (const Error &error) {
  refuse("in its member '{}', {}", name, error.what());
}

static Units readArchive(const Bytes &file, const fs::path &path, int depth) {
  constexpr const char *what = "the archive";
  auto archive =
      require(llvm::object::Archive::create(llvm::MemoryBufferRef(file.view, path.native())), what);
  std::vector<llvm::object::Archive::Child> children;
  llvm::Error error = llvm::Error::success();
  for (const llvm::object::Archive::Child &child : archive->children(error))
    children.push_back(child);
  require(std::move(error), what);
  Units units;
  for (const llvm::object::Archive::Child &child : children)
    append(units, inMember(require(child.getName(), what), [&] {
             if (!archive->isThin())
               return readFile(file.part(require(child.getBuffer(), what)), {}, depth);
             // Inside another container, its members are not beside it.
             if (path.empty())
               return Units();
             fs::path member = require(child.getFullName(), what);
             return readFile(mapFile(member), member, depth);
           }));
  return units;
}

static Units readWheel(const Bytes &file, int depth) {
  std::vector<ZipMember> members = readZip(file.view);
  return collect(members.size(), [&](size_t i) {
    const ZipMember &member = members[i];
    return inMember(member.name, [&] {
      if (member.name.ends_with(".ptx"))
        return Units{{.images = {{Image::Kind::Ptx, member.extract()}}}};
      std::string head = member.head(headSize);
      // Other zip files in a wheel are data, such as weights.
      bool mayHoldCode = isContainer(head) && !head.starts_with(zipMagic);
      return mayHoldCode ? readFile(member.extract(), {}, depth) : Units();
    });
  });
}

static Units readFile(const Bytes &file, const fs::path &path, int depth) {
  constexpr int deepest = 4;
  std::string_view head = file.view;
  if (++depth > deepest)
    refuse("archives are nested more than {} deep", deepest);
  if (isCubin(head))
    return {{.images = {{Image::Kind::Cubin, file}}}};
  if (head.starts_with(littleElf64))
    return readHostElf(file);
  if (head.starts_with(fatbinMagic.substr(0, 4)))
    return readFatbins(file, Unit::Place::File);
  if (isArchive(head))
    return readArchive(file, path, depth);
  return head.starts_with(zipMagic) && depth == 1 ? readWheel(file, depth) : Units();
}

Units findUnits(const Bytes &file, const fs::path &path) {
  Units units = readFile(file, path, 0);
  releasePages(file.view.data(), file.view.size());
  return units;
}

} // namespace warpsmith::binary
