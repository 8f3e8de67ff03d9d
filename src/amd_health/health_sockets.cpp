#include "amd_health/health_sockets.h"

#include <algorithm>

#include "base/log.h"
#include "base/sockets.h"
#include "metrics_service.grpc.pb.h"
#include "model/amd_numbering.h"
#include "rpc/private_server.h"

namespace gputend::amd_health {
namespace {

constexpr const char* kUsualSocket =
    "/var/lib/amd-metrics-exporter/amdgpu_device_metrics_exporter_grpc.socket";

class Service final : public metricssvc::MetricsService::Service {
 public:
  explicit Service(AgentApi& agent) : agent_(agent) {}

  grpc::Status List(grpc::ServerContext* /*context*/, const metricssvc::Nothing* /*request*/,
                    metricssvc::GpuStateResponse* reply) override {
    describe(*reply, [](const std::string&) { return true; });
    return grpc::Status::OK;
  }

  grpc::Status GetGPUState(grpc::ServerContext* /*context*/, const metricssvc::GpuGetRequest* request,
                           metricssvc::GpuStateResponse* reply) override {
    describe(*reply, [&](const std::string& id) {
      return std::find(request->ids().begin(), request->ids().end(), id) != request->ids().end();
    });
    return grpc::Status::OK;
  }

  grpc::Status SetError(grpc::ServerContext* /*context*/, const metricssvc::GpuErrorRequest* request,
                        metricssvc::GpuErrorResponse* reply) override {
    if (const auto outcome = inject(*request); !outcome)
      return {grpc::StatusCode::INVALID_ARGUMENT, outcome.error().message};
    reply->set_id(request->id());
    *reply->mutable_fields() = request->fields();
    return grpc::Status::OK;
  }

 private:
  void describe(metricssvc::GpuStateResponse& reply,
                const std::function<bool(const std::string&)>& wanted) const {
    const auto snapshot = agent_.snapshot();
    for (const auto& [id, gpu, device] : amd_numbering(*snapshot)) {
      if (!wanted(std::to_string(id))) continue;
      auto& state = *reply.add_states();
      state.set_id(std::to_string(id));
      state.set_uuid(gpu->identity.id());
      state.set_health(gpu->health == Health::kUnhealthy ? "unhealthy" : "healthy");
      state.set_device(device);
      for (const auto& holder : gpu->workloads) {
        state.add_workloads(holder.job_id.empty()
                                ? fmt::format("Pod: {}, Namespace: {}, Container: {}", holder.pod,
                                              holder.pod_namespace, holder.container)
                                : fmt::format("Job: {}, User: {}, Partition: {}, Cluster: ", holder.job_id,
                                              holder.user, holder.queue));
      }
    }
  }

  Result<> inject(const metricssvc::GpuErrorRequest& request) {
    if (request.fields_size() != request.counts_size()) {
      return fail("there are {} and {}", count_of(static_cast<unsigned>(request.fields_size()), "field"),
                  count_of(static_cast<unsigned>(request.counts_size()), "count"));
    }
    const auto snapshot = agent_.snapshot();
    const auto devices = amd_numbering(*snapshot);
    const auto device =
        std::ranges::find(devices, parse_integer<int>(request.id()).value_or(-1), &NumberedDevice::id);
    if (device == devices.end()) return fail("no GPU has the ID \"{}\"", request.id());
    Change change{.verb = Verb::kInject, .gpu = device->gpu->identity.pci.str()};
    for (int i = 0; i < request.fields_size(); ++i) {
      const auto block = block_of_field(request.fields(i));
      GPUTEND_TRY(block);
      change.drill.ecc[*block] = request.counts(i);
    }
    log::info("the health service is asked to inject into GPU {}", device->gpu->index);
    GPUTEND_TRY(agent_.change(change));
    return {};
  }

  AgentApi& agent_;
};

}  // namespace

struct HealthSockets::Endpoint {
  Endpoint(AgentApi& agent, Fd listener, const Path& socket)
      : service(agent), server(std::move(listener), socket, service) {}

  Service service;
  rpc::PrivateServer server;
};

HealthSockets::HealthSockets(AgentApi& agent, const Path& control_socket,
                             std::optional<std::string> amd_socket)
    : agent_(agent), amd_socket_(std::move(amd_socket)) {
  const auto outcome = keep_serving(ours_, socket_beside(control_socket));
  agent_.report_problem("metricsclient", outcome ? "" : outcome.error().message);
  subscription_ = agent_.on_change(worker_);
  worker_.start([this](const std::stop_token&) { return step(); });
}

HealthSockets::~HealthSockets() = default;

Duration HealthSockets::step() {
  const auto snapshot = agent_.snapshot();
  const auto* const driver = snapshot->driver(Vendor::kAmd);
  // AMD's device plugin mounts the directory, and so creates it.
  const bool wanted = amd_socket_ ? !amd_socket_->empty()
                                  : snapshot->origin == Origin::kHardware && driver != nullptr &&
                                        driver->expected && present(Path(kUsualSocket).parent_path());
  const auto outcome =
      wanted && snapshot->settled() ? keep_serving(amds_, amd_socket_.value_or(kUsualSocket)) : Result<>();
  agent_.report_problem("amd_health_socket", outcome ? "" : outcome.error().message);
  return std::chrono::seconds(15);
}

Result<> HealthSockets::keep_serving(std::unique_ptr<Endpoint>& endpoint, const Path& socket) {
  if (endpoint && present(socket)) return {};
  endpoint.reset();
  auto listener = listen_privately(socket);
  GPUTEND_TRY(listener);
  endpoint = std::make_unique<Endpoint>(agent_, std::move(*listener), socket);
  return {};
}

}  // namespace gputend::amd_health
