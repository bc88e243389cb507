//! PETSc's own ghosted vectors, scatters and COO assembly. An error of PETSc's is a panic.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use halofem::plan::Layout;
use mpi::ffi::{MPI_Comm, RSMPI_COMM_SELF};

type Int = i32;
type Raw = *mut c_void;

const DETERMINE: Int = -1;
const INT_DATA_TYPE: c_int = 16;
const COPY_VALUES: c_int = 0;
const INSERT_VALUES: c_int = 1;
const ADD_VALUES: c_int = 2;
const FORWARD: c_int = 0;
const REVERSE: c_int = 1;

#[rustfmt::skip]
unsafe extern "C" {
    fn PetscDataTypeGetSize(kind: c_int, size: *mut usize) -> c_int;
    fn PetscObjectDestroy(object: *mut Raw) -> c_int;
    fn ISCreateBlock(comm: MPI_Comm, block: Int, count: Int, blocks: *const Int, copy: c_int, new: *mut Raw) -> c_int;
    fn ISCreateStride(comm: MPI_Comm, count: Int, first: Int, step: Int, new: *mut Raw) -> c_int;
    fn VecCreateSeq(comm: MPI_Comm, len: Int, new: *mut Raw) -> c_int;
    fn VecCreateMPI(comm: MPI_Comm, owned: Int, global: Int, new: *mut Raw) -> c_int;
    fn VecCreateGhostBlock(comm: MPI_Comm, block: Int, owned: Int, global: Int, count: Int, ghosts: *const Int, new: *mut Raw) -> c_int;
    fn VecCreateGhost(comm: MPI_Comm, owned: Int, global: Int, count: Int, ghosts: *const Int, new: *mut Raw) -> c_int;
    fn VecGhostGetLocalForm(vector: Raw, local: *mut Raw) -> c_int;
    fn VecGhostRestoreLocalForm(vector: Raw, local: *mut Raw) -> c_int;
    fn VecGhostUpdateBegin(vector: Raw, insert: c_int, direction: c_int) -> c_int;
    fn VecGhostUpdateEnd(vector: Raw, insert: c_int, direction: c_int) -> c_int;
    fn VecGetLocalSize(vector: Raw, len: *mut Int) -> c_int;
    fn VecGetArray(vector: Raw, array: *mut *mut f64) -> c_int;
    fn VecRestoreArray(vector: Raw, array: *mut *mut f64) -> c_int;
    fn VecCopy(from: Raw, to: Raw) -> c_int;
    fn VecSet(vector: Raw, value: f64) -> c_int;
    fn VecScatterCreate(from: Raw, from_indices: Raw, to: Raw, to_indices: Raw, new: *mut Raw) -> c_int;
    fn VecScatterBegin(scatter: Raw, from: Raw, to: Raw, insert: c_int, direction: c_int) -> c_int;
    fn VecScatterEnd(scatter: Raw, from: Raw, to: Raw, insert: c_int, direction: c_int) -> c_int;
    fn MatCreate(comm: MPI_Comm, new: *mut Raw) -> c_int;
    fn MatSetSizes(matrix: Raw, rows: Int, columns: Int, all_rows: Int, all_columns: Int) -> c_int;
    fn MatSetType(matrix: Raw, name: *const c_char) -> c_int;
    fn MatSetPreallocationCOO(matrix: Raw, count: isize, rows: *mut Int, columns: *mut Int) -> c_int;
    fn MatSetValuesCOO(matrix: Raw, values: *const f64, insert: c_int) -> c_int;
    fn MatGetRow(matrix: Raw, row: Int, len: *mut Int, columns: *mut *const Int, values: *mut *const f64) -> c_int;
    fn MatRestoreRow(matrix: Raw, row: Int, len: *mut Int, columns: *mut *const Int, values: *mut *const f64) -> c_int;
}

#[track_caller]
fn check(code: c_int) {
    assert_eq!(code, 0, "PETSc failed");
}

pub fn check_integer_width() {
    let mut size = 0;
    // SAFETY: the call only writes the size.
    check(unsafe { PetscDataTypeGetSize(INT_DATA_TYPE, &mut size) });
    assert_eq!(size, size_of::<Int>(), "this needs 32-bit PETSc indices");
}

fn int(number: impl TryInto<Int>) -> Int {
    let fitted = number.try_into().ok();
    fitted.expect("the problem fits 32-bit indices")
}

