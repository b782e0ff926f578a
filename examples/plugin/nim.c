/* An example plugin with two agents who take turns. Each takes 1 to 3 stones from a heap, and who takes the last wins.
 *
 *   cc -O2 -shared -fPIC -I <Lockstep>/include nim.c -o libnim.so
 *   lockstep check plugin:./libnim.so
 *   lockstep train nim.yaml */
#include <lockstep/environment.h>
#include <stdlib.h>
#include <string.h>

enum { AGENTS = 2, MOST_STONES = 16, MOST_TAKEN = 3 };

typedef struct {
  uint64_t random;
  int32_t stones, mover;
} Game;

typedef struct {
  const lockstep_buffers* buffers;
  Game games[];
} Batch;

static const char* describe(const lockstep_option* options, int32_t count, lockstep_description* description) {
  /* Each agent has one entry and one head of its own. */
  static const lockstep_agent agents[AGENTS] = {{"first", 1, 1}, {"second", 1, 1}};
  static const lockstep_entry entries[AGENTS] = {{"heap", LOCKSTEP_UINT8, 1, {MOST_STONES + 1}, LOCKSTEP_BINARY},
                                                 {"heap", LOCKSTEP_UINT8, 1, {MOST_STONES + 1}, LOCKSTEP_BINARY}};
  static const lockstep_head heads[AGENTS] = {{"take", LOCKSTEP_MASKED, MOST_TAKEN, NULL, NULL},
                                              {"take", LOCKSTEP_MASKED, MOST_TAKEN, NULL, NULL}};
  (void)options;
  description->agents = agents;
  description->entries = entries;
  description->heads = heads;
  description->agent_count = description->entry_count = description->head_count = AGENTS;
  description->slot_bytes = description->state_bytes = sizeof(Game);
  description->writes_final_masks = 1; /* no game is truncated, so there are none to write */
  return count > 0 ? "there are no options" : NULL;
}

static const char* create(const lockstep_option* options, int32_t count, const lockstep_buffers* buffers, void** made) {
  (void)options;
  (void)count;
  Batch* batch = calloc(1, sizeof(Batch) + buffers->slots * sizeof(Game));
  if (!batch) return "out of memory";
  batch->buffers = buffers;
  *made = batch;
  return NULL;
}

static void deal(Game* game) {
  game->random = game->random * 6364136223846793005U + 1442695040888963407U; /* Knuth's generator */
  game->stones = MOST_STONES - (int32_t)(game->random >> 62);
  game->mover = 0;
}

static void observe(const Batch* batch, int64_t slot, void* const* observations) {
  const lockstep_buffers* buffers = batch->buffers;
  const Game* game = &batch->games[slot];
  for (int agent = 0; agent < AGENTS; ++agent) {
    uint8_t* heap = (uint8_t*)observations[agent] + slot * buffers->stride;
    uint8_t* legal = buffers->masks[agent] + slot * buffers->stride;
    for (int stones = 0; stones <= MOST_STONES; ++stones) heap[stones] = stones == game->stones;
    for (int option = 0; option < MOST_TAKEN; ++option) legal[option] = option < game->stones;
    buffers->agent_statuses[slot * AGENTS + agent] = agent == game->mover ? LOCKSTEP_ACTING : LOCKSTEP_WAITING;
  }
}

static const char* reset(void* opaque, const uint64_t* seeds) {
  Batch* batch = opaque;
  for (int64_t slot = 0; slot < batch->buffers->slots; ++slot) {
    batch->games[slot].random = seeds[slot];
    deal(&batch->games[slot]);
    observe(batch, slot, batch->buffers->observations);
  }
  return NULL;
}

static const char* step(void* opaque, int64_t first_slot, int64_t slot_count) {
  Batch* batch = opaque;
  const lockstep_buffers* buffers = batch->buffers;
  for (int64_t slot = first_slot; slot < first_slot + slot_count; ++slot) {
    Game* game = &batch->games[slot];
    game->stones -= 1 + (int32_t)buffers->actions[slot * AGENTS + game->mover];
    const int is_over = game->stones <= 0;
    buffers->rewards[slot * AGENTS + game->mover] = is_over ? 1.0F : 0.0F;
    game->mover = 1 - game->mover;
    buffers->rewards[slot * AGENTS + game->mover] = is_over ? -1.0F : 0.0F;
    buffers->terminated[slot] = is_over;
    buffers->truncated[slot] = 0;
    if (is_over) {
      observe(batch, slot, buffers->final_observations);
      deal(game);
    }
    observe(batch, slot, buffers->observations);
  }
  return NULL;
}

static const char* save(void* opaque, int64_t slot, void* state) {
  memcpy(state, &((Batch*)opaque)->games[slot], sizeof(Game));
  return NULL;
}

static const char* load(void* opaque, int64_t slot, const void* state) {
  Batch* batch = opaque;
  memcpy(&batch->games[slot], state, sizeof(Game));
  observe(batch, slot, batch->buffers->observations);
  return NULL;
}

const lockstep_plugin* lockstep_plugin_entry(void) {
  static const lockstep_plugin plugin = {.version = LOCKSTEP_PLUGIN_VERSION,
                                         .describe = describe,
                                         .create = create,
                                         .destroy = free,
                                         .reset = reset,
                                         .step = step,
                                         .save = save,
                                         .load = load};
  return &plugin;
}
