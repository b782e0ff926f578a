#pragma once

#include "kernels/actions.hpp"
#include "kernels/dqn_loss.hpp"
#include "kernels/fill_normal.hpp"
#include "kernels/fused_mlp.hpp"
#include "kernels/kernel_list.hpp"
#include "kernels/lstm.hpp"
#include "kernels/moments.hpp"
#include "kernels/observations.hpp"
#include "kernels/ppo_loss.hpp"
#include "kernels/record_step.hpp"
#include "kernels/rollout.hpp"
#include "kernels/shared_steps.hpp"
#include "kernels/tasks/acrobot.hpp"
#include "kernels/tasks/beacon.hpp"
#include "kernels/tasks/bit_flip.hpp"
#include "kernels/tasks/cartpole.hpp"
#include "kernels/tasks/mountain_car.hpp"
#include "kernels/tasks/pendulum.hpp"

namespace lockstep {

// Of acting, and of learning from a rollout.
using PolicyKernels =
    KernelList<FillNormal, LstmStep, LstmStepBackward, ResettingLstmStep, ResettingLstmStepBackward,      //
               LoadObservations, LoadImages, LoadPlanes, InBlocks<MlpForward>, InBlocks<MlpPpoGradient>,  //
               ChooseActions, AddActionNoise, ChooseSquashedActions, ChooseEpsilonGreedy, BestQValues,    //
               StoreStep<std::byte>, StoreStep<float>, Scatter, MoveRows,                                 //
               SumRowChunks, SumObservations, SumDiscountedReturns,                                       //
               EstimateAdvantages, SumAdvantages, TotalAdvantages, StandardizeAdvantages,                 //
               ShuffleSteps, ChooseSamples, ChooseSlices, PpoLoss, PqnLoss>;

// Of environments on the device.
using EnvironmentKernels = KernelList<ScaleActions, ForgetEpisodes, RecordStep, ConvertColumns, ReadOutcomes,
                                      StepTask<AcrobotRules>, StepTask<BeaconRules>, StepTask<BitFlipRules>,
                                      StepTask<CartPoleRules>, StepTask<MountainCarRules>, StepTask<PendulumRules>>;

}  // namespace lockstep
