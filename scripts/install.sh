# shellcheck shell=bash
# Sourced, from the top of the checkout, by the scripts that need real servers.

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

# Installs the current Redis and Valkey, and sets $redis_server and $valkey_server.
install_servers() {
    install redis-8.8.0 redis-server=8.8.0 from_conda
    install valkey-9.1.0 valkey-server=9.1.0 from_conda
    redis_server=$tools/redis-8.8.0/bin/redis-server
    valkey_server=$tools/valkey-9.1.0/bin/valkey-server
}
