/* The C interface through which a simulator becomes `env.id: plugin:./libmine.so`.
 *
 * A plugin is a shared library that defines lockstep_plugin_entry. It needs this header and nothing else of Lockstep.
 * Functions that return `const char*` return NULL on success, and otherwise a message that stays valid until the
 * plugin's next call. They must not throw. `lockstep check` tests a plugin against the rules given here. */
#ifndef LOCKSTEP_ENVIRONMENT_H
#define LOCKSTEP_ENVIRONMENT_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases of Lockstep keep loading plugins of every earlier version, whose source needs no change either.
 * Version 2 added writes_final_masks, final_masks and terminate_goals, version 3 the device_ entries
 * and min_truncated_length, and version 4 agents. */
#define LOCKSTEP_PLUGIN_VERSION 4

enum lockstep_type {
  LOCKSTEP_UINT8,
  LOCKSTEP_INT8,
  LOCKSTEP_UINT16,
  LOCKSTEP_INT16,
  LOCKSTEP_UINT32,
  LOCKSTEP_INT32,
  LOCKSTEP_UINT64,
  LOCKSTEP_INT64,
  LOCKSTEP_FLOAT32,
  LOCKSTEP_FLOAT64
};

/* A promise about an entry that lets a replay keep it in less room. */
enum lockstep_packing {
  LOCKSTEP_PLAIN,
  LOCKSTEP_BINARY,     /* every element is 0 or 1 */
  LOCKSTEP_FRAME_STACK /* the first dimension holds the last few frames, oldest first, and each step adds one */
};

enum lockstep_action_kind { LOCKSTEP_DISCRETE, LOCKSTEP_MASKED, LOCKSTEP_CONTINUOUS };

/* One key of env.options. A scalar comes as its text, and a list or mapping as one line of YAML. */
typedef struct {
  const char* name;
  const char* value;
} lockstep_option;

/* One named array of an observation, in row-major order. Bytes in three dimensions are taken for an image. */
typedef struct {
  const char* name;
  int32_t type; /* a lockstep_type */
  int32_t dimensions;
  int64_t shape[4];
  int32_t packing; /* a lockstep_packing */
} lockstep_entry;

/* A choice among `size` options, with or without a mask of the legal ones; or `size` numbers within bounds.
 * A mask that allows no option allows them all. */
typedef struct {
  const char* name;
  int32_t kind; /* a lockstep_action_kind */
  int32_t size;
  const float* low; /* continuous only: `size` of each; INFINITY and FLT_MAX both stand for no bound */
  const float* high;
} lockstep_head;

/* One of several agents. Each takes the next `entry_count` entries and `head_count` heads, whose names need only differ
 * within the agent. Entries that are left over are the global state, which a central critic reads. */
typedef struct {
  const char* name;
  int32_t entry_count;
  int32_t head_count;
} lockstep_agent;

/* What an agent is to do at the next step. The actions of one that does not act are to be ignored. */
enum lockstep_agent_status { LOCKSTEP_ACTING, LOCKSTEP_WAITING, LOCKSTEP_ABSENT };

enum lockstep_agent_ending { LOCKSTEP_GOES_ON, LOCKSTEP_TERMINATED, LOCKSTEP_TRUNCATED };

/* It arrives zeroed. What it points to is copied before the plugin's next call. */
typedef struct {
  const lockstep_entry* entries;
  int32_t entry_count;
  const lockstep_head* heads;
  int32_t head_count;
  int64_t slot_bytes;       /* the memory that one slot takes, for the plan */
  int64_t state_bytes;      /* what save writes for one slot; 0 without save and load */
  int64_t slots_per_thread; /* if not 0, threads may step separate runs of at least this many slots at once */
  int32_t frame_height;     /* of what render draws; 0 without it */
  int32_t frame_width;
  int32_t reports_success; /* not 0 if step writes `succeeded` */
  int32_t has_goals;       /* not 0 with reward_goals, and entries of one size named achieved_goal and desired_goal */
  int32_t writes_final_masks; /* not 0 if step writes final_masks; if 0, the masks before that step stand in */
  /* These are for device_step. */
  int64_t min_truncated_length; /* no episode is truncated in fewer steps; 0 if unknown, which takes more memory */
  int64_t device_common_bytes;  /* of the workspace, for a batch of any size */
  int64_t device_slot_bytes;    /* and for each slot */
  /* NULL for a single agent. Several step on the host only, and have no goals. */
  const lockstep_agent* agents;
  int32_t agent_count;
} lockstep_description;

/* Lockstep's arrays for a batch. They and the tables stay where they are for as long as the batch lives.
 * Entry e of slot s is at (char*)observations[e] + s * stride, and likewise for final_observations and both masks. */
