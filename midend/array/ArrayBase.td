// The array dialect, and the enums and attributes that its ops share.

#ifndef DEPLOY_MIDEND_ARRAY_BASE
#define DEPLOY_MIDEND_ARRAY_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def ArrayDialect : Dialect {
  let name = "array";
  let cppNamespace = "::deploy::array";
  let summary = "Work for the array of tiles, from loop nests down to the instruction stream";
  let description = [{
    It has three forms. Layers over tensors in DRAM (LayerOps.td) come before the tile dialect. Phases
    of core scripts and DMA tasks (PhaseOps.td), and then the steps of the stream (StreamOps.td), come
    after it.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::deploy::kernel::KernelDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Array_Op<string mnemonic, list<Trait> traits = []> : Op<ArrayDialect, mnemonic, traits>;

class Array_Attr<string name, string attrMnemonic> : AttrDef<ArrayDialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
}

class Array_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::deploy::array";
}

def Array_Buffer : Array_Enum<"Buffer", "one of a dispatch's five buffers", [
  I32EnumAttrCase<"Inputs", 0, "inputs">, I32EnumAttrCase<"Outputs", 1, "outputs">,
  I32EnumAttrCase<"Constants", 2, "constants">, I32EnumAttrCase<"Scratch", 3, "scratch">,
  I32EnumAttrCase<"State", 4, "state">]>;

def Array_Integers : AttrOrTypeParameter<"::mlir::DenseI64ArrayAttr", "integers"> {
  let parser = "::deploy::array::parseIntegers($_parser)";
  let printer = "$_self.print($_printer)";
}

def Array_OptionalIntegers : OptionalParameter<"::mlir::DenseI64ArrayAttr", "integers"> {
  let parser = Array_Integers.parser;
  let printer = Array_Integers.printer;
}

def Array_WorkAttr : Array_Attr<"Work", "work"> {
  let summary = "What the model asks of a layer, for messages, the profile and the report";
  let description = [{
    The names of its ONNX nodes, its multiply-accumulates, and its other scalar operations.
  }];
  let parameters = (ins "::mlir::ArrayAttr":$nodes, DefaultValuedParameter<"int64_t", "0">:$macs,
                        DefaultValuedParameter<"int64_t", "0">:$operations,
                        DefaultValuedParameter<"bool", "false">:$precise);
}

def Array_SpreadAttr : Array_Attr<"Spread", "spread"> {
  let summary = "How a layer was spread over the cores, for the report";
  let parameters = (ins Array_Integers:$sizes, Array_Integers:$tile, "int64_t":$rows,
                        "int64_t":$columns, "bool":$reduces);
}

def Array_OverlayAttr : Array_Attr<"Overlay", "overlay"> {
  let summary = "Where in program memory the code of a kernel lies, for as long as a layer runs";
  let description = [{
    Maps that share their code have one overlay, which names the first of them.
  }];
  let parameters = (ins "::mlir::FlatSymbolRefAttr":$kernel, "int64_t":$address, "int64_t":$bytes);
}
def Array_Overlays : TypedArrayAttrBase<Array_OverlayAttr, "overlays">;

def Array_ScalarTermAttr : Array_Attr<"ScalarTerm", "term"> {
  let summary = "A multiple of the function's tile.scalar of that name";
  let parameters = (ins "::mlir::StringAttr":$name, "int64_t":$scale);
}

def Array_RunTimeAttr : Array_Attr<"RunTime", "run_time"> {
  let summary = "A multiple of the run's value of that name, which is an integer up to `most`";
  let parameters = (ins "::mlir::StringAttr":$name, "int64_t":$most, "int64_t":$scale);
}

def Array_ChannelAttr : AttrDef<ArrayDialect, "Channel"> {
  let mnemonic = "channel";
  let summary = "A DMA channel of a shim or a memory tile, such as <(3, 1) mm2s 0>";
  let parameters = (ins "int":$column, "int":$row, "bool":$reads, "int":$index);
  let builders = [AttrBuilder<(ins "::deploy::xdna::TileId":$tile,
                                   "::deploy::xdna::Channel":$channel), [{
    return $_get($_ctxt, tile.column, tile.row, channel.direction == xdna::Direction::MM2S,
                 channel.index);
  }]>];
  let extraClassDeclaration = [{
    xdna::TileId tile() const { return {getColumn(), getRow()}; }
    xdna::Channel channel() const {
      return getReads() ? xdna::mm2s(getIndex()) : xdna::s2mm(getIndex());
    }
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Array_DescriptorAttr : Array_Attr<"Descriptor", "descriptor"> {
  let summary = "One DMA buffer descriptor";
  let description = [{
    `address` counts bytes from the start of `buffer` on a shim, and of the tile's own memory
    elsewhere. `dimensions` holds pairs of a size and a step, innermost first, and `iteration` one
    such pair. `acquire` and `release` name locks of the same tile, which change by 1. At run time
    the address moves on by `shift`, and `length` replaces the `words`.
  }];
  let parameters = (ins OptionalParameter<"std::optional<Buffer>">:$buffer,
                        "int64_t":$address, "int64_t":$words,
                        Array_OptionalIntegers:$dimensions, Array_OptionalIntegers:$iteration,
                        OptionalParameter<"std::optional<int>">:$acquire,
                        OptionalParameter<"std::optional<int>">:$release,
                        OptionalParameter<"ScalarTermAttr">:$shift,
                        OptionalParameter<"ScalarTermAttr">:$length);
  let extraClassDeclaration = [{
    /// The descriptor as the DMA of a tile of this kind must see it.
    xdna::Descriptor toHardware(xdna::TileKind kind, std::optional<int> next = {}) const;
  }];
  let genVerifyDecl = 1;
}

#endif
