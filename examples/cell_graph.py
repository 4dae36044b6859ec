"""Build the neighbour graph of the cells in a 10x folder.

    python examples/cell_graph.py filtered_feature_bc_matrix graph.npz

`pairmill knn FOLDER` compares the raw counts. This normalises them first. Needs pairmill[sklearn].
"""

import sys
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import normalize

from pairmill import sparse

NEIGHBOURS = 15
COUNTS_PER_CELL = 10_000


def neighbour_graph(counts: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    expression = (normalize(counts, "l1") * COUNTS_PER_CELL).log1p()
    distances, indices = sparse.kneighbors(expression, k=NEIGHBOURS, metric="correlation")
    cells = len(indices)
    offsets = np.arange(cells + 1) * NEIGHBOURS
    return scipy.sparse.csr_array((distances.ravel(), indices.ravel(), offsets), (cells, cells))


if __name__ == "__main__":
    if len(sys.argv) != 3 or not (files := sorted(Path(sys.argv[1]).glob("*matrix.mtx*"))):
        sys.exit(__doc__)
    genes_by_cells = scipy.io.mmread(files[0], spmatrix=False)
    graph = neighbour_graph(scipy.sparse.csr_array(genes_by_cells.T, dtype=np.float32))
    scipy.sparse.save_npz(sys.argv[2], graph)
    groups = connected_components(graph, directed=False)[0]
    print(f"{graph.shape[0]:,} cells in {groups:,} connected groups")
