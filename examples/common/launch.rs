//! Starting a program with its command line.

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use halofem::comm::Comm;
use halofem::{Error, Result};

/// Parses the command line after MPI has started, so that help and complaints are printed once.
pub fn run<A: Parser>(program: impl FnOnce(&Comm, A) -> Result<()>) -> ExitCode {
    halofem::run(|world| match A::try_parse() {
        Ok(arguments) => program(world, arguments),
        Err(complaint) if complaint.use_stderr() => {
            let hint = match complaint.kind() {
                ErrorKind::UnknownArgument
                    if A::command().get_positionals().any(|it| it.is_last_set()) =>
                {
                    "\nOptions for PETSc go last, after '--'."
                }
                _ => "",
            };
            let text = complaint.to_string();
            let text = text.trim_start_matches("error: ").trim_end();
            Err(Error::other(format!("{text}{hint}")))
        }
        Err(help) if world.rank() == 0 => Ok(help.print()?),
        Err(_) => Ok(()),
    })
}
