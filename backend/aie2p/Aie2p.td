// The aie2p dialect: the machine instructions of one core, before and after scheduling.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Aie2p_Dialect : Dialect {
  let name = "aie2p";
  let cppNamespace = "::deploy::aie2p";
  let summary = "Machine instructions of an AIE2P core";
  let description = [{
    An `aie2p.func` holds instructions in SSA form, which mean what they would if each finished
    before the next began. Scheduling turns it into an `aie2p.code`, which holds bundles on
    physical registers and relies on the exposed pipeline.
  }];
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    mlir::Type parseType(mlir::DialectAsmParser &parser) const override;
    void printType(mlir::Type type, mlir::DialectAsmPrinter &printer) const override;
  }];
}

def Aie2p_Register : TypeDef<Aie2p_Dialect, "Register"> {
  let summary = "virtual register";
  let description = [{
    Written as its class: `!aie2p.r`, and likewise l, p, m, dn, dj, dc, s, w, x, y, e, ex, bm, cm,
    dm, lf and sf.
  }];
  let typeName = "aie2p.register";
  let parameters = (ins StringRefParameter<>:$name);
  let extraClassDeclaration = [{
    const xdna::isa::RegisterClass &getRegisterClass() const;
    /// How many indivisible registers this one is made of.
    int getUnitCount() const;
    int getBits() const;
  }];
}

def Aie2p_Instruction : AttrDef<Aie2p_Dialect, "Instruction"> {
  let mnemonic = "instruction";
  let summary = "instruction on physical registers";
  let description = [{
    Written as a string in assembly syntax, where a last operand `#@name` is the address of a label
    or a handler. That operand is 0 in `values`.
  }];
  let parameters = (ins "const ::deploy::xdna::isa::Form *":$form,
                        ArrayRefParameter<"int32_t">:$values, StringRefParameter<>:$symbol);
  let builders = [AttrBuilder<(ins "::deploy::xdna::isa::Instruction":$instruction,
                                   "::llvm::StringRef":$symbol), [{
    if (!symbol.empty())
      instruction.values[instruction.form->explicitCount - 1] = 0;
    return $_get($_ctxt, instruction.form, ::llvm::ArrayRef(instruction.values), symbol);
  }]>];
  let extraClassDeclaration = [{
    xdna::isa::Instruction getInstruction() const;
    /// With `mark` before the symbol.
    std::string toAssembly(llvm::StringRef mark) const;
  }];
  let hasCustomAssemblyFormat = 1;
}

class Aie2p_RegisterOf<string name>
    : Type<CPred<"::deploy::aie2p::isRegister($_self, \"" # name # "\")">, "!aie2p." # name,
           "::deploy::aie2p::RegisterType">,
      BuildableType<"$_builder.getType<::deploy::aie2p::RegisterType>(\"" # name # "\")">;
def Aie2p_Scalar : Aie2p_RegisterOf<"r">;
def Aie2p_Pointer : Aie2p_RegisterOf<"p">;

class Aie2p_Op<string mnemonic, list<Trait> traits = []> : Op<Aie2p_Dialect, mnemonic, traits>;

