// The nn dialect: whole tensors with static shapes, and few ops.

#ifndef DEPLOY_MIDEND_NN_OPS
#define DEPLOY_MIDEND_NN_OPS

include "mlir/IR/EnumAttr.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def NnDialect : Dialect {
  let name = "nn";
  let cppNamespace = "::deploy::nn";
  let summary = "A neural network as operations on whole tensors";
  let description = [{
    Shapes are static and no size is zero. Every float type of ONNX is f32 here, since storage is
    chosen later, and bool is ui8 holding 0 or 1. i8 and i32 are signed. Constants are
    `arith.constant`. An op's location is the name of its ONNX node.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
  let hasConstantMaterializer = 1;
}

class Nn_TensorOf<list<Type> elements, string summary> : Type<
    And<[StaticShapeTensorOf<elements>.predicate,
         CPred<"::llvm::cast<::mlir::ShapedType>($_self).getNumElements() > 0">]>,
    "a static, non-empty tensor of " # summary, "::mlir::RankedTensorType">;

def Nn_Tensor : Nn_TensorOf<[F32, I8, UI8, I32], "f32, i8, ui8 or i32">;
def Nn_FloatTensor : Nn_TensorOf<[F32], "f32">;
def Nn_FactorTensor : Nn_TensorOf<[F32, I8, UI8], "f32, i8 or ui8">;
def Nn_WideTensor : Nn_TensorOf<[F32, I32], "f32 or i32">;

def Nn_Reduction : I32EnumAttr<"Reduction", "a way to combine elements", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::deploy::nn";
}

