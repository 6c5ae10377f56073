// RUN: deploy-opt %s --tile-build-loops --tile-derive-waits --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// A is free once it is converted. The bias is awaited at its first use, and freed after the loop.
// CHECK: %[[BIAS_DONE:.+]] = tile.load {{.+}} -> (d1) into %[[BIAS:[0-9]+]]
// CHECK: %[[A_DONE:.+]] = tile.load {{.+}} -> (d0 * 256 + d2) {{.+}} into %[[A:[0-9]+]]
// CHECK: tile.wait %[[A_DONE]]
// CHECK-NEXT: tile.call @pack
// CHECK-NEXT: tile.free %[[A]]
// CHECK: tile.wait %[[BIAS_DONE]]
// CHECK-NEXT: tile.call @add
// CHECK-NEXT: tile.store
// CHECK-NEXT: }
// CHECK-NEXT: tile.free %[[BIAS]]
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
