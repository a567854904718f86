// What `bench -o` writes: one web page, with no script and nothing to fetch.

#pragma once

#include "runtime/Profile.h"

namespace warpsmith::cli {

std::string printPage(std::string_view title, const runtime::Model &model,
                      const runtime::Profile &profile);

} // namespace warpsmith::cli
