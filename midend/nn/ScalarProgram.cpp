// Runs the body of an nn.map on the host.

#include "midend/nn/ScalarProgram.h"

#include "llvm/ADT/StringMap.h"

#include <cmath>

using namespace mlir;

namespace deploy::nn {

static int64_t whole(double x) { return static_cast<int64_t>(x); }
static double wrap(int64_t x) { return static_cast<int32_t>(x); }

template <typename F>
static ScalarFunction unary(F f) {
  return [=](double a, double, double) -> double { return f(a); };
}
template <typename F>
static ScalarFunction binary(F f) {
  return [=](double a, double b, double) -> double { return f(a, b); };
}
template <typename F>
static ScalarFunction integer(F f) {
  return [=](double a, double b, double) { return wrap(f(whole(a), whole(b))); };
}

static const llvm::StringMap<ScalarFunction> &functionsByName() {
  using Libm = double (*)(double);
  using Libm2 = double (*)(double, double);
  static const llvm::StringMap<ScalarFunction> functions = {
      {"arith.addf", binary(std::plus())},
      {"arith.subf", binary(std::minus())},
      {"arith.mulf", binary(std::multiplies())},
      {"arith.divf", binary(std::divides())},
      {"arith.remf", binary<Libm2>(::fmod)},
      {"arith.negf", unary(std::negate())},
      {"arith.maxnumf", binary<Libm2>(::fmax)},
      {"arith.minnumf", binary<Libm2>(::fmin)},
      {"arith.maximumf", binary([](double a, double b) { return a > b || std::isnan(a) ? a : b; })},
      {"arith.minimumf", binary([](double a, double b) { return a < b || std::isnan(a) ? a : b; })},
      {"arith.addi", integer(std::plus())},
      {"arith.subi", integer(std::minus())},
      {"arith.muli", integer(std::multiplies())},
      {"arith.divsi", integer([](int64_t a, int64_t b) { return b == 0 ? 0 : a / b; })},
      {"arith.remsi", integer([](int64_t a, int64_t b) { return b == 0 ? 0 : a % b; })},
      {"arith.andi", integer(std::bit_and())},
      {"arith.ori", integer(std::bit_or())},
      {"arith.xori", integer(std::bit_xor())},
      {"arith.maxsi", binary<Libm2>(::fmax)},
      {"arith.minsi", binary<Libm2>(::fmin)},
      {"arith.select", [](double c, double a, double b) { return c != 0 ? a : b; }},
      {"arith.extui", unary(std::identity())},
      {"arith.sitofp", unary(std::identity())},
      {"arith.uitofp", unary([](double a) { return static_cast<uint32_t>(whole(a)); })},
      {"arith.fptosi", unary([](double a) { return std::abs(a) < 0x1p62 ? wrap(whole(a)) : 0; })},
      {"math.absf", unary<Libm>(::fabs)},
      {"math.ceil", unary<Libm>(::ceil)},
      {"math.cos", unary<Libm>(::cos)},
      {"math.erf", unary<Libm>(::erf)},
      {"math.exp", unary<Libm>(::exp)},
      {"math.expm1", unary<Libm>(::expm1)},
      {"math.floor", unary<Libm>(::floor)},
      {"math.log", unary<Libm>(::log)},
      {"math.log1p", unary<Libm>(::log1p)},
      {"math.powf", binary<Libm2>(::pow)},
      {"math.roundeven", unary<Libm>(::nearbyint)},
      {"math.rsqrt", unary([](double a) { return 1 / std::sqrt(a); })},
      {"math.sin", unary<Libm>(::sin)},
      {"math.sqrt", unary<Libm>(::sqrt)},
      {"math.tanh", unary<Libm>(::tanh)},
  };
  return functions;
}

double numberOf(arith::ConstantOp op) {
  if (auto real = dyn_cast<FloatAttr>(op.getValue()))
    return real.getValueAsDouble();
  APInt bits = cast<IntegerAttr>(op.getValue()).getValue();
  return bits.roundToDouble(/*isSigned=*/bits.getBitWidth() > 1);
}

ScalarFunction functionOf(Operation &op) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return binary([predicate = compare.getPredicate()](double a, double b) {
      return arith::applyCmpPredicate(predicate, APFloat(a), APFloat(b));
    });
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return integer([predicate = compare.getPredicate()](int64_t a, int64_t b) {
      return arith::applyCmpPredicate(predicate, APInt(32, a, true), APInt(32, b, true));
    });
  return functionsByName().lookup(op.getName().getStringRef());
}

std::optional<ScalarProgram> ScalarProgram::compile(Block &body) {
  ScalarProgram program;
  DenseMap<Value, size_t> slotOf;
  auto addSlot = [&](Value value, double initial) {
    program.slots.push_back(initial);
    return slotOf[value] = program.slots.size() - 1;
  };
  for (Value argument : body.getArguments())
    addSlot(argument, 0);
  for (Operation &op : body.without_terminator()) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      addSlot(constant, numberOf(constant));
      continue;
    }
    Step step{.compute = functionOf(op), .isFloat = op.getResult(0).getType().isF32()};
    if (!step.compute)
      return std::nullopt;
    for (auto [slot, operand] : llvm::zip(step.operands, op.getOperands()))
      slot = slotOf[operand];
    step.result = addSlot(op.getResult(0), 0);
    program.steps.push_back(std::move(step));
  }
  program.yielded = slotOf[body.getTerminator()->getOperand(0)];
  return program;
}

double ScalarProgram::run() {
  for (const Step &step : steps) {
    auto [a, b, c] = step.operands;
    double result = step.compute(slots[a], slots[b], slots[c]);
    slots[step.result] = step.isFloat ? static_cast<float>(result) : result;
  }
  return slots[yielded];
}

} // namespace deploy::nn
