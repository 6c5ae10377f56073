// The second form of the array dialect: for each layer, the cores' scripts and the DMA tasks.

#ifndef DEPLOY_MIDEND_ARRAY_PHASE_OPS
#define DEPLOY_MIDEND_ARRAY_PHASE_OPS

include "midend/array/ArrayBase.td"

class Array_ListOp<string mnemonic, list<Trait> traits = []>
    : Array_Op<mnemonic, !listconcat([SingleBlock, NoTerminator], traits)>;

def Array_BuffersOp : Array_Op<"buffers", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "The sizes of the five buffers, and what the constants buffer holds";
  let description = [{
    The pages of the scripts follow the `constants`, and the backend encodes them.
  }];
  let arguments = (ins ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<5>]>:$bytes,
                       AnyAttr:$constants);
  let assemblyFormat = "$bytes `constants` $constants attr-dict";
  let extraClassDeclaration = [{
    /// The module's, or an error.
    static ::mlir::FailureOr<BuffersOp> of(::mlir::ModuleOp module);
    /// Makes a buffer at least this long.
    void include(Buffer buffer, int64_t bytes);
  }];
  let hasVerifier = 1;
}

def Array_ProgramOp : Array_Op<"program", [HasParent<"::mlir::ModuleOp">,
                                           DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The kernels of one core program. A module's programs are numbered in order";
  let arguments = (ins FlatSymbolRefArrayAttr:$kernels);
  let assemblyFormat = "$kernels attr-dict";
}

def Array_PhaseOp : Array_ListOp<"phase"> {
  let summary = "One layer, scheduled";
  let description = [{
    Holds a script for each row of cores, then DMA tasks. Starting the tasks in that order, and
    waiting only for ones that were started, cannot deadlock.

    A phase with `page` brings the scripts of the phases up to the next such one: they are
    `page_bytes` long, and each row's lies at its offset in the constants buffer. If the cores
    have just been reset, or a dispatch begins, the phase `boots`: a boot page comes first. An `exclusive` phase needs memory that the phase
    before it uses, so none of its tasks may start early. `cycles` is the planner's estimate, and
    `slow_cycles` the same with the slow costs. The cores have `room` for a page of so many bytes.
    The scripts find the kernels that their program lacks in the `overlays`.
  }];
  let arguments = (ins I64Attr:$program, I64Attr:$cycles, UnitAttr:$begins_dispatch,
                       UnitAttr:$boots,
                       UnitAttr:$exclusive,
                       OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<4>]>>:$page,
                       DefaultValuedAttr<I64Attr, "0">:$page_bytes,
                       DefaultValuedAttr<I64Attr, "0">:$slow_cycles,
                       DefaultValuedAttr<I64Attr, "0">:$room, OptionalAttr<Array_WorkAttr>:$work,
                       OptionalAttr<Array_SpreadAttr>:$spread,
                       OptionalAttr<Array_Overlays>:$overlays);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let builders = [OpBuilder<(ins "int64_t":$program, "int64_t":$cycles), [{
    build($_builder, $_state, program, cycles, false, false, false, nullptr, 0, 0, 0, nullptr, nullptr,
          nullptr);
  }]>];
  let assemblyFormat = "attr-dict-with-keyword $bodyRegion";
}

def Array_TaskOp : Array_Op<"task", [HasParent<"PhaseOp">]> {
  let summary = "A chain of descriptors, run some number of times on a shim or a memory tile";
  let description = [{
    A `dependent` task reads what the phase before this one writes. An `unobserved` one feeds only
    idle cores or keeps a result on the chip, so the arrival of the phase's results in DRAM does not
    show that it is over. One that `prepares` fills part of a shard: it must be over before a dependent
    task that does not prepare. With a `count`, that gives the runs, and `runs` is the most. One that
    `continues` takes the descriptor of the channel's task before it, at whatever iteration that left it.
  }];
  let arguments = (ins Array_ChannelAttr:$channel, I64Attr:$runs,
                       TypedArrayAttrBase<Array_DescriptorAttr, "descriptors">:$chain,
                       OptionalAttr<Array_ScalarTermAttr>:$count, UnitAttr:$dependent,
                       UnitAttr:$unobserved, UnitAttr:$prepares, UnitAttr:$continues);
  let assemblyFormat = "$channel `runs` $runs (`count` $count^)? $chain attr-dict";
  let hasVerifier = 1;
}

