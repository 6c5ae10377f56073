// Puts the table of op rules together, and writes its page of the manual.

#include "frontend/rules/Rule.h"

#include "frontend/rewrites/Rewrites.h"
#include "frontend/rules/Decoding.h"
#include "onnx/defs/schema.h"

namespace deploy::frontend {

static const std::map<std::string_view, Rule> &table() {
  static const auto rules = [] {
    std::map<std::string_view, Rule> byOp;
    for (auto *part :
         {codeRules, decodingRules, einsumRules, elementwiseRules, fourierRules, gridSampleRules,
          indexingRules, movementRules, normalizationRules, poolingRules, productRules,
          quantizationRules, recurrentRules, reductionRules, resizeRules})
      for (Rule &rule : part())
        byOp.emplace(rule.op, std::move(rule));
    return byOp;
  }();
  return rules;
}

const Rule *findRule(std::string_view domain, std::string_view op) {
  auto rule = table().find(domain.empty() ? std::string(op) : std::format("{}.{}", domain, op));
  return rule == table().end() ? nullptr : &rule->second;
}

static std::string describeConstants(const Rule &rule) {
  const onnx::OpSchema *schema = onnx::OpSchemaRegistry::Schema(std::string(rule.op));
  return joinWithCommas(rule.constants, [&](size_t index) {
    return schema && index < schema->inputs().size() ? "`" + schema->inputs()[index].GetName() + "`"
                                                     : std::format("input {}", index);
  });
}

static std::set<std::string> opsDefinedByFunctions() {
  std::set<std::string> ops;
  for (const onnx::OpSchema &schema : onnx::OpSchemaRegistry::get_all_schemas())
    if (schema.domain().empty() && !findRule("", schema.Name()) &&
        (schema.HasFunction() || schema.HasContextDependentFunction()))
      ops.insert(schema.Name());
  return ops;
}

std::string describeRules() {
  std::string page = R"(# Operators

<!-- Generated from frontend/rules/: deploy-compile --list-operators > docs/operators.md -->

A node runs on the NPU if it meets its op's rule below, and its tensors have static shapes, are not
empty, and hold floats (float, float16, bfloat16, double), int8, uint8, int32 or bool. A rule that takes
any type also takes int16 and uint16, and int64 that is constant or comes from a rule, as ArgMax's does.
Indices may be int64 in any case. Any other node runs in ONNX Runtime, and the compiler prints the rule that it broke. Nodes that do not depend on
the inputs' values are computed at compile time, whatever their op.
[Models](models.md) says how a graph is then cut into segments.

| op | first input | constant inputs | also needs |
|---|---|---|---|
)";
  for (const auto &[op, rule] : table())
    if (!op.starts_with(kDecodingDomain))
      page += std::format("| {} | {} | {} | {} |\n", op, describe(rule.kinds),
                          describeConstants(rule), rule.needs);
  page += R"(
## Ops that are rewritten

These become ops of the table above, as far as their shapes are static. A sequence must have a known
length, and constant positions.

)" + joinWithCommas(rewrittenOps(), std::identity()) +
          ".\n";
  page += R"(
## Ops that the standard defines as functions

Each of these runs on the NPU if all nodes of its function do, and otherwise whole on the CPU.

)";
  return page + joinWithCommas(opsDefinedByFunctions(), std::identity()) + ".\n";
}

} // namespace deploy::frontend
