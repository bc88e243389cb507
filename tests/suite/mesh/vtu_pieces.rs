//! `.pvtu` files and their pieces.

use std::collections::BTreeMap;
use std::path::Path;

use halofem::comm::{Comm, Threads};
use halofem::error::MeshError;
use halofem::mesh::{CellType::*, Mesh, MeshData, Partition, Vtu};

use super::arrays::mixed_strip;
use super::support::*;
use super::vtu::{array, names_in};
use crate::launch::{on_both, on_threads};

/// The text of every file below a folder, and each empty folder, by relative path.
pub fn tree(folder: &Path) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for name in names_in(folder) {
        let path = folder.join(&name);
        if !path.is_dir() {
            found.insert(name, std::fs::read_to_string(path).unwrap());
        } else if names_in(&path).is_empty() {
            found.insert(name + "/", String::new());
        } else {
            found.extend(
                tree(&path)
                    .into_iter()
                    .map(|(inner, text)| (format!("{name}/{inner}"), text)),
            );
        }
    }
    found
}

pub fn files_in(folder: &Path) -> Vec<String> {
    tree(folder).into_keys().collect()
}

/// The values of an attribute, in their order.
pub fn listed<'a>(xml: &'a str, attribute: &str) -> Vec<&'a str> {
    let starts = xml
        .match_indices(&format!(" {attribute}=\""))
        .map(|(at, key)| at + key.len())
        .collect::<Vec<_>>();
    starts
        .into_iter()
        .map(|start| xml[start..].split('"').next().unwrap())
        .collect()
}

fn write_strip(comm: &Comm, path: &Path) -> halofem::Result<()> {
    spread(comm, mixed_strip)?.vtu().write(path)
}

#[test]
fn every_copy_of_a_node_has_its_owners_value() {
    on_both(&[1, 2, 5], |comm| {
        // Each rank has a folder of its own here, and that of rank 0 counts.
        let folder = tempfile::tempdir().unwrap();
        let ranks = [4, 1, 3].map(|part| part.min(comm.size() - 1));
        let mesh = Mesh::distribute(comm, mixed_strip, Partition::from_parts(ranks)).unwrap();
        let mut shift: Vec<_> = mesh
            .coordinates()
            .iter()
            .flat_map(|x| [x[1], -x[0]])
            .collect();
        shift[2 * mesh.owned_node_count()..].fill(f64::NAN);
        let vtu = mesh.vtu().point_data("u", 2, &shift);
        vtu.write(folder.path().join("out.pvtu")).unwrap();
        let files = tree(folder.path());
        if comm.rank() > 0 {
            return assert!(files.is_empty());
        }
        let sources = listed(&files["out.pvtu"], "Source");
        assert_eq!([sources.len(), files.len() - 1], [comm.size(); 2]);
        let mut owned = Vec::new();
        for (rank, source) in sources.into_iter().enumerate() {
            let xml = &files[source];
            let expected = array::<[f64; 3]>(xml, "Points")
                .into_iter()
                .map(|x| [x[1], -x[0], 0.0]);
            assert_eq!(array::<[f64; 3]>(xml, "u"), Vec::from_iter(expected));
            let mut cells = array::<u64>(xml, "cell_id");
            cells.sort_unstable();
            assert_eq!(
                cells,
                Vec::from_iter((0..3).filter(|&cell| ranks[cell as usize] == rank))
            );
            let nodes = array::<u64>(xml, "node_id")
                .into_iter()
                .zip(array::<u8>(xml, "vtkGhostType"));
            owned.extend(nodes.filter(|&(_, ghost)| ghost == 0).map(|(id, _)| id));
        }
        owned.sort_unstable();
        assert_eq!(owned, [20, 30, 40, 50, 60, 1 << 60]);
    });
}

#[test]
fn only_the_values_of_shared_nodes_travel() {
    let folder = tempfile::tempdir().unwrap();
    let count = 30_000;
    on_threads(&[3], |comm| {
        let line = || MeshData::grid(Line2, &[count], &[1.0]);
        let mesh =
            Mesh::distribute(comm, line, Partition::by_centre(|x| (3.0 * x[0]) as usize)).unwrap();
        let bytes_sent = |vtu: Vtu, name| {
            let before = comm.traffic().unwrap().bytes;
            vtu.write(folder.path().join(name)).unwrap();
            comm.traffic().unwrap().bytes - before
        };
        let with_data = || {
            mesh.vtu()
                .point_data("x", 3, mesh.coordinates().as_flattened())
        };
        let bare = bytes_sent(mesh.vtu(), "a.pvtu");
        assert!(bytes_sent(with_data(), "b.pvtu") < bare + 1000);
        let gathered = bytes_sent(with_data(), "c.vtu");
        assert!(comm.rank() == 0 || gathered > bare + 24 * 9_999);
    });
}

#[test]
fn a_new_result_replaces_the_pieces_of_the_last_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let [path, copy] = ["out.pvtu", "copy.pvtu"].map(|name| folder.path().join(name));
    let write = |ranks, path: &Path| on_threads(&[ranks], |comm| write_strip(comm, path).unwrap());
    write(3, &path);
    write(1, &path);
    assert_eq!(files_in(folder.path()), ["out-pieces-1/0.vtu", "out.pvtu"]);

    std::fs::copy(&path, &copy).unwrap();
    write(1, &copy);
    assert!(folder.path().join("out-pieces-1/0.vtu").exists());
    std::fs::write(folder.path().join("out-pieces-1/notes.txt"), "mine").unwrap();
    write(2, &path);
    // An index whose pieces have been deleted names the folder that comes next.
    std::fs::remove_dir_all(folder.path().join("copy-pieces-0")).unwrap();
    write(1, &copy);
    assert_eq!(
        files_in(folder.path()),
        [
            "copy-pieces-0/0.vtu",
            "copy.pvtu",
            "out-pieces-0/0.vtu",
            "out-pieces-0/1.vtu",
            "out-pieces-1/notes.txt",
            "out.pvtu"
        ]
    );
}

