#include "backends.hpp"

namespace lockstep {
namespace {

std::vector<std::string> backend_names() {
  std::vector<std::string> names = {"gpu", "baseline", "avx2", "avx512"};
  names.resize(2 + static_cast<std::size_t>(widest_vector_set()));
  return names;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Every, Backend, testing::ValuesIn(backend_names()),
                         [](const auto& backend) { return backend.param; });

}  // namespace lockstep
