// Helpers for tests of code that refuses, and of code that writes files.

#pragma once

#include "support/Error.h"
#include "support/Files.h"
#include "support/ScratchFolder.h"

#include <gtest/gtest.h>

/// Expects `statement` to refuse with a message that holds `words`.
#define EXPECT_REFUSAL(statement, words)                                                           \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, words, warpsmith::refusalOf([&] { statement; }))

namespace warpsmith {

inline std::string refusalOf(const std::function<void()> &body) {
  try {
    body();
  } catch (const Error &error) {
    return error.what();
  }
  return "(no refusal)";
}

} // namespace warpsmith
