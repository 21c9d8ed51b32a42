# Shared by every set-up. bin/secure loads this folder, and adds the certificates' paths.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      min-version: 1.3
  # The preload keeps one broken TLS connection from closing a process's others.
  client:
    preload: [dvalid.preload]
  nanny:
    preload: [dvalid.preload]
  scheduler:
    preload: [dvalid.preload]
    http:
      # Dask's own list, without the proxy to the workers' ports.
      routes:
        - distributed.http.scheduler.prometheus
        - distributed.http.scheduler.info
        - distributed.http.scheduler.json
        - distributed.http.health
        - distributed.http.statics
    dashboard:
      bokeh-application:
        # By default, any page that is open in your browser may connect to the dashboard.
        allow_websocket_origin: ["localhost:8787", "127.0.0.1:8787"]
  worker:
    preload: [dvalid.preload]
    http:
      routes:
        - distributed.http.health
