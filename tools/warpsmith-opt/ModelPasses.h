// The importer and the oracle in the guise of passes, so that a test can put others between them:
//
//   warpsmith-opt /dev/null --import-model='path=m.onnx dim=seq=1..64' --graph-simplify
//                 --evaluate-model='inputs=DIR outputs=DIR'

#pragma once

namespace warpsmith {

void registerModelPasses();
void registerBuildEveryCandidate();

} // namespace warpsmith
