// The `kernel` dialect: declarations of the routines that a core's script can call.

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::deploy::kernel";
  let summary = "Routines that run on one core, over operands in its own memory";
  let description = [{
    A kernel is a symbol. It takes every size, address and stride at run time (see `Call` in
    Call.h), so one kernel serves many layers. Every size from 1 up works. A kernel writes only
    its result, rounded up to whole vectors, and touches neither locks nor DMA.

    A *block* is 8x8 elements, row-major and contiguous.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
}

class Kernel_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::deploy::kernel";
}

def Kernel_Storage : Kernel_Enum<"Storage", "the type of an element in memory", [
  I32EnumAttrCase<"BF16", 0, "bf16">, I32EnumAttrCase<"F32", 1, "f32">,
  I32EnumAttrCase<"I8", 2, "i8">, I32EnumAttrCase<"U8", 3, "u8">,
  I32EnumAttrCase<"I32", 4, "i32">]>;

def Kernel_MatmulType : Kernel_Enum<"MatmulType", "the type of a matrix product's operands", [
  I32EnumAttrCase<"Int8", 0, "int8">, I32EnumAttrCase<"Bfp16", 1, "bfp16">]>;

def Kernel_MapKind : Kernel_Enum<"MapKind", "what a map does with its body's values", [
  I32EnumAttrCase<"Elementwise", 0, "elementwise">,
  I32EnumAttrCase<"ReduceLanes", 1, "reduce_lanes">,
  I32EnumAttrCase<"ReduceD1", 2, "reduce_d1">]>;

def Kernel_Combiner : Kernel_Enum<"Combiner", "how a reduction joins two values", [
  I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Max", 1, "max">,
  I32EnumAttrCase<"Min", 2, "min">]>;

class Kernel_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits>;

//===------------------------------------------------------------------------------------------===//
// Kernels
//===------------------------------------------------------------------------------------------===//

