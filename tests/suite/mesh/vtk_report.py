"""Opens .vtu, .pvtu and .pvd files with VTK and prints what it finds as JSON, for vtu_in_vtk.rs to judge."""

import json
import sys
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from vtkmodules import vtkCommonDataModel as model
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import reference, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter
from vtkmodules.vtkIOXML import vtkXMLPUnstructuredGridReader, vtkXMLUnstructuredGridReader
from vtkmodules.vtkIOXMLParser import vtkXMLDataParser

Floats: TypeAlias = NDArray[np.float64]

# By dimension and number of edges: the linear cell of that shape, and how many of its axes span a simplex.
SHAPES: dict[tuple[int, int], tuple[Any, int]] = {
    (1, 0): (model.vtkLine, 0),
    (2, 3): (model.vtkTriangle, 2),
    (2, 4): (model.vtkQuad, 0),
    (3, 6): (model.vtkTetra, 3),
    (3, 9): (model.vtkWedge, 2),
    (3, 12): (model.vtkHexahedron, 0),
}


def shape_of(cell: Any) -> tuple[Any, int]:
    return SHAPES[cell.GetCellDimension(), cell.GetNumberOfEdges()]


def quadrature(dim: int, simplex_dim: int) -> list[tuple[list[float], float]]:
    """Gauss points on VTK's parametric cell, collapsed onto simplices."""
    points, weights = np.polynomial.legendre.leggauss(8 if dim == 1 else 3)
    rule: list[tuple[list[float], float]] = [([], 1.0)]
    for axis in range(dim):
        rule = [
            ([*xi, half * (x + 1)], weight * w * half)
            for xi, weight in rule
            for half in [(1 - sum(xi)) / 2 if axis < simplex_dim else 0.5]
            for x, w in zip(points, weights)
        ]
    return [(xi + [0.0] * (3 - dim), weight) for xi, weight in rule]


def position(cell: Any, xi: Floats) -> Floats:
    x = [0.0] * 3
    cell.EvaluateLocation(reference(0), xi, x, [0.0] * cell.GetNumberOfPoints())
    return np.array(x)


def jacobian(cell: Any, xi: list[float]) -> float:
    """Signed for solids, and for surfaces by their normal's z. Central differences are exact for quadratics."""
    dim = cell.GetCellDimension()
    tangents = [position(cell, xi + step) - position(cell, xi - step) for step in np.eye(3)[:dim] / 2]
    if dim == 1:
        return float(np.linalg.norm(tangents[0]))
    normal = np.cross(tangents[0], tangents[1])
    return float(normal @ tangents[2] if dim == 3 else np.copysign(np.linalg.norm(normal), normal[2]))


def misplacement(cell: Any, straight: Floats) -> float:
    """How far a node lay, before the mesh was bent, from where VTK's parametric coordinates put it."""
    linear = shape_of(cell)[0]()
    nodes = straight[[cell.GetPointId(k) for k in range(cell.GetNumberOfPoints())]]
    weights = [0.0] * linear.GetNumberOfPoints()
    worst = 0.0
    for node, xi in zip(nodes, np.reshape(cell.GetParametricCoords(), (-1, 3)), strict=True):
        linear.InterpolateFunctions(xi, weights)
        worst = max(worst, float(np.linalg.norm(weights @ nodes[: len(weights)] - node)))
    return worst


def arrays(data: Any) -> dict[str, list[float]]:
    found = [data.GetArray(k) for k in range(data.GetNumberOfArrays())]
    return {array.GetName(): vtk_to_numpy(array).ravel().tolist() for array in found}


def cell_sizes(grid: Any) -> list[float]:
    """By VTK's filter, which cuts cells into simplices and so is exact only for straight ones."""
    sizes = vtkCellSizeFilter()
    sizes.SetInputData(grid)
    sizes.Update()
    found = arrays(sizes.GetOutput().GetCellData())
    return [sum(of_cell) for of_cell in zip(found["Length"], found["Area"], found["Volume"])]


def describe_grid(path: Path) -> dict[str, Any]:
    reader: Any = vtkXMLPUnstructuredGridReader() if path.suffix.lower() == ".pvtu" else vtkXMLUnstructuredGridReader()
    reader.SetFileName(bytes(path))
    reader.Update()
    grid = reader.GetOutput()
    point_data = grid.GetPointData()
    straight = vtk_to_numpy(point_data.GetArray("straight"))
    classes, terms, misplacements = set(), [], []
    for index in range(grid.GetNumberOfCells()):
        cell = grid.GetCell(index)
        classes.add(cell.GetClassName())
        terms += [w * jacobian(cell, xi) for xi, w in quadrature(cell.GetCellDimension(), shape_of(cell)[1])]
        misplacements.append(misplacement(cell, straight))
    ids, vectors = point_data.GetGlobalIds(), point_data.GetVectors()
    return {
        "classes": sorted(classes),
        "measure": sum(terms),
        "smallest_term": min(terms),
        "cell_sizes": cell_sizes(grid),
        "misplacement": max(misplacements),
        "points": vtk_to_numpy(grid.GetPoints().GetData()).ravel().tolist(),
        "point_data": arrays(point_data),
        "cell_data": arrays(grid.GetCellData()),
        "vectors": vectors.GetName(),
        "global_ids": ids.GetName() if ids is not None and ids.IsA("vtkIdTypeArray") else None,
    }


def describe_series(path: Path) -> list[dict[str, Any]]:
    """The reader of .pvd files is ParaView's own, but this is the parser that it uses."""
    parser = vtkXMLDataParser()
    parser.SetFileName(str(path))
    if not parser.Parse() or parser.GetRootElement().GetAttribute("type") != "Collection":
        raise ValueError(f"{path} is no collection")
    collection = parser.GetRootElement().FindNestedElementWithName("Collection")
    frames = [collection.GetNestedElement(k) for k in range(collection.GetNumberOfNestedElements())]
    return [
        {"time": float(frame.GetAttribute("timestep")), **describe_grid(path.parent / frame.GetAttribute("file"))}
        for frame in frames
    ]


def main() -> None:
    messages = vtkStringOutputWindow()
    vtkOutputWindow.SetInstance(messages)
    paths = map(Path, sys.argv[1:])
    try:
        found = [describe_series(path) if path.suffix.lower() == ".pvd" else describe_grid(path) for path in paths]
    finally:
        sys.stderr.write(messages.GetOutput())
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
