// RUN: deploy-opt %s --array-assign-storage --split-input-file --verify-diagnostics | FileCheck %s

// Two bf16 share a word, so a load from element 1 needs a word for each. One from element 2 does not.
// CHECK-LABEL: @odd_offset
// CHECK-NEXT: array.tensor inputs wide : memref<68xf32>
// CHECK-NEXT: array.tensor inputs : memref<68xf32>
// CHECK-NEXT: array.tensor outputs : memref<64xf32>
func.func @odd_offset() {
  %odd = array.tensor inputs : memref<68xf32>
  %even = array.tensor inputs : memref<68xf32>
  %out = array.tensor outputs : memref<64xf32>
  array.layer sizes [64] {
    %a = array.load %odd offset 1 strides [1] : memref<68xf32> -> f32
    %b = array.load %even offset 2 strides [1] : memref<68xf32> -> f32
    %sum = arith.addf %a, %b : f32
    array.store %sum, %out offset 0 strides [1] : f32, memref<64xf32>
  }
  return
}

// -----

// Five bytes end within a word, which only a store that may spill can overwrite. The other tensor is
// widened, and its store then has to wrap the value itself.
// CHECK-LABEL: @ragged_end
// CHECK: %[[SPILLS:.+]] = array.tensor outputs : memref<8xui8>
// CHECK: %[[EXACT:.+]] = array.tensor outputs wide : memref<8xui8>
// CHECK: %[[X:.+]] = array.load
// CHECK-NEXT: array.store %[[X]], %[[SPILLS]]
// CHECK: %[[LOW:.+]] = arith.andi
// CHECK-NEXT: array.store %[[LOW]], %[[EXACT]]
func.func @ragged_end() {
  %in = array.tensor inputs : memref<8xi32>
  %spills = array.tensor outputs : memref<8xui8>
  %exact = array.tensor outputs : memref<8xui8>
  array.layer sizes [5] {
    %x = array.load %in offset 0 strides [1] : memref<8xi32> -> i32
    array.store %x, %spills offset 0 strides [1] {spill = 5} : i32, memref<8xui8>
  }
  array.layer sizes [5] {
    %x = array.load %in offset 0 strides [1] : memref<8xi32> -> i32
    array.store %x, %exact offset 0 strides [1] : i32, memref<8xui8>
  }
  return
}

// -----

func.func @crossed_reductions() {
  %in = array.tensor inputs : memref<64xf32>
  %out = array.tensor outputs : memref<4xf32>
  // expected-error @+1 {{has reductions that no arrangement of kernels can run}}
  array.layer sizes [8, 8] {
    %x = array.load %in offset 0 strides [8, 1] : memref<64xf32> -> f32
    %sum = array.reduce sum %x over [1] : f32
    %top = array.reduce max %sum over [0] : f32
    array.store %top, %out offset 0 strides [0, 0] : f32, memref<4xf32>
  }
  return
}
