import pytest

from lookonce.options.train import TrainOptions
from lookonce.training.recipe import Situation, choose_recipe
from lookonce.training.schedule import Schedule


def test_classic_is_the_published_recipe():
    def classic(steps, **given):
        return choose_recipe(Situation(16 * steps, 100, 16, 3, True), TrainOptions(recipe="classic", **given))

    small, large = classic(13), classic(7000)
    assert (small.optimizer, small.lr0, small.momentum) == ("AdamW", 0.01 / 7, 0.9)
    assert (large.optimizer, large.lr0, large.momentum) == ("SGD", 0.01, 0.937)
    schedule = Schedule(large, 16, 7000, 100, 100, None)
    assert [schedule.steps_per_update(position) for position in (0, 1, 3)] == [1, 2, 4]
    assert [schedule.learning_rate(position) for position in (0.9, 50, 100)] == pytest.approx([0.01, 0.00505, 0.0001])
    assert [schedule.mixes_images(position) for position in (89, 90)] == [True, False]
    assert classic(13, close_mosaic=0, weight_decay=0).close_mosaic == 0


def test_fitted_recipe_follows_the_situation_and_gives_way():
    def fitted(epochs=10, pretrained=True, refining=False, **given):
        return choose_recipe(Situation(200, epochs, 16, 2, pretrained, refining=refining), TrainOptions(**given))

    assert (fitted().close_mosaic, fitted(100).close_mosaic, fitted(mosaic=1).close_mosaic) == (10, 30, 3)
    assert fitted(refining=True).lr0 < fitted().lr0 < fitted(100).lr0 < fitted(pretrained=False).lr0
    assert fitted(refining=True).norm_momentum == 0
    assert [fitted(lr0=rate).optimizer for rate in (0.001, 0.01)] == ["AdamW", "SGD"]
    given = {"optimizer": "Adam", "lr0": 0.01, "scale": 0.0, "close_mosaic": 0, "nbs": 64, "warmup_epochs": 5.0}
    assert vars(fitted(**given)).items() >= given.items()
