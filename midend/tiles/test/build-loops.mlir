// RUN: deploy-opt %s --tile-build-loops --split-input-file --verify-diagnostics | FileCheck %s

// The bias is loaded once for each of its tiles, and the sums begin before the loop that reduces. No
// tile is short along k, so nothing is cleared.
// CHECK-NOT: kernel.clear
// CHECK-LABEL: @hoisted
// CHECK: scf.for %[[J:.+]] = %c0 to %c2
// CHECK-NEXT: tile.alloc [repeats by 8]
// CHECK-NEXT: tile.load {{.+}} -> (d1) at [d1: %[[J]]]
// CHECK-NEXT: scf.for %[[I:.+]] = %c0 to %c4
// CHECK-NEXT: %[[SUMS:.+]] = tile.alloc
// CHECK-NEXT: scf.for %[[K:.+]] = %c0 to %c8
// CHECK: tile.call @matmul({{.+}}) at [d2: %[[K]]] into %[[SUMS]]
// CHECK-NEXT: }
// CHECK: tile.store {{.+}} at [d0: %[[I]], d1: %[[J]]]
!blocks = !tile.core<bf16, blocks>
!panel = !tile.core<f32, bfp16>
!sums = !tile.core<f32, blocks>
kernel.clear @clear
kernel.pack @pack bf16
kernel.matmul @matmul bfp16
kernel.map @add elementwise (%x: f32, %y: f32) -> f32 {
  %sum = arith.addf %x, %y : f32
  kernel.yield %sum : f32
}
func.func @hoisted() {
  %w = arith.constant dense<1.0> : tensor<256x64xf32>
  %bias = arith.constant dense<2.0> : tensor<64xf32>
  %x = tile.tensor inputs : !tile.dram<32768 x bf16>
  %y = tile.tensor outputs : !tile.dram<8192 x f32>
  tile.nest sizes [128, 64, 256] reduces [2] tiling <tile = [32, 32, 32], order = [1, 0, 2]> {
    %a = tile.alloc [d0 by 16][d2 by 32] : !blocks
    tile.load %x (d0, d1, d2) -> (d0 * 256 + d2) into %a : !tile.dram<32768 x bf16>, !blocks
    tile.call @clear() into %a along [2] : () -> !blocks
    %lhs = tile.alloc [d0 by 16][d2 by 32] : !panel
    tile.call @pack(%a) into %lhs : (!blocks) -> !panel
    %rhs = tile.alloc [d1 by 16][d2 by 32] : !panel
    tile.load %w (d0, d1, d2) -> (d2 * 64 + d1) into %rhs : tensor<256x64xf32>, !panel
    %sums = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @matmul(%lhs, %rhs) into %sums accumulates : (!panel, !panel) -> !sums
    %b = tile.alloc [repeats by 8][d1 by 16] : !sums
    tile.load %bias (d0, d1, d2) -> (d1) into %b : tensor<64xf32>, !sums
    %out = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @add(%sums, %b) into %out : (!sums, !sums) -> !sums
    tile.store %out into %y (d0, d1, d2) -> (d0 * 64 + d1) : !sums, !tile.dram<8192 x f32>
  }
  return
}

// -----

