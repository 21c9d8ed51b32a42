# What dask_jobqueue.SLURMCluster() does under bin/secure. Its arguments override these.
jobqueue:
  slurm:
    name: dvalid
    # One job. As many processes as cores, because many estimators hold the GIL.
    cores: 8
    processes: 8
    memory: 32GiB
    walltime: "04:00:00"
    # The workers inherit the paths of the settings and the certificates; no key is in the script.
    job-extra-directives: ["--export=ALL"]
    # The HTTP ports ask for no certificate, so they stay on loopback.
    worker-extra-args: ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    scheduler-options:
      protocol: tls
      dashboard_address: 127.0.0.1:8787
