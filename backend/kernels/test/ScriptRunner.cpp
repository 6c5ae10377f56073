// Runs scripts on a lone emulated core.
#include "backend/kernels/test/ScriptRunner.h"

#include "support/Error.h"
#include "xdna/array/Registers.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Parser/Parser.h"

#include <deque>

namespace deploy::backend {
namespace {

using emulator::CoreRequest;
namespace script = kernel::script;

constexpr xdna::TileKind kTile = xdna::TileKind::Core;

CoreProgram compile(mlir::MLIRContext &context, llvm::StringRef kernels) {
  context.loadDialect<kernel::KernelDialect, mlir::arith::ArithDialect, mlir::math::MathDialect>();
  auto module = mlir::parseSourceString<mlir::ModuleOp>(kernels, &context);
  if (!module)
    throw InputError("the kernels do not parse");
  auto ops = llvm::to_vector(llvm::make_pointer_range(module->getBody()->getOperations()));
  std::optional<CoreProgram> program = CoreProgram::compile(&context, ops);
  if (!program)
    throw InputError("the kernels do not compile");
  return std::move(*program);
}

/// Thrown to leave the emulator, since the interpreter never halts.
struct OutOfPages : std::exception {};

/// What the row stream's channel does with the descriptor that is reserved for pages.
class PageChannel {
public:
  PageChannel(emulator::LoneCore &core, std::deque<std::vector<uint32_t>> pages)
      : core(core), pages(std::move(pages)) {}

  /// Returns whether the request concerned pages.
  bool serve(const CoreRequest &request) {
    constexpr uint32_t kOwnPageLock = 3 * xdna::kCoreTileLimits.locks + kernel::kPageLock;
    if (request.kind != CoreRequest::Kind::BusWrite) {
      if (request.target == kOwnPageLock)
        deliver();
      return request.target == kOwnPageLock;
    }
    uint32_t offset = request.target - xdna::descriptorOffset(kTile, kernel::kPageDescriptor);
    if (offset < sizeof(registers)) {
      registers[offset / xdna::kWordBytes] = request.value;
      return true;
    }
    bool starts = request.target == xdna::channelQueueOffset(kTile, xdna::s2mm(0)) &&
                  xdna::decodeTask(kTile, request.value) == xdna::Task{kernel::kPageDescriptor};
    started |= starts;
    return starts;
  }

private:
  void deliver() {
    xdna::Descriptor descriptor = xdna::decodeDescriptor(kTile, registers);
    if (!std::exchange(started, false) || !descriptor.valid ||
        descriptor.release != xdna::LockAction{kernel::kPageLock, 1})
      throw DeviceError("the core waits for a page that would never come");
    if (pages.empty())
      throw OutOfPages();
    if (descriptor.lengthWords != pages.front().size())
      throw DeviceError("the core asks for {} words of a page that has {}", descriptor.lengthWords,
                        pages.front().size());
    core.write(descriptor.address, pages.front());
    pages.pop_front();
  }

  emulator::LoneCore &core;
  std::deque<std::vector<uint32_t>> pages;
  std::array<uint32_t, xdna::kCoreTileLimits.descriptorWords> registers{};
  bool started = false;
};

} // namespace

ScriptRunner::ScriptRunner(llvm::StringRef kernels, int column)
    : compiled(compile(context, kernels)), loneCore(compiled.code()) {
  for (CoreProgram::DataWord word : CoreProgram::initialData(column))
    loneCore.write(word.address, std::array{word.value});
}

emulator::Cycle ScriptRunner::run(std::vector<Page> pages) {
  pages.insert(pages.begin(), Page());
  std::deque<std::vector<uint32_t>> encoded;
  int64_t nextBytes = kernel::kBootPageBytes;
  for (Page &page : llvm::reverse(pages)) {
    page.emplace_back(script::NextPage{nextBytes});
    encoded.push_front(compiled.encode(page));
    nextBytes = std::ssize(encoded.front()) * xdna::kWordBytes;
  }
  encoded.front().resize(kernel::kBootPageBytes / xdna::kWordBytes);

  PageChannel channel(loneCore, std::move(encoded));
  auto now = [&] { return loneCore.counters().bundles + loneCore.counters().bankStalls; };
  emulator::Cycle pageStart = 0;
  seen.clear();
  loneCore.onRequest = [&](const CoreRequest &request) {
    if (!channel.serve(request))
      seen.push_back(request);
    else if (request.kind == CoreRequest::Kind::Acquire)
      pageStart = now();
    return 0U;
  };
  try {
    loneCore.run();
  } catch (const OutOfPages &) {
    return now() - pageStart;
  }
  throw DeviceError("the core halted");
}

emulator::Cycle ScriptRunner::call(llvm::StringRef kernel, const kernel::Call &call) {
  emulator::Cycle empty = run({Page()});
  return run({{script::Run{mlir::StringAttr::get(&context, kernel), call}}}) - empty;
}

} // namespace deploy::backend
