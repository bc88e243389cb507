//! MPI's datatypes and operators for our buffers, with derived ones where those do not reach.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};

use mpi::ffi::{self, MPI_Datatype, MPI_Op};

use super::session::{Family, check, family, permit};
use super::tickets::Launch;
use crate::Result;
use crate::comm::Op;
use crate::comm::element::{Kind, Wire};
use crate::comm::operator::Operator;
use crate::comm::pieces::Buffer;
use crate::error::CommError;

/// What a call needs until it completes.
pub(super) enum Resource {
    Type(MPI_Datatype),
    /// An operator of ours, and the datatype that it is known by.
    Operator(MPI_Op, MPI_Datatype),
    Memory(#[expect(dead_code, reason = "MPI reads it through a pointer")] Box<dyn std::any::Any>),
}

/// MPI passes an operator no context but its datatype, so each gets a datatype of its own.
static OPERATORS: Mutex<BTreeMap<u64, Operator>> = Mutex::new(BTreeMap::new());

fn operators() -> std::sync::MutexGuard<'static, BTreeMap<u64, Operator>> {
    OPERATORS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn key(datatype: MPI_Datatype) -> u64 {
    const { assert!(size_of::<MPI_Datatype>() <= size_of::<u64>()) };
    let mut key = 0;
    // SAFETY: the handle fits, as asserted.
    unsafe { (&raw mut key).cast::<MPI_Datatype>().write(datatype) };
    key
}

unsafe extern "C" fn apply_operator(
    left: *mut c_void,
    right: *mut c_void,
    count: *mut c_int,
    datatype: *mut MPI_Datatype,
) {
    // SAFETY: MPI gives `count` elements of the datatype that the operator was made with.
    unsafe {
        let operator = operators()
            .get(&key(*datatype))
            .cloned()
            .expect("MPI passes on the caller's datatype");
        operator.combine(left.cast(), right.cast(), *count as usize);
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let Ok(_permit) = permit() else {
            return;
        };
        // SAFETY: the handles are ours, their call has completed, and MPI may be called.
        unsafe {
            match self {
                Self::Type(datatype) => check(ffi::MPI_Type_free(datatype)),
                Self::Operator(op, datatype) => {
                    let _closure = operators().remove(&key(*datatype));
                    check(ffi::MPI_Op_free(op));
                    check(ffi::MPI_Type_free(datatype));
                }
                Self::Memory(_) => {}
            }
        }
    }
}

/// The datatype that an element travels as, and how many of those it takes.
pub(super) fn wire_type(kind: &Kind) -> (MPI_Datatype, usize) {
    // SAFETY: these statics are constants.
    unsafe {
        match kind.wire {
            Wire::Byte | Wire::Bool => (ffi::RSMPI_UINT8_T, kind.bytes),
            Wire::U16 => (ffi::RSMPI_UINT16_T, 1),
            Wire::I32 => (ffi::RSMPI_INT32_T, 1),
            Wire::U32 => (ffi::RSMPI_UINT32_T, 1),
            Wire::I64 => (ffi::RSMPI_INT64_T, 1),
            Wire::U64 => (ffi::RSMPI_UINT64_T, 1),
            Wire::F32 => (ffi::RSMPI_FLOAT, 1),
            Wire::F64 => (ffi::RSMPI_DOUBLE, 1),
            Wire::C32 => (ffi::RSMPI_FLOAT_COMPLEX, 1),
            Wire::C64 => (ffi::RSMPI_DOUBLE_COMPLEX, 1),
        }
    }
}

/// MPI's own operator, where it gives exactly our result. Its float minima depend on the order of
/// their operands, and Open MPI's vectorised sums of short integers saturate.
fn native_operator(op: Op, kind: &Kind) -> Option<MPI_Op> {
    let is_integer = matches!(kind.wire, Wire::I32 | Wire::U32 | Wire::I64 | Wire::U64);
    let is_number =
        is_integer || matches!(kind.wire, Wire::F32 | Wire::F64 | Wire::C32 | Wire::C64);
    let has_bits = is_integer || matches!(kind.wire, Wire::Byte | Wire::U16);
    // SAFETY: these statics are constants.
    unsafe {
        match op {
            Op::Sum if is_number => Some(ffi::RSMPI_SUM),
            Op::Product if is_number => Some(ffi::RSMPI_PROD),
            Op::Min if is_integer => Some(ffi::RSMPI_MIN),
            Op::Max if is_integer => Some(ffi::RSMPI_MAX),
            Op::BitAnd if has_bits => Some(ffi::RSMPI_BAND),
            Op::BitOr if has_bits => Some(ffi::RSMPI_BOR),
            Op::BitXor if has_bits => Some(ffi::RSMPI_BXOR),
            _ => None,
        }
    }
}

/// An empty byte slice has the address 1, which Open MPI reads as `MPI_IN_PLACE`.
pub(super) fn address(buffer: Buffer) -> *mut c_void {
    if buffer.count == 0 {
        std::ptr::null_mut()
    } else {
        buffer.address.cast()
    }
}

/// Open MPI's single-copy transfers write all of a message that is too long into a contiguous
/// buffer, past its end, and only then report the error.
pub(super) fn overruns_short_buffers() -> bool {
    family() == Family::OpenMpi
}

/// # Safety
/// `make` must write a valid datatype.
unsafe fn new_type(make: impl FnOnce(*mut MPI_Datatype) -> c_int) -> MPI_Datatype {
    let mut datatype = MaybeUninit::uninit();
    check(make(datatype.as_mut_ptr()));
    // SAFETY: the caller's promise.
    unsafe {
        check(ffi::MPI_Type_commit(datatype.as_mut_ptr()));
        datatype.assume_init()
    }
}

impl Launch {
    /// A buffer as MPI takes it. One that is over the limit is a single item of a derived type.
    #[inline]
    pub fn describe(
        &mut self,
        buffer: Buffer,
        limit: usize,
    ) -> Result<(*mut c_void, c_int, MPI_Datatype)> {
        let (count, datatype) = self.describe_at(buffer, 0, limit)?;
        Ok((address(buffer), count, datatype))
    }

