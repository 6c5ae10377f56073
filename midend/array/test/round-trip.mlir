// RUN: deploy-opt %s | deploy-opt | FileCheck %s
// RUN: deploy-opt %s --mlir-print-op-generic | deploy-opt | FileCheck %s

// CHECK: array.buffers [64, 32, 4, 0, 0] constants dense_resource<weights> : tensor<4xui8>
array.buffers [64, 32, 4, 0, 0] constants dense_resource<weights> : tensor<4xui8>

kernel.pack @copy bf16

// CHECK-LABEL: @layers
// CHECK: %[[IN:.+]] = array.tensor inputs border(1.000000e+00 : f32) : memref<32xf32>
// CHECK: %[[OUT:.+]] = array.tensor outputs wide : memref<4xf32>
// CHECK: array.bind %[[IN]] offset 0 shape [4, 8] strides [8, 1]
// CHECK: array.layer sizes [4, 2, 8] precise {
// CHECK: %[[A:.+]] = array.load %[[IN]] offset 0 strides [8, 0, 1] : memref<32xf32> -> f32
// CHECK: %[[B:.+]] = array.load %{{.+}} offset 0 strides [0, 1, 2] : tensor<8x2xf32> -> f32
// CHECK: %[[SUM:.+]] = array.contract %[[A]], %[[B]] over [2] : f32
// CHECK: %[[TOP:.+]] = array.reduce max %[[SUM]] over [1] : f32
// CHECK: array.store %[[TOP]], %[[OUT]] offset 0 strides [1, 0, 0] {spill = 4 : i64}
func.func @layers() {
  %weights = arith.constant dense<0.5> : tensor<8x2xf32>
  %in = array.tensor inputs border(1.0 : f32) : memref<32xf32>
  %out = array.tensor outputs wide : memref<4xf32>
  array.bind %in offset 0 shape [4, 8] strides [8, 1] : memref<32xf32>
  array.layer sizes [4, 2, 8] precise {
    %a = array.load %in offset 0 strides [8, 0, 1] : memref<32xf32> -> f32
    %b = array.load %weights offset 0 strides [0, 1, 2] : tensor<8x2xf32> -> f32
    %sum = array.contract %a, %b over [2] : f32
    %top = array.reduce max %sum over [1] : f32
    array.store %top, %out offset 0 strides [1, 0, 0] {spill = 4} : f32, memref<4xf32>
  }
  return
}

// CHECK-LABEL: @phases
// CHECK: array.phase attributes {boots, cycles = 100 : i64, program = 1 : i64}
// CHECK-NEXT: array.script row 2
// CHECK-NEXT: array.if_column below 3
// CHECK-NEXT: array.define 0 <address = 4096, words = 16, dimensions = [4, 1, 4, 8], release = 1>
// CHECK-NEXT: array.repeat 5
// CHECK-NEXT: array.start column 0 runs 2
// CHECK-NEXT: array.wait column runs 2
// CHECK-NEXT: array.run @copy sizes [1, 1, 32] operands [4096, 0, 0, 8192, 0, 0] {accumulate}
// CHECK: } else {
// CHECK-NEXT: array.wait row runs 1
// CHECK: array.task <(3, 0) mm2s 1> runs 4
// CHECK-SAME: <buffer = inputs, address = 64, words = 8, iteration = [4, 16]>] {dependent}
func.func @phases() {
  array.phase attributes {boots, cycles = 100, program = 1} {
    array.script row 2 {
      array.if_column below 3 {
        array.define 0 <address = 4096, words = 16, dimensions = [4, 1, 4, 8], release = 1>
        array.repeat 5 {
          array.start column 0 runs 2
          array.wait column runs 2
          array.run @copy sizes [1, 1, 32] operands [4096, 0, 0, 8192, 0, 0] {accumulate}
        }
      } else {
        array.wait row runs 1
      }
    }
    array.task <(3, 0) mm2s 1> runs 4
        [#array.descriptor<buffer = inputs, address = 64, words = 8, iteration = [4, 16]>] {dependent}
  }
  return
}

// CHECK-LABEL: @steps
// CHECK: array.load_program 1
// CHECK-NEXT: array.set_descriptor <(0, 1) s2mm 4> id 10 <address = 0, words = 8, acquire = 8, release = 9> next 11 changed 3
// CHECK-NEXT: array.push <(0, 0) s2mm 0> id 11 runs 2 token
// CHECK-NEXT: array.await_token <(0, 0) s2mm 0>
// CHECK-NEXT: array.await_queue <(0, 1) s2mm 4> left 2
// CHECK-NEXT: array.finished
func.func @steps() {
  array.phase attributes {cycles = 100, program = 1} {
    array.load_program 1
    array.set_descriptor <(0, 1) s2mm 4> id 10 <address = 0, words = 8, acquire = 8, release = 9>
        next 11 changed 3
    array.push <(0, 0) s2mm 0> id 11 runs 2 token
    array.await_token <(0, 0) s2mm 0>
    array.await_queue <(0, 1) s2mm 4> left 2
    array.finished
  }
  return
}
