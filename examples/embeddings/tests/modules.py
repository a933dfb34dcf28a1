"""Passes the core's types through all seven modules."""

import tempfile

import embeddings

config = embeddings.Config()
config.dimensions = 6
graph = embeddings.load_graph("data/cliques.txt")
model = embeddings.Model(graph, config)
assert embeddings.train(model, graph, config) < 0.2
with tempfile.NamedTemporaryFile() as file:
    embeddings.save(model, file.name)
    restored = embeddings.restore(file.name)
assert restored.weights.shape == (12, 6)
assert restored.weights.equal(model.weights)
assert embeddings.describe(embeddings.evaluate(restored, graph)) == "mean rank 1.000000"
# Two modules logged through the core, and a third sees both: there is one core, and one log.
assert embeddings.messages_logged() == 2
