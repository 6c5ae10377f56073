// RUN: deploy-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @+1 {{cannot lie in the constants buffer}}
  %x = tile.tensor constants : !tile.dram<256 x bf16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected the address of a word, found 2}}
  %x = tile.tensor inputs at 2 : !tile.dram<256 x bf16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected an f32 border for floats}}
  %x = tile.tensor state border(1 : i32) : !tile.dram<256 x bf16>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected a range of at least two values}}
  %n = tile.scalar "n" from 3 to 3
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{it lies in a tile.nest}}
  %a = tile.alloc [d0] : !tile.core<bf16, rows>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected fewer than 64 sizes, all positive}}
  tile.nest sizes [0] {}
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected a dimension below 1, found 1}}
  tile.nest sizes [8] reduces [1] {}
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected a tile and an order of 2 dimensions}}
  tile.nest sizes [8, 8] tiling <tile = [8, 8], order = [0, 0]> {}
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{cannot have a tile of 4 along d0}}
  tile.nest sizes [8] whole [0] tiling <tile = [4]> {}
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected up to 4 rows and 8 columns}}
  tile.nest sizes [8] tiling <tile = [1], rows = 5, rowDim = 0> {}
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected the script's room to lie within a core}}
  tile.nest sizes [8] tiling <tile = [8], scriptBytes = 70000> {}
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected at least one store}}
  tile.nest sizes [8] {}
  return
}

// -----

func.func @f() {
  %x = tile.tensor inputs : !tile.dram<256 x bf16>
  // expected-error @+1 {{expected to walk forwards within 256 elements}}
  tile.bind %x offset 1 shape [256] strides [1] : !tile.dram<256 x bf16>
  return
}

// -----

!rows = !tile.core<bf16, rows>
func.func @f() {
  tile.nest sizes [256] {
    // expected-error @+1 {{expected a dimension such as d0}}
    %a = tile.alloc [x0] : !rows
  }
  return
}

// -----

func.func @f() {
  tile.nest sizes [256] {
    // expected-error @+1 {{expected two or three axes, found 1}}
    %a = tile.alloc [d0 by 8] : !tile.core<bf16, blocks>
  }
  return
}

// -----

!rows = !tile.core<bf16, rows>
func.func @f() {
  tile.nest sizes [256] {
    // expected-error @+1 {{expected a dimension below 1, found 3}}
    %a = tile.alloc [d3] : !rows
  }
  return
}

// -----

func.func @f() {
  tile.nest sizes [256] {
    // expected-error @+1 {{expected each granule to be a positive multiple of 8, found 4}}
    %a = tile.alloc [d0 by 4][by 8] : !tile.core<bf16, blocks>
  }
  return
}

// -----

!rows = !tile.core<bf16, rows>
func.func @f() {
  tile.nest sizes [256] {
    // expected-error @+1 {{expected 1 or 2 copies, found 3}}
    %a = tile.alloc [d0] copies 3 : !rows
  }
  return
}

// -----

!rows = !tile.core<bf16, rows>
func.func @f() {
  tile.nest sizes [256] {
    // expected-error @+1 {{expected an address for each copy}}
    %a = tile.alloc [d0] copies 2 at [4096] : !rows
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
  tile.nest sizes [256] {
    // expected-error @+1 {{expected @copy to be a kernel.clear}}
    %a = tile.alloc [d0 by 32] copies 1 at [0] zeroed @copy : !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected a buffer with parts}}
    %p = tile.pick %a[%c0] : !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected a map from 1 dimensions to one sum of multiples}}
    tile.load %x (d0) -> (d0 mod 4) into %a : !dram, !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected a tile.scalar for the map's symbol}}
    tile.load %x (d0)[s0] -> (d0 + s0) with %c0 into %a : !dram, !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    %t = tile.load %x (d0) -> (d0) into %a : !dram, !rows
    // expected-error @+1 {{expected to come after a nest}}
    tile.load %x (d0) -> (d0) into %a after %t : !dram, !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %y = builtin.unrealized_conversion_cast to !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected a tensor or a constant of this function, and a tile.alloc}}
    tile.load %y (d0) -> (d0) into %a : !dram, !rows
  }
  return
}

// -----

