// Progress for a job that compiles and runs a model several times.
#pragma once

#include "compiler/Compile.h"
#include "support/Interrupt.h"

namespace deploy {

/// A named stretch of a job, between two fractions of the whole.
class ProgressSpan {
public:
  /// The whole job, which reports to `options.progress`.
  explicit ProgressSpan(const CompileOptions &options) : callback(options.progress) {}

  /// A stretch of this one. It keeps this one's name unless it is given another.
  ProgressSpan part(double from, double to, std::string partName = {}) const {
    ProgressSpan stage = *this;
    stage.start = start + from * length;
    stage.length = (to - from) * length;
    if (!partName.empty())
      stage.name = std::move(partName);
    return stage;
  }

  /// Throws Interrupted if the callback cancels.
  void report(double fraction = 0) const {
    if (!tell(fraction))
      throw Interrupted();
  }

  /// The options for a compile that takes up this stage.
  CompileOptions forCompile(CompileOptions options) const {
    options.timing = false;
    options.progress = [stage = *this](const Progress &inner) {
      return stage.tell(inner.fraction);
    };
    return options;
  }

private:
  bool tell(double fraction) const {
    return !callback || callback({name, start + fraction * length});
  }

  decltype(CompileOptions::progress) callback;
  std::string name;
  double start = 0;
  double length = 1;
};

} // namespace deploy
