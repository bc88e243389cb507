# shellcheck shell=bash
# Sourced by the other scripts: moves to the repository's root, installs what is missing and lets
# mpirun work on a laptop or in a container. Settings that the caller has made are kept.

script="$(realpath "$0")"
cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." || exit

say() { printf 'halofem: %s\n' "$*" >&2; }

die() {
    say "$@"
    exit 1
}

has() { command -v "$1" >/dev/null; }

has_petsc() {
    # The build script explains what is wrong with a PETSc that the caller chose.
    [[ -n ${PETSC_PKG_CONFIG:-}${PETSC_DIR:-} ]] || pkg-config --exists PETSc 2>/dev/null ||
        pkg-config --exists petsc 2>/dev/null
}

has_metis() {
    cc -x c -o /dev/null - -lmetis 2>/dev/null <<<'#include <metis.h>
int main(void) { return 0; }'
}

has_libclang() {
    local pattern
    [[ -n ${LIBCLANG_PATH:-} ]] && return
    for pattern in '/usr/lib/llvm-*/lib/libclang.so' '/usr/lib*/libclang.so*' \
        '/usr/local/lib*/libclang.*' '/Library/Developer/CommandLineTools/usr/lib/libclang.dylib'; do
        compgen -G "$pattern" >/dev/null && return
    done
    return 1
}

# Installs Debian packages, through sudo unless root.
apt_install() {
    local as_root=()
    if ((EUID != 0)); then
        has sudo || die "there is no sudo; as root, run: apt-get update && apt-get install $*"
        as_root=(sudo)
    fi
    say "installing $*"
    "${as_root[@]}" apt-get update -qq || say "some package lists are out of date; trying anyway"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@"
}

