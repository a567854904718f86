// The subcommands of `warpsmith`, one file each.

#pragma once

#include "tools/warpsmith/Command.h"

namespace warpsmith::cli {

void declareBench(Command program);
void declareCheck(Command program);
void declareCompile(Command program);
void declareDiff(Command program);
void declareInspect(Command program);
void declareRetarget(Command program);
void declareRun(Command program);
void declareSpills(Command program);
/// Within the group `spills`.
void declareWhy(Command spills);
void declareTargets(Command program);
void declareTune(Command program);

} // namespace warpsmith::cli
