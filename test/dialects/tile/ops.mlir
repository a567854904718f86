// Every op, type and attribute prints as it was written, and survives the generic form.
// RUN: warpsmith-opt %s | warpsmith-opt | FileCheck %s
// RUN: warpsmith-opt %s --mlir-print-op-generic | warpsmith-opt | FileCheck %s

// CHECK-DAG: #[[$LANES:.*]] = #tile.layout<registers [], lanes [32:(0, 1)], warps []>
// CHECK-DAG: #[[$ACC:.*]] = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
// CHECK-DAG: ![[$TMA:.*]] = !tile.ring<tma, 4 x [<128x64xf16, swizzle 128>, <64x64xf16, swizzle 128, transposed>]>
// CHECK-DAG: ![[$ASYNC:.*]] = !tile.ring<cp_async, 2 x [<16x16xf16, swizzle 32>]>

// Digits that continue each other merge, and digits of size 1 go.
#lanes = #tile.layout<registers [1:(0, 7)], lanes [4:(0, 1), 8:(0, 4)], warps []>
#acc = #tile.layout<registers [2:(0, 1), 2:(8, 0), 8:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps [4:(16, 0)]>
#a = #tile.layout<registers [2:(0, 1), 2:(8, 0), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#b = #tile.layout<registers [2:(0, 1), 2:(0, 8)], lanes [4:(0, 2), 8:(1, 0)], warps []>
#c = #tile.layout<registers [2:(0, 1), 2:(8, 0)], lanes [4:(0, 2), 8:(1, 0)], warps []>

!tma = !tile.ring<tma, 4 x [<128x64xf16, swizzle 128>, <64x64xf16, swizzle 128, transposed>]>
!async = !tile.ring<cp_async, 2 x [<16x16xf16, swizzle 32>]>
!map = !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
!square = !tile.smem<64x64xf16, swizzle 128>
!half = !tile.smem<64x64xf16, swizzle 128, panel 16384>
!transposed = !tile.smem<64x64xf16, swizzle 128, transposed>
!small = !tile.smem<16x16xf16, swizzle 32>
!pending = !tile.pending<64x64xf32, #acc>
!row = !tile.frag<1x32xi32, #lanes>

