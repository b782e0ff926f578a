#include "memory/host_limit.hpp"

#include <gtest/gtest.h>

#include "memory/cgroup.hpp"
#include "memory/host_pages.hpp"
#include "support/scratch_folder.hpp"

namespace lockstep {

class HostLimits : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU"})
      unsetenv(name);  // NOLINT(concurrency-mt-unsafe)
    root_.write("proc/meminfo", "MemTotal:  99999999 kB\nMemAvailable:   67108864 kB\n");
  }

  void use_v2(const std::string& group) {
    root_.write("proc/self/mountinfo",
                "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
    root_.write("proc/self/cgroup", "0::" + group + "\n");
  }

  HostLimit limit(Bytes held = 0) const { return tightest(host_limits(held, root_.path())); }

  ScratchFolder root_;
};

TEST_F(HostLimits, WithoutCgroupsItIsAvailableMemoryAndWhatTheJobHolds) { EXPECT_EQ(limit(kGiB).bytes, 65 * kGiB); }

TEST_F(HostLimits, V2TakesTheTightestAncestorLessWhatOthersHold) {
  use_v2("/slurm/job:1/step");
  root_.write("sys/fs/cgroup/slurm/memory.max", "max\n");
  root_.write("sys/fs/cgroup/slurm/job:1/memory.max", fmt::format("{}\n", 4 * kGiB));
  root_.write("sys/fs/cgroup/slurm/job:1/memory.stat",
              fmt::format("anon {}\nfile {}\nshmem {}\n", kGiB, 3 * kGiB, kGiB));
  root_.write("sys/fs/cgroup/slurm/job:1/step/memory.max", fmt::format("{}\n", 3 * kGiB));
  EXPECT_EQ(limit().bytes, 2 * kGiB);
  EXPECT_EQ(limit(512 * kMiB).bytes, 2 * kGiB + 512 * kMiB);
}

TEST_F(HostLimits, V2InAContainerAndWithAThrottle) {
  use_v2("/");
  root_.write("sys/fs/cgroup/memory.max", fmt::format("{}\n", 2 * kGiB));
  EXPECT_EQ(limit().bytes, 2 * kGiB);
  root_.write("sys/fs/cgroup/memory.high", fmt::format("{}\n", kGiB));
  EXPECT_EQ(limit().bytes, kGiB);
}

TEST_F(HostLimits, V1InAContainerSeesAnAncestorsLimit) {
  root_.write("proc/self/mountinfo", "40 30 0:35 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  root_.write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc/inner\n0::/\n");
  root_.write("sys/fs/cgroup/memory/inner/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(limit().source, "available memory");
  root_.write("sys/fs/cgroup/memory/inner/memory.stat",
              fmt::format("hierarchical_memory_limit {}\ntotal_rss {}\n", kGiB, kMiB));
  EXPECT_EQ(limit().bytes, kGiB - kMiB);
}

TEST_F(HostLimits, CpuQuota) {
  use_v2("/a/b");
  root_.write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_FALSE(cgroup_cpu_quota(root_.path()));
  root_.write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root_.path()), 2.5);
}

TEST(HostPages, AreResidentBeforeTheyAreUsed) {
  const ResidentMeter meter;
  const Bytes before = meter.read().anonymous;
  const HostPages pages(64 * kMiB);
  EXPECT_GE(meter.read().anonymous - before, 63 * kMiB);
}

}  // namespace lockstep
