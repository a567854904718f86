#include "compiler/spills/EntryNames.h"

#include "compiler/ptxas/Demangle.h"
#include "support/Error.h"
#include "support/Text.h"

#include <map>
#include <set>

namespace warpsmith::spills {

namespace fs = std::filesystem;

std::string_view bareName(std::string_view name) { return name.substr(name.rfind('/') + 1); }

std::vector<std::string_view> shorterNames(std::string_view name) {
  std::vector<std::string_view> names;
  while (!(name = after(name, "/")).empty())
    names.push_back(name);
  return names;
}

static std::vector<std::string> namesWithin(const ptxas::PtxModule &module) {
  std::vector<std::string> names;
  std::map<std::string, int> uses;
  for (const ptxas::PtxEntry &entry : module.entries())
    ++uses[names.emplace_back(ptxas::readableName(entry.symbol))];
  for (size_t i = 0; i < names.size(); ++i)
    if (uses[names[i]] > 1)
      names[i] = ptxas::readableSignature(module.entries()[i].symbol);
  return names;
}

/// `origin` below the folder that all of `origins` share, as one word of a table.
static std::string qualifier(const fs::path &origin, const std::set<fs::path> &origins) {
  // The set is sorted, so a prefix of its first and last paths is common to all.
  fs::path first = origins.begin()->parent_path(), last = origins.rbegin()->parent_path(), shared;
  for (const fs::path &part : std::ranges::subrange(
           first.begin(),
           std::mismatch(first.begin(), first.end(), last.begin(), last.end()).first))
    shared /= part;
  std::string text = origin.lexically_relative(shared);
  std::ranges::replace_if(
      text, [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '#' || c == '"'; }, '_');
  return text;
}

void nameEntries(std::span<Source> sources) {
  std::map<std::string, std::set<fs::path>> origins;
  for (Source &source : sources) {
    source.names = namesWithin(*source.ptx);
    for (const std::string &name : source.names)
      origins[name].insert(source.origin);
  }
  std::map<std::pair<std::string, std::string>, const Source *> owners;
  for (Source &source : sources)
    for (std::string &name : source.names) {
      if (const std::set<fs::path> &users = origins[name]; users.size() > 1) {
        // Triton names each file after its one entry, so avoid repeating that name.
        std::string origin = qualifier(source.origin, users);
        name = origin.ends_with('/' + name) ? origin : origin + '/' + name;
      }
      auto [owner, isNew] = owners.try_emplace({source.writtenFor.name, name}, &source);
      if (!isNew)
        refuse("'{}' and '{}' both define {} for {}; rename one, or leave it out",
               owner->second->label, source.label, name, source.writtenFor.name);
    }
}

} // namespace warpsmith::spills
