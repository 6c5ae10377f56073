// RUN: deploy-opt %s --array-tile-layers --split-input-file --verify-diagnostics | FileCheck %s

// A large product takes all 32 cores. The summed dimension is the innermost loop.
// CHECK-LABEL: @product
// CHECK: order = [{{[01], [01]}}, 2], rowDim = {{[01]}}, rows = 4, columnDim = {{[01]}}, columns = 8
func.func @product() {
  %a = array.tensor inputs : memref<1048576xi8>
  %b = array.tensor inputs : memref<1048576xi8>
  %c = array.tensor outputs : memref<1048576xi32>
  array.layer sizes [1024, 1024, 1024] {
    %x = array.load %a offset 0 strides [1024, 0, 1] : memref<1048576xi8> -> i32
    %y = array.load %b offset 0 strides [0, 1, 1024] : memref<1048576xi8> -> i32
    %sum = array.contract %x, %y over [2] : i32
    array.store %sum, %c offset 0 strides [1024, 1, 0] : i32, memref<1048576xi32>
  }
  return
}

// -----

// Setting up a second core would take longer than the work.
// CHECK-LABEL: @tiny
// CHECK: tile = [64], order = [0], rowDim = 0, rows = 1, columnDim = 0, columns = 1
func.func @tiny() {
  %in = array.tensor inputs : memref<64xf32>
  %out = array.tensor outputs : memref<64xf32>
  array.layer sizes [64] {
    %x = array.load %in offset 0 strides [1] : memref<64xf32> -> f32
    array.store %x, %out offset 0 strides [1] : f32, memref<64xf32>
  }
  return
}

// -----

// The row is needed again after its maximum, and has 100,000 bytes.
func.func @row_too_long() {
  %in = array.tensor inputs : memref<50000xf32>
  %out = array.tensor outputs : memref<50000xf32>
  // expected-error @+1 {{has no tiling that fits a core}}
  array.layer sizes [50000] {
    %x = array.load %in offset 0 strides [1] : memref<50000xf32> -> f32
    %top = array.reduce max %x over [0] : f32
    %y = arith.subf %x, %top : f32
    array.store %y, %out offset 0 strides [1] : f32, memref<50000xf32>
  }
  return
}
