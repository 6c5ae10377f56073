// How both modules call into C++: without the GIL, stopped by Ctrl-C, and with Python's exceptions.
#pragma once

#include "python/Gil.h"
#include "support/Error.h"
#include "support/Interrupt.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include <unistd.h>

namespace deploy::python {

namespace py = pybind11;

/// Text may quote a model's names, which need not be UTF-8.
inline py::str toStr(std::string_view text) {
  return py::bytes(text).attr("decode")("utf-8", "backslashreplace");
}

/// Each module calls this once. Its functions then raise the classes of deploy_compile._errors.
inline void setUpModule() {
  WithoutGil::awaitThreadsAtExit();
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Error &error) {
      const char *kind = error.exitStatus() == kBadInput        ? "InputError"
                         : error.exitStatus() == kInternalError ? "InternalError"
                                                                : "DeviceError";
      py::set_error(py::module_::import("deploy_compile._errors").attr(kind), toStr(error.what()));
    }
  });
}

/// One piece of long work. Python code that it calls back, a signal's handler included, stops it by
/// raising, and the caller gets that exception.
class LongCall {
public:
  /// Returns `work()`, which runs without the GIL.
  template <typename Work>
  auto run(Work work) {
    std::optional<decltype(work())> result;
    try {
      WithoutGil released;
      InterruptScope scope([this] { return wantsStop(); });
      result.emplace(work());
    } catch (...) {
      if (!raised)
        throw;
    }
    if (raised)
      std::rethrow_exception(raised);
    return std::move(*result);
  }

  /// Calls `action` with the GIL, from within `run`. Returns whether the work may go on.
  template <typename Action>
  bool callBack(Action action) {
    if (raised)
      return false;
    WithoutGil::callPython([&] {
      try {
        action();
      } catch (const std::exception &) {
        raised = std::current_exception();
      }
    });
    return !raised;
  }

private:
  bool wantsStop() {
    // Python handles signals on the main thread alone, so no other need wait for the GIL.
    if (gettid() != getpid())
      return raised || WithoutGil::isProcessExiting();
    return !callBack([] {
      if (PyErr_CheckSignals() != 0)
        throw py::error_already_set();
    });
  }

  std::exception_ptr raised;
};

} // namespace deploy::python
