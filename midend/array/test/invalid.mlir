// RUN: deploy-opt %s --split-input-file --verify-diagnostics --allow-unregistered-dialect

%t = array.tensor scratch : memref<8xf32>
array.layer sizes [4, 2] {
  // expected-error @+1 {{expected 2 strides, found 1}}
  %x = array.load %t offset 0 strides [1] : memref<8xf32> -> f32
  array.store %x, %t offset 0 strides [2, 1] : f32, memref<8xf32>
}

// -----

%t = array.tensor scratch : memref<8xf32>
array.layer sizes [4, 2] {
  %x = array.load %t offset 0 strides [2, 1] : memref<8xf32> -> f32
  // expected-error @+1 {{expected to walk forwards within 8 elements, but goes from 1 to 8}}
  array.store %x, %t offset 1 strides [2, 1] : f32, memref<8xf32>
}

// -----

%t = array.tensor inputs : memref<8xf32>
// expected-error @+1 {{expected to walk forwards within 8 elements, but goes from 7 to 0}}
array.bind %t offset 7 shape [8] strides [-1] : memref<8xf32>

// -----

%t = array.tensor scratch : memref<8xf32>
array.layer sizes [4, 2] {
  %x = array.load %t offset 0 strides [2, 1] : memref<8xf32> -> f32
  // expected-error @+1 {{expected a dimension below 2, found 2}}
  %y = array.reduce sum %x over [2] : f32
  array.store %y, %t offset 0 strides [2, 1] : f32, memref<8xf32>
}

// -----

%t = array.tensor scratch : memref<8xf32>
array.layer sizes [4, 2] {
  %x = array.load %t offset 0 strides [2, 1] : memref<8xf32> -> f32
  // expected-error @+1 {{expected each operand to be a load that has no other use}}
  %y = array.contract %x, %x over [1] : f32
  array.store %y, %t offset 0 strides [1, 0] : f32, memref<8xf32>
}

// -----

// expected-error @+1 {{expected to end with an array.store}}
array.layer sizes [4] {
  "other.terminator"() : () -> ()
}

// -----

// expected-error @+1 {{expected sizes that are not negative, and the constants in a resource}}
array.buffers [0, 0, 0, 0, 0] constants dense<7> : tensor<4xui8>

// -----

// expected-error @+1 {{expected @nothing to be a kernel}}
array.program [@nothing]

// -----

kernel.matmul @matmul int8
array.phase attributes {cycles = 0, program = 0} {
  array.script row 0 {
    // expected-error @+1 {{expected @matmul to be a kernel with 1 operands}}
    array.run @matmul sizes [2, 2, 4] operands [4096, 0, 0]
  }
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  // expected-error @+1 {{the array has no channel 2 at (0, 0)}}
  array.await_token <(0, 0) s2mm 2>
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  array.script row 0 {
    // expected-error @+1 {{expected up to 4 pairs of a size and a step as dimensions, and one as iteration}}
    array.define 0 <address = 0, words = 4, dimensions = [4]>
  }
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  // expected-error @+1 {{expected 1 to 256 runs, found 257}}
  array.task <(0, 1) s2mm 0> runs 257 [#array.descriptor<address = 0, words = 4>]
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  // expected-error @+1 {{expected a buffer in a shim's descriptors, and in no others}}
  array.task <(0, 0) s2mm 0> runs 1 [#array.descriptor<address = 0, words = 4>]
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  array.script row 0 {
    // expected-error @+1 {{16384}}
    array.define 0 <address = 0, words = 16384>
  }
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  array.script row 0 {
    // expected-error @+1 {{expected three sizes, and three numbers for each operand}}
    array.run @copy sizes [1, 1, 32] operands [4096, 0]
  }
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  // expected-error @+1 {{names descriptor 3, which its channel cannot use}}
  array.set_descriptor <(0, 1) s2mm 1> id 3 <address = 0, words = 4> changed 1
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  // expected-error @+1 {{expected 0, 1, 2 or 4 tasks to be left, found 3}}
  array.await_queue <(0, 1) s2mm 0> left 3
}

// -----

array.phase attributes {cycles = 0, program = 0} {
  array.script row 0 {
    // expected-error @+1 {{expected two outer sizes, and two outer strides for each operand}}
    array.run @copy sizes [1, 1, 32] operands [4096, 0, 0] outer [2, 2]
  }
}
