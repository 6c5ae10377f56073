// RUN: deploy-opt %s --kernel-expand-math --split-input-file --verify-diagnostics | FileCheck %s

// bf16 factors need one multiplication, and no guard.
// CHECK-LABEL: @exact_product
// CHECK-NOT:   arith.minimumf
// CHECK:       %[[P:.*]] = arith.mulf
// CHECK-NEXT:  kernel.yield %[[P]]
kernel.map @exact_product elementwise (%a: bf16, %b: bf16) -> bf16 {
  %p = arith.mulf %a, %b : f32
  kernel.yield %p : f32
}

// -----

// An f32 factor of a bf16 result is simply rounded.
// CHECK-LABEL: @rounded_factor
// CHECK-NOT:   arith.subf
// CHECK:       %[[P:.*]] = arith.mulf
// CHECK-NEXT:  kernel.yield %[[P]]
kernel.map @rounded_factor elementwise (%a: f32, %b: bf16) -> bf16 {
  %p = arith.mulf %a, %b : f32
  kernel.yield %p : f32
}

// -----

// A sum may cancel, so here it is split, and both parts accumulate onto the other term.
// CHECK-LABEL: @split_factor
// CHECK-SAME:  (%[[A:[^:]*]]: f32, %{{.*}}: bf16, %[[C:.*]]: f32)
// CHECK:       %[[ROUNDED:.*]] = arith.truncf %[[A]]
// CHECK:       %[[HIGH:.*]] = arith.extf %[[ROUNDED]]
// CHECK:       arith.subf %[[A]], %[[HIGH]]
// CHECK:       %[[FIRST:.*]] = math.fma %[[HIGH]], %[[B:.*]], %[[C]]
// CHECK:       %[[SECOND:.*]] = math.fma %{{.*}}, %[[B]], %[[FIRST]]
// CHECK-NEXT:  kernel.yield %[[SECOND]]
kernel.map @split_factor elementwise (%a: f32, %b: bf16, %c: f32) -> bf16 {
  %p = arith.mulf %a, %b fastmath<ninf> : f32
  %s = arith.addf %p, %c : f32
  kernel.yield %s : f32
}

// -----

// 0.1 = 0.10009765625 - 0.0000977: the second part meets a clamped operand, since -inf + inf is NaN.
// CHECK-LABEL: @guarded_constant
// CHECK:       %[[FIRST:.*]] = arith.mulf
// CHECK:       arith.minimumf
// CHECK:       %[[CLAMPED:.*]] = arith.maximumf
// CHECK:       %[[FINITE:.*]] = arith.extf %[[CLAMPED]]
// CHECK:       math.fma %[[FINITE]], %{{.*}}, %[[FIRST]]
kernel.map @guarded_constant elementwise (%a: bf16) -> bf16 {
  %c = arith.constant 0.1 : f32
  %p = arith.mulf %a, %c : f32
  kernel.yield %p : f32
}

// -----

// CHECK-LABEL:   @high
// CHECK:         arith.mulf
// CHECK-COUNT-2: math.fma
// CHECK-NEXT:    kernel.yield
kernel.map @high elementwise (%a: f32, %b: f32) -> bf16 high {
  %p = arith.mulf %a, %b fastmath<ninf> : f32
  kernel.yield %p : f32
}

// -----

// A maximum commutes with the result's rounding.
// CHECK-LABEL: @relu
// CHECK:       arith.maximumf %{{.*}} : bf16
kernel.map @relu elementwise (%a: f32) -> bf16 {
  %zero = arith.constant 0.0 : f32
  %m = arith.maximumf %a, %zero : f32
  kernel.yield %m : f32
}

// -----

// GELU as a whole clamps |x| to 14, and ends by subtracting from max(x, 0).
// CHECK-LABEL: @gelu
// CHECK:       arith.constant 1.400000e+01 : bf16
// CHECK:       %[[RELU:.*]] = arith.maximumf
// CHECK:       %[[WIDE:.*]] = arith.extf %[[RELU]]
// CHECK:       %[[Y:.*]] = math.fma %{{.*}}, %{{.*}}, %[[WIDE]]
// CHECK-NEXT:  kernel.yield %[[Y]]
kernel.map @gelu elementwise (%x: bf16) -> bf16 {
  %root = arith.constant 1.41421354 : f32
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %z = arith.divf %x, %root : f32
  %erf = math.erf %z : f32
  %sum = arith.addf %one, %erf : f32
  %product = arith.mulf %x, %sum : f32
  %y = arith.mulf %product, %half : f32
  kernel.yield %y : f32
}

// -----

// An int8 fits the low bits of 1.5 * 2^23, so its conversion is two additions.
// CHECK-LABEL: @small_integer
// CHECK-NOT:   arith.trunci
// CHECK:       arith.addi
// CHECK:       %[[Y:.*]] = arith.subf
// CHECK-NEXT:  kernel.yield %[[Y]]
kernel.map @small_integer elementwise (%a: i8) -> f32 {
  %y = arith.sitofp %a : i32 to f32
  kernel.yield %y : f32
}

// -----

// expected-error @+1 {{the cores have no vector code for arith.divsi}}
kernel.map @unsupported_op elementwise (%a: i32, %b: i32) -> i32 {
  %q = arith.divsi %a, %b : i32
  kernel.yield %q : i32
}

// -----

// expected-error @+1 {{the cores have no vector code for arith.extf on f64}}
kernel.map @unsupported_type elementwise (%a: f32) -> f32 {
  %wide = arith.extf %a : f32 to f64
  %y = arith.truncf %wide : f64 to f32
  kernel.yield %y : f32
}
