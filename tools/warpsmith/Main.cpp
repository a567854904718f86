#include "tools/warpsmith/Commands.h"

using namespace warpsmith::cli;

static void declareCommands(Command program) {
  declareCompile(program);
  declareRun(program);
  declareCheck(program);
  declareInspect(program);
  declareDiff(program);
  declareSpills(program);
  declareTargets(program);
}

int main(int argc, char **argv) { return runCommandLine(argc, argv, declareCommands); }
