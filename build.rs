//! Finds PETSc, checks that it suits us, links it and generates its bindings.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(petsc_has_ctx_destroy)");
    #[cfg(feature = "petsc")]
    if let Err(message) = petsc::configure() {
        for line in message.lines() {
            println!("cargo::error={line}");
        }
    }
}

#[cfg(feature = "petsc")]
mod petsc {
    use std::env;
    use std::path::{Path, PathBuf};

    const OLDEST_VERSION: [u32; 2] = [3, 18];

    const HOW_TO_INSTALL: &str = "\
On Debian or Ubuntu: sudo apt-get install libpetsc-real-dev libopenmpi-dev openmpi-bin libmetis-dev libclang-dev pkg-config
With conda-forge: conda install -c conda-forge 'petsc=*=real*' mpich metis libclang clang c-compiler pkg-config
For a PETSc of your own, set PETSC_DIR (and PETSC_ARCH), or name its pkg-config package or file in PETSC_PKG_CONFIG.
To do without PETSc, build with --no-default-features.";

    const HOW_TO_MATCH_MPI: &str = "\
Set MPICC to the mpicc that PETSc was built with (with conda, activate the environment), or choose
another PETSc with PETSC_DIR. Then run `cargo clean`, since the mpi crate does not notice the change.";

    const CONSTANTS: &str = "PETSC_DEFAULT PETSC_STD(OUT|ERR) PETSC_VERSION_(MAJOR|MINOR)";

    const FUNCTIONS: &str = "
        Petsc(Initialize|Initialized|Finalize|PushErrorHandler|PopErrorHandler|ErrorMessage|FreeA)
        PetscOptions(SetValue|ClearValue|FindPair|GetAll|LeftGet|LeftRestore)
        PetscObject(Compose|Destroy|Reference|RegisterDestroy|TypeCompare)
        PetscContainer(Create|SetPointer|SetUserDestroy|SetCtxDestroy)
        Vec(CreateSeqWithArray|CreateMPIWithArray|GetLocalSize|Norm|Dot|AXPY|Scale)
        Vec(Get|Restore)Array(Read)?
        Mat(CreateSeqAIJWithArrays|CreateMPIAIJWithSplitArrays|GetDiagonalBlock)
        Mat(SetBlockSize|SetOption|AssemblyBegin|AssemblyEnd|Mult|Norm)
        Mat(NullSpaceCreate|SetNearNullSpace|GetFactorAvailable)
        Mat(CreateShell|ShellSetOperation|ShellGetContext|GetLocalSize)
        Mat(ZeroEntries|GetRow|RestoreRow|SetValues)
        IS(CreateGeneral|SetBlockSize|GetLocalSize|GetIndices|RestoreIndices)
        PC(SetType|SetUp|GetFailedReason|GAMGSetUseSAEstEig|FieldSplitSetIS|FieldSplitGetSubKSP)
        PCShell(SetContext|GetContext|SetSetUp|SetApply)
        PCFactorSetMatSolverType
        KSP(Create|SetOptionsPrefix|SetOperators|SetType|SetTolerances|SetFromOptions|Solve)
        KSPSetReusePreconditioner KSPSetNormType
        KSPGet(PC|Tolerances|Operators|IterationNumber|ResidualNorm|ConvergedReason|ConvergedReasonString)
        SNESVI(SetVariableBounds|GetInactiveSet)
        SNES(Create|SetType|Solve|MonitorSet|ConvergedDefault|LineSearch(SetTolerances|BT[GS]etAlpha))
        SNESSet(LagPreconditioner|OptionsPrefix|Function|Jacobian|Tolerances|ConvergenceTest|FromOptions)
        SNESSet(FunctionDomainError|JacobianDomainError|CheckJacobianDomainError|ConvergedReason)
        SNESGet(KSP|LineSearch|Tolerances|ForceIteration|IterationNumber|LinearSolveIterations)
        SNESGet(Solution|Function|ConvergedReason|ConvergedReasonString)
        SNESLineSearch(SetPreCheck|GetSNES)
        SNES[GS]etMaxLinearSolveFailures
    ";

    pub fn configure() -> Result<(), String> {
        for name in ["MPICC", "MPI_PKG_CONFIG", "CRAY_MPICH_DIR"] {
            println!("cargo::rerun-if-env-changed={name}");
        }
        let petsc = find()?;
        let mpi = build_probe_mpi::probe()
            .map_err(|_| format!("MPI was not found: there is no mpicc.\n{HOW_TO_INSTALL}"))?;
        // With MPI's headers first, PETSc's own check sees the mpi.h that the mpi crate uses.
        // A folder that holds a PETSc too, as conda's does, must not hide the one that we link.
        let (shared, own): (Vec<_>, Vec<_>) = (mpi.include_paths.iter().cloned())
            .partition(|folder| folder.join("petscconf.h").exists());
        let includes = [own, petsc.include_paths.clone(), shared].concat();
        check_configuration(&petsc, &includes)?;
        generate_bindings(&includes)?;
        // For C code: other crates read DEP_HALOFEM_INCLUDE, and our own tests the variable.
        let folders = env::join_paths(&includes)
            .map_err(|cause| format!("PETSc's folder cannot be on a search path: {cause}"))?;
        println!("cargo::metadata=include={}", folders.display());
        println!("cargo::rustc-env=PETSC_INCLUDE={}", folders.display());
        link(&petsc, &mpi.lib_paths)
    }