def Kernel_MatmulOp : Kernel_Op<"matmul", [Symbol]> {
  let summary = "C = A * B, or C += A * B";
  let description = [{
    Sizes: (m, n, k) in blocks, with m and n even. Operands: A, B, C.
    C is i32 or f32 blocks at (mStride, nStride). For int8, A is blocks at (mStride, kStride) and
    B is blocks at (kStride, nStride); the call says which of them are signed. For bfp16, A [m, k]
    and B [n, k] are dense panels (Panels.h), and their strides are ignored. A second A and B of
    bfp16 may come before C, which then gets the sum of both products in one pass.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Kernel_MatmulType:$element);
  let assemblyFormat = "$sym_name $element attr-dict";
}

def Kernel_CodedMatmulOp : Kernel_Op<"coded_matmul", [Symbol]> {
  let summary = "C = A * B, or C += A * B, where B holds codes and their scales";
  let description = [{
    Sizes: (m, n, k) in blocks. Operands: the panel of A, the units of B (Codes.h) in the order [k][n],
    with `split_lhs` the low panel of A, and C. C is f32 blocks in the order [n][m]. All strides are
    ignored. m is even, or for a `short` kernel 1.

    The sum over a `run` of k is rounded to bf16 before it is scaled, or to two of them if the kernel
    is `fine`.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I64Attr:$bits, I64Attr:$run,
                       UnitAttr:$split_scales, UnitAttr:$zero_points, UnitAttr:$split_lhs,
                       UnitAttr:$fine, UnitAttr:$is_short);
  let extraClassDeclaration = [{
    CodedProduct getProduct();
  }];
  let assemblyFormat = [{
    $sym_name $bits `bits` `run` $run (`split_scales` $split_scales^)? (`zero_points` $zero_points^)?
    (`split_lhs` $split_lhs^)? (`fine` $fine^)? (`short` $is_short^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Kernel_DepthwiseOp : Kernel_Op<"depthwise", [Symbol]> {
  let summary = "Sums each lane's products of pixels and weights over a window";
  let description = [{
    Sizes: (pixels of a row, taps of a row, lanes), and as outer sizes the rows of both. Operands: the
    pixels, the weights, and the f32 result, with a stride for each of those but the lanes. The weights'
    rows follow each other. A factor is bf16, or if it is split the sum of two, which lie alike. The
    product of two second parts is left out. It computes whole groups of a row's pixels (Call.h).
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$split_pixels, UnitAttr:$split_weights);
  let extraClassDeclaration = [{
    size_t getPixelParts() { return getSplitPixels() ? 2 : 1; }
    size_t getWeightParts() { return getSplitWeights() ? 2 : 1; }
  }];
  let assemblyFormat = [{
    $sym_name (`split_pixels` $split_pixels^)? (`split_weights` $split_weights^)? attr-dict
  }];
}

def Kernel_PackOp : Kernel_Op<"pack", [Symbol]> {
  let summary = "Converts bf16 or f32 blocks to a bfp16 panel";
  let description = [{
    Sizes: (rows, k) in blocks, with rows even. Operands: the source at (rowStride, kStride), and
    the panel. With `transposed`, each block is transposed on the way. With `low`, the panel holds
    what rounding to bfp16 leaves over of each finite value. A kernel for `both` writes the usual
    panel and then, as a third operand, the low one. It does not transpose.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Kernel_Storage:$source, UnitAttr:$transposed,
                       UnitAttr:$low, UnitAttr:$both);
  let extraClassDeclaration = [{
    PackedParts getParts();
  }];
  let assemblyFormat = [{
    $sym_name $source (`transposed` $transposed^)? (`low` $low^)? (`both` $both^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Kernel_UnpackOp : Kernel_Op<"unpack", [Symbol]> {
  let summary = "Makes the low part of a bfp16 panel from four further bits of each value";
  let description = [{
    Sizes: (rows, k) in blocks, with rows even. Operands: the panel, the nibbles (Panels.h), and the
    low panel. All are dense, and their strides are ignored.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let assemblyFormat = "$sym_name attr-dict";
}

def Kernel_RebaseOp : Kernel_Op<"rebase", [Symbol]> {
  let summary = "Keeps each row's base near the largest of its scores";
  let description = [{
    Sizes: (rows, keys, width) in blocks. Operands: the scores [rows, keys], the sums [rows, width],
    the totals [rows, 2], and the bases [rows, 1], each of which fills its row of a block. All are f32
    blocks that follow each other along the rows, and have the same second stride.

    Afterwards the largest score so far is within kMostFromBase + 2 of its base (Panels.h). A base starts
    as kNoBase, and becomes zero if that will do. One that moves becomes the whole number next to the
    largest score, and its sums and totals are halved for each step. Most calls move none, and only
    read the scores.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let assemblyFormat = "$sym_name attr-dict";
}

def Kernel_TransposeOp : Kernel_Op<"transpose", [Symbol]> {
  let summary = "Transposes each block of a grid of blocks";
  let description = [{
    Sizes: (d0, d1) in blocks. Operands: the source and the result, each with two strides.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, I32Attr:$bits);
  let assemblyFormat = "$sym_name $bits `bits` attr-dict";
  let hasVerifier = 1;
}

def Kernel_ClearOp : Kernel_Op<"clear", [Symbol]> {
  let summary = "Zeroes chosen bytes in each vector of a grid of 64-byte vectors";
  let description = [{
    Sizes: (d0, d1) in vectors. One operand, with two strides. Bit i of the call's mask is set if
    byte i is to be zeroed. With `lowest`, the bytes become those of an f32's negative infinity.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$lowest);
  let assemblyFormat = "$sym_name (`lowest` $lowest^)? attr-dict";
}

def Kernel_MapOp : Kernel_Op<"map", [Symbol, IsolatedFromAbove]> {
  let summary = "Runs a scalar body over (d0, d1, lanes), and perhaps reduces its values";
  let description = [{
    Sizes: (d0, d1, lanes) in elements. Operands: one for each argument of the body, then the
    result. Each has a stride for d0 and one for d1; a stride of 0 broadcasts. An operand lies
    along lanes, or is a `scalar` (f32 or i32) for each (d0, d1). Call.h has the alignment rules.

    The body sees its operands widened to f32 or i32, and yields one of the two. That value is
    rounded to nearest even, or wrapped, to the result's storage type.

    - `elementwise`: the result lies along lanes. It may overwrite an operand that has the same
      address, strides and element size.
    - `reduce_lanes`: the result is one f32 or i32 scalar for each (d0, d1).
    - `reduce_d1`: the result is f32 or i32 along lanes, for each d0. Its d1 stride is ignored.
      A call may add a second level to d0 and to d1, and so walk an image and a window.

    A reduction starts from its identity, or from the result's old value if the call accumulates.

    Arithmetic is as precise as the result's storage type can show, and with `high` to two bf16
    parts whatever that type is (Precision.h). With `exact`, sums, products and quotients have all of
    f32's. A multiplication marked `fastmath<ninf>` need not handle infinite operands, and is shorter.

    ```mlir
    kernel.map @centre elementwise (%x: bf16, %mean: scalar f32) -> bf16 {
      %d = arith.subf %x, %mean : f32
      kernel.yield %d : f32
    }
    kernel.map @sum reduce_lanes add (%x: bf16) -> f32 {
      kernel.yield %x : f32
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Kernel_MapKind:$kind,
                       OptionalAttr<Kernel_Combiner>:$combiner,
                       DenseI32ArrayAttr:$input_storage, DenseBoolArrayAttr:$input_is_scalar,
                       Kernel_Storage:$result_storage, UnitAttr:$high, UnitAttr:$exact);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [
    // Creates the body's block and its arguments. The caller fills it, and ends it with a yield.
    OpBuilder<(ins "::llvm::StringRef":$name, "::llvm::ArrayRef<MapInput>":$inputs,
                   "Storage":$result, CArg<"MapKind", "MapKind::Elementwise">:$kind,
                   CArg<"std::optional<Combiner>", "std::nullopt">:$combiner,
                   CArg<"bool", "false">:$high)>
  ];
  let extraClassDeclaration = [{
    ::mlir::Block &getBody() { return getRegion().front(); }
    ::llvm::SmallVector<MapInput> getInputs();
    ::mlir::Value getYielded();
  }];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// Inside a map's body, beside arith and math
//===------------------------------------------------------------------------------------------===//

def Kernel_YieldOp : Kernel_Op<"yield", [Pure, Terminator, HasParent<"MapOp">]> {
  let summary = "Gives the value of a map's body";
  let arguments = (ins AnyTypeOf<[F32, I32]>:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Kernel_GeluOp : Kernel_Op<"gelu", [Pure]> {
  let summary = "x * (1 + erf(x / sqrt(2))) / 2";
  let description = [{
    Shorter and more accurate than its parts. A body that spells it out gets it too.
  }];
  let arguments = (ins F32:$operand);
  let results = (outs F32:$result);
  let assemblyFormat = "$operand attr-dict";
}

def Kernel_SigmoidOp : Kernel_Op<"sigmoid", [Pure]> {
  let summary = "1 / (1 + exp(-x))";
  let description = [{
    Shorter than its parts, since neither of them needs its special cases. A body that spells it out
    gets it too.
  }];
  let arguments = (ins F32:$operand);
  let results = (outs F32:$result);
  let assemblyFormat = "$operand attr-dict";
}

def Kernel_SiluOp : Kernel_Op<"silu", [Pure]> {
  let summary = "x / (1 + exp(-x))";
  let description = [{
    Unlike the sigmoid in it, it may round its operand for a bf16 result. A body that spells it out
    gets it too.
  }];
  let arguments = (ins F32:$operand);
  let results = (outs F32:$result);
  let assemblyFormat = "$operand attr-dict";
}

def Kernel_NarrowOp : Kernel_Op<"narrow", [Pure]> {
  let summary = "Divides by 2^shift, rounds to nearest even, and keeps the low 16 bits";
  let description = [{
    The core's only right shift of a vector. It appears once a body's math has been expanded.
  }];
  let arguments = (ins I32:$operand, ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<31>]>:$shift);
  let results = (outs I16:$result);
  let assemblyFormat = "$operand `by` $shift attr-dict";
}
