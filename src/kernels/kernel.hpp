#pragma once

#include <variant>

#include "kernels/actions.hpp"
#include "kernels/activation.hpp"
#include "kernels/basic.hpp"
#include "kernels/block.hpp"
#include "kernels/critic_loss.hpp"
#include "kernels/distribution.hpp"
#include "kernels/im2col.hpp"
#include "kernels/layer_norm.hpp"
#include "kernels/lstm.hpp"
#include "kernels/observations.hpp"
#include "kernels/optimizer.hpp"
#include "kernels/ppo_loss.hpp"
#include "kernels/q_loss.hpp"
#include "kernels/rollout.hpp"

namespace lockstep {

// Every kernel there is. Each back end instantiates its launcher over this list.
using Kernel =
    std::variant<Fill, Copy, PolyakUpdate, CopyRows, ClearRows, TransposeRows, SumChunks<false>, SumChunks<true>,  //
                 BiasActivate<Identity>, BiasActivate<Tanh>, BiasActivate<Relu>, BiasActivate<Elu>,                //
                 ActivateBackward<Tanh>, ActivateBackward<Relu>, ActivateBackward<Elu>,                            //
                 MeasureRows, ScaleRows, MeasureRowGradients, NormBackward, LstmStep, LstmStepBackward,            //
                 LoadObservations, LoadImages, LoadPlanes, ChooseActions, AddActionNoise, ChooseEpsilonGreedy,     //
                 StoreStep<std::byte>, StoreStep<float>, Im2Col, Col2Im,                                           //
                 EstimateAdvantages, ShuffleSteps, SumAdvantages, ChooseSamples, PpoLoss,                          //
                 CriticLoss, CriticValue, ActorLoss, DuelingValues, TdErrors, QLoss, LabelLoss,                    //
                 DecideUpdate, PropagateHalt, AdamStep, RmsPropStep>;

// A kernel may skip its whole launch from what it reads in device memory.
template <class Functor>
LOCKSTEP_HOST_DEVICE bool is_skipped(const Functor& functor) {
  if constexpr (requires { functor.skipped(); }) {
    return functor.skipped();
  } else {
    return false;
  }
}

}  // namespace lockstep