    fn setting(name: &str) -> Option<String> {
        println!("cargo::rerun-if-env-changed={name}");
        env::var(name).ok().filter(|value| !value.is_empty())
    }

    fn find() -> Result<pkg_config::Library, String> {
        let names = ["PETSc", "petsc"];
        let arch = setting("PETSC_ARCH").unwrap_or_default();
        let candidates = match (setting("PETSC_PKG_CONFIG"), setting("PETSC_DIR")) {
            (Some(package), _) => vec![package],
            (None, Some(root)) => {
                let folder = Path::new(&root).join(arch).join("lib/pkgconfig");
                names
                    .map(|name| format!("{}/{name}.pc", folder.display()))
                    .to_vec()
            }
            (None, None) => names.map(String::from).to_vec(),
        };
        let mut config = pkg_config::Config::new();
        config.cargo_metadata(false);
        candidates.iter().find_map(|name| config.probe(name).ok()).ok_or_else(|| {
            let tried = candidates.join(" or ");
            format!("PETSc was not found: pkg-config is missing or does not know {tried}.\n{HOW_TO_INSTALL}")
        })
    }

    fn check_configuration(
        petsc: &pkg_config::Library,
        includes: &[PathBuf],
    ) -> Result<(), String> {
        let found = &petsc.version;
        let version: Vec<u32> = found
            .split('.')
            .map_while(|part| part.parse().ok())
            .collect();
        if version.as_slice() < OLDEST_VERSION.as_slice() {
            let [major, minor] = OLDEST_VERSION;
            return Err(format!(
                "PETSc {found} is too old: halofem needs {major}.{minor} or later.\n{HOW_TO_INSTALL}"
            ));
        }
        let macros = translate("#include <petscconf.h>", includes)
            .generate()
            .map_err(|cause| format!("PETSc's headers cannot be read: {cause}\n{HOW_TO_INSTALL}"))?
            .to_string();
        let defines = |name| macros.split([' ', ':']).any(|word| word == name);
        let flaw = if defines("PETSC_USE_COMPLEX") {
            "has complex scalars: halofem needs --with-scalar-type=real"
        } else if !defines("PETSC_USE_REAL_DOUBLE") {
            "is not in double precision: halofem needs --with-precision=double"
        } else if defines("PETSC_HAVE_MPIUNI") {
            "was built without MPI: halofem needs --with-mpi=1"
        } else {
            return Ok(());
        };
        Err(format!("This PETSc {found} {flaw}.\n{HOW_TO_INSTALL}"))
    }

    fn translate(header: &str, includes: &[PathBuf]) -> bindgen::Builder {
        bindgen::builder()
            .header_contents("halofem.h", header)
            .clang_args(
                includes
                    .iter()
                    .map(|folder| format!("-I{}", folder.display())),
            )
            .generate_comments(false)
            .layout_tests(false)
            .prepend_enum_name(false)
            .formatter(bindgen::Formatter::None)
    }

    fn generate_bindings(includes: &[PathBuf]) -> Result<(), String> {
        let any_of = |names: &str| names.split_whitespace().collect::<Vec<_>>().join("|");
        let bindings = translate("#include <petscsnes.h>", includes)
            .allowlist_function(any_of(FUNCTIONS))
            .allowlist_var(any_of(CONSTANTS))
            .generate()
            .map_err(|cause| match cause.to_string() {
                cause if cause.contains("mpi.h") => format!(
                    "PETSc was built with another MPI than the one found.\n{cause}{HOW_TO_MATCH_MPI}"
                ),
                cause => format!("PETSc's headers cannot be read: {cause}\n{HOW_TO_INSTALL}"),
            })?;
        if bindings.to_string().contains("PetscContainerSetCtxDestroy") {
            println!("cargo::rustc-cfg=petsc_has_ctx_destroy");
        }
        let folder = env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?;
        bindings
            .write_to_file(Path::new(&folder).join("petsc.rs"))
            .map_err(|cause| format!("The PETSc bindings cannot be written: {cause}"))
    }

    fn link(petsc: &pkg_config::Library, mpi_folders: &[PathBuf]) -> Result<(), String> {
        for folder in &petsc.link_paths {
            println!("cargo::rustc-link-search=native={}", folder.display());
        }
        for library in &petsc.libs {
            println!("cargo::rustc-link-lib={library}");
        }
        // An upgrade in place may change the width of a type.
        for file in petsc
            .include_paths
            .iter()
            .map(|folder| folder.join("petscconf.h"))
        {
            if file.exists() {
                println!("cargo::rerun-if-changed={}", file.display());
            }
        }
        let folders = env::join_paths(petsc.link_paths.iter().chain(mpi_folders))
            .map_err(|cause| format!("PETSc's folder cannot be a run-time path: {cause}"))?;
        // Link arguments reach our own binaries only; other crates read DEP_HALOFEM_RPATH.
        if !folders.is_empty() {
            println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folders.display());
        }
        println!("cargo::metadata=rpath={}", folders.display());
        Ok(())
    }
}
