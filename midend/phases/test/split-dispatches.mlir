// RUN: deploy-opt %s --to-tiles --tile-split-dispatches --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// Another program is loaded only after a roll call, in which each core sends one word.
// CHECK: attributes {begins_dispatch, boots, cycles = {{[1-9][0-9]*}} : i64, program = 0
// CHECK: attributes {cycles = {{[1-9][0-9]*}} : i64, program = 0
// CHECK: tile.tensor state at 0 : !tile.dram<32 x i32>
// CHECK-NEXT: tile.nest sizes [8, 4]
// CHECK: attributes {boots, cycles = {{[1-9][0-9]*}} : i64, program = 1
!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @chain() {
  %x = tile.tensor inputs : !dram
  %a = tile.tensor scratch : !dram
  %b = tile.tensor scratch : !dram
  %y = tile.tensor outputs : !dram
  tile.nest sizes [256] tiling <tile = [128]> attributes {program = 0} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %a (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] tiling <tile = [128]> attributes {program = 0} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %a (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %b (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] tiling <tile = [128]> attributes {program = 1} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %b (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

// A dispatch finds the cores idle, so it needs no roll call. None begins while shards hold a tensor.
// CHECK-LABEL: @short
// CHECK: attributes {begins_dispatch, boots
// CHECK-NOT: tile.tensor state
// CHECK: attributes {begins_dispatch, boots
// CHECK-NOT: begins_dispatch
!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
!shards = !tile.shards<256 x bf16>
module attributes {array.target = {longest_dispatch_us = 1.0}} {
  kernel.map @copy elementwise (%x: bf16) -> bf16 {
    kernel.yield %x : f32
  }
  func.func @short() {
    %x = tile.tensor inputs : !dram
    %a = tile.tensor scratch : !dram
    %y = tile.tensor outputs : !dram
    %h = tile.shards : !shards
    tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0} {
      %in = tile.alloc [d0 by 32] : !rows
      tile.load %x (d0) -> (d0) into %in : !dram, !rows
      %out = tile.alloc [d0 by 32] : !rows
      tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
      tile.store %out into %a (d0) -> (d0) : !rows, !dram
    }
    tile.nest sizes [256] tiling <tile = [256]> attributes {program = 1} {
      %in = tile.alloc [d0 by 32] : !rows
      tile.load %a (d0) -> (d0) into %in : !dram, !rows
      %out = tile.alloc [d0 by 32] : !rows
      tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
      tile.store %out into %h (d0) -> (d0) : !rows, !shards
    }
    tile.nest sizes [256] tiling <tile = [256]> attributes {program = 1} {
      %in = tile.alloc [d0 by 32] : !rows
      tile.load %h (d0) -> (d0) into %in : !shards, !rows
      %out = tile.alloc [d0 by 32] : !rows
      tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
      tile.store %out into %y (d0) -> (d0) : !rows, !dram
    }
    return
  }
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
  // expected-error @+1 {{needs --tile-assign-programs first}}
  tile.nest sizes [256] tiling <tile = [256]> {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}
