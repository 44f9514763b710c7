import pytest


def expect_failure(*failing_models):
    """Mark a test of the `enhancer` fixture that the bundled weights of some models do not pass.

    The model card lists each under "Where it fails". Remove the mark when new weights pass.
    """
    mark = pytest.mark.xfail(reason="the bundled weights fall short", raises=AssertionError)
    models = [
        pytest.param(model, marks=mark if model in failing_models else ())
        for model in ("wenet", "lfnet")
    ]
    return pytest.mark.parametrize("enhancer", models, indirect=True, scope="session")
