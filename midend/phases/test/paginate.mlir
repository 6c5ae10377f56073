// RUN: deploy-opt %s --tile-paginate --split-input-file --verify-diagnostics | FileCheck %s

// Two phases share a page. Each row's follows its boot page of 64 bytes, after the 100 of the weights.
// A phase that boots begins a page of its own.
// CHECK: array.buffers [0, 0, 9280, 0, 0]
// CHECK: array.phase attributes {boots, {{.+}} page = array<i64: 192, 1344, 2496, 3648>, page_bytes = 1024
// CHECK-NOT: page
// CHECK: array.phase attributes {boots, {{.+}} page = array<i64: 4800,
array.buffers [0, 0, 100, 0, 0] constants dense_resource<weights> : tensor<100xui8>
func.func @f() {
  array.phase attributes {cycles = 1, program = 0, boots, room = 3072} {
    array.script row 0 {
      array.wait row runs 1
    }
  }
  array.phase attributes {cycles = 1, program = 0, room = 1024} {
    array.script row 0 {
      array.wait row runs 1
    }
  }
  array.phase attributes {cycles = 1, program = 0, boots, room = 3072} {
    array.script row 0 {
      array.wait row runs 1
    }
  }
  return
}

// -----

array.buffers [0, 0, 100, 0, 0] constants dense_resource<weights> : tensor<100xui8>
func.func @f() {
  // expected-error @+1 {{has a script of 28 bytes, and room for 16}}
  array.phase attributes {cycles = 1, program = 0, room = 16} {
    array.script row 0 {
      array.wait row runs 1
    }
  }
  return
}

// -----

// expected-error @+1 {{needs --tile-pack-constants first}}
module {
}
