// Chooses a length for each bundle, resolves labels and encodes.
//
// A jump's target must be aligned to 16 bytes (HUSRCF/hipscope, crates/pm-npu/src/isa/rules.rs). So
// must the first and the last bundle of a hardware loop, and the last is 16 bytes long
// (scalable-analyses/xdna, docs/source/xdna1_kernel.rst). Longer encodings of the bundles before
// them do the padding, which takes no cycle.

#include "backend/aie2p/Link.h"

#include "backend/aie2p/ListScheduler.h"
#include "backend/aie2p/Schedule.h"
#include "xdna/isa/Encoding.h"

#include "mlir/IR/Verifier.h"

#include <format>

using namespace mlir;

namespace deploy::aie2p {
namespace {

constexpr int kAlignmentBytes = 16;

struct Line {
  BundleOp op;
  SmallVector<StringRef, 1> labels;
  bool endsLoop = false;
  isa::Bundle bundle;
  int minBytes = 0;
  int bytes = 0;
  int address = 0;

  auto instructions() { return op.getInstructions().getAsRange<InstructionAttr>(); }
  int lengthFrom(int least) const { return isa::chooseFormat(bundle, least).bytes; }
};

/// Gives the lines the least total length that is a multiple of the alignment. Later lines grow
/// first, since their bytes may also count towards the distance of a loop's set-up.
void padToAlignment(MutableArrayRef<Line> lines) {
  // reachable[i] has bit n set if the lines before i can grow by n bytes in all.
  using Growth = std::bitset<4 * kAlignmentBytes>;
  auto lengthsOf = [](const Line &line) {
    SmallVector<int> lengths = {line.minBytes};
    while (lengths.back() < isa::kMaxBundleBytes)
      lengths.push_back(line.lengthFrom(lengths.back() + 1));
    return lengths;
  };
  std::vector<Growth> reachable = {1};
  int total = 0;
  for (const Line &line : lines) {
    Growth next;
    for (int bytes : lengthsOf(line))
      next |= reachable.back() << (bytes - line.minBytes);
    reachable.push_back(next);
    total += line.minBytes;
  }

  int growth = (kAlignmentBytes - total % kAlignmentBytes) % kAlignmentBytes;
  while (growth < int(Growth().size()) && !reachable.back()[growth])
    growth += kAlignmentBytes;
  for (int index = int(lines.size()) - 1; index >= 0; --index) {
    Line &line = lines[index];
    line.bytes = isa::kMaxBundleBytes;
    for (int bytes : lengthsOf(line))
      if (int rest = growth - (bytes - line.minBytes);
          rest >= 0 && rest < int(Growth().size()) && reachable[index][rest])
        line.bytes = bytes;
    growth -= line.bytes - line.minBytes;
  }
}

void assignAddresses(MutableArrayRef<Line> lines, int address) {
  size_t first = 0;
  for (auto [index, line] : llvm::enumerate(lines)) {
    line.bytes = line.minBytes;
    if (!line.labels.empty()) {
      padToAlignment(lines.slice(first, index - first));
      first = index;
    }
  }
  for (Line &line : lines)
    line.address = std::exchange(address, address + line.bytes);
}

bool setsUpLoop(const Line &line) {
  return llvm::any_of(line.bundle.instructions, [](const isa::Instruction &instruction) {
    const auto &operands = instruction.form->operands;
    return !operands.empty() && operands.front().isWritten() &&
           llvm::is_contained({"ls", "le", "lc"}, instruction.reg(0).name);
  });
}

/// Lengthens bundles until every loop's end is far enough from its set-up.
LogicalResult layOut(MutableArrayRef<Line> lines, int address) {
  assignAddresses(lines, address);
  Line *setup = nullptr;
  for (Line &line : lines) {
    if (line.endsLoop && (!setup || &line - setup < kLoopSetupBundles))
      return line.op.emitError() << "ends a loop that is not set up " << kLoopSetupBundles
                                 << " bundles earlier";
    while (line.endsLoop && line.address - setup->address < kLoopSetupBytes) {
      Line *shortest = std::ranges::min_element(setup, &line, {}, &Line::minBytes);
      shortest->minBytes = shortest->lengthFrom(shortest->minBytes + 1);
      assignAddresses(lines, address);
    }
    setup = setsUpLoop(line) ? &line : setup;
  }
  return success();
}

/// Every symbol is 0 until its address is known, which does not change a bundle's length.
std::vector<Line> readLines(CodeOp code) {
  std::vector<Line> lines;
  Line next{.labels = {code.getSymName()}};
  for (Operation &op : *code.getBody()) {
    if (auto label = dyn_cast<LabelOp>(op)) {
      next.labels.push_back(label.getLabel());
      next.endsLoop |= label.getLoopEnd();
      continue;
    }
    next.op = cast<BundleOp>(op);
    for (InstructionAttr instruction : next.instructions())
      next.bundle.instructions.push_back(instruction.getInstruction());
    next.minBytes = next.lengthFrom(next.endsLoop ? isa::kMaxBundleBytes : 0);
    lines.push_back(std::exchange(next, {}));
  }
  return lines;
}

LogicalResult encode(Line &line, const llvm::StringMap<int> &addresses, Program &program) {
  SmallVector<std::string> texts;
  for (auto [source, instruction] : llvm::zip(line.instructions(), line.bundle.instructions)) {
    StringRef symbol = source.getSymbol();
    texts.push_back(source.toAssembly("#"));
    if (symbol.empty())
      continue;
    if (!addresses.contains(symbol))
      return line.op.emitError() << "there is no handler or label called '" << symbol << "'";
    instruction.values[instruction.form->explicitCount - 1] = addresses.at(symbol);
  }

  program.code.resize(line.address); // Two zero bytes are a nop.
  isa::encode(line.bundle, program.code, line.bytes);
  for (StringRef label : line.labels)
    program.listing += std::format("{}:\n", label.str());
  program.listing +=
      std::format("  {:04x}  {}\n", line.address, texts.empty() ? "nop" : llvm::join(texts, "; "));
  return success();
}

} // namespace

FailureOr<Program> link(ModuleOp module) { return link(llvm::to_vector(module.getOps<CodeOp>())); }

FailureOr<Program> link(ArrayRef<CodeOp> handlers, int address) {
  Program program;
  std::vector<Line> allLines;
  llvm::StringMap<int> addresses;
  for (CodeOp code : handlers) {
    std::vector<Line> lines = readLines(code);
    if (failed(layOut(lines, address)))
      return failure();
    for (Line &line : lines)
      for (StringRef label : line.labels)
        if (!addresses.try_emplace(label, line.address).second)
          return line.op.emitError() << "the label '" << label << "' is defined twice";
    int end = int(llvm::alignTo(lines.back().address + lines.back().bytes, kAlignmentBytes));
    program.handlers[code.getSymName().str()] = {uint32_t(address), uint32_t(end - address)};
    address = end;
    llvm::append_range(allLines, lines);
  }
  for (Line &line : allLines)
    if (failed(encode(line, addresses, program)))
      return failure();
  program.code.resize(address);
  return program;
}

FailureOr<Program> compileAndLink(ModuleOp module) {
  if (failed(verify(module)) || failed(schedule(module)))
    return failure();
  return link(module);
}

} // namespace deploy::aie2p
