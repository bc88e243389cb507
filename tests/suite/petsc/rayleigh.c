#include <petscmat.h>

/* Leaves the product in y, and x . y / x . x in quotient. */
PetscErrorCode rayleigh(Mat matrix, Vec x, Vec y, double *quotient)
{
    PetscScalar energy, square;

    PetscFunctionBeginUser;
    PetscCall(MatMult(matrix, x, y));
    PetscCall(VecDot(x, y, &energy));
    PetscCall(VecDot(x, x, &square));
    *quotient = energy / square;
    PetscFunctionReturn(0);
}
