#include "passes/schedules/parts/OperandSource.h"

namespace warpsmith::schedules {

extern const OperandSource tmaSource, cpAsyncSource, im2colSource, windowSource, gatherSource,
    gatherBesideTmaSource;

void Sources::choose(const Problem &problem, Matrix &matrix, llvm::StringRef name) {
  std::string why;
  for (const OperandSource *source : {&tmaSource, &cpAsyncSource, &im2colSource, &windowSource,
                                      &gatherSource, &gatherBesideTmaSource}) {
    if (source->engine != engine || source->fetchesWindows != bool(matrix.window) ||
        source->gathersRows != bool(matrix.sources))
      continue;
    if ((why = source->whyIllegal(problem, matrix, name)).empty()) {
      matrix.source = source;
      producerWarps = std::max(producerWarps, source->producerWarps);
      return;
    }
  }
  if (whyIllegal.empty())
    whyIllegal = why;
}

Cursor Patch::open(KernelBuilder &kernel, Ring ring) const {
  return matrices.front().source->open(kernel, ring, *this);
}

} // namespace warpsmith::schedules
