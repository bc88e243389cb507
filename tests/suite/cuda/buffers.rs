//! Buffers, devices and streams.

use halofem::Error;
use halofem::comm::Stream;
use halofem::cuda::{Device, DeviceBuffer};
use halofem::error::CudaError;

use super::{card, upload};
use crate::launch::on_both;

/// The longest takes three turns through pinned memory.
#[test]
#[ignore = "needs a device"]
fn values_come_back_as_they_went() {
    for len in [0, 1, 1000, 2_500_001] {
        let values = Vec::from_iter((0..len).map(|at| at as f64));
        assert!(upload(&card(), &values).to_vec().unwrap() == values);
        assert!(
            DeviceBuffer::<f64>::zeros(&card(), len)
                .unwrap()
                .to_vec()
                .unwrap()
                == vec![0.0; len]
        );
    }
    let wide = bytemuck::cast_slice::<u8, [u8; 600_000]>(&[1; 600_000]);
    assert!(upload(&card(), wide).to_vec().unwrap() == wide);
}

#[test]
#[ignore = "needs a device"]
fn a_wrong_length_or_too_much_memory_is_an_error() {
    let mut buffer = upload(&card(), &[1_u8; 6]);
    let wrong = |found| Err(Error::Cuda(CudaError::Length { expected: 6, found }));
    assert_eq!(buffer.copy_from_slice(&[0; 5]), wrong(5));
    assert_eq!(buffer.copy_to_slice(&mut [0; 7]), wrong(7));
    assert_eq!(buffer.copy_from(&upload(&card(), &[])), wrong(0));
    assert_eq!(buffer.into_shape(&[2, 4]).map(drop), wrong(8));
    let huge = DeviceBuffer::<f64>::zeros(&card(), 1 << 45).map(drop);
    assert_eq!(
        huge,
        Err(CudaError::OutOfMemory {
            ordinal: 0,
            bytes: 1 << 48
        }
        .into())
    );
    let count = Device::count().unwrap();
    assert_eq!(
        Device::new(count).map(drop),
        Err(CudaError::NoSuchGpu {
            ordinal: count,
            count
        }
        .into())
    );
}

#[test]
#[ignore = "needs a device"]
fn ranks_take_the_gpus_in_turn() {
    on_both(&[3], |comm| {
        assert_eq!(
            comm.device().unwrap().ordinal(),
            comm.rank() % Device::count().unwrap()
        );
        let reversed = comm.split(0, -(comm.rank() as i32)).unwrap();
        assert_eq!(
            reversed.device().unwrap().ordinal(),
            (2 - comm.rank()) % Device::count().unwrap()
        );
    });
}

#[test]
#[ignore = "needs a device"]
fn work_on_a_buffer_keeps_its_order_across_streams() {
    let (first, second) = (card(), card());
    let source = upload(&first, &[1, 2, 3]);
    let mut copy = DeviceBuffer::zeros(&second, 3).unwrap();
    copy.copy_from(&source).unwrap();
    assert_eq!(copy.to_vec().unwrap(), [1, 2, 3]);
}

#[test]
#[ignore = "needs a device"]
fn a_job_has_its_streams_cuda_stream_and_ends_with_its_work_there() {
    let device = card();
    let [stream, other] = [(); 2].map(|()| Stream::new().unwrap().on_device(&device).unwrap());
    let raw_stream = |stream: &Stream| {
        let device = device.clone();
        stream
            .submit(move || Ok(device.raw_stream().addr()))
            .wait()
            .unwrap()
    };
    let (own, others) = (raw_stream(&stream), raw_stream(&other));
    assert!(own == raw_stream(&stream) && own != others && own != device.raw_stream().addr());

    let (source, mut target) = (upload(&device, &[7_u32; 5]), upload(&device, &[0_u32; 5]));
    device.synchronise().unwrap();
    let address = target.as_raw().unwrap().addr();
    let job = stream.submit(move || target.copy_from(&source).map(|()| (source, target)));
    job.event().wait().unwrap();
    // A copy of our own, on a stream that has not been told to wait.
    let mut seen = [0_u32; 5];
    // SAFETY: the job's value keeps the buffer, and the array stays until the copy is done.
    let copied = unsafe {
        cudarc::driver::result::memcpy_dtoh_async(
            &mut seen,
            address as u64,
            device.raw_stream().cast(),
        )
    };
    assert!(copied.is_ok() && device.synchronise().is_ok());
    assert_eq!(seen, [7; 5]);

    assert!(matches!(
        stream
            .submit(|| -> halofem::Result<()> { panic!("oops") })
            .wait(),
        Err(Error::Panicked { .. })
    ));
    assert_eq!(raw_stream(&stream), own);
}
