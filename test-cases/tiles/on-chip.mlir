// output0 = max(input0, 0) x input1. The activation never leaves the memory tiles: each column of
// cores makes 32 of its rows, and multiplies the same 32.

!input = !tile.dram<16384 x bf16>
!weights = !tile.dram<4096 x bf16>
!shards = !tile.shards<2048 x bf16>
!output = !tile.dram<16384 x f32>
!rows = !tile.core<bf16, rows>
!blocks = !tile.core<bf16, blocks>
!panel = !tile.core<f32, bfp16>
!sums = !tile.core<f32, blocks>

kernel.map @relu elementwise (%x: bf16) -> bf16 {
  %zero = arith.constant 0.0 : f32
  %y = arith.maximumf %x, %zero : f32
  kernel.yield %y : f32
}
kernel.pack @pack bf16
kernel.pack @pack_transposed bf16 transposed
kernel.matmul @matmul bfp16

func.func @main() {
  %x = tile.tensor inputs : !input
  %w = tile.tensor inputs : !weights
  %h = tile.shards : !shards
  %y = tile.tensor outputs : !output
  tile.bind %x offset 0 shape [256, 64] strides [64, 1] : !input
  tile.bind %w offset 0 shape [64, 64] strides [64, 1] : !weights
  tile.bind result %y offset 0 shape [256, 64] strides [64, 1] : !output

  tile.nest sizes [256, 64] tiling <tile = [8, 32], rows = 4, rowDim = 0, columns = 8, columnDim = 0> {
    %in = tile.alloc [d0][d1 by 32] : !rows
    tile.load %x (d0, d1) -> (d0 * 64 + d1) into %in : !input, !rows
    %out = tile.alloc [d0][d1 by 32] : !rows
    tile.call @relu(%in) into %out along [-1, 0, 1] : (!rows) -> !rows
    tile.store %out into %h (d0, d1) -> (d0 * 64 + d1) : !rows, !shards
  }

  tile.nest sizes [256, 64, 64] reduces [2]
      tiling <tile = [32, 16, 32], rows = 4, rowDim = 1, columns = 8, columnDim = 0> {
    %a = tile.alloc [d0 by 16][d2 by 32] : !blocks
    tile.load %h (d0, d1, d2) -> (d0 * 64 + d2) into %a : !shards, !blocks
    %lhs = tile.alloc [d0 by 16][d2 by 32] : !panel
    tile.call @pack(%a) into %lhs : (!blocks) -> !panel
    %b = tile.alloc [d2 by 32][d1 by 16] : !blocks
    tile.load %w (d0, d1, d2) -> (d2 * 64 + d1) into %b : !weights, !blocks
    %rhs = tile.alloc [d1 by 16][d2 by 32] : !panel
    tile.call @pack_transposed(%b) into %rhs : (!blocks) -> !panel
    %sums = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @matmul(%lhs, %rhs) into %sums accumulates : (!panel, !panel) -> !sums
    tile.store %sums into %y (d0, d1, d2) -> (d0 * 64 + d1) : !sums, !output
  }
  return
}
