# A scheduler, workers and JupyterLab on one machine. See README.md.
name: dvalid

x-member: &member
  image: dvalid
  pull_policy: never # A public image of that name would be a stranger's.
  # It must be able to read the certificates, and for the notebook to write to the data folder.
  user: ${DVALID_UID:-1000}:${DVALID_GID:-1000}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  secrets:
    - {source: ca, target: /tls/ca.pem}
    - {source: member, target: /tls/member.pem}

x-data: &data
  type: bind
  source: ${DVALID_DATA:?Set it to the absolute path of the folder with your data.}
  target: /data
  bind: {create_host_path: false}

# Passed on from your shell, where they are set.
x-credentials: &credentials
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

services:
  scheduler:
    <<: *member
    # A port can be published only from the container's own address.
    command: [scheduler, --dashboard-address, ":8787"]
    ports: ["127.0.0.1:8786:8786", "127.0.0.1:8787:8787"]

  worker:
    <<: *member
    command: [worker, "tls://scheduler:8786"]
    depends_on: [scheduler]
    environment: *credentials
    volumes:
      - {<<: *data, read_only: true}
    deploy:
      replicas: ${DVALID_WORKERS:-2}
      resources:
        limits: {cpus: "1", memory: "${DVALID_MEMORY:-4g}"} # Dask reads its limit from this.

  notebook:
    <<: *member
    # JupyterLab draws a token at each start, and prints it in its log.
    command: [secure, jupyter, lab, --ip=0.0.0.0, --no-browser, --notebook-dir=/data]
    depends_on: [scheduler]
    environment:
      <<: *credentials
      DASK_SCHEDULER_ADDRESS: tls://scheduler:8786
    volumes: [*data]
    ports: ["127.0.0.1:8888:8888"]

secrets:
  ca: {file: "${DVALID_TLS:-${HOME}/.config/dvalid/tls}/ca.pem"}
  member: {file: "${DVALID_TLS:-${HOME}/.config/dvalid/tls}/member.pem"}
