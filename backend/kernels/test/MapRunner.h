// Runs a kernel.map on a lone core, with its operands laid out at random.
#pragma once

#include "backend/kernels/test/ScriptRunner.h"

#include <random>

namespace deploy::backend {

/// A double holds an element of any storage type exactly.
using Elements = std::vector<double>;

struct MapSpec {
  /// The body calls them %a, %b, %c and so on.
  std::vector<kernel::MapInput> inputs;
  kernel::Storage result = kernel::Storage::BF16;
  /// Computes %y.
  std::string body;
  kernel::MapKind kind = kernel::MapKind::Elementwise;
  kernel::Combiner combiner = kernel::Combiner::Add;
  bool high = false;

  std::string text() const;
};

/// Rounds or wraps a number as storing it does.
double toStorage(kernel::Storage storage, double value);

class MapRunner {
public:
  using Sizes = std::array<int64_t, 3>;

  explicit MapRunner(MapSpec spec, unsigned seed = 1)
      : spec(std::move(spec)), runner(this->spec.text()), random(seed) {}

  /// Each input has an element for every (d0, d1, lane), in that order; a scalar's lanes must be
  /// equal. Rows that are equal may share their memory. Spare lanes hold NaN or were never written.
  /// With `old`, a reduction accumulates onto it. Throws if the kernel writes outside its result.
  Elements run(Sizes sizes, const std::vector<Elements> &inputs, const Elements &old = {});

  /// One row.
  Elements run(const std::vector<Elements> &inputs) {
    return run({1, 1, std::ssize(inputs.front())}, inputs);
  }

private:
  MapSpec spec;
  ScriptRunner runner;
  std::mt19937 random;
  bool hasRun = false;
};

} // namespace deploy::backend
