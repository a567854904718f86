#include "support/ScratchFolder.h"
#include "support/WatchedFiles.h"
#include "tools/warpsmith/Commands.h"
#include "tools/warpsmith/FatalErrors.h"

#include <csignal>
#include <cstdio>

using namespace warpsmith::cli;

static void declareCommands(Command program) {
  declareCompile(program);
  declareRun(program);
  declareCheck(program);
  declareBench(program);
  declareTune(program);
  declareRetarget(program);
  declareInspect(program);
  declareDiff(program);
  declareSpills(program);
  declareTargets(program);
}

int main(int argc, char **argv) {
  refuseOnFatalErrors();
  warpsmith::startWatchingFiles();
  warpsmith::ScratchFolder::removeAllOnInterrupt();
  // Past a limit on file size, a write should fail as it does on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  int status = runCommandLine(argc, argv, declareCommands);
  // Report a changed model first: it explains any other error, and invalidates a success.
  if (std::string change = warpsmith::describeChangedFile();
      !change.empty() && !warpsmith::areFilesSettled()) {
    std::fprintf(stderr, "error: %s\n", change.c_str());
    return 1;
  }
  if ((std::fflush(stdout) != 0 || std::ferror(stdout)) && status == 0) {
    std::perror("error: cannot write to standard output");
    return 1;
  }
  return status;
}
