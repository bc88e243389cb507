// A unit square whose left edge and surface are each in two groups. Tag 1 is used in two dimensions.
// gmsh -2 square.geo -format msh41|msh22 [-bin] [-save_parametric] [-part 2]
Point(1) = {0, 0, 0, 0.7};
Point(2) = {1, 0, 0, 0.7};
Point(3) = {1, 1, 0, 0.7};
Point(4) = {0, 1, 0, 0.7};
Line(1) = {1, 2};
Line(2) = {2, 3};
Line(3) = {3, 4};
Line(4) = {4, 1};
Curve Loop(1) = {1:4};
Plane Surface(1) = {1};
Physical Point("corner", 5) = {3};
Physical Curve("clamp", 1) = {-4};
Physical Curve("outline", 2) = {1:4};
Physical Curve(7) = {2};
Physical Surface("plate", 1) = {1};
Physical Surface("steel, grade 2", 3) = {1};
