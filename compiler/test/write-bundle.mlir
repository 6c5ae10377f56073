// RUN: deploy-opt %s --write-bundle=folder=%t --split-input-file --verify-diagnostics

// expected-error @+1 {{a module without deploy.draft must have one function}}
module {
  array.program []
  array.buffers [8, 0, 0, 0, 0] constants dense_resource<none> : tensor<0xui8>
}

// -----

// expected-error @+1 {{the manifest is damaged}}
module attributes {deploy.draft = {}} {
  array.program []
  array.buffers [8, 0, 0, 0, 0] constants dense_resource<none> : tensor<0xui8>
}

// -----

array.program []
array.buffers [8, 0, 0, 0, 0] constants dense_resource<none> : tensor<0xui8>
func.func @f() {
  // expected-error @+1 {{expected a program, four scripts and a page, in a dispatch that has begun}}
  array.phase attributes {cycles = 1, program = 0} {
  }
  return
}
