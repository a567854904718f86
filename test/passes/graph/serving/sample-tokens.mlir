// runtime/python/sampling_test.py checks the distributions.

// RUN: warpsmith-opt %s --graph-sample-tokens=method=greedy | FileCheck %s --check-prefix=GREEDY
// RUN: warpsmith-opt %s --graph-sample-tokens=method=top-k | FileCheck %s --check-prefix=TOP
// RUN: not warpsmith-opt %s --graph-sample-tokens=method=best 2>&1 | FileCheck %s --check-prefix=BAD

// GREEDY: (%arg0: !graph.tensor<[n, 1, 99] x bf16>) -> (!graph.tensor<[n, 1] x i64> {graph.name = "tokens"})
// GREEDY-COUNT-1: graph.reduce max
// GREEDY-NOT: graph.reduce

// The threshold takes a step for each bit of a logit.
// TOP: {graph.name = "seeds"}{{.*}}{graph.name = "temperature"}{{.*}}<[n] x i32> {graph.name = "top_k"})
// TOP-COUNT-16: graph.reduce sum
// TOP-NOT: graph.reduce sum

// BAD: there is no method 'best'

!logits = !graph.tensor<[n, 1, 99] x bf16>
func.func @model(%x: !logits) -> (!logits {graph.name = "logits"}) {
  return %x : !logits
}
