//! How a rank's costs change when ranks are added at a fixed load. See `docs/scaling.md`.

use halofem::plan::PlanKind;

use super::costs::{Costs, Load};
use crate::launch::quick_or_full;

/// The counts that grew by more than a scalable plan's may.
fn outgrown<'a>(few_ranks: &'a Costs, many_ranks: &'a Costs) -> Vec<&'a str> {
    let is_within_limit = |name, growth| match name {
        // A rank writes to more of the directory's ranks as there are more, up to one for each id.
        "set-up messages" => true,
        "set-up bytes" => growth <= 2.0,
        _ => growth < 1.3,
    };
    (many_ranks.growth_from(few_ranks))
        .filter_map(|(name, growth)| (!is_within_limit(name, growth)).then_some(name))
        .collect()
}

#[test]
fn the_exchange_plan_costs_a_rank_the_same_on_27_125_and_512_ranks() {
    let [few, more @ ..] =
        [3, 5, 8].map(|side| Costs::measure(PlanKind::Exchange, Load::VectorsAndMatrix, side));
    for many in &more {
        assert_eq!(outgrown(&few, many), [""; 0], "from {few}\nto {many}");
    }
}

/// Every rank holds the whole matrix, so one process has no room for many of them.
#[test]
fn the_allreduce_plan_outgrows_the_limits_with_a_matrix() {
    let [few, many] =
        [3, 4].map(|side| Costs::measure(PlanKind::Allreduce, Load::VectorsAndMatrix, side));
    let outgrown = outgrown(&few, &many);
    for name in ["forward bytes", "reverse bytes", "matrix bytes", "memory"] {
        assert!(outgrown.contains(&name), "{name} from {few}\nto {many}");
    }
}

#[test]
fn the_allreduce_plan_outgrows_the_limits_with_vectors_alone() {
    let measure = |side| Costs::measure(PlanKind::Allreduce, Load::Vectors, side);
    let few = measure(3);
    for &side in quick_or_full(&[5][..], &[5, 8]) {
        let many = measure(side);
        assert_eq!(
            outgrown(&few, &many),
            ["set-up bytes", "forward bytes", "reverse bytes", "memory"],
            "from {few}\nto {many}"
        );
    }
}
