// RUN: deploy-opt %s --tile-build-loops --tile-multi-buffer --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// What the DMA touches comes in pairs, but for the bias, which never changes.
// CHECK-LABEL: @paired
// CHECK: tile.alloc [repeats by 8][d1 by 16] copies 1
// CHECK: tile.alloc [d0 by 16][d1 by 16] copies 1
// CHECK: tile.alloc [d0 by 16][d2 by 32] copies 2
// CHECK: tile.alloc [d0 by 16][d2 by 32] copies 1
// CHECK: tile.alloc [d1 by 16][d2 by 32] copies 2
// CHECK: tile.alloc [d0 by 16][d1 by 16] copies 2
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
func.func @paired() {
  %w = arith.constant dense<1.0> : tensor<256x64xf32>
  %bias = arith.constant dense<2.0> : tensor<64xf32>
  %x = tile.tensor inputs : !tile.dram<32768 x bf16>
  %y = tile.tensor outputs : !tile.dram<8192 x f32>
  tile.nest sizes [128, 64, 256] reduces [2] tiling <tile = [32, 64, 32]> {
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

// Only the weights are in use for all of a product.
// CHECK-LABEL: @partial
// CHECK-NOT: copies 2
// CHECK: tile.alloc [d1 by 16][d2 by 32] copies 2
// CHECK-NOT: copies 2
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
func.func @partial() {
  %w = arith.constant dense<1.0> : tensor<256x64xf32>
  %bias = arith.constant dense<2.0> : tensor<64xf32>
  %x = tile.tensor inputs : !tile.dram<32768 x bf16>
  %y = tile.tensor outputs : !tile.dram<8192 x f32>
  tile.nest sizes [128, 64, 256] reduces [2] tiling <tile = [32, 64, 32], buffering = partial> {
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
