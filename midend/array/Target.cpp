// A target as an attribute: a dictionary of what differs from the defaults.

#include "midend/array/Target.h"

#include "midend/array/ArrayOps.h"
#include "xdna/array/CostsFile.h"

using namespace mlir;
using namespace deploy;
using namespace deploy::array;

constexpr StringLiteral kTargetAttribute = "array.target";
constexpr StringLiteral kConservative = "conservative";
constexpr StringLiteral kLongestDispatch = "longest_dispatch_us";

Target Target::of(Operation *op) {
  while (op->getParentOp() && !isa<ModuleOp>(op))
    op = op->getParentOp();
  Target target;
  auto settings = op->getAttrOfType<DictionaryAttr>(kTargetAttribute);
  if (!settings)
    return target;
  target.isConservative = settings.contains(kConservative);
  if (auto longest = settings.getAs<FloatAttr>(kLongestDispatch))
    target.longestDispatchUs = longest.getValueAsDouble();
  for (const xdna::CostField &field : xdna::costFields())
    if (auto figure = settings.getAs<FloatAttr>(StringRef(field.name)))
      target.costs.*field.member = figure.getValueAsDouble();
  return target;
}

void Target::attachTo(ModuleOp module) const {
  Builder builder(module);
  NamedAttrList settings;
  if (isConservative)
    settings.set(kConservative, builder.getUnitAttr());
  if (longestDispatchUs != kLongestDispatchUs)
    settings.set(kLongestDispatch, builder.getF64FloatAttr(longestDispatchUs));
  for (const xdna::CostField &field : xdna::costFields())
    if (costs.*field.member != xdna::kTypicalCosts.*field.member)
      settings.set(StringRef(field.name), builder.getF64FloatAttr(costs.*field.member));
  if (!settings.empty())
    module->setAttr(kTargetAttribute, settings.getDictionary(module.getContext()));
  else
    module->removeAttr(kTargetAttribute);
}