install_missing() {
    local missing=()
    has cc || missing+=(build-essential)
    has pkg-config || missing+=(pkg-config)
    has "${MPICC:-mpicc}" || [[ -n ${MPI_PKG_CONFIG:-} ]] || missing+=(libopenmpi-dev)
    has mpirun || missing+=(openmpi-bin)
    has_petsc || missing+=(libpetsc-real-dev)
    has_metis || missing+=(libmetis-dev)
    has_libclang || missing+=(libclang-dev)
    has timeout || missing+=(coreutils)
    ((${#missing[@]} > 0)) || return 0
    if ! has apt-get || [[ ! -e /etc/debian_version ]]; then
        say "missing, by their Debian names: ${missing[*]}"
        say "get them from conda-forge, then run this script again:"
        printf '    %s\n' "conda create -n halofem -c conda-forge 'petsc=*=real*' mpich metis \
libclang clang c-compiler pkg-config coreutils" "conda activate halofem" >&2
        exit 1
    fi
    apt_install "${missing[@]}"
}

# The metis crate and bindgen do not look inside a conda environment by themselves.
use_conda_environment() {
    [[ -n ${CONDA_PREFIX:-} && -e $CONDA_PREFIX/lib/pkgconfig/PETSc.pc ]] || return 0
    export PKG_CONFIG_PATH="${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$CONDA_PREFIX/lib/pkgconfig"
    export CPATH="${CPATH:+$CPATH:}$CONDA_PREFIX/include"
    export LIBRARY_PATH="${LIBRARY_PATH:+$LIBRARY_PATH:}$CONDA_PREFIX/lib"
    if compgen -G "$CONDA_PREFIX/lib/libclang.*" >/dev/null; then
        export LIBCLANG_PATH="${LIBCLANG_PATH:-$CONDA_PREFIX/lib}"
    fi
}

# Under sudo, Rust is in the caller's home and the build should belong to them.
find_cargo() {
    has cargo && return
    if [[ -x ${HOME:-}/.cargo/bin/cargo ]]; then
        PATH="$HOME/.cargo/bin:$PATH"
    elif ((EUID == 0)) && [[ ${SUDO_USER:-root} != root ]]; then
        exec sudo -H -u "$SUDO_USER" "$script" "$@"
    else
        die "cargo was not found; install Rust with rustup"
    fi
}

default() { export "$1=${!1:-$2}"; }

# Makes a virtual environment in the folder $1 with the packages that follow, unless it has them.
python_environment() {
    local folder="$1"
    shift
    [[ -x $folder/bin/python && $(cat "$folder/installed" 2>/dev/null) == "$*" ]] && return
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
    printf '%s\n' "$*" >"$folder/installed"
}

# Lets the tests open our output with VTK's own reader.
use_vtk() {
    [[ -z ${HALOFEM_VTK_PYTHON:-} ]] || return 0
    # The readers need no system library beyond C++'s, and none of VTK's plotting dependencies.
    python_environment target/python-vtk --no-deps 'vtk==9.7.2' 'numpy==2.*'
    export HALOFEM_VTK_PYTHON="$PWD/target/python-vtk/bin/python"
}

# Puts a stand-in for NVIDIA's driver on the library path. It compiles each kernel with the real NVRTC, and
# runs it on the host.
use_emulator() {
    local folder real name sources=tests/emulator
    has c++ || apt_install g++
    python_environment target/python-nvrtc --no-deps 'nvidia-cuda-nvrtc-cu12==12.9.*'
    real="$(find "$PWD/target/python-nvrtc" -name libnvrtc.so.12 -print -quit)"
    folder="$PWD/target/emulator/$(cat "$sources"/* | cksum | cut -d ' ' -f 1)"
    mkdir -p "$folder"
    for name in driver:cuda nvrtc:nvrtc; do
        [[ -e $folder/lib${name#*:}.so ]] || c++ -std=c++17 -O1 -Wall -Wextra -Werror -fPIC -shared -Wl,-z,nodelete \
            -DREAL_NVRTC="\"$real\"" -DSHIM="\"$PWD/$sources/shim.h\"" -DCACHE="\"$folder\"" \
            "$sources/${name%:*}.cpp" -o "$folder/lib${name#*:}.so" -pthread -ldl
    done
    export LD_LIBRARY_PATH="$folder:${real%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
}

# Puts conda-forge's packages in the environment $1, which it makes if need be.
conda_install() {
    local conda action=create folder="$1"
    shift
    conda="$(command -v micromamba || command -v mamba || command -v conda)" ||
        die "this needs packages from conda-forge: install micromamba, mamba or conda"
    say "installing $* in $folder"
    [[ ! -d $folder/conda-meta ]] || action=install
    "$conda" "$action" --yes --prefix "$folder" --channel conda-forge "$@" >&2
}

# Makes the conda environment of the benchmarks' peers in $peers, or adds what it lacks.
use_peers() {
    peers="$(realpath -m "${HALOFEM_PEERS:-target/peers}")"
    export PYTHONDONTWRITEBYTECODE=1
    "$peers/bin/python" -c 'import dolfinx, gmsh, matplotlib, meshio, mpi4py_fft' 2>/dev/null && return
    conda_install "$peers" \
        python=3.12 fenics-dolfinx=0.11 mpich petsc4py python-gmsh matplotlib-base meshio mpi4py-fft
}

# Gives halofem the PETSc, MPICH and METIS of the conda environment $1.
build_against() {
    unset PETSC_PKG_CONFIG PETSC_ARCH MPI_PKG_CONFIG
    MPICH_CC="$(command -v cc)"
    export MPICH_CC MPICC="$1/bin/mpicc" PETSC_DIR="$1"
    export CPATH="$1/include" LIBRARY_PATH="$1/lib"
}

# Makes conda-forge's current PETSc, MPICH and METIS in $stack, unless they are there.
make_conda_stack() {
    stack="$PWD/target/conda-stack"
    [[ -x $stack/bin/mpirun ]] || conda_install "$stack" 'petsc=*=real*' mpich metis
}

use_conda_stack() {
    make_conda_stack
    build_against "$stack"
    # The environment's other programs would hide the system's.
    mkdir -p "$stack/launcher"
    ln -sf "$stack"/bin/{mpirun,hydra_pmi_proxy} "$stack/launcher"
    PATH="$stack/launcher:$PATH"
}

# A folder of its own spares the usual build.
build_against_peers() {
    build_against "$peers"
    default CARGO_TARGET_DIR "$PWD/target/peers-build"
    # A rank that naps while it waits would slow both sides, and there is a core for each.
    unset MPIR_CVAR_CH4_PROGRESS_THROTTLE
}

# The OMPI_ names are Open MPI 4's, PRTE_ Open MPI 5's and MPIR_ MPICH's.
configure_mpi() {
    if ((EUID == 0)); then
        default OMPI_ALLOW_RUN_AS_ROOT 1
        default OMPI_ALLOW_RUN_AS_ROOT_CONFIRM 1
    fi
    # Allow more ranks than cores, and let a waiting rank give up its core.
    default OMPI_MCA_rmaps_base_oversubscribe 1
    default PRTE_MCA_rmaps_default_mapping_policy :oversubscribe
    default OMPI_MCA_mpi_yield_when_idle 1
    default MPIR_CVAR_CH4_PROGRESS_THROTTLE 1
    default MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT 16
    # A rank that is pinned to one core has no room for its threads.
    default OMPI_MCA_hwloc_base_binding_policy none
    default PRTE_MCA_hwloc_default_binding_policy none
    default OMP_NUM_THREADS 1
    # Open MPI looks for a remote shell even when every rank is local.
    default OMPI_MCA_ess_singleton_isolated 1
    if ! has ssh && ! has rsh; then
        default OMPI_MCA_plm_rsh_agent false
        default PRTE_MCA_plm_ssh_agent false
    fi
}

use_conda_environment
install_missing
find_cargo "$@"
configure_mpi
