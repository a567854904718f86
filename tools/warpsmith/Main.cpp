#include "tools/warpsmith/Commands.h"

using namespace warpsmith::cli;

static void declareCommands(Command program) { (void)program; }

int main(int argc, char **argv) { return runCommandLine(argc, argv, declareCommands); }