!rows = !tile.core<bf16, rows>
func.func @f() {
  %w = arith.constant dense<1> : tensor<256xi8>
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected floats in both the constant and the buffer}}
    tile.load %w (d0) -> (d0) into %a : tensor<256xi8>, !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !tile.core<f32, rows>
    // expected-error @+1 {{expected the same elements on both sides}}
    tile.load %x (d0) -> (d0) into %a : !dram, !tile.core<f32, rows>
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [64] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{in runs that start on a word}}
    tile.load %x (d0) -> (d0 + 1) into %a : !dram, !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  %n = tile.scalar "n" from 0 to 4
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected to walk forwards within 128 elements, but goes from 0 to 255}}
    tile.load %x (d0)[s0] -> (d0 + s0 * 32) with %n into %a : !dram, !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected a loop's counter for each dimension}}
    tile.load %x (d0) -> (d0) at [d0: %c0] into %a : !dram, !rows
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] tiling <tile = [256]> {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected a start for each stream, and a step for each dimension}}
    tile.load %x (d0) -> (d0) into %a packed <starts = [0, 0], steps = [0]> : !dram, !rows
  }
  return
}

// -----

!rows = !tile.core<bf16, rows>
func.func @f() {
  %b = builtin.unrealized_conversion_cast to !rows
  tile.nest sizes [256] {
    // expected-error @+1 {{expected each buffer to come from a tile.alloc}}
    tile.call @copy() into %b : () -> !rows
  }
  return
}

// -----

func.func @f() {
  %t = builtin.unrealized_conversion_cast to !tile.token
  tile.nest sizes [256] {
    // expected-error @+1 {{expected the token of a load}}
    tile.wait %t
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{expected @nothing to be a kernel}}
    tile.call @nothing() into %a : () -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.clear @k
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{does not suit @k, which takes only a result, in blocks}}
    tile.call @k() into %a : () -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.transpose @k 16 bits
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{does not suit @k, which takes blocks of its width}}
    tile.call @k() into %a : () -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.pack @k bf16
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{does not suit @k, which takes blocks of its source's type}}
    tile.call @k() into %a : () -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.matmul @k bfp16
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{does not suit @k, which takes two panels}}
    tile.call @k() into %a : () -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.matmul @k int8
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{does not suit @k, which takes two operands in 8-bit blocks}}
    tile.call @k() into %a : () -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @k elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{does not suit @k, which takes a buffer of the declared type}}
    tile.call @k() into %a : () -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @k elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %b = tile.alloc [d0 by 64] copies 1 at [0] : !rows
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{does not suit @k, which takes three dimensions to go along}}
    tile.call @k(%b) into %a : (!rows) -> !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.matmul @k bfp16
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %p = tile.alloc [d0 by 16][by 32] copies 1 at [0] : !tile.core<f32, bfp16>
    %s = tile.alloc [d0 by 16][by 8] : !tile.core<f32, blocks>
    // expected-error @+1 {{which takes axes m and n by 16}}
    tile.call @k(%p, %p) into %s : (!tile.core<f32, bfp16>, !tile.core<f32, bfp16>) -> !tile.core<f32, blocks>
    %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
