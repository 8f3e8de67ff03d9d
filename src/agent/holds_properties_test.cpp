#include <gmock/gmock.h>

#include <random>
#include "agent/test_node.h"
#include "health/actionable.h"
#include "store/store.h"

namespace gputend {
namespace {

using namespace std::chrono_literals;

// A random life of a node on which pods, claims and jobs compete, beside a model of who really runs on which
// GPU. The model's kubelet and scheduler know only their own devices, as the real ones do. Every restart goes
// through the database.
class BusyNode {
 public:
  BusyNode(unsigned seed, Path database) : random_(seed), database_(std::move(database)) {
    node.act({.evict = Switch::kOn, .command = Switch::kOn, .hold = 2s, .drain_timeout = 5s});
    list_pods();
  }

  void step() {
    switch (random_() % 16) {
      case 0:
      case 1:
      case 2:
        start_in_kubernetes();
        break;
      case 3:
      case 4:
        start_job();
        break;
      case 5:
      case 6:
      case 7:
        end_one();
        break;
      case 8:
        node.xid(pick(4), 119);
        break;
      case 9:
      case 10:
        node.clear(pick(4));
        break;
      case 11:
        change_pools();
        break;
      case 12:
        restart(/*reboot=*/pick(4) == 0);
        break;
      case 13:
        node.kubelet_is_silent();
        break;
      case 14:
        list_pods();
        break;
      default:
        node.pass(1s);
    }
    execute();
  }

  void allow_maintenance() {
    node.tests = {.after_failed_job = TestLevel::kQuick,
                  .when_idle = TestLevel::kQuick,
                  .idle_after = 2s,
                  .idle_every = 5s};
    node->configure(node.tests);
    node.act({.evict = Switch::kOn, .hold = 2s, .repair = Switch::kOn, .before_reset = {"/before"}});
  }

  void ask_for_maintenance() {
    const auto& operations = node.snapshot.operations;
    if (pick(4) == 0 && !operations.empty()) {
      node->cancel_work(operations.at(random_() % operations.size()).id, {}, node.snapshot, node.clocks());
    } else {
      const WorkRequest request{.plan = pick(2) == 0 ? Plan::kTest : Plan::kRepair,
                                .gpus = {std::to_string(pick(4))}};
      std::ignore = node->request_work(request, node.snapshot, node.clocks());  // A new agent refuses.
    }
    node.judge();
  }

  void end_all_work() {
    while (!owners.empty()) end_one();
    node->configure(TestSettings{});
  }

  // Gives the agent time to learn of every end, and to take every step.
  void settle() {
    for (int second = 0; second < 12; ++second) {
      node.pass(1s);
      list_pods();
      execute();
    }
  }

  struct Owner {
    Holder holder;
    DeviceId device;
    std::string gpu;
    ProcessId process;
  };
  TestNode node{"abcd", {.rules = {{"relapsing", {.severity = Health::kHealthy}}}}, /*follows_kubelet=*/true};
  std::vector<Owner> owners;
  std::map<std::string, int> commands;  // how often each fault's has been begun
  std::map<HolderKind, int> grants;
  std::map<Step, std::set<std::int64_t>> taken;  // by the ids of tests and repairs

  static std::string episode(const ComponentId& gpu, const Fault& fault) { return fault.key(gpu.key); }

 private:
  int pick(std::size_t count) { return static_cast<int>(random_() % count); }
  std::string new_name() { return std::to_string(++names_); }

  void start_in_kubernetes() {
    const auto catalog = node.snapshot.catalog;
    const auto& resource = catalog->resources.front();
    const DeviceId device{resource.name, resource.offers.at(random_() % resource.offers.size()).id};
    const auto name = new_name();
    const auto holder =
        resource.via == Via::kDra ? Holder{HolderKind::kClaim, name, name} : Holder{HolderKind::kPod, name};
    const auto is_booked = [&](const Owner& owner) {
      return owner.holder.kind == HolderKind::kPod && owner.device == device;
    };
    if (holder.kind == HolderKind::kPod && std::ranges::any_of(owners, is_booked)) return;
    if (!node.acquire(holder.kind == HolderKind::kPod ? Holder{HolderKind::kPod} : holder, device)) return;
    owners.push_back({holder, device, device.id});
    ++grants[holder.kind];
  }

