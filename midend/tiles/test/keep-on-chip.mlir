// RUN: deploy-opt %s --tile-select-kernels --tile-keep-on-chip | FileCheck %s

// Each column keeps 32 rows, at the top of its memory tile.
// CHECK-LABEL: @rows
// CHECK: tile.shards at 507904 : !tile.shards<8192 x bf16>
// CHECK-COUNT-2: tile.nest sizes [32, 256, 256, 8] reduces [2] stripes <across = 3, along = 0>
func.func @rows() {
  %in = array.tensor inputs : memref<65536xf32>
  %between = array.tensor scratch : memref<65536xf32>
  %out = array.tensor outputs : memref<65536xf32>
  %w = arith.constant dense<0.5> : tensor<256x256xf32>
  array.layer sizes [256, 256, 256] {
    %x = array.load %in offset 0 strides [256, 0, 1] : memref<65536xf32> -> f32
    %y = array.load %w offset 0 strides [0, 1, 256] : tensor<256x256xf32> -> f32
    %sum = array.contract %x, %y over [2] : f32
    array.store %sum, %between offset 0 strides [256, 1, 0] : f32, memref<65536xf32>
  }
  array.layer sizes [256, 256, 256] {
    %x = array.load %between offset 0 strides [256, 0, 1] : memref<65536xf32> -> f32
    %y = array.load %w offset 0 strides [0, 1, 256] : tensor<256x256xf32> -> f32
    %sum = array.contract %x, %y over [2] : f32
    array.store %sum, %out offset 0 strides [256, 1, 0] : f32, memref<65536xf32>
  }
  return
}

// The second product sums across the stripes.
// CHECK-LABEL: @transposed
// CHECK-NOT: shards
// CHECK-NOT: stripes
func.func @transposed() {
  %in = array.tensor inputs : memref<65536xf32>
  %between = array.tensor scratch : memref<65536xf32>
  %out = array.tensor outputs : memref<65536xf32>
  %w = arith.constant dense<0.5> : tensor<256x256xf32>
  array.layer sizes [256, 256, 256] {
    %x = array.load %in offset 0 strides [256, 0, 1] : memref<65536xf32> -> f32
    %y = array.load %w offset 0 strides [0, 1, 256] : tensor<256x256xf32> -> f32
    %sum = array.contract %x, %y over [2] : f32
    array.store %sum, %between offset 0 strides [256, 1, 0] : f32, memref<65536xf32>
  }
  array.layer sizes [256, 256, 256] {
    %x = array.load %between offset 0 strides [1, 0, 256] : memref<65536xf32> -> f32
    %y = array.load %w offset 0 strides [0, 1, 256] : tensor<256x256xf32> -> f32
    %sum = array.contract %x, %y over [2] : f32
    array.store %sum, %out offset 0 strides [256, 1, 0] : f32, memref<65536xf32>
  }
  return
}
