// RUN: deploy-opt %s --tile-build-loops --tile-pack-constants --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// A panel of 16x64 takes 288 words, and a bias 128. Each step along d1 has four panels and then its
// bias, although the bias is loaded first. Both columns carry the same ones, which are kept once.
// CHECK: array.buffers [0, 0, 10240, 0, 0]
// CHECK: -> (d1) {{.+}} packed <starts = [1152, 1152], steps = [0, 1280, 0]>
// CHECK: -> (d2 * 64 + d1) {{.+}} packed <starts = [0, 0], steps = [0, 1280, 288]>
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
  tile.nest sizes [128, 64, 256] reduces [2] tiling <tile = [32, 16, 64], order = [1, 0, 2], columns = 2, columnDim = 1> {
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