  void start_job() {
    const auto name = new_name();
    const JobRequest job{
        .scheduler = Scheduler::kGridEngine, .job_id = name, .count = 1 + pick(2), .owner = {.pid = names_}};
    for (const auto& hold : node.ask(job).value_or(JobStatus{}).holds) {
      owners.push_back({job.holder(), hold.device, hold.target.key, job.owner});
      ++grants[HolderKind::kJob];
    }
  }

  void end_one() {
    if (owners.empty()) return;
    const auto ended = owners.at(random_() % owners.size());
    std::erase_if(owners, [&](const Owner& owner) { return owner.holder == ended.holder; });
    if (ended.holder.kind == HolderKind::kJob)
      node->pass_on_jobs({{ended.process, std::nullopt}}, node.clocks());
    name_claims();
  }

  void name_claims() {
    std::vector<HoldRequest> claims;
    for (const auto& owner : owners) {
      if (owner.holder.kind == HolderKind::kClaim)
        claims.push_back({owner.holder, {{kDraDriver, owner.device.id}}});
    }
    node->set_claims(claims, node.snapshot, node.clocks());
    node.judge();
  }

  void list_pods() {
    std::map<DeviceId, std::string> devices;
    for (const auto& owner : owners) {
      if (owner.holder.kind == HolderKind::kPod) devices[owner.device] = owner.holder.name;
    }
    node.kubelet_lists(devices);
  }

  void change_pools() {
    node.pools = {.pools = {{.resource = pick(2) == 0 ? "a.b/one" : "a.b/two",
                             .via = pick(2) == 0 ? Via::kDra : Via::kDevicePlugin}}};
    node.judge();
  }

  void restart(bool reboot) {
    Store store(database_);
    ASSERT_TRUE(store.save({.node = node.record()}));
    const auto stored = store.load().value().node;
    if (reboot) owners.clear();
    // The daemon names the claims before it allows actions.
    const auto actions = std::exchange(node.actions, std::nullopt);
    node.restart("abcd", stored, reboot);
    name_claims();
    node.act(actions.value());
  }

  void take_maintenance_step(const Operation& operation, Step step) {
    if (operation.running || step == Step::kLease) {
      StepReport report{.operation = operation.id, .result = {step}};
      for (const auto& target : operation.targets)
        report.tests.push_back({.gpu = target.key, .checks = {{"memory", Verdict::kPass}}});
      node->report_step(std::move(report), node.snapshot, node.clocks());
      return;
    }
    if (step == Step::kDrain || step == Step::kAttach || step == Step::kBoot) return;
    ASSERT_TRUE(node->begin_step(operation.id, step, node.snapshot, node.clocks()));
    const bool is_new = taken[step].insert(operation.id).second;
    const bool only_once =
        step == Step::kBeforeHook || (step == Step::kReset && !operation.done.contains(step));
    EXPECT_TRUE(is_new || !only_once) << name_of(step);
    for (const auto& owner : owners) {
      EXPECT_TRUE(!operation.targets.contains({ComponentKind::kGpu, owner.gpu}) ||
                  (operation.gives_way() && operation.work.stopped.contains(owner.gpu)))
          << name_of(step) << " of " << owner.gpu;
    }
  }

  // An executor that now and then has not finished its command by the next step.
  void execute() {
    for (const auto& operation : std::vector(node.snapshot.operations)) {
      if (!operation.is_response() && operation.step != Step::kEvict) {
        if (operation.step) take_maintenance_step(operation, *operation.step);
      } else if (operation.running) {
        node->finish_step(operation.id);
      } else if (operation.step == Step::kEvict) {
        for (const auto& [name, workload] : pods_to_evict(operation, node.snapshot)) node->note_evicted(name);
      } else if (node->begin_step(operation.id, Step::kCommand, node.snapshot, node.clocks())) {
        for (const auto& cause : operation.causes)
          EXPECT_EQ(++commands[episode(cause.component, cause.fault)], 1);
      }
    }
    node.judge();
    // A fault that ends and opens again within a second is a new one under the same key.
    std::erase_if(commands, [&](const auto& entry) {
      return std::ranges::none_of(node.snapshot.gpus, [&](const GpuState& gpu) {
        return !gpu.faults.empty() && episode(gpu.id, gpu.faults.front()) == entry.first;
      });
    });
  }

