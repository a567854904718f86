// `--graph-simplify-domains`. The rewrite is in rewrite/Domains.cpp, as other passes need it too.

#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Draft.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SIMPLIFYDOMAINS
#include "passes/graph/Passes.h.inc"

namespace {

struct SimplifyDomains : impl::SimplifyDomainsBase<SimplifyDomains> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (OpKind op : llvm::to_vector(body.getOps<OpKind>()))
      simplifyDomain(op, ranges);
  }
};

} // namespace
} // namespace warpsmith::graph
