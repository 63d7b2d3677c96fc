# shellcheck shell=bash
# Sourced, from the top of the checkout, by the scripts that need tools or real servers.

tools=$PWD/target/compat

need() {
    for program; do
        command -v "$program" >/dev/null || { echo "$0 needs $program on the PATH" >&2; exit 1; }
    done
}

# install NAME VERSIONS FUNCTION fills $tools/NAME, unless it already holds those versions.
install() {
    local folder=$tools/$1
    [[ -f $folder/.installed && $(<"$folder/.installed") == "$2" ]] && return
    echo "installing $1"
    mkdir -p "$tools"
    rm -rf "$folder"
    "$3" "$folder" "$2"
    echo "$2" >"$folder/.installed"
}

from_conda() {
    need micromamba
    micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2"
}

# The versions are the lines of a requirements file.
from_pypi() {
    need python3
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --requirement /dev/stdin <<<"$2"
}

# With package lists of its own, so that it needs no root and changes nothing else.
from_debian() (
    need apt-get
    mkdir -p "$1/lists/partial"
    cd "$1"
    read -ra packages <<<"$2"
    options=(-qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" -o "APT::Sandbox::User=$(id -un)")
    apt-get "${options[@]}" update
    apt-get "${options[@]}" download "${packages[@]}"
    for package in ./*.deb; do dpkg --extract "$package" .; done
    rm -r lists
)

# Installs the current Redis and Valkey, and sets $redis_server and $valkey_server.
install_servers() {
    install redis-8.8.0 redis-server=8.8.0 from_conda
    install valkey-9.1.0 valkey-server=9.1.0 from_conda
    redis_server=$tools/redis-8.8.0/bin/redis-server
    valkey_server=$tools/valkey-9.1.0/bin/valkey-server
}
