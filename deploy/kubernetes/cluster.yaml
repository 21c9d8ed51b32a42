apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dvalid
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - {name: tls, secret: {secretName: dvalid-tls, defaultMode: 288}} # 0440
        - {name: scratch, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: scheduler
          image: dvalid
          # Port 8787 serves the operator's scaling calls and a health check, and no dashboard.
          args: [scheduler, --no-dashboard, --dashboard-address, ":8787"]
          env:
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: '["distributed.http.scheduler.api", "distributed.http.health"]'
          ports: # The operator looks for these names.
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /scratch}
            - {name: tmp, mountPath: /tmp}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: dvalid, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}

  worker:
    replicas: 1
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: *pod-security
      volumes: *volumes
      containers:
        - name: worker
          image: dvalid
          args: [worker, --name, $(DASK_WORKER_NAME), --worker-port, "8788", --nanny-port, "8789"]
          env:
            # The operator would set a tcp:// address.
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dvalid-scheduler:8786"}
          envFrom:
            - secretRef: {name: dvalid-storage, optional: true} # Such as AWS_ACCESS_KEY_ID.
          resources: # Dask reads its memory limit from these.
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "1", memory: 4Gi}
          securityContext: *container-security
          volumeMounts: *mounts
