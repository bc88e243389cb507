// A 1 x 2 x 3 brick as one second-order hexahedron.
// gmsh -3 brick.geo -order 2 [-setnumber serendipity 1]
SetFactory("OpenCASCADE");
DefineConstant[ serendipity = 0 ];
Box(1) = {0, 0, 0, 1, 2, 3};
Transfinite Curve{:} = 2;
Transfinite Surface{:};
Recombine Surface{:};
Transfinite Volume{1};
Physical Volume("brick") = {1};
Physical Surface("skin") = {1:6};
Physical Curve("edges") = {1:12};
Mesh.SecondOrderIncomplete = serendipity;
