// The first form of the array dialect: loop nests over strided views of tensors in DRAM.

#ifndef DEPLOY_MIDEND_ARRAY_LAYER_OPS
#define DEPLOY_MIDEND_ARRAY_LAYER_OPS

include "midend/array/ArrayBase.td"

def Array_Reduction : Array_Enum<"Reduction", "a way to combine values", [
  I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Max", 1, "max">,
  I32EnumAttrCase<"Min", 2, "min">]>;

def Array_Memory : MemRefRankOf<[F32, I8, UI8, I32], [1]>;
def Array_Scalar : AnyTypeOf<[F32, I32]>;

def Array_TensorOp : Array_Op<"tensor"> {
  let summary = "Room for elements in DRAM";
  let description = [{
    The type holds the number of elements and what they are. A `wide` tensor gives each of them a
    whole word; in any other, floats are bf16. Elements that nothing stores hold `border`, if there
    is one. Tensors with the same `state` number are one and the same, which keeps its contents from
    run to run.
  }];
  let arguments = (ins Array_Buffer:$buffer, UnitAttr:$wide,
                       OptionalAttr<TypedAttrInterface>:$border, OptionalAttr<I64Attr>:$state);
  let results = (outs Array_Memory:$result);
  let extraClassDeclaration = [{
    kernel::Storage getStorage();
  }];
  let assemblyFormat = [{
    $buffer (`wide` $wide^)? (`border` `(` $border^ `)`)? attr-dict
    `:` type($result)
  }];
}

def Array_BindOp : Array_Op<"bind"> {
  let summary = "Says where the host puts an argument, or finds a result";
  let description = [{
    A function has a bind for each of its arguments in order, and then one for each `result`.
  }];
  let arguments = (ins Array_Memory:$tensor, I64Attr:$offset, DenseI64ArrayAttr:$shape,
                       DenseI64ArrayAttr:$strides, UnitAttr:$result);
  let assemblyFormat = [{
    (`result` $result^)? $tensor `offset` $offset `shape` $shape `strides` $strides attr-dict `:` type($tensor)
  }];
  let hasVerifier = 1;
}

def Array_LayerOp : Array_Op<"layer", [SingleBlock, RecursiveMemoryEffects]> {
  let summary = "A loop nest that the array runs as one piece of work";
  let description = [{
    The body gives the result at one point of the nest, in scalar arith and math ops on f32, i32
    and i1. A value varies only along the dimensions that its loads step over and that it has not
    been reduced over. A `precise` layer keeps f32 between its kernels, and splits its factors.
    An `exact` one computes with all of f32's bits, where a precise one keeps about 16. A `fine` one
    keeps f32 between its kernels, and no more. The cores form the windows of a `windowed` product
    from a patch of the image.

    ```mlir
    array.layer sizes [128, 512, 384] {
      %x = array.load %in offset 0 strides [384, 0, 1] : memref<49152xf32> -> f32
      %w = array.load %weights offset 0 strides [0, 1, 512] : tensor<384x512xf32> -> f32
      %y = array.contract %x, %w over [2] : f32
      array.store %y, %out offset 0 strides [512, 1, 0] : f32, memref<65536xf32>
    }
    ```
  }];
  let arguments = (ins DenseI64ArrayAttr:$sizes, UnitAttr:$precise, UnitAttr:$exact,
                       UnitAttr:$fine, UnitAttr:$windowed);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<int64_t>":$sizes, "bool":$precise)>];
  let extraClassDeclaration = [{
    StoreOp getStore();
  }];
  let assemblyFormat = [{
    `sizes` $sizes (`precise` $precise^)? (`exact` $exact^)? (`fine` $fine^)?
    (`windowed` $windowed^)? attr-dict-with-keyword $bodyRegion
  }];
  let hasRegionVerifier = 1;
}

