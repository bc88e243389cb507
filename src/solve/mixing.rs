//! Anderson's acceleration of a fixed-point iteration on owned vectors.

use std::collections::VecDeque;

use nalgebra::{DMatrix, DVector};

use crate::Result;
use crate::comm::{Comm, InPlace};

const DEPTH: usize = 5;

/// Earlier rounds count as dependent below this singular value of their cosines.
const DEPENDENT: f64 = 1e-10;

/// The result of each earlier round, and the change that it made.
#[derive(Default)]
pub(super) struct Mixer(VecDeque<[DVector<f64>; 2]>);

impl Mixer {
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// Replaces a round's result by the combination with earlier ones whose change is least. Collective.
    pub fn mix(&mut self, comm: &Comm, before: &[f64], after: &mut [f64]) -> Result<()> {
        let result = DVector::from_column_slice(after);
        let change = &result - DVector::from_column_slice(before);
        let count = self.0.len();
        if count > 0 {
            let differences = self.0.iter().map(|[_, earlier]| &change - earlier);
            let columns =
                DMatrix::from_columns(&Vec::from_iter(differences.chain([change.clone()])));
            let mut products = columns.tr_mul(&columns);
            comm.all_reduce(InPlace, products.as_mut_slice()).run()?;
            let scales = DMatrix::from_diagonal(
                &products
                    .diagonal()
                    .rows(0, count)
                    .map(|square| square.sqrt().recip()),
            );
            let cosines = &scales * products.view((0, 0), (count, count)) * &scales;
            if cosines.iter().all(|cosine| cosine.is_finite())
                && let Ok(inverse) = cosines.pseudo_inverse(DEPENDENT)
            {
                let weights = &scales * inverse * &scales * products.view((0, count), (count, 1));
                let all = self.0.iter().zip(&weights);
                let mixed = all.fold(result.clone(), |mixed, ([earlier, _], &weight)| {
                    mixed - weight * (&result - earlier)
                });
                after.copy_from_slice(mixed.as_slice());
            }
        }
        self.0.truncate(DEPTH - 1);
        self.0.push_front([result, change]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Mixer;
    use crate::comm::Threads;

    #[test]
    fn a_linear_iteration_ends_after_as_many_rounds_as_it_has_rates() {
        Threads::new(3).run(|comm| {
            let rates = [&[0.9, -1.5][..], &[], &[0.3, 0.9]][comm.rank()];
            let (mut mixer, mut x) = (Mixer::default(), vec![0.0; rates.len()]);
            for _ in 0..4 {
                let before = x.clone();
                (x.iter_mut().zip(rates)).for_each(|(x, rate)| *x = rate * *x + 1.0);
                mixer.mix(comm, &before, &mut x).unwrap();
            }
            let mut errors = x.iter().zip(rates).map(|(x, rate)| x * (1.0 - rate) - 1.0);
            assert!(errors.all(|error| error.abs() < 1e-9), "{x:?}");
        });
    }
}
