//! Each call on device buffers against the same call on the host's arrays.

use halofem::comm::{Comm, InPlace, Op, SendMode};
use halofem::cuda::{Device, DeviceBuffer};
use ndarray::ArrayD;
use num_complex::Complex64;

use crate::cuda::{bytes_crossing, card, upload};
use crate::launch::on_both;

/// Makes one call with the input and the output on the host, on the device, and one on each.
macro_rules! compare {
    ($comm:ident, $convert:expr, $from:expr, $to:expr, |$input:ident, $output:ident| $call:expr) => {{
        let array = |shape: &[usize], first: usize| {
            let values = (0..shape.iter().product()).map(|at: usize| $convert((first + 7 * at + 31 * $comm.rank()) % 101));
            ArrayD::from_shape_vec(shape, values.collect()).unwrap()
        };
        let (input, before, device) = (array(&$from, 1), array(&$to, 50), card());
        let (mut expected, mut on_host) = (before.clone(), before.clone());
        let [mut direct, mut from_host] = [(); 2].map(|()| shaped(&device, &before));
        compare!(@call $input = &input, $output = &mut expected, $call);
        compare!(@call $input = &shaped(&device, &input), $output = &mut direct, $call);
        compare!(@call $input = &shaped(&device, &input), $output = &mut on_host, $call);
        compare!(@call $input = &input, $output = &mut from_host, $call);
        assert_eq!(on_host, expected, "{}", stringify!($call));
        for found in [direct, from_host] {
            assert_eq!(found.to_vec().unwrap(), expected.as_slice().unwrap(), "{}", stringify!($call));
        }
    }};
    (@call $input:ident = $from:expr, $output:ident = $to:expr, $call:expr) => {{
        let ($input, $output) = ($from, $to);
        _ = $input;
        $call.run().unwrap();
    }};
}

fn is_open_mpi() -> bool {
    #[cfg(feature = "mpi")]
    return mpi::environment::library_version()
        .unwrap()
        .starts_with("Open MPI");
    #[cfg(not(feature = "mpi"))]
    false
}

fn shaped<T: bytemuck::Pod + Send + Sync>(device: &Device, array: &ArrayD<T>) -> DeviceBuffer<T> {
    upload(device, array.as_slice().unwrap())
        .into_shape(array.shape())
        .unwrap()
}

fn check_all(comm: &Comm) {
    let (rank, size, real) = (comm.rank(), comm.size(), |code| code as f64);
    let (next, previous, last) = ((rank + 1) % size, (rank + size - 1) % size, size - 1);
    let (counts, places) = (
        Vec::from_iter(0..size),
        Vec::from_iter((0..size).map(|rank| (last - rank) * size)),
    );
    compare!(comm, real, [6], [9], |a, b| comm
        .send_receive(a, next, b, previous));
    compare!(comm, real, [0], [5], |a, b| comm.broadcast(b).root(last));
    compare!(comm, real, [0], [0], |a, b| comm.all_gather(a, b));
    compare!(comm, real, [3, 4], [3, 4], |a, b| comm
        .all_reduce(a, b)
        .op(Op::Max));
    compare!(comm, real, [0], [6], |a, b| comm.all_reduce(InPlace, b));
    compare!(comm, real, [6], [6], |a, b| comm
        .reduce(a, b)
        .op(Op::PackedMinMax));
    compare!(comm, real, [4], [4], |a, b| comm
        .exclusive_scan(a, b)
        .with(|x, y| x.max(y)));
    compare!(comm, real, [3, 2 * size], [3, 2], |a, b| comm
        .reduce_scatter(a, b)
        .axis(1));
    compare!(comm, real, [2, 5], [2 * size, 5], |a, b| comm
        .gather(a, b)
        .root(last));
    compare!(
        comm,
        |code| code as u8,
        [3, 2, 4],
        [3, 2 * size, 4],
        |a, b| comm.all_gather(a, b).axis(1)
    );
    compare!(comm, real, [40, 35], [40, 35 * size], |a, b| comm
        .all_gather(a, b)
        .axis(1));
    compare!(comm, real, [2, rank], [2, size * size], |a, b| comm
        .all_gather(a, b)
        .axis(1)
        .counts(&counts[..])
        .displacements(&places[..]));
    compare!(
        comm,
        |code| code as i16,
        [35, 34 * size],
        [34, 35],
        |a, b| comm.scatter(a, b).axis(1).receive_axis(0)
    );
    compare!(
        comm,
        |code| code as f32,
        [2 * size, 3],
        [2 * size, 3],
        |a, b| comm.all_to_all(a, b)
    );
    compare!(
        comm,
        |code| Complex64::new(code as f64, 1.0),
        [2, 3, 2, 2, 2 * size],
        [2, 3 * size, 2, 2, 2],
        |a, b| comm.all_to_all(a, b).axes(4, 1)
    );
}

#[test]
#[ignore = "needs a device"]
fn every_call_gives_what_it_gives_on_the_host() {
    on_both(&[1, 3], |comm| {
        check_all(comm);
        check_all(
            &comm
                .with_checking(false)
                .unwrap()
                .with_count_limit(7)
                .unwrap(),
        );
    });
}

#[test]
#[ignore = "needs a device"]
fn requests_own_their_device_buffers_and_only_staging_crosses_to_the_host() {
    on_both(&[2], |comm| {
        let (device, other) = (card(), 1 - comm.rank());
        for mode in [SendMode::Standard, SendMode::Buffered] {
            let (own, room) = (
                upload(&device, &[comm.rank(); 100]),
                upload(&device, &[9_usize; 101]),
            );
            let mut arrived = None;
            let crossed = bytes_crossing(|| {
                let receiving = comm.receive(room).from(other).start().unwrap();
                comm.send(own, other)
                    .mode(mode)
                    .start()
                    .unwrap()
                    .wait()
                    .unwrap();
                arrived = Some(receiving.wait().unwrap());
            });
            let (buffer, status) = arrived.unwrap();
            assert_eq!(
                (status.count, buffer.to_vec().unwrap()),
                (100, [&[other; 100][..], &[9]].concat())
            );
            let copies = if comm.is_gpu_aware() {
                usize::from(mode == SendMode::Buffered) + usize::from(is_open_mpi())
            } else {
                2
            };
            assert!(
                crossed.is_none_or(|bytes| bytes == 800 * copies),
                "{crossed:?}"
            );
        }
        let gather = || {
            comm.all_gather(
                upload(&device, &[comm.rank(); 4]),
                upload(&device, &[9_usize; 8]),
            )
        };
        let (blocking, started) = (gather(), gather());
        let crossed = bytes_crossing(|| blocking.run().unwrap());
        assert!(
            crossed.is_none_or(|bytes| bytes == if comm.is_gpu_aware() { 0 } else { 96 }),
            "{crossed:?}"
        );
        let mut whole = None;
        let crossed = bytes_crossing(|| whole = Some(started.start().unwrap().wait().unwrap().1));
        assert!(crossed.is_none_or(|bytes| bytes == 96), "{crossed:?}");
        assert_eq!(whole.unwrap().to_vec().unwrap(), [0, 0, 0, 0, 1, 1, 1, 1]);
        if let Ok(wish) = std::env::var("HALOFEM_GPU_AWARE_MPI") {
            assert_eq!(comm.is_gpu_aware(), wish == "1" && comm.traffic().is_none());
        }
    });
}
