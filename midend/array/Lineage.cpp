// A lineage as an attribute: a dictionary of lists.

#include "midend/array/Lineage.h"

#include "midend/array/ArrayOps.h"

using namespace mlir;

namespace deploy::array {

constexpr StringLiteral kLineageAttribute = "array.lineage";

std::optional<Lineage> Lineage::of(ModuleOp module) {
  auto entries = module->getAttrOfType<DictionaryAttr>(kLineageAttribute);
  if (!entries)
    return std::nullopt;
  Lineage lineage;
  for (NamedAttribute entry : entries)
    if (auto numbers = dyn_cast<DenseI64ArrayAttr>(entry.getValue()))
      lineage[entry.getName().str()] = numbers.asArrayRef().vec();
  return lineage;
}

void Lineage::attachTo(ModuleOp module) const {
  Builder builder(module);
  SmallVector<NamedAttribute> entries;
  for (const auto &[key, numbers] : *this)
    entries.emplace_back(key, builder.getDenseI64ArrayAttr(numbers));
  module->setAttr(kLineageAttribute, builder.getDictionaryAttr(entries));
}

} // namespace deploy::array
