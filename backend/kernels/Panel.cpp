// What the kernels that write bfp16 panels share.

#include "backend/kernels/Panel.h"

#include "xdna/numbers/Bf16.h"

using namespace mlir;

namespace deploy::backend {

Value diagonalBlock(aie2p::Builder &b, float power) {
  Value filled = b.emit("vbcst.16 x, r", {b.constant(xdna::toBf16(power))});
  Value zero = b.emit("vbcst.16 x, r", {b.constant(0)});
  SmallVector<Value> halves;
  for (uint32_t diagonal : {0x08040201U, 0x80402010U}) {
    Value rows = b.emit("vsel.16 x, x, x, rh", {zero, filled, b.constant(int32_t(diagonal))});
    halves.push_back(b.emit("vconv.fp32.bf16 cm, x", {rows}));
  }
  return b.emit("vconv.bfp16ebs8.fp32 ex, dm", {b.join("dm", halves)});
}

void PanelWriter::push(Value accumulator) {
  b.setAccess({.unordered = true});
  b.emit("vst.push.576.conv.bfp16ebs8.fp32 dm, [p2, sf, r26]",
         {accumulator, &pointer, &fifo, &level});
}

void PanelWriter::flush() { b.emit("vst.flush.512.conv [p2, sf, r26]", {&pointer, &fifo, &level}); }

void PanelWriter::copyGroup(ArrayRef<Value> blocks) {
  b.setAccess({.unordered = true});
  for (Value block : blocks)
    b.emit("vst.push.576 ex, [p2, sf, r26]", {block, &pointer, &fifo, &level});
  b.emit("vst.flush.512 [p2, sf, r26]", {&pointer, &fifo, &level});
}

void PanelWriter::skip(Value bytes) { b.emit("paddb [p], m", {&pointer, bytes}); }

} // namespace deploy::backend
