#include "compiler/cache/Cache.h"

#include "compiler/cache/BuildIdentity.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"

#include <utility>

namespace warpsmith {

namespace fs = std::filesystem;

// An entry is the file FOLDER/v1/SHARD/KEY: a checksum of the key and the body, then the body,
// which is each part's size on a line, followed by the part. It is renamed into place when whole.
constexpr std::string_view layoutVersion = "v1";
constexpr uint64_t shardCount = 16;

CacheKey::CacheKey(std::string_view kind, const Target &target, const ptxas::Toolkit &toolkit)
    : coversPtxas(toolkit.fingerprint) {
  add(kind).add(target.name).add(buildIdentity());
  add(toolkit.version).add(toolkit.fingerprint.value_or(""));
  add(std::to_string(toolkit.flags.size()));
  for (const std::string &flag : toolkit.flags) {
    add(flag);
    coversPtxas &= !flag.starts_with("-optf") && !flag.starts_with("--options-file");
  }
}

CacheKey &CacheKey::add(std::string_view part) {
  hash.update(fmt::format("{}\n", part.size())).update(part);
  return *this;
}

Cache Cache::fromEnvironment() {
  if (std::string off = environmentValue("WARPSMITH_NO_CACHE"); !off.empty() && off != "0")
    return Cache({});
  if (fs::path folder = environmentValue("WARPSMITH_CACHE_DIR"); !folder.empty())
    return Cache(folder);
  if (fs::path folder = environmentValue("XDG_CACHE_HOME"); folder.is_absolute())
    return Cache(folder / "warpsmith");
  fs::path home = environmentValue("HOME");
  return Cache(home.empty() ? fs::path() : home / ".cache" / "warpsmith");
}

fs::path Cache::pathOf(const std::string &key) const {
  return folder / layoutVersion / key.substr(0, 1) / key;
}

static std::string checksum(std::string_view key, std::string_view body) {
  return Sha256().update(key).update(body).hex();
}

static std::optional<Cache::Parts> decode(std::string_view key, std::string_view file) {
  std::string_view body = after(file, "\n");
  if (before(file, "\n") != checksum(key, body))
    return std::nullopt;
  Cache::Parts parts;
  while (!body.empty()) {
    std::optional<int64_t> size = parseCount(before(body, "\n"));
    body = after(body, "\n");
    if (!size || std::cmp_greater(*size, body.size()))
      return std::nullopt;
    parts.emplace_back(body.substr(0, *size));
    body.remove_prefix(*size);
  }
  return parts;
}

std::optional<Cache::Parts> Cache::load(const CacheKey &key) const {
  std::string name = key.hex();
  fs::path path = pathOf(name);
  std::error_code ignored;
  if (folder.empty() || !key.coversPtxas || !fs::is_regular_file(path, ignored))
    return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  try {
    return decode(name, readFile(path));
  } catch (const Error &) {
    return std::nullopt;
  }
}

/// Partial files that killed builds left behind are eventually dropped too.
static void dropLeastRecentlyUsed(const fs::path &shard, uint64_t capacity) {
  struct File {
    fs::file_time_type used;
    uint64_t size;
    fs::path path;
  };
  std::vector<File> files;
  for (const fs::directory_entry &file : fs::directory_iterator(shard)) {
    std::error_code vanished;
    File found{file.last_write_time(vanished), file.file_size(vanished), file.path()};
    if (!vanished)
      files.push_back(std::move(found));
  }
  std::ranges::sort(files, std::greater(), &File::used);
  uint64_t total = 0;
  for (const File &file : files)
    if ((total += file.size) > capacity)
      fs::remove(file.path);
}

void Cache::store(const CacheKey &key, const Parts &parts) const {
  if (folder.empty() || !key.coversPtxas)
    return;
  std::string name = key.hex(), body;
  for (const std::string &part : parts)
    body += fmt::format("{}\n{}", part.size(), part);
  fs::path path = pathOf(name);
  try {
    createFolder(path.parent_path());
    writeFileAtomically(path, checksum(name, body) + '\n' + body);
    dropLeastRecentlyUsed(path.parent_path(), capacity / shardCount);
  } catch (const std::runtime_error &) {
    // Ignore a failed write. A full or read-only disk only makes the next build slower.
  }
}

CompiledPtx compileCached(const Cache &cache, const CacheKey &key, const ptxas::Toolkit &toolkit,
                          const Target &target, std::string_view label,
                          const std::function<std::string()> &emitPtx) {
  if (std::optional<Cache::Parts> parts = cache.load(key); parts && parts->size() == 3) {
    CompiledPtx hit{std::move((*parts)[0]), {std::move((*parts)[1]), std::move((*parts)[2])}};
    hit.assembly.report = ptxas::parseReport(hit.assembly.log, hit.ptx);
    return hit;
  }
  CompiledPtx built{emitPtx()};
  built.assembly = ptxas::assemble(toolkit, built.ptx, target, label);
  cache.store(key, {built.ptx, built.assembly.cubin, built.assembly.log});
  return built;
}

} // namespace warpsmith
