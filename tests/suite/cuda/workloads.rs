//! The benchmark's workloads against the CPU. With `HALOFEM_WORKLOADS` they have their full sizes.

#[path = "../../../benches/assembly/models.rs"]
mod models;

use halofem::Result;
use halofem::fem::{Field, Model};
use halofem::mesh::{CellType, Mesh, MeshData, Partition};
use halofem::plan::PlanKind;

use super::comparison::Twins;
use crate::fem::zeros;
use crate::launch::on_threads;
use models::{EARLIER_SHARE, displacement, j2, neo_hooke, poisson};

fn check<F: Field>(
    name: &str,
    data: impl Fn() -> Result<MeshData> + Sync,
    model: impl Fn(&Mesh) -> Result<(Model<3>, F)> + Sync,
    state: fn([f64; 3]) -> F::Numbers,
) {
    on_threads(&[1, 3], |comm| {
        let (model, u) =
            model(&Mesh::distribute(comm, &data, Partition::default()).unwrap()).unwrap();
        let mut twins = Twins::new(model, PlanKind::Exchange);
        let mut x = zeros(&twins.cpu);
        twins.cpu.interpolate(u, state, &mut x).unwrap();
        let earlier = Vec::from_iter(x.iter().map(|x| EARLIER_SHARE * x));
        twins.each(|assembler| assembler.commit(&earlier).map(drop));
        let error = twins.compare(&x, name);
        if comm.rank() == 0 {
            println!(
                "{name} on {} ranks differs from the CPU by {error:.1e}",
                comm.size()
            );
        }
    });
}

fn cube(cell_type: CellType, n: usize) -> impl Fn() -> Result<MeshData> {
    let n = std::env::var_os("HALOFEM_WORKLOADS").map_or(2 + n / 16, |_| n);
    move || MeshData::grid(cell_type, &[n; 3], &[1.0; 3])
}

#[test]
#[ignore = "needs a device"]
fn the_workloads_match_the_cpu() {
    use CellType::*;
    check("poisson-tet4", cube(Tet4, 64), poisson, |position| {
        displacement(position)[0]
    });
    for (cell_type, n) in [(Tet4, 48), (Tet10, 20), (Hex8, 48), (Hex27, 16)] {
        check(
            &format!("neohooke-{cell_type}"),
            cube(cell_type, n),
            neo_hooke,
            displacement,
        );
    }
    check("j2-hex8", cube(Hex8, 48), j2, displacement);
    check("j2-tet4", cube(Tet4, 48), j2, displacement);

    check(
        "the bracket",
        || MeshData::read("meshes/bracket-tet4.msh"),
        neo_hooke,
        displacement,
    );
}