// CHECK-LABEL: tile.kernel @specialized(
// CHECK-SAME: %arg0: !tile.tensor_map<f16, rank 2, box 64, swizzle 128>
// CHECK-SAME: {tile.from = #tile.strided<<operand 0> + 0, extents [4096, m], strides [4096]>}
// CHECK-SAME: %arg1: i32 {tile.from = #sym.dim<m>})
// CHECK-SAME: cluster = 2 : i32, grid = #sym.dim<m>, target = "sm_90a", warps = 12 : i32}
tile.kernel @specialized(
    %map: !map {tile.from = #tile.strided<<operand 0> + 0, extents [4096, m], strides [4096]>},
    %m: i32 {tile.from = #sym.dim<m>})
    attributes {target = "sm_90a", warps = 12 : i32, cluster = 2 : i32, grid = #sym.dim<m>} {
  // CHECK-NEXT: %[[RANK:.*]] = tile.rank
  // CHECK-NEXT: %[[INDEX:.*]] = tile.cluster_index
  // CHECK-NEXT: %[[RING:.*]] = tile.ring consumers 4 multicast : ![[$TMA]]
  %rank = tile.rank
  %index = tile.cluster_index
  %ring = tile.ring consumers 4 multicast : !tma
  %zero = arith.constant 0 : i32
  // CHECK: tile.roles {
  tile.roles {
    // CHECK-NEXT: tile.role 2 x 4 warps registers 232 {
    tile.role 2 x 4 warps registers 232 {
    ^bb0(%group: i32):
      // CHECK: tile.skip %[[RING]], %{{.*}} : ![[$TMA]]
      // CHECK-NEXT: tile.work %arg1 alternating {
      tile.skip %ring, %group : !tma
      tile.work %m alternating {
      ^bb0(%item: i32):
        // CHECK: tile.turn take
        // CHECK-NEXT: %[[STAGE:.*]]:2 = tile.wait %[[RING]] : ![[$TMA]]
        // CHECK-NEXT: %[[A:.*]] = tile.subview %[[STAGE]]#0[%{{.*}}, %{{.*}}] : !tile.smem<128x64xf16, swizzle 128> -> !tile.smem<64x64xf16, swizzle 128, panel 16384>
        tile.turn take
        %whole, %b = tile.wait %ring : !tma
        %a = tile.subview %whole[%zero, %zero] : !tile.smem<128x64xf16, swizzle 128> -> !half
        // CHECK-NEXT: %[[P:.*]] = tile.mma %[[A]], %[[STAGE]]#1 : {{.*}} -> !tile.pending<64x64xf32, #[[$ACC]]>
        // CHECK-NEXT: %[[Q:.*]] = tile.mma %[[A]], %[[STAGE]]#1, %[[P]] :
        // CHECK-NEXT: tile.turn pass
        // CHECK-NEXT: tile.await leaving 1{{$}}
        // CHECK-NEXT: tile.await leaving 0 (%[[Q]] : !tile.pending<64x64xf32, #[[$ACC]]>)
        // CHECK-NEXT: tile.release %[[RING]] : ![[$TMA]]
        %p = tile.mma %a, %b : !half, !transposed -> !pending
        %q = tile.mma %a, %b, %p : !half, !transposed, !pending -> !pending
        tile.turn pass
        tile.await leaving 1
        %sums = tile.await leaving 0 (%q : !pending)
        tile.release %ring : !tma
      }
      // CHECK: tile.close %[[RING]] : ![[$TMA]]
      // CHECK-NEXT: %[[OUT:.*]] = tile.alloc : !tile.smem<64x64xf16, swizzle 128>
      // CHECK-NEXT: tile.load %[[OUT]][0, 0] from %[[RANK]] : {{.*}} -> !tile.frag<64x64xf16, #[[$ACC]]>
      // CHECK-NEXT: tile.copy_out %[[OUT]], %arg0[%{{.*}}, %[[INDEX]]] :
      // CHECK-NEXT: tile.drain leaving 1
      // CHECK-NEXT: tile.sync role
      // CHECK-NEXT: tile.publish
      tile.close %ring : !tma
      %out = tile.alloc : !square
      %theirs = tile.load %out[0, 0] from %rank : !square -> !tile.frag<64x64xf16, #acc>
      tile.copy_out %out, %map[%zero, %index] : !square, !map
      tile.drain leaving 1
      tile.sync role
      tile.publish
    }
    // CHECK: tile.role 1 x 4 warps registers 40 single {
    tile.role 1 x 4 warps registers 40 single {
    ^bb0(%group: i32):
      // CHECK: %[[FREE:.*]]:2 = tile.acquire %[[RING]] : ![[$TMA]]
      // CHECK-NEXT: tile.copy %arg0[%{{.*}}, %[[INDEX]]], %[[FREE]]#1 via %[[RING]] multicast :
      // CHECK-NEXT: tile.commit %[[RING]] : ![[$TMA]]
      %a, %b = tile.acquire %ring : !tma
      tile.copy %map[%zero, %index], %b via %ring multicast : !map, !transposed, !tma
      tile.commit %ring : !tma
    }
  }
  // CHECK: tile.sync cluster
  tile.sync cluster
}

// CHECK-LABEL: tile.kernel @multistage(%arg0: !tile.buffer<f16> {tile.from = #tile.memory<operand 0>}
tile.kernel @multistage(%x: !tile.buffer<f16> {tile.from = #tile.memory<operand 0>},
                        %n: i32 {tile.from = #sym.dim<n>}, %at: i64 {tile.from = #sym.dim<8*n>})
    attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<1>} {
  // CHECK-NEXT: %[[RING:.*]] = tile.ring : ![[$ASYNC]]
  // CHECK: %[[VIEW:.*]] = tile.view %arg0 + %arg2, extents [%arg1, %arg1], pitch %arg2, step %{{.*}} : !tile.buffer<f16> -> !tile.view<f16, align 8>
  // CHECK: tile.copy %[[VIEW]][%arg1, %arg1], %[[TILE:.*]] via %[[RING]] :
  %ring = tile.ring : !async
  %one = arith.constant 1 : i64
  %view = tile.view %x + %at, extents [%n, %n], pitch %at, step %one
      : !tile.buffer<f16> -> !tile.view<f16, align 8>
  %tile = tile.acquire %ring : !async
  tile.copy %view[%n, %n], %tile via %ring : !tile.view<f16, align 8>, !small, !async
  // CHECK-NEXT: %[[A:.*]] = tile.load %[[TILE]][0, 0] :
  // CHECK-NEXT: %[[B:.*]] = tile.slice %[[A]][8, 0] : !tile.frag<16x16xf16, #{{.*}}> -> !tile.frag<8x16xf16, #{{.*}}>
  // CHECK-NEXT: %[[C:.*]] = tile.mma %[[A]], %[[B]] : {{.*}} -> !tile.frag<16x8xf32,
  // CHECK-NEXT: tile.transpose %[[C]] : !tile.frag<16x8xf32,
  %a = tile.load %tile[0, 0] : !small -> !tile.frag<16x16xf16, #a>
  %b = tile.slice %a[8, 0] : !tile.frag<16x16xf16, #a> -> !tile.frag<8x16xf16, #b>
  %c = tile.mma %a, %b : !tile.frag<16x16xf16, #a>, !tile.frag<8x16xf16, #b> -> !tile.frag<16x8xf32, #c>
  %t = tile.transpose %c : !tile.frag<16x8xf32, #c>
  // CHECK-NEXT: %[[AGAIN:.*]] = tile.reuse %[[RING]] at 512 : ![[$ASYNC]] -> !tile.smem<16x16xf16, swizzle 32>
  // CHECK-NEXT: %[[TURNED:.*]] = tile.transpose %[[AGAIN]] :
  // CHECK-NEXT: tile.store %[[A]], %[[TURNED]] : {{.*}}, !tile.smem<16x16xf16, swizzle 32, transposed>
  // CHECK-NEXT: tile.sync group
  %again = tile.reuse %ring at 512 : !async -> !small
  %turned = tile.transpose %again : !small
  tile.store %a, %turned : !tile.frag<16x16xf16, #a>, !tile.smem<16x16xf16, swizzle 32, transposed>
  tile.sync group
}

// CHECK-LABEL: tile.kernel @rows(
// CHECK-SAME: counters = #sym.dim<1>, {{.*}} scratch_bytes = #sym.dim<128*n>
tile.kernel @rows(%scratch: !tile.buffer<i32> {tile.from = #tile.memory<scratch 0>},
                  %counters: !tile.buffer<i32> {tile.from = #tile.memory<counters 0>},
                  %y: !tile.buffer<i32> {tile.from = #tile.memory<result 0>})
    attributes {target = "sm_80", warps = 1 : i32, grid = #sym.dim<n>,
                scratch_bytes = #sym.dim<128*n>, counters = #sym.dim<1>} {
  // CHECK: tile.ticket %arg1[%{{.*}}] of %{{.*}} : !tile.buffer<i32>
  %zero = arith.constant 0 : i32
  %last = tile.ticket %counters[%zero] of %zero : !tile.buffer<i32>
  // CHECK-NEXT: %[[IDS:.*]] = tile.map() : () -> !tile.frag<1x32xi32, #[[$LANES]]> {
  %ids = tile.map() : () -> !row {
  ^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  // CHECK: %[[X:.*]] = tile.gather %arg0(%[[IDS]] : !tile.frag<1x32xi32, #[[$LANES]]>) vector 1 coherent :
  // CHECK: tile.yield %{{.*}}, %{{.*}} : i32, i1
  %x = tile.gather %scratch(%ids : !row) vector 1 coherent : !tile.buffer<i32> -> !row {
  ^bb0(%row: i32, %column: i32, %id: i32):
    tile.yield %id, %last : i32, i1
  }
  // CHECK: tile.reduce maxs %[[X]] : !tile.frag<1x32xi32, #[[$LANES]]>
  // CHECK-NEXT: %[[SUMS:.*]] = tile.scan %[[X]] : !tile.frag<1x32xi32, #[[$LANES]]>
  // CHECK-NEXT: tile.scatter %[[SUMS]], %arg2 vector 1 :
  %most = tile.reduce maxs %x : !row
  %sums = tile.scan %x : !row
  tile.scatter %sums, %y vector 1 : !row, !tile.buffer<i32> {
  ^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  // CHECK: %[[OWN:.*]] = tile.reduce_own addi %[[X]] : !tile.frag<1x32xi32, #[[$LANES]]>
  // CHECK-NEXT: tile.pin %[[OWN]] : !tile.frag<1x32xi32, #[[$LANES]]>
  // CHECK: tile.fetch %arg0[%{{.*}}] : !tile.buffer<i32> -> i32
  %own = tile.reduce_own addi %x : !row
  %pinned = tile.pin %own : !row
  %first = arith.constant 0 : i64
  %scalar = tile.fetch %scratch[%first] : !tile.buffer<i32> -> i32
}

#runs = #tile.layout<registers [4:(0, 1)], lanes [32:(0, 4)], warps [2:(0, 128)]>
!long = !tile.frag<1x256xi32, #runs>

// CHECK-LABEL: tile.kernel @shared_rows(
// CHECK-SAME: phases = 3 : i32
tile.kernel @shared_rows(%y: !tile.buffer<i32> {tile.from = #tile.memory<result 0>})
    attributes {target = "sm_90a", warps = 2 : i32, cluster = 2 : i32, phases = 3 : i32,
                grid = #sym.dim<1>} {
  %x = tile.map() : () -> !long {
  ^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  // CHECK: tile.reduce addi %{{.*}} cluster : !tile.frag<1x256xi32,
  // CHECK-NEXT: %[[RUNNING:.*]] = tile.scan %{{.*}} : !tile.frag<1x256xi32,
  // CHECK-NEXT: tile.scatter %[[RUNNING]], %arg0 vector 1 combine maxs :
  %sum = tile.reduce addi %x cluster : !long
  %running = tile.scan %x : !long
  tile.scatter %running, %y vector 1 combine maxs : !long, !tile.buffer<i32> {
  ^bb0(%row: i32, %column: i32):
    tile.yield %column : i32
  }
  tile.sync cluster
}
