// RUN: deploy-opt %s --array-keep-bits | FileCheck %s

// What is compared is wide, and so is what it was copied from. A comparison with zero needs nothing.
// CHECK-LABEL: @compared
// CHECK-NEXT: array.tensor inputs wide
// CHECK-NEXT: array.tensor inputs :
// CHECK-NEXT: array.tensor scratch wide
// CHECK: array.layer sizes [64] {
// CHECK: array.layer sizes [64] precise {
// CHECK: array.layer sizes [64] {
func.func @compared() {
  %in = array.tensor inputs : memref<64xf32>
  %signed = array.tensor inputs : memref<64xf32>
  %copy = array.tensor scratch : memref<64xf32>
  %out = array.tensor outputs : memref<128xui8>
  array.layer sizes [64] {
    %x = array.load %in offset 0 strides [1] : memref<64xf32> -> f32
    array.store %x, %copy offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [64] {
    %limit = arith.constant 0.7 : f32
    %x = array.load %copy offset 0 strides [1] : memref<64xf32> -> f32
    %above = arith.cmpf oge, %x, %limit : f32
    %flag = arith.extui %above : i1 to i32
    array.store %flag, %out offset 0 strides [1] : i32, memref<128xui8>
  }
  array.layer sizes [64] {
    %zero = arith.constant 0.0 : f32
    %x = array.load %signed offset 0 strides [1] : memref<64xf32> -> f32
    %above = arith.cmpf oge, %x, %zero : f32
    %flag = arith.extui %above : i1 to i32
    array.store %flag, %out offset 64 strides [1] : i32, memref<128xui8>
  }
  return
}

// An input that passes through keeps its bits. A computed value may be rounded on its way out.
// CHECK-LABEL: @passing
// CHECK-NEXT: array.tensor inputs wide
// CHECK-NEXT: array.tensor inputs :
// CHECK-NEXT: array.tensor scratch :
func.func @passing() {
  %moved = array.tensor inputs : memref<64xf32>
  %squared = array.tensor inputs : memref<64xf32>
  %square = array.tensor scratch : memref<64xf32>
  %out = array.tensor outputs wide : memref<64xf32>
  array.layer sizes [64] {
    %x = array.load %squared offset 0 strides [1] : memref<64xf32> -> f32
    %y = arith.mulf %x, %x : f32
    array.store %y, %square offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [64] {
    %a = array.load %moved offset 0 strides [1] : memref<64xf32> -> f32
    %b = array.load %square offset 0 strides [1] : memref<64xf32> -> f32
    %larger = arith.maximumf %a, %b : f32
    array.store %larger, %out offset 0 strides [1] : f32, memref<64xf32>
  }
  return
}

// A sum is wide all the way round. A cache, which is only shifted, is not.
// CHECK-LABEL: @accumulated
// CHECK-NEXT: array.tensor inputs :
// CHECK-NEXT: array.tensor state wide {state = 0
// CHECK-NEXT: array.tensor state {state = 1
// CHECK-NEXT: array.tensor scratch wide
// CHECK-NEXT: array.tensor scratch :
func.func @accumulated() {
  %in = array.tensor inputs : memref<64xf32>
  %sum = array.tensor state {state = 0} : memref<64xf32>
  %cache = array.tensor state {state = 1} : memref<64xf32>
  %next = array.tensor scratch : memref<64xf32>
  %shifted = array.tensor scratch : memref<32xf32>
  array.layer sizes [64] {
    %old = array.load %sum offset 0 strides [1] : memref<64xf32> -> f32
    %x = array.load %in offset 0 strides [1] : memref<64xf32> -> f32
    %new = arith.addf %old, %x : f32
    array.store %new, %next offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [32] {
    %x = array.load %cache offset 32 strides [1] : memref<64xf32> -> f32
    array.store %x, %shifted offset 0 strides [1] : f32, memref<32xf32>
  }
  array.layer sizes [64] {
    %x = array.load %next offset 0 strides [1] : memref<64xf32> -> f32
    array.store %x, %sum offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [32] {
    %x = array.load %shifted offset 0 strides [1] : memref<32xf32> -> f32
    array.store %x, %cache offset 0 strides [1] : f32, memref<64xf32>
  }
  return
}

// CHECK-LABEL: @angle
// CHECK-NEXT: array.tensor inputs wide
// CHECK-NEXT: array.tensor scratch wide
// CHECK: array.layer sizes [64] precise exact {
// CHECK: array.layer sizes [64] precise exact {
func.func @angle() {
  %in = array.tensor inputs : memref<64xf32>
  %angle = array.tensor scratch : memref<64xf32>
  %out = array.tensor outputs : memref<64xf32>
  array.layer sizes [64] {
    %frequency = arith.constant 0.3 : f32
    %x = array.load %in offset 0 strides [1] : memref<64xf32> -> f32
    %a = arith.mulf %x, %frequency : f32
    array.store %a, %angle offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [64] {
    %a = array.load %angle offset 0 strides [1] : memref<64xf32> -> f32
    %y = math.sin %a : f32
    array.store %y, %out offset 0 strides [1] : f32, memref<64xf32>
  }
  return
}

// CHECK-LABEL: @mean
// CHECK: %[[SUM:.+]] = array.reduce sum
// CHECK: %[[COUNT:.+]] = arith.constant 9.600000e+01
// CHECK: arith.divf %[[SUM]], %[[COUNT]]
func.func @mean() {
  %in = array.tensor inputs : memref<384xf32>
  %out = array.tensor outputs : memref<384xf32>
  array.layer sizes [4, 96] {
    %share = arith.constant 0.010416667 : f32
    %x = array.load %in offset 0 strides [96, 1] : memref<384xf32> -> f32
    %sum = array.reduce sum %x over [1] : f32
    %mean = arith.mulf %sum, %share : f32
    %centred = arith.subf %x, %mean : f32
    array.store %centred, %out offset 0 strides [96, 1] : f32, memref<384xf32>
  }
  return
}
