#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace at {
class Tensor;
}

namespace embeddings {

/// How to train.
struct Config {
  int dimensions = 8;
  int epochs = 200;
  double rate = 0.5;
};

/// Undirected edges between nodes that are numbered from 0.
struct Graph {
  int64_t nodes = 0;
  std::vector<std::pair<int64_t, int64_t>> edges;
};

/// A vector for each node.
class Model {
 public:
  Model(const Graph& graph, const Config& config);
  explicit Model(at::Tensor weights);
  at::Tensor& weights() const { return *weights_; }

 private:
  std::shared_ptr<at::Tensor> weights_;
};

/// How well a model tells a node's neighbours from other nodes.
struct Metrics {
  double mean_rank = 0;
};

/// Reads a file with two node numbers on each line.
Graph load_graph(const std::string& path);
/// Moves neighbours together and the rest apart, and returns the last loss.
double train(Model& model, const Graph& graph, const Config& config);
/// Ranks each edge among the pairs that its first node is not in.
Metrics evaluate(const Model& model, const Graph& graph);
/// Writes a model to a file.
void save(const Model& model, const std::string& path);
/// Reads what `save` wrote.
Model restore(const std::string& path);
/// The number of messages that the library has logged in this process.
int messages_logged();

}  // namespace embeddings
