//! Transfers past MPI's real count limit. The other tests run the same code with a limit of 5.

use halofem::comm::InPlace;

use crate::launch::on_mpi;

const LENGTH: usize = (1 << 31) + 1001;
/// A prime, so that a run that lands a power of two away from its place shows.
const PERIOD: usize = 251;

fn pattern(cell: impl Fn(u8) -> u8) -> [u8; PERIOD] {
    std::array::from_fn(|index| cell(index as u8))
}

fn fill(data: &mut [u8], pattern: [u8; PERIOD]) {
    for run in data.chunks_mut(PERIOD) {
        run.copy_from_slice(&pattern[..run.len()]);
    }
}

fn holds(data: &[u8], pattern: [u8; PERIOD]) -> bool {
    data.chunks(PERIOD).all(|run| pattern.starts_with(run))
}

#[test]
#[ignore = "needs about 8 GiB of memory"]
fn a_transfer_past_two_to_the_31_arrives_whole() {
    on_mpi(&[2], |comm| {
        let rank = comm.rank() as u8;
        let mut data = vec![u8::MAX; LENGTH];
        if rank == 0 {
            fill(&mut data, pattern(|i| i));
            comm.send(&data[..], 1).run().unwrap();
        } else {
            assert_eq!(comm.probe::<u8>(None, None).unwrap().count, LENGTH);
            assert_eq!(comm.receive(&mut data[..]).run().unwrap().count, LENGTH);
        }
        assert!(holds(&data, pattern(|i| i)), "send");

        fill(&mut data, pattern(|i| i + 2 * rank));
        comm.broadcast(&mut data[..]).root(1).run().unwrap();
        assert!(holds(&data, pattern(|i| i + 2)), "broadcast");

        fill(&mut data, pattern(|i| i / 2 + 1 + rank));
        comm.all_reduce(InPlace, &mut data[..]).run().unwrap();
        assert!(holds(&data, pattern(|i| i / 2 * 2 + 3)), "all-reduce");
    });
}
