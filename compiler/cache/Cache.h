// The compile cache: results on disk, found by a hash of everything that went into them.
// It can only save time. Any entry that is missing, damaged or cannot be written is a miss.

#pragma once

#include "compiler/ptxas/Assembler.h"
#include "support/Sha256.h"

#include <functional>

namespace warpsmith {

/// Always covers the target, the ptxas program with its flags, and the compiler's build.
class CacheKey {
public:
  /// `kind` keeps the users of the cache apart.
  CacheKey(std::string_view kind, const Target &target, const ptxas::Toolkit &toolkit);

  /// Adds content or an option. `add("ab").add("c")` and `add("a").add("bc")` differ.
  CacheKey &add(std::string_view part);
  std::string hex() const { return hash.hex(); }

  /// False if ptxas is a script or reads its flags from a file. Then nothing is stored or found.
  bool coversPtxas;

private:
  Sha256 hash;
};

/// Safe to share between threads, and its folder between processes.
class Cache {
public:
  static constexpr uint64_t defaultCapacity = uint64_t{2} << 30;
  using Parts = std::vector<std::string>;

  /// An empty `folder` turns the cache off. Beyond `capacity` bytes, the entries that have gone
  /// unused longest are dropped.
  explicit Cache(std::filesystem::path folder, uint64_t capacity = defaultCapacity)
      : folder(std::move(folder)), capacity(capacity) {}

  /// Off if WARPSMITH_NO_CACHE is set and not 0. Otherwise in WARPSMITH_CACHE_DIR,
  /// $XDG_CACHE_HOME/warpsmith or ~/.cache/warpsmith.
  static Cache fromEnvironment();

  std::optional<Parts> load(const CacheKey &key) const;
  void store(const CacheKey &key, const Parts &parts) const;

private:
  std::filesystem::path pathOf(const std::string &key) const;

  std::filesystem::path folder;
  uint64_t capacity;
};

struct CompiledPtx {
  std::string ptx;
  ptxas::Assembly assembly;
};

/// The entry under `key`, or else `emitPtx()` assembled and stored there. `key` must cover all that
/// `emitPtx` depends on. Refuses as `ptxas::assemble` does.
CompiledPtx compileCached(const Cache &cache, const CacheKey &key, const ptxas::Toolkit &toolkit,
                          const Target &target, std::string_view label,
                          const std::function<std::string()> &emitPtx);

} // namespace warpsmith
