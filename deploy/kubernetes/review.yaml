# The workers write the archive and the review reads it, so several nodes must be able to mount it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: click-fraud-archive
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: click-fraud-review
spec:
  # The alert DetectorReviewsStopped expects one an hour.
  schedule: "7 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      # One that hung would hold up all that follow.
      activeDeadlineSeconds: 10800
      template:
        metadata:
          labels:
            app.kubernetes.io/name: click-fraud-review
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          # The workers' user, since only the archive's owner can read it.
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: review
              # The same image as in detector.yaml.
              image: registry.example.com/click-fraud-detector:0.1.0
              args:
                - review
                - --config=/etc/detector/detector.toml
                - --archive=/srv/detector/archive
                - --from=7d
                - --publish
                - --report=/srv/detector/report.html
                - --blocklist=/srv/detector/blocklist.toml
              env:
                - name: POLARS_MAX_THREADS
                  value: "2"
              envFrom:
                - secretRef:
                    name: click-fraud-detector
                    optional: true
              resources:
                requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 20Gi}
                limits: {memory: 4Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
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
              emptyDir: {}
