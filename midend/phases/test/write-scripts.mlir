// RUN: deploy-opt %s --to-tiles --tile-split-dispatches --tile-allocate-memory-tiles --tile-write-scripts --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// One core takes a million tiles. Two loads start at once, and then each step starts the next as soon
// as its buffer is free. The script does not grow with the count.
// CHECK-LABEL: @steady
// CHECK: array.script row 0
// CHECK-NEXT: array.if_column below 1
// CHECK-NEXT: array.define 0 <address = [[IN0:[0-9]+]], words = 16
// CHECK-NEXT: array.define 1 <address = [[IN1:[0-9]+]], words = 16
// CHECK: array.start column 0 runs 1
// CHECK-NEXT: array.start column 1 runs 1
// CHECK-NEXT: array.wait column runs 1
// CHECK-NEXT: array.run @copy sizes [1, 1, 32] operands {{\[}}[[IN0]],
// CHECK-NEXT: array.start output 2 runs 1
// CHECK-NEXT: array.start column 0 runs 1
// CHECK: array.repeat 499998 {
// CHECK-COUNT-2: array.run
// CHECK-NOT: array.run
// CHECK: }
// CHECK: array.wait output runs 2

// The cores above it drop what the column's stream brings.
// CHECK: array.script row 1
// CHECK-NOT: array.run
// CHECK: tile.nest
!dram = !tile.dram<32000000 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @steady() {
  %x = tile.tensor inputs : !dram
  %y = tile.tensor outputs : !dram
  tile.nest sizes [32000000] tiling <tile = [32], columnDim = 0> attributes {program = 0} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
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
  %x = tile.tensor inputs : !dram
  %y = tile.tensor outputs : !dram
  // expected-error @+1 {{has tiles that the descriptors of a core or a memory tile cannot walk}}
  tile.nest sizes [256] tiling <tile = [33]> attributes {program = 0} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}
