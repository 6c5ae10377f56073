// RUN: deploy-opt %s --tile-write-scripts --split-input-file --verify-diagnostics

!dram = !tile.dram<256 x bf16>
func.func @f() {
  // expected-error @+1 {{needs --tile-allocate-dram first}}
  %x = tile.tensor inputs : !dram
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs --tile-allocate-memory-tiles first}}
  %h = tile.shards : !tile.shards<8 x f32>
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
#staging = #tile.staging<rowRing = 0, rowBytes = 1024, columnRing = 1024, columnBytes = 1024, outputSlots = 2048, outputSlotBytes = 512, parity = false>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs at 0 : !dram
  %y = tile.tensor outputs at 0 : !dram
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0, cycles = 1, staging = #staging} {
    // expected-error @+1 {{needs --tile-allocate-cores first}}
    %in = tile.alloc [d0 by 32] copies 1 : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] copies 1 : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
#staging = #tile.staging<rowRing = 0, rowBytes = 1024, columnRing = 1024, columnBytes = 1024, outputSlots = 2048, outputSlotBytes = 512, parity = false>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs at 0 : !dram
  %y = tile.tensor outputs at 0 : !dram
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0, cycles = 1, staging = #staging} {
    %in = tile.alloc [d0 by 32] copies 1 at [8192] : !rows
    // expected-error @+1 {{needs --tile-derive-waits first}}
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] copies 1 at [16384] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

// Each core must drop the slices of the other rows, and has no sink for them.
!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
#staging = #tile.staging<rowRing = 0, rowBytes = 1024, columnRing = 1024, columnBytes = 1024, outputSlots = 2048, outputSlotBytes = 512, parity = false>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs at 0 : !dram
  %y = tile.tensor outputs at 0 : !dram
  // expected-error @+1 {{needs --tile-allocate-cores first}}
  tile.nest sizes [256] tiling <tile = [128], rows = 2, rowDim = 0, columnDim = 0>
      attributes {program = 0, cycles = 1, staging = #staging} {
    %in = tile.alloc [d0 by 32] copies 1 at [8192] : !rows
    %done = tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] copies 1 at [16384] : !rows
    tile.wait %done
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.free %in : !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}
