# shellcheck shell=bash
# Sourced by the other scripts: installs the system packages that this machine lacks.

has_library() {
    [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p 2>/dev/null) == *"$1"* ]]
}

has_file() {
    local pattern
    for pattern; do
        compgen -G "$pattern" >/dev/null && return
    done
    return 1
}

# A removed driver leaves its .icd file behind, so look for the library that each one names.
has_opencl_driver() {
    local file library
    for file in /etc/OpenCL/vendors/*.icd; do
        [[ -f $file ]] || continue
        library=$(head -n 1 "$file")
        if [[ -f $library ]] || has_library "${library%%.so*}.so"; then
            return 0
        fi
    done
    return 1
}

install_packages() {
    (($#)) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This system may lack what Debian calls: $*" >&2
        return 0
    fi
    echo "Installing: $*"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    # One unreachable repository should not stop the install.
    "${apt[@]}" update || true
    "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
}

# What building and running need. Drivers that run on the CPU stand in for missing ones.
install_missing_packages() {
    [[ $OSTYPE == linux* ]] || return 0
    local missing=()
    command -v cc >/dev/null || missing+=(build-essential)
    has_library libOpenCL.so.1 || missing+=(ocl-icd-libopencl1)
    [[ -n ${OCL_ICD_FILENAMES:-} ]] || has_opencl_driver || missing+=(pocl-opencl-icd)
    has_library libvulkan.so.1 || missing+=(libvulkan1)
    [[ -n ${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-} ]] ||
        has_file {/etc,/usr/share,/usr/local/share}'/vulkan/icd.d/*.json' ||
        missing+=(mesa-vulkan-drivers)
    if [[ -n ${DISPLAY:-} ]]; then
        has_library libX11-xcb.so.1 || missing+=(libx11-xcb1)
        has_library libXcursor.so.1 || missing+=(libxcursor1)
        has_library libXi.so.6 || missing+=(libxi6)
        has_library libxkbcommon-x11.so.0 || missing+=(libxkbcommon-x11-0)
    fi
    install_packages "${missing[@]}"
}
