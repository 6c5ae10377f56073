// RUN: deploy-opt %s --array-outline-kernels --array-plan-dram -o %t
// RUN: deploy-opt %t --array-schedule-layers | FileCheck %s
// RUN: deploy-opt %t --array-schedule-layers=longest-dispatch-us=1 | FileCheck %s --check-prefix=SPLIT

#tiles = #array.tiling<tile = [32], order = [0], rowDim = 0, rows = 1, columnDim = 0, columns = 1,
                       buffering = 2, resident = false, scriptBytes = 3072>

// One core takes two tiles of 16 words. Both loads start at once, and the second run overlaps the
// first result's way out.
// CHECK: array.phase attributes {begins_dispatch, boots
// CHECK: array.script row 0
// CHECK-NEXT: array.if_column below 1
// CHECK-NEXT: array.define 0 <address = [[IN0:[0-9]+]], words = 16
// CHECK-NEXT: array.define 1 <address = [[IN1:[0-9]+]], words = 16
// CHECK: array.start column 0 runs 1
// CHECK-NEXT: array.start column 1 runs 1
// CHECK-NEXT: array.wait column runs 1
// CHECK-NEXT: array.run @{{.+}} sizes [1, 1, 32] operands {{\[}}[[IN0]],
// CHECK-NEXT: array.start output 2 runs 1
// CHECK-NEXT: array.wait column runs 1
// CHECK-NEXT: array.run @{{.+}} sizes [1, 1, 32] operands {{\[}}[[IN1]],
// CHECK-NEXT: array.start output 3 runs 1
// CHECK-NEXT: array.wait output runs 2

// The cores above it drop what the column's stream brings.
// CHECK: array.script row 1
// CHECK: array.define 0 <address = {{[0-9]+}}, words = 32
// CHECK-NOT: array.run
// CHECK: array.task <(0, 0) mm2s 0> runs 1 [#array.descriptor<buffer = inputs, address = 0, words = 32>]{{$}}
// CHECK: array.task <(0, 0) s2mm 0> runs 1 [#array.descriptor<buffer = scratch, address = 0, words = 32>]

// The second layer's script came in the same page, and its input has to wait for the first.
// CHECK: array.phase attributes {cycles = {{[1-9][0-9]*}} : i64, program = 0 : i64, slow_cycles
// CHECK: <buffer = scratch, address = 0, words = 32>] {dependent}

// Another program is loaded only after a roll call, in which each core sends one word.
// CHECK: array.phase attributes {cycles = 0 : i64, program = 0 : i64}
// CHECK-COUNT-8: <buffer = state, address = {{[0-9]+}}, words = 4>
// CHECK: array.phase attributes {boots, {{.+}} program = 1 : i64

// A dispatch finds the cores idle, so it needs no roll call.
// SPLIT-COUNT-3: array.phase attributes {begins_dispatch, boots
// SPLIT-NOT: array.phase
func.func @chain() {
  %in = array.tensor inputs : memref<64xf32>
  %a = array.tensor scratch : memref<64xf32>
  %b = array.tensor scratch : memref<64xf32>
  %out = array.tensor outputs : memref<64xf32>
  array.layer sizes [64] tiling #tiles {
    %x = array.load %in offset 0 strides [1] : memref<64xf32> -> f32
    array.store %x, %a offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [64] tiling #tiles {
    %x = array.load %a offset 0 strides [1] : memref<64xf32> -> f32
    array.store %x, %b offset 0 strides [1] : f32, memref<64xf32>
  }
  array.layer sizes [64] tiling #tiles attributes {program = 1} {
    %x = array.load %b offset 0 strides [1] : memref<64xf32> -> f32
    array.store %x, %out offset 0 strides [1] : f32, memref<64xf32>
  }
  return
}
