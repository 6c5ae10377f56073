// The ops of the tile dialect.

include "midend/tiles/ir/TileBase.td"
include "mlir/IR/SymbolInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<TileDialect, mnemonic, traits>;

//===------------------------------------------------------------------------------------------===//
// In a function
//===------------------------------------------------------------------------------------------===//

class Tile_FunctionOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat([HasParent<"::mlir::func::FuncOp">], traits)>;

def Tile_TensorOp : Tile_FunctionOp<"tensor"> {
  let summary = "Room in DRAM";
  let description = [{
    Elements that nothing stores hold `border`, if there is one. `address` counts bytes from the start
    of the buffer. Tensors with the same `state` number are one and the same, which keeps its contents
    from run to run. `live` is the first and the last phase that touch it, for the report.
  }];
  let arguments = (ins Array_Buffer:$buffer, OptionalAttr<TypedAttrInterface>:$border,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$address,
                       OptionalAttr<I64Attr>:$state,
                       OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>:$live);
  let results = (outs Tile_Dram:$result);
  let assemblyFormat = [{
    $buffer (`border` `(` $border^ `)`)? (`at` $address^)? attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_ShardsOp : Tile_FunctionOp<"shards"> {
  let summary = "Room in the memory tiles, for a tensor that stays on the chip";
  let description = [{
    A column's cores reach only the shard in their own memory tile. It lasts within one dispatch.
  }];
  let arguments = (ins OptionalAttr<I64Attr>:$address);
  let results = (outs Tile_Shards:$result);
  let assemblyFormat = "(`at` $address^)? attr-dict `:` qualified(type($result))";
}

def Tile_BindOp : Tile_FunctionOp<"bind"> {
  let summary = "Says where the host puts an argument, or finds a result";
  let description = [{
    A function has a bind for each of its step's inputs in order, and one for each `result`.
  }];
  let arguments = (ins Tile_Dram:$tensor, I64Attr:$offset, DenseI64ArrayAttr:$shape,
                       DenseI64ArrayAttr:$strides, UnitAttr:$result);
  let assemblyFormat = [{
    (`result` $result^)? $tensor `offset` $offset `shape` $shape `strides` $strides attr-dict
    `:` qualified(type($tensor))
  }];
  let hasVerifier = 1;
}

def Tile_ScalarOp : Tile_FunctionOp<"scalar"> {
  let summary = "An integer that the host gives at run time";
  let description = [{
    It is the model's value of that name, and lies from `least` to `most`. It can be the bound of one of a
    nest's outermost loops, or the symbol of a copy's map.
  }];
  let arguments = (ins StrAttr:$name, I64Attr:$least, I64Attr:$most);
  let results = (outs Index:$result);
  let assemblyFormat = "$name `from` $least `to` $most attr-dict";
  let hasVerifier = 1;
}

def Tile_NestOp : Tile_FunctionOp<"nest", [SingleBlock, NoTerminator, RecursiveMemoryEffects]> {
  let summary = "The program that the cores run for one layer";
  let description = [{
    The nest has dimensions d0, d1... of the given sizes. Results gather over the steps of those that
    it `reduces`, and a tile must hold all of a `whole` one. The token stands for the arrival of
    every store.

    Until tile-build-loops the body is a list of what one tile takes. Afterwards each dimension with
    several steps has an `scf.for` over them, and an `scf.if` may pick out a loop's last step. The
    memory tiles send the column streams' tiles again for each step of a `tile.replayed` loop.

    A `sequential` nest carries a state from each step to the next, and comes with its tiling and its loops.

    Only the first `count` steps of a `counted` dimension change the result. Its loop takes no more, if
    it is outermost.

    Shards leave the nest's streams `room` bytes of each memory tile. `sink` is where a core drops the
    tiles of other rows. `program` is the number of the core program that holds the kernels, but for
    those in `overlays`. The attributes from `cycles` on pass to array.phase.
  }];
  let arguments = (ins DenseI64ArrayAttr:$sizes, OptionalAttr<DenseI64ArrayAttr>:$reduces,
                       OptionalAttr<DenseI64ArrayAttr>:$whole, Optional<Index>:$count,
                       OptionalAttr<I64Attr>:$counted, OptionalAttr<Tile_TilingAttr>:$tiling,
                       OptionalAttr<Tile_StripesAttr>:$stripes, OptionalAttr<I64Attr>:$room,
                       OptionalAttr<Array_WorkAttr>:$work, OptionalAttr<I64Attr>:$sink,
                       OptionalAttr<Array_Overlays>:$overlays,
                       OptionalAttr<I64Attr>:$program, OptionalAttr<Tile_StagingAttr>:$staging,
                       OptionalAttr<I64Attr>:$cycles, OptionalAttr<I64Attr>:$slow_cycles,
                       UnitAttr:$begins_dispatch, UnitAttr:$boots, UnitAttr:$exclusive,
                       UnitAttr:$sequential);
  let results = (outs Tile_Token:$done);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<int64_t>":$sizes), [{
    $_state.getOrAddProperties<Properties>().sizes = $_builder.getDenseI64ArrayAttr(sizes);
    $_state.addTypes($_builder.getType<TokenType>());
    $_state.addRegion()->emplaceBlock();
  }]>];
  let assemblyFormat = [{
    `sizes` $sizes (`reduces` $reduces^)? (`whole` $whole^)?
    (`counted` $counted^ `by` $count)? (`stripes` $stripes^)?
    (`\n` ` ` ` ` ` ` `tiling` $tiling^)? (`\n` ` ` ` ` ` ` `work` $work^)?
    attr-dict-with-keyword $bodyRegion
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

//===------------------------------------------------------------------------------------------===//
// In a nest
//===------------------------------------------------------------------------------------------===//

def Tile_InNest : PredOpTrait<"it lies in a tile.nest",
                              CPred<"$_op.getParentOfType<::deploy::tile::NestOp>()">>;

class Tile_BodyOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat([Tile_InNest], traits)>;

def Tile_AllocOp : Tile_BodyOp<"alloc", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A new buffer in the core's memory";
  let description = [{
    Each axis runs through some of the nest's dimensions, for as far as a tile does. The buffer takes
    turns among its `copies`, so that the DMA can work on one while a kernel has another. One with
    `parts` has all its copies at once, for tile.pick to choose from. If kernels touch room that
    nothing fills, the kernel `zeroed` clears every copy before the nest begins.
  }];
  let arguments = (ins TypedArrayAttrBase<Tile_AxisAttr, "axes">:$axes, UnitAttr:$parts,
                       OptionalAttr<I64Attr>:$copies, OptionalAttr<DenseI64ArrayAttr>:$addresses,
                       OptionalAttr<FlatSymbolRefAttr>:$zeroed, OptionalAttr<Tile_CodesAttr>:$codes);
  let results = (outs Res<Tile_Core, "", [MemAlloc]>:$result);
  let builders = [OpBuilder<(ins "const Layout &":$layout)>];
  let extraClassDeclaration = [{
    Layout getLayout();
  }];
  let assemblyFormat = [{
    custom<Axes>($axes) (`parts` $parts^)? (`copies` $copies^)? (`at` $addresses^)?
    (`zeroed` $zeroed^)? attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_PickOp : Tile_BodyOp<"pick", [Pure, AllTypesMatch<["buffer", "result"]>]> {
  let summary = "The part of a buffer that belongs to a step of a loop";
  let arguments = (ins Tile_Core:$buffer, Index:$step);
  let results = (outs Tile_Core:$result);
  let assemblyFormat = "$buffer `[` $step `]` attr-dict `:` qualified(type($buffer))";
  let hasVerifier = 1;
}

// What the two copies share. `map` takes a point of the nest, and `scalar` if there is one, to the
// index of an element. `steps` are the loops' counters along `step_dims`: they say which tile is
// meant. The copy begins only `after` the end of an earlier nest.
defvar Tile_CopyArguments = (ins AffineMapAttr:$map, Optional<Index>:$scalar,
                                 DenseI64ArrayAttr:$step_dims, Variadic<Index>:$steps,
                                 Optional<Tile_Token>:$after);

def Tile_LoadOp : Tile_BodyOp<"load", [AttrSizedOperandSegments]> {
  let summary = "Starts to copy a tile into a buffer";
  let description = [{
    A tile that varies along the columns' dimension comes on the column stream, and any other on the
    row stream. A constant is converted to the buffer's encoding at compile time, and then `packed`.
  }];
  let arguments = !con(
      (ins Arg<AnyTypeOf<[Tile_Dram, Tile_Shards, StaticShapeTensorOf<[F32, I8, UI8, I32]>]>, "",
               [MemRead]>:$tensor,
           Arg<Tile_Core, "", [MemWrite]>:$buffer),
      Tile_CopyArguments, (ins OptionalAttr<Tile_PackedAttr>:$packed));
  let results = (outs Tile_Token:$done);
  let builders = [OpBuilder<(ins "::mlir::Value":$tensor, "::mlir::Value":$buffer,
                                 "::mlir::AffineMap":$map), [{
    build($_builder, $_state, $_builder.getType<TokenType>(), tensor, buffer, map, {},
          ::llvm::ArrayRef<int64_t>(), {}, {}, {});
  }]>];
  let assemblyFormat = [{
    $tensor custom<Map>($map) (`with` $scalar^)? `` custom<Steps>($step_dims, $steps) `into` $buffer
    (`after` $after^)? (`packed` $packed^)? attr-dict `:` type($tensor) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Tile_StoreOp : Tile_BodyOp<"store", [AttrSizedOperandSegments]> {
  let summary = "Starts to copy a buffer into its tile of a tensor";
  let description = [{
    No kernel may write the buffer afterwards. Unless the store is `in_place`, no earlier nest has
    read or written the elements that it writes.
  }];
  let arguments = !con(
      (ins Arg<AnyTypeOf<[Tile_Dram, Tile_Shards]>, "", [MemWrite]>:$tensor,
           Arg<Tile_Core, "", [MemRead]>:$buffer),
      Tile_CopyArguments, (ins UnitAttr:$in_place));
  let builders = [OpBuilder<(ins "::mlir::Value":$tensor, "::mlir::Value":$buffer,
                                 "::mlir::AffineMap":$map), [{
    build($_builder, $_state, tensor, buffer, map, {}, ::llvm::ArrayRef<int64_t>(), {}, {}, false);
  }]>];
  let assemblyFormat = [{
    $buffer `into` $tensor custom<Map>($map) (`with` $scalar^)? `` custom<Steps>($step_dims, $steps)
    (`in_place` $in_place^)? (`after` $after^)? attr-dict
    `:` qualified(type($buffer)) `,` type($tensor)
  }];
  let hasVerifier = 1;
}

class Tile_PreparationOp<string mnemonic> : Tile_Op<mnemonic, [HasParent<"NestOp">]>;

def Tile_FetchOp : Tile_PreparationOp<"fetch"> {
  let summary = "Fills each column's shard with its part of a tensor, before the nest loads any of it";
  let description = [{
    The part of column c begins at element `starts`[c]. Neighbouring parts may overlap.
  }];
  let arguments = (ins Arg<Tile_Dram, "", [MemRead]>:$tensor,
                       Arg<Tile_Shards, "", [MemWrite]>:$shards, DenseI64ArrayAttr:$starts,
                       Optional<Tile_Token>:$after);
  let assemblyFormat = [{
    $tensor `from` $starts `into` $shards (`after` $after^)? attr-dict
    `:` qualified(type($tensor)) `,` qualified(type($shards))
  }];
  let hasVerifier = 1;
}

def Tile_SurroundOp : Tile_PreparationOp<"surround"> {
  let summary = "Gives each column's stripe of an image what its windows read around it";
  let description = [{
    A shard holds rows of `run` elements, with a `gap` before, between and after them. Its column
    has stored all but the first `above` and the last `below`, the *halo*. Those are copied from the
    neighbour that stored them. The gaps, and rows that lie outside the image, are filled from the
    start of `border`, whose elements are all alike. The last stripe begins `overlap` rows early.
  }];
  let arguments = (ins Arg<Tile_Shards, "", [MemRead, MemWrite]>:$shards,
                       Arg<Tile_Dram, "", [MemRead]>:$border, I64Attr:$run, I64Attr:$gap,
                       I64Attr:$above, I64Attr:$below, I64Attr:$overlap,
                       Optional<Tile_Token>:$after);
  let assemblyFormat = [{
    $shards `run` $run `gap` $gap `above` $above `below` $below `overlap` $overlap `with` $border
    (`after` $after^)? attr-dict `:` qualified(type($shards)) `,` qualified(type($border))
  }];
  let hasVerifier = 1;
}

def Tile_CallOp : Tile_BodyOp<"call", [AttrSizedOperandSegments,
                                       DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on one tile";
  let description = [{
    A call that `accumulates` starts from its result's old value, if a call has written that since its
    tile.alloc. It runs in each step of the reduced dimensions. `steps` are their counters, since the
    last tile may be short. What `along` says depends on the kernel (KernelModel.h). `starts` takes a
    tile's first point to the element of each buffer at which the kernel begins. A script spells out a loop
    along which that moves. A kernel with several results also writes those that the call `updates`.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel,
                       Arg<Variadic<Tile_Core>, "", [MemRead]>:$inputs,
                       Arg<Variadic<Tile_Core>, "", [MemRead, MemWrite]>:$updates,
                       Arg<Tile_Core, "", [MemRead, MemWrite]>:$result,
                       DenseI64ArrayAttr:$step_dims, Variadic<Index>:$steps,
                       OptionalAttr<DenseI64ArrayAttr>:$along, UnitAttr:$accumulates,
                       OptionalAttr<AffineMapAttr>:$starts);
  let builders = [OpBuilder<(ins "::mlir::FlatSymbolRefAttr":$kernel, "::mlir::ValueRange":$inputs,
                                 "::mlir::Value":$result), [{
    build($_builder, $_state, kernel.getValue(), inputs, {}, result, ::llvm::ArrayRef<int64_t>(),
          {}, {}, false, {});
  }]>];
  let extraClassDeclaration = [{
    /// The inputs, those that it updates, and the result: the operands of its kernel.
    ::mlir::OperandRange getBuffers() { return getOperands().drop_back(getSteps().size()); }
  }];
  let assemblyFormat = [{
    $kernel `(` $inputs `)` `` custom<Steps>($step_dims, $steps) `into` $result
    (`updates` `(` $updates^ `:` type($updates) `)`)? (`along` $along^)?
    (`starts` $starts^)? (`accumulates` $accumulates^)? attr-dict `:` functional-type($inputs, $result)
  }];
  let hasVerifier = 1;
}

def Tile_WaitOp : Tile_BodyOp<"wait"> {
  let summary = "Waits until a load has arrived";
  let arguments = (ins Tile_Token:$token);
  let assemblyFormat = "$token attr-dict";
  let hasVerifier = 1;
}

def Tile_FreeOp : Tile_BodyOp<"free"> {
  let summary = "Gives up a buffer that was loaded, so that a later load can start";
  let arguments = (ins Arg<Tile_Core, "", [MemFree]>:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
}
