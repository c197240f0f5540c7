FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY shared shared
COPY client client
COPY server server
COPY migrations migrations
RUN python -m venv /opt/hushwave \
    && /opt/hushwave/bin/pip install --no-cache-dir --constraint constraints.txt ".[postgres]"

FROM python:3.11-slim
COPY --from=build /opt/hushwave /opt/hushwave
RUN useradd --uid 10001 hushwave && install -d -o hushwave -m 700 /data
ENV PATH=/opt/hushwave/bin:$PATH
USER 10001
# The admin token's file goes here, and the database too unless it is PostgreSQL.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["hushwave-server"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
