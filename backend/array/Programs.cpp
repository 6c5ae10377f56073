// Shares a module's kernels out among as few core programs as will hold them.

#include "backend/array/Programs.h"

#include "backend/aie2p/Dialect.h"
#include "backend/array/Compaction.h"
#include "backend/array/Overlays.h"
#include "backend/array/Places.h"
#include "midend/Passes.h"
#include "midend/array/Fabric.h"
#include "midend/array/Lineage.h"
#include "midend/array/Target.h"
#include "midend/kernel/MapCost.h"
#include "midend/tiles/ir/KernelModel.h"

using namespace mlir;

namespace deploy::backend {
namespace {

using KernelSet = SetVector<StringRef>;

KernelSet kernelsOf(tile::NestOp nest) {
  KernelSet kernels;
  nest.walk([&](Operation *op) {
    if (auto call = dyn_cast<tile::CallOp>(op))
      kernels.insert(call.getKernel());
    if (auto alloc = dyn_cast<tile::AllocOp>(op); alloc && alloc.getZeroed())
      kernels.insert(*alloc.getZeroed());
  });
  return kernels;
}

KernelSet ownersOf(const CoreProgram &all, const KernelSet &kernels) {
  return {llvm::from_range,
          llvm::map_range(kernels, [&](StringRef kernel) { return all.ownerOf(kernel); })};
}

/// The length of a program with only these kernels.
int64_t bytesFor(const CoreProgram &all, const KernelSet &kernels) {
  int64_t bytes = all.interpreterBytes();
  for (StringRef owner : ownersOf(all, kernels))
    bytes += all.kernelBytes(owner);
  return bytes;
}

FailureOr<KernelLibrary> compileLibrary(ModuleOp module) {
  SmallVector<Operation *> kernels;
  for (Operation &op : module.getOps())
    if (tile::KernelModel::of(&op))
      kernels.push_back(&op);
  return KernelLibrary::compile(module.getContext(), kernels,
                                array::Target::of(module).isConservative);
}

/// A lineage's entry of this name has the fingerprint of each of the first shape's kernels, and
/// then its address.
constexpr const char *kKernelsEntry = "kernels";

std::optional<int64_t> addressIn(const array::Lineage &lineage, int64_t fingerprint) {
  auto entry = lineage.find(kKernelsEntry);
  for (size_t at = 0; entry != lineage.end() && at + 1 < entry->second.size(); at += 2)
    if (entry->second[at] == fingerprint)
      return entry->second[at + 1];
  return std::nullopt;
}

/// What the kernels of a middling shape take. Those that only a few shapes need can be overlays,
/// which cost the others nothing.
int64_t usualBytes(ModuleOp module, const CoreProgram &all) {
  std::map<int64_t, KernelSet> variants;
  for (tile::NestOp nest : tile::nestsIn(module))
    variants[array::variantOf(nest->getParentOfType<func::FuncOp>())].set_union(kernelsOf(nest));
  auto sizes =
      llvm::map_to_vector(variants, [&](const auto &entry) { return bytesFor(all, entry.second); });
  llvm::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

/// Makes some maps compact, if the kernels exceed so many bytes.
FailureOr<KernelLibrary> compileLibraryFor(ModuleOp module, int64_t bytes) {
  auto setCompact = [&](bool isCompact) {
    for (kernel::MapOp map : module.getOps<kernel::MapOp>())
      if (map->removeAttr(kernel::kCompactAttribute); isCompact)
        map->setAttr(kernel::kCompactAttribute, UnitAttr::get(module.getContext()));
  };
  setCompact(false);
  FailureOr<KernelLibrary> fast = compileLibrary(module);
  if (failed(fast) || std::ssize(fast->whole().code()) <= bytes)
    return fast;
  setCompact(true);
  FailureOr<KernelLibrary> compact = compileLibrary(module);
  setCompact(false);
  if (failed(compact))
    return failure();
  const array::Lineage lineage = array::Lineage::of(module).value_or(array::Lineage());
  auto precedentOf = [&](StringRef owner) {
    return addressIn(lineage, fast->fingerprint(owner))      ? Precedent::Fast
           : addressIn(lineage, compact->fingerprint(owner)) ? Precedent::Compact
                                                             : Precedent::None;
  };
  if (!compactMaps(module, fast->whole(), compact->whole(),
                   usualBytes(module, fast->whole()) - bytes, precedentOf))
    return fast;
  return compileLibrary(module);
}

/// Links the only program of a module with a lineage. Its first shape records where kernels lie.
FailureOr<CoreProgram> linkLikeFirstShape(ModuleOp module, array::Lineage lineage,
                                          const KernelLibrary &library, const KernelSet &owners,
                                          ArrayRef<KernelLibrary::Placed> overlays) {
  auto wishes = llvm::map_to_vector(owners, [&](StringRef owner) {
    return PlaceWish{library.whole().kernelBytes(owner),
                     addressIn(lineage, library.fingerprint(owner))};
  });
  int64_t end = xdna::kProgramMemoryBytes;
  for (const KernelLibrary::Placed &overlay : overlays)
    end = std::min(end, overlay.address);

  std::optional<std::vector<int64_t>> places =
      choosePlaces(wishes, library.whole().interpreterBytes(), end);
  if (!places)
    return module.emitOpError("has a program that does not fit a core");

  std::vector<int64_t> record;
  SmallVector<KernelLibrary::Placed> placed;
  for (auto [owner, address] : llvm::zip_equal(owners, *places)) {
    placed.push_back({owner, address});
    record.insert(record.end(), {library.fingerprint(owner), address});
  }
  lineage.try_emplace(kKernelsEntry, std::move(record));
  lineage.attachTo(module);
  return library.link({}, overlays, placed);
}

FailureOr<std::vector<CoreProgram>> linkPrograms(ModuleOp module, const KernelLibrary &library) {
  SmallVector<KernelLibrary::Placed> overlays;
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    ArrayAttr list =
        TypeSwitch<Operation *, ArrayAttr>(op)
            .Case<tile::NestOp, array::PhaseOp>([](auto known) { return known.getOverlaysAttr(); })
            .Case([](array::LoadOverlayOp load) {
              return ArrayAttr::get(load.getContext(), load.getOverlay());
            })
            .Default([](Operation *) { return nullptr; });
    for (Attribute element : list ? list.getValue() : ArrayRef<Attribute>()) {
      auto overlay = cast<array::OverlayAttr>(element);
      if (!tile::KernelModel::of(module.lookupSymbol(overlay.getKernel())) ||
          overlay.getAddress() < 0 || overlay.getAddress() >= xdna::kProgramMemoryBytes)
        return op->emitOpError("expected each overlay to put a kernel into program memory");
      overlays.push_back({overlay.getKernel().getValue(), overlay.getAddress()});
    }
    return WalkResult::advance();
  });
  if (result.wasInterrupted())
    return failure();
  std::vector<CoreProgram> programs;
  for (auto op : module.getOps<array::ProgramOp>()) {
    const KernelSet kernels(llvm::from_range, op.getKernels().getAsValueRange<FlatSymbolRefAttr>());
    std::optional<array::Lineage> lineage = array::Lineage::of(module);
    FailureOr<CoreProgram> program =
        lineage && llvm::hasSingleElement(module.getOps<array::ProgramOp>())
            ? linkLikeFirstShape(module, *lineage, library, ownersOf(library.whole(), kernels),
                                 overlays)
            : library.link(kernels.getArrayRef(), overlays);
    if (failed(program))
      return failure();
    programs.push_back(std::move(*program));
  }
  if (programs.empty())
    return module.emitOpError("needs --tile-assign-programs first");
  return programs;
}

/// Gives the nests overlays, and returns the kernels that stay. Nothing, and no change, unless that
/// writes less than `toBeat` bytes.
std::optional<KernelSet> useOverlays(ArrayRef<tile::NestOp> nests, const CoreProgram &all,
                                     int64_t memoryBytes, int64_t toBeat) {
  KernelSet owners;
  SmallVector<KernelUse> uses;
  for (auto [index, nest] : llvm::enumerate(llvm::to_vector(nests))) {
    tile::TilingAttr tiling = nest.getTilingAttr();
    KernelUse &use = uses.emplace_back(
        KernelUse{.cores = array::fabric::coreSet(tiling.getRows(), tiling.getColumns()),
                  .isFirst = index == 0 || nests[index - 1]->getBlock() != nest->getBlock()});
    for (StringRef owner : ownersOf(all, kernelsOf(nest))) {
      owners.insert(owner);
      use.kernels.push_back(int(llvm::find(owners, owner) - owners.begin()));
    }
  }
  auto sizes = llvm::map_to_vector(owners, [&](StringRef owner) { return all.kernelBytes(owner); });
  std::optional<OverlayPlan> plan = planOverlays(uses, sizes, all.interpreterBytes(), memoryBytes);
  if (!plan || plan->writtenBytes >= toBeat)
    return std::nullopt;

  Builder builder(nests.front()->getContext());
  for (auto [nest, overlays] : llvm::zip_equal(llvm::to_vector(nests), plan->overlays)) {
    nest.setProgram(0);
    SmallVector<Attribute> list;
    for (auto [kernel, address] : overlays)
      list.push_back(builder.getAttr<array::OverlayAttr>(
          FlatSymbolRefAttr::get(builder.getContext(), owners[kernel]), address, sizes[kernel]));
    nest.setOverlaysAttr(list.empty() ? nullptr : builder.getArrayAttr(list));
  }
  KernelSet staying;
  for (auto [index, owner] : llvm::enumerate(owners))
    if (plan->stays[index])
      staying.insert(owner);
  return staying;
}

class AssignPrograms : public PassWrapper<AssignPrograms, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AssignPrograms)

  explicit AssignPrograms(std::vector<CoreProgram> *compiled) : compiled(compiled) {}
  AssignPrograms(const AssignPrograms &other) : PassWrapper(other), compiled(other.compiled) {}

  StringRef getArgument() const override { return "tile-assign-programs"; }
  StringRef getDescription() const override {
    return "Shares the kernels out among as few core programs as will hold them";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<aie2p::Aie2pDialect, tile::TileDialect>();
  }
  void runOnOperation() override {
    if (failed(tile::require(getOperation(), {.loops = true})) || failed(assign(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult assign(ModuleOp module);

  std::vector<CoreProgram> *compiled;
  Option<int64_t> bytes{*this, "bytes", llvm::cl::desc("The size of a core's program memory"),
                        llvm::cl::init(xdna::kProgramMemoryBytes)};
};

LogicalResult AssignPrograms::assign(ModuleOp module) {
  FailureOr<KernelLibrary> library = compileLibraryFor(module, bytes);
  if (failed(library))
    return failure();
  const CoreProgram &all = library->whole();
  SmallVector<tile::NestOp> nests = tile::nestsIn(module);
  SmallVector<KernelSet> sets(1);
  for (tile::NestOp nest : nests) {
    KernelSet own = kernelsOf(nest), joined = sets.back();
    if (int64_t needed = bytesFor(all, own); needed > bytes)
      return nest.emitOpError() << "needs " << needed << " bytes of code, and a core holds "
                                << bytes.getValue();
    joined.set_union(own);
    if (bytesFor(all, joined) <= bytes)
      sets.back() = std::move(joined);
    else
      sets.push_back(std::move(own));
    nest.setProgram(sets.size() - 1);
    nest.removeOverlaysAttr();
  }
  if (sets.size() > 1 && !array::Target::of(module).isConservative) {
    // Each function begins by loading a program.
    int64_t reloaded =
        bytes * (std::ssize(sets) + llvm::range_size(module.getOps<func::FuncOp>()) - 1);
    if (std::optional<KernelSet> staying =
            useOverlays(nests, all, bytes, reloaded * xdna::kColumns * xdna::kCoreRows))
      sets = {*staying};
  }

  for (auto earlier : llvm::make_early_inc_range(module.getOps<array::ProgramOp>()))
    earlier.erase();
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  for (const KernelSet &kernels : sets)
    array::ProgramOp::create(builder, module.getLoc(),
                             builder.getArrayAttr(llvm::map_to_vector(kernels, [&](StringRef name) {
                               return Attribute(FlatSymbolRefAttr::get(&getContext(), name));
                             })));
  if (!compiled)
    return success();
  FailureOr<std::vector<CoreProgram>> programs = linkPrograms(module, *library);
  if (succeeded(programs))
    *compiled = std::move(*programs);
  return programs;
}

} // namespace

std::unique_ptr<Pass> createAssignPrograms(std::vector<CoreProgram> *compiled) {
  return std::make_unique<AssignPrograms>(compiled);
}

FailureOr<std::vector<CoreProgram>> compilePrograms(ModuleOp module) {
  FailureOr<KernelLibrary> library = compileLibrary(module);
  if (failed(library))
    return failure();
  return linkPrograms(module, *library);
}

} // namespace deploy::backend
