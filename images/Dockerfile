# The image of any stack. envaudit installs the lock on the host, into packages/, so only apt uses a network and a
# build never sees a credential. It builds each stage on its own, so a change to the worker repeats only the last.
# Every instruction costs seconds on some storage drivers: keep them few, and fit for the builder before BuildKit.
ARG BASE=python:3.11-slim

# Valgrind counts instructions. One such layer serves all images of a base. Its tool callgrind needs no other package, so
# it is only unpacked. Bookworm's own cannot run MuJoCo 4, so that base gets trixie's from the same mirror.
# Without a network or apt the image is built all the same, and its costs are judged by time alone.
# The official slim image has no bytecode for the standard library, which a read-only root could not gain later.
FROM ${BASE} AS valgrind
USER 0
RUN python3 -W ignore -m compileall -qq -j 0 -x '/(site-packages|test|tests|lib2to3)/' \
    "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"; command -v valgrind || { mkdir /tmp/apt && cd /tmp/apt && cp -r /etc/apt/. . \
    && find . -path './sources.list*' -type f -exec sed -i s/bookworm/trixie/g {} + \
    && apt="apt-get -qq -o Dir::Etc=/tmp/apt -o Acquire::Retries=0 -o Acquire::http::Timeout=20" \
    && { $apt update; $apt download valgrind; } && dpkg -x valgrind_*.deb / \
    && find /usr/libexec/valgrind -name '*-linux*' ! -name 'callgrind-*64-linux' ! -name 'vgpreload_core-*64-linux.so' -delete; \
    cd /; rm -rf /tmp/apt /var/lib/apt/lists/* /var/cache/apt/*.bin /usr/share/doc/valgrind; }

# Only for a stack with MuJoCo, which renders through OSMesa where there is no display. One such layer serves them all.
# Without a network or apt the image is built all the same, and the coverage says that it cannot render.
FROM valgrind AS rendering
USER 0
RUN apt="apt-get -qq -o Acquire::Retries=0 -o Acquire::http::Timeout=20" \
    && { $apt update; DEBIAN_FRONTEND=noninteractive $apt install -y --no-install-recommends libosmesa6; }; \
    rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

FROM valgrind AS packages
ENTRYPOINT ["/opt/stack/bin/python", "/opt/worker/envaudit/worker/boot.py"]
USER 0
COPY packages/ /opt/stack/
# The root is read-only at run time, so bytecode is compiled now; a package's example that does not compile is no fault.
# /root is opened so that a folder below it can be mounted at its own path.
RUN python3 -m venv --without-pip /opt/stack && chmod a+x /root \
    && { /opt/stack/bin/python -W ignore -m compileall -qq -j 0 -x '/tests/' /opt/stack/lib || true; }
USER 65534:65534

# Only for a stack that needs Debian's packages, such as ffmpeg.
FROM packages AS system
USER 0
ARG SYSTEM
RUN apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends ${SYSTEM} \
    && rm -rf /var/lib/apt/lists/*
USER 65534:65534

FROM packages
COPY --chown=65534:65534 worker/ /opt/worker/
# The host's modules come along unused, and an old Python need not compile them.
RUN { /opt/stack/bin/python -m compileall -qq /opt/worker || true; } \
    && /opt/stack/bin/python -c "import sys; sys.path[0] = '/opt/worker'; import envaudit.worker.entry, envaudit.worker.jobs.play"
