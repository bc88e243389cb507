//! What goes wrong in long jobs: ranks that fail, disks that fill up, and leaks.

mod disks;
#[cfg(target_env = "gnu")]
mod leaks;
mod phases;
