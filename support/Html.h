// Users' text in web pages.

#pragma once

#include <string>
#include <string_view>

namespace warpsmith {

/// Safe between tags, and in a quoted attribute. Control characters other than line ends are spelt
/// out, as `printable` spells them.
std::string escapeHtml(std::string_view text);

} // namespace warpsmith
