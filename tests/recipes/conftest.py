import random

import pytest

from qanet_plugin.data.formats.squad import read_examples
from recipes.gpu import passages
from tests.support import TRAIN


@pytest.fixture(scope="module")
def texts():
    return list(passages.labelled("squad", read_examples(TRAIN), random.Random(0)))
