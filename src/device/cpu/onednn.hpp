#pragma once

#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <tuple>

#include "core/error.hpp"

namespace lockstep {

// oneDNN 3 dropped the operation descriptor that 2 has between the arguments and the primitive descriptor.
template <class Primitive, class... Hint, class... Args>
typename Primitive::primitive_desc describe_primitive(const dnnl::engine& engine, dnnl::primitive_attr attributes,
                                                      std::string_view unwanted_kernel, std::tuple<Hint...> hint,
                                                      const Args&... args) {
  // With scratch memory of the caller's, threads may run one primitive at once.
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  const auto choose = [&](const auto&... operation) {
    typename Primitive::primitive_desc chosen(operation...);
    // This reads the operation again, so it cannot be left to the caller.
    if (chosen.impl_info_str() == unwanted_kernel && !chosen.next_impl())
      fail("oneDNN has no kernel but {}", unwanted_kernel);
    return chosen;
  };
  return std::apply(
      [&](const auto&... forward) {
#if DNNL_VERSION_MAJOR >= 3
        return choose(engine, args..., forward..., attributes);
#else
        return choose(typename Primitive::desc(args...), attributes, engine, forward...);
#endif
      },
      hint);
}

}  // namespace lockstep
