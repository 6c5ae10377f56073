// RUN: deploy-opt %s --nn-decompose | FileCheck %s
// RUN: deploy-opt %s --nn-decompose="softmax=false layer-norm=false" | FileCheck %s --check-prefix=KEPT

// The variance comes from centred values, and the rsqrt is taken once a row.
// CHECK-LABEL: @layer_norm
// CHECK: nn.reduce sum %{{.+}} axes [1]
// CHECK: arith.constant 1.250000e-01
// CHECK: %[[CENTRED:.+]] = nn.map %{{.+}}, %{{.+}} : (tensor<4x8xf32>, tensor<4x1xf32>)
// CHECK: %[[SQUARES:.+]] = nn.map %[[CENTRED]] :
// CHECK: %[[SUM:.+]] = nn.reduce sum %[[SQUARES]]
// CHECK: %[[FACTOR:.+]] = nn.map %[[SUM]] : (tensor<4x1xf32>)
// CHECK: math.rsqrt
// CHECK: nn.map %[[CENTRED]], %[[FACTOR]]
// KEPT: nn.layer_norm
func.func @layer_norm(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = nn.layer_norm %x axis 1 epsilon 1.0e-5 : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: @attention
// CHECK: %[[KEYS:.+]] = nn.transpose %{{.+}} [1, 0]
// CHECK: nn.matmul %{{.+}}, %[[KEYS]]
// CHECK: nn.reduce max
// CHECK: %[[POWERS:.+]] = nn.map
// CHECK: arith.constant -3.38953139E+38
// CHECK: math.exp
// CHECK: %[[SUM:.+]] = nn.reduce sum %[[POWERS]]
// CHECK: %[[FACTOR:.+]] = nn.map %[[SUM]] : (tensor<4x1xf32>)
// CHECK: arith.divf
// CHECK: %[[SHARES:.+]] = nn.map %[[POWERS]], %[[FACTOR]]
// CHECK: nn.matmul %[[SHARES]]
// KEPT: nn.matmul
// KEPT: nn.softmax %{{.+}} axis 1 : tensor<4x6xf32>
// KEPT: nn.matmul
func.func @attention(%q: tensor<4x8xf32>, %k: tensor<6x8xf32>, %mask: tensor<1x6xf32>) -> tensor<4x8xf32> {
  %y = nn.attention %q, %k, %k mask %mask scale 0.5
      : (tensor<4x8xf32>, tensor<6x8xf32>, tensor<6x8xf32>, tensor<1x6xf32>) -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}
