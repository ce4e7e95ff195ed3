FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY docker/requirements.txt ./
RUN python -m venv /opt/facetrack && /opt/facetrack/bin/pip install --no-cache-dir -r requirements.txt
COPY pyproject.toml README.md ./
COPY tracker_core tracker_core
COPY service service
RUN /opt/facetrack/bin/pip install --no-cache-dir -c requirements.txt '.[server]'

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home facetrack && install -d -o facetrack -m 700 /var/lib/facetrack
COPY --from=build /opt/facetrack /opt/facetrack
COPY docker/entrypoint.sh /usr/local/bin/entrypoint.sh
ENV PATH=/opt/facetrack/bin:$PATH NUMBA_CACHE_DIR=/home/facetrack/kernels FACETRACK_HOST=0.0.0.0 \
    FACETRACK_DATA_DIR=/var/lib/facetrack
USER 10001
RUN python -c "from tracker_core import load_models; from tracker_core.warm_up import warm_up; [warm_up(load_models(generic=name)) for name in ('network', 'adaboost')]"
EXPOSE 8000
# The long start allows for compiling again on a processor unlike the one that built the image.
HEALTHCHECK --interval=10s --timeout=5s --start-period=90s CMD ["python", "-c", "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8000/healthz', timeout=4)"]
ENTRYPOINT ["sh", "/usr/local/bin/entrypoint.sh"]
CMD ["facetrack", "serve"]