fn comm(layout: &Layout) -> MPI_Comm {
    layout.comm().as_raw().expect("the ranks are MPI's")
}

fn owned_len(layout: &Layout) -> Int {
    int(layout.owned_range().end - layout.owned_range().start)
}

fn globals(layout: &Layout) -> impl Iterator<Item = u64> {
    (layout.local_to_global()).map(|global| global.expect("nothing is fixed"))
}

fn blocks(indices: impl Iterator<Item = u64>, block: usize) -> Vec<Int> {
    let firsts = indices.step_by(block);
    firsts.map(|index| int(index / block as u64)).collect()
}

/// One reference to a live PETSc object.
struct Object(Raw);

impl Object {
    fn new(create: impl FnOnce(*mut Raw) -> c_int) -> Self {
        let mut raw = null_mut();
        check(create(&mut raw));
        Self(raw)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // Destroying is collective, and the other ranks may not have failed.
        if !std::thread::panicking() {
            // SAFETY: the reference is ours to give up.
            check(unsafe { PetscObjectDestroy(&mut self.0) });
        }
    }
}

pub struct Vector(Object);

impl Vector {
    pub fn owned(layout: &Layout) -> Self {
        // SAFETY: the communicator is alive.
        Self(Object::new(|new| unsafe {
            VecCreateMPI(comm(layout), owned_len(layout), DETERMINE, new)
        }))
    }

    pub fn local(layout: &Layout) -> Self {
        // SAFETY: MPI is running.
        Self(Object::new(|new| unsafe {
            VecCreateSeq(RSMPI_COMM_SELF, int(layout.local_len()), new)
        }))
    }

    fn raw(&self) -> Raw {
        self.0.0
    }

    fn with_array<R>(&self, job: impl FnOnce(&mut [f64]) -> R) -> R {
        let (mut len, mut array) = (0, null_mut());
        // SAFETY: the array has that length, is not empty, and is ours until it is restored.
        unsafe {
            check(VecGetLocalSize(self.raw(), &mut len));
            assert!(len > 0, "a rank has no unknowns");
            check(VecGetArray(self.raw(), &mut array));
            let result = job(std::slice::from_raw_parts_mut(array, len as usize));
            check(VecRestoreArray(self.raw(), &mut array));
            result
        }
    }

    pub fn set(&self, values: &[f64]) {
        self.with_array(|array| array.copy_from_slice(values));
    }

    pub fn to_vec(&self) -> Vec<f64> {
        self.with_array(|array| array.to_vec())
    }

    pub fn copy_from(&self, source: &Self) {
        // SAFETY: both are alive, and PETSc checks their sizes.
        check(unsafe { VecCopy(source.raw(), self.raw()) });
    }
}

/// A vector with the layout's ghosts after its owned rows, by ascending global index.
pub struct GhostedVector {
    pub owned: Vector,
    owned_len: usize,
}

impl GhostedVector {
    /// `block` is 1, or the number of unknowns at a node.
    pub fn new(layout: &Layout, block: usize) -> Self {
        let ghosts = blocks(layout.ghosts().map(|(global, _)| global), block);
        let (comm, len) = (comm(layout), owned_len(layout));
        let (count, ghosts) = (int(ghosts.len()), ghosts.as_ptr());
        // SAFETY: there are `count` ghosts, which PETSc copies.
        let owned = Vector(Object::new(|new| unsafe {
            match block {
                1 => VecCreateGhost(comm, len, DETERMINE, count, ghosts, new),
                _ => VecCreateGhostBlock(comm, int(block), len, DETERMINE, count, ghosts, new),
            }
        }));
        Self {
            owned,
            owned_len: len as usize,
        }
    }

    pub fn forward_and_reverse(&self) {
        self.update(INSERT_VALUES, FORWARD);
        self.update(ADD_VALUES, REVERSE);
    }

    pub fn forward_zero_and_reverse(&self) {
        self.update(INSERT_VALUES, FORWARD);
        // SAFETY: the vector is alive, and gets its local form back, which is only lent.
        unsafe {
            let form = Object::new(|new| VecGhostGetLocalForm(self.owned.raw(), new));
            let mut form = std::mem::ManuallyDrop::new(Vector(form));
            form.with_array(|array| array[self.owned_len..].fill(0.0));
            check(VecGhostRestoreLocalForm(self.owned.raw(), &mut form.0.0));
        }
        self.update(ADD_VALUES, REVERSE);
    }

