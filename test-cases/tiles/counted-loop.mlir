// The first `count` planes of output0 become those of input0 plus input1, and the others stay. Two
// rows of three cores work, so the others have a run-time number of tiles to drop.

!planes = !tile.dram<49152 x f32>
!addend = !tile.dram<384 x f32>
!rows = !tile.core<f32, rows>

kernel.map @add elementwise (%x: f32, %y: f32) -> f32 {
  %sum = arith.addf %x, %y : f32
  kernel.yield %sum : f32
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %count = tile.scalar "count" from 1 to 16
  %x = tile.tensor inputs : !planes
  %b = tile.tensor inputs : !addend
  %y = tile.tensor outputs : !planes
  tile.bind %x offset 0 shape [16, 8, 384] strides [3072, 384, 1] : !planes
  tile.bind %b offset 0 shape [384] strides [1] : !addend
  tile.bind result %y offset 0 shape [16, 8, 384] strides [3072, 384, 1] : !planes

  tile.nest sizes [16, 8, 384]
      tiling <tile = [1, 1, 128], rows = 2, rowDim = 1, columns = 3, columnDim = 2> {
    %addend = tile.alloc [d2 by 32] : !rows
    tile.load %b (d0, d1, d2) -> (d2) into %addend : !addend, !rows
    scf.for %i = %c0 to %count step %c1 {
      scf.for %j = %c0 to %c4 step %c1 {
        %in = tile.alloc [d2 by 32] : !rows
        tile.load %x (d0, d1, d2) -> (d0 * 3072 + d1 * 384 + d2) at [d0: %i, d1: %j] into %in
            : !planes, !rows
        %out = tile.alloc [d2 by 32] : !rows
        tile.call @add(%in, %addend) into %out along [-1, -1, 2] : (!rows, !rows) -> !rows
        tile.store %out into %y (d0, d1, d2) -> (d0 * 3072 + d1 * 384 + d2) at [d0: %i, d1: %j]
            : !rows, !planes
      }
    }
  }
  return
}
