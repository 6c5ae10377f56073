// RUN: deploy-opt %s --tile-derive-dependences --split-input-file --verify-diagnostics | FileCheck %s

// The second nest waits for nothing. The third reads what the first wrote, and overwrites what the
// second read.
// CHECK: %[[FIRST:.+]] = tile.nest
// CHECK-NOT: after
// CHECK: %[[SECOND:.+]] = tile.nest
// CHECK-NOT: after
// CHECK: tile.nest
// CHECK: tile.load {{.+}} after %[[FIRST]]
// CHECK: tile.store {{.+}} in_place after %[[SECOND]]
!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  %a = tile.tensor scratch : !dram
  %s = tile.tensor state : !dram
  %y = tile.tensor outputs : !dram
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %a (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %s (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %a (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %s (d0) -> (d0) in_place : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %s = tile.tensor state : !dram
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %s (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    // expected-error @+1 {{overwrites a tensor that its own nest reads}}
    tile.store %out into %s (d0) -> (d0) in_place : !rows, !dram
  }
  return
}