    /// A buffer followed by two spare units that lie apart. That is never contiguous, so MPI unpacks
    /// into it and stops at its end. See [`overruns_short_buffers`].
    pub fn describe_guarded(
        &mut self,
        buffer: Buffer,
        limit: usize,
    ) -> Result<(*mut c_void, c_int, MPI_Datatype)> {
        let (data, count, datatype) = self.describe(buffer, limit)?;
        let (unit, spare) = (wire_type(buffer.kind).0, self.keep(vec![0_u128; 3]));
        let from_spare = data.expose_provenance().wrapping_sub(spare.addr());
        let mut offsets =
            [from_spare, 0, 2 * size_of::<u128>()].map(|bytes| bytes as ffi::MPI_Aint);
        // SAFETY: MPI may be called, and the arrays have the length given.
        let guarded = unsafe {
            new_type(|new| {
                ffi::MPI_Type_create_struct(
                    3,
                    [count, 1, 1].as_mut_ptr(),
                    offsets.as_mut_ptr(),
                    [datatype, unit, unit].as_mut_ptr(),
                    new,
                )
            })
        };
        self.resources.push(Resource::Type(guarded));
        Ok((spare.cast(), 1, guarded))
    }

    /// The count and type of a piece that starts `offset` bytes from the address given to MPI.
    #[inline]
    pub fn describe_at(
        &mut self,
        piece: Buffer,
        offset: usize,
        limit: usize,
    ) -> Result<(c_int, MPI_Datatype)> {
        let (unit, units_each) = wire_type(piece.kind);
        let units = piece.count * units_each;
        if units <= limit && offset == 0 {
            return Ok((units as c_int, unit));
        }
        // Full runs of `limit` units, then the remainder.
        let runs = c_int::try_from(units / limit)
            .map_err(|_| CommError::TooLarge { count: piece.count })?;
        let full_bytes = (units - units % limit) * (piece.kind.bytes / units_each);
        let (mut counts, mut offsets) = (
            [runs, (units % limit) as c_int],
            [offset, offset + full_bytes].map(|bytes| bytes as ffi::MPI_Aint),
        );
        // SAFETY: MPI may be called, and the arrays have the length given.
        let (run, whole) = unsafe {
            let run = new_type(|new| ffi::MPI_Type_contiguous(limit as c_int, unit, new));
            (
                run,
                new_type(|new| {
                    ffi::MPI_Type_create_struct(
                        2,
                        counts.as_mut_ptr(),
                        offsets.as_mut_ptr(),
                        [run, unit].as_mut_ptr(),
                        new,
                    )
                }),
            )
        };
        self.resources
            .extend([Resource::Type(whole), Resource::Type(run)]);
        Ok((1, whole))
    }

    /// The type of one element, and the operator on it.
    #[inline]
    pub fn reduction(&mut self, kind: &Kind, operator: &Operator) -> (MPI_Datatype, MPI_Op) {
        let (unit, units_each) = wire_type(kind);
        let is_commutative = match operator {
            Operator::Builtin(op, _) => match native_operator(*op, kind) {
                Some(op) => return (unit, op),
                None => true,
            },
            Operator::Custom { is_commutative, .. } => *is_commutative,
        };
        let mut op = MaybeUninit::uninit();
        // SAFETY: MPI may be called, and each call writes its handle.
        let (datatype, op) = unsafe {
            check(ffi::MPI_Op_create(
                Some(apply_operator),
                c_int::from(is_commutative),
                op.as_mut_ptr(),
            ));
            (
                new_type(|new| ffi::MPI_Type_contiguous(units_each as c_int, unit, new)),
                op.assume_init(),
            )
        };
        operators().insert(key(datatype), operator.clone());
        self.resources.push(Resource::Operator(op, datatype));
        (datatype, op)
    }
}
