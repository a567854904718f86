#include "support/ScratchFolder.h"
#include "tools/warpsmith/Commands.h"

#include <csignal>
#include <cstdio>

using namespace warpsmith::cli;

static void declareCommands(Command program) {
  declareCompile(program);
  declareRun(program);
  declareCheck(program);
  declareBench(program);
  declareTune(program);
  declareInspect(program);
  declareDiff(program);
  declareSpills(program);
  declareTargets(program);
}

int main(int argc, char **argv) {
  warpsmith::ScratchFolder::removeAllOnInterrupt();
  // Past a limit on file size, a write should fail as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  int status = runCommandLine(argc, argv, declareCommands);
  if ((std::fflush(stdout) != 0 || std::ferror(stdout)) && status == 0) {
    std::perror("error: cannot write to standard output");
    return 1;
  }
  return status;
}
