#include "device/cpu/functor_loop.hpp"
#include "device/cpu/layer_tanh.hpp"

namespace lockstep {

void loop_over(const BiasActivate<Tanh>& functor, VectorSet set, Range rows, Range columns) {
  loop_over<BiasActivate<LayerTanh>>({functor.values, functor.bias}, set, rows, columns);
}

void loop_over(const BiasActivate<Elu>& functor, VectorSet set, Range rows, Range columns) {
  loop_over<BiasActivate<Elu>>(functor, set, rows, columns);
}

void loop_over(const LstmStep& functor, VectorSet set, Range rows, Range columns) {
  loop_over<LstmStep>(functor, set, rows, columns);
}

}  // namespace lockstep
