# Sourced by the Makefile. Finds Java 17+ and Chromium, or installs them if that needs no new rights.

has_java() {
    "${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])'
}

install_package() {
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null &&
        apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null
}

# need PROGRAM PACKAGE
need() {
    PATH="$PATH:/usr/sbin" command -v "$1" >/dev/null || install_package "$2" ||
        { echo "$1 is missing. Run: sudo apt-get install $2" >&2; return 2; }
}

if ! has_java; then
    conda=$(command -v micromamba || command -v mamba || command -v conda)
    if [ ! -d .venv/java ] && [ -n "$conda" ]; then
        "$conda" create --yes --quiet --prefix "$PWD/.venv/java" --override-channels \
            --channel conda-forge 'openjdk>=17,<22'
    fi
    if [ -d .venv/java/lib/jvm ]; then
        export JAVA_HOME="$PWD/.venv/java/lib/jvm"
    else
        install_package default-jre-headless
    fi
fi
if ! has_java; then
    echo "Spark needs Java 17 or later. Run: sudo apt-get install default-jre-headless" >&2
    exit 2
fi

# Without a browser, the one test that needs it is skipped and says so.
[ -n "$CHROMIUM" ] || command -v chromium google-chrome >/dev/null || install_package chromium || true
