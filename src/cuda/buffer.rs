//! Typed arrays in a GPU's memory.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Allocation, Device};
use crate::Result;
use crate::error::CudaError;

/// An array of numbers on a [`Device`].
///
/// Work on a buffer takes effect in the order of the calls, on whichever streams they are made. It
/// can be sent to another thread, but not shared with one.
#[derive(Debug)]
pub struct DeviceBuffer<T> {
    pub(crate) memory: Allocation,
    shape: Vec<usize>,
    element: PhantomData<T>,
}

impl<T: Pod + Send + Sync> DeviceBuffer<T> {
    /// So many zeros.
    pub fn zeros(device: &Device, len: usize) -> Result<Self> {
        let mut buffer = Self::around(
            Allocation::new(device, len.saturating_mul(size_of::<T>()))?,
            len,
        );
        buffer.fill_zero().map(|()| buffer)
    }

    /// A copy of the host's values.
    pub fn from_slice(device: &Device, values: &[T]) -> Result<Self> {
        Ok(Self::around(Allocation::of(device, values)?, values.len()))
    }

    fn around(memory: Allocation, len: usize) -> Self {
        Self {
            memory,
            shape: vec![len],
            element: PhantomData,
        }
    }

    /// The same values as a row-major array, for collectives along an axis.
    pub fn into_shape(self, shape: &[usize]) -> Result<Self> {
        self.check_len(
            shape
                .iter()
                .fold(1, |len, &extent| extent.saturating_mul(len)),
        )?;
        Ok(Self {
            shape: shape.into(),
            ..self
        })
    }

    /// Sets every value to zero.
    pub fn fill_zero(&mut self) -> Result<()> {
        let queue = self.device().queue();
        // SAFETY: the buffer has so many bytes.
        unsafe { queue.zero(self.memory.on(&queue)?, self.len() * size_of::<T>()) }
    }

    /// Takes the values of a buffer of the same length, on the same GPU.
    pub fn copy_from(&mut self, other: &Self) -> Result<()> {
        self.check_len(other.len())?;
        let queue = self.device().queue();
        let (from, to) = (other.memory.on(&queue)?, self.memory.on(&queue)?);
        // SAFETY: both have so many bytes, and one is borrowed mutably.
        unsafe { queue.copy(from, to, self.len() * size_of::<T>()) }
    }

    /// Takes the host's values.
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        self.check_len(values.len())?;
        self.memory.write(values)
    }

    /// Gives its values to the host, through pinned memory.
    pub fn copy_to_slice(&self, values: &mut [T]) -> Result<()> {
        self.check_len(values.len())?;
        if size_of_val(values) == 0 {
            return Ok(());
        }
        // As bytes, since an element may be larger than a piece of the pinned memory.
        (self.memory).read::<u8>(bytemuck::cast_slice_mut(values), <[u8]>::copy_from_slice)
    }

    /// The same into a new vector.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(self.len());
        self.copy_to_slice(&mut values).map(|()| values)
    }
}

impl<T> DeviceBuffer<T> {
    /// The device that it was made on.
    pub fn device(&self) -> &Device {
        &self.memory.device
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its extents: just its length, unless it was [given others](Self::into_shape).
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The device pointer, which is valid until the buffer is dropped, and null if that is empty.
    ///
    /// Work that you now queue on its device's [stream](Device::raw_stream) comes after all earlier
    /// work on the buffer, and before all later. For another stream, [synchronise](Device::synchronise) first.
    pub fn as_raw(&self) -> Result<*mut T> {
        let address = self.memory.on(&self.device().queue())?;
        Ok(std::ptr::with_exposed_provenance_mut(address as usize))
    }

    fn check_len(&self, found: usize) -> Result<()> {
        match self.len() {
            expected if expected == found => Ok(()),
            expected => Err(CudaError::Length { expected, found }.into()),
        }
    }
}