def Array_LoadOp : Array_Op<"load", [HasParent<"LayerOp">]> {
  let summary = "The element at the layer's point, widened to f32 or i32";
  let description = [{
    The offset and the strides count elements. The source is an array.tensor, or a constant, whose
    elements are in row-major order. A `split` operand of a product is multiplied as two bfp16 parts.
    The second part of a `brief` constant has only four bits. The source may also be an nn.dequantize,
    which is multiplied by its codes; `split` then gives its scales and the sums that they scale two parts.
  }];
  let arguments = (ins Arg<AnyTypeOf<[Array_Memory, AnyStaticShapeTensor]>, "", [MemRead]>:$source,
                       I64Attr:$offset,
                       DenseI64ArrayAttr:$strides, UnitAttr:$split, UnitAttr:$brief);
  let results = (outs Array_Scalar:$result);
  let assemblyFormat = [{
    $source `offset` $offset `strides` $strides (`split` $split^)? (`brief` $brief^)? attr-dict
    `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Array_ContractOp : Array_Op<"contract",
                                [Pure, HasParent<"LayerOp">, AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let summary = "The sum of the products of two loads, on the matrix multiplier";
  let description = [{
    Only attention has a second product. One of its operands is a softmax, which it may `split`.
  }];
  let arguments = (ins Array_Scalar:$lhs, Array_Scalar:$rhs, DenseI64ArrayAttr:$over,
                       UnitAttr:$split);
  let results = (outs Array_Scalar:$result);
  let assemblyFormat = "$lhs `,` $rhs `over` $over (`split` $split^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Array_ReduceOp : Array_Op<"reduce",
                              [Pure, HasParent<"LayerOp">, AllTypesMatch<["value", "result"]>]> {
  let summary = "Combines a value along some of the layer's dimensions";
  let arguments = (ins Array_Reduction:$kind, Array_Scalar:$value, DenseI64ArrayAttr:$over);
  let results = (outs Array_Scalar:$result);
  let assemblyFormat = "$kind $value `over` $over attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Array_StoreOp : Array_Op<"store", [Terminator, HasParent<"LayerOp">]> {
  let summary = "Writes the layer's result";
  let description = [{
    An integer is wrapped to the tensor's type. Runs of `spill` neighbouring elements are followed by
    unused ones up to the end of a word, which may be overwritten. At run time the offset moves on by
    `shift`.
  }];
  let arguments = (ins Array_Scalar:$value, Arg<Array_Memory, "", [MemWrite]>:$tensor, I64Attr:$offset,
                       DenseI64ArrayAttr:$strides, DefaultValuedAttr<I64Attr, "0">:$spill,
                       OptionalAttr<Array_RunTimeAttr>:$shift);
  let assemblyFormat = [{
    $value `,` $tensor `offset` $offset `strides` $strides attr-dict
    `:` type($value) `,` type($tensor)
  }];
  let hasVerifier = 1;
}

def Array_RecurOp : Array_Op<"recur", [IsolatedFromAbove]> {
  let summary = "An nn.recur, as one piece of work";
  let description = [{
    Each operand is row-major from its start, and a tensor is wide. The weights and the initial state may be
    constants. If it is `precise`, constant weights stay f32 even where that takes longer.
  }];
  let arguments = (ins Arg<Array_Memory, "", [MemRead]>:$given,
                       Arg<AnyTypeOf<[Array_Memory, AnyStaticShapeTensor]>, "", [MemRead]>:$weights,
                       Arg<AnyTypeOf<[Array_Memory, AnyStaticShapeTensor]>, "", [MemRead]>:$initial,
                       Arg<Array_Memory, "", [MemWrite]>:$tensor,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<5>]>:$given_shape,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<4>]>:$weights_shape,
                       TypedArrayAttrBase<DenseI64ArrayAttr, "lists of rows">:$reads,
                       UnitAttr:$chained, UnitAttr:$precise);
  let regions = (region VariadicRegion<SizedRegion<1>>:$updates);
  let assemblyFormat = [{
    $given `of` $given_shape `,` $weights `of` $weights_shape `from` $initial `into` $tensor `reads` $reads
    attr-dict `:` type(operands) $updates
  }];
}

def Array_AttendOp : Array_Op<"attend"> {
  let summary = "An nn.attend as one piece of work";
  let description = [{
    The sizes are heads, groups, tokens, a key's depth and a value's width. The queries and the result
    have a stride for each of the first three and for their lanes. The cache and the bias are row-major, and the position is wide.
    With `split`, queries and keys are multiplied as two parts, and if it is `precise`, weights and values too.
  }];
  let arguments = (ins Arg<Array_Memory, "", [MemRead]>:$queries,
                       Arg<Array_Memory, "", [MemRead]>:$cache,
                       Arg<Array_Memory, "", [MemRead]>:$position,
                       Arg<Optional<Array_Memory>, "", [MemRead]>:$bias,
                       Arg<Array_Memory, "", [MemWrite]>:$tensor,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<5>]>:$sizes,
                       I64Attr:$query_offset,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<4>]>:$query_strides,
                       I64Attr:$offset,
                       ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<4>]>:$strides,
                       F32Attr:$scale, F32Attr:$cap, I64Attr:$window, Array_RunTimeAttr:$chunks,
                       UnitAttr:$split, UnitAttr:$precise);
  let assemblyFormat = [{
    `sizes` $sizes $queries `offset` $query_offset `strides` $query_strides `,` $cache `at` $position
    (`bias` $bias^)? `into` $tensor `offset` $offset `strides` $strides attr-dict `:` type(operands)
  }];
}

#endif
