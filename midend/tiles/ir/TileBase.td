// The tile dialect, and its types and attributes.

#ifndef DEPLOY_MIDEND_TILE_BASE
#define DEPLOY_MIDEND_TILE_BASE

include "midend/array/ArrayBase.td"

def TileDialect : Dialect {
  let name = "tile";
  let cppNamespace = "::deploy::tile";
  let summary = "What the cores do for a layer: loops, buffers, copies and kernel calls";
  let description = [{
    A `tile.nest` is a sequential program that every core in use runs, each on tiles of its own.
    Overlap is not written down. It follows from what the program allows: a load may start as soon
    as its buffer has a free copy, and is needed only at its `tile.wait`.

    No op or type holds a tile's size. So the same ops describe a layer before it has a tiling, and
    the cost model can try tilings on them without building anything. docs/tiles.md has an example.
  }];
  let dependentDialects = ["::deploy::array::ArrayDialect", "::mlir::scf::SCFDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

//===------------------------------------------------------------------------------------------===//
// One type for each memory space
//===------------------------------------------------------------------------------------------===//

class Tile_TensorType<string name, string typeMnemonic> : TypeDef<TileDialect, name> {
  let mnemonic = typeMnemonic;
  let parameters = (ins "int64_t":$elements, "::deploy::kernel::Storage":$storage);
  let assemblyFormat = "`<` $elements `x` $storage `>`";
  let extraClassDeclaration = [{
    int64_t getBytes() const { return getElements() * elementBytes(getStorage()); }
  }];
}

def Tile_Dram : Tile_TensorType<"Dram", "dram"> {
  let summary = "elements in DRAM";
}

def Tile_Shards : Tile_TensorType<"Shards", "shards"> {
  let summary = "elements in the memory tiles";
  let description = [{
    Each column's memory tile holds this many. Those of column c follow those of column c - 1.
  }];
}

def Tile_Core : TypeDef<TileDialect, "Core"> {
  let mnemonic = "core";
  let summary = "one tile in a core's memory";
  let description = [{
    - `rows`: row-major over one to three axes.
    - `blocks`: two axes, rows and lanes, in the order [lane / 8][row][lane % 8].
    - `bfp16`: two axes, rows and k, as a panel (kernel/Panels.h).
    - `bfp16_low`: a panel of what rounding to bfp16 leaves over.
    - `nibbles`: the first four bits of that, in the order of a panel.
    - `codes`: two axes, rows and k, as units (kernel/Codes.h) in the order [k][rows].

    A constant in blocks or in a panel may have a third axis, along which whole matrices follow each
    other.
  }];
  let parameters = (ins "::deploy::kernel::Storage":$storage, "Encoding":$encoding);
  let assemblyFormat = "`<` $storage `,` $encoding `>`";
}

def Tile_Token : TypeDef<TileDialect, "Token"> {
  let mnemonic = "token";
  let summary = "the end of a copy or of a nest";
}

//===------------------------------------------------------------------------------------------===//
// Attributes
//===------------------------------------------------------------------------------------------===//

class Tile_Attr<string name, string attrMnemonic> : AttrDef<TileDialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_AxisAttr : AttrDef<TileDialect, "Axis"> {
  let mnemonic = "axis";
  let summary = "One direction of a buffer, such as [d0 d1 by 16] or [d0 * 2 + d3]; see Axis in Dims.h";
  let parameters = (ins ArrayRefParameter<"int64_t">:$dims, "int64_t":$granule, "bool":$repeats,
                        "int64_t":$tap, "int64_t":$stride, "int64_t":$dilation);
  let hasCustomAssemblyFormat = 1;
}

def Tile_CodesAttr : Tile_Attr<"Codes", "codes"> {
  let summary = "What a unit of coded weights holds; see CodeFormat in kernel/Codes.h";
  let parameters = (ins "int64_t":$bits, "int64_t":$run,
                        DefaultValuedParameter<"bool", "false">:$splitScales,
                        DefaultValuedParameter<"bool", "false">:$zeroPoints);
}

def Tile_TilingAttr : Tile_Attr<"Tiling", "tiling"> {
  let summary = "How a nest is cut into tiles, and which core takes which; see Tiling in Layout.h";
  let parameters = (ins Array_Integers:$tile, Array_OptionalIntegers:$order,
                        DefaultValuedParameter<"int64_t", "1">:$rows,
                        DefaultValuedParameter<"int64_t", "-1">:$rowDim,
                        DefaultValuedParameter<"int64_t", "1">:$columns,
                        DefaultValuedParameter<"int64_t", "-1">:$columnDim,
                        DefaultValuedParameter<"Buffering", "Buffering::Paired">:$buffering,
                        DefaultValuedParameter<"bool", "false">:$resident,
                        DefaultValuedParameter<"int64_t", "kUsualScriptBytes">:$scriptBytes);
}

def Tile_StripesAttr : Tile_Attr<"Stripes", "stripes"> {
  let summary = "Gives each column of cores one stripe of a nest";
  let description = [{
    The dimension `across` counts the stripes, and `along` runs within one. Stripes are equally long,
    so the last may begin `overlap` indices early, in every tensor that is not in shards. In the same
    way, the last tile of a dimension that is not reduced begins early enough to be whole.
  }];
  let parameters = (ins "int64_t":$across, "int64_t":$along,
                        DefaultValuedParameter<"int64_t", "0">:$overlap);
}

def Tile_PackedAttr : Tile_Attr<"Packed", "packed"> {
  let summary = "Where the tiles of a constant lie in the constants buffer";
  let description = [{
    `starts` has the first tile's word for each row or column in use, and `steps` the words from one
    step of each dimension to the next. Codes lie whole, so they have one start and no steps.
  }];
  let parameters = (ins Array_Integers:$starts, Array_Integers:$steps);
}

def Tile_StagingAttr : Tile_Attr<"Staging", "staging"> {
  let summary = "The buffers in each memory tile through which a nest's streams pass";
  let description = [{
    There is a ring for each input stream, and a slot for the results of each of the column's cores.
    `parity` chooses among the rings' two sets of locks.
  }];
  let parameters = (ins "int64_t":$rowRing, "int64_t":$rowBytes,
                        "int64_t":$columnRing, "int64_t":$columnBytes,
                        "int64_t":$outputSlots, "int64_t":$outputSlotBytes, "bool":$parity);
}

#endif
