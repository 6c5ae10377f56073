// Two products share their left operand, and two results of different widths leave each tile:
// output0 = input0 x input1', and output1 = output0 * (input0 x input2'). The search finds the tiling.

!input = !tile.dram<96000 x bf16>
!weights = !tile.dram<63360 x bf16>
!wide = !tile.dram<59400 x f32>
!narrow = !tile.dram<59400 x bf16>
!blocks = !tile.core<bf16, blocks>
!panel = !tile.core<f32, bfp16>
!sums = !tile.core<f32, blocks>

kernel.pack @pack bf16
kernel.matmul @matmul bfp16
kernel.map @multiply elementwise (%x: f32, %y: f32) -> bf16 {
  %product = arith.mulf %x, %y : f32
  kernel.yield %product : f32
}

func.func @main() {
  %x = tile.tensor inputs : !input
  %u = tile.tensor inputs : !weights
  %v = tile.tensor inputs : !weights
  %y = tile.tensor outputs : !wide
  %z = tile.tensor outputs : !narrow
  tile.bind %x offset 0 shape [300, 320] strides [320, 1] : !input
  tile.bind %u offset 0 shape [198, 320] strides [320, 1] : !weights
  tile.bind %v offset 0 shape [198, 320] strides [320, 1] : !weights
  tile.bind result %y offset 0 shape [300, 198] strides [198, 1] : !wide
  tile.bind result %z offset 0 shape [300, 198] strides [198, 1] : !narrow

  tile.nest sizes [300, 198, 320] reduces [2] {
    %a = tile.alloc [d0 by 16][d2 by 32] : !blocks
    tile.load %x (d0, d1, d2) -> (d0 * 320 + d2) into %a : !input, !blocks
    %lhs = tile.alloc [d0 by 16][d2 by 32] : !panel
    tile.call @pack(%a) into %lhs : (!blocks) -> !panel

    %b = tile.alloc [d1 by 16][d2 by 32] : !blocks
    tile.load %u (d0, d1, d2) -> (d1 * 320 + d2) into %b : !weights, !blocks
    %first = tile.alloc [d1 by 16][d2 by 32] : !panel
    tile.call @pack(%b) into %first : (!blocks) -> !panel
    %gate = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @matmul(%lhs, %first) into %gate accumulates : (!panel, !panel) -> !sums

    %c = tile.alloc [d1 by 16][d2 by 32] : !blocks
    tile.load %v (d0, d1, d2) -> (d1 * 320 + d2) into %c : !weights, !blocks
    %second = tile.alloc [d1 by 16][d2 by 32] : !panel
    tile.call @pack(%c) into %second : (!blocks) -> !panel
    %up = tile.alloc [d0 by 16][d1 by 16] : !sums
    tile.call @matmul(%lhs, %second) into %up accumulates : (!panel, !panel) -> !sums

    tile.store %gate into %y (d0, d1, d2) -> (d0 * 198 + d1) : !sums, !wide
    %product = tile.alloc [d0 by 16][d1 by 16] : !blocks
    tile.call @multiply(%gate, %up) into %product : (!sums, !sums) -> !blocks
    tile.store %product into %z (d0, d1, d2) -> (d0 * 198 + d1) : !blocks, !narrow
  }
  return
}