// The sums of both steps along d1 are held, so A is converted once for both. 24 rows leave room that
// nothing fills, and the last tile along k is short.
// CHECK-LABEL: @held
// CHECK: %[[SUMS:.+]] = tile.alloc [d0 by 16][d1 by 16] parts copies 2
// CHECK-NEXT: scf.for %[[K:.+]] = %c0 to %c4
// CHECK-NEXT: tile.alloc [d0 by 16][d2 by 32] zeroed @clear
// CHECK: tile.call @clear
// CHECK: tile.call @pack
// CHECK-NEXT: scf.for %[[J:.+]] = %c0 to %c2
// CHECK-NEXT: tile.pick %[[SUMS]][%[[J]]]
// CHECK: arith.cmpi eq, %[[K]], %c3
// CHECK-NEXT: scf.if
// CHECK: tile.store
!blocks = !tile.core<bf16, blocks>
!panel = !tile.core<f32, bfp16>
!sums = !tile.core<f32, blocks>
kernel.clear @clear
kernel.pack @pack bf16
kernel.matmul @matmul bfp16
kernel.map @add elementwise (%x: f32, %y: f32) -> f32 {
  %sum = arith.addf %x, %y : f32
  kernel.yield %sum : f32
}
func.func @held() {
  %w = arith.constant dense<1.0> : tensor<256x64xf32>
  %bias = arith.constant dense<2.0> : tensor<64xf32>
  %x = tile.tensor inputs : !tile.dram<32768 x bf16>
  %y = tile.tensor outputs : !tile.dram<8192 x f32>
  tile.nest sizes [128, 64, 250] reduces [2] tiling <tile = [24, 32, 64], order = [0, 2, 1]> {
    %a = tile.alloc [d0 by 16][d2 by 32] : !blocks
    tile.load %x (d0, d1, d2) -> (d0 * 256 + d2) into %a : !tile.dram<32768 x bf16>, !blocks
    tile.call @clear() into %a along [2] : () -> !blocks
    %lhs = tile.alloc [d0 by 16][d2 by 32] : !panel
    tile.call @pack(%a) into %lhs : (!blocks) -> !panel
    %rhs = tile.alloc [d1 by 16][d2 by 32] : !panel
    tile.load %w (d0, d1, d2) -> (d2 * 64 + d1) into %rhs : tensor<256x64xf32>, !panel
    %sums = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @matmul(%lhs, %rhs) into %sums accumulates : (!panel, !panel) -> !sums
    %b = tile.alloc [repeats by 8][d1 by 16] : !sums
    tile.load %bias (d0, d1, d2) -> (d1) into %b : tensor<64xf32>, !sums
    %out = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @add(%sums, %b) into %out : (!sums, !sums) -> !sums
    tile.store %out into %y (d0, d1, d2) -> (d0 * 64 + d1) : !sums, !tile.dram<8192 x f32>
  }
  return
}

// -----

!blocks = !tile.core<bf16, blocks>
!panel = !tile.core<f32, bfp16>
!sums = !tile.core<f32, blocks>
kernel.clear @clear
kernel.pack @pack bf16
kernel.matmul @matmul bfp16
kernel.map @add elementwise (%x: f32, %y: f32) -> f32 {
  %sum = arith.addf %x, %y : f32
  kernel.yield %sum : f32
}
func.func @product() {
  %w = arith.constant dense<1.0> : tensor<256x64xf32>
  %bias = arith.constant dense<2.0> : tensor<64xf32>
  %x = tile.tensor inputs : !tile.dram<32768 x bf16>
  %y = tile.tensor outputs : !tile.dram<8192 x f32>
  // expected-error @+1 {{expected at most one loop, of two steps, inside those that reduce}}
  tile.nest sizes [128, 64, 256] reduces [2] tiling <tile = [32, 16, 32], order = [0, 2, 1]> {
    %a = tile.alloc [d0 by 16][d2 by 32] : !blocks
    tile.load %x (d0, d1, d2) -> (d0 * 256 + d2) into %a : !tile.dram<32768 x bf16>, !blocks
    tile.call @clear() into %a along [2] : () -> !blocks
    %lhs = tile.alloc [d0 by 16][d2 by 32] : !panel
    tile.call @pack(%a) into %lhs : (!blocks) -> !panel
    %rhs = tile.alloc [d1 by 16][d2 by 32] : !panel
    tile.load %w (d0, d1, d2) -> (d2 * 64 + d1) into %rhs : tensor<256x64xf32>, !panel
    %sums = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @matmul(%lhs, %rhs) into %sums accumulates : (!panel, !panel) -> !sums
    %b = tile.alloc [repeats by 8][d1 by 16] : !sums
    tile.load %bias (d0, d1, d2) -> (d1) into %b : tensor<64xf32>, !sums
    %out = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @add(%sums, %b) into %out : (!sums, !sums) -> !sums
    tile.store %out into %y (d0, d1, d2) -> (d0 * 64 + d1) : !sums, !tile.dram<8192 x f32>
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
  // expected-error @+1 {{needs --tile-choose-tilings first}}
  tile.nest sizes [256] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !dram, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %y (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{needs --tile-select-kernels first}}
  %x = array.tensor inputs : memref<128xf32>
  return
}
