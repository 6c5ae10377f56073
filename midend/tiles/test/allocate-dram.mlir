// RUN: deploy-opt %s --tile-allocate-dram | FileCheck %s

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}

// Each tensor has 512 bytes. One that nest 1 reads last is free for nest 3.
// CHECK: tile.tensor inputs at 0
// CHECK-NEXT: tile.tensor scratch at 0
// CHECK-NEXT: tile.tensor scratch at 512
// CHECK-NEXT: tile.tensor scratch at 1024
// CHECK-NEXT: tile.tensor scratch at 0
func.func @chain() {
  %x = tile.tensor inputs : !dram
  %a = tile.tensor scratch : !dram
  %b = tile.tensor scratch : !dram
  %c = tile.tensor scratch : !dram
  %d = tile.tensor scratch : !dram
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %a (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %a (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %b (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %b (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %c (d0) -> (d0) : !rows, !dram
  }
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %c (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %d (d0) -> (d0) : !rows, !dram
  }
  return
}

// Functions share the scratch buffer, and no other.
// CHECK: tile.tensor inputs at 512
// CHECK-NEXT: tile.tensor scratch at 0
func.func @second() {
  %x = tile.tensor inputs : !dram
  %a = tile.tensor scratch : !dram
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %a (d0) -> (d0) : !rows, !dram
  }
  return
}