typedef struct {
  int64_t slots;
  int64_t stride;
  void* const* observations;
  void* const* final_observations; /* the last of an episode; needed only where one ended */
  uint8_t* const* masks;           /* by head, NULL unless masked: a byte an option, not 0 where legal */
  const float* actions;            /* a row a slot, head after head: an option's index, or numbers within bounds */
  float* rewards;                  /* one for each slot or, with agents, [slots, agents] */
  uint8_t* terminated;             /* the task itself ended the episode */
  uint8_t* truncated;              /* a time limit did */
  /* These two are read only where an episode ended, and stay 0 until they are written. Write 0 or 1. */
  uint8_t* succeeded;
  uint8_t* game_goes_on;       /* only a life was lost: learning sees an ending, and the reported score runs on */
  uint8_t* const* final_masks; /* as masks, for the final observation; needed only where an episode was truncated */
  /* These two are [slots, agents], and NULL without agents. If all act at every step and end together, leave them
   * alone. A reward belongs to the agent's last action. */
  uint8_t* agent_statuses; /* a lockstep_agent_status; write it with the observations, in reset and load too */
  /* A lockstep_agent_ending, which is LOCKSTEP_GOES_ON before each step. Those who are there when the episode ends
   * share its ending. One who is truncated before that has its last observation in `observations`. One who has ended is
   * absent for a step at least, or until the next episode. */
  uint8_t* agent_endings;
} lockstep_buffers;

/* A batch on the rank's GPU. The structs and tables are in host memory, and all arrays are in device memory. */
typedef struct {
  const lockstep_option* options;
  int32_t option_count;
  const lockstep_buffers* buffers;
  void* states; /* slot s has state_bytes at (char*)states + s * state_stride, just as save writes them */
  int64_t state_stride;
  void* workspace; /* not saved, so device_reset and device_load must both set it up */
  void* stream;    /* a cudaStream_t, whose device is current */
} lockstep_device_batch;

typedef struct {
  uint32_t version; /* LOCKSTEP_PLUGIN_VERSION */

  /* Refuses options that it does not know. It is called often, also by `lockstep plan`, so keep it light. */
  const char* (*describe)(const lockstep_option* options, int32_t option_count, lockstep_description* description);
  /* A process has several batches at once, such as training's and evaluation's. Options last only for the call. */
  const char* (*create)(const lockstep_option* options, int32_t option_count, const lockstep_buffers* buffers,
                        void** batch);
  void (*destroy)(void* batch);

  /* Starts an episode in every slot and writes its observation and masks. From here on, all that is random in slot s
   * must follow from seeds[s], and nothing from before may show. */
  const char* (*reset)(void* batch, const uint64_t* seeds);
  /* Steps these slots, writing their rewards, both flags, observations and masks. Where an episode ends it writes the
   * final observation and its masks, starts the next episode at once, and gives that one's first observation. */
  const char* (*step)(void* batch, int64_t first_slot, int64_t slot_count);

  /* Optional, and needed for exact resumes. The bytes may be loaded into any slot of a batch that has not been reset,
   * in another process; load also writes the slot's observation and masks. */
  const char* (*save)(void* batch, int64_t slot, void* state);
  const char* (*load)(void* batch, int64_t slot, const void* state);

  /* Optional: RGB bytes, [frame_height, frame_width, 3]. */
  const char* (*render)(void* batch, int64_t slot, uint8_t* frame);

  /* Optional, for hindsight relabelling: the reward of a step that ended at each row of `achieved`, had the goal been
   * that row of `desired`. Goals come as floats whatever their entries' type. It must leave the slots as they are.
   * A goal may have several parts, named like achieved_goal.place and desired_goal.place; a row then has them in the
   * order of the achieved goal's entries. */
  const char* (*reward_goals)(void* batch, int64_t rows, const float* achieved, const float* desired, float* rewards);
  /* Optional, where a goal can end an episode: 1 if that step would have terminated it, and otherwise 0. Without it a
   * relabelled step keeps its ending. */
  const char* (*terminate_goals)(void* batch, int64_t rows, const float* achieved, const float* desired,
                                 uint8_t* terminated);

  /* Optional, and all three or none: the same simulation on a GPU, for training. They need state_bytes, and
   * writes_final_masks if there are masks. The calls above are still used for evaluation and on CPUs.
   *
   * Each does for every slot what its namesake above does, by queueing work on the stream. None may wait, allocate or
   * keep anything on the host: device_step is captured in a CUDA graph, and is then not called again. `seeds` is in
   * device memory, and device_load finds the states in place. */
  const char* (*device_reset)(const lockstep_device_batch* batch, const uint64_t* seeds);
  const char* (*device_load)(const lockstep_device_batch* batch);
  const char* (*device_step)(const lockstep_device_batch* batch);
} lockstep_plugin;

__attribute__((visibility("default"))) const lockstep_plugin* lockstep_plugin_entry(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#endif