  std::mt19937 random_;
  Path database_;
  int names_ = 0;
};

void expect_one_owner_of_each_gpu(const BusyNode& life) {
  std::set<std::string> taken;
  for (const auto& owner : life.owners) EXPECT_TRUE(taken.insert(owner.gpu).second) << owner.gpu;
}

void expect_settled(const BusyNode& life, int& commands) {
  const bool has_pods = std::ranges::any_of(
      life.owners, [](const auto& owner) { return owner.holder.kind == HolderKind::kPod; });
  for (const auto& gpu : life.node.snapshot.gpus) {
    const auto owner = std::ranges::find(life.owners, gpu.id.key, &BusyNode::Owner::gpu);
    // A pod that ended before the kubelet listed it looks like an init container of another, until that ends
    // too.
    auto holds = gpu.holds;
    if (has_pods)
      std::erase_if(holds, [](const Hold& hold) { return hold.holder == Holder{HolderKind::kPod}; });
    ASSERT_EQ(holds.size(), owner != life.owners.end() ? 1 : 0) << gpu.name;
    EXPECT_TRUE(holds.empty() || holds.front().holder.kind == owner->holder.kind) << gpu.name;
    for (const auto& fault : gpu.faults) {
      EXPECT_TRUE(life.commands.contains(BusyNode::episode(gpu.id, fault))) << gpu.name;
      ++commands;
    }
  }
}

TEST(Properties, NoGpuHasTwoOwnersNoHoldOutlivesItsOwnerAndEachFaultGetsItsCommandOnce) {
  auto directory = testing::TempDir() + "gputend-XXXXXX";
  ASSERT_NE(::mkdtemp(directory.data()), nullptr);
  std::map<HolderKind, int> grants;
  int commands = 0;
  for (unsigned seed = 0; seed < 25 && !HasFailure(); ++seed) {
    BusyNode life(seed, Path(directory) / "state.db");
    for (int step = 1; step <= 120 && !HasFailure(); ++step) {
      SCOPED_TRACE(fmt::format("seed {}, step {}", seed, step));
      life.step();
      expect_one_owner_of_each_gpu(life);
      if (step % 30 != 0) continue;
      life.settle();
      expect_settled(life, commands);
    }
    for (const auto& [kind, count] : life.grants) grants[kind] += count;
  }
  std::filesystem::remove_all(directory);
  EXPECT_GT(
      std::min({grants[HolderKind::kPod], grants[HolderKind::kClaim], grants[HolderKind::kJob], commands}),
      30);
}

TEST(Properties, NoTestOrRepairTouchesAnOwnedGpuRepeatsAStepOrLeavesAHold) {
  auto directory = testing::TempDir() + "gputend-XXXXXX";
  ASSERT_NE(::mkdtemp(directory.data()), nullptr);
  std::map<Step, std::size_t> taken;
  for (unsigned seed = 0; seed < 25 && !HasFailure(); ++seed) {
    BusyNode life(seed, Path(directory) / "state.db");
    life.allow_maintenance();
    for (int step = 1; step <= 120 && !HasFailure(); ++step) {
      SCOPED_TRACE(fmt::format("seed {}, step {}", seed, step));
      if (step % 10 == 0) life.ask_for_maintenance();
      life.step();
      expect_one_owner_of_each_gpu(life);
    }
    life.end_all_work();
    for (int round = 0; round < 20 && !life.node.record().holds.empty(); ++round) life.settle();
    EXPECT_THAT(life.node.record().holds, testing::IsEmpty()) << "seed " << seed;
    for (const auto& [step, ids] : life.taken) taken[step] += ids.size();
  }
  std::filesystem::remove_all(directory);
  EXPECT_GT(std::min(taken[Step::kReset], taken[Step::kTest]), 30U);
}

}  // namespace
}  // namespace gputend
