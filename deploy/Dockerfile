# One image for the scheduler, the workers and JupyterLab, so that their versions agree.
# From the checkout's root: docker build -f deploy/Dockerfile -t dvalid .
FROM python:3.15-slim

# dvalid's extras (s3, gcs, azure), and the packages of your own models.
ARG EXTRAS=s3
ARG PACKAGES=""

COPY pyproject.toml README.md LICENSE /opt/dvalid/
COPY dvalid /opt/dvalid/dvalid
RUN pip install --no-cache-dir "/opt/dvalid[${EXTRAS}]" bokeh ipywidgets jupyterlab ${PACKAGES} \
    && useradd --uid 1000 --home-dir /scratch --no-create-home dvalid \
    && install -d -m 1777 /scratch

COPY deploy/bin /opt/dvalid/deploy/bin
COPY deploy/dask /opt/dvalid/deploy/dask

# The certificates are mounted when a container starts. Only /scratch and /tmp are written to.
ENV PATH=/opt/dvalid/deploy/bin:$PATH \
    DVALID_TLS=/tls \
    HOME=/scratch \
    NUMBA_CACHE_DIR=/scratch/numba \
    DASK_TEMPORARY_DIRECTORY=/scratch
USER 1000:1000
WORKDIR /scratch
CMD ["scheduler"]
