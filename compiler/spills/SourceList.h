// Makes sources of the code that was found, and says which of them are builds of the same unit.

#pragma once

#include "compiler/binary/Containers.h"
#include "compiler/spills/Source.h"

namespace warpsmith::spills {

/// Where a unit lies.
struct Location {
  /// `lib.a(k.o)`
  std::string label() const;
  /// As if the archive were unpacked. A wheel's name has its version, which is left out.
  std::filesystem::path path() const;

  std::filesystem::path file, member;
};

class SourceList {
public:
  /// Returns whether the unit has a cubin or PTX.
  bool add(const binary::Unit &unit, const Location &location);
  /// For the sources of a bundle or a model.
  void addOwn(std::vector<Source> own);

  std::vector<Source> sources;

private:
  size_t unitNamed(const std::string &name);
  void keep(Source source, const std::string &key);
  void addMember(const binary::Image &image, const Location &location, size_t unit,
                 bool isLeftover);
  void addLoose(Source source, const Location &location, const std::string &contents);
  void addCubin(const binary::Image &image, const Location &location, binary::Unit::Place place);
  void addPtx(const binary::Image &image, const Location &location, binary::Unit::Place place);

  size_t unitCount = 0;
  std::map<std::string, size_t> unitNumbers, partners;
};

} // namespace warpsmith::spills
