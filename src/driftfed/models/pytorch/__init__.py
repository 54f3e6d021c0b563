"""The trainer for any PyTorch module, and the networks that are built in. Only this package imports PyTorch."""

from driftfed.errors import InputError

try:
    import torch  # noqa: F401
except ImportError:
    raise InputError(
        "This needs PyTorch. Install driftfed with its extra: pip install 'driftfed[torch]', "
        "or pip install '.[torch]' in its folder."
    ) from None
