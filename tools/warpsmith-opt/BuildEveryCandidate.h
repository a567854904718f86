// `--build-every-candidate` takes each candidate of each op of a fused model through the verifier
// and the allocation of shared memory. A compile builds only the winners, so a schedule's faults in
// the others would show only at the sizes where those win.

#pragma once

namespace warpsmith {

void registerBuildEveryCandidate();

} // namespace warpsmith