def Aie2p_FuncOp : Aie2p_Op<"func", [IsolatedFromAbove, SingleBlock, Symbol]> {
  let summary = "A handler of the script interpreter";
  let description = [{
    The body's one argument is the script pointer, which points at the command's first argument.
    It arrives and leaves in p7. No other register carries a value from one handler to the next.
    Spills go below sp.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Aie2p_JumpOp : Aie2p_Op<"jump", [Terminator, HasParent<"FuncOp">]> {
  let summary = "Continues with another handler, and hands it the script pointer";
  let arguments = (ins Aie2p_Pointer:$target, Aie2p_Pointer:$script);
  let assemblyFormat = "$target `,` $script attr-dict";
}

def Aie2p_InstOp : Aie2p_Op<"inst"> {
  let summary = "One machine instruction";
  let description = [{
    `form` names a form of the instruction table, and its operands' classes or registers:

        %x, %next = aie2p.inst "vldb x, [p], #i"(%p) imm [64] : (!aie2p.p) -> (!aie2p.x, !aie2p.p)

    The inputs are the registers that it reads and the results those that it writes, each from left
    to right. A walk `d` stands for the inputs m, dn, dj, dc and the result dc; `ds` adds the outer
    dn, dj and dc. Control registers and sp are no values: accesses to them keep their order.

    - `symbol` is a function whose address takes the place of the only immediate.
    - `unordered` says that no other access of this function depends on this one through memory.
    - Accesses with the same `bank` are expected to meet in a bank, so they do not issue together.
    - `not_before` holds the instruction back until that cycle of its stretch of straight code.
      Such paced instructions keep their slot and are placed first; the others fill the gaps.
  }];
  let arguments = (ins StrAttr:$form, Variadic<Aie2p_Register>:$inputs,
                       OptionalAttr<DenseI32ArrayAttr>:$immediates,
                       OptionalAttr<FlatSymbolRefAttr>:$symbol, UnitAttr:$unordered,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<3>]>>:$bank,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>>:$not_before);
  let results = (outs Variadic<Aie2p_Register>:$outputs);
  let assemblyFormat = [{
    $form `` `(` $inputs `)` (`imm` $immediates^)? attr-dict `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    const Signature &getSignature();
    llvm::ArrayRef<int32_t> getImmediateValues() {
      return getImmediates().value_or(llvm::ArrayRef<int32_t>());
    }
  }];
  let hasVerifier = 1;
}

def Aie2p_PartOp : Aie2p_Op<"part", [Pure]> {
  let summary = "A half or a quarter of a register, counted from the low end";
  let arguments = (ins Aie2p_Register:$whole, I32Attr:$index);
  let results = (outs Aie2p_Register:$part);
  let assemblyFormat = [{
    $whole `[` $index `]` attr-dict `:` qualified(type($whole)) `->` qualified(type($part))
  }];
  let hasVerifier = 1;
}

def Aie2p_JoinOp : Aie2p_Op<"join", [Pure]> {
  let summary = "A register made of its halves or quarters, the lowest first";
  let description = "The halves of an ex are an x and an e. Any other register's parts are alike.";
  let arguments = (ins Variadic<Aie2p_Register>:$parts);
  let results = (outs Aie2p_Register:$whole);
  let assemblyFormat = "$parts attr-dict `:` functional-type($parts, $whole)";
  let hasVerifier = 1;
}

def Aie2p_UndefOp : Aie2p_Op<"undef", [Pure]> {
  let summary = "A register whose contents do not matter";
  let results = (outs Aie2p_Register:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

// The body takes the carried values as arguments and yields their next values. The results are
// the last ones, which are the initial ones if the body never runs.
class Aie2p_RegionOp<string mnemonic> : Aie2p_Op<mnemonic, [SingleBlock]> {
  let results = (outs Variadic<Aie2p_Register>:$results);
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
}

def Aie2p_LoopOp : Aie2p_RegionOp<"loop"> {
  let summary = "Runs its body `count` times";
  let description = [{
    `count` is at least 1, unless `may_skip` is set. An innermost loop becomes a hardware loop.

    With `max_stages` above 1, an innermost loop is software-pipelined. It has no epilogue, which
    halves the code and serves every count: instead it starts up to `max_stages - 1` iterations
    beyond the last, whose loads must not fault. Stores never run ahead, nor does what computes a
    result that is used. So a loop pipelines badly if the pointer of a load is used after it.
  }];
  let arguments = (ins Aie2p_Scalar:$count, Variadic<Aie2p_Register>:$inits, UnitAttr:$may_skip,
                       DefaultValuedOptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>, "1">:$max_stages);
  let assemblyFormat = [{
    $count `(` $inits `)` `:` functional-type($inits, $results) attr-dict-with-keyword $region
  }];
}

def Aie2p_WhenOp : Aie2p_RegionOp<"when"> {
  let summary = "Runs its body if `condition` is not zero";
  let arguments = (ins Aie2p_Scalar:$condition, Variadic<Aie2p_Register>:$inits);
  let assemblyFormat = [{
    $condition `(` $inits `)` `:` functional-type($inits, $results) attr-dict-with-keyword $region
  }];
}

def Aie2p_YieldOp : Aie2p_Op<"yield", [Terminator, ParentOneOf<["LoopOp", "WhenOp"]>]> {
  let summary = "Gives the next carried values";
  let arguments = (ins Variadic<Aie2p_Register>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Aie2p_CodeOp : Aie2p_Op<"code", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "A handler that is scheduled and has its registers";
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Aie2p_LabelOp : Aie2p_Op<"label", [HasParent<"CodeOp">]> {
  let summary = "Names the next bundle, and aligns it";
  let description = [{ `loop_end` marks the last bundle of a hardware loop. }];
  let arguments = (ins StrAttr:$label, UnitAttr:$loop_end);
  let assemblyFormat = "$label attr-dict";
}

def Aie2p_BundleOp : Aie2p_Op<"bundle", [HasParent<"CodeOp">]> {
  let summary = "The instructions that issue in one cycle";
  let arguments = (ins TypedArrayAttrBase<Aie2p_Instruction, "instructions">:$instructions);
  let assemblyFormat = "custom<Instructions>($instructions) attr-dict";
}