def Array_LoadOverlayOp : Array_Op<"load_overlay", [HasParent<"PhaseOp">]> {
  let summary = "Writes a kernel into the program memory of some cores, which need no reset for it";
  let description = [{
    Bit 4 * column + row of `cores` stands for a core. The phase begins a page, and all phases before
    it are over, so that every core is in its interpreter.
  }];
  let arguments = (ins Array_OverlayAttr:$overlay, I64Attr:$cores);
  let assemblyFormat = "$overlay `cores` $cores attr-dict";
}

def Array_ScriptOp : Array_ListOp<"script", [HasParent<"PhaseOp">]> {
  let summary = "The commands for one row of cores";
  let arguments = (ins I64Attr:$row);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "`row` $row attr-dict-with-keyword $bodyRegion";
}

class Array_CommandOp<string mnemonic, list<Trait> traits = []>
    : Array_Op<mnemonic, !listconcat([ParentOneOf<["ScriptOp", "RepeatOp", "IfColumnOp"]>], traits)>;

def Array_DefineOp : Array_CommandOp<"define"> {
  let summary = "The core writes one of its own descriptors";
  let arguments = (ins I64Attr:$id, Array_DescriptorAttr:$descriptor);
  let assemblyFormat = "$id $descriptor attr-dict";
  let hasVerifier = 1;
}

def Array_Port : Array_Enum<"Port", "one of a core's three streams", [
  I32EnumAttrCase<"Row", 0, "row">, I32EnumAttrCase<"Column", 1, "column">,
  I32EnumAttrCase<"Output", 2, "output">]>;

def Array_StartOp : Array_CommandOp<"start"> {
  let summary = "The core queues a descriptor on one of its streams";
  let arguments = (ins Array_Port:$port, I64Attr:$id, I64Attr:$runs);
  let assemblyFormat = "$port $id `runs` $runs attr-dict";
}

def Array_WaitOp : Array_CommandOp<"wait"> {
  let summary = "The core waits until one of its streams has finished some more runs";
  let arguments = (ins Array_Port:$port, I64Attr:$runs);
  let assemblyFormat = "$port `runs` $runs attr-dict";
}

def Array_RunOp : Array_CommandOp<"run", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The core runs a kernel; `operands` holds an address and two strides for each";
  let description = [{
    `outer` holds a call's two outer sizes, and then two outer strides for each operand.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, DenseI64ArrayAttr:$sizes,
                       DenseI64ArrayAttr:$places, UnitAttr:$accumulate, UnitAttr:$lhs_unsigned,
                       UnitAttr:$rhs_unsigned, DefaultValuedAttr<I64Attr, "0">:$clear_mask,
                       OptionalAttr<DenseI64ArrayAttr>:$outer);
  let builders = [OpBuilder<(ins "::mlir::StringAttr":$kernel, "const kernel::Call &":$call)>];
  let extraClassDeclaration = [{
    kernel::Call getCall();
  }];
  let assemblyFormat = "$kernel `sizes` $sizes `operands` $places (`outer` $outer^)? attr-dict";
  let hasVerifier = 1;
}

def Array_RepeatOp : Array_ListOp<"repeat", [ParentOneOf<["ScriptOp", "RepeatOp", "IfColumnOp"]>]> {
  let summary = "The core runs the commands inside `times` times, or as often as a `scalar` says, less `fewer`";
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$times, OptionalAttr<StrAttr>:$scalar,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$fewer);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$times (`count` $scalar^)? attr-dict-with-keyword $bodyRegion";
}

def Array_IfColumnOp : Array_ListOp<"if_column", [HasParent<"ScriptOp">]> {
  let summary = "Cores in the first columns run one list of commands, and the rest another";
  let arguments = (ins I64Attr:$below);
  let regions = (region SizedRegion<1>:$active, SizedRegion<1>:$idle);
  let assemblyFormat = "`below` $below attr-dict-with-keyword $active `else` $idle";
}

#endif
