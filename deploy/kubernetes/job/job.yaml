# daskboot submit s3://lake/sales --target price --model forest --checkpoint s3://lake/runs/forest --name forest --image daskboot --secret daskboot-credentials --workers 4 --dry-run
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: forest
  labels:
    app.kubernetes.io/name: daskboot
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: forest
  policyTypes:
  - Ingress
  ingress:
  - from:
    - podSelector:
        matchLabels:
          dask.org/cluster-name: forest
---
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: forest
  labels:
    app.kubernetes.io/name: daskboot
spec:
  job:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      volumes:
      - name: scratch
        emptyDir: {}
      containers:
      - name: runner
        command:
        - daskboot
        - run
        - --scheduler=$(DASK_SCHEDULER_ADDRESS)
        - --model=forest
        - --target=price
        - --checkpoint=s3://lake/runs/forest
        - s3://lake/sales
        resources:
          requests:
            cpu: '1'
            memory: 2048Mi
          limits:
            cpu: '1'
            memory: 2048Mi
        envFrom:
        - secretRef:
            name: daskboot-credentials
            optional: false
        image: daskboot
        env:
        - name: HOME
          value: /tmp
        - name: DASK_DASKBOOT__CONNECT_TIMEOUT
          value: 30 minutes
        - name: DASK_DASKBOOT__WORKER_TIMEOUT
          value: 30 minutes
        - name: TLS_CERTIFICATE
          valueFrom:
            secretKeyRef:
              name: forest-dask-tls
              key: tls.crt
        - name: TLS_KEY
          valueFrom:
            secretKeyRef:
              name: forest-dask-tls
              key: tls.key
        - name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION
          value: 'True'
        - name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE
          value: $(TLS_CERTIFICATE)
        - name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT
          value: $(TLS_CERTIFICATE)
        - name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY
          value: $(TLS_KEY)
        - name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT
          value: $(TLS_CERTIFICATE)
        - name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY
          value: $(TLS_KEY)
        - name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT
          value: $(TLS_CERTIFICATE)
        - name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY
          value: $(TLS_KEY)
        - name: DASK_SCHEDULER_ADDRESS
          value: tls://forest-scheduler:8786
        volumeMounts:
        - name: scratch
          mountPath: /tmp
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
      restartPolicy: Never
  cluster:
    spec:
      scheduler:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - name: scratch
            emptyDir: {}
          containers:
          - name: scheduler
            command:
            - dask
            - scheduler
            - --dashboard-address=127.0.0.1:8787
            resources:
              requests:
                cpu: '1'
                memory: 2048Mi
              limits:
                cpu: '1'
                memory: 2048Mi
            ports:
            - name: tcp-comm
              containerPort: 8786
              protocol: TCP
            startupProbe:
              tcpSocket:
                port: tcp-comm
              periodSeconds: 2
              failureThreshold: 900
            image: daskboot
            env:
            - name: HOME
              value: /tmp
            - name: DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED
              value: 'False'
            - name: DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED
              value: 'False'
            - name: DASK_DISTRIBUTED__COMM__OFFLOAD
              value: 'False'
            - name: MALLOC_TRIM_THRESHOLD_
              value: '268435456'
            - name: MALLOC_MMAP_THRESHOLD_
              value: '33554432'
            - name: DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL
              value: 2 hours
            - name: TLS_CERTIFICATE
              valueFrom:
                secretKeyRef:
                  name: forest-dask-tls
                  key: tls.crt
            - name: TLS_KEY
              valueFrom:
                secretKeyRef:
                  name: forest-dask-tls
                  key: tls.key
            - name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION
              value: 'True'
            - name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY
              value: $(TLS_KEY)
            - name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY
              value: $(TLS_KEY)
            - name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY
              value: $(TLS_KEY)
            - name: DASK_SCHEDULER_ADDRESS
              value: tls://forest-scheduler:8786
            volumeMounts:
            - name: scratch
              mountPath: /tmp
            terminationMessagePolicy: FallbackToLogsOnError
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities:
                drop:
                - ALL
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: forest
            dask.org/component: scheduler
          ports:
          - name: tcp-comm
            port: 8786
            targetPort: tcp-comm
            protocol: TCP
      worker:
        replicas: 4
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile:
              type: RuntimeDefault
          volumes:
          - name: scratch
            emptyDir: {}
          containers:
          - name: worker
            command:
            - dask
            - worker
            - --nworkers=1
            - --nthreads=1
            - --memory-limit=2147483648
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            resources:
              requests:
                cpu: '1'
                memory: 2048Mi
              limits:
                cpu: '1'
                memory: 2048Mi
            envFrom:
            - secretRef:
                name: daskboot-credentials
                optional: false
            image: daskboot
            env:
            - name: HOME
              value: /tmp
            - name: DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED
              value: 'False'
            - name: DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__GIL__ENABLED
              value: 'False'
            - name: DASK_DISTRIBUTED__COMM__OFFLOAD
              value: 'False'
            - name: MALLOC_TRIM_THRESHOLD_
              value: '268435456'
            - name: MALLOC_MMAP_THRESHOLD_
              value: '33554432'
            - name: DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL
              value: 2 hours
            - name: TLS_CERTIFICATE
              valueFrom:
                secretKeyRef:
                  name: forest-dask-tls
                  key: tls.crt
            - name: TLS_KEY
              valueFrom:
                secretKeyRef:
                  name: forest-dask-tls
                  key: tls.key
            - name: DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION
              value: 'True'
            - name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY
              value: $(TLS_KEY)
            - name: DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY
              value: $(TLS_KEY)
            - name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT
              value: $(TLS_CERTIFICATE)
            - name: DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY
              value: $(TLS_KEY)
            - name: DASK_SCHEDULER_ADDRESS
              value: tls://forest-scheduler:8786
            volumeMounts:
            - name: scratch
              mountPath: /tmp
            terminationMessagePolicy: FallbackToLogsOnError
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities:
                drop:
                - ALL
