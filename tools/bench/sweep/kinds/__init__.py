"""Every kind of row, by name. Importing a module registers its kinds."""

from ..draw import KINDS
from . import control, elementwise, indexing, layers, moves, reductions, windows

__all__ = [
    "FAMILIES",
    "KINDS",
    "control",
    "elementwise",
    "indexing",
    "layers",
    "moves",
    "reductions",
    "windows",
]

# How the heading of each family starts in the manual's table of operators.
FAMILIES = {
    "arithmetic": "Arithmetic",
    "activations": "Activations",
    "logic": "Comparison",
    "constants": "Constants",
    "moves": "Views",
    "indexing": "Gathers",
    "reductions": "Reductions",
    "sorting": "Sorting",
    "products": "Matrix products",
    "quantisation": "Quantisation",
    "codes": "Operators on 8-bit codes",
    "packing": "Packed codes",
    "norms": "Softmax",
    "losses": "Losses",
    "attention": "Attention",
    "ort-attention": "onnxruntime's attention",
    "fused-layers": "Fused layers",
    "experts": "Mixtures of experts",
    "convolution": "Convolution",
    "pooling": "Pooling",
    "resizing": "Resizing",
    "sampling": "Sampling",
    "signals": "Signals",
    "splits": "Splits",
    "selection": "Selecting",
    "control": "Control flow",
    "recurrent": "Recurrent",
    "random": "Random",
    "earlier-forms": "Earlier forms",
    "expanded": "Expanded",
}