    fn update(&self, insert: c_int, direction: c_int) {
        // SAFETY: the vector is alive, and has ghosts.
        unsafe {
            check(VecGhostUpdateBegin(self.owned.raw(), insert, direction));
            check(VecGhostUpdateEnd(self.owned.raw(), insert, direction));
        }
    }
}

/// From an owned vector to a local one in the layout's order.
pub struct Scatter(Object);

impl Scatter {
    pub fn new(layout: &Layout, owned: &Vector, local: &Vector) -> Self {
        let block = layout.fields()[0].components();
        let nodes = blocks(globals(layout), block);
        let (count, nodes) = (int(nodes.len()), nodes.as_ptr());
        // SAFETY: there are `count` nodes, which PETSc copies, and the vectors are alive.
        unsafe {
            let alone = RSMPI_COMM_SELF;
            let from =
                Object::new(|new| ISCreateBlock(alone, int(block), count, nodes, COPY_VALUES, new));
            let to = Object::new(|new| ISCreateStride(alone, int(layout.local_len()), 0, 1, new));
            Self(Object::new(|new| {
                VecScatterCreate(owned.raw(), from.0, local.raw(), to.0, new)
            }))
        }
    }

    pub fn forward(&self, owned: &Vector, local: &Vector) {
        self.apply(owned, local, INSERT_VALUES, FORWARD);
    }

    pub fn reverse(&self, local: &Vector, owned: &Vector) {
        // SAFETY: the vector is alive.
        check(unsafe { VecSet(owned.raw(), 0.0) });
        self.apply(local, owned, ADD_VALUES, REVERSE);
    }

    fn apply(&self, from: &Vector, to: &Vector, insert: c_int, direction: c_int) {
        let (scatter, from, to) = (self.0.0, from.raw(), to.raw());
        // SAFETY: all three are alive, and were made from one layout.
        unsafe {
            check(VecScatterBegin(scatter, from, to, insert, direction));
            check(VecScatterEnd(scatter, from, to, insert, direction));
        }
    }
}

/// An AIJ matrix that takes its values in the order of a list of entries.
pub struct CooMatrix {
    matrix: Object,
    entry_count: usize,
}

impl CooMatrix {
    /// Each entry is a local row and column.
    pub fn new(layout: &Layout, entries: impl Iterator<Item = (usize, usize)>) -> Self {
        let globals: Vec<_> = globals(layout).map(int).collect();
        let (mut rows, mut columns): (Vec<_>, Vec<_>) = entries
            .map(|(row, column)| (globals[row], globals[column]))
            .unzip();
        let (len, entry_count) = (owned_len(layout), rows.len());
        // SAFETY: both lists have `entry_count` indices, which PETSc may overwrite but does not keep.
        unsafe {
            let matrix = Object::new(|new| MatCreate(comm(layout), new));
            check(MatSetSizes(matrix.0, len, len, DETERMINE, DETERMINE));
            check(MatSetType(matrix.0, c"aij".as_ptr()));
            check(MatSetPreallocationCOO(
                matrix.0,
                entry_count as isize,
                rows.as_mut_ptr(),
                columns.as_mut_ptr(),
            ));
            Self {
                matrix,
                entry_count,
            }
        }
    }

    /// Leaves the matrix assembled.
    pub fn set_values(&self, values: &[f64]) {
        assert_eq!(values.len(), self.entry_count);
        // SAFETY: there is a value for each entry.
        check(unsafe { MatSetValuesCOO(self.matrix.0, values.as_ptr(), INSERT_VALUES) });
    }

    /// Whether an owned row has exactly these global columns and values.
    pub fn row_equals(&self, row: u64, expected: impl Iterator<Item = (usize, f64)>) -> bool {
        let (matrix, row) = (self.matrix.0, int(row));
        let (mut len, mut columns, mut values) = (0, null(), null());
        // SAFETY: both arrays have `len` items until the row is restored.
        unsafe {
            check(MatGetRow(matrix, row, &mut len, &mut columns, &mut values));
            let found = (0..len as usize).map(|at| (*columns.add(at) as usize, *values.add(at)));
            let is_equal = found.eq(expected);
            check(MatRestoreRow(
                matrix,
                row,
                &mut len,
                &mut columns,
                &mut values,
            ));
            is_equal
        }
    }
}
