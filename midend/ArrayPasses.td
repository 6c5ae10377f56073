// The passes of the stages `layers` and `steps`, in the order that they run.

include "mlir/Pass/PassBase.td"

class ArrayPass<string name, string anchor = "::mlir::func::FuncOp"> : Pass<name, anchor> {
  let dependentDialects = ["::deploy::array::ArrayDialect"];
}

def MergeProducts : ArrayPass<"array-merge-products"> {
  let summary = "Makes one product of those that multiply one tensor by different constants";
  let description = [{
    Attention's three projections are such products. The merged one reads its input once, and is set
    up once. A map that follows each of them alike, with constants of its own, is merged too.
  }];
}

def FormLayers : ArrayPass<"array-form-layers"> {
  let summary = "Gives each tensor a layout in DRAM, and makes a layer of each op that needs cores";
  let description = [{
    Needs nn ops without softmax, layer_norm and attention. Afterwards the function has neither
    arguments nor results, but binds. A reshape, transposition, slice, concatenation or padding is
    a layer only where no strided view can stand for it. An argument and a result with the same
    `array.state` number become one tensor, and the last layers copy the result into it.
  }];
  let options = [Option<"precise", "precise", "bool", "false", "Make every layer precise">];
}

def FuseLayers : ArrayPass<"array-fuse-layers"> {
  let summary = "Merges a layer into the one layer that reads its result";
  let description = [{
    Elementwise chains merge, then join the product before them, and what is left joins reductions
    over the same rows. Afterwards every layer still has a tiling that fits a core, but for a softmax that
    only a product reads.
  }];
}

def FoldRequantization : ArrayPass<"array-fold-requantization"> {
  let summary = "Requantises a product with one offset and one scale for each channel";
  let description = [{
    The bias joins the offset of the int32 sums, and the result's step joins their scale, as in ONNX
    Runtime's own kernels. A precise layer and a model's integer output keep each step of the graph.
  }];
}

def SplitOperands : ArrayPass<"array-split-operands"> {
  let summary = "Chooses the operands of products that are multiplied as two bfp16 parts";
  let description = [{
    Eight values share an exponent, so one large value costs its neighbours their bits. That is the
    rule after a normalisation, where a few channels are far larger than the rest, and in attention,
    where one weight often is. Those operands are split, and both in a precise layer or a sparse
    product. It costs multiplications, but no bytes from DRAM unless the operand is a constant.
  }];
}

def KeepBits : ArrayPass<"array-keep-bits"> {
  let summary = "Widens the tensors whose rounding to bf16 would change an answer";
  let description = [{
    Needs fused layers. Afterwards these are wide: the operands of a comparison, and the tensors
    that they were moved from; an input or a constant on its way to an f32 result, if it is only
    moved or selected; an input that is an operand of a difference; a state that is computed from
    itself; and what an angle is computed from, in layers that become exact. So do the two products
    before a logarithm, if they are small. A layer that compares is precise, unless it has a
    product. A mean that is subtracted becomes a quotient.
  }];
}

def ChoosePrecision : ArrayPass<"array-choose-precision", "::mlir::ModuleOp"> {
  let summary = "Widens the tensors and splits the operands whose rounding does most harm for its cost";
  let description = [{
    Runs each function on the host with its `array.samples`, which it takes off, to measure what
    each rounding adds to the error of the results (precision/Harm.h). Then it applies remedies, the
    best for their time first, until the error that is left meets the target and the next is not
    worth its time. A product that is wrong even in two parts leaves the matrix multiplier. It warns
    of a model that stays beyond the bound. A function with products of integers is left as it is.
  }];
  let options = [
    Option<"target", "target", "double", "0.011", "The relative error that may be left">,
    Option<"bound", "bound", "double", "0.015", "The relative error to warn of">];
  let dependentDialects = ["::deploy::tile::TileDialect"];
}

def AssignStorage : ArrayPass<"array-assign-storage", "::mlir::ModuleOp"> {
  let summary = "Widens the tensors that cannot or should not be stored in bf16 or 8 bits";
  let description = [{
    The DMA moves whole words, so a tensor with an access that starts or steps within a word gets a
    word for each element. Afterwards any access can be made by descriptors alone.
  }];
  let options = [Option<"keepsBits", "keeps-bits", "bool", "false",
                        "Make a layer fine if its result is wide: rounded parts may cancel">];
}

def FuseAttention : ArrayPass<"array-fuse-attention", "::mlir::ModuleOp"> {
  let summary = "Makes one layer of two products and the softmax between them, where that is faster";
  let description = [{
    Needs storage, and keeps to it. The scores then never leave the cores (layers/Attention.h). A mask
    that is the same for all queries is first copied for each of them. A softmax that stays apart, and whose
    rows do not fit a core, is cut at its reductions.
  }];
  let dependentDialects = ["::deploy::tile::TileDialect"];
}

def SplitBatch : ArrayPass<"array-split-batch", "::mlir::ModuleOp"> {
  let summary = "Runs stretches of a convolutional network image by image";
  let description = [{
    The rows of one image can be cut into stripes, which tile-keep-on-chip can then keep. Each image has
    its own tensors between the layers, and reads the weights again. So layers with many weights and few
    pixels keep the whole batch, which is the first dimension of the first input.
  }];
  let dependentDialects = ["::deploy::tile::TileDialect"];
}

def CutIntoBands : ArrayPass<"array-cut-into-bands", "::mlir::ModuleOp"> {
  let summary = "Runs a chain of layers band by band, if what passes between them is too large for the chip";
  let description = [{
    A band is a part of the outermost dimension: some tokens, or some rows of an image. Each has its own
    tensors between the layers, which tile-keep-on-chip can then keep. A convolution alone is cut too,
    so that its band of the image can be fetched whole. Only what DRAM slows down is cut.
  }];
  let dependentDialects = ["::deploy::tile::TileDialect"];
}

def GroupPixels : ArrayPass<"array-group-pixels", "::mlir::ModuleOp"> {
  let summary = "Lets a convolution compute several pixels from one wider window, where that is faster";
  let description = [{
    Needs storage, and keeps to it. The windows of neighbouring pixels overlap, so a group fetches
    fewer bytes than its members would alone, and multiplies more zeros (layers/PixelGroups.h). The
    cost model chooses each group's size, and whether the layer is `windowed`. The shapes of a model agree on the groups of large
    weights, which they can then share.
  }];
  let dependentDialects = ["::deploy::tile::TileDialect"];
}

def SequenceTasks : ArrayPass<"array-sequence-tasks"> {
  let summary = "Replaces tasks by the command processor's writes and waits";
  let description = [{
    Gives each task its descriptors, rewriting as few words as it can, and waits for the descriptors,
    the room in the queue and the results that it needs. A phase's tasks are set up while the phase
    before it runs. Afterwards each dispatch ends with every channel idle.
  }];
  let options = [Option<"reloadPrograms", "reload-programs", "bool", "false",
                        "Begin each dispatch by loading its program, even if the module has only one">];
}
