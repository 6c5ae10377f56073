// The passes that stay within the nn dialect.

#ifndef DEPLOY_MIDEND_NN_PASSES
#define DEPLOY_MIDEND_NN_PASSES

include "mlir/Pass/PassBase.td"

def FoldConstants : Pass<"nn-fold-constants", "::mlir::func::FuncOp"> {
  let summary = "Evaluates ops whose operands are all constant";
  let description = [{
    Afterwards such an op remains only if its result is large and much larger than its operands,
    as a broadcast's can be, or if it is one that nn-decompose removes.
  }];
}

def Recognize : Pass<"nn-recognize", "::mlir::func::FuncOp"> {
  let summary = "Finds LayerNorm, softmax, GELU and attention where a graph writes them out";
  let description = [{
    Needs canonical IR, in which scalar constants lie in the bodies of maps. A GELU becomes one
    `nn.map`, and the others become their ops.
  }];
}

def Decompose : Pass<"nn-decompose", "::mlir::func::FuncOp"> {
  let summary = "Expresses softmax, LayerNorm and attention in maps, reductions and products";
  let description = [{
    Afterwards none of the chosen ops remains. A variance is summed from centred values, and each
    row's reciprocal is a map of its own, so that it is computed once a row.
  }];
  let options = [
    Option<"softmax", "softmax", "bool", "true", "Decompose nn.softmax">,
    Option<"layerNorm", "layer-norm", "bool", "true", "Decompose nn.layer_norm">,
    Option<"attention", "attention", "bool", "true", "Decompose nn.attention">,
    Option<"longReductions", "long-reductions", "bool", "true",
           "Make two steps of a reduction of many terms to a few results">,
    Option<"channels", "channels", "bool", "true",
           "Pad a convolution's channels, so that a row of its window is whole blocks">,
  ];
}

#endif
