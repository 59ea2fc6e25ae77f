import pytest


@pytest.fixture
def imbalanced_learn():
    """It uses private parts of scikit-learn, so for a while after each release of that it cannot be imported."""
    pytest.importorskip("imblearn", exc_type=ImportError)
