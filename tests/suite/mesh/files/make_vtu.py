"""Has VTK and meshio write the .vtu and .pvtu fixtures into the current folder.

Run it with `vtk` or `meshio` as its argument, in an environment that has that package.
"""

import importlib
import sys
from typing import Any

# A plate of 2 by 1: a line, a quadrilateral, a vertex, two triangles and another line.
POINTS = [(0, 0, 0), (1, 0, 0), (2, 0, 0), (0, 1, 0), (1, 1, 0), (2, 1, 0)]
CELLS = [
    (3, "line", [0, 3]),
    (9, "quad", [0, 1, 4, 3]),
    (1, "vertex", [5]),
    (5, "triangle", [1, 2, 5]),
    (5, "triangle", [1, 5, 4]),
    (3, "line", [2, 5]),
]
TAGS = [7, 1, 9, 2, 2, 8]
NAME = "température (°C)"
TEMPERATURES = [x + 10.0 * y + 0.5 for x, y, _ in POINTS]


def array(vtk: Any, kind: str, name: str, values: list[Any]) -> Any:
    made = getattr(vtk, f"vtk{kind}Array")()
    made.SetName(name)
    for value in values:
        made.InsertNextValue(value)
    return made


def grid(vtk: Any, points: list[Any], cells: list[tuple[int, list[int]]]) -> Any:
    made = vtk.vtkUnstructuredGrid()
    made.SetPoints(vtk.vtkPoints())
    for point in points:
        made.GetPoints().InsertNextPoint(point)
    for code, nodes in cells:
        made.InsertNextCell(code, len(nodes), nodes)
    return made


def plate(vtk: Any) -> Any:
    made = grid(vtk, POINTS, [(code, nodes) for code, _, nodes in CELLS])
    made.GetPointData().AddArray(array(vtk, "Double", NAME, TEMPERATURES))
    made.GetCellData().AddArray(array(vtk, "Int", "MaterialIDs", TAGS))
    return made


def write(writer: Any, name: str, **settings: Any) -> None:
    writer.SetFileName(name)
    for setting, value in settings.items():
        getattr(writer, f"Set{setting}")(value)
    writer.Write()


def write_encodings(vtk: Any) -> None:
    data = plate(vtk)
    data.GetFieldData().AddArray(array(vtk, "Double", "TimeValue", [0.25]))
    data.GetPointData().AddArray(array(vtk, "String", "label", list("abcdef")))
    for name, mode, encode, compressor, order, header in [
        ("ascii", 0, 0, 1, 1, 32),
        ("inline", 1, 0, 0, 1, 32),
        ("inline-zlib-big", 1, 0, 1, 0, 64),
        ("raw-big", 2, 0, 0, 0, 32),
        ("raw-zlib", 2, 0, 1, 1, 64),
        ("base64", 2, 1, 0, 1, 64),
        ("base64-zlib", 2, 1, 1, 1, 32),
        ("lz4", 1, 0, 2, 1, 32),
    ]:
        write(
            vtk.vtkXMLUnstructuredGridWriter(),
            f"plate-{name}.vtu",
            InputData=data,
            DataMode=mode,
            EncodeAppendedData=encode,
            CompressorType=compressor,
            ByteOrder=order,
            HeaderType=header,
            BlockSize=48,
        )


def write_number_types(vtk: Any) -> None:
    data = grid(vtk, POINTS[:2], [(3, [0, 1])])
    for bits in [8, 16, 32, 64]:
        for kind, values in [
            (f"Int{bits}", [-(2 ** (bits - 1)), 2 ** (bits - 1) - 1]),
            (f"UInt{bits}", [1, 2**bits - 1]),
        ]:
            data.GetPointData().AddArray(array(vtk, f"Type{kind}", kind, values))
    for kind in ["Float32", "Float64"]:
        reals = [-0.1, float("nan")]
        data.GetPointData().AddArray(array(vtk, f"Type{kind}", kind, reals))
    data.GetPointData().AddArray(array(vtk, "Bit", "Bit", [0, 1]))
    for name, mode, order in [("ascii", 0, 1), ("little", 1, 1), ("big", 1, 0)]:
        writer = vtk.vtkXMLUnstructuredGridWriter()
        settings = {"DataMode": mode, "ByteOrder": order, "CompressorType": 0}
        write(writer, f"numbers-{name}.vtu", InputData=data, **settings)


def write_cell_types(vtk: Any) -> None:
    """VTK's own reference cells, side by side, each tagged with its code."""
    for dim, codes in enumerate([[3, 21], [5, 8, 9, 22, 23, 28], [10, 11, 12, 13, 24, 25, 29]], start=1):
        points: list[Any] = []
        cells = []
        for code in codes:
            cell = vtk.vtkGenericCell()
            cell.SetCellType(code)
            xi, count = cell.GetParametricCoords(), cell.GetNumberOfPoints()
            cells.append((code, list(range(len(points), len(points) + count))))
            points += [(xi[3 * k] + 2 * code, xi[3 * k + 1], xi[3 * k + 2]) for k in range(count)]
        data = grid(vtk, points, cells)
        data.GetCellData().AddArray(array(vtk, "Int", "attribute", codes))
        write(vtk.vtkXMLUnstructuredGridWriter(), f"cells-{dim}d.vtu", InputData=data)


def write_pieces(vtk: Any) -> None:
    """Seven pieces of six cells leave one without any."""
    data = plate(vtk)
    cutter = vtk.vtkExtractUnstructuredGridPiece()
    cutter.SetInputData(data)
    settings = {"InputConnection": cutter.GetOutputPort(), "GhostLevel": 1}
    writer = vtk.vtkXMLUnstructuredGridWriter()
    write(writer, "plate-pieces.vtu", NumberOfPieces=7, **settings)

    # The cutter drops global ids, so they are declared after it.
    last = cutter
    for rows, where, first in [
        (data.GetPointData(), "POINT_DATA", 2**60),
        (data.GetCellData(), "CELL_DATA", 100),
    ]:
        rows.AddArray(array(vtk, "IdType", "ids", list(range(first, first + 6))))
        declare = vtk.vtkAssignAttribute()
        declare.SetInputConnection(last.GetOutputPort())
        declare.Assign("ids", "GLOBALIDS", where)
        last = declare
    data.Modified()
    settings["InputConnection"] = last.GetOutputPort()
    writer = vtk.vtkXMLPUnstructuredGridWriter()
    write(writer, "plate.pvtu", NumberOfPieces=2, EndPiece=1, **settings)


def write_with_meshio(meshio: Any) -> None:
    mesh = meshio.Mesh(
        [[float(x) for x in point] for point in POINTS],
        [(name, [nodes]) for _, name, nodes in CELLS],
        point_data={"temperature": TEMPERATURES},
        cell_data={"gmsh:physical": [[tag] for tag in TAGS]},
    )
    meshio.vtu.write("plate-meshio.vtu", mesh, compression=None)
    meshio.vtu.write("plate-meshio-zlib.vtu", mesh)


if __name__ == "__main__":
    package = importlib.import_module(sys.argv[1])
    if sys.argv[1] == "meshio":
        write_with_meshio(package)
    else:
        write_encodings(package)
        write_number_types(package)
        write_cell_types(package)
        write_pieces(package)
