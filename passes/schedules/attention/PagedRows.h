// Fetches blocks of keys or values that lie in pages, with cp.async.

#pragma once

#include "passes/schedules/attention/QueryTile.h"

namespace warpsmith::schedules {

/// `matrix` is the first page, with as many rows as there are keys to read. The cursor takes keys
/// that are multiples of the rows of its tiles.
Cursor openPagedRows(KernelBuilder &kernel, Ring ring, const QueryTile &tile, const Matrix &matrix,
                     int64_t pageStride);

} // namespace warpsmith::schedules
