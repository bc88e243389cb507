//! What contact costs a rank in messages, counted as the benchmark does.

use halofem::plan::PlanKind;

use super::traffic;
use crate::launch::quick_or_full;

#[test]
fn a_step_that_keeps_its_pairs_sends_only_its_unknowns_and_three_numbers() {
    let sent = traffic::measure(PlanKind::Exchange, [2, 1]).unwrap();
    let [messages, bytes] = sent["scatter"];
    // The ranks agree on errors, on how far anything has moved, and on whether pairs are new.
    assert_eq!(sent["keep"][0], messages + 3);
    assert!(sent["keep"][1] <= bytes + 3 * 8, "{sent:?}");
    assert!(sent["search"][1] > 2 * sent["keep"][1], "{sent:?}");
}

#[test]
fn contact_costs_a_rank_the_same_bytes_on_8_and_64_ranks() {
    let (row, square) = ([[4, 1], [32, 1]], [[4, 4], [8, 8]]);
    for grids in quick_or_full(&[row][..], &[row, square]) {
        let [few, many] = grids.map(|tiles| traffic::measure(PlanKind::Exchange, tiles).unwrap());
        for (step, [_, bytes]) in &many {
            let growth = *bytes as f64 / few[step][1] as f64;
            assert!(growth < 1.1, "{step} from {few:?} to {many:?}");
        }
    }
}
