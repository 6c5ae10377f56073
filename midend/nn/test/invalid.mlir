// RUN: deploy-opt %s --split-input-file --verify-diagnostics

func.func @empty(%x: tensor<0x4xf32>) {
  // expected-error @+1 {{must be a static, non-empty tensor of f32, i8, ui8 or i32}}
  %y = nn.reshape %x : tensor<0x4xf32> -> tensor<0xf32>
  return
}

// -----

func.func @map_broadcast(%a: tensor<3xf32>) {
  // expected-error @+1 {{expects an operand that broadcasts to [4], but has [3]}}
  %y = nn.map %a : (tensor<3xf32>) -> tensor<4xf32> {
  ^bb0(%x: f32):
    nn.yield %x : f32
  }
  return
}

// -----

func.func @map_arguments(%a: tensor<4xui8>) {
  // expected-error @+1 {{expects the body's arguments to be ('i32'), but has ('f32')}}
  %y = nn.map %a : (tensor<4xui8>) -> tensor<4xf32> {
  ^bb0(%x: f32):
    nn.yield %x : f32
  }
  return
}

// -----

func.func @map_body(%a: tensor<4xf32>) {
  // expected-error @+1 {{expects arith and math ops on f32, i32 and i1, but has 'arith.extf' giving 'f64'}}
  %y = nn.map %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%x: f32):
    %wide = arith.extf %x : f32 to f64
    nn.yield %x : f32
  }
  return
}

// -----

func.func @map_yield(%a: tensor<4xf32>) {
  // expected-error @+1 {{expects the body to yield 'i32', but has 'f32'}}
  %y = nn.map %a : (tensor<4xf32>) -> tensor<4xi8> {
  ^bb0(%x: f32):
    nn.yield %x : f32
  }
  return
}

// -----

func.func @matmul_types(%a: tensor<2x3xf32>, %b: tensor<3x4xi8>) {
  // expected-error @+1 {{expects two float or two 8-bit operands, but has 'f32' and 'i8'}}
  %y = nn.matmul %a, %b : (tensor<2x3xf32>, tensor<3x4xi8>) -> tensor<2x4xf32>
  return
}

// -----

func.func @matmul_depth(%a: tensor<2x3xf32>, %b: tensor<5x4xf32>) {
  // expected-error @+1 {{expects to multiply [batch..., M, K] by [batch..., K, N], but has [2, 3] and [5, 4]}}
  %y = nn.matmul %a, %b : (tensor<2x3xf32>, tensor<5x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @matmul_result(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>) {
  // expected-error @+1 {{expects the result 'tensor<2x4xi32>', but has 'tensor<2x4xf32>'}}
  %y = nn.matmul %a, %b : (tensor<2x3xi8>, tensor<3x4xi8>) -> tensor<2x4xf32>
  return
}

// -----

func.func @conv_rank(%a: tensor<1x2x5x5xf32>, %b: tensor<2x2x3xf32>) {
  // expected-error @+1 {{expects weights of rank 4, but has rank 3}}
  %y = nn.conv %a, %b strides [1, 1] dilations [1, 1] groups 1
      : (tensor<1x2x5x5xf32>, tensor<2x2x3xf32>) -> tensor<1x2x3x3xf32>
  return
}

// -----

func.func @conv_groups(%a: tensor<1x4x3x3xf32>, %b: tensor<2x4x3x3xf32>) {
  // expected-error @+1 {{expects weights that split 4 channels into 2 groups, but has [2, 4, 3, 3]}}
  %y = nn.conv %a, %b strides [1, 1] dilations [1, 1] groups 2
      : (tensor<1x4x3x3xf32>, tensor<2x4x3x3xf32>) -> tensor<1x2x1x1xf32>
  return
}

// -----

func.func @pool_strides(%a: tensor<1x1x4x4xf32>) {
  // expected-error @+1 {{expects strides to be 2 values of at least 1, but has [0, 1]}}
  %y = nn.pool max %a window [2, 2] strides [0, 1] dilations [1, 1]
      : tensor<1x1x4x4xf32> -> tensor<1x1x3x3xf32>
  return
}

// -----

func.func @pool_kind(%a: tensor<1x1x4x4xf32>) {
  // expected-error @+1 {{expects max or sum, but has min}}
  %y = nn.pool min %a window [2, 2] strides [1, 1] dilations [1, 1]
      : tensor<1x1x4x4xf32> -> tensor<1x1x3x3xf32>
  return
}

// -----

func.func @reduce_order(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{expects ascending axes, but has [1, 0]}}
  %y = nn.reduce sum %a axes [1, 0] : tensor<2x3xf32> -> tensor<1x1xf32>
  return
}

// -----

func.func @softmax_axis(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{expects an axis in [0, 2), but has 2}}
  %y = nn.softmax %a axis 2 : tensor<2x3xf32>
  return
}

// -----

func.func @attention_mask(%a: tensor<4x8xf32>, %b: tensor<4x8xf32>) {
  // expected-error @+1 {{expects an operand that broadcasts to [4, 4], but has [4, 8]}}
  %y = nn.attention %a, %a, %a mask %b scale 1.0
      : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @reshape_count(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{expects a result of 6 elements, but has 5}}
  %y = nn.reshape %a : tensor<2x3xf32> -> tensor<5xf32>
  return
}

// -----

func.func @transpose_permutation(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{expects a permutation of 2 axes, but has [1, 1]}}
  %y = nn.transpose %a [1, 1] : tensor<2x3xf32> -> tensor<3x3xf32>
  return
}

// -----

func.func @slice_bounds(%a: tensor<6xf32>) {
  // expected-error @+1 {{expects indices below 6 along axis 0, but has 6}}
  %y = nn.slice %a offsets [2] steps [2] : tensor<6xf32> -> tensor<3xf32>
  return
}

// -----

func.func @concat_shapes(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{expects an input of shape [2, 3], but has [2, 4]}}
  %y = nn.concat %a, %b axis 0 : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----

func.func @pad_value(%a: tensor<2xi8>) {
  // expected-error @+1 {{expects a value of type 'i32', but has 'f32'}}
  %y = nn.pad %a low [1] high [0] value(0.0 : f32) : tensor<2xi8> -> tensor<3xi8>
  return
}
