# Two workers in one consumer group: one judges clicks, and the other stands by.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: click-fraud-detector
  labels:
    app.kubernetes.io/name: click-fraud-detector
spec:
  serviceName: click-fraud-detector
  replicas: 2
  # The standby must not wait for a worker that cannot be scheduled.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: click-fraud-detector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: click-fraud-detector
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9108"
    spec:
      automountServiceAccountToken: false
      # A Service named "detector" would otherwise inject DETECTOR_* variables, which are read as settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start would open the archive's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: click-fraud-detector
      containers:
        - name: detector
          # Build deploy/Dockerfile, push it to your own registry, and name it here.
          image: registry.example.com/click-fraud-detector:0.1.0
          args: [run, --config, /etc/detector/detector.toml, --state-dir, /var/lib/detector]
          env:
            # Polars would otherwise start a thread for every core of the node.
            - name: POLARS_MAX_THREADS
              value: "2"
          envFrom:
            - secretRef:
                name: click-fraud-detector
                optional: true
          ports:
            - name: metrics
              containerPort: 9108
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # No CPU limit: throttling would only lengthen a recovery.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/detector}
            - {name: archive, mountPath: /srv/detector}
            - {name: config, mountPath: /etc/detector, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: archive
          persistentVolumeClaim:
            claimName: click-fraud-archive
        - name: config
          configMap:
            name: click-fraud-detector
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: click-fraud-detector
  labels:
    app.kubernetes.io/name: click-fraud-detector
spec:
  clusterIP: None
  # A worker is worth scraping most of all while it is unready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: click-fraud-detector
  ports:
    - {name: metrics, port: 9108, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: click-fraud-detector
spec:
  maxUnavailable: 1
  # Both workers are unready while Kafka is down, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: click-fraud-detector
