#include "passes/schedules/parts/OperandSource.h"

namespace warpsmith::schedules {

extern const OperandSource tmaSource, cpAsyncSource;

void Sources::choose(const Problem &problem, Matrix &matrix, llvm::StringRef name) {
  std::string why;
  for (const OperandSource *source : {&tmaSource, &cpAsyncSource}) {
    if (source->engine == engine && (why = source->whyIllegal(problem, matrix, name)).empty()) {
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