/// The path of piece 10 is the first that is too long for Linux.
#[cfg(target_os = "linux")]
#[test]
fn a_piece_that_fails_on_one_rank_fails_everywhere_and_spares_the_earlier_result() {
    let top = tempfile::tempdir().unwrap();
    let mut folder = top.path().canonicalize().unwrap();
    let length = 4095 - "/out-pieces-1/9.vtu".len();
    while let missing @ 1.. = length - folder.as_os_str().len() {
        folder.push("d".repeat(if missing > 200 { 100 } else { missing - 1 }));
    }
    std::fs::create_dir_all(&folder).unwrap();
    let path = folder.join("out.pvtu");
    on_threads(&[2], |comm| write_strip(comm, &path).unwrap());
    let earlier = tree(&folder);

    let errors = Threads::new(11)
        .run(|comm| [Vtu::check_writable(comm, &path), write_strip(comm, &path)].map(mesh_error));
    assert!(
        errors
            .as_flattened()
            .iter()
            .all(|error| *error == errors[0][0])
    );
    assert!(
        matches!(&errors[0][0], MeshError::Write { cause, .. } if cause.to_string().contains("rank 10"))
    );
    on_threads(&[10], |comm| Vtu::check_writable(comm, &path).unwrap());
    assert_eq!(tree(&folder), earlier);
}

#[cfg(unix)]
#[test]
fn bad_paths_and_names_fail_everywhere_and_leave_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    std::fs::create_dir(at("folder.pvtu")).unwrap();
    std::fs::write(at("folder.pvtu/target.pvtu"), "earlier").unwrap();
    std::os::unix::fs::symlink(at("folder.pvtu/target.pvtu"), at("link.pvtu")).unwrap();
    let earlier = tree(folder.path());
    on_threads(&[3], |comm| {
        let long = "n".repeat(250) + ".pvtu";
        for name in [
            "missing/out.pvtu",
            "out.pvtu/",
            "folder.pvtu",
            "link.pvtu",
            "out.pvd",
            &long,
        ] {
            let error = mesh_error(write_strip(comm, &at(name)));
            assert!(matches!(&error, MeshError::Write { path, .. } if Path::new(path) == at(name)));
            assert_eq!(mesh_error(Vtu::check_writable(comm, at(name))), error);
        }
        let mesh = spread(comm, mixed_strip).unwrap();
        let zeros = vec![0.0; mesh.coordinates().len()];
        for names in [
            ["a", "vtkGhostType"],
            ["a", "GlobalNodeIds"],
            ["a\u{1}", "a␁"],
        ] {
            let vtu = names
                .iter()
                .fold(mesh.vtu(), |vtu, name| vtu.point_data(name, 1, &zeros));
            assert!(
                mesh_error(vtu.write(at("out.pvtu")))
                    .to_string()
                    .contains("already")
            );
        }
    });
    assert_eq!(tree(folder.path()), earlier);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_utf8_gets_a_folder_that_the_index_can_spell() {
    use std::os::unix::ffi::OsStrExt;
    let folder = tempfile::tempdir().unwrap();
    let path = folder
        .path()
        .join(std::ffi::OsStr::from_bytes(b"caf\xe9.pvtu"));
    on_threads(&[2, 1], |comm| write_strip(comm, &path).unwrap());
    let index = std::fs::read_to_string(path).unwrap();
    assert_eq!(listed(&index, "Source"), ["caf%E9-pieces-1/0.vtu"]);
    assert!(folder.path().join("caf%E9-pieces-1/0.vtu").exists());
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
}

#[cfg(unix)]
#[test]
fn nothing_is_removed_through_a_linked_folder() {
    let write = |path: &Path| {
        on_threads(&[2], |comm| {
            write_strip(comm, &path.join("r.pvtu")).unwrap();
            let mut series = halofem::mesh::Series::create(comm, path.join("r.pvd")).unwrap();
            series
                .add(0.0, spread(comm, mixed_strip).unwrap().vtu())
                .unwrap();
        })
    };
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [theirs, ours] = folders.each_ref().map(|folder| folder.path());
    write(theirs);
    let earlier = tree(theirs);
    for (index, folder) in [("r.pvtu", "r-pieces-0"), ("r.pvd", "r-frames-0")] {
        assert!(earlier[index].contains(folder));
        std::fs::copy(theirs.join(index), ours.join(index)).unwrap();
        std::os::unix::fs::symlink(theirs.join(folder), ours.join(folder)).unwrap();
    }
    write(ours);
    assert_eq!(tree(theirs), earlier);
}

#[cfg(unix)]
#[test]
fn a_read_only_file_is_refused_and_another_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    for path in ["r.vtu", "r.pvtu"].map(|name| folder.path().join(name)) {
        let set_mode =
            |mode| std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
        std::fs::write(&path, "earlier").unwrap();
        set_mode(0o444);
        on_threads(&[2], |comm| {
            for result in [Vtu::check_writable(comm, &path), write_strip(comm, &path)] {
                assert!(mesh_error(result).to_string().contains("it is read-only"));
            }
        });
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "earlier");
        set_mode(0o640);
        on_threads(&[2], |comm| write_strip(comm, &path).unwrap());
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}
