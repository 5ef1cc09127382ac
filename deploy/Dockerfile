# From the repository's root: docker build -f deploy/Dockerfile -t click-fraud-detector:0.1.0 .
FROM python:3.11.13-slim-bookworm AS base

FROM base AS build
COPY pyproject.toml README.md LICENSE /source/
COPY detector /source/detector
RUN python -m venv /opt/detector/venv \
    && /opt/detector/venv/bin/pip install --no-cache-dir /source
COPY deploy/image /opt/detector/bin
RUN /opt/detector/bin/compile-kernels

FROM base
COPY --from=build /opt/detector /opt/detector
RUN useradd --uid 10001 --user-group --home-dir /var/lib/detector --shell /usr/sbin/nologin detector \
    && install -d -m 700 -o detector -g detector /var/lib/detector /srv/detector
USER 10001:10001
WORKDIR /var/lib/detector
VOLUME /var/lib/detector
# A container's loopback is out of Prometheus' reach. The port stays private until it is published.
ENV PATH=/opt/detector/bin:$PATH \
    DETECTOR_MONITORING__HOST=0.0.0.0 \
    DETECTOR_SERVICE__STATE_DIR=/var/lib/detector
EXPOSE 9108
ENTRYPOINT ["/opt/detector/bin/detector"]
CMD ["run"]
