// RUN: deploy-opt %s --tile-select-kernels --split-input-file --verify-diagnostics | FileCheck %s

// The cores convert A. B and the bias are converted at compile time, and the bias is one row of blocks.
// CHECK-LABEL: @product
// CHECK: %[[X:.+]] = tile.tensor inputs : !tile.dram<32768 x bf16>
// CHECK: %[[Y:.+]] = tile.tensor outputs : !tile.dram<8192 x f32>
// CHECK: tile.nest sizes [128, 64, 256] reduces [2]
// CHECK-NEXT: work <nodes = [], macs = 2097152, operations = 8192>
// CHECK-NEXT: %[[A:.+]] = tile.alloc [d0 by 16][d2 by 32] : !tile.core<bf16, blocks>
// CHECK-NEXT: tile.load %[[X]] (d0, d1, d2) -> (d0 * 256 + d2) into %[[A]]
// CHECK-NEXT: tile.call @clear{{.+}}() into %[[A]] along [2]
// CHECK: tile.call @pack{{.+}}(%[[A]]) into %[[LHS:[0-9]+]]
// CHECK-NEXT: %[[RHS:.+]] = tile.alloc [d1 by 16][d2 by 32] : !tile.core<f32, bfp16>
// CHECK: tile.call @matmul{{.+}}(%[[LHS]], %[[RHS]]) into %{{.+}} accumulates
// CHECK-NEXT: tile.alloc [repeats by 8][d1 by 16]
// CHECK: tile.store %{{.+}} into %[[Y]] (d0, d1, d2) -> (d0 * 64 + d1)
func.func @product() {
  %w = arith.constant dense<1.0> : tensor<256x64xf32>
  %bias = arith.constant dense<2.0> : tensor<64xf32>
  %x = array.tensor inputs : memref<32768xf32>
  %y = array.tensor outputs wide : memref<8192xf32>
  array.layer sizes [128, 64, 256] {
    %a = array.load %x offset 0 strides [256, 0, 1] : memref<32768xf32> -> f32
    %b = array.load %w offset 0 strides [0, 1, 64] : tensor<256x64xf32> -> f32
    %sum = array.contract %a, %b over [2] : f32
    %c = array.load %bias offset 0 strides [0, 1, 0] : tensor<64xf32> -> f32
    %z = arith.addf %sum, %c : f32
    array.store %z, %y offset 0 strides [64, 1, 0] : f32, memref<8192xf32>
  }
  return
}

// -----

// Of three layers the first and the last compute the same. Only state is overwritten.
// CHECK: kernel.map @[[NEGATE:[a-z0-9]+]] elementwise
// CHECK-NEXT: arith.negf
// CHECK: kernel.map @[[ABSOLUTE:[a-z0-9]+]] elementwise
// CHECK-NOT: kernel.map
// CHECK: tile.call @[[NEGATE]]
// CHECK-NOT: in_place
// CHECK: tile.call @[[ABSOLUTE]]
// CHECK: tile.call @[[NEGATE]]
// CHECK-NEXT: in_place
func.func @shared() {
  %x = array.tensor inputs : memref<128xf32>
  %a = array.tensor scratch : memref<128xf32>
  %b = array.tensor scratch : memref<128xf32>
  %y = array.tensor state {state = 0} : memref<128xf32>
  array.layer sizes [64] {
    %v = array.load %x offset 0 strides [1] : memref<128xf32> -> f32
    %r = arith.negf %v : f32
    array.store %r, %a offset 0 strides [1] : f32, memref<128xf32>
  }
  array.layer sizes [64] {
    %v = array.load %a offset 0 strides [1] : memref<128xf32> -> f32
    %r = math.absf %v : f32
    array.store %r, %b offset 0 strides [1] : f32, memref<128xf32>
  }
  array.layer sizes [64] {
    %v = array.load %b offset 0 strides [1] : memref<128xf32> -> f32
    %r = arith.negf %v : f32
    array.store %r, %y offset 0 strides [1] : f32, memref<128xf32>
  }
  return
}

// -----

func.func @within_a_word() {
  %x = array.tensor inputs : memref<128xf32>
  %y = array.tensor outputs : memref<128xf32>
  // expected-error @+1 {{needs --array-assign-storage first}}
  array.layer sizes [64] {
    %v = array.load %x offset 1 strides [1] : memref<128xf32> -> f32
    %r = arith.negf %v : f32
    array.store %r, %y offset 0 strides [1] : f32, memref<128xf32>
  }
  return
}
