// RUN: deploy-opt %s --tile-build-loops --tile-allocate-memory-tiles=bytes=300000 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s
// RUN: not deploy-opt %s --tile-build-loops --tile-allocate-memory-tiles=bytes=270000 --split-input-file \
// RUN:   | FileCheck %s --check-prefix=TIGHT

// Two rings and the four output slots take 64 KiB each. The second nest begins at the other end, and
// gets a shorter ring for its rows. With less memory it must wait for the first to end. Shards lie at the top.
// CHECK: tile.shards at 299488
// CHECK: attributes {cycles = 1 : i64, staging = #tile.staging<rowRing = 131072, rowBytes = 65536, columnRing = 65536, columnBytes = 65536, outputSlots = 0,
// CHECK: attributes {cycles = 1 : i64, staging = #tile.staging<rowRing = 201184, rowBytes = 32768, columnRing = 233952, {{.+}} parity = true>
// TIGHT: attributes {cycles = 1 : i64, staging
// TIGHT: attributes {cycles = 1 : i64, exclusive, staging
!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
!shards = !tile.shards<256 x bf16>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  %y = tile.tensor outputs : !dram
  %h = tile.shards : !shards
  tile.nest sizes [256] tiling <tile = [256]> attributes {cycles = 1} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %h (d0) -> (d0) : !rows, !shards
  }
  tile.nest sizes [256] tiling <tile = [256]> attributes {cycles = 1} {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %h (d0) -> (d0) into %in : !shards, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{does not fit the memory tiles}}
  %h = tile.shards : !tile.shards<200000 x bf16>
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
!shards = !tile.shards<100000 x bf16>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  %h = tile.shards : !shards
  // expected-error @+1 {{has streams whose buffers do not fit the 300000 bytes of a memory tile}}
  tile.nest sizes [256] tiling <tile = [256]> attributes {cycles = 1} {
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
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  %y = tile.tensor outputs : !dram
  // expected-error @+1 {{has replayed loops whose steps do not each bring one panel that fits}}
  tile.nest sizes [256] tiling <tile = [128], resident = true> attributes {cycles = 1} {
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
  // expected-error @+1 {{needs --tile-split-dispatches first}}
  tile.nest sizes [256] tiling <tile = [256]> {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}
