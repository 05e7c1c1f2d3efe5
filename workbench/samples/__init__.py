"""Every form of users' data, turned into feeds that are checked against a model's inputs."""

from workbench.samples.collection import Samples
from workbench.samples.comparing import mismatches
from workbench.samples.inputs import Feed, Input
from workbench.samples.loading import load_samples
from workbench.samples.pictures import images
from workbench.samples.texts import texts

__all__ = ["Feed", "Input", "Samples", "images", "load_samples", "mismatches", "texts"]