kernel.map @k elementwise (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %p = tile.alloc [by 8][d0 by 8] copies 1 at [0] : !tile.core<bf16, blocks>
    %s = tile.alloc [d0 by 8][by 8] : !tile.core<bf16, blocks>
    // expected-error @+1 {{which takes blocks only if it is elementwise, and with the axes of its result}}
    tile.call @k(%p) into %s : (!tile.core<bf16, blocks>) -> !tile.core<bf16, blocks>
    %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  tile.nest sizes [256] tiling <tile = [128]> {
    // expected-error @+1 {{expected to count, from 0, the steps of a dimension}}
    scf.for %i = %c0 to %c2 step %c1 {
    }
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] tiling <tile = [128]> {
    // expected-error @+1 {{expected the 2 steps that d0 has}}
    scf.for %i = %c0 to %c3 step %c1 {
      %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
      tile.store %a into %x (d0) -> (d0) at [d0: %i] : !rows, !dram
    }
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] tiling <tile = [128]> {
    scf.for %i = %c0 to %c2 step %c1 {
      %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
      tile.store %a into %x (d0) -> (d0) at [d0: %i] : !rows, !dram
      // expected-error @+1 {{lies in another loop along d0}}
      scf.for %j = %c0 to %c2 step %c1 {
        %b = tile.alloc [d0 by 32] copies 1 at [0] : !rows
        tile.store %b into %x (d0) -> (d0) at [d0: %j] : !rows, !dram
      }
    }
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = tile.tensor inputs : !dram
  %n = tile.scalar "n" from 0 to 2
  tile.nest sizes [256] tiling <tile = [128]> {
    // expected-error @+1 {{has a run-time count, so it must be outermost, run at least once}}
    scf.for %i = %c0 to %n step %c1 {
      %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
      tile.store %a into %x (d0) -> (d0) at [d0: %i] : !rows, !dram
    }
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] tiling <tile = [128]> {
    scf.for %i = %c0 to %c2 step %c1 {
      %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
      tile.store %a into %x (d0) -> (d0) at [d0: %i] : !rows, !dram
    }
    %b = tile.alloc [d0 by 32] copies 1 at [0] : !rows
    // expected-error @+1 {{moves along d0, so it needs that loop's counter}}
    tile.store %b into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256, 2] tiling <tile = [128, 1]> {
    scf.for %i = %c0 to %c2 step %c1 {
      %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
      // expected-error @+1 {{takes the counter of another dimension's loop for d1}}
      tile.store %a into %x (d0, d1) -> (d0) at [d0: %i, d1: %i] : !rows, !dram
    }
  }
  return
}

// -----

func.func @f() {
  tile.nest sizes [256] {
    %yes = arith.constant true
    // expected-error @+1 {{expected only to pick out the last step of a loop}}
    scf.if %yes {
    }
  }
  return
}

// -----

func.func @f() {
  %c1 = arith.constant 1 : index
  tile.nest sizes [256] {
    // expected-error @+1 {{cannot stand in a tile.nest}}
    %sum = arith.addi %c1, %c1 : index
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
    // expected-error @+1 {{uses a buffer that has been stored or freed}}
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %a : !dram, !rows
    // expected-error @+1 {{expected to be the first use of a buffer of its own block}}
    tile.load %x (d0) -> (d0) into %a : !dram, !rows
    %b = tile.alloc [d0 by 32] copies 1 at [0] : !rows
    tile.store %b into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    // expected-error @+1 {{reads a buffer that nothing has written}}
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !rows
    tile.load %x (d0) -> (d0) into %a : !dram, !rows
    // expected-error @+1 {{expected a buffer of its own block that a kernel wrote}}
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] copies 1 at [0] : !rows
    // expected-error @+1 {{expected a buffer that was loaded in its own block}}
    tile.free %a : !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!rows = !tile.core<bf16, rows>
func.func @f() {
  %x = tile.tensor inputs : !dram
  tile.nest sizes [256] {
    // expected-error @+1 {{has parts, so only tile.pick may use it}}
    %a = tile.alloc [d0 by 32] parts copies 2 at [0, 64] : !rows
    tile.store %a into %x (d0) -> (d0) : !rows, !dram
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{has the name of another}}
  %m = tile.scalar "n" from 0 to 3
  %n = tile.scalar "n" from 0 to 7
  return
}

// -----

#staging = #tile.staging<rowRing = 0, rowBytes = 0, columnRing = 0, columnBytes = 0, outputSlots = 0,
                         outputSlotBytes = 0, parity = false>
func.func @f() {
  // expected-error @+1 {{expected rings of at least 64 bytes}}
  tile.nest sizes [8] attributes {staging = #staging} {}
  return
}

// -----

func.func @f() {
  %w = arith.constant dense_resource<__elided__> : tensor<256xf32>
  tile.nest sizes [256] {
    %a = tile.alloc [d0 by 32] : !tile.core<bf16, rows>
    // expected-error @+1 {{expected the constant's data}}
    tile.load %w (d0) -> (d0) into %a : tensor<256xf32>, !tile.core<bf16, rows>
  }
  return
}

// -----

func.func @f(%x: !tile.dram<8 x f32>) {
  // expected-error @+1 {{expected a tile.tensor}}
  tile.bind %x offset 0 shape [8] strides [1] : !tile.dram<8 x f32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected stripes along dimensions that are not reduced}}
  tile.nest sizes [8, 4] stripes <across = 1, along = 0, overlap = 8> {}
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected one column for each stripe}}
  tile.nest sizes [8, 4] stripes <across = 1, along = 0>
      tiling <tile = [8, 1], columns = 2, columnDim = 1> {}
  return
}

// -----

func.func @f() {
  tile.nest sizes [8, 3] {
    // expected-error @+1 {{no window along the lanes}}
    %a = tile.alloc [d0 + d1] : !tile.core<f32, rows>
  }
  return
}

// -----

func.func @f() {
  %x = tile.tensor inputs : !tile.dram<1024 x f32>
  tile.nest sizes [8, 3, 32] {
    %a = tile.alloc [d0 * 2 + d1][d2 by 32] : !tile.core<f32, rows>
    // expected-error @+1 {{expected a window to be loaded from a tensor with its strides}}
    tile.load %x (d0, d1, d2) -> (d0 * 32 + d1 * 32 + d2) into %a
        : !tile.dram<1024 x f32>, !tile.core<f32, rows>
  }
  return
}

// -----

