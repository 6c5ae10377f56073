// Joins what the frontend and the backend made into a bundle.

#include "compiler/Assemble.h"

#include "backend/host/HostCode.h"
#include "compiler/report/Report.h"
#include "runtime/Executor.h"
#include "support/Error.h"
#include "support/Interrupt.h"

namespace deploy {

constexpr const char *kConstantsFile = "constants.bin";

/// The backend says where a tensor lies, and the frontend what it is.
static void place(std::vector<bundle::Binding> &bindings, std::vector<bundle::Binding> places) {
  if (bindings.size() != places.size())
    throw InputError("a function has {} binds where its step has {} values", places.size(),
                     bindings.size());
  for (auto [binding, placed] : llvm::zip_equal(bindings, places))
    std::tie(placed.tensor, placed.refusesNan, placed.indexLimits) =
        std::tie(binding.tensor, binding.refusesNan, binding.indexLimits);
  bindings = std::move(places);
}

/// Throws InputError if a CPU step would not load. ONNX Runtime copies a step's weights twice, so
/// for large ones we rely on the frontend, which has opened the step with them as inputs.
static void checkCpuSteps(const bundle::Manifest &manifest, const bundle::Files &files) {
  constexpr size_t kMostCopiedBytes = 16 << 20;
  for (const bundle::Variant &variant : manifest.variants)
    for (const bundle::Step &step : variant.steps) {
      const auto *cpu = std::get_if<bundle::CpuStep>(&step);
      if (!cpu)
        continue;
      std::span<const uint8_t> data;
      if (!cpu->dataFile.empty())
        data = files.at(cpu->dataFile);
      if (data.size() <= kMostCopiedBytes)
        runtime::openCpuStep(*cpu, files.at(cpu->file), data);
    }
}

bundle::Bundle assembleBundle(Draft draft, backend::Binaries binaries, Extras extras) {
  auto &[manifest, files, state] = draft;
  std::vector<bundle::NpuStep *> steps = draft.npuSteps();
  if (steps.size() != binaries.steps.size())
    throw InputError("the module has {} functions for {} steps", binaries.steps.size(),
                     steps.size());
  manifest.buffers = binaries.buffers;
  files[bundle::kXclbinFile] = std::move(binaries.xclbin);
  if (!binaries.constants.empty()) {
    manifest.buffer(bundle::BufferId::Constants).file = kConstantsFile;
    files[kConstantsFile] = std::move(binaries.constants);
  }
  size_t streamCount = 0;
  for (auto [step, compiled] : llvm::zip_equal(steps, binaries.steps)) {
    place(step->inputs, std::move(compiled.inputs));
    place(step->outputs, std::move(compiled.outputs));
    step->scalars = std::move(compiled.scalars);
    for (backend::Dispatch &dispatch : compiled.dispatches) {
      step->streams.push_back(
          {std::format("stream-{}.bin", streamCount++), std::move(dispatch.layers)});
      files[step->streams.back().file] = std::move(dispatch.stream);
    }
  }
  hideState(manifest.variants, state);
  checkCpuSteps(manifest, files);
  if (extras == Extras::All) {
    backend::addHostCode(manifest, files);
    std::string report = writeReport(manifest, binaries);
    files[kReportFile].assign(report.begin(), report.end());
  }
  throwIfInterrupted();
  return bundle::Bundle::assemble(std::move(manifest), std::move(files));
}

} // namespace deploy
