#include "compiler/cache/Cache.h"

#include "support/Parallel.h"
#include "test/unit/Helpers.h"

#include <csignal>
#include <sys/wait.h>

using namespace warpsmith;
namespace fs = std::filesystem;

namespace {

struct CacheTest : testing::Test {
  static CacheKey key(std::string_view content, const char *target = "sm_86",
                      const char *version = "13.0.88") {
    return CacheKey("test", parseTarget(target), {.version = version}).add(content);
  }

  fs::path fileOf(const CacheKey &key) const {
    for (const fs::path &file : fs::recursive_directory_iterator(scratch.path))
      if (file.filename() == key.hex())
        return file;
    return {};
  }

  ScratchFolder scratch;
  Cache cache{scratch.path};
  Cache::Parts parts = {"ptx\n", "", std::string("\0\n1", 3)};
};

} // namespace

TEST_F(CacheTest, ServesOnlyTheSameKey) {
  cache.store(key("ab"), parts);
  EXPECT_EQ(cache.load(key("ab")), parts);
  EXPECT_FALSE(cache.load(key("a").add("b")));
  EXPECT_FALSE(cache.load(key("ab", "sm_120a")));
  EXPECT_FALSE(cache.load(key("ab", "sm_86", "13.0.48")));
}

TEST_F(CacheTest, TellsProgramsOfOneVersionApart) {
  auto keyFor = [](const ptxas::Toolkit &toolkit) {
    return CacheKey("", parseTarget("sm_86"), toolkit);
  };
  cache.store(keyFor({.fingerprint = "a"}), parts);
  EXPECT_EQ(cache.load(keyFor({.fingerprint = "a"})), parts);
  EXPECT_FALSE(cache.load(keyFor({.fingerprint = "b"})));
  EXPECT_FALSE(cache.load(keyFor({.fingerprint = "a", .flags = {"-O1"}})));
  for (const CacheKey &open :
       {keyFor({.fingerprint = {}}), keyFor({.flags = {"--options-file=f"}})}) {
    cache.store(open, parts);
    EXPECT_FALSE(cache.load(open));
  }
}

TEST_F(CacheTest, EntryUnderAnotherTargetsNameIsNotServed) {
  cache.store(key("k"), parts);
  cache.store(key("k", "sm_120a"), {"other"});
  fs::copy_file(fileOf(key("k")), fileOf(key("k", "sm_120a")),
                fs::copy_options::overwrite_existing);
  EXPECT_FALSE(cache.load(key("k", "sm_120a")));
}

TEST_F(CacheTest, DamagedEntryIsRebuilt) {
  ptxas::Toolkit toolkit = ptxas::findToolkit();
  int emitted = 0;
  auto compile = [&] {
    return compileCached(cache, key("k"), toolkit, parseTarget("sm_86"), "k", [&] {
      ++emitted;
      return ".version 7.1\n.target sm_86\n.address_size 64\n.entry k() { ret; }\n";
    });
  };
  CompiledPtx first = compile();
  EXPECT_EQ(compile().assembly.report.at("k").registers, first.assembly.report.at("k").registers);
  EXPECT_EQ(emitted, 1);

  std::string whole = readFile(fileOf(key("k"))), flipped = whole;
  flipped[whole.size() / 2] ^= 1;
  for (const std::string &damaged : {std::string(), whole.substr(0, 200), flipped}) {
    writeFileAtomically(fileOf(key("k")), damaged);
    EXPECT_EQ(compile().assembly.cubin, first.assembly.cubin);
    EXPECT_EQ(readFile(fileOf(key("k"))), whole);
  }
  EXPECT_EQ(emitted, 4);
}

TEST_F(CacheTest, UnwritableFolderIsAMiss) {
  writeFileAtomically(scratch.path / "file", "");
  Cache blocked(scratch.path / "file" / "cache");
  blocked.store(key("k"), parts);
  EXPECT_FALSE(blocked.load(key("k")));
}

TEST_F(CacheTest, SurvivesParallelAndKilledWriters) {
  parts = {std::string(1 << 16, 'x')};
  cache.store(key("k"), parts);
  pid_t writer = fork();
  ASSERT_GE(writer, 0);
  while (writer == 0)
    cache.store(key("k"), parts);
  parallelFor(50, [&](size_t) {
    cache.store(key("k"), parts);
    EXPECT_TRUE(cache.load(key("k")) == parts);
  });
  kill(writer, SIGKILL);
  waitpid(writer, nullptr, 0);
  EXPECT_TRUE(cache.load(key("k")) == parts);
}

TEST_F(CacheTest, StaysWithinItsCapacity) {
  constexpr uint64_t capacity = 64 << 10;
  Cache small(scratch.path, capacity);
  for (int i = 0; i < 200; ++i)
    small.store(key(std::to_string(i)), {std::string(1000, 'x')});
  uint64_t total = 0;
  for (const fs::directory_entry &file : fs::recursive_directory_iterator(scratch.path))
    total += file.is_regular_file() ? file.file_size() : 0;
  EXPECT_LE(total, capacity);
  EXPECT_GT(total, capacity / 2);
}
