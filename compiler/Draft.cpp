// The part of a bundle that the frontend makes, and how it travels with printed IR.

#include "compiler/Draft.h"

#include "bundle/Draft.h"
#include "midend/tiles/ir/TileOps.h"
#include "support/Error.h"
#include "support/File.h"

#include "mlir/IR/AsmState.h"

using namespace mlir;

namespace deploy {

constexpr StringLiteral kDraftAttribute = "deploy.draft";

std::vector<bundle::NpuStep *> Draft::npuSteps() {
  std::vector<bundle::NpuStep *> steps;
  for (bundle::Variant &variant : manifest.variants)
    for (bundle::Step &step : variant.steps)
      if (auto *npu = std::get_if<bundle::NpuStep>(&step))
        steps.push_back(npu);
  return steps;
}

void Draft::attachTo(ModuleOp module) const {
  Builder builder(module);
  NamedAttrList entries, pairs;
  auto add = [&](StringRef name, AsmResourceBlob blob) {
    auto type = RankedTensorType::get(std::ssize(blob.getData()), builder.getI8Type());
    entries.set(name, DenseResourceElementsAttr::get(type, "file", std::move(blob)));
  };
  std::string json = toJson(manifest);
  add(bundle::kManifestFile,
      HeapAsmResourceBlob::allocateAndCopyInferAlign(ArrayRef(json.data(), json.size())));
  for (const auto &[name, bytes] : files)
    add(name, UnmanagedAsmResourceBlob::allocateInferAlign(ArrayRef(bytes)));
  for (const auto &[input, output] : state)
    pairs.set(input, builder.getStringAttr(output));
  if (!pairs.empty())
    entries.set("state", pairs.getDictionary(module.getContext()));
  module->setAttr(kDraftAttribute, entries.getDictionary(module.getContext()));
}

static bundle::Variant describeByHand(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  if (!llvm::hasSingleElement(functions))
    throw InputError("a module without {} must have one function", kDraftAttribute.str());
  func::FuncOp function = *functions.begin();
  bundle::Variant variant;
  bundle::NpuStep step;
  for (auto bind : function.getOps<tile::BindOp>()) {
    std::vector<bundle::TensorInfo> &values = bind.getResult() ? variant.outputs : variant.inputs;
    values.push_back({std::format("{}{}", bind.getResult() ? "output" : "input", values.size()),
                      isFloat(bind.getTensor().getType().getStorage())
                          ? bundle::ElementType::Float32
                          : bundle::ElementType::Int32,
                      bind.getShape().vec()});
    (bind.getResult() ? step.outputs : step.inputs).push_back({values.back()});
  }
  for (auto scalar : function.getOps<tile::ScalarOp>())
    variant.inputs.push_back({scalar.getName().str(), bundle::ElementType::Int64});
  variant.steps.emplace_back(std::move(step));
  return variant;
}

Draft Draft::of(ModuleOp module) {
  Draft draft;
  auto entries = module->getAttrOfType<DictionaryAttr>(kDraftAttribute);
  if (!entries) {
    draft.manifest.name = module.getName().value_or("module");
    draft.manifest.variants = {describeByHand(module)};
    return draft;
  }
  for (NamedAttribute entry : entries) {
    if (auto file = dyn_cast<DenseResourceElementsAttr>(entry.getValue()))
      draft.files[entry.getName().str()].assign(file.getData().begin(), file.getData().end());
    if (auto pairs = dyn_cast<DictionaryAttr>(entry.getValue()))
      for (NamedAttribute pair : pairs)
        if (auto output = dyn_cast<StringAttr>(pair.getValue()))
          draft.state[pair.getName().str()] = output.str();
  }
  draft.manifest = bundle::parseDraft(asText(draft.files[bundle::kManifestFile]));
  draft.files.erase(bundle::kManifestFile);
  return draft;
}

} // namespace deploy
