"""The array type of every signature. Shapes and element types are in the docstrings."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
