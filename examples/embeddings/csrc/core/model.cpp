#include <ATen/ATen.h>
#include <embeddings/core.h>
#include <minilog.h>

#include <fstream>

namespace embeddings {

// Returns false, and changes nothing, if no GPU can run it.
bool descend_on_gpu(float* weights, const float* gradient, int64_t count, float rate);

static void descend(at::Tensor& weights, const at::Tensor& gradient, float rate) {
#ifdef WITH_CUDA
  if (descend_on_gpu(weights.data_ptr<float>(), gradient.data_ptr<float>(), weights.numel(), rate)) {
    return;
  }
#endif
  weights.sub_(gradient, rate);
}

static at::Tensor adjacency(const Model& model, const Graph& graph) {
  TORCH_CHECK(model.weights().size(0) == graph.nodes, "the model is of another graph");
  at::Tensor linked = at::eye(graph.nodes);
  auto cells = linked.accessor<float, 2>();
  for (auto [from, to] : graph.edges) cells[from][to] = cells[to][from] = 1;
  return linked;
}

Model::Model(at::Tensor weights) : weights_(std::make_shared<at::Tensor>(std::move(weights))) {}

Model::Model(const Graph& graph, const Config& config)
    : Model(at::randn({graph.nodes, config.dimensions}) * 0.1) {}

double train(Model& model, const Graph& graph, const Config& config) {
  const at::Tensor linked = adjacency(model, graph);
  at::Tensor& weights = model.weights();
  for (int epoch = 0; epoch < config.epochs; ++epoch) {
    const at::Tensor error = weights.mm(weights.t()).sigmoid() - linked;
    descend(weights, error.mm(weights), config.rate * 2 / graph.nodes);
  }
  minilog("trained for %d epochs", config.epochs);
  return at::binary_cross_entropy_with_logits(weights.mm(weights.t()), linked).item<double>();
}

Metrics evaluate(const Model& model, const Graph& graph) {
  const at::Tensor linked = adjacency(model, graph), all = model.weights().mm(model.weights().t());
  const auto is_linked = linked.accessor<float, 2>(), scores = all.accessor<float, 2>();
  const int64_t edges = graph.edges.size();
  int64_t beaten = 0;
#ifdef _OPENMP
#pragma omp parallel for reduction(+ : beaten)
#endif
  for (int64_t edge = 0; edge < edges; ++edge) {
    const auto [from, to] = graph.edges[edge];
    for (int64_t other = 0; other < graph.nodes; ++other) {
      beaten += !is_linked[from][other] && scores[from][other] > scores[from][to];
    }
  }
  return {1 + double(beaten) / edges};
}

void save(const Model& model, const std::string& path) {
  const at::Tensor weights = model.weights().contiguous();
  std::ofstream file(path, std::ios::binary);
  file << weights.size(0) << ' ' << weights.size(1) << '\n';
  file.write(static_cast<const char*>(weights.data_ptr()), weights.nbytes());
  TORCH_CHECK(file.flush(), "can't write ", path);
}

Model restore(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  int64_t nodes = 0, dimensions = 0;
  (file >> nodes >> dimensions).ignore();
  at::Tensor weights = at::empty({nodes, dimensions});
  TORCH_CHECK(file.read(static_cast<char*>(weights.data_ptr()), weights.nbytes()), "can't read ", path);
  return Model(weights);
}

}  // namespace embeddings
