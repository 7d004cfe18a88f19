import numpy as np
import pytest

from lookonce import YOLO
from lookonce.network.passes.pruning import trace_channels, with_channels
from lookonce.optimize.costs import Ranking, Work, fit_value_cost


def pruned(weights, share, importance_of=lambda channels: np.ones(channels.count)):
    channels = trace_channels(weights.graph)
    ranking = Ranking(channels, Work(weights.for_inference().graph), 50)
    ranking.prune_to(share, importance_of(channels))
    return with_channels(weights.graph, weights.tensors, channels, ranking.kept)[0], ranking


def cost(graph):
    work = Work(graph)
    return work.count(work.widths) @ [1, 50]


@pytest.mark.parametrize("name", ["yolov8n-seg.yaml", "yolo11n.yaml"])
def test_the_expected_share_is_that_of_the_pruned_graph(name):
    weights = YOLO(name).weights
    graph, ranking = pruned(weights, 0.6)
    assert cost(graph) / cost(weights.graph) == pytest.approx(ranking.share)
    assert 0.55 < ranking.share <= 0.6
    assert all(ranking.kept[group.ids].sum() % 8 == 0 for group in ranking.channels.groups)


def test_important_channels_stay():
    def importance_of(channels):
        importance = np.ones(channels.count)
        importance[channels.of_node["model.1"][::2]] = 1e6
        importance[channels.of_node["model.1"][1::2]] = 0
        return importance

    _, ranking = pruned(YOLO("yolov8n.yaml").weights, 0.8, importance_of)
    assert ranking.kept[ranking.channels.of_node["model.1"]].tolist() == [True, False] * 16


def test_the_cost_of_a_value_is_found_from_times():
    weights = YOLO("yolov8n.yaml").weights
    graphs = [weights.graph, *(pruned(weights, share)[0] for share in (0.8, 0.6, 0.5))]
    assert fit_value_cost(graphs, [2 + cost(graph) / 1000 for graph in graphs]) == pytest.approx(50)