!panel = !tile.core<f32, bfp16>
!blocks = !tile.core<f32, blocks>
!dram = !tile.dram<1024 x f32>
kernel.pack @pack f32
kernel.matmul @k bfp16
func.func @f() {
  %x = tile.tensor inputs : !tile.dram<3072 x f32>
  %y = tile.tensor outputs : !dram
  %w = arith.constant dense<1.0> : tensor<1xf32>
  tile.nest sizes [4, 16, 16, 3, 32] reduces [4] whole [3] {
    %patch = tile.alloc [d0 + d3 d1 by 16][d4 by 32] : !blocks
    tile.load %x (d0, d1, d2, d3, d4) -> (d0 * 512 + d1 * 32 + d3 * 512 + d4) into %patch
        : !tile.dram<3072 x f32>, !blocks
    %a = tile.alloc [d0 + d3 d1 by 16][d4 by 32] : !panel
    tile.call @pack(%patch) into %a : (!blocks) -> !panel
    %b = tile.alloc [d2 by 16][d4 by 32] : !panel
    tile.load %w (d0, d1, d2, d3, d4) -> (0) into %b : tensor<1xf32>, !panel
    %c = tile.alloc [d0 d1 by 16][d2 by 16] : !blocks
    // expected-error @+1 {{a matrix for each of its taps}}
    tile.call @k(%a, %b) into %c accumulates : (!panel, !panel) -> !blocks
    tile.store %c into %y (d0, d1, d2, d3, d4) -> (d0 * 256 + d1 * 16 + d2) : !blocks, !dram
  }
  return
}

// -----

!panel = !tile.core<f32, bfp16>
!blocks = !tile.core<f32, blocks>
!dram = !tile.dram<1024 x f32>
kernel.pack @pack f32
kernel.matmul @k bfp16
func.func @f() {
  %x = tile.tensor inputs : !tile.dram<3072 x f32>
  %y = tile.tensor outputs : !dram
  %w = arith.constant dense<1.0> : tensor<1xf32>
  tile.nest sizes [4, 12, 16, 3, 32] reduces [4] whole [3] tiling <tile = [4, 12, 16, 3, 32]> {
    %patch = tile.alloc [d0 + d3 d1 by 16][d4 by 32] : !blocks
    tile.load %x (d0, d1, d2, d3, d4) -> (d0 * 512 + d1 * 32 + d3 * 512 + d4) into %patch
        : !tile.dram<3072 x f32>, !blocks
    %a = tile.alloc [d0 + d3 d1 by 16][d4 by 32] : !panel
    tile.call @pack(%patch) into %a : (!blocks) -> !panel
    %b = tile.alloc [d2 by 16][d4 by 32][d3] : !panel
    tile.load %w (d0, d1, d2, d3, d4) -> (0) into %b : tensor<1xf32>, !panel
    %c = tile.alloc [d0 d1 by 16][d2 by 16] : !blocks
    // expected-error @+1 {{has a tile that @k cannot walk}}
    tile.call @k(%a, %b) into %c accumulates : (!panel, !panel) -> !blocks
    tile.store %c into %y (d0, d1, d2, d3, d4) -> (d0 * 256 + d1 * 16 + d2) : !blocks, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!shards = !tile.shards<64 x bf16>
func.func @f() {
  %x = tile.tensor inputs : !dram
  %s = tile.shards : !shards
  tile.nest sizes [4, 2] {
    // expected-error @+1 {{expected a nest with stripes}}
    tile.fetch %x from [0, 64] into %s : !dram, !shards
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!shards = !tile.shards<64 x bf16>
func.func @f() {
  %x = tile.tensor inputs : !dram
  %s = tile.shards : !shards
  tile.nest sizes [4, 2] stripes <across = 1, along = 0> {
    // expected-error @+1 {{expected a part for each stripe}}
    tile.fetch %x from [0, 200] into %s : !dram, !shards
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!shards = !tile.shards<64 x bf16>
func.func @f() {
  %x = tile.tensor inputs : !dram
  %s = tile.shards : !shards
  tile.nest sizes [4, 2] stripes <across = 1, along = 0> {
    // expected-error @+1 {{expected the shards to hold whole rows}}
    tile.surround %s run 10 gap 2 above 1 below 1 overlap 0 with %x : !shards, !dram
  }
  return
}

// -----

!dram = !tile.dram<256 x bf16>
!shards = !tile.shards<64 x bf16>
func.func @f() {
  %x = tile.tensor inputs : !dram
  %s = tile.shards : !shards
  tile.nest sizes [4, 2] stripes <across = 1, along = 0> {
    // expected-error @+1 {{expected a halo that the next stripe holds whole}}
    tile.surround %s run 16 gap 0 above 2 below 1 overlap 0 with %x : !shards, !dram
  }
  return
}
