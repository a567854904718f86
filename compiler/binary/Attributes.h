// The records of a cubin's `.nv.info` sections.

#pragma once

#include "compiler/binary/Reader.h"

namespace warpsmith::binary {

/// Calls `use` with each record's attribute, and its value or its bytes.
template <typename Use>
void forEachAttribute(std::string_view section, Use use) {
  constexpr uint8_t sized = 4;
  for (Reader records(section, "the cubin's table of attributes"); !records.empty();) {
    auto format = records.next<uint8_t>(), attribute = records.next<uint8_t>();
    auto value = records.next<uint16_t>();
    if (format == 0 || format > sized)
      refuse("the cubin's table of attributes is damaged, or of an unknown format");
    use(attribute, value, Reader(records.take(format == sized ? value : 0), "the cubin"));
  }
}

} // namespace warpsmith::binary
