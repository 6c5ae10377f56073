// RUN: deploy-opt %s --tile-issue-tasks --split-input-file --verify-diagnostics

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
#staging = #tile.staging<rowRing = 0, rowBytes = 1024, columnRing = 1024, columnBytes = 1024, outputSlots = 2048, outputSlotBytes = 512, parity = false>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
array.buffers [0, 0, 100, 0, 0] constants dense_resource<weights> : tensor<100xui8>
func.func @f() {
  %x = tile.tensor inputs at 0 : !dram
  %y = tile.tensor outputs at 0 : !dram
  // expected-error @+1 {{needs --tile-write-scripts first}}
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0, cycles = 1, staging = #staging} {
    %in = tile.alloc [d0 by 32] copies 1 at [8192] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] copies 1 at [16384] : !rows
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
array.buffers [0, 0, 100, 0, 0] constants dense_resource<weights> : tensor<100xui8>
func.func @f() {
  %x = tile.tensor inputs at 0 : !dram
  %y = tile.tensor outputs at 0 : !dram
  array.phase attributes {boots, cycles = 1, program = 0} {
  }
  // expected-error @+1 {{needs --tile-paginate first}}
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0, cycles = 1, staging = #staging} {
    %in = tile.alloc [d0 by 32] copies 1 at [8192] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] copies 1 at [16384] : !rows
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
array.buffers [0, 0, 100, 0, 0] constants dense_resource<weights> : tensor<100xui8>
func.func @f() {
  %w = arith.constant dense<1.0> : tensor<256xf32>
  %x = tile.tensor inputs at 0 : !dram
  %y = tile.tensor outputs at 0 : !dram
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0, cycles = 1, staging = #staging} {
    %in = tile.alloc [d0 by 32] copies 1 at [8192] : !rows
    // expected-error @+1 {{needs --tile-pack-constants first}}
    tile.load %w (d0) -> (d0) into %in : tensor<256xf32>, !rows
    %out = tile.alloc [d0 by 32] copies 1 at [16384] : !rows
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
array.buffers [0, 0, 100, 0, 0] constants dense_resource<weights> : tensor<100xui8>
func.func @f() {
  %x = tile.tensor inputs at 0 : !dram
  %y = tile.tensor outputs at 0 : !dram
  array.phase attributes {cycles = 1, program = 0} {
  }
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0, cycles = 1, staging = #staging} {
    %in = tile.alloc [d0 by 32] copies 1 at [8192] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] copies 1 at [16384] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  array.phase attributes {cycles = 1, program = 0} {
  }
  tile.nest sizes [256] tiling <tile = [256]> attributes {program = 0, cycles = 1, staging = #staging} {
    %in = tile.alloc [d0 by 32] copies 1 at [8192] : !rows
    // expected-error @+1 {{needs --tile-derive-dependences first}}
    tile.load %y (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] copies 1 at [16384] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %x (d0) -> (d0) : !rows, !dram
  }
  return
}
