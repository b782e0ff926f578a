#include <gtest/gtest.h>

#include "support/block_kernels.hpp"
#include "unit/device/backends.hpp"

namespace lockstep {

// On a GPU the device runs the form for blocks, and on a CPU the functor. The host runs that form on every machine.
TEST_P(Backend, TiledTransposesEqualTheFunctor) {
  struct Case {
    Index rows, outer, inner;
    bool accumulate;
  };
  for (const auto [rows, outer, inner, accumulate] :
       {Case{1, 32, 32, false}, Case{1, 16, 97, false}, Case{3, 33, 65, true}, Case{2, 70, 31, false}}) {
    const Index stride = outer * inner + 5;
    const std::vector<float> source = bench().noise(rows * stride);
    const std::vector<float> before = bench().noise(rows * stride);
    std::vector<float> wanted = before;
    for (Index at = 0; at < rows * outer * inner; ++at) {
      const Index row = at / (outer * inner);
      const Index i = at / inner % outer;
      const Index j = at % inner;
      float& target = wanted[row * stride + j * outer + i];
      target = (accumulate ? target : 0) + source[row * stride + i * inner + j];
    }
    const TransposeRows on_device{bench().put(before), stride, bench().put(source), stride, rows, outer, inner,
                                  accumulate};
    device().launch(on_device);
    EXPECT_EQ(bench().get(on_device.target), wanted) << outer << " x " << inner;

    Workbench host(make_cpu_device());
    TransposeRows on_host = on_device;
    on_host.target = host.put(before);
    on_host.source = host.put(source);
    ASSERT_TRUE(run_blocks_on_host(on_host));
    EXPECT_EQ(host.get(on_host.target), wanted) << outer << " x " << inner;
  }
}

}  // namespace lockstep
