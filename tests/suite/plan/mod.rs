//! Tests of `plan`.

mod faults;
mod random;
mod worked;

use halofem::plan::PlanKind;

pub const PLANS: [PlanKind; 2] = [PlanKind::Exchange, PlanKind::Allreduce];
