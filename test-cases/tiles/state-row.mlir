// A state of 16 rows. output0 is what it held, row `position` then becomes input0, and output1 is
// what it holds afterwards.

!row = !tile.dram<256 x bf16>
!table = !tile.dram<4096 x bf16>
!rows = !tile.core<bf16, rows>

kernel.map @copy elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}

func.func @main() {
  %position = tile.scalar "position" from 0 to 15
  %x = tile.tensor inputs : !row
  %state = tile.tensor state {state = 0} : !table
  %before = tile.tensor outputs : !table
  %after = tile.tensor outputs : !table
  tile.bind %x offset 0 shape [256] strides [1] : !row
  tile.bind result %before offset 0 shape [16, 256] strides [256, 1] : !table
  tile.bind result %after offset 0 shape [16, 256] strides [256, 1] : !table

  tile.nest sizes [4096] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %state (d0) -> (d0) into %in : !table, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %before (d0) -> (d0) : !rows, !table
  }
  tile.nest sizes [256] tiling <tile = [32], rows = 2, rowDim = 0, columns = 2, columnDim = 0> {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %in : !row, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %state (d0)[s0] -> (d0 + s0 * 256) with %position in_place : !rows, !table
  }
  tile.nest sizes [4096] {
    %in = tile.alloc [d0 by 32] : !rows
    tile.load %state (d0) -> (d0) into %in : !table, !rows
    %out = tile.alloc [d0 by 32] : !rows
    tile.call @copy(%in) into %out along [-1, -1, 0] : (!rows) -> !rows
    tile.store %out into %after (d0) -> (d0) : !rows, !table
  }
  return
}
