// RUN: deploy-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expects a source of bf16 or f32, found i8}}
kernel.pack @pack i8

// -----

// expected-error @+1 {{expects elements of 8 or 16 bits, found 32}}
kernel.transpose @transpose 32 bits

// -----

// expected-error @+1 {{expected a storage type, found 'f64'}}
kernel.map @map elementwise (%x: f64) -> f32 {
  kernel.yield %x : f32
}

// -----

// expected-error @+1 {{expects at most 6 inputs, found 7}}
kernel.map @map elementwise (%a: f32, %b: f32, %c: f32, %d: f32, %e: f32, %f: f32, %g: f32) -> f32 {
  kernel.yield %a : f32
}

// -----

// expected-error @+1 {{expects a scalar input of f32 or i32, found bf16}}
kernel.map @map elementwise (%x: scalar bf16) -> f32 {
  kernel.yield %x : f32
}

// -----

// expected-error @+1 {{expects a reduction's result to be f32 or i32, found bf16}}
kernel.map @map reduce_lanes add (%x: bf16) -> bf16 {
  kernel.yield %x : f32
}

// -----

// expected-error @+1 {{expects its body to yield 'i32', found 'f32'}}
kernel.map @map elementwise (%x: bf16) -> i8 {
  kernel.yield %x : f32
}
