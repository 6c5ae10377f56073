// Creates aie2p ops from assembly-like calls.

#include "backend/aie2p/Builder.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace deploy::aie2p {

constexpr int kWordBytes = 4;

Builder::Builder(OpBuilder &outer, Location location, StringRef name)
    : builder(outer.getContext()), location(location) {
  outer.getContext()->loadDialect<Aie2pDialect>();
  auto function = outer.create<FuncOp>(location, name);
  scriptPointer =
      builder.createBlock(&function.getRegion(), {}, getType("p"), location)->getArgument(0);
}

Builder::Builder(Operation *before) : builder(before), location(before->getLoc()) {}

Value Builder::emit(StringRef form, ArrayRef<Input> inputs) {
  SmallVector<Value> results = emitAll(form, inputs);
  return results.empty() ? Value() : results.front();
}

SmallVector<Value> Builder::emitAll(StringRef form, ArrayRef<Input> inputs) {
  const Signature *signature = findSignature(form);
  if (!signature)
    llvm::report_fatal_error("the code generator asked for the unknown form \"" + form + "\"");

  SmallVector<Value> operands;
  SmallVector<Value *> variables;
  SmallVector<int32_t> immediates;
  auto add = [&](Value value, Value *variable) {
    operands.push_back(value);
    variables.push_back(variable);
  };
  for (const Input &input : inputs) {
    if (const auto *value = std::get_if<Value>(&input.content)) {
      add(*value, nullptr);
    } else if (const auto *variable = std::get_if<Value *>(&input.content)) {
      add(**variable, *variable);
    } else if (const auto *walk = std::get_if<Walk *>(&input.content)) {
      Walk &w = **walk;
      for (Value *field : {&w.m, &w.dn, &w.dj, &w.dc, &w.outerDn, &w.outerDj, &w.outerDc})
        if (*field)
          add(*field, field);
    } else {
      immediates.push_back(std::get<int32_t>(input.content));
    }
  }
  variables.resize(signature->inputs.size());

  SmallVector<Type> types;
  for (const Signature::Value &result : signature->results)
    types.push_back(getType(result.type));
  auto op = builder.create<InstOp>(location, types, operands,
                                   builder.getNamedAttr("form", builder.getStringAttr(form)));
  if (!immediates.empty())
    op.setImmediates(immediates);
  if (signature->form->memory != isa::MemoryAccess::None) {
    op.setUnordered(access.unordered);
    op.setBank(access.bank);
  }
  op.setNotBefore(notBefore);

  SmallVector<Value> results;
  for (auto [value, result] : llvm::zip(op.getOutputs(), signature->results)) {
    if (!result.inPlace)
      results.push_back(value);
    else if (Value *variable = variables[result.tiedInput])
      *variable = value;
  }
  return results;
}

Value Builder::constant(int32_t value, StringRef type) {
  std::string form = llvm::formatv("mov {0}, #i", type);
  const isa::Form *shortForm = findSignature(form) ? findSignature(form)->form : nullptr;
  if (!shortForm || !shortForm->operands[1].range.contains(value))
    form = llvm::formatv("movxm {0}, #i", type);
  return emit(form, {value});
}

Value Builder::undefined(StringRef type) {
  return builder.create<UndefOp>(location, getType(type));
}

Value Builder::move(Value value, StringRef type) {
  for (StringRef mnemonic : {"mov", "vmov"}) {
    std::string form = llvm::formatv("{0} {1}, {2}", mnemonic, type, typeOf(value).getName());
    if (findSignature(form))
      return emit(form, {value});
  }
  // What no instruction moves at once is moved in halves.
  auto halfOf = [](StringRef whole) -> StringRef {
    if (whole == "l" || whole == "y" || whole == "cm" || whole == "dm")
      return whole == "l" ? "r" : whole == "y" ? "x" : whole == "cm" ? "bm" : "cm";
    llvm::report_fatal_error("the code generator cannot move a register of class " + whole);
  };
  SmallVector<Value> halves;
  for (int index : {0, 1})
    halves.push_back(move(part(value, halfOf(typeOf(value).getName()), index), halfOf(type)));
  return join(type, halves);
}

Value Builder::addressOf(StringRef handler) {
  Value address = emit("movxm p, #i");
  address.getDefiningOp<InstOp>().setSymbol(handler);
  return address;
}

Value Builder::part(Value whole, StringRef type, int index) {
  return builder.create<PartOp>(location, getType(type), whole, index);
}

Value Builder::join(StringRef type, ValueRange parts) {
  return builder.create<JoinOp>(location, getType(type), parts);
}

static SmallVector<Value> valuesOf(ArrayRef<Value *> variables) {
  return llvm::map_to_vector(variables, [](Value *variable) { return *variable; });
}

void Builder::fillRegion(Operation *op, ArrayRef<Value *> carried, function_ref<void()> body) {
  Block *block = builder.createBlock(&op->getRegion(0));
  for (Value *variable : carried)
    *variable = block->addArgument(variable->getType(), location);
  body();
  builder.create<YieldOp>(location, valuesOf(carried));
  builder.setInsertionPointAfter(op);
  for (auto [variable, result] : llvm::zip(carried, op->getResults()))
    *variable = result;
}

void Builder::loop(Value count, ArrayRef<Value *> carried, function_ref<void()> body,
                   LoopOptions options) {
  SmallVector<Value> inits = valuesOf(carried);
  auto op = builder.create<LoopOp>(location, ValueRange(inits).getTypes(), count, inits,
                                   options.maySkip, options.maxStages);
  fillRegion(op, carried, body);
}

void Builder::when(Value condition, ArrayRef<Value *> carried, function_ref<void()> body) {
  SmallVector<Value> inits = valuesOf(carried);
  fillRegion(builder.create<WhenOp>(location, ValueRange(inits).getTypes(), condition, inits),
             carried, body);
}

Value Builder::argument(StringRef type) {
  AccessOptions outer = std::exchange(access, {.unordered = true});
  Value value = emit(llvm::formatv("lda {0}, [p], #i", type).str(), {&scriptPointer, kWordBytes});
  access = outer;
  return value;
}

void Builder::dispatch() {
  notBefore.reset();
  // A load takes seven cycles, so the address is fetched before the handler's loops. It waits in
  // a scalar register, of which there are plenty.
  Block *block = builder.getInsertionBlock();
  Operation *source = scriptPointer.getDefiningOp();
  auto rest =
      llvm::make_range(source ? std::next(source->getIterator()) : block->begin(), block->end());
  auto loop = llvm::find_if(rest, [](Operation &op) { return op.getNumRegions() != 0; });
  if (loop == block->end())
    return jump(argument("p"));
  builder.setInsertionPoint(&*loop);
  Value target = argument("r");
  builder.setInsertionPointToEnd(block);
  jump(move(target, "p"));
}

void Builder::jump(Value target) { builder.create<JumpOp>(location, target, scriptPointer); }

} // namespace deploy::aie2p
