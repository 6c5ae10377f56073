// RUN: deploy-opt %s | deploy-opt | FileCheck %s

// CHECK: kernel.matmul @product bfp16
kernel.matmul @product bfp16
// CHECK: kernel.pack @pack f32 transposed
kernel.pack @pack f32 transposed
// CHECK: kernel.transpose @transpose 16 bits
kernel.transpose @transpose 16 bits
// CHECK: kernel.clear @clear
kernel.clear @clear

// CHECK: kernel.map @centre elementwise (%[[X:.*]]: bf16, %[[MEAN:.*]]: scalar f32) -> bf16 high {
// CHECK:   arith.subf %[[X]], %[[MEAN]]
kernel.map @centre elementwise (%x: bf16, %mean: scalar f32) -> bf16 high {
  %d = arith.subf %x, %mean : f32
  kernel.yield %d : f32
}

// CHECK: kernel.map @pool reduce_d1 max (%{{.*}}: u8) -> i32 {
kernel.map @pool reduce_d1 max (%x: u8) -> i32 {
  kernel.yield %x : i32
}
