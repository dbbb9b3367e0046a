# Any image with Python 3.11 or later and its venv module.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
USER 0
WORKDIR /src
# The dependencies get a layer of their own, so that a change of code does not fetch them again.
COPY requirements.txt .
RUN python3 -m venv /opt/llm-health \
    && /opt/llm-health/bin/pip install --no-cache-dir --compile -r requirements.txt
COPY . .
RUN /opt/llm-health/bin/pip install --no-cache-dir --compile --no-deps . \
    && /opt/llm-health/bin/pip check \
    && /opt/llm-health/bin/pip uninstall --yes pip \
    && chmod -R a+rX /opt/llm-health

FROM ${BASE}
USER 0
# The official image ships its standard library without bytecode, and a read-only root could not cache it.
RUN python3 -m compileall -q -x '/(tests?|site-packages)/' \
    "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/llm-health /opt/llm-health
# kopf asks for the user's name, and the Kubernetes client for its home. An arbitrary UID has neither.
ENV PATH=/opt/llm-health/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    USER=llm-health \
    HOME=/
# Numeric, so that the kubelet can verify runAsNonRoot. Any other UID works too.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["llm-health"]
CMD ["run"]
