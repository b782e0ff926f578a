#pragma once

#include <lockstep/failure.hpp>

#include "distributed/group.hpp"

namespace lockstep {

// Runs `work`, and turns what it throws into the API's one exception.
template <class Work>
auto throwing_failures(Work work) {
  try {
    return work();
  } catch (const std::exception& exception) {
    const Error error = as_error(exception);
    throw Failure(static_cast<int>(error.code()), error.what());
  }
}

}  // namespace lockstep
