// The subcommands of `warpsmith`, one file each.

#pragma once

#include "tools/warpsmith/Command.h"

namespace warpsmith::cli {} // namespace warpsmith::cli
