// RUN: deploy-opt %s --to-tiles --to-phases --split-input-file --verify-diagnostics | FileCheck %s

// A row's script and its two tiles pass through a ring. The tiles are one sweep of DRAM.
// CHECK-LABEL: @chain
// CHECK: array.task <(0, 1) s2mm 5> runs {{[0-9]+}} [#array.descriptor<{{.+}} acquire = 12, release = 13>]
// CHECK-NEXT: array.task <(0, 1) mm2s 2> runs {{[0-9]+}} [#array.descriptor<{{.+}} acquire = 13, release = 12>]
// CHECK: array.task <(0, 0) mm2s 1> runs 1 [#array.descriptor<buffer = inputs, address = 0, words = 128>]{{$}}
// CHECK: array.task <(0, 1) s2mm 0> runs 2
// CHECK-NEXT: array.task <(0, 1) mm2s 1> runs 2
// CHECK-NEXT: array.task <(0, 0) s2mm 0> runs 1 [#array.descriptor<buffer = scratch, address = 0, words = 128>]

// The second nest's input has to wait for the first.
// CHECK: <buffer = scratch, address = 0, words = 128>] {dependent}
// CHECK-COUNT-8: <buffer = state, address = {{[0-9]+}}, words = 4>
// CHECK-NOT: tile.nest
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

// The host sets the runs of each task that serves a loop with a run-time count, or its length.
// CHECK: array.task <(0, 1) mm2s 2> runs 8 count <name = "n", scale = 1>
// CHECK: array.task <(0, 0) mm2s 1> runs 1 [#array.descriptor<buffer = inputs, address = 0, words = 128, length = <name = "n", scale = 16>>]
!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tile.scalar "n" from 1 to 8
  %x = tile.tensor inputs : !dram
  %y = tile.tensor outputs : !dram
  tile.nest sizes [256] tiling <tile = [32]> attributes {program = 0} {
    scf.for %i = %c0 to %n step %c1 {
      %in = tile.alloc [d0 by 32] : !rows
      tile.load %x (d0) -> (d0) at [d0: %i] into %in : !dram, !rows
      %out = tile.alloc [d0 by 32] : !rows
      tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
      tile.store %out into %y (d0) -> (d0) at [d0: %i] : !rows, !dram
    }
  }
  return
}

// -----

!dram = !tile.dram<4160 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tile.scalar "n" from 1 to 65
  %x = tile.tensor inputs : !dram
  %y = tile.tensor outputs : !dram
  // expected-error @+1 {{has a loop with a run-time count whose copies are more than one task can repeat}}
  tile.nest sizes [65, 32] tiling <tile = [1, 32]> attributes {program = 0} {
    scf.for %i = %c0 to %n step %c1 {
      %in = tile.alloc [d1 by 32] : !rows
      tile.load %x (d0, d1) -> (d0 * 64 + d1) at [d0: %i] into %in : !dram, !rows
      %out = tile.alloc [d1 by 32] : !rows
      tile.call @copy(%in) into %out along [-1, -1, 1] : (!rows) -> !rows
      tile.store %out into %y (d0, d1) -> (d0 * 64 + d1) at [d0: %i] : !rows, !dram
    }
  }
  return
}

// -----

!dram = !tile.dram<8224 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tile.scalar "n" from 1 to 257
  %x = tile.tensor inputs : !dram
  %y = tile.tensor outputs : !dram
  // expected-error @+1 {{has a loop with a run-time count of more steps than a task has runs}}
  tile.nest sizes [8224] tiling <tile = [32]> attributes {program = 0} {
    scf.for %i = %c0 to %n step %c1 {
      %in = tile.alloc [d0 by 32] : !rows
      tile.load %x (d0) -> (d0) at [d0: %i] into %in : !dram, !rows
      %out = tile.alloc [d0 by 32] : !rows
      tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
      tile.store %out into %y (d0) -> (d0) at [d0: %i] : !rows, !dram
    }
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
!shards = !tile.shards<256 x bf16>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %y = tile.tensor outputs : !dram
  %h = tile.shards : !shards
  // expected-error @+1 {{expected shards to come on the column streams}}
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %h (d0) -> (d0) into %in : !shards, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
!shards = !tile.shards<256 x bf16>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  %h = tile.shards : !shards
  // expected-error @+1 {{has a column whose tiles do not lie wholly in its own shard}}
  tile.nest sizes [256] tiling <tile = [128], columns = 2, columnDim = 0> attributes {program = 0} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %h (d0) -> (d0) : !rows, !shards
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
!huge = !tile.dram<4294967296 x bf16>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %n = tile.scalar "n" from 0 to 3
  %x = tile.tensor inputs : !huge
  %y = tile.tensor outputs : !dram
  // expected-error @+1 {{has a run-time offset that reaches past 4 GiB}}
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0)[s0] -> (d0 + s0 * 1073741824) with %n into %in : !huge, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}
