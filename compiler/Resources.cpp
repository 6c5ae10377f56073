// The memory of large constants.
#include "compiler/Resources.h"

#include "midend/array/ArrayOps.h"

#include "mlir/IR/BuiltinDialect.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace deploy {

static DialectResourceBlobManager &managerOf(MLIRContext *context) {
  return DenseResourceElementsHandle::getManagerInterface(context).getBlobManager();
}

size_t resourceBytesIn(MLIRContext &context) {
  size_t bytes = 0;
  managerOf(&context).getBlobMap([&](const auto &blobs) {
    for (const auto &entry : blobs)
      bytes += entry.second.getBlob() ? entry.second.getBlob()->getData().size() : 0;
  });
  return bytes;
}

void freeUnusedResources(ModuleOp module) {
  llvm::StringSet<> used;
  module->walk([&](Operation *op) {
    if (isa<arith::ConstantOp, array::BuffersOp, func::FuncOp>(op))
      op->getAttrDictionary().walk([&](DenseResourceElementsAttr elements) {
        used.insert(elements.getRawHandle().getKey());
      });
  });
  DialectResourceBlobManager &manager = managerOf(module.getContext());
  std::vector<std::string> keys;
  manager.getBlobMap([&](const auto &blobs) {
    for (StringRef key : blobs.keys())
      keys.emplace_back(key);
  });
  for (const std::string &key : keys)
    if (!used.contains(key))
      manager.update(key, {});
}

void freeResourcesBeforePrecision(PassManager &passes) {
  struct Freeing : PassInstrumentation {
    void runBeforePass(Pass *pass, Operation *op) override {
      if (pass->getArgument() == "array-choose-precision")
        freeUnusedResources(cast<ModuleOp>(op));
    }
  };
  passes.addInstrumentation(std::make_unique<Freeing>());
}

} // namespace deploy
