#include "test/unit/Helpers.h"

#include <csignal>
#include <thread>

using namespace warpsmith;
namespace fs = std::filesystem;

static void keepWriting(const fs::path &parent) {
  while (true) {
    refusalOf([&] {
      ScratchFolder temporary, staged(temporarySibling(parent / "result"));
      staged.addFolder("part");
      for (const char *name : {"a", "b", "c"}) {
        FileWriter(temporary.path / name).close();
        FileWriter(staged.path / "part" / name).close();
      }
      writeFileAtomically(parent / "result", "whole");
    });
  }
}

static void interruptWriters(const fs::path &parent) {
  setenv("TMPDIR", parent.c_str(), /*replace=*/1);
  std::signal(SIGTERM, SIG_DFL);
  ScratchFolder::removeAllOnInterrupt();
  for (int writer = 0; writer < 4; ++writer)
    std::thread(keepWriting, parent).detach();
  while (!fs::exists(parent / "result"))
    std::this_thread::yield();
  std::raise(SIGTERM);
  keepWriting(parent);
}

TEST(InterruptDeathTest, LeavesNothingOfThreadsThatStillWrite) {
  for (int round = 0; round < 30; ++round) {
    // The child would remove a scratch folder.
    fs::path folder = temporarySibling(fs::temp_directory_path() / "result");
    createFolder(folder);
    EXPECT_EXIT(interruptWriters(folder), testing::KilledBySignal(SIGTERM), "");
    EXPECT_EQ(std::vector<fs::path>(fs::directory_iterator(folder), {}),
              std::vector{folder / "result"});
    EXPECT_EQ(readFile(folder / "result"), "whole");
    fs::remove_all(folder);
  }
}
