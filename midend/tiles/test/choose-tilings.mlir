// RUN: deploy-opt %s --tile-select-kernels --tile-choose-tilings --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// A large product takes all 32 cores.
// CHECK-LABEL: @product
// CHECK: rows = 4, rowDim = {{[01]}}, columns = 8, columnDim = {{[01]}}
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
// CHECK: tiling <tile = [64], rowDim = 0, columnDim = 0,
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

// 64 MiB take 1.3 ms to pass DRAM, so they are cut in two.
// CHECK-LABEL: @pieces
// CHECK-COUNT-2: tile.nest sizes [8388608]
// CHECK: (d0) -> (d0 + 8388608)
module attributes {array.target = {longest_dispatch_us = 1000.0}} {
  func.func @pieces() {
    %in = array.tensor inputs : memref<16777216xf32>
    %out = array.tensor outputs : memref<16777216xf32>
    array.layer sizes [16777216] {
      %x = array.load %in offset 0 strides [1] : memref<16777216xf32> -> f32
      array.store %x, %out offset 0 strides [1] : f32, memref<16777216xf32>
    }
    return
  }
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

// -----

// One sum cannot be cut, and DRAM is slow here.
module attributes {array.target = {dram_bytes_per_us = 10.0}} {
  func.func @one_sum() {
    %in = array.tensor inputs : memref<16777216xf32>
    %out = array.tensor outputs wide : memref<16777216xf32>
    // expected-error @+1 {{in one piece, so the driver might reset the NPU}}
    array.layer sizes [16777216] {
      %x = array.load %in offset 0 strides [1] : memref<16777216xf32> -> f32
      %sum = array.reduce sum %x over [0] : f32
      array.store %sum, %out offset 0 strides [0] : f32, memref<16777216xf32>
    }
    return
  }
}
