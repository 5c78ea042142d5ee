# From the repository's root: docker build -f deploy/Dockerfile -t evalmon .
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG EXTRAS=grafana,kafka,quix,sql
COPY pyproject.toml README.md /source/
COPY monitor /source/monitor
COPY docs/reference/runbooks.md /source/docs/reference/
RUN python3 -m venv /opt/evalmon \
 && /opt/evalmon/bin/pip install --no-cache-dir "/source[${EXTRAS}]"

FROM ${BASE}
COPY --from=build /opt/evalmon /opt/evalmon
RUN groupadd --gid 10001 evalmon \
 && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/evalmon evalmon \
 && install -d -o evalmon -g evalmon /var/lib/evalmon
ENV PATH=/opt/evalmon/bin:/usr/local/bin:/usr/bin:/bin
USER 10001:10001
WORKDIR /var/lib/evalmon
VOLUME /var/lib/evalmon
EXPOSE 8750
# http.client, unlike urllib, takes no notice of a proxy in the environment.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8750); c.request('GET', '/-/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["evalmon"]
CMD ["serve", "--config", "/etc/evalmon/monitor.yaml", "--listen", "0.0.0.0:8750", "--data", "/var/lib/evalmon/data"]
