"""What every method hands to the assembly: convex cells, their faces and their votes."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Cells:
    """A convex cell round each part that needs one. Nothing here depends on the activation.

    Face f is ``u_f(x) = normals[f] @ x + offsets[f]``, in float64, on the scaled features. It
    becomes a node of layer 1. Cell i has the faces ``bounds[i]`` and the class ``owners[i]``, and
    becomes a node of layer 2. A row is *in* a cell if u <= 0 for all its faces, and *out* if
    u >= 1 for one of them. For unseen rows a face lies at u = 1/2, the middle of its gap.

    Let h_i be 1 for a row that is in cell i, 0 for one that is out, and anything from 0 to 1
    otherwise. The logits are ``h @ votes``, with 1/2 added for the class ``default``, and on
    every row the right one leads by at least 1/2. ``votes`` has shape (cells, classes).
    """

    normals: np.ndarray
    offsets: np.ndarray
    bounds: tuple[np.ndarray, ...]
    owners: np.ndarray
    votes: np.ndarray
    default: int

    @property
    def hidden(self) -> tuple[int, int]:
        """The sizes of the two hidden layers."""
        return len(self.offsets), len(self.bounds)


def class_order_votes(owners: np.ndarray, order: np.ndarray, overlap: int) -> np.ndarray:
    """The votes of Corollary 12, for cells that shut out only the classes later in ``order``.

    A cell votes for its own class, and against the later ones that have cells. ``overlap`` is
    the most cells of one class that a row of an earlier class is not out of.
    """
    rank = np.argsort(order)
    later = (rank[None, :] > rank[owners][:, None]) & (rank < len(order) - 1)
    votes = np.where(later, -float(overlap), 0.0)
    votes[np.arange(len(owners)), owners] = 1.0
    return votes