class Nn_Op<string mnemonic, list<Trait> traits = []>
    : Op<NnDialect, mnemonic, !listconcat([Pure], traits)> {
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def Nn_MapOp : Nn_Op<"map", [IsolatedFromAbove, SingleBlock]> {
  let summary = "Computes each element from the same element of every input";
  let description = [{
    Inputs have the result's rank, and each of their sizes is the result's or 1, which broadcasts.
    The body holds scalar arith and math ops on f32, i32 and i1. Its arguments are the inputs'
    elements, with i8 and ui8 widened to i32. It yields f32, or an i32 that is wrapped to the
    result's element type.

    ```mlir
    %y = nn.map %x, %bias : (tensor<4x8xf32>, tensor<1x8xf32>) -> tensor<4x8xf32> {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      nn.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Nn_Tensor>:$inputs);
  let results = (outs Nn_Tensor:$result);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let builders = [OpBuilder<(ins "::mlir::RankedTensorType":$type, "::mlir::ValueRange":$inputs,
                                 "::deploy::nn::BodyBuilder":$buildBody)>];
  let extraClassDeclaration = [{
    /// The scalar that the body yields.
    ::mlir::Value getYielded();
  }];
  let assemblyFormat = "$inputs attr-dict `:` functional-type($inputs, $result) $bodyRegion";
  let hasRegionVerifier = 1;
  let hasCanonicalizer = 1;
}

def Nn_YieldOp : Op<NnDialect, "yield", [Pure, Terminator]> {
  let summary = "Gives the element that the body of an nn.map, or an update of a recurrence, computes";
  let arguments = (ins AnyTypeOf<[F32, I32]>:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Nn_MatmulOp : Nn_Op<"matmul"> {
  let summary = "Batched matrix product";
  let description = [{
    `[batch..., M, K] x [batch..., K, N] -> [batch..., M, N]`. Ranks are equal, and each batch size
    is the result's or 1. f32 gives f32; any pair of i8 and ui8 gives exact i32 sums.

    A `sparse` product has few terms in each sum, as an interpolation has. Their errors do not
    average out, so each factor must keep its own leading bits beside larger neighbours.
  }];
  let arguments = (ins Nn_FactorTensor:$lhs, Nn_FactorTensor:$rhs, UnitAttr:$sparse);
  let results = (outs Nn_WideTensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` functional-type(operands, results)";
}

def Nn_DequantizeOp : Nn_Op<"dequantize"> {
  let summary = "A matrix of weights that is kept as codes: (code - zero point) * scale";
  let description = [{
    The result is `[N, K]`, and each `block` of a row has its own scale and zero point. The codes are
    `[N, blocks, block * bits / 8]`, with the first of a byte's two in its low half, and the other
    operands `[N, blocks]`. Without zero points, they are the middle of the codes' range.

    Its operands are constants, and it is never folded. Only its transposition is used, as the right
    operand of an nn.matmul.
  }];
  let arguments = (ins Nn_TensorOf<[UI8], "ui8">:$codes, Nn_FloatTensor:$scales,
                       Optional<Nn_TensorOf<[UI8], "ui8">>:$zero_points, I64Attr:$bits,
                       I64Attr:$block);
  let results = (outs Nn_FloatTensor:$result);
  let assemblyFormat = "operands `bits` $bits `block` $block attr-dict `:` functional-type(operands, results)";
}

def Nn_RecurOp : Nn_Op<"recur", [IsolatedFromAbove]> {
  let summary = "A loop whose steps each multiply a state by the same weights, and update it";
  let description = [{
    There are D directions, each with its own weights, and B sequences of T steps. A *row* has W lanes,
    a multiple of `kRecurrenceLanes`. A step takes X rows of `given`, which is `[D, T, B, X, W]`. The state
    has S rows and starts as `initial`, `[D, B, S, W]`. The result, `[D, T, B, S, W]`, is the state after each
    step.

    The `weights` are `[D, K, G, W]`. A step first adds, to its first G rows, their product with the first K
    lanes of the state's last row. Then region i computes row i of the state, in order and in place. Its
    arguments are the rows that `reads`[i] lists, which counts the state's after the given ones. If the op is
    `chained`, the last of the G rows gets the product with the state's first row instead, once that is
    updated.
  }];
  let arguments = (ins Nn_FloatTensor:$given, Nn_FloatTensor:$weights, Nn_FloatTensor:$initial,
                       TypedArrayAttrBase<DenseI64ArrayAttr, "lists of rows">:$reads,
                       UnitAttr:$chained);
  let results = (outs Nn_FloatTensor:$result);
  let regions = (region VariadicRegion<SizedRegion<1>>:$updates);
  let assemblyFormat = [{
    $given `,` $weights `from` $initial (`chained` $chained^)? `reads` $reads attr-dict
    `:` functional-type(operands, results) $updates
  }];
}

def Nn_ConvOp : Nn_Op<"conv"> {
  let summary = "2-D convolution without padding or bias";
  let description = [{
    The input is `[N, C, H, W]` and the weights are `[O, C / groups, KH, KW]`. Rows and columns
    that no whole window reaches are ignored. Element types are those of `nn.matmul`.
  }];
  let arguments = (ins Nn_FactorTensor:$input, Nn_FactorTensor:$weights,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       I64Attr:$groups);
  let results = (outs Nn_WideTensor:$result);
  let assemblyFormat = [{
    $input `,` $weights `strides` $strides `dilations` $dilations `groups` $groups attr-dict
    `:` functional-type(operands, results)
  }];
}

def Nn_PoolOp : Nn_Op<"pool"> {
  let summary = "The maximum or the sum of each 2-D window, without padding";
  let description = [{
    The input is `[N, C, H, W]`. A maximum keeps the element type; a sum of integers is i32.
  }];
  let arguments = (ins Nn_Reduction:$kind, Nn_Tensor:$input, DenseI64ArrayAttr:$window,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations);
  let results = (outs Nn_Tensor:$result);
  let assemblyFormat = [{
    $kind $input `window` $window `strides` $strides `dilations` $dilations attr-dict
    `:` type($input) `->` type($result)
  }];
}

def Nn_ReduceOp : Nn_Op<"reduce"> {
  let summary = "Combines the elements along some axes, which stay with size 1";
  let description = [{
    The axes ascend. A maximum or minimum keeps the element type; a sum of integers is i32.
  }];
  let arguments = (ins Nn_Reduction:$kind, Nn_Tensor:$input, DenseI64ArrayAttr:$axes);
  let results = (outs Nn_Tensor:$result);
  let assemblyFormat = "$kind $input `axes` $axes attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// Layers that nn-decompose can express in the ops above
//===----------------------------------------------------------------------===//

def Nn_SoftmaxOp : Nn_Op<"softmax", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Softmax along one axis";
  let arguments = (ins Nn_FloatTensor:$input, I64Attr:$axis);
  let results = (outs Nn_FloatTensor:$result);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` type($input)";
}

def Nn_LayerNormOp : Nn_Op<"layer_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "(x - mean) / sqrt(variance + epsilon), over `axis` and all axes after it";
  let arguments = (ins Nn_FloatTensor:$input, I64Attr:$axis, F32Attr:$epsilon);
  let results = (outs Nn_FloatTensor:$result);
  let assemblyFormat = "$input `axis` $axis `epsilon` $epsilon attr-dict `:` type($input)";
}

def Nn_AttentionOp : Nn_Op<"attention"> {
  let summary = "softmax(scale * query x transpose(key) + mask) x value";
  let description = [{
    The query is `[batch..., M, D]`, the key `[batch..., N, D]`, the value `[batch..., N, E]` and
    the result `[batch..., M, E]`. Batch sizes broadcast as in `nn.matmul`, and the mask broadcasts
    to `[batch..., M, N]` as an input of `nn.map` does.
  }];
  let arguments = (ins Nn_FloatTensor:$query, Nn_FloatTensor:$key, Nn_FloatTensor:$value,
                       Optional<Nn_FloatTensor>:$mask, F32Attr:$scale);
  let results = (outs Nn_FloatTensor:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`mask` $mask^)? `scale` $scale attr-dict
    `:` functional-type(operands, results)
  }];
}

def Nn_AttendOp : Nn_Op<"attend"> {
  let summary = "Causal attention over a cache that is filled only in part";
  let description = [{
    The query is `[H, G, T, D]`: T tokens, for each of G heads that share one of the cache's H. The cache
    is `[H, C, D + E]`, a key and then its value in each row, and the result `[H, G, T, E]`. The token t
    sees the rows up to `position` + t, and with a `window` only so many of them.

    A score is `scale * query x key`, then with a `cap` `cap * tanh(score / cap)`, plus the `bias`,
    which is `[H, G, T, C]`. The run's value named `chunks` says how many times `chunk` rows
    hold all that any token sees, and is at least `kFewestChunks`.
  }];
  let arguments = (ins Nn_FloatTensor:$query, Nn_FloatTensor:$cache, Nn_FloatTensor:$position,
                       Optional<Nn_FloatTensor>:$bias, F32Attr:$scale, F32Attr:$cap,
                       I64Attr:$window, StrAttr:$chunks, I64Attr:$chunk);
  let results = (outs Nn_FloatTensor:$result);
  let assemblyFormat = [{
    $query `,` $cache `at` $position (`bias` $bias^)? `scale` $scale `cap` $cap `window` $window
    `over` $chunks `x` $chunk attr-dict `:` functional-type(operands, results)
  }];
}

//===----------------------------------------------------------------------===//
// Data movement
//===----------------------------------------------------------------------===//

class Nn_MoveOp<string mnemonic> : Nn_Op<mnemonic, [SameOperandsAndResultElementType]> {
  let results = (outs Nn_Tensor:$result);
  let hasFolder = 1;
}

def Nn_ReshapeOp : Nn_MoveOp<"reshape"> {
  let summary = "The same elements in the same row-major order, with another shape";
  let arguments = (ins Nn_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Nn_TransposeOp : Nn_MoveOp<"transpose"> {
  let summary = "Permutes axes: axis i of the result is axis permutation[i] of the input";
  let arguments = (ins Nn_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input $permutation attr-dict `:` type($input) `->` type($result)";
  let hasCanonicalizeMethod = 1;
}

def Nn_SliceOp : Nn_MoveOp<"slice"> {
  let summary = "Along each axis, takes the result's size of elements from an offset, by a step";
  let arguments = (ins Nn_Tensor:$input, DenseI64ArrayAttr:$offsets, DenseI64ArrayAttr:$steps);
  let extraClassDeclaration = [{
    ::llvm::ArrayRef<int64_t> getSizes() { return getType().getShape(); }
  }];
  let hasCanonicalizeMethod = 1;
  let assemblyFormat = [{
    $input `offsets` $offsets `steps` $steps attr-dict `:` type($input) `->` type($result)
  }];
}

def Nn_ConcatOp : Nn_MoveOp<"concat"> {
  let summary = "Joins tensors along one axis";
  let arguments = (ins Variadic<Nn_Tensor>:$inputs, I64Attr:$axis);
  let assemblyFormat = "$inputs `axis` $axis attr-dict `:` functional-type(operands, results)";
}

def Nn_AppendOp : Nn_Op<"append", [AllTypesMatch<["cache", "result"]>]> {
  let summary = "A cache in which some rows are replaced, from a position that is known at run time";
  let description = [{
    The cache is `[H, C, W]`, and is state that nothing else reads: it changes in place. The `rows` are
    `[H, T, at most W]`, and go to the run's value named `position`, from the lane `offset` on.
  }];
  let arguments = (ins Nn_FloatTensor:$cache, Nn_FloatTensor:$rows, StrAttr:$position,
                       I64Attr:$offset);
  let results = (outs Nn_FloatTensor:$result);
  let assemblyFormat = [{
    $rows `to` $cache `at` $position `offset` $offset attr-dict `:` type($rows) `,` type($cache)
  }];
}

def Nn_PadOp : Nn_MoveOp<"pad"> {
  let summary = "Adds elements of one value before and after each axis";
  let description = [{
    The value is an f32 for a float tensor, and an i32 for any other.
  }];
  let arguments = (ins Nn_Tensor:$input, DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high,
                       TypedAttrInterface:$value);
  let assemblyFormat = [{
    $input `low` $low `high` $high `value` `(` $value `)` attr-dict
    `:` type($input) `->` type($result)
  }];
}

#endif
