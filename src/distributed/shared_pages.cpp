#include "distributed/shared_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "core/files.hpp"
#include "core/units.hpp"

namespace lockstep {

SharedPages::SharedPages(const Group& world, const Group& members, Bytes bytes) : size_(bytes) {
  const Path path = members.broadcast(fmt::format("/dev/shm/lockstep-{}-{:x}", getpid(), std::random_device()()));
  std::shared_ptr<const Path> name;
  world.run_or_fail_all([&] {
    if (bytes == 0 || !members.is_first()) return;
    const File file(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    name = {&path, [](const Path* created) { unlink(created->c_str()); }};
    if (const int failure = posix_fallocate(file.descriptor(), 0, bytes); failure != 0) {
      does_not_fit(
          "the ranks of a node need {} in /dev/shm ({}); enlarge it (docker run --shm-size) or run one rank per GPU",
          format_bytes(bytes), errno_text(failure));
    }
  });
  world.run_or_fail_all([&] {
    if (bytes == 0) return;
    const File file(path, O_RDWR);
    void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file.descriptor(), 0);
    if (address == MAP_FAILED)
      fail("cannot map {}: {}", path.string(), errno_text());  // NOLINT(performance-no-int-to-ptr)
    mapping_ = {address, [bytes](void* mapped) { munmap(mapped, bytes); }};
  });
}

}  // namespace lockstep
