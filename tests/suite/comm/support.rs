//! The rank counts, settings and ways of completing a call that every test goes through.

use halofem::comm::Comm;

use crate::launch::on_both;

pub const SIZES: &[usize] = &[1, 2, 3, 4, 7];

/// Runs `body` on both back ends and all `SIZES`, with checking on and off, and with the default
/// count limit and a limit of 5.
pub fn on_every_setup(body: fn(&Comm)) {
    on_both(SIZES, |world| {
        for checking in [true, false] {
            let comm = world.with_checking(checking).unwrap();
            if comm.is_checking() != checking {
                // Thread ranks always check.
                continue;
            }
            let _setup = Context(format!("checking: {checking}"));
            body(&comm);
            let _limit = Context("count limit: 5".into());
            body(&comm.with_count_limit(5).unwrap());
        }
    });
}

/// Prints its text if the test fails while it lives.
pub struct Context(pub String);

impl Drop for Context {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("with {}", self.0);
        }
    }
}

/// Runs `body` on the first `size` ranks, if there are that many.
pub fn on_first(comm: &Comm, size: usize, body: fn(&Comm)) {
    if comm.size() >= size {
        let inside = comm.rank() < size;
        let part = comm.split(inside.into(), 0).unwrap();
        if inside {
            body(&part);
        }
    }
}

/// The ranks before and after this one in a ring.
pub fn ring(comm: &Comm) -> (usize, usize) {
    let (rank, size) = (comm.rank(), comm.size());
    ((rank + size - 1) % size, (rank + 1) % size)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Completion {
    Blocking,
    Waited,
    Tested,
}

impl Completion {
    pub const ALL: [Self; 3] = [Self::Blocking, Self::Waited, Self::Tested];
}

/// Takes a call to its end in the way that a `Completion` says, and gives a `Result<()>`.
macro_rules! complete {
    ($how:expr, $call:expr) => {{
        use $crate::comm::support::Completion;
        let (how, call) = ($how, $call);
        if how == Completion::Blocking {
            call.run().map(drop)
        } else {
            halofem::comm::scope(|scope| {
                let mut request = call.start_in(scope)?;
                if how == Completion::Waited {
                    return request.wait().map(drop);
                }
                while !request.test()? {
                    std::thread::yield_now();
                }
                Ok(())
            })
        }
    }};
}
pub(crate) use complete;
