// RUN: deploy-opt %s --array-outline-kernels | FileCheck %s

#tiles = #array.tiling<tile = [64], order = [0], rowDim = 0, rows = 1, columnDim = 0, columns = 1,
                       buffering = 2, resident = false, scriptBytes = 3072>

// Three layers, of which the first and the last compute the same.
// CHECK: kernel.map @[[NEGATE:[a-z0-9]+]] elementwise
// CHECK-NEXT: arith.negf
// CHECK: kernel.map @[[ABSOLUTE:[a-z0-9]+]] elementwise
// CHECK-NEXT: math.absf
// CHECK-NOT: kernel.map
// CHECK: kernels = [@[[NEGATE]],
// CHECK: kernels = [@[[ABSOLUTE]],
// CHECK: kernels = [@[[NEGATE]],
func.func @shared() {
  %in = array.tensor inputs : memref<64xf32>
  %a = array.tensor scratch : memref<64xf32>
  %b = array.tensor scratch : memref<64xf32>
  %out = array.tensor outputs : memref<64xf32>
  array.layer sizes [64] tiling #tiles {
    %x = array.load %in offset 0 strides [1] : memref<64xf32> -> f32
    %y = arith.negf %x : f32
    array.store %y, %a offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [64] tiling #tiles {
    %x = array.load %a offset 0 strides [1] : memref<64xf32> -> f32
    %y = math.absf %x : f32
    array.store %y, %b offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [64] tiling #tiles {
    %x = array.load %b offset 0 strides [1] : memref<64xf32> -> f32
    %y = arith.negf %x : f32
    array.store %y, %out offset 0 strides [1] : f32, memref<64xf32>
  }
  return
}
