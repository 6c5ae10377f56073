// The passes of the stages `tiles` and `phases`, in the order that they run. A pass that finds a nest
// without what it needs names the pass to run first.

include "mlir/Pass/PassBase.td"

class TilePass<string name, string anchor = "::mlir::ModuleOp"> : Pass<name, anchor> {
  let dependentDialects = ["::deploy::tile::TileDialect"];
}
class TileFunctionPass<string name> : TilePass<name, "::mlir::func::FuncOp">;

//===------------------------------------------------------------------------------------------===//
// tiles/
//===------------------------------------------------------------------------------------------===//

def SelectKernels : TilePass<"tile-select-kernels"> {
  let summary = "Replaces each layer by the buffers, copies and kernel calls of one tile";
  let description = [{
    Needs storage. Afterwards each distinct kernel is declared once, and no type hides its storage.
  }];
}

def KeepOnChip : TilePass<"tile-keep-on-chip"> {
  let summary = "Moves tensors from DRAM into the memory tiles, where the cost model finds that faster";
  let description = [{
    Each nest that touches such a tensor is cut into stripes, one for each column, and has a tiling
    that fits. Afterwards the shards have their addresses, and each nest that runs beside them knows
    its room. A function that has shards already, or a nest with a tiling, is left as it is.
  }];
}

def ChooseTilings : TilePass<"tile-choose-tilings"> {
  let summary = "Chooses each nest's tiles, and which cores take them, by the cost model";
  let description = [{
    Afterwards each nest has a tiling whose buffers and script fit a core. A nest that would outlast
    a dispatch is first cut into several, along dimensions that it does not reduce. One that has a
    tiling already keeps it.
  }];
}

def BuildLoops : TilePass<"tile-build-loops"> {
  let summary = "Moves each copy and call into the outermost loop that it can stay in";
  let description = [{
    Needs tilings. Drops the calls that only an edge would need, where there is none, and the kernels
    that are then unused. A nest that has loops already keeps them.
  }];
}

def MultiBuffer : TileFunctionPass<"tile-multi-buffer"> {
  let summary = "Gives each buffer its number of copies, as the tiling's buffering says";
}

def DeriveWaits : TileFunctionPass<"tile-derive-waits"> {
  let summary = "Waits for each load before its first use, and frees its buffer after the last";
}

def DeriveDependences : TileFunctionPass<"tile-derive-dependences"> {
  let summary = "Gives each copy the token of the earlier nest that it must wait for";
  let description = [{
    A load comes after the last nest that writes its tensor, and a store in place after the last that
    reads or writes it.
  }];
}

def AllocateCores : TileFunctionPass<"tile-allocate-cores"> {
  let summary = "Gives each buffer its addresses in the cores";
  let description = [{
    Needs copies. Temporaries that are never live together share memory, and buffers that are used at
    the same time go to different banks, as far as there are any.
  }];
}

def AllocateDram : TilePass<"tile-allocate-dram"> {
  let summary = "Gives each tensor its address";
  let description = [{
    Scratch tensors that are never live together share memory, as do those of different functions.
    Any other tensor has memory of its own, since the host or a border is in it between dispatches.
  }];
}

//===------------------------------------------------------------------------------------------===//
// phases/
//===------------------------------------------------------------------------------------------===//

def SplitDispatches : TilePass<"tile-split-dispatches"> {
  let summary = "Estimates each nest, and begins a dispatch where the last would grow too long";
  let description = [{
    Needs addresses, and the programs that the backend's tile-assign-programs chooses. Where the
    program changes within a dispatch, a nest is added in which each core reports that it is done.
  }];
}

def AllocateMemoryTiles : TileFunctionPass<"tile-allocate-memory-tiles"> {
  let summary = "Places the shards, and the buffers through which each nest's streams pass";
  let description = [{
    A nest whose buffers do not fit beside those of the nest before it becomes `exclusive`.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "xdna::kMemoryTileLimits.memoryBytes",
                        "The size of a memory tile">];
}

def PackConstants : TilePass<"tile-pack-constants"> {
  let summary = "Encodes the constants' tiles in the order of their use, and adds array.buffers";
}

def WriteScripts : TileFunctionPass<"tile-write-scripts"> {
  let summary = "Software-pipelines each nest, and puts a phase with its scripts in front of it";
}

def LoadOverlays : TileFunctionPass<"tile-load-overlays"> {
  let summary = "Loads each overlay of a phase into those of its cores that do not hold it yet";
}

def Paginate : TilePass<"tile-paginate"> {
  let summary = "Joins the scripts of neighbouring phases into pages, and reserves room for those";
}

def IssueTasks : TilePass<"tile-issue-tasks"> {
  let summary = "Replaces each nest by the DMA tasks of the shims and memory tiles";
  let description = [{
    Needs all of the above. Afterwards array.buffers has the sizes of all five buffers.
  }];
}
